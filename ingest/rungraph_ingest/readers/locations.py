"""Formats a state's location as canonical text, so that a producer and its consumers derive the same key.

The text contains no credentials. Its key is `hash_key(KeyKind.LOCATION, text)`.
"""

import posixpath
import re
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

DEFAULT_WORKSPACE = "default"
DEFAULT_PORTS = frozendict(http=80, https=443)
SETTINGS_WITH_DEFAULTS = ("path", "prefix", "workspace_dir", "workspace_key_prefix", "schema_name")

type BackendConfig = Mapping[str, object]


def format_s3_location(bucket: str, key: str) -> str:
    """Return the location of the S3 object `key`, which includes any workspace prefix and is not percent-encoded."""
    return f"s3://{bucket}/{key.lstrip('/')}"


def format_azure_location(account: str, container: str, blob: str) -> str:
    return f"azurerm://{account.lower()}/{container}/{blob}"


def format_cloud_location(organization: str, workspace: str) -> str:
    """Return the location for a `cloud` block, the `remote` backend or `tfe_outputs`.

    It omits the host, which no log shows, and is case-insensitive.
    """
    return f"cloud://{organization}/{workspace}".lower()


def format_http_location(url: str) -> str | None:
    """Return `url` without its credentials, query and default port, or None if it is not an HTTP URL."""
    # A password may contain a slash, which would make the rest of it look like the path.
    stripped_url = re.sub(r"(?<=://)[^/:@\[]*:(?!\d+/)[^/@]*/.*@", "", url.strip(), count=1)
    try:
        parts = urlsplit(stripped_url)
        port = "" if parts.port in (None, DEFAULT_PORTS.get(parts.scheme)) else f":{parts.port}"
    except ValueError:
        return None
    if parts.scheme not in DEFAULT_PORTS or not parts.hostname:
        return None
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"{parts.scheme}://{host}{port}{unquote(parts.path).rstrip('/')}"


def format_backend_location(backend: str, config: BackendConfig, workspace: str | None = None) -> str | None:
    """Return the state's location, or None if `backend` is local or unknown, or `config` lacks a required setting."""
    workspace = workspace or DEFAULT_WORKSPACE
    path = format_backend_path(backend, config, workspace)
    match backend:
        case "s3" if path and (bucket := _get_string(config, "bucket")):
            return format_s3_location(bucket, path)
        case "gcs" if path and (bucket := _get_string(config, "bucket")):
            return f"gs://{bucket}/{path}"
        case "azurerm" if path:
            account, container = _get_string(config, "storage_account_name"), _get_string(config, "container_name")
            return format_azure_location(account, container, path) if account and container else None
        case "consul" if path:
            return f"consul://{path}"
        case "http":
            return format_http_location(_get_string(config, "address"))
        case "pg" if database := _parse_database_name(_get_string(config, "conn_str")):
            return f"pg://{database}/{_get_string(config, 'schema_name') or 'terraform_remote_state'}/{workspace}"
        case "remote" | "cloud":
            organization, name = _get_string(config, "organization"), _get_cloud_workspace(config, workspace)
            return format_cloud_location(organization, name) if organization and name else None
    return None


def format_backend_path(backend: str, config: BackendConfig, workspace: str | None = None) -> str | None:
    """Return the file path or object key of the state of `workspace`, or None if `backend` has neither."""
    workspace = workspace or DEFAULT_WORKSPACE
    is_named_workspace = workspace != DEFAULT_WORKSPACE
    key, path = _get_string(config, "key"), _get_string(config, "path")
    match backend:
        case "local" if is_named_workspace:
            return f"{_get_string(config, 'workspace_dir') or 'terraform.tfstate.d'}/{workspace}/terraform.tfstate"
        case "local":
            return path or "terraform.tfstate"
        case "s3" if key and is_named_workspace:
            prefix = config.get("workspace_key_prefix")
            return posixpath.normpath(f"{prefix if isinstance(prefix, str) else 'env:'}/{workspace}/{key}").lstrip("/")
        case "s3" if key:
            return key
        case "gcs":
            return posixpath.normpath(f"{_get_string(config, 'prefix')}/{workspace}.tfstate").lstrip("/")
        case "azurerm" if key:
            return f"{key}env:{workspace}" if is_named_workspace else key
        case "consul" if path:
            return f"{path}-env:{workspace}" if is_named_workspace else path
    return None


def _get_string(config: BackendConfig, name: str) -> str:
    value = config.get(name)
    return value if isinstance(value, str) else ""


def _get_cloud_workspace(config: BackendConfig, workspace: str) -> str:
    # A block is a one-element list in a backend's saved settings, and an object in a data source's.
    workspaces = config.get("workspaces")
    block = workspaces[0] if isinstance(workspaces, list) and workspaces else workspaces
    settings = block if isinstance(block, Mapping) else {}
    if name := _get_string(settings, "name"):
        return name
    return "" if workspace == DEFAULT_WORKSPACE else _get_string(settings, "prefix") + workspace


def _parse_database_name(connection: str) -> str | None:
    """Return only the database name from `connection`, a URL or `keyword=value` pairs that may contain a password."""
    if "://" in connection:
        host_and_path = connection.partition("://")[2].rpartition("@")[2]
        match = re.fullmatch(r"[^/@]*/([\w.-]+)(?:\?.*)?", host_and_path)
        return match[1] if match else None
    pairs = dict(re.findall(r"(\w+)\s*=\s*('(?:[^'\\]|\\.)*'|\S*)", connection))
    return pairs.get("dbname", "").strip("'") or None
