"""The read statements. Results are collected into few rows, since the driver's cost is per row.

Neo4j keeps a query's plan from when the archive was small, so the choice of index is not left to its statistics.
"""

from collections.abc import Callable, Collection
from typing import Any

from rungraph_archive.model.rows import ObservationRecord
from rungraph_archive.stores.interface import (
    ArchiveHeader,
    CatalogDelta,
    KeyRow,
    MetadataKind,
    ShapeKey,
    StackReply,
    StackRequest,
    check_no_reindex,
)
from rungraph_schema.errors import StoreUnavailable

RECORD_PROPERTIES = ("id", "stack", "grouped", "digest", "key", "trail", "tip", "packed")
"""The property of an `:Observation` for each field of `ObservationRecord`."""

MATCH_ARCHIVE = "MATCH (a:Archive {name: 'rungraph'})"
RETURN_HEADER = "RETURN a.written, a.checksum, a.reindexTask"
MATCH_OBSERVATIONS = "UNWIND $ids AS id MATCH (o:Observation {id: id}) USING INDEX SEEK o:Observation(id)"
RETURN_RECORDS = f"RETURN collect([o.{', o.'.join(RECORD_PROPERTIES)}])"
MATCH_SHAPES = """UNWIND $rows AS row
    MATCH (h:ObservedShape {stack: row[0], digest: row[1]}) USING INDEX SEEK h:ObservedShape(stack, digest)"""
READ_CATALOG_DELTA = f"""{MATCH_ARCHIVE} {RETURN_HEADER}, CASE WHEN a.written = $since THEN [] ELSE COLLECT {{
    MATCH (s:Stack) USING INDEX s:Stack(revision) WHERE s.revision > $since RETURN s.row }} END"""
READ_STACKS = """
    UNWIND $requests AS request MATCH (s:Stack {name: request[0]})
    RETURN s.name, s.row, COLLECT {
        MATCH (r:Run) USING INDEX SEEK r:Run(stack, revision) WHERE r.stack = s.name AND r.revision > request[1]
        RETURN r.row
    }, CASE WHEN s.graphRevision <> request[2] THEN s.packedGraph END, s.packedLinks"""
FIND_STACKS = """
    CALL () {
        MATCH (n:Node) USING INDEX SEEK n:Node(address) WHERE n.address IN $addresses RETURN n.stack AS stack UNION
        UNWIND $prefixes AS prefix
        MATCH (n:Node) USING INDEX SEEK n:Node(address) WHERE n.address STARTS WITH prefix RETURN n.stack AS stack
    } RETURN collect(stack)"""


class Neo4jReader:
    reads_during_reindex = False

    def __init__(self, execute: Callable[[str, dict[str, Any]], list[Any]]) -> None:
        self._execute = execute

    def _run_statement(self, statement: str, **parameters: object) -> list[Any]:
        return self._execute(statement, parameters)

    def _collect_rows(self, statement: str, **parameters: object) -> list[Any]:
        """Return the one list that `statement` collects, without nodes that are being deleted."""
        rows = self._run_statement(statement, **parameters)[0][0]
        return [row for row in rows if not isinstance(row, list) or None not in row]

    def _read_archive_row(self, statement: str, **parameters: object) -> list[Any]:
        for row in self._run_statement(statement, **parameters):
            if row[2] is None:
                raise StoreUnavailable("the Neo4j database now has an older format; `rungraph stacks` migrates it")
            return list(row)
        raise StoreUnavailable(
            "the archive is gone from the Neo4j database; restore it, or run `rungraph ingest` again"
        )

    def read_header(self) -> ArchiveHeader:
        return ArchiveHeader(*self._read_archive_row(f"{MATCH_ARCHIVE} {RETURN_HEADER}"))

    def read_catalog_delta(self, since_revision: int) -> CatalogDelta:
        revision, checksum, reindex_task, rows = self._read_archive_row(READ_CATALOG_DELTA, since=since_revision)
        if not self.reads_during_reindex:
            check_no_reindex(reindex_task)
        return CatalogDelta(revision, checksum, list(filter(None, rows)))

    def read_stacks(self, requests: list[StackRequest]) -> list[StackReply]:
        replies = self._run_statement(READ_STACKS, requests=list(map(tuple, requests)))
        return [StackReply(name, row, list(filter(None, runs)), *rest) for name, row, runs, *rest in replies if row]

    def find_stacks_containing(self, addresses: Collection[str], prefixes: Collection[str]) -> list[str]:
        return self._collect_rows(FIND_STACKS, addresses=list(addresses), prefixes=list(prefixes))

    def read_observation_stacks(self, ids: Collection[str]) -> dict[str, str]:
        return dict(self._collect_rows(f"{MATCH_OBSERVATIONS} RETURN collect([id, o.stack])", ids=list(ids)))

    def find_ids_by_prefix(self, prefixes: Collection[str]) -> dict[str, str]:
        statement = """UNWIND $prefixes AS prefix MATCH (o:Observation) USING INDEX SEEK o:Observation(id)
                       WHERE o.id STARTS WITH prefix RETURN collect([o.id, o.stack])"""
        return dict(self._collect_rows(statement, prefixes=list(prefixes)))

    def read_details(self, run_ids: Collection[str]) -> dict[str, bytes]:
        statement = (
            "UNWIND $ids AS id MATCH (r:Run {id: id}) USING INDEX SEEK r:Run(id) RETURN collect([id, r.details])"
        )
        return dict(self._collect_rows(statement, ids=list(run_ids)))

    def read_records(self, ids: Collection[str]) -> list[ObservationRecord]:
        rows = self._collect_rows(f"{MATCH_OBSERVATIONS} {RETURN_RECORDS}", ids=list(ids))
        return list(map(ObservationRecord._make, rows))

    def read_record_ids(self, stack: str) -> list[str]:
        statement = "MATCH (o:Observation {stack: $stack}) WITH o ORDER BY o.key RETURN collect(o.id)"
        return self._collect_rows(statement, stack=stack)

    def read_shapes(self, keys: Collection[ShapeKey]) -> dict[ShapeKey, bytes]:
        rows = self._collect_rows(f"{MATCH_SHAPES} RETURN collect([h.stack, h.digest, h.packed])", rows=list(keys))
        return {(stack, digest): packed for stack, digest, packed in rows}

    def read_keys(self, keys: Collection[str]) -> list[KeyRow]:
        statement = """UNWIND $keys AS key MATCH (k:Key {key: key}) USING INDEX SEEK k:Key(key)
                       RETURN collect([key, k.stack, k.node, k.used])"""
        return list(map(KeyRow._make, self._collect_rows(statement, keys=list(keys))))

    def read_metadata(self, kind: MetadataKind, key: str | None = None) -> dict[str, str]:
        condition = "IS NOT NULL" if key is None else "= $key"
        statement = f"MATCH (n:Note {{kind: $kind}}) WHERE n.key {condition} RETURN collect([n.key, n.value])"
        return dict(self._collect_rows(statement, kind=kind, key=key))
