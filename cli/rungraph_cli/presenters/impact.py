"""The presenter for `impact`, and for its gate."""

from collections import Counter
from itertools import pairwise

from rungraph_cli.presenters.dependencies import TRAVERSAL_COLUMNS, format_target_stack
from rungraph_cli.render.cells import TARGET_STACK_COLUMN
from rungraph_cli.render.notes import ResultCaveats
from rungraph_cli.render.presenter import HeadingLine, Presenter, get_nodes
from rungraph_schema.plurals import format_count
lazy from rungraph_archive.impact.gate import Gate
lazy from rungraph_archive.queries.impact import ImpactConnection, ImpactedNode, ImpactQuery
lazy from rungraph_cli.render.diagrams import DiagramEdge

EXIT_STATUSES = frozendict({"passed": 0, "blocked": 3, "undecided": 4})
MAX_LISTED_MATCHES = 20
MAX_LISTED_TARGETS = 50
MAX_LISTED_NAMES = 10


def _build_heading(query: ImpactQuery, result: ImpactConnection) -> list[HeadingLine]:
    if query.addresses:
        total = format_count(result.total_count, "node")
        return [(f"{total} downstream of ", ", ".join(query.addresses), *format_target_stack(result.nodes))]
    lines = _build_gate_heading(result.gate, has_caveats=bool(result.caveats)) if result.gate else []
    targets = format_count(len(result.targets), "resource")
    if result.caveats:
        targets += " known"
    changes = "the selected changes" if query.actions or query.fail_on_action else "any change"
    lines.append((f"{targets} to be replaced or deleted, {result.total_count:,} downstream of {changes}",))
    for target in result.targets[:MAX_LISTED_TARGETS]:
        lines.append((f"- {target.action} ", _join_names(target.only) or target.address))
    if len(result.targets) > MAX_LISTED_TARGETS:
        lines.append((f"- and {len(result.targets) - MAX_LISTED_TARGETS:,} more",))
    row_counts = Counter(row.stack for row in result.nodes)
    if len(row_counts) > 1 and len(result.nodes) == result.total_count:
        stacks = [f"{stack} ({count:,})" for stack, count in row_counts.items()]
        lines.append(("Downstream by stack: ", _join_names(stacks)))
    return lines


def _build_gate_heading(gate: Gate, *, has_caveats: bool) -> list[HeadingLine]:
    match_count = format_count(gate.match_count, "guarded address", "guarded addresses")
    if not gate.match_count and (has_caveats or gate.verdict == "undecided"):
        summary = "no guarded address is known to be touched"
    elif has_caveats:
        summary = f"the plan touches at least {match_count}"
    else:
        summary = f"the plan touches {match_count}"
    lines: list[HeadingLine] = [(f"Gate {gate.verdict}: {summary}",), *_list_matches(gate)]
    if gate.unmatched:
        lines.append(("These guards name nothing: ", _join_names(gate.unmatched)))
    return lines


def _list_matches(gate: Gate) -> list[HeadingLine]:
    """Return the matches of `gate` grouped by stack, in order of first match, which puts the plan's stack first."""
    matches = gate.matches[:MAX_LISTED_MATCHES]
    stacks = list(dict.fromkeys(match.stack for match in matches))
    lines: list[HeadingLine] = []
    for stack in stacks:
        if stack:
            lines.append(("In ", stack, ":"))
        elif len(stacks) > 1:
            lines.append(("In the plan's stack:",))
        for match in matches:
            if match.stack == stack:
                lines.append(("- ", match.address, ": ", match.cause, "" if match.certain else " (not certain)"))
    if gate.match_count > len(matches):
        lines.append((f"- and {gate.match_count - len(matches):,} more",))
    return lines


def _join_names(names: list[str]) -> str:
    """Join the first `MAX_LISTED_NAMES` of `names`, and count the others."""
    text = ", ".join(names[:MAX_LISTED_NAMES])
    return f"{text} and {len(names) - MAX_LISTED_NAMES:,} more" if len(names) > MAX_LISTED_NAMES else text


def _build_path_edges(row: ImpactedNode) -> list[DiagramEdge]:
    stacks = row.path_stacks or [row.stack] * len(row.path)
    edges = []
    for dependent, dependency in pairwise(zip(stacks, row.path, strict=True)):
        # A path can be uncertain only where it crosses from one stack to another.
        is_within_stack = dependent[0] == dependency[0]
        edges.append(DiagramEdge(dependent, dependency, is_certain=row.certain or is_within_stack))
    return edges


IMPACT: Presenter[ImpactQuery, ImpactConnection, ImpactedNode] = Presenter(
    summary="What is downstream of a change or a plan; the gate.",
    example="--log plan.log --fail-on 'aws_db_*'",
    positional_field="addresses",
    epilog=(
        "With --fail-on or --fail-on-action it is a gate, and exits with 0 if it passed, 3 if the plan touches "
        "something guarded, 4 if the file shows too little to tell, 1 for an error such as a guard that names nothing, "
        "and 2 for wrong usage."
    ),
    get_rows=get_nodes,
    columns={
        **TRAVERSAL_COLUMNS,
        "target": lambda row: row.target,
        TARGET_STACK_COLUMN: lambda row: row.target_stack,
        "target changes": lambda row: row.target_changes,
        "changed too": lambda row: row.changed_too,
        "failed": lambda row: row.failed,
    },
    optional_columns=("failed", "changed too", "target changes"),
    splits_markdown_by_stack=True,
    build_heading=_build_heading,
    get_caveats=lambda result: ResultCaveats(result.caveats, result.coverage),
    get_exit_status=lambda result: EXIT_STATUSES[result.gate.verdict] if result.gate else 0,
    build_edges=_build_path_edges,
)
