"""Every write to the keyword index. A file's rows and its cursor always go into one transaction."""

import json
import os
import sqlite3
from collections.abc import Iterable
from dataclasses import replace

from klodmem._files import printable
from klodmem._index import schema, vectors
from klodmem._index.rules import Rules
from klodmem._index.schema import Packed
from klodmem._records import Batch, Chunk, Cursor, Document, Format, Found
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
        if rows:
            self._db.executemany(
                "INSERT INTO history VALUES (?,?,?,?,?,?,?,?,?,?)", [(id, *row[1:10]) for id, row in rows]
            )
            self._db.executemany(
                "INSERT INTO history_fts(rowid, words) VALUES (?, ?)", [(id, row[10]) for id, row in rows]
            )

    def _source(self, found: Found, derived: bool, complete: bool, problem: str) -> int:
        self.begin()
        path = os.fsencode(found.path)
        known = self._db.execute("SELECT id FROM sources WHERE path = ?", (path,)).fetchone()
        if known is None:
            insert = "INSERT INTO sources(path, skipped, offset, head, tail, state) VALUES (?, '{}', 0, 0, 0, '')"
            known = (self._db.execute(insert, (path,)).lastrowid,)
        self._db.execute(
            "UPDATE sources SET format=?, origin=?, slug=?, derived=?, device=?, mtime=?, signature=?, complete=?,"
            " problem=? WHERE id=?",
            (
                *(
                    found.format.value,
                    found.origin,
                    found.slug,
                    derived,
                    str(found.device),
                    found.mtime // 10**6,
                ),
                *(found.signature, complete, problem, known[0]),
            ),
        )
        return int(known[0])

    def add_batch(self, found: Found, batch: Batch[Packed], *, derived: bool) -> None:
        source = self._source(found, derived, batch.done, batch.problem)
        if batch.restart:
            self.clear(source)
        if batch.restart or not batch.problem:
            self._move_cursor(source, batch.cursor, batch.skipped)
        for chunk in batch.chunks:
            self._add_chunk(source, found.format, chunk)

    def _move_cursor(self, source: int, cursor: Cursor, skipped: dict[str, int]) -> None:
        self._db.execute(
            "UPDATE sources SET offset=?, head=?, tail=?, state=?, skipped=? WHERE id=?",
            (cursor.offset, cursor.head, cursor.tail, cursor.state, json.dumps(skipped), source),
        )

    def _add_chunk(self, source: int, format: Format, chunk: Chunk[Packed]) -> None:
        db, rules, header = self._db, self._rules, chunk.header
        select = (
            "SELECT id, cwd, branch, title, first, last, lines, positions FROM transcripts"
            " INDEXED BY transcripts_by_name WHERE name = ? AND source = ?"
        )
        if (known := db.execute(select, (header.name, source)).fetchone()) is None:
            db.execute(
                "INSERT INTO transcripts(source, format, name, slug, origin) VALUES (?,?,?,?,?)",
                (source, format.value, header.name, header.slug, header.origin),
            )
            known = db.execute(select, (header.name, source)).fetchone()
        owner, cwd, branch, title, first, last, lines, position = known
        entries = chunk.entries[: schema.MAX_POSITION - position]
        if format is Format.PROMPTS:
            lines += 1
            entries = [(entry[0], lines, *entry[2:]) for entry in entries]
            header = replace(header, cwd=cwd or header.cwd)
        elif entries:
            lines = entries[-1][1]
        header = replace(header, cwd=header.cwd or cwd, branch=header.branch or branch, title=header.title or title)

        # Positions and times are counted before any row is left out, so that taking a row out of
        # the index later gives the same as never having put it in.
        rows = [(schema.first_id(owner, n) | entry[0], entry) for n, entry in enumerate(entries, position)]
        if times := [entry[3] for entry in entries if entry[3]]:
            first, last = min(first or times[0], *times), max(last, *times)
        if chunk.retracted:
            rows = [row for row in rows if row[1][1] not in chunk.retracted]
            self._retract(owner, [line for line in chunk.retracted if line <= known[6]])
        hidden = rules.hides_transcript(header)
        if hidden:
            self.remove_rows(owner)
        kept = [] if hidden else [row for row in rows if row[1][4] not in rules.keys] if rules.keys else rows
        labels = ("", "") if hidden else (rules.shown(header.branch), rules.shown(header.title))
        if hidden or len(kept) < len(rows) or labels != (header.branch, header.title):
            self.mark_withheld(source)
        self._rows += kept
        self.pending_bytes += sum(len(row[1][10]) + 200 for row in kept)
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
        if format is Format.TRANSCRIPT and (kept or labels != (branch, title) or header.cwd != cwd):
            self._mark_unarchived(owner, known[6] + 1 if position else 0)

    def _mark_unarchived(self, owner: int, line: int) -> None:
        self._db.execute(
            "UPDATE transcripts SET unarchived = min(coalesce(unarchived, :line), :line) WHERE id = :id",
            {"line": line, "id": owner},
        )

    def mark_archived(self, owner: int) -> None:
        self.begin()
        self._db.execute("UPDATE transcripts SET unarchived = NULL WHERE id = ?", (owner,))

    def mark_withheld(self, source: int) -> None:
        """Note that a rule keeps something of this file out, so that undoing it reads the file again."""
        self._db.execute("UPDATE sources SET withheld = 1 WHERE id = ?", (source,))

    def _retract(self, owner: int, lines: list[int]) -> None:
        if not lines:
            return
        self._flush()
        ids = []
        newest_first = "SELECT id, line FROM history WHERE id BETWEEN ? AND ? ORDER BY id DESC"
        for id, line in self._db.execute(newest_first, schema.id_range(owner)):
            if line < min(lines):
                break
            ids += [id] if line in lines else []
        self.remove_rows(owner, sorted(ids))
        self._mark_unarchived(owner, min(lines))

    def remove_rows(self, owner: int, ids: Iterable[int] | None = None) -> None:
        """Take some rows of a transcript out, or all of them."""
        if self._rows and any(id >> 32 == owner for id, _ in self._rows):
            self._flush()
        for span in [schema.id_range(owner)] if ids is None else [(id, id) for id in ids]:
            stored = self._db.execute("SELECT id, body FROM history WHERE id BETWEEN ? AND ?", span)
            self._db.executemany(
                "INSERT INTO history_fts(history_fts, rowid, words) VALUES ('delete', ?, ?)",
                ((id, searchable(schema.from_body(body))) for id, body in stored),
            )
            gone = self._db.execute("DELETE FROM history WHERE id BETWEEN ? AND ?", span).rowcount
            self._db.execute("UPDATE transcripts SET rows = rows - ? WHERE id = ?", (gone, owner))
            vectors.remove(self._db, "history", span)

    def add_document(self, found: Found, document: Document, *, derived: bool, settled: bool) -> None:
        source = self._source(found, derived, settled, "")
        self.clear(source)
        if document.key in self._rules.keys:
            self.mark_withheld(source)
            return
        stem = os.path.splitext(os.path.basename(printable(found.path)))[0]
        # Position 0 is the note's card. Its heading is the note's names, its text the description.
        rows = [(1, document.name if stem == document.name else f"{document.name} {stem}", document.description)]
        rows += [(section.line, section.heading, section.text) for section in document.sections]
        if not document.sections and not document.description:
            return
        owner = self._db.execute(
            "INSERT INTO notes(source, slug, name, description, type, key, time, size, positions)"
            " VALUES (?,?,?,?,?,?,?,?,?)",
            (
                *(source, found.slug, document.name, document.description, document.type, document.key),
                *(found.mtime // 10**6, sum(len(row[2]) for row in rows), len(rows)),
            ),
        ).lastrowid
        for position, (line, heading, text) in enumerate(rows):
            id = schema.first_id(owner or 0, position) | schema.size_class(len(text))
            self._db.execute("INSERT INTO memory VALUES (?,?,?,?)", (id, line, heading, schema.to_body(text)))
            self._db.execute("INSERT INTO memory_fts(rowid, words) VALUES (?, ?)", (id, _words(heading, text)))

    def add_problem(self, found: Found, problem: str, *, derived: bool, lasting: bool) -> None:
        """A lasting problem empties the file's rows. Any other keeps them, and the file is tried again."""
        source = self._source(found, derived, lasting, problem)
        if lasting:
            self.clear(source)

    def clear(self, source: int) -> None:
        db = self._db
        for (owner,) in db.execute("SELECT id FROM transcripts WHERE source = ?", (source,)).fetchall():
            self.remove_rows(owner)
            vectors.remove_owner(db, "history", owner)
            db.execute("DELETE FROM transcripts WHERE id = ?", (owner,))
        for (owner,) in db.execute("SELECT id FROM notes WHERE source = ?", (source,)).fetchall():
            span = schema.id_range(owner)
            stored = db.execute("SELECT id, heading, body FROM memory WHERE id BETWEEN ? AND ?", span)
            db.executemany(
                "INSERT INTO memory_fts(memory_fts, rowid, words) VALUES ('delete', ?, ?)",
                ((id, _words(heading, schema.from_body(body))) for id, heading, body in stored),
            )
            db.execute("DELETE FROM memory WHERE id BETWEEN ? AND ?", span)
            vectors.remove(db, "memory", span)
            vectors.remove_owner(db, "memory", owner)
            db.execute("DELETE FROM notes WHERE id = ?", (owner,))
        db.execute("UPDATE sources SET withheld = 0 WHERE id = ? AND withheld", (source,))

    def drop(self, source: int) -> None:
        self.begin()
        self.clear(source)
        self._db.execute("DELETE FROM sources WHERE id = ?", (source,))


def _words(heading: str, text: str) -> bytes:
    return searchable(f"{heading}\n{text}")
