"""The translation between a query's fields and a command's arguments and options."""

from collections.abc import Iterator
from dataclasses import MISSING, Field, fields
from datetime import datetime
from enum import Enum, EnumType, StrEnum
from inspect import Parameter
from typing import Annotated, Any, get_args

import typer

from rungraph_archive.queries.base import Query
from rungraph_archive.selection.filters import COMMIT_LABEL, RunFilter, parse_time
from rungraph_cli.commands.completion import COMPLETERS
from rungraph_cli.commands.store_options import ServerOption, StoreOption
from rungraph_cli.render.output import OutputFormat
from rungraph_cli.render.presenter import AnyPresenter
from rungraph_schema.enums import Action
from rungraph_schema.errors import InvalidInput

DEFAULT_TABLE_ROWS = 100
FILTER_SECTION = "Which runs (repeat an option for any of several)"
OUTPUT_SECTION = "Output"
LOG_HELP = "Instead of addresses, a fresh plan's log or JSON. With --stack, the archive adds what is deployed."
FIRST_HELP = f"How many rows: {DEFAULT_TABLE_ROWS} in a table, else all."

FILTER_FIELDS = {field.name: field for field in fields(RunFilter)}
FILTER_OPTIONS = {
    "stacks": ("NAME", "Of this stack, or glob of stacks."),
    "since": ("TIME", "From 2026-01-31, 2026-01-31T09:30Z or 7d ago."),
    "until": ("TIME", "Up to then. A date takes in its whole day."),
    "commands": ("NAME", "Of this command, such as plan or apply."),
    "outcomes": ("NAME", "succeeded, failed, crashed, interrupted or unknown."),
    "labels": ("NAME=VALUE", "With this label. All that are given must match."),
    "ids": ("ID", "With this id, which may be shortened."),
    "versions": ("VERSION", "By this version or series, such as 1.9."),
    "graphs": ("COVERAGE", "Whose graph is complete, partial or none."),
    "exposed": (None, "Whose logs contain credentials."),
    "latest": (None, "Only the newest match of each stack."),
}
"""The metavar and help of each filter field. Most commands have all of them, so the help is one short line."""
SINGULAR_NAMES = {
    "actions": "action",
    "commands": "command",
    "graphs": "graph",
    "ids": "id",
    "kinds": "kind",
    "labels": "label",
    "last_outcomes": "last_outcome",
    "outcomes": "outcome",
    "roles": "role",
    "stacks": "stack",
    "statuses": "status",
    "versions": "version",
}
"""The option name for each list field. The option is repeated to give several values."""
METAVARS = {"run": "ID", "base": "ID", "fail_on": "GLOB", "address": "ADDRESS", "of_stack": "NAME"}


def build_query[ResultT](query_class: type[Query[ResultT]], option_values: dict[str, Any]) -> Query[ResultT]:
    """Instantiate `query_class` from the values of the parameters that `build_parameters` declared for its fields."""
    arguments = dict(option_values)
    if commit := arguments.pop("commit", None):
        arguments["labels"] = [*(arguments["labels"] or ()), f"{COMMIT_LABEL}={commit}"]
    if actions := arguments.pop("fail_on_action", None):
        arguments["fail_on_action"] = _parse_actions(actions)
    filter_arguments = {}
    for name in FILTER_FIELDS:
        value = arguments.pop(name, None)
        if value not in (None, [], False):
            filter_arguments[name] = value
    if filter_arguments:
        arguments["filter"] = RunFilter(**filter_arguments)
    return query_class(**arguments)


def _parse_actions(values: list[str]) -> list[Action]:
    try:
        return [Action(name.strip().lower()) for value in values for name in value.split(",")]
    except ValueError:
        raise InvalidInput(f"--fail-on-action takes a list such as delete,replace, of: {', '.join(Action)}") from None


def build_parameters(query_class: type[Query[Any]], presenter: AnyPresenter) -> Iterator[Parameter]:
    """Yield the Typer parameters of the command for `query_class`, in the order of its help."""
    query_fields = {field.name: field for field in fields(query_class)}
    for field in query_fields.values():
        if field.name not in ("filter", "first", "after", "paths"):
            yield _build_field_parameter(field, is_positional=field.name == presenter.positional_field)
    if "filter" in query_fields:
        yield from _build_filter_options()
    yield _build_format_option(presenter)
    if "first" in query_fields:
        option = typer.Option(min=0, help=FIRST_HELP, rich_help_panel=OUTPUT_SECTION)
        yield _build_parameter("first", Annotated[int | None, option])
        yield _build_option(query_fields["after"], "CURSOR", _format_help(query_fields["after"]), OUTPUT_SECTION)
    yield _build_parameter("store", StoreOption)
    yield _build_parameter("server", ServerOption)


def _build_field_parameter(field: Field[Any], *, is_positional: bool) -> Parameter:
    if is_positional or field.default is MISSING:
        argument = typer.Argument(
            metavar=field.name.upper(),
            help=_format_help(field),
            show_default=False,
            autocompletion=COMPLETERS.get(field.name),
        )
        return _build_parameter(field.name, Annotated[field.type, argument], field.default)
    if field.name == "plan":
        return _build_parameter("log", Annotated[str | None, typer.Option(metavar="PATH", help=LOG_HELP)])
    if field.name == "fail_on_action":
        option = typer.Option(metavar="ACTION,...", help=_format_help(field))
        return _build_parameter(field.name, Annotated[list[str] | None, option])
    metavar = METAVARS.get(field.name, "NAME" if _format_choices(field.type) else None)
    return _build_option(field, metavar, _format_help(field))


def _build_filter_options() -> Iterator[Parameter]:
    for name, (metavar, help_text) in FILTER_OPTIONS.items():
        yield _build_option(FILTER_FIELDS[name], metavar, help_text, FILTER_SECTION)
    option = typer.Option(
        "--commit", metavar="HASH", help="Of this commit, which may be shortened.", rich_help_panel=FILTER_SECTION
    )
    yield _build_parameter("commit", Annotated[str | None, option])


def _build_format_option(presenter: AnyPresenter) -> Parameter:
    members = [
        (member.name, member.value) for member in OutputFormat if presenter.supports_diagrams or not member.is_diagram
    ]
    choices = StrEnum("SupportedFormat", members)  # type: ignore[misc]
    help_text = f"{_format_choices(choices)}."
    option = typer.Option(
        "--format", metavar="NAME", help=help_text, show_default=False, rich_help_panel=OUTPUT_SECTION
    )
    return _build_parameter("output", Annotated[choices, option], OutputFormat.TABLE.value)


def _build_option(field: Field[Any], metavar: str | None, help_text: str, section: str | None = None) -> Parameter:
    name = SINGULAR_NAMES.get(field.name, field.name).replace("_", "-")
    has_negative_form = field.type == bool | None and section is None
    option = typer.Option(
        f"--{name}/--not-{name}" if has_negative_form else f"--{name}",
        help=help_text,
        rich_help_panel=section,
        parser=_parse_time_option if metavar == "TIME" else None,
        metavar=metavar,
        show_default=isinstance(field.default, Enum),
        autocompletion=COMPLETERS.get(field.name),
    )
    return _build_parameter(field.name, Annotated[field.type, option], field.default)


def _parse_time_option(text: str) -> datetime:
    try:
        return parse_time(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _format_help(field: Field[Any]) -> str:
    """Return the API description of `field`, with other arguments named as options, and with its choices."""
    description = str(field.metadata["description"]).replace("`failOn`", "--fail-on")
    choices = _format_choices(field.type)
    return f"{description} One of {choices}." if choices else description


def _format_choices(annotation: object) -> str:
    """Return the values of the enum in `annotation` as "a, b or c", or "" if it contains no enum."""
    if isinstance(annotation, EnumType):
        *other_values, last_value = map(str, annotation)
        return f"{', '.join(other_values)} or {last_value}"
    return "".join(map(_format_choices, get_args(annotation)))


def _build_parameter(name: str, annotation: object, default: object = None) -> Parameter:
    default = Parameter.empty if default is MISSING else default
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
