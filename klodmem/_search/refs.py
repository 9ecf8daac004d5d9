"""Refs: the short names by which hits are read again."""

import os
import re
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from klodmem._disk.files import printable
from klodmem._disk.projects import base_name, identity
from klodmem._errors import NotFoundError, UsageError
from klodmem._index.snapshot import Snapshot
from klodmem._model import Note, Transcript
from klodmem._text.clean import visible

_HANDLE = 8
END = 10**10  # the last line of `HANDLE:FIRST-`
_HISTORY = re.compile(
    r"(?:.*[/\\](?=.*\.jsonl))?(?:agent-)?([^\s:/\\.]{1,120})(?:\.jsonl)?(?::(\d{1,10})(-\d{0,10})?)?"
)
_TAIL = re.compile(r"(.+):-(\d{1,10})")
_NOTE = re.compile(
    r"(.+\.(?:md|markdown))(?::(\d{1,10})(?:-\d{0,10})?)?", re.IGNORECASE | re.DOTALL
)
_LINK = re.compile(r"\[\[([^\]|#]+)[^\]]*\]\]")
_NAME = re.compile(r"([^:]{1,200})(?::(\d{1,10}))?")


class HistoryRef(NamedTuple):
    handle: str
    first: int = 0  # 0 for the whole session
    last: int = 0  # 0 unless it is a range
    is_tail: bool = False  # of a range that was asked for by its end


class NoteRef(NamedTuple):
    name: str  # a path, a file's name, or the name in its frontmatter
    line: int = 1

    @property
    def path(self) -> str:
        return os.path.abspath(os.path.expanduser(self.name))


def _history_ref(handle: str, line: str | None, until: str | None) -> HistoryRef | None:
    """None if its lines make no sense."""
    first = int(line or 0)
    last = int(until[1:] or END) if until else 0
    return (
        HistoryRef(handle, first, last)
        if line is None or (first and (not until or first <= last))
        else None
    )


def _unwrapped(text: str) -> str:
    return text.removeprefix("ref=").strip("`'\"")


def parse_ref(text: str) -> HistoryRef | NoteRef:
    """A bare word is taken for a handle. `resolve` tries it as a note's name too, and knows tails."""
    bare = _unwrapped(text)
    if link := _LINK.fullmatch(bare):
        bare = link[1].strip()
    elif note := _NOTE.fullmatch(bare):
        with suppress(ValueError):  # characters that no file's or user's name can hold
            os.fsencode(note[1])
            return NoteRef(note[1], int(note[2] or 1))
    elif (match := _HISTORY.fullmatch(bare.replace("–", "-"))) and bare.isprintable():
        if ref := _history_ref(*match.groups()):
            return ref
        bare = ""
    if (named := _NAME.fullmatch(bare)) and bare.isprintable():
        return NoteRef(named[1], int(named[2] or 1))
    raise UsageError(
        "`ref` must be HANDLE, HANDLE:LINE, HANDLE:FIRST-LAST, HANDLE:-COUNT, /path/note.md:LINE or a note's name, "
        f"with lines counted from 1; not {text[:80]!r}."
    )


def resolve(snapshot: Snapshot, text: str, *, prefer_notes: bool = False) -> HistoryRef | NoteRef:
    if (tail := _TAIL.fullmatch(_unwrapped(text))) and int(tail[2]):
        session = parse_ref(tail[1])
        if isinstance(session, HistoryRef) and not session.first:
            return _tail_of(snapshot, session.handle, int(tail[2]))
    ref = parse_ref(text)
    if (
        isinstance(ref, HistoryRef)
        and not ref.last
        and (prefer_notes or not sessions_at(snapshot, ref.handle))
    ):
        name = _unwrapped(text).partition(":")[0]
        if snapshot.notes.named(name):
            return NoteRef(name, ref.first or 1)
    return ref


def _tail_of(snapshot: Snapshot, handle: str, count: int) -> HistoryRef:
    """The range of a session's last messages."""
    fullest = max(copies_of(snapshot, handle), key=lambda copy: copy.lines)
    lines = (passage.line for passage in snapshot.latest(fullest) if not passage.part)
    return HistoryRef(handle, min(islice(lines, count), default=0) or 1, END, is_tail=True)


def notes_at(snapshot: Snapshot, ref: NoteRef) -> list[Note]:
    """From the index, never from the path: a ref cannot be made to read a file that is not allowed."""
    if note := snapshot.notes.at(ref.path):
        return [note]
    if os.path.isabs(os.path.expanduser(ref.name)):
        found = [
            note
            for note in snapshot.notes.named(base_name(ref.name))
            if identity(note.path) == identity(ref.path)
        ]
        found = found or [
            note for note in snapshot.notes.all() if shown_ref(printable(note.path)) == ref.name
        ]
    else:
        found = snapshot.notes.named(ref.name)
    if not found:
        raise NotFoundError(
            f"`ref`: {printable(ref.name)} is not an indexed note. It may be deleted or forgotten."
        )
    return found


def shown_ref(ref: str) -> str:
    """A file's name may hold what must not be printed. Its ref can be read in this form too."""
    return visible(ref).replace("\n", " ")


def handle_of(snapshot: Snapshot, name: str) -> str:
    """The start of a transcript's name, as long as it must be to tell it from all others."""
    short = name[:_HANDLE]
    if "-" in short:  # a subagent's name is its own id, which may be short, and then its session's
        copies = snapshot.transcripts.named(name, include_hidden=True)
        short = next(
            (copy.subagent[:_HANDLE] for copy in copies if copy.name == name and copy.subagent),
            short,
        )
    others = set(snapshot.transcripts.names(short)) - {name}
    if not others:
        return short
    shared = max(len(os.path.commonprefix([name, other])) for other in others)
    return name[: max(shared + 1, _HANDLE)]


def sessions_at(snapshot: Snapshot, handle: str) -> list[Transcript]:
    """All transcripts that a handle may mean. It may also be the start of the agent's own id for a session."""
    transcripts = snapshot.transcripts
    found = (
        transcripts.named(handle)
        or transcripts.named(handle.lower())
        or snapshot.with_session_id(handle.lower())
    )
    if named := [each for each in found if each.name == handle]:
        return named
    if subagents := [each for each in found if handle in (each.subagent, each.subagent[:_HANDLE])]:
        # The first of them went by this handle until the second came, and a ref must stay valid.
        eldest = min(subagents, key=lambda each: (each.first, each.name))
        return [each for each in subagents if each.name == eldest.name]
    if len({each.session for each in found}) == 1 and not any(each.subagent for each in found):
        latest = max(
            found, key=lambda each: each.last
        )  # a thread that was reverted goes on in another file
        return [each for each in found if each.name == latest.name]
    return found


def copies_of(snapshot: Snapshot, handle: str, argument: str = "ref") -> list[Transcript]:
    """Every copy of the transcript that a handle names, the one to prefer first."""
    found = sessions_at(snapshot, handle)
    names = sorted({transcript.name for transcript in found})
    if not names:
        raise NotFoundError(
            f"`{argument}`: no session starts with {handle!r}. It may be deleted or forgotten."
        )
    if len(names) > 1:
        listed = ", ".join(
            [*(handle_of(snapshot, name) for name in names[:10]), *(["…"] if names[10:] else [])]
        )
        raise UsageError(
            f"`{argument}`: {handle!r} is ambiguous. It starts these sessions: {listed}."
        )
    return sorted(found, key=lambda transcript: transcript.precedence)
