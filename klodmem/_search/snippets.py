"""The part of a text that shows best why it matched."""

import re
from typing import NamedTuple

from klodmem._search.query.expand import Terms
from klodmem._search.query.matcher import Matcher, Span
from klodmem._text.clean import visible

_BOLD = re.compile(r"(?<![\w*])\*\*([^\s*/][^*\n]{0,200}?)\*\*(?![\w*])")
_RULE = re.compile(r"([-=─━_*#.~^])\1{7,}")
_SENTENCE_GAP = re.compile(r"\n|(?<=[.!?]) (?![a-z])|(?<=[。！？])")


class Snippet(NamedTuple):
    text: str  # one line
    marks: tuple[tuple[int, int], ...] = ()


class Marker(NamedTuple):
    """What to mark in a text, and how much each term counts in choosing the part to show."""

    matcher: Matcher
    emphasis: list[float]

    @classmethod
    def of(cls, terms: Terms) -> "Marker":
        """A snippet is placed by the query's words. Synonyms only break ties."""
        return cls(terms.matcher, [w if terms.nominating >> n & 1 else w / 100 for n, w in enumerate(terms.weight)])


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


class _Bounds(NamedTuple):
    start: int
    end: int
    starts_whole: bool = True  # at the start of a sentence or line
    ends_whole: bool = True


def _bounds(text: str, spans: list[Span], emphasis: list[float], width: int) -> _Bounds:
    """Whole sentences where they fit, and else whole words."""
    if len(text) <= width:
        return _Bounds(0, len(text))
    first, last = _densest(spans, emphasis, width * 4 // 5)
    earliest = max(last - width, 0)
    starts = [0] if earliest == 0 else []
    starts += [gap.end() for gap in _SENTENCE_GAP.finditer(text, max(earliest - 2, 0), first) if gap.end() >= earliest]
    if starts:
        start = starts[-1]
    else:  # what follows a match tends to be the answer, so it gets the larger share
        start = max(min(first - (width - (last - first)) * 2 // 5, len(text) - width), 0)
        start = text.find(" ", start, min(start + 15, first)) + 1 or start
    if len(text) <= start + width:
        return _Bounds(start, len(text), bool(starts))
    gaps = [gap.start() for gap in _SENTENCE_GAP.finditer(text, max(last, start + width // 3), start + width + 1)]
    space = text.rfind(" ", max(start + width - 15, last), start + width)
    return _Bounds(start, gaps[-1] if gaps else space if space >= 0 else start + width, bool(starts), bool(gaps))


def unbold(text: str) -> str:
    """Replies mark matches with stars, so a text's own must go."""
    return _BOLD.sub(r"\1", text) if "**" in text else text


def window(text: str, terms: Terms, width: int) -> str:
    marker = Marker.of(terms)
    bounds = _bounds(text, marker.matcher.find(text) if len(text) > width else [], marker.emphasis, width)
    return text[bounds.start : bounds.end]


def snippet(text: str, marker: Marker, width: int, known: list[Span] | None = None, lead: str = "") -> Snippet:
    """`known` are the matches in the text, if they have been found already. `lead` is its start, always shown."""
    only = {span.term for span in known} if known else None
    is_cut_before = is_cut_after = False
    if known and len(text) > 4 * width:  # tidying the whole would take longer than all the rest
        first, last = _densest(known, marker.emphasis, width)
        start, end = max(first - 2 * width, 0), last + 2 * width
        text, is_cut_before, is_cut_after = text[start:end], start > 0, end < len(text)
    lines = (" ".join(line.split()) for line in visible(unbold(text)).split("\n"))
    text = _RULE.sub(r"\1\1\1", "\n".join(filter(None, lines)))
    spans = marker.matcher.find(text, only)
    start, end, starts_whole, ends_whole = _bounds(text, spans, marker.emphasis, width - len(lead))
    opening = "" if starts_whole and (start or not is_cut_before) else "…"
    if lead and (start or is_cut_before):
        opening = f"{lead} …"
    closing = " …" if ends_whole else "…"
    if end == len(text) and not is_cut_after:
        closing = ""
    return Snippet(opening + text[start:end].replace("\n", " ") + closing, _marks(spans, start, end, len(opening)))


def _marks(spans: list[Span], start: int, end: int, indent: int) -> tuple[tuple[int, int], ...]:
    shift = start - indent
    marks: list[tuple[int, int]] = []
    for span in spans:
        if span.end > start and span.start < end:
            first, last = max(span.start, start) - shift, min(span.end, end) - shift
            if marks and first <= marks[-1][1] + 1:
                marks[-1] = marks[-1][0], max(last, marks[-1][1])
            elif len(marks) < 7:
                marks.append((first, last))
    return tuple(marks)
