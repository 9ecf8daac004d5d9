"""What a reply says about its hits: how well they match, and how the query was read."""

import re
from typing import NamedTuple

from klodmem._model import Corpus, Notice, Topic
from klodmem._search.matches import Match
from klodmem._search.query import Query, TermKind
from klodmem._search.terms import (
    Mask,
    Terms,
    WeighedWording,
    is_complete,
    mask_of,
    numbers_in,
)
from klodmem._search.weights import Weights
from klodmem._text.clean import clean, one_line, squeeze

# What other search engines take for an operator: NOT, AND, OR or -word.
_OPERATOR = re.compile(r"(?<!\S)(?:NOT|AND|OR|-[^\W\d]\S*)(?!\S)")
# Signs of a regular expression: \d, .*, [a-z] or a|b.
_PATTERN = re.compile(r"\\[dwsb]|\.[*+]|\[\^?\w-\w\S*\]|\w\|\w")
_NEAR = 150  # characters for each word of the query, within which words are near each other
_NAMED_FIT = 2  # as high as any match by words can reach


class Verdict(NamedTuple):
    """How well the best hits match, in words for the reply's first line."""

    text: str = ""
    is_weak: bool = False


class _WordCount(NamedTuple):
    """How much of one wording a match holds."""

    is_verbatim: bool  # whether it holds the question as it was typed
    is_together: bool  # whether it holds all the words, near each other
    held: int
    size: int
    stand_ins: set[TermKind]  # the kinds of stand-in that were counted as words
    rewording: str  # its text; empty for the question itself

    @property
    def rank(self) -> tuple[bool, bool, float, bool]:
        """Return a key by which the best count sorts last."""
        return self.is_verbatim, self.is_together, self.held / max(self.size, 1), not self.stand_ins


def terms_together(terms: Terms, match: Match) -> Mask:
    """Return the weightiest set of a match's terms that stand near each other."""
    reach = _NEAR * max(wording.size for wording in terms.wordings)
    spans = match.spans
    if not spans or spans[-1].start - spans[0].end <= reach:
        return match.mask

    # The words of a heading are near all its text. So are those whose place is not known.
    unplaced = match.mask & ~mask_of(span.term for span in spans)
    everywhere = match.heading_mask | unplaced
    best = everywhere
    last_ends: dict[int, int] = {}
    for span in spans:
        last_ends[span.term] = span.end
        near = [term for term, end in last_ends.items() if span.start - end <= reach]
        best = max(best, everywhere | mask_of(near), key=terms.weight_of)
    return best


def fit_of(terms: Terms, match: Match) -> float:
    """Return how much of the query a match holds: up to 1 for its words, and 1 for the phrase.

    Unlike a score, this can be compared between history and memory.
    """
    if match.named_as:
        return _NAMED_FIT
    together = terms.fit(terms_together(terms, match))
    with_neighbours = terms.fit(match.mask_with_neighbours)
    return (together + with_neighbours) / 2 + match.is_exact


def judge(best: list[tuple[Terms, Match]], weights: Weights) -> Verdict:
    """Say how well the first few hits match. Each comes with the terms of its corpus."""
    if not best:
        return Verdict()
    _, first = best[0]
    if first.named_as:
        return Verdict(first.named_as)

    counts = []
    for terms, match in best:
        counts += [_count_words(terms, match, wording) for wording in terms.wordings]
    count = max(counts, key=lambda each: each.rank)
    is_convincing = any(_is_convincing(terms, match, weights) for terms, match in best)
    if count.is_verbatim:
        return Verdict("exact phrase")
    # A rewording is only a guess, so all its words are not enough by themselves.
    if count.is_together and (is_convincing or not count.rewording):
        return Verdict(_all_words(count))
    if first.by_meaning:
        return Verdict("by meaning, not by words: check it")
    if is_convincing:
        return Verdict(_some_words(count))
    return Verdict(f"weak match: {_some_words(count)}", is_weak=True)


def _of_wording(count: _WordCount) -> str:
    """Return the words that name the rewording that was counted, if it was one."""
    if not count.rewording:
        return ""
    return f' of "{one_line(clean(count.rewording), 50)}"'


def _all_words(count: _WordCount) -> str:
    """Describe a match that holds all words near each other."""
    text = f"all words{_of_wording(count)}"
    if TermKind.CORRECTION in count.stand_ins:
        return f"{text}, once corrected"
    if count.stand_ins:
        return f"{text}, in other forms"
    return text


def _some_words(count: _WordCount) -> str:
    """Describe a match that lacks some words, has them far apart, or fits only a rewording."""
    if count.is_together:
        return f"only the words{_of_wording(count)}"
    if count.size and count.held == count.size:
        return f"the words{_of_wording(count)} are far apart"
    return f"at best {count.held} of {count.size} words{_of_wording(count)}"


def _count_words(terms: Terms, match: Match, wording: WeighedWording) -> _WordCount:
    """Count the words of one wording that a match holds."""
    is_question = wording is terms.wordings[0]
    is_verbatim = is_question and match.is_exact
    if is_verbatim and len(terms.wordings) > 1:
        is_verbatim = wording.wording.is_in(squeeze(match.passage.text))

    held = _words_held(terms, match.mask, wording)
    is_together = False
    if held and len(held) == wording.size:
        together = _words_held(terms, terms_together(terms, match), wording)
        is_together = len(together) == wording.size
    return _WordCount(
        is_verbatim=is_verbatim,
        is_together=is_together,
        held=len(held),
        size=wording.size,
        stand_ins=set(held.values()) & {TermKind.CORRECTION, TermKind.VARIANT},
        rewording="" if is_question else wording.wording.text,
    )


def _words_held(terms: Terms, mask: Mask, wording: WeighedWording) -> dict[int, TermKind]:
    """Return the words of a wording that some terms amount to, each with the kind of its term.

    A synonym is not the word. A doubtful correction is, once another of the words bears it out.
    """
    held: dict[int, TermKind] = {}
    is_trusted = False
    # A word's own term has a lower number than its stand-ins, and so is met first.
    for number in numbers_in(mask):
        indexed = terms.indexed[number]
        if indexed.word in wording.shares and indexed.term.kind is not TermKind.SYNONYM:
            held.setdefault(indexed.word, indexed.term.kind)
            is_trusted |= indexed.trust > 0
    return held if is_trusted or len(held) > 1 else {}


def _is_convincing(terms: Terms, match: Match, weights: Weights) -> bool:
    """Tell whether a match is likely to be about the question, and no chance meeting of words."""
    fits = terms.fits(match.mask)
    if fits[0] >= weights.sure_fit:
        return True
    for fit, wording in zip(fits, terms.wordings, strict=True):
        if is_complete(fit) and wording.size >= 3:
            return True

    bar = weights.note_confidence if match.corpus == "memory" else weights.confidence
    if len(terms.wordings) > 1:
        bar *= weights.reworded
    return _words_matched(terms, match) * _familiarity(terms) >= bar


def _words_matched(terms: Terms, match: Match) -> float:
    """Estimate how many words matched. Five of ten is stronger evidence than one of two."""
    sizes = [wording.size for wording in terms.wordings]
    return match.word_score * sum(sizes) / len(sizes)


def _familiarity(terms: Terms) -> float:
    """Return a factor from 0 to 1 that falls steeply if some words occur nowhere in the corpus.

    Such words are the best sign of a question about something that never happened.
    """
    present = [sum(wording.shares.values()) for wording in terms.wordings]
    return (sum(present) / len(present)) ** 3


def syntax_notices(query: Query) -> list[Notice]:
    """Say so if the query looks like another search engine's syntax, which means nothing here."""
    if query.is_exact or query.wordings[0].is_pasted:
        return []
    texts = []
    if _OPERATOR.search(query.text):
        # They are echoed, so they are taken from the text without its secrets.
        operators = dict.fromkeys(_OPERATOR.findall(clean(query.text)))
        listed = one_line(", ".join(operators), 60)
        if listed:
            advice = "See `without` and `exact`."
            texts.append(f"{listed} was searched for, not taken as an operator. {advice}")
    if _PATTERN.search(query.text):
        texts.append("Patterns are searched as plain words. `exact` finds text as it is typed.")
    return [Notice(Topic.QUERY, text) for text in texts]


def term_notices(terms: Terms) -> list[Notice]:
    """Say which words were corrected, and whether some were left out."""
    corrections = []
    for indexed in terms.indexed:
        term = indexed.term
        if term.kind is TermKind.CORRECTION:
            meant = " or ".join(" ".join(words) for words in term.spellings)
            corrections.append(f"{term.label} → {meant}")
    texts = []
    if corrections:
        texts.append(f"Also searched corrected spellings: {clean('; '.join(corrections))}.")
    if any(wording.is_cut for wording in terms.wordings):
        texts.append("The query is long, so only its rarest words were used.")
    return [Notice(Topic.QUERY, text) for text in texts]


def absent_notices(corpus: Corpus, terms: Terms) -> list[Notice]:
    """Name the words of the question that occur nowhere in a corpus."""
    absent = terms.wordings[0].absent
    if absent:
        # A secret in the query is absent by design, and must not be echoed word by word.
        shown = clean(terms.query.text).lower()
        absent = [word for word in absent if word.lower() in shown]
    if not absent:
        return []
    text = f"Not in any {corpus}: {one_line(', '.join(absent), 120)}."
    return [Notice(Topic.ABSENT_WORDS, text)]
