"""From a filter as a user wrote it to the stacks and runs that it selects, or to the reason why it selects none."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from operator import attrgetter
from typing import Any

from rungraph_archive.graph.masks import get_highest_bit, keep_highest_bit, make_mask
from rungraph_archive.index.stack import IndexedRun, StackIndex
from rungraph_archive.selection.filters import ALL_RUNS, RunFilter, join_alternatives
from rungraph_archive.selection.globs import has_wildcard, matches_name
from rungraph_archive.session import ReadSession
from rungraph_schema.errors import UnknownRun, UnknownStack

MAX_LISTED_VALUES = 8


def resolve_filter(session: ReadSession, run_filter: RunFilter) -> RunFilter:
    """Return `run_filter` with stack names for its globs, and whole ids for its id prefixes."""
    known = session.catalog.stacks
    if run_filter.stacks and not all(name in known for name in run_filter.stacks):
        names = {name for user_input in run_filter.stacks for name in _expand_stack_glob(user_input, known)}
        run_filter = replace(run_filter, stacks=sorted(names))
    if run_filter.ids:
        run_filter = replace(run_filter, ids=list(session.resolve_id_prefixes(run_filter.ids).values()))
    return run_filter


def _expand_stack_glob(user_input: str, known: Collection[str]) -> list[str]:
    if user_input in known or not has_wildcard(user_input):
        return [user_input]
    if names := [name for name in known if matches_name(name, user_input)]:
        return names
    message = f"no stack matches {user_input}; the archive has {_format_values(sorted(known)) or 'none'}"
    raise UnknownStack(message, sorted(known)[:MAX_LISTED_VALUES])


def get_matching_mask(session: ReadSession, stack: StackIndex, run_filter: RunFilter | None) -> int:
    """Return the runs of `stack` that match `run_filter`, whatever stacks it names."""
    if run_filter is None or run_filter is ALL_RUNS:
        return stack.all_runs_mask
    return session.memoize((stack.name, repr(run_filter)), lambda: _compute_matching_mask(stack, run_filter))


def _compute_matching_mask(stack: StackIndex, run_filter: RunFilter) -> int:
    mask = stack.all_runs_mask
    for condition in run_filter.iterate_conditions():
        mask &= make_mask(map(condition.is_met, stack.runs))
    return keep_highest_bit(mask) if run_filter.latest else mask


def select_runs(
    session: ReadSession, run_filter: RunFilter | None, *, with_graphs: bool = False
) -> dict[StackIndex, int]:
    """Return the mask of the matching runs of each stack that has any, in the order of the stacks' names."""
    names = run_filter.stacks if run_filter else None
    if run_filter and run_filter.ids is not None and names is None:
        names = sorted(set(session.get_stacks_by_observation(run_filter.ids).values()))
    stacks = sorted(session.load_stacks(names, with_graphs=with_graphs).items())
    return {stack: mask for _, stack in stacks if (mask := get_matching_mask(session, stack, run_filter))}


def select_one_run(
    session: ReadSession, run_id: str | None, run_filter: RunFilter | None, description: str, **defaults: Any
) -> IndexedRun:
    """Return the run with `run_id`, or else the newest that matches. `defaults` fill the filter's unset fields."""
    if run_id is not None:
        return session.get_run(run_id)
    run_filter = run_filter or ALL_RUNS
    unset = {field: value for field, value in defaults.items() if getattr(run_filter, field) is None}
    candidates = []
    for stack, mask in select_runs(session, replace(run_filter, latest=None, **unset)).items():
        if mask := mask & get_matching_mask(session, stack, run_filter):
            candidates.append(IndexedRun(stack, get_highest_bit(mask)))
    if not candidates:
        raise UnknownRun(f"there is no {description} that matches")
    return max(candidates, key=lambda run: run.row.key)


def explain_no_match(session: ReadSession, run_filter: RunFilter) -> str | None:
    """Return the first condition of `run_filter` that leaves no run, and the values that the runs have instead."""
    conditions = list(run_filter.iterate_conditions())
    if not conditions or select_runs(session, run_filter):
        return None
    runs = [run for stack in session.load_stacks(run_filter.stacks).values() for run in stack.runs]
    runs.sort(key=attrgetter("key"), reverse=True)
    scope = f" of {join_alternatives(run_filter.stacks)}" if run_filter.stacks else ""
    met_conditions: list[str] = []
    for condition in conditions:
        if not (remaining := list(filter(condition.is_met, runs))):
            qualifier = f" with {' and '.join(met_conditions)}" if met_conditions else ""
            message = f"no run{scope}{qualifier} has {condition.description}"
            values = _format_values(value for run in runs for value in condition.get_values(run))
            return f"{message}; found instead: {values}" if values else message
        runs = remaining
        met_conditions.append(condition.description)
    return None


def _format_values(values: Iterable[object]) -> str:
    distinct = [value for value in dict.fromkeys(values) if value is not None]
    if times := [value for value in distinct if isinstance(value, datetime)]:
        return f"starts from {min(times):%Y-%m-%d %H:%M} to {max(times):%Y-%m-%d %H:%M} UTC"
    listed, omitted_count = ", ".join(map(str, distinct[:MAX_LISTED_VALUES])), len(distinct) - MAX_LISTED_VALUES
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed
