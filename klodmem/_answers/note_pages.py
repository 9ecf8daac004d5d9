"""Reading a note a page at a time, and finding the message that last wrote it."""

import os
from collections.abc import Iterable
from itertools import accumulate

from klodmem._answers.describe import project_of
from klodmem._answers.pages import PAGE
from klodmem._answers.results import NotePage, ReadOn, ShownMessage
from klodmem._answers.view import View
from klodmem._disk.files import printable
from klodmem._disk.projects import path_in_main_checkout
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, Phrase
from klodmem._model import COMMANDS, FAILURES, Form, Note, Passage
from klodmem._search.changes import changed_by
from klodmem._search.matches import note_precedence, note_record
from klodmem._text.clean import visible

_MARGIN = len("| ")  # before each line of a page
_CALLS_READ = 200  # for each way of naming the file


def distinct_notes(notes: Iterable[Note]) -> list[Note]:
    """Return one copy of each note: the one that takes precedence. They are in that order too."""
    best: dict[object, Note] = {}
    for note in sorted(notes, key=note_precedence):
        best.setdefault(note_record(note), note)
    return list(best.values())


def read_note(view: View, note: Note, line: int, offset: int) -> NotePage:
    """Return a whole note, or if it is long, the page that starts at the section of a line.

    The passages of one very long line all have its number, and `offset` tells them apart.
    """
    _card, *sections = view.snapshot.notes.passages(note.id)
    sizes = [len(section.text) + _MARGIN * section.text.count("\n") for section in sections]
    lines = [section.line for section in sections]

    first = 0
    earlier_lines = [start for start in lines if start <= line]
    if earlier_lines and sum(sizes) > PAGE:
        first = min(lines.index(max(earlier_lines)) + offset, len(sections) - 1)
    end = first + _count_fitting(sizes[first:])

    def read_on_at(position: int) -> ReadOn:
        number = lines[position]
        return ReadOn(f"{printable(note.path)}:{number}", position - lines.index(number))

    previous = first - _count_fitting(reversed(sizes[:first]))
    text = "".join(section.text for section in sections[first:end])
    return NotePage(
        note=note,
        project=project_of(view, note),
        line=lines[first] if lines else 1,
        text=visible(text).strip("\n"),
        before=read_on_at(previous) if first else None,
        after=read_on_at(end) if end < len(sections) else None,
        written_at=last_write(view, note),
    )


def _count_fitting(sizes: Iterable[int]) -> int:
    """Count how many of the first sections fit on a page."""
    return sum(total <= PAGE for total in accumulate(sizes))


def last_write(view: View, note: Note) -> ShownMessage | None:
    """Return the latest call that changed a note's file and did not fail."""
    snapshot = view.snapshot
    calls = _calls_naming(snapshot, note)
    # Of a call that forks share, the original comes first.
    calls.sort(
        key=lambda call: (-call.time, -call.line, snapshot.transcripts[call.owner].precedence)
    )
    for call in calls:
        if not any(_is_file_of(note, path) for path in changed_by(snapshot, call)):
            continue
        result = snapshot.partner(call)
        if result is None or result.form not in FAILURES:
            return view.message(call, 130)
    return None


def _calls_naming(snapshot: Snapshot, note: Note) -> list[Passage]:
    """Return the first passages of the latest edits and commands that name a note's file.

    Every project has a `MEMORY.md`, so the file is also looked up with the folders above it.
    """
    with_folders = "/".join(note.path.replace("\\", "/").split("/")[-3:])
    ids = set()
    for name in (note.file_name, with_folders):
        lookup = Lookup([[Phrase.of(printable(name))]], {Form.EDIT, *COMMANDS})
        ids.update(snapshot.words.find(lookup, _CALLS_READ))
    return [snapshot.whole(passage)[0] for passage in snapshot.rows(ids)]


def _is_file_of(note: Note, path: str) -> bool:
    """Tell whether a path that a session wrote is this note's."""
    note_path = note.path.replace("\\", "/")
    project_folder = f"/{note.slug}/"
    if note.slug and project_folder in note_path:
        # The agent's folder may have had another path then, or be written with `~`.
        ending = note_path[note_path.rindex(project_folder) :]
        return path.replace("\\", "/").endswith(ending)
    return path_in_main_checkout(os.path.expanduser(path)) == path_in_main_checkout(note.path)
