"""Parses the records that the `-json` flag prints."""

import re
from typing import Any

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.actions import ACTION_BY_KEYWORD, ChangeCounts
from rungraph_ingest.readers.text.common.errors import insert_exit_status
from rungraph_ingest.readers.text.common.events import (
    ApplySummaryEvent,
    CallStage,
    ConsoleEvent,
    DiagnosticEvent,
    MarkerEvent,
    MarkerType,
    OutputChangesEvent,
    PlanEntryEvent,
    PlanSummaryEvent,
    ProgressEvent,
    RefreshEvent,
)
from rungraph_ingest.readers.text.console.patterns import TARGETING_WARNINGS
from rungraph_ingest.readers.vertices import parse_resource_instance
from rungraph_schema.enums import Action, Tool

KEYWORDS = ("terraform.ui", "tofu.ui")

_VERSION = re.compile(r"(Terraform|OpenTofu) v?(\d{1,4}\.\d{1,4}\.\d[\w.+-]{0,60})$")
_WORD = re.compile(r"[A-Za-z_][\w-]{0,199}")
_STAGES = {"apply_start": CallStage.STARTED, "apply_complete": CallStage.COMPLETE, "apply_errored": CallStage.ERRORED}
# The stream shortens the reasons for a replacement. The others are as in plan JSON.
_REASONS = {
    "tainted": "replace_because_tainted",
    "requested": "replace_by_request",
    "replace_triggered_by": "replace_by_triggers",
    "cannot_update": "replace_because_cannot_update",
    "unknown": None,
}


def parse_record(line: LogLine, record: dict[str, Any]) -> ConsoleEvent | None:
    """Return the event for the decoded `record` of `line`, or None if its type is not used."""
    match _get_string(record, "type"):
        case "version" if version := _VERSION.match(line.text):
            return MarkerEvent(line, MarkerType.STREAM_START, version[2], Tool(version[1].lower()))
        case "refresh_start" if address := _get_address(record, "hook", "resource"):
            return RefreshEvent(line, address, _get_string(record, "hook", "id_value"))
        case "planned_change" | "resource_drift":
            return _parse_plan_entry(line, record)
        case "change_summary":
            counts = ChangeCounts(
                *(int(_get_number(record, "changes", name) or 0) for name in ("add", "change", "remove"))
            )
            operation = _get_string(record, "changes", "operation")
            return (
                ApplySummaryEvent(line, operation, counts)
                if operation in ("apply", "destroy")
                else PlanSummaryEvent(line, counts)
            )
        case "outputs" if isinstance(outputs := record.get("outputs"), dict):
            names = {name for name in outputs if _get_string(outputs, name, "action") not in ("", "noop")}
            return OutputChangesEvent(line, set(filter(_WORD.fullmatch, names))) if names else None
        case kind if kind in _STAGES:
            return _parse_progress(line, record, _STAGES[kind])
    if "diagnostic" in record:
        return _parse_diagnostic(line, record)
    return MarkerEvent(line, MarkerType.INTERRUPTED) if line.text.lstrip().startswith("Interrupt received.") else None


def _parse_plan_entry(line: LogLine, record: dict[str, Any]) -> PlanEntryEvent | None:
    if not (address := _get_address(record, "change", "resource")):
        return None
    action, reason = (
        ACTION_BY_KEYWORD.get(_get_string(record, "change", "action")),
        _get_string(record, "change", "reason"),
    )
    return PlanEntryEvent(
        line,
        address,
        None if action is Action.IMPORT else action,
        moved_from=_get_address(record, "change", "previous_resource"),
        is_import=action is Action.IMPORT or _get_value(record, "change", "importing") is not None,
        is_drift=record["type"] == "resource_drift",
        reason=_REASONS.get(reason, reason if _WORD.fullmatch(reason) else None),
    )


def _parse_progress(line: LogLine, record: dict[str, Any], stage: CallStage) -> ProgressEvent | None:
    address, action = (
        _get_address(record, "hook", "resource"),
        ACTION_BY_KEYWORD.get(_get_string(record, "hook", "action")),
    )
    if not address or action not in (Action.CREATE, Action.UPDATE, Action.DELETE, Action.READ, Action.REPLACE):
        return None
    seconds, cloud_id = _get_number(record, "hook", "elapsed_seconds"), _get_string(record, "hook", "id_value")
    return ProgressEvent(
        line, address, Action.CREATE if action is Action.REPLACE else action, stage, None, seconds, cloud_id
    )


def _parse_diagnostic(line: LogLine, record: dict[str, Any]) -> ConsoleEvent | None:
    level, _, summary = line.text.partition(": ")
    if level != "Error":
        return MarkerEvent(line, MarkerType.TARGETED) if summary.startswith(TARGETING_WARNINGS) else None
    detail = _get_string(record, "diagnostic", "detail").strip()
    file_name = _get_string(record, "diagnostic", "range", "filename")
    line_number = _get_number(record, "diagnostic", "range", "start", "line")
    location = f"{file_name} line {line_number}" if file_name else ""
    text = ": ".join(filter(None, [summary.strip().removesuffix(":"), detail.partition("\n\n")[0]]))
    text = insert_exit_status(text, [detail])
    address = _get_string(record, "diagnostic", "address") or None
    return DiagnosticEvent(line, " ".join(text.split()), address, location, is_boxed=True)


def _get_value(value: object, *path: str) -> object:
    """Return the value at the keys `path` in nested JSON objects, or None if it is missing."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _get_string(record: dict[str, Any], *path: str) -> str:
    return value if isinstance(value := _get_value(record, *path), str) else ""


def _get_number(record: dict[str, Any], *path: str) -> float | None:
    return value if isinstance(value := _get_value(record, *path), int | float) and 0 <= value < 2**31 else None


def _get_address(record: dict[str, Any], *path: str) -> str | None:
    return parse_resource_instance(_get_string(record, *path, "addr"))
