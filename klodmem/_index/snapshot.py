"""A consistent view of the index, through which everything is read.

A `Snapshot` reads passages and messages itself, and has a reader for each other kind of thing.
Those for notes and for filters are here; the others have files of their own.
"""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import NamedTuple

from klodmem._disk.files import stamp
from klodmem._errors import BusyError
from klodmem._index import rowids, schema
from klodmem._index.database import Database, check, open_read_only
from klodmem._index.reader import IN_PERIOD, LISTED, OF_FORMS, Reader, all_of, listed
from klodmem._index.schema import State, join_passages, read_state
from klodmem._index.summaries import SummaryReader
from klodmem._index.transcripts import SHADOWED, WORKSPACE_COLUMNS, TranscriptReader
from klodmem._index.vectors import VectorReader
from klodmem._index.words import WordReader
from klodmem._keep.policy import Policy
from klodmem._model import (
    ALWAYS,
    CALLS,
    Corpus,
    Form,
    Message,
    Note,
    Passage,
    Period,
    Redaction,
    Skip,
    Skips,
    Transcript,
    Workspace,
)

# How far a result may be from its call. A command in the background may answer much later.
_PARTNER_REACH = 2000 * rowids.STEP


class FileProblem(NamedTuple):
    """A file that could not be read, or of which some lines were skipped."""

    path: str
    problem: str
    skipped: Skips


def read_skips(stored: str) -> Skips:
    """Decode the column `skipped` of a file."""
    return {reason: Skip(*skip) for reason, skip in schema.load_json(stored).items()}


@contextmanager
def open_snapshot(database: Database) -> Iterator["Snapshot"]:
    """Open a view of the index that stays the same, however much is written meanwhile."""
    with database.connect(reading=True) as db:
        db.execute("BEGIN")
        yield Snapshot(db)


@contextmanager
def peek(policy: Policy) -> Iterator["Snapshot"]:
    """Open the index as it stands, without building it or waiting for it.

    Raises `BusyError` if it does not follow the current settings and rules yet.
    """
    with closing(open_read_only(policy.places.database)) as db:
        db.execute("BEGIN")
        snapshot = Snapshot(db)
        if snapshot.state.policy != policy.digest:
            raise BusyError("The index does not follow the changed settings or rules yet.")
        yield snapshot


class Snapshot(Reader):
    """The index at one moment."""

    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db)
        self.transcripts = TranscriptReader(db)
        self.words = WordReader(db)
        self.notes = NoteReader(db)
        self.filters = FilterReader(db)
        self.summaries = SummaryReader(db)
        self.redactions = RedactionReader(db)
        self.vectors = VectorReader(db)

    # The index and its files

    @cached_property
    def state(self) -> State:
        """Return what the index has noted about itself."""
        return read_state(self._db)

    def check(self) -> None:
        """Read every page of the database. Damage is dealt with as in any other read."""
        check(self._db)

    def has_files(self, least: int = 1) -> bool:
        """Tell whether at least so many files are indexed."""
        sql = "SELECT 1 FROM files WHERE source != 'archive' LIMIT 1 OFFSET ?"
        return bool(self._value(sql, least - 1))

    def unread_among_latest(self, count: int) -> list[str]:
        """Look at the transcripts that were last written to. Return those with unread changes."""
        sql = (
            "SELECT path, signature FROM files WHERE source = 'transcript'"
            " ORDER BY mtime DESC LIMIT ?"
        )
        changed = []
        for stored_path, signature in self._db.execute(sql, (count,)).fetchall():
            path = os.fsdecode(stored_path)
            when_read = tuple(map(int, signature.split()))
            if stamp(path) not in (when_read, None):
                changed.append(path)
        return changed

    def problems(self) -> list[FileProblem]:
        """Return the files that could not be read whole."""
        sql = "SELECT path, problem, skipped FROM files WHERE problem != '' OR skipped != '{}'"
        return [
            FileProblem(os.fsdecode(path), problem, read_skips(skipped))
            for path, problem, skipped in self._db.execute(sql)
        ]

    def paths(self) -> list[str]:
        """Return the path of every indexed file outside the archive."""
        paths = self._column("SELECT path FROM files WHERE source != 'archive'")
        return [os.fsdecode(path) for path in paths]

    def folders_not_fully_indexed(self) -> set[str]:
        """Return the folders of the archive in which something is hidden, kept out or damaged."""
        condition = "source = 'archive' AND (withheld OR problem != '' OR NOT complete)"
        return set(map(os.fsdecode, self._column(f"SELECT path FROM files WHERE {condition}")))

    # Passages

    def _passages(self, condition: str, *parameters: object) -> Iterator[Passage]:
        """Yield the passages of history that meet a condition."""
        rows = self._db.execute(f"SELECT * FROM history WHERE {condition}", parameters)
        return map(schema.unpack, rows)

    def rows(self, ids: Collection[int]) -> list[Passage]:
        """Return the passages with these ids, in that order. All must be of one corpus."""
        if not ids:
            return []
        corpus = schema.corpus_of(rowids.form_of(next(iter(ids))))
        rows = self._db.execute(f"SELECT * FROM {corpus} WHERE id {LISTED}", (listed(ids),))
        by_id = all_of(ids, {row[0]: schema.unpack(row) for row in rows})
        return [by_id[id] for id in ids]

    def ids(self, owner: int, period: Period = ALWAYS, forms: Iterable[Form] = Form) -> list[int]:
        """Return the ids of a transcript's passages that are of a period and of some forms."""
        sql = f"SELECT id FROM history WHERE {IN_PERIOD} AND {OF_FORMS}"
        return self._column(sql, *rowids.body_range(owner), *period, rowids.form_mask(forms))

    def after(self, start: int, forms: Iterable[Form] = Form) -> Iterator[Passage]:
        """Yield a transcript's passages from this id on."""
        low, high = rowids.body_range(rowids.owner_of(start))
        condition = f"id BETWEEN ? AND ? AND {OF_FORMS} ORDER BY id"
        return self._passages(condition, max(start, low), high, rowids.form_mask(forms))

    def before(self, end: int, forms: Iterable[Form] = Form) -> Iterator[Passage]:
        """Yield a transcript's passages before this id, the nearest first."""
        low, _ = rowids.body_range(rowids.owner_of(end))
        condition = f"id BETWEEN ? AND ? AND {OF_FORMS} ORDER BY id DESC"
        return self._passages(condition, low, end - 1, rowids.form_mask(forms))

    def rows_from(
        self, transcript: Transcript, line: int = 0, forms: Iterable[Form] = Form
    ) -> Iterator[Passage]:
        """Yield a transcript's passages from a line on."""
        return self.after(self.id_of_line(transcript.id, line), forms)

    def latest(self, transcript: Transcript, forms: Iterable[Form] = Form) -> Iterator[Passage]:
        """Yield a transcript's passages from its end backwards."""
        return self.before(rowids.last_id(transcript.id), forms)

    def partner(self, passage: Passage | Message) -> Passage | None:
        """Return the first passage of a call's result, or of a result's call."""
        if not passage.link:
            return None
        calls = rowids.form_mask(CALLS)
        linked = f"id BETWEEN ? AND ? AND link = ? AND part = 0 AND {OF_FORMS} ORDER BY id"
        if passage.form in CALLS:
            end = passage.id + _PARTNER_REACH
            found = self._passages(linked, passage.id, end, passage.link, ~calls)
        else:
            start = max(passage.id - _PARTNER_REACH, rowids.first_id(passage.owner))
            found = self._passages(f"{linked} DESC", start, passage.id, passage.link, calls)
        return next(found, None)

    def id_of_line(self, owner: int, line: int) -> int:
        """Return the id that parts a transcript's earlier lines from this line and later ones."""
        if not line:
            return rowids.first_id(owner)
        # Lines are not indexed, but they rise with the ids. So this is a binary search.
        sql = "SELECT line FROM history WHERE id BETWEEN ? AND ? LIMIT 1"
        low = 1
        high = self._value("SELECT positions FROM transcripts WHERE id = ?", owner)
        while low < high:
            middle = (low + high) // 2
            found = self._value(sql, rowids.first_id(owner, middle), rowids.last_id(owner))
            if found is not None and found < line:
                low = middle + 1
            else:
                high = middle
        return rowids.first_id(owner, low)

    # Whole messages

    def whole(self, passage: Passage) -> list[Passage]:
        """Return all passages of the message in a transcript that this one is a part of."""
        first = passage
        if passage.part:
            starts = (earlier for earlier in self.before(passage.id) if not earlier.part)
            first = next(starts, passage)
        parts = [first]
        for later in self.after(first.id + 1):
            if not later.part:
                break
            parts.append(later)
        return parts

    def message(self, passage: Passage) -> Message:
        """Return the whole message that a passage is a part of."""
        return join_passages(self.whole(passage))

    def messages_after(self, start: int, forms: Iterable[Form] = Form) -> Iterator[Message]:
        """Yield a transcript's whole messages that begin at this id or later."""
        parts: list[Passage] = []
        for passage in self.after(start, forms):
            starts_message = not passage.part
            if starts_message and parts:
                yield join_passages(parts)
                parts = []
            if starts_message or parts:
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
        return self.messages_after(self.id_of_line(transcript.id, line), forms)

    # Transcripts

    def with_session_id(self, prefix: str) -> list[Transcript]:
        """Return the sessions whose id, as their agent knows it, starts with a prefix."""
        sql = "SELECT DISTINCT session FROM transcripts WHERE session >= ? AND session < ?"
        found = []
        for session in self._column(sql, prefix, prefix + "\U0010ffff"):
            members = self.transcripts.in_session(session)
            found += [member for member in members if not member.parent]
        return found

    def owners_of(self, keys: Collection[int]) -> set[int]:
        """Return the ids of the transcripts that hold any of the records with these keys."""
        sql = f"SELECT DISTINCT id >> {rowids.OWNER_SHIFT} FROM history WHERE key {LISTED}"
        return set(self._column(sql, listed(keys)))

    def keys_in_sessions(self, keys: Collection[int]) -> set[int]:
        """Return those of these keys that some session shows. The log of prompts does not count."""
        sql = f"SELECT DISTINCT key FROM history WHERE key {LISTED} AND NOT {OF_FORMS}"
        return set(self._column(sql, listed(keys), rowids.form_mask([Form.LOGGED])))


class NoteReader(Reader):
    """Reads notes and their sections."""

    def _find(self, condition: str, *parameters: object) -> list[Note]:
        """Return the notes that meet a condition."""
        rows = self._db.execute(
            f"SELECT {schema.NOTE_COLUMNS} FROM notes WHERE {condition}", parameters
        )
        return [schema.to_note(row) for row in rows]

    def all(self) -> list[Note]:
        """Return every note."""
        return self._find("1")

    def with_ids(self, ids: Collection[int]) -> list[Note]:
        """Return the notes with these ids, in any order."""
        return all_of(ids, self._find(f"id {LISTED}", listed(ids)))

    def at(self, path: str) -> Note | None:
        """Return the note at a path."""
        found = self._find("path = ?", os.fsencode(path))
        return found[0] if found else None

    def named(self, name: str) -> list[Note]:
        """Return the notes that have this name in their frontmatter or as a file, in any case."""
        wanted = name.casefold().replace("\\", "/")
        endings = (f"/{wanted}", f"/{wanted}.md", f"/{wanted}.markdown")
        found = []
        for note in self.all():
            path = note.path.casefold().replace("\\", "/")
            if note.name.casefold() == wanted or path.endswith(endings):
                found.append(note)
        return found

    def hidden_count(self) -> int:
        """Return how many deleted notes the archive has, and does not show."""
        return int(self._value("SELECT count(*) FROM files WHERE is_hidden_note"))

    def types(self) -> list[str]:
        """Return the types that notes have, sorted."""
        return self._column("SELECT DISTINCT type FROM notes WHERE type != '' ORDER BY 1")

    def passages(self, note: int, most: int = -1) -> list[Passage]:
        """Return a note's card and then its sections: all, or `most` passages."""
        sql = "SELECT * FROM memory WHERE id BETWEEN ? AND ? LIMIT ?"
        first, last = rowids.id_range(note)
        return [schema.unpack(row) for row in self._db.execute(sql, (first, last, most))]


class RedactionReader(Reader):
    """Reads where secrets were removed. Each result is by the id of the passage."""

    def _by_row(self, condition: str, *parameters: object) -> dict[int, list[Redaction]]:
        """Return the redactions that meet an SQL condition, by the id of their passage."""
        sql = f"SELECT row, digest, kind, line, is_guessable FROM redactions WHERE {condition}"
        found = defaultdict(list)
        for row, digest, kind, line, is_guessable in self._db.execute(sql, parameters):
            found[row].append(Redaction(digest, kind, line, bool(is_guessable)))
        return found

    def all(self, corpus: Corpus) -> dict[int, list[Redaction]]:
        """Return every redaction in a corpus."""
        return self._by_row("corpus = ?", corpus)

    def of_values(self, corpus: Corpus, digests: Iterable[int]) -> dict[int, list[Redaction]]:
        """Return the redactions of the values with these hashes."""
        # The plus sign makes SQLite use the index on the digests.
        return self._by_row(f"+corpus = ? AND digest {LISTED}", corpus, listed(digests))

    def filled_in(
        self, corpus: Corpus, owner: int, passages: Iterable[Passage]
    ) -> Iterator[Passage]:
        """Yield some of one owner's passages, each with its redactions."""
        found = self._by_row("corpus = ? AND row BETWEEN ? AND ?", corpus, *rowids.id_range(owner))
        for passage in passages:
            yield passage._replace(redactions=tuple(found.get(passage.id, ())))


# Joins each transcript `t` to its passages `h`.
_WITH_PASSAGES = (
    "transcripts t CROSS JOIN history h"
    f" ON h.id >= t.id << {rowids.OWNER_SHIFT} AND h.id < (t.id + 1) << {rowids.OWNER_SHIFT}"
)


class FilterReader(Reader):
    """Finds the ids of the transcripts and passages that pass a search's filters."""

    def _transcripts(self, condition: str, *parameters: object) -> set[int]:
        """Return the ids of the transcripts that meet a condition."""
        sql = f"SELECT group_concat(id) FROM transcripts t WHERE {condition}"
        return set(self._numbers(sql, *parameters))

    def transcript_count(self) -> int:
        """Return how many transcripts are indexed."""
        return int(self._value("SELECT count(*) FROM transcripts"))

    def in_workspaces(self, workspaces: Iterable[Workspace]) -> set[int]:
        """Return the transcripts that began in any of these workspaces."""
        found: set[int] = set()
        for workspace in workspaces:
            found |= self._transcripts(f"({WORKSPACE_COLUMNS}) = (?, ?, ?, ?, ?)", *workspace)
        return found

    def of_agent(self, agent: str) -> set[int]:
        """Return an agent's transcripts."""
        return self._transcripts("agent = ?", agent)

    def active_in(self, period: Period) -> set[int]:
        """Return the transcripts whose time overlaps a period."""
        return self._transcripts("last >= ? AND first <= ?", *period)

    def straddling(self, period: Period) -> set[int]:
        """Return the transcripts that have messages both inside and outside a period."""
        condition = "last >= ?1 AND first <= ?2 AND (first < ?1 OR last > ?2)"
        return self._transcripts(condition, *period)

    def on_branch(self, branch: str) -> set[int]:
        """Return the transcripts that have a message written on a branch."""
        sql = "SELECT group_concat(owner) FROM branches WHERE name = ?"
        return set(self._numbers(sql, branch))

    def branches(self) -> list[str]:
        """Return the names of all branches, the latest first."""
        return self._column("SELECT name FROM branches GROUP BY name ORDER BY max(owner) DESC")

    def in_order(self, ids: Iterable[int]) -> list[int]:
        """Sort transcripts from the oldest on, in an order that no rebuild changes."""
        order = "last, name, machine DESC, origin DESC, slug, source"
        sql = f"SELECT id FROM transcripts WHERE id {LISTED} ORDER BY {order}"
        return self._column(sql, listed(ids))

    def has_excerpts(self, owners: Collection[int] | None) -> bool:
        """Tell whether the archive has cut a text in any of these transcripts; None means all."""
        sql = f"SELECT 1 FROM {_WITH_PASSAGES} WHERE source = 'archive' AND is_excerpt"
        if owners is None:
            return bool(self._value(f"{sql} LIMIT 1"))
        return bool(self._value(f"{sql} AND t.id {LISTED} LIMIT 1", listed(owners)))

    def shadowed(self, ids: Iterable[int]) -> set[int]:
        """Return those of these prompt logs whose session has a fuller copy."""
        return self._transcripts(f"id {LISTED} AND {SHADOWED}", listed(ids))

    def has_original(self, session: str, logged: Passage) -> bool:
        """Tell whether a prompt from the log is also in a fuller copy of its session."""
        condition = "session = ? AND source != 'prompt_log' AND link = ?"
        sql = f"SELECT 1 FROM {_WITH_PASSAGES} WHERE {condition} LIMIT 1"
        return bool(self._value(sql, session, logged.link))

    def times(self, rows: Collection[int]) -> dict[int, int]:
        """Return the time of each of these passages, by its id."""
        sql = f"SELECT id, time FROM history WHERE id {LISTED}"
        return all_of(rows, dict(self._db.execute(sql, (listed(rows),))))

    def written_in(self, rows: Collection[int], period: Period, branch: str) -> list[int]:
        """Return those of these passages that are of a period, and of a branch if one is given."""
        condition = "time BETWEEN ? AND ? AND ? IN ('', branch)"
        sql = f"SELECT id FROM history WHERE id {LISTED} AND {condition}"
        return self._column(sql, listed(rows), *period, branch)
