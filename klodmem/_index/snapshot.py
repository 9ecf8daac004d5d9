"""Every read of the keyword index."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

from klodmem._index import schema
from klodmem._index.database import DamageError, Database, get_meta
from klodmem._records import Entry, Form, Format, Header, Section

Corpus = Literal["memory", "history"]
_Fetched = TypeVar("_Fetched", bound=Sized)


class Transcript(NamedTuple):
    id: int
    path: str
    format: Format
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
    def precedence(self) -> tuple[bool, bool, bool, int, int, str]:
        """Which of several copies of a record to show: the user's own and live, and the original of a fork."""
        by_format = self.format is Format.PROMPTS, self.format is Format.ARCHIVE
        return *by_format, bool(self.origin), self.first, self.last, self.path


class Row(NamedTuple):
    id: int
    entry: Entry


class Note(NamedTuple):
    id: int
    path: str
    format: Format
    origin: str
    slug: str
    name: str
    description: str
    type: str
    key: int
    time: int
    size: int


@dataclass(frozen=True, slots=True)
class SourceProblem:
    path: str
    problem: str
    skipped: dict[str, int]


_TRANSCRIPTS = (
    "SELECT t.id, path, t.format, name, session, t.slug, t.origin, cwd, branch, title, first, last, lines, rows"
    " FROM transcripts t CROSS JOIN sources s ON s.id = source WHERE "
)
_NOTES = (
    "SELECT n.id, path, format, origin, n.slug, name, description, type, key, time, size"
    " FROM notes n CROSS JOIN sources s ON s.id = source WHERE "
)
_ROWS = "SELECT id, line, part, time, key, link, offset, tool, file, body FROM history WHERE "
_LISTED = "IN (SELECT value FROM json_each(?))"
# A session's prompts in history.jsonl show only once nothing better is left of it.
_SHADOWED = (
    "(t.format = 'prompts' AND EXISTS"
    " (SELECT 1 FROM transcripts o WHERE o.name = t.name AND o.format != 'prompts' AND o.rows))"
)
_VISIBLE = f"t.rows AND NOT {_SHADOWED}"


def _listed(values: Iterable[object]) -> str:
    return json.dumps(list(values))


def _all_of(ids: Collection[int], found: _Fetched) -> _Fetched:
    if len(found) != len(ids):
        raise DamageError("an indexed word points at no row")
    return found


def _row(values: tuple[Any, ...]) -> Row:
    id = values[0]
    return Row(id, Entry._make((*values[1:3], schema.form_of(id), *values[3:9], schema.from_body(values[9]))))


def _form_mask(forms: Iterable[Form]) -> int:
    return sum(1 << form for form in set(forms))


@contextmanager
def open_snapshot(database: Database) -> Iterator["Snapshot"]:
    """A consistent view, however much is written meanwhile."""
    with database.connect() as db:
        db.execute("BEGIN")
        yield Snapshot(db)


class Snapshot:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self._transcripts: dict[int, Transcript] = {}

    @cached_property
    def meta(self) -> dict[str, str]:
        return get_meta(self.db)

    def _column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.db.execute(sql, parameters)]

    # Words

    def postings(self, corpus: Corpus, expression: str, span: tuple[int, int] | None = None) -> list[int]:
        """The ids of the rows that match an FTS5 expression."""
        within = " AND rowid BETWEEN ? AND ?" if span else ""
        sql = f"SELECT group_concat(rowid) FROM {corpus}_fts WHERE {corpus}_fts MATCH ?{within}"
        (joined,) = self._column(sql, expression, *span or ())
        ids: list[int] = json.loads(f"[{joined or ''}]")  # several times faster than fetching rows
        return ids

    def count(self, corpus: Corpus, expression: str, most: int) -> int:
        sql = f"SELECT count(*) FROM (SELECT 1 FROM {corpus}_fts WHERE {corpus}_fts MATCH ? LIMIT ?)"
        return int(self._column(sql, expression, most)[0])

    def next_term(self, corpus: Corpus, start: str) -> str | None:
        """The first indexed stem that does not sort before `start`."""
        found = self._column(f"SELECT CAST(term AS BLOB) FROM {corpus}_terms WHERE term >= ? LIMIT 1", start)
        return found[0].decode("utf-8", "replace") if found else None

    def sample_text(self, corpus: Corpus, expression: str) -> list[str]:
        """The texts of the first few rows that match."""
        ids = self._column(f"SELECT rowid FROM {corpus}_fts WHERE {corpus}_fts MATCH ? LIMIT 3", expression)
        if corpus == "history":
            return [row.entry.text for row in self.rows(ids)]
        return [f"{section.heading}\n{section.text}" for section in self.sections(ids).values()]

    def size(self, corpus: Corpus) -> tuple[int, int]:
        """How many rows there are, and how many transcripts or notes hold them."""
        column, table = ("rows", "transcripts") if corpus == "history" else ("positions", "notes")
        rows, owners = self.db.execute(f"SELECT total({column}), count(*) FROM {table} WHERE {column}").fetchone()
        return int(rows), owners

    def has_files(self, more_than: int) -> bool:
        return bool(self._column("SELECT 1 FROM sources LIMIT 1 OFFSET ?", more_than))

    # Transcripts

    def _find(self, condition: str, *parameters: object) -> list[Transcript]:
        found = [
            Transcript(id, os.fsdecode(path), Format(format), *rest)
            for id, path, format, *rest in self.db.execute(_TRANSCRIPTS + condition, parameters)
        ]
        self._transcripts.update((transcript.id, transcript) for transcript in found)
        return found

    def transcript(self, id: int) -> Transcript:
        if id not in self._transcripts and not self._find("t.id = ?", id):
            raise DamageError("an indexed word points at no transcript")
        return self._transcripts[id]

    def load_transcripts(self, ids: Iterable[int]) -> None:
        """Fetch in one statement what `transcript` would fetch one by one."""
        self._find(f"t.id {_LISTED}", _listed(set(ids) - self._transcripts.keys()))

    def transcripts(self, *, hidden_too: bool = False) -> list[Transcript]:
        return self._find("1" if hidden_too else _VISIBLE)

    def named(self, prefix: str, *, hidden_too: bool = False) -> list[Transcript]:
        visible = "1" if hidden_too else _VISIBLE
        return self._find(f"name >= ? AND name < ? AND {visible}", prefix, prefix + "\U0010ffff")

    def in_session(self, session: str, *, hidden_too: bool = False) -> list[Transcript]:
        return self._find(f"session = ? AND {'1' if hidden_too else _VISIBLE}", session)

    def at_path(self, path: str) -> list[Transcript]:
        return self._find("source = (SELECT id FROM sources WHERE path = ?)", os.fsencode(path))

    def shadowed(self, ids: Iterable[int]) -> set[int]:
        return set(self._column(f"SELECT id FROM transcripts t WHERE id {_LISTED} AND {_SHADOWED}", _listed(ids)))

    def lengths(self, ids: Collection[int]) -> dict[int, int]:
        """Each transcript's number of rows, oldest first, in an order that a rebuild does not change."""
        sql = f"SELECT id, rows FROM transcripts WHERE id {_LISTED} ORDER BY last, name, origin DESC, slug, format"
        return _all_of(ids, dict(self.db.execute(sql, (_listed(ids),))))

    def periods(self) -> list[tuple[int, int, int]]:
        """Each transcript's id, with the first and the last time in it."""
        return self.db.execute("SELECT id, first, last FROM transcripts WHERE rows").fetchall()

    def folders(self) -> list[tuple[str, str]]:
        """Each pair of slug and launch folder; the folder is empty where it is not known."""
        return self.db.execute(
            "SELECT DISTINCT slug, cwd FROM transcripts WHERE rows UNION SELECT slug, '' FROM notes WHERE slug != ''"
        ).fetchall()

    def in_folders(self, folders: Iterable[tuple[str, str]]) -> set[int]:
        sql = "SELECT id FROM transcripts WHERE slug = ? AND cwd = ?"
        return {id for slug, cwd in folders for id in self._column(sql, slug, cwd)}

    def recent_paths(self, count: int) -> list[str]:
        sql = "SELECT path FROM sources WHERE format = 'transcript' ORDER BY mtime DESC LIMIT ?"
        return [os.fsdecode(path) for path in self._column(sql, count)]

    # History rows

    def rows(self, ids: Collection[int]) -> list[Row]:
        return _all_of(ids, [_row(values) for values in self.db.execute(f"{_ROWS} id {_LISTED}", (_listed(ids),))])

    def times(self, ids: Collection[int]) -> dict[int, int]:
        return _all_of(ids, dict(self.db.execute(f"SELECT id, time FROM history WHERE id {_LISTED}", (_listed(ids),))))

    def ids(self, owner: int, since: int, until: int, forms: Iterable[Form] = Form) -> list[int]:
        return self._column(
            "SELECT id FROM history WHERE id BETWEEN ? AND ? AND time BETWEEN ? AND ? AND ? >> (id >> 4 & 15) & 1",
            *(*schema.id_range(owner), since, until, _form_mask(forms)),
        )

    def walk(self, owner: int, start: int, *, forward: bool, forms: Iterable[Form] = Form) -> Iterator[Row]:
        """A transcript's rows from the id `start` on, or those before it, nearest first."""
        low, high = schema.id_range(owner)
        span = (max(start, low), high) if forward else (low, min(start - 1, high))
        order = "" if forward else "DESC"
        sql = f"{_ROWS} id BETWEEN ? AND ? AND ? >> (id >> 4 & 15) & 1 ORDER BY id {order}"
        return map(_row, self.db.execute(sql, (*span, _form_mask(forms))))

    def partner(self, row: Row) -> int | None:
        """The id of a call's result, or of a result's call."""
        low, high = schema.id_range(row.id >> 32)
        span = (
            (row.id + 1, min(row.id + (24 << 8), high))
            if row.entry.form.kind == "call"
            else (max(row.id - (24 << 8), low), row.id - 1)
        )
        sql = "SELECT id FROM history WHERE id BETWEEN ? AND ? AND link = ? AND part = 0 AND line != ? LIMIT 1"
        return next(iter(self._column(sql, *span, row.entry.link, row.entry.line)), None)

    def last_row(self, owner: int, forms: Iterable[Form]) -> Row | None:
        return next(self.walk(owner, schema.first_id(owner + 1), forward=False, forms=forms), None)

    def id_of_line(self, owner: int, line: int) -> int:
        """An id that no row of this line or a later one comes before, and no row of an earlier one after."""
        sql = "SELECT line FROM history WHERE id BETWEEN ? AND ? LIMIT 1"
        end = schema.id_range(owner)[1]
        low, high = 0, schema.MAX_POSITION
        while low < high:
            middle = (low + high) // 2
            found = self._column(sql, schema.first_id(owner, middle), end)
            low, high = (middle + 1, high) if found and found[0] < line else (low, middle)
        return schema.first_id(owner, low)

    def rows_from(self, transcript: Transcript, line: int) -> Iterator[Row]:
        return self.walk(transcript.id, self.id_of_line(transcript.id, line) if line else 0, forward=True)

    def owners_of(self, keys: Collection[int]) -> set[int]:
        """The transcripts that hold any of these records."""
        return set(self._column(f"SELECT DISTINCT id >> 32 FROM history WHERE key {_LISTED}", _listed(keys)))

    def tally(self, owner: int) -> dict[Form, int]:
        """How many messages of each form a transcript has."""
        sql = "SELECT id >> 4 & 15, count(*) FROM history WHERE id BETWEEN ? AND ? AND part = 0 GROUP BY 1"
        return {Form(form): count for form, count in self.db.execute(sql, schema.id_range(owner))}

    def changed_files(self, owner: int) -> list[str]:
        """The file of each edit that did not fail."""
        span = schema.id_range(owner)
        return self._column(
            "SELECT file FROM history WHERE id BETWEEN ? AND ? AND id >> 4 & 15 = ? AND file != '' AND link NOT IN"
            " (SELECT link FROM history WHERE id BETWEEN ? AND ? AND id >> 4 & 15 = ?)",
            *(*span, Form.EDIT, *span, Form.ERROR),
        )

    # Notes

    def _find_notes(self, condition: str, *parameters: object) -> list[Note]:
        rows = self.db.execute(_NOTES + condition, parameters)
        return [Note(id, os.fsdecode(path), Format(format), *rest) for id, path, format, *rest in rows]

    def notes(self, ids: Collection[int] | None = None) -> list[Note]:
        if ids is None:
            return self._find_notes("1")
        return _all_of(ids, self._find_notes(f"n.id {_LISTED}", _listed(ids)))

    def note_at(self, path: str) -> Note | None:
        return next(iter(self._find_notes("path = ?", os.fsencode(path))), None)

    def note_types(self) -> list[str]:
        return self._column("SELECT DISTINCT type FROM notes WHERE type != '' ORDER BY 1")

    def sections(self, ids: Collection[int]) -> dict[int, Section]:
        return _all_of(ids, self._sections(f"id {_LISTED}", _listed(ids)))

    def sections_of(self, note: int, most: int = -1) -> dict[int, Section]:
        """A note's card, then its sections."""
        return self._sections("id BETWEEN ? AND ? LIMIT ?", *schema.id_range(note), most)

    def _sections(self, condition: str, *parameters: object) -> dict[int, Section]:
        rows = self.db.execute(f"SELECT id, line, heading, body FROM memory WHERE {condition}", parameters)
        return {id: Section(line, heading, schema.from_body(body)) for id, line, heading, body in rows}

    # Health

    def problems(self) -> list[SourceProblem]:
        rows = self.db.execute("SELECT path, problem, skipped FROM sources WHERE problem != '' OR skipped != '{}'")
        return [SourceProblem(os.fsdecode(path), problem, json.loads(skipped)) for path, problem, skipped in rows]
