"""Words that stand in for each other in talk about software.

thesaurus.txt has one group to a line, with `_` joining the words of a phrase. Keep it general: a group
belongs there if any programmer would accept it, whatever they work on.
"""

import os
from functools import cache, lru_cache
from typing import NamedTuple

from klodmem._search.query.terms import Words
from klodmem._text import tokens
from klodmem._text.stems import learn_stems, stem


@cache
def _text() -> str:
    with open(os.path.join(os.path.dirname(__file__), "thesaurus.txt"), encoding="ascii") as file:
        return "\n " + file.read().replace("\n", " \n ")


class _Entry(NamedTuple):
    stems: Words  # of a word or phrase
    group: tuple[Words, ...]


@lru_cache(maxsize=2000)
def _entries(word: str) -> list[_Entry]:
    """Those that start with this word.

    Stemming the whole list would cost a command more than its search, but a word starts like its stem.
    """
    root, text = stem(word), _text()
    entries = []
    at = text.find(start := " " + root[: max(len(root) - 1, 2)])
    while at >= 0:
        member = text[at + 1 : text.index(" ", at + 1)].split("_")
        if len(member[0]) < len(root) + 8 and stem(member[0]) == root:
            line = text[text.rindex("\n", 0, at) : text.index("\n", at)]
            learn_stems(line.replace("_", " ").split())
            entries.append(_Entry(tuple(map(stem, member)), tuple(tuple(other.split("_")) for other in line.split())))
        at = text.find(start, at + 1)
    return entries


def synonyms(word: str) -> list[Words]:
    return sorted({member for entry in _entries(word) if len(entry.stems) == 1 for member in entry.group})


@lru_cache(maxsize=10)
def phrase_synonyms(text: str) -> dict[str, list[Words]]:
    """For each word of a text that is part of a listed phrase, as `give` is of "give up"."""
    words = tokens.words(text.lower())
    roots = tuple(map(stem, words))
    found: dict[str, list[Words]] = {}
    for start, first in enumerate(words):
        for entry in _entries(first):
            end = start + len(entry.stems)
            if len(entry.stems) > 1 and roots[start:end] == entry.stems:
                others = [member for member in entry.group if tuple(map(stem, member)) != entry.stems]
                for word in words[start:end]:
                    found.setdefault(word, []).extend(others)
    return found
