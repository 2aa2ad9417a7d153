"""How much of their graphs the runs behind a result show."""

from collections.abc import Mapping

from rungraph_archive.index.stack import StackIndex
from rungraph_schema.fields import DocumentedModel, documented_field


class Coverage(DocumentedModel):
    """The matching runs behind a result. Only a complete graph can show that something is absent."""

    complete: int = documented_field("Runs whose log shows the whole graph.")
    partial: int = documented_field("Runs whose log shows a part of it.")
    graphless: int = documented_field("Runs whose log shows none of it.")
    unresolved_links: int = documented_field(
        "Reads of other stacks whose producer is unknown, and which could add to this result. `links` lists them.", 0
    )


def compute_coverage(run_masks: Mapping[StackIndex, int], unresolved_count: int = 0) -> Coverage:
    run_count = complete_count = graph_count = 0
    for stack, mask in run_masks.items():
        run_count += mask.bit_count()
        complete_count += (mask & stack.complete_mask).bit_count()
        graph_count += (mask & stack.graph_mask).bit_count()
    return Coverage(
        complete=complete_count,
        partial=graph_count - complete_count,
        graphless=run_count - graph_count,
        unresolved_links=unresolved_count,
    )
