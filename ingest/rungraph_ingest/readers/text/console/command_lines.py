"""Parses the command lines that shells, CI systems and wrappers echo before they run Terraform."""

import re
import shlex
from collections.abc import Iterator
from itertools import dropwhile, groupby

from rungraph_ingest.readers.arguments import FLAGS_WITH_VALUE
from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.events import CommandLineEvent, EchoedCommand

KEYWORDS = (
    *(program + end for program in ("terraform", "tofu", "terragrunt") for end in (" ", ".exe", "-bin", '" ')),
    *(f" {name} -" for name in ("plan", "apply", "destroy")),  # The program's name may end in a version.
)

_MAX_LINE_LENGTH = 100_000
_ECHO_PREFIX = re.compile(
    r"\++ |\[command\]|(?:PS |[\w\[(~/➜])?[^$>]{0,200}?(?:[$>❯]|(?<=\S)[#%]) (?=\S)"  # noqa: RUF001
    r"|(?:.{0,100}?[\] ])?(?:Run|RUN|[Rr]unning|Executing|Starting|[Ee]xec)(?: command| '?sh -c'?)?:? (?!command)"
)
_PROGRAM = re.compile(r"(?:.*[/\\])?(terraform|tofu|terragrunt)(?:[_-]?(?:bin|v?\d[\d.]*+))?(?:\.exe)?")
_PROGRAM_NAME = re.compile(r"(?:terraform|tofu|terragrunt)\S{0,20}+ ")
_ARGUMENT_LIST = re.compile(r"(\S++) with args \[(.*)\]")
_BEFORE_PROGRAM = re.compile(r"\w++=.*|time|sudo|env|exec|if|then|else|do|!|&|/bin/(?:ba)?sh|-c", re.DOTALL)
_OPERATOR = re.compile(r"[;&|()]++")
_REDIRECTION = re.compile(r"[<>&]*+")
_SUBCOMMAND = re.compile(
    r"(plan|apply|destroy|refresh|import|init|validate|show|state|output|workspace|fmt|get|taint|untaint|test"
    r"|force-unlock|providers|graph|version)(?:-all)?"
)
_FLAG_WITH_VALUE = re.compile(rf"--?(?:{'|'.join(sorted(FLAGS_WITH_VALUE))})")
_FLAG = re.compile(
    rf"(?:{_FLAG_WITH_VALUE.pattern}|--?(?:auto-approve|input|lock|no-color|json|destroy|refresh|refresh-only|upgrade"
    r"|reconfigure|detailed-exitcode|compact-warnings|terragrunt-[\w-]++))(?:=|$)"
)
_ASSIGNING_FLAG = re.compile(r"--?(?:var|backend-config)(?:=|$)")
_PATH = re.compile(r"[./\\$]|plan|out")


def parse_command_line(line: LogLine, previous_text: str) -> CommandLineEvent | None:
    """Return the Terraform commands that `line` echoes, or None. `previous_text` is the text of the preceding line."""
    text = line.text[:_MAX_LINE_LENGTH]
    if not _PROGRAM_NAME.search(text):
        return None
    if echo_prefix := _ECHO_PREFIX.match(text):
        text = text[echo_prefix.end() :]
        quoted = text.split('"')[1] if text.startswith('"') else ""
        if " " in quoted and _PROGRAM.fullmatch(quoted.split()[0]):
            text = quoted
    elif previous_text.endswith(":"):
        return None  # Terraform's suggestion of the next command.
    commands = []
    for words in _split_simple_commands(text):
        program = _PROGRAM.fullmatch(words[0]) if words else None
        if program and (command := parse_command(line, words[1:], program[1])):
            commands.append(command)
    return CommandLineEvent(line, commands, is_listing=not echo_prefix) if commands else None


def parse_command(line: LogLine, words: list[str], program: str = "terraform") -> EchoedCommand | None:
    """Parse `words`, the arguments of `program`. Return None for prose such as `terraform plan has failed`."""
    directory = [word for word in words[:1] if word.startswith("-chdir=")]
    words = words[len(directory) :]
    if program == "terragrunt":
        words = list(dropwhile(lambda word: not _SUBCOMMAND.fullmatch(word), words))
    if not (name := _SUBCOMMAND.fullmatch(words[0]) if words else None):
        return None
    arguments = _join_split_values(words[1:])
    operands, plan_file = [], None
    for previous_word, word in zip(["", *arguments], arguments, strict=False):
        if previous_word in ("-out", "--out") or word.startswith(("-out=", "--out=")):
            plan_file = word.rpartition("=")[2]
        elif word[:1] != "-" and not _takes_value(previous_word, program):
            operands.append(word)
    if name[1] in ("plan", "apply", "destroy", "refresh", "init", "validate"):
        is_plan_file = name[1] == "apply" and len(operands) == 1 and not operands[0].endswith("ed")
        if not is_plan_file and not all(map(_PATH.search, operands)):
            return None
    if name[1] == "apply":
        plan_file = next((word for word in operands if word[:1] != "$" or "plan" in word.lower()), None)
    return EchoedCommand(line, [*directory, name[1], *arguments], name[1], program, plan_file)


def _takes_value(flag: str, program: str) -> bool:
    is_terragrunt_flag = program == "terragrunt" and flag.startswith("--") and "=" not in flag
    return is_terragrunt_flag or bool(_FLAG_WITH_VALUE.fullmatch(flag))


def _split_simple_commands(script: str) -> Iterator[list[str]]:
    """Yield the words of each simple command in the shell `script`, unless its output is discarded."""
    if argument_list := _ARGUMENT_LIST.fullmatch(script):
        yield [argument_list[1], *argument_list[2].split()]
        return
    lexer = shlex.shlex(script.removesuffix("\\").replace("2>&1", ""), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""  # A backslash is a Windows path separator.
    try:
        tokens = list(lexer)
    except ValueError:
        tokens = script.split()
    for is_operator, group in groupby(tokens, lambda token: bool(_OPERATOR.fullmatch(token))):
        words = list(dropwhile(_BEFORE_PROGRAM.fullmatch, group))
        end = next((index for index, word in enumerate(words) if word and _REDIRECTION.fullmatch(word)), len(words))
        if not is_operator and words[end : end + 2] != [">", "/dev/null"]:
            yield words[:end]


def _join_split_values(words: list[str]) -> list[str]:
    """Join the words of a `-var` value whose quotes the echo dropped. The value ends at the next known flag."""
    groups: list[list[str]] = []
    in_value = False
    for word in words:
        if _FLAG.match(word):
            in_value = bool(_ASSIGNING_FLAG.match(word))
            groups.append([word])
        elif in_value and not _FLAG_WITH_VALUE.fullmatch(groups[-1][0]):
            groups[-1].append(word)
        else:
            groups.append([word])
    return [" ".join(group) for group in groups]
