"""The options that select an archive: a store, or a server."""

import os
from typing import Annotated

import typer
from platformdirs import user_data_path

from rungraph_archive.reader import ArchiveReader
from rungraph_archive.stores import open_store
from rungraph_schema.errors import InvalidInput
lazy from rungraph_api.client.client import ArchiveClient
lazy from rungraph_cli.commands.write_access import open_for_writing

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="PATH|URL",
        help="A file or a neo4j:// URL, as in RUNGRAPH_STORE.",
        rich_help_panel="Archive",
    ),
]
ServerOption = Annotated[
    str | None,
    typer.Option(
        "--server",
        metavar="URL",
        help="A server instead, as in RUNGRAPH_SERVER.",
        rich_help_panel="Archive",
    ),
]


def resolve_store_location(store: str | None) -> str:
    if location := store or os.environ.get("RUNGRAPH_STORE"):
        return location
    return str(user_data_path("rungraph") / "archive.db")


def create_client(store: str | None, server: str | None) -> ArchiveClient | None:
    """Return a client if the options or the environment select a server, and None if they select a store.

    An option takes precedence over the environment, in which RUNGRAPH_SERVER takes precedence over RUNGRAPH_STORE.
    """
    if store and server:
        raise InvalidInput("give --store or --server, not both")
    if not store and (url := server or os.environ.get("RUNGRAPH_SERVER")):
        return ArchiveClient(url, os.environ.get("RUNGRAPH_TOKEN"))
    return None


def open_for_reading(store: str | None, server: str | None, *, create: bool = False) -> ArchiveReader | ArchiveClient:
    """Open the selected archive. A store is opened for writing only if it must first finish a reindex."""
    if client := create_client(store, server):
        return client
    reader = ArchiveReader(open_store(resolve_store_location(store), create=create))
    if not reader.has_pending_reindex():
        return reader
    reader.store.close()
    return open_for_writing(resolve_store_location(store), create=False)
