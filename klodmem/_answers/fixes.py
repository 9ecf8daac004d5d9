"""What finally worked after a failure: the later run of that command that went well, and what came just before."""

import re
from itertools import islice, takewhile
from typing import NamedTuple

from klodmem._index.snapshot import Snapshot
from klodmem._model import CALLS, COMMANDS, DESCRIBED, FAILURES, Form, Passage
from klodmem._text.causes import causes, gists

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

    calls: list[Passage]
    run: Passage
    result: Passage | None


class Fix(NamedTuple):
    failure: Passage
    attempts: list[Attempt]  # the last is the one that worked
    is_corrected: bool  # whether the command itself was changed

    @property
    def worked(self) -> Passage:
        return self.attempts[-1].run


def command_of(call: Passage) -> str:
    text = call.text.removeprefix(call.tool).strip()
    return text.rpartition(DESCRIBED)[0] or text


def _steps(command: str) -> list[str]:
    """The parts of a command line that do something, without what only trims or redirects their output."""
    parts = [" ".join(_DRESSING.sub("", part.strip()).split()) for part in _SEPARATOR.split(command[:2000])]
    return [part for part in parts if part and not _LOOKING.match(part)] or [part for part in parts if part][-1:]


def _is_rerun(failed: Passage, later: Passage) -> bool:
    if later.tool != failed.tool:
        return False
    if failed.form not in COMMANDS:
        return later.file == failed.file if failed.file else later.text == failed.text
    steps, again = _steps(command_of(failed)), _steps(command_of(later))
    return bool(steps) and steps[-1] in again and (set(steps) <= set(again) or set(again) <= set(steps))


def _is_correction(failed: Passage, later: Passage) -> bool:
    if failed.form not in COMMANDS or later.form not in COMMANDS:
        return False
    before, after = ({*re.findall(r"[^\s'\"=]+", " ".join(_steps(command_of(row))))} for row in (failed, later))
    return len(before & after) >= 0.6 * max(len(before), len(after), 1)


def _went_well(result: Passage | None, known: set[str]) -> bool:
    """A pipe into `tail` hides an exit status, so the output has a say too."""
    if result is None or result.form in FAILURES:
        return False
    is_shell = result.form is Form.OUTPUT
    return not (is_shell and (_STILL_FAILING.search(result.text) or known & gists(result.text)))


def find_fix(snapshot: Snapshot, failure: Passage, end: int) -> Fix | None:
    """Within the same transcript, and before the id `end`."""
    if (failed := snapshot.partner(failure)) is None:
        return None
    known = set(causes(failure.text))
    attempts: list[Attempt] = []
    between: list[Passage] = []
    for call in takewhile(lambda row: row.id < end, islice(snapshot.after(failure.id + 1, CALLS), _CALLS_AHEAD)):
        is_rerun = _is_rerun(failed, call)
        if not (is_rerun or (len(between) < _RETRIES and _is_correction(failed, call))):
            between.append(call)
            continue
        attempts.append(Attempt(between, call, snapshot.partner(call)))
        if _went_well(attempts[-1].result, known):
            return Fix(failure, attempts, is_corrected=not is_rerun)
        between = []
    return None


def changes_in(snapshot: Snapshot, attempt: Attempt) -> list[Passage]:
    """Its edits and commands, without those that failed or only looked."""
    active = (
        call
        for call in attempt.calls
        if call.form is Form.EDIT or (call.form in COMMANDS and not all(map(_LOOKING.match, _steps(command_of(call)))))
    )
    return [call for call in active if (snapshot.partner(call) or call).form not in FAILURES]


def remarks_between(snapshot: Snapshot, start: int, end: int) -> list[Passage]:
    replies = takewhile(lambda row: row.id < end, snapshot.after(start, (Form.REPLY,)))
    return [row for row in replies if not row.part]
