"""Reading files as people save them, and writing klodmem's own privately and whole."""

import json
import os
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from klodmem._errors import StorageError

TEMPORARY_SUFFIX = ".klodmem-tmp"

_JSON_LIMIT = 8 * 1024 * 1024
_IN_USE_SECONDS = 3  # how long to wait for another program to close a file
_IN_USE_CODES = (5, 32, 33)  # Windows: access denied, sharing violation, lock violation
_BINARY: int = getattr(os, "O_BINARY", 0)


class Stamp(NamedTuple):
    """What changes when a file does."""

    inode: int
    size: int
    mtime: int


def stamp(path: str) -> Stamp | None:
    """Return a file's stamp; None if it is not there."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns)


def is_within(path: str, folder: str) -> bool:
    """Tell whether a path is a folder or lies below it, going by their text alone."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def below_home(path: str) -> str:
    """Return a path with `~` in place of the home folder."""
    home = os.path.expanduser("~").rstrip(os.sep)
    if home and is_within(path, home):
        return "~" + path[len(home) :]
    return path


def printable(path: str) -> str:
    """Return a path that can be encoded, even if its name on disk is not UTF-8."""
    return path.encode("utf-8", "replace").decode().replace("\0", "?")


# Reading


def decode(data: bytes) -> str:
    """Decode Unicode text, with plain newlines. What is not Unicode becomes U+FFFD."""
    text = data.decode(json.detect_encoding(data), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: str) -> dict[str, Any]:
    """Return the object in a JSON file; empty if the file is missing or holds no object."""
    try:
        with open(path, "rb") as file:
            table = json.loads(decode(file.read(_JSON_LIMIT)))
    except (OSError, ValueError, RecursionError):
        return {}
    if isinstance(table, dict):
        return table
    return {}


def read_text(path: str, limit: int) -> str:
    """Return the start of a file; empty if it is missing, unreadable or a link."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            with open(path, "rb") as file:
                return decode(file.read(limit))
    return ""


# Writing


def make_folder(path: str) -> None:
    """Create a folder, and any above it, for this user alone."""
    if os.path.isdir(path):
        return
    parent = os.path.dirname(path)
    if parent != path and not os.path.lexists(parent):
        make_folder(parent)
    os.makedirs(path, mode=0o700, exist_ok=True)


def open_private(path: str, flags: int = 0) -> int:
    """Open a file for reading and writing. A new one is for this user alone."""
    return os.open(path, os.O_RDWR | os.O_CREAT | _BINARY | flags, 0o600)


def write_whole(path: str, data: bytes, *, synced: bool = True) -> None:
    """Replace a file so that a kill or a full disk leaves the old content or the new.

    If it is `synced`, so does a power cut.
    """
    folder = os.path.dirname(path)
    make_folder(folder)
    temporary = path + TEMPORARY_SUFFIX
    try:
        remove(temporary)  # Opening a link that was left there would write where it leads.
        with os.fdopen(open_private(temporary, os.O_EXCL), "wb") as file:
            file.write(data)
            if synced:
                file.flush()
                os.fsync(file.fileno())
        _retry_while_in_use(lambda: os.replace(temporary, path))
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    if synced:
        _sync_folder(folder)


def _sync_folder(folder: str) -> None:
    """Make a new name in a folder outlast a power cut, where the system offers that."""
    if sys.platform != "win32":
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def remove(path: str) -> None:
    """Delete a file, if it is there."""
    with suppress(FileNotFoundError):
        _retry_while_in_use(lambda: os.unlink(path))


def remove_unfinished(folder: str) -> None:
    """Delete what a kill has left of writes to a folder."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in os.listdir(folder):
            if name.endswith(TEMPORARY_SUFFIX):
                remove(os.path.join(folder, name))


def remove_if_empty(folder: str) -> None:
    """Delete a folder, unless something is left in it."""
    with suppress(OSError):
        os.rmdir(folder)


def _is_in_use(error: Exception) -> bool:
    """Tell whether Windows refused to change a file because some process has it open."""
    return getattr(error, "winerror", 0) in _IN_USE_CODES


def _retry_while_in_use(change: Callable[[], None]) -> None:
    """Make a change to a file. A search or a virus scanner may have it open for a moment."""
    deadline = time.monotonic() + _IN_USE_SECONDS
    while True:
        try:
            change()
            return
        except OSError as error:
            if not _is_in_use(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def unwritable(path: str, error: Exception) -> StorageError:
    """Return the error that tells the user why a file cannot be written, and what to do."""
    if _is_in_use(error):
        return StorageError(
            f"Cannot replace {path}: another program has it open. "
            "Close that program, or the other Claude Code windows, and try again."
        )
    reason = getattr(error, "strerror", None) or error
    return StorageError(
        f"Cannot write {path} ({reason}). Check that the disk is not full and the folder is not "
        "read-only, or set KLODMEM_HOME to another folder."
    )
