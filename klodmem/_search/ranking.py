"""The fourth step of a search: scoring the candidates of either corpus, only as far as hits are asked for.

Reading a text costs far more than anything else. So the candidates are sorted by what their ids and the index tell,
a pool of the best is sorted again with their surroundings, and a block of the best of those is read and scored.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, reduce
from itertools import groupby, islice
from math import prod
from operator import mul, or_
from typing import NamedTuple

from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup
from klodmem._model import Form, Notice, Passage, Topic
from klodmem._search import signals
from klodmem._search.candidates import Candidates, History, Notes
from klodmem._search.matcher import Span
from klodmem._search.matches import Match
from klodmem._search.query import Query, Term, Use
from klodmem._search.request import Request
from klodmem._search.terms import Expansion, Mask, Rows, Terms, mask_of, members
from klodmem._search.weights import Weights
from klodmem._text.clean import normalize, squeeze

_POOL = 56
_BLOCK = 18
_PER_SESSION = 4  # matches that count, where sessions are what is asked for
_NEIGHBOURS = 2, 1  # passages before, and after
_STRETCH = 24, 4
_FEW = 6  # passages


class _Context(NamedTuple):
    """What the passages around one lend to it."""

    worth: float = 0
    near: Mask = 0
    on_card: Mask = 0


class _Reading(NamedTuple):
    """What a passage holds of the query."""

    mask: Mask
    spans: list[Span]  # measured from the start of its text; those in its heading come before that
    is_exact: bool


@lru_cache(maxsize=4)
def _guesses(wants_command: bool, w: Weights) -> list[float]:
    """What its form and length make of a passage's words, by its traits."""
    return [
        signals.form_weight(rowids.form_of(traits), wants_command, w)
        * signals.unread_saturation(rowids.length_of(traits), w)
        for traits in rowids.all_traits()
    ]


class Ranking:
    def __init__(
        self,
        snapshot: Snapshot,
        corpus: History | Notes,
        query: Query,
        request: Request,
        w: Weights,
    ) -> None:
        self.corpus, self._snapshot, self._request, self._w = corpus, snapshot, request, w
        self.terms: Terms = Expansion(query, corpus.vocabulary, self._count, w).terms()
        self._candidates = Candidates(
            snapshot, corpus, self.terms, oldest=request.order == "oldest"
        )
        self._favours = corpus.favours(query.period, w)
        self._words = self.terms.where(lambda term: term.use is not Use.HELP)
        self._certain = self.terms.where(
            lambda term: query.is_exact or not (term.required or term.prefix)
        )
        self._may_be_cut = self.terms.where(lambda term: term.required and len(term.forms[0]) > 1)
        self._contexts: dict[int, _Context] = {}
        self._taken: Counter[int] = Counter()  # matches by owner
        self._has_dropped_weak = False

    def _count(self, term: Term) -> Rows:
        vocabulary, phrases = self.corpus.vocabulary, term.phrases
        tables = [
            table for table in vocabulary.sizes if table != "tools" or term.use is not Use.SYNONYM
        ]
        rows = {table: vocabulary.rows_with(table, phrases) for table in tables}
        if self.corpus.asking.starts and 0 < sum(rows.values()) <= _FEW:
            # A slip is often indexed already, in the very prompt that is asking.
            return (
                rows
                if self.corpus.asking.cut_from(self._snapshot.words.find(Lookup([phrases])))
                else {}
            )
        return rows

    def blocks(self) -> Iterator[list[Match]]:
        """All matches in the order that was asked for."""
        if self._request.order != "relevance":
            yield from self._in_blocks(self._by_time())
            return
        for pool in self._pools():
            for block in self._in_blocks(self._by_surroundings(pool)):
                yield sorted(block, key=lambda match: match.score, reverse=True)

    def left_out(self, is_exhausted: bool) -> list[Notice]:
        """What must be said of the matches that were passed over."""
        texts = []
        if self._candidates.is_pruned and is_exhausted:
            texts.append(
                "Some messages with only the query's commonest words are left out. Filters reach them."
            )
        if self._has_dropped_weak:
            texts.append("Hits with few of the words are left out of an order by time.")
        return [Notice(Topic.PARTIAL, text) for text in texts]

    # By the index alone

    @cached_property
    def _promise(self) -> dict[int, float]:
        """The worth of the terms that each candidate is known to hold, by its form, its length and its owner."""
        ids, guesses = self._candidates.ids, _guesses(self.terms.query.wants_command, self._w)
        worths = map(self.terms.worth, map(self._candidates.held.__getitem__, ids))
        promise = dict(
            zip(ids, map(mul, worths, map(guesses.__getitem__, rowids.traits_of(ids))), strict=True)
        )
        for owners, factor in self._favours:
            for id in rowids.with_owner(ids, owners) if owners else ():
                promise[id] *= factor
        return promise

    def _pools(self) -> Iterator[list[int]]:
        """A tie is never split, since ids differ from one build to the next."""
        pool: list[int] = []
        by_promise = self._promise.__getitem__
        for _, tied in groupby(sorted(self._promise, key=by_promise, reverse=True), key=by_promise):
            pool += filter(self._is_wanted, tied)
            if len(pool) >= _POOL:
                yield pool
                pool = []
        yield pool

    def _is_wanted(self, id: int) -> bool:
        return self._request.group != "session" or self._taken[rowids.owner_of(id)] < _PER_SESSION

    def _newest_owner_first(self, ids: Iterable[int]) -> list[int]:
        """Sorting is stable, so this decides all later ties."""
        places = {
            owner: place for place, owner in enumerate(self.corpus.in_order(rowids.owners_of(ids)))
        }
        return sorted(ids, key=lambda id: (places.get(rowids.owner_of(id), 0), id), reverse=True)

    def _by_time(self) -> list[int]:
        """Any one word makes a match, so by time alone the weakest would bury the best."""
        candidates, newest = self._candidates, self._request.order == "newest"
        if newest and candidates.is_pruned:
            candidates.nominate_in(self.corpus.lookup._replace(owners=self.corpus.latest_owners()))
        if len(self.terms.known) > 1:
            candidates.look_around(candidates.ids)
        worths = {id: self.terms.worth(candidates.held[id]) for id in candidates.ids}
        floor = max(worths.values(), default=0) / 2
        self._has_dropped_weak = any(worth <= floor for worth in worths.values())
        times = self.corpus.times([id for id, worth in worths.items() if worth > floor])
        return sorted(
            self._newest_owner_first(times)[:: 1 if newest else -1],
            key=times.__getitem__,
            reverse=newest,
        )

    # With the surroundings

    def _by_surroundings(self, pool: list[int]) -> list[int]:
        self._candidates.look_around(pool)
        held = self._candidates.held
        surroundings = rowids.Surroundings(held)
        cards = rowids.with_form(held, {Form.CARD}) if self.corpus.name == "memory" else ()
        on_card = {rowids.owner_of(id): held[id] for id in cards}
        for id in pool:
            self._contexts[id] = self._context(
                id, surroundings, on_card.get(rowids.owner_of(id), 0)
            )
        return sorted(self._newest_owner_first(pool), key=self._estimate, reverse=True)

    def _context(self, id: int, surroundings: rowids.Surroundings, on_card: Mask) -> _Context:
        terms, held, w = self.terms, self._candidates.held, self._w
        near = reduce(or_, map(held.__getitem__, surroundings.within(id, *_NEIGHBOURS)))
        around = reduce(or_, map(held.__getitem__, surroundings.within(id, *_STRETCH)))
        worth = signals.neighbours(terms, held[id], near, w) + signals.stretch(
            terms, held[id], around, w
        )
        return _Context(worth + signals.card(terms, on_card, w), near, on_card)

    def _estimate(self, id: int) -> float:
        own = self.terms.worth(self._candidates.held[id]) * signals.unread_saturation(
            rowids.length_of(id), self._w
        )
        return (own + self._contexts[id].worth) * self._standing(id)

    def _standing(self, id: int) -> float:
        """What its form and its owner make of a passage."""
        favour = prod(factor for owners, factor in self._favours if rowids.owner_of(id) in owners)
        return favour * signals.form_weight(
            rowids.form_of(id), self.terms.query.wants_command, self._w
        )

    # By the text

    def _in_blocks(self, ids: list[int]) -> Iterator[list[Match]]:
        waiting = filter(self._is_wanted, ids)
        while some := list(islice(waiting, _BLOCK)):
            block = self.load(some)
            self._taken.update(rowids.owner_of(match.id) for match in block)
            yield block

    def load(self, ids: list[int]) -> list[Match]:
        """Matches, in this order, for those that pass the filters and meet the query's demands."""
        matches = []
        for passage in self.corpus.read(ids):
            reading = self._read(passage, f"{passage.heading}\n" if passage.heading else "", "")
            if not reading and self._may_be_cut:
                reading = self._read(passage, *self._seams(passage))
            if reading:
                matches.append(self._scored(passage, reading))
        return matches

    def _read(self, passage: Passage, before: str, after: str) -> _Reading | None:
        """None if it is no match. The index can only narrow a prefix or a phrase down, so the text decides those."""
        terms, text = self.terms, before + passage.text + after
        listed = self._candidates.held.get(
            passage.id, 0
        )  # nothing, if only an embedder has found it
        if terms.query.is_exact and not self._is_typed_in(text):
            return None
        unasked = self._candidates.common if listed else terms.nominating
        spans = terms.matcher.find(text, members(listed | (unasked & terms.nominating)))
        mask = mask_of(span.term for span in spans) | (listed & self._certain)
        if not terms.meets_demands(mask) or (listed and not mask):
            return None
        if before:
            spans = [
                Span(start - len(before), end - len(before), term) for start, end, term in spans
            ]
        return _Reading(mask, spans, is_exact=terms.holds_all(mask) and self._is_typed_in(text))

    def _is_typed_in(self, text: str) -> bool:
        squeezed = squeeze(normalize(text))
        return any(wording.is_in(squeezed) for wording in self.terms.query.wordings)

    def _seams(self, passage: Passage) -> tuple[str, str]:
        """As much of the text before and after it as a phrase could run into."""
        parts = self.corpus.parts(passage)
        reach = 2 * max(len(wording.text) for wording in self.terms.query.wordings) + 100
        before = "".join(part.text for part in parts if part.id < passage.id)
        return before[-reach:], "".join(part.text for part in parts if part.id > passage.id)[:reach]

    def _scored(self, passage: Passage, reading: _Reading) -> Match:
        terms, w, (mask, spans, is_exact) = self.terms, self._w, reading
        context = self._contexts.get(passage.id, _Context())
        worth = signals.own_words(terms, mask, spans, len(passage.text), w) + context.worth
        worth += signals.closeness(
            terms, [span for span in spans if self._words >> span.term & 1], w
        )
        worth += signals.phrase(is_exact, w)
        match = self.corpus.match(passage)
        match.mask, match.is_exact = mask | context.on_card, is_exact
        match.around = match.mask | context.near
        match.headed = mask_of(span.term for span in spans if span.start < 0) | context.on_card
        match.spans = [span for span in spans if span.start >= 0 and span.end <= len(passage.text)]
        match.evidence = worth * signals.coverage(terms, match.mask, w)
        discount = signals.later_part(passage, w) * self.corpus.discount(passage, w)
        match.score = match.evidence * self._standing(passage.id) * discount
        return match
