"""What a search for an error tells of each hit: its fix, and how far the record bears that out."""

from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from klodmem._answers.retries import Retry
from klodmem._answers.sessions import View
from klodmem._answers.standing import is_substantial
from klodmem._answers.trails import Trail, explanation, follow, is_change, is_in_named_file, later, likely_changes
from klodmem._model import CALLS, TURN_OPENERS, Form, Passage
from klodmem._search.changes import whole_text
from klodmem._text.causes import Symptom, signatures, symptom_of

_SHOWN = 2  # changes


class Aftermath(NamedTuple):
    related: list[tuple[str, Passage]]  # each with its relation to the failure
    is_fixed: bool | None  # None where the record does not tell
    remark: str  # what limits the truth of the related messages


def aftermath(view: View, failure: Passage, repeats: Sequence[Passage] = (), query: str = "") -> Aftermath:
    """For the line of a failure that the query is about. A repeat's fix counts only if it had that very line."""
    symptom = symptom_of(whole_text(view.snapshot, failure), query)
    if failure.form is not Form.ERROR or view.snapshot.partner(failure) is None:
        return _answer_to(view, failure, symptom)
    trail = follow(view, failure, symptom)
    if not trail.retry:
        same = [other for other in repeats if symptom.signature in signatures(whole_text(view.snapshot, other))]
        trails = [trail, *(follow(view, other, symptom) for other in same)]
        trail = max(trails, key=lambda each: (each.has_passed, each.last_seen == trail.last_seen and each.vain_tries))
    return _fixed(view, trail) if trail.retry else _unsettled(view, trail)


def _fixed(view: View, trail: Trail) -> Aftermath:
    changes = likely_changes(view, trail)
    shown = sorted(changes[:_SHOWN], key=lambda row: row.id)
    related = [
        ("said", explanation(view, trail, shown) if changes or trail.retry is Retry.CORRECTED else None),
        ("then", None if changes else trail.advice),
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
    """No run shows that it went away, so only what came next, before another error or request, is told."""
    soon = takewhile(lambda row: row.form not in TURN_OPENERS, islice(later(view, trail.last_seen), 4))
    following = list(takewhile(lambda row: (view.snapshot.partner(row) or row).form is not Form.ERROR, soon))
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
    trail = Trail(pasted, symptom, pasted, between=turn)
    changes = likely_changes(view, trail)[:1]
    told = {explanation(view, trail, changes): "said", answer: "reply", next(iter(changes), None): "changed"}
    related = [(told[row], row) for row in turn if row in told]
    again = next((row for row in later(view, pasted) if row.form in TURN_OPENERS), None)
    if again and symptom.signature in signatures(again.text):
        return Aftermath([*related, ("then", again)], None, "the user met it again after this reply")
    return Aftermath(related, None, "no run on record confirms the reply" if answer else "no reply on record")
