"""The `klodmem` command."""

import logging
import os
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from klodmem._cli.parser import GETTING_STARTED, parse
from klodmem._config import LOG_LEVELS
from klodmem._errors import KlodmemError, NotFoundError


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        os._exit(0)  # quietly: a normal exit would try to flush again
    except KeyboardInterrupt:
        status = _fail("interrupted", 130)
    except KlodmemError as error:
        status = _fail(str(error), 1 if isinstance(error, NotFoundError) else 2)
    except OSError as error:
        status = _fail(f"{error.filename or 'A file'} cannot be used ({error.strerror or error}).", 2)
    if threading.active_count() > 1:
        os._exit(status)  # a stage may have started threads that never end
    sys.exit(status)


def _fail(message: str, status: int) -> int:
    with suppress(OSError):
        print("klodmem: " + "".join(c if c.isprintable() else " " for c in message), file=sys.stderr, flush=True)
    return status


def _run(arguments: list[str]) -> int:
    level = os.environ.get("KLODMEM_LOG_LEVEL", "").lower() or "warn"
    logging.basicConfig(stream=sys.stderr, format="klodmem: %(levelname)s: %(message)s")
    log = logging.getLogger("klodmem")
    log.setLevel(LOG_LEVELS.get(level, logging.WARNING))
    if level not in LOG_LEVELS:
        log.warning("KLODMEM_LOG_LEVEL must be debug, info, warn or error; using warn")
    if not arguments and sys.stdin and sys.stdin.isatty():
        print(GETTING_STARTED)
        return 0
    options = parse(arguments or ["serve"])
    # Each command imports only what it needs: a search must not wait for the MCP SDK.
    module, function = options.handler.split(":")
    return int(getattr(import_module(f"klodmem._cli.{module}"), function)(options))
