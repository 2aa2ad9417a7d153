"""Shell completion of stack names, run ids and addresses. If the archive cannot be queried, there are no candidates."""

from collections.abc import Callable, Iterable

import typer

from rungraph_archive.queries.base import MAX_PAGE_SIZE, Query
from rungraph_archive.selection.filters import RunFilter
from rungraph_cli.commands.store_options import open_for_reading
from rungraph_schema.errors import RungraphError
lazy from rungraph_archive.queries.runs import RunsQuery
lazy from rungraph_archive.queries.search import SearchQuery
lazy from rungraph_archive.queries.stacks import StacksQuery


def complete_stack_name(ctx: typer.Context, incomplete: str) -> list[str]:
    result = _try_query(ctx, lambda: StacksQuery(filter=RunFilter(stacks=[f"{incomplete}*"]), first=MAX_PAGE_SIZE))
    return _select_candidates((stack.name for stack in result.nodes), incomplete) if result else []


def complete_run_id(ctx: typer.Context, incomplete: str) -> list[str]:
    result = _try_query(ctx, lambda: RunsQuery(filter=_build_stack_filter(ctx), first=MAX_PAGE_SIZE))
    return _select_candidates((run.id for run in result.nodes), incomplete) if result else []


def complete_address(ctx: typer.Context, incomplete: str) -> list[str]:
    run_filter = _build_stack_filter(ctx)
    result = _try_query(ctx, lambda: SearchQuery(pattern=f"{incomplete}*", filter=run_filter, first=MAX_PAGE_SIZE))
    return _select_candidates((node.address for node in result.nodes), incomplete) if result else []


def _build_stack_filter(ctx: typer.Context) -> RunFilter:
    return RunFilter(stacks=list(ctx.params.get("stacks") or ()) or None)


def _try_query[ResultT](ctx: typer.Context, build_query: Callable[[], Query[ResultT]]) -> ResultT | None:
    """Execute a query on the archive that the options in `ctx` select. Return None if it is invalid or fails."""
    try:
        with open_for_reading(ctx.params.get("store"), ctx.params.get("server")) as archive:
            return archive.execute_query(build_query())
    except RungraphError, OSError:
        return None


def _select_candidates(names: Iterable[str], prefix: str) -> list[str]:
    """Return the distinct `names` that start with `prefix` and contain no shell metacharacters.

    Names come from logs, and the shell's completion script splits them at spaces and expands them.
    """
    return [
        name
        for name in dict.fromkeys(names)
        if name.startswith(prefix) and all(character.isalnum() or character in "._-/@" for character in name)
    ]


COMPLETERS = {
    **dict.fromkeys(("stacks", "of_stack"), complete_stack_name),
    **dict.fromkeys(("run", "base", "id", "ids"), complete_run_id),
    **dict.fromkeys(("address", "addresses", "other", "dependent", "dependency"), complete_address),
}
"""The completion function for each query field."""
