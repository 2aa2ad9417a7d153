"""The `serve` command."""

from typing import Annotated

import typer

from rungraph_api.app import create_app, open_listener, run_server
from rungraph_api.settings import load_settings
from rungraph_cli.commands.store_options import StoreOption, resolve_store_location
from rungraph_cli.commands.write_access import open_for_writing
from rungraph_ingest.telemetry import configure_logging


def serve_archive(
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs tokens.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 picks a free one.")] = 8000,
    store: StoreOption = None,
) -> None:
    """Serve the explorer at /, GraphQL at /graphql and REST under /v1.

    Example: rungraph serve --port 8000
    """
    settings = load_settings()
    with (
        open_listener(host, port, settings) as listener,
        open_for_writing(resolve_store_location(store), index_bytes=settings.max_index_bytes) as archive,
    ):
        configure_logging()
        app = create_app(archive, settings)
        url_host = f"[{host}]" if ":" in host else host
        url = f"http://{url_host}:{listener.getsockname()[1]}"
        print(f"Serving {url}/ with GraphQL at {url}/graphql", flush=True)
        run_server(app, listener)
