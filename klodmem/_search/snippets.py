"""The part of a text that shows best why it matched: as one line, or as an excerpt of several."""

import re
from collections import Counter
from typing import NamedTuple

from klodmem._search.matcher import Matcher, Span
from klodmem._search.terms import Terms
from klodmem._text.clean import visible
from klodmem._text.fences import Block, fenced_blocks

_BOLD = re.compile(r"(?<![\w*])\*\*([^\s*/][^*]{0,200}?)\*\*(?![\w*])")
_RULE = re.compile(r"([-=─━_*#.~^])\1{7,}")
_LAYOUT = re.compile(r"[-:| ]*")  # a line that is blank, a rule, or the one under a table's head
_LINE_GAP = re.compile(r"\n")
_SENTENCE_GAP = re.compile(
    r"\n(?!(?<=[^\n]{50}[^.!?:\n]\n) *(?:[a-z(\[]|`[^`]))"  # not where a paragraph was wrapped
    r"| (?:(?<=\D[.!?] )|(?<=\d{3}[.!?] ))(?![a-z])"  # not after "e.g." or a list's number
    r"|(?<=[。！？])"
)
_OPENER = re.compile(r"#+ |.*:\**$")  # a heading, or a line that announces the next
LINE = 190  # characters
_LONG_WORD = 30
_SLACK = (
    0.3  # of the width: how far an excerpt goes out of its way for a better place to start or end
)
_LEAD_IN = 0.3  # of the width, for the sentences before a match


class Marker(NamedTuple):
    """What to mark in a text, and how much each term counts in choosing the part to show."""

    matcher: Matcher
    emphasis: list[float]

    @classmethod
    def of(cls, terms: Terms) -> "Marker":
        """A snippet is placed by the query's words. Synonyms only break ties."""
        return cls(
            terms.matcher,
            [w if terms.nominating >> n & 1 else w / 100 for n, w in enumerate(terms.weight)],
        )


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
        text = visible(self.text)
        start, end, opening, closing = self.stretch(text, width, [])
        words = unbold(opening + text[start:end].rstrip() + closing).split()
        return Snippet(_RULE.sub(r"\1\1\1", " ".join(words)), self.marker)

    def excerpt(self, width: int) -> Snippet:
        """One continuous stretch, with its lines and indents. Fenced code stays as written, so it can be copied."""
        text = visible(self.text)
        blocks = list(fenced_blocks(text)) if "```" in text and not self.is_code else []
        start, end, opening, closing = self.stretch(text, width, blocks)
        if any(block.start < start < block.end for block in blocks):
            opening = "```\n" + opening  # or its closing fence would seem to open one
        pieces = []
        for block in blocks:
            if block.end > start and block.start < end:
                pieces += [
                    self._tidied(text[start : block.start]),
                    text[max(start, block.start) : min(block.end, end)],
                ]
                start = block.end
        pieces.append(self._tidied(text[start:end]))
        return Snippet(
            opening + "\n".join(filter(None, pieces)) + closing, self.marker, self.is_code
        )

    def whole(self) -> Snippet:
        """As it was written."""
        text = visible(self.text)
        _, _, opening, closing = self.stretch(text, len(text), [])
        return Snippet(opening + text.rstrip() + closing, self.marker, self.is_code)

    def ending(self, width: int) -> Snippet:
        """Its last sentences, as one line."""
        end = len(self.text.rstrip()) - 1
        start, is_clean = _Cutter(self.text, width, _SENTENCE_GAP, []).start(end, end)
        return Quote(("" if is_clean else "…") + self.text[start:], self.marker).line(
            width + _LONG_WORD
        )

    def _tidied(self, text: str) -> str:
        lines = (text if self.is_code else unbold(text)).split("\n")
        return _RULE.sub(
            r"\1\1\1", "\n".join(_unpadded(line) for line in lines if not _LAYOUT.fullmatch(line))
        )

    def stretch(self, text: str, width: int, blocks: list[Block]) -> tuple[int, int, str, str]:
        """Where it starts and ends, and the signs of what is left out before and after."""
        cutter = _Cutter(text, width, _LINE_GAP if self.is_code else _SENTENCE_GAP, blocks)
        start, end, starts_whole, ends_whole = 0, len(text), True, True
        if len(text) > cutter.most:
            spans = (
                self.spans
                if self.spans and len(text) == len(self.text)
                else self.marker.matcher.find(text)
            )
            first, last = _densest(spans, self.marker.emphasis, width * 4 // 5)
            start, starts_whole = cutter.start(first, last)
            end, ends_whole = cutter.end(start, last)
        opening = closing = ""
        if self.lead and (start or self.is_cut_before):
            opening = f"{self.lead} …"
        elif not starts_whole:
            opening = "…"
        if end < len(text) or self.is_cut_after:
            closing = " …" if ends_whole else "…"
        return start, end, opening, closing


class _Cutter:
    """Cuts between paragraphs where it can, else between sentences, else between words."""

    def __init__(self, text: str, width: int, gap: re.Pattern[str], blocks: list[Block]) -> None:
        self._text, self._width, self._gap, self._blocks = text, width, gap, blocks
        self._slack = int(width * _SLACK)
        self.most = width + self._slack if width > LINE else width

    def start(self, first: int, last: int) -> tuple[int, bool]:
        """Where to start so as to show `first` to `last`, and whether that is a clean start."""
        text, width = self._text, self._width
        earliest = max(last - width, 0)
        starts = [0] if earliest == 0 else []
        starts += [
            found.end()
            for found in self._gap.finditer(text, earliest - 1, first + 2)
            if found.end() <= first
        ]
        latest = len(text) - width  # no room is left unused at the end of the text
        if starts and width <= LINE:
            return next((start for start in starts if start >= latest), starts[-1]), True
        if starts:
            aim = min(first - int(width * _LEAD_IN), latest)
            start = min(
                starts,
                key=lambda at: (
                    abs(at - aim) + self._flaws(at, not at or text.endswith("\n\n", 0, at))
                ),
            )
            return start, not self._is_fenced(start)
        start = max(min(first - (width - (last - first)) * 2 // 5, latest), 0)
        next_word = text.find(" ", start, min(start + _LONG_WORD, first)) + 1
        this_word = text.rfind(" ", max(start - _LONG_WORD, earliest), start) + 1
        return next_word or this_word or start, False

    def end(self, start: int, last: int) -> tuple[int, bool]:
        """What follows a match tends to be the answer, so the rest of the width goes to that."""
        text, aim = self._text, start + self._width
        if len(text) <= start + self.most:
            return len(text), True

        def cost(at: int) -> int:
            is_opener = _OPENER.match(text[text.rfind("\n", 0, at) + 1 : at].rstrip()) is not None
            return (
                abs(at - aim)
                + self._flaws(at, text.startswith("\n\n", at))
                + 2 * self._slack * is_opener
            )

        gaps = self._gap.finditer(text, max(last, start + self._width // 3), start + self.most + 1)
        if ends := [found.start() for found in gaps]:
            return min(ends, key=cost), True
        space = text.rfind(" ", max(aim - 15, last), aim)
        return space if space >= 0 else aim, False

    def _flaws(self, at: int, parts_paragraphs: bool) -> int:
        """How bad a place to cut this is, in characters of detour."""
        return self._slack * (3 * self._is_fenced(at) + (not parts_paragraphs))

    def _is_fenced(self, at: int) -> bool:
        return any(block.start < at < block.end for block in self._blocks)


def unbold(text: str) -> str:
    return _BOLD.sub(r"\1", text) if "**" in text else text


def window(text: str, terms: Terms, width: int) -> str:
    start, end, _, _ = Quote(text, Marker.of(terms)).stretch(text, width, [])
    return text[start:end]


def place_of(text: str, matcher: Matcher, width: int) -> int:
    """Where to start reading so as to see the best match. The rarer a word is in the text, the more it counts."""
    spans = matcher.find(text)
    counts = Counter(span.term for span in spans)
    emphasis = [1 / max(counts[term], 1) for term in range(max(counts, default=0) + 1)]
    return _Cutter(text, width, _LINE_GAP, []).start(*_densest(spans, emphasis, width // 2))[0]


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
