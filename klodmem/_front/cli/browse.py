"""`klodmem browse`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from subprocess import DEVNULL, PIPE, Popen

from klodmem._answers.engine import Engine
from klodmem._config import Places
from klodmem._errors import UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller
from klodmem._front.cli.demo import demo_engine
from klodmem._front.cli.launch import run_agent
from klodmem._index.keeper import Keeper
from klodmem._index.write.indexer import SyncOptions


def browse(options: Options) -> int:
    if not find_spec("textual"):
        raise UsageError(
            "`browse` needs the extra of that name. Install klodmem again as 'klodmem[browse]', "
            "or add Textual to it: `pip install textual`, or `pipx inject klodmem textual`."
        )
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError("`browse` needs a terminal. In a script or a pipe, use `klodmem search`.")
    from klodmem._front.browser.app import Browser
    from klodmem._front.browser.finder import Finder

    with demo_engine() if options.demo else _watched_engine() as engine:
        browser = Browser(Finder(engine, caller().folder), " ".join(options.query))
        target = browser.run()
    if target and options.demo:
        raise UsageError(
            "That session is invented. In your own history, Enter reopens it in its agent."
        )
    return run_agent(target) if target else browser.return_code or 0


@contextmanager
def _watched_engine() -> Iterator[Engine]:
    """Another process builds the index and keeps it up to date, so that it can neither slow nor spoil the screen."""
    engine, _ = _engine_and_keeper()
    program = [sys.executable, "-P", "-c", f"from {__name__} import keep_index; keep_index()"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with Popen(program, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env=environment) as keeping:
        yield engine
        keeping.kill()


def keep_index() -> None:
    """As a server does, until standard input ends."""
    _, keeper = _engine_and_keeper()
    keeper.start()
    sys.stdin.read()
    os._exit(0)


def _engine_and_keeper() -> tuple[Engine, Keeper]:
    engine = Engine(Places(), SyncOptions(wait=0.2, small_only=True))
    keeper = Keeper(engine.index.indexer, engine.stages)
    engine.index.serve_with(keeper)
    return engine, keeper
