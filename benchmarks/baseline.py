"""Baselines for the comparison: conventional graph models in Neo4j, written in indexed batches."""

from itertools import batched
from typing import Any, ClassVar

import neo4j

from rungraph_schema.addresses import is_resource
from rungraph_schema.observation import Observation
from rungraph_schema.shape import Shape

BATCH_SIZE = 10_000
SCHEMA_STATEMENTS = [
    "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Node) REQUIRE n.id IS UNIQUE",
    "CREATE CONSTRAINT IF NOT EXISTS FOR (s:Shape) REQUIRE s.id IS UNIQUE",
    "CREATE INDEX IF NOT EXISTS FOR (n:Node) ON (n.address)",
    "CALL db.awaitIndexes()",
]
CREATE_NODES = """UNWIND $rows AS address
           CREATE (:Node:%s {id: $prefix + address, address: address, stack: $stack, graph: $graph})"""
CREATE_EDGES = """UNWIND $rows AS row MATCH (a:Node {id: $prefix + row[0]}) MATCH (b:Node {id: $prefix + row[1]})
           CREATE (a)-[:%s]->(b)"""
CREATE_RUN = """MERGE (s:Shape {id: $shape}) WITH s, NOT EXISTS { (s)<-[:HAS_SHAPE]-() } AS is_new
         CREATE (:Run {key: $key})-[:HAS_SHAPE]->(s) RETURN is_new"""

DependentSummary = tuple[str, str, int, str, str]
"""A stack, an address, the number of runs that contain the dependency, and the first and last run ids."""


class Neo4jBaseline:
    """Base class of the baselines. `query` aggregates on the server and omits depth, path and `current`."""

    title: ClassVar[str]
    query: ClassVar[str]

    def __init__(self, driver: neo4j.Driver) -> None:
        self._session = driver.session(database="neo4j")
        for statement in SCHEMA_STATEMENTS:
            self._session.run(statement).consume()

    def add_run(self, run: Observation, stack: str) -> None:
        """Store `run` of `stack` in its own transaction."""
        with self._session.begin_transaction() as transaction:
            self._write_run(transaction, run, stack, f"{run.started_at:%Y%m%d%H%M%S} {run.id}")

    def _write_run(self, transaction: neo4j.Transaction, run: Observation, stack: str, key: str) -> None:
        raise NotImplementedError

    def query_dependents(self, address: str, first: int) -> list[DependentSummary]:
        _, rows = self._session.run(self.query, address=address, first=first).values()[0]
        return [(stack, node, runs, oldest.split()[1], newest.split()[1]) for stack, node, runs, oldest, newest in rows]

    def uses_pruning_expand(self) -> bool:
        """Return whether the plan of `query` visits each node once, instead of once per path."""
        plan = self._session.run(f"EXPLAIN {self.query}", address="", first=1).consume().plan or {}
        return "VarLengthExpand(Pruning,BFS" in plan["args"]["string-representation"]


class GraphPerRun(Neo4jBaseline):
    """A baseline that stores a full graph for each run."""

    title = "a graph per run"
    query = """
        MATCH (target:Node {address: $address}) WITH target, target.stack AS stack, target.graph AS run
        MATCH (target)<-[:REFERENCES|USES_PROVIDER*1..]-(n:Resource) WITH DISTINCT stack, run, n
        WITH stack, n.address AS address, count(*) AS runs, min(run) AS first, max(run) AS last
        RETURN count(*), collect([stack, address, runs, first, last])[..$first]"""

    def _write_run(self, transaction: neo4j.Transaction, run: Observation, stack: str, key: str) -> None:
        _create_graph(transaction, run.shape, stack=stack, graph=key, prefix=run.id)


class GraphPerShape(Neo4jBaseline):
    """A baseline that stores one graph per distinct shape of a stack, referenced by its runs."""

    title = "a graph per shape"
    query = """
        MATCH (target:Node {address: $address}) MATCH (:Shape {id: target.graph})<-[:HAS_SHAPE]-(run:Run)
        WITH target, target.stack AS stack, target.graph AS shape,
             count(run) AS own, min(run.key) AS oldest, max(run.key) AS newest
        MATCH (target)<-[:REFERENCES|USES_PROVIDER*1..]-(n:Resource) WITH DISTINCT stack, shape, own, oldest, newest, n
        WITH stack, n.address AS address, sum(own) AS runs, min(oldest) AS first, max(newest) AS last
        RETURN count(*), collect([stack, address, runs, first, last])[..$first]"""

    def _write_run(self, transaction: neo4j.Transaction, run: Observation, stack: str, key: str) -> None:
        shape = f"{stack} {run.shape.compute_digest()}"
        if transaction.run(CREATE_RUN, shape=shape, key=key).value()[0]:
            _create_graph(transaction, run.shape, stack=stack, graph=shape, prefix=run.id)


def _create_graph(transaction: neo4j.Transaction, shape: Shape, **parameters: str) -> None:
    statements: list[tuple[str, list[Any]]] = [
        (CREATE_NODES % "Resource", [node for node in shape.nodes if is_resource(node)]),
        (CREATE_NODES % "Value", [node for node in shape.nodes if not is_resource(node)]),
        (CREATE_EDGES % "REFERENCES", shape.references),
        (CREATE_EDGES % "USES_PROVIDER", shape.attachments),
    ]
    for query, rows in statements:
        for batch in batched(rows, BATCH_SIZE, strict=False):
            transaction.run(query, parameters, rows=batch).consume()
