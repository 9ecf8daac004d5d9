"""The second step of a search: its terms against one corpus.

Each term gets a weight by how rare it is, and each word gets its stand-ins: other forms, corrections and synonyms.
All wordings share one list of terms, so a word that several have is looked up once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from math import log
from typing import NamedTuple

from klodmem._index.schema import Table
from klodmem._search import language
from klodmem._search.language import INFLECTIONS
from klodmem._search.matcher import Matcher
from klodmem._search.query import Query, Term, Use, Wording, Words
from klodmem._search.vocabulary import Vocabulary, is_surely_a_slip
from klodmem._search.weights import Weights
from klodmem._text.stems import stem
from klodmem._text.tokens import is_unspaced

Mask = int  # a set of terms, with one bit for each by its number
Rows = dict[Table, int]  # how many passages of each table hold a term

_MOST_TERMS = 24  # of one wording
_MOST_CORRECTIONS = 3
_RARE = 2  # rows; a word with no more may be a slip
_TOOL_ROW = 0.05  # how much a row of tool traffic counts towards a word's being common


def mask_of(numbers: Iterable[int]) -> Mask:
    return sum({1 << number for number in numbers})


def members(mask: Mask) -> list[int]:
    return [number for number in range(mask.bit_length()) if mask >> number & 1]


class Known(NamedTuple):
    """A term that the corpus holds, or a word that has a stand-in there."""

    term: Term
    rows: Rows
    head: int  # its own number, or that of the word it stands in for
    strength: float = 1.0  # beside that word
    trust: float = 1.0  # how far a text that holds it can be said to hold that word


class Shares(NamedTuple):
    """What one wording asks for."""

    wording: Wording
    words: dict[
        int, float
    ]  # each word's share of its weight; those that the corpus lacks have the rest
    absent: list[str]
    required: Mask | None  # None if the corpus lacks some of it
    is_cut: bool

    @property
    def size(self) -> int:
        return len(self.words) + len(self.absent)


class Terms:
    def __init__(
        self, query: Query, known: list[Known], weight: list[float], shares: list[Shares]
    ) -> None:
        self.query, self.known, self.shares = query, known, shares
        self.weight = weight  # of each term; those of the words add up to about 1
        self.matcher = Matcher([each.term for each in known])
        self.nominating = self.where(lambda term: term.use is not Use.SYNONYM)
        self._families = [
            mask_of(n for n, other in enumerate(known) if other.head == each.head) for each in known
        ]
        self.worth, self.fits = cache(self._worth), cache(self._fits)

    def where(self, condition: Callable[[Term], bool]) -> Mask:
        return mask_of(number for number, each in enumerate(self.known) if condition(each.term))

    def _worth(self, mask: Mask) -> float:
        """The weight of these terms. Of a word and its stand-ins, the best counts."""
        if not mask:
            return 0
        last = mask.bit_length() - 1
        family = mask & self._families[last]
        best = (
            self.weight[last]
            if family.bit_count() == 1
            else max(self.weight[n] for n in members(family))
        )
        return best + self.worth(mask ^ family)

    def _fits(self, mask: Mask) -> list[float]:
        """How much of each wording these terms hold, from 0 to 1."""
        trusts: dict[int, float] = defaultdict(float)
        for known in map(self.known.__getitem__, members(mask)):
            trusts[known.head] = max(trusts[known.head], known.trust)
        return [
            sum(share * trusts[word] for word, share in shares.words.items())
            for shares in self.shares
        ]

    def fit(self, mask: Mask) -> float:
        """For the wording that does best."""
        return max(self.fits(mask))

    def holds_all(self, mask: Mask) -> bool:
        return self.fit(mask) > 0.999

    def meets_demands(self, mask: Mask) -> bool:
        """Those of any one wording."""
        return any(
            shares.required is not None and not shares.required & ~mask for shares in self.shares
        )


def rarity(rows: float, size: int, w: Weights) -> float:
    """BM25's inverse document frequency, flattened."""
    return float(log(1 + (max(size - rows, 0) + 0.5) / (rows + 0.5)) ** w.rarity)


def filler_discounted(weights: dict[int, float], rows: dict[int, float]) -> dict[int, float]:
    """In any language, filler is far commoner than the subject. All of it together may weigh half as much."""
    fewest = min(rows[word] for word in weights)
    filler = {word: weight for word, weight in weights.items() if rows[word] >= 3 * fewest}
    subject = sum(weights.values()) - sum(filler.values())
    return {
        word: weight * min(subject / 2 / sum(filler.values()), 1) for word, weight in filler.items()
    }


def _commonness(known: Iterable[Known]) -> float:
    return sum(
        rows * _TOOL_ROW if table == "tools" else rows
        for each in known
        for table, rows in each.rows.items()
    )


class Expansion:
    def __init__(
        self, query: Query, vocabulary: Vocabulary, count: Callable[[Term], Rows], w: Weights
    ) -> None:
        self._query, self._vocabulary, self._count, self._w = query, vocabulary, count, w
        self._size = max(
            rows // 10 if table == "tools" else rows for table, rows in vocabulary.sizes.items()
        )
        self._known: list[Known] = []
        self._numbers: dict[
            object, int | None
        ] = {}  # by a term's identity; None if the corpus lacks it
        self._rows: dict[int, float] = {}  # how common each word is, in all its forms
        self._slips = 0
        self._taken = {
            _stems(form)
            for wording in query.wordings
            for term in wording.terms
            for form in term.forms
        }

    def terms(self) -> Terms:
        wordings = self._query.wordings
        says = [self._w.asked] + [1.0] * (len(wordings) - 1)
        by_head: dict[int, float] = defaultdict(float)
        shares = []
        for wording, say in zip(wordings, says, strict=True):
            weights, own = self._weigh(wording)
            total = sum(weights[word] for word in own.words) or sum(weights.values())
            for number, weight in weights.items():
                by_head[number] += weight / total * say / sum(says)
            shares.append(own)
        return Terms(
            self._query,
            self._known,
            [by_head[known.head] * known.strength for known in self._known],
            shares,
        )

    def _weigh(self, wording: Wording) -> tuple[dict[int, float], Shares]:
        """The weights of its most telling terms."""
        numbered = [(self._number(term, wording), term) for term in wording.terms]
        present = {number: term for number, term in numbered if number is not None}
        weights = {
            n: term.share * rarity(self._rows[n], self._size, self._w)
            for n, term in present.items()
        }
        plain = {number: weights[number] for number, term in present.items() if term.word}
        if wording.is_foreign and len(plain) > 2:
            weights |= filler_discounted(plain, self._rows)
        kept = sorted(present, key=lambda number: (not present[number].required, -weights[number]))[
            :_MOST_TERMS
        ]
        words = [number for number in kept if present[number].use is Use.WORD]
        # A pair of characters that straddles two words is absent by nature, and says nothing.
        characters = {c for number in words for c in present[number].label if is_unspaced(c)}
        missing = [term for number, term in numbered if number is None]
        absent = [
            term.label
            for term in missing
            if term.use is Use.WORD and not characters.issuperset(term.label)
        ]
        total = sum(weights[word] for word in words) + len(absent) * rarity(0, self._size, self._w)
        required = mask_of(number for number, term in present.items() if term.required)
        return {number: weights[number] for number in kept}, Shares(
            wording,
            words={word: weights[word] / total for word in words},
            absent=absent,
            required=None if any(term.required for term in missing) else required,
            is_cut=wording.is_cut or len(kept) < len(present),
        )

    def _number(self, term: Term, wording: Wording) -> int | None:
        identity = term.identity
        if identity not in self._numbers:
            own = Known(term, self._count(term), head=len(self._known))
            stand_ins = (
                [known for known in self._stand_ins(own, wording) if _commonness([known])]
                if term.word
                else []
            )
            family = [own, *stand_ins]
            # A slip is as telling as the word that was meant, and no more.
            meant = [known for known in family if known.term.use is not Use.SYNONYM]
            rows = max(_commonness([known]) for known in meant) or _commonness(family)
            self._numbers[identity] = own.head if rows else None
            if rows:
                self._known += family
                self._rows[own.head] = rows
        return self._numbers[identity]

    def _stand_ins(self, own: Known, wording: Wording) -> Iterator[Known]:
        word, w, rows = own.term.word, self._w, sum(own.rows.values())
        is_asked = wording is self._query.wordings[0]
        if w.correction and is_asked and (others := self._corrections(word, rows, wording)):
            term = Term(
                own.term.label, tuple(tuple(other.split()) for other in others), use=Use.CORRECTION
            )
            trust = 0.8 if is_surely_a_slip(word, others[0]) else 0
            yield Known(term, self._count(term), own.head, w.correction, trust)
        if w.relative and (forms := self._untaken((form,) for form in INFLECTIONS.get(word, ()))):
            trust = (
                1 if own.term.label.islower() else 0
            )  # `Go` may be a name, and then `went` is no form of it
            yield self._commoner(own, Term(word, forms, use=Use.RELATIVE), w.relative, trust)
        elif w.relative and _may_inflect(own.term, wording):
            forms = self._vocabulary.relatives(word, is_rare=rows <= _RARE)
            yield self._commoner(
                own, Term(word, forms, use=Use.RELATIVE, prefix=True), w.relative, trust=0.8
            )
        # Other wordings are synonyms already, and better ones.
        wants_synonyms = w.synonym and wording.is_sentence and len(self._query.wordings) == 1
        if wants_synonyms and (forms := self._untaken(language.synonyms(word, wording.text))):
            yield self._commoner(own, Term(word, forms, use=Use.SYNONYM), w.synonym, trust=0.5)

    def _commoner(self, own: Known, term: Term, strength: float, trust: float) -> Known:
        """A stand-in counts for less, the commoner it is than its word."""
        known = Known(term, self._count(term), own.head, trust=trust)
        both, alone = (
            rarity(_commonness(some), self._size, self._w) for some in ([own, known], [own])
        )
        return known._replace(strength=strength * (both / alone) ** 0.7)

    def _untaken(self, forms: Iterable[Words]) -> tuple[Words, ...]:
        """No word of a text may count twice, so each stands in for one term at most."""
        free = {roots: form for form in forms if (roots := _stems(form)) not in self._taken}
        self._taken.update(free)
        return tuple(free.values())

    def _corrections(self, word: str, rows: int, wording: Wording) -> list[str]:
        """In a sentence, a word that is rare, or two edits from any other, is far more often real than misspelt."""
        most_slips = 1 if wording.is_pasted else _MOST_CORRECTIONS
        if rows > (_RARE if wording.is_short else 0) or self._slips >= most_slips:
            return []
        if (
            not word.isalpha()
            or not (5 if rows else 4) <= len(word) <= 30
            or language.is_english(word)
        ):
            return []
        self._slips += 1
        # A word that is there at all gives way only to one that is far more common.
        return self._vocabulary.corrections(word, least=8 * rows or 1, bold=wording.is_short)


def _may_inflect(term: Term, wording: Wording) -> bool:
    """The stemmer knows only English. In ASCII, a short word is more often a name or an abbreviation."""
    word = term.word
    if len(term.forms) > 1 or is_unspaced(word[0]) or any(map(str.isdigit, word)) or len(word) > 40:
        return False
    if word.isascii():
        return wording.is_foreign and len(word) >= 5 and not language.is_english(word)
    return len(word) >= 3


def _stems(form: Words) -> Words:
    return tuple(map(stem, form))
