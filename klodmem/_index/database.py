"""The index file's life: creating, opening, and replacing it while other processes use it.

A connection lasts for one search or one indexing pass. Nobody keeps a deleted file open for long, and
on Windows the file can be deleted whenever klodmem is idle.
"""

import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from klodmem._config import Places
from klodmem._errors import BusyError, IndexLostError, StorageError
from klodmem._files import TEMPORARY_SUFFIX, open_private, remove
from klodmem._index import schema
from klodmem._index.state import change_state
from klodmem._locks import Lock, unwritable

_MAGIC = b"SQLite format 3\0"
_OWN_NAMES = ("index.db", "config.toml", "rules.json", "files-lock", "notes", "archive", "models")
_DAMAGE_TEXTS = (
    "no such table",
    "no such column",
    "Could not decode",
    "vtable constructor",
    "fts5 file format",
)
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT)


def is_index_file(header: bytes) -> bool:
    return header.startswith(_MAGIC) and header[68:72] == schema.APPLICATION_ID.to_bytes(4, "big")


class DamageError(Exception):
    """What SQLite returned cannot be what was written."""


class Connection(sqlite3.Connection):
    inode: int


class Database:
    def __init__(self, places: Places) -> None:
        self.path = places.index
        self._data = places.data
        self._always_ours = places.index_is_default
        self._vetted = 0
        self._guard = threading.Lock()

    def lock(self, purpose: str) -> Lock:
        return Lock(f"{self.path}.{purpose}-lock")

    def inode(self) -> int:
        """0 if there is no file."""
        try:
            return os.stat(self.path).st_ino or 1
        except (FileNotFoundError, NotADirectoryError):
            return 0
        except OSError as error:
            raise unwritable(self.path, error) from error

    def size(self) -> int:
        return sum(os.path.getsize(p) for p in (self.path, self.path + "-wal") if os.path.exists(p))

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """A connection in autocommit mode. SQLite's errors leave this block as our own."""
        with self._exclusive():
            connection = self._open()
        try:
            try:
                yield connection
            except (LookupError, TypeError, ValueError, AttributeError):
                check(connection)  # SQLite has no checksums, so damage can surface as nonsense in a row
                raise
        except (sqlite3.Error, zlib.error, UnicodeDecodeError, DamageError) as error:
            connection.close()
            with self._exclusive():
                raise self._explain(error, connection.inode) from error
        finally:
            # Closing may delete the WAL by name, and must not do so while a new index is put in place.
            with self._exclusive():
                connection.close()

    def reset(self) -> None:
        """Start from an empty index."""
        with self.connect() as connection:  # refuses a file that is not ours to replace
            inode = connection.inode
        with self._exclusive():
            if self.inode() == inode:
                self._create()

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        # The lock is held for about a millisecond. A holder that takes longer is suspended, and going
        # on without it risks less than never answering.
        lock = self.lock("open")
        with self._guard:
            lock.acquire(wait=1 if self.inode() else 5)
            try:
                yield
            finally:
                lock.release()

    def _open(self) -> Connection:
        for _ in range(20):
            inode = self.inode()
            if not inode:
                self._create()
                continue
            self._vet(inode)
            connection = None
            try:
                connection = self._raw(self.path)
                connection.inode = inode
                if self._is_current(connection) and self.inode() == inode:
                    connection.execute("PRAGMA synchronous = NORMAL")
                    return connection
                connection.close()
                if self.inode() == inode:
                    self._create()
            except (sqlite3.Error, UnicodeDecodeError, DamageError) as error:
                if connection:
                    connection.close()
                if not isinstance(explained := self._explain(error, inode), IndexLostError):
                    raise explained from error
        raise IndexLostError(f"{self.path} keeps being deleted or damaged. Try again.")

    @staticmethod
    def _raw(path: str) -> Connection:
        # mode=rw: SQLite must not make an empty file where ours has just been deleted.
        escaped = "".join(f"%{b:02x}" if b in b"%?#" or b > 126 else chr(b) for b in os.fsencode(path))
        uri = "file:///" + escaped.replace(os.sep, "/").removeprefix("/") + "?mode=rw"
        return sqlite3.connect(uri, timeout=3, isolation_level=None, uri=True, factory=Connection)

    def _is_current(self, connection: Connection) -> bool:
        (owner,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if owner == schema.APPLICATION_ID and version > schema.VERSION:
            connection.close()
            raise StorageError(
                f"{self.path} was built by a newer klodmem, and is left alone. Upgrade klodmem and restart "
                "this window, or set KLODMEM_DB_PATH to another file."
            )
        if owner != schema.APPLICATION_ID:
            connection.close()
            self._vetted = 0
            self._vet(connection.inode)
            if os.path.exists(self.path) and not os.path.getsize(self.path):
                raise DamageError("the file is empty")
        return bool(owner == schema.APPLICATION_ID and version == schema.VERSION)

    def _vet(self, inode: int) -> None:
        """Refuse someone else's file before SQLite can touch it."""
        # Once for each file: closing any descriptor drops all of this process's SQLite locks on it.
        if self._always_ours or inode == self._vetted:
            return
        try:
            with open(self.path, "rb") as file:
                header = file.read(100)
        except FileNotFoundError:
            return
        except OSError as error:
            raise unwritable(self.path, error) from error
        if header and not is_index_file(header):
            raise StorageError(
                f"{self.path} is not this klodmem's index, and is left untouched. "
                "Delete it, or name another file in KLODMEM_DB_PATH."
            )
        self._vetted = inode

    def _create(self, *, damaged: bool = False) -> None:
        """Build an empty index aside and rename it in, so that nobody opens half a schema."""
        aside = f"{self.path}.{os.getpid()}{TEMPORARY_SUFFIX}"
        try:
            self._remove_leftovers()
            self._close_data_folder()
            os.close(open_private(aside))
            with closing(self._raw(aside)) as connection:
                connection.executescript(
                    f"PRAGMA page_size = 8192; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
                    f"PRAGMA application_id = {schema.APPLICATION_ID}; PRAGMA user_version = {schema.VERSION};"
                    f"{schema.TABLES} COMMIT;"
                )
                change_state(connection, identity=os.urandom(8).hex(), damaged=time.time() if damaged else 0)
                connection.execute("PRAGMA journal_mode = WAL")
            for ending in ("", "-wal", "-shm", "-journal"):
                remove(self.path + ending)
            os.replace(aside, self.path)
        except (OSError, sqlite3.Error) as error:
            with suppress(OSError):
                remove(aside)
            if "fts5" in str(error):
                raise StorageError("This Python's SQLite lacks FTS5. Install klodmem with another Python.") from error
            raise unwritable(self.path, error) from error

    def _close_data_folder(self) -> None:
        """A user may have made the folder, for config.toml. One that holds other things is theirs to set."""
        with suppress(OSError):
            if all(name.startswith(_OWN_NAMES) for name in os.listdir(self._data)):
                os.chmod(self._data, os.stat(self._data).st_mode & 0o700)

    def _remove_leftovers(self) -> None:
        folder, name = os.path.split(self.path)
        for other in os.listdir(folder):
            if other.startswith(name + ".") and TEMPORARY_SUFFIX in other:
                remove(os.path.join(folder, other))

    def _explain(self, error: Exception, inode: int) -> StorageError:
        if self.inode() != inode:
            return IndexLostError("The index was deleted while in use, and is being rebuilt. Try again.")
        code = getattr(error, "sqlite_errorcode", 0)
        if code & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
            return BusyError(f"Another process has locked {self.path}. Try again.")
        if (
            not isinstance(error, sqlite3.Error)
            or code & 0xFF in _DAMAGE_CODES
            or code == sqlite3.SQLITE_IOERR_SHORT_READ
            or any(text in str(error) for text in (*_DAMAGE_TEXTS, "unsupported file format"))
        ):
            self._vetted = 0
            self._vet(inode)
            self._create(damaged=True)
            return IndexLostError("The index was damaged, and is being rebuilt. Try again.")
        if code & 0xFF == sqlite3.SQLITE_ERROR:
            return StorageError(f"SQLite refused a statement on {self.path}: {error}.")
        return unwritable(self.path, error)


def check(connection: sqlite3.Connection) -> None:
    """Read every page, and raise if any is damaged."""
    if connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise DamageError("the index failed its check")
