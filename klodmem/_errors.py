"""Errors whose text is meant for the person or model that asked, and the log for all else."""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger

_LEVELS = {"debug": 10, "info": 20, "warn": 30, "warning": 30, "error": 40}


class KlodmemError(Exception):
    """Shown as it is, without a traceback."""


class UsageError(KlodmemError):
    """A wrong argument."""


class NotFoundError(KlodmemError):
    """A well-formed ref or name that points at nothing."""


class SettingsError(KlodmemError):
    """A settings or rules file cannot be used. Defaults could show what the user excluded, so work stops."""


class BadRecordError(Exception):
    """A record in an agent's file does not have the shape that its type calls for."""


class StorageError(KlodmemError):
    """The index or the data folder cannot be read or written."""


class BusyError(StorageError):
    """Another process holds a lock for longer than we were willing to wait."""


class IndexLostError(StorageError):
    """The index was deleted or found damaged in mid-use. Starting again rebuilds it."""


@cache
def log() -> "Logger":
    """On standard error. It is set up at first use, since importing `logging` would slow every search."""
    import logging

    logging.basicConfig(stream=sys.stderr, format="klodmem: %(levelname)s: %(message)s")
    logger = logging.getLogger("klodmem")
    level = os.environ.get("KLODMEM_LOG_LEVEL", "").lower() or "warn"
    logger.setLevel(_LEVELS.get(level, logging.WARNING))
    if level not in _LEVELS:
        logger.warning("KLODMEM_LOG_LEVEL must be debug, info, warn or error; using warn")
    return logger
