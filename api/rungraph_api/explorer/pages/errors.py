"""Error pages for browsers, in place of the problem JSON that other clients receive."""

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rungraph_api.errors import PROBLEM_MEDIA_TYPE, ProblemDetails
from rungraph_api.explorer.context import PageContext
from rungraph_api.service import ArchiveService


class ErrorPageMiddleware:
    def __init__(self, app: ASGIApp, service: ArchiveService) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _is_browser_request(scope):
            await self._app(scope, receive, send)
            return
        problem_headers: dict[bytes, bytes] = {}

        async def send_as_page(message: Message) -> None:
            if dict(message.get("headers", ())).get(b"content-type") == PROBLEM_MEDIA_TYPE.encode():
                problem_headers.update(message["headers"])
            elif problem_headers:
                problem = ProblemDetails.model_validate_json(message["body"])
                response = PageContext(Request(scope), self._service).render_error(problem)
                response.raw_headers = list((problem_headers | dict(response.raw_headers)).items())
                await response(scope, receive, send)
            else:
                await send(message)

        await self._app(scope, receive, send_as_page)


def _is_browser_request(scope: Scope) -> bool:
    if scope["type"] != "http" or scope["path"].startswith("/v1/"):
        return False
    return "text/html" in Request(scope).headers.get("accept", "")
