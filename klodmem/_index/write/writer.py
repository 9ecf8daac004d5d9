"""Every write to the keyword index goes through here. A file's rows and its cursor go into one transaction."""

import json
import os
import sqlite3

from klodmem._files import printable
from klodmem._index import rowids, schema, vectors
from klodmem._index.schema import Packed
from klodmem._index.write.history_writer import HistoryWriter, update
from klodmem._records import Batch, Document, Found
from klodmem._store.rules import Rules
from klodmem._text.tokens import searchable


class Writer:
    """Use it only while holding the write lock."""

    def __init__(self, db: sqlite3.Connection, rules: Rules) -> None:
        self._db = db
        self._rules = rules
        self.history = HistoryWriter(db, rules)

    def begin(self) -> None:
        if not self._db.in_transaction:
            self._db.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        self.history.flush()
        self._db.commit()

    def add_batch(self, found: Found, batch: Batch[Packed], *, derived: bool) -> None:
        self.begin()
        file = self._note_file(found, batch, derived)
        if batch.restart:
            self.clear(file)
        if batch.document:
            self._add_document(file, found, batch.document)
        for chunk in batch.chunks:
            if self.history.add(file, found, chunk):
                self.mark_withheld(file)

    def _note_file(self, found: Found, batch: Batch[Packed], derived: bool) -> int:
        path = os.fsencode(found.path)
        self._db.execute("INSERT OR IGNORE INTO files(path) VALUES (?)", (path,))
        (file,) = self._db.execute("SELECT id FROM files WHERE path = ?", (path,)).fetchone()
        update(
            self._db,
            "files",
            file,
            source=found.source.name,
            origin=found.origin,
            slug=found.slug,
            folder=printable(found.folder),
            derived=derived,
            device=str(found.device),
            mtime=found.mtime // 10**6,
            signature=found.signature,
            complete=batch.done,
            problem=batch.problem,
            skipped=json.dumps(batch.skipped),
            **batch.cursor._asdict(),
        )
        return int(file)

    def mark_withheld(self, file: int) -> None:
        """Note that a rule keeps something of this file out, so that undoing it reads the file again."""
        self._db.execute("UPDATE files SET withheld = 1 WHERE id = ?", (file,))

    def _add_document(self, file: int, found: Found, document: Document) -> None:
        if document.key in self._rules.keys:
            self.mark_withheld(file)
            return
        stem = os.path.splitext(os.path.basename(printable(found.path)))[0]
        # Position 0 is the note's card. Its heading is the note's names, its text the description.
        rows = [(1, document.name if stem == document.name else f"{document.name} {stem}", document.description)]
        rows += [(section.line, section.heading, section.text) for section in document.sections]
        if not document.sections and not document.description:
            return
        owner = self._db.execute(
            "INSERT INTO notes(file, slug, folder, name, description, type, key, time, size, positions)"
            " VALUES (?,?,?,?,?,?,?,?,?,?)",
            (
                *(
                    file,
                    found.slug,
                    printable(found.folder),
                    document.name,
                    document.description,
                    document.type,
                    document.key,
                ),
                *(found.mtime // 10**6, sum(len(row[2]) for row in rows), len(rows)),
            ),
        ).lastrowid
        for position, (line, heading, text) in enumerate(rows):
            id = rowids.first_id(owner or 0, position) | rowids.traits(0, len(text))
            self._db.execute("INSERT INTO memory VALUES (?,?,?,?)", (id, line, heading, schema.to_body(text)))
            self._db.execute("INSERT INTO memory_fts(rowid, words) VALUES (?, ?)", (id, _words(heading, text)))

    def clear(self, file: int) -> None:
        db = self._db
        for (owner,) in db.execute("SELECT id FROM transcripts WHERE file = ?", (file,)).fetchall():
            self.history.remove(owner)
            vectors.remove_owner(db, "history", owner)
            db.execute("DELETE FROM transcripts WHERE id = ?", (owner,))
        for (owner,) in db.execute("SELECT id FROM notes WHERE file = ?", (file,)).fetchall():
            span = rowids.id_range(owner)
            stored = db.execute("SELECT id, heading, body FROM memory WHERE id BETWEEN ? AND ?", span)
            db.executemany(
                "INSERT INTO memory_fts(memory_fts, rowid, words) VALUES ('delete', ?, ?)",
                ((id, _words(heading, schema.from_body(body))) for id, heading, body in stored),
            )
            db.execute("DELETE FROM memory WHERE id BETWEEN ? AND ?", span)
            vectors.remove(db, "memory", span)
            vectors.remove_owner(db, "memory", owner)
            db.execute("DELETE FROM notes WHERE id = ?", (owner,))
        db.execute("UPDATE files SET withheld = 0 WHERE id = ? AND withheld", (file,))

    def drop(self, file: int) -> None:
        self.begin()
        self.clear(file)
        self._db.execute("DELETE FROM files WHERE id = ?", (file,))


def _words(heading: str, text: str) -> bytes:
    return searchable(f"{heading}\n{text}")
