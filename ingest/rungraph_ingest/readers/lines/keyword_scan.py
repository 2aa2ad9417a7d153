"""Reads a stream in blocks and selects the lines that contain a keyword."""

import re
from collections.abc import Container, Iterator
from typing import BinaryIO

from rungraph_ingest.keywords import KeywordMatcher
from rungraph_ingest.readers.lines import TRUNCATION_MARKER
from rungraph_schema.errors import LimitExceeded

BLOCK_SIZE = 1 << 20
MAX_LINE_BYTES = 16 << 20

_LINE_FEED = ord("\n")
_TAIL_SIZE = 1 << 16
# Color and cursor sequences, then string sequences such as Buildkite's timestamps.
_ESCAPE = re.compile(rb"\x1b(?:\[[0-9;?]*+[A-Za-z]|[\]_][^\x07\x1b\n]*+(?:\x07|\x1b\\))")
_BOM = "\ufeff".encode()
_NO_BREAK_SPACE = "\u00a0".encode()  # What a space becomes in text copied from a web page.


def strip_escapes(text: bytes) -> bytes:
    """Remove terminal escape sequences, NULs and byte order marks from `text`, and replace no-break spaces."""
    if b"\x1b" in text:
        text = _ESCAPE.sub(b"", text)
    if b"\x00" in text:
        text = text.replace(b"\x00", b"")
    if _NO_BREAK_SPACE[:1] in text:
        text = text.replace(_NO_BREAK_SPACE, b" ")
    return text.replace(_BOM, b"") if _BOM[:1] in text else text


class KeywordScanner:
    """An iterator over a stream's lines that skips those without a keyword."""

    def __init__(self, stream: BinaryIO, keywords: KeywordMatcher) -> None:
        self.yields_all_lines = False
        """Set while lines without a keyword are needed too, as in a multi-line message."""
        self.ignored_keywords: Container[int] = ()
        """Indexes of the keywords that currently do not cause a line to be yielded."""
        self.next_line_number = 1
        """The number of the first unread line, updated after each block."""
        self.read_error: Exception | None = None
        self._stream = stream
        self._keywords = keywords
        self._text = self._previous_text = b""
        self._line_offset = 0

    def iterate_lines(self) -> Iterator[tuple[int, bytes, list[int]]]:
        """Yield the number, the text and the keyword indexes of each selected line."""
        number = 1
        for block in self._iterate_blocks():
            # A bare carriage return ends a message but, as in grep, does not increment the line number.
            text = block.replace(b"\r", b"\n") if b"\r" in block else block
            self._previous_text, self._text = self._text, text
            matches = self._keywords.find_matches(text)
            matches.append((len(text), -1))
            begin, end = 0, -1
            line_keywords: list[int] = []
            for position, keyword in matches:
                if position > end:
                    if line_keywords:
                        self._line_offset = begin
                        yield number, text[begin:end], line_keywords
                        line_keywords = []
                    while self.yields_all_lines and (stop := text.find(b"\n", end + 1, position)) >= 0:
                        if end >= 0 and block[end] == _LINE_FEED:
                            number += 1
                        begin, end = end + 1, stop
                        yield number, text[begin:end], line_keywords
                    if keyword in self.ignored_keywords and not self.yields_all_lines:
                        continue
                    start = text.rfind(b"\n", 0, position) + 1
                    number += block.count(b"\n", begin, start)
                    begin, end = start, text.find(b"\n", position)
                line_keywords.append(keyword)
            self._line_offset, self.next_line_number = len(text), number

    def iterate_previous_lines(self) -> Iterator[bytes]:
        """Yield, in reverse order, the lines before the last yielded keyword line or before the end of the stream."""
        recent = self._text[max(0, self._line_offset - _TAIL_SIZE) : self._line_offset]
        if len(recent) < _TAIL_SIZE:
            recent = self._previous_text[len(recent) - _TAIL_SIZE :] + recent
        end = recent.rfind(b"\n")
        while end >= 0:
            start = recent.rfind(b"\n", 0, end)
            yield recent[start + 1 : end]
            end = start

    def _iterate_blocks(self) -> Iterator[bytes]:
        """Yield normalized blocks of complete lines. Raise `LimitExceeded` for a line above `MAX_LINE_BYTES`."""
        remainder = b""
        while chunk := self._read_block():
            # A carriage return at the very end may be half of a CRLF.
            end = chunk.rfind(b"\n") + 1 or chunk.rstrip(b"\r").rfind(b"\r") + 1
            if len(remainder) + (chunk.find(b"\n") if end else len(chunk)) > MAX_LINE_BYTES:
                raise LimitExceeded(f"a line is longer than {MAX_LINE_BYTES >> 20} MiB, which no Terraform log has")
            if end:
                yield _normalize_block(b"".join((remainder, memoryview(chunk)[:end])))
                remainder = chunk[end:]
            else:
                remainder += chunk
        if remainder:
            yield (
                _normalize_block(
                    remainder if remainder.endswith(b"\r") else remainder + TRUNCATION_MARKER.encode()
                ).removesuffix(b"\n")
                + b"\n"
            )

    def _read_block(self) -> bytes:
        """Read `BLOCK_SIZE` bytes, however the stream splits its reads. Store any error in `read_error`."""
        chunks, size = [], 0
        try:
            while not self.read_error and size < BLOCK_SIZE and (chunk := self._stream.read(BLOCK_SIZE - size)):
                chunks.append(chunk)
                size += len(chunk)
        except Exception as error:
            self.read_error = error
        return b"".join(chunks)


def _normalize_block(block: bytes) -> bytes:
    """Strip the escape sequences from `block` and convert its line endings to line feeds."""
    block = strip_escapes(block)
    if b"\r" not in block:
        return block
    if b"\n" not in block:
        return block.replace(b"\r", b"\n")
    block = block.replace(b"\r\n", b"\n")
    return block.replace(b"\r\n", b"\n") if b"\r" in block else block
