"""Detects a file's type from its first bytes."""

import re

SUPPORTED_INPUTS_HINT = (
    "rungraph reads a state, the output of `terraform show -json`, console output, "
    "or what Terraform or OpenTofu writes with TF_LOG=trace and TF_LOG_PATH=$PWD/run.log"
)
SAVED_PLAN_DESCRIPTION = "a saved plan in binary form; give the output of `terraform show -json PLAN`"

# A tar archive starts with a member's name, which can resemble any other signature, so it is tested first.
_ARCHIVE_SIGNATURES = [
    (rb"(?s).{257}ustar(?:\x0000|  \0)", "tar"),
    (rb"PK(?:\x03\x04|\x05\x06|\x07\x08)", "zip"),
]
_BINARY_SIGNATURES = [
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image"),
    (rb"%PDF-", "a PDF document"),
    (rb"\x7fELF|MZ\x90\0|[\xce\xcf]\xfa\xed\xfe", "a program"),
    (rb"SQLite format 3\0", "an SQLite database"),
    (rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x04\x22\x4d\x18", "packed with 7-Zip, RAR or LZ4; unpack it first"),
    (rb"tfplan[\x01\x02]", "a saved plan of Terraform 0.11 or earlier"),
]
# The first matching pattern determines the type.
_TEXT_PATTERNS = [
    (rb"\A\s*\Z", "empty"),
    (rb"\A\s*(?:\{\s*\"|\[\s*[{\"\]])", "JSON of another kind"),
    (rb'"terraform_version": ?"', "a plan or state with other text before it; keep only the JSON"),
    (rb"\A\s*digraph\b", "the output of `terraform graph`"),
    (
        rb'^(?:(?:resource|data|module|variable|output|provider) +"|(?:terraform|locals) *\{)',
        "Terraform configuration",
    ),
    (rb"\A\s*<(?:!doctype html|html)", "a web page"),
    (rb"\0", "binary data"),
]


def detect_archive_format(head: bytes) -> str | None:
    return next((name for pattern, name in _ARCHIVE_SIGNATURES if re.match(pattern, head)), None)


def describe_binary_type(head: bytes) -> str | None:
    """Return a description of the binary format whose signature starts `head`, or None if there is none."""
    return next((description for pattern, description in _BINARY_SIGNATURES if re.match(pattern, head)), None)


def describe_text_type(head: bytes) -> str:
    """Return a description of a file that starts with `head` and contains no run."""
    for pattern, description in _TEXT_PATTERNS:
        if re.search(pattern, head, re.DOTALL | re.MULTILINE | re.IGNORECASE):
            return description
    return "text with no Terraform or OpenTofu run in it"


def format_unsupported_type(description: str) -> str:
    """Return the error message for a file of the type `description`, with a hint unless it includes one."""
    message = f"not a log, plan or state: it seems to be {description}"
    return message if ";" in description else f"{message}; {SUPPORTED_INPUTS_HINT}"
