"""Selects the runs in a log that belong to the single unit that Terragrunt was invoked for.

Terragrunt starts Terraform for each unit, and also to get its version and the outputs of dependencies. All those
processes write to the same log, and no line identifies its process.
"""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from rungraph_schema.errors import RungraphError
from rungraph_schema.observation import Observation

REPORT_VARIABLE = "TG_REPORT_FILE"
AUXILIARY_COMMANDS = frozenset({None, "version", "init", "output", "workspace"})


class MultipleUnitsError(RungraphError):
    """The log contains the runs of several units, which cannot be separated."""


class UnitReportEntry(BaseModel):
    """An entry of the report that Terragrunt writes when it exits."""

    name: str = Field(alias="Name")
    result: str = Field(alias="Result")
    queued_command: str | None = Field(None, alias="Cmd")
    """Set if Terragrunt selected the unit, as with a filter. The same command may select another unit next time."""


def is_terragrunt(program: str) -> bool:
    return Path(program).name.startswith("terragrunt")


def read_unit_report(report_path: Path) -> list[UnitReportEntry] | None:
    """Return the units that ran, or None if `report_path` is missing or invalid, as with an old Terragrunt."""
    with suppress(OSError, ValidationError):
        units = TypeAdapter(list[UnitReportEntry]).validate_json(report_path.read_bytes())
        return [unit for unit in units if unit.result not in ("excluded", "early exit")]
    return None


def select_unit_runs(
    program: str, runs: list[Observation], command_counts: Counter[str], units: list[UnitReportEntry] | None
) -> list[Observation]:
    """Return `runs` without Terragrunt's auxiliary commands. Raise `MultipleUnitsError` if several units ran.

    `command_counts` is accurate even where the lines of the commands are too interleaved to parse.
    """
    if units is None and not is_terragrunt(program):
        return runs
    # A repeated command may be a retry, but only a complete report can confirm that.
    max_repetitions = max(
        (count for command, count in command_counts.items() if command not in AUXILIARY_COMMANDS), default=0
    )
    unit_count = len(units) if units and is_terragrunt(program) else max(max_repetitions, len(units or ()))
    if unit_count > 1:
        raise MultipleUnitsError(
            f"Terragrunt ran {unit_count} units, whose lines cannot be separated in their shared log; "
            "record each unit separately, or save Terragrunt's own output without `record` and ingest that"
        )
    unit_name = units[0].name if units and units[0].queued_command else None
    return [run.model_copy(update={"unit": unit_name}) for run in runs if run.command not in AUXILIARY_COMMANDS]
