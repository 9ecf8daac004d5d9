"""Markdown's fenced code blocks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# A verbose pattern for what may stand before a line: an indent, a line number from a file listing,
# and the signs of a list, a quotation or a diff.
MARGIN = r"[ \t]*+ (?: \d++[→\t:] )? [-+>*\ \t]*+"
_FENCE = rf"(?mx) ^ {MARGIN} (?P<marks> `{{3,}}+ | ~{{3,}}+ ) (?P<language> [^`\n]*+ ) $"


class Block(NamedTuple):
    """The span of a code block, with its fences."""

    start: int
    end: int
    is_closed: bool


def fenced_blocks(text: str) -> Iterator[Block]:
    """Yield each code block. One that is never closed runs to the end of the text."""
    opening = None
    for fence in re.finditer(_FENCE, text):
        if not opening:
            opening = fence
            continue
        # A quote after the marks is the end of a tool's argument, and no language.
        has_language = bool(fence["language"].strip('"\r\t '))
        if fence["marks"].startswith(opening["marks"]) and not has_language:
            yield Block(opening.start(), fence.end(), is_closed=True)
            opening = None
    if opening:
        yield Block(opening.start(), len(text), is_closed=False)


def fenced_lines(text: str) -> set[int]:
    """Return the numbers of the lines that are part of a code block, counted from 0."""
    numbers: set[int] = set()
    position = line = 0
    for block in fenced_blocks(text):
        first = line + text.count("\n", position, block.start)
        last = first + text.count("\n", block.start, block.end)
        numbers.update(range(first, last + 1))
        position, line = block.end, last
    return numbers
