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
from klodmem._front.cli.foreground import environment_for_klodmem
from klodmem._front.cli.launch import run_agent
from klodmem._index.indexer import SyncOptions
from klodmem._index.keeper import Keeper

_INDEX_WAIT = 0.2  # seconds, after which a key is answered from the index as it stands


def browse(options: Options) -> int:
    """Run `klodmem browse`, and then resume the session that was chosen, if any."""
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
        finder = Finder(engine, caller().folder)
        browser = Browser(finder, " ".join(options.query), is_demo=options.demo)
        target = browser.run()
    if target is None:
        return browser.return_code or 0
    return run_agent(target)


@contextmanager
def _watched_engine() -> Iterator[Engine]:
    """Yield an engine whose index another process keeps up to date.

    In this process, the indexing would slow the screen down and could write on it.
    """
    engine, _ = _engine_and_keeper()
    program = f"from {__name__} import keep_index; keep_index()"
    with Popen(
        [sys.executable, "-P", "-c", program],
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        env=environment_for_klodmem(),
        start_new_session=True,  # A Ctrl-C that is meant for an editor must not reach it.
    ) as indexer:
        yield engine
        indexer.kill()


def keep_index() -> None:
    """Keep the index up to date, as a server does, until standard input ends."""
    _, keeper = _engine_and_keeper()
    keeper.start()
    sys.stdin.read()
    os._exit(0)


def _engine_and_keeper() -> tuple[Engine, Keeper]:
    """Return an engine that leaves large work to a keeper, and that keeper, not yet started."""
    engine = Engine(Places(), SyncOptions(wait=_INDEX_WAIT, small_only=True))
    keeper = Keeper(engine.index.indexer, engine.stages)
    engine.index.serve_with(keeper)
    return engine, keeper
