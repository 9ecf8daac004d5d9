"""`klodmem browse`."""

import sys
from argparse import Namespace
from contextlib import nullcontext
from importlib.util import find_spec

from klodmem._answers.engine import Engine
from klodmem._config import Places
from klodmem._errors import UsageError
from klodmem._front.cli.command import Command, Flag
from klodmem._front.cli.context import caller
from klodmem._front.cli.resume import run_agent
from klodmem._index.write.indexer import SyncOptions


def browse(options: Namespace) -> int:
    if not find_spec("textual"):
        raise UsageError(
            "`browse` needs the extra of that name. Install klodmem again as 'klodmem[browse]', "
            "or add Textual to it: `pip install textual`, or `pipx inject klodmem textual`."
        )
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError("`browse` needs a terminal. In a script or a pipe, use `klodmem search`.")
    from klodmem._front.browser.app import Browser
    from klodmem._front.browser.finder import Finder
    from klodmem._front.cli.demo import demo_engine

    with demo_engine() if options.demo else nullcontext(watching_engine(Places())) as engine:
        browser = Browser(Finder(engine, caller().folder), " ".join(options.query))
        target = browser.run()
    if target and options.demo:
        raise UsageError("That session is invented. In your own history, Enter reopens it in its agent.")
    return run_agent(target) if target else browser.return_code or 0


def watching_engine(places: Places) -> Engine:
    """As in a server, the index is built and kept up to date in the background."""
    from klodmem._index.keeper import Keeper

    engine = Engine(places, SyncOptions(wait=0.2, small_only=True))
    keeper = Keeper(engine.index.indexer, engine.stages)
    engine.index.serve_with(keeper)
    keeper.start()
    return engine


_FLAGS = (Flag("demo", "browse the invented history of `klodmem demo`"),)
COMMANDS = (Command("browse", browse, "search as you type, with a preview", "flaky test", "QUERY*", _FLAGS),)
