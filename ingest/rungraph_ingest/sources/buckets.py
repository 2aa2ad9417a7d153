"""Lists and reads S3 objects through s3fs. Credentials, region and endpoint come from the standard AWS settings."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

lazy from s3fs import S3FileSystem  # type: ignore[import-untyped]

from rungraph_ingest.sources.problems import FileProblem, FileProblemCategory, classify_error
from rungraph_ingest.sources.streams import ChunkStream, iterate_chunks
from rungraph_schema.errors import RungraphError, UnreadableLog

BLOCK_SIZE = 8 << 20


class BucketObject(NamedTuple):
    url: str
    size: int
    version: str


def _create_filesystem() -> Any:
    try:
        return S3FileSystem(use_listings_cache=False, default_block_size=BLOCK_SIZE)
    except ImportError:
        raise UnreadableLog(
            "reading s3:// requires the s3fs package; run `pip install s3fs`, or `pip install '.[s3]'` in a checkout"
        ) from None


@contextmanager
def _translate_s3_errors() -> Iterator[None]:
    """Convert botocore's errors to `OSError`. s3fs leaves some unconverted, such as a missing credential."""
    try:
        yield
    except RungraphError:
        raise
    except FileNotFoundError:
        raise OSError(errno.ENOENT, "no such bucket or object") from None
    except Exception as error:
        raise OSError(errno.EIO, str(error)) from None


def find_objects(url: str) -> Iterator[BucketObject | FileProblem]:
    """Yield the objects that `url` selects as a key, a prefix or a glob, sorted by key."""
    try:
        with _translate_s3_errors():
            filesystem = _create_filesystem()
            list_entries = filesystem.glob if re.search(r"[*?[]", url) else filesystem.find
            entries = list_entries(url, detail=True)
    except (RungraphError, OSError) as error:
        yield classify_error(url, error)
        return
    objects = {key: entry for key, entry in entries.items() if entry["type"] == "file" and not key.endswith("/")}
    if not objects:
        yield FileProblem(url, "no object matches", FileProblemCategory.IO_ERROR)
    for key, entry in sorted(objects.items()):
        yield BucketObject(f"s3://{key}", entry["size"], f"{entry['size']} {entry.get('ETag')}")


@contextmanager
def open_object(url: str) -> Iterator[IO[bytes]]:
    def read_chunks() -> Iterator[bytes]:
        with _translate_s3_errors(), _create_filesystem().open(url, "rb") as file:
            yield from iterate_chunks(file)

    yield ChunkStream(read_chunks()).binary
