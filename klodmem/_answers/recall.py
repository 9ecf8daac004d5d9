"""Recognise a failure: find the same error in an earlier session, or in a note.

`look_up` answers a person who asks for a fix, with whatever is known. `recall` answers the hook,
which nobody has asked, and so keeps only the fixes that a model would not find unaided.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from klodmem._answers import fixes
from klodmem._answers.fixes import Fix
from klodmem._answers.reruns import FailureHistory, follow
from klodmem._answers.view import View
from klodmem._disk.projects import base_name
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, Phrase
from klodmem._model import ALWAYS, COMMANDS, NOTE_FORMS, PROMPTS, Form, Message, Note
from klodmem._text import causes, shell, tokens
from klodmem._text.clean import clean
from klodmem._text.failures import quotes_failure

_MOST_CAUSES = 3  # of one failure, that the hook looks up
_MOST_READ = 40  # earlier failures that hold the words of an error
_MOST_FOLLOWED_BY_HOOK = 4  # of those, that are followed to their fix
_MOST_FOLLOWED = 12  # the same, for a person
_MOST_KNOWN = 3  # errors of one log that a person is told of
_MOST_CHANGES = 4  # among more, there is no telling which one helped
_MOST_WORDS = 12  # of an error, that are looked up in history
_MOST_NOTE_WORDS = 20  # and in notes
_QUOTED_WORDS = 6  # of an error, that a note must hold in a row
_FEWEST_QUOTED_WORDS = 4  # a shorter error could stand in a note by chance
# The forms in which an error can be on record. A prompt has a form of its own only for some.
_ERROR_FORMS = (Form.ERROR, Form.PASTED, Form.CORRECTION, Form.ASIDE, Form.BULK)

# The start of an error, such as "typeerror: ", which a note may well leave out.
_ERROR_LABEL = r"\A[\w.]*(?:error|exception|fatal): "
# An added line of a diff that tells a linter or a type checker to look away.
_SILENCING = r"(?m)^\+.*(?:nolint|noqa|nosec|: ?ignore\b|-ignore\b|lint[-:]disable|#\[allow\()"
# Commands that a model runs by itself whenever a check fails: git and the formatters.
_ROUTINE_COMMAND = r"\bgit (?!submodule|lfs|config)|fmt\b|format|prettier|--fix"
# The endings of files that hold settings, or that are left over from a run.
_NOT_CODE = frozenset(
    "toml yaml yml json ini cfg conf env example local xml properties lock pid db".split()
)


class NoteQuote(NamedTuple):
    """The place at which a note quotes an error."""

    note: Note
    line: int


class KnownError(NamedTuple):
    """What is on record about one error."""

    line: str  # as it was asked about
    fix: Fix | None  # what became of it, if it was met before
    quote: NoteQuote | None
    mention: Message | None = None  # a message with the very line, if there is nothing else

    @property
    def has_answer(self) -> bool:
        """Return whether there is a remedy or a note, and not only a record of the error."""
        return self.quote is not None or (self.fix is not None and bool(self.fix.remedy))


class RecalledFix(NamedTuple):
    """A fix that is worth telling a model about."""

    failure: Message
    remedy: list[Message]  # the calls, or the user's words, after which the cause was gone
    explanation: Message | None


class Recall(NamedTuple):
    """What the hook has to say about one cause of a failure: a fix, a note, or both."""

    cause: str
    fix: RecalledFix | None
    quote: NoteQuote | None

    @property
    def answer_key(self) -> int:
        """Return what identifies the answer: the earlier failure's key, or else the note's."""
        if self.fix:
            return self.fix.failure.key
        return self.quote.note.key if self.quote else 0


# For a person


def look_up(
    view: View, lines: Sequence[str], others: Sequence[str] = (), *, is_fragment: bool = False
) -> list[KnownError]:
    """Return the errors that have an answer, or else the first of which anything is known.

    A line from a log must be the end of an earlier failure's line. A fragment, which a person has
    typed, may be any part of one. The `others` are lines that do not look like errors, and count
    only if they were the cause of an earlier failure. All must be redacted, as the index is.
    """
    known = []
    for line in lines:
        fix = _best_fix(view, _failures_with_line(view, line, is_fragment=is_fragment))
        quote = _quoting_note(view.snapshot, causes.signature(line), ALWAYS.last)
        if fix or quote:
            known.append(KnownError(line, fix, quote))
        if sum(error.has_answer for error in known) == _MOST_KNOWN:
            break
    if not any(error.has_answer for error in known):
        known += _known_as_causes(view, others)
    answered = [error for error in known if error.has_answer]
    return answered[:_MOST_KNOWN] or known[:1] or _first_mentioned(view, lines)


def _known_as_causes(view: View, lines: Sequence[str]) -> Iterator[KnownError]:
    """Yield what is known of those lines that were the cause of an earlier failure."""
    for line in lines:
        cause = causes.signature(line)
        failures = _commands_failed_by(view, cause, ALWAYS.last)
        fix = _best_fix(view, ((failure, cause) for failure in failures))
        if fix:
            yield KnownError(line, fix, None)


def _first_mentioned(view: View, lines: Sequence[str]) -> list[KnownError]:
    """Return the first of some errors that a prompt or a reply holds word for word."""
    snapshot = view.snapshot
    for line in lines[:_MOST_KNOWN]:
        lookup = Lookup([[Phrase.of(line)]], PROMPTS | {Form.REPLY})
        ids = view.asking.remove_from(snapshot.words.find(lookup, _MOST_READ))
        if ids:
            (latest,) = snapshot.rows([max(ids)])
            return [KnownError(line, None, None, mention=snapshot.message(latest))]
    return []


def _best_fix(view: View, failures: Iterator[tuple[Message, str]]) -> Fix | None:
    """Return the surest fix among the first of some failures, each with its line to follow."""
    found = []
    for failure, its_line in islice(failures, _MOST_FOLLOWED):
        fix = fixes.trace_fix(view, failure, query=its_line)
        if fix.remedy and fix.is_fixed and not fix.remark:
            return fix
        found.append(fix)
    return max(found, key=_certainty, default=None)


def _certainty(fix: Fix) -> tuple[bool, bool, int]:
    """Rank a fix: by having a remedy, by a run that passed, and by few doubts."""
    return bool(fix.remedy), bool(fix.is_fixed), -fix.remark.count(";")


def _failures_with_line(
    view: View, line: str, *, is_fragment: bool
) -> Iterator[tuple[Message, str]]:
    """Yield (failure, its matching line) for earlier failures with this line, the latest first.

    Lines are compared without what varies between runs, such as folders, positions and hashes.
    """
    words = _comparable_words(line)
    # Without its numbers, a short error such as "ORA-00942" would match too many others.
    is_literal = len(words) < 2
    if is_literal:
        words = tokens.words(line.lower())
    wanted = f" {' '.join(words)} "
    for failure in _failures_with_words(view, words, _ERROR_FORMS):
        for its_line in causes.message_lines(failure.text):
            its_words = tokens.words(its_line.lower())
            # Taking out what varies is slow, so it is done only for a line that may match.
            if not is_literal and words[-1] in its_words:
                its_words = _comparable_words(its_line)
            found = f" {' '.join(its_words)} "
            if found.endswith(wanted) or (is_fragment and wanted in found):
                yield failure, its_line
                break


def _comparable_words(line: str) -> list[str]:
    """Return a line's words, without those that differ between two occurrences."""
    return tokens.words(causes.signature(line))


def _failures_with_words(
    view: View, words: Sequence[str], forms: Sequence[Form]
) -> Iterator[Message]:
    """Yield the latest failures that hold all of some words, from before the asking turn."""
    if not words:
        return
    snapshot = view.snapshot
    lookup = Lookup([[Phrase.of(word)] for word in words[:_MOST_WORDS]], forms)
    ids = snapshot.words.find(lookup, _MOST_READ)
    passages = sorted(snapshot.rows(ids), key=lambda passage: passage.time, reverse=True)
    seen = set()
    for passage in passages:
        record = (passage.key, passage.link)  # the same for all parts, and for a copy in a fork
        if record in seen or passage.id >= view.asking.end_of(passage.owner):
            continue
        seen.add(record)
        if passage.form in (Form.ERROR, Form.PASTED) or quotes_failure(passage.text):
            yield snapshot.message(passage)


def _quoting_note(snapshot: Snapshot, signature: str, until: int) -> NoteQuote | None:
    """Find a note that quotes an error, or a part of it that is too long to be another's."""
    words = tokens.words(re.sub(_ERROR_LABEL, "", signature))[:_MOST_NOTE_WORDS]
    if len(words) < _FEWEST_QUOTED_WORDS:
        return None
    size = min(len(words), _QUOTED_WORDS)
    starts = range(len(words) - size + 1)
    phrases = [Phrase(tuple(words[start : start + size])) for start in starts]
    ids = snapshot.words.find(Lookup([phrases], NOTE_FORMS), _MOST_READ)
    for section in snapshot.rows(ids):
        (note,) = snapshot.notes.with_ids([section.owner])
        if note.time < until and note.type != "plan":  # a plan tells what was only intended
            return NoteQuote(note, section.line)
    return None


# For the hook


def recall(view: View, output: str, until: int = ALWAYS.last) -> list[Recall]:
    """Return the answer to each cause of a failure that has one.

    What was written from the time `until` on is left out, so that a history can be replayed.
    """
    found = []
    for cause in causes.causes(clean(output, by_person=False))[:_MOST_CAUSES]:
        fix = _recalled_fix(view, cause, until)
        quote = _quoting_note(view.snapshot, cause, until)
        if fix or quote:
            found.append(Recall(cause, fix, quote))
    return found


def _recalled_fix(view: View, cause: str, until: int) -> RecalledFix | None:
    """Return the latest fix for a cause, from another session, that is worth telling."""
    failures = _commands_failed_by(view, cause, until)
    elsewhere = (
        failure
        for failure in failures
        if view.snapshot.transcripts[failure.owner].session != view.asking.session
    )
    for failure in islice(elsewhere, _MOST_FOLLOWED_BY_HOOK):
        history = follow(view, failure, causes.symptom_of(failure.text, cause))
        run = history.run
        if run is None or not history.has_passed or run.time >= until:
            continue
        remedy = _remedy_worth_telling(view.snapshot, history, run)
        if remedy:
            return RecalledFix(failure, remedy, fixes.explanation(history, remedy))
    return None


def _commands_failed_by(view: View, cause: str, until: int) -> Iterator[Message]:
    """Yield the outputs of commands that failed by this cause before a time."""
    snapshot = view.snapshot
    for failure in _failures_with_words(view, tokens.words(cause), [Form.ERROR]):
        if failure.time >= until or cause not in causes.causes(failure.text):
            continue
        call = snapshot.partner(failure)
        if call and call.form in COMMANDS:
            yield failure


def _remedy_worth_telling(
    snapshot: Snapshot, history: FailureHistory, run: Message
) -> list[Message]:
    """Return the remedy, unless it only silenced the error or a model would find it unaided."""
    was_hard = bool(history.failed_attempts or history.advice)
    changes = fixes.likely_changes(snapshot, history)
    if changes:
        return _changes_worth_telling(history, changes, was_hard=was_hard)
    if fixes.is_correction(history):
        # A missing flag or variable is worth telling. A slip in the command is not.
        return [run] if was_hard or fixes.only_adds_to_command(history) else []
    return fixes.fixed_by_user(snapshot, history)


def _changes_worth_telling(
    history: FailureHistory, changes: list[Message], *, was_hard: bool
) -> list[Message]:
    """Return the likeliest changes, unless the error itself points to them."""
    likeliest = changes[0]
    if re.search(_SILENCING, likeliest.text):
        return []
    if fixes.changes_named_file(likeliest, history.symptom):
        return [likeliest] if was_hard else []
    if len(changes) > _MOST_CHANGES:
        return []
    if history.symptom.is_in_code or _names_a_line_of(history.failure.text, likeliest.file):
        changes = [
            change
            for change in changes
            if _is_outside_the_code(change) or (was_hard and change.file)
        ]
    return fixes.in_order_made(changes[:2])


def _names_a_line_of(output: str, file: str) -> bool:
    """Return whether an output names a line of a file, as in "run.sh line 3" or "a.c:[3"."""
    if not file:
        return False
    return re.search(re.escape(base_name(file)) + r"\W{1,4}(?:line )?\d", output) is not None


def _is_outside_the_code(change: Message) -> bool:
    """Return whether a change is to settings or to the system, and no routine command."""
    if change.file:
        return not _is_code(change.file)
    command = change.command
    if re.search(_ROUTINE_COMMAND, command):
        return False
    return not any(map(_is_code, shell.changed_files(command)))


def _is_code(path: str) -> bool:
    """Return whether a file's name has an ending, and not one of settings."""
    stem, _, ending = base_name(path).rpartition(".")
    return bool(stem) and ending not in _NOT_CODE
