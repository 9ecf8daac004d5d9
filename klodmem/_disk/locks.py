"""File locks, which the system releases when their holder dies."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from klodmem._disk.files import make_folder, open_private, unwritable
from klodmem._errors import BusyError

# A holder touches the lock's file this often. One that stops doing so is taken to be suspended.
_TOUCH_SECONDS = 0.25
_SUSPENDED_SECONDS = 5.0

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> bool:
        """Lock an open file without waiting. Tell whether that worked."""
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except OSError:  # Wine sets no error number, so any one may turn up.
            return False
        return True

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _try_lock(descriptor: int) -> bool:
        """Lock an open file without waiting. Tell whether that worked."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


class Lock:
    """Excludes other processes, and other threads that use another instance."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor: int | None = None

    def acquire(self, wait: float = 0, give_up: Callable[[], bool] | None = None) -> bool:
        """Try for `wait` seconds, or until `give_up` says so. Tell whether the lock is ours."""
        deadline = time.monotonic() + wait
        pause = 0.001
        while not self._try_once():
            if time.monotonic() >= deadline or (give_up and give_up()):
                return False
            time.sleep(pause)
            pause = min(pause * 2, 0.02)
        return True

    def _try_once(self) -> bool:
        """Try for the lock without waiting, and keep its file open if that worked."""
        try:
            make_folder(os.path.dirname(self.path))
            descriptor = open_private(self.path)
            try:
                if _try_lock(descriptor):
                    self._descriptor = descriptor
            finally:
                if self._descriptor != descriptor:
                    os.close(descriptor)
        except FileNotFoundError:
            return False  # The folder is being deleted.
        except OSError as error:
            raise unwritable(self.path, error) from error
        if not self.is_held():
            self.release()
        return self._descriptor is not None

    def is_held(self) -> bool:
        """Tell whether the lock is still ours. Once its file is deleted, another can be locked."""
        if self._descriptor is None:
            return False
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self.path))
        except OSError:
            return False

    def release(self) -> None:
        """Give the lock up, if we have it."""
        if self._descriptor is not None:
            with suppress(OSError):
                _unlock(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None

    @contextmanager
    def held(self, wait: float, give_up: Callable[[], bool] | None = None) -> Iterator[None]:
        """Hold the lock for a block, and keep touching its file. Raise BusyError if it is taken."""
        import threading  # A search that finds nothing new to index never comes here.

        is_acquired = self.acquire(wait, give_up)
        if not is_acquired:
            is_acquired = self._take_from_suspended()
        if not is_acquired:
            advice = "Try again, or end it if it is suspended."
            raise BusyError(f"Another klodmem process holds {self.path}. {advice}")
        released = threading.Event()

        def keep_touching() -> None:
            while not released.wait(_TOUCH_SECONDS) and self.is_held():
                self.touch()

        self.touch()
        threading.Thread(target=keep_touching, name="lock", daemon=True).start()
        try:
            yield
        finally:
            released.set()
            self.release()

    def touch(self) -> None:
        """Show others that the holder is running."""
        with suppress(OSError):
            os.utime(self.path)

    def untouched_for(self) -> float:
        """Return the seconds since the holder last showed that it is running."""
        try:
            return abs(time.time() - os.path.getmtime(self.path))
        except OSError:
            return float("inf")

    def _take_from_suspended(self) -> bool:
        """Take the lock from a suspended holder, by deleting its file. Windows refuses that.

        The holder learns of it from `is_held` when it resumes.
        """
        if self.untouched_for() < _SUSPENDED_SECONDS:
            return False
        # The whole machine may just have woken up, so give the holder time to show itself.
        if self.acquire(wait=2 * _TOUCH_SECONDS):
            return True
        if self.untouched_for() >= _SUSPENDED_SECONDS:
            with suppress(OSError):
                os.unlink(self.path)
        return self.acquire()
