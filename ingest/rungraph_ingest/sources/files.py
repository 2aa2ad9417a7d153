"""Expands path arguments (files, directories, globs, bucket URLs, standard input) into the files to read."""

import glob
import os
import re
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from rungraph_ingest.sources.buckets import find_objects, open_object
from rungraph_ingest.sources.problems import FileProblem, FileProblemCategory, classify_error
from rungraph_schema.errors import InvalidInput

STDIN = "-"
MAX_FILE_NAME_LENGTH = 2_000
IGNORED_DIRECTORIES = frozenset({".git", ".terraform", ".terragrunt-cache"})


@dataclass(frozen=True)
class InputFile:
    path: str
    size: int | None = None
    """None for a pipe, which only this process can read, and only once."""
    version: str = ""
    """A token that changes whenever the content changes."""
    is_explicit: bool = True
    """Whether a path argument names this exact file, in which case a file with no run is an error."""
    directory: str | None = None
    """The absolute path or URL of the directory argument that contains the file. None for an explicit file."""

    @property
    def name(self) -> str:
        return "stdin" if self.path == STDIN else sanitize_file_name(self.path)

    def open(self) -> AbstractContextManager[IO[bytes]]:
        if self.path == STDIN:
            return nullcontext(sys.stdin.buffer)
        if is_url(self.path):
            return open_object(self.path)
        return Path(self.path).open("rb")


def is_url(path: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+://", path))


def make_absolute(path: str) -> str:
    # Symbolic links are not resolved, because stack names come from the path as the user wrote it.
    return path if is_url(path) or path == STDIN else os.path.abspath(path)  # noqa: PTH100


def sanitize_file_name(path: str) -> str:
    """Truncate `path` and escape its non-UTF-8 bytes, which no store or JSON document accepts."""
    return path.encode(errors="backslashreplace").decode()[-MAX_FILE_NAME_LENGTH:]


def validate_url(url: str) -> None:
    """Reject `url` unless it is an s3:// URL without credentials, which a library's error message could repeat."""
    scheme, _, location = url.partition("://")
    if scheme != "s3":
        raise InvalidInput(f"unsupported URL scheme {scheme}://, expected s3://; download the file, or pipe it to `-`")
    if re.match(r"[^/]*[:@]", location) or re.search(r"\?.*=", location):
        raise InvalidInput("an s3:// URL must contain only a bucket and a key; credentials come from the AWS settings")


def list_store_files(location: str) -> frozenset[str]:
    """Return the real paths of the files of the SQLite store at `location`.

    The store may be in a directory of logs, and opening and closing one of its files would release SQLite's locks.
    """
    return frozenset(os.path.realpath(location) + suffix for suffix in ("", "-wal", "-shm", "-journal"))


def find_files(paths: Iterable[str], excluded_paths: Collection[str] = ()) -> Iterator[InputFile | FileProblem]:
    """Yield each file under `paths` once, by argument and then by name, except the real paths in `excluded_paths`."""
    seen_paths = set()
    for path in paths:
        for file in _expand_path(path):
            if isinstance(file, FileProblem):
                yield file
                continue
            absolute_path = make_absolute(file.path)
            if absolute_path in seen_paths:
                continue
            seen_paths.add(absolute_path)
            if not excluded_paths or os.path.realpath(absolute_path) not in excluded_paths:
                yield file
            elif file.is_explicit:
                yield FileProblem(
                    file.name, "is the archive itself, not a log, plan or state", FileProblemCategory.NOT_A_LOG
                )


def _expand_path(path: str) -> Iterator[InputFile | FileProblem]:
    if path == STDIN:
        yield InputFile(path)
    elif is_url(path):
        yield from _expand_url(path)
    elif os.path.lexists(path) or not re.search(r"[*?[]", path):
        yield from _walk_path(path, is_explicit=True)
    elif matches := sorted(glob.glob(path, recursive=True)):  # noqa: PTH207
        for match in matches:
            yield from _walk_path(match, is_explicit=False)
    else:
        yield FileProblem(sanitize_file_name(path), "no file matches", FileProblemCategory.IO_ERROR)


def _expand_url(url: str) -> Iterator[InputFile | FileProblem]:
    try:
        validate_url(url)
    except InvalidInput as error:
        yield classify_error(url.partition("://")[0] + "://...", error)
        return
    for bucket_object in find_objects(url):
        if isinstance(bucket_object, FileProblem):
            yield bucket_object
        elif bucket_object.url == url:
            yield InputFile(*bucket_object)
        else:
            yield InputFile(*bucket_object, is_explicit=False, directory=_get_prefix(url, bucket_object.url))


def _get_prefix(given_url: str, object_url: str) -> str:
    """Return the longest directory of `given_url`, which may be a glob, that contains `object_url`."""
    prefix = given_url.rstrip("/")
    while not object_url.startswith(f"{prefix}/"):
        prefix = prefix.rpartition("/")[0]
    return prefix


def _walk_path(
    path: str, *, is_explicit: bool, directory: str | None = None, ancestor_inodes: tuple[tuple[int, int], ...] = ()
) -> Iterator[InputFile | FileProblem]:
    try:
        status = os.stat(path)  # noqa: PTH116
        inode = (status.st_dev, status.st_ino)
        if stat.S_ISREG(status.st_mode):
            yield InputFile(path, status.st_size, f"{status.st_size} {status.st_mtime_ns}", is_explicit, directory)
        elif not stat.S_ISDIR(status.st_mode):
            if is_explicit:  # A pipe or a device in a directory might never reach its end.
                yield InputFile(path)
        elif inode not in ancestor_inodes:  # A symbolic link can point to an ancestor.
            for child in sorted(Path(path).iterdir()):
                if child.name not in IGNORED_DIRECTORIES:
                    yield from _walk_path(
                        str(child),
                        is_explicit=False,
                        directory=directory or make_absolute(path),
                        ancestor_inodes=(*ancestor_inodes, inode),
                    )
    except OSError as error:
        yield classify_error(sanitize_file_name(path), error)
