"""The stored vectors of the optional embedders, and what is still to embed.

A vector is stored once for each model and text. The table `embedded` links passages to vectors,
and `backfill` tells how far each transcript or note has been embedded.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from klodmem._index import rowids, schema
from klodmem._index.reader import LISTED, OF_FORMS, Reader, listed
from klodmem._index.schema import change_state, read_state
from klodmem._model import CALLS, TOOL_TRAFFIC, Form
from klodmem._text.keys import key

REFUSED = b""  # in place of the vector of a text that the embedder fails on

# Conversation is embedded first, and then the calls and errors. Plain output is left to keywords:
# it is most of the text, and nobody paraphrases it.
_TIERS = (
    frozenset(Form) - TOOL_TRAFFIC - {Form.BULK, Form.TITLE, Form.HEADING} | {Form.REPORT},
    CALLS - {Form.READ, Form.EDIT, Form.TO_DO} | {Form.ERROR},
)
_ORDER = (("memory", 0), ("history", 0), ("history", 1))  # each a corpus and a tier
_OWNER_TABLES = {"memory": "notes", "history": "transcripts"}
_TIME_COLUMNS = {"memory": "time", "history": "last"}
_LONGEST_TEXT = 2000


def model_of(fingerprint: str) -> int:
    """Return the number under which an embedder's vectors are stored."""
    return key("model", fingerprint)


class Pending(NamedTuple):
    """The passages of one note or transcript that an embedder has not seen."""

    corpus: str
    tier: int
    owner: int
    start: int  # positions
    end: int

    @property
    def id_range(self) -> tuple[int, int]:
        """Return the first and last id that they may have."""
        return rowids.first_id(self.owner, self.start), rowids.first_id(self.owner, self.end) - 1

    @property
    def form_mask(self) -> int:
        """Return the forms of its tier, for SQL."""
        return rowids.form_mask(_TIERS[self.tier])


class Text(NamedTuple):
    """A passage as the embedder gets it."""

    row: int
    text: str

    @property
    def digest(self) -> int:
        """Return the hash under which its vector is stored."""
        return key(self.text)


class StoredVector(NamedTuple):
    """A vector with its id."""

    id: int
    values: bytes


def pending(db: sqlite3.Connection, model: int) -> Iterator[Pending]:
    """Yield what is still to embed: memory, conversation, then calls, each the newest first."""
    for corpus, tier in _ORDER:
        sql = (
            f"SELECT id, coalesce(done, 0), positions FROM {_OWNER_TABLES[corpus]}"
            " LEFT JOIN backfill ON corpus = ? AND owner = id AND model = ? AND tier = ?"
            f" WHERE positions > coalesce(done, 0) ORDER BY {_TIME_COLUMNS[corpus]} DESC"
        )
        for owner, start, end in db.execute(sql, (corpus, model, tier)).fetchall():
            yield Pending(corpus, tier, owner, start, end)


def texts(db: sqlite3.Connection, passages: Pending, most: int) -> list[Text]:
    """Return the first of these passages. A note's section is given with the note's name."""
    if passages.corpus == "history":
        sql = f"SELECT id, body FROM history WHERE id BETWEEN ? AND ? AND {OF_FORMS} LIMIT ?"
        rows = db.execute(sql, (*passages.id_range, passages.form_mask, most))
        return [Text(id, schema.from_body(body)[:_LONGEST_TEXT].strip()) for id, body in rows]
    sql = (
        "SELECT m.id, name, body FROM memory m, notes n"
        " WHERE n.id = ? AND m.id BETWEEN ? AND ? LIMIT ?"
    )
    rows = db.execute(sql, (passages.owner, *passages.id_range, most))
    return [Text(id, f"{name}\n{schema.from_body(body).strip()}") for id, name, body in rows]


def find(db: sqlite3.Connection, model: int, corpus: str, digest: int) -> int | None:
    """Return the id of a text's vector; None if it has none."""
    sql = "SELECT id FROM vectors WHERE model = ? AND corpus = ? AND digest = ?"
    row = db.execute(sql, (model, corpus, digest)).fetchone()
    return row[0] if row else None


def store(
    db: sqlite3.Connection,
    model: int,
    passages: Pending,
    embedded: Sequence[tuple[Text, bytes | None]],
) -> None:
    """Record passages as embedded. A vector of None means that the text had one already."""
    corpus = passages.corpus
    if not _exists(db, _OWNER_TABLES[corpus], passages.owner):
        return
    done = passages.end
    for text, vector in embedded:
        if not _exists(db, corpus, text.row):
            continue  # It was deleted or forgotten while it was being embedded.
        if vector:
            sql = "INSERT OR IGNORE INTO vectors(model, corpus, digest, vector) VALUES (?,?,?,?)"
            db.execute(sql, (model, corpus, text.digest, vector))
        id = 0 if vector == REFUSED else find(db, model, corpus, text.digest)
        if id is None:
            done = rowids.position_of(text.row)  # Its vector was swept, so it comes round again.
            break
        sql = "INSERT OR REPLACE INTO embedded VALUES (?,?,?,?)"
        db.execute(sql, (corpus, text.row, model, id))
    sql = "INSERT OR REPLACE INTO backfill VALUES (?,?,?,?,?)"
    db.execute(sql, (corpus, passages.owner, model, passages.tier, done))


def _exists(db: sqlite3.Connection, table: str, id: int) -> bool:
    return db.execute(f"SELECT 1 FROM {table} WHERE id = ?", (id,)).fetchone() is not None


def unlink_rows(db: sqlite3.Connection, corpus: str, first: int, last: int) -> None:
    """Unlink passages from their vectors. Those stay until `sweep`, as the text may have moved."""
    sql = "DELETE FROM embedded WHERE corpus = ? AND row BETWEEN ? AND ?"
    unlinked = db.execute(sql, (corpus, first, last)).rowcount
    if unlinked:
        change_state(db, sweep=True)


def forget_progress(db: sqlite3.Connection, corpus: str, owner: int) -> None:
    """Have every embedder go through a transcript or note from its start."""
    db.execute("DELETE FROM backfill WHERE corpus = ? AND owner = ?", (corpus, owner))


def sweep(db: sqlite3.Connection) -> None:
    """Delete the vectors that no passage uses."""
    if read_state(db).sweep:
        change_state(db, sweep=False)
        db.execute(
            "DELETE FROM vectors WHERE id IN (SELECT id FROM vectors v INDEXED BY vectors_in_order"
            " WHERE NOT EXISTS (SELECT 1 FROM embedded WHERE embedded.vector = v.id))"
        )


def unused_models(db: sqlite3.Connection, used: Iterable[int]) -> set[int]:
    """Return the models that have vectors, and are not among these."""
    stored = {model for (model,) in db.execute("SELECT DISTINCT model FROM backfill")}
    return stored - set(used)


def drop_models(db: sqlite3.Connection, models: set[int]) -> None:
    """Delete all that is stored for some models."""
    for table in ("embedded", "backfill", "vectors"):
        db.executemany(f"DELETE FROM {table} WHERE model = ?", [(model,) for model in models])


class VectorReader(Reader):
    """Reads vectors, for a search or for the status."""

    def backlog(self, model: int, corpus: str | None = None) -> Iterator[int]:
        """Yield how many passages are still to embed, for one transcript or note at a time."""
        for passages in pending(self._db, model):
            if corpus in (None, passages.corpus):
                condition = f"id BETWEEN ? AND ? AND {OF_FORMS}"
                sql = f"SELECT count(*) FROM {passages.corpus} WHERE {condition}"
                yield self._value(sql, *passages.id_range, passages.form_mask)

    def refused(self, model: int) -> int:
        """Return how many passages have no vector, because the embedder fails on their text."""
        sql = "SELECT count(*) FROM embedded WHERE vector = 0 AND model = ?"
        return int(self._value(sql, model))

    def added_since(self, model: int, corpus: str, last: int) -> Iterator[StoredVector]:
        """Yield the vectors after an id. Ids only rise, so a process can keep the earlier ones."""
        sql = "SELECT id, vector FROM vectors WHERE model = ? AND corpus = ? AND id > ? ORDER BY id"
        return map(StoredVector._make, self._db.execute(sql, (model, corpus, last)))

    def rows_with(self, vectors: Iterable[int]) -> dict[int, int]:
        """Return each passage that has one of these vectors, with that vector's id."""
        sql = f"SELECT row, vector FROM embedded WHERE vector {LISTED}"
        return dict(self._db.execute(sql, (listed(vectors),)))
