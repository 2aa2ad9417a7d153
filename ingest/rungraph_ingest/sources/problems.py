"""The errors that prevent a file, or a part of one, from yielding runs."""

from dataclasses import dataclass
from enum import Enum, auto

from rungraph_ingest.sources.file_types import format_unsupported_type
from rungraph_schema.errors import LimitExceeded, NotALog, RungraphError, UnreadableLog


class FileProblemCategory(Enum):
    NOT_A_LOG = auto()
    IO_ERROR = auto()
    """The operating system or the bucket failed to deliver the file. A retry can succeed on an unchanged file."""
    CORRUPT = auto()
    """The bytes differ from those that were written, so nothing read from the file is reliable."""
    LIMIT_EXCEEDED = auto()
    INVALID = auto()


@dataclass(frozen=True)
class FileProblem:
    """An error in the file or archive member `name`, kept as a value so that the remaining files are still read."""

    name: str
    reason: str
    category: FileProblemCategory = FileProblemCategory.INVALID

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"

    def to_exception(self) -> RungraphError:
        exception_types = {FileProblemCategory.NOT_A_LOG: NotALog, FileProblemCategory.LIMIT_EXCEEDED: LimitExceeded}
        return exception_types.get(self.category, UnreadableLog)(str(self))


class UnsupportedFileType(NotALog):
    """The file is not a log, plan or state. The message describes the detected type."""


class CorruptData(UnreadableLog):
    """A decompressor or an archive reader rejected the bytes."""


def classify_error(name: str, error: Exception) -> FileProblem:
    """Convert `error`, raised while reading the file `name`, to a problem of the matching category."""
    match error:
        case CorruptData():
            return FileProblem(name, str(error), FileProblemCategory.CORRUPT)
        case UnsupportedFileType():
            return FileProblem(name, format_unsupported_type(str(error)), FileProblemCategory.NOT_A_LOG)
        case LimitExceeded():
            return FileProblem(name, str(error), FileProblemCategory.LIMIT_EXCEEDED)
        case RungraphError():
            return FileProblem(name, str(error))
        case OSError():
            return FileProblem(name, error.strerror or str(error), FileProblemCategory.IO_ERROR)
    # The message of an unexpected exception may quote the log, and therefore a secret.
    return FileProblem(name, f"internal error ({type(error).__name__}) while reading the file; please report this bug")
