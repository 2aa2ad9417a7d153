import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.api.explorer.samples import populate_store
from tests.support.processes import run_server

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def sample_store(tmp_path_factory):
    store = str(tmp_path_factory.mktemp("explorer") / "archive.db")
    populate_store(store)
    return store


# Not session-scoped: while Playwright runs, no other test can start an event loop.
@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not path:
        pytest.skip("browser tests need Chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def server_url(browser, sample_store):
    with run_server(sample_store) as url:
        yield url


@pytest.fixture(params=[1280, 390], ids=["desktop", "phone"])
def page(request, browser, server_url):
    """Yield a browser page. Fail the test on any console message, such as a content security policy violation."""
    messages = []
    with browser.new_context(base_url=server_url, viewport={"width": request.param, "height": 800}) as context:
        page = context.new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: messages.append(str(message)))
        yield page
    assert [message for message in messages if "status of 404" not in message] == []
