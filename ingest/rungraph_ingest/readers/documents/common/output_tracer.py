"""Infers from values which resources the root outputs depend on, where a file contains no references."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from rungraph_ingest.readers.documents.common.inventory import InstancesByNode, iterate_instances
from rungraph_ingest.readers.documents.common.keys import get_own_identifiers
from rungraph_ingest.readers.documents.common.remote_outputs import RemoteOutputIndex
from rungraph_ingest.readers.documents.common.remote_state import is_remote_state_source
from rungraph_ingest.readers.documents.common.values import collect_strings, is_generated
from rungraph_ingest.readers.graph_builder import GraphBuilder

_TOKEN_PATTERNS = (re.compile(r"[^\s,;\"'=]+"), re.compile(r"[\w.-]+"))
_MIN_TOKEN_LENGTH = 8


class OutputTracer:
    """Matches `output_values`, keyed by the output's node, against the attributes of `instances`."""

    def __init__(self, graph: GraphBuilder, output_values: Mapping[str, Any], instances: InstancesByNode) -> None:
        self._graph = graph
        self._output_values = output_values
        self._nodes_by_value: dict[str, set[str]] = defaultdict(set)
        self._owners_by_identifier: dict[str, set[str]] = defaultdict(set)
        generated_values = {
            value
            for text in collect_strings(list(output_values.values()))
            for value in (text, *_split_template(text))
            if is_generated(value)
        }
        if generated_values:
            self._index_values(generated_values, instances)

    def _index_values(self, values: set[str], instances: InstancesByNode) -> None:
        """Record which nodes contain each of `values`, and which have it as their own identifier."""
        for node, instance in iterate_instances(instances):
            if is_remote_state_source(node):
                continue
            if matches := values.intersection(collect_strings(instance.decode_attributes())):
                for value in matches:
                    self._nodes_by_value[value].add(node)
                for value in matches.intersection(get_own_identifiers(instance)):
                    self._owners_by_identifier[value].add(node)

    def add_references(self, remote_outputs: RemoteOutputIndex) -> None:
        """Add a reference from each output to the resources or remote states that supplied its values."""
        for output, output_value in self._output_values.items():
            for text in dict.fromkeys(collect_strings(output_value)):
                if text not in self._owners_by_identifier and remote_outputs.has_match(text):
                    # Local resources that contain the value got it from the other stack, as the output may have.
                    for state, name in remote_outputs.find_outputs([text]):
                        self._graph.add_reference(output, state.node)
                        state.reads.setdefault((output, name), False)
                    continue
                values = [text] if text in self._nodes_by_value else _split_template(text)
                for value in values:
                    if source := self._find_source(value):
                        self._graph.add_reference(output, source)

    def is_traced(self, output: str) -> bool:
        """Return whether `output` has a path to every resource that contains one of its values."""
        values = _collect_leaves(self._output_values[output])
        if not all(isinstance(value, str) and value in self._nodes_by_value for value in values):
            return False
        dependencies = self._graph.find_dependencies([output])
        return all(self._nodes_by_value[value] <= dependencies for value in values)

    def _find_source(self, value: str) -> str | None:
        """Return the only resource that contains `value` and depends on no other that does, or None."""
        candidates = self._owners_by_identifier.get(value) or self._nodes_by_value.get(value) or set()
        if len(candidates) > 1:
            direct_dependents = (dependent for node in candidates for dependent in self._graph.get_dependents(node))
            candidates = candidates - self._graph.find_dependents(direct_dependents)
        return next(iter(candidates)) if len(candidates) == 1 else None


def _split_template(text: str) -> list[str]:
    """Return the substrings of `text` that may have been interpolated into a string template."""
    tokens = (token for pattern in _TOKEN_PATTERNS for token in pattern.findall(text))
    return [token for token in tokens if len(token) >= _MIN_TOKEN_LENGTH]


def _collect_leaves(value: Any) -> list[Any]:
    """Return the scalars and empty collections in the JSON `value`."""
    if not (isinstance(value, dict | list) and value):
        return [value]
    children = value.values() if isinstance(value, dict) else value
    return [leaf for child in children for leaf in _collect_leaves(child)]
