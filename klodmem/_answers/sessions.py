"""Naming a session, and telling at a glance what was done in it."""

from klodmem._answers.outcomes import Work
from klodmem._answers.results import HistoryHit, Made, Overview, Session, ShownMessage
from klodmem._answers.standing import LastTurn, Standing, last_turn
from klodmem._answers.titles import title_of
from klodmem._index.snapshot import Snapshot
from klodmem._model import ALWAYS, PROMPTS, Form, Passage, Period, Transcript
from klodmem._search.changes import whole_text
from klodmem._search.projects import Projects
from klodmem._search.refs import handle_of
from klodmem._search.scope import AskingTurn
from klodmem._search.snippets import unbold
from klodmem._text.clean import one_line, visible

_START, _END = 240, 160  # characters of a session's last answer


class View:
    """One snapshot, as one caller sees it."""

    def __init__(self, snapshot: Snapshot, folder: str, asking: AskingTurn) -> None:
        self.snapshot, self.asking = snapshot, asking
        self.projects = Projects(snapshot.transcripts.workspaces(), folder)
        self._sessions: dict[int, Session] = {}
        self._handles: dict[str, str] = {}

    def handle(self, name: str) -> str:
        if name not in self._handles:
            self._handles[name] = handle_of(self.snapshot, name)
        return self._handles[name]

    def ref(self, id: int, line: int) -> str:
        return f"{self.handle(self.snapshot.transcripts.holding(id).name)}:{line}"

    def session(self, transcript: Transcript) -> Session:
        if transcript.id not in self._sessions:
            main = (
                self.snapshot.transcripts.family_of(transcript)[0]
                if transcript.parent
                else transcript
            )
            named = transcript if main.parent else main
            self._sessions[transcript.id] = Session(
                handle=self.handle(transcript.name),
                transcript=transcript,
                project=self.projects.of(transcript.workspace),
                title=title_of(self.snapshot, named, self.asking.end_of(named.id)),
                parent=self.handle(transcript.parent) if transcript.parent else "",
            )
        return self._sessions[transcript.id]

    def message(self, row: Passage, width: int, relation: str = "") -> ShownMessage:
        transcript = self.snapshot.transcripts[row.owner]
        text = one_line(unbold(gist_of(row, transcript)[: 20 * width]), width)
        ref = self.ref(row.id, row.line)
        return ShownMessage(
            ref, row.form, row.time, text, relation, transcript.was_rewound(row.line)
        )

    def overview(
        self, transcript: Transcript, period: Period = ALWAYS, best: HistoryHit | None = None
    ) -> Overview:
        snapshot = self.snapshot
        team = snapshot.transcripts.with_subagents(transcript)
        tally = snapshot.summaries.tally(transcript.id, period)
        work = Work(snapshot, team, period)
        made = [Made(self.ref(outcome.row, outcome.line), outcome) for outcome in work.outcomes]
        turn = last_turn(snapshot, transcript, self.asking.end_of(transcript.id), period)
        whole = Period(transcript.first, transcript.last)
        return Overview(
            session=self.session(transcript),
            active=whole
            if period == ALWAYS or not tally
            else snapshot.summaries.active(transcript.id, period),
            prompts=sum(tally[form] for form in PROMPTS),
            messages=tally.total(),
            errors=tally[Form.ERROR],
            changed=work.changed(),
            ending=self._both_ends(turn.ending) if turn and turn.ending else None,
            commits=tuple(each for each in made if not each.outcome.url),
            pulls=tuple(each for each in made if each.outcome.url),
            best=best,
            standing=self._standing(turn, work) if turn else None,
        )

    def _both_ends(self, reply: Passage) -> ShownMessage:
        """An answer starts with its result, and ends with what is left to do."""
        text = " ".join(visible(unbold(whole_text(self.snapshot, reply))).split())
        if len(text) > _START + _END:
            text = f"{one_line(text, _START)} {text[-_END:].split(' ', 1)[-1]}"
        return self.message(reply, _START)._replace(text=text)

    def _standing(self, turn: LastTurn, work: Work) -> Standing:
        def quoted(row: Passage | None, width: int) -> tuple[str, str]:
            message = self.message(row, width) if row else None
            return (message.text, message.ref) if message else ("", "")

        return Standing(
            turn.state,
            *quoted(turn.request, 240),
            *quoted(turn.follow_up, 160),
            *quoted(turn.last_call, 100),
            *quoted(turn.failed_run, 100),
            uncommitted=work.uncommitted(),
            branch=turn.branch,
            open_pull_requests=work.open_pulls(),
        )


def gist_of(row: Passage, transcript: Transcript) -> str:
    """A call without its project's folder, which alone would fill a line, and an edit without its unchanged lines."""
    text = row.text
    if row.form is Form.EDIT and ("\n+ " in text or "\n- " in text):
        text = "\n".join(line for line in text.split("\n") if not line.startswith("  "))
    if row.file and transcript.cwd:
        return text.replace(transcript.cwd + "/", "", 1).replace(transcript.cwd + "\\", "", 1)
    return text
