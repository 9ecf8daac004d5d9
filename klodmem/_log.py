"""The log, on standard error. Set up at first use, since importing `logging` would slow every search."""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger

_LEVELS = {"debug": 10, "info": 20, "warn": 30, "warning": 30, "error": 40}


@cache
def log() -> "Logger":
    import logging

    logging.basicConfig(stream=sys.stderr, format="klodmem: %(levelname)s: %(message)s")
    logger = logging.getLogger("klodmem")
    level = os.environ.get("KLODMEM_LOG_LEVEL", "").lower() or "warn"
    logger.setLevel(_LEVELS.get(level, logging.WARNING))
    if level not in _LEVELS:
        logger.warning("KLODMEM_LOG_LEVEL must be debug, info, warn or error; using warn")
    return logger
