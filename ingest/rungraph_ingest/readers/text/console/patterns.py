"""The patterns of console lines. When a Terraform release changes a line's text, update this table."""

import re

from rungraph_ingest.readers.lines import BOX_BORDER
from rungraph_ingest.readers.text.common.events import MarkerType
from rungraph_schema.addresses import INSTANCE_ADDRESS

KEYWORDS: list[str] = []
"""Literal text that a raw line contains regardless of wrapping, color or escaping."""

TARGETING_WARNINGS = ("Resource targeting is in effect", "Applied changes may be incomplete")


def _register_pattern(keywords: str, pattern: str) -> re.Pattern[str]:
    """Add the `|`-separated `keywords` to `KEYWORDS`, and return `pattern` compiled."""
    KEYWORDS.extend(keywords.split("|"))
    return re.compile(pattern)


_TOOL = r"(?P<tool>Terraform|OpenTofu)"
# CDK for Terraform adds the construct's path. A provisioner's name, in the same position, marks its output.
_CONSTRUCT = r"(?: \((?!deposed|[0-9a-f]{8}\)|\w++-exec\)|file\)|chef\))[^()]*+\))?"
_OBJECT = (
    rf"(?P<address>{INSTANCE_ADDRESS}){_CONSTRUCT}"
    r"(?P<old> \((?:(?:deposed object )?(?P<deposed>[0-9a-f]{8})|deposed[^()]*+)\)|\.deposed(?:\.\d++)?)?"
)
_ID = r"(?: (?:\[\w++=|\(ID: )(?P<id>.*)[\])]$)?"

PROGRESS = _register_pattern(
    ": Refreshing state...|: Reading...|: Read complete|: Creating...|: Modifying...|: Destroying..."
    "|: Creation complete|: Modifications complete|: Destruction complete",
    rf"{_OBJECT}: (?P<action>Refresh|Read|Creat|Modif|Destr)[a-z]*+"
    rf"(?:(?: state)?\.\.\.|(?P<done> complete)(?: after (?P<duration>[\dhms.]{{1,20}}+))?){_ID}",
)
PROVISIONER_OUTPUT = _register_pattern("-exec): ", rf"{INSTANCE_ADDRESS}:? \(\w++-exec\): *+(?P<text>.*)")
ENTRY = _register_pattern(
    " will be created| will be updated| will be destroyed| will be replaced| will be read| will be imported"
    "| will be removed| must be replaced| has moved to | will no longer be | has changed| has been changed"
    "| has been deleted|(moved from |(imported from ",
    rf"# {_OBJECT} (?P<words>(?:is tainted, so (?:it )?)?(?:will|must|will no longer) be (?P<action>\w++)"
    rf"|has moved to (?P<new>{INSTANCE_ADDRESS}){_CONSTRUCT}$|has (?:been )?(?P<drift>changed|deleted)$)",
)
LEGACY_ENTRY = re.compile(
    rf"(?P<action>[-+~]|-/\+|\+/-|<=) (?P<address>{INSTANCE_ADDRESS})(?P<notes>(?: \([\w ]++\))*+)$"
)
"""Up to 0.11 an entry is only a symbol and an address, so it has no keyword."""
OUTPUTS_HEADER = _register_pattern("Changes to Outputs:", r"Changes to Outputs:$")
PLAN_SUMMARY = _register_pattern(
    " to add, |No changes.",
    r"Plan: (?:\d++ to import, )?(?P<add>\d{1,9}) to add, (?P<change>\d{1,9}) to change, "
    r"(?P<destroy>\d{1,9}) to destroy"
    r"|No changes\. (?:Your infrastructure(?P<refreshed> still)?|Infrastructure is up|(?P<destroyed>No objects need))",
)
APPLY_SUMMARY = _register_pattern(
    "Apply complete!|Destroy complete!",
    r"(?P<command>Apply|Destroy) complete! Resources: (?:\d++ imported, )?"
    r"(?:(?P<add>\d{1,9}) added, (?P<change>\d{1,9}) changed, )?(?P<destroy>\d{1,9}) destroyed",
)
STATE_EDIT = _register_pattern(
    'Move "|Move \\"|Removed ',
    rf'Move "(?P<old>.{{1,4000}}?)" to "(?P<new>.{{1,4000}})"$|Removed (?P<address>{INSTANCE_ADDRESS})$',
)
STATE_SAVED = _register_pattern(
    "Successfully moved |Successfully removed ",
    r"Successfully (?:moved|removed) [1-9]\d*+ (?:object|resource instance)\(s\)",
)
CODE_FENCE = _register_pattern("```", r"```")
BOT_COMMENT = _register_pattern(
    "Ran Plan for|Ran Apply for|Show Output|Show Plan|dir: `",
    r"Ran (?P<command>Plan|Apply) for |(?:<details>)?<summary>Show (?:Output|Plan)|### \d++\. (?:project|dir): ",
)
"""The text that a bot such as Atlantis adds around the output that it posts on a pull request."""
PROJECT = re.compile(r"dir: `(?P<directory>[^`]++)` workspace: `(?P<workspace>[^`]{1,200}+)`")

MARKERS = {
    MarkerType.INITIALIZING: _register_pattern(
        "Initializing the backend...|Initializing modules...", r"Initializing (?:the backend|modules)\.\.\.$"
    ),
    MarkerType.LOCKING: _register_pattern("Acquiring state lock.", r"Acquiring state lock\. This may take"),
    MarkerType.PLAN_HEADER: _register_pattern(
        " the following actions|execution plan has been generated",
        rf"(?:The )?{_TOOL} (?:will perform the following actions|execution plan has been generated)",
    ),
    MarkerType.PLAN_FAILED: _register_pattern(
        "Planning failed.",
        rf"(?:Planning failed\. )?{_TOOL} (?:planned the following actions, but|encountered an error)",
    ),
    MarkerType.PLAN_SAVED: _register_pattern(
        "Saved the plan to|This plan was saved|plan was also saved",
        r"Saved the plan|(?:This|Your) plan was (?:also )?saved",
    ),
    MarkerType.PLAN_NOT_SAVED: _register_pattern("You didn't |You didn\\u0027t ", r"Note: You didn't "),
    MarkerType.ONLY_OUTPUTS: _register_pattern(
        "without changing any real", r"(?:\S++ ){0,12}without changing any real infrastructure"
    ),
    MarkerType.REFRESH_ONLY: _register_pattern("a refresh-only plan", r"This is a refresh-only plan, so "),
    MarkerType.PROMPT: _register_pattern(
        "Do you want to perform these actions|Would you like to update the",
        r'Do you want to perform these(?: actions in workspace "(?P<text>[^"]{1,200}+)")?'
        r"|Would you like to update the \w++ state",
    ),
    MarkerType.DESTROY_PROMPT: _register_pattern(
        "Do you really want to destroy",
        r'Do you really want to destroy(?: all resources in workspace "(?P<text>[^"]{1,200}+)")?',
    ),
    MarkerType.DECLINED: _register_pattern(
        "Apply cancelled.|Destroy cancelled.", r"(?:Error: )?(?:Apply|Destroy) cancelled\."
    ),
    MarkerType.TARGETED: _register_pattern(
        "|".join(TARGETING_WARNINGS), rf"(?:{BOX_BORDER} )?(?:Warning: |- )(?:{'|'.join(TARGETING_WARNINGS)})"
    ),
    MarkerType.INTERRUPTED: _register_pattern("Interrupt received.", r"Interrupt received\."),
    MarkerType.SUCCESS: _register_pattern(
        "successfully initialized!|The configuration is valid|Import successful!",
        r"\w++ has been successfully init|Success! The configuration is valid|Import successful!",
    ),
    MarkerType.PANIC: _register_pattern("panic: |fatal error: ", r"(?:panic|fatal error): (?P<text>.*)"),
    MarkerType.CRASH_BANNER: _register_pattern(" CRASH !", r"!++ (?:TERRAFORM|OPENTOFU) CRASH !"),
    MarkerType.PLUGIN_STACK: _register_pattern("Stack trace from the ", r"Stack trace from the (?P<text>\S++) plugin:"),
}
