"""Parses the names of Terraform's graph vertices into node and instance addresses."""

import re
from enum import Enum, auto
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from rungraph_schema.addresses import (
    INSTANCE_ADDRESS,
    INSTANCE_KEY,
    LOCAL_ADDRESS,
    MODULE_END,
    MODULE_PATH,
    MODULE_START,
    NAME,
    QUOTED_STRING,
    is_resource,
    iterate_module_offsets,
    split_module_path,
    strip_instance_keys,
)
from rungraph_schema.base import MAX_ADDRESS_LENGTH

_KEY = rf"(?:{INSTANCE_KEY})?+"
_PROVIDER = rf'provider(?:\["[\w.:/-]++"\]|\.{NAME})(?:\.{NAME})?+'
_VERTEX = re.compile(
    rf"(?P<address>{MODULE_PATH}(?:(?P<provider>{_PROVIDER})|(?P<module>module\.{NAME})|{LOCAL_ADDRESS}))"
    rf"(?P<key>\.\d++| #\d++|{_KEY})(?P<suffix>(?: ?\((?:[^()\"]++|{QUOTED_STRING})*+\))*+)"
)
_INTERNAL_VERTEX = re.compile(
    rf"root$|\(execute checks\)$|<external ref|{MODULE_PATH}(?:meta\.count-boundary|provisioner\.|plan-destroy$)"
)
_ADDRESS = re.compile(INSTANCE_ADDRESS)
_RESOURCE = re.compile(rf"{MODULE_PATH}{LOCAL_ADDRESS}")
_REMOVAL_SUFFIX = re.compile(r"\((?:destroy|deposed|orphan|forget|tainted|clean up|removed)")
# An unclosed quote consumes the remainder, which would otherwise be searched again from each later quote.
_LIST_ITEM = re.compile(rf'(?:[^ "]++|{QUOTED_STRING})++(?: \([^()]*+\))*+|".*')
_LONG_KEY = re.compile(r'\["(?:[^"\\]|\\.){200,}+"\]')
_MAX_NAME_LENGTH = MAX_ADDRESS_LENGTH - 20
_GO_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(000[0-9a-f]{5})|(.))")


class VertexRole(Enum):
    """Whether a vertex is a configured object, one being removed, or internal to Terraform's graph."""

    CONFIGURED = auto()
    REMOVED = auto()
    """An object being destroyed or forgotten. Its edges are ordering constraints, not references."""
    INTERNAL = auto()


class TerraformVertex(NamedTuple):
    """The node and the instance that a vertex name refers to."""

    node: str
    """A provider's address still contains its source, as in `provider["registry.terraform.io/hashicorp/aws"]`."""
    instance: str
    role: VertexRole
    suffix: str = ""


@lru_cache(maxsize=1 << 16)
def parse_vertex_name(name: str) -> TerraformVertex | None:
    if _INTERNAL_VERTEX.match(name):
        return TerraformVertex("", "", VertexRole.INTERNAL)
    match = _VERTEX.fullmatch(name)
    if match is None:
        return None
    address, provider, module, key, suffix = match.groups()
    node = strip_instance_keys(address)
    if key and not key.startswith("["):  # Up to 0.11, `[0]` is also written `.0` or ` #0`.
        key = f"[{key.lstrip('. #')}]"
    instance = address + key
    role = VertexRole.REMOVED if _REMOVAL_SUFFIX.search(suffix) else VertexRole.CONFIGURED
    if module and suffix in (" (expand)", " (close)"):
        node += MODULE_START if suffix == " (expand)" else MODULE_END
    elif module or "(close)" in suffix:
        role = VertexRole.INTERNAL
    return TerraformVertex(node, node if provider else instance, role, suffix)


def parse_vertex(name: str) -> TerraformVertex | None:
    """Parse the vertex `name`, hashing oversized keys. Return None if it is invalid, as in an interleaved line."""
    if len(name) > _MAX_NAME_LENGTH:
        name = _LONG_KEY.sub(lambda key: f'["[long key {sha256(key[0].encode()).hexdigest()[:12]}]"]', name)
    return parse_vertex_name(name) if len(name) <= _MAX_NAME_LENGTH else None


def parse_resource_instance(name: str) -> str | None:
    """Return the instance address in the vertex `name`, or None if it is not a resource."""
    vertex = parse_vertex(name)
    return vertex.instance if vertex and vertex.role is not VertexRole.INTERNAL and is_resource(vertex.node) else None


def is_address(text: str) -> bool:
    """Return whether `text` is the address of a module, a resource, or an instance of either."""
    return len(text) <= _MAX_NAME_LENGTH and text.isprintable() and _ADDRESS.fullmatch(text) is not None


def list_containers(instance: str) -> list[str]:
    """Return the module instances that contain `instance`, outermost first, and then its resource."""
    containers = [instance[: offset - 1] for offset in iterate_module_offsets(instance) if offset]
    if resource := _RESOURCE.match(instance):
        containers.append(resource[0])
    return containers


def strip_module_path(instance: str) -> str:
    """Return `instance` without its module path, but with its own instance key."""
    return split_module_path(instance)[1]


def split_vertex_names(name_list: str) -> list[str]:
    """Split a space-separated list of vertex names, whose suffixes and keys may also contain spaces."""
    return _LIST_ITEM.findall(name_list)


def unquote_go_string(quoted: str) -> str:
    """Decode a string that Go's `%q` verb quoted."""
    return _GO_ESCAPE.sub(_decode_escape, quoted[1:-1]) if "\\" in quoted else quoted[1:-1]


def _decode_escape(escape: re.Match[str]) -> str:
    if escape[4]:
        return {"n": "\n", "t": "\t", "r": "\r"}.get(escape[4], escape[4])
    code = int(escape[1] or escape[2] or escape[3], 16)
    return "\ufffd" if 0xD800 <= code <= 0xDFFF else chr(code)
