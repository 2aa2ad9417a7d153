"""Hashes a plan or state, independently of its whitespace, escapes and key order. The hash is the observation's id."""

import hashlib
from collections.abc import Iterator

import msgspec
from msgspec import Raw

from rungraph_ingest.readers.documents.common.decoding import decode_as, decode_value

MAX_DECODED_BYTES = 1 << 18
"""An object or array with more text than this is hashed item by item, to bound memory use."""


def hash_document(text: memoryview, *, has_lineage: bool) -> str:
    digest = hashlib.sha256()
    for chunk in _iterate_canonical_json(text):
        digest.update(chunk)
    # A lineage is random and never stored, so it salts the hash. Without one, the rest of a file may be
    # guessable, and a slow hash makes a brute-force search for a secret in it expensive.
    if has_lineage:
        return digest.hexdigest()[:24]
    return hashlib.scrypt(digest.digest(), salt=b"rungraph", n=1 << 14, r=8, p=1, dklen=12).hex()


def _iterate_canonical_json(text: Raw | memoryview) -> Iterator[bytes]:
    """Yield `text` in chunks, as compact JSON with sorted keys."""
    first_byte = bytes(memoryview(text)[:1])
    if len(text) <= MAX_DECODED_BYTES or first_byte not in (b"{", b"["):
        yield msgspec.json.encode(decode_value(text), order="sorted")
    elif first_byte == b"{":
        yield b"{"
        for index, (key, value) in enumerate(sorted(decode_as(text, dict[str, Raw]).items())):
            if index:
                yield b","
            yield msgspec.json.encode(key) + b":"
            yield from _iterate_canonical_json(value)
        yield b"}"
    else:
        yield b"["
        for index, value in enumerate(decode_as(text, list[Raw])):
            if index:
                yield b","
            yield from _iterate_canonical_json(value)
        yield b"]"
