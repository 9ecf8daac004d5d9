"""Telling when the user has said much the same thing before, in other words."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from klodmem._search.query.language import FILLER
from klodmem._text import tokens
from klodmem._text.stems import learn_stems, stem

T = TypeVar("T")

MOST_COMPARED = 2000
_READ = 400  # characters of each; the point of a correction is at its start


def near_repeats(items: Sequence[T], text_of: Callable[[T], str]) -> list[list[T]]:
    """Groups, in the order of their first members. Each other member shares most of its words with the first."""
    groups: list[list[T]] = []
    sizes: list[int] = []
    groups_with: dict[str, list[int]] = defaultdict(list)
    for item in items:
        topic = _topic(text_of(item))
        shared = Counter(number for word in topic for number in groups_with[word])
        alike = [number for number, count in shared.most_common() if _is_near(count, len(topic), sizes[number])]
        if alike:
            groups[alike[0]].append(item)
            continue
        for word in topic:
            groups_with[word].append(len(groups))
        groups.append([item])
        sizes.append(len(topic))
    return groups


def _topic(text: str) -> list[str]:
    words = [word for word in tokens.words(text[:_READ].lower()) if word not in FILLER]
    learn_stems(words)
    return sorted(set(map(stem, words)))


def _is_near(shared: int, one: int, other: int) -> bool:
    return shared == one == other or (shared >= 2 and 2 * shared >= 0.55 * (one + other))
