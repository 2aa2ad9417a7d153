"""The fields that are read from a state file, and from the output of `show -json` for a state."""

import json

from msgspec import Raw, Struct

from rungraph_ingest.readers.documents.common.decoding import NULL


class ValueJson(Struct):
    """An output or a variable."""

    value: Raw = NULL


class ResourceNameJson(Struct, gc=False, kw_only=True):
    """The fields that form a resource's address. Up to 0.12, the `address` field may lack the module and the key."""

    mode: str = "managed"
    type: str
    name: str

    def format_address(self, module: str = "", key: int | str | None = None) -> str:
        module_prefix = f"{module}." if module else ""
        mode_prefix = "" if self.mode == "managed" else f"{self.mode}."
        key_suffix = "" if key is None else f"[{json.dumps(key, ensure_ascii=False)}]"
        return f"{module_prefix}{mode_prefix}{self.type}.{self.name}{key_suffix}"


class StateFileInstance(Struct, gc=False):
    index_key: int | str | None = None
    deposed: str = ""
    provider: str = ""
    """OpenTofu sets this when the provider configuration has `for_each`."""
    attributes: Raw = NULL
    attributes_flat: Raw = NULL
    dependencies: Raw = NULL
    depends_on: Raw = NULL
    """Early releases of 0.12 list the direct dependencies here, relative to the module."""


class StateFileResource(ResourceNameJson, gc=False):
    module: str = ""
    provider: str = ""
    instances: list[StateFileInstance] | None = None


class StateFile(Struct):
    """A state as a backend stores it."""

    terraform_version: str = ""
    serial: int = 0
    lineage: str = ""
    outputs: dict[str, ValueJson] | None = None
    resources: list[Raw] | None = None


class StateJsonInstance(ResourceNameJson, gc=False):
    index: int | str | None = None
    deposed_key: str = ""
    provider_name: str = ""
    values: Raw = NULL
    depends_on: Raw = NULL


class StateJsonModule(Struct):
    address: str = ""
    resources: list[Raw] = []
    child_modules: list[StateJsonModule] = []


class StateJsonValues(Struct):
    outputs: dict[str, ValueJson] = {}
    root_module: StateJsonModule | None = None


class StateJson(Struct):
    """A state as `show -json` prints it, alone or as the `prior_state` of a plan."""

    terraform_version: str = ""
    values: StateJsonValues | None = None
