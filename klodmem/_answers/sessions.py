"""Naming a session, and telling at a glance what was done in it."""

from klodmem._answers.outcomes import Work
from klodmem._answers.results import HistoryHit, Made, Overview, ShownMessage
from klodmem._answers.session_types import HandOver, OpenWork
from klodmem._answers.standing import LastTurn, last_turn
from klodmem._answers.view import View
from klodmem._model import ALWAYS, PROMPTS, Form, Passage, Period, Transcript
from klodmem._search.changes import whole_text
from klodmem._search.snippets import unbold
from klodmem._text.clean import one_line, visible

_START, _END = 240, 160  # characters of a session's last answer


def overview_of(
    view: View, transcript: Transcript, period: Period = ALWAYS, best: HistoryHit | None = None
) -> Overview:
    snapshot = view.snapshot
    team = snapshot.transcripts.with_subagents(transcript)
    tally = snapshot.summaries.tally(transcript.id, period)
    work = Work(snapshot, team, period)
    made = [Made(view.ref(outcome.row, outcome.line), outcome) for outcome in work.outcomes]
    turn = last_turn(snapshot, transcript, view.asking.end_of(transcript.id), period)
    whole = Period(transcript.first, transcript.last)
    return Overview(
        session=view.session(transcript),
        active=whole
        if period == ALWAYS or not tally
        else snapshot.summaries.active(transcript.id, period),
        prompts=sum(tally[form] for form in PROMPTS),
        messages=tally.total(),
        errors=tally[Form.ERROR],
        changed=work.changed(),
        ending=_both_ends(view, turn.ending) if turn and turn.ending else None,
        commits=tuple(each for each in made if not each.outcome.url),
        pulls=tuple(each for each in made if each.outcome.url),
        best=best,
        standing=_hand_over(view, turn, work) if turn else None,
    )


def _both_ends(view: View, reply: Passage) -> ShownMessage:
    """An answer starts with its result, and ends with what is left to do."""
    text = " ".join(visible(unbold(whole_text(view.snapshot, reply))).split())
    if len(text) > _START + _END:
        text = f"{one_line(text, _START)} {text[-_END:].split(' ', 1)[-1]}"
    return view.message(reply, _START)._replace(text=text)


def _hand_over(view: View, turn: LastTurn, work: Work) -> HandOver:
    def quoted(row: Passage | None, width: int) -> tuple[str, str]:
        message = view.message(row, width) if row else None
        return (message.text, message.ref) if message else ("", "")

    return HandOver(
        turn.state,
        *quoted(turn.request, 240),
        *quoted(turn.follow_up, 160),
        *quoted(turn.last_call, 100),
        *quoted(turn.failed_run, 100),
        uncommitted=work.uncommitted(),
        branch=turn.branch,
        open_pull_requests=tuple(pull.url for pull in work.open_pulls()),
    )


def open_work(view: View, transcript: Transcript) -> OpenWork:
    """Return a session's open request, branch and open pull requests."""
    snapshot = view.snapshot
    turn = last_turn(snapshot, transcript, view.asking.end_of(transcript.id), ALWAYS)
    pulls = Work(snapshot, snapshot.transcripts.with_subagents(transcript), ALWAYS).open_pulls()
    if turn is None:
        return OpenWork("", "", transcript.branch, pulls)
    if turn.request is None or not turn.state.is_unfinished:
        return OpenWork("", "", turn.branch, pulls)
    request = view.message(turn.request, 240)
    return OpenWork(request.text, request.ref, turn.branch, pulls)
