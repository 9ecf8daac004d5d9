"""The second step of a search: weighing a query's terms against one corpus.

A term weighs more the rarer it is. Each word also gets *stand-ins*, which count in its place: other
forms, corrected spellings and synonyms. All wordings share one numbered list of terms, so a word
that several have is looked up once. A set of terms is a *mask*, with one bit for each number.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from math import log
from typing import NamedTuple

from klodmem._search import language
from klodmem._search.language import Words
from klodmem._search.matcher import Matcher
from klodmem._search.query import Query, Term, TermKind, Wording, stems_of
from klodmem._search.vocabulary import Counts, Vocabulary, is_surely_a_typo
from klodmem._search.weights import Weights
from klodmem._text.tokens import is_unspaced

Mask = int

_MAX_TERMS = 24  # of one wording
_MAX_CORRECTED = 3  # words of a typed query
_RARE = 2  # passages; a word in no more may be a typo, or part of a compound
_COMMONER_BY = 8  # a word that does occur is corrected only to one that is so many times commoner
_TOOL_ROW = 0.1  # a passage of tool traffic counts as this share of one of talk

# How far a text that has a stand-in can be said to have the word, from 0 to 1.
_TRUST_IN_GUESS = 0.8  # a clear typo's correction, or a form of a word of another language
_TRUST_IN_SYNONYM = 0.5


def mask_of(numbers: Iterable[int]) -> Mask:
    """Return the mask of the terms with these numbers."""
    mask = 0
    for number in numbers:
        mask |= 1 << number
    return mask


@lru_cache(maxsize=4096)
def numbers_in(mask: Mask) -> tuple[int, ...]:
    """Return the numbers of the terms in a mask."""
    return tuple(number for number in range(mask.bit_length()) if mask >> number & 1)


class IndexedTerm(NamedTuple):
    """A term that the corpus holds, or a word for which it holds a stand-in."""

    term: Term
    counts: Counts
    word: int  # the number of the word that it stands in for, or else its own
    strength: float = 1.0  # its weight as a share of that word's
    trust: float = 1.0


class WeighedWording(NamedTuple):
    """What one wording asks of a text."""

    wording: Wording
    # Each word's share of the weight, by its number. The absent words have the rest of 1.
    shares: dict[int, float]
    absent: list[str]  # the words that the corpus lacks
    required: Mask | None  # None if the corpus lacks a required term
    is_cut: bool  # whether some terms were left out

    @property
    def size(self) -> int:
        """Return how many words it has."""
        return len(self.shares) + len(self.absent)


class Terms:
    """A query's terms and their weights, and what any set of them amounts to."""

    def __init__(
        self,
        query: Query,
        indexed: list[IndexedTerm],
        weights: list[float],
        wordings: list[WeighedWording],
    ) -> None:
        self.query = query
        self.indexed = indexed
        self.weights = weights  # of each term; those of the words add up to about 1
        self.wordings = wordings
        self.matcher = Matcher([each.term for each in indexed])
        # A synonym raises a hit, but never makes one alone.
        self.not_synonyms = self.where(lambda term: term.kind is not TermKind.SYNONYM)

        families: dict[int, Mask] = defaultdict(int)  # each word with its stand-ins
        for number, each in enumerate(indexed):
            families[each.word] |= 1 << number
        self._family_of = [families[each.word] for each in indexed]
        # Thousands of candidates share a few hundred masks.
        self.weight_of = cache(self._weight_of)
        self.fits = cache(self._fits)

    def where(self, condition: Callable[[Term], bool]) -> Mask:
        """Return the terms that meet a condition."""
        numbered = enumerate(self.indexed)
        return mask_of(number for number, each in numbered if condition(each.term))

    def _weight_of(self, mask: Mask) -> float:
        """Add up the weights of some terms. Of a word and its stand-ins, only the best counts."""
        if not mask:
            return 0
        # Within a family, the lowest number has the highest weight.
        lowest_bit = mask & -mask
        first = lowest_bit.bit_length() - 1
        # The recursion goes through the cache, so it seldom goes deeper than one step.
        return self.weights[first] + self.weight_of(mask & ~self._family_of[first])

    def _fits(self, mask: Mask) -> list[float]:
        """Return, for each wording, the share of its weight that some terms cover."""
        trusts: dict[int, float] = {}
        for number in numbers_in(mask):
            held = self.indexed[number]
            trusts[held.word] = max(trusts.get(held.word, 0), held.trust)
        fits = []
        for wording in self.wordings:
            shares = wording.shares
            fits.append(sum([shares.get(word, 0) * trust for word, trust in trusts.items()]))
        return fits

    def fit(self, mask: Mask) -> float:
        """Return the largest share of any one wording that some terms cover, from 0 to 1."""
        return max(self.fits(mask))

    def count_words(self, mask: Mask) -> int:
        """Count the query's words among some terms. A word and its stand-ins count once."""
        words = {self.indexed[number].word for number in numbers_in(mask)}
        return sum(self.indexed[word].term.kind is TermKind.WORD for word in words)

    def has_required(self, mask: Mask) -> bool:
        """Tell whether some terms include all that any one wording requires."""
        for wording in self.wordings:
            if wording.required is not None and mask & wording.required == wording.required:
                return True
        return False


def is_complete(fit: float) -> bool:
    """Tell whether a fit is 1, allowing for rounding."""
    return fit > 0.999


def weigh_terms(query: Query, vocabulary: Vocabulary, weights: Weights) -> Terms:
    """Look a query's terms up in a corpus, add their stand-ins, and weigh them all."""
    return _Weigher(query, vocabulary, weights).terms()


def _frequency(*terms: IndexedTerm) -> float:
    """Return the document frequency of some terms together."""
    total = 0.0
    for each in terms:
        total += _discounting_tools(each.counts)
    return total


def _discounting_tools(counts: Counts) -> float:
    """Add up counts of passages. Tool traffic repeats itself, so it says less about rarity."""
    tools = counts.get("tools", 0)
    return sum(counts.values()) - tools + tools * _TOOL_ROW


class _Weigher:
    """Builds the `Terms` of one query."""

    def __init__(self, query: Query, vocabulary: Vocabulary, weights: Weights) -> None:
        self._query = query
        self._vocabulary = vocabulary
        self._weights = weights
        self._corpus_size = _discounting_tools(vocabulary.sizes)
        self._indexed: list[IndexedTerm] = []
        # By a term's identity. None means that the corpus lacks it.
        self._numbers: dict[object, int | None] = {}
        self._frequencies: dict[int, float] = {}  # by a word's number
        self._corrected = 0  # how many words have been tried
        # No word of a text may count twice, so each spelling belongs to one term at most.
        self._taken: set[Words] = set()
        for wording in query.wordings:
            for term in wording.terms:
                self._taken.update(map(stems_of, term.spellings))

    def terms(self) -> Terms:
        """Weigh each wording, and give every term the weighted mean of its shares in them."""
        wordings = self._query.wordings
        importances = [self._weights.question] + [1.0] * (len(wordings) - 1)
        word_weights: dict[int, float] = defaultdict(float)
        weighed = []
        for wording, importance in zip(wordings, importances, strict=True):
            weights, summary = self._weigh(wording)
            weighed.append(summary)
            total = sum(weights[word] for word in summary.shares) or sum(weights.values())
            for number, weight in weights.items():
                word_weights[number] += weight / total * importance / sum(importances)

        term_weights = [word_weights[each.word] * each.strength for each in self._indexed]
        return Terms(self._query, self._indexed, term_weights, weighed)

    def _idf(self, frequency: float) -> float:
        """Return BM25's inverse document frequency, flattened by a power."""
        others = max(self._corpus_size - frequency, 0)
        idf = log(1 + (others + 0.5) / (frequency + 0.5))
        return float(idf**self._weights.rarity)

    def _weigh(self, wording: Wording) -> tuple[dict[int, float], WeighedWording]:
        """Return the weights of a wording's rarest terms by their numbers, and its summary."""
        present: dict[int, Term] = {}
        missing: list[Term] = []
        for term in wording.terms:
            number = self._look_up(term, wording)
            if number is None:
                missing.append(term)
            else:
                present[number] = term

        weights = self._weigh_present(present, wording)
        ranked = sorted(present, key=lambda n: (present[n].is_required, weights[n]), reverse=True)
        kept = ranked[:_MAX_TERMS]
        words = [number for number in kept if present[number].kind is TermKind.WORD]
        absent = _absent_words(missing, [present[word] for word in words])
        total = sum(weights[word] for word in words) + len(absent) * self._idf(0)

        required = None
        if not any(term.is_required for term in missing):
            required = mask_of(number for number in present if present[number].is_required)
        summary = WeighedWording(
            wording=wording,
            shares={word: weights[word] / total for word in words},
            absent=absent,
            required=required,
            is_cut=wording.is_cut or len(kept) < len(present),
        )
        return {number: weights[number] for number in kept}, summary

    def _weigh_present(self, present: dict[int, Term], wording: Wording) -> dict[int, float]:
        """Return the weight of each term of a wording that the corpus holds."""
        weights = {}
        for number, term in present.items():
            weights[number] = term.boost * self._idf(self._frequencies[number])
        plain = {number: weights[number] for number in present if present[number].plain_word}
        if wording.is_foreign and len(plain) > 2:
            weights.update(_discount_filler(plain, self._frequencies))
        return weights

    def _look_up(self, term: Term, wording: Wording) -> int | None:
        """Number a term and its stand-ins. Return its number, or None if none of them occurs."""
        identity = term.identity
        if identity in self._numbers:
            return self._numbers[identity]

        asked = IndexedTerm(term, self._vocabulary.count(term), word=len(self._indexed))
        family = [asked]
        if term.plain_word:
            family += [each for each in self._stand_ins(asked, wording) if _frequency(each)]
        # A typo is as rare as the word that was meant, and no rarer.
        meant = [each for each in family if each.term.kind is not TermKind.SYNONYM]
        frequency = max(map(_frequency, meant)) or _frequency(*family)
        if not frequency:
            self._numbers[identity] = None
            return None
        self._indexed += family
        self._frequencies[asked.word] = frequency
        self._numbers[identity] = asked.word
        return asked.word

    def _stand_ins(self, asked: IndexedTerm, wording: Wording) -> list[IndexedTerm]:
        """Return those of a word's correction, other forms and synonyms that exist, best first."""
        correction = self._correction(asked, wording)
        variant = self._variant(asked, wording, is_typo=correction is not None)
        synonym = self._synonym(asked, wording)
        found = [each for each in (correction, variant, synonym) if each]
        return sorted(found, key=lambda each: each.strength, reverse=True)

    def _correction(self, asked: IndexedTerm, wording: Wording) -> IndexedTerm | None:
        """Return the spellings that a word of the question may be a typo for."""
        word = asked.term.plain_word
        count = sum(asked.counts.values())
        limit = 1 if wording.is_pasted else _MAX_CORRECTED
        is_question = wording is self._query.wordings[0]
        if not (self._weights.correction and is_question and self._corrected < limit):
            return None
        if not _may_be_typo(word, count, wording):
            return None

        self._corrected += 1
        least = max(_COMMONER_BY * count, 1)
        meant = self._vocabulary.corrections(word, least, thorough=wording.is_short)
        if not meant:
            return None
        spellings = tuple((other,) for other in meant)
        term = Term(asked.term.label, spellings, kind=TermKind.CORRECTION)
        return IndexedTerm(
            term=term,
            counts=self._vocabulary.count(term),
            word=asked.word,
            strength=self._weights.correction,
            trust=_TRUST_IN_GUESS if is_surely_a_typo(word, meant[0]) else 0,
        )

    def _variant(self, asked: IndexedTerm, wording: Wording, is_typo: bool) -> IndexedTerm | None:
        """Return the forms of a word that the English stemmer does not lead to."""
        word = asked.term.plain_word
        strength = self._weights.variant
        if not strength:
            return None
        # With a capital, `Go` may be a name, and then `went` is no form of it.
        if asked.term.label.islower() and language.irregular_forms(word):
            spellings = self._take((form,) for form in language.irregular_forms(word))
            term = Term(word, spellings, kind=TermKind.VARIANT)
            return self._stand_in(asked, term, strength, trust=1)
        if _may_be_foreign(asked.term, wording):
            # Looking inside compounds is slow, and needless if a typo explains the word's rarity.
            in_compounds = sum(asked.counts.values()) <= _RARE and not is_typo
            spellings = self._vocabulary.variants(word, in_compounds=in_compounds)
            term = Term(word, spellings, kind=TermKind.VARIANT, is_prefix=True)
            return self._stand_in(asked, term, strength, _TRUST_IN_GUESS)
        return None

    def _synonym(self, asked: IndexedTerm, wording: Wording) -> IndexedTerm | None:
        """Return a word's synonyms, for a question that comes with no other wordings."""
        is_only_wording = len(self._query.wordings) == 1
        if not (self._weights.synonym and is_only_wording and wording.is_sentence):
            return None
        word = asked.term.plain_word
        spellings = self._take(language.synonyms(word, wording.text))
        term = Term(word, spellings, kind=TermKind.SYNONYM)
        return self._stand_in(asked, term, self._weights.synonym, _TRUST_IN_SYNONYM)

    def _stand_in(
        self, asked: IndexedTerm, term: Term, strength: float, trust: float
    ) -> IndexedTerm | None:
        """Make a term a word's stand-in. It counts for less, the commoner it is than the word."""
        if not term.spellings:
            return None
        stand_in = IndexedTerm(term, self._vocabulary.count(term), asked.word, trust=trust)
        rarity_kept = self._idf(_frequency(asked, stand_in)) / self._idf(_frequency(asked))
        # The power softens the loss: a common synonym is still worth something.
        return stand_in._replace(strength=strength * rarity_kept**0.7)

    def _take(self, spellings: Iterable[Words]) -> tuple[Words, ...]:
        """Return those spellings that no term has yet, and mark them as taken."""
        free = []
        for words in spellings:
            stems = stems_of(words)
            if stems not in self._taken:
                self._taken.add(stems)
                free.append(words)
        return tuple(free)


def _absent_words(missing: list[Term], found: list[Term]) -> list[str]:
    """Return the labels of the missing terms that are words.

    In a script without spaces, a pair of characters that straddles two found words is no word.
    """
    characters = {each for term in found for each in term.label if is_unspaced(each)}
    words = [term.label for term in missing if term.kind is TermKind.WORD]
    return [word for word in words if not characters.issuperset(word)]


def _discount_filler(weights: dict[int, float], frequencies: dict[int, float]) -> dict[int, float]:
    """Return lower weights for the filler words of a language for which there is no list.

    Filler is taken to be any word three times as common as the rarest. All of it together may
    weigh half as much as the other words.
    """
    rarest = min(frequencies[word] for word in weights)
    filler = [word for word in weights if frequencies[word] >= 3 * rarest]
    filler_weight = sum(weights[word] for word in filler)
    allowed = (sum(weights.values()) - filler_weight) / 2
    if filler_weight <= allowed:
        return {}
    return {word: weights[word] * allowed / filler_weight for word in filler}


def _may_be_typo(word: str, count: int, wording: Wording) -> bool:
    """Tell whether to look for corrections of a word that `count` passages hold."""
    # In a sentence, a rare word is far more often real than misspelt.
    if count > (_RARE if wording.is_short else 0):
        return False
    # A short word lies one letter from many another.
    shortest = 5 if count else 4
    return word.isalpha() and shortest <= len(word) <= 30 and not language.is_listed_english(word)


def _may_be_foreign(term: Term, wording: Wording) -> bool:
    """Tell whether a word may be of a language whose endings the stemmer does not know."""
    word = term.plain_word
    is_identifier = len(term.spellings) > 1 or any(map(str.isdigit, word)) or len(word) > 40
    if is_identifier or is_unspaced(word[0]):
        return False
    if not word.isascii():
        return len(word) >= 3
    # In ASCII, a short word is more often a name or an abbreviation.
    return wording.is_foreign and len(word) >= 5 and not language.is_listed_english(word)
