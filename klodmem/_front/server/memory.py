"""Giving memory back after a burst of work, since ten idle servers may each be holding some."""

import gc
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_PAUSE = 3
_WORK = 0.1  # seconds of processor time that make it worth doing
_M_ARENA_MAX = -8


def trim_when_idle() -> None:
    """glibc keeps what was freed until it is asked. Call this before any other thread starts."""
    if sys.platform == "linux":
        import ctypes

        with suppress(OSError, AttributeError):  # not glibc; other allocators need no asking
            libc = ctypes.CDLL(None)
            trim = libc.malloc_trim
            libc.mallopt(_M_ARENA_MAX, 1)  # only the first arena is trimmed at its top
            threading.Thread(target=_run, args=(trim,), name="trim", daemon=True).start()


def _run(trim: Callable[[int], object]) -> None:
    trimmed = previous = 0.0
    while True:
        time.sleep(_PAUSE)
        used = time.process_time()
        if used - trimmed > _WORK > used - previous:
            gc.collect()  # also empties Python's free lists, which pin whole arenas
            trim(0)
            trimmed = used = time.process_time()
        previous = used
