"""Work out which change fixed a failure, and how far the record bears that out."""

import re
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from klodmem._answers.conversation import is_substantial
from klodmem._answers.reruns import (
    FailureHistory,
    Rerun,
    follow,
    is_change,
    later_messages,
    trials_of,
)
from klodmem._answers.view import View
from klodmem._disk.projects import base_name
from klodmem._index.snapshot import Snapshot
from klodmem._model import CALLS, COMMANDS, TURN_OPENERS, Form, Message
from klodmem._search.language import FILLER
from klodmem._text import shell
from klodmem._text.causes import Symptom, has_signature, specific_words, symptom_of

_MOST_SHOWN = 2  # changes
_NEXT_MESSAGES = 4  # after a failure that was never settled, of which some are shown
_EARLIER_COMMANDS = 4  # before a failure, which may have failed too
_CHANGE_READ = 1500  # characters of a change that are compared with a symptom
_REPLY_READ = 300  # and of a reply
_ENOUGH_SHARED_WORDS = 3  # a reply that has more of a symptom's words explains it no better

# The name of a file that people read and programs do not, such as README.md, notes.txt or TODO.
_PROSE_FILE = r"""(?x)
    (?i: .*\.(?:md|markdown|rst|adoc|org) | (?!requirements|constraints|cmakelists).*\.txt )
  | README | TODO | NOTES | CHANGELOG
"""
# A sign that a prompt reports something ("I have started Docker"), and gives no order.
_REPORT = r"(?i)\b(?:I|is|was|\w+'s|\w{3,}ed)\b"
_FILE_PROGRAMS = ("cp", "mv", "rm", "mkdir", "touch")  # these change files and nothing else
_VERSION_CONTROL = ("git", "gh", "glab")


class Fix(NamedTuple):
    """What the record shows of how a failure ended."""

    failure: Message  # the one that was followed, which may be a repeat of the one asked about
    error_line: str  # its line that was followed
    # In the order in which to show them, each with its relation to the failure: "said",
    # "changed", "worked", "then" or "reply".
    related: list[tuple[str, Message]]
    is_fixed: bool | None  # None where the record does not tell
    remark: str  # what limits the truth of the related messages
    remedy: list[Message]  # those of the related messages that are the fix itself


def trace_fix(
    view: View, failure: Message, repeats: Sequence[Message] = (), query: str = ""
) -> Fix:
    """Return the fix for that line of a failure which is most like the query.

    If no later run tells of it, the fix is looked for after those `repeats` that had the line too.
    """
    symptom = symptom_of(failure.text, query)
    history = follow(view, failure, symptom)
    if history.call is None:
        return _answer_to_pasted_error(view, history)
    if history.run is None:
        history = _best_of_repeats(view, history, repeats)
    if history.run is None:
        return _unsettled(view, history)
    return _settled(view.snapshot, history, history.run)


def _best_of_repeats(
    view: View, history: FailureHistory, repeats: Sequence[Message]
) -> FailureHistory:
    """Return the history of a repeat that was fixed, or else the fullest one of this failure."""
    best = history
    for repeat in repeats:
        if not has_signature(repeat.text, history.symptom.signature):
            continue
        other = follow(view, repeat, history.symptom)
        if other.has_passed:
            return other
        # An earlier failure of the same series also knows of the attempts in between.
        is_same_series = other.last_seen.id == history.last_seen.id
        if is_same_series and other.failed_attempts > best.failed_attempts:
            best = other
    return best


def _settled(snapshot: Snapshot, history: FailureHistory, run: Message) -> Fix:
    """Describe a failure whose symptom a later run did not show."""
    changes = likely_changes(snapshot, history)
    remedy = in_order_made(changes[:_MOST_SHOWN])
    if not changes and is_correction(history):
        remedy = [run]
    related = []
    said = explanation(history, remedy)
    if said:
        related.append(("said", said))
    advice = None if changes else _advice_alone(snapshot, history)
    if advice:
        related.append(("then", advice))
    related += [("changed", change) for change in remedy if change is not run]
    related.append(("worked" if history.has_passed else "then", run))
    doubts = [_doubt_about_run(history, changes), _doubt_about_changes(history, changes)]
    return Fix(
        failure=history.failure,
        error_line=history.symptom.line,
        related=related,
        is_fixed=True if history.has_passed else None,
        remark="; ".join(filter(None, doubts)),
        remedy=remedy or fixed_by_user(snapshot, history),
    )


def _doubt_about_run(history: FailureHistory, changes: list[Message]) -> str:
    """Return why the later run is less than proof of a fix, or ""."""
    if not history.has_passed:
        return "probably fixed: a later run failed on something else"
    if history.rerun is Rerun.OTHER_CHECK and (changes or not history.symptom.is_transient):
        return "probably fixed: a different check passed"
    if changes:
        return ""
    if is_correction(history):
        return "a similar command passed"
    return "passed later, with no change on record"


def _doubt_about_changes(history: FailureHistory, changes: list[Message]) -> str:
    """Return why the changes that are shown may not be the fix, or ""."""
    if not changes:
        return ""
    is_in_named_file = changes_named_file(changes[0], history.symptom)
    if len(changes) > _MOST_SHOWN:
        count = f"{_MOST_SHOWN} of {len(changes)} changes"
        return count if is_in_named_file else f"{count}; the fix may be another"
    has_new_request = any(message.form in TURN_OPENERS for message in history.between)
    if has_new_request and not is_in_named_file:
        return "a new request came between"
    return ""


def _unsettled(view: View, history: FailureHistory) -> Fix:
    """Describe a failure that no run shows to be gone, by what was said and changed next."""
    snapshot = view.snapshot
    next_messages = _up_to_next_matter(view, history.last_seen)
    said = [message for message in next_messages if message.form not in CALLS]
    changed = [message for message in next_messages if is_change(snapshot, message)]
    shown = said[:1] + changed[:1]
    related = [("then", message) for message in next_messages if message in shown]
    was_changed_since = any(is_change(snapshot, message) for message in history.between)
    is_fixed = None
    remark = "no later run shows whether it was fixed"
    if history.failed_attempts and not was_changed_since:
        is_fixed = False
        remark = "still failed at the last try"
    return Fix(history.failure, history.symptom.line, related, is_fixed, remark, remedy=[])


def _up_to_next_matter(view: View, failure: Message) -> list[Message]:
    """Return the few messages after a failure that come before another request or error."""
    found = []
    for message in islice(later_messages(view, failure), _NEXT_MESSAGES):
        if message.form in TURN_OPENERS or _has_failed(view.snapshot, message):
            break
        found.append(message)
    return found


def _answer_to_pasted_error(view: View, history: FailureHistory) -> Fix:
    """Describe an error that the user met. The run that would show it gone is not on record."""
    pasted = history.failure
    next_prompt = None
    for message in later_messages(view, pasted):
        if message.form in TURN_OPENERS:
            next_prompt = message
            break
        history.between.append(message)
    replies = [message for message in history.between if message.form is Form.REPLY]
    answers = (list(filter(is_substantial, replies)) or replies)[-1:]
    changes = likely_changes(view.snapshot, history)[:1]
    said = explanation(history, changes)
    related = []
    for message in history.between:
        if message in changes:
            related.append(("changed", message))
        elif message in answers:
            related.append(("reply", message))
        elif message is said:
            related.append(("said", message))
    remedy = changes + answers
    remark = "no run on record confirms the reply" if answers else "no reply on record"
    if next_prompt and has_signature(next_prompt.text, history.symptom.signature):
        related.append(("then", next_prompt))
        remark = "the user met it again after this reply"
        remedy = []
    return Fix(pasted, history.symptom.line, related, None, remark, remedy)


# Choosing among the changes


def likely_changes(snapshot: Snapshot, history: FailureHistory) -> list[Message]:
    """Return the changes that may have been the fix, the likeliest first."""
    symptom = history.symptom
    changes = [message for message in history.between if is_change(snapshot, message)]
    if history.run and _begins_with_a_change(history.run, history.call):
        changes.append(history.run)
    changes = [change for change in changes if _can_bear_on(change, history)]
    in_named_file = [change for change in changes if changes_named_file(change, symptom)]
    changes = in_named_file or _not_for_other_failures(snapshot, history, changes)
    wanted = specific_words(symptom.context)

    def likelihood(change: Message) -> tuple[bool, int, int]:
        """Rank a change: in a file that the error mentions, with its words, and late."""
        is_mentioned = bool(change.file) and base_name(change.file) in symptom.line
        shared_words = wanted & specific_words(change.text[:_CHANGE_READ])
        return is_mentioned, len(shared_words), change.id

    return sorted(changes, key=likelihood, reverse=True)


def in_order_made(changes: list[Message]) -> list[Message]:
    """Sort changes by their time."""
    return sorted(changes, key=lambda change: (change.time, change.id))


def changes_named_file(change: Message, symptom: Symptom) -> bool:
    """Return whether a change is to the file in which a compiler or linter found the symptom.

    A command counts if it names the file at all, since a script may change it.
    """
    if not symptom.file:
        return False
    if change.file:
        return base_name(change.file) == symptom.file
    return symptom.file in change.command


def _can_bear_on(change: Message, history: FailureHistory) -> bool:
    """Return whether a change is of a kind that could have ended this failure.

    Coming between the failure and a good run is not enough, since other work goes on meanwhile.
    """
    failed = history.call
    if failed and failed.file:  # reading or editing one file has failed
        return change.file == failed.file or base_name(failed.file) in change.command
    files = _files_alone(change, failed)
    names = [base_name(path) for path in files]
    if any(name in history.failure.text or name in _command(failed) for name in names if name):
        return True
    if names and all(re.fullmatch(_PROSE_FILE, name) for name in names):
        return False
    symptom = history.symptom
    is_about_version_control = _uses_version_control(failed) and not symptom.is_in_code
    if _only_records_work(change, failed):
        return is_about_version_control and not symptom.is_transient
    if not symptom.is_transient:
        return True
    # A lock or a network comes right by itself, so something must tie the change to it.
    if files:
        return not is_about_version_control and _shares_a_word(change, symptom)
    return change in _first_turn(history.between) or _shares_a_word(change, symptom)


def _command(call: Message | None) -> str:
    """Return the command of a call, if there is a call and it has one."""
    return call.command if call else ""


def _new_invocations(change: Message, failed: Message | None) -> list[shell.Invocation]:
    """Return the changing invocations of a command, without those that repeat the failed one."""
    repeated = [invocation.words for invocation in shell.invocations(_command(failed))]
    return [
        invocation
        for invocation in shell.invocations(change.command)
        if invocation.may_change and invocation.words not in repeated
    ]


def _files_alone(change: Message, failed: Message | None) -> list[str]:
    """Return the files that a change writes, if it does nothing else but record them in git."""
    if change.file:
        return [change.file]
    files = []
    for invocation in _new_invocations(change, failed):
        if invocation.program in _FILE_PROGRAMS:
            files += invocation.changed_files or invocation.operands
        elif not invocation.acts:
            files += invocation.changed_files
        elif not _records_work(invocation):
            return []
    return files


def _only_records_work(change: Message, failed: Message | None) -> bool:
    """Return whether a change only commits, pushes or stashes, which mends no code."""
    invocations = _new_invocations(change, failed)
    return change.form in COMMANDS and bool(invocations) and all(map(_records_work, invocations))


def _records_work(invocation: shell.Invocation) -> bool:
    """Return whether an invocation commits, pushes, stashes or opens a pull request."""
    return invocation.is_git("commit", "push", "stash") or invocation.acts_on_pull_request("create")


def _uses_version_control(call: Message | None) -> bool:
    """Return whether a call runs git, gh or glab."""
    return any(each.program in _VERSION_CONTROL for each in shell.invocations(_command(call)))


def _shares_a_word(change: Message, symptom: Symptom) -> bool:
    """Return whether a change has any word that is particular to a symptom."""
    wanted = specific_words(symptom.signature) - FILLER
    return not wanted.isdisjoint(specific_words(change.text[:_CHANGE_READ]))


def _first_turn(messages: list[Message]) -> list[Message]:
    """Return the messages that come before the next request."""
    return list(takewhile(lambda message: message.form not in TURN_OPENERS, messages))


def _begins_with_a_change(run: Message, failed: Message | None) -> bool:
    """Return whether a rerun first changes something, as `sed -i … && make` does."""
    trials = trials_of(run.command)
    return bool(trials) and any(each != trials[-1] for each in _new_invocations(run, failed))


def _not_for_other_failures(
    snapshot: Snapshot, history: FailureHistory, changes: list[Message]
) -> list[Message]:
    """Leave out what was done to make another failed command pass, unless it fits the symptom."""
    if not changes:
        return []
    spans = _spans_of_other_failures(snapshot, history)
    wanted = specific_words(history.symptom.signature)

    def outside(spans: list[range]) -> list[Message]:
        """Return the changes that lie in none of the spans, or have a word of the symptom."""
        return [
            change
            for change in changes
            if not any(change.id in span for span in spans) or wanted & specific_words(change.text)
        ]

    # If that leaves nothing, one change has ended both this failure and an earlier one.
    later_spans = [span for span in spans if span.start > history.failure.id]
    return outside(spans) or outside(later_spans)


def _spans_of_other_failures(snapshot: Snapshot, history: FailureHistory) -> list[range]:
    """Return the ids from each nearby command's failure up to its success."""
    earlier = islice(snapshot.messages_before(history.failure.id, COMMANDS), _EARLIER_COMMANDS)
    later = [message for message in history.between if message.form in COMMANDS]
    failed_at: dict[str, int] = {}
    spans = []
    for call in [*reversed(list(earlier)), *later]:
        command = call.command
        if _has_failed(snapshot, call):
            failed_at.setdefault(command, call.id)
        elif command in failed_at:
            spans.append(range(failed_at.pop(command), call.id + 1))
    return spans


def _has_failed(snapshot: Snapshot, message: Message) -> bool:
    """Return whether a message is a call whose result is an error."""
    result = snapshot.partner(message) if message.form in CALLS else None
    return result is not None and result.form is Form.ERROR


# What else belongs to a fix


def is_correction(history: FailureHistory) -> bool:
    """Return whether the change to the command itself can have been the fix."""
    if history.rerun is not Rerun.CORRECTED:
        return False
    # A commit with another message does not lift a lock. A new option or variable may.
    return not history.symptom.is_transient or only_adds_to_command(history)


def only_adds_to_command(history: FailureHistory) -> bool:
    """Return whether the later run is the failed command with a flag or the like added."""
    return set(_command(history.call).split()) < set(_command(history.run).split())


def fixed_by_user(snapshot: Snapshot, history: FailureHistory) -> list[Message]:
    """Return the prompt in which the user reported, just before the later run, what they did."""
    advice = _advice_alone(snapshot, history)
    if advice and advice in history.between[-2:] and re.search(_REPORT, advice.text):
        return [advice]
    return []


def _advice_alone(snapshot: Snapshot, history: FailureHistory) -> Message | None:
    """Return what the user said before the later run, unless it was a request for other work."""
    advice = history.advice
    if advice is None:
        return None
    after_advice = history.between[history.between.index(advice) + 1 :]
    if any(is_change(snapshot, message) for message in after_advice):
        return None
    return advice


def explanation(history: FailureHistory, remedy: Sequence[Message]) -> Message | None:
    """Return the reply that says most about the symptom, of those given while it was mended."""
    if not remedy:
        return None
    wanted = specific_words(history.symptom.context) - FILLER
    first_turn = _first_turn(_up_to(remedy[-1], history.between))
    best = None
    best_worth = (0, False)
    for reply in _replies_while_mending(history, remedy[-1]):
        shared = len(wanted & specific_words(reply.text[:_REPLY_READ]))
        # One that shares no word counts only as the agent's first reaction to the failure.
        is_reaction = best is None and reply in first_turn and is_substantial(reply)
        worth = (min(shared, _ENOUGH_SHARED_WORDS), is_substantial(reply))
        if (shared or is_reaction) and worth > best_worth:
            best = reply
            best_worth = worth
    return best


def _replies_while_mending(history: FailureHistory, last_change: Message) -> list[Message]:
    """Return the replies up to the last change, or up to the run if that follows in its turn.

    This leaves out the reply that closes the turn, which sums up all the turn's work.
    """
    messages = _up_to(last_change, history.between)
    rest = history.between[len(messages) :]
    if history.run and _first_turn(rest) == rest:
        messages = history.between
    return [message for message in messages if message.form is Form.REPLY]


def _up_to(end: Message, messages: list[Message]) -> list[Message]:
    """Return the messages before one of them; all, if it is not among them."""
    return list(takewhile(lambda message: message is not end, messages))
