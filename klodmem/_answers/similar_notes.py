"""Finding notes that say nearly the same, in time that grows only with their number."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from klodmem._search.language import FILLER
from klodmem._text import tokens

# The share of their terms that two notes must have in common. Among 180 real notes, the two most
# alike that were no duplicates had under a half.
_MIN_SIMILARITY = 0.65
# This is added to the count of all terms. One different word then matters more in a short note.
_SMOOTHING = 2
_MIN_TERMS = 3

_SKETCH_SIZE = 16  # hashes kept for each note
_BUCKET_SIZE = 4  # notes kept for each hash, which bounds the comparisons of one note

_NEGATIONS = frozenset({"no", "not", "never", "t", "avoid", "without"})  # `t` is from "don't"
_DATE = r"\d{4}-\d\d-\d\d"


class Wording(NamedTuple):
    """What is compared of a note."""

    terms: frozenset[str]  # its words, less those of grammar
    negated: frozenset[str]  # the terms that come straight after a negation
    specifics: frozenset[str]  # its numbers, and the terms that are also in its name
    sketch: list[int]  # the smallest hashes of its pairs of adjacent terms


def wording_of(name: str, text: str) -> Wording:
    """Return what is compared of a note. Dates are left out, since a repeat has its own."""
    terms: list[str] = []
    negated = set()
    follows_negation = False
    for word in _words(re.sub(_DATE, " ", text)):
        if word in _NEGATIONS:
            follows_negation = True
        elif word not in FILLER:
            terms.append(word)
            if follows_negation:
                negated.add(word)
            follows_negation = False

    distinct = frozenset(terms)
    numbers = {term for term in distinct if not term.isalpha()}
    hashes = {zlib.crc32(f"{one} {other}".encode()) for one, other in pairwise(terms)}
    return Wording(
        terms=distinct,
        negated=frozenset(negated),
        specifics=distinct.intersection(_words(name)) | numbers,
        sketch=sorted(hashes)[:_SKETCH_SIZE],
    )


def _words(text: str) -> list[str]:
    """Return a text's words. In a script without spaces, two adjacent characters make one."""
    words = tokens.words(text.casefold())
    if text.isascii():
        return words
    paired = []
    for word, following in pairwise([*words, " "]):
        if not tokens.is_unspaced(word[0]):
            paired.append(word)
        elif tokens.is_unspaced(following[0]):
            paired.append(word + following)
    return paired


def say_the_same(one: Wording, other: Wording) -> bool:
    """Tell whether one of two notes could stand for both."""
    common = one.terms & other.terms
    if len(common) < _MIN_TERMS:
        return False
    # "Use tabs, not spaces" has the same words as its opposite.
    if one.negated & common != other.negated & common:
        return False
    # Notes in the same words on staging and on production, or on two ports, are both needed.
    if one.specifics - common and other.specifics - common:
        return False
    total = len(one.terms | other.terms)
    return len(common) == total or len(common) / (total + _SMOOTHING) >= _MIN_SIMILARITY


def similar_groups(wordings: Sequence[Wording]) -> list[list[int]]:
    """Return the positions of notes that say the same as the first of their group.

    A note is compared only with the few earlier ones whose sketch shares hashes with its own.
    """
    groups: dict[int, list[int]] = {}
    buckets: dict[int, list[int]] = defaultdict(list)
    for position, wording in enumerate(wordings):
        for candidate in _candidates(wording, buckets):
            if say_the_same(wordings[candidate], wording):
                groups[candidate].append(position)
                break
        else:
            groups[position] = [position]
            for value in wording.sketch:
                if len(buckets[value]) < _BUCKET_SIZE:
                    buckets[value].append(position)
    return [group for group in groups.values() if len(group) > 1]


def _candidates(wording: Wording, buckets: dict[int, list[int]]) -> list[int]:
    """Return the notes that share two hashes or more with this one, the likeliest first."""
    shared: Counter[int] = Counter()
    for value in wording.sketch:
        shared.update(buckets[value])
    return [position for position, count in shared.most_common() if count > 1]
