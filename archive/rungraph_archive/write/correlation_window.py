"""Limits correlation to the newest runs of a stack where the earlier ones cannot affect it, nor it them."""

from bisect import bisect_left
from collections.abc import Collection
from datetime import timedelta
from operator import attrgetter

from rungraph_archive.model.rows import FileRow, RunRow
from rungraph_archive.model.run_keys import make_time_key
from rungraph_archive.write.correlation import ResourceCheck, correlate_files
from rungraph_archive.write.groups import CLOCK_TOLERANCE, MAX_RUN_HOURS, ObservationGroup

_MAX_RUN_DURATION = timedelta(hours=MAX_RUN_HOURS + 2)


def correlate_window(
    runs: list[RunRow], added: list[FileRow], removed_ids: Collection[str], has_resources_of_state: ResourceCheck
) -> tuple[int, list[ObservationGroup]]:
    """Return how many of the oldest `runs` stay as they are, and the groups of all other files after the change.

    The result equals that of correlating all files. The window doubles until it is independent of the runs before it.
    """
    start = len(runs)
    if start_times := [file.correlation.started_at for file in added if file.correlation.started_at]:
        start = bisect_left(runs, make_time_key(min(start_times) - CLOCK_TOLERANCE), key=attrgetter("key"))
    if removed_ids:
        start = next(
            (index for index in range(start) if any(file.id in removed_ids for file in runs[index].files)), start
        )
    while True:
        while start > 0 and runs[start - 1].files[0].correlation.command != "apply":  # No saved plan outlives an apply.
            start -= 1
        old_files = [file for run in runs[start:] for file in run.files]
        groups = correlate_files(
            [file for file in old_files if file.id not in removed_ids] + added, has_resources_of_state
        )
        if start == 0 or _is_independent(runs[:start], runs[start:], old_files + added, groups):
            return start, groups
        start = max(0, start - max(1, len(runs) - start))


def _is_independent(
    earlier: list[RunRow], window: list[RunRow], files: list[FileRow], groups: list[ObservationGroup]
) -> bool:
    """Return whether no rule of correlation relates the `earlier` runs to `files`, the old and new ones of `window`."""
    if not all(run.started_at for run in window) or not all(group.started_at for group in groups):
        return False  # An undated run sorts before all others, or by the serials of its whole lineage.
    if any(run.is_state_only for run in window) or any(group.is_state_only for group in groups):
        return False
    return not (_overlaps_in_time(earlier, files) or _has_pending_plan(earlier, files) or _shares_key(earlier, files))


def _overlaps_in_time(earlier: list[RunRow], files: list[FileRow]) -> bool:
    if not (start_times := [file.correlation.started_at for file in files if file.correlation.started_at]):
        return False
    window_start = min(start_times) - 2 * CLOCK_TOLERANCE
    first_index = bisect_left(earlier, make_time_key(window_start - _MAX_RUN_DURATION), key=attrgetter("key"))
    end_times = (file.correlation.ended_at or run.started_at for run in earlier[first_index:] for file in run.files)
    return any(end_time and end_time >= window_start for end_time in end_times)


def _has_pending_plan(earlier: list[RunRow], files: list[FileRow]) -> bool:
    """Return whether a saved plan in `earlier` is later than the last apply of a workspace that `files` have."""
    workspaces = {file.correlation.workspace for file in files if file.correlation.command == "apply"}
    for run in reversed(earlier):
        keys = run.files[0].correlation
        if keys.command == "apply" and keys.started_at:
            workspaces.discard(keys.workspace)
        if not workspaces:
            return False
        if keys.command == "plan" and any(file.correlation.saved_plan for file in run.files):
            return True
    return False


def _shares_key(earlier: list[RunRow], files: list[FileRow]) -> bool:
    """Return whether `earlier` and `files` share a state version, a lineage or an undated file's directory."""
    directories = {directory for file in files for directory in file.directory_hashes}
    undated_directories = {each for file in files if not file.correlation.started_at for each in file.directory_hashes}
    versions = {version for file in files if (version := file.correlation.state_version)}
    lineages = {lineage for lineage, _ in versions}
    if not directories and not versions:
        return False
    for run in earlier:
        for file in run.files:
            keys = file.correlation
            if not (undated_directories if keys.started_at else directories).isdisjoint(file.directory_hashes):
                return True
            if keys.lineage in lineages and (run.is_state_only or keys.state_version in versions):
                return True
    return False
