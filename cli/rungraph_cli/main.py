"""The entry point. Only the invoked command is imported, which keeps its startup time low."""

import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple
lazy from importlib import metadata

import typer
from typer.core import TyperGroup

from rungraph_archive.queries.registry import QUERY_REGISTRY
from rungraph_cli.render.help import CompactHelpCommand, write_description, write_sections
from rungraph_cli.render.terminal import print_warning
from rungraph_schema.errors import RungraphError
lazy from rungraph_cli.commands.admin import (
    declare_link,
    delete_runs,
    delete_stack,
    export_archive,
    import_archive,
    move_runs,
    prune_runs,
    reindex_archive,
    rename_stack,
)
lazy from rungraph_cli.commands.ingest import ingest_paths
lazy from rungraph_cli.commands.parse import parse_paths
lazy from rungraph_cli.commands.query import build_query_command
lazy from rungraph_cli.commands.record import record_run
lazy from rungraph_cli.commands.serve import serve_archive
lazy from rungraph_cli.commands.worker import run_worker
lazy from rungraph_cli.presenters.registry import load_presenter


class CommandSpec(NamedTuple):
    load_function: Callable[[], Callable[..., None]]
    summary: str


INGEST_COMMANDS = {
    "ingest": CommandSpec(lambda: ingest_paths, "Store the runs in logs, plans and states."),
    "parse": CommandSpec(lambda: parse_paths, "Print them as JSON instead."),
    "record": CommandSpec(lambda: record_run, "Run Terraform or OpenTofu, and store the run."),
    "worker": CommandSpec(lambda: run_worker, "Watch directories and buckets."),
}
ADMIN_COMMANDS = {
    "serve": CommandSpec(lambda: serve_archive, "Serve the explorer, GraphQL and REST."),
    "export": CommandSpec(lambda: export_archive, "Write the whole archive, as a backup."),
    "import": CommandSpec(lambda: import_archive, "Add the content of an export."),
    "reindex": CommandSpec(lambda: reindex_archive, "Derive runs, graphs and links again."),
    "link": CommandSpec(lambda: declare_link, "Declare a link between two stacks."),
    "rename-stack": CommandSpec(lambda: rename_stack, "Rename a stack."),
    "delete-stack": CommandSpec(lambda: delete_stack, "Delete a stack and its runs."),
    "move-runs": CommandSpec(lambda: move_runs, "Move runs to another stack."),
    "delete-runs": CommandSpec(lambda: delete_runs, "Delete some runs."),
    "prune": CommandSpec(lambda: prune_runs, "Delete old runs."),
}
NON_QUERY_COMMANDS = INGEST_COMMANDS | ADMIN_COMMANDS
HELP_SECTIONS = {"Feed the archive": INGEST_COMMANDS, "Query it": QUERY_REGISTRY, "Run it": ADMIN_COMMANDS}
COMMAND_NAMES = [name for commands in HELP_SECTIONS.values() for name in commands]
PASS_THROUGH_SETTINGS = {"ignore_unknown_options": True, "allow_interspersed_args": False}


def get_command_summary(name: str) -> str:
    return load_presenter(name).summary if name in QUERY_REGISTRY else NON_QUERY_COMMANDS[name].summary


class LazyCommandGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMAND_NAMES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in QUERY_REGISTRY:
            function = build_query_command(cmd_name)
        elif cmd_name in NON_QUERY_COMMANDS:
            function = NON_QUERY_COMMANDS[cmd_name].load_function()
        else:
            self.commands = dict.fromkeys(COMMAND_NAMES, self)  # Typer suggests near matches from these names.
            return None
        command_app = typer.Typer(add_completion=False, rich_markup_mode=None)
        register_command = command_app.command(
            cmd_name,
            cls=CompactHelpCommand,
            context_settings=PASS_THROUGH_SETTINGS if cmd_name == "record" else None,
            short_help=get_command_summary(cmd_name),
        )
        register_command(function)
        return typer.main.get_command(command_app)

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        write_description(self.help, formatter)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows = [(title, name, get_command_summary(name)) for title, names in HELP_SECTIONS.items() for name in names]
        write_sections(rows, formatter)


app = typer.Typer(
    cls=LazyCommandGroup,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"rungraph {metadata.version('rungraph')}")
        raise typer.Exit


@app.callback()
def handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Ask years of Terraform and OpenTofu logs what depends on what, since when, why, and what broke.

    Example: rungraph ingest --stack network-prod apply.log
             rungraph dependents aws_vpc.main
    """


def main() -> None:
    # Parsing a run allocates many long-lived objects. At the default threshold, collection takes a seventh of the time.
    gc.set_threshold(50_000)
    try:
        app(prog_name="rungraph")
    except RungraphError as error:
        print_warning(str(error))
        sys.exit(1)
    except OSError as error:
        cause = error.strerror or str(error)
        print_warning(f"{error.filename}: {cause}" if error.filename else cause)
        os._exit(1)  # If writing standard output failed, flushing it at exit would fail again.
    finally:
        gc.freeze()  # Python would otherwise scan every loaded object for cycles, several times, at exit.
