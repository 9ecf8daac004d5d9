"""What a reply says of itself: how well its hits match, how the query was read, and why nothing was found."""

import re
import time
from typing import NamedTuple

from klodmem._answers.sessions import View
from klodmem._model import Corpus, Notice, Topic
from klodmem._search.query.expand import Shares, Terms, members
from klodmem._search.query.terms import Query, Use, squeeze
from klodmem._search.rank.matches import Match
from klodmem._search.request import Request
from klodmem._search.weights import Weights
from klodmem._text.clean import clean, one_line

_OPERATOR = re.compile(r"(?<!\S)(?:NOT|AND|OR|-[^\W\d]\S*)(?!\S)")
_PATTERN = re.compile(r"\\[dwsb]|\.[*+]|\[\^?\w-\w\S*\]|\w\|\w")


class Verdict(NamedTuple):
    text: str = ""
    is_weak: bool = False


def fit_of(terms: Terms, match: Match) -> float:
    """How much of the query a match holds. Unlike scores, this compares between the corpora."""
    if match.made:
        return 2
    elsewhere = 0.5 if match.row else 0.2  # a long note holds nearly any word somewhere
    return (1 - elsewhere) * terms.fit(match.mask) + elsewhere * terms.fit(match.around) + match.is_exact


def confidence(terms: Terms, match: Match) -> float:
    """A match's evidence is a share of what could be found. That says less, the more of the question's words the
    corpus lacks altogether, and the fewer words it has. The powers were fitted to questions with and without answers.
    """
    known = sum(sum(shares.words.values()) for shares in terms.shares) / len(terms.shares)
    words = sum(shares.size for shares in terms.shares) / len(terms.shares)
    return float(match.evidence * known**3 * words**0.8)


def _is_convincing(terms: Terms, match: Match, w: Weights) -> bool:
    fits = terms.fits(match.mask)
    # A rewording is only a guess, so more is asked of it.
    if fits[0] >= w.sure or any(fit > 0.999 and s.size > 2 for fit, s in zip(fits, terms.shares, strict=True)):
        return True
    history_bar = w.weak if len(terms.shares) == 1 else w.weak_reworded
    return confidence(terms, match) >= (history_bar if match.row else w.weak_note)


def judge(best: list[tuple[Terms, Match]], w: Weights) -> Verdict:
    """From the first few hits."""
    if not best:
        return Verdict()
    if best[0][1].made:
        return Verdict("where it was made")
    is_weak = not any(_is_convincing(terms, match, w) for terms, match in best)
    return _in_words(best, is_weak)


def _in_words(best: list[tuple[Terms, Match]], is_weak: bool) -> Verdict:
    held, shares, is_exact = max((each for pair in best for each in _words_held(*pair)), key=_how_good)
    is_asked = any(shares is terms.shares[0] for terms, _ in best)
    wording = "" if is_asked else f' of "{one_line(clean(shares.wording.text), 50)}"'
    if is_exact:
        return Verdict("exact phrase")
    if held and held == shares.size and (is_asked or not is_weak):
        return Verdict(f"all words{wording}")
    if not is_weak and _has_all_once_corrected(*best[0]):
        return Verdict("all words, once corrected")
    if best[0][1].by_meaning:
        return Verdict("by meaning, not by words: check it")
    text = f"at best {held} of {shares.size} words{wording}"
    return Verdict(f"weak match: {text}" if is_weak else text, is_weak)


def _words_held(terms: Terms, match: Match) -> list[tuple[int, Shares, bool]]:
    """For each wording. A stand-in is not the word."""
    mask = match.mask if match.row else match.around
    is_typed = match.is_exact and (len(terms.shares) == 1 or terms.query.wordings[0].is_in(squeeze(match.text)))
    return [
        (sum(mask >> number & 1 for number in shares.words), shares, is_typed and shares is terms.shares[0])
        for shares in terms.shares
    ]


def _has_all_once_corrected(terms: Terms, match: Match) -> bool:
    held = (terms.known[number] for number in members(match.mask if match.row else match.around))
    heads = {known.head for known in held if known.trust and known.term.use in (Use.WORD, Use.CORRECTION)}
    return len(heads.intersection(terms.shares[0].words)) == terms.shares[0].size


def _how_good(held: tuple[int, Shares, bool]) -> tuple[bool, float]:
    words, shares, is_exact = held
    return is_exact, words / max(shares.size, 1)


def syntax_notices(query: Query) -> list[Notice]:
    if query.is_exact or query.wordings[0].is_pasted:
        return []
    texts = []
    if operators := dict.fromkeys(_OPERATOR.findall(clean(query.text))):
        listed = one_line(", ".join(operators), 60)
        texts.append(f"{listed} was searched for, not taken as an operator. See `without` and `exact`.")
    if _PATTERN.search(query.text):
        texts.append("Patterns are searched as plain words. `exact` finds text as it is typed.")
    return [Notice(Topic.QUERY, text) for text in texts]


def term_notices(corpus: Corpus, terms: Terms) -> list[Notice]:
    notices = []
    if corrections := [f"{word} → {' or '.join(others)}" for word, others in terms.corrections.items() if others]:
        notices.append(Notice(Topic.QUERY, f"Also searched corrected spellings: {clean('; '.join(corrections))}."))
    # A secret pasted into a query is absent by design, and must not be echoed word by word.
    if terms.absent and (absent := [word for word in terms.absent if word.lower() in clean(terms.query.text).lower()]):
        notices.append(Notice(Topic.ABSENT_WORDS, f"Not in any {corpus}: {one_line(', '.join(absent), 120)}."))
    if terms.is_cut:
        notices.append(Notice(Topic.QUERY, "The query is long, so only its most telling words were used."))
    return notices


def advice(request: Request) -> Notice:
    """For a weak reply."""
    step = "an error's text or a file's name" if request.also else "other wordings in `also`"
    fewer = ", or fewer filters" if request.filters else ""
    return Notice(Topic.ADVICE, f"This may never have come up. Try {step}{fewer}.")


def why_empty(view: View, corpus: Corpus, request: Request) -> list[Notice]:
    notices = [Notice(Topic.EMPTY, _reason(view, corpus, request))]
    if unread := [file for file in view.snapshot.problems() if file.problem]:
        text = f"{len(unread)} of the files could not be read; `klodmem status` names them."
        notices.append(Notice(Topic.PARTIAL, text))
    return notices


def _reason(view: View, corpus: Corpus, request: Request) -> str:
    words = view.snapshot.words
    if not (words.note_count() if corpus == "memory" else words.rows_in("history") + words.rows_in("tools")):
        return f"No {corpus} is indexed. `klodmem doctor` shows where klodmem looks."
    if request.offset:
        return f"There is no {corpus} hit at offset {request.offset}. Try a lower one."
    if request.type and request.type.lower() not in (types := view.snapshot.notes.types()):
        return f"No note has that `type`. The types are: {', '.join(types[:30])}."
    if request.branch and request.branch not in (branches := view.snapshot.filters.branches()):
        similar = [name for name in branches if request.branch.lower() in name.lower()] or branches
        return f"Nothing was written on that `branch`. Among those known: {', '.join(similar[:8]) or 'none'}."
    if request.filters:
        return f"No {corpus} matches within the filters ({', '.join(request.filters)}). Try without them."
    if request.exact:
        return f"No {corpus} has that text as it is typed. Try without `exact`."
    return f"No {corpus} has any of these words." if request.query else f"No {corpus} to list."


def thinning(view: View, days: int) -> list[Notice]:
    """If the oldest transcript is about as old as Claude Code lets them get, or older ones are known to be gone."""
    oldest = view.snapshot.transcripts.first_activity()
    age = (time.time() - oldest / 1000) / 86400 if oldest else 0
    if days - 5 <= age <= days + 5 or (age < days and view.snapshot.transcripts.has_only_prompts()):
        text = f"Claude Code deletes sessions after {days} days. `klodmem archive on` keeps them searchable."
        return [Notice(Topic.ADVICE, text)]
    return []
