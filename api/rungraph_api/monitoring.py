"""Health checks, Prometheus metrics, and a log line for each request."""

import time

import structlog
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Histogram, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rungraph_api.service import ArchiveService
from rungraph_schema.errors import RungraphError, StoreError

REQUEST_SECONDS = Histogram("rungraph_request_seconds", "Time to respond to an HTTP request.", ["route", "status"])
RUNS_RECEIVED = Counter("rungraph_runs_received", "Runs sent to this server, by ingest status.", ["verdict"])
MONITORING_PATHS = ("/healthz", "/readyz", "/metrics")


def build_monitoring_routes(service: ArchiveService) -> list[Route]:
    async def check_liveness(request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def check_readiness(request: Request) -> Response:
        try:
            await service.check_store()
        except RungraphError:
            raise
        except Exception as error:  # Any failure means that the server is not ready, so none is a 500.
            raise StoreError(repr(error)) from error
        return await check_liveness(request)

    async def export_metrics(request: Request) -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return [Route("/healthz", check_liveness), Route("/readyz", check_readiness), Route("/metrics", export_metrics)]


class MetricsMiddleware:
    """Times and logs each request by its route. The URL is never recorded: a client may put a token in it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._logger = structlog.get_logger()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.perf_counter()

        async def send_with_metrics(message: Message) -> None:
            await send(message)
            if message["type"] == "http.response.start":
                self._record_request(scope, message["status"], time.perf_counter() - start_time)

        await self._app(scope, receive, send_with_metrics)

    def _record_request(self, scope: Scope, status: int, seconds: float) -> None:
        route = _get_route_path(scope)
        REQUEST_SECONDS.labels(route, status).observe(seconds)
        if status >= 400 or route not in MONITORING_PATHS:
            self._logger.info("request", method=scope["method"], route=route, status=status, seconds=round(seconds, 4))


def _get_route_path(scope: Scope) -> str:
    if "endpoint" not in scope:  # No route matched, or `AccessMiddleware` rejected the request first.
        return "none"
    return str(next(route.path for route in scope["app"].routes if route.endpoint is scope["endpoint"]))
