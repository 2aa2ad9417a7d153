"""Parses the lines under a plan entry: the reason for the change and the changed attribute names, never values."""

import re

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.events import OutputChangesEvent, PlanEntryEvent
from rungraph_ingest.readers.vertices import parse_resource_instance
from rungraph_schema.addresses import INSTANCE_ADDRESS
from rungraph_schema.enums import Action

_NOTE = re.compile(rf"# \((?:moved from (?P<old>{INSTANCE_ADDRESS})\)|(?P<imported>imported from ))")
# Maps the text of a heading or of a note under it to plan JSON's `action_reason`. The first match wins.
_REASONS = [
    (re.compile(text), reason)
    for text, reason in (
        (r"is tainted|.*\(tainted\)", "replace_because_tainted"),
        (r"will be replaced, as requested", "replace_by_request"),
        (r"will be replaced due to changes in replace_triggered_by", "replace_by_triggers"),
        (r"must be replaced|.*\(new resource required\)", "replace_because_cannot_update"),
        (r"\(because .* was moved to ", "delete_because_no_move_target"),
        (r"\(because (?:module\.[\w-]++(?:\[[^\]]*+\])?\.?)++ is not in conf", "delete_because_no_module"),
        (r"\(because .* is not in configuration", "delete_because_no_resource_config"),
        (r"\(because resource (?:uses|does not use) ", "delete_because_wrong_repetition"),
        (r"\(because index .* is out of range", "delete_because_count_index"),
        (r"\(because key .* is not in for_each", "delete_because_each_key"),
        (r"\(config refers to values not yet known", "read_because_config_unknown"),
        (r"\(depends on a resource or a module with changes", "read_because_dependency_pending"),
        (r"\(config will be reloaded to verify a check", "read_because_check_nested"),
    )
]
_OPENING = re.compile(r"(?:\S{1,3} ++)?((?:resource|data) \")")
# Atlantis writes `!` for `~`.
_ATTRIBUTE_LINE = re.compile(r"(?:([-+~!]|-/\+|\+/-) ++)?(?:([A-Za-z_][\w-]{0,199}+)(?= ++[={\"(]))?")
_LEGACY_ATTRIBUTE = re.compile(r"([A-Za-z_][\w-]{0,199}+)(?:\.[^:]*+)?: ++(.*?) => (.*?)( \([a-z ]++\))?$")
_FORCES_REPLACEMENT = " # forces replacement"
_UNKNOWN_VALUES = ("(known after apply)", "(known after apply),")
_INDENT = 4
_MAX_NAMES = 500


def parse_reason(text: str) -> str | None:
    """Return the plan JSON `action_reason` for the `text` of a heading or note, or None if it gives no reason."""
    return next((reason for pattern, reason in _REASONS if pattern.match(text)), None)


class PlanBlockParser:
    """The parser of a resource block or the output changes in a plan, from 0.12.

    Depth is tracked by brackets, because copies of a log often lose their indentation.
    """

    def __init__(self, subject: PlanEntryEvent | OutputChangesEvent) -> None:
        self._entry = subject if isinstance(subject, PlanEntryEvent) else None
        self._subject = subject
        self._column = 0 if self._entry is None else None
        """The column of the keyword `resource`. None until that line has been parsed."""
        self._attribute_name: str | None = None
        self._open_brackets: list[bool] = []
        """For each open bracket, whether it contains a change."""

    def parse_line(self, line: LogLine, *, opens_heredoc: bool = False) -> bool:
        """Parse `line` of the block. Return False if the block has ended or has no attribute changes to record."""
        text = line.text
        if self._column is None:
            return self._parse_heading(line)
        is_forced = text.endswith(_FORCES_REPLACEMENT)
        text = text.removesuffix(_FORCES_REPLACEMENT)
        attribute = _ATTRIBUTE_LINE.match(text)
        assert attribute
        if text.startswith(("}", "]", ")", "EOT")):
            if not self._open_brackets:
                return False
            is_edited = self._open_brackets.pop()
        else:
            if not self._open_brackets:
                # If lines are missing, only indentation distinguishes a map key from an attribute.
                is_top_level = self._entry is None or line.indent + attribute.start(2) <= self._column + _INDENT
                self._attribute_name = attribute[2] if is_top_level else None
            # A replacement lists the old object's server-side defaults as removed, though they were never configured.
            is_default = (
                attribute[1] == "-" and not self._open_brackets and self._entry and self._entry.action is Action.REPLACE
            )
            if is_default and not is_forced:
                self._attribute_name = None
            is_edited = bool(attribute[1])
        if is_forced and self._attribute_name and self._entry:
            self._entry.forced_by = _add_name(self._entry.forced_by, self._attribute_name)
        if opens_heredoc or text[-1:] in ("{", "[", "("):
            self._open_brackets.append(
                is_edited and (opens_heredoc or self._entry is None or attribute[1] not in ("~", "!"))
            )
        elif is_edited and not (self._entry and text.endswith(_UNKNOWN_VALUES)):
            if self._open_brackets:
                self._open_brackets[-1] = True
            elif self._attribute_name and isinstance(self._subject, PlanEntryEvent):
                self._subject.attributes = _add_name(self._subject.attributes, self._attribute_name)
            elif self._attribute_name and isinstance(self._subject, OutputChangesEvent):
                self._subject.names.add(self._attribute_name)
        return True

    def _parse_heading(self, line: LogLine) -> bool:
        """Parse a note or the opening line. Return False if the entry's action has no attribute changes to record."""
        entry = self._entry
        assert entry
        if opening := _OPENING.match(line.text):
            self._column = line.indent + opening.start(1)
            return entry.action in (Action.UPDATE, Action.REPLACE)
        if note := _NOTE.match(line.text):
            entry.is_import |= bool(note["imported"])
            entry.moved_from = parse_resource_instance(note["old"]) if note["old"] else entry.moved_from
        elif line.text.startswith("# ("):
            entry.reason = entry.reason or parse_reason(line.text[2:2000])
        return True


def parse_legacy_attribute(entry: PlanEntryEvent, text: str) -> None:
    """Add the attribute in `text` to `entry` if it changes.

    Up to 0.11 the format is `name.key: "old" => "new"`, and a replacement also lists unchanged attributes.
    """
    if entry.action in (Action.UPDATE, Action.REPLACE) and " => " in text and (edit := _LEGACY_ATTRIBUTE.match(text)):
        name, old, new, note = edit.groups()
        if name != "id" and note == " (forces new resource)":
            entry.forced_by = _add_name(entry.forced_by, name)
        if (old != new or note) and new.strip('"') != "<computed>" and not new.startswith('"${'):
            entry.attributes = _add_name(entry.attributes, name)


def _add_name(names: frozenset[str], name: str) -> frozenset[str]:
    return names | {name} if len(names) < _MAX_NAMES else names
