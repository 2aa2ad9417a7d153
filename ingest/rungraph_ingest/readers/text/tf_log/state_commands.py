"""Derives the changes of `state rm` and `state mv` from their arguments, since no message names them."""

from rungraph_ingest.readers.arguments import ParsedFlags, split_command_line
from rungraph_ingest.readers.text.tf_log.handlers.invocation import InvocationCollector
from rungraph_ingest.readers.text.tf_log.handlers.states import StateAccessCollector
from rungraph_ingest.readers.vertices import is_address
from rungraph_schema.changes import Change
from rungraph_schema.enums import Action, ChangeStatus

_DEFAULT_STATE = "terraform.tfstate"


def build_state_command_changes(invocation: InvocationCollector, states: StateAccessCollector) -> list[Change]:
    """Return the moves or forgets of a `state` command. Each address may be a module, a resource or an instance."""
    subcommand = invocation.words[1] if len(invocation.words) > 1 else None
    flags = split_command_line(invocation.words[2:])
    addresses = [operand.strip() for operand in flags.operands]
    if not all(map(is_address, addresses)) or flags.flags.keys() & {"h", "help"}:
        return []
    source = flags.get_value("state").removeprefix("./") or _DEFAULT_STATE
    has_other_destination = flags.get_value("state-out").removeprefix("./") not in ("", source)
    status = _get_command_status(flags, states, source, expected_writes=2 if has_other_destination else 1)
    line = invocation.line
    if subcommand in ("mv", "move") and len(addresses) == 2:
        old_address, new_address = addresses
        if not has_other_destination:
            return [Change(address=new_address, action=Action.MOVE, status=status, moved_from=old_address, line=line)]
        addresses = [old_address]  # For this stack, a move to another state is a forget.
    elif subcommand not in ("rm", "remove"):
        return []
    return [
        Change(address=address, action=Action.FORGET, status=status, line=line) for address in sorted(set(addresses))
    ]


def _get_command_status(
    flags: ParsedFlags, states: StateAccessCollector, source: str, expected_writes: int
) -> ChangeStatus:
    if flags.is_enabled("dry-run"):
        return ChangeStatus.PLANNED
    # `-state` often names a copy, which may never be pushed.
    is_done = source == _DEFAULT_STATE and (states.reported_success or states.confirmed_writes >= expected_writes)
    return ChangeStatus.APPLIED if is_done else ChangeStatus.UNKNOWN
