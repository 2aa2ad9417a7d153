"""Markdown for a pull request comment, in which text from a log is never markup."""

import re
from collections import defaultdict

from rungraph_cli.render.presenter import HeadingLine
from rungraph_cli.render.terminal import escape_control_characters


def format_markdown(
    heading: list[HeadingLine], columns: dict[str, list[str]], notes: list[str], *, split_by_stack: bool
) -> str:
    """Return a document of `heading`, a table of `columns` and `notes`. `split_by_stack` gives each stack a table."""
    blocks = [_format_heading_line(line) for line in heading]
    rows = list(zip(*columns.values(), strict=True))
    if split_by_stack and len(set(columns["stack"])) > 1:
        other_columns = {title: cells for title, cells in columns.items() if title != "stack"}
        rows_by_stack = defaultdict(list)
        for stack, row in zip(columns["stack"], zip(*other_columns.values(), strict=True), strict=True):
            rows_by_stack[stack].append(row)
        for stack, stack_rows in rows_by_stack.items():
            blocks.append(f"Downstream in {_quote_code(stack) or 'the plan'}:")
            blocks.append(_format_table(list(other_columns), stack_rows))
    elif rows:
        blocks.append(_format_table(list(columns), rows))
    blocks += map(_quote_unsafe_words, notes)
    return "\n\n".join(blocks)


def _format_heading_line(line: HeadingLine) -> str:
    return "".join(_quote_code(part) if index % 2 else _quote_unsafe_words(part) for index, part in enumerate(line))


def _format_table(titles: list[str], rows: list[tuple[str, ...]]) -> str:
    lines = [titles, ["---"] * len(titles)]
    lines += [[_quote_code(cell).replace("|", r"\|") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _quote_code(text: str) -> str:
    """Return `text` as a code span, in which nothing is a link, a mention or HTML. Plain words are left as they are."""
    if re.fullmatch(r"[a-zA-Z0-9 :-]*", text):
        return text
    # A table parser handles a backslash before a pipe before it recognizes code spans.
    text = re.sub(r"\\(?=\|)", r"\\ ", escape_control_characters(text))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _quote_unsafe_words(text: str) -> str:
    """Put each word of `text` that could be markup in a code span."""
    return " ".join(
        word if re.fullmatch(r"[(]?[A-Za-z0-9',/-]*[).,:;]*", word) else _quote_code(word) for word in text.split(" ")
    )
