"""The keys on which stacks are joined. One stack provides a key and another uses it.

A key is its kind and a hash, so that no cloud id is stored and every key has one size.
"""

import posixpath
import re
from enum import StrEnum
from hashlib import blake2b

MAX_PATH_COMPONENTS = 8

_CLOUD_ID = re.compile(
    r"""
      arn:aws[\w-]*:[\w-]+:[\w-]*:\w*:\S+
    | [a-z][a-z0-9]*(?:-[a-z]+)*-(?:[0-9a-f]{8}|[0-9a-f]{17})
    | (?i:/subscriptions/[0-9a-f-]{36}/\S+)
    | (?:(?:https:)?//[\w.-]+\.googleapis\.com/(?:\S*?/)?)?(?P<google>projects/[^/\s]+/\S+/\S+)
    """,
    re.VERBOSE,
)


class KeyKind(StrEnum):
    LOCATION = "location"
    """Where a state is kept, with the workspace applied, such as `s3://bucket/env:/green/app.tfstate`."""
    LINEAGE = "lineage"
    OUTPUT = "output"
    """The name of a root output, combined with a cloud id in its value."""
    PATH = "path"
    """The end of a state file's path, or of its key in a bucket. It is weak: unrelated paths can end alike."""
    RELATIVE = "relative"
    """A local state's path from its own root module, which is all that the log of its first apply shows of it."""
    CLOUD_ID = "id"
    UNIT = "unit"
    """A Terragrunt unit's path, as the log of its run writes it."""


def hash_key(kind: KeyKind, text: str) -> str:
    digest = blake2b(text.encode(errors="replace"), digest_size=12, key=f"rungraph {kind}".encode())
    return f"{kind}:{digest.hexdigest()}"


def get_key_kind(key: str) -> str:
    return key.partition(":")[0]


def hash_cloud_id(text: str) -> str | None:
    """Return the key of an ARN, a generated id such as `vpc-…`, or an Azure or Google resource path, or else None."""
    if len(text) > 2048 or not (match := _CLOUD_ID.fullmatch(text)):
        return None
    # Google writes one path with or without its host, and Azure paths are case-insensitive.
    return hash_key(KeyKind.CLOUD_ID, match["google"] or (text.lower() if text.startswith("/") else text))


def hash_output(name: str, value: str) -> str | None:
    cloud_id = hash_cloud_id(value)
    return cloud_id and hash_key(KeyKind.OUTPUT, f"{name} {cloud_id}")


def hash_path_suffixes(path: str, kind: KeyKind = KeyKind.PATH) -> list[str]:
    """Return a key for each suffix of `path`, longest first. A state provides all, and a consumer uses the first."""
    parts = [part for part in posixpath.normpath(path.replace("\\", "/")).split("/") if part not in ("", ".", "..")]
    parts = parts[-MAX_PATH_COMPONENTS:]
    return [hash_key(kind, "/".join(parts[start:])) for start in range(len(parts))]
