"""The index file's life: creating, opening, and replacing it while other processes use it.

A connection lasts for one search or one indexing pass, so that on Windows the file can be deleted whenever klodmem
is idle. Elsewhere an open file can be deleted, and a server keeps one connection for its searches.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any
from weakref import WeakSet

from klodmem._config import Places
from klodmem._disk.files import TEMPORARY_SUFFIX, open_private, remove, stamp, write_whole
from klodmem._disk.locks import Lock, unwritable
from klodmem._errors import BusyError, IndexLostError, StorageError
from klodmem._index import schema
from klodmem._index.schema import DamageError
from klodmem._index.state import change_state, read_state

_MAGIC = b"SQLite format 3\0"
_OWN_NAMES = (
    "index.db",
    "config.toml",
    "rules",
    "secrets.jsonl",
    "ties.jsonl",
    "files-lock",
    "notes",
    "archive",
    "models",
    "indexes.txt",
    "recalled",
)
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DAMAGE_TEXTS = (
    "Could not decode",
    "vtable constructor",
    "fts5 file format",
    "unsupported file format",
)


def is_index_file(header: bytes) -> bool:
    return header.startswith(_MAGIC) and header[68:72] == schema.APPLICATION_ID.to_bytes(4, "big")


class Connection(sqlite3.Connection):
    inode: int
    stamp: object

    @cached_property
    def _cursors(self) -> WeakSet[sqlite3.Cursor]:
        return WeakSet()

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        self._cursors.add(cursor := super().execute(sql, parameters))
        return cursor

    def finish(self) -> None:
        """A cursor that is only half read would hold on to its snapshot."""
        for cursor in list(self._cursors):
            cursor.close()
        self.rollback()


class Database:
    def __init__(self, places: Places) -> None:
        self.path = places.database
        self._places, self._data = places, places.data
        self._always_ours = places.database == os.path.join(places.data, "index.db")
        self.keeps_a_connection = False
        self._spare: Connection | None = None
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
    def connect(self, *, reading: bool = False) -> Iterator[Connection]:
        """A connection in autocommit mode. SQLite's errors leave this block as our own."""
        connection = None
        if reading:
            with self._guard:
                connection, self._spare = self._spare, None
        if (
            connection is None
            or connection.stamp != stamp(self.path)
            or not _has_our_version(connection)
        ):
            with self._exclusive():
                if connection:
                    connection.close()
                connection = self._open()
                connection.stamp = stamp(self.path)
        try:
            try:
                yield connection
            except (
                LookupError,
                TypeError,
                ValueError,
                AttributeError,
                sqlite3.DatabaseError,
            ) as error:
                # SQLite has no checksums, so damage can surface as any fault at all. So can a bug.
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in (
                    0,
                    sqlite3.SQLITE_ERROR,
                    sqlite3.SQLITE_CONSTRAINT,
                ):
                    check(connection)
                raise
        except (sqlite3.Error, DamageError) as error:
            connection.close()
            with self._exclusive():
                raise self._explain(error, connection.inode) from error
        finally:
            if not (reading and self._keep(connection)):
                # Closing may delete the WAL by name, and must not do so while a new index is put in place.
                with self._exclusive():
                    connection.close()

    def _keep(self, connection: Connection) -> bool:
        """It has its pages cached and its statements compiled, which saves a search a fifth of its time."""
        with self._guard, suppress(sqlite3.Error):
            if self.keeps_a_connection and self._spare is None:
                connection.finish()
                self._spare = connection
        return self._spare is connection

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
                connection = _connect(self.path)
                connection.inode = inode
                if self._is_current(connection) and self.inode() == inode:
                    connection.execute("PRAGMA synchronous = NORMAL")
                    connection.execute("PRAGMA journal_size_limit = 4000000")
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

    def escape(self, connection: Connection) -> None:
        """Leave a suspended writer with the old file, and go on in a copy of all that it had committed."""
        with self._exclusive():
            if self.inode() == connection.inode:
                self._create(copy_of=connection)

    def _create(self, *, damaged: bool = False, copy_of: Connection | None = None) -> None:
        """Build an index aside and rename it in, so that nobody opens half a schema."""
        aside = f"{self.path}.{os.getpid()}{TEMPORARY_SUFFIX}"
        try:
            self._remove_leftovers()
            self._close_data_folder()
            self._register()
            os.close(open_private(aside))
            with closing(_connect(aside)) as connection:
                connection.executescript(
                    "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL;"
                    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
                    f"PRAGMA application_id = {schema.APPLICATION_ID}; PRAGMA user_version = {schema.VERSION};"
                    f"{schema.TABLES} COMMIT;"
                )
                change_state(
                    connection, identity=os.urandom(8).hex(), damaged=time.time() if damaged else 0
                )
                if copy_of:
                    copy_of.backup(connection)
                connection.execute("PRAGMA journal_mode = WAL")
            delete_index(self.path)
            os.replace(aside, self.path)
        except (OSError, sqlite3.Error) as error:
            with suppress(OSError):
                remove(aside)
            if "fts5" in str(error):
                raise StorageError(
                    "This Python's SQLite lacks FTS5. Install klodmem with another Python."
                ) from error
            raise unwritable(self.path, error) from error

    def _close_data_folder(self) -> None:
        """A user may have made the folder, for config.toml. One that holds other things is theirs to set."""
        with suppress(OSError):
            if all(name.startswith(_OWN_NAMES) for name in os.listdir(self._data)):
                os.chmod(self._data, os.stat(self._data).st_mode & 0o700)

    def _register(self) -> None:
        if not self._always_ours and self.path not in (listed := _registered(self._places)):
            write_whole(
                self._places.other_indexes,
                b"".join(os.fsencode(path) + b"\n" for path in [*listed, self.path]),
            )

    def _remove_leftovers(self) -> None:
        folder, name = os.path.split(self.path)
        for other in os.listdir(folder):
            if other.startswith(name + ".") and TEMPORARY_SUFFIX in other:
                remove(os.path.join(folder, other))

    def _explain(self, error: Exception, inode: int) -> StorageError:
        if self.inode() != inode:
            return IndexLostError(
                "The index was deleted while in use, and is being rebuilt. Try again."
            )
        code = getattr(error, "sqlite_errorcode", 0)
        if code & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
            return BusyError(f"Another process has locked {self.path}. Try again.")
        if (
            not isinstance(error, sqlite3.Error)
            or code & 0xFF in _DAMAGE_CODES
            or code == sqlite3.SQLITE_IOERR_SHORT_READ
            or any(text in str(error) for text in _DAMAGE_TEXTS)
        ):
            self._vetted = 0
            self._vet(inode)
            self._create(damaged=True)
            return IndexLostError("The index was damaged, and is being rebuilt. Try again.")
        if code & 0xFF in (0, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
            return StorageError(f"SQLite refused a statement on {self.path}: {error}.")
        return unwritable(self.path, error)


def _connect(path: str, mode: str = "rw", timeout: float = 3) -> Connection:
    """With no mode that creates: SQLite must not make an empty file where ours has just been deleted."""
    escaped = "".join(f"%{b:02x}" if b in b"%?#" or b > 126 else chr(b) for b in os.fsencode(path))
    uri = "file:///" + escaped.replace(os.sep, "/").removeprefix("/") + f"?mode={mode}"
    return sqlite3.connect(
        uri,
        timeout=timeout,
        isolation_level=None,
        uri=True,
        factory=Connection,
        check_same_thread=False,
    )


def open_read_only(path: str) -> Connection:
    connection = _connect(path, "ro", timeout=0)
    if not _has_our_version(connection):
        connection.close()
        raise StorageError(f"{path} is not an index of this version.")
    return connection


def _has_our_version(connection: Connection) -> bool:
    with suppress(sqlite3.Error):
        return bool(connection.execute("PRAGMA user_version").fetchall() == [(schema.VERSION,)])
    return False


def check(connection: sqlite3.Connection) -> None:
    """Read every page, and raise if any is damaged."""
    if connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise DamageError("the index failed its check")
    with closing(sqlite3.connect(":memory:")) as model:
        model.executescript(schema.TABLES)
        layout = "SELECT CAST(sql AS BLOB) FROM sqlite_master WHERE sql NOT NULL"
        if not set(connection.execute(layout)) >= set(model.execute(layout)):
            raise DamageError("its tables are not as they were made")
    try:
        read_state(connection)
    except (ValueError, TypeError, sqlite3.OperationalError) as error:
        raise DamageError("its state is unreadable") from error


def _registered(places: Places) -> list[str]:
    with suppress(FileNotFoundError), open(places.other_indexes, "rb") as file:
        return [os.fsdecode(line) for line in file.read().splitlines()]
    return []


def other_indexes(places: Places) -> list[str]:
    """Those beside the one in use: any in the data folder, and any that KLODMEM_DB_PATH has named."""
    paths = set(_registered(places))
    for folder, subfolders, names in os.walk(places.data):
        subfolders[:] = [
            name
            for name in subfolders
            if os.path.join(folder, name) not in (places.archive, places.models)
        ]
        paths.update(os.path.join(folder, name) for name in names)
    found = []
    for path in sorted(paths):
        # Closing any descriptor of the index in use would drop this process's locks on it.
        is_ours = os.path.realpath(path).removesuffix("-wal").removesuffix(
            "-shm"
        ) == os.path.realpath(places.database)
        with suppress(OSError):
            if not is_ours and os.path.isfile(path):
                with open(path, "rb") as file:
                    found += [path] if is_index_file(file.read(100)) else []
    return found


def delete_index(path: str) -> None:
    for ending in ("", "-wal", "-shm", "-journal"):
        remove(path + ending)
