"""Text from a log is escaped in every format."""

import csv
import io
import json

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from rungraph_archive.archive import open_archive
from rungraph_cli.main import COMMAND_NAMES, app, get_command_summary
from tests.support.builders import REPOSITORY_ROOT, add_runs, make_change, make_failure, make_run

RELEASED_CSV_HEADERS = json.loads((REPOSITORY_ROOT / "tests/cli/released_csv_headers.json").read_text())
STACK = '=cmd|"x"`</td>[bold] @everyone\\'
KEYS = ["<script>alert(1)</script>", "a|b", "a\\|b", "`x``", "[link](http://x)", "[red]x[/red]", "@team"]
MESSAGE = "=1+1\x1b[2J\r\n\u202e<img src=x>"


@pytest.fixture(scope="module")
def run_query(tmp_path_factory):
    store = str(tmp_path_factory.mktemp("output") / "archive.db")
    changes = [make_change(f'r.a["{key}"]', "replace") for key in KEYS]
    run = make_run(1, "r.b>r.a", changes=changes, failures=[make_failure(None, MESSAGE)], outcome="failed")
    with open_archive(store) as archive:
        add_runs(archive, run, stack=STACK)
        add_runs(archive, make_run(2, " ".join(f"r.n{n}>r.hub" for n in range(1200))), make_run(3), stack="wide")

    def invoke_command(*arguments):
        return CliRunner().invoke(
            app,
            [argument.replace("RUN", run.id) for argument in (*arguments, "--store", store)],
            catch_exceptions=False,
        )

    return invoke_command


def test_table_preserves_keys_and_escapes_control_characters(run_query):
    assert all(key in run_query("changes", "RUN").stdout for key in KEYS)
    assert all(line.isprintable() for line in run_query("explain").stdout.split("\n"))


@pytest.mark.parametrize("arguments", [("changes", "RUN"), ("explain",), ("impact", "--run", "RUN")])
def test_markdown_renders_no_markup_from_a_log(run_query, arguments):
    tokens = MarkdownIt().enable("table").parse(run_query(*arguments, "--format", "markdown").stdout)
    spans = [span for token in tokens for span in token.children or ()]
    assert {span.type for span in spans} == {"text", "code_inline"}
    assert not [span.content for span in spans if span.type == "text" and set(span.content) & set("<@|`[")]
    if arguments[0] == "changes":
        assert {f'r.a["{key}"]' for key in KEYS if "\\" not in key} <= {span.content for span in spans}


def test_csv_escapes_formulas(run_query):
    (row,) = csv.DictReader(io.StringIO(run_query("failures", "RUN", "--format", "csv").stdout))
    assert row["message"].startswith("'=1+1\\x1b")
    assert (
        next(csv.DictReader(io.StringIO(run_query("dependents", "r.a", "--format", "csv").stdout)))["stack"]
        == f"'{STACK}"
    )


@pytest.mark.parametrize("command", RELEASED_CSV_HEADERS)
def test_csv_keeps_the_released_columns_in_order(run_query, command):
    expected = RELEASED_CSV_HEADERS[command].split(",")
    assert run_query(*command.split(), "--format", "csv").stdout.splitlines()[0].split(",")[: len(expected)] == expected


def test_diagrams_quote_their_labels(run_query):
    dot, mermaid = (run_query("dependents", "r.a", "--format", name).stdout for name in ("dot", "mermaid"))
    assert r'label="=cmd|\"x\"`</td>[bold] @everyone\\";' in dot
    assert 'subgraph s0["#61;cmd#124;#34;x#34;#96;#60;/td#62;#91;bold#93; #64;everyone#92;"]' in mermaid
    assert ("n0 -> n1" in dot, "n0 --> n1" in mermaid) == (True, True)


def test_truncated_lists_are_reported(run_query):
    assert "Showing 100 of 1,200 rows" in run_query("dependents", "r.hub").stdout
    assert len(json.loads(run_query("dependents", "r.hub", "--format", "json").stdout)["nodes"]) == 1200
    result = run_query("dependents", "r.hub", "--format", "csv", "--first", "3")
    assert (len(result.stdout.splitlines()), "3 of 1,200" in result.stderr, "1 with no graph" in result.stderr) == (
        4,
        True,
        True,
    )


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_every_command_has_help_and_documentation(name):
    usage, example, *other_lines = CliRunner().invoke(app, [name, "--help"], terminal_width=78).stdout.splitlines()
    assert (usage.startswith("Usage"), example.startswith(f"Example: rungraph {name}"), len(other_lines) < 62) == (
        True,
    ) * 3
    assert get_command_summary(name)
    assert f"`{name}" in (REPOSITORY_ROOT / "docs/cli.md").read_text()
