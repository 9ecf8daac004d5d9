"""Taking the copies of a value out of the index, once it is known to be secret."""

import sqlite3
from collections.abc import Collection, Iterator
from itertools import groupby, islice

from klodmem._index import rowids, schema
from klodmem._index.schema import Table
from klodmem._index.snapshot import Snapshot
from klodmem._index.state import change_state
from klodmem._index.write.history_writer import HistoryWriter
from klodmem._index.write.rows import RowWriter, update
from klodmem._keep.fingerprints import KnownSecrets, secret_print
from klodmem._model import Corpus, Form, Passage, Source
from klodmem._text.tokens import words

_AT_ONCE = 200  # phrases in a query
_ROWS_AT_ONCE = 1000
_LOOKED_UP = (
    12  # words of a value, each of which costs FTS5 memory; the text decides about the rest
)
_GLUE = (
    "",
    "-p",
    "\\n",
    "\\r",
    "\\t",
    "%20",
    "%22",
    "%3A",
    "%3D",
)  # makes one word with the start of a value


def remove_copies(
    db: sqlite3.Connection, history: HistoryWriter, memory: RowWriter, values: Collection[str]
) -> None:
    snapshot, known = Snapshot(db), KnownSecrets(map(secret_print, values))
    for table in schema.WORD_TABLES:
        for owner, cleaned in _cleaned(db, table, values, known):
            change_state(db, scrub="due")
            if table == "memory":
                memory.replace(cleaned)
                (note,) = snapshot.notes.with_ids([owner])
                name, description = (
                    known.remove_from(note.name),
                    known.remove_from(note.description),
                )
                update(db, "notes", owner, name=name, description=description)
            else:
                history.rows.replace(cleaned)
                _clean_transcript(db, history, owner, cleaned[0])


def _cleaned(
    db: sqlite3.Connection, table: Table, values: Collection[str], known: KnownSecrets
) -> Iterator[tuple[int, list[Passage]]]:
    """Each owner that has copies, with those of its passages, less the copies."""
    openings = {" ".join(words(glue + value)[:_LOOKED_UP]) for value in values for glue in _GLUE}
    phrases = [f'"{opening}"' for opening in openings if opening]
    ids: set[int] = set()
    for start in range(0, len(phrases), _AT_ONCE):
        any_phrase = " OR ".join(phrases[start : start + _AT_ONCE])
        ids.update(id for (id,) in db.execute(f"SELECT rowid FROM {table}_fts(?)", (any_phrase,)))
    snapshot = Snapshot(db)
    corpus: Corpus = "memory" if table == "memory" else "history"
    for owner, own in _in_batches(sorted(ids)):
        # A note is read whole, since some of its headings have no words.
        passages = snapshot.notes.passages(owner) if table == "memory" else snapshot.rows(own)
        stored = snapshot.redactions.filled_in(corpus, owner, passages)
        if cleaned := [new for old in stored if (new := known.without_copies(old)) is not old]:
            yield owner, cleaned


def _in_batches(ids: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Each is of one owner. A value that is made of common words may have many passages to look through."""
    for owner, own in groupby(ids, key=rowids.owner_of):
        while batch := list(islice(own, _ROWS_AT_ONCE)):
            yield owner, batch


def _clean_transcript(
    db: sqlite3.Connection, history: HistoryWriter, owner: int, first: Passage
) -> None:
    """Its folder in the archive holds the value too. A log of prompts alone knows the line that held it."""
    if first.form is Form.TITLE:
        update(db, "transcripts", owner, title=first.text)
    file, source = db.execute(
        "SELECT file, source FROM transcripts WHERE id = ?", (owner,)
    ).fetchone()
    if source == Source.TRANSCRIPT:
        update(db, "transcripts", owner, archived=None)
        history.mark_unarchived(owner, first.line)
    else:
        update(db, "files", file, signature="", complete=False)
