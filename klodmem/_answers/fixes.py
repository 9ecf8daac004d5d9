"""Which change fixed a failure, and how far the record bears that out."""

from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from klodmem._answers.conversation import is_substantial
from klodmem._answers.trails import Retry, Trail, follow, is_change, is_in_named_file, later
from klodmem._answers.view import View
from klodmem._disk.projects import base_name
from klodmem._model import CALLS, COMMANDS, TURN_OPENERS, Form, Passage
from klodmem._search.changes import whole_text
from klodmem._search.language import FILLER
from klodmem._text import shell
from klodmem._text.causes import Symptom, has_signature, specific_words, symptom_of

_SHOWN = 2  # changes
_BEHIND = 4  # commands before a failure, which may have failed too


class Aftermath(NamedTuple):
    related: list[tuple[str, Passage]]  # each with its relation to the failure
    is_fixed: bool | None  # None where the record does not tell
    remark: str  # what limits the truth of the related messages


def aftermath(
    view: View, failure: Passage, repeats: Sequence[Passage] = (), query: str = ""
) -> Aftermath:
    """For the line of a failure that the query is about. A repeat's fix counts only if it had that very line."""
    symptom = symptom_of(whole_text(view.snapshot, failure), query)
    if failure.form is not Form.ERROR or view.snapshot.partner(failure) is None:
        return _answer_to(view, failure, symptom)
    trail = follow(view, failure, symptom)
    if not trail.retry:
        same = [
            other
            for other in repeats
            if has_signature(whole_text(view.snapshot, other), symptom.signature)
        ]
        trails = [trail, *(follow(view, other, symptom) for other in same)]
        trail = max(
            trails,
            key=lambda each: (
                each.has_passed,
                each.last_seen == trail.last_seen and each.vain_tries,
            ),
        )
    return _fixed(view, trail) if trail.retry else _unsettled(view, trail)


def _fixed(view: View, trail: Trail) -> Aftermath:
    changes = likely_changes(view, trail)
    shown = sorted(changes[:_SHOWN], key=lambda row: row.id)
    related = [
        (
            "said",
            explanation(view, trail, shown) if changes or trail.retry is Retry.CORRECTED else None,
        ),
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
        doubts.append(
            f"{_SHOWN} of {len(changes)} changes"
            + ("" if is_pinned else "; the fix may be another")
        )
    elif changes and not is_pinned and any(row.form in TURN_OPENERS for row in trail.between):
        doubts.append("a new request came between")
    return Aftermath(
        [(name, row) for name, row in related if row], trail.has_passed or None, "; ".join(doubts)
    )


def _unsettled(view: View, trail: Trail) -> Aftermath:
    """No run shows that it went away, so only what came next, before another error or request, is told."""
    soon = takewhile(
        lambda row: row.form not in TURN_OPENERS, islice(later(view, trail.last_seen), 4)
    )
    following = list(
        takewhile(lambda row: (view.snapshot.partner(row) or row).form is not Form.ERROR, soon)
    )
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
    told = {
        explanation(view, trail, changes): "said",
        answer: "reply",
        next(iter(changes), None): "changed",
    }
    related = [(told[row], row) for row in turn if row in told]
    again = next((row for row in later(view, pasted) if row.form in TURN_OPENERS), None)
    if again and has_signature(again.text, symptom.signature):
        return Aftermath(
            [*related, ("then", again)], None, "the user met it again after this reply"
        )
    return Aftermath(
        related, None, "no run on record confirms the reply" if answer else "no reply on record"
    )


def likely_changes(view: View, trail: Trail) -> list[Passage]:
    """Those that may have been the fix, the likeliest first. Where the symptom names a file, those made there."""
    changes = [row for row in trail.between if is_change(view, row)]
    failed = view.snapshot.partner(trail.failure)
    if failed and trail.run and _begins_with_a_change(trail.run, failed):
        changes.append(trail.run)
    if trail.symptom.file or trail.symptom.is_test or any(row.form is Form.EDIT for row in changes):
        changes = [row for row in changes if not _only_publishes(row)]
    wanted = specific_words(trail.symptom.context)
    in_file = [row for row in changes if is_in_named_file(row, trail.symptom)]

    def likelihood(change: Passage) -> tuple[bool, bool, int, int]:
        is_mentioned = bool(change.file) and base_name(change.file) in trail.symptom.line
        shared = wanted & specific_words(change.text[:1500])
        return is_mentioned, not change.file.endswith(".md"), len(shared), change.id

    return sorted(
        in_file or _not_for_other_errors(view, trail, changes), key=likelihood, reverse=True
    )


def _not_for_other_errors(view: View, trail: Trail, changes: list[Passage]) -> list[Passage]:
    """Leaves out what was done between another command's failure and its success, unless it names this symptom."""
    earlier = list(islice(view.snapshot.before(trail.failure.id, COMMANDS), _BEHIND))
    failed_at: dict[str, int] = {}
    spans = []
    for call in (row for row in (*reversed(earlier), *trail.between) if row.form in COMMANDS):
        command = shell.command_of(call)
        if (view.snapshot.partner(call) or call).form is Form.ERROR:
            failed_at.setdefault(command, call.id)
        elif command in failed_at:
            spans.append(range(failed_at.pop(command), call.id + 1))
    wanted = specific_words(trail.symptom.signature)

    def outside(spans: list[range]) -> list[Passage]:
        return [
            row
            for row in changes
            if wanted & specific_words(row.text) or not any(row.id in span for span in spans)
        ]

    # One change may have cured both this failure and the one before it.
    return outside(spans) or outside([span for span in spans if span.start > trail.failure.id])


def _only_publishes(change: Passage) -> bool:
    """A commit or a push mends no code."""
    steps = shell.working_invocations(shell.command_of(change)) if change.form in COMMANDS else []
    return change.form is Form.SHIP or [step.operands[:1] for step in steps if step.may_change] == [
        ["push"]
    ]


def _begins_with_a_change(run: Passage, failed: Passage) -> bool:
    """As in `sed -i … && make`."""
    if run.form not in COMMANDS:
        return False
    known = [step.words for step in shell.working_invocations(shell.command_of(failed))]
    return any(
        step.may_change and step.words not in known
        for step in shell.working_invocations(shell.command_of(run))[:-1]
    )


def explanation(view: View, trail: Trail, changes: Sequence[Passage]) -> Passage | None:
    """The reply, in the turn of the first change or right after the run, that says most about the symptom."""
    first = min((change.id for change in changes), default=0)
    turn = max(
        (row.id for row in trail.between if row.form in TURN_OPENERS and row.id < first), default=0
    )
    after = islice(later(view, trail.run), 1) if trail.run and trail.has_passed else ()
    replies = [row for row in (*trail.between, *after) if row.form is Form.REPLY and row.id > turn]
    wanted = specific_words(trail.symptom.context) - FILLER

    def worth(reply: Passage) -> tuple[int, bool]:
        return min(len(wanted & specific_words(reply.text[:300])), 3), is_substantial(reply)

    best = max(replies, key=worth, default=None)
    return best if best and any(worth(best)) else None
