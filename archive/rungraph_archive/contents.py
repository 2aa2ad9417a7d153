"""Loaders for the stored observations of a run, which have all that the index omits."""

from collections.abc import Collection, Iterable

from rungraph_archive.index.stack import IndexedRun
from rungraph_archive.model.codec import unpack_observation, unpack_shape
from rungraph_archive.model.rows import ObservationRecord
from rungraph_archive.model.run import Run
from rungraph_archive.session import ReadSession
from rungraph_archive.stores.interface import ShapeKey
from rungraph_schema.observation import Observation
from rungraph_schema.shape import Shape


def load_records(session: ReadSession, ids: Iterable[str]) -> dict[str, ObservationRecord]:
    def fetch_records(batch: list[str]) -> dict[str, ObservationRecord]:
        return {record.id: record for record in session.reader.read_records(batch)}

    return session.load_batch("records", ids, fetch_records)


def load_packed_shapes(session: ReadSession, keys: Iterable[ShapeKey]) -> dict[ShapeKey, bytes]:
    return session.load_batch("packed shapes", keys, session.reader.read_shapes)


def load_shapes(session: ReadSession, keys: Iterable[ShapeKey]) -> dict[ShapeKey, Shape]:
    def fetch_shapes(batch: list[ShapeKey]) -> dict[ShapeKey, Shape]:
        return {key: unpack_shape(packed) for key, packed in load_packed_shapes(session, batch).items()}

    return session.load_batch("shapes", keys, fetch_shapes)


def get_shape_keys(records: Iterable[ObservationRecord]) -> list[ShapeKey]:
    return [(record.stack, record.digest) for record in records if record.digest]


def load_observations(session: ReadSession, ids: Iterable[str], *, with_shapes: bool = True) -> dict[str, Observation]:
    def fetch_observations(batch: list[str]) -> dict[str, Observation]:
        records = load_records(session, batch).values()
        shapes = load_shapes(session, get_shape_keys(records)) if with_shapes else {}
        return {record.id: unpack_observation(record, shapes.get((record.stack, record.digest))) for record in records}

    return session.load_batch(f"observations {with_shapes}", ids, fetch_observations)


def load_runs(session: ReadSession, runs: Collection[IndexedRun], *, with_shapes: bool = True) -> dict[str, Run]:
    """Return the merged observations of `runs`, by run id."""
    rows = {run.row.id: run.row for run in runs}

    def fetch_runs(batch: list[str]) -> dict[str, Run]:
        file_ids = {run_id: [file.id for file in rows[run_id].files] for run_id in batch}
        all_ids = [file_id for run_id in batch for file_id in (*file_ids[run_id], *rows[run_id].plan_file_ids)]
        get_observation = load_observations(session, all_ids, with_shapes=with_shapes).__getitem__
        return {
            run_id: Run(
                list(map(get_observation, file_ids[run_id])), list(map(get_observation, rows[run_id].plan_file_ids))
            )
            for run_id in batch
        }

    return session.load_batch(f"runs {with_shapes}", rows, fetch_runs)


def load_run(session: ReadSession, run: IndexedRun, *, with_shapes: bool = True) -> Run:
    return load_runs(session, [run], with_shapes=with_shapes)[run.row.id]
