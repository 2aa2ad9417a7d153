"""Unpacks compression and archive formats, detected by content and nested in any order, down to plain files."""

import os
import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Self, cast

from xopen import xopen

from rungraph_ingest.sources.file_types import SAVED_PLAN_DESCRIPTION, detect_archive_format
from rungraph_ingest.sources.files import sanitize_file_name
from rungraph_ingest.sources.limits import InputLimitExceeded, LimitTracker
from rungraph_ingest.sources.problems import CorruptData, FileProblem, UnsupportedFileType, classify_error
from rungraph_ingest.sources.streams import ChunkStream, CountingReader, iterate_chunks
from rungraph_schema.errors import RungraphError, UnreadableLog

MAX_IN_MEMORY_ZIP_BYTES = 32 << 20
MAX_TAR_HEADER_BYTES = 1 << 20
_EXTENDED_TAR_HEADER_TYPES = (b"x", b"X", b"g", b"L", b"K")
_ZIP_ENCRYPTED_FLAG = 1
_ZSTD_SKIPPABLE_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")


@dataclass(frozen=True)
class UnpackedFile:
    """A plain file or archive member. Its stream is valid until the next one is requested."""

    name: str
    stream: ChunkStream
    archive_head: bytes = b""
    """The first bytes of the outermost archive, which distinguish two uploads with the same name."""


def unpack_file(file: IO[bytes], name: str, tracker: LimitTracker) -> Iterator[UnpackedFile | FileProblem]:
    """Yield the plain files in `file`. A member's name is its archive's name, a slash, and its path in the archive."""
    can_rewind = hasattr(file, "seekable") and file.seekable() and file.tell() == 0
    yield from _unpack_layer(iterate_chunks(file), name, tracker, 0, file if can_rewind else None)


def _unpack_layer(
    chunks: Iterator[bytes], name: str, tracker: LimitTracker, depth: int, seekable_file: IO[bytes] | None = None
) -> Iterator[UnpackedFile | FileProblem]:
    try:
        tracker.check_size(0, depth)
        stream = ChunkStream(tracker.count_chunks(chunks, depth))
        format_name = detect_archive_format(stream.head)
        if format_name == "tar":
            members = _iterate_tar_members(stream)
        elif format_name == "zip":
            members = _iterate_zip_members(stream, seekable_file, tracker, depth)
        elif decompressed_chunks := _decompress_stream(stream, tracker):
            yield from _unpack_layer(decompressed_chunks, name, tracker, depth + 1)
            return
        else:
            yield UnpackedFile(name, stream)
            return
        for path, content in members:
            tracker.count_member()
            member_name = sanitize_file_name(f"{name}/{path.removeprefix('./')}")
            for member in _unpack_layer(content, member_name, tracker, depth + 1):
                yield replace(member, archive_head=stream.head) if isinstance(member, UnpackedFile) else member
    except InputLimitExceeded:
        raise
    except (RungraphError, OSError) as error:
        yield classify_error(name, error)


@contextmanager
def _translate_decoding_errors(format_name: str) -> Iterator[None]:
    """Convert a decoder's errors to `UnreadableLog`. Each library has its own types, and also raises built-in ones."""
    try:
        yield
    except RungraphError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        if isinstance(error, EOFError) or str(error) == "unexpected end of data":  # The latter comes from tarfile.
            raise UnreadableLog(f"the {format_name} data is truncated; copy the file again") from None
        raise CorruptData(f"the {format_name} data is corrupt ({error or type(error).__name__})") from None


def _decompress_stream(stream: ChunkStream, tracker: LimitTracker) -> Iterator[bytes] | None:
    """Return the decompressed chunks of `stream`, or None if xopen detects no compression."""
    reader = CountingReader(stream)
    compressed = cast(IO[bytes], reader)
    # pzstd starts its output with a skippable frame, which xopen does not recognize.
    format_name = "zst" if _ZSTD_SKIPPABLE_FRAME.match(stream.head) else None
    decompressed = xopen(compressed, "rb", threads=0, format=format_name)
    if decompressed is compressed:
        return None

    def read_chunks() -> Iterator[bytes]:
        with _translate_decoding_errors("compressed"), decompressed:
            yield from tracker.enforce_ratio(iterate_chunks(decompressed), lambda: reader.byte_count)

    return read_chunks()


class _ValidatingTarInfo(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        # tarfile treats an invalid or missing header as the end of the archive, and would silently drop the rest.
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise UnreadableLog(f"the tar data is truncated or corrupt ({error})") from None

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        # This is tarfile's hook for subclasses. The default reads an entire extended header into memory.
        if self.type in _EXTENDED_TAR_HEADER_TYPES and self.size > MAX_TAR_HEADER_BYTES:
            raise InputLimitExceeded(f"has a tar header that exceeds the limit of {MAX_TAR_HEADER_BYTES:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def _iterate_tar_members(stream: ChunkStream) -> Iterator[tuple[str, Iterator[bytes]]]:
    with (
        _translate_decoding_errors("tar"),
        tarfile.open(fileobj=stream.binary, mode="r|", tarinfo=_ValidatingTarInfo) as archive,
    ):
        for entry in archive:
            if entry.isfile() and (file := archive.extractfile(entry)):
                yield entry.name, _read_tar_member(file)
    for _ in iterate_chunks(stream.binary):  # A compression layer around the tar has its checksum at the very end.
        pass


def _read_tar_member(file: IO[bytes]) -> Iterator[bytes]:
    with _translate_decoding_errors("tar"):
        yield from iterate_chunks(file)


def _iterate_zip_members(
    stream: ChunkStream, seekable_file: IO[bytes] | None, tracker: LimitTracker, depth: int
) -> Iterator[tuple[str, Iterator[bytes]]]:
    with ExitStack() as open_files:
        # A zip's central directory is at its end, so reading it requires a seekable file.
        if seekable_file:
            counted_size = seekable_file.tell()
            seekable_file.seek(0, os.SEEK_END)
            tracker.add_bytes(seekable_file.tell() - counted_size, depth)
        else:
            seekable_file = open_files.enter_context(SpooledTemporaryFile(MAX_IN_MEMORY_ZIP_BYTES))
            shutil.copyfileobj(stream, seekable_file)
        with _translate_decoding_errors("zip"):
            archive = open_files.enter_context(zipfile.ZipFile(seekable_file))
        entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
        # A saved plan contains its prior state, which must not be read as the deployed state.
        if {"tfplan", "tfstate"} <= {entry.filename for entry in entries}:
            raise UnsupportedFileType(SAVED_PLAN_DESCRIPTION)
        tracker.check_size(sum(entry.file_size for entry in entries), depth + 1)
        for entry in entries:
            tracker.check_ratio(entry.compress_size, entry.file_size)
            yield entry.filename, _read_zip_member(archive, entry)


def _read_zip_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    if entry.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise UnreadableLog("is encrypted; unzip it first")
    # zipfile decompresses the other methods with unbounded memory, or does not support them.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnreadableLog("uses a zip compression method other than deflate; unzip it first")
    with _translate_decoding_errors("zip"), archive.open(entry) as file:
        yield from iterate_chunks(file)
