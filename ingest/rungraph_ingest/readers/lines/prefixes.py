"""Infers the prefix before Terraform's text on each line, without rules for specific CI systems.

A prefix has a pattern, which is its punctuation around any words and numbers, and a label, which is its words without
timestamps and counters. Lines with different labels come from different processes.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from rungraph_ingest.readers.lines import BOX_BORDER
from rungraph_schema.addresses import INSTANCE_ADDRESS

MAX_PREFIX_LENGTH = 512
_MAX_PATTERNS = 16

_PROGRAM = r"\"?(?:\S*[/\\])?(?:terraform|tofu|terragrunt)[\w.-]*+\"? "
# Without an envelope, these phrases show where console text begins. Other programs also print the `weak` ones.
_PHRASE = re.compile(
    rf"(?<![^\s|\]>])(?:{INSTANCE_ADDRESS}(?: \((?!\w++-exec)[^()]*+\))?: "
    r"(?:Refreshing state|Reading|Creating|Modifying|Destroying)\.\.\."
    rf"|# {INSTANCE_ADDRESS}(?: \([^()]*+\))? (?:will|must) be |No changes\. |Plan: \d++ to |Planning failed\. "
    r"|(?:Terraform|OpenTofu) (?:will perform|planned) the |The Terraform execution plan has "
    r"|Apply complete! |Destroy complete! |│ Error: "
    rf"|(?:\++ |\[command\]|##\[group\]Run |Running command:? ){_PROGRAM}"
    rf"|(?P<weak>(?:{BOX_BORDER} )?Error: |(?:\$ )?{_PROGRAM}"
    rf"|Move \"|Removed {INSTANCE_ADDRESS}$|```|Ran (?:Plan|Apply) for ))"
)
_UNPREFIXED = re.compile(rf"\s*+# |{INSTANCE_ADDRESS}: [A-Z][a-z]++(?:\.\.\.| complete| state)")
# Text after one of these markers is quoted: from a provisioner, in an error, or in a value.
QUOTATION_MARKER = re.compile(r"-exec\): |│|^  \| |Output: | = ")
# Plain words or a comment marker are not a prefix: they indicate documentation about Terraform.
_PROSE = re.compile(r"\s*+(?:# |//|\* )|\D*[^\W\d][,.]? \s*+$|\s*+[-+~]\s*+$")
# CDK for Terraform puts a name before the first line of each output chunk, and indents the others equally.
_CHUNK_NAME = re.compile(r"(?<!\S)[A-Za-z][\w-]++ {2,}+$")
_TOKEN = re.compile(r"(\d[\d.TZ+-]*+(?![\w./+-]))|([\w./+-]++)|(\s++)|.")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d++)?(?:Z|[+-]\d\d:?\d\d)?")
_TIME = re.compile(r"\d\d:\d\d")
_WORD = re.compile(r"#\d++|(?<!\w)\[\d\d?\]|[\w./\\+-]++")
_VARIABLE_WORD = re.compile(
    r"(?i:std(?:out|err)|out|err|trace|debug?|info|warn(?:ing)?|erro?r?|verbose|[ap]m|utc|gmt|[a-z]{1,2}[sd]t)"
    r"|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun|[IWE]\d{4}"
    r"|.*\.(?:go|py|rb|js)|(?=.*\d)[0-9a-f-]{8,}|(?![^\W\d])(?!.*[^\W\d_]{3})[^#\[]*+"
)
_STREAM_AND_FLAG = re.compile(r"\bstd(?:out|err) [FP]\b")
_UNIT = re.compile(r"\[(?:\./|(?=\.\./|/|[A-Za-z]:[/\\]))([^\]]++)\]\s*+$")


class LinePrefix(NamedTuple):
    """The timestamp, process label and Terragrunt unit that a line's prefix contains."""

    timestamp_text: str
    label: str
    unit: str | None


def parse_prefix(text: str) -> LinePrefix:
    timestamp = _TIMESTAMP.search(text)
    if timestamp is None:
        return LinePrefix("", *_parse_label(text))
    return LinePrefix(timestamp[0], *_parse_label(f"{text[: timestamp.start()]} {text[timestamp.end() :]}"))


@lru_cache(maxsize=1024)
def _parse_label(text: str) -> tuple[str, str | None]:
    """Return the label and the unit in `text`, a prefix without its timestamp."""
    if unit := _UNIT.search(text):
        return unit[1], unit[1]
    words = _WORD.findall(_STREAM_AND_FLAG.sub("", text))
    return " ".join(word for word in words if not _VARIABLE_WORD.fullmatch(word)), None


def build_prefix_pattern(prefix: str) -> str:
    """Return a regular expression that matches the punctuation of `prefix` around any words and numbers."""
    if prefix[-1:].isalnum():  # With no trailing separator, only the width shows where the prefix ends.
        return f".{{{len(prefix)}}}"
    parts = []
    for token in _TOKEN.finditer(prefix.rstrip()):
        number, word, whitespace = token.groups()
        if number:
            parts.append(r"\d[\w./+-]*+")
        elif word:
            parts.append(r"[\w./+-]++")
        elif whitespace:
            parts.append(r"\s++")
        else:
            parts.append(re.escape(token[0]))
    if prefix:
        parts.append(r"\s*+")
    return "".join(parts)


class PrefixPatterns:
    """The most recently inferred prefix patterns of a file."""

    def __init__(self) -> None:
        self.patterns: list[re.Pattern[str]] = []
        self.has_chunk_names = False
        """Output is in named chunks: a line that is indented instead of named continues the last named chunk."""

    def add_pattern(self, pattern: str) -> None:
        if pattern and all(pattern != compiled.pattern for compiled in self.patterns):
            self.patterns = [*self.patterns[1 - _MAX_PATTERNS :], re.compile(pattern)]

    def find_prefix_end(self, text: str, limit: int = MAX_PREFIX_LENGTH) -> int:
        """Return the end offset of the longest known prefix within the first `limit` characters of `text`."""
        end = 0
        for pattern in self.patterns:
            if (match := pattern.match(text, 0, limit)) and match.end() > end:
                end = match.end()
        return end

    def learn_from_phrase(self, text: str) -> int:
        """Return the end offset of the prefix in `text`, and add its pattern if a Terraform phrase follows it."""
        if not self.patterns and _UNPREFIXED.match(text):
            return 0
        phrase = _PHRASE.search(text, 0, MAX_PREFIX_LENGTH)
        if phrase is None:
            return self.find_prefix_end(text)
        if phrase.start() == 0 and not (phrase["weak"] and self.patterns):
            return 0
        prefix = text[: phrase.start()]
        end = self.find_prefix_end(text, MAX_PREFIX_LENGTH if phrase["weak"] else len(prefix))
        unmatched = prefix[end:]
        if not unmatched.strip() or QUOTATION_MARKER.search(unmatched) or (unmatched.count('"') % 2):
            return end
        if phrase["weak"] and not _is_unambiguous_prefix(unmatched):
            return end
        name = _CHUNK_NAME.search(prefix.removesuffix("  ") if phrase[0][0] in "#│" else prefix)
        if (
            name
            and not phrase["weak"]
            and not _VARIABLE_WORD.fullmatch(name[0].rstrip())
            and not _PROSE.match(unmatched[: max(0, name.start() - end)])
        ):
            outer_pattern = build_prefix_pattern(prefix[: name.start()])
            self.add_pattern(outer_pattern)
            self.add_pattern(outer_pattern + r"(?<!\S)[A-Za-z][\w-]++ {2}\s*+")
            self.has_chunk_names = True
        elif _PROSE.match(unmatched):
            return end
        else:
            self.add_pattern(build_prefix_pattern(prefix))
        return len(prefix)


def _is_unambiguous_prefix(text: str) -> bool:
    """Return whether `text` ends in `]` or `|`, or contains a time and does not end in a word."""
    last_token = text.split()[-1]
    if last_token.endswith(("]", "|")):
        return True
    ends_in_word = last_token.rstrip(":").isalpha() and len(last_token) > 1
    return bool(_TIME.search(text)) and not ends_in_word
