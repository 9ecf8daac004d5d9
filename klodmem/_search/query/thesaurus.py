"""Words that stand in for each other in talk about software.

thesaurus.txt has one group to a line, with `_` joining the words of a phrase. Keep it general: a group
belongs there if any programmer would accept it, whatever they work on.
"""

import os
from functools import cache

from klodmem._search.query.language import FILLER, INFLECTIONS
from klodmem._search.query.terms import Words
from klodmem._text import tokens
from klodmem._text.stems import learn_stems, stem

_LONGEST = 4  # words of a phrase


@cache
def _thesaurus() -> dict[Words, list[str]]:
    """Its lines, by the stems of each word or phrase on them."""
    with open(os.path.join(os.path.dirname(__file__), "thesaurus.txt"), encoding="ascii") as file:
        text = file.read()
    learn_stems(text.replace("_", " ").split())
    lines: dict[Words, list[str]] = {}
    for line in text.splitlines():
        for member in line.split():
            lines.setdefault(tuple(map(stem, member.split("_"))), []).append(line)
    return lines


def is_english(word: str) -> bool:
    return word.isascii() and (
        word in FILLER or word in INFLECTIONS or (stem(word),) in _thesaurus()
    )


def synonyms(word: str, sentence: str) -> list[Words]:
    """Those of a word, and of any phrase that it is part of, as `give` is of "why did it give up"."""
    root, roots = stem(word), tuple(map(stem, tokens.words(sentence.lower())))
    runs = {
        roots[start : start + size]
        for size in range(1, _LONGEST + 1)
        for start in range(len(roots))
    }
    lines = (line for run in runs if root in run for line in _thesaurus().get(run, ()))
    return sorted({tuple(member.split("_")) for line in lines for member in line.split()})
