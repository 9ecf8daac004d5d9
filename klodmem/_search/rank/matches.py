"""A ranked row on its way to becoming a hit, and the folding of repeats into one."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from klodmem._search.query.expand import Lookup


@dataclass(slots=True, eq=False)
class Match:
    id: int
    score: float
    text: str
    time: int
    mask: int  # the terms that it holds itself
    around: int  # with those that its neighbours or the rest of its note hold
    exact: bool
    record: Hashable  # the same for copies of one message or note
    likeness: Hashable  # the same for near-identical ones
    precedence: Any  # the lowest among copies is shown
    by_meaning: bool = False
    similar: set[Hashable] = field(default_factory=set)


class Ranking(Protocol):
    """What fusion needs of either corpus."""

    lookup: Lookup

    def blocks(self) -> Iterator[list[Match]]:
        """All keyword matches, best first, scored a block at a time."""

    def admit(self, ids: list[int]) -> list[int]:
        """The rows that pass the filters."""

    def weigh_similar(self, similarity: dict[int, float]) -> dict[int, float]:
        """Scores for an embedder's nearest rows, from similarities of 0 to 1 and what a vector does not tell."""

    def load(self, ids: list[int]) -> list[Match]:
        """Matches, in this order, for rows that another stage found."""

    def passage(self, match: Match) -> str:
        """What a reranker should read."""


class Repeats:
    """Copies of a record are one hit. Near-identical records are one hit with a count."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, Match] = {}

    def fold(self, match: Match) -> Match:
        """The match that stands for this one; itself if it is the first of its kind."""
        first = self._seen.get(("record", match.record)) or self._seen.get(("like", match.likeness)) or match
        self._seen["record", match.record] = first
        self._seen.setdefault(("like", match.likeness), first)
        if first.record != match.record:
            first.similar.add(match.record)
        elif match.precedence < first.precedence and match.text == first.text:
            first.id, first.precedence = match.id, match.precedence
        return first

    def distinct(self, blocks: Iterable[list[Match]]) -> Iterator[Match]:
        for block in blocks:
            yield from [match for match in block if self.fold(match) is match]
