"""Writing transcripts: numbering their passages, and leaving out what is written again, withdrawn or hidden."""

import sqlite3
from array import array
from collections.abc import Iterable

from klodmem._agents.agent import spread_name
from klodmem._index import rowids, schema, vectors
from klodmem._index.snapshot import Snapshot
from klodmem._index.state import change_state
from klodmem._index.transcripts import TranscriptReader
from klodmem._index.write.rows import Rows, RowWriter, update
from klodmem._intake.steps import Chunk
from klodmem._keep.policy import Policy
from klodmem._model import Form, Passage, Source, Transcript
from klodmem._text.keys import key

_LOGGING_DELAY = (
    2000  # milliseconds by which a prompt's time in the log may differ from that in its transcript
)


class HistoryWriter:
    def __init__(self, db: sqlite3.Connection, policy: Policy) -> None:
        self._db, self._policy = db, policy
        self.rows = RowWriter(db, "history")
        self._seen: dict[int, set[int]] = {}  # for the transcripts that are being read

    def add(self, file: int, told: Transcript, chunk: Chunk, *, is_last: bool) -> bool:
        """Says whether the transcript is hidden."""
        known = self._known(file, told)
        transcript = self._policy.ties.placed(_merged(known, told))
        self._policy.ties.learn(transcript, chunk.plans)
        rows = self._numbered(transcript, chunk)
        if is_last:
            self._seen.pop(known.id, None)
        if transcript.source is Source.TRANSCRIPT:
            self.mark_unarchived(known.id, known.lines + 1)
        if withdrawn := set(transcript.withdrawn) - set(known.withdrawn):
            self._withdraw(known, withdrawn)
            rows = {
                id: row
                for id, row in rows.items()
                if row.line not in withdrawn or row.key != row.link
            }
        if self.is_hidden(transcript):
            self.hide(transcript._replace(title=known.title, rows=known.rows))
            return True
        self.rows.add(rows)
        self._db.execute(
            "UPDATE transcripts SET rows = rows + ? WHERE id = ?", (len(rows), known.id)
        )
        branches = {row.branch for row in rows.values()} - {""}
        self._db.executemany(
            "INSERT OR IGNORE INTO branches VALUES (?, ?)", [(known.id, name) for name in branches]
        )
        self.store(transcript, known.title)
        return False

    def _known(self, file: int, told: Transcript) -> Transcript:
        """What is stored of it so far. A log of prompts is the one kind of file that holds several."""
        sql = "SELECT id FROM transcripts WHERE file = ?"
        if told.source is Source.PROMPT_LOG:
            found = self._db.execute(f"{sql} AND session = ?", (file, told.session)).fetchone()
        else:
            found = self._db.execute(sql, (file,)).fetchone()
        if found:
            return TranscriptReader(self._db)[found[0]]
        known = told._replace(
            id=self._new_owner(told.first), title="", withdrawn=(), lines=0, rows=0
        )
        self._db.execute("INSERT INTO transcripts(id, file) VALUES (?, ?)", (known.id, file))
        return known

    def _new_owner(self, time: int) -> int:
        """No id is given twice. A day that has none left borrows from the next."""
        day = rowids.day_of(time)
        while True:
            (taken,) = self._db.execute(
                "SELECT owners FROM days WHERE day = ?", (day,)
            ).fetchone() or (0,)
            if taken < rowids.OWNERS_A_DAY:
                self._db.execute("INSERT OR REPLACE INTO days VALUES (?, ?)", (day, taken + 1))
                return int(day * rowids.OWNERS_A_DAY + taken)
            day += 1

    def _numbered(self, transcript: Transcript, chunk: Chunk) -> Rows:
        owner, rows = transcript.id, chunk.passages
        if transcript.source is Source.TRANSCRIPT:
            places = self._new_places(owner, chunk.digests)
        else:
            places = list(range(len(chunk.digests)))
        if transcript.source is Source.PROMPT_LOG:
            rows = [row._replace(line=transcript.lines) for row in rows]
        (start,) = self._db.execute(
            "SELECT positions FROM transcripts WHERE id = ?", (owner,)
        ).fetchone()
        positions = dict(zip(places, range(start, rowids.MAX_POSITION), strict=False))
        update(self._db, "transcripts", owner, positions=start + len(positions))
        return {
            rowids.first_id(owner, positions[row.place]) + row.traits: row
            for row in rows
            if row.place in positions
        }

    def _new_places(self, owner: int, digests: Iterable[int]) -> list[int]:
        """Those of a chunk's passages that the transcript has not had before."""
        if owner not in self._seen:
            stored = self._db.execute("SELECT digests FROM seen WHERE owner = ?", (owner,))
            self._seen[owner] = set(array("q", b"".join(blob for (blob,) in stored)))
        seen, places, new = self._seen[owner], [], array("q")
        for place, digest in enumerate(digests):
            if digest not in seen:
                seen.add(digest)
                new.append(digest)
                places.append(place)
        if new:
            self._db.execute("INSERT INTO seen VALUES (?, ?)", (owner, new.tobytes()))
        return places

    def _withdraw(self, known: Transcript, lines: set[int]) -> None:
        if min(lines) <= known.lines:
            self.rows.flush()
            later = Snapshot(self._db).rows_from(known, min(lines))
            self.remove(
                known.id,
                [passage.id for passage in later if passage.line in lines and passage.is_queued],
            )
            self.mark_unarchived(known.id, min(lines))

    def mark_unarchived(self, owner: int, line: int) -> None:
        sql = "UPDATE transcripts SET unarchived = min(coalesce(unarchived, ?1), ?1) WHERE id = ?2"
        self._db.execute(sql, (line, owner))

    def store(self, transcript: Transcript, old_title: str) -> None:
        """Its title is also a row to be searched."""
        owner, title = transcript.id, transcript.title
        update(self._db, "transcripts", owner, **schema.transcript_columns(transcript))
        if title == old_title:
            return
        if old_title:
            self.rows.remove(rowids.first_id(owner), rowids.first_id(owner, 1) - 1)
        if title:
            row = schema.pack(Passage(0, Form.TITLE, title, key=key("label", title)))
            self.rows.add({rowids.first_id(owner) + row.traits: row})
        else:
            change_state(self._db, scrub="due")

    def is_hidden(self, transcript: Transcript) -> bool:
        """A session that has moved into an ignored project takes its archived copy with it."""
        copies = [transcript]
        if transcript.source is Source.ARCHIVE and self._policy.rules.ignore:
            named = TranscriptReader(self._db).named(transcript.name, include_hidden=True)
            copies = [
                t for t in named if t.source is Source.TRANSCRIPT and t.origin == transcript.origin
            ] or copies
        return self._policy.hides_transcript(transcript) or all(
            map(self._policy.hides_transcript, copies)
        )

    def hide(self, transcript: Transcript) -> None:
        if transcript.rows or transcript.title:
            change_state(self._db, scrub="due")
            self._empty(transcript.id)
        self.store(transcript._replace(branch="", title=""), "")

    def remove(self, owner: int, ids: Iterable[int]) -> None:
        gone = sum(self.rows.remove(id, id) for id in ids)
        self._db.execute("UPDATE transcripts SET rows = rows - ? WHERE id = ?", (gone, owner))

    def _empty(self, owner: int) -> None:
        self.rows.remove(*rowids.id_range(owner))
        update(self._db, "transcripts", owner, rows=0)
        self._db.execute("DELETE FROM branches WHERE owner = ?", (owner,))

    def drop(self, owner: int) -> None:
        self._empty(owner)
        self._seen.pop(owner, None)
        vectors.remove_owner(self._db, "history", owner)
        self._db.execute("DELETE FROM seen WHERE owner = ?", (owner,))
        self._db.execute("DELETE FROM transcripts WHERE id = ?", (owner,))

    def name_logged_prompts(self) -> None:
        """Where the log goes on after all that is left of a session, its prompts get a name of their own, and show."""
        for id, name, session, is_ahead in self._db.execute(
            "SELECT id, name, session, last - ? > (SELECT max(iif(source = 'archive', last, 1 << 60))"
            "  FROM transcripts o WHERE o.name = t.session AND o.source != t.source AND o.rows)"
            " FROM transcripts t WHERE source = 'prompt_log'",
            (_LOGGING_DELAY,),
        ).fetchall():
            if (wanted := spread_name(session) if is_ahead else session) != name:
                update(self._db, "transcripts", id, name=wanted)


def _merged(known: Transcript, told: Transcript) -> Transcript:
    """Each record in a log of prompts knows only itself. The first tells where the session began."""
    if told.source is not Source.PROMPT_LOG:
        return told._replace(
            id=known.id, repository=told.repository if told.cwd == known.cwd else ""
        )
    times = [time for time in (known.first, known.last, told.first) if time]
    return known._replace(
        first=min(times, default=0),
        last=max(times, default=0),
        lines=max(known.lines + told.lines, 1),
        lost_a_prompt=known.lost_a_prompt or told.lost_a_prompt,
    )
