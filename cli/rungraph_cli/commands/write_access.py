"""Write access to an archive. It is a separate module, because queries need none of its imports."""

from rungraph_archive.archive import Archive, open_archive
from rungraph_archive.reader import DEFAULT_INDEX_BYTES
from rungraph_ingest import redaction


def open_for_writing(location: str, *, create: bool = True, index_bytes: int = DEFAULT_INDEX_BYTES) -> Archive:
    return open_archive(location, create=create, redaction=redaction, index_bytes=index_bytes)
