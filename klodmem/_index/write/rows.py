"""Cutting messages into the index's rows, and adding and removing rows with their words."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from zlib import crc32

from klodmem._index import rowids, schema, vectors
from klodmem._index.schema import Table
from klodmem._index.snapshot import Snapshot
from klodmem._index.summaries import Effect
from klodmem._index.write.effects import FORMS_WITH_EFFECTS, effects_of, effects_of_batch
from klodmem._intake.jobs import NoteChunk, SessionChunk
from klodmem._model import TALK, Corpus, Form, Message, Note, Passage, Redaction, Transcript
from klodmem._text import cut
from klodmem._text.redact import REDACTED
from klodmem._text.tokens import searchable

_PART_BITS = 20  # of a digest, which tell the passages of one message apart
_ROW_OVERHEAD = 200  # bytes that a pending row takes beside its words
_AT_ONCE = 1000  # rows


class Row(NamedTuple):
    """A passage that is ready to be inserted, once it has an id."""

    columns: tuple[Any, ...]  # those of `history` and `memory` after the id; the line is first
    traits: int  # the lowest bits of its id
    words: bytes  # for FTS5
    redactions: tuple[Redaction, ...] = ()
    digest: int = 0  # the same for a passage that its agent has written again
    is_provisional: bool = False
    effects: Sequence[Effect] = ()  # of its message, if it is the first passage
    link: int = 0  # that of those effects

    @property
    def line(self) -> int:
        """Return its line in its file."""
        return int(self.columns[0])

    def on_line(self, line: int) -> "Row":
        """Return the row with another line."""
        return self._replace(columns=(line, *self.columns[1:]))


class PackedChunk(NamedTuple):
    """The rows for some messages of one transcript, or for a whole note."""

    owner: Transcript | Note
    rows: list[Row]
    branches: frozenset[str] = frozenset()
    plans: Sequence[str] = ()


def pack_chunk(chunk: SessionChunk | NoteChunk) -> PackedChunk:
    """Turn what intake has read into rows."""
    if isinstance(chunk, NoteChunk):
        return PackedChunk(chunk.note, [pack_passage(passage) for passage in chunk.passages])
    rows: list[Row] = []
    digested = _with_digests(chunk.messages, replays=chunk.replays)
    for (message, digest), effects in zip(digested, effects_of_batch(chunk.messages), strict=True):
        message_rows = _pack_message(message, digest)
        if effects:
            message_rows[0] = message_rows[0]._replace(effects=effects, link=message.link)
        rows += message_rows
    branches = frozenset(message.branch for message in chunk.messages) - {""}
    return PackedChunk(chunk.transcript, rows, branches, chunk.plans)


def _with_digests(messages: Iterable[Message], *, replays: bool) -> Iterator[tuple[Message, int]]:
    """Yield each message with a hash that it shares only with a replay of itself."""
    record = None
    number = 0  # of the message within its record
    for message in messages:
        number = number + 1 if (message.line, message.key) == record else 0
        record = message.line, message.key
        # A provisional prompt has no id of its own, and may well be typed twice.
        line = 0 if replays and not message.is_provisional else message.line
        seed = (line << 8 ^ number) & 0xFFFFFFFF  # CRC-32 starts from 32 bits.
        checksum = crc32(message.text.encode(), seed)
        yield message, message.key ^ (checksum << _PART_BITS)


def _pack_message(message: Message, digest: int) -> list[Row]:
    """Cut a message into passages. Its redactions go with the first that shows one."""
    redactions = message.redactions
    is_provisional = message.is_provisional
    size = cut.PASSAGE if message.form in TALK else cut.TOOL_PASSAGE
    rows = []
    for part, text in enumerate(cut.passages(message.text, size)):
        own_redactions: tuple[Redaction, ...] = ()
        if redactions and (REDACTED in text or REDACTED not in message.text):
            own_redactions, redactions = redactions, ()
        columns = _columns(message, part, "", text)
        traits = rowids.traits(message.form, len(text))
        words = searchable(text)
        rows.append(Row(columns, traits, words, own_redactions, digest ^ part, is_provisional))
    return rows


def _columns(of: Message | Passage, part: int, heading: str, text: str) -> tuple[Any, ...]:
    """Return the values of a row of `history` or `memory`, in order and less the id."""
    return (
        of.line,
        part,
        of.time,
        of.key,
        of.link,
        of.tool,
        of.file,
        of.branch,
        heading,
        of.is_excerpt,
        of.has_description,
        schema.to_body(text),
    )


def pack_passage(passage: Passage) -> Row:
    """Turn a section of a note, a title, or a stored passage with a new text into a row."""
    columns = _columns(passage, passage.part, passage.heading, passage.text)
    traits = rowids.traits(passage.form, len(passage.text))
    return Row(columns, traits, _words_of(passage), passage.redactions)


def _words_of(passage: Passage) -> bytes:
    """Return what FTS5 indexes for a passage. A note's section includes its heading."""
    if passage.heading:
        return searchable(f"{passage.heading}\n{passage.text}")
    return searchable(passage.text)


def update(db: sqlite3.Connection, table: str, id: int, **columns: object) -> None:
    """Set some columns of one row."""
    changes = ", ".join(f"{name} = ?" for name in columns)
    db.execute(f"UPDATE {table} SET {changes} WHERE id = ?", (*columns.values(), id))


class RowWriter:
    """Writes the passages of one corpus.

    New rows wait for `flush`, which inserts them in the order of their ids. FTS5 starts a new
    segment whenever an id is lower than the last.
    """

    def __init__(self, db: sqlite3.Connection, corpus: Corpus) -> None:
        self._db = db
        self._corpus = corpus
        self._pending: dict[int, Row] = {}
        self._pending_owners: set[int] = set()
        self.pending_bytes = 0

    def add(self, owner: int, first_position: int, rows: Sequence[Row]) -> None:
        """Give rows the next positions of their transcript or note."""
        id = rowids.first_id(owner, first_position)
        for row in rows:
            self._pending[id + row.traits] = row
            self.pending_bytes += len(row.words) + _ROW_OVERHEAD
            id += rowids.STEP
        self._pending_owners.add(owner)

    def flush(self) -> None:
        """Insert the rows that wait."""
        if not self._pending:
            return
        rows = sorted(self._pending.items())
        self._pending = {}
        self._pending_owners = set()
        self.pending_bytes = 0

        insert = f"INSERT INTO {self._corpus} VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)"
        self._db.executemany(insert, [(id, *row.columns) for id, row in rows])
        redactions = [
            (self._corpus, id, *redaction) for id, row in rows for redaction in row.redactions
        ]
        self._db.executemany("INSERT OR IGNORE INTO redactions VALUES (?,?,?,?,?,?)", redactions)
        self._add_effects((id, row.link, row.effects) for id, row in rows if row.effects)
        for table, words in _by_table((id, row.words) for id, row in rows).items():
            self._db.executemany(f"INSERT INTO {table}_fts(rowid, words) VALUES (?, ?)", words)
            self._count(table, len(words))

    def _add_effects(self, messages: Iterable[tuple[int, int, Sequence[Effect]]]) -> None:
        """Store the effects of some messages, each given with its id and its link."""
        values = [
            (id, number, link, *effect)
            for id, link, effects in messages
            for number, effect in enumerate(effects)
        ]
        self._db.executemany("INSERT INTO effects VALUES (?,?,?,?,?,?,?)", values)

    def remove(self, first: int, last: int) -> int:
        """Delete one owner's rows between two ids, and return how many there were."""
        db = self._db
        corpus = self._corpus
        if rowids.owner_of(first) in self._pending_owners:
            self.flush()
        stored = db.execute(f"SELECT * FROM {corpus} WHERE id BETWEEN ? AND ?", (first, last))
        for batch in iter(lambda: stored.fetchmany(_AT_ONCE), []):
            self._remove_words([schema.unpack(row) for row in batch])
        vectors.unlink_rows(db, corpus, first, last)
        sql = "DELETE FROM redactions WHERE corpus = ? AND row BETWEEN ? AND ?"
        db.execute(sql, (corpus, first, last))
        if corpus == "history":
            db.execute("DELETE FROM effects WHERE row BETWEEN ? AND ?", (first, last))
        return db.execute(f"DELETE FROM {corpus} WHERE id BETWEEN ? AND ?", (first, last)).rowcount

    def _remove_words(self, passages: list[Passage]) -> None:
        """A contentless FTS5 table gives up a row when it is handed the same words again."""
        rows = ((passage.id, _words_of(passage)) for passage in passages)
        for table, words in _by_table(rows).items():
            sql = f"INSERT INTO {table}_fts({table}_fts, rowid, words) VALUES ('delete', ?, ?)"
            self._db.executemany(sql, words)
            self._count(table, -len(words))

    def _count(self, table: Table, change: int) -> None:
        self._db.execute("UPDATE sizes SET rows = rows + ? WHERE words = ?", (change, table))

    def replace(self, passages: list[Passage]) -> None:
        """Store new texts for passages, each at the position that it has."""
        for passage in passages:
            self.remove(passage.id, passage.id)
            vectors.forget_progress(self._db, self._corpus, passage.owner)
        for passage in passages:
            self.add(passage.owner, rowids.position_of(passage.id), [pack_passage(passage)])
        self.flush()
        if self._corpus == "history":
            for passage in passages:
                self._renew_effects(passage)

    def _renew_effects(self, replaced: Passage) -> None:
        """Work out a message's effects again, since they quote the text that was replaced."""
        if replaced.form not in FORMS_WITH_EFFECTS:
            return
        snapshot = Snapshot(self._db)
        # A passage's id tells its length, and so may have changed with its text.
        position = rowids.first_id(replaced.owner, rowids.position_of(replaced.id))
        message = snapshot.message(next(snapshot.after(position)))
        self._db.execute("DELETE FROM effects WHERE row = ?", (message.id,))
        self._add_effects([(message.id, message.link, effects_of(message))])


def _by_table(rows: Iterable[tuple[int, bytes]]) -> dict[Table, list[tuple[int, bytes]]]:
    """Sort ids and their words by the FTS5 table that they belong in."""
    by_table: dict[Table, list[tuple[int, bytes]]] = defaultdict(list)
    list_for = {form: by_table[schema.table_of(form)] for form in Form}
    for row in rows:
        list_for[rowids.form_of(row[0])].append(row)
    return {table: table_rows for table, table_rows in by_table.items() if table_rows}
