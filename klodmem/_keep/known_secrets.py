"""Finding the copies of values that are known to be secret, without having stored the values.

A value is known once redaction has recognised it somewhere, as in `DB_PASSWORD=hunter2024x`. Its
bare copies are then removed from the index. They are removed from the archive only if the value
looks random. Any other could be a word or a name, and the guess must be one that can be undone.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from klodmem._keep.phrases import Fingerprint
from klodmem._model import Redaction
from klodmem._text.clean import normalize
from klodmem._text.keys import secret_key
from klodmem._text.redact import REDACTED, is_random

_CHECKSUM_BITS = 20
# How many characters may stand before a value with no gap, as in \n, -p and %2F.
_MOST_GLUED = 2
# Makes every letter and digit an x, and all else a space.
_WORD_MASK = bytes(ord("x") if bytes([byte]).isalnum() else ord(" ") for byte in range(256))
# One character as an address, a shell or JSON may write it: %2F, \$, '\'' or as it is.
_CHARACTER = rb"(?s)%[0-9A-Fa-f]{2}|'\\''|\\{1,3}[^A-Za-z0-9]|."
_LONGEST_CHARACTER = 4


class Copy(NamedTuple):
    """A known secret in some text."""

    value: str
    written: str  # as it stands there, perhaps with escapes


def longest_word(value: str) -> str:
    """Return a value's longest run of ASCII letters and digits."""
    words: list[str] = re.findall("[A-Za-z0-9]+", value)
    return max(words, key=len, default="")


def secret_fingerprint(value: str) -> Fingerprint:
    """Return a secret's fingerprint. Its clue stands for the value's longest word."""
    data = value.encode()
    word = longest_word(value).encode()
    return Fingerprint(_clue(word), data.find(word), len(data), secret_key(value))


def _clue(word: bytes) -> int:
    """Return a word's length and a part of its checksum, as one number."""
    checksum = crc32(word) % (1 << _CHECKSUM_BITS)
    return len(word) << _CHECKSUM_BITS | checksum


class KnownSecrets:
    """Finds any number of secrets in one pass over a text's words."""

    def __init__(self, fingerprints: Iterable[Sequence[int]], *, only_hides: bool = False) -> None:
        self._only_hides = only_hides
        self.by_digest: dict[int, Fingerprint] = {}
        self._by_clue: dict[int, list[Fingerprint]] = defaultdict(list)
        for values in fingerprints:
            fingerprint = Fingerprint(*values)
            self.by_digest[fingerprint.digest] = fingerprint
            self._by_clue[fingerprint.clue].append(fingerprint)

        # For a word of each length in a text: where in it the longest word of a secret may start.
        self._starts: dict[int, list[int]] = defaultdict(list)
        lengths = {clue >> _CHECKSUM_BITS for clue in self._by_clue} - {0}
        for length in lengths:
            for glued in range(_MOST_GLUED + 1):
                self._starts[length + glued].append(glued)
        # Most words are too short to matter, and a literal passes over those fastest.
        self._long_word = b"x" * min(lengths, default=1) + b"x*"

    def with_values(self, values: Iterable[str]) -> "KnownSecrets":
        """Return a matcher that knows these values too."""
        return self.with_fingerprints(map(secret_fingerprint, values))

    def with_fingerprints(self, fingerprints: Iterable[Fingerprint]) -> "KnownSecrets":
        """Return a matcher that knows the values with these fingerprints too."""
        new = [secret for secret in fingerprints if secret.digest not in self.by_digest]
        if not new:
            return self
        return KnownSecrets([*self.by_digest.values(), *new])

    def only_hiding(self) -> "KnownSecrets":
        """Return a matcher for another machine's folders, which a guess of ours never changes."""
        return KnownSecrets(self.by_digest.values(), only_hides=True)

    def to_destroy(self, copies: Iterable[Copy]) -> set[Copy]:
        """Return the copies that leave the archive too: those that are surely no word or name."""
        if self._only_hides:
            return set()
        return {copy for copy in copies if is_random(copy.value)}

    def copies_in(self, text: str) -> set[Copy]:
        """Return the known secrets in a text."""
        copies: set[Copy] = set()
        if not self._starts:
            return copies
        data = normalize(text).encode()
        for word in re.finditer(self._long_word, data.translate(_WORD_MASK)):
            start, end = word.span()
            for glued in self._starts.get(end - start, ()):
                clue = _clue(data[start + glued : end])
                if clue in self._by_clue:
                    copies.update(self._copies_at(clue, data, start + glued))
        return copies

    def _copies_at(self, clue: int, data: bytes, at: int) -> Iterator[Copy]:
        """Yield the secrets whose longest word starts at this place."""
        for secret in self._by_clue[clue]:
            start = max(at - secret.before, 0)
            plain = data[start : start + secret.length].decode("utf-8", "replace")
            copy = Copy(plain, plain)
            if secret_key(plain) != secret.digest:
                copy = _unescaped_around(data, at, secret)
            if secret_key(copy.value) == secret.digest:
                yield copy

    def values_in(self, text: str) -> set[str]:
        """Return the values of the known secrets in a text."""
        return {copy.value for copy in self.copies_in(text)}

    def remove_from(self, text: str, *, only_random: bool = False) -> str:
        """Return a text with REDACTED in place of the known secrets."""
        copies = self.copies_in(text)
        if only_random:
            copies = self.to_destroy(copies)
        return without_copies(text, copies)


def _unescaped_around(data: bytes, at: int, secret: Fingerprint) -> Copy:
    """Read as many characters around a place as the secret has, with any escapes undone."""
    after = secret.length - secret.before
    left = data[max(at - secret.before * _LONGEST_CHARACTER, 0) : at]
    right = data[at : at + after * _LONGEST_CHARACTER]
    earlier = re.findall(_CHARACTER, left)
    characters = earlier[max(len(earlier) - secret.before, 0) :]
    characters += re.findall(_CHARACTER, right)[:after]
    value = b"".join(map(_unescape, characters))
    written = b"".join(characters)
    return Copy(value.decode("utf-8", "replace"), written.decode("utf-8", "replace"))


def _unescape(character: bytes) -> bytes:
    """Return the byte that one character stands for, however it is escaped."""
    if len(character) == 3 and character.startswith(b"%"):
        return bytes.fromhex(character[1:].decode())
    return character[-1:]


def without_copies(text: str, copies: Iterable[Copy]) -> str:
    """Return a text with REDACTED in place of these copies."""
    # One secret may be a part of another.
    for written in sorted({copy.written for copy in copies}, key=len, reverse=True):
        text = normalize(text).replace(written, REDACTED)
    return text


def redactions_of(copies: Iterable[Copy], line: int) -> tuple[Redaction, ...]:
    """Return the records that these copies were removed from a line."""
    values = sorted({copy.value for copy in copies})
    return tuple(Redaction(secret_key(value), "", line, not is_random(value)) for value in values)
