"""One distinct graph of a stack."""

import hashlib
from itertools import pairwise
from typing import Self

import msgspec
from pydantic import Field, model_validator

from rungraph_schema.base import FrozenModel, NodeAddress

MAX_NODES = 200_000
MAX_EDGES = 2_000_000

Edge = tuple[NodeAddress, NodeAddress]


class Shape(FrozenModel):
    """A graph in canonical form: every list is sorted and has no repeats, so equal graphs are equal."""

    nodes: list[NodeAddress] = Field(default=[], max_length=MAX_NODES)
    references: list[Edge] = Field(default=[], max_length=MAX_EDGES)
    """From the dependent to its dependency. Includes the edges to and from a module's two nodes."""
    attachments: list[Edge] = Field(default=[], max_length=MAX_NODES)
    """From a resource to the provider configuration that serves it."""
    orphans: list[NodeAddress] = []
    """Resources in the state that the configuration no longer has. They have no references."""

    @model_validator(mode="after")
    def _check_canonical_form(self) -> Self:
        for name in type(self).model_fields:
            if any(a >= b for a, b in pairwise(getattr(self, name))):
                raise ValueError(f"{name} must be sorted and have no repeats")
        ends = {end for edge in self.edges for end in edge}
        if unknown_nodes := ends.union(self.orphans).difference(self.nodes):
            raise ValueError(f"{min(unknown_nodes)} is not among the nodes")
        return self

    @property
    def edges(self) -> list[Edge]:
        """The references and then the attachments, which is the order of `Observation.evidence`."""
        return self.references + self.attachments

    def compute_digest(self) -> str:
        encoded = msgspec.json.encode([self.nodes, self.references, self.attachments, self.orphans])
        return hashlib.sha256(encoded).hexdigest()[:24]
