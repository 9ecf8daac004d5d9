"""Every write to the keyword index. A file's rows and its cursor always go into one transaction."""

import json
import os
import sqlite3
from collections.abc import Iterable

from klodmem._files import printable
from klodmem._index import rowids, schema, vectors
from klodmem._index.schema import Packed
from klodmem._records import Batch, Chunk, Document, Found, Source
from klodmem._store.rules import Rules
from klodmem._text.tokens import searchable


class Writer:
    """Use it only while holding the write lock."""

    def __init__(self, connection: sqlite3.Connection, rules: Rules) -> None:
        self._db = connection
        self._rules = rules
        self._rows: list[tuple[int, Packed]] = []
        self.pending_bytes = 0

    def begin(self) -> None:
        if not self._db.in_transaction:
            self._db.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        self._flush()
        self._db.commit()

    def _flush(self) -> None:
        # FTS5 starts a new segment whenever a row id is lower than the one before.
        rows, self._rows, self.pending_bytes = sorted(self._rows), [], 0
        values = [
            (id, e.line, e.part, e.time, e.key, e.link, e.offset, e.tool, e.file, body) for id, (_, e, body, _) in rows
        ]
        self._db.executemany("INSERT INTO history VALUES (?,?,?,?,?,?,?,?,?,?)", values)
        words = [(id, packed.words) for id, packed in rows]
        self._db.executemany("INSERT INTO history_fts(rowid, words) VALUES (?, ?)", words)

    def add_batch(self, found: Found, batch: Batch[Packed], *, derived: bool) -> None:
        self.begin()
        file = self._note_file(found, batch, derived)
        if batch.restart:
            self.clear(file)
        if batch.document:
            self._add_document(file, found, batch.document)
        for chunk in batch.chunks:
            self._add_chunk(file, found.source, chunk)

    def _note_file(self, found: Found, batch: Batch[Packed], derived: bool) -> int:
        path = os.fsencode(found.path)
        self._db.execute("INSERT OR IGNORE INTO files(path) VALUES (?)", (path,))
        (file,) = self._db.execute("SELECT id FROM files WHERE path = ?", (path,)).fetchone()
        self._update(
            "files",
            file,
            source=found.source.name,
            origin=found.origin,
            slug=found.slug,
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

    def _update(self, table: str, id: int, **columns: object) -> None:
        changes = ", ".join(f"{name} = ?" for name in columns)
        self._db.execute(f"UPDATE {table} SET {changes} WHERE id = ?", (*columns.values(), id))

    def _add_chunk(self, file: int, source: Source, chunk: Chunk[Packed]) -> None:
        db, rules, header = self._db, self._rules, chunk.header
        select = (
            "SELECT id, cwd, branch, title, first, last, lines, positions FROM transcripts"
            " INDEXED BY transcripts_by_name WHERE name = ? AND file = ?"
        )
        if (known := db.execute(select, (header.name, file)).fetchone()) is None:
            db.execute(
                "INSERT INTO transcripts(file, source, fallback, name, slug, origin) VALUES (?,?,?,?,?,?)",
                (file, source.name, source.is_fallback, header.name, header.slug, header.origin),
            )
            known = db.execute(select, (header.name, file)).fetchone()
        owner, cwd, branch, title, first, last, lines, position = known
        entries = chunk.entries[: rowids.MAX_POSITION - position]
        if source.is_fallback:
            lines += 1
            entries = [row._replace(entry=row.entry._replace(line=lines)) for row in entries]
            header = header._replace(cwd=cwd or header.cwd)
        elif entries:
            lines = entries[-1].entry.line
        header = header._replace(cwd=header.cwd or cwd, branch=header.branch or branch, title=header.title or title)

        # Positions and times are counted before any row is left out, so that taking a row out of
        # the index later gives the same as never having put it in.
        rows = [(rowids.first_id(owner, n) | entry.traits, entry) for n, entry in enumerate(entries, position)]
        if times := [row.entry.time for row in entries if row.entry.time]:
            first, last = min(first or times[0], *times), max(last, *times)
        if chunk.retracted:
            rows = [row for row in rows if row[1].entry.line not in chunk.retracted]
            self._retract(owner, [line for line in chunk.retracted if line <= known[6]])
        hidden = rules.hides_transcript(header)
        if hidden:
            self.remove_rows(owner)
        kept = [] if hidden else [row for row in rows if row[1].entry.key not in rules.keys] if rules.keys else rows
        labels = ("", "") if hidden else (rules.shown(header.branch), rules.shown(header.title))
        if hidden or len(kept) < len(rows) or labels != (header.branch, header.title):
            self.mark_withheld(file)
        self._rows += kept
        self.pending_bytes += sum(len(row[1].words) + 200 for row in kept)
        db.execute(
            "UPDATE transcripts SET session=?, cwd=?, branch=?, title=?, first=?, last=?, lines=?, positions=?,"
            " rows=rows+? WHERE id=?",
            (
                header.session,
                header.cwd,
                *labels,
                first,
                last,
                lines,
                position + len(entries),
                len(kept),
                owner,
            ),
        )
        if source.is_transcript and (kept or labels != (branch, title) or header.cwd != cwd):
            self._mark_unarchived(owner, known[6] + 1 if position else 0)

    def _mark_unarchived(self, owner: int, line: int) -> None:
        self._db.execute(
            "UPDATE transcripts SET unarchived = min(coalesce(unarchived, :line), :line) WHERE id = :id",
            {"line": line, "id": owner},
        )

    def mark_archived(self, owner: int) -> None:
        self.begin()
        self._db.execute("UPDATE transcripts SET unarchived = NULL WHERE id = ?", (owner,))

    def mark_withheld(self, file: int) -> None:
        """Note that a rule keeps something of this file out, so that undoing it reads the file again."""
        self._db.execute("UPDATE files SET withheld = 1 WHERE id = ?", (file,))

    def _retract(self, owner: int, lines: list[int]) -> None:
        if not lines:
            return
        self._flush()
        ids = []
        newest_first = "SELECT id, line FROM history WHERE id BETWEEN ? AND ? ORDER BY id DESC"
        for id, line in self._db.execute(newest_first, rowids.id_range(owner)):
            if line < min(lines):
                break
            ids += [id] if line in lines else []
        self.remove_rows(owner, sorted(ids))
        self._mark_unarchived(owner, min(lines))

    def remove_rows(self, owner: int, ids: Iterable[int] | None = None) -> None:
        """Take some rows of a transcript out, or all of them."""
        if self._rows and any(rowids.owner_of(id) == owner for id, _ in self._rows):
            self._flush()
        for span in [rowids.id_range(owner)] if ids is None else [(id, id) for id in ids]:
            stored = self._db.execute("SELECT id, body FROM history WHERE id BETWEEN ? AND ?", span)
            self._db.executemany(
                "INSERT INTO history_fts(history_fts, rowid, words) VALUES ('delete', ?, ?)",
                ((id, searchable(schema.from_body(body))) for id, body in stored),
            )
            gone = self._db.execute("DELETE FROM history WHERE id BETWEEN ? AND ?", span).rowcount
            self._db.execute("UPDATE transcripts SET rows = rows - ? WHERE id = ?", (gone, owner))
            vectors.remove(self._db, "history", span)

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
            "INSERT INTO notes(file, slug, name, description, type, key, time, size, positions)"
            " VALUES (?,?,?,?,?,?,?,?,?)",
            (
                *(file, found.slug, document.name, document.description, document.type, document.key),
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
            self.remove_rows(owner)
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
