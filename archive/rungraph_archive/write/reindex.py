"""Derives all runs, merged graphs and links again from the observations, which is also how a migration ends.

It proceeds in small transactions, and the header's `reindex_task` records its progress, so any process can take over
from one that was killed. Queries are rejected until it ends, since a partly derived stack would give wrong results.
"""

from collections.abc import Callable
from functools import partial

from rungraph_archive.contents import load_observations, load_records
from rungraph_archive.migrations.format_1 import Redaction, migrate_batch
from rungraph_archive.stores.interface import CLEAR_TASK, DERIVE_TASK_PREFIX, MIGRATE_TASK, ArchiveHeader
from rungraph_archive.write.stack_update import PreparedObservation
from rungraph_archive.write.transaction import Transaction
from rungraph_schema.errors import LimitExceeded, StoreError

OBSERVATION_BATCH_SIZE = 250
ITEMS_PER_OBSERVATION = 200


def start_reindex(transaction: Transaction) -> None:
    transaction.reindex_task = transaction.reindex_task or CLEAR_TASK
    transaction.commit()


def finish_reindex(
    run_transaction: Callable[[Callable[[Transaction], bool]], bool], redaction: Redaction | None
) -> None:
    """Run the remaining steps. One that is too large for the store is retried with a smaller batch."""
    batch_size, has_more = OBSERVATION_BATCH_SIZE, True
    while has_more:
        try:
            has_more = run_transaction(partial(advance_reindex, redaction=redaction, batch_size=batch_size))
        except LimitExceeded as error:
            if batch_size == 1:
                raise StoreError(f"cannot finish reindexing the archive: {error}") from None
            batch_size = max(1, batch_size // 4)


def advance_reindex(transaction: Transaction, redaction: Redaction | None, batch_size: int) -> bool:
    """Run one step, and return whether another is left."""
    writer, task = transaction.writer, transaction.reindex_task
    if task == MIGRATE_TASK:
        if redaction is None:
            raise StoreError("the archive has an older format; any `rungraph` command that opens it will migrate it")
        if not migrate_batch(writer, redaction, batch_size):
            transaction.reindex_task = CLEAR_TASK
    elif task == CLEAR_TASK:
        if writer.clear_derived(ITEMS_PER_OBSERVATION * batch_size):
            writer.write_header(ArchiveHeader(transaction.revision, 0, DERIVE_TASK_PREFIX))
    elif task:
        _derive_batch(transaction, task.removeprefix(DERIVE_TASK_PREFIX), batch_size)
    transaction.commit(records_are_stored=True)
    return bool(transaction.reindex_task)


def _derive_batch(transaction: Transaction, stack: str, batch_size: int) -> None:
    session, writer = transaction.session, transaction.writer
    derived_ids = session.load_stack(stack).run_indexes if stack in session.catalog.stacks else {}
    pending_ids = (
        [record_id for record_id in writer.read_record_ids(stack) if record_id not in derived_ids] if stack else []
    )
    observations = load_observations(session, pending_ids[:batch_size])
    for record in load_records(session, observations).values():
        transaction.add_observation(PreparedObservation(observations[record.id], record))
    if len(pending_ids) <= batch_size:
        next_stack = writer.find_next_stack(stack)
        transaction.reindex_task = "" if next_stack is None else DERIVE_TASK_PREFIX + next_stack
