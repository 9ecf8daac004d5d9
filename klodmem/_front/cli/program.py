"""Running one command as a process: its streams, its errors and its exit status."""

import gc
import io
import os
import sys
from contextlib import suppress
from typing import NoReturn

from klodmem._errors import KlodmemError, NotFoundError, log
from klodmem._front.cli.overview import GETTING_STARTED
from klodmem._front.cli.parser import run

_NOT_FOUND = 1
_ERROR = 2
_INTERRUPTED = 130  # as a shell reports SIGINT

# A short run makes many objects and next to no cycles, so collecting them seldom pays.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def run_program(arguments: list[str]) -> NoReturn:
    """Run a command line and exit with its status."""
    _configure_streams()
    status = exit_status_of(arguments)
    os._exit(status)  # All is written, and a stage may have started threads that never end.


def _configure_streams() -> None:
    """Make pipes UTF-8. Windows would choose a code page that lacks most of the world's letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(errors="replace", encoding=encoding)


def exit_status_of(arguments: list[str]) -> int:
    """Run a command line, report any error on standard error, and return the exit status."""
    try:
        status = _run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        return 0
    except KeyboardInterrupt:
        return _fail("interrupted", _INTERRUPTED)
    except NotFoundError as error:
        return _fail(str(error), _NOT_FOUND)
    except KlodmemError as error:
        return _fail(str(error), _ERROR)
    except OSError as error:
        file = error.filename or "A file"
        return _fail(f"{file} cannot be used ({error.strerror or error}).", _ERROR)
    return status


def _fail(message: str, status: int) -> int:
    """Print a message as one harmless line, and return the status."""
    line = "".join(char if char.isprintable() else " " for char in message)
    with suppress(OSError):
        print(f"klodmem: {line}", file=sys.stderr, flush=True)
    return status


def _run(arguments: list[str]) -> int:
    """Run the arguments. With none, a person gets a welcome and a program gets the server."""
    if os.environ.get("KLODMEM_LOG_LEVEL"):
        log()  # This complains at once if the level is wrong.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if not arguments and sys.stdin and sys.stdin.isatty():
        print(GETTING_STARTED)
        return 0
    return run(arguments or ["serve"])
