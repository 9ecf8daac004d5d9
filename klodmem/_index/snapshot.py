"""A consistent view of the index. It reads passages itself, and has a reader for each other kind of thing."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import NamedTuple

from klodmem._disk.files import stamp
from klodmem._errors import BusyError
from klodmem._index import rowids, schema
from klodmem._index.database import Database, check, open_read_only
from klodmem._index.reader import IN_PERIOD, LISTED, OF_FORMS, Reader, all_of, listed
from klodmem._index.redactions import RedactionReader
from klodmem._index.rowids import OWNER_SHIFT
from klodmem._index.schema import join_passages
from klodmem._index.state import State, read_state
from klodmem._index.summaries import SummaryReader
from klodmem._index.transcripts import SHADOWED, TranscriptReader
from klodmem._index.vectors import VectorReader
from klodmem._index.words import WordReader
from klodmem._keep.policy import Policy
from klodmem._model import (
    ALWAYS,
    CALLS,
    Form,
    Message,
    Note,
    Passage,
    Period,
    Skip,
    Skips,
    Source,
    Transcript,
    Workspace,
)

_PARTNER_REACH = (
    2000 * rowids.STEP
)  # a command in the background may answer long after it was started


class FileProblem(NamedTuple):
    path: str
    problem: str
    skipped: Skips


def read_skips(stored: str) -> Skips:
    return {reason: Skip(*skip) for reason, skip in json.loads(stored).items()}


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
        self.filters = FilterReader(db)
        self.summaries = SummaryReader(db)
        self.redactions = RedactionReader(db)
        self.vectors = VectorReader(db)

    @cached_property
    def state(self) -> State:
        return read_state(self._db)

    def check(self) -> None:
        """Read every page. Damage is dealt with as in any other read."""
        check(self._db)

    def has_files(self, least: int = 1) -> bool:
        return bool(
            self._column("SELECT 1 FROM files INDEXED BY files_by_time LIMIT 1 OFFSET ?", least - 1)
        )

    def unread_among_latest(self, count: int) -> list[str]:
        """Of the transcripts that were last written to, those that have changed since."""
        sql = "SELECT path, signature FROM files WHERE source = 'transcript' ORDER BY mtime DESC LIMIT ?"
        stamps = {
            os.fsdecode(path): tuple(map(int, read.split()))
            for path, read in self._db.execute(sql, (count,))
        }
        return [path for path, read in stamps.items() if stamp(path) not in (read, None)]

    def problems(self) -> list[FileProblem]:
        rows = self._db.execute(
            "SELECT path, problem, skipped FROM files WHERE problem != '' OR skipped != '{}'"
        )
        return [
            FileProblem(os.fsdecode(path), problem, read_skips(skipped))
            for path, problem, skipped in rows
        ]

    def paths(self) -> list[str]:
        return [os.fsdecode(path) for path in self._column("SELECT path FROM files")]

    def _passages(self, condition: str, *parameters: object) -> Iterator[Passage]:
        return map(
            schema.unpack, self._db.execute(f"SELECT * FROM history WHERE {condition}", parameters)
        )

    def rows(self, ids: Collection[int]) -> list[Passage]:
        """In the order given. All are of one corpus."""
        corpus = schema.corpus_of(rowids.form_of(next(iter(ids), 0)))
        stored = self._db.execute(f"SELECT * FROM {corpus} WHERE id {LISTED}", (listed(ids),))
        passages = all_of(ids, {passage.id: passage for passage in map(schema.unpack, stored)})
        return [passages[id] for id in ids]

    def ids(self, owner: int, period: Period = ALWAYS, forms: Iterable[Form] = Form) -> list[int]:
        sql = f"SELECT id FROM history WHERE {IN_PERIOD} AND {OF_FORMS}"
        return self._column(sql, *rowids.body_range(owner), *period, rowids.form_mask(forms))

    def after(self, start: int, forms: Iterable[Form] = Form) -> Iterator[Passage]:
        """A transcript's passages from this id on."""
        low, high = rowids.body_range(rowids.owner_of(start))
        condition = f"id BETWEEN ? AND ? AND {OF_FORMS} ORDER BY id"
        return self._passages(condition, max(start, low), high, rowids.form_mask(forms))

    def before(self, end: int, forms: Iterable[Form] = Form) -> Iterator[Passage]:
        """A transcript's passages before this id, the nearest first."""
        low, _ = rowids.body_range(rowids.owner_of(end))
        condition = f"id BETWEEN ? AND ? AND {OF_FORMS} ORDER BY id DESC"
        return self._passages(condition, low, end - 1, rowids.form_mask(forms))

    def rows_from(
        self, transcript: Transcript, line: int = 0, forms: Iterable[Form] = Form
    ) -> Iterator[Passage]:
        return self.after(
            self.id_of_line(transcript.id, line) if line else rowids.first_id(transcript.id), forms
        )

    def latest(self, transcript: Transcript, forms: Iterable[Form] = Form) -> Iterator[Passage]:
        """Its passages from the end backwards."""
        return self.before(rowids.last_id(transcript.id), forms)

    def as_stored(self, transcript: Transcript, line: int = 0) -> Iterator[Passage]:
        """With their redactions."""
        return self.redactions.filled_in("history", transcript.id, self.rows_from(transcript, line))

    def whole(self, passage: Passage) -> list[Passage]:
        """All parts of the message in a transcript that this is a part of."""
        first = passage
        if passage.part:
            first = next((part for part in self.before(passage.id) if not part.part), passage)
        parts = [first]
        for part in self.after(first.id + 1):
            if not part.part:
                break
            parts.append(part)
        return parts

    def message(self, passage: Passage) -> Message:
        """Return the whole message that a passage is a part of."""
        return join_passages(self.whole(passage))

    def messages_after(self, start: int, forms: Iterable[Form] = Form) -> Iterator[Message]:
        """Yield a transcript's whole messages that begin at this id or later."""
        parts: list[Passage] = []
        for passage in self.after(start, forms):
            if parts and not passage.part:
                yield join_passages(parts)
                parts = []
            if parts or not passage.part:
                parts.append(passage)
        if parts:
            yield join_passages(parts)

    def messages_before(self, end: int, forms: Iterable[Form] = Form) -> Iterator[Message]:
        """Yield a transcript's messages before this id, the nearest first."""
        parts: list[Passage] = []
        for passage in self.before(end, forms):
            parts.append(passage)
            if not passage.part:
                yield join_passages(parts[::-1])
                parts = []

    def messages(
        self, transcript: Transcript, line: int = 0, forms: Iterable[Form] = Form
    ) -> Iterator[Message]:
        """Yield a transcript's whole messages from a line on."""
        start = self.id_of_line(transcript.id, line) if line else rowids.first_id(transcript.id)
        return self.messages_after(start, forms)

    def partner(self, passage: Passage) -> Passage | None:
        """The first part of a call's result, or of a result's call."""
        if not passage.link:
            return None
        calls = rowids.form_mask(CALLS)
        condition = f"id BETWEEN ? AND ? AND link = ? AND part = 0 AND {OF_FORMS} ORDER BY id"
        if passage.form in CALLS:
            found = self._passages(
                condition, passage.id, passage.id + _PARTNER_REACH, passage.link, ~calls
            )
        else:
            start = max(passage.id - _PARTNER_REACH, rowids.first_id(passage.owner))
            found = self._passages(f"{condition} DESC", start, passage.id, passage.link, calls)
        return next(found, None)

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

    def with_session_id(self, prefix: str) -> list[Transcript]:
        """The sessions whose id, as their agent knows it, starts so."""
        sql = "SELECT DISTINCT session FROM transcripts WHERE session >= ? AND session < ?"
        sessions = self._column(sql, prefix, prefix + "\U0010ffff")
        return [
            each
            for session in sessions
            for each in self.transcripts.in_session(session)
            if not each.parent
        ]

    def owners_of(self, keys: Collection[int]) -> set[int]:
        """The transcripts that hold any of these records."""
        return set(
            self._column(
                f"SELECT DISTINCT id >> {rowids.OWNER_SHIFT} FROM history WHERE key {LISTED}",
                listed(keys),
            )
        )


_NOTES = (
    "SELECT path, source, agent, origin, n.slug, folder, name, description, type, key, time, size, n.id"
    " FROM notes n CROSS JOIN files f ON f.id = file WHERE "
)


class NoteReader(Reader):
    def _find(self, condition: str, *parameters: object) -> list[Note]:
        rows = self._db.execute(_NOTES + condition, parameters)
        return [Note(os.fsdecode(path), Source(source), *rest) for path, source, *rest in rows]

    def all(self) -> list[Note]:
        return self._find("1")

    def with_ids(self, ids: Collection[int]) -> list[Note]:
        return all_of(ids, self._find(f"n.id {LISTED}", listed(ids)))

    def at(self, path: str) -> Note | None:
        return next(iter(self._find("path = ?", os.fsencode(path))), None)

    def named(self, name: str) -> list[Note]:
        """By the name in its frontmatter, or by its file's, whatever their case."""
        wanted = name.casefold().replace("\\", "/")
        endings = tuple(f"/{wanted}{ending}" for ending in ("", ".md", ".markdown"))

        def is_named(note: Note) -> bool:
            return note.name.casefold() == wanted or note.path.casefold().replace(
                "\\", "/"
            ).endswith(endings)

        return list(filter(is_named, self.all()))

    def types(self) -> list[str]:
        return self._column("SELECT DISTINCT type FROM notes WHERE type != '' ORDER BY 1")

    def passages(self, note: int, most: int = -1) -> list[Passage]:
        """A note's card, then its sections."""
        sql = "SELECT * FROM memory WHERE id BETWEEN ? AND ? LIMIT ?"
        return list(map(schema.unpack, self._db.execute(sql, (*rowids.id_range(note), most))))


_IDS = "SELECT group_concat(id) FROM transcripts t WHERE "
_ITS_ROWS = f"h.id >= t.id << {OWNER_SHIFT} AND h.id < (t.id + 1) << {OWNER_SHIFT}"


class FilterReader(Reader):
    def transcript_count(self) -> int:
        return int(self._column("SELECT count(*) FROM transcripts")[0])

    def shadowed(self, ids: Iterable[int]) -> set[int]:
        return set(self._numbers(f"{_IDS} id {LISTED} AND {SHADOWED}", listed(ids)))

    def in_workspaces(self, workspaces: Iterable[Workspace]) -> set[int]:
        sql = f"{_IDS} slug = ? AND cwd = ? AND repository = ?"
        return set().union(*(self._numbers(sql, *workspace) for workspace in workspaces))

    def of_agent(self, agent: str) -> set[int]:
        return set(self._numbers(f"{_IDS} agent = ?", agent))

    def active_in(self, period: Period) -> set[int]:
        return set(self._numbers(f"{_IDS} last >= ? AND first <= ?", *period))

    def straddling(self, period: Period) -> set[int]:
        """Those that have messages both inside and outside a period."""
        return set(
            self._numbers(
                f"{_IDS} last >= ?1 AND first <= ?2 AND (first < ?1 OR last > ?2)", *period
            )
        )

    def on_branch(self, branch: str) -> set[int]:
        return set(self._numbers("SELECT group_concat(owner) FROM branches WHERE name = ?", branch))

    def branches(self) -> list[str]:
        return self._column("SELECT name FROM branches GROUP BY name ORDER BY max(owner) DESC")

    def in_order(self, ids: Iterable[int]) -> list[int]:
        """Transcripts from the oldest on, in an order that no rebuild changes."""
        sql = f"SELECT id FROM transcripts WHERE id {LISTED} ORDER BY last, name, origin DESC, slug, source"
        return self._column(sql, listed(ids))

    def has_excerpts(self, owners: Collection[int] | None) -> bool:
        """Whether any of these transcripts, or of all, has a text of which the archive kept only part."""
        sql = f"SELECT 1 FROM transcripts t CROSS JOIN history h WHERE source = 'archive' AND {_ITS_ROWS} AND is_excerpt"
        if owners is None:
            return bool(self._column(f"{sql} LIMIT 1"))
        return bool(self._column(f"{sql} AND t.id {LISTED} LIMIT 1", listed(owners)))

    def has_original(self, session: str, logged: Passage) -> bool:
        """Whether a prompt from the log is also in a fuller copy of its session."""
        copies = "session = ? AND source != 'prompt_log'"
        sql = f"SELECT 1 FROM transcripts t CROSS JOIN history h WHERE {copies} AND {_ITS_ROWS} AND link = ? LIMIT 1"
        return bool(self._column(sql, session, logged.link))

    def times(self, rows: Collection[int]) -> dict[int, int]:
        return all_of(
            rows,
            dict(
                self._db.execute(f"SELECT id, time FROM history WHERE id {LISTED}", (listed(rows),))
            ),
        )

    def written_in(self, rows: Collection[int], period: Period, branch: str) -> list[int]:
        """The rows of this period, and of this branch unless it is empty."""
        sql = f"SELECT id FROM history WHERE id {LISTED} AND time BETWEEN ? AND ? AND ? IN ('', branch)"
        return self._column(sql, listed(rows), *period, branch)
