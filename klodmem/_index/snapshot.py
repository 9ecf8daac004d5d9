"""Reading transcripts and their rows. Words, notes and vectors each have a reader of their own."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from klodmem._index import rowids, schema
from klodmem._index.database import DamageError, Database, check
from klodmem._index.notes import NoteReader
from klodmem._index.reader import LISTED, Reader, all_of, listed
from klodmem._index.sources import SOURCES
from klodmem._index.state import State, read_state
from klodmem._index.vectors import VectorReader
from klodmem._index.words import WordReader
from klodmem._records import CALLS, Entry, Form, Header, Source


class Transcript(NamedTuple):
    id: int
    path: str
    source: Source
    name: str
    session: str
    slug: str
    origin: str
    cwd: str
    branch: str
    title: str
    first: int
    last: int
    lines: int
    rows: int

    @property
    def header(self) -> Header:
        return Header(self.name, self.session, self.slug, self.origin, self.cwd, self.branch, self.title)

    @property
    def is_subagent(self) -> bool:
        return self.name != self.session

    @property
    def precedence(self) -> tuple[int, bool, int, int, str]:
        """Which of several copies of a record to show: the user's own and live, and the original of a fork."""
        return self.source.precedence, bool(self.origin), self.first, self.last, self.path


class Row(NamedTuple):
    id: int
    entry: Entry


class Period(NamedTuple):
    owner: int
    first: int
    last: int


class Launch(NamedTuple):
    """Where sessions were started."""

    slug: str
    folder: str  # empty where it is not known


class FileProblem(NamedTuple):
    path: str
    problem: str
    skipped: dict[str, int]


_TRANSCRIPTS = (
    "SELECT t.id, path, t.source, name, session, t.slug, t.origin, cwd, branch, title, first, last, lines, rows"
    " FROM transcripts t CROSS JOIN files f ON f.id = file WHERE "
)
_ROWS = "SELECT id, line, part, time, key, link, offset, tool, target, body FROM history WHERE "
_OF_FORMS = f"? >> {rowids.FORM_IN_SQL} & 1"
# A session's prompts in history.jsonl show only once nothing better is left of it.
_SHADOWED = "(t.fallback AND EXISTS (SELECT 1 FROM transcripts o WHERE o.name = t.name AND NOT o.fallback AND o.rows))"
_VISIBLE = f"t.rows AND NOT {_SHADOWED}"
_PARTNER_REACH = 24 * rowids.STEP


def _row(values: tuple[Any, ...]) -> Row:
    id, line, part, time, key, link, offset, tool, file, body = values
    return Row(id, Entry(line, part, rowids.form_of(id), time, key, link, offset, tool, file, schema.from_body(body)))


def _form_mask(forms: Iterable[Form]) -> int:
    return sum(1 << form for form in set(forms))


@contextmanager
def open_snapshot(database: Database) -> Iterator["Snapshot"]:
    """A consistent view, however much is written meanwhile."""
    with database.connect() as db:
        db.execute("BEGIN")
        yield Snapshot(db)


class Snapshot(Reader):
    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db)
        self.words = WordReader(db)
        self.notes = NoteReader(db)
        self.vectors = VectorReader(db)
        self._transcripts: dict[int, Transcript] = {}

    @cached_property
    def state(self) -> State:
        return read_state(self._db)

    def check(self) -> None:
        """Read every page. Damage is dealt with as in any other read."""
        check(self._db)

    def has_files(self, more_than: int) -> bool:
        return bool(self._column("SELECT 1 FROM files LIMIT 1 OFFSET ?", more_than))

    def problems(self) -> list[FileProblem]:
        rows = self._db.execute("SELECT path, problem, skipped FROM files WHERE problem != '' OR skipped != '{}'")
        return [FileProblem(os.fsdecode(path), problem, json.loads(skipped)) for path, problem, skipped in rows]

    # Transcripts

    def _find(self, condition: str, *parameters: object) -> list[Transcript]:
        found = [
            Transcript(id, os.fsdecode(path), SOURCES[source], *rest)
            for id, path, source, *rest in self._db.execute(_TRANSCRIPTS + condition, parameters)
        ]
        self._transcripts.update((transcript.id, transcript) for transcript in found)
        return found

    def transcript(self, id: int) -> Transcript:
        if id not in self._transcripts and not self._find("t.id = ?", id):
            raise DamageError("an indexed word points at no transcript")
        return self._transcripts[id]

    def load_transcripts(self, ids: Iterable[int]) -> None:
        """Fetch in one statement what `transcript` would fetch one by one."""
        self._find(f"t.id {LISTED}", listed(set(ids) - self._transcripts.keys()))

    def transcripts(self, *, hidden_too: bool = False) -> list[Transcript]:
        return self._find("1" if hidden_too else _VISIBLE)

    def named(self, prefix: str, *, hidden_too: bool = False) -> list[Transcript]:
        visible = "1" if hidden_too else _VISIBLE
        return self._find(f"name >= ? AND name < ? AND {visible}", prefix, prefix + "\U0010ffff")

    def in_session(self, session: str, *, hidden_too: bool = False) -> list[Transcript]:
        return self._find(f"session = ? AND {'1' if hidden_too else _VISIBLE}", session)

    def at_path(self, path: str) -> list[Transcript]:
        return self._find("file = (SELECT id FROM files WHERE path = ?)", os.fsencode(path))

    def shadowed(self, ids: Iterable[int]) -> set[int]:
        return set(self._column(f"SELECT id FROM transcripts t WHERE id {LISTED} AND {_SHADOWED}", listed(ids)))

    def lengths(self, ids: Collection[int]) -> dict[int, int]:
        """Each transcript's number of rows, oldest first, in an order that a rebuild does not change."""
        sql = f"SELECT id, rows FROM transcripts WHERE id {LISTED} ORDER BY last, name, origin DESC, slug, source"
        return all_of(ids, dict(self._db.execute(sql, (listed(ids),))))

    def periods(self) -> list[Period]:
        return [Period(*row) for row in self._db.execute("SELECT id, first, last FROM transcripts WHERE rows")]

    def launches(self) -> list[Launch]:
        sql = "SELECT DISTINCT slug, cwd FROM transcripts WHERE rows UNION SELECT slug, '' FROM notes WHERE slug != ''"
        return [Launch(*row) for row in self._db.execute(sql)]

    def launched_in(self, folders: Iterable[Launch]) -> set[int]:
        sql = "SELECT id FROM transcripts WHERE slug = ? AND cwd = ?"
        return {id for slug, cwd in folders for id in self._column(sql, slug, cwd)}

    def recent_paths(self, count: int) -> list[str]:
        sql = "SELECT path FROM files WHERE source = 'transcript' ORDER BY mtime DESC LIMIT ?"
        return [os.fsdecode(path) for path in self._column(sql, count)]

    # History rows

    def rows(self, ids: Collection[int]) -> list[Row]:
        return all_of(ids, [_row(values) for values in self._db.execute(f"{_ROWS} id {LISTED}", (listed(ids),))])

    def times(self, ids: Collection[int]) -> dict[int, int]:
        return all_of(ids, dict(self._db.execute(f"SELECT id, time FROM history WHERE id {LISTED}", (listed(ids),))))

    def ids(self, owner: int, since: int, until: int, forms: Iterable[Form] = Form) -> list[int]:
        return self._column(
            f"SELECT id FROM history WHERE id BETWEEN ? AND ? AND time BETWEEN ? AND ? AND {_OF_FORMS}",
            *(*rowids.id_range(owner), since, until, _form_mask(forms)),
        )

    def walk(self, owner: int, start: int, *, forward: bool, forms: Iterable[Form] = Form) -> Iterator[Row]:
        """A transcript's rows from the id `start` on, or those before it, nearest first."""
        low, high = rowids.id_range(owner)
        span = (max(start, low), high) if forward else (low, min(start - 1, high))
        order = "" if forward else "DESC"
        sql = f"{_ROWS} id BETWEEN ? AND ? AND {_OF_FORMS} ORDER BY id {order}"
        return map(_row, self._db.execute(sql, (*span, _form_mask(forms))))

    def partner(self, row: Row) -> int | None:
        """The id of a call's result, or of a result's call."""
        low, high = rowids.id_range(rowids.owner_of(row.id))
        span = (
            (row.id + 1, min(row.id + _PARTNER_REACH, high))
            if row.entry.form in CALLS
            else (max(row.id - _PARTNER_REACH, low), row.id - 1)
        )
        sql = "SELECT id FROM history WHERE id BETWEEN ? AND ? AND link = ? AND part = 0 AND line != ? LIMIT 1"
        return next(iter(self._column(sql, *span, row.entry.link, row.entry.line)), None)

    def last_row(self, owner: int, forms: Iterable[Form]) -> Row | None:
        return next(self.walk(owner, rowids.first_id(owner + 1), forward=False, forms=forms), None)

    def id_of_line(self, owner: int, line: int) -> int:
        """An id that no row of this line or a later one comes before, and no row of an earlier one after."""
        sql = "SELECT line FROM history WHERE id BETWEEN ? AND ? LIMIT 1"
        end = rowids.id_range(owner)[1]
        low, high = 0, rowids.MAX_POSITION
        while low < high:
            middle = (low + high) // 2
            found = self._column(sql, rowids.first_id(owner, middle), end)
            low, high = (middle + 1, high) if found and found[0] < line else (low, middle)
        return rowids.first_id(owner, low)

    def rows_from(self, transcript: Transcript, line: int) -> Iterator[Row]:
        return self.walk(transcript.id, self.id_of_line(transcript.id, line) if line else 0, forward=True)

    def entries_from(self, transcript: Transcript, line: int) -> Iterator[Entry]:
        return (row.entry for row in self.rows_from(transcript, line))

    def owners_of(self, keys: Collection[int]) -> set[int]:
        """The transcripts that hold any of these records."""
        return set(
            self._column(f"SELECT DISTINCT id >> {rowids.OWNER_SHIFT} FROM history WHERE key {LISTED}", listed(keys))
        )

    def tally(self, owner: int) -> dict[Form, int]:
        """How many messages of each form a transcript has."""
        sql = f"SELECT {rowids.FORM_IN_SQL}, count(*) FROM history WHERE id BETWEEN ? AND ? AND part = 0 GROUP BY 1"
        return {Form(form): count for form, count in self._db.execute(sql, rowids.id_range(owner))}

    def changed_files(self, owner: int) -> list[str]:
        """The file of each edit that did not fail."""
        span = rowids.id_range(owner)
        return self._column(
            f"SELECT target FROM history WHERE id BETWEEN ? AND ? AND {_OF_FORMS} AND target != '' AND link NOT IN"
            f" (SELECT link FROM history WHERE id BETWEEN ? AND ? AND {_OF_FORMS})",
            *(*span, _form_mask([Form.EDIT]), *span, _form_mask([Form.ERROR])),
        )
