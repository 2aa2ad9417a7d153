"""Bearer tokens, and the read-only session cookies that they can be exchanged for."""

import hashlib
import hmac
import time
from enum import IntEnum

from rungraph_api.settings import Settings

SESSION_COOKIE = "rungraph_session"
SESSION_LIFETIME_SECONDS = 12 * 3600


class Permission(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


class Authenticator:
    def __init__(self, settings: Settings) -> None:
        # Digests all have the same length, so comparing them does not leak the length of a token.
        self._permissions: dict[bytes, Permission] = {}
        for tokens, permission in ((settings.read_tokens, Permission.READ), (settings.write_tokens, Permission.WRITE)):
            for token in tokens:
                self._permissions[_compute_digest(token.get_secret_value())] = permission
        self.is_enabled = bool(self._permissions)

    def get_permission(self, token: str) -> Permission:
        token_digest = _compute_digest(token)
        matches = [
            permission for digest, permission in self._permissions.items() if hmac.compare_digest(digest, token_digest)
        ]
        return max(matches, default=Permission.NONE)

    def create_session_cookie(self, token: str) -> str | None:
        """Return a read-only session cookie for `token`, or None if `token` is invalid.

        Every server that is configured with `token` accepts the cookie, until it expires or `token` is revoked.
        """
        if not self.get_permission(token):
            return None
        expiry = str(int(time.time()) + SESSION_LIFETIME_SECONDS)
        return _sign_expiry(expiry, _compute_digest(token))

    def is_valid_cookie(self, cookie: str) -> bool:
        expiry = cookie.partition(".")[0]
        cookie_digest = _compute_digest(cookie)
        matches = [
            hmac.compare_digest(_compute_digest(_sign_expiry(expiry, key)), cookie_digest) for key in self._permissions
        ]
        return any(matches) and int(expiry) > time.time()


def _compute_digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _sign_expiry(expiry: str, key: bytes) -> str:
    signature = hmac.new(key, expiry.encode(errors="replace"), "sha256").hexdigest()
    return f"{expiry}.{signature}"
