import json
from pathlib import Path

from rungraph_schema.parse_output import decode_observation
from tests.ingest.samples import run_cli, write_file


def query_rows(*arguments):
    process = run_cli(*arguments, "--format", "json")
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)["nodes"]


def record_to_spool_file(*arguments):
    """Run `record` with an unusable store. Return the observations in its spool file, and the completed process."""
    process = run_cli("record", "--store", write_file(Path("not-a-store"), b"text " * 100), *arguments)
    spool_path = Path(process.stderr.split()[-1])
    assert spool_path.suffix == ".jsonl", process.stderr
    return [decode_observation(line) for line in spool_path.read_bytes().splitlines()], process
