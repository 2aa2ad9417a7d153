"""Safe terminal output: text from a log cannot move the cursor, change colors or reorder a line."""

import sys


def escape_control_characters(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def print_warning(message: str) -> None:
    print(f"rungraph: {escape_control_characters(message)}", file=sys.stderr)
