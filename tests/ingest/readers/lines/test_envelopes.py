"""A log gives the same run with any prefix, line ending or envelope."""

import io

import pytest

from rungraph_ingest.readers.lines import keyword_scan
from rungraph_ingest.readers.text.api import parse_log
from tests.ingest.readers.text.support import (
    WRAPPERS,
    get_statuses,
    parse_recorded_run,
    parse_runs,
    parse_single_run,
    read_recorded_log,
)

LINE_NUMBERS = {
    **dict.fromkeys(("position", "evidence"), True),
    **{field: {"__all__": {"line"}} for field in ("changes", "failures")},
    "exposures": {"__all__": {"lines"}},
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", ["tf1.11.4-secrets", "tf0.11.14-features-plan-debug", "lattice/tf1.5.7-plan"])
def test_wrapped_log_gives_same_run(name, wrapper):
    wrapped = parse_single_run(WRAPPERS[wrapper](read_recorded_log(name)))
    assert wrapped.model_dump(exclude=LINE_NUMBERS) == parse_recorded_run(name).model_dump(exclude=LINE_NUMBERS)


# Without a Terraform envelope to learn from, a wrapper's envelope of the same format is indistinguishable from it.
@pytest.mark.parametrize("wrapper", [name for name in WRAPPERS if name != "go-wrapper"])
@pytest.mark.parametrize("name", ["lattice/tf1.5.7-destroy-console", "lattice/tf1.5.7-replace-stream"])
def test_wrapped_console_output_gives_same_statuses(name, wrapper):
    wrapped, unwrapped = parse_single_run(WRAPPERS[wrapper](read_recorded_log(name))), parse_recorded_run(name)
    assert (wrapped.outcome, wrapped.changes_known, get_statuses(wrapped)) == (
        "succeeded",
        True,
        get_statuses(unwrapped),
    )


@pytest.mark.parametrize("wrapper", ["azure", "table", "docker-json"])
def test_terragrunt_inside_another_wrapper(wrapper):
    def summarize_log(log):
        return [(run.id, run.unit, run.outcome, run.shape) for run in parse_runs(log)]

    assert summarize_log(WRAPPERS[wrapper](read_recorded_log("terragrunt"))) == summarize_log(
        read_recorded_log("terragrunt")
    )


@pytest.mark.parametrize("wrapper", ["crlf", "bare-cr", "colour"])
def test_block_size_and_short_reads_do_not_affect_result(monkeypatch, wrapper):
    class ShortReadStream(io.BytesIO):
        def read(self, size):
            return super().read(min(size, 37))

    log = WRAPPERS[wrapper](read_recorded_log("tf1.11.4-secrets"))
    complete = parse_single_run(log)
    monkeypatch.setattr(keyword_scan, "BLOCK_SIZE", 211)
    assert list(parse_log(ShortReadStream(log), "test.log")) == [complete]


def test_concatenated_files_keep_own_bom_and_prefix():
    names = ["lattice/tf1.5.7-plan", "lattice/tf1.14.9-plan"]
    joined = WRAPPERS["syslog"](read_recorded_log(names[0])) + b"\xef\xbb\xbf" + read_recorded_log(names[1])
    assert [(run.id, run.changes_known) for run in parse_runs(joined)] == [
        (parse_recorded_run(name).id, True) for name in names
    ]


def test_progress_bar_does_not_shift_line_numbers():
    assert parse_single_run(b"10%\r50%\r100%\n" + read_recorded_log("lattice/tf1.5.7-plan")).position == 2


def test_no_break_spaces_are_parsed_as_spaces():
    assert parse_single_run(
        read_recorded_log("tf1.11.4-secrets").replace(b" ", "\u00a0".encode())
    ) == parse_recorded_run("tf1.11.4-secrets")
