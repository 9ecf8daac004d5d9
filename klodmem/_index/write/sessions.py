"""Writing transcripts: numbering their passages, and leaving out what is replayed or withdrawn."""

import sqlite3
from array import array
from itertools import groupby

from klodmem._agents.agent import hashed_name
from klodmem._index import rowids, schema, vectors
from klodmem._index.schema import change_state
from klodmem._index.snapshot import Snapshot
from klodmem._index.transcripts import TranscriptReader
from klodmem._index.write.rows import PackedChunk, Row, RowWriter, pack_passage, update
from klodmem._keep.policy import Policy
from klodmem._model import Form, Passage, Source, Transcript
from klodmem._text.keys import key

_LOGGING_DELAY_MS = 2000  # by which a prompt's time in the log may differ from its transcript's

# Of a subagent `t`: its session vanished early, and no copy of that is left to show.
_PARENT_IS_HIDDEN = (
    "EXISTS (SELECT 1 FROM transcripts p WHERE p.name = t.parent AND p.hidden)"
    " AND NOT EXISTS (SELECT 1 FROM transcripts p"
    " WHERE p.name = t.parent AND p.rows AND p.source != 'prompt_log')"
)


class SessionWriter:
    """Writes the rows of `transcripts`, and their passages."""

    def __init__(self, db: sqlite3.Connection, policy: Policy) -> None:
        self._db = db
        self._policy = policy
        self.rows = RowWriter(db, "history")
        self._digests: dict[int, set[int]] = {}  # of the transcripts that are being read

    def add(self, file: int, read: Transcript, chunk: PackedChunk, *, is_last: bool) -> bool:
        """Store a transcript's facts and its new rows. Tell whether it is excluded instead."""
        known = self._stored(file, read)
        transcript = read._replace(id=known.id)
        rows = chunk.rows
        if read.source is Source.PROMPT_LOG:
            transcript = _with_logged_prompt(known, read)
            rows = [row.on_line(transcript.last_line) for row in rows]
        else:
            rows = self._without_replays(known.id, rows, is_last=is_last)

        withdrawn = set(transcript.withdrawn) - set(known.withdrawn)
        if withdrawn:
            self._withdraw(known, withdrawn)
        if self.is_excluded(transcript):
            self.exclude(transcript._replace(rows=known.rows, title=known.title))
            return True

        self._add_rows(known.id, rows, withdrawn)
        branches = [(known.id, name) for name in chunk.branches]
        self._db.executemany("INSERT OR IGNORE INTO branches VALUES (?, ?)", branches)
        self._store(transcript, known.title)
        return False

    def is_excluded(self, transcript: Transcript) -> bool:
        """Tell whether a transcript is forgotten or ignored, or has moved to where it is."""
        if self._policy.excludes(transcript):
            return True
        if transcript.source is not Source.ARCHIVE or not self._policy.rules.ignore:
            return False
        named = TranscriptReader(self._db).named(transcript.name, include_hidden=True)
        live = [copy for copy in named if copy.source is Source.TRANSCRIPT]
        return bool(live) and all(map(self._policy.excludes, live))

    def _stored(self, file: int, read: Transcript) -> Transcript:
        """Return what is stored of a transcript so far. One that is new gets its row here."""
        sql = "SELECT id FROM transcripts WHERE file = ?"
        parameters: tuple[object, ...] = (file,)
        # A log holds many sessions, and a folder of the archive may hold two names of one.
        if read.source is Source.PROMPT_LOG:
            sql += " AND session = ?"
            parameters += (read.session,)
        elif read.source is Source.ARCHIVE:
            sql += " AND name = ?"
            parameters += (read.name,)
        found = self._db.execute(sql, parameters).fetchone()
        if found:
            return TranscriptReader(self._db)[found[0]]
        id = self._new_id(read.first)
        self._db.execute("INSERT INTO transcripts(id, file) VALUES (?, ?)", (id, file))
        return read._replace(id=id, title="", withdrawn=(), last_line=0, rows=0)

    def _new_id(self, time: int) -> int:
        """Return an id of the day on which a session began. A full day borrows from the next."""
        day = rowids.day_of(time)
        while True:
            row = self._db.execute("SELECT owners FROM days WHERE day = ?", (day,)).fetchone()
            taken: int = row[0] if row else 0
            if taken < rowids.OWNERS_A_DAY:
                self._db.execute("INSERT OR REPLACE INTO days VALUES (?, ?)", (day, taken + 1))
                return day * rowids.OWNERS_A_DAY + taken
            day += 1

    def _without_replays(self, owner: int, rows: list[Row], *, is_last: bool) -> list[Row]:
        """Return the rows that the transcript has not had before."""
        seen = self._digests.pop(owner, None)
        if seen is None:
            stored = self._db.execute("SELECT digests FROM seen WHERE owner = ?", (owner,))
            seen = set(array("q", b"".join(blob for (blob,) in stored)))
        new = []
        for row in rows:
            if row.digest not in seen:
                seen.add(row.digest)
                new.append(row)
        if new:
            digests = array("q", [row.digest for row in new])
            self._db.execute("INSERT INTO seen VALUES (?, ?)", (owner, digests.tobytes()))
        if not is_last:
            self._digests[owner] = seen
        return new

    def _add_rows(self, owner: int, rows: list[Row], withdrawn: set[int]) -> None:
        """Store rows at a transcript's next positions, but for the withdrawn ones.

        Those still use up their positions, as they do if they are withdrawn later. Otherwise a
        passage would have other neighbours, and so another score, after a rebuild.
        """
        sql = "SELECT positions FROM transcripts WHERE id = ?"
        (position,) = self._db.execute(sql, (owner,)).fetchone()
        rows = rows[: rowids.MAX_POSITION - position]
        stored = 0
        runs = groupby(rows, key=lambda row: row.line in withdrawn and row.is_provisional)
        for is_withdrawn, group in runs:
            run = list(group)
            if not is_withdrawn:
                self.rows.add(owner, position, run)
                stored += len(run)
            position += len(run)
        sql = "UPDATE transcripts SET rows = rows + ?, positions = ? WHERE id = ?"
        self._db.execute(sql, (stored, position, owner))

    def _withdraw(self, known: Transcript, lines: set[int]) -> None:
        """Remove the stored provisional passages on these lines."""
        if min(lines) > known.last_line:
            return
        self.rows.flush()
        later = list(Snapshot(self._db).rows_from(known, min(lines)))
        for passage in later:
            if passage.line in lines and passage.key == passage.link:
                self.rows.remove(passage.id, passage.id)
                self._db.execute("UPDATE transcripts SET rows = rows - 1 WHERE id = ?", (known.id,))

    def _store(self, transcript: Transcript, old_title: str) -> None:
        """Store a transcript's facts. Its title is also a row to be searched, at position 0."""
        owner = transcript.id
        title = transcript.title
        update(self._db, "transcripts", owner, **schema.transcript_columns(transcript))
        if title == old_title:
            return
        if old_title:
            self.rows.remove(rowids.first_id(owner), rowids.first_id(owner, 1) - 1)
        if title:
            passage = Passage(0, Form.TITLE, title, key=key("label", title))
            self.rows.add(owner, 0, [pack_passage(passage)])
        else:
            change_state(self._db, scrub="due")  # Only a rule takes a title away.

    def exclude(self, transcript: Transcript) -> None:
        """Remove all text of a stored transcript, and keep only where it ran."""
        if transcript.rows or transcript.title:
            change_state(self._db, scrub="due")
            self._empty(transcript.id)
        self._store(transcript._replace(branch="", title="", hidden=0), old_title="")

    def _empty(self, owner: int) -> None:
        """Delete a transcript's passages, title and branches, but keep its row."""
        self.rows.remove(*rowids.id_range(owner))
        update(self._db, "transcripts", owner, rows=0, title="")
        self._db.execute("DELETE FROM branches WHERE owner = ?", (owner,))

    def drop(self, owner: int) -> None:
        """Delete a transcript with all its rows."""
        self._empty(owner)
        self._digests.pop(owner, None)
        vectors.forget_progress(self._db, "history", owner)
        self._db.execute("DELETE FROM seen WHERE owner = ?", (owner,))
        self._db.execute("DELETE FROM transcripts WHERE id = ?", (owner,))

    # What depends on which other copies of a session there are

    def hide_subagents_with_parents(self) -> list[int]:
        """Hide a hidden session's subagents, whatever their age.

        Return the files of those whose session shows again, which must be read anew.
        """
        shown = "t.source = 'archive' AND t.parent != '' AND t.rows"
        sql = f"SELECT id, file FROM transcripts t WHERE {shown} AND {_PARENT_IS_HIDDEN}"
        for owner, file in self._db.execute(sql).fetchall():
            self._empty(owner)
            update(self._db, "transcripts", owner, hidden_with_parent=True)
            # With no offset, nothing of it counts as indexed.
            update(self._db, "files", file, withheld=True, offset=0)
        sql = (
            f"SELECT file FROM transcripts t WHERE hidden_with_parent AND NOT ({_PARENT_IS_HIDDEN})"
        )
        return [file for (file,) in self._db.execute(sql)]

    def name_logged_prompts(self) -> None:
        """Give a session's logged prompts a name of their own if they go on after its last copy.

        Under the session's own name they would not be shown.
        """
        last_of_copies = (
            "SELECT max(CASE WHEN o.source = 'archive' AND NOT o.hidden"
            " THEN o.last ELSE 1 << 60 END) FROM transcripts o"
            " WHERE o.name = t.session AND o.source != t.source AND (o.rows OR o.hidden)"
        )
        sql = (
            f"SELECT id, name, session, last - {_LOGGING_DELAY_MS} > ({last_of_copies})"
            " FROM transcripts t WHERE source = 'prompt_log'"
        )
        for id, name, session, goes_on in self._db.execute(sql).fetchall():
            wanted = hashed_name(session) if goes_on else session
            if wanted != name:
                update(self._db, "transcripts", id, name=wanted)


def _with_logged_prompt(known: Transcript, read: Transcript) -> Transcript:
    """Add one record of a log to its session. The first tells where the session began."""
    times = [time for time in (known.first, known.last, read.first) if time]
    return known._replace(
        modified=read.modified,
        first=min(times, default=0),
        last=max(times, default=0),
        last_line=max(known.last_line + read.last_line, 1),
        lost_a_prompt=known.lost_a_prompt or read.lost_a_prompt,
    )
