"""Tracks the provider calls of an apply, whether TF_LOG messages or console output report them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from rungraph_ingest.readers.text.common.actions import ChangeCounts, check_instance_count, count_actions
from rungraph_ingest.readers.text.common.events import CallStage, ProgressEvent
from rungraph_schema.enums import Action

_MAX_CALLS_PER_INSTANCE = 100


@dataclass(slots=True)
class TrackedCall:
    """One create, update, delete or read of an instance."""

    action: Action | None
    """None where the log, up to 0.11, does not distinguish a create from an update."""
    line: int
    deposed: str | None = None
    stage: CallStage = CallStage.STARTED
    start_timestamp: str = ""
    end_timestamp: str = ""
    seconds: float | None = None
    has_exited_vertex: bool = False
    """The call's graph vertex has finished, which it also does after an error."""

    @property
    def is_delete(self) -> bool:
        return self.action is Action.DELETE


class ApplyTracker:
    """The provider calls of one run, by instance address."""

    def __init__(self) -> None:
        self.by_address: dict[str, list[TrackedCall]] = {}
        """Each instance's calls, in start order."""
        self.has_begun = False
        """A call other than a read has been recorded."""
        self._unattributed_completions: Counter[str] = Counter()
        """Completions that name no deposed key, and so may belong to any of the instance's objects."""

    def __iter__(self) -> Iterator[TrackedCall]:
        return (call for calls in self.by_address.values() for call in calls)

    @property
    def counts(self) -> ChangeCounts:
        return count_actions(call.action for call in self if call.action)

    @property
    def ambiguous_delete_count(self) -> int:
        """The number of deletes that Terraform's summary may omit.

        Terraform counts by instance, and may miss one of two objects that it deletes concurrently.
        """
        total = 0
        for calls in self.by_address.values():
            delete_count = _count_deletes(calls)
            if delete_count > 1:
                total += delete_count - 1
            elif any(call.deposed for call in calls):
                total += 1
        return total

    @property
    def has_unfinished_call(self) -> bool:
        return any(
            call.stage is not CallStage.COMPLETE and call.action is not Action.READ and _count_deletes(calls) < 2
            for calls in self.by_address.values()
            for call in calls
        )

    @property
    def has_errored_call(self) -> bool:
        return any(call.stage is CallStage.ERRORED for call in self)

    def get_calls(self, address: str, action: Action) -> list[TrackedCall]:
        return [call for call in self.by_address.get(address, ()) if call.action is action]

    def find_call(self, address: str, *, is_delete: bool) -> TrackedCall | None:
        """Return the first delete of `address` if `is_delete`, and otherwise its first call of any other action."""
        for call in self.by_address.get(address, ()):
            if call.is_delete == is_delete:
                return call
        return None

    def is_in_progress(self, address: str) -> bool:
        return any(call.stage is not CallStage.COMPLETE for call in self.by_address.get(address, ()))

    def get_or_add_call(self, address: str, action: Action | None, line_number: int) -> TrackedCall:
        """Return the call of `action` on `address`, adding it if this is its first report.

        A logged run reports one call in several messages, and again on the console. The messages name no deposed key,
        so an instance has at most one delete and one other call.
        """
        call = self.find_call(address, is_delete=action is Action.DELETE)
        if call is None:
            return self._add_call(address, TrackedCall(action, line_number))
        call.action = call.action or action
        return call

    def record_progress(self, event: ProgressEvent) -> None:
        """Start or end a call for `event`, in a run whose only source is the console: each start is a new call."""
        address, timestamp_text = event.address, event.line.timestamp_text
        if event.stage is CallStage.STARTED:
            call = TrackedCall(event.action, event.line.number, event.deposed, start_timestamp=timestamp_text)
            self._add_call(address, call)
            return
        open_calls = [call for call in self.get_calls(address, event.action) if call.stage is CallStage.STARTED]
        if event.deposed:
            open_calls = [call for call in open_calls if call.deposed == event.deposed] or open_calls
        if not open_calls:
            open_calls = [self._add_call(address, TrackedCall(event.action, event.line.number, event.deposed))]
        elif len(open_calls) > 1:
            if event.stage is CallStage.COMPLETE:
                self._unattributed_completions[address] += 1
            if self._unattributed_completions[address] < len(open_calls):
                return
            del self._unattributed_completions[address]
        for call in open_calls:
            call.stage, call.end_timestamp, call.seconds = event.stage, timestamp_text, event.seconds

    def merge_calls(self, other: ApplyTracker) -> None:
        """Add the calls of `other`, which replace this tracker's calls for the same instance."""
        self.has_begun |= other.has_begun
        self.by_address |= other.by_address

    def _add_call(self, address: str, call: TrackedCall) -> TrackedCall:
        self.has_begun |= call.action is not Action.READ
        calls = self.by_address.setdefault(address, [])
        check_instance_count(len(self.by_address))
        del calls[_MAX_CALLS_PER_INSTANCE:]
        calls.append(call)
        return call


def _count_deletes(calls: list[TrackedCall]) -> int:
    return sum(call.is_delete for call in calls)
