"""Words that stand in for each other in talk about software.

thesaurus.txt has one group to a line, with `_` joining the words of a phrase. Keep it general: a group
belongs there if any programmer would accept it, whatever they work on.
"""

import os
from functools import cache, lru_cache

from klodmem._search.query.terms import Words
from klodmem._text.stems import learn_stems, stem


@cache
def _text() -> str:
    with open(os.path.join(os.path.dirname(__file__), "thesaurus.txt"), encoding="ascii") as file:
        return "\n " + file.read().replace("\n", " \n ")


@lru_cache(maxsize=2000)
def synonyms(word: str) -> tuple[Words, ...]:
    """Stemming the whole list would cost a command more than its search, but a word starts like its stem."""
    root, text = stem(word), _text()
    start = " " + root[: max(len(root) - 1, 2)]
    found: list[str] = []
    at = text.find(start)
    while at >= 0:
        member = text[at + 1 : text.index(" ", at + 1)]
        if "_" not in member and len(member) < len(root) + 8 and stem(member) == root:
            found += text[text.rindex("\n", 0, at) : text.index("\n", at)].split()
        at = text.find(start, at + 1)
    learn_stems(" ".join(found).replace("_", " ").split())
    return tuple(tuple(member.split("_")) for member in sorted(set(found)))
