"""The write statements: the records, the rows that an index loads, and the property graph that people query."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import batched

from rungraph_archive.model.codec import encode_row
from rungraph_archive.model.rows import EdgeKind, InstanceEvent, ObservationRecord, RunDetails, RunRow
from rungraph_archive.stores.interface import (
    ArchiveHeader,
    Format1Runs,
    GraphPatch,
    KeyRow,
    LinkPatch,
    MetadataKind,
    ShapeKey,
    StackPatch,
)
from rungraph_archive.stores.neo4j.reader import (
    MATCH_ARCHIVE,
    MATCH_OBSERVATIONS,
    MATCH_SHAPES,
    RECORD_PROPERTIES,
    RETURN_HEADER,
    RETURN_RECORDS,
    Neo4jReader,
)
from rungraph_schema.addresses import parse_address
from rungraph_schema.fields import to_camel_case

ROW_BATCH_SIZE = 10_000
EVENT_PROPERTIES = frozendict({field: to_camel_case(field) for field in InstanceEvent.__struct_fields__[1:]})
RELATIONSHIP_TYPES = frozendict({EdgeKind.REFERENCE: "REFERENCES", EdgeKind.ATTACHMENT: "USES_PROVIDER"})
DERIVED_LABELS = frozendict(Run="key", Node="address", Shape="digest", Key="key")
"""The labels that belong to a stack, each with the property that follows `stack` in an index."""

FIND_CANDIDATES = f"""
    CALL () {{
        UNWIND $prefixes AS prefix MATCH (o:Observation) USING INDEX SEEK o:Observation(trail)
        WHERE o.trail > prefix AND o.trail < prefix + '~' RETURN o UNION
        UNWIND $leaves AS leaf MATCH (o:Observation {{tip: leaf}}) USING INDEX SEEK o:Observation(tip) RETURN o
    }} {RETURN_RECORDS}"""
WRITE_STACK = """
    MERGE (s:Stack {name: row[0]}) SET s += row[1] WITH s, row UNWIND row[2] AS shape
    CREATE (s)-[:HAS_SHAPE]->(:Shape {stack: row[0], number: shape[0], digest: shape[1]})"""
CREATE_RUN = """
    MATCH (h:Shape {stack: row[0], digest: row[1]}) USING INDEX SEEK h:Shape(stack, digest)
    CREATE (r:Run)-[:RAN_ON]->(h) SET r = row[2]"""
LOOK_UP_NODES = """
    WITH [address IN $addresses | COLLECT {
        MATCH (n:Node {stack: $stack, address: address}) USING INDEX SEEK n:Node(stack, address) RETURN n
    }[0]] AS nodes"""
"""Finds each node once, so that the rows of a statement can refer to it by its index."""
CREATE_EVENTS = """
    MATCH (r:Run {id: row[1]}) USING INDEX SEEK r:Run(id) UNWIND row[2] AS event
    MATCH (n:Node {stack: row[0], address: event[0]}) USING INDEX SEEK n:Node(stack, address)
    CREATE (r)-[e:AFFECTS]->(n) SET e = event[1]"""
DELETE_LINKS = """
    MATCH (s:Stack {name: row[0]}) SET s.packedLinks = row[1]
    WITH s MATCH (s)-[link:READS_STACK]->()
    WITH s, link, COLLECT { MATCH (:Node {stack: s.name, address: link.node})-[e:READS]->() RETURN e } AS edges
    DELETE link WITH edges UNWIND edges AS e DELETE e"""
CREATE_LINKS = """
    MATCH (s:Stack {name: row.stack}) MATCH (p:Stack {name: row.producer})
    CREATE (s)-[:READS_STACK {
        node: row.node, target: row.target, via: row.via, evidence: row.evidence, certain: row.certain}]->(p)
    WITH row MATCH (a:Node {stack: row.stack, address: row.node}) USING INDEX SEEK a:Node(stack, address)
    MATCH (b:Node {stack: row.producer, address: row.target}) USING INDEX SEEK b:Node(stack, address)
    CREATE (a)-[:READS {via: row.via, evidence: row.evidence, certain: row.certain}]->(b)"""
MATCH_NODE = "MATCH (n:Node {stack: row[0], address: row[1]}) USING INDEX SEEK n:Node(stack, address)"


class Neo4jWriter(Neo4jReader):
    reads_during_reindex = True

    def _run_for_each(self, statement: str, rows: Iterable[object], **parameters: object) -> None:
        """Run `statement` once for each of `rows`, which it refers to as `row`."""
        for batch in batched(rows, ROW_BATCH_SIZE, strict=False):
            self._run_statement(f"UNWIND $rows AS row {statement}", rows=batch, **parameters)

    def read_header(self) -> ArchiveHeader:
        """Return the header, and take its node's lock, for which other writers then wait."""
        return ArchiveHeader(*self._read_archive_row(f"{MATCH_ARCHIVE} SET a.name = a.name {RETURN_HEADER}"))

    def write_header(self, header: ArchiveHeader) -> None:
        statement = f"{MATCH_ARCHIVE} SET a.written = $revision, a.checksum = $checksum, a.reindexTask = $reindex_task"
        self._run_statement(statement, **header._asdict())

    def find_candidates(self, prefixes: Collection[str], leaves: Collection[str]) -> list[ObservationRecord]:
        rows = self._collect_rows(FIND_CANDIDATES, prefixes=list(prefixes), leaves=list(leaves))
        return list(map(ObservationRecord._make, rows))

    def write_records(self, records: list[ObservationRecord]) -> None:
        rows = (dict(zip(RECORD_PROPERTIES, record, strict=True)) for record in records)
        self._run_for_each("MERGE (o:Observation {id: row.id}) SET o = row", rows)

    def delete_records(self, ids: Collection[str]) -> None:
        if ids:
            self._run_statement(f"{MATCH_OBSERVATIONS} DELETE o", ids=list(ids))

    def write_shapes(self, shapes: Mapping[ShapeKey, bytes]) -> None:
        statement = "MERGE (h:ObservedShape {stack: row[0], digest: row[1]}) ON CREATE SET h.packed = row[2]"
        self._run_for_each(statement, [(*key, packed) for key, packed in shapes.items()])

    def delete_shapes(self, keys: Collection[ShapeKey]) -> None:
        if keys:
            self._run_statement(f"{MATCH_SHAPES} DELETE h", rows=list(keys))

    def apply_patches(self, patches: list[StackPatch]) -> None:
        self._run_for_each(
            "MATCH (r:Run {id: row}) USING INDEX SEEK r:Run(id) DETACH DELETE r",
            [run_id for patch in patches for run_id in patch.removed_run_ids],
        )
        self._run_for_each(
            "MATCH (:Stack {name: row[0]})-[:HAS_SHAPE]->(h) WHERE h.number IN row[1] DETACH DELETE h",
            [(patch.row.name, list(patch.removed_shapes)) for patch in patches if patch.removed_shapes],
        )
        self._run_for_each(
            WRITE_STACK,
            [(patch.row.name, _get_stack_properties(patch), list(patch.added_shapes.items())) for patch in patches],
        )
        self._apply_graph_patches({patch.row.name: patch.graph for patch in patches if patch.graph})
        runs = [(patch.row.name, run, details) for patch in patches for run, details in patch.added_runs]
        self._run_for_each(
            CREATE_RUN, [(stack, run.digest, _get_run_properties(stack, run, details)) for stack, run, details in runs]
        )
        self._run_for_each(
            CREATE_EVENTS,
            [
                (stack, run.id, [(event.address, _get_event_properties(event)) for event in details.events])
                for stack, run, details in runs
                if details.events
            ],
        )

    def _apply_graph_patches(self, patches: dict[str, GraphPatch]) -> None:
        nodes_by_label = defaultdict(list)
        for stack, patch in patches.items():
            for address, spans in patch.added_nodes.items():
                parsed = parse_address(address)
                label = "Resource" if parsed.is_resource else parsed.kind.capitalize()
                nodes_by_label[label].append((stack, address, parsed.kind.value, spans))
        for label, rows in nodes_by_label.items():
            self._run_for_each(
                f"CREATE (:Node:{label} {{stack: row[0], address: row[1], kind: row[2], spans: row[3]}})", rows
            )
        changed = [(stack, *node) for stack, patch in patches.items() for node in patch.changed_nodes.items()]
        self._run_for_each(f"{MATCH_NODE} SET n.spans = row[2]", changed)
        for stack, patch in patches.items():
            self._apply_edge_changes(stack, patch)
        removed = [(stack, address) for stack, patch in patches.items() for address in patch.removed_nodes]
        self._run_for_each(f"{MATCH_NODE} DETACH DELETE n", removed)

    def _apply_edge_changes(self, stack: str, patch: GraphPatch) -> None:
        edges_by_clause = defaultdict(list)
        for dependent, dependency, kind, old_spans, new_spans in patch.edges:
            pattern = f"(a)-[e:{RELATIONSHIP_TYPES[kind]}]->(b)"
            clause = (
                f"{'MATCH' if old_spans else 'CREATE'} {pattern} {'SET e.spans = row[2]' if new_spans else 'DELETE e'}"
            )
            edges_by_clause[clause].append((dependent, dependency, new_spans))
        for clause, edges in edges_by_clause.items():
            statement = f"{LOOK_UP_NODES} UNWIND $rows AS row WITH nodes[row[0]] AS a, nodes[row[1]] AS b, row {clause}"
            for batch in batched(edges, ROW_BATCH_SIZE, strict=False):
                addresses = list({address: None for edge in batch for address in edge[:2]})
                indexes = {address: index for index, address in enumerate(addresses)}
                rows = [(indexes[dependent], indexes[dependency], spans) for dependent, dependency, spans in batch]
                self._run_statement(statement, stack=stack, addresses=addresses, rows=rows)

    def update_keys(self, added: Collection[KeyRow], removed: Collection[KeyRow]) -> None:
        pattern = "(k:Key {key: row[0], stack: row[1], node: row[2], used: row[3]})"
        self._run_for_each(f"MATCH {pattern} USING INDEX SEEK k:Key(key) DELETE k", map(tuple, removed))
        self._run_for_each(f"CREATE {pattern}", map(tuple, added))

    def write_links(self, patches: list[LinkPatch]) -> None:
        self._run_for_each(DELETE_LINKS, [(patch.stack, patch.packed) for patch in patches])
        self._run_for_each(
            CREATE_LINKS, [link._asdict() | {"stack": patch.stack} for patch in patches for link in patch.links]
        )

    def delete_stack(self, stack: str) -> None:
        for label, key in DERIVED_LABELS.items():
            self._run_statement(
                f"MATCH (n:{label} {{stack: $stack}}) WHERE n.{key} IS NOT NULL DETACH DELETE n", stack=stack
            )
        self._run_statement("MATCH (s:Stack {name: $stack}) DETACH DELETE s", stack=stack)

    def rename_stack(self, old: str, new: str) -> None:
        statements = [
            "MATCH (s:Stack {name: $old}) SET s.name = $new",
            "MATCH (o:Observation {stack: $old}) SET o.stack = $new, o.grouped = true",
        ]
        for label, key in (DERIVED_LABELS | {"ObservedShape": "digest"}).items():
            statements.append(f"MATCH (n:{label} {{stack: $old}}) WHERE n.{key} IS NOT NULL SET n.stack = $new")
        for statement in statements:
            self._run_statement(statement, old=old, new=new)

    def write_metadata(self, kind: MetadataKind, values: Mapping[str, str | None]) -> None:
        statement = (
            "MERGE (n:Note {kind: $kind, key: row[0]}) SET n.value = row[1] WITH n WHERE n.value IS NULL DELETE n"
        )
        self._run_for_each(statement, values.items(), kind=kind)

    def find_next_stack(self, name: str) -> str | None:
        statement = "MATCH (o:Observation) WHERE o.stack > $name RETURN o.stack ORDER BY o.stack LIMIT 1"
        return next((stack for (stack,) in self._run_statement(statement, name=name)), None)

    def clear_derived(self, max_items: int) -> bool:
        """Delete relationships first, since a node with all its relationships could be too much for one transaction."""
        patterns = [f"(n:{label} WHERE n.stack IS NOT NULL)" for label in DERIVED_LABELS]
        patterns.append("(n:Stack WHERE n.row IS NOT NULL OR n.state IS NOT NULL)")
        statements = [f"MATCH {pattern}-[e]->() WITH e LIMIT $limit DELETE e RETURN count(*)" for pattern in patterns]
        statements += [f"MATCH {pattern} WITH n LIMIT $limit DETACH DELETE n RETURN count(*)" for pattern in patterns]
        return not any(self._run_statement(statement, limit=max_items)[0][0] for statement in statements)

    def take_format_1_runs(self, max_runs: int) -> Format1Runs | None:
        find_stack = """MATCH (r:Run) WHERE r.record IS NOT NULL WITH r LIMIT 1
                        MATCH (s:Stack {name: r.stack}) RETURN s.name, s.state"""
        take_runs = """MATCH (r:Run {stack: $stack}) WHERE r.key IS NOT NULL WITH r LIMIT $limit
                       WITH r, [r.id, r.shape, r.record] AS run DETACH DELETE r RETURN collect(run)"""
        read_nodes = """MATCH (n:Node {stack: $stack}) WHERE n.address IS NOT NULL
                        RETURN collect([n.address, n.spans, n.dependencies])"""
        for stack, stack_json in self._run_statement(find_stack):
            runs = self._collect_rows(take_runs, stack=stack, limit=max_runs)
            return Format1Runs(stack, stack_json, runs, self._collect_rows(read_nodes, stack=stack))
        return None


def _get_stack_properties(patch: StackPatch) -> dict[str, object]:
    row = patch.row
    properties: dict[str, object] = {
        "revision": row.revision,
        "row": encode_row(row),
        "graphRevision": row.graph_revision,
    }
    if patch.graph:
        properties["packedGraph"] = patch.graph.packed
    return properties


def _get_run_properties(stack: str, run: RunRow, details: RunDetails) -> dict[str, object]:
    return {
        "id": run.id,
        "stack": stack,
        "key": run.key,
        "shape": run.shape,
        "startedAt": run.started_at,
        "command": run.command,
        "outcome": run.outcome.value,
        "version": run.version,
        "graph": run.graph.value,
        "labels": [f"{name}={value}" for name, value in run.labels.items()],
        "source": run.files[0].source,
        "revision": run.revision,
        "row": encode_row(run),
        "details": encode_row(details),
    }


def _get_event_properties(event: InstanceEvent) -> dict[str, object]:
    """Return the fields of `event` that are not empty. A duration of 0.0 is kept, and an enum becomes its value."""
    properties: dict[str, object] = {}
    for field, name in EVENT_PROPERTIES.items():
        value = getattr(event, field)
        if value or isinstance(value, float):
            properties[name] = str(value) if isinstance(value, str) else value
    return properties
