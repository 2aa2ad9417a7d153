"""The login form, which exchanges a token for a read-only session cookie."""

import re
from urllib.parse import parse_qsl, quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from rungraph_api.auth import SESSION_COOKIE, SESSION_LIFETIME_SECONDS, Authenticator
from rungraph_api.explorer.rendering import render_template

# Browsers read a backslash as a slash and drop tabs and newlines, so `/\host` and `/<tab>/host` are external too.
LOCAL_URL = re.compile(r"/(?![/\\])[!-~]*")


def render_login_page(request: Request) -> Response:
    """Render the login form, which afterwards redirects to the URL of `request` if that is a GET."""
    path = quote(request.scope["path"])
    query_string = request.scope["query_string"].decode("latin-1")
    requested_url = f"{path}?{query_string}" if query_string else path
    return _render_form(requested_url if request.method == "GET" else "/", is_token_invalid=False)


async def handle_login(authenticator: Authenticator, request: Request) -> Response:
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    next_url = form["next"] if LOCAL_URL.fullmatch(form.get("next", "")) else "/"
    cookie = authenticator.create_session_cookie(form.get("token", "").strip())
    if not cookie:
        return _render_form(next_url, is_token_invalid=True)
    response = RedirectResponse(next_url, 303)
    # Behind a proxy that terminates TLS, only the Origin header has the browser's scheme.
    is_https = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    # SameSite is lax, so that a link from another site, such as a chat, sends the cookie.
    response.set_cookie(
        SESSION_COOKIE, cookie, SESSION_LIFETIME_SECONDS, secure=is_https, httponly=True, samesite="lax"
    )
    return response


async def redirect_to_start_page(request: Request) -> Response:
    """Handle `GET /sign-in`. Only authenticated requests reach it, since `AccessMiddleware` shows others the form."""
    return RedirectResponse("/", 303)


async def handle_logout(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(SESSION_COOKIE, httponly=True)
    return response


def _render_form(next_url: str, *, is_token_invalid: bool) -> Response:
    response = render_template("login.html", 401, next_url=next_url, is_token_invalid=is_token_invalid)
    response.headers["www-authenticate"] = "Bearer"
    return response
