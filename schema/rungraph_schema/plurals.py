"""Counts with their nouns, for messages and headings."""


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return text such as "1 run" or "1,200 runs". `plural` defaults to `singular` with an s."""
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"
