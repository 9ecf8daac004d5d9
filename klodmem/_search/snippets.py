"""The part of a text that shows best why it matched: as one line, or as an excerpt of several."""

import re
from typing import NamedTuple

from klodmem._search.query.expand import Terms
from klodmem._search.query.matcher import Matcher, Span
from klodmem._text.clean import visible

_BOLD = re.compile(r"(?<![\w*])\*\*([^\s*/][^*]{0,200}?)\*\*(?![\w*])")
_RULE = re.compile(r"([-=─━_*#.~^])\1{7,}")
_LAYOUT = re.compile(r"[-:| ]*")  # a line that is blank, a rule, or the one under a table's head
_LINE_GAP = re.compile(r"\n")
_SENTENCE_GAP = re.compile(
    r"\n(?!(?<=[^\n]{50}[^.!?:\n]\n) *(?:[a-z(\[]|`[^`]))"  # not where a paragraph was wrapped
    r"| (?:(?<=\D[.!?] )|(?<=\d{3}[.!?] ))(?![a-z])"  # not after "e.g." or a list's number
    r"|(?<=[。！？])"
)
_OPENER = re.compile(r"(?m)^#+ .*$|^```\w+$|:$")
LINE = 190  # characters
_LONG_WORD = 30
_NEARLY = 1.25
_LEAD_IN = 0.3  # of the width, for the sentences before a match


class Marker(NamedTuple):
    """What to mark in a text, and how much each term counts in choosing the part to show."""

    matcher: Matcher
    emphasis: list[float]

    @classmethod
    def of(cls, terms: Terms) -> "Marker":
        """A snippet is placed by the query's words. Synonyms only break ties."""
        return cls(terms.matcher, [w if terms.nominating >> n & 1 else w / 100 for n, w in enumerate(terms.weight)])


NO_MARKS = Marker(Matcher(()), [])


class Snippet(NamedTuple):
    text: str
    marker: Marker = NO_MARKS
    is_code: bool = False  # then it must not be wrapped

    @property
    def marks(self) -> tuple[tuple[int, int], ...]:
        """Where the query's words are in it. Neighbours are one mark."""
        marks: list[tuple[int, int]] = []
        for start, end, _ in self.marker.matcher.find(self.text):
            if marks and start <= marks[-1][1] + 1:
                marks[-1] = marks[-1][0], max(end, marks[-1][1])
            else:
                marks.append((start, end))
        return tuple(marks)


class _Bounds(NamedTuple):
    start: int
    end: int
    starts_whole: bool = True  # at the start of a sentence or line
    ends_whole: bool = True


class Quote(NamedTuple):
    """A text that matched. Whoever shows it decides how much room it gets."""

    text: str
    marker: Marker = NO_MARKS
    spans: list[Span] | None = None  # the matches, if they have been found already
    lead: str = ""  # its start, which is always shown
    is_code: bool = False
    is_cut_before: bool = False  # whether it is only a part of its message
    is_cut_after: bool = False

    def line(self, width: int = LINE) -> Snippet:
        words = unbold(self._part(width)).split()
        return Snippet(_RULE.sub(r"\1\1\1", " ".join(words)), self.marker)

    def excerpt(self, width: int) -> Snippet:
        """One continuous stretch, with its lines and their indents. A text that nearly fits is given whole."""
        text = self._part(len(self.text) if len(self.text) <= width * _NEARLY else width)
        lines = (text if self.is_code else unbold(text)).split("\n")
        text = "\n".join(_unpadded(line) for line in lines if not _LAYOUT.fullmatch(line))
        return Snippet(_RULE.sub(r"\1\1\1", text), self.marker, self.is_code)

    def whole(self) -> Snippet:
        """As it was written."""
        return Snippet(self._part(len(self.text)), self.marker, self.is_code)

    def _part(self, width: int) -> str:
        """With signs of what is left out."""
        text, spans = visible(self.text), self.spans or []
        if len(text) > width and not (spans and len(text) == len(self.text)):
            spans = self.marker.matcher.find(text)
        bounds = _bounds(text, spans, self.marker.emphasis, width, _LINE_GAP if self.is_code else _SENTENCE_GAP)
        opening = closing = ""
        if bounds.start or self.is_cut_before:
            if self.lead:
                opening = f"{self.lead} …"
            elif not bounds.starts_whole:
                opening = "…"
        if bounds.end < len(text) or self.is_cut_after:
            closing = " …" if bounds.ends_whole else "…"
        return opening + text[bounds.start : bounds.end].rstrip() + closing


def unbold(text: str) -> str:
    return _BOLD.sub(r"\1", text) if "**" in text else text


def window(text: str, terms: Terms, width: int) -> str:
    marker = Marker.of(terms)
    bounds = _bounds(
        text, marker.matcher.find(text) if len(text) > width else [], marker.emphasis, width, _SENTENCE_GAP
    )
    return text[bounds.start : bounds.end]


def _unpadded(line: str) -> str:
    """Without the spaces that only line up a table."""
    return " ".join(line.split()) if line.startswith("|") else line.rstrip()


def _densest(spans: list[Span], emphasis: list[float], width: int) -> tuple[int, int]:
    """The stretch of at most `width` characters that holds the most of the query."""
    best, found = -1.0, (0, 0)
    for first, span in enumerate(spans[:100]):
        ends: dict[int, int] = {}
        for other in spans[first : first + 20]:
            if other.end - span.start > width and ends:
                break
            ends.setdefault(other.term, other.end)
        if (worth := sum(emphasis[term] for term in ends)) > best:
            best, found = worth, (span.start, min(max(ends.values()), span.start + width))
    return found


def _bounds(text: str, spans: list[Span], emphasis: list[float], width: int, gap: re.Pattern[str]) -> _Bounds:
    """Whole sentences where they fit, and else whole words. What follows a match tends to be the answer."""
    if len(text) <= width:
        return _Bounds(0, len(text))
    first, last = _densest(spans, emphasis, width * 4 // 5)
    start, starts_whole = _start(text, first, last, width, gap)
    if len(text) <= start + width:
        return _Bounds(start, len(text), starts_whole)
    ends = [found.start() for found in gap.finditer(text, max(last, start + width // 3), start + width + 1)]
    if ends:
        # A heading, or a line that announces the next, ends nothing.
        closing = [end for end in ends if not _OPENER.search(text, text.rfind("\n", 0, end) + 1, end)]
        return _Bounds(start, (closing or ends)[-1], starts_whole)
    space = text.rfind(" ", max(start + width - 15, last), start + width)
    return _Bounds(start, space if space >= 0 else start + width, starts_whole, ends_whole=False)


def _start(text: str, first: int, last: int, width: int, gap: re.Pattern[str]) -> tuple[int, bool]:
    """Where to start so as to show `first` to `last`, and whether a sentence starts there."""
    earliest = max(last - width, 0)
    starts = [0] if earliest == 0 else []
    starts += [found.end() for found in gap.finditer(text, earliest - 1, first + 2) if found.end() <= first]
    if starts:
        lead_in = int(width * _LEAD_IN) if width > LINE else 0
        wanted = min(first - lead_in, len(text) - width)  # no room is left unused at the end of the text
        return next((start for start in starts if start >= wanted), starts[-1]), True
    start = max(min(first - (width - (last - first)) * 2 // 5, len(text) - width), 0)
    next_word = text.find(" ", start, min(start + _LONG_WORD, first)) + 1
    this_word = text.rfind(" ", max(start - _LONG_WORD, earliest), start) + 1
    return next_word or this_word or start, False
