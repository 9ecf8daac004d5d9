"""Telling when the user has said much the same thing before, in other words."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from klodmem._search.topics import clauses, is_topical
from klodmem._text import tokens
from klodmem._text.clean import squeeze
from klodmem._text.stems import stem

T = TypeVar("T")

MOST_COMPARED = 2000
_READ = 400  # characters of each; the point of a correction is at its start
_NEGATIONS = frozenset(
    "avoid dont instead never no not rather stop t without".split()
)  # "don't" is "don" and "t"


def near_repeats(items: Sequence[T], text_of: Callable[[T], str]) -> list[list[T]]:
    """Groups, in the order of their first members. Each other member makes the same point as the first."""
    groups: list[list[T]] = []
    sizes: list[int] = []
    groups_with: dict[str, list[int]] = defaultdict(list)
    for item in items:
        point = _point(text_of(item)[:_READ])
        shared = Counter(number for word in point for number in groups_with[word])
        alike = (
            number
            for number, count in shared.most_common()
            if _is_near(count, len(point), sizes[number])
        )
        if (number := next(alike, None)) is not None:
            groups[number].append(item)
            continue
        for word in point:
            groups_with[word].append(len(groups))
        groups.append([item])
        sizes.append(len(point))
    return groups


def _point(text: str) -> list[str]:
    """The stems of its topic. Negated ones are marked, so that "commit" is not like "do not commit"."""
    found = set()
    for clause in clauses(text.lower()):
        mark = ""
        for word in tokens.words(clause):
            if word in _NEGATIONS:
                mark = "not "
            elif is_topical(word) or word.isdigit():
                found.add(mark + stem(word))
    return sorted(found) or [squeeze(text)]


def _is_near(shared: int, one: int, other: int) -> bool:
    """The shorter lies almost wholly within the longer, and is a good part of it."""
    return shared >= 0.75 * min(one, other) and shared >= 0.4 * max(one, other)
