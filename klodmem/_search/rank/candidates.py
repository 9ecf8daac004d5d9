"""The third step of a search: the passages worth scoring, and which terms they hold.

The cost must not grow with the history, so there are two ways to nominate. A rare term nominates every passage that
holds it. Common terms nominate the latest passages that hold several of them, and one does so alone only if there are
too few candidates without it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from klodmem._index.schema import Table
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, forms_by_table
from klodmem._model import COMMANDS
from klodmem._search.query.expand import Mask, Terms, mask_of
from klodmem._search.rank.corpora import History, Notes

# In passages
_BUDGET = 12_000  # for all the rare terms
_RARE = 4_500
_TOOL_COST = 5  # a passage of tool traffic is so much less likely to be the answer
_DEMANDED = 20_000  # for a quoted phrase
_TOGETHER = 150
_ENOUGH = 150
_ALONE = 2_500  # and so how far the hits of a common term can be paged
_COMMANDS = 1_500
_SCANNED = 60_000  # that may be looked through around the candidates


class _Posting(NamedTuple):
    """One term's list of passages in one table."""

    number: int
    table: Table
    size: int


class Candidates:
    def __init__(
        self, snapshot: Snapshot, corpus: History | Notes, terms: Terms, *, oldest: bool
    ) -> None:
        self._words, self._corpus, self._terms, self._oldest = snapshot.words, corpus, terms, oldest
        self.held: dict[int, Mask] = {}  # by id, as far as is known
        self.is_pruned = False  # whether passages with only common terms were left out
        self._wanted = forms_by_table(frozenset(corpus.lookup.forms))
        self._main = next(iter(self._wanted))
        self._effort = min(
            1 + (len(terms.shares) - 1) / 2, 2.5
        )  # the budgets grow by half for each further wording
        self._is_narrow = (
            corpus.share < 0.3
        )  # only then does it pay to filter a whole list inside the index
        self._common: list[_Posting] = []  # the most telling first
        self._nominate_rare()
        self._nominate_together()
        self.ids = self._admitted()
        self._nominate_alone()
        self.common = mask_of(posting.number for posting in self._common)

    def _postings(self) -> list[_Posting]:
        """The cheapest for its weight first."""
        terms = self._terms
        postings = [
            _Posting(n, *rows) for n, known in enumerate(terms.known) for rows in known.rows.items()
        ]
        used = [posting for posting in postings if posting.size and terms.weight[posting.number]]
        return sorted(used, key=lambda posting: self._cost(posting) / terms.weight[posting.number])

    def _cost(self, posting: _Posting) -> float:
        size = posting.size * self._corpus.share if self._is_narrow else posting.size
        return size if posting.table == self._main else size * _TOOL_COST

    def _nominate_rare(self) -> None:
        room = _BUDGET * self._effort
        lookup = (
            self._corpus.lookup if self._is_narrow else self._corpus.lookup._replace(owners=None)
        )
        for posting in self._postings():
            if self._terms.known[posting.number].term.required:
                self.is_pruned |= self._nominate([posting], _DEMANDED) == _DEMANDED
            elif self._cost(posting) <= min(room, _RARE * self._effort):
                room -= self._cost(posting)
                # Whatever their form, since one that is filtered out still lends its words to its neighbours.
                self._mark([posting], lookup._replace(forms=forms_by_table()[posting.table]))
            else:
                self._common.append(posting)

    def _nominate_together(self) -> None:
        for table in self._wanted:
            for shares in self._terms.shares if table == self._main else self._terms.shares[:1]:
                common = [
                    each
                    for each in self._common
                    if each.table == table and each.number in shares.words
                ][:4]
                while len(common) > 1 and self._nominate(common, _TOGETHER) < _TOGETHER:
                    common.pop()

    def _nominate_alone(self) -> None:
        if all(shares.required for shares in self._terms.shares):
            return
        lookup = self._corpus.lookup
        for posting in self._nominating():
            if len(self.ids) >= _ENOUGH:
                self.is_pruned = True
            else:
                self.is_pruned |= self._nominate([posting], _ALONE) == _ALONE
                self.ids = self._admitted()
        if self._terms.query.wants_command and (commands := COMMANDS.intersection(lookup.forms)):
            self.nominate_in(lookup._replace(forms=commands), _COMMANDS)

    def nominate_in(self, lookup: Lookup, most: int | None = None) -> None:
        """Each common term nominates alone in some small part of the corpus."""
        for posting in self._nominating():
            self._mark(
                [posting],
                lookup._replace(forms=self._wanted[posting.table].intersection(lookup.forms)),
                most,
            )
        self.ids = self._admitted()

    def _nominating(self) -> Iterator[_Posting]:
        wanted = (posting for posting in self._common if posting.table in self._wanted)
        return (posting for posting in wanted if mask_of([posting.number]) & self._terms.nominating)

    def _nominate(self, postings: list[_Posting], most: int) -> int:
        return self._mark(
            postings,
            self._corpus.lookup._replace(forms=self._wanted.get(postings[0].table, ())),
            most,
        )

    def _mark(self, postings: list[_Posting], lookup: Lookup, most: int | None = None) -> int:
        """Notes which passages hold all these terms, and says how many do."""
        groups = [self._terms.known[posting.number].term.phrases for posting in postings]
        ids = self._words.find(lookup._replace(groups=groups), most, oldest=self._oldest)
        held, known, mask = (
            self.held,
            self.held.get,
            mask_of(posting.number for posting in postings),
        )
        for id in self._corpus.asking.cut_from(ids):
            held[id] = known(id, 0) | mask
        return len(ids)

    def _admitted(self) -> list[int]:
        terms = self._terms
        usable = {mask for mask in set(self.held.values()) if mask & terms.nominating}
        if terms.query.has_demands:
            usable = set(filter(terms.meets_demands, usable))
        return self._corpus.admit([id for id, mask in self.held.items() if mask in usable])

    def look_around(self, ids: list[int]) -> None:
        """Look the common terms up in and around these passages. That nominates nothing."""
        room = _SCANNED * self._effort
        for posting in self._common:
            if posting.table in (self._main, "history") and (room := room - posting.size) >= 0:
                self._mark([posting], Lookup([], forms_by_table()[posting.table], around=ids))
