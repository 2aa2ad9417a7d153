"""Recorded logs, builders of synthetic logs, and the wrappers that CI systems add to logs."""

import io
import json
import lzma
import re
from functools import cache
from pathlib import Path

from rungraph_ingest.readers.options import ParseOptions
from rungraph_ingest.readers.text.api import parse_log
from rungraph_schema.parse_output import summarize_resources

LOGS = Path(__file__).parents[3] / "logs"
EXAMPLES = LOGS.parent.parent / "examples"


@cache
def read_recorded_log(name):
    [path] = [*LOGS.glob(f"{name}*.log.xz"), *EXAMPLES.glob(f"{name}*.log.xz")]
    return lzma.decompress(path.read_bytes())


def parse_runs(log, **options):
    stream = io.BytesIO(log.encode() if isinstance(log, str) else log)
    return list(parse_log(stream, "test.log", ParseOptions(**options)))


def parse_single_run(log, **options):
    [run] = parse_runs(log, **options)
    return run


@cache
def parse_recorded_run(name):
    return parse_single_run(read_recorded_log(name))


def compute_reachable_pairs(edges):
    """Return every pair of nodes that a path joins. `edges` maps each node to its direct targets."""
    pairs = set()
    for start in edges:
        pending = list(edges[start])
        while pending:
            if (pair := (start, pending.pop())) not in pairs:
                pairs.add(pair)
                pending += edges.get(pair[1], ())
    return {(a, b) for a, b in pairs if a != b}


def compute_dependencies(run):
    return compute_reachable_pairs(
        {resource["address"]: resource["dependsOn"] for resource in summarize_resources(run.shape)}
    )


def get_statuses(run):
    return {change.address: (change.action, change.status) for change in run.changes}


def _add_envelopes(text, format_timestamp):
    """Prefix a timestamp to each line that starts with a level. Other lines are console or continuation lines."""
    lines = [line.strip() for line in text.strip().splitlines()]
    return "".join(
        f"{format_timestamp(number)} {line}\n" if line[:1] == "[" else f"{line}\n" for number, line in enumerate(lines)
    )


def build_modern_log(text, version="1.9.8", arguments='"apply"'):
    header = f"[INFO]  Terraform version: {version}\n[INFO]  CLI command args: []string{{{arguments}}}\n"
    return _add_envelopes(
        header + text.strip(), lambda number: f"2026-01-05T10:00:{number // 1000:02}.{number % 1000:03}Z"
    )


def build_legacy_log(text, version="0.11.14", command="apply"):
    header = f'[INFO] Terraform version: {version}\n[INFO] CLI args: []string{{"terraform", "{command}"}}\n'
    return _add_envelopes(header + text.strip(), lambda _: "2019/05/06 10:00:00")


def make_line_wrapper(wrap, header=b""):
    return lambda log: header + b"".join(wrap(number, line) + b"\n" for number, line in enumerate(log.splitlines()))


def _get_stream_name(line):
    return b"stderr" if re.match(rb"\d{4}", line) else b"stdout"


def _build_docker_record(_, line):
    record = {"log": line.decode(errors="replace") + "\n", "time": "2026-03-04T09:15:02.123456789Z"}
    return json.dumps(record, separators=(",", ":")).encode()


WRAPPERS = {
    "crlf": lambda log: log.replace(b"\n", b"\r\n"),
    "crcrlf": lambda log: log.replace(b"\n", b"\r\r\n"),
    "bare-cr": lambda log: log.replace(b"\n", b"\r"),
    "colour": make_line_wrapper(lambda _, line: b"\x1b[0;31m%s\x1b[0m" % line),
    "stray-bytes": make_line_wrapper(lambda _, line: b"\x00" + line, b"\xff\xfe\xfd\n"),
    "azure": make_line_wrapper(lambda number, line: b"2026-03-04T09:15:%02d.1234567Z %s" % (number % 60, line)),
    "gitlab": make_line_wrapper(
        lambda _, line: b"2026-03-04T09:15:02.123456Z 01%s %s" % (_get_stream_name(line)[3:4], line)
    ),
    "kubectl": make_line_wrapper(lambda _, line: b"[pod/tf-7c9f-x2x/runner] 2026-03-04T09:15:02.1+01:00 " + line),
    "cri": make_line_wrapper(
        lambda _, line: b"2026-03-04T09:15:02.123456789Z %s F %s" % (_get_stream_name(line), line)
    ),
    "syslog": make_line_wrapper(
        lambda number, line: b"Mar %2d 09:15:02 ci-1 tf[%d]: %s" % (number // 50 % 28 + 1, number, line)
    ),
    "buildkite": make_line_wrapper(lambda number, line: b"\x1b_bk;t=17726157%05d\x07%s" % (number, line)),
    "buildkit": make_line_wrapper(lambda number, line: b"#12 %.3f %s" % (number / 7, line)),
    "cloud-build": make_line_wrapper(lambda _, line: b'Step #2 - "tf apply": ' + line),
    "teamcity": make_line_wrapper(lambda _, line: b"[09:15:02] :\t [Step 2/3] " + line),
    "numbered": make_line_wrapper(lambda number, line: b"%d\t%s" % (number + 1, line)),
    "padded": make_line_wrapper(lambda number, line: b"%6d  %s" % (number + 1, line)),
    "go-wrapper": make_line_wrapper(lambda _, line: b"2026/03/04 09:15:02 [INFO] " + line),
    "table": make_line_wrapper(lambda _, line: b"| 16:44:40 [job] %s | |" % line, b"Last active\nRaw\n"),
    "docker-json": make_line_wrapper(_build_docker_record),
}
