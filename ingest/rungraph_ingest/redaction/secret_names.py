"""Detects names that denote a secret, in any common naming convention."""

import re

# A word starts after a non-letter, or at a camelCase boundary.
_WORD_START = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_SECRET_KEY_PREFIXES = (
    "api|access|secret|private|account|client|master|license|shared|signing|encryption|ssh|app|application"
    "|primary|secondary|subscription|storage|session|admin|deploy|integration|routing|service"
)
_PUBLIC_KEY_PREFIXES = "tag partition sort hash range object kms public foreign state index map s3"
_NO_PUBLIC_PREFIX = "".join(rf"(?<!{word})(?<!{word}[_-])" for word in _PUBLIC_KEY_PREFIXES.split())
_BEFORE_ASSIGNMENT = r"""(?=\\*["']?\s*[=:>])"""

SECRET_WORD = re.compile(
    rf"""
      (?i: pass(?:wo?r?[dt]|[ _-]?phrase|code) | pwd | secret | token | credential | bearer | cookie | webhook
         | (?:{_SECRET_KEY_PREFIXES})[ _-]?key | key[ _-]?(?:material|data|base|string)
         | conn(?:ection)?[ _-]?str | identified\ (?:by|with) | user_?data | secure_?string
         | (?<!case.)(?<![a-z])sensitive | authorization(?:{_BEFORE_ASSIGNMENT}|\ header)
         | authentication | log[io]n\ (?:failed|as|with) )
    | {_WORD_START} (?i: psk | creds? | auth | dsn | sas | jwt | otp | pin | salt | hmac | signature | session_?id )
      (?![a-z])
    | (?i: pw | (?<=\w)(?<!by)(?<!com)pass ) (?![a-z])
    | {_WORD_START} (?i: pass(?:_|{_BEFORE_ASSIGNMENT}|(?=\ ["'])) )
    | (?i:{_NO_PUBLIC_PREFIX}) (?: (?<=\w[_-])(?i:key) | (?<=[a-z])Key ) \b
    | (?<![\w-]) (?i:key) (?==|\\*"\s*:)
    """,
    re.VERBOSE,
)
_METADATA_SUFFIX = re.compile(
    rf"(?:{_WORD_START}(?i:(?<!session.)(?<!session)id|arn)"
    r"|(?i:name|path|file|type|mode|method|length|version|prefix|scope|failure|failed|error|exception))s?$"
)


def is_secret_name(name: str) -> bool:
    """Return whether `name` denotes a secret, as `db_password` does, and not metadata, as `secret_names` does."""
    return bool(SECRET_WORD.search(f"{name}:")) and not _METADATA_SUFFIX.search(name)
