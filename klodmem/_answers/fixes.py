"""What a search for an error tells of each hit: its fix, and how far the record bears that out."""

import re
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from klodmem._answers.retries import Retry
from klodmem._answers.sessions import View, is_substantial
from klodmem._answers.trails import (
    Trail,
    explanation,
    follow,
    is_change,
    is_in_named_file,
    later,
    likely_changes,
    text_of,
)
from klodmem._index.snapshot import Snapshot
from klodmem._model import CALLS, COMMANDS, DESCRIBED, FAILURES, TURN_OPENERS, Form, Passage
from klodmem._text.causes import Symptom, causes, gists, symptom_of

_SHOWN = 2  # changes


class Aftermath(NamedTuple):
    related: list[tuple[str, Passage]]  # each with its relation to the failure
    is_fixed: bool | None  # None where the record does not tell
    remark: str  # what limits the truth of the related messages


def aftermath(view: View, failure: Passage, repeats: Sequence[Passage] = (), query: str = "") -> Aftermath:
    """For the line of a failure that the query is about. A repeat's fix counts only if it had that very line."""
    symptom = symptom_of(text_of(view, failure), query)
    if failure.form is not Form.ERROR or view.snapshot.partner(failure) is None:
        return _answer_to(view, failure, symptom)
    own = follow(view, failure, symptom)
    same = (other for other in repeats if symptom.gist in gists(text_of(view, other)))
    trail = own if own.retry else next((t for other in same if (t := follow(view, other, symptom)).has_passed), own)
    return _fixed(view, trail) if trail.retry else _unsettled(view, trail)


def _fixed(view: View, trail: Trail) -> Aftermath:
    changes = likely_changes(view, trail)
    shown = sorted(changes[:_SHOWN], key=lambda row: row.id)
    related = [
        ("said", explanation(view, trail)),
        *(("changed", change) for change in shown if change != trail.run),
        ("worked" if trail.has_passed else "then", trail.run),
    ]
    doubts = []
    if not trail.has_passed:
        doubts.append("probably fixed: a later run failed on something else")
    elif trail.retry is Retry.LIKELY:
        doubts.append("probably fixed: a different check passed")
    elif trail.retry is Retry.CORRECTED and not changes:
        doubts.append("a similar command passed")
    elif not changes:
        doubts.append("passed later, with no change on record")
    is_pinned = bool(changes) and is_in_named_file(changes[0], trail.symptom)
    if len(changes) > _SHOWN:
        doubts.append(f"{_SHOWN} of {len(changes)} changes" + ("" if is_pinned else "; the fix may be another"))
    elif changes and not is_pinned and any(row.form in TURN_OPENERS for row in trail.between):
        doubts.append("a new request came between")
    return Aftermath([(name, row) for name, row in related if row], trail.has_passed or None, "; ".join(doubts))


def _unsettled(view: View, trail: Trail) -> Aftermath:
    """No run shows that it went away, so only what came straight after it is told."""
    following = list(islice(later(view, trail.last_seen), 4))
    said = next((row for row in following if row.form not in CALLS), None)
    done = next((row for row in following if is_change(view, row)), None)
    related = [("then", row) for row in following if row in (said, done)]
    if trail.vain_tries and not any(is_change(view, row) for row in trail.between):
        return Aftermath(related, False, "still failed at the last try")
    return Aftermath(related, None, "no later run shows whether it was fixed")


def _answer_to(view: View, pasted: Passage, symptom: Symptom) -> Aftermath:
    """The user met this error, so the run that would show it gone is not on record."""
    turn = list(takewhile(lambda row: row.form not in TURN_OPENERS, later(view, pasted)))
    replies = [row for row in turn if row.form is Form.REPLY]
    answer = next(filter(is_substantial, reversed(replies)), replies[-1] if replies else None)
    changes = likely_changes(view, Trail(pasted, symptom, pasted, between=turn))[:1]
    related = [*([("reply", answer)] if answer else []), *(("changed", change) for change in changes)]
    again = next((row for row in later(view, pasted) if row.form in TURN_OPENERS), None)
    if again and symptom.gist in gists(again.text):
        return Aftermath([*related, ("then", again)], None, "the user met it again after this reply")
    return Aftermath(related, None, "no run on record confirms the reply" if answer else "no reply on record")


# For describe.py, until it calls `aftermath`.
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
