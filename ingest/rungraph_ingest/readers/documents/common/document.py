"""The JSON text of a plan or state, whose parts are decoded only on demand.

Fully decoded, JSON takes about eight times its size. So the text is in memory once, `Raw` values point into it, and
the readers decode one resource at a time. Nothing is written to disk, because the text contains secrets.
"""

import re

import msgspec
from msgspec import Raw

from rungraph_ingest.readers.documents.common.decoding import NULL, decode_as
from rungraph_ingest.readers.documents.common.fingerprint import hash_document
from rungraph_ingest.readers.documents.detection import DOCUMENT_PREAMBLE
from rungraph_ingest.sources.problems import UnsupportedFileType
from rungraph_ingest.sources.streams import ChunkStream, iterate_chunks
from rungraph_schema.enums import FileKind
from rungraph_schema.errors import LimitExceeded, UnreadableLog

_SUPPORTED_STATE_VERSION = 4
_SUPPORTED_FORMAT_MAJOR_VERSIONS = ("0", "1")
_TERRAFORM_KEYS = re.compile(rb'"(?:terraform_version|format_version|lineage|provider_config_key|schema_version)"')


class JsonDocument:
    def __init__(self, stream: ChunkStream, max_bytes: int) -> None:
        self.text = bytearray()
        for chunk in iterate_chunks(stream.binary):
            self.text += chunk
            if len(self.text) > max_bytes:
                raise LimitExceeded(f"JSON size exceeds the limit of {max_bytes:,} bytes for a plan or state")
        self._json = _strip_wrapper_output(self.text)
        self.top_level_fields = self._decode_top_level()

    def _decode_top_level(self) -> dict[str, Raw]:
        """Return the top-level fields, or none for invalid JSON that does not resemble a plan or state."""
        try:
            return msgspec.json.decode(self._json, type=dict[str, Raw])
        except msgspec.DecodeError as error:
            if not _TERRAFORM_KEYS.search(self.text):
                return {}
            raise UnreadableLog(_describe_decode_error(error)) from None

    def detect_kind(self) -> FileKind | None:
        """Return `PLAN`, `STATE`, or None for unrelated JSON. Raise for a Terraform file that cannot be read."""
        keys = self.top_level_fields.keys()
        if "encrypted_data" in keys and "lineage" not in keys:
            raise UnsupportedFileType("an encrypted saved plan; give the output of `tofu show -json PLAN`")
        if "encrypted_data" in keys:
            raise UnreadableLog("is an encrypted state; give the output of `tofu state pull`, which decrypts it")
        if {"sops", "lineage"} <= keys:
            raise UnreadableLog("is a state encrypted with SOPS; give the output of `sops --decrypt`")
        if {"backend", "version"} <= keys and "resources" not in keys:
            raise UnsupportedFileType("a backend's settings, not its state; give the output of `terraform state pull`")
        if "version" in keys and ({"serial", "modules"} <= keys or {"serial", "lineage"} <= keys):
            _validate_state_version(decode_as(self.top_level_fields["version"], int))
            return FileKind.STATE
        if "format_version" not in keys:
            return None
        if len(keys) == 1:
            raise UnsupportedFileType("what `show -json` prints when it finds no state, or an empty one")
        is_plan = not keys.isdisjoint({"planned_values", "resource_changes", "configuration"})
        if not (is_plan or "values" in keys):
            return None
        major_version = decode_as(self.top_level_fields["format_version"], str).partition(".")[0]
        if major_version not in _SUPPORTED_FORMAT_MAJOR_VERSIONS:
            raise UnreadableLog("is a plan or state with an unsupported format_version; upgrade rungraph")
        return FileKind.PLAN if is_plan else FileKind.STATE

    def decode_as[T](self, target_type: type[T]) -> T:
        return decode_as(self._json, target_type)

    def compute_fingerprint(self) -> str:
        """Hash the document. This decodes every string, so it also rejects invalid UTF-8."""
        # A generated lineage is a UUID. A shorter one may have been chosen by a person, and is not a salt.
        has_lineage = len(self.top_level_fields.get("lineage", NULL)) > 32
        try:
            return hash_document(self._json, has_lineage=has_lineage)
        except msgspec.DecodeError as error:
            raise UnreadableLog(_describe_decode_error(error)) from None


def _describe_decode_error(error: msgspec.DecodeError) -> str:
    if "truncated" in str(error):
        return "is a truncated plan or state; copy the file again"
    if "trailing characters" in str(error):
        return "has trailing text after the plan or state; put each document in a separate file"
    if "UTF-8" in str(error):
        return "is a plan or state that is not valid UTF-8; export it again, or convert it to UTF-8"
    return f"is a plan or state with invalid JSON ({error})"


def _strip_wrapper_output(text: bytearray) -> memoryview:
    """Return `text` without the command line and the `::debug::` lines that the setup-terraform action adds."""
    preamble = DOCUMENT_PREAMBLE.match(text)
    start = preamble.end() if preamble else 0
    if text.startswith(b"[command]") and (end := text.find(b"\n::")) > 0:
        return memoryview(text)[start:end]
    return memoryview(text)[start:]


def _validate_state_version(version: int) -> None:
    if version != _SUPPORTED_STATE_VERSION:
        is_older = version < _SUPPORTED_STATE_VERSION
        hint = "apply once with Terraform 0.12 or later" if is_older else "upgrade rungraph"
        raise UnreadableLog(f"is a state of version {version}, and only version 4 is supported; {hint}")
