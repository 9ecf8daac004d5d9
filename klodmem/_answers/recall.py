"""Knowing a failure again: the same cause in another session where it was then fixed, or in a note."""

import re
from itertools import islice
from typing import NamedTuple

from klodmem._answers.fixes import explanation, likely_changes
from klodmem._answers.trails import Retry, Trail, follow, is_in_named_file
from klodmem._answers.view import View
from klodmem._disk.projects import base_name
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, Phrase
from klodmem._model import ALWAYS, COMMANDS, NOTE_FORMS, Form, Note, Passage
from klodmem._search.changes import whole_text
from klodmem._text import shell, tokens
from klodmem._text.causes import causes, symptom_of
from klodmem._text.clean import clean

_CAUSES = 3  # of one failure that are looked up
_FAILURES = 40  # earlier ones that are read
_FOLLOWED = 4  # and that are followed up
_MOST_CHANGES = 4  # among more, there is no telling which one helped
_QUOTED_WORDS = 6  # of a cause that a note must hold in a row
_LABEL = re.compile(r"\A[\w.]*(?:error|exception|fatal): ")  # which a note may well leave out
_SILENCING = re.compile(
    r"(?m)^\+.*(?:nolint|noqa|nosec|: ?ignore\b|-ignore\b|lint[-:]disable|#\[allow\()"
)
_STATEMENT = re.compile(
    r"(?i)\b(?:I|is|was|\w+'s|\w{3,}ed)\b"
)  # "I have started Docker", rather than "run it again"
_ROUTINE = re.compile(r"\bgit (?!submodule|lfs|config)|fmt\b|format|prettier|--fix")
# A file's name, unless it holds settings or is left over from a run. A linter's settings only silence it.
_CODE = re.compile(
    r"lint|\w\.(?!(?:toml|ya?ml|json|ini|cfg|conf|env|example|local|xml|properties|lock|pid|db)\Z)\w+\Z"
)


class Cure(NamedTuple):
    failure: Passage
    steps: list[Passage]  # the calls, or the user's words, after which the cause was gone
    said: Passage | None


class Recall(NamedTuple):
    cause: str
    cure: Cure | None
    note: Note | None
    note_line: int = 1


def recall(view: View, error: str, until: int = ALWAYS.last) -> list[Recall]:
    """One for each of the failure's causes that has an answer. `until` leaves out what was written later."""
    found = []
    for cause in causes(clean(error, by_person=False))[:_CAUSES]:
        cure, (note, line) = _cure(view, cause, until), _note(view.snapshot, cause, until)
        if cure or note:
            found.append(Recall(cause, cure, note, line))
    return found


def _cure(view: View, cause: str, until: int) -> Cure | None:
    snapshot = view.snapshot
    lookup = Lookup([[Phrase.of(word)] for word in tokens.words(cause)[:12]], [Form.ERROR])
    same = (
        row
        for row in sorted(
            snapshot.rows(snapshot.words.find(lookup, _FAILURES)), key=lambda row: -row.time
        )
        if row.time < until and snapshot.transcripts[row.owner].session != view.asking.session
        if cause in causes(whole_text(snapshot, row))
        and (snapshot.partner(row) or row).form in COMMANDS
    )
    for failure in islice(same, _FOLLOWED):
        trail = follow(view, failure, symptom_of(whole_text(snapshot, failure), cause))
        if (
            trail.run
            and trail.has_passed
            and trail.run.time < until
            and (steps := _steps(view, trail, trail.run))
        ):
            return Cure(failure, steps, explanation(view, trail, steps))
    return None


def _steps(view: View, trail: Trail, run: Passage) -> list[Passage]:
    """Empty if the failure went by itself, was only silenced, or is one that a model mends unaided."""
    changes, symptom = likely_changes(view, trail), trail.symptom
    was_hard = bool(trail.vain_tries or trail.advice)
    if trail.retry is Retry.CORRECTED and not changes:
        return (
            [run]
            if was_hard or _only_adds(run, view.snapshot.partner(trail.failure) or run)
            else []
        )
    if not changes:
        return [
            row for row in trail.between[-2:] if row == trail.advice and _STATEMENT.search(row.text)
        ]
    if _SILENCING.search(changes[0].text):
        return []
    if is_in_named_file(changes[0], symptom):
        return changes[:1] if was_hard else []
    if len(changes) > _MOST_CHANGES:
        return []
    if (
        symptom.file
        or symptom.is_test
        or _names_a_line(whole_text(view.snapshot, trail.failure), changes[0])
    ):
        changes = [
            change
            for change in changes
            if _is_outside_the_code(change) or (was_hard and change.file)
        ]
    return sorted(changes[:2], key=lambda row: row.id)


def _names_a_line(output: str, edit: Passage) -> bool:
    """In the edited file, in whatever way the tool writes that."""
    return bool(
        edit.file and re.search(re.escape(base_name(edit.file)) + r"\W{1,4}(?:line )?\d", output)
    )


def _only_adds(corrected: Passage, failed: Passage) -> bool:
    """A missing flag or variable is worth telling. A slip in the command is not."""
    return set(shell.command_of(failed).split()) < set(shell.command_of(corrected).split())


def _is_outside_the_code(change: Passage) -> bool:
    command = "" if change.file else shell.command_of(change)
    files = [change.file] if change.file else shell.changed_files(command)
    return not (_ROUTINE.search(command) or any(_CODE.search(base_name(file)) for file in files))


def _note(snapshot: Snapshot, cause: str, until: int) -> tuple[Note | None, int]:
    """A note may quote only part of a message, but not so little that it could be another."""
    words = tokens.words(_LABEL.sub("", cause))[:20]
    size = min(len(words), _QUOTED_WORDS)
    if size < 4:
        return None, 0
    runs = [Phrase(tuple(words[at : at + size])) for at in range(len(words) - size + 1)]
    for section in snapshot.rows(snapshot.words.find(Lookup([runs], NOTE_FORMS), 5)):
        (note,) = snapshot.notes.with_ids([section.owner])
        if note.time < until and note.type != "plan":
            return note, section.line
    return None, 0
