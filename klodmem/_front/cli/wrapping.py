"""Measuring, cutting and wrapping text in the cells of a terminal."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

# A newline, a run of other white space, a word, or one character of Chinese, Japanese or Korean,
# which may break anywhere. Its range is slow to compile, so ASCII text gets a simpler pattern.
_WORD = r"\n|[^\S\n]+|[^\s\u2e80-\ud7af]+|."
_ASCII_WORD = r"\n|[^\S\n]+|\S+"


class Span(NamedTuple):
    """Text in one colour."""

    text: str
    colour: str = ""


def cells(text: str) -> int:
    """Return how many cells a line takes."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    combining = sum(bool(unicodedata.combining(char)) for char in text)
    return len(text) + wide - combining


def clip(text: str, width: int) -> str:
    """Return a line in at most so many cells, ending in "…" if it was cut."""
    if cells(text) <= width:
        return text
    used = cells("…")
    for position, char in enumerate(text):
        used += cells(char)
        if used > width:
            return text[:position].rstrip() + "…"
    return text


def padding(text: str, width: int) -> str:
    """Return the spaces that fill a line up to so many cells."""
    return " " * (width - cells(text))


def wrap(spans: Sequence[Span], width: int, indent: int) -> list[list[Span]]:
    """Break a paragraph between its words, leaving room to indent all lines but the first."""
    text = "".join(span.text for span in spans)
    return [_slice(spans, start, end) for start, end in _line_ranges(text, width, indent)]


def _line_ranges(text: str, width: int, indent: int) -> list[tuple[int, int]]:
    """Return where each line starts and ends, without the white space at its end."""
    ranges = []
    start = end = column = 0
    for match in re.finditer(_ASCII_WORD if text.isascii() else _WORD, text):
        word = match[0]
        overflows = column + cells(word) > width and end > start
        if word == "\n" or overflows:
            ranges.append((start, end))
            column = indent
            if word.isspace():
                start = end = match.end()
                continue
            start = match.start()
        column += cells(word)
        if not word.isspace():
            end = match.end()
    ranges.append((start, end))
    return ranges


def _slice(spans: Sequence[Span], start: int, end: int) -> list[Span]:
    """Return the parts of the spans that lie between two places in their joined text."""
    parts = []
    offset = 0
    for span in spans:
        part = span.text[max(start - offset, 0) : max(end - offset, 0)]
        if part:
            parts.append(Span(part, span.colour))
        offset += len(span.text)
    return parts
