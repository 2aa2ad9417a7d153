"""Removes secrets from observations. Every observation passes through `redact_run` before it is stored or served."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from rungraph_ingest.redaction.arguments import redact_arguments
from rungraph_ingest.redaction.credentials import REDACTED
from rungraph_ingest.redaction.errors import redact_error
from rungraph_ingest.redaction.text import Redactor, has_redacted_value, redact_path, redact_text
from rungraph_schema.base import FrozenModel
from rungraph_schema.changes import Crash, Failure
from rungraph_schema.observation import Exposure, Observation, OutputRead

__all__ = ["RECORDED_SOURCE", "redact_path", "redact_run", "redact_text"]

RECORDED_SOURCE = "recorded"
"""The `source` of the runs from `rungraph record`, which keeps no log file that would need purging."""
ERROR_VALUE_EXPOSURE = "value in an error"

_MAX_NAME_LENGTH = 200
_MAX_EXPOSURE_LINES = 100


def redact_run(run: Observation, values: Iterable[str] = (), secrets: Iterable[str] = ()) -> Observation:
    """Return `run` without secrets. The operation is idempotent.

    In addition to the values in the run's arguments, `values` are redacted in error messages, and `secrets` in both
    error messages and instance keys.
    """
    command_line = redact_arguments(run.arguments)
    secrets = {*secrets, *command_line.secrets}
    redact_address = Redactor(secrets).redact_address
    message_redactor = Redactor([*values, *secrets, *command_line.values])

    @cache
    def redact_message(text: str) -> str:
        return redact_error(text, message_redactor)

    # Names can identify the stack, so `-var env=prod` must not redact the workspace `prod`.
    @cache
    def redact_name(text: str) -> str:
        return Redactor().redact_text(text, _MAX_NAME_LENGTH) or REDACTED

    def redact_read(read: OutputRead) -> OutputRead:
        return _map_fields(read, node=redact_address, output=redact_name)

    def redact_crash(crash: Crash) -> Crash:
        return _map_fields(
            crash,
            message=redact_message,
            function=redact_text,
            location=redact_text,
            plugin=redact_name,
            version=redact_name,
        )

    nested_fields = {
        "arguments": [redact_text(redact_address(argument)) for argument in command_line.redacted],
        "labels": {key: _redact_label(key, value) for key, value in run.labels.items()},
        "changes": [
            _map_fields(
                change,
                address=redact_address,
                moved_from=redact_address,
                attributes=redact_name,
                forced_by=redact_name,
                reason=redact_name,
            )
            for change in run.changes
        ],
        "drift": [_map_fields(drift, address=redact_address, attributes=redact_name) for drift in run.drift],
        "failures": [_map_fields(failure, address=redact_address, message=redact_message) for failure in run.failures],
        "providers": [
            _map_fields(provider, name=redact_name, source=redact_name, version=redact_name)
            for provider in run.providers
        ],
        "provides": [_map_fields(provided, node=redact_address) for provided in run.provides],
        "uses": [_map_fields(use, node=redact_address, hint=redact_text, reads=redact_read) for use in run.uses],
        "instances": {redact_address(node): count for node, count in run.instances.items()},
        "exposures": [_map_fields(exposure, kind=redact_name) for exposure in run.exposures],
        "crash": redact_crash(run.crash) if run.crash else None,
    }
    redacted_run = _map_fields(
        run.model_copy(update=nested_fields),
        **dict.fromkeys(("version", "command", "workspace"), redact_name),
        **dict.fromkeys(("source", "unit", "copies", "directory", "graph_reason"), redact_text),
        **dict.fromkeys(("walked", "untraced", "skipped"), redact_address),
    )
    exposures = [] if run.source == RECORDED_SOURCE else _collect_exposures(redacted_run)
    return redacted_run.model_copy(update={"exposures": exposures})


def _collect_exposures(run: Observation) -> list[Exposure]:
    """Return the exposures that the reader found, and one for all other lines whose error had a value redacted."""
    exposures = [exposure for exposure in run.exposures if exposure.kind != ERROR_VALUE_EXPOSURE]
    errors: list[Failure | Crash] = [*run.failures, run.crash] if run.crash else [*run.failures]
    lines = {error.line for error in errors if error.line and has_redacted_value(error.message)}
    lines.difference_update(*(exposure.lines for exposure in exposures))
    if lines:
        first_lines = sorted(lines)[:_MAX_EXPOSURE_LINES]
        exposures.append(Exposure(kind=ERROR_VALUE_EXPOSURE, lines=first_lines, count=len(lines)))
    return exposures


def _redact_label(key: str, value: str) -> str:
    """Redact a label's `value`, entirely if `key=...` would be redacted in a message, as `token=...` is."""
    assignment = f"{key}=value"
    return REDACTED if value and redact_text(assignment) != assignment else redact_text(value)


def _map_fields[M: FrozenModel](model: M, /, **functions: Callable[[Any], Any]) -> M:
    """Return `model` with each of `functions` applied to the field of its name, or to each item of a list field."""
    updates = {}
    for field, function in functions.items():
        if value := getattr(model, field):
            new_value = list(map(function, value)) if isinstance(value, list) else function(value)
            if new_value != value:
                updates[field] = new_value
    return model.model_copy(update=updates) if updates else model
