"""Determines which output of another stack supplied a value."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from rungraph_ingest.readers.documents.common.remote_state import RemoteState
from rungraph_ingest.readers.documents.common.values import ValueMatcher, collect_strings


class RemoteOutput(NamedTuple):
    state: RemoteState
    name: str


class RemoteOutputIndex:
    """An index of the output values of `states` for which `is_distinctive` is true. It is false if it is empty."""

    def __init__(self, states: Iterable[RemoteState], is_distinctive: Callable[[str], bool]) -> None:
        self._values_by_output = {
            RemoteOutput(state, name): frozenset(collect_strings(value))
            for state in states
            for name, value in state.outputs.items()
        }
        self._outputs_by_value: dict[str, list[RemoteOutput]] = defaultdict(list)
        for output, values in self._values_by_output.items():
            for value in filter(is_distinctive, values):
                self._outputs_by_value[value].append(output)
        self._matcher = ValueMatcher(self._outputs_by_value)

    def __bool__(self) -> bool:
        return bool(self._outputs_by_value)

    def has_match(self, text: str) -> bool:
        """Return whether `text` contains an indexed value."""
        return any(self._matcher.find_values([text]))

    def find_outputs(
        self, strings: Iterable[str], is_candidate: Callable[[RemoteOutput, str], bool] | None = None
    ) -> list[RemoteOutput]:
        """Return the outputs whose values occur in `strings`, among those that `is_candidate(output, value)` accepts.

        A value that either of two outputs could have supplied is ignored.
        """
        outputs = []
        for value in set(self._matcher.find_values(strings)):
            candidates = self._outputs_by_value[value]
            if is_candidate is not None:
                candidates = [output for output in candidates if is_candidate(output, value)]
            if candidates and (output := self._select_most_specific(candidates)):
                outputs.append(output)
        return outputs

    def _select_most_specific(self, candidates: list[RemoteOutput]) -> RemoteOutput | None:
        """Return the candidate whose values are a proper subset of every other's, in the same state, or None.

        It depends on nothing that the others do not, so attributing the value to it adds no false dependency.
        """
        values = self._values_by_output
        smallest = min(candidates, key=lambda output: len(values[output]))
        others = [output for output in candidates if output != smallest]
        if all(output.state is smallest.state and values[smallest] < values[output] for output in others):
            return smallest
        return None
