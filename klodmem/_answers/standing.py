"""Where a session stands: what someone who takes it over must know first."""

import re
from enum import StrEnum, auto
from itertools import takewhile
from typing import NamedTuple

from klodmem._answers.reasons import ASKING, is_request, only_steers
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

_SUBSTANTIAL = 40  # characters
# A word on the way to the next call
_LEADS_ON = re.compile(
    r"""(?x) Let[ ]me[ ](?!know) | (?:Now|Next,?)[ ](?:let|I['’]ll) | (?::|…|\.\.\.)\Z
    | \A I(?:['’]ll|[ ]will|['’]m[ ]going[ ]to)[ ] [^.!]*\.?\Z | \A [A-Z]\w+ing[ ](?:the|it|on)[^.!]*[ ]now\.?\Z"""
)


class State(StrEnum):
    """Of the last request. None of these is "done", which only the words of an answer can tell."""

    ANSWERED = auto()
    WAITING = auto()  # the answer ends with a question to the user
    OPEN = auto()
    INTERRUPTED = auto()
    UNKNOWN = auto()  # only the prompts are left


class Standing(NamedTuple):
    """Scripts get these fields as JSON. A text is empty where there is no such thing."""

    state: State
    request: str
    request_ref: str
    follow_up: (
        str  # the last thing typed after it, such as "yes" or a remark while the agent was busy
    )
    follow_up_ref: str
    last_call: str  # of a request that was not answered
    last_call_ref: str
    failed_run: str  # the last command of that request, if it failed
    failed_run_ref: str
    uncommitted: tuple[str, ...]  # the files changed since the session's last commit
    branch: str
    open_pull_requests: tuple[str, ...]  # the URLs of those that it did not merge or close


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
    if last.form is not Form.REPLY or _leads_on(last.text):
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


def _leads_on(reply: str) -> bool:
    return len(reply) <= 300 and _LEADS_ON.search(reply.strip()) is not None


def is_substantial(reply: Passage) -> bool:
    return len(reply.text) >= _SUBSTANTIAL and not _leads_on(reply.text)
