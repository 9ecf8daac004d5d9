"""Reading files as people save them, and writing ours privately and whole."""

import json
import os
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

TEMPORARY_SUFFIX = ".klodmem-tmp"
_IN_USE_WAIT = 3
_BINARY: int = getattr(os, "O_BINARY", 0)


def decode(data: bytes) -> str:
    """Unicode text with plain newlines. What is not Unicode becomes U+FFFD."""
    return (
        data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n").replace("\r", "\n")
    )


def read_json(path: str) -> dict[str, Any]:
    """The object in another program's JSON file; empty if that is missing or unreadable."""
    with suppress(OSError, ValueError, RecursionError), open(path, "rb") as file:
        if isinstance(table := json.loads(decode(file.read(8 << 20))), dict):
            return table
    return {}


def read_text(path: str, limit: int) -> str:
    """The start of another program's file; empty if that is missing, unreadable or a link."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            with open(path, "rb") as file:
                return decode(file.read(limit))
    return ""


def make_folder(path: str) -> None:
    """Create a folder, and any above it, for this user alone."""
    if not os.path.isdir(path):
        parent = os.path.dirname(path)
        if parent != path and not os.path.lexists(parent):
            make_folder(parent)
        os.makedirs(path, mode=0o700, exist_ok=True)


def open_private(path: str, flags: int = 0) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | _BINARY | flags, 0o600)


def write_whole(path: str, data: bytes, *, synced: bool = True) -> None:
    """Replace a file so that a kill, a power cut or a full disk leaves the old content or the new."""
    folder = os.path.dirname(path)
    make_folder(folder)
    temporary = path + TEMPORARY_SUFFIX
    try:
        with os.fdopen(open_private(temporary, os.O_TRUNC), "wb") as file:
            file.write(data)
            if synced:
                file.flush()
                os.fsync(file.fileno())
        _patiently(lambda: os.replace(temporary, path))
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    if synced and sys.platform != "win32":
        with suppress(OSError):  # some file systems cannot sync a folder
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        _patiently(lambda: os.unlink(path))


def is_in_use(error: Exception) -> bool:
    """Windows will not replace or delete a file that any process has open."""
    return getattr(error, "winerror", 0) in (5, 32, 33)


def _patiently(change: Callable[[], None]) -> None:
    """A search or a virus scanner has a file open only for a moment."""
    deadline = time.monotonic() + _IN_USE_WAIT
    while True:
        try:
            return change()
        except OSError as error:
            if not is_in_use(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


class Stamp(NamedTuple):
    inode: int
    size: int
    mtime: int


def stamp(path: str) -> Stamp | None:
    """Something that changes when the file does; None if it is not there."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def printable(path: str) -> str:
    """A path that can be encoded, even if its name on disk is not UTF-8."""
    return path.encode("utf-8", "replace").decode().replace("\0", "?")
