"""Reading transcripts and their rows. Words, notes and vectors each have a reader of their own."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from klodmem._errors import BusyError
from klodmem._files import stamp
from klodmem._index import rowids, schema
from klodmem._index.database import Database, check, open_read_only
from klodmem._index.read.notes import NoteReader
from klodmem._index.read.reader import LISTED, Reader, all_of, listed
from klodmem._index.read.transcripts import Transcript, TranscriptReader
from klodmem._index.read.words import WordReader
from klodmem._index.state import State, read_state
from klodmem._index.vectors import VectorReader
from klodmem._records import ALWAYS, CALLS, Entry, Form, Period, Skip, Skips
from klodmem._store.policy import Policy

ROWS = "SELECT id, line, part, time, key, link, offset, tool, target, branch, body FROM history WHERE "
_OF_FORMS = f"? >> {rowids.FORM_IN_SQL} & 1"
_IN_PERIOD = "id BETWEEN ? AND ? AND time BETWEEN ? AND ?"
_PARTNER_REACH = 24 * rowids.STEP
FAILURES = (Form.ERROR, Form.ASIDE, Form.NOTICE)  # as the result of a call: it failed, or was declined


class Row(NamedTuple):
    id: int
    entry: Entry

    @property
    def owner(self) -> int:
        return rowids.owner_of(self.id)


class FileProblem(NamedTuple):
    path: str
    problem: str
    skipped: Skips


def to_row(values: tuple[Any, ...]) -> Row:
    return Row(values[0], schema.unpack(values[0], values[1:]))


def read_skips(stored: str) -> Skips:
    return {reason: Skip(*skip) for reason, skip in json.loads(stored).items()}


def _body_range(owner: int) -> tuple[int, int]:
    """A transcript's ids, without its title's."""
    return rowids.first_id(owner, 1), rowids.first_id(owner + 1) - 1


@contextmanager
def open_snapshot(database: Database) -> Iterator["Snapshot"]:
    """A consistent view, however much is written meanwhile."""
    with database.connect(reading=True) as db:
        db.execute("BEGIN")
        yield Snapshot(db)


@contextmanager
def peek(policy: Policy) -> Iterator["Snapshot"]:
    """The index as it stands. This neither builds it nor waits for it, and raises unless it obeys the rules."""
    with closing(open_read_only(policy.places.database)) as db:
        db.execute("BEGIN")
        snapshot = Snapshot(db)
        if snapshot.state.policy != policy.mark:
            raise BusyError("The index does not follow the changed settings or rules yet.")
        yield snapshot


class Snapshot(Reader):
    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db)
        self.transcripts = TranscriptReader(db)
        self.words = WordReader(db)
        self.notes = NoteReader(db)
        self.vectors = VectorReader(db)

    @cached_property
    def state(self) -> State:
        return read_state(self._db)

    def check(self) -> None:
        """Read every page. Damage is dealt with as in any other read."""
        check(self._db)

    def has_files(self) -> bool:
        return bool(self._column("SELECT 1 FROM files LIMIT 1"))

    def has_read(self, path: str) -> bool:
        """Whether a file is indexed as it is now."""
        known = self._column("SELECT signature FROM files WHERE path = ? AND complete", os.fsencode(path))
        return known == [" ".join(map(str, stamp(path) or ()))]

    def problems(self) -> list[FileProblem]:
        rows = self._db.execute("SELECT path, problem, skipped FROM files WHERE problem != '' OR skipped != '{}'")
        return [FileProblem(os.fsdecode(path), problem, read_skips(skipped)) for path, problem, skipped in rows]

    def paths(self) -> list[str]:
        return [os.fsdecode(path) for path in self._column("SELECT path FROM files")]

    def rows(self, ids: Collection[int]) -> list[Row]:
        """In the order given."""
        rows = {values[0]: to_row(values) for values in self._db.execute(f"{ROWS} id {LISTED}", (listed(ids),))}
        all_of(ids, rows)
        return [rows[id] for id in ids]

    def times(self, ids: Collection[int]) -> dict[int, int]:
        return all_of(ids, dict(self._db.execute(f"SELECT id, time FROM history WHERE id {LISTED}", (listed(ids),))))

    def written_in(self, ids: Collection[int], period: Period, branch: str) -> list[int]:
        """Those of this period, and of this branch unless it is empty."""
        sql = f"SELECT id FROM history WHERE id {LISTED} AND time BETWEEN ? AND ? AND ? IN ('', branch)"
        return self._column(sql, listed(ids), *period, branch)

    def ids(self, owner: int, period: Period = ALWAYS, forms: Iterable[Form] = Form) -> list[int]:
        sql = f"SELECT id FROM history WHERE {_IN_PERIOD} AND {_OF_FORMS}"
        return self._column(sql, *_body_range(owner), *period, rowids.form_mask(forms))

    def after(self, start: int, forms: Iterable[Form] = Form) -> Iterator[Row]:
        """A transcript's rows from this id on."""
        low, high = _body_range(rowids.owner_of(start))
        sql = f"{ROWS} id BETWEEN ? AND ? AND {_OF_FORMS} ORDER BY id"
        return map(to_row, self._db.execute(sql, (max(start, low), high, rowids.form_mask(forms))))

    def before(self, end: int, forms: Iterable[Form] = Form) -> Iterator[Row]:
        """A transcript's rows before this id, the nearest first."""
        low, _ = _body_range(rowids.owner_of(end))
        sql = f"{ROWS} id BETWEEN ? AND ? AND {_OF_FORMS} ORDER BY id DESC"
        return map(to_row, self._db.execute(sql, (low, end - 1, rowids.form_mask(forms))))

    def partner(self, row: Row) -> int | None:
        """The id of a call's result, or of a result's call."""
        if row.entry.form in CALLS:
            span = row.id + 1, row.id + _PARTNER_REACH
        else:
            span = max(row.id - _PARTNER_REACH, rowids.first_id(row.owner, 1)), row.id - 1
        sql = "SELECT id FROM history WHERE id BETWEEN ? AND ? AND link = ? AND link AND part = 0 AND line != ? LIMIT 1"
        return next(iter(self._column(sql, *span, row.entry.link, row.entry.line)), None)

    def partner_row(self, row: Row) -> Row | None:
        partner = self.partner(row)
        return self.rows([partner])[0] if partner else None

    def id_of_line(self, owner: int, line: int) -> int:
        """An id that no row of this line or a later one comes before, and no row of an earlier one after."""
        sql = "SELECT line FROM history WHERE id BETWEEN ? AND ? LIMIT 1"
        end = rowids.id_range(owner)[1]
        low, (high,) = 1, self._column("SELECT positions FROM transcripts WHERE id = ?", owner)
        while low < high:
            middle = (low + high) // 2
            found = self._column(sql, rowids.first_id(owner, middle), end)
            low, high = (middle + 1, high) if found and found[0] < line else (low, middle)
        return rowids.first_id(owner, low)

    def rows_from(self, transcript: Transcript, line: int) -> Iterator[Row]:
        return self.after(self.id_of_line(transcript.id, line) if line else rowids.first_id(transcript.id))

    def entries_from(self, transcript: Transcript, line: int) -> Iterator[Entry]:
        return (row.entry for row in self.rows_from(transcript, line))

    def owners_of(self, keys: Collection[int]) -> set[int]:
        """The transcripts that hold any of these records."""
        return set(
            self._column(f"SELECT DISTINCT id >> {rowids.OWNER_SHIFT} FROM history WHERE key {LISTED}", listed(keys))
        )

    def tally(self, owner: int, period: Period) -> Counter[Form]:
        """How many messages of each form a transcript has."""
        sql = f"SELECT {rowids.FORM_IN_SQL}, count(*) FROM history WHERE {_IN_PERIOD} AND part = 0 GROUP BY 1"
        return Counter({Form(form): count for form, count in self._db.execute(sql, (*_body_range(owner), *period))})

    def active(self, owner: int, period: Period) -> Period:
        """The first and last time within a period at which a transcript has a message."""
        sql = f"SELECT coalesce(min(time), 0), coalesce(max(time), 0) FROM history WHERE {_IN_PERIOD} AND time"
        return Period(*self._db.execute(sql, (*_body_range(owner), *period)).fetchone())

    def changed_files(self, owner: int, period: Period) -> list[str]:
        """The file of each edit that did not fail."""
        span = _body_range(owner)
        return self._column(
            f"SELECT target FROM history WHERE {_IN_PERIOD} AND {_OF_FORMS} AND target != '' AND link NOT IN"
            f" (SELECT link FROM history WHERE id BETWEEN ? AND ? AND {_OF_FORMS})",
            *(*span, *period, rowids.form_mask([Form.EDIT]), *span, rowids.form_mask(FAILURES)),
        )
