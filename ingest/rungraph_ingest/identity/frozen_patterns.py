"""The credential patterns that run ids depend on. Never edit them: a change gives stored runs new ids."""

import re

_SECRET_NAME = (
    r"(?i:password|passwd|passphrase|secret|token|credentials"
    r"|(?:api|access|secret|private|account|client|master|license)[_-]?key)"
)
_NOT_SECRET = r"(?!(?:(?<=[cC]lient)|(?<=[nN]ext)|(?<=[pP]age)|(?<=[iI]dempotency)|(?<=Request))Token)"
_QUOTE = r"""\\?["']"""
_NO_VALUE = r"(?!\[|\([sk]|<[a-z]{3,12}>|\*\*|\$?\{|(?:null|nil|true|false)\b|(?:var|local|data|module)\.)"
_VALUE = rf"""{_NO_VALUE}(?P<secret>(?<=")(?:[^"\\\n]|\\[^"\n])++|(?<=')[^'\n]++|[^\s"'&\\]++)"""
_TOKEN_BODY_BY_PREFIXES = {
    "AKIA ASIA": r"[A-Z0-9]{16}",
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_": r"\w{20,}+",
    "glpat- glrt- gldt- glcbt-": r"[\w-]{20,}+",
    "xoxb- xoxp- xoxa- xapp- hooks.slack.com/services/": r"[\w/-]{10,}+",
    "AIza ya29. GOCSPX-": r"[\w.-]{20,}+",
    "hvs. hvb.": r"[\w-]{20,}+",
    "sk_live_ rk_live_ sk-ant- sk-proj- dop_v1_ pypi-AgE": r"[\w-]{20,}+",
    "eyJ": r"[\w-]{8,}+(?:\.[\w-]++){0,2}",
}


def _build_token_pattern(prefixes: str, body: str) -> str:
    alternatives = "|".join(map(re.escape, prefixes.split()))
    return rf"(?<![A-Za-z0-9])(?P<secret>(?:{alternatives}){body})"


_PATTERN_SOURCES = (
    r"(?s)(?P<secret>-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(?:-----END|\Z))",
    r"://[^\s:/@\"]*+:(?!\[redacted|\*\*)(?P<secret>[^\s/\"]+)@",
    (
        rf"(?i:authorization)(?:{_QUOTE})?\s*+[:=]\s*+(?:\[(?!redacted))?(?:{_QUOTE})?+(?![(<*]|\[redacted)"
        r"(?P<secret>AWS4-\S++(?: (?:Credential|SignedHeaders|Signature)=[^\s\"']++)*+"
        r"""|(?:[A-Z][\w-]*+|bearer|basic|token) (?!\|)[^\s"'\\]++|[^\s"'\\]{16,}+)"""
    ),
    r"Bearer (?P<secret>[\w.~+/=-]{12,}+)",
    (
        rf"(?i:\bx(?:-[a-z]{{1,20}}){{0,4}}-(?:token|key)|private-token|cookie): {_NO_VALUE}"
        r"(?P<secret>[^\s\"'\\]{8,}+)"
    ),
    r"(?:Signature|s(?<!\ws)ig)=(?P<secret>[\w%+/=-]{16,}+)",
    *(_build_token_pattern(prefixes, body) for prefixes, body in _TOKEN_BODY_BY_PREFIXES.items()),
    r"(?P<secret>\w{14}\.atlasv1\.[\w-]{20,}+)",
    rf"{_NOT_SECRET}{_SECRET_NAME}(?:{_QUOTE})?\s*+(?:=(?!>)\s*+(?:{_QUOTE})?+|:\s*+{_QUOTE}){_VALUE}",
    rf"{_SECRET_NAME}: ++{_VALUE}",
    rf"(?<!\S)--?[\w-]{{0,30}}{_SECRET_NAME} ++(?:{_QUOTE})?+(?!-){_VALUE}",
    r"://(?P<secret>[\w-]{20,}+)@",
    r"://[^\s:/@]++:(?!\d++/)(?P<secret>[^\s@]{1,200}+)@",
)
FROZEN_PATTERNS = tuple(map(re.compile, _PATTERN_SOURCES))
"""Applied in order. The group `secret` of each is the part to remove."""

FROZEN_KEYWORDS = (
    *("password", "passwd", "passphrase", "secret", "token", "credentials", "key", "authorization", "cookie"),
    *("://", "bearer ", "signature=", "sig=", ".atlasv1.", "error running command", "error message:", "output:"),
    *" ".join(_TOKEN_BODY_BY_PREFIXES).split(),
)
"""Text that contains none of these, in any case, is left unchanged."""
