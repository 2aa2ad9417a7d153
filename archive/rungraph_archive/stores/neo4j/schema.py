"""The statements that create an archive, or start the migration of an older one. Each is safe to repeat."""

from rungraph_archive.stores.interface import CLEAR_TASK, MIGRATE_TASK, STORE_FORMAT
from rungraph_archive.stores.neo4j.reader import MATCH_ARCHIVE

_CONSTRAINTS = frozendict(
    archive="(n:Archive) REQUIRE n.name",
    observation="(n:Observation) REQUIRE n.id",
    observed_shape="(n:ObservedShape) REQUIRE (n.stack, n.digest)",
    note="(n:Note) REQUIRE (n.kind, n.key)",
    stack="(n:Stack) REQUIRE n.name",
    shape="(n:Shape) REQUIRE (n.stack, n.digest)",
    node="(n:Node) REQUIRE (n.stack, n.address)",
    run="(n:Run) REQUIRE n.id",
)
_INDEXES = frozendict(
    observation_by_stack="(n:Observation) ON (n.stack)",
    observation_by_trail="(n:Observation) ON (n.trail)",
    observation_by_tip="(n:Observation) ON (n.tip)",
    stack_by_revision="(n:Stack) ON (n.revision)",
    key_by_key="(n:Key) ON (n.key)",
    key_by_stack="(n:Key) ON (n.stack, n.key)",
    node_by_address="(n:Node) ON (n.address)",
    run_by_stack="(n:Run) ON (n.stack, n.key)",
    run_by_revision="(n:Run) ON (n.stack, n.revision)",
)

# A process of an older format that is still running must not write. One of format 1 adds 1 to `revision` before each
# write, which overflows. One of format 2 rejects every read and write while `task` is not empty.
_SET_WRITE_FENCE = f"a.revision = {2**63 - 1}, a.task = 'format {STORE_FORMAT}'"
_SET_EMPTY_HEADER = f"a.format = {STORE_FORMAT}, a.written = 0, a.checksum = 0, {_SET_WRITE_FENCE}"

SCHEMA_STATEMENTS = (
    *(f"CREATE CONSTRAINT {name} IF NOT EXISTS FOR {rule} IS UNIQUE" for name, rule in _CONSTRAINTS.items()),
    *(f"CREATE INDEX {name} IF NOT EXISTS FOR {rule}" for name, rule in _INDEXES.items()),
    "DROP INDEX run_by_key IF EXISTS",
    "DROP INDEX run_by_opening IF EXISTS",
    "CALL db.awaitIndexes()",
    f"MERGE (a:Archive {{name: 'rungraph'}}) ON CREATE SET {_SET_EMPTY_HEADER}, a.reindexTask = ''",
    # The first SET takes the node's lock, so that only one process starts the migration.
    f"""{MATCH_ARCHIVE} SET a.name = a.name WITH a WHERE a.format < {STORE_FORMAT}
        WITH a,
            CASE WHEN a.format = 1 OR a.task = '{MIGRATE_TASK}' THEN '{MIGRATE_TASK}' ELSE '{CLEAR_TASK}' END AS task
        SET {_SET_EMPTY_HEADER}, a.reindexTask = task""",
)
