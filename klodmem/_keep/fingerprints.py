"""Recognising a text without holding it: phrases that were forgotten, and values that are known to be secret.

A fingerprint is a hash of the text, with its length and a small clue to where a copy of it may start.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple
from zlib import crc32

from klodmem._model import Passage, Redaction
from klodmem._text.clean import normalize, squeeze
from klodmem._text.keys import key, secret_key
from klodmem._text.redact import MARK

_COMMON = b" etaoinsrlcdhupm"  # the commonest first
_WORD_MASK = bytes(ord("x") if bytes([byte]).isalnum() else ord(" ") for byte in range(256))
_TURKISH_I = re.compile(
    "i\u0307|\u0131".encode()
)  # what casefold makes of a dotted capital, and the dotless letter
_CHECKSUM_BITS = 20
_GLUED = 2  # letters that may stand before a value with no gap, as in \n, -p and %3D


class Fingerprint(NamedTuple):
    clue: int
    before: int  # bytes from the start of the text to the clue
    length: int  # in bytes
    digest: int


def folded(text: str) -> bytes:
    """What a phrase is compared with: any case, spacing or Unicode form is the same."""
    data = squeeze(normalize(text)).encode()
    return data if data.isascii() else _TURKISH_I.sub(b"i", data)


def phrase_print(phrase: str) -> Fingerprint:
    """The clue is its rarest pair of bytes, so that it is found inside longer words too."""
    data = folded(phrase)
    rarity = [_COMMON.find(byte) % (len(_COMMON) + 1) for byte in data]
    pairs = [first + second for first, second in pairwise(rarity)]
    before = pairs.index(max(pairs))
    return Fingerprint(
        int.from_bytes(data[before : before + 2]), before, len(data), key("phrase", data.hex())
    )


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
    """The clue tells of its longest word, so that one look at a text serves for any number of secrets."""
    data = value.encode()
    word = max(re.findall(rb"[A-Za-z0-9]+", data), key=len, default=b"")
    return Fingerprint(_clue(word), data.find(word), len(data), secret_key(value))


def _clue(word: bytes) -> int:
    """Its length, and a part of its checksum."""
    return len(word) << _CHECKSUM_BITS | crc32(word) % (1 << _CHECKSUM_BITS)


class KnownSecrets:
    def __init__(self, prints: Iterable[Sequence[int]]) -> None:
        self._by_clue: dict[int, list[Fingerprint]] = defaultdict(list)
        for values in prints:
            self._by_clue[values[0]].append(Fingerprint(*values))
        lengths = {clue >> _CHECKSUM_BITS for clue in self._by_clue} - {0}
        self._glued: dict[int, list[int]] = defaultdict(
            list
        )  # a word's length -> where in it a clue may start
        for length, glued in product(lengths, range(_GLUED + 1)):
            self._glued[length + glued].append(glued)
        # Most words are too short to be a clue. A literal passes over them several times faster than `split` does.
        self._long_word = re.compile(b"x" * min(lengths, default=1) + b"x*")

    def values_in(self, text: str) -> set[str]:
        if not self._glued:
            return set()
        data, values = normalize(text).encode(), set[str]()
        for word in self._long_word.finditer(data.translate(_WORD_MASK)):
            start, end = word.span()
            for glued in self._glued.get(end - start, ()):
                if (clue := _clue(data[start + glued : end])) in self._by_clue:
                    values.update(self._values_at(clue, data, start + glued))
        return values

    def _values_at(self, clue: int, data: bytes, at: int) -> Iterator[str]:
        for _, before, length, digest in self._by_clue[clue]:
            start = max(at - before, 0)
            if (
                secret_key(value := data[start : start + length].decode("utf-8", "replace"))
                == digest
            ):
                yield value

    def remove_from(self, text: str) -> str:
        for value in sorted(self.values_in(text), key=len, reverse=True):
            text = normalize(text).replace(value, MARK)
        return text

    def without_copies(self, passage: Passage) -> Passage:
        """The very same passage if it holds none."""
        if not (
            values := self.values_in(
                f"{passage.heading}\n{passage.text}" if passage.heading else passage.text
            )
        ):
            return passage
        copies = (
            Redaction(secret_key(value), "", _line_of(value, passage)) for value in sorted(values)
        )
        text, file, heading = map(self.remove_from, (passage.text, passage.file, passage.heading))
        return passage._replace(
            text=text, file=file, heading=heading, redactions=(*passage.redactions, *copies)
        )


known_secrets = lru_cache(maxsize=2)(KnownSecrets)


def _line_of(value: str, passage: Passage) -> int:
    """In its file, where a whole message is on one line."""
    if passage.form.role != "note":
        return passage.line
    return passage.line + passage.text.lstrip("\n").partition(value)[0].count("\n")
