"""Find a session's last request, and tell what has become of it."""

from collections.abc import Iterable, Iterator
from itertools import dropwhile
from typing import NamedTuple

from klodmem._answers.conversation import (
    REQUEST_FORMS,
    is_announcement,
    is_request,
    is_substantial,
    only_announces,
    only_steers,
)
from klodmem._answers.session_types import RequestState
from klodmem._index.snapshot import Snapshot
from klodmem._model import CALLS, TURN_OPENERS, Form, Message, Period, Source, Transcript, Turn


class LastTurn(NamedTuple):
    """The last request, with what followed it. A "yes" or "thanks" is part of the one before."""

    state: RequestState
    request: Message | None
    follow_up: Message | None  # the last thing typed after the request
    last_words: Message | None  # of the agent
    last_call: Message | None
    branch: str


def last_turn(
    snapshot: Snapshot, transcript: Transcript, end: int, period: Period
) -> LastTurn | None:
    """Return the last turn as it stood at the end of a period, and before the id `end`."""

    def latest(forms: Iterable[Form], since: Message | None = None) -> Iterator[Message]:
        """Yield the messages that count, from the end back to another message."""
        for message in snapshot.messages_before(end, forms):
            if since and message.id < since.id:
                return
            if message.time <= period.last and not transcript.was_rewound(message.line):
                yield message

    request, follow_ups = _last_request(latest(REQUEST_FORMS))
    last_call = next(latest(CALLS, since=request), None)
    last_reply = next(latest([Form.REPLY], since=request), None)
    follow_up = follow_ups[-1] if follow_ups else None
    events = filter(None, [request, follow_up, last_call, last_reply])
    last_event = max(events, key=lambda message: message.id, default=None)
    if last_event is None:
        return None
    is_at_present = period.last >= transcript.last and not next(snapshot.after(end), None)
    state = _state(transcript, last_event, is_at_present=is_at_present)
    spoken = (Form.REPLY, Form.RECAP)
    if state in (RequestState.ANSWERED, RequestState.WAITING):
        last_words = _answer(latest(spoken, since=last_call or request), follow_ups, last_call)
    else:
        last_words = _last_said(latest([*spoken, *CALLS], since=request))
    branch = last_event.branch
    if last_words and last_words.id > last_event.id:  # a recap, written later
        branch = last_words.branch
    return LastTurn(state, request, follow_up, last_words, last_call, branch)


def _last_request(latest_prompts: Iterator[Message]) -> tuple[Message | None, list[Message]]:
    """Return the last request that set a task, and those after it in their order.

    If no request set a task, the session's first stands in for it.
    """
    requests: list[Message] = []
    for prompt in filter(is_request, latest_prompts):
        requests.insert(0, prompt)
        if prompt.form in TURN_OPENERS and not only_steers(prompt.text):
            break
    if not requests:
        return None, []
    return requests[0], requests[1:]


def _state(transcript: Transcript, last_event: Message, *, is_at_present: bool) -> RequestState:
    """Return how the last request stands. What intake noted of the turn holds only at present."""
    if transcript.source is Source.PROMPT_LOG:
        return RequestState.UNKNOWN
    if is_at_present and transcript.turn is Turn.INTERRUPTED:
        return RequestState.INTERRUPTED
    if is_at_present and transcript.turn is not Turn.ANSWERED:
        return RequestState.OPEN
    if last_event.form is not Form.REPLY or is_announcement(last_event):
        return RequestState.OPEN
    ends_with_question = last_event.text.rstrip("*_ \n").endswith("?")
    return RequestState.WAITING if ends_with_question else RequestState.ANSWERED


def _last_said(latest_messages: Iterator[Message]) -> Message | None:
    """Return the last reply of an unfinished turn, given its replies and calls from the end.

    One that only announces the next step gives way to a reply straight before it. With a call in
    between it does not, since what was said before a call may be out of date.
    """
    from_last_reply = dropwhile(lambda message: message.form in CALLS, latest_messages)
    last = next(from_last_reply, None)
    if last is None or not only_announces(last):
        return last
    previous = next(from_last_reply, None)
    return previous if previous and previous.form not in CALLS else last


def _answer(
    latest_replies: Iterator[Message], follow_ups: list[Message], last_call: Message | None
) -> Message | None:
    """Return the last reply, unless it is a mere "You're welcome" after the real answer."""
    # These led to no call, so the work was over before the first of them.
    pleasantries = [
        prompt
        for prompt in follow_ups
        if prompt.form in TURN_OPENERS and (last_call is None or prompt.id > last_call.id)
    ]
    last_reply = None
    for reply in latest_replies:
        if not pleasantries or reply.id < pleasantries[0].id or is_substantial(reply):
            return reply
        last_reply = last_reply or reply
    return last_reply
