"""Recognising a text without holding it: phrases that were forgotten, and values that are known to be secret.

A fingerprint is a hash of the text, with its length and a small clue to where a copy of it may start.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

from klodmem._model import Passage, Redaction
from klodmem._text.clean import normalize, squeeze
from klodmem._text.keys import key, secret_key
from klodmem._text.redact import MARK

_COMMON = b" etaoinsrlcdhupm"  # the commonest first
_ONLY_WORDS = bytes(byte if bytes([byte]).isalnum() else 32 for byte in range(256))
_ESCAPED_SPACE = re.compile(rb"\\[nrt]")
_CLUE = 0xFFFFF  # the bits that are kept of a word's checksum


class Fingerprint(NamedTuple):
    clue: int
    before: int  # bytes from the start of the text to the clue
    length: int  # in bytes
    digest: int


def folded(text: str) -> bytes:
    """What a phrase is compared with: any case, spacing or Unicode form is the same."""
    return squeeze(normalize(text)).encode()


def phrase_print(phrase: str) -> Fingerprint:
    """The clue is its rarest pair of bytes, so that it is found inside longer words too."""
    data = folded(phrase)
    rarity = [_COMMON.find(byte) % (len(_COMMON) + 1) for byte in data]
    pairs = [first + second for first, second in pairwise(rarity)]
    before = pairs.index(max(pairs))
    return Fingerprint(int.from_bytes(data[before : before + 2]), before, len(data), key("phrase", data.hex()))


def phrase_places(data: bytes, phrases: Iterable[Fingerprint]) -> Iterator[tuple[int, int]]:
    """The start and end of each copy in a `folded` text."""
    for clue, before, length, digest in phrases:
        pair = clue.to_bytes(2)
        at = data.find(pair, before)
        while 0 <= at <= len(data) - length + before:
            if key("phrase", data[at - before : at - before + length].hex()) == digest:
                yield at - before, at - before + length
            at = data.find(pair, at + 1)


def secret_print(value: str) -> Fingerprint:
    """The clue is a checksum of its longest word, so that one look at a text serves for any number of secrets."""
    data = value.encode()
    word = max(data.translate(_ONLY_WORDS).split(), key=len, default=b"")
    return Fingerprint(crc32(word) & _CLUE, data.find(word), len(data), secret_key(value))


class KnownSecrets:
    def __init__(self, prints: Iterable[Sequence[int]]) -> None:
        self._by_clue: dict[int, list[Fingerprint]] = defaultdict(list)
        for values in prints:
            self._by_clue[values[0]].append(Fingerprint(*values))

    def values_in(self, text: str) -> set[str]:
        if not self._by_clue:
            return set()
        data = normalize(text).encode()
        words = set(data.translate(_ONLY_WORDS).split())
        if b"\\" in data:
            words.update(_ESCAPED_SPACE.sub(b" ", data).translate(_ONLY_WORDS).split())
        suspects = [word for word in words if crc32(word) & _CLUE in self._by_clue]
        return {value for word in suspects for value in self._values_around(word, data)}

    def _values_around(self, word: bytes, data: bytes) -> Iterator[str]:
        for found in re.finditer(re.escape(word), data):
            for _, before, length, digest in self._by_clue[crc32(word) & _CLUE]:
                start = max(found.start() - before, 0)
                if secret_key(value := data[start : start + length].decode("utf-8", "replace")) == digest:
                    yield value

    def remove_from(self, text: str) -> str:
        for value in sorted(self.values_in(text), key=len, reverse=True):
            text = normalize(text).replace(value, MARK)
        return text

    def without_copies(self, passage: Passage) -> Passage:
        """The very same passage if it holds none."""
        if not (values := self.values_in(f"{passage.heading}\n{passage.text}" if passage.heading else passage.text)):
            return passage
        copies = (Redaction(secret_key(value), "", _line_of(value, passage)) for value in sorted(values))
        text, file, heading = map(self.remove_from, (passage.text, passage.file, passage.heading))
        return passage._replace(text=text, file=file, heading=heading, redactions=(*passage.redactions, *copies))


def _line_of(value: str, passage: Passage) -> int:
    """In its file, where a whole message is on one line."""
    if passage.form.role != "note":
        return passage.line
    return passage.line + passage.text.lstrip("\n").partition(value)[0].count("\n")
