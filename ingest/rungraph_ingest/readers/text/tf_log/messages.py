"""The patterns of TF_LOG messages. When a Terraform release changes a message's text, update this table."""

import re
from dataclasses import dataclass

from rungraph_schema.addresses import INSTANCE_ADDRESS, QUOTED_STRING


@dataclass(frozen=True, eq=False)
class MessagePattern:
    """The keywords and regular expression that identify one kind of TF_LOG message."""

    keywords: tuple[str, ...]
    """Literal text that a raw line contains regardless of wrapping, color or escaping."""
    pattern: re.Pattern[str]
    """Matched at the start of the text, after the envelope."""
    proves_run: bool
    """Only Terraform logs this message, so it starts a run even if the log's banner is missing."""


ALL_MESSAGES: list[MessagePattern] = []


def _register_message(keywords: str, pattern: str, *, proves_run: bool = True) -> MessagePattern:
    """Add a message with the `|`-separated `keywords` to `ALL_MESSAGES`, and return it."""
    ALL_MESSAGES.append(MessagePattern(tuple(keywords.split("|")), re.compile(pattern), proves_run))
    return ALL_MESSAGES[-1]


_TOOL = r"(?P<tool>Terraform|OpenTofu)"
_VERSION = r"v?(?P<version>\d{1,4}\.\d{1,4}\.\d{1,4})(?:[- ](?P<stage>(?:dev|alpha|beta|rc|pre)[\w.-]{0,40}))?"
_DEPOSED = r"(?: (?:deposed object )?(?P<deposed>[0-9a-f]{8}))?"

# The run
BANNER = _register_message("Terraform version: |OpenTofu version: ", rf"{_TOOL} version: {_VERSION}(?:$|[ +])")
ARGUMENTS = _register_message(
    "CLI args: |CLI command args: ", r"CLI (?P<effective>command )?args: \[\]string\{(?P<words>.*)"
)
EXTRA_ARGUMENTS = _register_message("TF_CLI_ARGS", rf"TF_CLI_ARGS\w*+ value: (?P<words>{QUOTED_STRING})")
WORKSPACE = _register_message(
    "ing state manager for work", rf"[\w/]++: requesting state manager for workspace ({QUOTED_STRING})"
)
LOCAL_WORKSPACE = _register_message(
    "l: state manager for work", rf"backend/local: state manager for workspace ({QUOTED_STRING})", proves_run=False
)
OPERATION = _register_message(
    "starting Plan operation|starting Apply operation",
    r"(?P<backend>backend/\w++|cloud): starting (?P<name>\w++)",
)
PLAN_COMPLETED = _register_message("plan operation completed", r"backend/local: plan operation completed")
INTERRUPT = _register_message("Stop called", r"(?:terraform|tofu): Stop called")
EXIT = _register_message("waiting for all plugin", r"(?:plugin: )?waiting for all plugin processes", proves_run=False)
PLUGIN_STARTED = _register_message(
    "starting plugin",
    r"(?:plugin|provider): starting plugin: (?:path=)?(?P<path>.*?terraform-provider-[^\s\"]++)",
)
PLUGIN_EXITED = _register_message(
    "plugin process exited",
    r"(?:plugin|provider): plugin process exited: (?:path=|plugin=)?"
    r"(?P<path>.*?terraform-provider-[^\s\"]++)",
    proves_run=False,
)
PLUGIN_TIME = _register_message(
    "mTLS: timestamp=", r"provider\.\S++ .*?mTLS: timestamp=\"?([\w:.+-]++)", proves_run=False
)

# Graphs and walks
BUILD = _register_message(
    "building graph: |Building and walking |building apply graph",
    r"(?:(?:terraform|tofu): building graph: GraphType|Building and walking |building (?=apply))(?P<graph>.*)",
)
REDUCTION = _register_message(
    ".TransitiveReductionTransformer", r"(?:Graph after step|Executing graph transform) \*\w++\.TransitiveRed"
)
WALK = _register_message("Starting graph walk: ", r"Starting graph walk: walk(?P<walk>\w++)$")
LAST_VERTEX = _register_message(
    "nodeCloseModule)|fixup)",
    r'vertex (?:"root": starting visit \(\*|"meta\.count-boundary [^"]++": visit complete$'
    r"|'root\.meta\.count-boundary [^']++': walking)",
)
REFERENCES = _register_message(
    " references: ", rf"ReferenceTransformer: (?:(?P<name>{QUOTED_STRING}) references: (?:\[(.*)\]|([^\[].*))$)?"
)
WALK_DEPENDENCY = _register_message(", got dep: ", r'vertex "?(?P<name>[^",]++)"?, got dep: "?(?P<other>[^"]++)"?$')
NEEDS_PROVIDER = _register_message(
    ") needs ",
    rf"ProviderTransformer: (?P<name>{QUOTED_STRING}) \(\*?(?P<package>\w++)\.\w++\) needs (?:exactly )?(.*)",
)
USES_PROVIDER = _register_message(" using provider ", r"resource (?P<name>\S++(?: \([^()]*+\))?) using provider (.*)")
PROVIDER_DUMP = _register_message("step *terraform.ProviderTransformer", r"Graph after step ")
TARGETED = _register_message("filtered by targeting", rf"Removing (?P<name>{QUOTED_STRING}), filtered by targeting")
INVALID_GRAPH = _register_message("Graph validation failed", r"Graph validation failed")

# Changes
RECORDED = _register_message(
    ": recorded ",
    rf"(?:writeChange|EvalWriteDiff): recorded (?P<action>\w++) change for (?P<address>{INSTANCE_ADDRESS}){_DEPOSED}$",
)
TO_APPLY = _register_message(
    "DiffTransformer: found ",
    rf"DiffTransformer: found (?P<action>\w++) change for (?P<address>{INSTANCE_ADDRESS}){_DEPOSED}$",
)
CHANGE_LIST = _register_message(
    ".DiffTransformer|DiffTransformer starting|DiffTransformer complete",
    r"(?:Executing graph transform \*\w++\.DiffTransformer$|DiffTransformer (?P<mark>starting|complete))",
    proves_run=False,
)
UNREADABLE_CHANGE = _register_message(
    "Change: recorded |Diff: recorded |DiffTransformer: found ",
    rf"\w++: (?:recorded|found) (?!\w++ change for {INSTANCE_ADDRESS}{_DEPOSED}$)",
)
NOTHING_PLANNED = _register_message("no planned changes, ", r"no planned changes, skipping apply graph check")
MOVED = _register_message(
    " has moved to ",
    rf"refactoring\.ApplyMoves: (?:resource (?P<instance>instance )?)?(?P<old>{INSTANCE_ADDRESS})"
    rf" has moved to (?P<address>{INSTANCE_ADDRESS})$",
)
OUTPUT_CHANGE = _register_message(
    " change for output.",
    r"\w++: Saving (?P<action>\w++) change for (?P<address>output\.\S++) in changeset$",
    proves_run=False,
)
TRIGGERED = _register_message(
    "ReplaceTriggeredBy forcing",
    rf"ReplaceTriggeredBy forcing replacement of (?P<address>{INSTANCE_ADDRESS}) due to ",
    proves_run=False,
)
IMPORTED = _register_message("produced instance object", rf"\w++: import (?P<address>{INSTANCE_ADDRESS}) ")
DIFF_DUMP = _register_message("step *terraform.DiffTransformer", r"Graph after step ")
HAS_STATE = _register_message(
    "Attaching resource state to |Resource state not fou",
    rf"(?:(?P<found>Attaching resource state to)|Resource state not fou\w++ for) (?P<name>{QUOTED_STRING})",
)
APPLYING = _register_message(
    ": applying the planned ", rf"(?P<address>{INSTANCE_ADDRESS}): applying the planned (?P<action>\w++) change"
)
EXECUTING = _register_message(": executing Apply", r"apply: (?P<name>.*): executing Apply")
VISITED = _register_message('": visit complete', rf"vertex (?P<name>{QUOTED_STRING}): visit complete")
ENTERED = _register_message(
    "walkApply] Entering|walkDestroy] Entering", r"\[walk\w++\] Entering eval tree: (?P<name>.*)"
)
EXITED = _register_message("] Exiting eval tree: ", r"\[walk\w++\] Exiting eval tree: (?P<name>.*)")

# Failures
VERTEX_ERROR = _register_message('" error: ', rf"vertex (?P<name>{QUOTED_STRING}) error: (?P<text>.*)")
SUBGRAPH_ERROR = _register_message(
    "subgraph encountered errors",
    rf"vertex (?P<name>{QUOTED_STRING}): dynamic subgraph encountered errors:? ?(?P<text>.*)",
)
EVAL_ERROR = _register_message(
    ", err: ", r"(?:(?P<path>\S+): )?eval: \*terraform\.Eval(?P<step>\w++), err: (?P<text>.*)"
)
APPLY_ERROR = _register_message(
    ": apply errored", rf"(?P<address>{INSTANCE_ADDRESS}): apply errored[^:]*+: ?(?P<text>.*)"
)
TAINTED = _register_message(
    "an error during creation|, so aborting",
    rf"(?:\w++: |Errors while provisioning )(?P<address>{INSTANCE_ADDRESS})"
    rf" (?:encountered an|with {QUOTED_STRING}, so abort)",
)
SKIPPED = _register_message(
    "dag/walk: upstream ", rf"dag/walk: upstream (?:errored, not walking|of) (?P<name>{QUOTED_STRING})"
)
PLAN_FAILED = _register_message("Planning encountered errors", r"Planning encountered errors")
PLUGIN_PANIC = _register_message(
    "panic: |fatal error: ",
    r"(?P<logger>(?:plugin[.:] ?|provider\.|provisioner\.)?(?P<binary>terraform[^\s:]*+): )"
    r"(?:(?P<builtin>[\w-]+)-provider \(internal\) )?(?:panic|fatal error): (?P<text>.*)",
)
VERTEX_PANIC = _register_message('" panicked', rf"vertex (?P<name>{QUOTED_STRING}) panicked")


# States
def _register_state_message(keywords: str, pattern: str) -> MessagePattern:
    return _register_message(keywords, pattern, proves_run=False)


_STATE_FILE = r"statemgr\.Filesystem: "
REMOTE_STATE_BACKEND = _register_state_message(
    "Initializing remote state backend", r"Initializing remote state backend: (?P<type>\w++)"
)
REMOTE_STATE_READ = _register_state_message(
    "is complete, so reading from",
    r"(?:readDataSource|EvalReadData): (?=(?:module\..*?\.)?data\.terraform_remote_state\.)"
    rf"(?P<address>{INSTANCE_ADDRESS}) configuration is complete",
)
STATE_FILE_OPENED = _register_state_message(
    "reading initial snapshot", rf"{_STATE_FILE}reading initial snapshot from (?P<path>.*)"
)
SNAPSHOT = _register_state_message(
    "read snapshot with lineage", rf'{_STATE_FILE}read snapshot with lineage "(?P<lineage>[^"]{{1,200}})" serial '
)
NO_SNAPSHOT = _register_state_message("read nil snapshot", rf"{_STATE_FILE}read nil snapshot")
SERIAL_RAISED = _register_state_message(
    "so incrementing serial", rf"{_STATE_FILE}state has changed .* to (?P<serial>[0-9]{{1,18}})$"
)
STATE_FILE_WRITTEN = _register_state_message("writing snapshot at", rf"{_STATE_FILE}writing snapshot at (?P<path>.*)")
PERSISTING = _register_state_message(
    "state read serial is|state read lineage is",
    r"(?:states/remote|cloud/state): (?P<refreshed>after refresh, )?state read "
    r"(?:serial is: \d++; serial is: (?P<serial>[0-9]{1,18})|lineage is: [^;]*+; lineage is: (?P<lineage>[\w-]++))$",
)
S3_CALL = _register_state_message(
    "loading remote state|aws.s3.key",
    r"backend-s3: (?:(?P<transfer>Down|Up)loading remote state|HTTP (?:(?P<sent>Request Sent)|Response Received))",
)
S3_REQUEST_DUMP = _register_state_message(
    "Request s3/GetObject |Request s3/PutObject |Request s3/ListObjects", r"\[aws-sdk-go\] DEBUG: Request s3/"
)
S3_PUT_RESPONSE_DUMP = _register_state_message("DEBUG: Response s3/PutObject ", r"\[aws-sdk-go\] DEBUG: Response s3/")
AZURE_REQUEST_DUMP = _register_state_message("Azure Backend Request", r"Azure Backend Request")
HTTP_REQUEST = _register_state_message(
    "GET http|PUT http|POST http|PATCH http", r"(?P<method>GET|PUT|POST|PATCH) (?P<url>https?://\S++)$"
)
CLOUD_WORKSPACE = _register_state_message(
    "looking up workspace ",
    r"(?:cloud|backend/remote): looking up workspace (?:id )?for (?P<organization>[\w-]++)/(?P<name>[\w.-]++)$",
)
