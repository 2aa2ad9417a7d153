"""Builders of synthetic observations, for tests that need a run history without parsing logs."""

import hashlib
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from rungraph_schema.changes import Change, ChangeStep, Failure
from rungraph_schema.observation import Observation
from rungraph_schema.shape import Shape

REPOSITORY_ROOT = Path(__file__).parents[2]
HISTORY_LOGS = sorted(REPOSITORY_ROOT.glob("examples/history-*.log.xz"))
MARKUP_LOG = next(REPOSITORY_ROOT.glob("tests/logs/**/tf1.11.4-secrets-and-markup-trace.log.xz"))
START = datetime(2026, 1, 1, tzinfo=UTC)


def make_timestamp(seconds):
    return START + timedelta(seconds=seconds)


def parse_shape(text="", orphans=()):
    """Parse `text`: `a.x>b.y>c.z d.w` is a path and an isolated node. An edge to a provider is an attachment."""
    chains = [[node.replace("~", " ") for node in chain.split(">")] for chain in text.split()]
    edges = {edge for chain in chains for edge in pairwise(chain)}
    attachments = {edge for edge in edges if edge[1].startswith("provider.")}
    return Shape(
        nodes=sorted({node for chain in chains for node in chain} | set(orphans)),
        references=sorted(edges - attachments),
        attachments=sorted(attachments),
        orphans=sorted(orphans),
    )


def make_run(number, shape="", orphans=(), **fields):
    """Return an observation: by default a successful apply with a complete graph, `number` hours after START."""
    digest = hashlib.sha256(str(number).encode()).hexdigest()[:16]
    shape = parse_shape(shape, orphans) if isinstance(shape, str) else shape
    defaults = {
        "id": digest,
        "fingerprints": [digest],
        "source": f"{number}.log",
        "version": "1.9.8",
        "command": "apply",
        "outcome": "succeeded",
        "graph": "complete" if shape.nodes else "none",
        "started_at": make_timestamp(3600 * number),
        "shape": shape,
        "evidence": list(range(10, 10 + len(shape.references) + len(shape.attachments))),
        "changes_known": True,
    }
    return Observation(**defaults | fields)


def make_change(address, action="update", status="applied", between=None, **fields):
    steps = [make_step(action, status, *between)] if between else []
    return Change(**{"address": address, "action": action, "status": status, "steps": steps} | fields)


def make_step(action, status, start=None, end=None):
    start, end = (None if second is None else make_timestamp(second) for second in (start, end))
    return ChangeStep(action=action, status=status, started_at=start, ended_at=end)


def make_failure(address, message="boom", **fields):
    return Failure(address=address, message=message, **fields)


def add_runs(archive, *runs, stack="prod"):
    for run in runs:
        archive.add(run, stack)
    return runs


def export_bytes(archive):
    return b"".join(archive.export())
