"""A scored row on its way to becoming a hit, and the fifth step of a search: folding repeats into one."""

import re
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import Any

from klodmem._disk.projects import file_identity
from klodmem._model import PROMPTS, TOOL_TRAFFIC, Corpus, Note, Passage, Transcript, Workspace
from klodmem._search.matcher import Span
from klodmem._search.request import Request
from klodmem._search.scope import is_whole

# In a failure or a log, a number is a line, a time or an id. But a status or an error's code is what it is about.
_CODE = re.compile(
    r"(?i:\b(?:http\S{0,4}|status|code|errno|error|signal)\W{1,4})(\d{1,5})\b"
    r"|\b([1-5]\d\d) [A-Z]|\b([A-Z]{1,4}-?\d{3,5})\b"
)
_VOLATILE = re.compile(r"[a-f]{0,8}\d[0-9a-f]*|/tmp/\S*")
_SHORT = 200  # characters; in so short a remark, a number is the point


class Match:
    def __init__(
        self,
        id: int,
        text: str,
        time: int,
        record: Hashable,
        precedence: Any,
        row: Passage | None = None,
    ) -> None:
        self.id, self.text, self.time = id, text, time
        self.row = row  # None for a note
        self.record = record  # the same for copies of one message or note
        self.precedence = precedence  # the lowest among copies is shown
        self.likeness: Hashable = (
            None  # only matches that share this may be folded, and none that has None
        )
        self.score = 0.0
        self.evidence = 0.0  # the part of its score that comes from words, which tells whether it is any answer at all
        self.mask = 0  # the terms that it holds itself, or on its note's card
        self.around = 0  # with those that its neighbours hold
        self.headed = 0  # those of its heading and card
        self.spans: list[Span] = []  # where those are in its text
        self.is_exact = False  # whether it holds a wording as it was typed
        self.by_meaning = False
        self.made = ""  # what it did, if it made the commit or pull request that was asked for
        self.is_redacted = False  # whether a secret that was asked for was removed from it
        self.alike: dict[Hashable, Match] = {}  # by record

    @property
    def corpus(self) -> Corpus:
        return "history" if self.row else "memory"


def match_of(row: Passage, transcript: Transcript, request: Request) -> Match:
    # An id may be used again for other text. So the text counts too, unless it is only one part of a message.
    content = row.link if row.form in TOOL_TRAFFIC else row.text if is_whole(row) else ""
    record = row.key, row.time if row.is_queued else 0, row.form.kind, content
    match = Match(row.id, row.text, row.time, record, (True, transcript.precedence), row)
    if request.group != "none" and not request.changed:
        # Where the question is which sessions did something, their repeats must not be folded together.
        session = transcript.session if request.file or request.group == "session" else ""
        # The opening words tell most passages apart, and cost far less than their essence.
        opening = " ".join(filter(str.isalpha, row.text.split(maxsplit=12)[:12])).lower()
        length = row.text.count(" ") // 20
        match.likeness = (
            row.form.role,
            row.form.kind,
            transcript.is_scripted,
            session,
            length,
            opening,
        )
    return match


def note_record(note: Note) -> Hashable:
    """The same for its copies: in other roots, and for a project's own file in its other worktrees."""
    return file_identity(note.path) if note.folder else (note.key, note.file_name, note.slug)


def note_precedence(note: Note, current: Container[Workspace] = ()) -> tuple[bool, bool, int, str]:
    """Which of several copies to show: the user's own, and that of the main checkout."""
    return (
        bool(note.origin),
        note.workspace not in current,
        len(note.path) if note.folder else 0,
        note.path,
    )


class Repeats:
    """Copies of a record are one hit. Near-identical records are one hit with a count."""

    def __init__(self) -> None:
        self._by_record: dict[Hashable, Match] = {}
        self._prompts: dict[Hashable, Hashable] = {}  # their records
        self._by_likeness: dict[Hashable, dict[Hashable, Match]] = {}
        self._alone: dict[
            Hashable, Match
        ] = {}  # the first of a likeness, whose essence is not needed yet

    def fold(self, match: Match) -> Match:
        """The match that stands for this one; itself if it is the first of its kind."""
        if (row := match.row) and row.time and row.form in PROMPTS and is_whole(row):
            # A client may write a prompt again under a new id. Its time stays the same.
            match.record = self._prompts.setdefault((row.owner, row.time, row.text), match.record)
        first = self._by_record.get(match.record) or self._first_like(match)
        self._by_record[match.record] = first
        if first.record != match.record:
            first.alike.setdefault(match.record, match)
        elif match.text == first.text and match.precedence < first.precedence:
            first.id, first.row, first.precedence = match.id, match.row, match.precedence
        return first

    def _first_like(self, match: Match) -> Match:
        if (
            match.likeness is None
            or (first := self._alone.setdefault(match.likeness, match)) is match
        ):
            return match
        if match.likeness not in self._by_likeness:
            self._by_likeness[match.likeness] = {_essence(first): first}
        return self._by_likeness[match.likeness].setdefault(_essence(match), match)

    def distinct(self, blocks: Iterable[list[Match]]) -> Iterator[Match]:
        for block in blocks:
            yield from [match for match in block if self.fold(match) is match]


def _essence(match: Match) -> Hashable:
    """What is left of a text without its numbers, hashes and spacing."""
    if match.row is None:
        return None  # a note's likeness says all
    words = match.text.split()
    if match.row.form not in TOOL_TRAFFIC and len(match.text) <= _SHORT:
        return " ".join(words).lower()
    ends = " ".join(words if len(words) <= 90 else words[:60] + words[-30:])
    return match.mask, _VOLATILE.sub("0", ends.lower()), *_CODE.findall(ends)
