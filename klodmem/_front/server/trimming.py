"""Giving memory back to the system after a burst of work. Ten idle servers may each hold some."""

import gc
import sys
import threading
import time
from collections.abc import Callable

_PAUSE = 3  # seconds between looks
_MUCH_WORK = 0.1  # seconds of processor time
_M_ARENA_MAX = -8  # glibc's number for that option of `mallopt`


def trim_when_idle() -> None:
    """Have glibc release freed memory whenever work has ended. Call it before any thread."""
    if sys.platform == "linux":
        import ctypes

        libc = ctypes.CDLL(None)
        if not hasattr(libc, "malloc_trim"):  # Other allocators need no asking.
            return
        libc.mallopt(_M_ARENA_MAX, 1)  # Only the first arena is trimmed at its top.
        threading.Thread(target=_watch, args=[libc.malloc_trim], name="trim", daemon=True).start()


def _watch(malloc_trim: Callable[[int], object]) -> None:
    """Trim after each pause in which little was done, if much was done since the last trim."""
    at_last_trim = 0.0
    while True:
        before_pause = time.process_time()
        time.sleep(_PAUSE)
        used = time.process_time()
        is_idle = used - before_pause < _MUCH_WORK
        if is_idle and used - at_last_trim > _MUCH_WORK:
            gc.collect()  # This also empties Python's free lists, which pin whole arenas.
            malloc_trim(0)
            at_last_trim = time.process_time()
