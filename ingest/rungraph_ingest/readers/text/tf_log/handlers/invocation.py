"""Collects how a run was started: its arguments, its workspace and the providers that it launched."""

import re
import shlex

from rungraph_ingest.readers.arguments import RunArguments
from rungraph_ingest.readers.lines import LogLine
from rungraph_ingest.readers.text.common.providers import parse_plugin_path
from rungraph_ingest.readers.text.tf_log import messages
from rungraph_ingest.readers.text.tf_log.handlers import MessageHandlers, MessageMatch
from rungraph_ingest.readers.vertices import unquote_go_string
from rungraph_schema.addresses import QUOTED_STRING
from rungraph_schema.observation import ProviderVersion

_MAX_PROVIDERS = 1000
_STATE_COMMANDS = ("plan", "apply", "destroy", "refresh", "import", "state", "taint", "untaint")
_WORD = re.compile(rf'{QUOTED_STRING}|"')
_PATH_END = re.compile(r'"? (?:args=|p?id=|error=|\[\]string)|"$')


class InvocationCollector(RunArguments):
    """A logged run's arguments, with the workspace and plugin paths that its messages show."""

    def __init__(self) -> None:
        super().__init__()
        self.workspace: str | None = None
        self._plugin_paths: set[str] = set()
        self.is_pruned = self._has_walked = False

    def get_handlers(self) -> MessageHandlers:
        return {
            messages.ARGUMENTS: self._handle_arguments,
            messages.EXTRA_ARGUMENTS: self._handle_extra_arguments,
            messages.WORKSPACE: self._handle_workspace,
            messages.LOCAL_WORKSPACE: self._handle_local_workspace,
            messages.PLUGIN_STARTED: self._handle_plugin,
            messages.PLUGIN_EXITED: self._handle_plugin,
            messages.WALK: self._handle_walk,
            messages.TARGETED: self._handle_targeted,
        }

    @property
    def providers(self) -> list[ProviderVersion]:
        return sorted(set(filter(None, map(parse_plugin_path, self._plugin_paths))), key=str)

    @property
    def targeted(self) -> bool:
        return self.is_pruned or super().targeted

    @property
    def uses_own_state(self) -> bool:
        """The command uses this stack's state.

        Terragrunt logs the `init` and `output` of dependencies in a unit's log.
        """
        return self.command in _STATE_COMMANDS

    def _handle_arguments(self, line: LogLine, match: MessageMatch) -> None:
        words = []
        for word in _WORD.finditer(match["words"]):
            if word[0] == '"':  # The line is truncated.
                break
            words.append(unquote_go_string(word[0]))
        if self._has_walked:  # These arguments belong to a nested run.
            self.redact_values(line.number, words)
        else:
            self.set_arguments(line.number, words if match["effective"] else words[1:])

    def _handle_extra_arguments(self, line: LogLine, match: MessageMatch) -> None:
        text = unquote_go_string(match["words"])[:100_000]
        try:
            self.redact_values(line.number, shlex.split(text))
        except ValueError:
            self.redact_values(line.number, text.split())

    def _handle_workspace(self, _: LogLine, match: MessageMatch) -> None:
        self.workspace = unquote_go_string(match[1])[:200] or None

    def _handle_local_workspace(self, line: LogLine, match: MessageMatch) -> None:
        """Record the first workspace only, because later messages are about the states that data sources read."""
        if self.workspace is None and self.uses_own_state:
            self._handle_workspace(line, match)

    def _handle_plugin(self, _: LogLine, match: MessageMatch) -> None:
        if len(self._plugin_paths) < _MAX_PROVIDERS:
            path_and_fields = match.string[match.start("path") :]
            self._plugin_paths.add(_PATH_END.split(path_and_fields, maxsplit=1)[0])

    def _handle_walk(self, *_: object) -> None:
        self._has_walked = True

    def _handle_targeted(self, *_: object) -> None:
        self.is_pruned = True
