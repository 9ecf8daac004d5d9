"""Reading a note, a page at a time."""

from itertools import accumulate

from klodmem._answers.describe import project_of
from klodmem._answers.pages import PAGE
from klodmem._answers.results import NotePage, ReadOn
from klodmem._answers.view import View
from klodmem._disk.files import printable
from klodmem._model import Note
from klodmem._text.clean import visible


def read_note(view: View, note: Note, line: int, offset: int) -> NotePage:
    sections = view.snapshot.notes.passages(note.id)[1:]
    sizes = [len(s.text) + 2 * s.text.count("\n") for s in sections]
    lines = [section.line for section in sections]
    start = max((start for start in lines if start <= line), default=0)
    # Passages of one very long line share its number, and `offset` tells them apart.
    first = min(lines.index(start) + offset, len(lines) - 1) if start and sum(sizes) > PAGE else 0
    end = first + _fitting(sizes[first:])

    def step_to(place: int) -> ReadOn:
        return ReadOn(f"{printable(note.path)}:{lines[place]}", place - lines.index(lines[place]))

    return NotePage(
        note=note,
        project=project_of(view, note),
        line=lines[first] if lines else 1,
        text=visible("".join(section.text for section in sections[first:end])).strip("\n"),
        before=step_to(first - _fitting(sizes[:first][::-1])) if first else None,
        after=step_to(end) if end < len(sections) else None,
    )


def _fitting(sizes: list[int]) -> int:
    """How many of these fit on a page."""
    return sum(total <= PAGE for total in accumulate(sizes))
