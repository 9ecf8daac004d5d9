"""The small pieces that all replies share, and the plain style in which a model gets them."""

import os
import time
from collections.abc import Iterable
from datetime import date, datetime

from klodmem._agents import CLAUDE
from klodmem._answers.results import Session
from klodmem._model import HOUR_MS, MINUTE_MS, Form, Note, Source
from klodmem._search.projects import Project
from klodmem._search.refs import shown_ref
from klodmem._search.snippets import Snippet
from klodmem._text.clean import one_line

_SOURCE_MARKS = {Source.ARCHIVE: "archived", Source.PROMPT_LOG: "prompts only"}
_UNDATED = "undated"
_RECENT_DAYS = 14  # Up to here an age is easier to read than a date.


class Style:
    """How a reply is laid out for a model. `Terminal` overrides it for a person.

    Only `hit` starts a line with a ref, and indexed text never starts a line at all. So no
    indexed text can pass for a hit or for a note of klodmem's.
    """

    budget = 19_000  # characters of a reply
    listing_budget = 7_500  # The same for sessions, which get less detail the more there are.
    for_person = False  # Whether the reply goes to a screen, not to a model or a pipe.

    def heading(self, text: str) -> str:
        """Return the line above a group of hits."""
        return f"# {text}"

    def hit(self, ref: str, label: str, snippet: Snippet, remark: str = "") -> str:
        """Return a hit. Its snippet may have several lines."""
        parts = [shown_ref(ref), label, remark, snippet.text]
        return " ".join(filter(None, parts)).replace("\n", "\n| ")

    def related(self, relation: str, ref: str, snippet: Snippet) -> str:
        """Return a message that belongs to the hit above it."""
        text = f"{relation} {ref} {snippet.text}"
        return self.detail(text.replace("\n", "\n  | "))

    def cut(self, text: str, width: int) -> str:
        """Return a name or title on one line. A style that has room for more may give more."""
        return one_line(text, width)

    def line(self, text: str) -> str:
        """Return a line of klodmem's own words."""
        return text

    def paragraph(self, text: str) -> str:
        """Return such a line, set apart from what is above it."""
        return text

    def detail(self, text: str) -> str:
        """Return a line that belongs to the one above it."""
        return f"  {text}"

    def gap(self) -> list[str]:
        """Return the blank lines that part two blocks."""
        return []

    def body(self, text: str, form: Form) -> str:
        """Return the whole text of a message or note."""
        return "\n".join(f"| {line}" for line in text.split("\n"))

    def notice(self, text: str) -> str:
        """Return a remark on the reply's own limits."""
        return f"Note: {one_line(text, 700)}"

    def day(self, milliseconds: int) -> str:
        """Return the day of a time."""
        return day(milliseconds)

    def period(self, first: int, last: int) -> str:
        """Return when a session was active."""
        return period(first, last)

    def project(self, project: Project) -> str:
        """Return a project's name."""
        return self.cut(project.name, 40)

    def read(self, ref: str, offset: int = 0) -> str:
        """Return the words with which to ask for a ref."""
        words = f"ref={shown_ref(ref)}"
        return f"{words} offset={offset}" if offset else words

    def argument(self, name: str, value: object) -> str:
        """Return the words with which to ask again with another value of an argument."""
        return f"{name}={value}"

    def invitation(self) -> str:
        """Return the sentence that says how to read a hit."""
        return "Read one with ref=."


def fitting(blocks: Iterable[str], room: int) -> list[str]:
    """Return the first blocks that fit in so many characters, and at least one."""
    taken: list[str] = []
    for block in blocks:
        room -= len(block) + 1
        if taken and room < 0:
            break
        taken.append(block)
    return taken


def label(form: Form, kind: str = "") -> str:
    """Return what a message is called: its role if it is talk, and else its kind."""
    kind = kind or form.kind
    return form.role if kind == "message" else kind


def _local_time(milliseconds: int) -> datetime | None:
    """Return a time in the local zone, or None if it is missing or out of range."""
    if not milliseconds:
        return None
    try:
        return datetime.fromtimestamp(milliseconds / 1000)
    except (OSError, OverflowError, ValueError):
        return None


def day(milliseconds: int) -> str:
    """Return a time as `2026-03-01`."""
    moment = _local_time(milliseconds)
    return f"{moment:%Y-%m-%d}" if moment else _UNDATED


def minute(milliseconds: int) -> str:
    """Return a time as `2026-03-01 14:30`."""
    moment = _local_time(milliseconds)
    return f"{moment:%Y-%m-%d %H:%M}" if moment else _UNDATED


def period(first: int, last: int) -> str:
    """Return a period as `2026-03-01 14:30 to 16:00`, without repeating the day."""
    start = minute(first)
    end = minute(last)
    if start == end:
        return start
    return f"{start} to {end.removeprefix(day(first) + ' ')}"


def age(milliseconds: int) -> str:
    """Return a recent time as `3 days ago`, and any other as its day."""
    moment = _local_time(milliseconds)
    if moment is None:
        return _UNDATED
    elapsed = int(time.time() * 1000) - milliseconds
    days = (date.today() - moment.date()).days
    if elapsed < -MINUTE_MS or days > _RECENT_DAYS:  # A time in the future is from a wrong clock.
        return day(milliseconds)
    if elapsed < MINUTE_MS:
        return "just now"
    if elapsed < HOUR_MS:
        return f"{elapsed // MINUTE_MS} min ago"
    if days == 0:
        return f"{counted(elapsed // HOUR_MS, 'hour')} ago"
    if days == 1:
        return "yesterday"
    return f"{days} days ago"


def counted(number: int, noun: str) -> str:
    """Return `1 note` or `1,200 notes`."""
    plural = "" if number == 1 else "s"
    return f"{number:,} {noun}{plural}"


def short_path(path: str, width: int = 200) -> str:
    """Return a path with `~` for the home folder. If it is too long, its start is cut."""
    home = os.path.expanduser("~")
    if path.startswith(home + os.sep):
        path = "~" + path.removeprefix(home)
    path = one_line(path, 2000)
    if len(path) <= width:
        return path
    return "…" + path[-(width - 1) :]


def agent_mark(agent: str) -> str:
    """Return an agent's name, unless it is Claude Code, which goes without saying."""
    return "" if agent == CLAUDE.name else agent


def heading_of(*parts: str) -> str:
    """Join the parts of a heading that are not empty."""
    return " · ".join(filter(None, parts))


def provenance(session: Session) -> list[str]:
    """Return the marks that set a session apart from an ordinary one of the user's."""
    transcript = session.transcript
    marks = [agent_mark(transcript.agent)]
    if session.parent:
        marks.append(f"subagent of {session.parent}")
    if not transcript.machine:  # All that is known of another machine is from its archive.
        marks.append(_SOURCE_MARKS.get(transcript.source, ""))
    marks += _place_marks(transcript.machine, transcript.origin)
    if transcript.is_scripted:
        marks.append("run by a program")
    return [mark for mark in marks if mark]


def note_provenance(note: Note) -> list[str]:
    """Return the marks that set a note apart from an ordinary one of the user's."""
    marks = [agent_mark(note.agent)]
    if note.is_archived and not note.machine:
        marks.append("archived")
    marks += _place_marks(note.machine, note.origin)
    return [mark for mark in marks if mark]


def _place_marks(machine: str, origin: str) -> list[str]:
    """Return the marks that name another machine and an extra root."""
    marks = []
    if machine:
        marks.append(f"on {one_line(machine, 40)}")
    if origin:
        marks.append(f"from {short_path(origin, 80)}")
    return marks
