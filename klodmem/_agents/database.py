"""Reading an agent's SQLite database without changing it, blocking it or seeing its credentials."""

import errno
import os
import sqlite3
import sys
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

from klodmem._disk.files import Stamp, stamp

_BUSY_SECONDS = 1.0
_ALLOWED_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_TRANSACTION)
_VFS_WITHOUT_LOCKS = "win32-none" if sys.platform == "win32" else "unix-none"


def stamps_of(path: str) -> tuple[Stamp | None, Stamp | None]:
    """Return the stamps of a database and of its write-ahead log. Every commit changes one."""
    return stamp(path), stamp(os.path.realpath(path) + "-wal")


@contextmanager
def read_only(path: str, tables: Collection[str]) -> Iterator[sqlite3.Connection]:
    """Open a database for one consistent reading of these tables. Any failure is an `OSError`."""
    path = os.path.realpath(path)
    has_log = os.path.exists(path + "-wal")
    is_in_use = has_log and os.path.exists(path + "-shm")
    before = stamp(path)
    try:
        with closing(_connect(path, has_log=has_log, is_in_use=is_in_use)) as db:
            _restrict(db, tables)
            db.execute("BEGIN")
            yield db
    except sqlite3.Error as error:
        raise OSError(errno.EIO, str(error), path) from error
    # Nothing was locked, so a writer that began meanwhile may have changed what was being read.
    if not is_in_use and stamp(path) != before:
        raise OSError(errno.EAGAIN, "it changed while it was read", path)


def _connect(path: str, *, has_log: bool, is_in_use: bool) -> sqlite3.Connection:
    """Connect in the way that leaves no file behind.

    A plain read-only connection creates the `-wal` and `-shm` files if they are missing, and
    cannot remove them again.
    """
    if is_in_use:
        options = "mode=ro"  # In WAL mode a reader never blocks the writer.
    elif has_log:
        options = f"mode=ro&vfs={_VFS_WITHOUT_LOCKS}"  # It is a copy, taken while in use.
    else:
        options = "immutable=1"
    db = sqlite3.connect(f"{_uri(path)}?{options}", uri=True, timeout=_BUSY_SECONDS)
    db.text_factory = _decode
    if has_log and not is_in_use:
        # This keeps the log's index in memory, in place of the `-shm` file.
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
    return db


def _uri(path: str) -> str:
    """Return an absolute path as a URI."""
    path = path.replace(os.sep, "/")
    if not path.startswith("/"):
        path = "/" + path  # It starts with a drive's letter.
    for special in "%?#":
        path = path.replace(special, f"%{ord(special):02x}")
    return f"file://{path}"


def _decode(text: bytes) -> str:
    """Decode a column's text. SQLite does not promise that it is valid UTF-8."""
    return text.decode("utf-8", "replace")


def _restrict(db: sqlite3.Connection, tables: Collection[str]) -> None:
    """Make SQLite refuse every statement that writes, or that reads any other table."""

    def authorize(action: int, table: str | None, *_: str | None) -> int:
        """Let SQLite read only the named tables."""
        is_allowed_read = action == sqlite3.SQLITE_READ and table in (*tables, "sqlite_master")
        if is_allowed_read or action in _ALLOWED_ACTIONS:
            return sqlite3.SQLITE_OK
        return sqlite3.SQLITE_DENY

    db.set_authorizer(authorize)


def table_names(db: sqlite3.Connection) -> set[str]:
    """Return the names of a database's tables."""
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
