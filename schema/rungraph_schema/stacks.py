"""The rule for the names of stacks."""

from rungraph_schema.errors import InvalidInput

MAX_STACK_NAME_LENGTH = 200


def is_valid_stack_name(name: str) -> bool:
    return 0 < len(name) <= MAX_STACK_NAME_LENGTH and name.isprintable() and name == name.strip()


def check_stack_name(name: str) -> None:
    if not is_valid_stack_name(name):
        raise InvalidInput(
            f"a stack's name must be 1 to {MAX_STACK_NAME_LENGTH} printable characters, with no space at either end"
        )
