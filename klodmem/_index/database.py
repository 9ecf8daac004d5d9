"""The index file's life: creating, opening, and replacing it while other processes use it.

A connection lasts for one search or one pass, so that on Windows the file can be deleted whenever
klodmem is idle. Elsewhere an open file can be deleted, and a server keeps one for its searches.
"""

import os
import sqlite3
import time
from _thread import allocate_lock
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any
from weakref import WeakSet

from klodmem._config import Places
from klodmem._disk.files import (
    TEMPORARY_SUFFIX,
    Stamp,
    open_private,
    remove,
    stamp,
    unwritable,
    write_whole,
)
from klodmem._disk.locks import Lock
from klodmem._errors import BusyError, IndexLostError, StorageError
from klodmem._index import schema
from klodmem._index.schema import DamageError, change_state, read_state

_HEADER_SIZE = 100
_OPEN_ATTEMPTS = 20
# How the names of klodmem's own files in the data folder start.
_INDEX_NAMES = (
    *("index.db", "indexes.txt", "config.toml", "rules", "roots", "secrets.jsonl", "ties.jsonl"),
    *("files-lock", "notes", "archive", "machine.json", "models", "recalled", ".gitignore"),
)
# Many people keep ~/.claude in git. They may want their settings, rules and notes there, not these.
_GITIGNORE = b"""\
# Written by klodmem. These hold the text of your conversations, or matter only on this machine.
/index.db*
/archive/
/secrets.jsonl
/ties.jsonl
/machine.json
/indexes.txt
/models/
/recalled/
*-lock
"""
_BUSY_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# These come from a wrong statement, or from damage that SQLite does not know for what it is.
_STATEMENT_CODES = (sqlite3.SQLITE_OK, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
_DAMAGE_TEXTS = ("Could not decode", "vtable constructor", "fts5 file format", "unsupported file")


def is_index_file(header: bytes) -> bool:
    """Tell from a file's first hundred bytes whether it is a klodmem index."""
    is_sqlite = header.startswith(b"SQLite format 3\0")
    return is_sqlite and header[68:72] == schema.APPLICATION_ID.to_bytes(4, "big")


class Connection(sqlite3.Connection):
    """A connection that knows which file it has opened, and can end all its reads."""

    inode: int
    stamp: Stamp | None

    @cached_property
    def _cursors(self) -> WeakSet[sqlite3.Cursor]:
        return WeakSet()

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        """Run a statement, and remember its cursor."""
        cursor = super().execute(sql, parameters)
        self._cursors.add(cursor)
        return cursor

    def finish(self) -> None:
        """End the transaction. A cursor that is only half read would hold on to its snapshot."""
        for cursor in list(self._cursors):
            cursor.close()
        self.rollback()


class Database:
    """The index's file."""

    def __init__(self, places: Places) -> None:
        self.path = places.database
        self.keeps_a_connection = False
        self._places = places
        # At the default path, whatever lies there may be replaced.
        self._is_default = places.database == os.path.join(places.data, "index.db")
        self._spare: Connection | None = None
        self._verified_inode = 0
        self._guard = allocate_lock()

    def lock(self, purpose: str) -> Lock:
        """Return one of the locks that go with this index."""
        return Lock(f"{self.path}.{purpose}-lock")

    def inode(self) -> int:
        """Return a number that changes when the file is replaced; 0 if there is none."""
        try:
            return os.stat(self.path).st_ino or 1
        except (FileNotFoundError, NotADirectoryError):
            return 0
        except OSError as error:
            raise unwritable(self.path, error) from error

    def size(self) -> int:
        """Return the bytes that it takes, with its write-ahead log."""
        files = filter(None, map(stamp, (self.path, self.path + "-wal")))
        return sum(file.size for file in files)

    @contextmanager
    def connect(self, *, reading: bool = False) -> Iterator[Connection]:
        """Open a connection in autocommit mode. SQLite's errors leave the block as our own."""
        connection = self._take_spare() if reading else None
        if connection is None:
            with self._exclusive():
                connection = self._open()
        try:
            with _checking_after_wrong_statement(connection):
                yield connection
        except (sqlite3.Error, DamageError) as error:
            connection.close()
            with self._exclusive():
                raise self._recover_or_explain(error, connection.inode) from error
        finally:
            is_kept = reading and self._keep_as_spare(connection)
            if not is_kept:
                self._close(connection)

    def _take_spare(self) -> Connection | None:
        """Return the connection that the last search left, if its file is still the index."""
        with self._guard:
            connection, self._spare = self._spare, None
        if connection is None:
            return None
        if connection.stamp == stamp(self.path) and _has_our_version(connection):
            return connection
        self._close(connection)
        return None

    def _keep_as_spare(self, connection: Connection) -> bool:
        """Keep a connection if a server wants one. Its caches save a search a fifth of its time."""
        with self._guard, suppress(sqlite3.Error):
            if self.keeps_a_connection and self._spare is None:
                connection.finish()
                self._spare = connection
                return True
        return False

    def _close(self, connection: Connection) -> None:
        # Closing may delete the WAL by name, and must not do so while a new index is put in place.
        with self._exclusive():
            connection.close()

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Keep others from opening, closing or replacing the index meanwhile."""
        # The lock is held for about a millisecond. A holder that takes longer is suspended, and
        # going on without the lock risks less than never answering.
        lock = self.lock("open")
        with self._guard:
            lock.acquire(wait=1 if self.inode() else 5)
            try:
                yield
            finally:
                lock.release()

    # Opening

    def _open(self) -> Connection:
        """Connect to the index, and first create it if it is missing, outdated or damaged."""
        for _ in range(_OPEN_ATTEMPTS):
            inode = self.inode()
            try:
                connection = self._open_if_current(inode) if inode else None
            except (sqlite3.Error, UnicodeDecodeError, DamageError) as error:
                failure = self._recover_or_explain(error, inode)
                if not isinstance(failure, IndexLostError):
                    raise failure from error
                continue
            if connection:
                return connection
            if self.inode() == inode:
                self._create()
        raise IndexLostError(f"{self.path} keeps being deleted or damaged. Try again.")

    def _open_if_current(self, inode: int) -> Connection | None:
        """Connect to the file with this inode; None if it is outdated, or has been replaced."""
        self._refuse_foreign_file(inode)
        connection = _connect(self.path)
        connection.inode = inode
        try:
            if not _is_klodmem_index(connection):
                connection.close()  # SQLite must let go of the file before it is read by hand.
                self._check_replaceable(inode)
            elif self._is_current(connection) and self.inode() == inode:
                connection.execute("PRAGMA synchronous = NORMAL")
                # Some builds would zero every freed page. A purge rewrites the file anyway.
                connection.execute("PRAGMA secure_delete = FAST")
                connection.execute("PRAGMA journal_size_limit = 4000000")
                connection.stamp = stamp(self.path)
                return connection
        except BaseException:
            connection.close()
            raise
        connection.close()
        return None

    def _is_current(self, connection: Connection) -> bool:
        """Tell whether an open file is an index of this version. Raise if it must be left alone."""
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > schema.VERSION:
            raise StorageError(
                f"{self.path} was built by a newer klodmem, and is left alone. Upgrade klodmem "
                "and restart this window, or set KLODMEM_DB_PATH to another file."
            )
        return bool(version == schema.VERSION)

    def _check_replaceable(self, inode: int) -> None:
        """Raise unless a file that is no index of ours may simply be replaced by one."""
        self._verified_inode = 0
        self._refuse_foreign_file(inode)
        if os.path.exists(self.path) and not os.path.getsize(self.path):
            raise DamageError("the file is empty")  # It is replaced too, but the user is told.

    def _refuse_foreign_file(self, inode: int) -> None:
        """Raise if KLODMEM_DB_PATH names someone else's file, before SQLite can touch it."""
        # Each file is read only once: closing any descriptor drops this process's locks on it.
        if self._is_default or inode == self._verified_inode:
            return
        try:
            header = _header_of(self.path)
        except FileNotFoundError:
            return
        except OSError as error:
            raise unwritable(self.path, error) from error
        if header and not is_index_file(header):
            raise StorageError(
                f"{self.path} is not this klodmem's index, and is left untouched. "
                "Delete it, or name another file in KLODMEM_DB_PATH."
            )
        self._verified_inode = inode

    def _recover_or_explain(self, error: Exception, inode: int) -> StorageError:
        """Return the error to show for one of SQLite's. A damaged index is replaced first."""
        if self.inode() != inode:
            return IndexLostError(
                "The index was deleted while in use, and is being rebuilt. Try again."
            )
        if _primary_code(error) in _BUSY_CODES:
            return BusyError(f"Another process has locked {self.path}. Try again.")
        if _is_damage(error):
            self._verified_inode = 0
            self._refuse_foreign_file(inode)
            self._create(damaged=True)
            return IndexLostError("The index was damaged, and is being rebuilt. Try again.")
        if _primary_code(error) in _STATEMENT_CODES:
            return StorageError(f"SQLite refused a statement on {self.path}: {error}.")
        return unwritable(self.path, error)

    # Replacing

    def reset(self) -> None:
        """Start from an empty index."""
        with self.connect() as connection:  # This refuses a file that is not ours to replace.
            inode = connection.inode
        with self._exclusive():
            if self.inode() == inode:
                self._create()

    def continue_in_copy(self, connection: Connection) -> None:
        """Replace the index by a copy of what is committed, leaving a suspended writer the old."""
        with self._exclusive():
            if self.inode() == connection.inode:
                self._create(copy_of=connection)

    def _create(self, *, damaged: bool = False, copy_of: Connection | None = None) -> None:
        """Build an index aside and rename it in, so that nobody opens half a schema."""
        aside = f"{self.path}.{os.getpid()}{TEMPORARY_SUFFIX}"
        try:
            self._remove_leftovers()
            self._protect_data_folder()
            self._register()
            os.close(open_private(aside))
            with closing(_connect(aside)) as connection:
                _create_tables(connection, damaged=damaged)
                if copy_of:
                    copy_of.backup(connection)
                connection.execute("PRAGMA journal_mode = WAL")
            delete_index(self.path)
            os.replace(aside, self.path)
        except (OSError, sqlite3.Error) as error:
            with suppress(OSError):
                remove(aside)
            if "fts5" in str(error):
                advice = "Install klodmem with another Python."
                raise StorageError(f"This Python's SQLite lacks FTS5. {advice}") from error
            raise unwritable(self.path, error) from error

    def _remove_leftovers(self) -> None:
        """Delete the indexes that a kill has left half made."""
        folder, name = os.path.split(self.path)
        for other in os.listdir(folder):
            if other.startswith(name + ".") and TEMPORARY_SUFFIX in other:
                remove(os.path.join(folder, other))

    def _protect_data_folder(self) -> None:
        """Keep the index from other users, and from git."""
        data = self._places.data
        with suppress(OSError):
            # The user may have made the folder. If it holds other things, it is theirs to set.
            if all(name.startswith(_INDEX_NAMES) for name in os.listdir(data)):
                os.chmod(data, os.stat(data).st_mode & 0o700)
            gitignore = os.path.join(data, ".gitignore")
            if not os.path.lexists(gitignore):
                write_whole(gitignore, _GITIGNORE, synced=False)

    def _register(self) -> None:
        """Note an index that lies elsewhere in the data folder, so that `forget` can find it."""
        registered = _registered(self._places)
        if not self._is_default and self.path not in registered:
            lines = [os.fsencode(path) + b"\n" for path in (*registered, self.path)]
            write_whole(self._places.other_indexes, b"".join(lines))


def _create_tables(connection: Connection, *, damaged: bool) -> None:
    connection.executescript(
        f"""
        PRAGMA page_size = 8192;
        PRAGMA auto_vacuum = INCREMENTAL;
        PRAGMA journal_mode = OFF;
        PRAGMA synchronous = OFF;
        BEGIN;
        PRAGMA application_id = {schema.APPLICATION_ID};
        PRAGMA user_version = {schema.VERSION};
        {schema.TABLES}
        COMMIT;
        """
    )
    change_state(connection, identity=os.urandom(8).hex(), damaged=time.time() if damaged else 0)


def _connect(path: str, mode: str = "rw", timeout: float = 3) -> Connection:
    """Open an existing file. SQLite must not make an empty one where ours was just deleted."""
    uri_path = "".join(map(_uri_character, os.fsencode(path)))
    uri = "file:///" + uri_path.replace(os.sep, "/").removeprefix("/")
    return sqlite3.connect(
        f"{uri}?mode={mode}",
        timeout=timeout,
        isolation_level=None,
        uri=True,
        factory=Connection,
        check_same_thread=False,
    )


def _uri_character(byte: int) -> str:
    return f"%{byte:02x}" if byte in b"%?#" or byte > 126 else chr(byte)


def open_read_only(path: str) -> Connection:
    """Open an index of this version, without ever waiting or creating one."""
    connection = _connect(path, "ro", timeout=0)
    if not _has_our_version(connection):
        connection.close()
        raise StorageError(f"{path} is not an index of this version.")
    return connection


def _is_klodmem_index(connection: sqlite3.Connection) -> bool:
    """Tell whether an open database is a klodmem index, of any version."""
    (owner,) = connection.execute("PRAGMA application_id").fetchone()
    return bool(owner == schema.APPLICATION_ID)


def _has_our_version(connection: Connection) -> bool:
    """Tell whether an open index still has this version. Another klodmem may change it."""
    with suppress(sqlite3.Error):
        return bool(connection.execute("PRAGMA user_version").fetchall() == [(schema.VERSION,)])
    return False


def _header_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_HEADER_SIZE)


# Damage


def _primary_code(error: Exception) -> int:
    """Return SQLite's error code without its detail; 0 for an error that is not SQLite's."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _is_damage(error: Exception) -> bool:
    """Tell whether an error means that the index's content is wrong."""
    if isinstance(error, DamageError | UnicodeDecodeError) or _primary_code(error) in _DAMAGE_CODES:
        return True
    is_cut_short = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_IOERR_SHORT_READ
    return is_cut_short or any(text in str(error) for text in _DAMAGE_TEXTS)


@contextmanager
def _checking_after_wrong_statement(connection: Connection) -> Iterator[None]:
    """Find out whether a statement that SQLite refuses is our fault, or that of a damaged file."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if _primary_code(error) in _STATEMENT_CODES:
            check(connection)
        raise


def check(connection: sqlite3.Connection) -> None:
    """Read every page, and raise DamageError if any is damaged."""
    if connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise DamageError("the index failed its check")
    with closing(sqlite3.connect(":memory:")) as model:
        model.executescript(schema.TABLES)
        layout = "SELECT CAST(sql AS BLOB) FROM sqlite_master WHERE sql NOT NULL"
        if not set(connection.execute(layout)) >= set(model.execute(layout)):
            raise DamageError("its tables are not as they were made")
    try:
        read_state(connection)
    except sqlite3.OperationalError as error:
        raise DamageError("its state is unreadable") from error


# Other indexes


def _registered(places: Places) -> list[str]:
    """Return the paths of the indexes that KLODMEM_DB_PATH has ever named."""
    with suppress(FileNotFoundError), open(places.other_indexes, "rb") as file:
        return [os.fsdecode(line) for line in file.read().splitlines()]
    return []


def other_indexes(places: Places) -> list[str]:
    """List the indexes not in use: any in the data folder, and any that KLODMEM_DB_PATH named."""
    paths = set(_registered(places))
    for folder, subfolders, names in os.walk(places.data):
        if folder in (places.old_archive, places.models):
            subfolders.clear()
        else:
            paths.update(os.path.join(folder, name) for name in names)

    ours = os.path.realpath(places.database)
    found = []
    for path in sorted(paths):
        # Closing any descriptor of the index in use would drop this process's locks on it.
        if os.path.realpath(path) in (ours, ours + "-wal", ours + "-shm"):
            continue
        with suppress(OSError):
            if os.path.isfile(path) and is_index_file(_header_of(path)):
                found.append(path)
    return found


def delete_index(path: str) -> None:
    """Delete an index with the files that SQLite keeps beside it."""
    for ending in ("", "-wal", "-shm", "-journal"):
        remove(path + ending)
