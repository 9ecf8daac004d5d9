"""What every command starts from."""

import re
import sys

from klodmem._agents import find_caller
from klodmem._answers.engine import Engine
from klodmem._config import Places
from klodmem._disk.files import decode
from klodmem._errors import UsageError
from klodmem._front.cli.terminal import Progress, Terminal
from klodmem._index.indexer import SyncOptions
from klodmem._model import Caller, Period
from klodmem._search import dates

_STDIN_BYTES_READ = 16 << 20  # more than any command accepts, so that it can say so

# The words that make a time the start of a period: `since monday`, `last 5 days`.
_OPEN_ENDED = r"(?i)^since |^(?:last|past) (?=\d)"
_MOMENT_MS = 1000  # A period shorter than this, such as that of `7d`, is a point in time.


def open_engine(places: Places | None = None, *, wait: float = 3) -> Engine:
    """Return an engine that waits so many seconds for another process's indexing."""
    return Engine(places or Places(), SyncOptions(wait, progress=Progress("Indexing")))


def open_terminal(engine: Engine) -> Terminal:
    """Return the terminal for a command that may run stages, which may print."""
    terminal = Terminal()
    settings = engine.policy.settings
    if settings.embedders or settings.reranker:
        terminal.keep_stdout_private()
    return terminal


def caller() -> Caller:
    """Return the folder, and the agent's session if there is one, in which the command runs."""
    return find_caller(Places())


def operand_text(words: list[str]) -> str:
    """Return the words as one text. A lone `-` stands for standard input."""
    if words == ["-"]:
        return decode(sys.stdin.buffer.read(_STDIN_BYTES_READ))
    return " ".join(words)


def named_period(words: str) -> Period | None:
    """Return the period if the words are nothing but a time: `yesterday`, `since monday`, `7d`."""
    time = re.sub(_OPEN_ENDED, "", words)
    try:
        first = dates.since(time)
        last = dates.until(time)
    except UsageError:
        return None
    runs_until_now = time != words or last - first < _MOMENT_MS
    return Period(first) if runs_until_now else Period(first, last)
