"""The second step of a search: its terms against one corpus.

Each term gets a weight by how rare it is, and each word gets its stand-ins: irregular forms, corrections and
synonyms. All wordings share one list of terms, so a word that several have is looked up once. A term is known by its
place in that list, and a set of terms is a mask, with one bit for each.
"""

from collections.abc import Iterable, Iterator
from math import log
from typing import NamedTuple, Protocol

from klodmem._search.query import spelling, thesaurus
from klodmem._search.query.language import FILLER, INFLECTIONS
from klodmem._search.query.matcher import Matcher
from klodmem._search.query.terms import Query, Term, Use, Wording, Words
from klodmem._search.weights import Weights
from klodmem._text.stems import stem
from klodmem._text.tokens import is_unspaced

_MOST_TERMS = 24  # of one wording
_MOST_CORRECTIONS = 3
_RARE = 2  # rows; a word with no more may be a slip


class Frequency(NamedTuple):
    main: int  # in notes, or in what was said
    tools: int = 0

    @property
    def total(self) -> int:
        return self.main + self.tools


class Statistics(Protocol):
    """What expanding needs to know of a corpus."""

    size: int
    vocabulary: spelling.Vocabulary

    def frequency(self, term: Term) -> Frequency: ...


class Known(NamedTuple):
    """A term that the corpus holds, or a word that has a stand-in there."""

    term: Term
    frequency: Frequency
    head: int  # its own number, or that of the word it stands in for
    strength: float = 1.0  # beside that word
    trust: float = 1.0  # how far a text that holds it can be said to hold that word


class Shares(NamedTuple):
    """What one wording asks for."""

    wording: Wording
    words: dict[int, float]  # each word's share of its weight; those that the corpus lacks have the rest
    size: int  # how many words it has
    required: int
    is_possible: bool  # whether the corpus has all that is required


def members(mask: int) -> Iterator[int]:
    while mask:
        yield (lowest := mask & -mask).bit_length() - 1
        mask ^= lowest


class Terms:
    def __init__(self, query: Query, known: list[Known], weight: list[float], shares: list[Shares]) -> None:
        self.query, self.known, self.shares = query, known, shares
        self.weight = weight  # of each term; those of the words add up to about 1
        self.matcher = Matcher([k.term for k in known])
        self.absent: list[str] = []  # words of the query itself
        self.corrections: dict[str, list[str]] = {}
        self.is_cut = False
        self.nominating = self.mask_of(*set(Use) - {Use.SYNONYM})
        self.heads = [k.head for k in known]
        self._families = [sum(1 << n for n, other in enumerate(self.heads) if other == head) for head in self.heads]
        self._worth = {0: 0.0}
        self._coverage: dict[int, float] = {}

    def mask_of(self, *uses: Use) -> int:
        return sum(1 << number for number, known in enumerate(self.known) if known.term.use in uses)

    def score(self, strengths: dict[int, float]) -> float:
        """The worth of terms that a text holds this strongly. Of a word and its stand-ins, the best counts."""
        best: dict[int, float] = {}
        for number, strength in strengths.items():
            if (worth := strength * self.weight[number]) > best.get(self.heads[number], 0):
                best[self.heads[number]] = worth
        return sum(best.values())

    def worth(self, mask: int) -> float:
        if (worth := self._worth.get(mask)) is None:
            last = mask.bit_length() - 1
            family = mask & self._families[last]
            best = self.weight[last] if family == 1 << last else max(self.weight[n] for n in members(family))
            worth = self._worth[mask] = best + self.worth(mask ^ family)
        return worth

    def fits(self, mask: int) -> list[float]:
        """How much of each wording these terms hold, from 0 to 1."""
        held: dict[int, float] = {}
        for number in members(mask):
            known = self.known[number]
            held[known.head] = max(held.get(known.head, 0), known.trust)
        return [sum(shares.words.get(head, 0) * trust for head, trust in held.items()) for shares in self.shares]

    def fit(self, mask: int) -> float:
        """For the wording that does best."""
        if (fit := self._coverage.get(mask)) is None:
            fit = self._coverage[mask] = max(self.fits(mask))
        return fit

    def meets_demands(self, mask: int) -> bool:
        """Those of any one wording."""
        return any(shares.is_possible and mask & shares.required == shares.required for shares in self.shares)


def expand(query: Query, statistics: Statistics, weights: Weights) -> Terms:
    return _Expansion(query, statistics, weights).run()


class _Expansion:
    def __init__(self, query: Query, statistics: Statistics, weights: Weights) -> None:
        self._query, self._statistics, self._weights = query, statistics, weights
        self._known: list[Known] = []
        self._numbers: dict[object, int | None] = {}  # by a term's identity; None if the corpus lacks it
        self._importance: dict[int, float] = {}
        self._corrections: dict[str, list[str]] = {}
        self._taken = {_stems(form) for wording in query.wordings for term in wording.terms for form in term.forms}

    def run(self) -> Terms:
        wordings = self._query.wordings
        says = [self._weights.asked, *[1.0] * (len(wordings) - 1)]
        head_weights: dict[int, float] = {}
        shares, absent, is_cut = [], [], False
        for wording, say in zip(wordings, says, strict=True):
            weighed, missing = self._weigh(wording)
            is_cut |= wording.is_cut or len(weighed) > _MOST_TERMS
            kept = sorted(weighed, key=lambda pair: (not pair[0].required, -pair[1]))[:_MOST_TERMS]
            total = sum(weight for term, weight in kept if term.use is Use.WORD) or sum(w for _, w in kept)
            for term, weight in kept:
                number = self._numbers[term.identity] or 0
                head_weights[number] = head_weights.get(number, 0) + weight / total * say / sum(says)
            shares.append(self._shares(wording, kept, missing))
            absent.append([term.label for term in missing])
        weights = [head_weights.get(known.head, 0) * known.strength for known in self._known]
        terms = Terms(self._query, self._known, weights, shares)
        terms.absent, terms.corrections, terms.is_cut = absent[0], self._corrections, is_cut
        return terms

    def _weigh(self, wording: Wording) -> tuple[list[tuple[Term, float]], list[Term]]:
        """The terms that the corpus holds, with their weights, and the words that it lacks."""
        numbered = [(term, self._number(term, wording)) for term in wording.terms]
        weighed = [(term, term.share * self._importance[number]) for term, number in numbered if number is not None]
        # A pair of characters that straddles two words is absent by nature, and says nothing.
        held = {c for term, _ in weighed if term.use is Use.WORD for c in term.label if is_unspaced(c)}
        missing = [term for term, number in numbered if number is None and term.use is Use.WORD]
        return weighed, [term for term in missing if not held.issuperset(term.label)]

    def _shares(self, wording: Wording, kept: list[tuple[Term, float]], missing: list[Term]) -> Shares:
        words = {self._numbers[term.identity] or 0: weight for term, weight in kept if term.use is Use.WORD}
        total = sum(words.values()) + len(missing) * self._rarity(0)
        required = [self._numbers[term.identity] for term in wording.terms if term.required]
        mask = sum(1 << number for number in required if number is not None)
        shares = {number: weight / total for number, weight in words.items()}
        return Shares(wording, shares, len(words) + len(missing), mask, None not in required)

    def _number(self, term: Term, wording: Wording) -> int | None:
        if term.identity not in self._numbers:
            head, frequency = len(self._known), self._statistics.frequency(term)
            family = [Known(term, frequency, head), *self._stand_ins(term, frequency, head, wording)]
            if found := [known for known in family if known.frequency.total]:
                self._known += family
                # A slip is as telling as the word that was meant, and no more.
                meant = [known.frequency for known in found if known.term.use is not Use.SYNONYM] or [
                    found[0].frequency
                ]
                self._importance[head] = self._importance_of(Frequency(*map(sum, zip(*meant, strict=True))))
            self._numbers[term.identity] = head if found else None
        return self._numbers[term.identity]

    def _rarity(self, count: float) -> float:
        size = self._statistics.size
        return float(log(1 + (max(size - count, 0) + 0.5) / (count + 0.5)) ** self._weights.rarity)

    def _importance_of(self, frequency: Frequency) -> float:
        """A word that is also in code and output names a thing. One that is only in talk seldom does."""
        w = self._weights
        topicality = min((frequency.total + 3) / (frequency.main + 3), 10) ** w.topical
        return float(self._rarity(frequency.main + w.tool_rarity * frequency.tools) * topicality)

    def _stand_ins(self, term: Term, frequency: Frequency, head: int, wording: Wording) -> Iterator[Known]:
        word, w = term.word, self._weights
        if not word:
            return
        is_asked = wording is self._query.wordings[0]
        if forms := self._untaken([(form,) for form in INFLECTIONS.get(word, ())] if w.inflection else []):
            yield self._stand_in(Term(term.label, forms, use=Use.INFLECTION), head, w.inflection)
        if is_asked and self._may_be_a_slip(word, frequency, wording):
            yield from self._corrected(term, frequency, head, wording)
        # Other wordings are synonyms already, and better ones.
        if w.synonym and wording.is_sentence and len(self._query.wordings) == 1:
            yield from self._synonyms(term, frequency, head, wording)

    def _synonyms(self, term: Term, frequency: Frequency, head: int, wording: Wording) -> Iterator[Known]:
        w = self._weights
        if forms := self._untaken(thesaurus.synonyms(term.word, wording.text)):
            known = self._stand_in(Term(term.label, forms, use=Use.SYNONYM), head, w.synonym)
            rarer = self._rarity(frequency.main + known.frequency.main) / self._rarity(frequency.main)
            yield known._replace(strength=w.synonym * rarer**w.synonym_rarity, trust=0.5)

    def _stand_in(self, term: Term, head: int, strength: float) -> Known:
        return Known(term, self._statistics.frequency(term), head, strength)

    def _untaken(self, forms: Iterable[Words]) -> tuple[Words, ...]:
        """No word of a text may count twice, so each stands in for one term at most."""
        free = {roots: form for form in forms if (roots := _stems(form)) not in self._taken}
        self._taken.update(free)
        return tuple(free.values())

    def _may_be_a_slip(self, word: str, frequency: Frequency, wording: Wording) -> bool:
        if not self._weights.correction or frequency.total > (0 if wording.is_pasted else _RARE):
            return False
        if len(self._corrections) >= (1 if wording.is_pasted else _MOST_CORRECTIONS):
            return False
        is_known = word in FILLER or word in INFLECTIONS or thesaurus.synonyms(word)
        return word.isalpha() and (5 if frequency.total else 4) <= len(word) <= 30 and not is_known

    def _corrected(self, term: Term, frequency: Frequency, head: int, wording: Wording) -> Iterator[Known]:
        # A word that is there at all gives way only to one that is far more common.
        # In a sentence, a word two edits from any other is far more often real than misspelt.
        least, bold = 8 * frequency.total or 1, len(wording.text.split()) <= 5
        others = self._corrections[term.label] = spelling.nearest(
            self._statistics.vocabulary, term.word, least, bold=bold
        )
        if others:
            forms = tuple(tuple(other.split()) for other in others)
            known = self._stand_in(Term(term.label, forms, use=Use.CORRECTION), head, self._weights.correction)
            yield known._replace(trust=0.8 if spelling.is_surely_a_slip(term.word, others[0]) else 0)


def _stems(form: Words) -> Words:
    return tuple(map(stem, form))
