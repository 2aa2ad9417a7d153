"""Collects a run's errors, whether TF_LOG messages or console output report them."""

from rungraph_ingest.readers.text.common.errors import EXIT_STATUS, MAX_FAILURES, ParsedError, parse_error_address
from rungraph_ingest.readers.text.common.events import DiagnosticEvent


class DiagnosticCollector:
    """The errors of one run, with at most one confirmed error for each address."""

    def __init__(self, *, merges_reports: bool = False, max_unattributed: int = MAX_FAILURES) -> None:
        """Set `merges_reports` to keep the most complete text for an address, instead of the first.

        `max_unattributed` limits both the errors without an address and the unconfirmed ones.
        """
        self.confirmed: list[ParsedError] = []
        self.by_address: dict[str, ParsedError] = {}
        self.unconfirmed: list[DiagnosticEvent] = []
        """Console errors that another program may have printed."""
        self.has_boxed_error = False
        self._merges_reports = merges_reports
        self._max_unattributed = max_unattributed

    def add_error(self, error: ParsedError) -> None:
        """Add a confirmed `error`, unless its address already has one or a limit is reached."""
        if error.address is None:
            if len(self.confirmed) - len(self.by_address) < self._max_unattributed:
                self.confirmed.append(error)
        elif existing := self.by_address.get(error.address):
            if self._merges_reports:
                existing.text = max(existing.text, error.text, key=_rank_completeness)
                existing.step = existing.step or error.step
        elif len(self.by_address) < MAX_FAILURES:
            self.by_address[error.address] = error
            self.confirmed.append(error)

    def add_diagnostic(self, event: DiagnosticEvent, *, ignore_address: bool = False) -> None:
        """Add a console error, as confirmed if its format is specific to Terraform and otherwise as unconfirmed."""
        if event.is_certain:
            self.has_boxed_error |= event.is_boxed
            self.add_error(convert_diagnostic(event, ignore_address=ignore_address))
        elif len(self.unconfirmed) < self._max_unattributed:
            self.unconfirmed.append(event)

    def clear_unconfirmed(self) -> None:
        """Discard the unconfirmed errors when the run continues, because Terraform prints its own errors last."""
        self.unconfirmed.clear()

    def merge_errors(self, other: DiagnosticCollector) -> None:
        """Add the confirmed errors of `other`."""
        self.has_boxed_error |= other.has_boxed_error
        for error in other.confirmed:
            self.add_error(error)


def convert_diagnostic(event: DiagnosticEvent, *, ignore_address: bool = False) -> ParsedError:
    """Return the `ParsedError` for a console error, with no address if `ignore_address` is set."""
    address = None if ignore_address else parse_error_address(event.address)
    return ParsedError(event.line.number, event.text, address, location=event.location, console_key=event.key)


def _rank_completeness(text: str) -> tuple[bool, int]:
    return bool(EXIT_STATUS.search(text)), len(text)
