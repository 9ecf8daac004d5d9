"""Sum up a session: what was done in it, and where it stands."""

from klodmem._answers.last_turn import LastTurn, last_turn
from klodmem._answers.outcomes import Work, open_pull_requests, work_of
from klodmem._answers.results import HistoryHit, Made, Overview, ShownMessage
from klodmem._answers.session_types import HandOver, OpenWork, RequestState
from klodmem._answers.view import View
from klodmem._model import ALWAYS, PROMPTS, Form, Message, Period, Transcript
from klodmem._search.snippets import unbold
from klodmem._text.clean import one_line, visible

# How many characters of each message a hand-over quotes
_REQUEST_WIDTH = 240
_FOLLOW_UP_WIDTH = 160
_CALL_WIDTH = 100
_ANSWER_START = 240
_ANSWER_END = 160


def overview_of(
    view: View, transcript: Transcript, period: Period = ALWAYS, best: HistoryHit | None = None
) -> Overview:
    """Return a session at a glance, or its part in a period. `best` is the hit that led to it."""
    snapshot = view.snapshot
    tally = snapshot.summaries.tally(transcript.id, period)
    active = Period(transcript.first, transcript.last)
    if tally and period != ALWAYS and not _lies_within(active, period):
        active = snapshot.summaries.active(transcript.id, period)
    work = work_of(snapshot, transcript, period)
    made = [Made(view.ref(outcome.row, outcome.line), outcome) for outcome in work.outcomes]
    turn = last_turn(snapshot, transcript, view.asking.end_of(transcript.id), period)
    ending = None
    if turn and turn.last_words:
        ending = _start_and_end(view, turn.last_words)
    return Overview(
        session=view.session(transcript),
        active=active,
        prompts=sum(tally[form] for form in PROMPTS),
        messages=tally.total(),
        errors=tally[Form.ERROR],
        changed=work.changed,
        ending=ending,
        commits=tuple(each for each in made if not each.outcome.url),
        pulls=tuple(each for each in made if each.outcome.url),
        best=best,
        standing=_hand_over(view, transcript, turn, work) if turn else None,
    )


def open_work(view: View, transcript: Transcript) -> OpenWork:
    """Return a session's open request, branch and open pull requests, without a whole overview."""
    turn = last_turn(view.snapshot, transcript, view.asking.end_of(transcript.id), ALWAYS)
    is_unfinished = turn is not None and turn.state.is_unfinished
    request = _quote(view, turn.request if turn and is_unfinished else None, _REQUEST_WIDTH)
    return OpenWork(
        request=request.text,
        request_ref=request.ref,
        branch=turn.branch if turn else transcript.branch,
        pull_requests=open_pull_requests(view.snapshot, transcript),
    )


def _lies_within(inner: Period, outer: Period) -> bool:
    """Return whether one period is wholly inside another."""
    return outer.first <= inner.first and inner.last <= outer.last


def _hand_over(view: View, transcript: Transcript, turn: LastTurn, work: Work) -> HandOver:
    """Quote the last turn, and add what is left uncommitted or open."""
    is_answered = turn.state in (RequestState.ANSWERED, RequestState.WAITING)
    request = _quote(view, turn.request, _REQUEST_WIDTH)
    follow_up = _quote(view, turn.follow_up, _FOLLOW_UP_WIDTH)
    last_call = _quote(view, None if is_answered else turn.last_call, _CALL_WIDTH)
    failed_run = _quote(view, _failed_last_run(view, transcript, turn), _CALL_WIDTH)
    return HandOver(
        state=turn.state,
        request=request.text,
        request_ref=request.ref,
        follow_up=follow_up.text,
        follow_up_ref=follow_up.ref,
        last_call=last_call.text,
        last_call_ref=last_call.ref,
        failed_run=failed_run.text,
        failed_run_ref=failed_run.ref,
        uncommitted=work.uncommitted,
        branch=turn.branch,
        open_pull_requests=tuple(pull.url for pull in work.open_pull_requests),
    )


def _failed_last_run(view: View, transcript: Transcript, turn: LastTurn) -> Message | None:
    """Return the last command of a turn that did more than look, if it failed."""
    if turn.last_call is None:
        return None
    snapshot = view.snapshot
    start = turn.request.id if turn.request else 0
    id = snapshot.summaries.last_run(transcript.id, start, turn.last_call.id)
    if id is None:
        return None
    (run,) = snapshot.rows([id])
    result = snapshot.partner(run)
    if result is None or result.form is not Form.ERROR or transcript.was_rewound(run.line):
        return None
    return snapshot.message(run)


def _quote(view: View, message: Message | None, width: int) -> ShownMessage:
    """Return a message on one line. For no message, the text and the ref are empty."""
    if message is None:
        return ShownMessage(ref="", form=Form.NOTICE, time=0, text="")
    return view.message(message, width)


def _start_and_end(view: View, reply: Message) -> ShownMessage:
    """Shorten a long answer to its start, which has the result, and its end, which has the rest."""
    text = " ".join(visible(unbold(reply.text)).split())
    if len(text) > _ANSWER_START + _ANSWER_END:
        end_in_whole_words = text[-_ANSWER_END:].split(" ", 1)[-1]
        text = f"{one_line(text, _ANSWER_START)} {end_in_whole_words}"
    return ShownMessage(view.ref(reply.id, reply.line), reply.form, reply.time, text)
