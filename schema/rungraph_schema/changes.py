"""What a run planned or did to instances, and how it failed."""

from typing import Annotated

from pydantic import Field

from rungraph_schema.base import Count, FrozenModel, Instance, Message, Name, UtcDatetime
from rungraph_schema.enums import Action, ChangeStatus


class ChangeStep(FrozenModel):
    """One call to a provider. A replacement has two: a delete and a create, in the order they began."""

    action: Action
    status: ChangeStatus
    started_at: UtcDatetime | None = None
    """When work began, after any wait for a parallelism slot."""
    ended_at: UtcDatetime | None = None
    seconds: Annotated[float, Field(ge=0, lt=2**31)] | None = None
    """How long it took, where the file says so and gives no times, as in "complete after 3s"."""

    @property
    def duration(self) -> float | None:
        return (self.ended_at - self.started_at).total_seconds() if self.started_at and self.ended_at else self.seconds


class Change(FrozenModel):
    address: Instance
    action: Action
    status: ChangeStatus = ChangeStatus.PLANNED
    deposed: Name | None = None
    """The key of the old object, when the change is to one that an earlier replacement left behind."""
    moved_from: Instance | None = None
    """Set on a change whose action is `move`. A moved instance that also changes has a second change."""
    steps: list[ChangeStep] = []
    attributes: list[Name] = []
    """The names of the top-level attributes and blocks that it edits. Never values, and never map keys."""
    forced_by: list[Name] = []
    """The names of those that forced a replacement."""
    reason: Name | None = None
    """Why, in the words of plan JSON's `action_reason`, such as `replace_because_tainted`."""
    line: Count | None = None


class Drift(FrozenModel):
    """Something that changed outside Terraform, as a plan reports it. It is no change of the run's."""

    address: Instance
    action: Action
    attributes: list[Name] = []
    line: Count | None = None


class Failure(FrozenModel):
    address: Instance | None = None
    message: Message = ""
    collateral: bool = False
    """True if it failed only because another call crashed its plugin."""
    line: Count | None = None


class Crash(FrozenModel):
    plugin: Name | None = None
    """The provider's type, such as `google-beta`. Null for a panic in core."""
    version: Name | None = None
    message: Message = ""
    function: Message | None = None
    """The first frame outside the Go runtime."""
    location: Message | None = None
    """That frame's file name and line, such as `node_config.go:288`."""
    line: Count | None = None
