"""Finding a forgotten phrase in a text, without having stored the phrase."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from klodmem._text.clean import normalize, squeeze
from klodmem._text.keys import key

_COMMON_BYTES = b" etaoinsrlcdhupm"  # in English text, the commonest first
_LOWER_CASE_AND_SPACES = bytes(
    ord(" ") if chr(byte).isspace() else byte for byte in bytes(range(256)).lower()
)


class Fingerprint(NamedTuple):
    """A hash of a text, with enough to tell where in a longer text a copy of it may start."""

    clue: int  # stands for a small part of the text that is quick to look for
    before: int  # bytes from the start of the text to that part
    length: int  # of the text, in bytes
    digest: int


def folded(text: str) -> bytes:
    """Return a text in the form in which phrases are compared: in any case and spacing."""
    text = normalize(text)
    if text.isascii():  # This gives the same as what follows, in half the time.
        data = text.encode().translate(_LOWER_CASE_AND_SPACES)
        return re.sub(b"  +", b" ", data).strip()
    text = squeeze(text)
    # Turkish has a dotted capital I and a dotless small one, which `casefold` keeps apart from i.
    return text.replace("i\u0307", "i").replace("\u0131", "i").encode()


def phrase_fingerprint(phrase: str) -> Fingerprint:
    """Return a phrase's fingerprint. Its clue is its rarest pair of neighbouring bytes."""
    data = folded(phrase)
    rarities = [_rarity(first) + _rarity(second) for first, second in pairwise(data)]
    before = rarities.index(max(rarities))
    clue = int.from_bytes(data[before : before + 2])
    return Fingerprint(clue, before, len(data), _digest(data))


def _rarity(byte: int) -> int:
    """Return a number that is the higher the rarer a byte is in English text."""
    if byte in _COMMON_BYTES:
        return _COMMON_BYTES.index(byte)
    return len(_COMMON_BYTES)


def _digest(data: bytes) -> int:
    return key("phrase", data.hex())


def phrase_places(data: bytes, phrases: Iterable[Fingerprint]) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each of these phrases in a `folded` text."""
    for phrase in phrases:
        pair = phrase.clue.to_bytes(2)
        at = data.find(pair, phrase.before)
        while at >= 0:
            start = at - phrase.before
            end = start + phrase.length
            if _digest(data[start:end]) == phrase.digest:
                yield start, end
            at = data.find(pair, at + 1)


def lines_with_phrases(text: str, phrases: list[Fingerprint]) -> set[int]:
    """Return the lines that hold one of the phrases or a part of one, counted from 0."""
    if not phrases:
        return set()
    # A phrase may run over a line's end, so the lines are searched as one text.
    lines = {number: folded(line) for number, line in enumerate(text.split("\n"))}
    numbers = [number for number, line in lines.items() if line]
    joined = b" ".join(lines[number] for number in numbers)
    starts = [0, *accumulate(len(lines[number]) + 1 for number in numbers)]

    found = set()
    for start, end in phrase_places(joined, phrases):
        first = bisect_right(starts, start) - 1
        last = bisect_right(starts, end - 1) - 1
        found.update(numbers[first : last + 1])
    return found
