"""The fourth step of a search: scoring the candidates, only as far as hits are asked for.

Reading a text costs far more than anything else. So there are three scores, each dearer and better
than the one before:

1. The *rough score* of every candidate, from its id and the terms that the index says it holds.
2. The *estimate* of a pool of the best of those, which adds the words of the passages around them.
3. The *score* of a batch of the best of those, for which their texts are read.

The formulas are at the end of this file, one to a function.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import groupby, islice, pairwise
from operator import mul
from typing import NamedTuple, TypeVar

from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._model import COMMANDS, Form, Notice, Passage, Topic
from klodmem._search.candidates import Candidates, History, Notes
from klodmem._search.matcher import Span
from klodmem._search.matches import Match
from klodmem._search.query import Query, TermKind
from klodmem._search.request import Request
from klodmem._search.terms import Mask, Terms, is_complete, mask_of, numbers_in, weigh_terms
from klodmem._search.verdict import terms_together
from klodmem._search.weights import Weights
from klodmem._text.clean import normalize, squeeze
from klodmem._text.redact import REDACTED

T = TypeVar("T")

_POOL = 56  # candidates that are estimated at a time
_BATCH = 18  # passages that are read at a time
_PER_SESSION = 4  # matches that are read, where sessions are what is asked for
_UNCROWDED = 2  # hits of one session that keep their full score

# How many positions before and after a passage lend it their words.
_NEIGHBOURS_BEFORE = 2
_NEIGHBOURS_AFTER = 1
_NEARBY_BEFORE = 24
_NEARBY_AFTER = 4

# In an order by time, a hit must reach one of these shares of the best one's.
_RELEVANT_SCORE = 0.65
_RELEVANT_WEIGHT = 0.95


class _Context(NamedTuple):
    """What the passages around one, and its note's card, add to it."""

    score: float = 0
    neighbours: Mask = 0
    card: Mask = 0


class _Reading(NamedTuple):
    """What a passage's text holds of the query."""

    mask: Mask
    spans: list[Span]  # counted from the start of its text, so those in its heading are negative
    is_exact: bool


class Ranking:
    """The matches of one query in one corpus."""

    def __init__(
        self,
        snapshot: Snapshot,
        corpus: History | Notes,
        query: Query,
        request: Request,
        weights: Weights,
    ) -> None:
        self.corpus = corpus
        self.terms = weigh_terms(query, corpus.vocabulary, weights)
        self._request = request
        self._weights = weights
        oldest = request.order == "oldest"
        self._candidates = Candidates(snapshot, corpus, self.terms, oldest=oldest)
        self._boosts = corpus.boosts(query.period, weights)

        self._words = self.terms.where(lambda term: term.kind is not TermKind.EXTRA)
        self._required_phrases = self.terms.where(
            lambda term: term.is_required and len(term.spellings[0]) > 1
        )
        # The index only narrows phrases and prefixes down. For other terms, its word is enough.
        self._certain = self.terms.where(
            lambda term: query.is_exact or not (term.is_required or term.is_prefix)
        )
        self._contexts: dict[int, _Context] = {}
        self._matches: dict[int, Match | None] = {}  # for each passage that was read
        self._yielded: Counter[int] = Counter()  # matches, by their owner
        self._has_dropped_weak = False

    def batches(self) -> Iterator[list[Match]]:
        """Yield all matches, a batch at a time, in the order that was asked for."""
        if self._request.order == "relevance":
            return self._by_relevance()
        return self._by_time()

    def notices(self, is_exhausted: bool) -> list[Notice]:
        """Say which matches were passed over. `is_exhausted` means that no more hits are left."""
        texts = []
        if self._candidates.is_pruned and is_exhausted:
            texts.append(
                "Some messages with only the query's commonest words are left out. "
                "Filters reach them."
            )
        if self._has_dropped_weak:
            texts.append("Weaker hits are left out of an order by time.")
        return [Notice(Topic.PARTIAL, text) for text in texts]

    # The two orders

    def _by_relevance(self) -> Iterator[list[Match]]:
        """Yield batches of matches, the best first."""
        for pool in self._pools():
            self._candidates.look_around(pool)
            estimates = self.estimates(self._newest_first(pool))
            ids = self._best_first(estimates, rowids.owner_of)
            for batch in self._read_batches(ids):
                scores = {match: match.score for match in batch}
                ranked = self._best_first(scores, lambda match: match.passage.owner)
                self._yielded.update(match.passage.owner for match in batch)
                yield ranked

    def _best_first(self, scores: dict[T, float], owner_of: Callable[[T], int]) -> list[T]:
        """Sort by score, but mark a session's further hits down, so that it leaves room for others.

        The sort is stable, so of equal ones the earlier in `scores` stays ahead.
        """
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        if self.corpus.name == "memory" or self._request.group == "session":
            return ranked
        seen = self._yielded.copy()
        spread = {}
        for item in ranked:
            owner = owner_of(item)
            spread[item] = scores[item] * crowding(seen[owner], self._weights)
            seen[owner] += 1
        return sorted(ranked, key=spread.__getitem__, reverse=True)

    def _by_time(self) -> Iterator[list[Match]]:
        """Yield batches of the matches that are about the question, in the order of time.

        Those are the ones that rank near the best, and all that hold as much of the query as any
        does, with the words near each other.
        """
        newest = self._request.order == "newest"
        if newest and self._candidates.is_pruned:
            self._candidates.nominate_latest()
        best = self._near_the_best()
        times = self.corpus.times(list(best | self._holding_most()))
        self._has_dropped_weak = len(times) < len(self._candidates.ids)

        ids = self._newest_first(times)
        if not newest:
            ids.reverse()
        ids.sort(key=times.__getitem__, reverse=newest)
        for batch in self._read_batches(ids):
            kept = [each for each in batch if each.id in best or self._is_compact(each)]
            self._has_dropped_weak |= len(kept) < len(batch)
            self._yielded.update(match.passage.owner for match in kept)
            yield kept

    def _near_the_best(self) -> set[int]:
        """Return the passages of the first batch by relevance whose score is near the best."""
        matches = next(self._by_relevance(), [])
        self._yielded.clear()
        least = _RELEVANT_SCORE * max((match.score for match in matches), default=0)
        return {match.id for match in matches if match.score >= least}

    def _holding_most(self) -> set[int]:
        """Return the candidates that hold about as much of the query as any does."""
        candidates = self._candidates
        if self.terms.query.has_required_terms:
            return set(candidates.ids)  # each has the phrase or prefix that was asked for
        if len(self.terms.indexed) > 1:
            candidates.look_around(candidates.ids)
        # A text that lacks only an extra term, such as the phrase, still has all the words.
        masks = candidates.masks
        held = {id: self.terms.weight_of(masks[id] & self._words) for id in candidates.ids}
        least = _RELEVANT_WEIGHT * max(held.values(), default=0)
        return {id for id, weight in held.items() if weight >= least}

    def _is_compact(self, match: Match) -> bool:
        """Tell whether the words that a match holds are all near each other."""
        together = terms_together(self.terms, match)
        return self.terms.fit(together) >= self.terms.fit(match.mask)

    def _newest_first(self, ids: Iterable[int]) -> list[int]:
        """Sort passages by their owners' times. This decides ties, the same way in every build."""
        owners = self.corpus.oldest_first(rowids.owners_of(ids))
        ranks = {owner: rank for rank, owner in enumerate(owners)}
        return sorted(ids, key=lambda id: (ranks.get(rowids.owner_of(id), 0), id), reverse=True)

    # The rough score

    def roughly_best(self, forms: Container[Form], count: int) -> list[int]:
        """Return the best candidates of some forms, by their rough score. Ties go to the newest."""
        best: list[int] = []
        of_forms = (id for id in self._rough_order if rowids.form_of(id) in forms)
        for _, group in groupby(of_forms, key=self._rough_scores.__getitem__):
            tied = list(group)
            room = count - len(best)
            if len(tied) > room:
                return best + self._newest_first(tied)[:room]
            best += tied
        return best

    @cached_property
    def _rough_order(self) -> list[int]:
        """Return all candidates, the best by their rough score first."""
        return sorted(self._rough_scores, key=self._rough_scores.__getitem__, reverse=True)

    @cached_property
    def _rough_scores(self) -> dict[int, float]:
        """Score each candidate by its terms, its form, its length and its owner."""
        ids = self._candidates.ids
        factors = _rough_factors(self.terms.query.wants_command, self._weights)
        # There are thousands, so `map` does the looping.
        masks = map(self._candidates.masks.__getitem__, ids)
        term_weights = map(self.terms.weight_of, masks)
        trait_factors = map(factors.__getitem__, rowids.traits_of(ids))
        scores = dict(zip(ids, map(mul, term_weights, trait_factors), strict=True))
        for boost in self._boosts:
            if boost.owners:
                for id in rowids.with_owner(ids, boost.owners):
                    scores[id] *= boost.factor
        return scores

    def _pools(self) -> Iterator[list[int]]:
        """Yield the candidates in pools, the best first.

        A tie is never split, since the order of its ids differs from one build to the next.
        """
        pool: list[int] = []
        for _, tied in groupby(self._rough_order, key=self._rough_scores.__getitem__):
            pool += filter(self._is_wanted, tied)
            if len(pool) >= _POOL:
                yield pool
                pool = []
        yield pool

    def _is_wanted(self, id: int) -> bool:
        """Tell whether to read a passage. To rank a session, its first few matches are enough."""
        if self._request.group != "session":
            return True
        return self._yielded[rowids.owner_of(id)] < _PER_SESSION

    # The estimate

    def estimates(self, ids: list[int]) -> dict[int, float]:
        """Estimate the scores of some candidates, in their order, without reading them."""
        masks = self._candidates.masks
        self._add_contexts([id for id in ids if id not in self._contexts])
        estimates = {}
        for id in ids:
            saturation = expected_saturation(rowids.length_of(id), self._weights)
            term_score = self.terms.weight_of(masks[id]) * saturation
            estimates[id] = (term_score + self._contexts[id].score) * self._prior(id)
        return estimates

    def _add_contexts(self, ids: list[int]) -> None:
        """Work out what the passages around these add to them."""
        if not ids:
            return
        terms = self.terms
        weights = self._weights
        masks = self._candidates.masks
        surroundings = self._candidates.surroundings()
        cards = {}
        if self.corpus.name == "memory":
            cards = {rowids.owner_of(id): masks[id] for id in rowids.with_form(masks, {Form.CARD})}

        for id in ids:
            neighbours = self._mask_of(
                surroundings.within(id, _NEIGHBOURS_BEFORE, _NEIGHBOURS_AFTER)
            )
            nearby = self._mask_of(surroundings.within(id, _NEARBY_BEFORE, _NEARBY_AFTER))
            card = cards.get(rowids.owner_of(id), 0)
            score = borrowed_words(terms, masks[id], neighbours, nearby, weights)
            score += weights.card * terms.weight_of(card)
            self._contexts[id] = _Context(score, neighbours, card)

    def _mask_of(self, ids: list[int]) -> Mask:
        """Return the terms that some passages are known to hold between them."""
        masks = self._candidates.masks
        mask = 0
        for id in ids:
            mask |= masks[id]
        return mask

    def _prior(self, id: int) -> float:
        """Return the factor that a passage gets for its form and its owner."""
        factor = form_weight(rowids.form_of(id), self.terms.query.wants_command, self._weights)
        for boost in self._boosts:
            if rowids.owner_of(id) in boost.owners:
                factor *= boost.factor
        return factor

    # The score

    def _read_batches(self, ids: list[int]) -> Iterator[list[Match]]:
        """Read and score passages in their order, a batch at a time."""
        waiting = filter(self._is_wanted, ids)
        while True:
            batch = list(islice(waiting, _BATCH))
            if not batch:
                return
            yield self.load(batch)

    def known_fit(self, id: int) -> float:
        """Return how much of the query a candidate holds, as far as the index has told."""
        return self.terms.fit(self._candidates.masks[id])

    def has_read(self, id: int) -> bool:
        """Tell whether `load` has read a passage already, so that loading it again is free."""
        return id in self._matches

    def load(self, ids: list[int]) -> list[Match]:
        """Read and score passages. Return, in order, those that match and pass the filters."""
        unread = [id for id in ids if id not in self._matches]
        self._matches.update(dict.fromkeys(unread))
        for passage in self.corpus.read_confirmed(unread):
            heading = f"{passage.heading}\n" if passage.heading else ""
            reading = self._read(passage, before=heading, after="")
            if not reading and self._required_phrases:
                reading = self._read_across_parts(passage)
            if reading:
                self._matches[passage.id] = self._scored(passage, reading)
        return [match for match in map(self._matches.get, ids) if match]

    def _read(self, passage: Passage, before: str, after: str) -> _Reading | None:
        """Find the terms in a passage, with some text on each side. Return None if no match."""
        terms = self.terms
        text = before + passage.text + after
        if terms.query.is_exact and not self._has_a_wording(text):
            return None

        # If only an embedder has found the passage, nothing is known of its terms.
        known = self._candidates.masks.get(passage.id, 0)
        certain = known & self._certain
        if REDACTED in text and REDACTED.strip("[]") not in terms.query.text:
            # The mark is klodmem's own word, and no talk of redaction.
            text = text.replace(REDACTED, " " * len(REDACTED))
            certain = 0
        unknown = terms.not_synonyms
        if known:
            unknown &= self._candidates.common
        spans = terms.matcher.find(text, numbers_in(known | unknown))
        mask = mask_of(span.term for span in spans) | certain
        if not terms.has_required(mask) or (known and not mask):
            return None

        if before:
            spans = [span.shifted(-len(before)) for span in spans]
        is_exact = is_complete(terms.fit(mask)) and self._has_a_wording(text)
        return _Reading(mask, spans, is_exact)

    def _read_across_parts(self, passage: Passage) -> _Reading | None:
        """Read a passage with as much of its message's other parts as a phrase could run into."""
        longest = max(len(wording.text) for wording in self.terms.query.wordings)
        reach = 2 * longest + 100  # the text may have more white space than the query
        parts = self.corpus.parts(passage)
        before = "".join(part.text for part in parts if part.id < passage.id)
        after = "".join(part.text for part in parts if part.id > passage.id)
        return self._read(passage, before[-reach:], after[:reach])

    def _has_a_wording(self, text: str) -> bool:
        """Tell whether a text holds any wording as it was typed."""
        wordings = [wording for wording in self.terms.query.wordings if wording.phrase]
        if not wordings:
            return False
        squeezed = squeeze(normalize(text))
        return any(wording.is_in(squeezed) for wording in wordings)

    def _scored(self, passage: Passage, reading: _Reading) -> Match:
        """Return a passage as a match, with its score."""
        terms = self.terms
        weights = self._weights
        context = self._contexts.get(passage.id, _Context())
        length = len(passage.text)

        match = self.corpus.match(passage)
        match.is_exact = reading.is_exact
        match.mask = reading.mask | context.card
        match.mask_with_neighbours = match.mask | context.neighbours
        in_heading = [span.term for span in reading.spans if span.start < 0]
        match.heading_mask = mask_of(in_heading) | context.card
        match.spans = [span for span in reading.spans if span.start >= 0 and span.end <= length]

        word_spans = [span for span in reading.spans if self._words >> span.term & 1]
        total = bm25(terms, reading.mask, reading.spans, length, weights)
        total += closeness(terms, word_spans, weights)
        total += context.score
        if reading.is_exact:
            total += weights.phrase
        match.word_score = total * coverage(terms, match.mask, weights)

        match.score = match.word_score * self._prior(passage.id)
        match.score *= self.corpus.penalty(passage, weights)
        if passage.part:
            # Each further part of a long text is one more chance to match by accident.
            match.score *= weights.later_part
        return match


# The formulas

_USUAL_LENGTH = 300  # of a message, in characters
_REPEATED_EVERY = 1000  # characters; how often a long text that matches tends to repeat a word
_NEAR = 100  # characters
_HALF_AS_NEAR = 12  # characters; words that are further apart by so many earn half as much

# What was said, or written in a note, has a weight of 1.
_WEIGHT_BY_KIND = {"error": 0.75, "call": 0.7, "summary": 0.7, "thinking": 0.6, "output": 0.6}
_WEIGHT_BY_FORM = {
    Form.EDIT: 0.55,
    Form.DELEGATE: 0.55,  # the report that answers it says more
    Form.TO_DO: 0.45,  # it names every matter of its session, again at each step, and settles none
    Form.POINTER: 0.4,  # the note that it points to says more
    Form.HEADING: 0.4,  # so do the sections under it
    Form.DUMP: 0.35,
    Form.BULK: 0.18,
}


def saturation(occurrences: float, length: float, weights: Weights) -> float:
    """Return the term frequency of BM25+: higher for a repeated word, lower in a long text."""
    k1 = weights.saturation
    relative_length = max(length / _USUAL_LENGTH, 1)
    frequency = occurrences * (k1 + 1) / (occurrences + k1 * relative_length)
    return weights.presence + (1 - weights.presence) * frequency


def expected_saturation(length: float, weights: Weights) -> float:
    """Guess a word's term frequency in a text that has not been read."""
    return saturation(1 + length / _REPEATED_EVERY, length, weights)


def bm25(terms: Terms, mask: Mask, spans: list[Span], length: int, weights: Weights) -> float:
    """Score the terms that a text holds. Of a word and its stand-ins, only the best counts."""
    occurrences = [span.term for span in spans]
    best: dict[int, float] = {}
    for number in numbers_in(mask):
        count = occurrences.count(number) or 1
        score = terms.weights[number] * saturation(count, length, weights)
        word = terms.indexed[number].word
        best[word] = max(best.get(word, 0), score)
    return sum(best.values())


def closeness(terms: Terms, spans: list[Span], weights: Weights) -> float:
    """Score the pairs of words that stand near each other, and so are likely about one thing."""
    smallest_gaps: dict[tuple[int, int], int] = {}
    for earlier, later in pairwise(spans):
        gap = later.start - earlier.end
        one = terms.indexed[earlier.term].word
        other = terms.indexed[later.term].word
        pair = (min(one, other), max(one, other))
        if one != other and 0 <= gap < smallest_gaps.get(pair, _NEAR):
            smallest_gaps[pair] = gap
    total = 0.0
    for (one, other), gap in smallest_gaps.items():
        beyond_a_space = max(gap - 1, 0)
        lighter = min(terms.weights[one], terms.weights[other])
        total += lighter / (1 + beyond_a_space / _HALF_AS_NEAR)
    return weights.closeness * min(total, 1)


def borrowed_words(
    terms: Terms, in_passage: Mask, neighbours: Mask, nearby: Mask, weights: Weights
) -> float:
    """Score the terms that a passage lacks, but that those around it hold.

    A reply often names its subject only in the request. And where a matter is dealt with, its
    words have been coming up for a dozen messages or more.
    """
    passage_weight = terms.weight_of(in_passage)
    from_neighbours = terms.weight_of(in_passage | neighbours) - passage_weight
    from_nearby = terms.weight_of(in_passage | nearby) - passage_weight
    return weights.neighbour * from_neighbours + weights.nearby * from_nearby


def coverage(terms: Terms, mask: Mask, weights: Weights) -> float:
    """Return the factor for holding much of one wording, as against some words of each."""
    return 1 + weights.coverage * terms.fit(mask)


def form_weight(form: Form, wants_command: bool, weights: Weights) -> float:
    """Return the factor for a form: talk outranks errors, calls, output and files' content."""
    if wants_command and form in COMMANDS:
        return weights.command
    weight = _WEIGHT_BY_FORM.get(form) or _WEIGHT_BY_KIND.get(form.kind, 1)
    return float(weight**weights.form)


def crowding(earlier_hits: int, weights: Weights) -> float:
    """Return the factor for a hit whose session has so many better ones."""
    if earlier_hits < _UNCROWDED:
        return 1
    return weights.crowded


@lru_cache(maxsize=4)
def _rough_factors(wants_command: bool, weights: Weights) -> list[float]:
    """Return the factor for a passage's form and length, for each value of its traits."""
    factors = []
    for traits in rowids.all_traits():
        for_form = form_weight(rowids.form_of(traits), wants_command, weights)
        factors.append(for_form * expected_saturation(rowids.length_of(traits), weights))
    return factors
