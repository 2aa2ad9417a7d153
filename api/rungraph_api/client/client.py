"""A client that queries and writes a server's archive through its REST routes."""

import ssl
from dataclasses import fields
from typing import Any, Self

import httpx
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from socksio import SOCKSError

from rungraph_api.client.network import create_ssl_context, select_proxy
from rungraph_archive.queries.base import Query
from rungraph_archive.queries.registry import get_query_name
from rungraph_schema.errors import InvalidInput, RungraphError, StoreError, StoreUnavailable
from rungraph_schema.fields import to_camel_case
from rungraph_schema.ingest_results import IngestResult, UploadResult
from rungraph_schema.observation import Observation


class ArchiveClient:
    def __init__(self, url: str, token: str | None) -> None:
        if not url.startswith(("http://", "https://")) or "@" in url or "?" in url:
            raise InvalidInput("--server takes an http:// or https:// URL, and its token from RUNGRAPH_TOKEN")
        if token and not (token.isascii() and token.strip().isprintable()):
            raise InvalidInput("RUNGRAPH_TOKEN must contain only printable ASCII characters")
        try:
            base_url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise InvalidInput(f"{url} is not a URL: {error}") from None
        self._url = url
        self._proxy = select_proxy(base_url)
        # Loading certificates is slow, so plain HTTP gets an empty context, which trusts none.
        ssl_context = create_ssl_context() if base_url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._http = httpx.Client(
            base_url=base_url,
            headers={"authorization": f"Bearer {token.strip()}"} if token else {},
            timeout=httpx.Timeout(300, connect=5),
            proxy=self._proxy,
            verify=ssl_context,
            trust_env=False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    def execute_query[Result](self, query: Query[Result]) -> Result:
        arguments = _get_non_default_fields(query)
        if run_filter := arguments.pop("filter", None):
            arguments |= _get_non_default_fields(run_filter)
        parameters = {to_camel_case(name): to_jsonable_python(value) for name, value in arguments.items()}
        path = f"v1/{get_query_name(type(query))}"
        result_type: type[Result] = query.get_result_type()
        if "plan" in parameters:
            return self._send_request("POST", path, result_type, json=parameters)
        return self._send_request("GET", path, result_type, params=parameters)

    def add(self, run: Observation, stack: str, *, grouped: bool = True) -> IngestResult:
        """Upload `run` to `stack`, as `Archive.add` stores it locally."""
        if not grouped:
            raise InvalidInput("a server takes only runs with a stack; give --stack or --stack-pattern")
        parameters = {"stack": stack, "placed": True}
        upload = self._send_request("POST", "v1/runs", UploadResult, params=parameters, content=run.model_dump_json())
        return upload.runs[0]

    def _send_request[Result](self, method: str, path: str, result_type: type[Result], **options: Any) -> Result:
        """Return the response body as `result_type`, or raise the `RungraphError` that the server reported."""
        try:
            response = self._http.request(method, path, **options)
            if response.is_success:
                return TypeAdapter(result_type).validate_python(response.json())
            problem = response.json()
            code, detail = problem["code"], problem["detail"]
        except (httpx.HTTPError, SOCKSError) as error:
            cause = str(error) or type(error).__name__
            proxy_suffix = f" through the proxy at {self._proxy.url}" if self._proxy else ""
            raise StoreUnavailable(f"cannot reach the server at {self._url}{proxy_suffix}: {cause}") from None
        except ValidationError:
            raise StoreError(f"the response of {self._url} lacks fields of this release; upgrade the server") from None
        except ValueError, LookupError, TypeError:
            message = f"{self._url} returned a response that is not from rungraph (HTTP {response.status_code})"
            raise StoreUnavailable(message) from None
        if response.status_code in (401, 403):
            raise StoreError(f"the server at {self._url} rejected the request: {detail}; check RUNGRAPH_TOKEN")
        raise _find_error_class(code)(detail, problem.get("suggestions", ()))


def _get_non_default_fields(instance: Any) -> dict[str, Any]:
    """Return the fields of the dataclass `instance` whose values are neither None nor their defaults."""
    values = {}
    for field in fields(instance):
        value = getattr(instance, field.name)
        if value not in (None, field.default):
            values[field.name] = value
    return values


def _find_error_class(code: str) -> type[RungraphError]:
    """Return the most general subclass of `RungraphError` that has `code`, or else `RungraphError`."""
    classes = [RungraphError]
    while classes:
        error_class = classes.pop(0)
        if error_class.code == code:
            return error_class
        classes += error_class.__subclasses__()
    return RungraphError
