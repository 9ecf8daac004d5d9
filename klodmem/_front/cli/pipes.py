"""Tell whether something was piped into the command, without reading it."""

import os
import select
import stat
import sys


def has_piped_input(wait: float) -> bool:
    """Return whether standard input holds data, or gets some within `wait` seconds.

    A script or an agent often hands on a standard input that is empty, or that is never closed.
    Neither counts, and neither blocks for longer than `wait`.
    """
    if sys.stdin is None:
        return False
    try:
        descriptor = sys.stdin.fileno()
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode):
            return status.st_size > os.lseek(descriptor, 0, os.SEEK_CUR)
        if stat.S_ISCHR(status.st_mode):  # a terminal, or the null device
            return False
        return _bytes_waiting(descriptor, wait) > 0
    except (OSError, ValueError):  # it is closed, or no real file
        return False


if sys.platform == "win32":
    import _winapi
    import msvcrt
    import time

    def _bytes_waiting(descriptor: int, wait: float) -> int:
        """Return how much a pipe holds. Windows cannot wait on one, so this polls."""
        handle = msvcrt.get_osfhandle(descriptor)
        deadline = time.monotonic() + wait
        while True:
            waiting = _winapi.PeekNamedPipe(handle)[0]
            if waiting or time.monotonic() >= deadline:
                return int(waiting)
            time.sleep(0.01)

else:
    import fcntl
    import termios

    def _bytes_waiting(descriptor: int, wait: float) -> int:
        """Return how much a pipe holds, once it has data, is closed, or the wait is up."""
        select.select([descriptor], [], [], wait)
        count = fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4))
        return int.from_bytes(count, sys.byteorder)
