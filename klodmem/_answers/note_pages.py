"""Reading a note, a page at a time."""

from itertools import accumulate

from klodmem._answers.describe import project_of
from klodmem._answers.pages import PAGE
from klodmem._answers.results import NotePage
from klodmem._answers.sessions import View
from klodmem._disk.files import printable
from klodmem._model import Note, Section
from klodmem._text.clean import visible


def read_note(view: View, note: Note, line: int, offset: int) -> NotePage:
    sections = list(view.snapshot.notes.sections_of(note.id).values())[1:]
    sizes = [len(s.text) + 2 * s.text.count("\n") + len(s.heading) + 10 for s in sections]
    lines = [section.line for section in sections]
    start = max((start for start in lines if start <= line), default=0)
    # Passages of one very long line share its number, and `offset` tells them apart.
    first = min(lines.index(start) + offset, len(lines) - 1) if start and sum(sizes) > PAGE else 0
    end = first + _fitting(sizes[first:])

    def ref_of(place: int) -> str:
        ref, within = f"{printable(note.path)}:{lines[place]}", place - lines.index(lines[place])
        return f"{ref} offset={within}" if within else ref

    return NotePage(
        note=note,
        project=project_of(view, note),
        line=lines[first] if lines else 1,
        text=visible(_joined(sections[first:end])),
        before=ref_of(first - _fitting(sizes[:first][::-1])) if first else "",
        after=ref_of(end) if end < len(sections) else "",
    )


def _fitting(sizes: list[int]) -> int:
    """How many of these fit on a page."""
    return sum(total <= PAGE for total in accumulate(sizes))


def _joined(sections: list[Section]) -> str:
    """The note as it was written, with any heading that has no text of its own put back."""
    pieces = []
    trail: list[str] = []
    for section in sections:
        steps = section.heading.split(" > ") if section.heading else []
        above = steps[:-1] if section.text.startswith("#") else steps
        pieces += ["#" * depth + f" {step}" for depth, step in enumerate(above, 1) if steps[:depth] != trail[:depth]]
        pieces.append(section.text)
        trail = steps
    return "\n\n".join(pieces)
