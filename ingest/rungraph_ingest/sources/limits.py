"""Limits on the expansion of one input file, which reject a decompression bomb early."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from rungraph_schema.errors import LimitExceeded

RATIO_EXEMPT_BYTES = 8 << 20
"""The compression ratio limit applies only to output beyond this size."""


@dataclass(frozen=True)
class InputLimits:
    expanded_bytes: int = 64 << 30
    """The maximum size of one file, decompressed and with all its members."""
    nesting_depth: int = 6
    """The maximum number of compression and archive layers. A `.tar.gz` has two."""
    compression_ratio: int = 250
    """The maximum of expanded bytes for each input byte. Real logs reach 60, and gzip bombs 1,000."""
    member_count: int = 100_000
    """The maximum number of archive members in one file."""
    runs: int = 1_000_000
    """The maximum number of runs in one file."""
    run_bytes: int = 128 << 20
    """The maximum size of one line of `rungraph parse` output."""
    document_bytes: int = 1 << 30
    """The maximum size of one plan or state, whose text is kept in memory."""


DEFAULT_LIMITS = InputLimits()


class InputLimitExceeded(LimitExceeded):
    """The input file as a whole exceeds a limit, so none of its remaining members is read."""


class LimitTracker:
    """Counts the bytes, members and runs of one input file, and raises `InputLimitExceeded` at a limit."""

    def __init__(self, limits: InputLimits) -> None:
        self._limits = limits
        self._member_count = 0
        self._run_count = 0
        # Layers are counted separately, because a member's bytes are also bytes of the tar that contains it.
        self._bytes_by_depth: Counter[int] = Counter()

    def count_chunks(self, chunks: Iterable[bytes], depth: int) -> Iterator[bytes]:
        """Yield `chunks`, adding the size of each to the layer at `depth`."""
        for chunk in chunks:
            self.add_bytes(len(chunk), depth)
            yield chunk

    def enforce_ratio(self, chunks: Iterable[bytes], get_compressed_size: Callable[[], int]) -> Iterator[bytes]:
        """Yield the decompressed `chunks`, buffering them while they exceed the ratio so that a bomb is not parsed."""
        buffered: list[bytes] = []
        expanded_size = yielded_size = 0
        for chunk in chunks:
            buffered.append(chunk)
            expanded_size += len(chunk)
            if expanded_size <= self._limits.compression_ratio * get_compressed_size():
                yield from buffered
                buffered, yielded_size = [], expanded_size
            self.check_ratio(0, expanded_size - yielded_size)
        yield from buffered

    def add_bytes(self, size: int, depth: int) -> None:
        self.check_size(size, depth)
        self._bytes_by_depth[depth] += size

    def check_size(self, size: int, depth: int) -> None:
        """Raise `InputLimitExceeded` if `size` more bytes in the layer at `depth` would exceed a limit."""
        limits = self._limits
        total_size = self._bytes_by_depth[depth] + size
        if depth > limits.nesting_depth:
            raise InputLimitExceeded(
                f"exceeds the limit of {limits.nesting_depth} nested archive and compression layers; unpack it first"
            )
        if total_size > limits.expanded_bytes:
            raise InputLimitExceeded(
                f"expanded size exceeds the limit of {limits.expanded_bytes:,} bytes; split it first"
            )
        if depth:
            self.check_ratio(self._bytes_by_depth[0], total_size)

    def check_ratio(self, compressed_size: int, expanded_size: int) -> None:
        max_ratio = self._limits.compression_ratio
        if expanded_size > RATIO_EXEMPT_BYTES + max_ratio * compressed_size:
            raise InputLimitExceeded(
                f"expanded size exceeds the limit of {max_ratio} times the compressed size; unpack it first"
            )

    def count_member(self) -> None:
        self._member_count += 1
        if self._member_count > self._limits.member_count:
            raise InputLimitExceeded(f"exceeds the limit of {self._limits.member_count:,} files; unpack it first")

    def count_run(self) -> None:
        self._run_count += 1
        if self._run_count > self._limits.runs:
            raise InputLimitExceeded(f"exceeds the limit of {self._limits.runs:,} runs; split it first")
