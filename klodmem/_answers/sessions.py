"""Naming a session, and telling at a glance what was done in it."""

from collections import Counter
from itertools import islice

from klodmem._answers import outcomes
from klodmem._answers.results import HistoryHit, Made, Message, Overview, Session
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._model import ALWAYS, PROMPTS, TURN_OPENERS, Form, Passage, Period, Transcript
from klodmem._search.projects import Projects
from klodmem._search.refs import handle_of
from klodmem._search.scope import AskingTurn
from klodmem._search.snippets import unbold
from klodmem._text.clean import one_line

_SUBSTANTIAL = 40  # characters
_REPLIES_BACK = 12


class View:
    """One snapshot, as one caller sees it."""

    def __init__(self, snapshot: Snapshot, folder: str, asking: AskingTurn) -> None:
        self.snapshot, self.asking = snapshot, asking
        self.projects = Projects(snapshot.transcripts.launches(), folder)
        self._sessions: dict[int, Session] = {}
        self._handles: dict[str, str] = {}

    def handle(self, name: str) -> str:
        if name not in self._handles:
            self._handles[name] = handle_of(self.snapshot, name)
        return self._handles[name]

    def ref(self, id: int, line: int) -> str:
        return f"{self.handle(self.snapshot.transcripts[rowids.owner_of(id)].name)}:{line}"

    def session(self, transcript: Transcript) -> Session:
        if transcript.id not in self._sessions:
            main = self.snapshot.transcripts.family_of(transcript)[0] if transcript.parent else transcript
            self._sessions[transcript.id] = Session(
                handle=self.handle(transcript.name),
                transcript=transcript,
                project=self.projects.of(transcript.launch),
                title=self._title(transcript if main.parent else main),
                parent=self.handle(transcript.parent) if transcript.parent else "",
            )
        return self._sessions[transcript.id]

    def _title(self, transcript: Transcript) -> str:
        """A session without a title goes by its first request, unless that is the question being asked."""
        start, end = rowids.first_id(transcript.id), self.asking.end_of(transcript.id)
        if transcript.title and end != start:
            return transcript.title
        for forms in (TURN_OPENERS, PROMPTS | {Form.REPLY}, PROMPTS):
            for row in islice(self.snapshot.after(start, forms), 8):
                if row.id < end and (not row.text.startswith(("!", "/")) or forms is PROMPTS):
                    return one_line(row.text.lstrip("#\n "), 80)
        return "(untitled)"

    def message(self, row: Passage, width: int, relation: str = "") -> Message:
        transcript = self.snapshot.transcripts[row.owner]
        text = one_line(unbold(gist_of(row, transcript)[: 20 * width]), width)
        ref = self.ref(row.id, row.line)
        return Message(ref, row.form, row.time, text, relation, transcript.was_rewound(row.line))

    def overview(self, transcript: Transcript, period: Period = ALWAYS, best: HistoryHit | None = None) -> Overview:
        snapshot = self.snapshot
        owners = self._with_subagents(transcript)
        tally = snapshot.summaries.tally(transcript.id, period)
        edits = Counter(path for owner in owners for path in snapshot.summaries.changed_files(owner, period))
        done = outcomes.distinct([each for owner in owners for each in outcomes.outcomes_in(snapshot, owner, period)])
        made = [Made(self.ref(outcome.row, outcome.line), outcome) for outcome in done]
        ending = self._ending(transcript, period)
        whole = Period(transcript.first, transcript.last)
        return Overview(
            session=self.session(transcript),
            active=whole if period == ALWAYS or not tally else snapshot.summaries.active(transcript.id, period),
            prompts=sum(tally[form] for form in PROMPTS),
            messages=tally.total(),
            errors=tally[Form.ERROR],
            changed=tuple(sorted(edits, key=lambda path: (-edits[path], path))),
            ending=self.message(ending, 400) if ending else None,
            commits=tuple(each for each in made if not each.outcome.url),
            pulls=tuple(each for each in made if each.outcome.url),
            best=best,
        )

    def _with_subagents(self, transcript: Transcript) -> list[int]:
        family = [] if transcript.parent else self.snapshot.transcripts.family_of(transcript)
        return [transcript.id, *(t.id for t in family if t.parent and t.origin == transcript.origin)]

    def _ending(self, transcript: Transcript, period: Period) -> Passage | None:
        replies = (
            row
            for row in self.snapshot.before(self.asking.end_of(transcript.id), (Form.REPLY, Form.RECAP))
            if not (row.part or transcript.was_rewound(row.line)) and row.time <= period.last
        )
        latest = [row for row in islice(replies, _REPLIES_BACK) if row.time >= period.first]
        return next(filter(is_substantial, latest), latest[0] if latest else None)


def is_substantial(reply: Passage) -> bool:
    """Rather than a courtesy, or a word on the way to the next call."""
    text = reply.text
    if len(text) > 300:
        return True
    is_preamble = text.endswith((":", "…", "...")) or any(words in text for words in ("Let me ", "Now let", "Now I'll"))
    return len(text) >= _SUBSTANTIAL and not is_preamble


def gist_of(row: Passage, transcript: Transcript) -> str:
    """A call without its project's folder, which alone would fill a line, and an edit without its unchanged lines."""
    text = row.text
    if row.form is Form.EDIT and ("\n+ " in text or "\n- " in text):
        text = "\n".join(line for line in text.split("\n") if not line.startswith("  "))
    if row.file and transcript.cwd:
        return text.replace(transcript.cwd + "/", "", 1).replace(transcript.cwd + "\\", "", 1)
    return text
