"""Refs: the short addresses by which hits are read again, such as `7c1e42b9:14`.

The part before the colon is a *handle*: the start of a transcript's name.
"""

import os
import re
from itertools import islice
from typing import NamedTuple

from klodmem._disk.files import printable
from klodmem._disk.projects import base_name, identity
from klodmem._errors import NotFoundError, UsageError
from klodmem._index.snapshot import Snapshot
from klodmem._model import Note, Transcript
from klodmem._text.clean import visible
from klodmem._text.tokens import shared_prefix

END = 10**15  # the last line of `HANDLE:FIRST-`

_HANDLE_LENGTH = 8
_MAX_LISTED = 10  # sessions, for an ambiguous handle

# These are compiled on first use, since a search parses no ref.
_HISTORY_REF = r"""(?x)
    (?: .*[/\\] (?=.*\.jsonl) )? (?: agent- )?         # the file's path will do as well
    (?P<handle> [^\s:/\\.]{1,120} ) (?: \.jsonl )?
    (?: : (?P<first> \d{1,15} ) (?P<range> - (?P<last> \d{0,15} ) )? )?
"""
_TAIL_REF = r"(?P<session>.+):-(?P<count>\d{1,10})"
_NOTE_PATH = r"(?is)(?P<path>.+\.(?:md|markdown))(?::(?P<line>\d{1,10})(?:-\d{0,10})?)?"
_NOTE_NAME = r"(?P<name>[^:]{1,200})(?::(?P<line>\d{1,10}))?"
# [[name]], perhaps with |a label or #a heading after the name.
_WIKI_LINK = r"\[\[(?P<name>[^\]|#]+)[^\]]*\]\]"


class HistoryRef(NamedTuple):
    """A session, one line of it, or a range of its lines."""

    handle: str
    first: int = 0  # 0 for the whole session
    last: int = 0  # 0 unless it is a range
    is_tail: bool = False  # whether the range was asked for as the last messages


class NoteRef(NamedTuple):
    """A line of a note."""

    name: str  # a path, a file's name, or the name in its frontmatter
    line: int = 1

    @property
    def path(self) -> str:
        """Return the name as an absolute path."""
        return os.path.abspath(os.path.expanduser(self.name))


def parse_ref(text: str) -> HistoryRef | NoteRef:
    """Parse a ref without looking at the index. A bare word is taken for a handle."""
    bare = _unwrapped(text)
    link = re.fullmatch(_WIKI_LINK, bare)
    path = re.fullmatch(_NOTE_PATH, bare)
    # An editor or a model may turn the hyphen of a range into a dash.
    history = re.fullmatch(_HISTORY_REF, bare.replace("–", "-"))
    ref: HistoryRef | NoteRef | None
    if link:
        ref = _parse_note_name(link["name"].strip())
    elif path:
        ref = _parse_note_path(path)
    elif history and bare.isprintable():
        ref = _parse_lines(history)
    else:
        ref = _parse_note_name(bare)
    if ref is None:
        raise UsageError(
            "`ref` must be HANDLE, HANDLE:LINE, HANDLE:FIRST-LAST, HANDLE:-COUNT, "
            f"/path/note.md:LINE or a note's name, with lines counted from 1; not {text[:80]!r}."
        )
    return ref


def _unwrapped(text: str) -> str:
    """Remove what may have been copied along with a ref."""
    return text.removeprefix("ref=").strip("`'\"")


def _parse_lines(match: re.Match[str]) -> HistoryRef | None:
    """Return the ref that `_HISTORY_REF` has matched, or None if its lines make no sense."""
    handle = match["handle"]
    if match["first"] is None:
        return HistoryRef(handle)
    first = int(match["first"])
    if first == 0:
        return None
    if not match["range"]:
        return HistoryRef(handle, first)
    last = int(match["last"] or END)
    return HistoryRef(handle, first, last) if first <= last else None


def _parse_note_path(match: re.Match[str]) -> NoteRef | None:
    """Return the ref that `_NOTE_PATH` has matched, or None if no file can have that path."""
    try:
        os.fsencode(match["path"])
    except ValueError:
        return None
    return NoteRef(match["path"], int(match["line"] or 1))


def _parse_note_name(text: str) -> NoteRef | None:
    """Parse a note's name and an optional line. Return None if the text is no such thing."""
    match = re.fullmatch(_NOTE_NAME, text)
    if not match or not text.isprintable():
        return None
    return NoteRef(match["name"], int(match["line"] or 1))


def resolve(snapshot: Snapshot, text: str, *, prefer_notes: bool = False) -> HistoryRef | NoteRef:
    """Parse a ref with the index at hand, which decides on `HANDLE:-COUNT` and on bare words."""
    bare = _unwrapped(text)
    tail = re.fullmatch(_TAIL_REF, bare)
    if tail and int(tail["count"]):
        session = parse_ref(tail["session"])
        if isinstance(session, HistoryRef) and not session.first:
            return _last_messages(snapshot, session.handle, int(tail["count"]))

    ref = parse_ref(text)
    if isinstance(ref, NoteRef) or ref.last:
        return ref
    name = bare.partition(":")[0]
    may_be_note = prefer_notes or not sessions_at(snapshot, ref.handle)
    if may_be_note and snapshot.notes.named(name):
        return NoteRef(name, ref.first or 1)
    return ref


def _last_messages(snapshot: Snapshot, handle: str, count: int) -> HistoryRef:
    """Return the range that holds a session's last messages."""
    fullest = max(copies_of(snapshot, handle), key=lambda copy: copy.last_line)
    starts = (passage for passage in snapshot.latest(fullest) if not passage.part)
    first = min((passage.line for passage in islice(starts, count)), default=1)
    return HistoryRef(handle, max(first, 1), END, is_tail=True)


def notes_at(snapshot: Snapshot, ref: NoteRef) -> list[Note]:
    """Return the notes that a ref may mean, or raise `NotFoundError`.

    They come from the index and never from the disk, so a ref cannot be made to read other files.
    """
    note = snapshot.notes.at(ref.path)
    if note:
        return [note]
    if os.path.isabs(os.path.expanduser(ref.name)):
        found = _notes_at_other_spelling(snapshot, ref)
    else:
        found = snapshot.notes.named(ref.name)
    if not found:
        problem = f"{printable(ref.name)} is not an indexed note"
        raise NotFoundError(f"`ref`: {problem}. It may be deleted or forgotten.")
    return found


def _notes_at_other_spelling(snapshot: Snapshot, ref: NoteRef) -> list[Note]:
    """Find a note by a path that leads to its file, or else by its path as replies show it."""
    namesakes = [note for note in snapshot.notes.named(base_name(ref.name)) if not note.machine]
    found = [note for note in namesakes if identity(note.path) == identity(ref.path)]
    if found:
        return found
    return [note for note in snapshot.notes.all() if shown_ref(printable(note.path)) == ref.name]


def shown_ref(ref: str) -> str:
    """Return a ref without what must not be printed. It can be read in that form too."""
    return visible(ref).replace("\n", " ")


def handle_of(snapshot: Snapshot, name: str) -> str:
    """Return the start of a transcript's name, as long as it must be to tell it from all others."""
    short = name[:_HANDLE_LENGTH]
    if "-" in short:
        # A subagent's name is its own id, which may be shorter than a handle, then its session's.
        for copy in snapshot.transcripts.named(name, include_hidden=True):
            if copy.name == name and copy.subagent:
                short = copy.subagent[:_HANDLE_LENGTH]
                break
    others = set(snapshot.transcripts.names(short)) - {name}
    if not others:
        return short
    shared = max(len(shared_prefix(name, other)) for other in others)
    return name[: max(shared + 1, _HANDLE_LENGTH)]


def sessions_at(snapshot: Snapshot, handle: str) -> list[Transcript]:
    """Return all transcripts that a handle, or the start of an agent's own id, may mean."""
    found = (
        snapshot.transcripts.named(handle)
        or snapshot.transcripts.named(handle.lower())
        or snapshot.with_session_id(handle)
        or snapshot.with_session_id(handle.lower())
    )
    name = _name_meant(found, handle)
    if name is None:
        return found
    return [transcript for transcript in found if transcript.name == name]


def _name_meant(found: list[Transcript], handle: str) -> str | None:
    """Return which of the names that start with a handle is meant, if that can be told."""
    if any(transcript.name == handle for transcript in found):
        return handle
    subagents = [
        transcript
        for transcript in found
        if handle in (transcript.subagent, transcript.subagent[:_HANDLE_LENGTH])
    ]
    if subagents:
        # The first of them went by this handle until the second came, and a ref must stay valid.
        return min(subagents, key=lambda each: (each.first, each.name)).name
    sessions = {transcript.session for transcript in found}
    if len(sessions) == 1 and not any(transcript.subagent for transcript in found):
        # A thread that was reverted goes on in another file.
        return max(found, key=lambda each: each.last).name
    return None


def copies_of(snapshot: Snapshot, handle: str, argument: str = "ref") -> list[Transcript]:
    """Return every copy of the one transcript that a handle names, the one to prefer first.

    If there is none, or several, the error names `argument`.
    """
    found = sessions_at(snapshot, handle)
    names = sorted({transcript.name for transcript in found})
    if not names:
        problem = f"no session starts with {handle!r}"
        raise NotFoundError(f"`{argument}`: {problem}. It may be deleted or forgotten.")
    if len(names) > 1:
        handles = [handle_of(snapshot, name) for name in names[:_MAX_LISTED]]
        if len(names) > _MAX_LISTED:
            handles.append("…")
        problem = f"{handle!r} is ambiguous. It starts these sessions: {', '.join(handles)}"
        raise UsageError(f"`{argument}`: {problem}.")
    return sorted(found, key=lambda transcript: transcript.precedence)
