"""The grammar of node and instance addresses.

A node's address has no instance keys and starts with its module path, as in `module.a.module.b.`. The rest is:

    aws_vpc.eks   data.aws_ami.node   ephemeral.random_password.db   action.aws_lambda_invoke.warm
    var.region    local.name          output.id                      check.health
    provider.aws  provider.aws.west   provider["acme/aws"].west      (only if two sources have the same type)

A module call is two nodes, `module.a (start)` and `module.a (end)`, so that its inputs and outputs stay
independent. Results show both as `module.a`.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from rungraph_schema.enums import RESOURCE_KINDS, NodeKind
from rungraph_schema.keys import hash_cloud_id

MODULE_START = " (start)"
MODULE_END = " (end)"

# Fragments for the regular expressions that find addresses inside other text. None has a capturing group.
QUOTED_STRING = r'"(?:[^"\\]++|\\.)*+"'
INSTANCE_KEY = rf"\[(?:\d++|{QUOTED_STRING})\]"
NAME = r"[^\x00-,./:-@\[-^`{-\xa9\u2000-\u200b\u2010-\u203e\u2500-\u257f\ufffd]++"
"""An HCL name. It may contain combining marks, which `\\w` lacks, so this excludes ASCII punctuation and the Unicode
punctuation and box drawing that logs print beside names."""
MODULE_CALL = rf"module\.{NAME}(?:{INSTANCE_KEY})?+\."
MODULE_PATH = rf"(?:{MODULE_CALL})*+"
LOCAL_ADDRESS = rf"(?:(?:data|ephemeral|action|list)\.(?={NAME}\.[^\W\d]))?+{NAME}\.{NAME}"
INSTANCE_ADDRESS = rf"{MODULE_PATH}{LOCAL_ADDRESS}(?:\.\d++|(?:{INSTANCE_KEY})?+)"
"""An instance as Terraform prints it. Up to 0.11, `a.b[0]` is also `a.b.0`."""

_KEY_OR_SPLAT = re.compile(rf"({INSTANCE_KEY}|\[\*\])")
_MODULE_CALL = re.compile(rf"(module\.[^.\[]++){_KEY_OR_SPLAT.pattern}?\.")
_SOURCED_PROVIDER = re.compile(r'provider\["(?:[^"/]*+/)*+([^"/]++)"\]')
_KIND_BY_PREFIX = {
    "data": NodeKind.DATA,
    "ephemeral": NodeKind.EPHEMERAL,
    "var": NodeKind.VARIABLE,
    "local": NodeKind.LOCAL,
    "output": NodeKind.OUTPUT,
    "module": NodeKind.MODULE,
    "provider": NodeKind.PROVIDER,
    "check": NodeKind.CHECK,
    "action": NodeKind.ACTION,
}
_REMOTE_STATE_TYPES = ("terraform_remote_state", "tfe_outputs")


class Address(NamedTuple):
    """The parts of a node's address. Stores and results contain the text, and `parse_address` returns this."""

    node: str
    """The address without instance keys: `module.a["x"].aws_subnet.eks[0]` gives `module.a.aws_subnet.eks`."""
    module: str
    """The module that declares the node, or "" for the root module."""
    local: str
    """The node's address within that module."""
    kind: NodeKind
    is_resource: bool
    """True for managed, data and ephemeral resources."""
    type: str | None
    """A resource's type, such as `aws_vpc`."""


class InstanceAddress(NamedTuple):
    """An instance's address, split at its keys: `module.a["x"].t.n[0]` has the segments `module.a` and `.t.n`."""

    segments: tuple[str, ...]
    keys: tuple[str, ...]
    """The key after each segment, with its brackets. The last is "" if the address does not end in a key."""

    @property
    def resource(self) -> str:
        """The address without its last key, but with the keys of its modules."""
        return "".join(map(str.__add__, self.segments, (*self.keys[:-1], ""), strict=False))


@lru_cache(maxsize=1 << 16)
def parse_address(text: str) -> Address:
    """Parse the address of a node or of an instance."""
    calls, start = [], 0
    while call := _MODULE_CALL.match(text, start):
        calls.append(call[1])
        start = call.end()
    # The brackets after `provider` contain its source. A resource that is named `provider` has a type first.
    source = _SOURCED_PROVIDER.match(text, start)
    local = source[0] + _KEY_OR_SPLAT.sub("", text[source.end() :]) if source else _KEY_OR_SPLAT.sub("", text[start:])
    parts = local.split(".")
    kind = NodeKind.PROVIDER if source else _KIND_BY_PREFIX.get(parts[0], NodeKind.RESOURCE)
    is_resource = kind in RESOURCE_KINDS
    resource_type = parts[-2] if is_resource and len(parts) > 1 else None
    return Address(".".join([*calls, local]), ".".join(calls), local, kind, is_resource, resource_type)


def parse_instance_address(text: str) -> InstanceAddress:
    parts = _KEY_OR_SPLAT.split(text)
    if len(parts) > 1 and not parts[-1]:
        return InstanceAddress(tuple(parts[:-1:2]), tuple(parts[1::2]))
    return InstanceAddress(tuple(parts[::2]), (*parts[1::2], ""))


def iterate_module_offsets(address: str) -> Iterator[int]:
    """Yield 0, and then the offset after each module call in `address`: 0 and 14 for `module.a["x"].t.n`."""
    offset = 0
    yield offset
    while call := _MODULE_CALL.match(address, offset):
        offset = call.end()
        yield offset


def split_module_path(address: str) -> tuple[str, str]:
    """Split `module.a["x"].t.n[0]` into `module.a["x"].` and `t.n[0]`."""
    *_, offset = iterate_module_offsets(address)
    return address[:offset], address[offset:]


def strip_instance_keys(instance: str) -> str:
    return parse_address(instance).node if "[" in instance else instance


def is_resource(address: str) -> bool:
    return parse_address(address).is_resource


def is_managed(address: str) -> bool:
    """Return whether `address` is a managed resource, as opposed to a data source or an ephemeral resource."""
    return parse_address(address).kind is NodeKind.RESOURCE


def is_module(address: str) -> bool:
    return parse_address(address).kind is NodeKind.MODULE


def is_root_output(address: str) -> bool:
    return address.startswith("output.")


def is_remote_state(address: str) -> bool:
    """Return whether `address` is a data source that reads all root outputs of another stack."""
    return parse_address(address).type in _REMOTE_STATE_TYPES


def find_remote_states(nodes: Iterable[str]) -> list[str]:
    """Return the remote states among `nodes`, without parsing the other addresses."""
    return [node for node in nodes if "data.t" in node and is_remote_state(node)]


def get_provider_name(address: str) -> str:
    """Return the provider type and alias: `module.a.provider.aws.west` gives `aws.west`."""
    return _SOURCED_PROVIDER.sub(r"provider.\1", parse_address(address).local).removeprefix("provider.")


def format_address(node: str) -> str:
    """Return the address that results show for `node`, in which a module call's two nodes are one."""
    return node.removesuffix(MODULE_START).removesuffix(MODULE_END) if node[-1:] == ")" else node


def expand_address(address: str) -> tuple[str, ...]:
    """Return the nodes that `format_address` shows as `address`."""
    if is_module(address) and address[-1] != ")":
        return address + MODULE_START, address + MODULE_END
    return (address,)


def normalize_address(user_input: str) -> str:
    """Return the node address for text that a user typed or pasted from Terraform's output. A cloud id is kept."""
    text = user_input.strip()
    if hash_cloud_id(text):
        return text
    address = re.sub(r" \([^()]*+\)$", "", strip_instance_keys(text))
    address = re.sub(r"\[[^\[\]\"/]++\]", "", address)  # A shell strips the quotes from a["key"].
    address = re.sub(r"\.(?:\d++|\*)$", "", address)  # Up to 0.11, a.b[0] is also written a.b.0.
    parsed = parse_address(address)
    if parsed.module and "." not in parsed.local and "[" not in address:
        return f"{parsed.module}.output.{parsed.local}"  # An expression writes a module's output without `output.`.
    return _SOURCED_PROVIDER.sub(r"provider.\1", address) if address.count("/") > 1 else address


def is_within(address: str, module: str) -> bool:
    """Return whether `address` is a node of the call of `module`, or is declared in it at any depth."""
    return address.startswith((f"{module}.", f"{module} ("))


def contains_node(selection: str, node: str) -> bool:
    """Return whether the address `selection` is `node`, or is a module that contains it."""
    return node == selection or (is_within(node, selection) and is_module(selection))


def is_containment(dependent: str, dependency: str) -> bool:
    """Return whether the edge is an implicit one between a module's contents and its start or end."""
    if dependency.endswith(MODULE_START) and is_within(dependent, format_address(dependency)):
        return True
    return dependent.endswith(MODULE_END) and is_within(dependency, format_address(dependent))
