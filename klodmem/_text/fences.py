"""Markdown's fenced code blocks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# What a list, a quotation, a diff or a file listing puts before a line.
MARGIN = r"[ \t]*+ (?:\d++[→\t:])? [-+>*\ \t]*+"
_FENCE = rf"(?mx) ^ {MARGIN} (?P<marks>`{{3,}}+|~{{3,}}+) (?P<language>[^`\n]*+) $"


class Block(NamedTuple):
    start: int
    end: int
    is_closed: bool


def fenced_blocks(text: str) -> Iterator[Block]:
    """Each block, with its fences. One that is never closed runs to the end of the text."""
    opening = None
    for fence in re.finditer(_FENCE, text):
        if not opening:
            opening = fence
        elif fence["marks"].startswith(opening["marks"]) and not fence["language"].strip('"\r\t '):
            yield Block(opening.start(), fence.end(), is_closed=True)
            opening = None
    if opening:
        yield Block(opening.start(), len(text), is_closed=False)


def fenced_lines(text: str) -> set[int]:
    """The lines that are part of a block, counted from 0."""
    numbers: set[int] = set()
    line = counted = 0
    for start, end, _ in fenced_blocks(text):
        first = line + text.count("\n", counted, start)
        line, counted = first + text.count("\n", start, end), end
        numbers.update(range(first, line + 1))
    return numbers
