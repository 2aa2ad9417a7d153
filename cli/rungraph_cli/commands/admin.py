"""Backup and maintenance commands. They access the store directly, since no server token permits deletion."""

import io
import sys
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer
from xopen import xopen

from rungraph_archive.archive import Archive
from rungraph_cli.commands.completion import complete_run_id, complete_stack_name
from rungraph_cli.commands.store_options import StoreOption, resolve_store_location
from rungraph_cli.commands.write_access import open_for_writing
from rungraph_cli.render.terminal import escape_control_characters
from rungraph_ingest.sources.streams import ChunkStream, iterate_chunks, transcode_to_utf8
from rungraph_schema.errors import InvalidInput
from rungraph_schema.ingest_results import DeclaredLink
from rungraph_schema.plurals import format_count

YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
RunIdsArgument = Annotated[
    list[str],
    typer.Argument(metavar="RUN...", help="Ids of runs, which may be shortened.", autocompletion=complete_run_id),
]
StackArgument = Annotated[str, typer.Argument(help="A stack's name.", autocompletion=complete_stack_name)]


def export_archive(store: StoreOption = None) -> None:
    """Write the whole archive to standard output: the backup, and the way from one store to another.

    Example: rungraph export | gzip > backup.jsonl.gz
    """
    with _open_existing_archive(store) as archive:
        sys.stdout.buffer.writelines(archive.export())
        sys.stdout.buffer.flush()


def import_archive(
    path: Annotated[str, typer.Argument(help="A file from `rungraph export`, perhaps compressed; - for stdin.")] = "-",
    store: StoreOption = None,
) -> None:
    """Add the content of an export to the archive.

    Example: rungraph import backup.jsonl.gz
    """
    with xopen(path, "rb", threads=0) as file, open_for_writing(resolve_store_location(store)) as archive:
        status_counts = archive.restore(io.BufferedReader(transcode_to_utf8(ChunkStream(iterate_chunks(file)))))
    summary = ", ".join(f"{count:,} {status}" for status, count in sorted(status_counts.items()))
    print("Runs:", summary or "none")


def reindex_archive(store: StoreOption = None) -> None:
    """Derive all runs, graphs and links again from the stored observations. Queries are rejected meanwhile.

    Example: rungraph reindex
    """
    with _open_existing_archive(store) as archive:
        archive.reindex()
    print("Reindexed.")


def declare_link(
    consumer: Annotated[str, typer.Argument(help="The stack that reads.")],
    producer: Annotated[str, typer.Argument(help="The stack that it reads.")],
    node: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The consumer's node that reads. Any, if not given.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The producer's node. Its outputs, if not given.")
    ] = None,
    remove: Annotated[
        bool, typer.Option("--remove", help="Remove a link that was declared with these values.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Declare a link between two stacks that no file shows.

    Example: rungraph link app network --node var.vpc_id --target output.vpc_id
    """
    with _open_existing_archive(store) as archive:
        is_new = archive.declare_link(DeclaredLink(consumer, producer, node, target), remove=remove)
    if remove:
        state = "no longer declared"
    elif is_new:
        state = "now declared"
    else:
        state = "already declared"
    print(escape_control_characters(f"{consumer} is {state} to read {producer}."))


def rename_stack(old: StackArgument, new: StackArgument, store: StoreOption = None) -> None:
    """Rename a stack. Workers send its later runs to the new name.

    Example: rungraph rename-stack eks eks-prod
    """
    with _open_existing_archive(store) as archive:
        run_count = archive.rename_stack(old, new)
    print(escape_control_characters(f"Renamed {old} to {new}, with {_format_run_count(run_count)}."))


def delete_stack(stack: StackArgument, yes: YesOption = False, store: StoreOption = None) -> None:
    """Delete a stack and all its runs.

    Example: rungraph delete-stack eks-test
    """
    with _open_existing_archive(store) as archive:
        _confirm_deletion(f"Delete {escape_control_characters(stack)} and all its runs?", yes)
        print(f"Deleted {_format_run_count(archive.delete_stack(stack))}.")


def move_runs(
    ids: RunIdsArgument,
    to: Annotated[str, typer.Option(metavar="STACK", help="The stack to move them to, new or not.")],
    store: StoreOption = None,
) -> None:
    """Move runs to another stack.

    Example: rungraph move-runs 3f2a9c1d --to eks-staging
    """
    with _open_existing_archive(store) as archive:
        print(f"Moved {_format_run_count(archive.move_runs(ids, to))} to {escape_control_characters(to)}.")


def delete_runs(ids: RunIdsArgument, yes: YesOption = False, store: StoreOption = None) -> None:
    """Delete runs. Results are then as if they had never been ingested.

    Example: rungraph delete-runs 3f2a9c1d
    """
    with _open_existing_archive(store) as archive:
        _confirm_deletion(f"Delete {_format_run_count(len(set(ids)))}?", yes)
        print(f"Deleted {_format_run_count(archive.delete_runs(ids))}.")


def prune_runs(
    older_than: Annotated[int, typer.Option(metavar="DAYS", min=0, max=36_500, help="Delete runs older than this.")],
    stack: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only in these stacks.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    yes: YesOption = False,
    store: StoreOption = None,
) -> None:
    """Delete old runs, except undated ones and those that decide what is current.

    Example: rungraph prune --older-than 365 --dry-run
    """
    cutoff = datetime.now(UTC) - timedelta(days=older_than)
    with _open_existing_archive(store) as archive:
        run_count = archive.prune(cutoff, stack, dry_run=True)
        if dry_run or not run_count:
            print(f"{_format_run_count(run_count)} to delete.")
            return
        _confirm_deletion(f"Delete {_format_run_count(run_count)}?", yes)
        print(f"Deleted {_format_run_count(archive.prune(cutoff, stack))}.")


def _open_existing_archive(store: str | None) -> Archive:
    return open_for_writing(resolve_store_location(store), create=False)


def _confirm_deletion(prompt: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise InvalidInput("deleting cannot be undone; add --yes to go ahead")
    typer.confirm(prompt, abort=True)


def _format_run_count(count: int) -> str:
    return format_count(count, "run")
