"""Stored vectors, keyed by the embedder's fingerprint and the text, and what is still to embed."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from klodmem._index import rowids, schema
from klodmem._index.reader import LISTED, Reader, listed
from klodmem._index.state import change_state, read_state
from klodmem._model import CALLS, TOOL_TRAFFIC, Form
from klodmem._text.keys import key

# Conversation is embedded before tool traffic. Plain output is left to keywords: it is most of the
# text, and nobody paraphrases it.
_TIERS = (
    frozenset(Form) - TOOL_TRAFFIC - {Form.BULK, Form.TITLE, Form.HEADING} | {Form.REPORT},
    CALLS - {Form.READ, Form.EDIT, Form.TO_DO} | {Form.ERROR},
)
_MASKS = [rowids.form_mask(forms) for forms in _TIERS]
_IN_STRETCH = f"id BETWEEN ? AND ? AND ? >> {rowids.FORM_IN_SQL} & 1"
REFUSED = b""  # in place of a vector
_STEPS = (("memory", 0), ("history", 0), ("history", 1))
_OWNERS = {"memory": ("notes", "time"), "history": ("transcripts", "last")}


def model_of(fingerprint: str) -> int:
    return key("model", fingerprint)


class Stretch(NamedTuple):
    """The rows of one note or transcript that an embedder has not seen."""

    corpus: str
    tier: int
    owner: int
    start: int  # positions
    end: int


class Text(NamedTuple):
    row: int
    text: str

    @property
    def digest(self) -> int:
        return key(self.text)


def stretches(db: sqlite3.Connection, model: int) -> Iterator[Stretch]:
    """Memory first, then conversation, then tool calls; the newest first in each."""
    for corpus, tier in _STEPS:
        table, time = _OWNERS[corpus]
        for owner, start, end in db.execute(
            f"SELECT id, coalesce(done, 0), positions FROM {table} LEFT JOIN backfill"
            " ON corpus = ? AND owner = id AND model = ? AND tier = ?"
            f" WHERE positions > coalesce(done, 0) ORDER BY {time} DESC",
            (corpus, model, tier),
        ).fetchall():
            yield Stretch(corpus, tier, owner, start, end)


def _span(stretch: Stretch) -> tuple[int, int]:
    return rowids.first_id(stretch.owner, stretch.start), rowids.first_id(
        stretch.owner, stretch.end
    ) - 1


def texts(db: sqlite3.Connection, stretch: Stretch, most: int) -> list[Text]:
    if stretch.corpus == "history":
        rows = db.execute(
            f"SELECT id, body FROM history WHERE {_IN_STRETCH} LIMIT ?",
            (*_span(stretch), _MASKS[stretch.tier], most),
        )
        return [Text(id, schema.from_body(body)[:2000].strip()) for id, body in rows]
    rows = db.execute(
        "SELECT m.id, name, body FROM memory m, notes n WHERE n.id = ? AND m.id BETWEEN ? AND ? LIMIT ?",
        (stretch.owner, *_span(stretch), most),
    )
    return [Text(id, f"{name}\n{schema.from_body(body).strip()}") for id, name, body in rows]


def find(db: sqlite3.Connection, model: int, corpus: str, digest: int) -> int | None:
    sql = "SELECT id FROM vectors WHERE model = ? AND corpus = ? AND digest = ?"
    row = db.execute(sql, (model, corpus, digest)).fetchone()
    return row[0] if row else None


def store(
    db: sqlite3.Connection, model: int, stretch: Stretch, done: Sequence[tuple[Text, bytes | None]]
) -> None:
    """Record a stretch as embedded. A vector of None means that its text had one already."""
    corpus = stretch.corpus
    if not db.execute(
        f"SELECT 1 FROM {_OWNERS[corpus][0]} WHERE id = ?", (stretch.owner,)
    ).fetchone():
        return
    end = stretch.end
    for text, vector in done:
        if not db.execute(f"SELECT 1 FROM {corpus} WHERE id = ?", (text.row,)).fetchone():
            continue  # deleted or forgotten while it was being embedded
        if vector == REFUSED:
            db.execute(
                "INSERT OR REPLACE INTO embedded VALUES (?,?,?,0)", (corpus, text.row, model)
            )
            continue
        if vector is not None:
            insert = "INSERT OR IGNORE INTO vectors(model, corpus, digest, vector) VALUES (?,?,?,?)"
            db.execute(insert, (model, corpus, text.digest, vector))
        if (id := find(db, model, corpus, text.digest)) is None:
            end = rowids.position_of(text.row)  # swept meanwhile, so it comes round again
            break
        db.execute(
            "INSERT OR REPLACE INTO embedded VALUES (?,?,?,?)", (corpus, text.row, model, id)
        )
    db.execute(
        "INSERT OR REPLACE INTO backfill VALUES (?,?,?,?,?)",
        (corpus, stretch.owner, model, stretch.tier, end),
    )


def remove(db: sqlite3.Connection, corpus: str, span: tuple[int, int]) -> None:
    """Unlink rows from their vectors. These stay until `sweep`, for the text may only have moved."""
    if db.execute(
        "DELETE FROM embedded WHERE corpus = ? AND row BETWEEN ? AND ?", (corpus, *span)
    ).rowcount:
        change_state(db, sweep=True)


def remove_owner(db: sqlite3.Connection, corpus: str, owner: int) -> None:
    db.execute("DELETE FROM backfill WHERE corpus = ? AND owner = ?", (corpus, owner))


def sweep(db: sqlite3.Connection) -> None:
    """Delete the vectors that no row uses."""
    if read_state(db).sweep:
        change_state(db, sweep=False)
        db.execute(
            "DELETE FROM vectors WHERE id IN (SELECT id FROM vectors v INDEXED BY vectors_in_order"
            " WHERE NOT EXISTS (SELECT 1 FROM embedded WHERE embedded.vector = v.id))"
        )


def unused_models(db: sqlite3.Connection, used: Iterable[int]) -> set[int]:
    return {model for (model,) in db.execute("SELECT DISTINCT model FROM backfill")} - set(used)


def drop_models(db: sqlite3.Connection, models: set[int]) -> None:
    for table in ("embedded", "backfill", "vectors"):
        db.executemany(f"DELETE FROM {table} WHERE model = ?", [(model,) for model in models])


class StoredVector(NamedTuple):
    id: int
    values: bytes


class VectorReader(Reader):
    def backlog(self, model: int, corpus: str | None = None) -> Iterator[int]:
        """How many rows each stretch has to embed."""
        for stretch in stretches(self._db, model):
            if corpus in (None, stretch.corpus):
                sql = f"SELECT count(*) FROM {stretch.corpus} WHERE {_IN_STRETCH}"
                yield self._column(sql, *_span(stretch), _MASKS[stretch.tier])[0]

    def refused(self, model: int) -> int:
        """How many rows have no vector, because the embedder fails on their text."""
        return int(
            self._column("SELECT count(*) FROM embedded WHERE vector = 0 AND model = ?", model)[0]
        )

    def added_since(self, model: int, corpus: str, last: int) -> Iterator[StoredVector]:
        """Ids only ever rise, so a process can keep the vectors in memory and fetch just the new ones."""
        sql = "SELECT id, vector FROM vectors WHERE model = ? AND corpus = ? AND id > ? ORDER BY id"
        return map(StoredVector._make, self._db.execute(sql, (model, corpus, last)))

    def rows_with(self, vectors: Iterable[int]) -> dict[int, int]:
        """Each row that has one of these vectors, and which."""
        return dict(
            self._db.execute(
                f"SELECT row, vector FROM embedded WHERE vector {LISTED}", (listed(vectors),)
            )
        )
