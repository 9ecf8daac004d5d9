"""Cutting long text down to what is indexed."""

import re

TOOL_LIMIT = 4096
MESSAGE_LIMIT = 256 * 1024
PASSAGE = 2000
GAP = "\n[…]\n"

_HEAD, _TAIL, _LINE = 1800, 1200, 240
_TROUBLE = b"error,fail,fatal,panic,exception,traceback,denied,refused,not found,cannot".split(b",")
_SHIPPED = re.compile(r"(?m)^(?:\[[^\]\n]{1,200} [0-9a-f]{7,40}\] .{1,200}|https?://\S{1,200}/pull/\d+)$")


def excerpt(text: str, *, shipping: bool = False) -> str:
    """The start and end of a tool call or output, and the lines between that tell of trouble, or of a commit."""
    if len(text) <= TOOL_LIMIT:
        return text
    middle = text[_HEAD:-_TAIL]
    lower = middle.encode("ascii", "replace").lower()
    room = TOOL_LIMIT - _HEAD - _TAIL
    lines = dict.fromkeys(_SHIPPED.findall(text)[:20] if shipping else ())
    at = 0
    upcoming = dict.fromkeys(_TROUBLE, -1)  # where each word comes next; ten searches beat one pattern
    while room > 0:
        moved = ((word, place if place >= at else lower.find(word, at)) for word, place in upcoming.items())
        if not (upcoming := {word: place for word, place in moved if place >= 0}):
            break
        found = min(upcoming.values())
        earliest = max(found - _LINE // 2, at)
        start = max(lower.rfind(b"\n", earliest, found) + 1, earliest)
        end = lower.find(b"\n", start, start + _LINE)
        at = start + _LINE if end < 0 else end
        if (line := middle[start:at].strip()) not in lines:
            lines[line] = None
            room -= len(line) + 1
    head = text[: _break_before(text, _HEAD + max(room, 0), 200)]
    tail = text[_break_before(text, len(text) - _TAIL, 200) :]
    kept = "\n".join(line for line in lines if line not in head)
    return GAP.join((head, kept, tail) if kept else (head, tail))


def ends(text: str) -> str:
    """The start and end of a message that is past the limit."""
    if len(text) <= MESSAGE_LIMIT:
        return text
    half = MESSAGE_LIMIT // 2
    return text[: _break_before(text, half, 200)] + GAP + text[_break_before(text, len(text) - half, 200) :]


def passages(text: str) -> list[str]:
    """Pieces of about equal size, cut between paragraphs, lines or words. Joined, they are the text."""
    pieces = []
    start = 0
    while (left := len(text) - start) > PASSAGE:
        size = left // -(-left // (PASSAGE - 400)) + 200
        end = _break_before(text, start + size, size // 2)
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]]


def _break_before(text: str, end: int, reach: int) -> int:
    for separator in ("\n\n", "\n", ". ", "。", " "):
        if (at := text.rfind(separator, end - reach, end)) >= 0:
            return at + len(separator)
    return end
