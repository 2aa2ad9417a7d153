import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from rungraph_archive.archive import open_archive
from rungraph_ingest.api import read_path
from rungraph_ingest.readers.options import ParseOptions
from tests.neo4j_server import Neo4jServer, find_missing_tools
from tests.support.builders import HISTORY_LOGS, MARKUP_LOG, add_runs

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Remove inherited store settings, so that tests access only the stores that they create.
for name in [name for name in os.environ if name.startswith(("RUNGRAPH_", "NEO4J_"))]:
    del os.environ[name]

# A shell starts background jobs with these signals ignored, and subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.config.getoption("--no-skips"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def temporary_default_store(tmp_path_factory):
    os.environ["RUNGRAPH_STORE"] = str(tmp_path_factory.mktemp("default") / "archive.db")


@pytest.fixture(scope="session")
def neo4j_server():
    if missing_tools := find_missing_tools():
        pytest.skip(f"Neo4j tests need Java 25 and Maven; not found: {', '.join(missing_tools)}")
    server = Neo4jServer(tempfile.mkdtemp(prefix="rungraph-neo4j-")).start()
    os.environ.update(server.environment)
    yield server
    server.kill()
    shutil.rmtree(server.home)


@pytest.fixture(scope="session", params=["sqlite", "neo4j"])
def empty_store(request, tmp_path_factory):
    """Return a function that returns the location of an empty store. Parametrized by store type."""
    if request.param == "sqlite":
        return lambda: str(tmp_path_factory.mktemp("store") / "archive.db")
    server = request.getfixturevalue("neo4j_server")

    def clear_store():
        server.clear()
        return server.url

    return clear_store


@pytest.fixture
def location(empty_store):
    return empty_store()


@pytest.fixture
def archive(location):
    with open_archive(location) as opened:
        yield opened


@pytest.fixture(scope="session")
def example_runs():
    """Return the eight runs of eks-prod, oldest first, then one run with markup in its instance keys."""
    return [run for log in (*HISTORY_LOGS, MARKUP_LOG) for run in read_path(str(log), ParseOptions())]


@pytest.fixture(scope="module")
def examples(empty_store, example_runs):
    """Return the location of a store containing `example_runs`. Do not use with `location` in one module."""
    location = empty_store()
    with open_archive(location) as opened:
        add_runs(opened, *example_runs[:-1], stack="eks-prod")
        add_runs(opened, example_runs[-1], stack="hostile")
    return location
