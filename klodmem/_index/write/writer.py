"""Every write to the keyword index goes through here. A file's rows and its cursor go into one transaction."""

import json
import os
import sqlite3
from collections.abc import Collection

from klodmem._index import rowids, vectors
from klodmem._index.write.archiving import signature
from klodmem._index.write.history_writer import HistoryWriter
from klodmem._index.write.plan import title_mark
from klodmem._index.write.rows import RowWriter, update
from klodmem._index.write.secrets import remove_copies
from klodmem._intake.steps import Chunk, Step
from klodmem._keep.fingerprints import secret_print
from klodmem._keep.policy import Policy
from klodmem._model import Note


class Writer:
    """Use it only while holding the write lock."""

    def __init__(self, db: sqlite3.Connection, policy: Policy) -> None:
        self._db, self._policy = db, policy
        self.history = HistoryWriter(db, policy)
        self._memory = RowWriter(db, "memory")
        self._learnt: dict[
            str, int
        ] = {}  # secrets, each with the number that were known once it was added
        self._to_remove: set[str] = set()  # those of which the index may hold a copy

    @property
    def pending_bytes(self) -> int:
        return self.history.rows.pending_bytes + self._memory.pending_bytes

    @property
    def has_learnt(self) -> bool:
        return bool(self._learnt)

    def begin(self) -> None:
        if not self._db.in_transaction:
            self._db.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        if not self._db.in_transaction:
            return
        self.history.rows.flush()
        self._memory.flush()
        if self._to_remove:
            remove_copies(self._db, self.history, self._memory, self._to_remove)
            self._to_remove = set()
        self._db.commit()

    def learn(self, secrets: Collection[str]) -> None:
        """Every copy of these values goes with the next commit, and stays out from then on."""
        if new := [value for value in secrets if value not in self._learnt]:
            self.begin()
            self._policy.secrets.add(map(secret_print, new))
            self._learnt |= dict.fromkeys(new, len(self._policy.secrets.facts()))
            self._to_remove.update(new)

    def add_step(self, step: Step, *, derived: bool) -> None:
        self.begin()
        file = self._note_file(step, derived)
        if step.is_restart:
            self._clear(file)
        self.learn(step.secrets)
        self._to_remove.update(
            value for value, count in self._learnt.items() if count > step.secrets_known
        )
        is_withheld = step.is_withheld
        for chunk in step.chunks:
            if isinstance(chunk.owner, Note):
                self._add_note(file, chunk.owner, chunk)
            else:
                is_withheld |= self.history.add(file, chunk.owner, chunk, is_last=step.is_done)
        if is_withheld:
            self.mark_withheld(file)

    def _note_file(self, step: Step, derived: bool) -> int:
        found = step.job.found
        path = os.fsencode(found.path)
        self._db.execute("INSERT OR IGNORE INTO files(path) VALUES (?)", (path,))
        (file,) = self._db.execute("SELECT id FROM files WHERE path = ?", (path,)).fetchone()
        update(
            self._db,
            "files",
            file,
            source=found.source,
            agent=found.agent,
            origin=found.origin,
            slug=found.slug,
            derived=derived,
            device=str(found.device),
            mtime=found.mtime // 10**6,
            signature=signature(found),
            complete=step.is_done,
            problem=step.problem,
            skipped=json.dumps(step.job.skipped),
            **step.job.cursor._asdict(),
        )
        if found.title or step.is_restart:
            update(self._db, "files", file, title=title_mark(found))
        return int(file)

    def mark_withheld(self, file: int) -> None:
        """Note that a rule keeps something of this file out, so that undoing it reads the file again."""
        self._db.execute("UPDATE files SET withheld = 1 WHERE id = ?", (file,))

    def _add_note(self, file: int, note: Note, chunk: Chunk) -> None:
        facts = (
            note.slug,
            note.folder,
            note.name,
            note.description,
            note.type,
            note.key,
            note.time,
            note.size,
        )
        sql = "INSERT INTO notes VALUES (NULL,?,?,?,?,?,?,?,?,?,?)"
        owner = self._db.execute(sql, (file, *facts, len(chunk.digests))).lastrowid or 0
        self._memory.add(
            {rowids.first_id(owner, row.place) + row.traits: row for row in chunk.passages}
        )

    def _clear(self, file: int) -> None:
        db = self._db
        for (owner,) in db.execute("SELECT id FROM transcripts WHERE file = ?", (file,)).fetchall():
            self.history.drop(owner)
        for (owner,) in db.execute("SELECT id FROM notes WHERE file = ?", (file,)).fetchall():
            self._memory.remove(*rowids.id_range(owner))
            vectors.remove_owner(db, "memory", owner)
            db.execute("DELETE FROM notes WHERE id = ?", (owner,))
        db.execute("UPDATE files SET withheld = 0 WHERE id = ? AND withheld", (file,))

    def drop(self, file: int) -> None:
        self.begin()
        self._clear(file)
        self._db.execute("DELETE FROM files WHERE id = ?", (file,))
