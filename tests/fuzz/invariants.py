"""Invariants that hold for the runs parsed from any input."""

from rungraph_ingest.redaction import redact_run
from rungraph_schema.parse_output import decode_observation, encode_observation
from tests.ingest.readers.text.support import parse_runs


def check_invariants(log):
    for run in parse_runs(log):
        assert decode_observation(encode_observation(run)) == run
        assert redact_run(run) == run
        assert (run.graph == "complete") == (run.graph_reason is None)
