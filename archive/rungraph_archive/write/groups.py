"""The observations of one run, and an index that finds the few such groups which a file could belong to."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, product

from rungraph_archive.model.rows import FileRow
from rungraph_archive.model.run_keys import make_run_key
from rungraph_schema.enums import FileKind

CLOCK_TOLERANCE = timedelta(seconds=2)
"""A plan's time is in whole seconds, and a CI system timestamps a line a little after it was written."""
MAX_RUN_HOURS = 24
_ANY_CHANGES = "any"


@dataclass(eq=False)
class ObservationGroup:
    """The observations of one run, the best source first."""

    files: list[FileRow]
    key: str
    started_at: datetime | None
    plan: ObservationGroup | None = None
    """The plan that an apply applied, or that a state follows."""

    @property
    def file_ids(self) -> tuple[str, ...]:
        return tuple(file.id for file in self.files)

    @property
    def command(self) -> str | None:
        return self.files[0].correlation.command

    @property
    def is_state_only(self) -> bool:
        return self.files[0].kind is FileKind.STATE

    @property
    def has_saved_plan(self) -> bool:
        return any(file.correlation.saved_plan for file in self.files)

    @property
    def directory_hashes(self) -> set[str]:
        return {directory for file in self.files for directory in file.directory_hashes}

    def add_file(self, file: FileRow) -> None:
        self.files.append(file)
        if file.correlation.started_at and not self.started_at:
            self.set_start_time(file.correlation.started_at)

    def set_start_time(self, started_at: datetime) -> None:
        first = self.files[0]
        self.started_at, self.key = started_at, make_run_key(started_at, first.source, first.position, first.id)


class CandidateIndex:
    """Groups by hour, by directory and changes, and by the state version that they wrote."""

    def __init__(self, groups: list[ObservationGroup]) -> None:
        self._groups: dict[Hashable, list[ObservationGroup]] = defaultdict(list)
        for group in groups:
            keys: set[Hashable] = set()
            for file in group.files:
                keys.update(_get_hours(file), [file.correlation.state_version])
                keys.update(
                    product(
                        file.directory_hashes, (file.correlation.changes_digest, _ANY_CHANGES), [bool(group.started_at)]
                    )
                )
            for key in keys - {None}:
                self._groups[key].append(group)

    def find_by_state_version(self, file: FileRow) -> list[ObservationGroup]:
        return self._groups.get(file.correlation.state_version, [])

    def find_by_time(self, file: FileRow) -> Iterator[ObservationGroup]:
        return self._iterate_groups(_get_hours(file))

    def find_by_directory(
        self, file: FileRow, directories: Iterable[str], *, include_dated: bool
    ) -> Iterator[ObservationGroup]:
        """Yield the groups in `directories` that may have the changes of `file`."""
        digest = file.correlation.changes_digest
        return self._iterate_groups(
            product(directories, (digest, "") if digest else (_ANY_CHANGES,), {False, include_dated})
        )

    def _iterate_groups(self, keys: Iterable[Hashable]) -> Iterator[ObservationGroup]:
        seen = set()
        for key in keys:
            for group in self._groups.get(key, ()):
                if group not in seen:
                    seen.add(group)
                    yield group


def get_only_group(groups: Iterable[ObservationGroup]) -> ObservationGroup | None:
    """Return the one item of `groups`, or None if it has none or several."""
    first_two = list(islice(groups, 2))
    return first_two[0] if len(first_two) == 1 else None


def _get_hours(file: FileRow) -> range:
    if not (start := file.correlation.started_at):
        return range(0)
    first_hour = int((start - CLOCK_TOLERANCE).timestamp() // 3600)
    last_hour = int(((file.correlation.ended_at or start) + CLOCK_TOLERANCE).timestamp() // 3600)
    return range(first_hour, min(last_hour, first_hour + MAX_RUN_HOURS) + 1)
