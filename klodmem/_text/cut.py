"""Cutting long text into passages for the index, and down to an excerpt for the archive."""

import re
from collections.abc import Iterator
from math import ceil

from klodmem._text.failures import TROUBLE_WORDS

PASSAGE = 2000  # characters of talk or of a note
TOOL_PASSAGE = 4096  # of a call or its output; also the size of an excerpt
GAP = "\n[…]\n"

_HEAD, _TAIL, _LINE = 1800, 1200, 240
_TROUBLE = [word.encode() for word in TROUBLE_WORDS]
_SHIPPED = re.compile(
    r"(?m)^(?:\[[^\]\n]{1,200} [0-9a-f]{7,40}\] .{1,200}|https?://\S{1,200}/pull/\d+)$"
)


def excerpt(text: str) -> str:
    """The start and end of a tool call or output, and the lines between that tell of trouble, or of a commit."""
    if len(text) <= TOOL_PASSAGE:
        return text
    lines = dict.fromkeys(_SHIPPED.findall(text)[:20])
    room = TOOL_PASSAGE - _HEAD - _TAIL
    for line in _troubled_lines(text[_HEAD:-_TAIL]):
        if room <= 0:
            break
        if line not in lines:
            lines[line] = None
            room -= len(line) + 1
    head = text[: _break_before(text, _HEAD + max(room, 0), 200)]
    tail = text[_break_before(text, len(text) - _TAIL, 200) :]
    kept = "\n".join(line for line in lines if line not in head)
    return GAP.join((head, kept, tail) if kept else (head, tail))


def _troubled_lines(text: str) -> Iterator[str]:
    """Of a long line, only the part around the word."""
    lower, done = text.encode("ascii", "replace").lower(), 0
    upcoming = {
        word: lower.find(word) for word in _TROUBLE
    }  # these searches are faster than one pattern
    while upcoming := {word: place for word, place in upcoming.items() if place >= 0}:
        found = min(upcoming.values())
        earliest = max(found - _LINE // 2, done)
        start = max(lower.rfind(b"\n", earliest, found) + 1, earliest)
        end = lower.find(b"\n", start, start + _LINE)
        done = start + _LINE if end < 0 else end
        yield text[start:done].strip()
        upcoming |= {
            word: lower.find(word, done) for word, place in upcoming.items() if place < done
        }


def passages(text: str, most: int = PASSAGE) -> list[str]:
    """Pieces of about equal size, cut between paragraphs, lines or words. Joined, they are the text."""
    pieces = []
    start = 0
    while (left := len(text) - start) > most:
        count = ceil(left / (most - 400))
        size = left // count + 200
        end = _break_before(text, start + size, size // 2)
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]]


def _break_before(text: str, end: int, reach: int) -> int:
    for separator in ("\n\n", "\n", ". ", "。", " ", ",", '"', "/"):
        if (at := text.rfind(separator, end - reach, end)) >= 0:
            return at + len(separator)
    return end
