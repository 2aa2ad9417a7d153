"""Converts a match of one of the single-line `patterns` to its event."""

import re

from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.actions import ACTION_BY_KEYWORD, ChangeCounts
from rungraph_ingest.readers.text.common.events import (
    UNKNOWN_DEPOSED_KEY,
    CallStage,
    ConsoleEvent,
    ProgressEvent,
    RefreshEvent,
    StateEditEvent,
)
from rungraph_ingest.readers.vertices import parse_resource_instance, parse_vertex, unquote_go_string

_DURATION = re.compile(r"(\d++(?:\.\d++)?)([hms])")
_SECONDS_BY_UNIT = {"h": 3600, "m": 60, "s": 1}


def parse_progress(line: LogLine, match: re.Match[str]) -> ConsoleEvent | None:
    name, action, completed, duration, cloud_id = match.group("address", "action", "done", "duration", "id")
    address = parse_resource_instance(name)
    if address is None:
        return None
    if action == "Refresh":
        return RefreshEvent(line, address, cloud_id)
    stage = CallStage.COMPLETE if completed else CallStage.STARTED
    seconds = _parse_duration(duration) if duration else None
    return ProgressEvent(
        line, address, ACTION_BY_KEYWORD[action.lower()], stage, get_deposed_key(match), seconds, cloud_id
    )


def get_deposed_key(match: re.Match[str]) -> str | None:
    return (match["deposed"] or UNKNOWN_DEPOSED_KEY) if match["old"] else None


def parse_counts(match: re.Match[str]) -> ChangeCounts:
    return ChangeCounts(*(int(count or 0) for count in match.group("add", "change", "destroy")))


def parse_state_edit(line: LogLine, match: re.Match[str]) -> StateEditEvent | None:
    if match["address"]:
        address = parse_resource_instance(match["address"])
        return StateEditEvent(line, address) if address else None
    old, new = (parse_vertex(unquote_go_string(f'"{name}"')) for name in match.group("old", "new"))
    return StateEditEvent(line, new.instance, old.instance) if old and new and old.instance and new.instance else None


def _parse_duration(text: str) -> float | None:
    """Return the seconds in a Go duration such as `1m2s`, or None if `ChangeStep.seconds` cannot store them."""
    seconds = sum(float(count) * _SECONDS_BY_UNIT[unit] for count, unit in _DURATION.findall(text))
    return seconds if seconds < 2**31 else None
