"""Login through nginx, which terminates TLS and forwards plain HTTP to the server, as the docs advise."""

import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect
from tenacity import retry, stop_after_delay, wait_fixed

from tests.support.processes import run_server

TOKEN = "read-token-0123456789"
CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        location / {{
            proxy_pass {site};
            proxy_set_header Host $http_host;
            {headers}
        }}
    }}
}}
"""
CERTIFICATE_COMMAND = (
    "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out certificate.pem"
)


@retry(stop=stop_after_delay(30), wait=wait_fixed(0.05), reraise=True)
def wait_for_port(port):
    socket.create_connection(("127.0.0.1", port)).close()


@pytest.fixture(
    params=["proxy_set_header X-Forwarded-Proto $scheme;", ""], ids=["scheme-forwarded", "scheme-not-forwarded"]
)
def proxy_url(request, sample_store, tmp_path):
    """Yield the URL of an nginx proxy, once with and once without the X-Forwarded-Proto header."""
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("this test needs nginx")
    subprocess.run(CERTIFICATE_COMMAND.split(), cwd=tmp_path, check=True, capture_output=True)
    with run_server(sample_store, RUNGRAPH_READ_TOKENS=TOKEN) as server_url:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        (tmp_path / "nginx.conf").write_text(CONFIGURATION.format(port=port, site=server_url, headers=request.param))
        with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
            try:
                wait_for_port(port)
                yield f"https://127.0.0.1:{port}"
            finally:
                process.terminate()


def test_the_cookie_is_secure_behind_a_proxy(browser, proxy_url):
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(f"{proxy_url}/runs")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text("Runs")
        assert page.url == f"{proxy_url}/runs"
        assert [(cookie["secure"], cookie["httpOnly"]) for cookie in context.cookies()] == [(True, True)]
        expect(page.locator("#curl")).to_contain_text(f"curl {proxy_url}/graphql")

        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in to rungraph")
        assert context.cookies() == []
