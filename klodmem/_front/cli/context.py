"""What every command starts from."""

import re
import sys

from klodmem._agents import find_caller
from klodmem._answers.engine import Engine
from klodmem._config import Places
from klodmem._disk.files import decode
from klodmem._errors import UsageError
from klodmem._front.cli.terminal import Progress, Terminal
from klodmem._index.write.indexer import SyncOptions
from klodmem._model import Caller, Period
from klodmem._search import dates


def open_engine(places: Places | None = None, *, wait: float = 3) -> Engine:
    return Engine(places or Places(), SyncOptions(wait, progress=Progress("Indexing")))


def open_terminal(engine: Engine) -> Terminal:
    """For a command that may run stages."""
    terminal = Terminal()
    settings = engine.policy.settings
    if settings.embedders or settings.reranker:
        terminal.keep_stdout_private()
    return terminal


def caller() -> Caller:
    return find_caller(Places())


def operand_text(words: list[str]) -> str:
    return decode(sys.stdin.buffer.read(16 * 1024 * 1024)) if words == ["-"] else " ".join(words)


def named_period(words: str) -> Period | None:
    """If the words are nothing but a time: `yesterday`, `last week`, `since monday`, `7d`."""
    time = re.sub(r"(?i)^since |^(?:last|past) (?=\d)", "", words)
    try:
        first, last = dates.since(time), dates.until(time)
    except UsageError:
        return None
    is_moment = last - first < 1000
    return Period(first) if is_moment or time != words else Period(first, last)
