"""Knowing a failure again: the same cause in another session where it was then fixed, or in a note."""

import re
from itertools import islice
from typing import NamedTuple

from klodmem._answers.fixes import Attempt, Fix, changes_in, find_fix, remarks_between
from klodmem._answers.sessions import is_substantial
from klodmem._disk.projects import base_name
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Within
from klodmem._model import ALWAYS, COMMANDS, Form, Note, Passage
from klodmem._search.query.language import FILLER
from klodmem._text import tokens
from klodmem._text.causes import causes, gist, gists, named_file
from klodmem._text.clean import clean

_CAUSES = 3  # of one failure that are looked up
_FAILURES = 40  # earlier ones that are read
_FOLLOWED = 4  # and that are followed up
_MOST_CHANGES = 4  # among more, there is no telling which one helped
_QUOTED_WORDS = 6  # of a cause that a note must hold in a row
_LABEL = re.compile(r"\A[\w.]*(?:error|exception|fatal): ")  # which a note may well leave out


class Cure(NamedTuple):
    failure: Passage
    steps: list[Passage]  # the calls after which the cause was gone
    said: Passage | None


class Recall(NamedTuple):
    cause: str
    cure: Cure | None
    note: Note | None
    note_line: int = 1


def recall(snapshot: Snapshot, error: str, session: str, until: int = ALWAYS.last) -> list[Recall]:
    """One for each of the failure's causes that has an answer. `until` leaves out what was written later."""
    found = []
    for cause in causes(clean(error, by_person=False))[:_CAUSES]:
        cure, (note, line) = _cure(snapshot, cause, session, until), _note(snapshot, cause, until)
        if cure or note:
            found.append(Recall(cause, cure, note, line))
    return found


def _with_words(cause: str) -> str:
    """As an FTS5 expression."""
    return " AND ".join(f'"{word}"' for word in tokens.words(cause)[:12])


def _cure(snapshot: Snapshot, cause: str, session: str, until: int) -> Cure | None:
    ids = snapshot.words.some_postings("history", _with_words(cause), _FAILURES, Within(forms=[Form.ERROR]))
    same = (
        row
        for row in sorted(snapshot.rows(ids), key=lambda row: -row.time)
        if row.time < until and snapshot.transcripts[row.owner].session != session
        if cause in causes(row.text) and (snapshot.partner(row) or row).form in COMMANDS
    )
    for failure in islice(same, _FOLLOWED):
        fix = find_fix(snapshot, failure, rowids.last_id(failure.owner))
        if fix and fix.worked.time < until and (cure := _cure_in(snapshot, fix, cause)):
            return cure
    return None


def _cure_in(snapshot: Snapshot, fix: Fix, cause: str) -> Cure | None:
    """A command may fail for several causes, which go one by one. One that went by itself was not fixed."""
    gone = [not (attempt.result and cause in gists(attempt.result.text)) for attempt in fix.attempts]
    at = max((at + 1 for at, is_gone in enumerate(gone) if not is_gone), default=0)
    attempt = fix.attempts[min(at, len(gone) - 1)]
    steps = _relevant(changes_in(snapshot, attempt), fix.failure, cause)
    if fix.is_corrected and attempt is fix.attempts[-1] and not any(step.file for step in steps):
        steps = [*steps[-1:], attempt.run]
    if not steps:
        return None
    start = fix.attempts[at - 1].run.id if at else fix.failure.id
    return Cure(fix.failure, steps, _explanation(snapshot, start, attempt, cause))


def _relevant(changes: list[Passage], failure: Passage, cause: str) -> list[Passage]:
    """Where the cause names a file, its cure is the edit there that is most like it and the code that it quotes."""
    lines = failure.text.split("\n")
    at = next((at for at, line in enumerate(lines) if gist(line) == cause), 0)
    if not (file := base_name(named_file(lines[at]))):
        return changes[-2:] if len(changes) <= _MOST_CHANGES else []
    wanted = _words_of(" ".join([cause, *lines[at + 1 : at + 2]]))
    edits = [row for row in changes if base_name(row.file) == file and row.tool != "Write"]
    return sorted(edits, key=lambda row: -len(wanted & _words_of(row.text)))[:1]


def _words_of(text: str) -> set[str]:
    return {word for word in tokens.words(text.lower()) if len(word) > 2}


def _explanation(snapshot: Snapshot, start: int, attempt: Attempt, cause: str) -> Passage | None:
    """A remark on the way, or right after it worked, that is about the cause."""
    remarks = remarks_between(snapshot, start, attempt.run.id + 3 * rowids.STEP)
    wanted = _words_of(cause) - FILLER
    best = max(remarks, key=lambda row: len(wanted & _words_of(row.text[:300])), default=None)
    if best and wanted & _words_of(best.text[:300]):
        return best
    return next((row for row in remarks if is_substantial(row)), None)


def _note(snapshot: Snapshot, cause: str, until: int) -> tuple[Note | None, int]:
    """A note may quote only part of a message, but not so little that it could be another."""
    words = tokens.words(_LABEL.sub("", cause))[:20]
    size = min(len(words), _QUOTED_WORDS)
    if size < 4:
        return None, 0
    runs = (" ".join(words[at : at + size]) for at in range(len(words) - size + 1))
    ids = snapshot.words.some_postings("memory", " OR ".join(f'"{run}"' for run in runs), 5)
    for section in snapshot.rows(ids):
        (note,) = snapshot.notes.with_ids([section.owner])
        if note.time < until and note.type != "plan":
            return note, section.line
    return None, 0
