"""Running one command: its streams, its errors and its exit status."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from klodmem._errors import KlodmemError, NotFoundError, log
from klodmem._front.cli.parser import GETTING_STARTED, run


def run_program() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            # In a pipe, Windows would choose a code page that lacks most of the world's letters.
            reconfigure(errors="replace", encoding=None if stream.isatty() else "utf-8")
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        status = 0
    except KeyboardInterrupt:
        status = _fail("interrupted", 130)
    except KlodmemError as error:
        status = _fail(str(error), 1 if isinstance(error, NotFoundError) else 2)
    except OSError as error:
        status = _fail(
            f"{error.filename or 'A file'} cannot be used ({error.strerror or error}).", 2
        )
    os._exit(status)  # all is written, and a stage may have started threads that never end


def _fail(message: str, status: int) -> int:
    with suppress(OSError):
        print(
            "klodmem: " + "".join(c if c.isprintable() else " " for c in message),
            file=sys.stderr,
            flush=True,
        )
    return status


def _run(arguments: list[str]) -> int:
    if os.environ.get("KLODMEM_LOG_LEVEL"):
        log()  # complains now if the level is wrong
    gc.set_threshold(50_000)  # a short run makes many objects and next to no cycles
    if not arguments and sys.stdin and sys.stdin.isatty():
        print(GETTING_STARTED)
        return 0
    return run(arguments or ["serve"])
