"""A query's terms against one index: how rare each is, which are misspelt, and which rows hold them."""

from collections.abc import Callable, Iterator
from math import log
from typing import NamedTuple

from klodmem._index.snapshot import Snapshot
from klodmem._records import Corpus
from klodmem._search.query import spelling, thesaurus
from klodmem._search.query.language import FILLER, INFLECTIONS
from klodmem._search.query.matcher import Matcher, Span
from klodmem._search.query.parse import Query, Term
from klodmem._search.query.thesaurus import Words
from klodmem._search.weights import Weights
from klodmem._text.tokens import is_unspaced

_MOST_TERMS = 24
_BUDGET = 5_000  # postings that may nominate candidates
_NARROWED_BUDGET = 30_000  # postings that may be searched for those candidates
_ENOUGH = 300  # candidates; with fewer, the next term nominates whatever it costs
_MOST_CORRECTIONS = 3
_RARE = 2
_COMMON_SYNONYM = 500  # rows; a word's synonyms with more share one term

Sieve = Callable[[list[int]], list[int]]


class Reading(NamedTuple):
    """What one text holds of the query."""

    spans: list[Span]
    counts: dict[int, int]  # term -> occurrences
    mask: int
    exact: bool
    closeness: float
    opens: bool  # whether it starts with one of the query's words


def members(mask: int) -> Iterator[int]:
    while mask:
        yield (lowest := mask & -mask).bit_length() - 1
        mask ^= lowest


class Lookup:
    """Terms are numbered by their place in `terms`; a mask is a set of those numbers."""

    def __init__(
        self, snapshot: Snapshot, corpus: Corpus, query: Query, weights: Weights, visible: Sieve = list
    ) -> None:
        self._visible = visible
        self.query = query
        self.pruned = False  # whether rows with only common terms were left out
        self.corrections: dict[str, list[str]] = {}
        self._snapshot, self._corpus, self._weights = snapshot, corpus, weights
        self.rows, self.owners = snapshot.words.size(corpus)
        counted = [pair for term in query.terms for pair in self._corrected(term, self._count(term))]
        # A pair of characters that straddles two words is absent by nature, and says nothing.
        held = {c for term, count in counted if count and term.counts for c in term.label if is_unspaced(c)}
        self.absent = [t.label for t, count in counted if t.counts and not count and not held.issuperset(t.label)]
        self.hopeless = any(term.required and not count for term, count in counted)
        present = sorted(
            ((term, count) for term, count in counted if count),
            key=lambda pair: (not pair[0].required, -pair[0].share * self._rarity(pair[1], self.rows)),
        )
        self.cut = query.cut or len(present) > _MOST_TERMS
        order = {term: place for place, (term, _) in enumerate(counted)}
        present = sorted(present[:_MOST_TERMS], key=lambda pair: order[pair[0]])
        present += [pair for label, forms in query.synonyms.items() for pair in self._stand_ins(label, forms)]
        self.terms = [term for term, _ in present]
        words = {term.label: number for number, term in enumerate(self.terms) if term.counts}
        # A word and its synonyms are one family, of which only the best match counts.
        self._family = [words.setdefault(t.stands_for, n) if t.stands_for else n for n, t in enumerate(self.terms)]
        self._counts = [count for _, count in present]
        self.own = sum(1 << number for number, term in enumerate(self.terms) if term.counts)
        self._wordlike = self.own | sum(1 << number for number, term in enumerate(self.terms) if term.stands_for)
        self._phrase = Term(query.text, (query.phrase,)) if query.phrase and not self.absent else None
        self.matcher = Matcher([*self.terms, self._phrase] if self._phrase else self.terms)
        self.reweigh(self._counts, self.rows)

    def _rarity(self, count: int, among: int) -> float:
        return float(log(1 + (max(among - count, 0) + 0.5) / (count + 0.5)) ** self._weights.rarity)

    def reweigh(self, counts: list[int], among: int) -> None:
        """A synonym is taken to be as common as it and its word together, and so never outweighs that word."""
        self.weight = [
            term.share * self._rarity(count + (counts[head] if head != number and self.own >> head & 1 else 0), among)
            for number, (term, count, head) in enumerate(zip(self.terms, counts, self._family, strict=True))
        ]
        # A snippet is placed by the query's words. Synonyms only break ties.
        self.emphasis = [w if t.nominates else w / 100 for t, w in zip(self.terms, self.weight, strict=True)]
        self._sums: dict[int, float] = {}
        self.total = self.sum(self.own) or sum(self.weight) or 1.0

    def sum(self, mask: int) -> float:
        if (total := self._sums.get(mask)) is None:
            total = self._sums[mask] = self.score(dict.fromkeys(members(mask), 1.0))
        return total

    def score(self, strengths: dict[int, float]) -> float:
        """The worth of terms that a text holds this strongly."""
        best: dict[int, float] = {}
        for number, strength in strengths.items():
            if (worth := strength * self.weight[number]) > best.get(self._family[number], 0):
                best[self._family[number]] = worth
        return sum(best.values())

    def coverage(self, mask: int) -> float:
        """The share of the query's weight that these terms carry, of the words that are indexed at all."""
        return self.sum(mask & self.own) / self.total

    def fit(self, mask: int) -> float:
        """Like `coverage`, but a word that the index lacks counts against it."""
        words = self.own.bit_count()
        return self.coverage(mask) * words / (words + 1.5 * len(self.absent)) if words else 0.0

    def _count(self, term: Term) -> int:
        """Counting takes time, so past one row in thirty a term is simply taken to be common."""
        most = max(_BUDGET + 1, self.rows // 30)
        count = self._snapshot.words.count(self._corpus, term.expression, most)
        if 0 < count <= 3 * _RARE:  # a typo is often indexed already, in the very prompt that is asking
            return len(self._visible(self._fetch(term.expression)))
        return count if count < most else max(count, self.rows // 12)

    def _stand_ins(self, label: str, forms: list[Words]) -> Iterator[tuple[Term, int]]:
        """A rare synonym says more than a common one, so each has its own term."""
        share, common = self._weights.synonym, []
        for form in forms:
            term = Term("", (form,), share, counts=False, stands_for=label)
            count = self._snapshot.words.count(self._corpus, term.expression, _COMMON_SYNONYM)
            if count == _COMMON_SYNONYM:
                common.append(form)
            elif count:
                yield term, count
        if common:
            term = Term("", tuple(common), share, counts=False, stands_for=label)
            yield term, self._count(term)

    def _corrected(self, term: Term, count: int) -> list[tuple[Term, int]]:
        word = term.forms[0][0]
        if (
            count > (0 if self.query.pasted else _RARE)
            or not (self._weights.spelling and term.counts and word.isalpha() and 4 + bool(count) <= len(word) <= 30)
            or term.required
            or len(term.forms[0]) > 1
            or word in FILLER
            or thesaurus.alternatives(word)
            or word in INFLECTIONS
            or len(self.corrections) >= (1 if self.query.pasted else _MOST_CORRECTIONS)
        ):
            return [(term, count)]
        # A word that is there at all gives way only to one that is far more common.
        # In a sentence, a word two edits from any other is far more often real than misspelt.
        bold = len(self.query.text.split()) <= 5
        others = spelling.nearest(self._snapshot, self._corpus, word, least=8 * count or 1, bold=bold)
        self.corrections[term.label] = others
        if not others:
            return [(term, count)]
        widened = term._replace(
            forms=(*term.forms, *(tuple(other.split()) for other in others)),
            share=term.share * self._weights.guess,
        )
        # The rare word may be meant after all, and its rows then come first.
        return [
            (widened, self._count(widened)),
            *([(term._replace(counts=False, share=term.share * self._weights.guess), count)] if count else []),
        ]

    def postings(self, wanted: Sieve) -> tuple[list[list[int]], set[int], set[int]]:
        """The visible rows of each term, the wanted rows among them, and those with the whole phrase.

        The cost must not grow with the history. So the rarest terms nominate rows, up to a budget; the next
        few are looked up only within those rows; and the commonest count only once a row's text is read.
        """
        terms, counts, visible = self.terms, self._counts, self._visible
        lists: list[list[int]] = [[] for _ in terms]
        if self.hopeless or not any(term.nominates for term in terms):
            return lists, set(), set()
        order = sorted(range(len(terms)), key=lambda n: (not terms[n].nominates, counts[n] / terms[n].share, n))
        required = " AND ".join(term.expression for term in terms if term.required)
        candidates = set(wanted(visible(self._fetch(required)))) if required else set()
        sources = [f"({required})"] if required else []
        spent = narrowed = 0
        for place, number in enumerate(order):
            expression, nominates = terms[number].expression, terms[number].nominates and not required
            is_slight = not terms[number].nominates and counts[number] < _COMMON_SYNONYM
            spent += 0 if is_slight else counts[number]
            is_whole = is_slight or spent <= _BUDGET or self._corpus == "memory"
            if not is_whole and nominates and len(candidates) < _ENOUGH:
                partner = next((terms[n].expression for n in order[place + 1 :] if terms[n].nominates), "")
                pair = f"({expression} AND {partner})" if partner and counts[number] > _BUDGET else ""
                if pair and len(rows := wanted(visible(self._fetch(pair)))) >= _ENOUGH:
                    candidates.update(rows)
                    sources.append(pair)
                else:
                    is_whole = True
            if is_whole:
                lists[number] = visible(self._fetch(expression))
                if nominates:
                    candidates.update(wanted(lists[number]))
                    sources.append(expression)
            else:
                self.pruned |= nominates
                narrowed += 1
                if narrowed <= 2 or spent <= _NARROWED_BUDGET or terms[number].required:
                    lists[number] = visible(self._fetch(f"{expression} AND ({' OR '.join(sources)})"))
        exact = candidates.intersection(self._fetch(self._phrase.expression)) if self._phrase else set()
        return lists, candidates, exact

    def _fetch(self, expression: str) -> list[int]:
        return self._snapshot.words.postings(self._corpus, expression)

    def read(self, text: str) -> Reading:
        spans = self.matcher.find(text)
        counts: dict[int, int] = {}
        pairs: dict[tuple[int, int], float] = {}
        mask = 0
        previous = None
        for span in spans:
            counts[span.term] = counts.get(span.term, 0) + 1
            mask |= 1 << span.term
            if self._wordlike >> span.term & 1:
                is_pair = previous and self._family[previous.term] != self._family[span.term]
                if previous and is_pair and (gap := span.start - previous.end) < 60:
                    pair = min(previous.term, span.term), max(previous.term, span.term)
                    pairs[pair] = max(pairs.get(pair, 0), 1 / (1 + max(gap - 1, 0) / 12))
                previous = span
        exact = counts.pop(len(self.terms), None) is not None
        closeness = sum(near * min(self.weight[a], self.weight[b]) for (a, b), near in pairs.items())
        opens = any(not span.start and self.own >> span.term & 1 for span in spans[:4])
        return Reading(spans, counts, mask & ~(1 << len(self.terms)), exact, min(closeness, self.total), opens)

    def has_prefixes(self, mask: int) -> bool:
        """FTS5 can only narrow down a prefix. The text decides."""
        return all(mask >> n & 1 for n, term in enumerate(self.terms) if term.prefix and term.required)

    def meets_demands(self, mask: int) -> bool:
        return not self.hopeless and all(mask >> n & 1 for n, term in enumerate(self.terms) if term.required)
