"""File locks, which the system releases when their holder dies."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from klodmem._disk.files import is_in_use, make_folder, open_private
from klodmem._errors import BusyError, StorageError

_TOUCH_EVERY = 0.25
_SUSPENDED_AFTER = 5.0

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except OSError:  # Wine sets no error number, so any one may turn up
            return False
        return True

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _try_lock(descriptor: int) -> bool:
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

    def acquire(self, wait: float = 0, hopeless: Callable[[], bool] | None = None) -> bool:
        deadline = time.monotonic() + wait
        pause = 0.001
        while not self._attempt():
            if time.monotonic() >= deadline or (hopeless and hopeless()):
                return False
            time.sleep(pause)
            pause = min(pause * 2, 0.02)
        return True

    def _attempt(self) -> bool:
        try:
            make_folder(os.path.dirname(self.path))
            descriptor = open_private(self.path)
            try:
                self._descriptor = descriptor if _try_lock(descriptor) else None
            finally:
                if self._descriptor is None:
                    os.close(descriptor)
        except FileNotFoundError:
            return False  # the folder is being deleted
        except OSError as error:
            raise unwritable(self.path, error) from error
        if not self.is_held():
            self.release()
        return self._descriptor is not None

    def is_held(self) -> bool:
        """False once the lock file has been deleted, since another process can then lock a new one."""
        try:
            return self._descriptor is not None and os.path.samestat(
                os.fstat(self._descriptor), os.stat(self.path)
            )
        except OSError:
            return False

    def release(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                _unlock(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None

    @contextmanager
    def held(self, wait: float, hopeless: Callable[[], bool] | None = None) -> Iterator[None]:
        """The holder touches the file all the while, so that a waiter can tell if it is suspended."""
        if not (self.acquire(wait, hopeless) or self._take_from_suspended()):
            raise BusyError(
                f"Another klodmem process holds {self.path}. Try again, or end it if it is suspended."
            )
        released = threading.Event()
        self.touch()
        threading.Thread(
            target=self._keep_touching, args=(released,), name="lock", daemon=True
        ).start()
        try:
            yield
        finally:
            released.set()
            self.release()

    def touch(self) -> None:
        with suppress(OSError):
            os.utime(self.path)

    def _keep_touching(self, released: threading.Event) -> None:
        while not released.wait(_TOUCH_EVERY) and self.is_held():
            self.touch()

    def untouched_for(self) -> float:
        """In seconds."""
        try:
            return abs(time.time() - os.path.getmtime(self.path))
        except OSError:
            return float("inf")

    def _take_from_suspended(self) -> bool:
        """Its file is deleted, which `is_held` tells the holder when it resumes. Windows refuses that."""
        if self.untouched_for() < _SUSPENDED_AFTER:
            return False
        if self.acquire(wait=2 * _TOUCH_EVERY):  # or the whole machine has just woken up
            return True
        with suppress(OSError):
            if self.untouched_for() >= _SUSPENDED_AFTER:
                os.unlink(self.path)
        return self.acquire()


def unwritable(path: str, error: Exception) -> StorageError:
    if is_in_use(error):
        return StorageError(
            f"Cannot replace {path}: another program has it open. Close that program, or the other Claude Code "
            "windows, and try again."
        )
    reason = getattr(error, "strerror", None) or error
    return StorageError(
        f"Cannot write {path} ({reason}). Check that the disk is not full and the folder is not read-only, "
        "or set KLODMEM_HOME to another folder."
    )
