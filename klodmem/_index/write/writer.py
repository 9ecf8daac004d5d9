"""Every write to the keyword index goes through here. A file's rows and cursor are one commit."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterable

from klodmem._index import rowids, schema, vectors
from klodmem._index.scan import Scanner, context_of
from klodmem._index.schema import change_state, read_state
from klodmem._index.write import copies
from klodmem._index.write.rows import PackedChunk, RowWriter, update
from klodmem._index.write.sessions import SessionWriter
from klodmem._index.write.workers import PackedStep
from klodmem._intake.jobs import Step
from klodmem._keep.known_secrets import KnownSecrets, secret_fingerprint
from klodmem._keep.policy import Policy
from klodmem._model import Note, Source, SourceFile, Transcript


class Writer:
    """Use it only while holding the write lock."""

    def __init__(self, db: sqlite3.Connection, policy: Policy, scanner: Scanner) -> None:
        self._db = db
        self._policy = policy
        self._scanner = scanner
        self.sessions = SessionWriter(db, policy)
        self._memory = RowWriter(db, "memory")
        # The secrets of this pass, each with how many were known once it was added.
        self._learnt: dict[str, int] = {}
        self._to_remove: set[str] = set()  # those of which the index may hold a copy
        self._has_stale_file = False
        self.has_stale_folder = False

    @property
    def pending_bytes(self) -> int:
        """Return about how much memory the rows take that are not inserted yet."""
        return self.sessions.rows.pending_bytes + self._memory.pending_bytes

    @property
    def calls_for_another_look(self) -> bool:
        """Tell whether something was written that makes other files worth looking at again."""
        return self._has_stale_file or self.has_stale_folder

    def begin(self) -> None:
        """Start a transaction, unless one is open."""
        if not self._db.in_transaction:
            self._db.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        """Insert the rows that wait, take new secrets out of all rows, and commit."""
        if not self._db.in_transaction:
            return
        self.sessions.rows.flush()
        self._memory.flush()
        if self._to_remove:
            secrets = KnownSecrets(map(secret_fingerprint, self._to_remove))
            self._remove_copies(secrets, copies.rows_that_may_hold(self._db, self._to_remove))
            self._to_remove = set()
        self._db.commit()

    # Steps

    def add_step(self, packed: PackedStep, *, in_project: bool) -> None:
        """Store what a step has read, and where it stopped."""
        step = packed.step
        self.begin()
        file = self._store_file(step, in_project=in_project)
        if step.is_restart:
            self._clear(file)

        self._learn(step.secrets)
        self._policy.secrets.add(map(tuple, step.fingerprints))
        # Another worker may have found a secret while this step was being read.
        for value, count in self._learnt.items():
            if count > packed.secrets_known:
                self._to_remove.add(value)

        is_withheld = step.is_withheld
        for chunk in packed.chunks:
            is_withheld |= self._add_chunk(file, chunk, is_last=step.is_done)
        if is_withheld:
            update(self._db, "files", file, withheld=True)
        if step.archived:
            self._note_folder_in_order(step.archived)
        if step.is_archive_behind and self._scanner.has_folder_for(step.job.file):
            self.mark_copy_stale(file)

    def _store_file(self, step: Step, *, in_project: bool) -> int:
        """Record what a step has found out about its file, and return the file's id."""
        file = step.job.file
        id = self._file_id(file.path, file.source)
        update(
            self._db,
            "files",
            id,
            source=file.source,
            agent=file.agent,
            origin=file.origin,
            slug=file.slug,
            in_project=in_project,
            device=str(file.device),
            mtime=file.mtime // 10**6,
            signature=file.signature,
            complete=step.is_done,
            is_hidden_note=step.is_hidden_note,
            problem=step.problem,
            skipped=json.dumps(step.job.skipped or {}),
            **step.job.cursor._asdict(),
        )
        # A transcript that was looked at by its path alone does not know its context.
        context = context_of(file)
        if context or step.is_restart or file.source is Source.ARCHIVE:
            update(self._db, "files", id, context=context)
        return id

    def _file_id(self, path: str, source: Source, *, complete: bool = False) -> int:
        """Return the id of a file's row, which is added if there is none."""
        stored_path = os.fsencode(path)
        sql = "INSERT OR IGNORE INTO files(path, source, complete) VALUES (?, ?, ?)"
        self._db.execute(sql, (stored_path, source, complete))
        sql = "SELECT id FROM files WHERE path = ?"
        return int(self._db.execute(sql, (stored_path,)).fetchone()[0])

    def _add_chunk(self, file: int, chunk: PackedChunk, *, is_last: bool) -> bool:
        """Store a note or some messages. Tell whether they are kept out instead."""
        owner = chunk.owner
        if isinstance(owner, Note):
            self._add_note(file, owner, chunk)
            return False
        if owner.source is not Source.ARCHIVE:
            # A plan that is tied to a project is filed under it at the next look.
            self._has_stale_file |= self._policy.ties.learn(owner, chunk.plans)
        return self.sessions.add(file, owner, chunk, is_last=is_last)

    def _add_note(self, file: int, note: Note, chunk: PackedChunk) -> None:
        """Store a note with its passages."""
        columns = note._asdict() | {"id": None, "path": os.fsencode(note.path)}
        columns |= {"file": file, "positions": len(chunk.rows)}
        sql = f"INSERT INTO notes({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        owner = self._db.execute(sql, tuple(columns.values())).lastrowid
        assert owner is not None
        self._memory.add(owner, 0, chunk.rows)

    def _clear(self, file: int) -> None:
        """Delete all that was indexed of a file."""
        db = self._db
        for (owner,) in db.execute("SELECT id FROM transcripts WHERE file = ?", (file,)).fetchall():
            self.sessions.drop(owner)
        for (owner,) in db.execute("SELECT id FROM notes WHERE file = ?", (file,)).fetchall():
            self._memory.remove(*rowids.id_range(owner))
            vectors.forget_progress(db, "memory", owner)
            db.execute("DELETE FROM notes WHERE id = ?", (owner,))
        db.execute("UPDATE files SET withheld = 0 WHERE id = ? AND withheld", (file,))

    def drop(self, file: int) -> None:
        """Delete a file's row, and all that was indexed of it."""
        self.begin()
        self._clear(file)
        self._db.execute("DELETE FROM files WHERE id = ?", (file,))

    def exclude(self, transcript: Transcript) -> None:
        """Delete all that was indexed of an agent's transcript, but not how far it was read."""
        file = self._file_id(transcript.path, Source.TRANSCRIPT)
        self.sessions.exclude(transcript)
        update(self._db, "files", file, withheld=True)
        self.mark_copy_stale(file)

    def settle_sessions(self) -> None:
        """Work out what depends on which copies of each session there are."""
        self.begin()
        for file in self.sessions.hide_subagents_with_parents():
            self._mark_folder_stale(file)
        self.sessions.name_logged_prompts()

    def merge_words_later(self) -> None:
        """Have FTS5's segments merged after a first build. A search then takes a tenth less."""
        if not read_state(self._db).built:
            change_state(self._db, scrub="due")

    # The index only notes which folders of the archive need no look. Losing that costs only time.

    def _note_folder_in_order(self, folder: SourceFile) -> None:
        """Note a folder as intake has left it. If it was due for a look, it still is."""
        id = self._file_id(folder.path, Source.ARCHIVE, complete=True)
        update(self._db, "files", id, signature=folder.signature)

    def _mark_folder_stale(self, file: int) -> None:
        update(self._db, "files", file, complete=False)
        self.has_stale_folder = True

    def mark_copy_stale(self, file: int) -> None:
        """Have the archive's copy of an indexed file looked at in this pass."""
        sql = "SELECT path, source, agent, origin FROM files WHERE id = ?"
        path, source, agent, origin = self._db.execute(sql, (file,)).fetchone()
        if source == Source.ARCHIVE:
            self._mark_folder_stale(file)
        elif source != Source.PROMPT_LOG and self._scanner.can_write_archive:
            original = SourceFile(os.fsdecode(path), schema.to_source(source), agent, origin)
            folder = self._scanner.folder_names.of(original)
            self._mark_folder_stale(self._file_id(folder, Source.ARCHIVE))

    # Secrets

    def _learn(self, values: Collection[str]) -> None:
        """Record secrets. Their copies go with the next commit, and stay out from then on."""
        fingerprints = {tuple(secret_fingerprint(value)): value for value in values}
        new = [fingerprints[fact] for fact in self._policy.secrets.add(fingerprints)]
        if new:
            self._learnt |= dict.fromkeys(new, len(self._policy.secrets.facts()))
            self._to_remove.update(new)
            change_state(self._db, secrets=read_state(self._db).secrets + len(new))

    def remove_unexplained_secrets(self) -> None:
        """Look through all rows if secrets were added whose values this index was never told.

        Those come from another machine, from `klodmem save`, or from a pass that was killed.
        """
        self.begin()
        count = len(self._policy.secrets.facts())
        if read_state(self._db).secrets != count:
            self.sessions.rows.flush()
            self._memory.flush()
            self._remove_copies(self._policy.known_secrets(), copies.all_rows(self._db))
            change_state(self._db, secrets=count)

    def _remove_copies(self, secrets: KnownSecrets, rows: Iterable[int]) -> None:
        """Remove the copies of some secrets from these rows, and have the archive follow."""
        for cleaned in copies.remove(self._db, self.sessions.rows, self._memory, secrets, rows):
            change_state(self._db, scrub="due")
            # A folder's checksum stands for the rows that the index has of it, which now differ.
            sql = "UPDATE files SET checksum = 0 WHERE id = ? AND source = 'archive'"
            self._db.execute(sql, (cleaned.file,))
            if cleaned.had_random_secret:
                self.mark_copy_stale(cleaned.file)
            if cleaned.is_log:
                # Only reading the log tells on which of its lines the value stands.
                update(self._db, "files", cleaned.file, signature="", complete=False)
                self._has_stale_file = True
        # The index has no rows of what is hidden, and so cannot tell what that holds.
        sql = "UPDATE files SET complete = 0 WHERE source = 'archive' AND withheld"
        if self._db.execute(sql).rowcount:
            self.has_stale_folder = True
