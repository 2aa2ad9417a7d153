"""Errors meant for users. Each message says what was wrong and what to do; each code is stable."""

from collections.abc import Sequence


class RungraphError(Exception):
    code = "ERROR"

    def __init__(self, message: str, suggestions: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.suggestions = list(suggestions)


class InvalidInput(RungraphError):
    code = "INVALID_INPUT"


class UnreadableLog(InvalidInput):
    code = "UNREADABLE_LOG"


class NotALog(UnreadableLog):
    """Readable, but not something that Terraform or OpenTofu logged."""

    code = "NOT_A_LOG"


class LimitExceeded(RungraphError):
    code = "LIMIT_EXCEEDED"


class NotFound(RungraphError):
    code = "NOT_FOUND"


class UnknownAddress(NotFound):
    code = "UNKNOWN_ADDRESS"


class UnknownStack(NotFound):
    code = "UNKNOWN_STACK"


class UnknownRun(NotFound):
    code = "UNKNOWN_RUN"


class Conflict(RungraphError):
    code = "CONFLICT"


class StoreError(RungraphError):
    """The store cannot be used until someone acts: a wrong password, a newer format, a damaged file."""

    code = "STORE_ERROR"


class NoArchive(StoreError):
    """The store location contains no archive."""


class StoreUnavailable(StoreError):
    """The store cannot be used just now, and trying again later may work."""

    code = "STORE_UNAVAILABLE"
