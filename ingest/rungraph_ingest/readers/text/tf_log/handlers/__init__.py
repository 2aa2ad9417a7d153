"""The message handlers of a logged run. Each module collects one kind of data, and `run_parser` calls them."""

import re
from collections.abc import Callable

from rungraph_ingest.readers.lines import LogLine, MultilineParser
from rungraph_ingest.readers.text.tf_log.messages import MessagePattern

MessageMatch = re.Match[str]
MessageHandlers = dict[MessagePattern, Callable[[LogLine, MessageMatch], MultilineParser | None]]
