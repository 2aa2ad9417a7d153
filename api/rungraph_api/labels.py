"""Run labels, as the upload routes and the command line take them."""

import re
from collections.abc import Iterable

from rungraph_ingest.pipeline.writer import validate_labels
from rungraph_schema.errors import InvalidInput


def parse_labels(pairs: Iterable[str], parameter: str) -> dict[str, str]:
    """Parse `pairs` of the form KEY=VALUE. An error names `parameter` and never a value, which may be a secret."""
    labels: dict[str, str] = {}
    for pair in pairs:
        key, separator, value = pair.partition("=")
        if not separator or not re.fullmatch(r"[\w./-]+", key):
            raise InvalidInput(f"{parameter} takes KEY=VALUE, with only letters, digits and _ . - / in the key")
        if labels.setdefault(key, value) != value:
            raise InvalidInput(f"{parameter} gives {key} two values")
    return validate_labels(labels)
