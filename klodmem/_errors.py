"""The errors whose text is meant for the person or model that asked, and the log."""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger

_LEVELS = {"debug": 10, "info": 20, "warn": 30, "warning": 30, "error": 40}


class KlodmemError(Exception):
    """An error that is shown as it is, without a traceback."""


class UsageError(KlodmemError):
    """An argument is wrong."""


class NotFoundError(KlodmemError):
    """A well-formed ref or name points at nothing."""


class SettingsError(KlodmemError):
    """The settings or rules cannot be read. Work stops, as defaults could show what is excluded."""


class StorageError(KlodmemError):
    """The index or one of klodmem's folders cannot be read or written."""


class BusyError(StorageError):
    """Another process holds a lock for longer than we were willing to wait."""


class IndexLostError(StorageError):
    """The index was deleted or found damaged while in use. Starting again rebuilds it."""


class BadRecordError(Exception):
    """A record in a file does not have the shape that its type calls for."""


@cache
def log() -> "Logger":
    """Return the logger, which writes to standard error."""
    import logging  # It would slow every search, and most log nothing.

    logging.basicConfig(stream=sys.stderr, format="klodmem: %(levelname)s: %(message)s")
    logger = logging.getLogger("klodmem")
    level = os.environ.get("KLODMEM_LOG_LEVEL", "").lower() or "warn"
    logger.setLevel(_LEVELS.get(level, logging.WARNING))
    if level not in _LEVELS:
        logger.warning("KLODMEM_LOG_LEVEL must be debug, info, warn or error; using warn")
    return logger
