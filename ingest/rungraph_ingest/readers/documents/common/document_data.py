"""The data extracted from a plan or state, with no reference to its text, and the observation built from it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from pydantic import ValidationError

from rungraph_ingest.readers.documents.common.memory import share_field_set
from rungraph_ingest.readers.documents.common.remote_state import RemoteState
from rungraph_ingest.readers.graph_builder import GraphBuilder
from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.readers.revision import PARSER_REVISION
from rungraph_ingest.redaction import redact_run
from rungraph_schema.changes import Change, Drift
from rungraph_schema.enums import Action, GraphCoverage, LinkMechanism, TimeSource, Tool
from rungraph_schema.errors import UnreadableLog
from rungraph_schema.observation import ExternalRead, Observation, ProvidedKey
from rungraph_schema.parse_output import format_validation_error

_VERSION = re.compile(r"\d+\.\d+\.\d+[\w.+-]{0,40}")


class CompactChange(Struct, gc=False):
    """The fields of a `Change` or a `Drift`, in a tenth of the memory."""

    address: str
    action: Action
    deposed: str | None = None
    moved_from: str | None = None
    attributes: tuple[str, ...] = ()
    forced_by: tuple[str, ...] = ()
    reason: str | None = None


@dataclass(kw_only=True)
class DocumentData:
    """A reader's result. The observation is built later, so that it and the file's text are never both in memory."""

    observation_fields: dict[str, Any]
    """The fields of the observation that are already final."""
    graph: GraphBuilder
    tool_version: str
    provider_sources: set[str]
    provided_keys: dict[str, str]
    """The keys that each node provides, separated by spaces."""
    remote_states: list[RemoteState]
    lookup_keys: list[tuple[str, tuple[str, ...]]]
    """Each data source paired with the keys of a cloud object that it looked up."""
    changes: Iterable[CompactChange] = ()
    drift: Iterable[CompactChange] = ()
    secrets: Iterable[str] = ()
    """The values that must not be stored, even as instance keys."""

    def build_observation(self, fingerprint: str, source: str, options: ParseOptions) -> Observation:
        """Return the redacted observation. This consumes `graph`, so it can be called only once."""
        is_opentofu = any(provider.startswith("registry.opentofu.org/") for provider in self.provider_sources)
        defaults: dict[str, Any] = {"tool": Tool.OPENTOFU if is_opentofu else Tool.TERRAFORM}
        if options.started_at:
            defaults |= {"started_at": options.started_at, "clock": TimeSource.GIVEN}
        try:
            run = Observation(
                parser=PARSER_REVISION,
                id=fingerprint,
                fingerprints=[fingerprint],
                source=source,
                position=1,
                version=self.tool_version if _VERSION.fullmatch(self.tool_version) else None,
                graph=GraphCoverage.PARTIAL,
                shape=self.graph.build_shape(),
                provides=self._build_provided_keys(),
                uses=self._build_external_reads(),
                changes=[share_field_set(Change(**asdict(change))) for change in self.changes],
                drift=[
                    Drift(address=drift.address, action=drift.action, attributes=drift.attributes)
                    for drift in self.drift
                ],
                **defaults | self.observation_fields,
            )
        except ValidationError as error:
            raise UnreadableLog(f"cannot be stored as a run: {format_validation_error(error)}") from None
        return redact_run(run, secrets=self.secrets)

    def _build_provided_keys(self) -> list[ProvidedKey]:
        lineage = self.observation_fields.get("lineage")
        provided = [ProvidedKey(key=lineage)] if lineage else []
        for node, keys in self.provided_keys.items():
            provided += (share_field_set(ProvidedKey(key=key, node=node)) for key in keys.split())
        return provided

    def _build_external_reads(self) -> list[ExternalRead]:
        reads = [state.build_external_read() for state in self.remote_states]
        for node, keys in self.lookup_keys:
            reads.append(share_field_set(ExternalRead(via=LinkMechanism.LOOKUP, node=node, keys=keys)))
        return reads
