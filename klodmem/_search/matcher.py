"""Finding a query's terms in a text, by the rules that the index follows.

FTS5 says only which passages hold a term. Scores, excerpts and highlights also need to know where.
Tokenizing and stemming a whole text would be slow, so the matcher looks for the letters that all
forms of a word start with, and stems only what it finds there.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from klodmem._search.language import Words
from klodmem._search.query import Term
from klodmem._text import tokens
from klodmem._text.stems import cache_stems, stem

_MAX_SPANS = 10  # for each spelling; more say nothing new
_LONGEST_SUFFIX = 10  # letters by which a form of a word may be longer than the word

# These match in the shape of a text, which `_FoldedText` explains.
_WORD = re.compile(r"[aA0]+")
# A part of an identifier: an acronym's plural, an acronym, a word, or a number.
_IDENTIFIER_PART = re.compile(r"A+a(?!a)(?<=AAa)|A+(?!a)|A?a+|0+")
# A whole word of small letters, perhaps with a capital first.
_PLAIN_WORD = re.compile(r"(?<![aA0])[aA]a{0,20}+(?![aA0])")


class Span(NamedTuple):
    """Where a term stands in a text."""

    start: int
    end: int
    term: int  # its number in the matcher's list

    def shifted(self, distance: int) -> "Span":
        """Return the same span in a text that has so many more characters before it."""
        return Span(self.start + distance, self.end + distance, self.term)


def _shape_of(character: str) -> str:
    """Return the shape of one folded character."""
    if character.isascii():
        return chr(tokens.SHAPES[ord(character)])
    return "u" if tokens.is_unspaced(character) else "a"


_FOLDED = tokens.CharacterMap(tokens.fold)
_SHAPES = tokens.CharacterMap(_shape_of)


class _FoldedText:
    """A text as the index sees it.

    `lower` is the text without case or accents. `shape` has, for each of its characters, `a` for a
    letter, `A` for a capital, `0` for a digit, `u` for a character of a script without spaces,
    or else a space.
    """

    def __init__(self, text: str) -> None:
        # For each folded character, its offset in the text. Empty where the two are the same.
        self._offsets: list[int] = []
        if text.isascii() or tokens.only_ascii_words(text.encode()):
            data = text.encode("ascii", "replace")
            self.lower = data.lower().decode()
            self.shape = data.translate(tokens.SHAPES).decode()
            return
        folded = text.translate(_FOLDED)
        self.lower = folded.lower()
        self.shape = folded.translate(_SHAPES)
        if any(len(_FOLDED[ord(character)]) != 1 for character in set(text)):
            for offset, character in enumerate(text):
                self._offsets += [offset] * len(_FOLDED[ord(character)])

    def span(self, start: int, end: int, term: int) -> Span:
        """Return the span of the original text that these folded characters came from."""
        if not self._offsets:
            return Span(start, end, term)
        return Span(self._offsets[start], self._offsets[end - 1] + 1, term)

    def word_ends(self, at: int) -> list[int]:
        """Return where a word that starts here ends, and where a part of an identifier does."""
        here = self.shape[at]
        before = self.shape[at - 1] if at else " "
        if here == "u":
            return [at + 1]
        if before in " u":
            patterns = [_WORD, _IDENTIFIER_PART]
        elif self._starts_part(at):
            patterns = [_IDENTIFIER_PART]
        else:
            return []
        matches = [pattern.match(self.shape, at) for pattern in patterns]
        return [match.end() for match in matches if match]

    def _starts_part(self, at: int) -> bool:
        """Tell whether a new part starts at a position inside an identifier."""
        before = self.shape[at - 1]
        here = self.shape[at]
        if here == "A" and before == "A":
            return self.shape.startswith("aa", at + 1)  # the H of Header in HTTPHeader
        digits_start_or_end = (here == "0") != (before == "0")
        return here == "A" or digits_start_or_end


class _Word(NamedTuple):
    """A word of a term, made ready for searching."""

    needle: str  # the letters that all words with its stem start with
    text: str
    stem: str


@lru_cache(maxsize=5000)
def _prepare(words: Words) -> tuple[_Word, ...]:
    """Work out the needle and the stem of each word."""
    prepared = []
    for word in words:
        word_stem = stem(word)
        needle = tokens.shared_prefix(word, word_stem) or word
        # A stem's final i or e is not in all its words: happi is from happy, and make from making.
        if needle == word_stem and len(needle) > 2 and needle[-1] in "ie":
            needle = needle[:-1]
        prepared.append(_Word(needle, word, word_stem))
    return tuple(prepared)


class Matcher:
    """Finds some terms in any number of texts."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._terms = terms
        self._prepared: dict[int, list[tuple[_Word, ...]]] = {}

    def find(self, text: str, only: Iterable[int] | None = None) -> list[Span]:
        """Return, in order, the matches of all terms, or of those whose numbers are in `only`."""
        folded = _FoldedText(text)
        numbers = range(len(self._terms)) if only is None else only
        spans: set[Span] = set()
        for number in numbers:
            term = self._terms[number]
            if term.symbols:
                spans.update(_find_symbols(text, term.symbols, number))
                continue
            if term.is_prefix:
                spans.update(_find_prefix(folded, term.spellings[0][0], number))
            for words in self._whole_words(number):
                if words[0].needle in folded.lower:
                    spans.update(_find_words(folded, words, number))
        return sorted(spans)

    def _whole_words(self, number: int) -> list[tuple[_Word, ...]]:
        """Return those spellings of a term that are no prefix, made ready for searching."""
        if number not in self._prepared:
            term = self._terms[number]
            spellings = term.spellings[1:] if term.is_prefix else term.spellings
            # Asking SQLite for each stem in turn would take far longer.
            cache_stems(word for words in spellings for word in words)
            self._prepared[number] = [_prepare(words) for words in spellings]
        return self._prepared[number]


def _find_symbols(text: str, symbols: str, number: int) -> list[Span]:
    """Find an operator, or a name such as C++ that is not the end of a longer word."""
    spans = []
    for match in re.finditer(re.escape(symbols), text, re.IGNORECASE):
        start, end = match.span()
        follows_letter = text[start - 1 : start].isalnum()
        if not (symbols[0].isalpha() and follows_letter):
            spans.append(Span(start, end, number))
    return spans


def _find_prefix(text: _FoldedText, prefix: str, number: int) -> list[Span]:
    """Find the words, and the parts of identifiers, that start with a prefix."""
    spans: list[Span] = []
    at = text.lower.find(prefix)
    while at >= 0 and len(spans) < _MAX_SPANS:
        ends = [end for end in text.word_ends(at) if end >= at + len(prefix)]
        if ends:
            spans.append(text.span(at, ends[0], number))
        at = text.lower.find(prefix, at + 1)
    return spans


def _find_words(text: _FoldedText, words: tuple[_Word, ...], number: int) -> list[Span]:
    """Find a word, or a run of adjacent words, in any form that has the same stems."""
    first = words[0]
    spans: list[Span] = []
    at = text.lower.find(first.needle)
    while at >= 0 and len(spans) < _MAX_SPANS:
        end = _end_of_word(text, at, first)
        if end and len(words) > 1:
            end = _end_of_following(text, end, words[1:])
        if end:
            spans.append(text.span(at, end, number))
        at = text.lower.find(first.needle, at + 1)
    return spans


def _end_of_word(text: _FoldedText, at: int, word: _Word) -> int:
    """Return where a form of the word ends, if one starts at a position; else 0."""
    # Nine times in ten it is a plain word, which takes one quick match.
    plain = _PLAIN_WORD.match(text.shape, at)
    ends = [plain.end()] if plain else text.word_ends(at)
    for end in ends:
        found = text.lower[at:end]
        if found == word.text:
            return end
        if len(found) < len(word.text) + _LONGEST_SUFFIX and stem(found) == word.stem:
            return end
    return 0


def _end_of_following(text: _FoldedText, at: int, words: tuple[_Word, ...]) -> int:
    """Return where these words end, if they are the next ones after a position; else 0."""
    for word in words:
        while text.shape.startswith(" ", at):
            at += 1
        if not text.lower.startswith(word.needle, at):
            return 0
        at = _end_of_word(text, at, word)
        if not at:
            return 0
    return at
