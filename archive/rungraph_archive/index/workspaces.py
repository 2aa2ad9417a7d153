"""The partition of a stack's runs by workspace."""

from collections.abc import Sequence

from rungraph_archive.graph.masks import make_mask, make_prefix_mask
from rungraph_archive.model.rows import RunRow


def compute_workspace_masks(runs: Sequence[RunRow]) -> list[int]:
    """Return the run mask of each workspace.

    Runs that show no workspace belong to the only one, if there is only one. Otherwise they form a workspace of their
    own if one of them deploys, and else belong to none.
    """
    names = {run.workspace for run in runs}
    if len(names - {None}) < 2:
        return [make_prefix_mask(len(runs))]
    if not any(run.is_deploying for run in runs if run.workspace is None):
        names.discard(None)
    return [make_mask(run.workspace == name for run in runs) for name in sorted(names, key=str)]
