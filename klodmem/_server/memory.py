"""Giving memory back after a burst of work, since ten idle servers may each be holding some."""

import sys
import threading
import time
from contextlib import suppress

_PAUSE = 3
_WORK = 0.1  # seconds of processor time that make it worth doing


def trim_when_idle() -> None:
    """glibc keeps what each thread has freed until it is asked. Other allocators need no asking."""
    if sys.platform == "linux":
        threading.Thread(target=_run, name="trim", daemon=True).start()


def _run() -> None:
    import ctypes

    trimmed = previous = 0.0
    with suppress(OSError, AttributeError):  # not glibc
        while True:
            time.sleep(_PAUSE)
            used = time.process_time()
            if used - trimmed > _WORK > used - previous:
                ctypes.CDLL(None).malloc_trim(0)
                trimmed = used
            previous = used
