"""Origin, authorization and body size checks, which apply to every request before it is routed."""

import asyncio
from ipaddress import ip_address

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rungraph_api.auth import SESSION_COOKIE, Permission
from rungraph_api.errors import RequestTimeout, build_error_response, build_problem_response
from rungraph_api.explorer.pages.login import render_login_page
from rungraph_api.service import ArchiveService
from rungraph_api.settings import Settings
from rungraph_schema.errors import LimitExceeded

HEALTH_CHECK_PATHS = ("/healthz", "/readyz")
READ_ONLY_POST_PATHS = ("/graphql", "/v1/impact", "/sign-out")
API_PATH_PREFIXES = ("/v1", "/metrics", "/openapi.json", "/graphql")
MAX_LOGIN_BODY_BYTES = 64 << 10
SECURITY_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cross-origin-resource-policy", b"same-origin")]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class LimitedBodyReceiver:
    """Wraps an ASGI `receive` with the size limit for the request's path, and with the idle timeout."""

    def __init__(self, receive: Receive, path: str, settings: Settings) -> None:
        self._receive = receive
        self._idle_timeout = settings.max_idle_seconds
        self._received_bytes = 0
        self._has_more_body = True
        if path == "/v1/logs":
            self._limit_name, self._max_bytes = "RUNGRAPH_MAX_UPLOAD_BYTES", settings.max_upload_bytes
        elif path == "/sign-in":
            self._limit_name, self._max_bytes = "the size limit of /sign-in", MAX_LOGIN_BODY_BYTES
        else:
            self._limit_name, self._max_bytes = "RUNGRAPH_MAX_BODY_BYTES", settings.max_body_bytes

    async def __call__(self) -> Message:
        if not self._has_more_body:
            return await self._receive()
        try:
            async with asyncio.timeout(self._idle_timeout):
                message = await self._receive()
        except TimeoutError:
            raise RequestTimeout(
                f"request body was idle for RUNGRAPH_MAX_IDLE_SECONDS ({self._idle_timeout:g} s); send it again"
            ) from None
        self._has_more_body = message.get("more_body", False)
        self._received_bytes += len(message.get("body", b""))
        self.check_size(self._received_bytes)
        return message

    def check_size(self, byte_count: int) -> None:
        if byte_count > self._max_bytes:
            raise LimitExceeded(f"request body exceeds {self._limit_name} ({self._max_bytes:,} bytes)")


class AccessMiddleware:
    """Rejects requests that fail a check, adds security headers, and converts exceptions to problem responses."""

    def __init__(self, app: ASGIApp, service: ArchiveService) -> None:
        self._app = app
        self._authenticator = service.authenticator
        self._settings = service.settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        receiver = LimitedBodyReceiver(receive, scope["path"], self._settings)
        has_started_response = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_started_response
            if message["type"] == "http.response.start":
                has_started_response = True
                message["headers"] = [*message.get("headers", ()), *SECURITY_HEADERS]
            await send(message)

        try:
            request = Request(scope)
            if rejection := self._check_access(request):
                await rejection(scope, receiver, send_with_headers)
            else:
                receiver.check_size(int(request.headers.get("content-length", 0)))
                await self._app(scope, receiver, send_with_headers)
        except Exception as error:
            response = build_error_response(error)
            if isinstance(error, RequestTimeout):
                response.headers["connection"] = "close"
            if not has_started_response:
                await response(scope, receive, send_with_headers)

    def _check_access(self, request: Request) -> Response | None:
        """Return the response that rejects `request`, or None if it is allowed."""
        if request.scope["path"] in HEALTH_CHECK_PATHS:
            return None
        return self._check_origin(request) or self._check_permission(request)

    def _check_origin(self, request: Request) -> Response | None:
        """Return a 403 response if the Host or Origin header of `request` is not allowed.

        Without tokens this is the only protection from other web pages, which cannot forge those headers.
        """
        host = request.headers.get("host", "")
        hostname = host if host.endswith("]") else host.rsplit(":", 1)[0]
        if not self._authenticator.is_enabled and not is_loopback(hostname):
            detail = "a server without tokens accepts only localhost or a loopback address as Host"
            return build_problem_response(403, "FORBIDDEN", detail)
        allowed_origins = (None, f"http://{host}", f"https://{host}", *self._settings.allowed_origins)
        if request.headers.get("origin") not in allowed_origins:
            detail = "requests from other origins are rejected; see RUNGRAPH_ALLOWED_ORIGINS"
            return build_problem_response(403, "FORBIDDEN", detail)
        return None

    def _check_permission(self, request: Request) -> Response | None:
        """Return a 401 or 403 response if the credentials of `request` do not permit its method and path."""
        path = request.scope["path"]
        if not self._authenticator.is_enabled or (request.method, path) == ("POST", "/sign-in"):
            return None
        is_read_only = request.method in ("GET", "HEAD") or path in READ_ONLY_POST_PATHS
        required = Permission.READ if is_read_only else Permission.WRITE
        granted = self._get_permission(request)
        if granted >= required:
            return None
        if granted is Permission.READ:
            return build_problem_response(403, "FORBIDDEN", "this route requires a write token")
        is_page = request.method == "GET" and not path.startswith(API_PATH_PREFIXES)
        if is_page or "text/html" in request.headers.get("accept", ""):
            response = render_login_page(request)
        else:
            detail = "this route requires a valid token, as `Authorization: Bearer TOKEN`"
            response = build_problem_response(401, "UNAUTHORIZED", detail)
        response.headers["www-authenticate"] = "Bearer"
        return response

    def _get_permission(self, request: Request) -> Permission:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._authenticator.get_permission(token.strip())
        if self._authenticator.is_valid_cookie(request.cookies.get(SESSION_COOKIE, "")):
            return Permission.READ
        return Permission.NONE
