"""Single-core parser throughput, compared with a loop that only matches regular expressions on each line.

python benchmarks/parsing.py [LOG...]
"""

import io
import lzma
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

from rungraph_ingest.readers.text.api import parse_log
from rungraph_ingest.readers.vertices import parse_vertex_name
from rungraph_schema.addresses import parse_address

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = {
    "TRACE": ROOT / "tests/logs/tofu1.11.5-features-apply-trace.log.xz",
    "TRACE, mostly provider output": ROOT / "examples/history-01-create-trace.log.xz",
    "DEBUG": ROOT / "tests/logs/tf1.9.8-features-apply-debug.log.xz",
    "JSON": ROOT / "tests/logs/tf1.9.8-features-apply-json.log.xz",
}
SAMPLE_BYTES = 40_000_000
ROUND_COUNT = 5
CONSOLE_RESOURCE_COUNT = 20_000
CI_PREFIX = b"2026-03-04T09:15:02.1234567Z "

ENVELOPE_PATTERN = re.compile(r"(\d{4}[-/]\d\d[-/]\d\d[T ][\d:.]+(?:Z|[+-]\d{4})?) \[(\w+) ?\] +(.*)")
MESSAGE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(Terraform|OpenTofu) version: (\S+)",
        r"CLI command args: (.*)",
        r"Starting graph walk: (\w+)",
        r'ReferenceTransformer: "(.*)" references: \[(.*)\]',
        r'ProviderTransformer: "(.*)" \(.*\) needs (.*)',
        r"DiffTransformer: match_count (\w+) change for (.*)",
        r"writeChange: recorded (\w+) change for (.*)",
        r"(\S+): applying the planned (\w+) change",
        r'vertex "(.*)" error: (.*)',
        r'dag/walk: upstream of "(.*)" errored',
        r"provider: starting plugin: path=(\S+)",
    )
]


class ParsingThroughput(NamedTuple):
    """The speeds of the regex loop and of the parser on one log, in MB/s."""

    name: str
    megabytes: float
    baseline_speed: float
    parser_speed: float

    @property
    def ratio(self) -> float:
        return self.parser_speed / self.baseline_speed


def count_regex_matches(log: bytes) -> int:
    """Count the lines of `log` that match a message pattern. Prefixed and JSON lines get no extra decoding."""
    match_count = 0
    for line in io.TextIOWrapper(io.BytesIO(log), encoding="utf-8", errors="replace"):
        if envelope := ENVELOPE_PATTERN.search(line):
            message = envelope[3]
            for pattern in MESSAGE_PATTERNS:
                if pattern.match(message):
                    match_count += 1
                    break
    return match_count


def count_parsed_runs(log: bytes) -> int:
    for cached_function in (parse_vertex_name, parse_address):  # Each round starts as a new process would.
        cached_function.cache_clear()
    return sum(1 for _ in parse_log(io.BytesIO(log), "benchmark"))


def measure_throughput(paths: Sequence[Path] = ()) -> list[ParsingThroughput]:
    """Measure the best in-memory throughput by CPU time for each of `paths`, or for the sample logs if empty."""
    logs = ((path.name, _read_log(path)) for path in paths) if paths else _generate_samples()
    results = []
    for name, log in logs:
        baseline_times, parser_times = [], []
        for _ in range(ROUND_COUNT):
            baseline_times.append(_time_cpu(count_regex_matches, log))
            parser_times.append(_time_cpu(count_parsed_runs, log))
        megabytes = len(log) / 1e6
        results.append(
            ParsingThroughput(name, megabytes, megabytes / min(baseline_times), megabytes / min(parser_times))
        )
    return results


def _generate_samples() -> Iterator[tuple[str, bytes]]:
    for name, path in SAMPLES.items():
        yield name, _repeat_to_sample_size(_read_log(path))
    lines = _read_log(SAMPLES["TRACE"]).splitlines(keepends=True)
    yield "TRACE behind a CI prefix", _repeat_to_sample_size(b"".join(CI_PREFIX + line for line in lines))
    console = generate_console_log(CONSOLE_RESOURCE_COUNT)
    yield "Console", console
    yield "Console behind a CI prefix", b"".join(CI_PREFIX + line for line in console.splitlines(keepends=True))


def generate_console_log(count: int) -> bytes:
    """Return the console output of a plan and apply of `count` resources, each with 18 attributes and a cloud id."""
    names = [f"module.m{index // 50}.aws_subnet.s{index}" for index in range(count)]
    body = "".join(f"      + attribute_{index:<20} = (known after apply)\n" for index in range(18))
    parts = [
        "Terraform will perform the following actions:\n\n",
        *(f'  # {name} will be created\n  + resource "aws_subnet" "s" {{\n{body}    }}\n\n' for name in names),
        f"Plan: {count} to add, 0 to change, 0 to destroy.\n",
        *(
            f"{name}: Creating...\n{name}: Still creating... [10s elapsed]\n"
            f"{name}: Creation complete after 12s [id=subnet-{index:017x}]\n"
            for index, name in enumerate(names)
        ),
        f"\nApply complete! Resources: {count} added, 0 changed, 0 destroyed.\n",
    ]
    return "".join(parts).encode()


def _repeat_to_sample_size(log: bytes) -> bytes:
    return log * (SAMPLE_BYTES // len(log) + 1)


def _read_log(path: Path) -> bytes:
    return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()


def _time_cpu(parse: Callable[[bytes], int], log: bytes) -> float:
    start = time.process_time()
    parse(log)
    return time.process_time() - start


if __name__ == "__main__":
    table = Table("Log", "MB", "Neo4jBaseline MB/s", "Ours MB/s", "Ratio")
    for result in measure_throughput([Path(argument) for argument in sys.argv[1:]]):
        numbers = (result.megabytes, result.baseline_speed, result.parser_speed)
        table.add_row(result.name, *(f"{number:.0f}" for number in numbers), f"{result.ratio:.2f}")
    Console().print(table)
