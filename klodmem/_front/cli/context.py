"""What every command starts from."""

import os
import sys

from klodmem._answers.engine import Engine
from klodmem._config import Places
from klodmem._disk.files import decode
from klodmem._front.cli.terminal import Progress, Terminal
from klodmem._index.write.indexer import SyncOptions
from klodmem._model import Caller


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
    """Claude Code sets these variables for the commands that it runs."""
    folder = os.environ.get("CLAUDE_PROJECT_DIR") or os.getcwd()
    return Caller(os.path.abspath(folder), os.environ.get("CLAUDE_CODE_SESSION_ID", ""))


def operand_text(words: list[str]) -> str:
    return decode(sys.stdin.buffer.read(16 * 1024 * 1024)) if words == ["-"] else " ".join(words)
