"""One stack at one revision."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from rungraph_archive.graph.masks import iterate_bits, make_mask, make_prefix_mask
from rungraph_archive.index.merged_graph import EMPTY_GRAPH, MergedGraph
from rungraph_archive.index.stack_graph import StackGraph
from rungraph_archive.index.workspaces import compute_workspace_masks
from rungraph_archive.model.codec import decode_row
from rungraph_archive.model.rows import InstanceEvent, PackedLinks, RunDetails, RunRow, StackRow
from rungraph_schema.addresses import strip_instance_keys


class StackIndex:
    """A newer revision is another index. Only `details` and the parts that are computed on first use ever change."""

    def __init__(
        self,
        row: StackRow,
        runs: list[RunRow],
        merged_graph: MergedGraph = EMPTY_GRAPH,
        details: dict[str, RunDetails] | None = None,
        encoded_links: bytes | None = None,
    ) -> None:
        self.row, self.name, self.merged_graph = row, row.name, merged_graph
        self.runs = sorted(runs, key=attrgetter("key"))
        """Oldest first. A run's index here is its bit in a mask."""
        self.all_runs_mask = make_prefix_mask(len(runs))
        self.details = details or {}
        """By run id, for the runs that queries have needed so far."""
        self._encoded_links = encoded_links
        self.has_graph = merged_graph.packed.revision == row.graph_revision

    def estimate_size(self) -> int:
        """Return the approximate size in bytes once every part has been computed."""
        graph = self.merged_graph
        detail_count = sum(len(each.events) + len(each.instance_counts) // 3 + 2 for each in self.details.values())
        mask_bytes = len(graph.packed.spans) * (200 + len(self.runs) // 4)
        graph_bytes = 700 * len(graph.nodes) + 150 * len(graph.edges) + mask_bytes
        return 3000 + 3000 * len(self.runs) + graph_bytes + 100 * len(self._encoded_links or b"") + 400 * detail_count

    @cached_property
    def graph(self) -> StackGraph:
        return StackGraph(self.merged_graph, self.runs)

    @cached_property
    def run_indexes(self) -> dict[str, int]:
        """The index of a run, by the id of any of its observations."""
        return {file.id: run_index for run_index, run in enumerate(self.runs) for file in run.files}

    @cached_property
    def complete_mask(self) -> int:
        return make_mask(run.is_complete for run in self.runs)

    @cached_property
    def graph_mask(self) -> int:
        """The runs that have a complete or partial graph."""
        return make_mask(run.shape for run in self.runs)

    @cached_property
    def deploying_mask(self) -> int:
        return make_mask(run.is_deploying for run in self.runs)

    @cached_property
    def workspace_masks(self) -> list[int]:
        return compute_workspace_masks(self.runs)

    def get_workspace_mask(self, run_index: int) -> int:
        """Return the runs in the workspace of the run at `run_index`, or all runs if it is in none."""
        return next((mask for mask in self.workspace_masks if mask >> run_index & 1), self.all_runs_mask)

    @cached_property
    def untraced_output_masks(self) -> dict[str, int]:
        """The runs in which each root output may depend on resources to which the graph shows no path."""
        outputs = sorted({output for run in self.runs for output in run.untraced_outputs})
        return {output: make_mask(output in run.untraced_outputs for run in self.runs) for output in outputs}

    @cached_property
    def packed_links(self) -> PackedLinks:
        return decode_row(self._encoded_links, PackedLinks) if self._encoded_links else PackedLinks()

    @cached_property
    def events(self) -> dict[str, list[tuple[int, InstanceEvent]]]:
        """For each node, its changes and failures with their run indexes. Every run's details must be loaded."""
        get_latest_address = self.graph.renames.get_latest_address
        events = defaultdict(list)
        for run_index, run in enumerate(self.runs):
            for event in self.details[run.id].events:
                node = get_latest_address(event.address, run_index)
                # A move is stored at both its addresses, which are one node if it renamed the whole resource.
                if not event.moved_to or get_latest_address(strip_instance_keys(event.moved_to), run_index) != node:
                    events[node].append((run_index, event))
        return dict(events)

    def select_nodes(self, address: str) -> dict[str, int]:
        """Return the run mask of the node at `address`, or of each node of a module. A former address finds it too."""
        graph, selected = self.graph, {}
        for node in graph.find_nodes(address):
            mask = graph.get_node_mask(node)
            if not (move := graph.renames.get_last_move(node)):
                selected[node] = mask
                continue
            run_index, moved_node = move
            if mask:
                selected[node] = mask
            # A plan of an outdated branch, or another workspace, has the old address without reusing it.
            if not mask & self.deploying_mask & self.get_workspace_mask(run_index):
                selected[moved_node] = graph.get_node_mask(moved_node)
        return selected


class IndexedRun(NamedTuple):
    stack: StackIndex
    run_index: int

    @property
    def row(self) -> RunRow:
        return self.stack.runs[self.run_index]

    @property
    def mask(self) -> int:
        return 1 << self.run_index

    @property
    def details(self) -> RunDetails:
        """The run's details, which must have been loaded."""
        return self.stack.details[self.row.id]


def iterate_runs(stack: StackIndex, mask: int) -> Iterator[IndexedRun]:
    """Yield the runs of `stack` that are in `mask`, oldest first."""
    return (IndexedRun(stack, run_index) for run_index in iterate_bits(mask))


def cache_per_index[Part](compute_part: Callable[[StackIndex], Part]) -> Callable[[StackIndex], Part]:
    """Keep the result of `compute_part` for as long as its index lives. The result must not refer to the index."""
    parts: WeakKeyDictionary[StackIndex, Part] = WeakKeyDictionary()

    @wraps(compute_part)
    def get_part(stack: StackIndex) -> Part:
        try:
            return parts[stack]
        except KeyError:
            return parts.setdefault(stack, compute_part(stack))

    return get_part
