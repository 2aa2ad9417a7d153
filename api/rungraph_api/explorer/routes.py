"""The explorer's URLs."""

from collections.abc import Callable
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from rungraph_api.errors import ProblemDetails, get_http_status, sanitize_error
from rungraph_api.explorer.context import PageContext
from rungraph_api.explorer.pages.address import render_address_page
from rungraph_api.explorer.pages.lists import (
    list_suggestions,
    render_runs_page,
    render_search_page,
    render_stack_page,
    render_start_page,
)
from rungraph_api.explorer.pages.login import handle_login, handle_logout, redirect_to_start_page
from rungraph_api.explorer.pages.run import render_run_page
from rungraph_api.service import ArchiveService
from rungraph_schema.errors import RungraphError

type PageHandler = Callable[[PageContext], Response]

# Names are passed in the query string: in a path, browsers and proxies would rewrite their slashes and dots.
PAGE_HANDLERS: dict[str, PageHandler] = {
    "/": render_start_page,
    "/search": render_search_page,
    "/suggestions": list_suggestions,
    "/stack": render_stack_page,
    "/address": render_address_page,
    "/runs": render_runs_page,
    "/run": render_run_page,
}


def build_explorer_routes(service: ArchiveService) -> list[BaseRoute]:
    return [
        *(Route(path, partial(_serve_page, service, handler)) for path, handler in PAGE_HANDLERS.items()),
        Route("/sign-in", redirect_to_start_page),
        Route("/sign-in", partial(handle_login, service.authenticator), methods=["POST"]),
        Route("/sign-out", handle_logout, methods=["POST"]),
    ]


async def _serve_page(service: ArchiveService, handler: PageHandler, request: Request) -> Response:
    """Run `handler` on a worker thread, and render any `RungraphError` that it raises as an error page."""
    context = PageContext(request, service)
    try:
        return await service.run_in_thread(partial(handler, context))
    except RungraphError as original_error:
        error = sanitize_error(original_error)
        problem = ProblemDetails(
            title="", status=get_http_status(error), code=error.code, detail=str(error), suggestions=error.suggestions
        )
        return context.render_error(problem)
