"""Listing the sessions of an OpenCode database, and telling which of them have changed.

Rows change in place, and a deletion moves no time. So each session gets a fingerprint, made of
the number of its rows and their times. Taking all fingerprints touches every row, and so the last
ones are kept in a small cache file, which has only ids and numbers and may be deleted at any time.
"""

import json
import os
import sqlite3
import time
from contextlib import suppress
from typing import NamedTuple

from klodmem._agents.database import read_only, stamps_of, table_names
from klodmem._agents.fields import integer, table
from klodmem._config import Places
from klodmem._disk.files import read_json, write_whole
from klodmem._disk.listing import Listing
from klodmem._model import SourceFile
from klodmem._text.keys import key, to_hex

_TABLES = ("session", "message", "part", "event_sequence")
# A file's time advances in steps of some milliseconds, so two quick commits can share a stamp.
_CLOCK_STEP_SECONDS = 0.02
# The remainder keeps the sum of many times within SQLite's integers.
_ROW_STATISTICS = """
    SELECT count(*), max(time_updated), sum(time_updated % 1000000007), sum(rowid)
    FROM {table} WHERE session_id = ?
"""
_LATEST_TIME = 9 * 10**12  # In milliseconds. A later one would overflow as nanoseconds.
_SMALLEST_ROW = 1000  # Roughly, in bytes. It only makes a session's size a guide to the work.


class _SessionState(NamedTuple):
    """The numbers by which a change to a session is noticed."""

    rows: int
    updated: int  # In milliseconds.
    rows_fingerprint: int  # Of its messages and parts.
    own_fingerprint: int  # Of its own row.
    last_event: int  # OpenCode 1.19 counts each change to a session. Before that, this is 0.


def list_sessions(listing: Listing, template: SourceFile, places: Places) -> None:
    """Add each session of the database at `template.path` as a file of its own."""
    database = template.path
    listing.poll_often(database)
    listing.poll_often(os.path.realpath(database) + "-wal")
    cache_file = f"{places.database}-opencode-{to_hex(key('path', database))}.json"
    try:
        device = os.stat(database).st_dev
        sessions = _current_states(database, cache_file)
    except OSError as error:
        listing.away[database] = error.strerror or "unreadable"
        return
    for session, state in sessions.items():
        path = database + os.sep + session
        # A change to the session alters its size or its time, as with a file. One that keeps the
        # latest time shows in the nanoseconds.
        fingerprint = state.rows_fingerprint ^ state.own_fingerprint
        listing.files[path] = template._replace(
            path=path,
            is_virtual=True,
            device=device,
            size=state.rows * _SMALLEST_ROW + fingerprint % _SMALLEST_ROW,
            mtime=min(state.updated, _LATEST_TIME) * 10**6 + (fingerprint >> 32) % 10**6,
        )


def _current_states(database: str, cache_file: str) -> dict[str, _SessionState]:
    """Return the state of each session, from the cache if the database has not changed."""
    cache = read_json(cache_file)
    earlier = _parse_states(cache.get("sessions"))
    stamps = repr(stamps_of(database))
    if cache.get("stamps") == stamps:
        return earlier

    # After this pause, any commit that is not seen below has another stamp.
    time.sleep(_CLOCK_STEP_SECONDS)
    with read_only(database, _TABLES) as db:
        states = _read_states(db, earlier)
    with suppress(OSError):  # Without the cache, listing is only slower.
        content = json.dumps({"stamps": stamps, "sessions": states})
        write_whole(cache_file, content.encode(), synced=False)
    return states


def _parse_states(cached: object) -> dict[str, _SessionState]:
    """Return the states in the cache file."""
    return {
        session: _SessionState(*map(integer, numbers))
        for session, numbers in table(cached).items()
        if isinstance(numbers, list) and len(numbers) == len(_SessionState._fields)
    }


def _read_states(
    db: sqlite3.Connection, earlier: dict[str, _SessionState]
) -> dict[str, _SessionState]:
    """Return the state of each session in a database."""
    tables = table_names(db)
    if "session_v2" in tables:
        raise OSError(0, "it is in the format of OpenCode 2, which klodmem cannot read")
    if "session" not in tables:
        return {}  # OpenCode is only just creating it.
    last_events: dict[str, int] = {}
    if "event_sequence" in tables:
        for session, number in db.execute("SELECT aggregate_id, seq FROM event_sequence"):
            last_events[session] = integer(number)

    own_rows = {}
    for row in db.execute("SELECT id, time_updated, title, directory, revert FROM session"):
        if isinstance(row[0], str) and row[0].isprintable() and not set(row[0]) & set("/\\"):
            own_rows[row[0]] = row
    quiet = {
        session
        for session in own_rows.keys() & earlier.keys()
        if earlier[session].last_event == last_events.get(session)
    }
    # If the counts of events do not account for the change, any session may have changed.
    if quiet == own_rows.keys() == earlier.keys():
        quiet.clear()

    states = {}
    for session, row in own_rows.items():
        state = earlier[session] if session in quiet else _count_rows(db, session)
        states[session] = state._replace(
            updated=max(state.updated, integer(row[1])),
            own_fingerprint=key(repr(row)),
            last_event=last_events.get(session, 0),
        )
    return states


def _count_rows(db: sqlite3.Connection, session: str) -> _SessionState:
    """Return what a session's messages and parts tell of its state. Their text is not read."""
    statistics = []
    rows = 0
    updated = 0
    for name in ("message", "part"):
        numbers = db.execute(_ROW_STATISTICS.format(table=name), (session,)).fetchone()
        statistics.append(numbers)
        rows += numbers[0]
        updated = max(updated, integer(numbers[1]))
    return _SessionState(rows, updated, key(repr(statistics)), own_fingerprint=0, last_event=0)
