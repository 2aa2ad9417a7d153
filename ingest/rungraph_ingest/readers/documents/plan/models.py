"""The fields that are read from plan JSON. All others are ignored."""

from msgspec import Raw, Struct, field

from rungraph_ingest.readers.documents.common.decoding import NULL
from rungraph_ingest.readers.documents.common.state_models import ResourceNameJson, StateJson, ValueJson


class ChangeJson(Struct, gc=False):
    actions: list[str]
    before: Raw = NULL
    after: Raw = NULL
    after_unknown: Raw = NULL
    replace_paths: Raw = NULL
    importing: Raw = NULL


class ResourceChangeJson(ResourceNameJson, gc=False):
    address: str
    change: ChangeJson
    previous_address: str = ""
    deposed: str = ""
    action_reason: str = ""
    provider_name: str = ""


class ProviderBlockJson(Struct):
    name: str = ""
    full_name: str = ""
    alias: str = ""
    module_address: str = ""
    expressions: Raw = NULL


class RepeatableBlockJson(Struct, gc=False, kw_only=True):
    """The fields that a resource block and a module call share."""

    expressions: Raw = NULL
    count_expression: Raw = NULL
    for_each_expression: Raw = NULL
    depends_on: list[str] = []

    @property
    def has_count_or_for_each(self) -> bool:
        return self.count_expression is not NULL or self.for_each_expression is not NULL


class ResourceBlockJson(RepeatableBlockJson, gc=False):
    type: str
    name: str
    mode: str = "managed"
    provider_config_key: str = ""
    provisioners: Raw = NULL


class OutputBlockJson(Struct):
    expression: Raw = NULL
    depends_on: list[str] = []


class VariableBlockJson(Struct):
    sensitive: bool = False


class ModuleJson(Struct):
    resources: list[Raw] = []
    outputs: dict[str, OutputBlockJson] = {}
    variables: dict[str, VariableBlockJson] = {}
    module_calls: dict[str, ModuleCallJson] = {}


class ModuleCallJson(RepeatableBlockJson):
    module: ModuleJson = field(default_factory=ModuleJson)


class ConfigurationJson(Struct):
    provider_config: dict[str, ProviderBlockJson] = {}
    root_module: ModuleJson = field(default_factory=ModuleJson)


class RelevantAttributeJson(Struct):
    resource: str = ""
    attribute: list[str | int | float | None] | None = None


class PlanJson(Struct):
    terraform_version: str = ""
    timestamp: str = ""
    errored: bool | None = None
    complete: bool | None = None
    variables: dict[str, ValueJson] = {}
    planned_values: Raw = NULL
    resource_changes: list[Raw] = []
    resource_drift: list[Raw] = []
    deferred_changes: list[Raw] = []
    output_changes: dict[str, ChangeJson] = {}
    relevant_attributes: list[RelevantAttributeJson] = []
    prior_state: StateJson | None = None
    configuration: ConfigurationJson | None = None

    @property
    def minor_version(self) -> tuple[int, ...]:
        """The first two components of `terraform_version`, such as (1, 8)."""
        return tuple(int(part) for part in self.terraform_version.split(".")[:2] if part.isdecimal())
