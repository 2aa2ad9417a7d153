"""`impact --log`: a plan file, which is parsed locally so that only its redacted run is sent to a server."""

from dataclasses import replace

from rungraph_archive.queries.impact import ImpactQuery
from rungraph_ingest.api import read_path
from rungraph_ingest.readers.options import ParseOptions
from rungraph_schema.errors import InvalidInput


def add_plan_file(query: ImpactQuery, path: str) -> ImpactQuery:
    """Return `query` with all the plans in the file at `path`, since a later plan need not supersede an earlier one."""
    runs = list(read_path(path, ParseOptions()))
    plans = [run for run in runs if run.command in ("plan", "apply", "destroy", None)] or runs
    stacks = _get_stacks(query)
    plans = [run for run in plans if any(stack.endswith(f"/{run.unit}") for stack in stacks)] or plans
    if stacks and len({run.unit for run in plans}) > 1:
        raise InvalidInput(f"{path} contains the plans of several units; name one unit's stack, or leave out --stack")
    return replace(query, plan="\n".join(run.model_dump_json() for run in plans))


def requires_archive(query: ImpactQuery) -> bool:
    """Return whether `query` is a gate whose filter or guards name a stack, which a plan alone cannot pass."""
    guards = query.fail_on or []
    if not guards and not query.fail_on_action:
        return False
    return bool(_get_stacks(query)) or any(":" in guard.partition("[")[0] for guard in guards)


def _get_stacks(query: ImpactQuery) -> list[str]:
    return (query.filter.stacks or []) if query.filter else []
