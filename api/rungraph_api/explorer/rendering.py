"""Template rendering, under a content security policy that allows only the inline stylesheet and script."""

import shlex
from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from rungraph_schema.addresses import split_module_path, strip_instance_keys
from rungraph_schema.plurals import format_count


def _read_static_file(name: str) -> Markup:
    return Markup((files(__package__) / "static" / name).read_text("utf-8"))


def _compute_csp_hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


# These are inlined, so that a page is one request and the login form needs no unauthenticated route.
STYLE = _read_static_file("style.css")
SCRIPT = _read_static_file("script.js")
PAGE_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; style-src {_compute_csp_hash(STYLE)}; script-src {_compute_csp_hash(SCRIPT)}; "
        "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def build_url(path: str, /, **parameters: object) -> str:
    """Return `path` with a query string of those `parameters` that are not empty."""
    query_string = urlencode({name: value for name, value in parameters.items() if value}, doseq=True)
    return f"{path}?{query_string}" if query_string else path


def format_timestamp(timestamp: datetime | None) -> str:
    return timestamp.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S") if timestamp else "undated"


def format_duration(seconds: float, has_whole_seconds: bool = False) -> str:
    """Return `seconds` in readable units. With `has_whole_seconds`, 0 means less than one second."""
    if has_whole_seconds and not seconds:
        return "under 1 s"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.3g} s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {remaining_seconds} s"
    return f"{minutes // 60} h {minutes % 60} min"


_environment = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_environment.globals.update(build_url=build_url, style=STYLE, script=SCRIPT)
_environment.filters.update(
    format_count=format_count,
    format_duration=format_duration,
    format_timestamp=format_timestamp,
    quote_for_shell=shlex.quote,
    split_module_path=split_module_path,
    strip_instance_keys=strip_instance_keys,
)


def render_template(template: str, status: int = 200, /, **variables: object) -> Response:
    return HTMLResponse(_environment.get_template(template).render(variables), status, PAGE_HEADERS)
