import anyio
import httpx
import pytest

from rungraph_api.app import create_app
from rungraph_api.settings import Settings
from rungraph_archive.archive import open_archive
from tests.support.builders import add_runs, make_run

RUN = make_run(1, "t.b>t.a")


@pytest.fixture
def small_archive(tmp_path):
    with open_archive(str(tmp_path / "archive.db")) as archive:
        add_runs(archive, RUN)
        yield archive


def fetch_page(archive, path, **settings):
    async def send_request():
        transport = httpx.ASGITransport(create_app(archive, Settings(**settings)))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.get(path)

    return anyio.run(send_request)


@pytest.mark.parametrize("path", ["/stack?stack=prod", "/address?stack=prod&address=t.a", f"/run?id={RUN.id}"])
def test_page_opens_one_session(small_archive, monkeypatch, path):
    deadlines, open_session = [], small_archive.open_session

    def record_deadline(deadline):
        deadlines.append(deadline)
        return open_session(deadline)

    monkeypatch.setattr(small_archive, "open_session", record_deadline)
    assert fetch_page(small_archive, path).status_code == 200
    assert len(deadlines) == 1


def test_page_reports_an_expired_deadline(small_archive):
    response = fetch_page(small_archive, "/stack?stack=prod", max_query_seconds=1e-9)
    assert (response.status_code, "Limit exceeded" in response.text) == (413, True)
