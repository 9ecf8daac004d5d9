"""Adding and removing passages, with their words, redactions and vectors."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from klodmem._index import rowids, schema, vectors
from klodmem._index.schema import Packed, Table
from klodmem._model import Corpus, Passage

Rows = dict[int, Packed]  # by id


def update(db: sqlite3.Connection, table: str, id: int, **columns: object) -> None:
    changes = ", ".join(f"{name} = ?" for name in columns)
    db.execute(f"UPDATE {table} SET {changes} WHERE id = ?", (*columns.values(), id))


class RowWriter:
    """For one corpus. Rows wait for `flush`, since FTS5 starts a new segment whenever an id is lower than the last."""

    def __init__(self, db: sqlite3.Connection, corpus: Corpus) -> None:
        self._db, self._corpus = db, corpus
        self._pending: Rows = {}
        self.pending_bytes = 0

    def add(self, rows: Rows) -> None:
        self._pending.update(rows)
        self.pending_bytes += sum(len(row.words) + 200 for row in rows.values())

    def flush(self) -> None:
        if not self._pending:
            return
        rows, self._pending, self.pending_bytes = sorted(self._pending.items()), {}, 0
        stored = [(id, *row.columns) for id, row in rows]
        self._db.executemany(f"INSERT INTO {self._corpus} VALUES (?,?,?,?,?,?,?,?,?,?,?,?)", stored)
        redactions = [
            (self._corpus, id, *redaction) for id, row in rows for redaction in row.redactions
        ]
        self._db.executemany("INSERT OR IGNORE INTO redactions VALUES (?,?,?,?,?)", redactions)
        self._index(((id, row.words) for id, row in rows), adding=True)

    def _index(self, rows: Iterable[tuple[int, bytes]], *, adding: bool) -> None:
        """A contentless FTS5 table gives up a row when it is handed the same words again."""
        by_table: dict[Table, list[tuple[int, bytes]]] = defaultdict(list)
        for id, words in rows:
            by_table[schema.table_of(rowids.form_of(id))].append((id, words))
        for table, own in by_table.items():
            columns = (
                "(rowid, words) VALUES ("
                if adding
                else f"({table}_fts, rowid, words) VALUES ('delete', "
            )
            self._db.executemany(f"INSERT INTO {table}_fts{columns}?, ?)", own)
            change = len(own) if adding else -len(own)
            self._db.execute("UPDATE sizes SET rows = rows + ? WHERE words = ?", (change, table))

    def remove(self, first: int, last: int) -> int:
        """Takes out one owner's rows between two ids, and says how many there were."""
        db, corpus = self._db, self._corpus
        if rowids.owner_of(first) in rowids.owners_of(self._pending):
            self.flush()
        stored = db.execute(f"SELECT * FROM {corpus} WHERE id BETWEEN ? AND ?", (first, last))
        while some := stored.fetchmany(1000):
            self._index(
                [(passage.id, schema.words_of(passage)) for passage in map(schema.unpack, some)],
                adding=False,
            )
        vectors.remove(db, corpus, (first, last))
        db.execute(
            "DELETE FROM redactions WHERE corpus = ? AND row BETWEEN ? AND ?", (corpus, first, last)
        )
        return db.execute(f"DELETE FROM {corpus} WHERE id BETWEEN ? AND ?", (first, last)).rowcount

    def replace(self, passages: list[Passage]) -> None:
        """Stored passages whose text has changed keep their positions."""
        for passage in passages:
            self.remove(passage.id, passage.id)
            vectors.remove_owner(self._db, self._corpus, passage.owner)
        for passage in passages:
            row = schema.pack(passage)
            self.add(
                {rowids.first_id(passage.owner, rowids.position_of(passage.id)) + row.traits: row}
            )
        self.flush()
