"""Recorded runs, concatenated or interleaved, with random prefixes and other programs' lines."""

import random
import re
from collections import Counter
from typing import NamedTuple

import pytest

from tests.fuzz.invariants import check_invariants
from tests.ingest.readers.text.console.support import RECORDINGS, parse_console_runs, read_recording, summarize_changes

COMMANDS = {
    "create": "apply -auto-approve",
    "unchanged": "plan",
    "replace-plan": "plan -out=other",
    "replace-apply": "apply next",
    "tainted": "apply -auto-approve",
    "moved": "apply -auto-approve",
    "targeted": "apply -auto-approve -target=terraform_data.store",
    "deposed": "apply -auto-approve",
    "invalid": "plan",
    "failed-destroy": "destroy -auto-approve",
}
ECHOES = [
    "+ terraform {}",
    "$ tofu {}",
    "##[group]Run terraform {}",
    "[command]/opt/bin/terraform {}",
    "Running command terraform with args [{}]",
    "terraform {}",
]
PREFIXES = [
    "[{name}] ",
    "[/live/{name}] ",
    "{name}-1  | ",
    "Test{name} 2026-03-04T09:{minute:02}:02+02:00 logger.go:{count}: ",
    "2026-03-04T09:{minute:02}:02.1234567Z [{name}] ",
    'Step #2 - "{name}": ',
    "Mar  4 09:{minute:02}:02 {name} tf[{count}]: ",
    "job\t{name}\t2026-03-04T09:{minute:02}:02.1234567Z ",
]
PLAIN_PREFIXES = ["", "2026-03-04T09:{minute:02}:02.1234567Z ", "[09:{minute:02}:02] ", "#7 {count}.123 "]
FOREIGN = [
    "Error: Process completed with exit code 1.",
    "Error: 3 checks failed",
    "npm WARN deprecated left-pad",
    "Uploading artifacts...",
    "terraform apply has finished",
    "See the plan: 3 to add",
    "panic: at the disco",
]
SEEDS = range(60)


class RunSample(NamedTuple):
    lines: list[str]
    summary: tuple


def summarize_run(run):
    return (run.command, run.outcome, *summarize_changes(run))


def build_sample(rng, number, *, echoed):
    """Build a random run whose addresses contain `number`, so that each change identifies its run."""
    output_format, name = rng.choice(["plain", "color", "json"]), rng.choice(list(COMMANDS))
    text = re.sub(r"terraform_data\.", f"module.m{number}.terraform_data.", read_recording(f"{output_format}-{name}"))
    [isolated_run] = parse_console_runs(text)
    lines = text.splitlines()
    # Terraform prints its errors last. Another program's lines may appear at any earlier position.
    for _ in range(rng.randrange(3)):
        end = next((index for index, line in enumerate(lines) if re.search(r'╷|^Error: |"error"', line)), len(lines))
        lines.insert(rng.randrange(end + 1), rng.choice(FOREIGN))
    echo = [rng.choice(ECHOES).format(COMMANDS[name])] if echoed else []
    return RunSample([*echo, *lines, *rng.sample(FOREIGN, rng.randrange(3))], summarize_run(isolated_run))


def add_prefixes(lines, prefix, name=""):
    return [
        prefix.format(name=name, minute=index // 10 % 60, count=index) + line + "\n" for index, line in enumerate(lines)
    ]


def interleave_logs(rng, logs):
    log_indexes = [number for number, lines in enumerate(logs) for _ in lines]
    rng.shuffle(log_indexes)
    sources = list(map(iter, logs))
    return "".join(next(sources[number]) for number in log_indexes)


def collect_applied_changes(summary):
    return {change for item in summary for change in item[2:] if change.endswith(" applied")}


@pytest.mark.parametrize("seed", SEEDS)
def test_consecutive_runs_are_split(seed):
    rng = random.Random(seed)
    samples = [build_sample(rng, number, echoed=rng.random() < 0.5) for number in range(rng.randint(2, 6))]
    lines = add_prefixes(
        [line for item in samples for line in item.lines], rng.choice(PLAIN_PREFIXES + PREFIXES), "job"
    )
    assert list(map(summarize_run, parse_console_runs("\n" + "".join(lines)))) == [item.summary for item in samples]


@pytest.mark.parametrize("seed", SEEDS)
def test_interleaved_runs_are_split_by_prefix(seed):
    rng = random.Random(seed)
    processes = [
        [build_sample(rng, 10 * process + number, echoed=rng.random() < 0.5) for number in range(rng.randint(1, 2))]
        for process in range(3)
    ]
    prefixes = rng.choices(PREFIXES, k=3) if rng.random() < 0.5 else [rng.choice(PREFIXES)] * 3
    logs = [
        add_prefixes([line for item in process for line in item.lines], prefix, f"unit{number}")
        for number, (process, prefix) in enumerate(zip(processes, prefixes, strict=True))
    ]
    actual = Counter(map(summarize_run, parse_console_runs(interleave_logs(rng, logs))))
    assert actual == Counter(item.summary for process in processes for item in process)


@pytest.mark.parametrize("seed", SEEDS)
def test_unprefixed_overlap_reports_no_false_applied_change(seed):
    rng = random.Random(seed)
    samples = [build_sample(rng, number, echoed=rng.random() < 0.3) for number in range(rng.randint(2, 3))]
    prefix = rng.choice(PLAIN_PREFIXES)
    actual = list(
        map(
            summarize_run,
            parse_console_runs(interleave_logs(rng, [add_prefixes(item.lines, prefix) for item in samples])),
        )
    )
    # The delete of a replacement whose plan is interleaved with other runs' lines was still applied.
    expected_changes = collect_applied_changes(item.summary for item in samples)
    replacement_deletes = {
        re.sub(r"replace \w+$", "delete applied", change) for item in samples for change in item.summary[2:]
    }
    assert actual
    assert collect_applied_changes(actual) <= expected_changes | {
        delete for delete in replacement_deletes if delete.endswith("delete applied")
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_corrupted_and_shuffled_lines_give_valid_runs(seed):
    rng = random.Random(seed)
    files = rng.sample(sorted(RECORDINGS.glob("*.xz")), 2)
    lines = [line for file in files for line in read_recording(file.name.removesuffix(".log.xz")).splitlines()[-120:]]
    for _ in range(30):
        index, other = rng.randrange(len(lines)), rng.choice(lines)
        lines[index] = rng.choice([other, lines[index][: rng.randrange(200)] + other[rng.randrange(200) :]])
    check_invariants("\n".join(lines))
