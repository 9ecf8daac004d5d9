"""What made a failure go away: the changes between the last run that showed it and the first that did not."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile
from typing import NamedTuple

from klodmem._answers.retries import Retry, retry_of
from klodmem._answers.sessions import View
from klodmem._answers.standing import is_substantial
from klodmem._disk.projects import base_name
from klodmem._model import CALLS, COMMANDS, FAILURES, PROMPTS, TURN_OPENERS, Form, Passage
from klodmem._search.changes import whole_text
from klodmem._search.query.language import FILLER
from klodmem._search.topics import topic_words
from klodmem._text import shell
from klodmem._text.causes import Symptom, signatures, symptom_of, telling_words

_AHEAD = 400  # calls and messages that are read after a failure
_BEHIND = 4  # commands before it, which may have failed too
_FOLLOWED = CALLS | PROMPTS | {Form.REPLY}


class Trail(NamedTuple):
    """What became of a failure."""

    failure: Passage
    symptom: Symptom
    last_seen: Passage  # the last result that showed it
    vain_tries: int = 0  # how often it was still there after a change
    between: Sequence[Passage] = ()  # the calls and messages since it was last seen
    retry: Retry | None = None  # how a later run showed that it was gone, if one did
    run: Passage | None = None
    has_passed: bool = False  # whether that run went well, rather than fail on something else

    @property
    def advice(self) -> Passage | None:
        """The last thing that the user said meanwhile, beyond "go on"."""
        return next((row for row in reversed(self.between) if row.form in PROMPTS and topic_words(row.text)), None)


def later(view: View, start: Passage) -> Iterator[Passage]:
    """The calls and messages that follow, also in the session that carried this one on."""
    snapshot = view.snapshot
    successor = snapshot.transcripts[start.owner].successor
    continued = [t for t in snapshot.transcripts.in_session(successor) if not t.parent] if successor else []
    streams = [snapshot.after(start.id + 1, _FOLLOWED)]
    streams += [(row for row in snapshot.rows_from(t, 0, _FOLLOWED) if row.time > start.time) for t in continued[:1]]
    past = takewhile(lambda row: row.id < view.asking.end_of(row.owner), chain(*streams))
    return islice((row for row in past if not row.part), _AHEAD)


def _result_of(view: View, call: Passage) -> Passage | None:
    """None if it never ran, or never ended. A command in the background first gives only a receipt."""
    result = view.snapshot.partner(call)
    if result and result.form is Form.DUMP and call.form in COMMANDS:
        results = islice(view.snapshot.after(result.id, (Form.OUTPUT, Form.ERROR)), _AHEAD)
        return next((row for row in results if row.link == call.link), None)
    return None if result is None or result.form in (Form.NOTICE, Form.REFUSAL) else result


def follow(view: View, failure: Passage, symptom: Symptom) -> Trail:
    """Only the same command passing is final. Any other sign is withdrawn if the symptom comes back."""
    trail, failed = Trail(failure, symptom, failure), view.snapshot.partner(failure)
    if failed is None or failure.form is not Form.ERROR:
        return trail
    between: list[Passage] = []
    for row in later(view, failure):
        calls = sum(other.form in CALLS for other in between)
        retry = retry_of(failed, symptom, row, calls) if row.form in CALLS else None
        result = _result_of(view, row) if retry else None
        if retry is None or result is None:
            between.append(row)
            continue
        if result.form is not Form.ERROR:
            trail = _passed(view, trail, between, row, retry)
            if retry is not Retry.LIKELY:
                return trail
        elif symptom.signature in signatures(output := whole_text(view.snapshot, result)):
            was_tried = any(is_change(view, other) and _may_bear_on(other, symptom) for other in between)
            trail, between = Trail(failure, symptom, result, trail.vain_tries + was_tried), []
            continue
        elif not trail.retry:
            was_changed = any(is_change(view, other) for other in (*between, row))
            is_hidden = not symptom.file and symptom_of(output).file  # by code that does not compile
            if retry is Retry.CORRECTED or (was_changed and not is_hidden):
                trail = trail._replace(between=tuple(between), retry=retry, run=row)
        between.append(row)
    return trail if trail.retry else trail._replace(between=tuple(between))


def _passed(view: View, trail: Trail, between: list[Passage], run: Passage, retry: Retry) -> Trail:
    """If an earlier run was already free of the symptom, what changed since then is no part of the fix."""
    if trail.has_passed:
        return trail if retry is Retry.LIKELY else trail._replace(retry=Retry.SAME)
    if retry is Retry.LIKELY and not any(is_change(view, row) for row in (*between, run)):
        return trail
    if trail.run and not _only_swapped_it(view, trail, trail.run, between[len(trail.between) + 1 :]):
        return trail._replace(retry=retry, run=run, has_passed=True)
    return trail._replace(between=tuple(between), retry=retry, run=run, has_passed=True)


def _only_swapped_it(view: View, trail: Trail, run: Passage, since: list[Passage]) -> bool:
    """Whether the run failed in nearly the same words, and a later change put back the words that differed."""
    line = trail.symptom.signature
    next_line = symptom_of(whole_text(view.snapshot, _result_of(view, run) or run), line).signature
    differing = telling_words(line) - telling_words(next_line)
    is_alike = len(differing) <= len(telling_words(line)) / 2
    return is_alike and any(differing & telling_words(_added_by(row)) for row in since if is_change(view, row))


def _added_by(change: Passage) -> str:
    return "\n".join(line for line in change.text.split("\n") if not line.startswith(("- ", "  ")))


def is_change(view: View, row: Passage) -> bool:
    is_active = row.form is Form.EDIT or (row.form in COMMANDS and shell.may_change(shell.command_of(row)))
    return is_active and (view.snapshot.partner(row) or row).form not in FAILURES


def likely_changes(view: View, trail: Trail) -> list[Passage]:
    """Those that may have been the fix, the likeliest first. Where the symptom names a file, those made there."""
    changes = [row for row in trail.between if is_change(view, row)]
    failed = view.snapshot.partner(trail.failure)
    if failed and trail.run and _begins_with_a_change(trail.run, failed):
        changes.append(trail.run)
    if trail.symptom.file or trail.symptom.is_test or any(row.form is Form.EDIT for row in changes):
        changes = [row for row in changes if not _only_publishes(row)]
    wanted = telling_words(trail.symptom.context)
    in_file = [row for row in changes if is_in_named_file(row, trail.symptom)]

    def likelihood(change: Passage) -> tuple[bool, bool, int, int]:
        is_mentioned = bool(change.file) and base_name(change.file) in trail.symptom.line
        shared = wanted & telling_words(change.text[:1500])
        return is_mentioned, not change.file.endswith(".md"), len(shared), change.id

    return sorted(in_file or _not_for_other_errors(view, trail, changes), key=likelihood, reverse=True)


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
    wanted = telling_words(trail.symptom.line)

    def outside(spans: list[range]) -> list[Passage]:
        return [row for row in changes if wanted & telling_words(row.text) or not any(row.id in span for span in spans)]

    # One change may have cured both this failure and the one before it.
    return outside(spans) or outside([span for span in spans if span.start > trail.failure.id])


def _only_publishes(change: Passage) -> bool:
    """A commit or a push mends no code."""
    steps = shell.steps(shell.command_of(change)) if change.form in COMMANDS else []
    return change.form is Form.SHIP or [step.operands[:1] for step in steps if step.may_change] == [["push"]]


def _begins_with_a_change(run: Passage, failed: Passage) -> bool:
    """As in `sed -i … && make`."""
    if run.form not in COMMANDS:
        return False
    known = [step.words for step in shell.steps(shell.command_of(failed))]
    return any(step.may_change and step.words not in known for step in shell.steps(shell.command_of(run))[:-1])


def _may_bear_on(change: Passage, symptom: Symptom) -> bool:
    return not (symptom.file and change.file) or is_in_named_file(change, symptom)


def is_in_named_file(change: Passage, symptom: Symptom) -> bool:
    """A command counts if it names the file, since a script may change it."""
    if change.file or not symptom.file:
        return bool(symptom.file) and base_name(change.file) == symptom.file
    return symptom.file in shell.command_of(change)


def explanation(view: View, trail: Trail, changes: Sequence[Passage]) -> Passage | None:
    """The reply, in the turn of the first change or right after the run, that says most about the symptom."""
    first = min((change.id for change in changes), default=0)
    turn = max((row.id for row in trail.between if row.form in TURN_OPENERS and row.id < first), default=0)
    after = islice(later(view, trail.run), 1) if trail.run and trail.has_passed else ()
    replies = [row for row in (*trail.between, *after) if row.form is Form.REPLY and row.id > turn]
    wanted = telling_words(trail.symptom.context) - FILLER

    def worth(reply: Passage) -> tuple[int, bool]:
        return min(len(wanted & telling_words(reply.text[:300])), 3), is_substantial(reply)

    best = max(replies, key=worth, default=None)
    return best if best and any(worth(best)) else None
