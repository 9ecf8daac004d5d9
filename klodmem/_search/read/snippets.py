"""The part of a text that shows best why it matched."""

import re
from typing import NamedTuple

from klodmem._search.query.expand import Lookup
from klodmem._search.query.matcher import Matcher, Span
from klodmem._text.clean import visible

_BOLD = re.compile(r"(?<![\w*])\*\*([^\s*/][^*\n]{0,200}?)\*\*(?![\w*])")
_RULE = re.compile(r"([-=─━_*#.~^])\1{7,}")


class Snippet(NamedTuple):
    text: str  # one line
    marks: tuple[tuple[int, int], ...] = ()


def _densest(spans: list[Span], weights: list[float], width: int) -> tuple[int, int]:
    """The stretch of at most `width` characters that holds the most of the query."""
    best, found = -1.0, (0, 0)
    for first, span in enumerate(spans[:100]):
        inside = [s for s in spans[first : first + 20] if s.end - span.start <= width] or [span]
        worth = sum(weights[t] if t < len(weights) else sum(weights) for t in {s.term for s in inside})
        if worth > best:
            ends = {s.term: s.end for s in reversed(inside)}
            best, found = worth, (span.start, min(max(ends.values()), span.start + width))
    return found


def _bounds(text: str, spans: list[Span], weights: list[float], width: int) -> tuple[int, int]:
    if len(text) <= width:
        return 0, len(text)
    first, last = _densest(spans, weights, width * 4 // 5)
    # What follows a match tends to be the answer, so it gets the larger share.
    start = max(min(first - (width - (last - first)) * 2 // 5, len(text) - width), 0)
    end = start + width
    if start and (space := text.find(" ", start, min(start + 15, first))) >= 0:
        start = space + 1
    if end < len(text) and (space := text.rfind(" ", max(end - 15, last), end)) >= 0:
        end = space
    return start, end


def unbold(text: str) -> str:
    """Replies mark matches with stars, so a text's own must go."""
    return _BOLD.sub(r"\1", text) if "**" in text else text


def window(text: str, lookup: Lookup, width: int) -> str:
    start, end = _bounds(text, lookup.matcher.find(text) if len(text) > width else [], lookup.emphasis, width)
    return text[start:end]


def snippet(text: str, matcher: Matcher, weights: list[float], width: int) -> Snippet:
    line = " ".join(visible(unbold(text)).split())
    line = _RULE.sub(r"\1\1\1", line)
    spans = matcher.find(line)
    start, end = _bounds(line, spans, weights, width)
    shift = start - bool(start)
    marks: list[tuple[int, int]] = []
    for span in spans:
        if span.end > start and span.start < end:
            first, last = max(span.start, start) - shift, min(span.end, end) - shift
            if marks and first <= marks[-1][1] + 1:
                marks[-1] = marks[-1][0], max(last, marks[-1][1])
            elif len(marks) < 7:
                marks.append((first, last))
    return Snippet("…" * bool(start) + line[start:end] + "…" * (end < len(line)), tuple(marks))
