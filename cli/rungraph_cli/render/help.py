"""Help text that starts with an example, and fits one or two screens."""

from collections import defaultdict
from collections.abc import Iterable
from inspect import cleandoc
from typing import Any

from typer.core import TyperCommand

EXAMPLE_PREFIX = "Example: "
METAVARS = frozendict({"<str>": "TEXT", "<list[str]>": "TEXT", "<int>": "N", "<int range>": "N"})


def write_description(text: str | None, formatter: Any) -> None:
    """Write the paragraphs of `text`, with examples first and unwrapped, so that they can be copied."""
    paragraphs = cleandoc(text or "").split("\n\n")
    for paragraph in sorted(paragraphs, key=lambda paragraph: not paragraph.startswith(EXAMPLE_PREFIX)):
        if paragraph.startswith(EXAMPLE_PREFIX):
            formatter.write(f"{paragraph}\n")
        else:
            formatter.write_paragraph()
            formatter.write_text(paragraph.replace("`", ""))


def write_sections(rows: Iterable[tuple[str, str, str]], formatter: Any) -> None:
    """Write `rows` as definition lists. Each row is a section title, a term and its description."""
    sections = defaultdict(list)
    for title, term, description in rows:
        sections[title].append((term, description.replace("`", "")))
    for title, entries in sections.items():
        with formatter.section(title):
            formatter.write_dl(entries, col_max=23)


class CompactHelpCommand(TyperCommand):
    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        write_description(self.help, formatter)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = []
        parameters: list[Any] = self.params  # Typer's options and arguments all have `rich_help_panel`.
        for parameter in parameters:
            if help_record := parameter.get_help_record(ctx):
                usage, description = help_record
                name, _, metavar = usage.partition(" ")
                if parameter.param_type_name == "argument":
                    metavar = ""
                title = parameter.rich_help_panel or f"{parameter.param_type_name.capitalize()}s"
                rows.append((title, f"{name} {METAVARS.get(metavar, metavar)}".strip(), description))
        write_sections(rows, formatter)
