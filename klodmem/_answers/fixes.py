"""What finally worked after a failure: the later run of that command that went well, and what came just before."""

import re
from itertools import islice, takewhile
from typing import NamedTuple

from klodmem._agents.calls import DESCRIBED, SHELLS
from klodmem._index import rowids
from klodmem._index.snapshot import FAILURES, Row, Snapshot
from klodmem._model import CALLS, Form
from klodmem._text.failures import causes, gists

_CALLS_AHEAD = 150
_RETRIES = 3  # calls within which a similar command counts as the same one, corrected
_SEPARATOR = re.compile(r"&&|\|\||[;\n]")
_DRESSING = re.compile(r"\s\|\s?\w.*|\s[12&]?>+\s?\S+|\A(?:time|timeout \S+)\s")
_LOOKING = re.compile(
    r"(?:cd|ls|cat|echo|pwd|grep|rg|find|head|tail|wc|which|sleep|true|sed -n|git (?:status|diff|log|show))\b"
)
_STILL_FAILING = re.compile(
    r"(?m)\bFAIL|\b[1-9]\d* (?:failed|errors?|issues?)\b|^(?:error|fatal|panic|Traceback)\b|\bERROR\b"
)


class Attempt(NamedTuple):
    """What was done between one run of a command and the next."""

    calls: list[Row]
    run: Row
    result: Row | None


class Fix(NamedTuple):
    failure: Row
    attempts: list[Attempt]  # the last is the one that worked
    is_corrected: bool  # whether the command itself was changed

    @property
    def worked(self) -> Row:
        return self.attempts[-1].run


def command_of(call: Row) -> str:
    text = call.entry.text.removeprefix(call.entry.tool).strip()
    return text.rpartition(DESCRIBED)[0] or text


def _steps(command: str) -> list[str]:
    """The parts of a command line that do something, without what only trims or redirects their output."""
    parts = [" ".join(_DRESSING.sub("", part.strip()).split()) for part in _SEPARATOR.split(command[:2000])]
    return [part for part in parts if part and not _LOOKING.match(part)] or [part for part in parts if part][-1:]


def _is_rerun(failed: Row, later: Row) -> bool:
    if later.entry.tool != failed.entry.tool:
        return False
    if failed.entry.tool not in SHELLS:
        return later.entry.file == failed.entry.file if failed.entry.file else later.entry.text == failed.entry.text
    steps, again = _steps(command_of(failed)), _steps(command_of(later))
    return bool(steps) and steps[-1] in again and (set(steps) <= set(again) or set(again) <= set(steps))


def _is_correction(failed: Row, later: Row) -> bool:
    if failed.entry.tool not in SHELLS or later.entry.tool not in SHELLS:
        return False
    before, after = ({*re.findall(r"[^\s'\"=]+", " ".join(_steps(command_of(row))))} for row in (failed, later))
    return len(before & after) >= 0.6 * max(len(before), len(after), 1)


def _went_well(result: Row | None, known: set[str]) -> bool:
    """A pipe into `tail` hides an exit status, so the output has a say too."""
    if result is None or result.entry.form in FAILURES:
        return False
    is_shell = result.entry.tool in SHELLS
    return not (is_shell and (_STILL_FAILING.search(result.entry.text) or known & gists(result.entry.text)))


def find_fix(snapshot: Snapshot, failure: Row, end: int) -> Fix | None:
    """Within the same transcript, and before the id `end`."""
    if (failed := snapshot.partner_row(failure)) is None:
        return None
    known = set(causes(failure.entry.text))
    attempts: list[Attempt] = []
    between: list[Row] = []
    for call in takewhile(lambda row: row.id < end, islice(snapshot.after(failure.id + 1, CALLS), _CALLS_AHEAD)):
        is_rerun = _is_rerun(failed, call)
        if not (is_rerun or (len(between) < _RETRIES and _is_correction(failed, call))):
            between.append(call)
            continue
        attempts.append(Attempt(between, call, snapshot.partner_row(call)))
        if _went_well(attempts[-1].result, known):
            return Fix(failure, attempts, is_corrected=not is_rerun)
        between = []
    return None


def changes_in(snapshot: Snapshot, attempt: Attempt) -> list[Row]:
    """Its edits and commands, without those that failed or only looked."""
    active = (
        call
        for call in attempt.calls
        if call.entry.form is Form.EDIT
        or (call.entry.tool in SHELLS and not all(map(_LOOKING.match, _steps(command_of(call)))))
    )
    return [call for call in active if rowids.form_of(snapshot.partner(call) or 0) not in FAILURES]


def remarks_between(snapshot: Snapshot, start: int, end: int) -> list[Row]:
    replies = takewhile(lambda row: row.id < end, snapshot.after(start, (Form.REPLY,)))
    return [row for row in replies if not row.entry.part]
