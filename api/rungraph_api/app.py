"""The ASGI application, and the server that runs it."""

import socket
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from rungraph_api.explorer.pages.errors import ErrorPageMiddleware
from rungraph_api.explorer.routes import build_explorer_routes
from rungraph_api.graphql.endpoint import build_graphql_route
from rungraph_api.middleware import AccessMiddleware, is_loopback
from rungraph_api.monitoring import MetricsMiddleware, build_monitoring_routes
from rungraph_api.rest.openapi import finalize_openapi
from rungraph_api.rest.routes import add_error_handlers, add_query_routes
from rungraph_api.rest.uploads import add_upload_routes
from rungraph_api.service import ArchiveService
from rungraph_api.settings import Settings
from rungraph_archive.archive import Archive
from rungraph_schema.errors import InvalidInput


def create_app(archive: Archive, settings: Settings) -> FastAPI:
    service = ArchiveService(archive, settings)
    app = FastAPI(
        title="rungraph",
        summary="Ask years of Terraform and OpenTofu logs what depends on what, and what broke.",
        version=version("rungraph"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        routes=[build_graphql_route(service), *build_monitoring_routes(service), *build_explorer_routes(service)],
        middleware=_build_middleware(service),
    )
    add_query_routes(app, service)
    add_upload_routes(app, service)
    add_error_handlers(app)
    finalize_openapi(app)
    return app


def _build_middleware(service: ArchiveService) -> list[Middleware]:
    """Return the middleware stack, outermost first."""
    middleware = [Middleware(MetricsMiddleware)]
    if origins := service.settings.allowed_origins:
        cors = Middleware(CORSMiddleware, origins, allow_methods=["GET", "POST"], allow_headers=["authorization"])
        middleware.append(cors)
    middleware.append(Middleware(ErrorPageMiddleware, service=service))
    middleware.append(Middleware(AccessMiddleware, service=service))
    return middleware


def open_listener(host: str, port: int, settings: Settings) -> socket.socket:
    """Bind a listening socket. Raise `InvalidInput` if `host` is not loopback and `settings` has no tokens."""
    if not is_loopback(host) and not (settings.read_tokens or settings.write_tokens):
        raise InvalidInput(f"{host} is not a loopback address, so set RUNGRAPH_READ_TOKENS or RUNGRAPH_WRITE_TOKENS")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InvalidInput(f"cannot listen on {host} port {port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(app: FastAPI, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app, log_config=None, access_log=False, server_header=False, ws="none", timeout_graceful_shutdown=30
    )
    uvicorn.Server(config).run([listener])
