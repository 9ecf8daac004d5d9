"""Cutting long text into passages for the index, and down to an excerpt for the archive."""

import re
from collections.abc import Iterator
from math import ceil

from klodmem._text.failures import TROUBLE_WORDS

PASSAGE = 2000  # characters of talk or of a note
TOOL_PASSAGE = 4096  # of a call or its output; also the size of an excerpt
GAP = "\n[…]\n"

_HEAD = 1800  # characters that an excerpt keeps of the start
_TAIL = 1200
_LONGEST_LINE = 240
_MOST_OUTCOMES = 20
_SLACK = 200  # by which a cut may move, to fall between lines or words
_SEPARATORS = ("\n\n", "\n", ". ", "。", " ", ",", '"', "/")  # the best place to cut first
_TROUBLE = [word.encode() for word in TROUBLE_WORDS]
# After a line break: git's report of a commit, or the address of a pull request.
_OUTCOME = r"\n(\[[^\]\n]{1,200} [0-9a-f]{7,40}\] .{1,200}|https?://\S{1,200}/pull/\d+)(?=\n|\Z)"


def excerpt(text: str) -> str:
    """Return an output's start and end, and the lines between that report an error or a commit."""
    if len(text) <= TOOL_PASSAGE:
        return text
    lines = dict.fromkeys(re.findall(_OUTCOME, text)[:_MOST_OUTCOMES])
    room = TOOL_PASSAGE - _HEAD - _TAIL
    for line in _troubled_lines(text[_HEAD:-_TAIL]):
        if room <= 0:
            break
        if line not in lines:
            lines[line] = None
            room -= len(line) + 1

    head_end = _break_before(text, _HEAD + max(room, 0), _SLACK)
    tail_start = _break_before(text, len(text) - _TAIL, _SLACK)
    head = text[:head_end]
    middle = "\n".join(line for line in lines if line not in head)
    return GAP.join(piece for piece in (head, middle, text[tail_start:]) if piece)


def _troubled_lines(text: str) -> Iterator[str]:
    """Yield the lines that hold a word such as "error". Of a long line, the part around it."""
    lower = text.encode("ascii", "replace").lower()
    # Searching for each word is faster than one pattern for all.
    next_places = {word: lower.find(word) for word in _TROUBLE if word in lower}
    end = 0
    while next_places:
        found = min(next_places.values())
        earliest = max(found - _LONGEST_LINE // 2, end)
        start = max(lower.rfind(b"\n", earliest, found) + 1, earliest)
        end = lower.find(b"\n", start, start + _LONGEST_LINE)
        if end < 0:
            end = start + _LONGEST_LINE
        yield text[start:end].strip()

        passed = [word for word, place in next_places.items() if place < end]
        for word in passed:
            next_places[word] = lower.find(word, end)
            if next_places[word] < 0:
                del next_places[word]


def passages(text: str, most: int = PASSAGE) -> list[str]:
    """Cut a text into pieces of about equal size. Joined, they are the text again."""
    pieces = []
    start = 0
    while len(text) - start > most:
        left = len(text) - start
        count = ceil(left / (most - 2 * _SLACK))
        size = left // count + _SLACK
        end = _break_before(text, start + size, reach=size // 2)
        pieces.append(text[start:end])
        start = end
    pieces.append(text[start:])
    return pieces


def _break_before(text: str, end: int, reach: int) -> int:
    """Return the best place to cut within `reach` before `end`; failing that, `end` itself."""
    for separator in _SEPARATORS:
        at = text.rfind(separator, end - reach, end)
        if at >= 0:
            return at + len(separator)
    return end
