"""Everyday and programming words that stand in for each other.

thesaurus.txt has one group to a line, with `_` joining the words of a phrase. Keep it general: a group
belongs there if any programmer would accept it, whatever they work on.
"""

import os
from functools import cache

from klodmem._text.stems import stem, stems

Words = tuple[str, ...]


@cache
def _lines() -> list[str]:
    with open(os.path.join(os.path.dirname(__file__), "thesaurus.txt"), encoding="ascii") as file:
        return [f" {line} " for line in file.read().splitlines()]


def alternatives(word: str) -> dict[Words, Words]:
    """All in the word's groups, itself included, by their stems."""
    root = stem(word)
    # Stemming the whole list would cost a command more than its search. A word starts like its stem.
    start = " " + root[: max(len(root) - 2, 2)]
    found: dict[Words, Words] = {}
    for line in _lines():
        if start in line:
            roots = iter(stems(line.replace("_", " ").split()))
            group = {tuple(next(roots) for _ in words): words for words in (tuple(i.split("_")) for i in line.split())}
            if (root,) in group:
                found = group | found
    return dict(sorted(found.items()))
