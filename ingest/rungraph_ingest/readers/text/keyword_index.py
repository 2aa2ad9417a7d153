"""The one keyword set that the scanner searches for, and what each keyword's index refers to."""

from functools import cache

from rungraph_ingest.keywords import KeywordMatcher
from rungraph_ingest.readers.lines import terragrunt
from rungraph_ingest.readers.text.common.terragrunt_units import UnitDependencyCollector
from rungraph_ingest.readers.text.console import recognizer
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.messages import MessagePattern
from rungraph_ingest.redaction.credentials import CREDENTIAL_PATTERNS, CredentialPattern

_SOURCES: list[MessagePattern | CredentialPattern | type[UnitDependencyCollector]] = [
    *messages.ALL_MESSAGES,
    *CREDENTIAL_PATTERNS,
    UnitDependencyCollector,
]
_SOURCED_KEYWORDS = [(source, keyword) for source in _SOURCES for keyword in source.keywords]

FIRST_CONSOLE_KEYWORD = len(_SOURCED_KEYWORDS)
"""The console's keywords have this index and all higher ones."""
MESSAGE_BY_KEYWORD = {
    index: source for index, (source, _) in enumerate(_SOURCED_KEYWORDS) if isinstance(source, MessagePattern)
}
CREDENTIAL_BY_KEYWORD = {
    index: (source, keyword)
    for index, (source, keyword) in enumerate(_SOURCED_KEYWORDS)
    if isinstance(source, CredentialPattern)
}
"""Maps an index to the credential and the keyword's text."""
UNIT_KEYWORDS = frozenset(
    index for index, (source, _) in enumerate(_SOURCED_KEYWORDS) if source is UnitDependencyCollector
)
AUXILIARY_KEYWORDS = UNIT_KEYWORDS.union(CREDENTIAL_BY_KEYWORD)
"""The keywords whose lines are searched in their raw form, whichever parser also gets them."""


@cache
def compile_keywords() -> KeywordMatcher:
    keywords = [*(keyword for _, keyword in _SOURCED_KEYWORDS), *recognizer.KEYWORDS, *terragrunt.KEYWORDS]
    return KeywordMatcher([keyword.encode() for keyword in keywords])


def find_keywords(text: str) -> list[int]:
    """Return the index of each keyword occurrence in `text`, in order."""
    return [index for _, index in compile_keywords().find_matches(text.encode())]


@cache
def get_keyword_indexes(patterns: frozenset[MessagePattern]) -> frozenset[int]:
    return frozenset(index for index, message in MESSAGE_BY_KEYWORD.items() if message in patterns)
