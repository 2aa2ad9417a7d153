"""Distinguishes the words of an error message from the values in it. An ambiguous token is classified as a value."""

import re

_WORD = re.compile(
    r"""
      [A-Z]?[a-z]{1,20}(?:['\u2019][a-z]{1,2})? | [A-Z]{1,14}s? | [^\W\d_a-zA-Z]+
    | (?:[a-z]{2,16})? (?:[A-Z]{1,5}[a-z]{2,16})+ [A-Z]{0,4}
    | [A-Za-z0-9]{1,3} | (?i:base64|sha\d+|oauth2|route53|x509|utf8|ipv[46]|u?int\d+|pkcs\d+|http2|auth0)
    """,
    re.VERBOSE,
)
_COMMON_WORDS_TEXT = """
    a about access after again all already also an and any are argument as at attribute auth be because been before
    between block body but by cache call can can't cannot chain change check code configuration contain could create
    data delete denied deny desc did do does doesn't don't either else empty eof error exception exist expire expiry
    failure false fetch field file find for forbidden format found from get got had has have header here http https
    id if in incorrect input instead internal into invalid is isn't it its key known later length less list login
    long lookup malformed manager match may metadata might mismatch more must name need new nil no none nor not now
    null of old on one only or out output parameter path payload per perform please policy provider range read refresh
    request require reset resource response retry role rule scope security see service set shall short should since so
    source state status still store string such support tcp than that the then this timeout to too true try type
    unable unknown until update url use user valid value variable vault version via was weak were when where which
    while will with within without would write wrong yet you your
"""
_COMMON_WORDS = frozenset(_COMMON_WORDS_TEXT.split())
_ENGLISH_SUFFIX = re.compile(r"[a-z]{3}(?:ed|ing|[st]ion|ly|ment|[ai]ble)$")
_LAST_CAMEL_CASE_WORD = re.compile(r"[A-Z]?[a-z']+$|^[A-Z]+$")


def is_word_sequence(text: str) -> bool:
    """Return whether `text` consists of words, as an error code, a host or an address does and a secret does not."""
    if re.fullmatch(r"\d{1,5}", text):
        return True
    parts = [part for part in re.split(r"[-_./*]", text) if part]
    return all(map(_WORD.fullmatch, parts))


def is_common_word(text: str) -> bool:
    """Return whether `text` is so frequent in errors that it counts as prose even in the position of a value."""
    if not (_WORD.fullmatch(text) and (last_word := _LAST_CAMEL_CASE_WORD.search(text))):
        return False
    word = last_word[0].lower()
    return word in _COMMON_WORDS or word.removesuffix("s") in _COMMON_WORDS or bool(_ENGLISH_SUFFIX.search(word))
