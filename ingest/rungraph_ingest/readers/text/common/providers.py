"""Identifies a provider from the path of its plugin."""

import re

from rungraph_schema.observation import ProviderVersion

_BINARY = re.compile(r"terraform-provider-([a-zA-Z0-9-]{1,100})(?:_v?(\d[a-zA-Z0-9.+-]{0,60}?)(?:_x\d+)?(?:\.exe)?$)?")
_INSTALLED = re.compile(r"/([\w.:-]{1,60}/[\w-]{1,60}/([\w-]{1,60}))/(\d[\w.+-]{0,60})/\w++/[^/]++$")


def parse_plugin_path(path: str) -> ProviderVersion | None:
    """Return the provider name, source and version in a plugin's `path` or file name, or None if it has none."""
    path = re.sub(r"\\+", "/", path[-500:])
    binary = _BINARY.match(path.rpartition("/")[2])
    if installed := _INSTALLED.search(path):
        return ProviderVersion(name=installed[2], source=installed[1], version=installed[3])
    return ProviderVersion(name=binary[1], version=binary[2]) if binary else None
