"""Redacts error messages, more strictly than other text, because providers echo the values that they were sent.

A secret can appear in any syntax, so this module does not match syntax. In a sentence that mentions a secret, it keeps
the tokens that are classified as prose and redacts the rest.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto

from rungraph_ingest.redaction.credentials import REDACTED
from rungraph_ingest.redaction.secret_names import SECRET_WORD, is_secret_name
from rungraph_ingest.redaction.text import MAX_REDACTION_PASSES, Redactor, redact_secret_group
from rungraph_ingest.redaction.word_classes import is_common_word, is_word_sequence
from rungraph_schema.keys import hash_cloud_id

# An unterminated quotation extends to the end, since the text may have been truncated inside it.
_QUOTED = r"""(?s:
      (?P<escapes>\\++)" .*? (?:(?<!\\)(?P=escapes)"(?!\w)|\Z)
    | "(?:\\.|[^"]|"(?=\w))*+"?
    | (?<!\w)[NEbu]?'(?:\\.|''|[^']|'(?=\w))*+'?
    | `[^`]*+`? | \u201c[^\u201d]*+\u201d? | \u2018[^\u2019]*+\u2019? | &quot;.*?(?:&quot;|\Z)
    | <<-?(?=[A-Z]{2}).*
)"""
_QUOTES = "\\\"'`\u201c\u201d\u2018\u2019"
_PLACEHOLDER = (
    r"\[redacted(?:\ \d+)?\](?![\w@])|\[[\w:-]+\ id:[0-9a-f]{12}\]|\(sensitive(?:\ value)?\)|<(?:nil|sensitive)>"
)

_UNCONDITIONAL_PATTERNS = tuple(
    re.compile(pattern, re.VERBOSE)
    for pattern in (
        # Terraform's and the plugin framework's ways to print a value.
        rf"""(?:cty\.\w+Val\(|tftypes\.\w+<) (?!\\*"\\*"[)>]) (?P<secret>{_QUOTED}|-?\d[\w.+-]*+)""",
        # A login before a host, as in a MySQL or Oracle connection string.
        r"""(?<![^\s"'(=`]) [\w.-]++ (?::(?!//)|/(?=[^\s/]*@(?!v?\d+\b(?!\.\d+\.\d+\.)|sha256:)))
            (?!\S*?(?:@sha256:|\.gserviceaccount\.)) (?<!mailto:)(?<!user:)(?<!group:)
            (?P<secret>\S{1,200}) @(?=[\w(/])""",
        r"""(?<!\S) (?:-u|--user)[ =]["']?[\w.@-]*+: (?P<secret>\S++)""",
        r"""\b(?:mysql\w*|mariadb|sshpass|sqlcmd|login)\b [^\n]{0,200}? \ -[pP]\ ?+
            (?P<secret>'[^']*+'|"[^"]*+"|\S++)""",
        r"""[?&][\w.-]++= (?P<secret>[\w%+/=.~-]{20,}+)""",
    )
)
_CLOUD_ID = re.compile(
    r"""(?<![\w-]) (?: (?P<arn>arn:aws[\w-]*+:[\w-]++):[^\s"'\\,;()\[\]<>]*[\w*/]
      | (?P<prefix>[a-z][a-z0-9]*+(?:-[a-z]+)*)-(?!20\d{6}\b)[0-9a-f]{8,17}(?![\w-])
      | (?P<google>projects)/[^\s"'\\,;()\[\]<>?]*\w )
    | (?P<azure>(?i:/subscriptions/))[^\s"'\\,;()\[\]<>?]*\w""",
    re.VERBOSE,
)

_SENTENCE_END = re.compile(rf"{_QUOTED} | (?P<end>(?<=[a-z)\]\"'])[.?!]\s+(?=[A-Z][a-z]*\b))", re.VERBOSE)
_VALUE_WORDS = r"got|values?|val|given|received|actual|now|entered|supplied|plaintext"
_VALUE_MENTION = re.compile(rf"(?i)\b(?:{_VALUE_WORDS})\b")
_TOKEN = re.compile(
    rf"""(?P<placeholder>{_PLACEHOLDER}) | (?P<quoted>{_QUOTED})
    | (?P<keyword></[\w:.-]++>|(?i:identified\ by))
    | (?P<permission>\b[a-z][a-z0-9-]*+:
        (?:Get|Put|Create|Delete|Describe|List|Update|Tag|Assume|Generate|..crypt)[A-Za-z]*+\b)
    | (?P<url>[a-z][a-z0-9+]*+://(?:\S*@)?[\w.-]++(?::\d++)?)
    | (?:[^\s"`\\=:,;()\[\]{{}}<>&.?!] | [.?!]++(?![\s)\]}}"']|\Z))++""",
    re.VERBOSE,
)
# An unquoted secret may contain any punctuation, so it ends only at a space or where the next pair begins.
_UNQUOTED_VALUE = re.compile(r"""\S+?(?=[.,;:)\]}]*+(?:\s|\Z)|[;&,][A-Za-z][\w ]{1,30}[=:]|,\\*"\w|</)""")
_XML_ELEMENT = re.compile(r"(?s)(<([\w:.-]++)(?:\s[^<>]*+)?>)(?!\s*<\w)(.+?)(?=</\2>)")
_ASSIGNMENT_SEPARATOR = re.compile(r"\s*(?:=>?|:=|->)\s*[\[{(]*|:[\[{(]*")
_VALUE_SEPARATOR = re.compile(r"\s*:?\s*[\[{(<]*\s*|>")
_NON_SECRET_TOKEN = re.compile(r"null|nil|true|false|map|(?:cty|tftypes|var|local)\.\w+")
_KEY_SUFFIX = re.compile(r"=|:\S")
_REJECTION_PHRASE = re.compile(r" is (?:not an? (?:valid|allowed)|an invalid|too (?:short|weak|long))")
_NON_SECRET_KEY = re.compile(
    r"(?i)\w*(?:code|status|host|server|port|region|name|user|uid|database|desc|type|request_?id)"
)
_NAME_INTRODUCER = re.compile(
    r"(?i)name|named|type|key|field|path|attribute|argument|param(?:eter)?|at|for|of|expected"
)
_SUBJECT_SUFFIX = re.compile(r"\s*[:=]| (?:must|cannot|is required)")


class _TokenContext(Enum):
    """The class of the next token that the preceding text implies."""

    PROSE = auto()
    AMBIGUOUS = auto()
    """As after `password` or `got`."""
    VALUE = auto()
    """As after `password=`."""


def redact_error(text: str, redactor: Redactor) -> str:
    """Return the error message `text` without cloud ids and possibly secret values. The operation is idempotent."""
    # Redacting a value can join two sentences, or make the text exceed its maximum length.
    for _ in range(MAX_REDACTION_PASSES):
        previous_text, text = text, _redact_values(redactor.redact_text(text))
        if text == previous_text:
            return text
    return REDACTED


def _redact_values(text: str) -> str:
    for pattern in _UNCONDITIONAL_PATTERNS:
        text = pattern.sub(redact_secret_group, text)
    text = _CLOUD_ID.sub(_format_hashed_id, text)
    if not SECRET_WORD.search(text):
        return text
    return "".join(
        _redact_sentence(sentence) if SECRET_WORD.search(sentence) or _VALUE_MENTION.search(sentence) else sentence
        for sentence in _split_sentences(text)
    )


def _format_hashed_id(match: re.Match[str]) -> str:
    """Replace the cloud id in `match` with its type and a prefix of its hash, so that equal ids remain equal."""
    key = hash_cloud_id(match[0])
    kind = match["arn"] or match["prefix"] or match.lastgroup
    return f"[{kind} {key[:15]}]" if key else match[0]


def _split_sentences(text: str) -> Iterator[str]:
    start = 0
    for match in _SENTENCE_END.finditer(text):
        if match["end"]:
            yield text[start : match.end()]
            start = match.end()
    yield text[start:]


def _redact_sentence(sentence: str) -> str:
    """Redact each token of `sentence` that is classified as a value."""
    sentence = _XML_ELEMENT.sub(lambda tag: tag[1] + REDACTED if _is_value_introducer(tag[2]) else tag[0], sentence)
    output_parts = []
    position = 0
    previous = ""
    continues_value = False
    while token := _TOKEN.search(sentence, position):
        separator, end = sentence[position : token.start()], token.end()
        context = _classify_context(previous, separator, continues_value, sentence[end : end + 30])
        is_value = _is_value(token, context, previous, separator)
        if is_value and context is not _TokenContext.PROSE and not token["quoted"]:
            end = max(end, (_UNQUOTED_VALUE.match(sentence, token.start()) or token).end())
        word = REDACTED if is_value else token[0]
        if not (is_value and continues_value and previous == REDACTED and separator == " "):
            output_parts += [separator, word]
        # A passphrase has several words, and `password is` introduces a value as `password` does.
        continues_value = (
            context is not _TokenContext.PROSE and not token["quoted"] and word in (REDACTED, "is", "was", "to", "map")
        )
        position, previous = end, word.strip(_QUOTES)
    return "".join([*output_parts, sentence[position:]])


def _is_value_introducer(name: str) -> bool:
    return is_secret_name(name) or bool(re.fullmatch(rf"(?i){_VALUE_WORDS}|\w+value", name))


def _classify_context(previous: str, separator: str, continues_value: bool, following: str) -> _TokenContext:
    """Classify a token's context from the `previous` token, the `separator` after that, and the `following` text."""
    if _ASSIGNMENT_SEPARATOR.fullmatch(separator):
        if _is_value_introducer(previous):
            return _TokenContext.VALUE
        return _TokenContext.PROSE if _NON_SECRET_KEY.fullmatch(previous) else _TokenContext.AMBIGUOUS
    is_last = not following.strip(". ")
    if is_last and previous.lower() == "got":
        return _TokenContext.VALUE
    if continues_value and (previous, separator) == ("map", "["):
        return _TokenContext.VALUE
    if (previous, separator) == ("Secret", " ("):  # How the AWS provider names the resource that failed.
        return _TokenContext.PROSE
    if _VALUE_SEPARATOR.fullmatch(separator) and _is_value_introducer(previous) and not re.search(r"\w\.\w", previous):
        return _TokenContext.AMBIGUOUS
    is_rejected = _REJECTION_PHRASE.match(following) and not _NAME_INTRODUCER.fullmatch(previous)
    is_continuation = continues_value and separator == " " and not _KEY_SUFFIX.match(following)
    if (is_last and separator == ": ") or is_rejected or is_continuation:
        return _TokenContext.AMBIGUOUS
    return _TokenContext.PROSE


def _is_value(token: re.Match[str], context: _TokenContext, previous: str, separator: str) -> bool:
    text = token[0]
    if token["placeholder"] or token["keyword"] or (token["permission"] and context is not _TokenContext.VALUE):
        return False
    if token["quoted"]:
        return _is_quoted_value(token, context, previous, separator)
    if _NON_SECRET_TOKEN.fullmatch(text):
        return False
    if context is _TokenContext.VALUE:
        return True
    if token["url"] or previous.lower().endswith(("requestid", "request_id")):
        return False
    if context is _TokenContext.PROSE:
        return not is_word_sequence(text)
    is_port = separator == ":" and not _is_value_introducer(previous) and text.isdigit() and is_word_sequence(text)
    is_compound = separator == " " and SECRET_WORD.fullmatch(text.removesuffix("s"))  # As in "secret token".
    return not (is_common_word(text) or is_port or is_compound)


def _is_quoted_value(token: re.Match[str], context: _TokenContext, previous: str, separator: str) -> bool:
    """Return whether the quoted `token` is a value, as opposed to a key, the name of a secret or a plain URL."""
    text = token[0].strip(_QUOTES)
    if not text or re.fullmatch(_PLACEHOLDER, text):
        return False
    if not is_word_sequence(re.sub(r"^https?://([\w.-]+)(?::\d+)?", r"\1", text)):
        return True
    is_subject = _SUBJECT_SUFFIX.match(token.string, token.end())
    if is_subject and (not previous or separator.rstrip().endswith(("{", ","))):
        return False
    if _NAME_INTRODUCER.fullmatch(previous) and SECRET_WORD.search(text) and "-" not in text:
        return False
    is_instance_key = separator == "[" and "." in previous
    return context is not _TokenContext.PROSE or not (is_instance_key or text.startswith(("http://", "https://")))
