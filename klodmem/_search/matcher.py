"""Finding a query's terms in a text, by the rules the index follows. Scoring and snippets use it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from klodmem._search.query import Term
from klodmem._text import tokens
from klodmem._text.stems import stem

_WORD = re.compile(r"[aA0]+")
_PART = re.compile(r"A+a(?!a)(?<=AAa)|A+(?!a)|A?a+|0+")
_PLAIN_WORD = re.compile(r"(?<![aA0])[aA]a{0,20}+(?![aA0])")
_GAP = re.compile(" *")
_FOLDED = tokens.CharacterMap(tokens.fold)
_SHAPE = tokens.CharacterMap(
    lambda c: chr(tokens.SHAPES[ord(c)]) if c.isascii() else "u" if tokens.is_unspaced(c) else "a"
)
_MOST_SPANS = 10  # for each form; more say nothing new


class Span(NamedTuple):
    start: int
    end: int
    term: int


class Text:
    """A text folded like the index, with the shape (letter, capital, digit, gap) of each character."""

    def __init__(self, text: str) -> None:
        self.original = text
        self._places: list[int] | None = None
        if text.isascii() or tokens.only_ascii_words(text.encode()):
            data = text.encode("ascii", "replace")
            self.lower, self.shape = data.lower().decode(), data.translate(tokens.SHAPES).decode()
            return
        folded = text.translate(_FOLDED)
        self.lower, self.shape = folded.lower(), folded.translate(_SHAPE)
        if any(len(_FOLDED[ord(character)]) != 1 for character in set(text)):
            self._places = [at for at, c in enumerate(text) for _ in _FOLDED[ord(c)]]

    def span(self, start: int, end: int, term: int) -> Span:
        if self._places is None:
            return Span(start, end, term)
        return Span(self._places[start], self._places[end - 1] + 1, term)

    def word_ends(self, at: int) -> tuple[int, ...]:
        """Where the word, and the part of an identifier, that start here would end."""
        shape = self.shape
        here, before = shape[at], shape[at - 1] if at else " "
        if here == "u":
            return (at + 1,)
        if before in " u":
            word, part = _WORD.match(shape, at), _PART.match(shape, at)
            return (word.end(), part.end()) if word and part else ()
        starts_hump = here == "A" and (before != "A" or shape.startswith("aa", at + 1))
        if starts_hump or (here == "0") != (before == "0"):
            return (part.end(),) if (part := _PART.match(shape, at)) else ()
        return ()


class _Word(NamedTuple):
    needle: str  # the letters that all words with its stem start with
    word: str
    root: str


@lru_cache(maxsize=5000)
def _prepare(word: str) -> _Word:
    root = stem(word)
    common = os.path.commonprefix([word, root])
    is_changeable = len(common) > 2 and common == root and root[-1] in "ie"
    return _Word(common[:-1] if is_changeable else common or word, word, root)


class Matcher:
    def __init__(self, terms: Sequence[Term]) -> None:
        self._terms = terms
        self._prepared: dict[int, list[list[_Word]]] = {}

    def find(self, original: str, only: Iterable[int] | None = None) -> list[Span]:
        """Every match of all terms, or of those with some numbers, in order."""
        text = Text(original)
        spans: set[Span] = set()
        for number in range(len(self._terms)) if only is None else only:
            term = self._terms[number]
            if term.literal:
                spans.update(_literal_spans(original, term.literal, number))
                continue
            if number not in self._prepared:
                self._prepared[number] = [[*map(_prepare, form)] for form in term.forms]
            for place, form in enumerate(self._prepared[number]):
                prefix = form[0].word if term.prefix and not place else ""
                if (prefix or form[0].needle) in text.lower:
                    spans.update(_form_spans(text, form, prefix, number))
        return sorted(spans)


def _literal_spans(text: str, literal: str, number: int) -> Iterator[Span]:
    for match in re.finditer(re.escape(literal), text, re.IGNORECASE):
        if not (literal[0].isalpha() and text[match.start() - 1 : match.start()].isalnum()):
            yield Span(*match.span(), number)


def _form_spans(text: Text, form: list[_Word], prefix: str, number: int) -> list[Span]:
    needle, word, root = form[0]
    needle, lower, shape = prefix or needle, text.lower, text.shape
    is_lone_word = len(form) == 1 and not prefix
    spans: list[Span] = []
    at = lower.find(needle)
    while at >= 0 and len(spans) < _MOST_SPANS:
        if is_lone_word and (plain := _PLAIN_WORD.match(shape, at)):  # nine times in ten
            found = lower[at : plain.end()]
            end = plain.end() if found == word or stem(found) == root else 0
        else:
            end = _prefix_end(text, at, prefix) if prefix else _form_end(text, at, form)
        if end:
            spans.append(text.span(at, end, number))
        at = lower.find(needle, at + 1)
    return spans


def _prefix_end(text: Text, at: int, prefix: str) -> int:
    return next((end for end in text.word_ends(at) if end >= at + len(prefix)), 0)


def _form_end(text: Text, at: int, form: list[_Word]) -> int:
    end = 0
    for needle, word, root in form:
        if end and (gap := _GAP.match(text.shape, end)):
            at = gap.end()
        if not text.lower.startswith(needle, at):
            return 0
        for end in text.word_ends(at):
            found = text.lower[at:end]
            if found == word or (len(found) < len(word) + 10 and stem(found) == root):
                break
        else:
            return 0
    return end
