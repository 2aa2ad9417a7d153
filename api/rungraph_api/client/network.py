"""Proxy selection and TLS trust for the client."""

import os
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

import httpx
import truststore

from rungraph_schema.errors import InvalidInput


def select_proxy(url: httpx.URL) -> httpx.Proxy | None:
    """Return the proxy that the environment configures for `url`, if any.

    httpx can read the environment itself, but it fails on an IPv6 range in NO_PROXY and ignores an IPv4 range.
    """
    proxies = getproxies()
    proxy_url = proxies.get(url.scheme) or proxies.get("all")
    no_proxy_entries = proxies.get("no", "").replace(",", " ").split()
    if not proxy_url or _should_bypass_proxy(url, no_proxy_entries):
        return None
    try:
        ssl_context = create_ssl_context() if proxy_url.startswith("https://") else None
        return httpx.Proxy(proxy_url if "://" in proxy_url else f"http://{proxy_url}", ssl_context=ssl_context)
    except ValueError, httpx.InvalidURL:  # The original message would contain the proxy's password.
        variable = f"{url.scheme.upper()}_PROXY" if proxies.get(url.scheme) else "ALL_PROXY"
        raise InvalidInput(f"{variable} must be an http, https, socks5 or socks5h URL") from None


def _should_bypass_proxy(url: httpx.URL, no_proxy_entries: list[str]) -> bool:
    for entry in no_proxy_entries:
        with suppress(ValueError):
            if ip_address(url.host) in ip_network(entry.replace("[", "").replace("]", ""), strict=False):
                return True
        if entry == "*" or (entry.startswith("*.") and url.host.endswith(entry[1:].lower())):
            return True
    return bool(proxy_bypass(url.netloc.decode()))


def create_ssl_context() -> ssl.SSLContext:
    """Return a context that trusts the system's certificates, and those in SSL_CERT_FILE or SSL_CERT_DIR."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    certificate_file = os.environ.get("SSL_CERT_FILE") or None
    certificate_directory = os.environ.get("SSL_CERT_DIR") or None
    try:
        if certificate_file or certificate_directory:
            context.load_verify_locations(certificate_file, certificate_directory)
    except OSError as error:
        message = f"cannot read certificates from SSL_CERT_FILE ({certificate_file}): {error.strerror}"
        raise InvalidInput(message) from None
    return context
