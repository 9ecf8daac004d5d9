"""Refs: the short names by which hits are read again."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from klodmem._errors import NotFoundError, UsageError
from klodmem._index.snapshot import Snapshot, Transcript

_HANDLE = 8
_HISTORY = re.compile(r"(?:agent-)?([^\s:/\\.]{1,120})(?:\.jsonl)?(?::(\d{1,10})(?:-(\d{1,10}))?)?")
_NOTE = re.compile(r"(.+\.(?:md|markdown))(?::(\d{1,10})(?:-\d{1,10})?)?", re.IGNORECASE | re.DOTALL)


class HistoryRef(NamedTuple):
    handle: str
    first: int = 0  # 0 for the whole session
    last: int = 0  # 0 unless it is a range


class NoteRef(NamedTuple):
    path: str
    line: int


def parse_ref(text: str) -> HistoryRef | NoteRef:
    if note := _NOTE.fullmatch(text):
        with suppress(ValueError):  # characters that no file's or user's name can hold
            os.fsencode(note[1])
            return NoteRef(os.path.abspath(os.path.expanduser(note[1])), int(note[2] or 1))
    if (match := _HISTORY.fullmatch(text)) and text.isprintable():
        first, last = int(match[2] or 0), int(match[3] or 0)
        if match[2] is None or (first and (match[3] is None or first <= last)):
            return HistoryRef(match[1], first, last)
    raise UsageError(
        f"`ref` must be HANDLE, HANDLE:LINE, HANDLE:FIRST-LAST or /path/note.md:LINE, as a hit gives it, "
        f"with lines counted from 1; not {text[:80]!r}."
    )


def handle_of(snapshot: Snapshot, name: str) -> str:
    others = {transcript.name for transcript in snapshot.named(name[:_HANDLE])} - {name}
    shared = max((len(os.path.commonprefix([name, other])) for other in others), default=0)
    return name[: max(shared + 1, _HANDLE)]


def copies_of(snapshot: Snapshot, handle: str, argument: str = "ref") -> list[Transcript]:
    """Every copy of the transcript that a handle names, the one to prefer first."""
    found = snapshot.named(handle)
    found = [transcript for transcript in found if transcript.name == handle] or found
    names = sorted({transcript.name for transcript in found})
    if not names:
        raise NotFoundError(f"`{argument}`: no session starts with {handle!r}. It may be deleted or forgotten.")
    if len(names) > 1:
        listed = ", ".join(handle_of(snapshot, name) for name in names[:10]) + ", …" * (len(names) > 10)
        raise UsageError(f"`{argument}`: {handle!r} is ambiguous. It starts these sessions: {listed}.")
    return sorted(found, key=lambda transcript: transcript.precedence)
