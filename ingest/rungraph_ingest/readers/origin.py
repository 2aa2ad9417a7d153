"""Derives facts from a file's path: the directory that it shares with other files, and a state's location."""

import os
from hashlib import blake2b

from rungraph_ingest.readers.locations import format_s3_location
from rungraph_ingest.sources.archives import UnpackedFile
from rungraph_ingest.sources.files import make_absolute
from rungraph_ingest.sources.paths import parse_workspace_path
from rungraph_schema.enums import FileKind
from rungraph_schema.keys import KeyKind, hash_key, hash_path_suffixes
from rungraph_schema.observation import Observation, ProvidedKey
from rungraph_schema.paths import strip_compression_suffix


class FileOrigin:
    """The `name` of an input file, which prefixes its members' names, and its `path`, None for an upload or a pipe."""

    def __init__(self, name: str, path: str | None) -> None:
        self._name = name
        self._path = make_absolute(path) if path else ""

    def add_to_observation(self, run: Observation, member: UnpackedFile) -> Observation:
        """Return `run` with the hash of the directory of `member` and, for a state, the keys of its location."""
        path_in_archive = member.name.removeprefix(self._name)
        path = self._path + path_in_archive
        if not path:
            return run
        directory = os.path.dirname(path).encode(errors="backslashreplace")  # noqa: PTH120
        if not self._path:
            directory += member.archive_head
        run = run.model_copy(update={"directory_hashes": [blake2b(directory, digest_size=8).hexdigest()]})
        if run.kind is FileKind.STATE:
            return _add_state_location(run, strip_compression_suffix(path), is_member=bool(path_in_archive))
        return run


def compute_state_path_keys(path: str, kind: KeyKind = KeyKind.PATH) -> list[str]:
    """Return the hashes of those suffixes of `path` by which another stack can refer to the state there."""
    keys = hash_path_suffixes(path, kind)
    if parsed := parse_workspace_path(path):
        # A shorter suffix is the path of the default workspace's state, whose consumers do not read this one.
        shorter_suffix_count = len(hash_path_suffixes(parsed.shortest_suffix)) - 1
        keys = keys[: max(1, len(keys) - shorter_suffix_count)]
    return keys


def _add_state_location(state: Observation, path: str, *, is_member: bool) -> Observation:
    """Return `state` with the workspace and the location keys that its own `path` implies."""
    keys = compute_state_path_keys(path)
    if path.startswith("s3://") and not is_member:
        bucket, _, object_key = path.removeprefix("s3://").partition("/")
        keys.insert(0, hash_key(KeyKind.LOCATION, format_s3_location(bucket, object_key)))
    provides = [ProvidedKey(key=key) for key in keys] + state.provides
    parsed = parse_workspace_path(path)
    return state.model_copy(update={"provides": provides, "workspace": parsed.workspace if parsed else None})
