"""Writes a sample archive in the present store format, for each store, and the export that it must always produce.

python -m tests.archive.migrations.keep [OUTPUT_DIRECTORY]
"""

import json
import lzma
import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from neo4j.time import DateTime

from rungraph_archive.archive import open_archive
from rungraph_archive.stores.interface import STORE_FORMAT
from rungraph_schema.ingest_results import LogFile
from tests.examples import ingest_examples
from tests.neo4j_server import Neo4jServer
from tests.support.builders import REPOSITORY_ROOT, export_bytes, make_change, make_run, make_timestamp
from tests.support.processes import run_rungraph

SAMPLES_DIRECTORY = Path(__file__).parent


def populate_archive(store):
    ingest_examples(store)
    # Jobs with a plan, a state and console output, of a stack that is renamed within and of one that reads it.
    with chdir(REPOSITORY_ROOT):
        jobs = [f"examples/estate/{name}" for name in ("network-prod", "cluster")]
        run_rungraph(
            "ingest", "--stack-pattern", "examples/estate/{stack}/**", *jobs, "--store", store
        ).check_returncode()
    with open_archive(store) as archive:
        archive.add(make_run(1, "r.a>r.b"), "old name")
        archive.add(
            make_run(2, "r.b", ["r.a"], targeted=True, changes=[make_change("r.b")], labels={"branch": "main"}),
            "old name",
        )
        archive.delete_runs([archive.add(make_run(3, "r.c"), "old name").id])
        archive.rename_stack("old name", "renamed")
        archive.add(make_run(4, started_at=None), "4.log-ungrouped", grouped=False)
        run_rungraph("link", "renamed", "eks-prod", "--store", store).check_returncode()
        archive.save_file_records(
            LogFile(path="logs/broken.gz", stamp="1", read_at=make_timestamp(0), runs=0, error="cut off")
        )
        return export_bytes(archive)


def dump_graph(driver):
    """Return the schema, nodes and edges as JSON, since Neo4j's own files depend on its version."""

    def encode_tagged_value(value):
        return {"$time": value.iso_format()} if isinstance(value, DateTime) else {"$bytes": value.hex()}

    queries = {
        "schema": "SHOW CONSTRAINTS YIELD createStatement RETURN createStatement",
        "indexes": "SHOW RANGE INDEXES YIELD * WHERE owningConstraint IS NULL RETURN createStatement",
        "nodes": "MATCH (n) RETURN elementId(n), labels(n), properties(n)",
        "edges": "MATCH (a)-[e]->(b) RETURN elementId(a), type(e), elementId(b), properties(e)",
    }
    return json.dumps(
        {name: [list(row) for row in driver.execute_query(query).records] for name, query in queries.items()},
        default=encode_tagged_value,
    )


def load_graph(driver, text):
    def decode_tagged_value(value):
        if "$time" in value:
            return DateTime.from_iso_format(value["$time"])
        return bytes.fromhex(value["$bytes"]) if "$bytes" in value else value

    graph = json.loads(text, object_hook=decode_tagged_value)
    for (statement,) in graph["schema"] + graph["indexes"]:
        driver.execute_query(statement.replace(" FOR ", " IF NOT EXISTS FOR ", 1))
    driver.execute_query("CALL db.awaitIndexes()")
    create_nodes = "UNWIND $nodes AS row CREATE (n:$(row[1])) SET n = row[2] RETURN row[0], elementId(n)"
    ids = dict(map(tuple, driver.execute_query(create_nodes, nodes=graph["nodes"]).records))
    driver.execute_query(
        """UNWIND $edges AS row MATCH (a) WHERE elementId(a) = $ids[row[0]] MATCH (b) WHERE elementId(b) = $ids[row[2]]
           CREATE (a)-[e:$(row[1])]->(b) SET e = row[3]""",
        edges=graph["edges"],
        ids=ids,
    )


if __name__ == "__main__":
    output_directory = Path(sys.argv[1]) if sys.argv[1:] else SAMPLES_DIRECTORY / str(STORE_FORMAT)
    output_directory.mkdir()
    with tempfile.TemporaryDirectory() as temporary_directory:
        (output_directory / "export.jsonl.xz").write_bytes(
            lzma.compress(populate_archive(f"{temporary_directory}/archive.db"))
        )
        (output_directory / "archive.db.xz").write_bytes(
            lzma.compress(Path(temporary_directory, "archive.db").read_bytes())
        )
        server = Neo4jServer(Path(temporary_directory, "neo4j")).start()
        os.environ.update(server.environment)
        try:
            populate_archive(server.url)
            with server.driver() as driver:
                (output_directory / "neo4j.json.xz").write_bytes(lzma.compress(dump_graph(driver).encode()))
        finally:
            server.kill()
