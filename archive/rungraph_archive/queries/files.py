"""The files that workers have read."""

from msgspec import json

from rungraph_archive.queries.base import PaginatedQuery
from rungraph_archive.queries.pagination import Connection, paginate
from rungraph_archive.session import ReadSession
from rungraph_archive.stores.interface import StoreReader
from rungraph_schema.fields import documented_field
from rungraph_schema.ingest_results import LogFile


def read_file_records(reader: StoreReader) -> dict[str, LogFile]:
    return {path: json.decode(text, type=LogFile) for path, text in reader.read_metadata("file").items()}


class LogFileConnection(Connection):
    """A page of files."""

    nodes: list[LogFile] = documented_field("The files, by path.")


class FilesQuery(PaginatedQuery[LogFileConnection]):
    """The files that workers have read, and why any of them failed."""

    failed: bool = documented_field("Only the files that could not be read.", False)

    def execute(self, session: ReadSession) -> LogFileConnection:
        files = [file for file in read_file_records(session.reader).values() if file.error or not self.failed]
        nodes, page_fields = paginate(files, lambda file: (file.path,), self)
        return LogFileConnection(nodes=nodes, **page_fields)
