"""The one way to specify which runs a query is about."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import NamedTuple

from rungraph_archive.model.rows import RunRow
from rungraph_archive.model.run_keys import make_time_key
from rungraph_schema.enums import GraphCoverage, Outcome
from rungraph_schema.errors import InvalidInput
from rungraph_schema.fields import DocumentedModel, documented_field

COMMIT_LABEL, ACTOR_LABEL = "commit", "actor"
"""The labels that say which commit ran, and who started it."""
TIME_FORMATS = "a date (2026-01-31), an ISO 8601 time (2026-01-31T09:30Z) or an age (30m, 12h, 7d, 2w)"
AGE_UNITS = frozendict(m="minutes", h="hours", d="days", w="weeks")
MIN_COMMIT_PREFIX_LENGTH = 4


class WholeDay(datetime):
    """The midnight that a date without a time stands for. As an upper bound, it includes the whole day."""


def parse_time(text: str) -> datetime:
    """Parse `text` in one of `TIME_FORMATS`, or raise `ValueError`."""
    try:
        if age := re.fullmatch(r"(\d+)([mhdw])", text):
            return datetime.now(UTC) - timedelta(**{AGE_UNITS[age[2]]: int(age[1])})
        try:
            return WholeDay.combine(date.fromisoformat(text), time.min)
        except ValueError:
            return datetime.fromisoformat(text)
    except ValueError, OverflowError:
        raise ValueError(f"a time is {TIME_FORMATS}") from None


class FilterCondition(NamedTuple):
    description: str
    """What a matching run has, such as "the outcome failed"."""
    is_met: Callable[[RunRow], bool]
    get_values: Callable[[RunRow], Iterable[object]]
    """Returns what a run has in that respect, to show when none matches."""


class RunFilter(DocumentedModel):
    """Every given field must match. No filter means the whole archive."""

    ids: list[str] | None = documented_field("Runs with any of these ids, which may be shortened.", None)
    stacks: list[str] | None = documented_field("Runs of any of these stacks, by name or glob.", None)
    commands: list[str] | None = documented_field("Runs of any of these commands, such as plan or apply.", None)
    outcomes: list[Outcome] | None = documented_field("Runs with any of these outcomes.", None)
    versions: list[str] | None = documented_field(
        "Runs by any of these versions or series, such as 1.9.8 or 1.9.", None
    )
    graphs: list[GraphCoverage] | None = documented_field("Runs whose graph has any of these coverages.", None)
    labels: list[str] | None = documented_field(
        "Runs with all of these labels, each written name=value. The hash in `commit` may be shortened.", None
    )
    since: datetime | None = documented_field("Runs that started at or after this time (UTC if it has no zone).", None)
    until: datetime | None = documented_field(
        "Runs that started at or before this time (UTC if it has no zone). A date includes its whole day.", None
    )
    exposed: bool | None = documented_field("Runs whose logs do, or do not, expose credentials.", None)
    latest: bool | None = documented_field("Only the newest matching run of each stack.", None)

    def __post_init__(self) -> None:
        if self.labels and any("=" not in label for label in self.labels):
            raise InvalidInput("write each label as name=value, such as branch=main")
        if isinstance(self.until, WholeDay):
            self.until = datetime.combine(self.until, time.max)

    def __repr__(self) -> str:
        """Return short text, since it is computed as a memoization key for each query."""
        return f"RunFilter({ {name: value for name, value in vars(self).items() if value is not None} })"

    def iterate_conditions(self) -> Iterator[FilterCondition]:
        """Yield the conditions on a single run. `stacks` and `latest` concern several runs, and are not among them."""
        if self.ids is not None:
            ids = set(self.ids)
            yield FilterCondition(
                f"the id {join_alternatives(self.ids)}",
                lambda run: any(file.id in ids for file in run.files),
                lambda run: [run.id],
            )
        for field, accepted in (("command", self.commands), ("outcome", self.outcomes), ("graph", self.graphs)):
            if accepted is not None:
                yield _make_field_condition(field, accepted)
        if self.versions is not None:
            series = tuple(f"{version}." for version in self.versions)
            yield FilterCondition(
                f"the version {join_alternatives(self.versions)}",
                lambda run: run.version is not None and f"{run.version}.".startswith(series),
                lambda run: [run.version],
            )
        for label in self.labels or ():
            name, _, value = label.partition("=")
            yield FilterCondition(f"the label {label}", partial(_has_label, name, value), partial(_format_label, name))
        if self.since:
            min_key = make_time_key(self.since)
            yield _make_time_condition(f"since {self.since:%Y-%m-%d %H:%M}", lambda key: min_key <= key)
        if self.until:
            max_key = make_time_key(self.until) + "~"
            yield _make_time_condition(f"by {self.until:%Y-%m-%d %H:%M}", lambda key: key < max_key)
        if self.exposed is not None:
            yield FilterCondition(
                f"a log {'with' if self.exposed else 'without'} credentials",
                lambda run: any(file.exposures for file in run.files) == self.exposed,
                lambda run: [],
            )


ALL_RUNS = RunFilter()


def join_alternatives(values: Iterable[object]) -> str:
    return " or ".join(map(str, values)) or "from an empty list"


def _make_field_condition(field: str, accepted: Sequence[object]) -> FilterCondition:
    description = f"the {field} {join_alternatives(accepted)}"
    return FilterCondition(description, lambda run: getattr(run, field) in accepted, lambda run: [getattr(run, field)])


def _make_time_condition(bound: str, is_in_range: Callable[[str], bool]) -> FilterCondition:
    return FilterCondition(
        f"a start {bound}",
        lambda run: run.started_at is not None and is_in_range(run.key),
        lambda run: [run.started_at or "no date"],
    )


def _has_label(name: str, expected: str, run: RunRow) -> bool:
    actual = run.labels.get(name)
    if name != COMMIT_LABEL or actual is None or actual == expected:
        return actual == expected
    shorter, longer = sorted((expected.lower(), actual.lower()), key=len)  # Either may be the abbreviated hash.
    is_hash = re.fullmatch("[0-9a-f]{7,}", longer) is not None
    return is_hash and len(shorter) >= MIN_COMMIT_PREFIX_LENGTH and longer.startswith(shorter)


def _format_label(name: str, run: RunRow) -> list[str]:
    return [f"{name}={run.labels[name]}" if name in run.labels else f"no {name}"]
