"""Taking the copies of a value out of the index, once it is known to be secret."""

import sqlite3
import string
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from klodmem._index import rowids, schema
from klodmem._index.snapshot import Snapshot
from klodmem._index.write.rows import RowWriter, update
from klodmem._keep.known_secrets import KnownSecrets, longest_word, redactions_of, without_copies
from klodmem._model import NOTE_FORMS, Corpus, Form, Passage, Source

_WORDS_AT_ONCE = 500  # in one FTS5 query
_ROWS_AT_ONCE = 1000
# What may stand before a value with no gap, and so make one word with it: -p, \n, %2F.
_GLUE = ("", "p", "n", "r", "t", *(f"{ord(sign):02x}" for sign in string.punctuation + " \n"))


class Cleaned(NamedTuple):
    """A file of whose text the index has had a secret removed."""

    file: int
    is_log: bool
    had_random_secret: bool


def rows_that_may_hold(db: sqlite3.Connection, values: Collection[str]) -> list[int]:
    """Return the ids of the passages that have the longest word of any of these values."""
    longest = {longest_word(value) for value in values} - {""}
    words = [f'"{glue}{word}"' for word in longest for glue in _GLUE]
    ids: set[int] = set()
    for table in schema.WORD_TABLES:
        for start in range(0, len(words), _WORDS_AT_ONCE):
            query = " OR ".join(words[start : start + _WORDS_AT_ONCE])
            ids.update(id for (id,) in db.execute(f"SELECT rowid FROM {table}_fts(?)", (query,)))
    return sorted(ids)


def all_rows(db: sqlite3.Connection) -> list[int]:
    """Return the ids of all passages."""
    return [id for (id,) in db.execute("SELECT id FROM memory UNION ALL SELECT id FROM history")]


def remove(
    db: sqlite3.Connection,
    history: RowWriter,
    memory: RowWriter,
    secrets: KnownSecrets,
    ids: Iterable[int],
) -> Iterator[Cleaned]:
    """Remove the copies of some secrets from these passages, and yield the files that had any."""
    snapshot = Snapshot(db)
    for corpus, owner, batch in _in_batches(ids):
        # A note is read whole, since some of its headings have no words in the index.
        passages = snapshot.notes.passages(owner) if corpus == "memory" else snapshot.rows(batch)
        changed = [passage for passage in passages if secrets.copies_in(_all_text(passage))]
        if not changed:
            continue
        stored = snapshot.redactions.filled_in(corpus, owner, changed)
        cleaned = [_without_secrets(passage, secrets) for passage in stored]
        found = {copy for passage in changed for copy in secrets.copies_in(_all_text(passage))}
        if corpus == "memory":
            memory.replace(cleaned)
            file = _clean_note(db, owner, secrets)
            is_log = False
        else:
            history.replace(cleaned)
            file, is_log = _clean_transcript(db, owner, cleaned[0])
        yield Cleaned(file, is_log, had_random_secret=bool(secrets.to_destroy(found)))


def _in_batches(ids: Iterable[int]) -> Iterator[tuple[Corpus, int, list[int]]]:
    """Yield ids a few at a time, with their corpus and owner."""

    def owner_of(id: int) -> tuple[Corpus, int]:
        return schema.corpus_of(rowids.form_of(id)), rowids.owner_of(id)

    for (corpus, owner), group in groupby(sorted(ids, key=owner_of), key=owner_of):
        owned_ids = list(group)
        for start in range(0, len(owned_ids), _ROWS_AT_ONCE):
            yield corpus, owner, owned_ids[start : start + _ROWS_AT_ONCE]


def _all_text(passage: Passage) -> str:
    return f"{passage.heading}\n{passage.branch}\n{passage.text}"


def _without_secrets(passage: Passage, secrets: KnownSecrets) -> Passage:
    """Return a passage less its known secrets, with a record of each and of its line."""
    copies = secrets.copies_in(_all_text(passage))
    redactions = passage.redactions
    for copy in sorted(copies):
        line = passage.line
        if passage.form in NOTE_FORMS:  # A message stands on one line of its file, but a note not.
            line += passage.text.lstrip("\n").partition(copy.written)[0].count("\n")
        redactions += redactions_of([copy], line)
    return passage._replace(
        text=without_copies(passage.text, copies),
        file=without_copies(passage.file, copies),
        branch=without_copies(passage.branch, copies),
        heading=without_copies(passage.heading, copies),
        redactions=redactions,
    )


def _clean_note(db: sqlite3.Connection, owner: int, secrets: KnownSecrets) -> int:
    """Remove secrets from a note's name and description, and return its file."""
    sql = "SELECT file, name, description FROM notes WHERE id = ?"
    file, name, description = db.execute(sql, (owner,)).fetchone()
    name = secrets.remove_from(name)
    update(db, "notes", owner, name=name, description=secrets.remove_from(description))
    return int(file)


def _clean_transcript(db: sqlite3.Connection, owner: int, first: Passage) -> tuple[int, bool]:
    """Store a cleaned title. Return the transcript's file, and whether that is a log of prompts."""
    if first.form is Form.TITLE:
        update(db, "transcripts", owner, title=first.text)
    sql = "SELECT file, source FROM transcripts WHERE id = ?"
    file, source = db.execute(sql, (owner,)).fetchone()
    return file, source == Source.PROMPT_LOG
