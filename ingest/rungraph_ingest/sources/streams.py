"""One byte stream type for every source: file, pipe, bucket, decompressor or archive member."""

import codecs
import io
import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any, BinaryIO, cast

CHUNK_SIZE = 1 << 16
HEAD_SIZE = 8192
COUNTED_READ_SIZE = 1024


def iterate_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    # A read that reaches the end of a truncated file discards what it had decoded, so reads are short.
    return iter(partial(getattr(stream, "read1", stream.read), CHUNK_SIZE), b"")


class ChunkStream(io.BufferedIOBase):
    """A file object over an iterable of chunks, with its first bytes available as `head`.

    An exception from the iterable is raised only after all preceding bytes have been read.
    """

    def __init__(self, chunks: Iterable[bytes | bytearray]) -> None:
        self._chunks = filter(None, chunks)
        self._error: Exception | None = None
        self._buffer = memoryview(b"")
        self.head = self._consume_bytes(HEAD_SIZE)
        self._buffer = memoryview(self.head + self._buffer)

    @property
    def binary(self) -> BinaryIO:
        """This stream, cast to the type that libraries require."""
        return cast(BinaryIO, self)

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            return b"".join(iterate_chunks(self.binary))
        data = self._consume_bytes(size)
        if size and not data and self._error:
            raise self._error
        return data

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(CHUNK_SIZE if size < 0 else size)

    def peek(self, size: int, /) -> bytes:
        """Return up to `size` bytes without consuming them."""
        if not self._buffer:
            self._refill_buffer()
        return bytes(self._buffer[:size])

    def _consume_bytes(self, size: int) -> bytes:
        parts = []
        while size and (self._buffer or self._refill_buffer()):
            part, self._buffer = self._buffer[:size], self._buffer[size:]
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

    def _refill_buffer(self) -> bool:
        """Load the next chunk into the buffer. Return False at the end of the input or after an error."""
        if not self._error:
            try:
                self._buffer = memoryview(next(self._chunks, b""))
            except Exception as error:
                self._error = error
        return bool(self._buffer)


class CountingReader(io.RawIOBase):
    """Counts the bytes read from a stream. Reads are short, so the count is close to what a decompressor consumed."""

    def __init__(self, stream: ChunkStream) -> None:
        self._stream = stream
        self.byte_count = 0

    def readable(self) -> bool:
        return True

    def peek(self, size: int, /) -> bytes:
        return self._stream.peek(size)

    def readinto(self, buffer: Any, /) -> int:
        data = self._stream.read(min(len(buffer), COUNTED_READ_SIZE))
        buffer[: len(data)] = data
        self.byte_count += len(data)
        return len(data)


def transcode_to_utf8(stream: ChunkStream) -> ChunkStream:
    """Return `stream` as UTF-8 with no byte-order mark. A stream that is already in that form is returned as is."""
    # Distinguishes UTF-8, UTF-16 and UTF-32, with or without a mark, for any text that starts with ASCII.
    encoding = json.detect_encoding(stream.head)
    if encoding == "utf-8":
        return stream
    text_chunks = codecs.iterdecode(iterate_chunks(stream.binary), encoding, errors="replace")
    return ChunkStream(map(str.encode, text_chunks))
