"""Credential patterns. One table is used both to report a credential in a log and to redact it."""

import re
from dataclasses import dataclass
from itertools import product

REDACTED = "[redacted]"


@dataclass(frozen=True, eq=False)
class CredentialPattern:
    kind: str
    keywords: tuple[str, ...]
    """A log line is matched against `pattern` only if it contains one of these."""
    pattern: re.Pattern[str]
    """Its group `secret` is the text to redact."""


def _define_credential(kind: str, keywords: list[str], pattern: str) -> CredentialPattern:
    return CredentialPattern(kind, tuple(keywords), re.compile(pattern))


def _define_token(kind: str, prefixes: str, body_pattern: str) -> CredentialPattern:
    """Define a token that consists of one of the space-separated `prefixes` and a match of `body_pattern`."""
    prefix_pattern = "|".join(map(re.escape, prefixes.split()))
    return _define_credential(
        kind, prefixes.split(), rf"(?<![A-Za-z0-9])(?P<secret>(?:{prefix_pattern}){body_pattern})"
    )


def _build_assignment_keywords(*names: str) -> list[str]:
    """Return each of `names` in each letter case, followed by each character that can begin an assignment."""
    case_variants = [case(name) for name in names for case in (str.lower, str.upper, str.title)]
    return ["".join(parts) for parts in product(case_variants, ("=", ":", '"', "'", '\\"', " =", "  "))]


_SECRET_NOUNS = ("password", "passwd", "passphrase", "secret", "token", "credentials")
_KEY_PREFIXES = ("api", "access", "secret", "private", "account", "client", "master", "license")
SECRET_WORDS = (*_SECRET_NOUNS, "key")
"""Every match of `SECRET_NAME` contains one of these."""
SECRET_NAME = rf"(?i:{'|'.join(_SECRET_NOUNS)}|(?:{'|'.join(_KEY_PREFIXES)})[_-]?key)"
# Tokens that only make a request idempotent or fetch the next page.
_NOT_SECRET = r"(?!(?:(?<=[cC]lient)|(?<=[nN]ext)|(?<=[pP]age)|(?<=[iI]dempotency)|(?<=Request))Token)"
_QUOTE = r"""\\?["']"""
# Terraform's own placeholders, and expressions, appear in the position of a value.
_NOT_PLACEHOLDER = r"(?!\[|\([sk]|<[a-z]{3,12}>|\*\*|\$?\{|(?:null|nil|true|false)\b|(?:var|local|data|module)\.)"
_VALUE = rf"""{_NOT_PLACEHOLDER}(?P<secret>(?<=")(?:[^"\\\n]|\\[^"\n])++|(?<=')[^'\n]++|[^\s"'&\\]++)"""

CREDENTIAL_PATTERNS = (
    _define_credential(
        "private key",
        ["PRIVATE KEY"],
        r"(?s)(?P<secret>-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(?:-----END|\Z))",
    ),
    _define_credential("URL password", ["://"], r"://[^\s:/@\"]*+:(?!\[redacted|\*\*)(?P<secret>[^\s/\"]+)@"),
    _define_credential(
        "authorization header",
        _build_assignment_keywords("authorization"),
        rf"(?i:authorization)(?:{_QUOTE})?\s*+[:=]\s*+(?:\[(?!redacted))?(?:{_QUOTE})?+(?![(<*]|\[redacted)"
        r"(?P<secret>AWS4-\S++(?: (?:Credential|SignedHeaders|Signature)=[^\s\"']++)*+"
        r"""|(?:[A-Z][\w-]*+|bearer|basic|token) (?!\|)[^\s"'\\]++|[^\s"'\\]{16,}+)""",
    ),
    _define_credential("authorization header", ["Bearer "], r"Bearer (?P<secret>[\w.~+/=-]{12,}+)"),
    _define_credential(
        "session token or cookie",
        _build_assignment_keywords("-token", "-key", "cookie"),
        rf"(?i:\bx(?:-[a-z]{{1,20}}){{0,4}}-(?:token|key)|private-token|cookie): {_NOT_PLACEHOLDER}"
        r"(?P<secret>[^\s\"'\\]{8,}+)",
    ),
    _define_credential(
        "request signature", ["Signature=", "sig="], r"(?:Signature|s(?<!\ws)ig)=(?P<secret>[\w%+/=-]{16,}+)"
    ),
    _define_token("AWS access key", "AKIA ASIA", r"[A-Z0-9]{16}"),
    _define_token("GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{20,}+"),
    _define_token("GitLab token", "glpat- glrt- gldt- glcbt-", r"[\w-]{20,}+"),
    _define_token("Slack token", "xoxb- xoxp- xoxa- xapp- hooks.slack.com/services/", r"[\w/-]{10,}+"),
    _define_token("Google credential", "AIza ya29. GOCSPX-", r"[\w.-]{20,}+"),
    _define_token("Vault token", "hvs. hvb.", r"[\w-]{20,}+"),
    _define_token("API token", "sk_live_ rk_live_ sk-ant- sk-proj- dop_v1_ pypi-AgE", r"[\w-]{20,}+"),
    _define_token("JSON web token", "eyJ", r"[\w-]{8,}+(?:\.[\w-]++){0,2}"),
    _define_credential("HCP Terraform token", [".atlasv1."], r"(?P<secret>\w{14}\.atlasv1\.[\w-]{20,}+)"),
    _define_credential(
        "password or secret",
        _build_assignment_keywords(*_SECRET_NOUNS, "_key", "-key", "apikey")
        + [f"{key[1:]}Key" for key in _KEY_PREFIXES],
        rf"{_NOT_SECRET}{SECRET_NAME}(?:{_QUOTE})?\s*+(?:=(?!>)\s*+(?:{_QUOTE})?+|:\s*+{_QUOTE}){_VALUE}",
    ),
)

# These match prose too often to be reported as exposures, but their matches are still redacted.
AMBIGUOUS_PATTERNS = (
    re.compile(rf"{SECRET_NAME}: ++{_VALUE}"),
    re.compile(rf"(?<!\S)--?[\w-]{{0,30}}{SECRET_NAME} ++(?:{_QUOTE})?+(?!-){_VALUE}"),
    re.compile(r"://(?P<secret>[\w-]{20,}+)@"),
    re.compile(r"://[^\s:/@]++:(?!\d++/)(?P<secret>[^\s@]{1,200}+)@"),
)
