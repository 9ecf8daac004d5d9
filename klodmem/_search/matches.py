"""A match, which is a scored passage on its way to becoming a hit, and the folding of repeats."""

import re
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import Any

from klodmem._disk.projects import path_in_main_checkout
from klodmem._model import (
    NOTE_FORMS,
    PROMPTS,
    TOOL_TRAFFIC,
    Corpus,
    Note,
    Passage,
    Transcript,
    Workspace,
)
from klodmem._search.matcher import Span
from klodmem._search.scope import is_whole_message

# What differs between two runs of one thing: a number, a hash or a temporary path.
_VOLATILE = r"[a-f]{0,8}\d[0-9a-f]*|/tmp/\S*"
# A number that does tell two failures apart: "status 503", "404 Not Found" or "TS2345".
_ERROR_CODE = (
    r"(?i:\b(?:http\S{0,4}|status|code|errno|error|signal)\W{1,4})(\d{1,5})\b"
    r"|\b([1-5]\d\d) [A-Z]"
    r"|\b([A-Z]{1,4}-?\d{3,5})\b"
)
_SHORT_REMARK = 200  # characters; in talk that is no longer, a number is the point
_OPENING_WORDS = 12
_FIRST_WORDS = 60  # of a long text, these and the last ones are compared
_LAST_WORDS = 30


class Match:
    """A passage that the search has read, and what is known of it. Masks are sets of terms."""

    def __init__(self, passage: Passage, record: Hashable, precedence: Any) -> None:
        self.id = passage.id
        # What to show. Folding may put a better copy here. A note's passage has the note's time.
        self.passage = passage
        self.record = record  # the same for all copies of one message or note
        self.precedence = precedence  # of several copies, the one with the lowest is shown
        # Only matches with the same likeness are compared for folding. None is like no other.
        self.likeness: Hashable = None
        self.alike: dict[Hashable, Match] = {}  # those folded into it, by their record

        self.score = 0.0
        self.word_score = 0.0  # the score before its form and its session are weighed in
        self.mask = 0  # the terms in its text, its heading or its note's card
        self.mask_with_neighbours = 0
        self.heading_mask = 0  # the terms in its heading or its note's card
        self.spans: list[Span] = []  # where the terms are in its text
        self.is_exact = False  # whether it holds a wording as it was typed
        self.by_meaning = False  # whether an embedder found it

        # Set if the query names this very message, such as "where it was made" for a commit.
        self.named_as = ""
        self.made = ""  # the commit or pull request, in that case

    @property
    def corpus(self) -> Corpus:
        """Return the corpus that it is from."""
        return "memory" if self.passage.form in NOTE_FORMS else "history"


def message_record(passage: Passage) -> Hashable:
    """Return a key that is the same for the copies of a message, in forks and other folders."""
    # An agent may use a record's id again for other content, so that counts too. The passages of
    # a long message must share the key, which is why their text does not.
    content: object = ""
    if passage.form in TOOL_TRAFFIC:
        content = passage.link
    elif is_whole_message(passage):
        content = passage.text
    # A queued prompt has no id but its text. Typed again, it is another message.
    time = passage.time if passage.is_provisional else 0
    return passage.key, time, passage.form.kind, content


def message_likeness(passage: Passage, transcript: Transcript) -> Hashable:
    """Return a cheap key that near-identical messages share, and few others do."""
    first_words = passage.text.split(maxsplit=_OPENING_WORDS)[:_OPENING_WORDS]
    opening = " ".join(filter(str.isalpha, first_words)).lower()
    rough_length = passage.text.count(" ") // 20
    form = passage.form
    return form.role, form.kind, transcript.is_scripted, rough_length, opening


def note_record(note: Note) -> Hashable:
    """Return a key that is the same for a note's copies in other roots, worktrees and machines."""
    if note.folder and not note.machine:
        return path_in_main_checkout(note.path)
    return note.key, note.file_name, note.slug


def note_precedence(note: Note, current: Container[Workspace] = ()) -> tuple[bool, bool, int, str]:
    """Return a key by which the copy to show sorts first: this machine's, in this checkout.

    Failing that it is the one in the main checkout, which has the shortest path.
    """
    is_elsewhere = bool(note.origin or note.machine)
    path_length = len(note.path) if note.folder else 0
    return is_elsewhere, note.workspace not in current, path_length, note.path


class Repeats:
    """Folds matches. Copies of one record become one hit; near-identical ones, one with a count."""

    def __init__(self) -> None:
        self._by_record: dict[Hashable, Match] = {}
        self._prompt_records: dict[Hashable, Hashable] = {}
        self._first_by_likeness: dict[Hashable, Match] = {}
        self._by_normal_form: dict[Hashable, dict[Hashable, Match]] = {}  # for each likeness

    def distinct(self, batches: Iterable[list[Match]]) -> Iterator[Match]:
        """Yield the first match of each kind. A batch is folded whole, so that counts are full."""
        for batch in batches:
            firsts = []
            for match in batch:
                is_new = not self.has(match)
                if self.fold(match) is match and is_new:
                    firsts.append(match)
            yield from firsts

    def has(self, match: Match) -> bool:
        """Tell whether a match's record has been added before."""
        return match.record in self._by_record

    def fold(self, match: Match) -> Match:
        """Add a match. Return the one that stands for it, which is itself if it is the first."""
        self._unify_rewritten_prompt(match)
        first = self._by_record.get(match.record) or self._first_like(match)
        self._by_record[match.record] = first
        if first.record != match.record:
            first.alike.setdefault(match.record, match)
        elif match.passage.text == first.passage.text and match.precedence < first.precedence:
            first.passage = match.passage
            first.precedence = match.precedence
        return first

    def _unify_rewritten_prompt(self, match: Match) -> None:
        """Give a prompt the record of its first writing. A client may repeat it under a new id."""
        passage = match.passage
        if passage.form in PROMPTS and passage.time and is_whole_message(passage):
            same_prompt = (passage.owner, passage.time, passage.text)
            match.record = self._prompt_records.setdefault(same_prompt, match.record)

    def _first_like(self, match: Match) -> Match:
        """Return the first match that is nearly the same as this one, which may be itself."""
        if match.likeness is None:
            return match
        first = self._first_by_likeness.setdefault(match.likeness, match)
        if first is match or match.corpus == "memory":
            return first
        # A normal form is costly, so it is worked out only once two matches share a likeness.
        if match.likeness not in self._by_normal_form:
            self._by_normal_form[match.likeness] = {_normal_form(first): first}
        return self._by_normal_form[match.likeness].setdefault(_normal_form(match), match)


def _normal_form(match: Match) -> Hashable:
    """Return what is left of a message without its numbers, hashes, case and spacing."""
    passage = match.passage
    words = passage.text.split()
    if passage.form not in TOOL_TRAFFIC and len(passage.text) <= _SHORT_REMARK:
        return " ".join(words).lower()
    if len(words) > _FIRST_WORDS + _LAST_WORDS:
        words = words[:_FIRST_WORDS] + words[-_LAST_WORDS:]
    text = " ".join(words)
    codes = tuple(re.findall(_ERROR_CODE, text))
    # With the mask, a number that the query asks for keeps its text apart.
    return match.mask, re.sub(_VOLATILE, "0", text.lower()), codes
