"""Which of a stack's observations are one run, which plan each apply applied, and when undated runs took place.

The result depends only on the set of observations, never on their order of arrival. In doubt they stay apart.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import timedelta
from itertools import chain
from operator import attrgetter

from rungraph_archive.model.rows import FileRow
from rungraph_archive.write.correlation_keys import are_known_to_differ, may_be_result_of, may_have_same_changes
from rungraph_archive.write.groups import CLOCK_TOLERANCE, CandidateIndex, ObservationGroup, get_only_group
from rungraph_schema.enums import FileKind

ONE_MILLISECOND = timedelta(milliseconds=1)

type ResourceCheck = Callable[[FileRow, FileRow], bool]
"""Returns whether the complete graph of an apply has every resource of a state."""

_get_key = attrgetter("key")


def correlate_files(files: Iterable[FileRow], has_resources_of_state: ResourceCheck) -> list[ObservationGroup]:
    files_by_kind = defaultdict(list)
    for file in sorted(files, key=_get_key):
        files_by_kind[file.kind].append(file)
    groups: list[ObservationGroup] = []
    for kind in FileKind:
        if files_by_kind[kind]:
            groups += _attach_files(files_by_kind[kind], _GroupMatcher(groups, has_resources_of_state))
    _link_plans(groups)
    _unlink_backups(groups)
    _date_by_plans(groups)
    _order_by_serials(groups)
    return groups


class _GroupMatcher:
    def __init__(self, groups: list[ObservationGroup], has_resources_of_state: ResourceCheck) -> None:
        self._index, self._has_resources_of_state = CandidateIndex(groups), has_resources_of_state

    def find_group(self, file: FileRow) -> ObservationGroup | None:
        """Return the one group that `file` matches. A state's serial decides, or else time or directory."""
        index = self._index
        if file.kind is FileKind.STATE and (writers := index.find_by_state_version(file)):
            return get_only_group(writers)
        if file.correlation.started_at:
            candidates = chain(
                index.find_by_time(file), index.find_by_directory(file, file.directory_hashes, include_dated=False)
            )
            matches = [group for group in dict.fromkeys(candidates) if self._matches(group, file)]
            if len(matches) < 2:
                return get_only_group(matches)
            # Jobs can follow each other more closely than a plan's time can distinguish.
            only_groups = [
                get_only_group([group for group in matches if directory in group.directory_hashes])
                for directory in file.directory_hashes
            ]
        else:
            only_groups = [self._find_only_in_directory(file, directory) for directory in file.directory_hashes]
        # Jobs that change nothing leave equal files, which are one observation with a copy in each job's directory.
        return min(filter(None, only_groups), key=_get_key, default=None)

    def _find_only_in_directory(self, file: FileRow, directory: str) -> ObservationGroup | None:
        candidates = self._index.find_by_directory(file, [directory], include_dated=True)
        return get_only_group(group for group in candidates if self._matches(group, file))

    def _matches(self, group: ObservationGroup, file: FileRow) -> bool:
        return _coincides(group, file) and all(self._agrees(other, file) for other in group.files)

    def _agrees(self, other: FileRow, file: FileRow) -> bool:
        keys, other_keys = file.correlation, other.correlation
        if file.kind is not FileKind.STATE:
            return other_keys.command == keys.command is not None and may_have_same_changes(other_keys, keys)
        if other_keys.command not in ("apply", "state") or not may_be_result_of(keys, other_keys):
            return False
        return not other_keys.has_complete_graph or self._has_resources_of_state(other, file)


def _coincides(group: ObservationGroup, file: FileRow) -> bool:
    """Return whether the times of `group` and `file` overlap or, if either is undated, they share a directory."""
    if not (group.started_at and (start := file.correlation.started_at)):
        return not group.directory_hashes.isdisjoint(file.directory_hashes)
    group_end = max(each.correlation.ended_at or group.started_at for each in group.files)
    return (
        start - CLOCK_TOLERANCE <= group_end
        and group.started_at <= (file.correlation.ended_at or start) + CLOCK_TOLERANCE
    )


def _attach_files(files: list[FileRow], matcher: _GroupMatcher) -> list[ObservationGroup]:
    """Add each of `files`, which are of one kind, to the group that only it matches. Return new groups for the rest."""
    files_by_group = defaultdict(list)
    for file in files:
        files_by_group[matcher.find_group(file)].append(file)
    new_groups = []
    for group, candidates in files_by_group.items():
        if group and candidates[0].kind is FileKind.STATE:  # A backup is kept beside the state that replaced it.
            candidates.sort(key=lambda file: file.correlation.serial or 0)
            if len({file.correlation.lineage for file in candidates}) == 1 and candidates[0].correlation.lineage:
                group.add_file(candidates.pop())
        elif group and len(candidates) == 1:
            group.add_file(candidates.pop())
        new_groups += [ObservationGroup([file], file.key, file.correlation.started_at) for file in candidates]
    return new_groups


def _link_plans(groups: list[ObservationGroup]) -> None:
    """Set the `plan` of each apply of a saved plan, and of each state that follows one."""
    if not (
        plans := sorted((group for group in groups if group.command == "plan" and group.has_saved_plan), key=_get_key)
    ):
        return
    index = CandidateIndex(plans)
    last_apply_keys: dict[str | None, str] = defaultdict(str)
    for group in sorted(groups, key=_get_key):
        if group.command != "apply" and not group.is_state_only:
            continue
        first, recent_plans = group.files[0], []
        if group.started_at:  # Any other apply makes a saved plan stale.
            start = bisect_left(plans, last_apply_keys[first.correlation.workspace], key=_get_key)
            recent_plans = [
                plan for plan in plans[start : bisect_left(plans, group.key, key=_get_key)] if plan.started_at
            ]
        if group.has_saved_plan or first.kind is not FileKind.LOG:
            directories = group.directory_hashes
            in_directory = chain(
                index.find_by_directory(first, directories, include_dated=not group.started_at),
                (plan for plan in recent_plans if not directories.isdisjoint(plan.directory_hashes)),
            )
            group.plan = _select_plan(group, in_directory)
        if group.has_saved_plan and not group.plan:
            group.plan = _select_plan(group, (plan for plan in recent_plans if _may_have_same_resources(plan, first)))
        if group.started_at and group.command == "apply":
            last_apply_keys[first.correlation.workspace] = group.key


def _may_have_same_resources(plan: ObservationGroup, apply: FileRow) -> bool:
    digest = apply.correlation.resources_digest
    return not any(are_known_to_differ(file.correlation.resources_digest, digest) for file in plan.files)


def _select_plan(group: ObservationGroup, plans: Iterable[ObservationGroup]) -> ObservationGroup | None:
    """Return the one of `plans` that matches `group` or, of several dated ones with the same moves, the last."""
    keys = group.files[0].correlation
    is_match = may_be_result_of if group.is_state_only else may_have_same_changes
    matches = (plan for plan in plans if all(is_match(keys, file.correlation) for file in plan.files))
    if not group.started_at:
        return get_only_group(matches)
    candidates = list(matches)
    moves_digests = {max(file.correlation.moves_digest for file in plan.files) for plan in candidates}
    if len(candidates) == 1 or (len(moves_digests) == 1 and all(plan.started_at for plan in candidates)):
        return max(candidates, key=_get_key)
    return None


def _unlink_backups(groups: list[ObservationGroup]) -> None:
    """Unlink each lone state from its plan, unless no apply and no newer state follows that plan."""
    followers = defaultdict(list)
    for group in groups:
        if group.plan:
            followers[group.plan].append(group)
    for plan_followers in followers.values():
        states = [group for group in plan_followers if group.is_state_only]
        states.sort(key=lambda group: group.files[0].correlation.serial or 0)
        for state in states[:-1] if len(states) == len(plan_followers) else states:
            state.plan = None


def _date_by_plans(groups: list[ObservationGroup]) -> None:
    """Put an undated run right after its plan, and an undated plan right before its apply."""
    for group in groups:
        if not (plan := group.plan):
            continue
        if plan.started_at and not group.started_at:
            group.set_start_time(
                max(file.correlation.ended_at or plan.started_at for file in plan.files) + ONE_MILLISECOND
            )
        elif group.started_at and not plan.started_at:
            plan.set_start_time(group.started_at - ONE_MILLISECOND)
        elif not group.started_at:
            group.key = f"{plan.key}+{group.files[0].id}"


def _order_by_serials(groups: list[ObservationGroup]) -> None:
    """Put each lone state after the last run of its lineage with a lower serial."""
    versions_by_lineage = defaultdict(list)
    for group in groups:
        for lineage, serial in {version for file in group.files if (version := file.correlation.state_version)}:
            versions_by_lineage[lineage].append((serial, group.key, group))
    for versions in versions_by_lineage.values():
        previous_key = min(key for _, key, _ in versions)[
            :-1
        ]  # Without its last character, a key sorts just before it.
        for serial, key, group in sorted(versions, key=lambda each: each[:2]):
            if group.is_state_only and not group.plan:
                group.key = f"{previous_key} {serial:020}{group.files[0].id}"
            else:
                previous_key = key
