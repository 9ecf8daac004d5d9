"""Finding a query's terms in a text, by the rules the index follows. Reranking and snippets use it."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from klodmem._search.query.parse import Term
from klodmem._search.query.thesaurus import Words
from klodmem._text import tokens
from klodmem._text.stems import stem

_WORD = re.compile(r"[aA0]+")
_PART = re.compile(r"A+a(?!a)(?<=AAa)|A+(?!a)|A?a+|0+")
_GAP = re.compile(" {0,12}")
_FOLDED = tokens.CharacterMap(tokens.fold)
_SHAPE = tokens.CharacterMap(
    lambda c: chr(tokens.SHAPES[ord(c)]) if c.isascii() else "u" if tokens.is_unspaced(c) else "a"
)
_MOST_SPANS = 40  # for each form; more say nothing new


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

    def word_ends(self, at: int) -> Iterator[int]:
        """Where the word, and the part of an identifier, that start here would end."""
        shape = self.shape
        here, before = shape[at], shape[at - 1] if at else " "
        if here == "u":
            yield at + 1
            return
        starts_word = before in " u"
        if starts_word and (word := _WORD.match(shape, at)):
            yield word.end()
        starts_part = (here == "A" and (before != "A" or shape.startswith("aa", at + 1))) or (
            (here == "0") != (before == "0")
        )
        if (starts_word or starts_part) and (part := _PART.match(shape, at)):
            yield part.end()


def _needle(word: str) -> str:
    """The letters that all words with this one's stem start with."""
    root = stem(word)
    common = os.path.commonprefix([word, root])
    return common[:-1] if len(common) > 2 and common == root and root[-1] in "ie" else common or word


class Matcher:
    def __init__(self, terms: Sequence[Term]) -> None:
        self._literals = [(number, term.literal) for number, term in enumerate(terms) if term.literal]
        self._forms = [
            (number, self._prepare(form), form[0] if term.prefix and not place else "")
            for number, term in enumerate(terms)
            if not term.literal
            for place, form in enumerate(term.forms)
        ]

    @staticmethod
    def _prepare(form: Words) -> list[tuple[str, str, str]]:
        return [(_needle(word), word, stem(word)) for word in form]

    def find(self, original: str) -> list[Span]:
        """Every match, in order."""
        text = Text(original)
        spans = set()
        for number, literal in self._literals:
            for match in re.finditer(re.escape(literal), original, re.IGNORECASE):
                if not (literal[0].isalpha() and original[: match.start()][-1:].isalnum()):
                    spans.add(Span(*match.span(), number))
        find = text.lower.find
        for number, form, prefix in self._forms:
            needle = prefix or form[0][0]
            at, left = find(needle), _MOST_SPANS
            while at >= 0 and left:
                if end := _prefix_end(text, at, prefix) if prefix else _form_end(text, at, form):
                    spans.add(text.span(at, end, number))
                    left -= 1
                at = find(needle, at + 1)
        return sorted(spans)


def _prefix_end(text: Text, at: int, prefix: str) -> int:
    return next((end for end in text.word_ends(at) if end >= at + len(prefix)), 0)


def _form_end(text: Text, at: int, form: list[tuple[str, str, str]]) -> int:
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
