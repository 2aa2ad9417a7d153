"""Which of a workspace's runs bear on what is deployed there. This needs only their rows."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from rungraph_archive.graph.masks import iterate_bits
from rungraph_archive.index.workspaces import compute_workspace_masks
from rungraph_archive.model.rows import RunRow
from rungraph_archive.model.state_versions import get_state_version, is_known_to_follow


class WorkspaceRuns(NamedTuple):
    workspace_mask: int
    ordered: list[int]
    """The indexes of the runs that bear on what is deployed, oldest first."""
    unordered_states: list[int]
    """The indexes of undated states that may be later than any of those runs."""


def is_authoritative(run: RunRow) -> bool:
    """Return whether `run` shows everything that is deployed after it, so that no earlier run matters."""
    return _is_successful_deploy(run) and not run.maybe_targeted and (run.is_destroy or run.is_complete)


def _is_successful_deploy(run: RunRow) -> bool:
    return run.is_deploying and run.is_successful and not run.targeted


def select_workspace_runs(runs: Sequence[RunRow], workspace_mask: int) -> WorkspaceRuns:
    """Return those of `runs`, which are oldest first, that bear on what is deployed in one workspace."""
    indexes = list(iterate_bits(workspace_mask))
    deploying = [index for index in indexes if runs[index].is_deploying]
    ordered: list[int] = []
    state_index = None
    for index in reversed(deploying):
        if is_authoritative(runs[index]):
            ordered.append(index)
            break
        if state_index is None:  # A state shows all that the runs before it left, except a few kinds of edge.
            ordered.append(index)
            state_index = index if runs[index].has_state else None

    has_whole_graph = any(_is_successful_deploy(runs[index]) and runs[index].is_complete for index in ordered)
    if not has_whole_graph and not (ordered and is_authoritative(runs[ordered[-1]])):
        # With no apply that shows a whole graph, the newest graph of any run helps to show what is deployed.
        graphs = [index for index in indexes if runs[index].shape and index >= (state_index or 0)]
        ordered += ([index for index in graphs if runs[index].is_complete] or graphs)[-1:]
    return WorkspaceRuns(
        workspace_mask, sorted(set(ordered)), _find_unordered_states(runs, sorted({*deploying, *ordered}))
    )


def select_deployed_runs(runs: Sequence[RunRow]) -> list[int]:
    """Return the indexes of those of `runs` that bear on what is deployed in any workspace."""
    selections = (select_workspace_runs(runs, mask) for mask in compute_workspace_masks(runs))
    return [index for selection in selections for index in (*selection.ordered, *selection.unordered_states)]


def _find_unordered_states(runs: Sequence[RunRow], indexes: list[int]) -> list[int]:
    """Return the undated states among `indexes` that sort before a run which is not known to be later.

    Only lineage and serial can order an undated state. One that a later state or authoritative apply of its lineage
    has superseded is omitted.
    """
    unordered = [
        index
        for index, next_index in pairwise(indexes)
        if runs[index].started_at is None
        and runs[index].has_state
        and not is_known_to_follow(runs[next_index], runs[index])
    ]
    if not unordered:
        return []
    superseding = {}
    for run in (runs[index] for index in indexes):
        if (run.has_state or is_authoritative(run)) and (version := get_state_version(run)):
            superseding[version[0]] = run  # Within a lineage, the runs sort by serial.
    return [
        index
        for index in unordered
        if not (
            (version := get_state_version(runs[index])) and is_known_to_follow(superseding[version[0]], runs[index])
        )
    ]
