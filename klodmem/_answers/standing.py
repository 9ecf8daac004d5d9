"""Where a session stands: what someone who takes it over must know first."""

from itertools import takewhile
from typing import NamedTuple

from klodmem._answers.conversation import ASKING, is_request, is_substantial, leads_on, only_steers
from klodmem._answers.session_types import State
from klodmem._index.snapshot import Snapshot
from klodmem._model import (
    CALLS,
    COMMANDS,
    TURN_OPENERS,
    Form,
    Passage,
    Period,
    Source,
    Transcript,
    Turn,
)
from klodmem._search.changes import whole_command, whole_text
from klodmem._text import shell


class LastTurn(NamedTuple):
    """The last request, with all that followed it. A "yes" or a "thanks" belongs to the request before it."""

    state: State
    request: Passage | None
    follow_up: Passage | None
    ending: Passage | None
    last_call: Passage | None
    failed_run: Passage | None
    branch: str


def last_turn(
    snapshot: Snapshot, transcript: Transcript, end: int, period: Period
) -> LastTurn | None:
    """As it stood at the end of a period, and before the id `end`."""
    if not (rows := _back_to_request(snapshot, transcript, end, period)):
        return None
    is_whole = period.last >= transcript.last and not next(snapshot.after(end), None)
    state = _state(snapshot, transcript, rows, is_whole=is_whole)
    is_answered = state in (State.ANSWERED, State.WAITING)
    # Of an answer, only the words after the last call count. Earlier ones are about work that then went on.
    said = takewhile(lambda row: row.form not in CALLS, rows) if is_answered else rows
    replies = [row for row in said if row.form in (Form.REPLY, Form.RECAP)]
    requests = [row for row in rows if is_request(row)]
    return LastTurn(
        state=state,
        request=requests[-1] if requests else None,
        follow_up=requests[0] if requests[1:] else None,
        ending=next(filter(is_substantial, replies), replies[0] if is_answered else None),
        last_call=None if is_answered else next((row for row in rows if row.form in CALLS), None),
        failed_run=_failed_run(snapshot, rows),
        branch=rows[0].branch,
    )


def _back_to_request(
    snapshot: Snapshot, transcript: Transcript, end: int, period: Period
) -> list[Passage]:
    """The latest first."""
    rows = []
    for row in snapshot.before(end, ASKING | CALLS | {Form.REPLY, Form.RECAP}):
        if row.part or row.time > period.last or transcript.was_rewound(row.line):
            continue
        if row.form not in ASKING or is_request(row):
            rows.append(row)
        if row.form in TURN_OPENERS and is_request(row) and not only_steers(row.text):
            break
    return rows


def _state(
    snapshot: Snapshot, transcript: Transcript, rows: list[Passage], *, is_whole: bool
) -> State:
    if transcript.source is Source.PROMPT_LOG:
        return State.UNKNOWN
    if is_whole and transcript.turn is not Turn.ANSWERED:
        return State.INTERRUPTED if transcript.turn is Turn.INTERRUPTED else State.OPEN
    last = next((row for row in rows if row.form is not Form.RECAP), rows[0])
    if last.form is not Form.REPLY or leads_on(last.text):
        return State.OPEN
    return (
        State.WAITING
        if whole_text(snapshot, last).rstrip("*_ \n").endswith("?")
        else State.ANSWERED
    )


def _failed_run(snapshot: Snapshot, rows: list[Passage]) -> Passage | None:
    runs = (
        row
        for row in rows
        if row.form in COMMANDS and not shell.only_looks(whole_command(snapshot, row))
    )
    run = next(runs, None)
    result = snapshot.partner(run) if run else None
    return run if result and result.form is Form.ERROR else None
