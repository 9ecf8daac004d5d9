"""Rows into hits, and transcripts into sessions with a title."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from klodmem._files import printable
from klodmem._index import rowids
from klodmem._index.notes import Note, is_card
from klodmem._index.snapshot import Row, Snapshot, Transcript
from klodmem._records import CALLS, PROMPTS, Form
from klodmem._search.projects import Project, Projects
from klodmem._search.query.matcher import Matcher
from klodmem._search.rank.matches import Match
from klodmem._search.read.refs import handle_of
from klodmem._search.read.snippets import Snippet, snippet, unbold
from klodmem._search.results import HistoryHit, MemoryHit, Message, Overview, Session
from klodmem._search.scope import AskingTurn
from klodmem._text.clean import one_line

_SPOKEN = PROMPTS | {Form.REPLY}
# With its ref and its session's heading, a history hit must average under 350 characters; a note under 500.
_HISTORY_WIDTH = 190
_BRIEF_WIDTH = 110
_NOTE_WIDTH = 190


class Describer:
    def __init__(self, snapshot: Snapshot, projects: Projects, asking: AskingTurn) -> None:
        self.snapshot = snapshot
        self.projects = projects
        self.asking = asking
        self._turn = asking.turn
        self._sessions: dict[int, Session] = {}

    def session(self, transcript: Transcript) -> Session:
        if transcript.id not in self._sessions:
            snapshot, parent = self.snapshot, None
            if transcript.is_subagent:
                parents = [t for t in snapshot.named(transcript.session) if t.name == transcript.session]
                parent = min(parents, key=lambda t: t.precedence, default=None)
            self._sessions[transcript.id] = Session(
                handle=handle_of(snapshot, transcript.name),
                transcript=transcript,
                project=self.projects.of(transcript.slug, transcript.cwd),
                title=self._title(parent or transcript),
                parent=handle_of(snapshot, transcript.session) if transcript.is_subagent else "",
            )
        return self._sessions[transcript.id]

    def _title(self, transcript: Transcript) -> str:
        """A session without a title goes by its first words, unless those are the question being asked."""
        end = self._turn.get(transcript.id)
        if transcript.title and end != rowids.first_id(transcript.id):
            return transcript.title
        for forms in (PROMPTS, _SPOKEN):
            for row in islice(self.snapshot.walk(transcript.id, 0, forward=True, forms=forms), 1):
                if end is None or row.id < end:
                    return one_line(row.entry.text, 80)
        return "(untitled)"

    def message(self, row: Row, width: int) -> Message:
        transcript, entry = self.snapshot.transcript(rowids.owner_of(row.id)), row.entry
        text = unbold(entry.text[: 20 * width])
        if entry.file and transcript.cwd:  # the path alone would fill the line
            text = text.replace(transcript.cwd + "/", "", 1)
        return Message(f"{self.session(transcript).handle}:{entry.line}", entry.form, entry.time, one_line(text, width))

    def _nearest(self, start: int, forms: Iterable[Form], *, forward: bool) -> Row | None:
        end = self._turn.get(rowids.owner_of(start))
        start = start if forward or end is None else min(start, end)
        for row in self.snapshot.walk(
            rowids.owner_of(start if forward else start - 1), start, forward=forward, forms=forms
        ):
            if end is not None and row.id >= end:
                return None
            if not row.entry.part:
                return row
        return None

    def overview(self, transcript: Transcript, best: HistoryHit | None = None) -> Overview:
        snapshot = self.snapshot
        tally = snapshot.tally(transcript.id)
        helpers = [t for t in snapshot.in_session(transcript.name) if t.is_subagent and t.origin == transcript.origin]
        edits = Counter(path for t in (transcript, *helpers) for path in snapshot.changed_files(t.id))
        ending = self._nearest(rowids.id_range(transcript.id)[1], (Form.REPLY,), forward=False)
        return Overview(
            session=self.session(transcript),
            prompts=sum(tally.get(form, 0) for form in PROMPTS),
            messages=sum(tally.values()),
            errors=tally.get(Form.ERROR, 0),
            changed=tuple(sorted(edits, key=lambda path: (-edits[path], path))),
            ending=self.message(ending, 400) if ending else None,
            best=best,
        )

    def history_hit(self, match: Match, matcher: Matcher, weights: list[float], fit: float, why: str) -> HistoryHit:
        """`why` is "error" to add what came next, "file" to add the request behind a call, or empty."""
        (row,) = self.snapshot.rows([match.id])
        session = self.session(self.snapshot.transcript(rowids.owner_of(row.id)))
        follow_up: list[Row | None] = []
        if why == "error":
            said, done = (self._nearest(row.id + 1, forms, forward=True) for forms in (_SPOKEN, CALLS))
            # Words that come only after the next call are about that call, unless they come soon.
            follow_up = [said if not (said and done) or said.id - done.id < 4 * rowids.STEP else None, done]
        elif why == "file" and row.entry.form in CALLS:
            follow_up = [self._nearest(row.id, PROMPTS, forward=False)]
        rows = sorted(row for row in follow_up if row)
        return HistoryHit(
            ref=f"{session.handle}:{row.entry.line}",
            session=session,
            line=row.entry.line,
            form=row.entry.form,
            time=row.entry.time,
            snippet=snippet(row.entry.text, matcher, weights, _BRIEF_WIDTH if rows else _HISTORY_WIDTH),
            fit=fit,
            similar=len(match.similar),
            by_meaning=match.by_meaning,
            follow_up=tuple(self.message(other, 160) for other in rows),
        )

    def project_of(self, note: Note) -> Project | None:
        return self.projects.of(note.slug) if note.slug else None

    def memory_hit(self, match: Match, matcher: Matcher, weights: list[float], fit: float) -> MemoryHit:
        (note,) = self.snapshot.notes.with_ids([rowids.owner_of(match.id)])
        section = self.snapshot.notes.sections([match.id])[match.id]
        shown = snippet(section.text, matcher, weights, _NOTE_WIDTH)
        if not shown.marks and not match.by_meaning:  # it matched by its name or by a heading above it
            shown = snippet(f"{section.heading}: {section.text}".rstrip(": "), matcher, weights, _NOTE_WIDTH)
        heading = "" if is_card(match.id) else section.heading
        ref = f"{printable(note.path)}:{section.line}"
        return MemoryHit(
            ref,
            note,
            self.project_of(note),
            section.line,
            heading,
            shown,
            fit,
            len(match.similar),
            match.by_meaning,
        )

    def listed_note(self, note: Note) -> MemoryHit:
        sections = list(self.snapshot.notes.sections_of(note.id, 2).values())
        start = Snippet(one_line(sections[-1].text, _NOTE_WIDTH))
        return MemoryHit(f"{printable(note.path)}:1", note, self.project_of(note), 1, "", start, 1.0)
