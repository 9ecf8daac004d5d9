"""The part of a text that shows best why it matched: as one line, or as an excerpt of several."""

import re
from collections import Counter
from typing import NamedTuple

from klodmem._search.matcher import Matcher, Span
from klodmem._search.terms import Terms
from klodmem._text.clean import visible
from klodmem._text.fences import Block, fenced_blocks

LINE = 190  # characters of a snippet of one line

_LONG_WORD = 30  # characters
_SLACK = 0.3  # of the width: how far an excerpt goes out of its way for a better start or end
_LEAD_IN = 0.3  # of the width, for the sentences before a match
_MAX_SPANS = 100  # that are tried as the start of the best window
_MAX_SPANS_IN_WINDOW = 20

# Markdown's **bold**, but not the stars of a glob such as **/*.csv.
_BOLD = re.compile(r"(?<![\w*])\*\*([^\s*/][^*]{0,200}?)\*\*(?![\w*])")
# Eight or more of one sign, as in a ruled line.
_RULE = re.compile(r"([-=─━_*#.~^])\1{7,}")
_LINE_BREAK = re.compile(r"\n")
_SENTENCE_BREAK = re.compile(
    # A line break, unless a long line was only wrapped there and goes on in lower case.
    r"\n(?!(?<=[^\n]{50}[^.!?:\n]\n) *(?:[a-z(\[]|`[^`]))"
    # The space after a full stop, but not after "e.g." or the number of a list's item.
    r"| (?:(?<=\D[.!?] )|(?<=\d{3}[.!?] ))(?![a-z])"
    r"|(?<=[。！？])"
)
# The start of a text that completes the one before it: a table, a reason or the other side.
_COMPLETION = re.compile(
    r"\s*\|"
    r"|[\s#*>-]*(?:because|but|however|instead|therefore|so|(?:the |root )?(?:reason|cause)"
    r"|why|cons|downsides?|drawbacks?|after)\b"
)


class Marker(NamedTuple):
    """What to highlight in a text, and how much each term counts in choosing the part to show."""

    matcher: Matcher
    emphasis: list[float]  # by the number of each term

    @classmethod
    def of(cls, terms: Terms) -> "Marker":
        """Return the marker for a query. Synonyms only break ties."""
        emphasis = []
        for number, weight in enumerate(terms.weights):
            is_synonym = not terms.not_synonyms >> number & 1
            emphasis.append(weight / 100 if is_synonym else weight)
        return cls(terms.matcher, emphasis)


NO_MARKS = Marker(Matcher(()), [])


class Snippet(NamedTuple):
    """Text that is ready to be shown."""

    text: str
    marker: Marker = NO_MARKS
    is_code: bool = False  # then it must not be wrapped

    @property
    def marks(self) -> tuple[tuple[int, int], ...]:
        """Return the start and end of each highlight. Adjacent words are one highlight."""
        marks: list[tuple[int, int]] = []
        for start, end, _ in self.marker.matcher.find(self.text):
            if marks and start <= marks[-1][1] + 1:
                earlier_start, earlier_end = marks.pop()
                marks.append((earlier_start, max(earlier_end, end)))
            else:
                marks.append((start, end))
        return tuple(marks)


class _Cut(NamedTuple):
    """A place at which an excerpt starts or ends."""

    at: int
    is_clean: bool = True  # false inside a sentence or a block of code


class Quote(NamedTuple):
    """A text that matched. Whoever shows it decides how much room it gets."""

    text: str
    marker: Marker = NO_MARKS
    spans: list[Span] | None = None  # the matches, if they have been found already
    lead: str = ""  # its first word, if that must always be shown, as a tool's name must
    is_code: bool = False
    is_cut_before: bool = False  # whether its message has more before it
    is_cut_after: bool = False

    def line(self, width: int = LINE) -> Snippet:
        """Return the best part of the text on one line."""
        text = visible(self.text)
        start, end = self._cuts(text, width, [])
        shown = self._opening(start) + text[start.at : end.at].rstrip() + self._closing(text, end)
        words = unbold(shown).split()
        return Snippet(_shorten_rules(" ".join(words)), self.marker)

    def excerpt(self, width: int) -> Snippet:
        """Return one continuous part of the text, with its lines and indents.

        Fenced code stays as it was written, so that it can be copied.
        """
        text = visible(self.text)
        blocks = []
        if "```" in text and not self.is_code:
            blocks = list(fenced_blocks(text))
        start, end = self._cuts(text, width, blocks)
        opening = self._opening(start)
        if _is_inside(start.at, blocks):
            opening = "```\n" + opening  # or the closing fence would seem to open a block

        pieces = []
        done = start.at
        for block in blocks:
            if block.end > done and block.start < end.at:
                pieces.append(self._tidied(text[done : block.start]))
                pieces.append(text[max(done, block.start) : min(block.end, end.at)])
                done = block.end
        pieces.append(self._tidied(text[done : end.at]))
        body = "\n".join(piece for piece in pieces if piece)
        return Snippet(opening + body + self._closing(text, end), self.marker, self.is_code)

    def whole(self) -> Snippet:
        """Return all of the text, as it was written."""
        text = visible(self.text)
        shown = self._opening(_Cut(0)) + text.rstrip() + self._closing(text, _Cut(len(text)))
        return Snippet(shown, self.marker, self.is_code)

    def ending(self, width: int) -> Snippet:
        """Return the last sentences of the text on one line."""
        last = len(self.text.rstrip()) - 1
        start = _Cutter(self.text, width, _SENTENCE_BREAK, []).start(last, last)
        sentences = self._opening(start) + self.text[start.at :]
        return Quote(sentences, self.marker).line(width + _LONG_WORD)

    def window(self, width: int) -> str:
        """Return the best part of the text, untouched."""
        start, end = self._cuts(self.text, width, [])
        return self.text[start.at : end.at]

    def _cuts(self, text: str, width: int, blocks: list[Block]) -> tuple[_Cut, _Cut]:
        """Choose where to start and end. `text` is this one, perhaps without unsafe characters."""
        breaks = _LINE_BREAK if self.is_code else _SENTENCE_BREAK
        cutter = _Cutter(text, width, breaks, blocks)
        if len(text) <= cutter.longest:
            return _Cut(0), _Cut(len(text))
        spans = self.spans
        if not spans or len(text) != len(self.text):
            spans = self.marker.matcher.find(text)
        first, last = best_window(spans, self.marker.emphasis, width)
        start = cutter.start(first, last)
        return start, cutter.end(start.at, last)

    def _opening(self, start: _Cut) -> str:
        """Return what stands for the text before an excerpt."""
        if self.lead and (start.at or self.is_cut_before):
            return f"{self.lead} …"
        return "" if start.is_clean else "…"

    def _closing(self, text: str, end: _Cut) -> str:
        """Return what stands for the text after an excerpt."""
        if end.at == len(text) and not self.is_cut_after:
            return ""
        return " …" if end.is_clean else "…"

    def _tidied(self, text: str) -> str:
        """Remove what takes room and says nothing: blank lines, rules and a table's padding."""
        if not self.is_code:
            text = unbold(text)
        lines = []
        for line in text.split("\n"):
            if line.startswith("|"):
                line = " ".join(line.split())
            if line.strip("-:| "):
                lines.append(line.rstrip())
        return _shorten_rules("\n".join(lines))


class _Cutter:
    """Chooses where to cut a text: between paragraphs if it can, else sentences, else words."""

    def __init__(self, text: str, width: int, breaks: re.Pattern[str], blocks: list[Block]) -> None:
        self._text = text
        self._width = width
        self._breaks = breaks
        self._blocks = blocks
        self._slack = int(width * _SLACK)
        self._is_line = width <= LINE
        self.longest = width if self._is_line else width + self._slack

    def start(self, first: int, last: int) -> _Cut:
        """Return where to start in order to show the characters from `first` to `last`."""
        earliest = max(last - self._width, 0)
        # The pattern looks at the characters on both sides of a break.
        breaks = self._breaks.finditer(self._text, earliest - 1, first + 2)
        starts = [found.end() for found in breaks if found.end() <= first]
        if earliest == 0:
            starts.insert(0, 0)
        if not starts:
            return self._start_between_words(first, last)

        # Near the end of the text, an earlier start uses room that would else be lost.
        fills_the_width = len(self._text) - self._width
        if self._is_line:
            late_enough = [start for start in starts if start >= fills_the_width]
            return _Cut(late_enough[0] if late_enough else starts[-1])
        aim = min(first - int(self._width * _LEAD_IN), fills_the_width)
        start = min(starts, key=lambda at: abs(at - aim) + self._cost_of_start(at))
        return _Cut(start, is_clean=not _is_inside(start, self._blocks))

    def _start_between_words(self, first: int, last: int) -> _Cut:
        """Return a start inside a long sentence, with a little less before the match than after."""
        spare = self._width - (last - first)
        aim = min(first - spare * 2 // 5, len(self._text) - self._width)
        aim = max(aim, 0)
        space = self._text.find(" ", aim, min(aim + _LONG_WORD, first))
        if space < 0:
            space = self._text.rfind(" ", max(aim - _LONG_WORD, last - self._width, 0), aim)
        return _Cut(space + 1 if space >= 0 else aim, is_clean=False)

    def end(self, start: int, last: int) -> _Cut:
        """Return where to end. What follows a match tends to be the answer, so it gets the rest."""
        text = self._text
        if len(text) <= start + self.longest:
            return _Cut(len(text))
        aim = start + self._width
        earliest = max(last, start + self._width // 3)
        breaks = self._breaks.finditer(text, earliest, start + self.longest + 1)
        ends = [found.start() for found in breaks]
        if ends:
            return _Cut(min(ends, key=lambda at: abs(at - aim) + self._cost_of_end(at)))
        space = text.rfind(" ", max(aim - _LONG_WORD // 2, last), aim)
        return _Cut(space if space >= 0 else aim, is_clean=False)

    # A cost says how bad a place is for a cut, as the characters of detour that it is worth.

    def _cost_of_start(self, at: int) -> int:
        """Return the cost of starting at a place."""
        starts_paragraph = at == 0 or self._text.endswith("\n\n", 0, at)
        flaws = 0 if starts_paragraph else 1
        if _is_inside(at, self._blocks):
            flaws += 3
        return flaws * self._slack

    def _cost_of_end(self, at: int) -> int:
        """Return the cost of ending at a place."""
        text = self._text
        line = text[text.rfind("\n", 0, at) + 1 : at].rstrip()
        flaws = 0 if text.startswith("\n\n", at) else 1
        is_in_table = line.startswith("|") and text.startswith("\n|", at)
        if is_in_table or _is_inside(at, self._blocks):
            flaws += 3
        announces_more = line.startswith("#") or line.rstrip("*").endswith(":")
        if announces_more or _COMPLETION.match(text[at : at + _LONG_WORD].lower()):
            flaws += 2
        return flaws * self._slack


def best_window(spans: list[Span], emphasis: list[float], width: int) -> tuple[int, int]:
    """Return the start and end of the at most `width` characters that hold most of the query."""
    best_weight = -1.0
    best = (0, 0)
    for index, first in enumerate(spans[:_MAX_SPANS]):
        ends = {first.term: first.end}  # where each term in this window first ends
        for span in spans[index + 1 : index + _MAX_SPANS_IN_WINDOW]:
            if span.end - first.start > width:
                break
            ends.setdefault(span.term, span.end)
        weight = sum(map(emphasis.__getitem__, ends))
        if weight > best_weight:
            best_weight = weight
            best = (first.start, min(max(ends.values()), first.start + width))
    return best


def start_of_best_match(text: str, matcher: Matcher, width: int) -> int:
    """Return where to start reading a long text. The rarer a word is in it, the more it counts."""
    spans = matcher.find(text)
    counts = Counter(span.term for span in spans)
    emphasis = [0.0] * (max(counts, default=0) + 1)
    for term, count in counts.items():
        emphasis[term] = 1 / count
    first, last = best_window(spans, emphasis, width // 2)
    return _Cutter(text, width, _LINE_BREAK, []).start(first, last).at


def unbold(text: str) -> str:
    """Remove Markdown's marks for bold text."""
    if "**" not in text:
        return text
    return _BOLD.sub(r"\1", text)


def _shorten_rules(text: str) -> str:
    """Cut long runs of one sign down to three."""
    return _RULE.sub(r"\1\1\1", text)


def _is_inside(at: int, blocks: list[Block]) -> bool:
    """Tell whether a place is inside one of these blocks of code."""
    return any(block.start < at < block.end for block in blocks)
