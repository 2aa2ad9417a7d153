"""The keywords for actions, and the way that Terraform counts changes."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rungraph_schema.addresses import is_managed
from rungraph_schema.changes import Change
from rungraph_schema.enums import Action
from rungraph_schema.errors import LimitExceeded

MAX_CHANGES = 500_000
APPLY_COMMANDS = ("apply", "destroy")

_KEYWORDS_BY_ACTION = {
    Action.CREATE: "create created creat +",
    Action.UPDATE: "update updated modif ~",
    Action.DELETE: "delete destroyed destr -",
    Action.REPLACE: "replace replaced -/+ +/- deletethencreate createthendelete createthenforget forgetthencreate",
    Action.READ: "read <=",
    Action.IMPORT: "import imported",
    Action.FORGET: "forget remove removed managed forgotten",
}
ACTION_BY_KEYWORD = {word: action for action, words in _KEYWORDS_BY_ACTION.items() for word in words.split()}
"""Every lowercase keyword for an action that the log, the console or the `-json` stream uses."""


class ChangeCounts(NamedTuple):
    """The counts of a Terraform summary, in which a replacement is one add and one destroy."""

    add: int = 0
    change: int = 0
    destroy: int = 0


def count_actions(actions: Iterable[Action]) -> ChangeCounts:
    counts = Counter(actions)
    replaced = counts[Action.REPLACE]
    return ChangeCounts(counts[Action.CREATE] + replaced, counts[Action.UPDATE], counts[Action.DELETE] + replaced)


def is_real_change(address: str, action: Action | None) -> bool:
    """Return False for the delete of a data source, which a destroy lists but only drops from the state."""
    return action is not Action.DELETE or is_managed(address)


def sort_changes(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: (change.address, change.action, change.deposed or ""))


def check_instance_count(instance_count: int) -> None:
    """Raise `LimitExceeded` if `instance_count` is above `MAX_CHANGES`."""
    if instance_count > MAX_CHANGES:
        raise LimitExceeded(f"a run changes more than {MAX_CHANGES:,} instances")
