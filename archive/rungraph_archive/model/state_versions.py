"""The order of runs by lineage and serial, which is all that can order an undated state."""

from collections.abc import Sequence

from rungraph_archive.model.rows import RunRow


def is_known_to_follow(run: RunRow, state: RunRow) -> bool:
    """Return whether the serial of `run` shows that it is not earlier than `state`."""
    run_version, state_version = get_state_version(run), get_state_version(state)
    if not run_version or not state_version or run_version[0] != state_version[0]:
        return False
    # Two states with one serial are branches of a restored state. An apply with its serial wrote it or was a no-op.
    return run_version[1] > state_version[1] or (run_version == state_version and not run.has_state)


def get_state_version(run: RunRow) -> tuple[str, int] | None:
    """Return the lineage and serial of the state that `run` left, if a file shows them."""
    return next(filter(None, (file.correlation.state_version for file in reversed(run.files))), None)


def find_newest_undated_states(runs: Sequence[RunRow]) -> list[int]:
    """Return the indexes of the undated states among `runs` that no run is known to follow."""
    indexes = [index for index, run in enumerate(runs) if run.has_state and not run.started_at]
    newest_runs: dict[str, RunRow] = {}
    for run in runs if indexes else ():
        version = get_state_version(run)
        if version and is_known_to_follow(run, newest_runs.setdefault(version[0], run)):
            newest_runs[version[0]] = run
    return [index for index in indexes if not any(is_known_to_follow(run, runs[index]) for run in newest_runs.values())]
