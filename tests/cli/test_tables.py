"""Tables on a terminal, and in a pipe."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from rungraph_archive.archive import open_archive
from rungraph_cli.render.tables import TextTable
from tests.support.builders import add_runs, make_change, make_run
from tests.support.processes import RUNGRAPH, run_rungraph

pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")

LONG_ADDRESS = 'module.platform.module.node_groups.aws_launch_template.workers["spot, large"]'
WORDS = st.text("ab.漢", min_size=1, max_size=12)
ROW = st.tuples(WORDS, st.text("xyz._", min_size=1, max_size=130), st.lists(WORDS, max_size=20).map(" ".join), WORDS)


@given(st.lists(ROW, min_size=1, max_size=12), st.integers(40, 130))
def test_table_fits_the_width_and_never_splits_an_address(rows, width):
    def build_table():
        columns = dict(zip(("stack", "address", "message", "runs"), map(list, zip(*rows, strict=True)), strict=True))
        return TextTable(columns, "address", optional_columns=["runs"])

    lines, addresses = list(build_table().render(width)), {row[1] for row in rows}
    assert [line for line in lines if cell_len(line) > width and line not in addresses] == []
    assert {word for row in rows for word in " ".join(row[1:3]).split()} <= {
        variant for word in " ".join(lines).split() for variant in (word, word[:-1])
    }
    assert len(list(build_table().render(None))) == len(rows) + 1


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    location = tmp_path_factory.mktemp("tables") / "archive.db"
    labels = {"commit": "3f2a9c1d5e7b8a90123456789abcdef012345678", "actor": "deploy-bot"}
    changes = [
        make_change(LONG_ADDRESS, "replace", forced_by=["image_id"], line=7),
        make_change("r.b", "move", moved_from=LONG_ADDRESS + "x"),
    ]
    with open_archive(str(location)) as archive:
        runs = (
            make_run(1, "r.a", changes=[make_change("r.a")]),
            make_run(2, "r.a r.b", id="ab" * 12, labels=labels, changes=changes),
        )
        add_runs(archive, *runs, stack="platform-production")
    return location


def run_on_terminal(width, *arguments):
    primary_fd, secondary_fd = pty.openpty()
    termios.tcsetwinsize(secondary_fd, (24, width))
    environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    subprocess.run([*RUNGRAPH, *arguments], stdout=secondary_fd, env=environment, check=True, timeout=60)
    with os.fdopen(primary_fd, "rb", buffering=0) as screen, os.fdopen(secondary_fd):
        return screen.read(4096).decode().splitlines()


@pytest.mark.parametrize("command", ["runs", "changes", "history *", "changes abab"])
def test_terminal_output_fits_and_includes_commit_and_actor(store, command):
    lines = run_on_terminal(80, *command.split(), "--store", store)
    assert max(map(len, lines)) <= 80
    assert {"abababab", "3f2a9c1", "deploy-bot"} <= set(" ".join(lines).split())
    assert command == "runs" or any(LONG_ADDRESS in line for line in lines)


def test_piped_output_has_one_line_per_row(store):
    header, *rows = run_rungraph("changes", "--store", store, COLUMNS="40").stdout.splitlines()
    assert header.split() == ["stack", "started", "(UTC)", "run", "commit", "by", "address", "action", "status", "why"]
    assert [row.split()[3] == "abababab" for row in rows] == [True, True, False]
    header = run_rungraph("changes", "abab", "--store", store).stdout.split("\n\n")[1].splitlines()[0]
    assert header.split() == ["address", "action", "status", "why", "moved", "from", "line"]
