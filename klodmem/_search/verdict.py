"""What a reply says of its hits: how well they match, and how the query was read."""

import re
from typing import NamedTuple

from klodmem._model import Corpus, Notice, Topic
from klodmem._search.matches import Match
from klodmem._search.query import Query, Use
from klodmem._search.terms import Mask, Shares, Terms, mask_of, members
from klodmem._search.weights import Weights
from klodmem._text.clean import clean, one_line, squeeze

_OPERATOR = re.compile(r"(?<!\S)(?:NOT|AND|OR|-[^\W\d]\S*)(?!\S)")
_PATTERN = re.compile(r"\\[dwsb]|\.[*+]|\[\^?\w-\w\S*\]|\w\|\w")
_NEAR = 150  # characters for each word of the query, within which words are near each other


class Verdict(NamedTuple):
    text: str = ""
    is_weak: bool = False


def together(terms: Terms, match: Match) -> Mask:
    """The best set of its terms that lie near each other. Those of a heading or a card are near all its text."""
    reach = _NEAR * max(shares.size for shares in terms.shares)
    unplaced = match.mask & ~mask_of(span.term for span in match.spans)
    everywhere = unplaced | match.headed
    if not match.spans or match.spans[-1].start - match.spans[0].end <= reach:
        return match.mask
    best, window = everywhere, dict[int, int]()
    for span in match.spans:
        window = {term: end for term, end in window.items() if span.start - end <= reach} | {
            span.term: span.end
        }
        best = max(best, everywhere | mask_of(window), key=terms.worth)
    return best


def fit_of(terms: Terms, match: Match) -> float:
    """How much of the query a match holds. Unlike scores, this compares between the corpora."""
    if match.made or match.is_redacted:
        return 2
    return (terms.fit(together(terms, match)) + terms.fit(match.around)) / 2 + match.is_exact


def _familiarity(terms: Terms) -> float:
    """A question about something that never happened has words that occur nowhere. Each of them counts heavily."""
    present = sum(sum(shares.words.values()) for shares in terms.shares) / len(terms.shares)
    return present**3


def _words_matched(terms: Terms, match: Match) -> float:
    """Its evidence is a share of the query. Half of a long question meets by chance less often than half of a short."""
    return match.evidence * sum(shares.size for shares in terms.shares) / len(terms.shares)


def _is_convincing(terms: Terms, match: Match, w: Weights) -> bool:
    fits = terms.fits(match.mask)
    # A rewording is only a guess, so more is asked of it.
    holds_a_wording = any(
        fit > 0.999 and shares.size > 2 for fit, shares in zip(fits, terms.shares, strict=True)
    )
    bar = w.weak if match.row else w.weak_note
    if len(terms.shares) > 1:
        bar *= w.reworded
    return (
        fits[0] >= w.sure
        or holds_a_wording
        or _words_matched(terms, match) * _familiarity(terms) >= bar
    )


class _Held(NamedTuple):
    """How many of one wording's words a match holds. A stand-in is not the word. The best compares highest."""

    is_typed: bool
    are_together: bool  # all of them, near each other
    share: float
    words: int
    size: int
    wording: str  # how the header names it; empty for the query itself


def _held(terms: Terms, match: Match, shares: Shares) -> _Held:
    is_asked, wanted = shares is terms.shares[0], mask_of(shares.words)
    words = (wanted & match.mask).bit_count()
    return _Held(
        is_typed=is_asked
        and match.is_exact
        and (len(terms.shares) == 1 or shares.wording.is_in(squeeze(match.text))),
        are_together=0 < words == shares.size and not wanted & ~together(terms, match),
        share=words / max(shares.size, 1),
        words=words,
        size=shares.size,
        wording="" if is_asked else shares.wording.text,
    )


def judge(best: list[tuple[Terms, Match]], w: Weights) -> Verdict:
    """From the first few hits."""
    if not best:
        return Verdict()
    terms, first = best[0]
    if first.is_redacted or first.made:
        return Verdict("where it was redacted" if first.is_redacted else "where it was made")
    is_weak = not any(_is_convincing(*pair, w) for pair in best)
    held = max(
        (_held(*pair, shares) for pair in best for shares in pair[0].shares),
        key=lambda held: held[:3],
    )
    of_wording = f' of "{one_line(clean(held.wording), 50)}"' if held.wording else ""
    if held.is_typed:
        return Verdict("exact phrase")
    if held.are_together and not (held.wording and is_weak):
        return Verdict(f"all words{of_wording}")
    if not is_weak and held.share < 1 and (stand_ins := _completed_by(terms, first)):
        return Verdict(
            "all words, once corrected"
            if Use.CORRECTION in stand_ins
            else "all words, in other forms"
        )
    if first.by_meaning:
        return Verdict("by meaning, not by words: check it")
    text = f"at best {held.words} of {held.size} words{of_wording}"
    if held.share == 1:
        text = (
            f"only the words{of_wording}"
            if held.are_together
            else f"the words{of_wording} are far apart"
        )
    return Verdict(f"weak match: {text}" if is_weak else text, is_weak)


def _completed_by(terms: Terms, match: Match) -> set[Use]:
    """The kinds of term by which it holds all the query's words together, if it does."""
    held = [terms.known[number] for number in members(together(terms, match))]
    trusted = [known for known in held if known.trust and known.term.use is not Use.SYNONYM]
    asked = terms.shares[0]
    is_complete = len({known.head for known in trusted}.intersection(asked.words)) == asked.size
    return {known.term.use for known in trusted} if is_complete else set()


def syntax_notices(query: Query) -> list[Notice]:
    if query.is_exact or query.wordings[0].is_pasted:
        return []
    texts = []
    if _OPERATOR.search(query.text) and (
        operators := dict.fromkeys(_OPERATOR.findall(clean(query.text)))
    ):
        listed = one_line(", ".join(operators), 60)
        texts.append(
            f"{listed} was searched for, not taken as an operator. See `without` and `exact`."
        )
    if _PATTERN.search(query.text):
        texts.append("Patterns are searched as plain words. `exact` finds text as it is typed.")
    return [Notice(Topic.QUERY, text) for text in texts]


def term_notices(corpus: Corpus, terms: Terms) -> list[Notice]:
    notices = []
    corrected = [known.term for known in terms.known if known.term.use is Use.CORRECTION]
    if corrections := [
        f"{term.label} → {' or '.join(map(' '.join, term.forms))}" for term in corrected
    ]:
        notices.append(
            Notice(
                Topic.QUERY, f"Also searched corrected spellings: {clean('; '.join(corrections))}."
            )
        )
    if absent := terms.shares[0].absent:
        # A secret pasted into a query is absent by design, and must not be echoed word by word.
        shown = clean(terms.query.text).lower()
        if absent := [word for word in absent if word.lower() in shown]:
            notices.append(
                Notice(
                    Topic.ABSENT_WORDS, f"Not in any {corpus}: {one_line(', '.join(absent), 120)}."
                )
            )
    if any(shares.is_cut for shares in terms.shares):
        notices.append(
            Notice(Topic.QUERY, "The query is long, so only its most telling words were used.")
        )
    return notices
