"""From a person's words, or a time, to the session that they mean."""

import re
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from klodmem._answers.engine import KEYWORD_ONLY, Engine
from klodmem._answers.results import Overview, Results
from klodmem._answers.view import View
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.cli.context import caller, named_period
from klodmem._front.cli.terminal import Terminal, warn
from klodmem._front.render.style import day, heading_of
from klodmem._index.words import Lookup, Phrase
from klodmem._model import Caller, Form, Period
from klodmem._search.request import parse_request
from klodmem._text.clean import one_line

_TIME_WORDS = """today yesterday since last this week weeks month months year days hours ago
    monday tuesday wednesday thursday friday saturday sunday january february march april
    june july august september october november december""".split()
_FIGURES = r"\d+[dw]?|\d{4}-\d\d(?:-\d\d)?"  # as in `3 days`, `7d` and `2026-03-01`
_LONGEST_TIME = 4  # words
_TYPO_SIMILARITY = 0.75

_CANDIDATES = 20
_CHOICES = 5
_CLOSE = 0.6  # the share of the best session's fit from which another is offered too


class NamedTime(NamedTuple):
    """A period, and the words that name it, correctly spelt."""

    words: str
    period: Period


def time_in(engine: Engine, words: str) -> NamedTime | None:
    """Return the time if the words are nothing but one, even a mistyped one such as `yesteday`."""
    period = named_period(words)
    if period:
        return NamedTime(words, period)
    typed = words.lower().split()
    if not 0 < len(typed) <= _LONGEST_TIME:
        return None
    corrected = " ".join(map(_nearest_time_word, typed))
    period = named_period(corrected)
    if period is None:
        return None
    # `match` is no slip for `march` if it is a word that the sessions use.
    changed = [word for word in typed if word not in corrected.split()]
    are_real_words, _ = engine.view(lambda view: _are_used(view, changed), Caller())
    return None if are_real_words else NamedTime(corrected, period)


def split_off_time(query: str) -> tuple[str, NamedTime | None]:
    """Return a query without the time that it starts or ends with, and that time."""
    words = query.split()
    for count in range(min(len(words), _LONGEST_TIME), 0, -1):
        time = _spelt_out_time(words[:count])
        if time:
            return " ".join(words[count:]), time
        time = _spelt_out_time(words[-count:])
        if time:
            return " ".join(words[:-count]), time
    return query, None


def _spelt_out_time(words: list[str]) -> NamedTime | None:
    """Return the time that words plainly are. `dec` may start a word, and `2048` be a size."""
    text = " ".join(words)
    is_spelt_out = all(
        word.lower() in _TIME_WORDS or re.fullmatch(_FIGURES, word) for word in words
    )
    period = named_period(text) if is_spelt_out and not text.isdigit() else None
    return NamedTime(text, period) if period else None


def _nearest_time_word(word: str) -> str:
    """Return the word of time that a word is a slip for, or else the word itself."""
    nearest = get_close_matches(word, _TIME_WORDS, n=1, cutoff=_TYPO_SIMILARITY)
    return nearest[0] if nearest else word


def _are_used(view: View, words: list[str]) -> bool:
    """Tell whether a prompt or a reply holds any of these words."""
    lookup = Lookup([[Phrase.of(word) for word in words]], {Form.PROMPT, Form.REPLY})
    return bool(view.snapshot.words.find(lookup, 1))


def find_sessions(engine: Engine, words: str) -> Results:
    """Return the sessions that have these words, or are of this time. There is at least one."""
    request = parse_request({"query": words, "group": "session", "limit": _CANDIDATES}, "history")
    time = time_in(engine, words)
    if time:
        request = request._replace(query="", since=time.period.first, until=time.period.last)
    results = engine.search(["history"], request, caller(), KEYWORD_ONLY)
    if not results.sessions:
        raise NotFoundError(
            "No session is from that time." if time else "No session has those words."
        )
    return results


def choose_session(candidates: Sequence[Overview], *, is_weak: bool, may_ask: bool) -> Overview:
    """Return the best candidate. If others come close or the match is weak, let a person choose."""
    best, *others = candidates
    close = [other for other in others if _fit(other) >= _CLOSE * _fit(best)]
    has_keyboard = bool(sys.stdin and sys.stdin.isatty())
    if may_ask and has_keyboard and (close or is_weak):
        return _ask_which([best, *close][:_CHOICES])
    if is_weak:
        warn(f"only a weak match: {describe(best)}")
    return best


def _fit(overview: Overview) -> float:
    """Return how well a session matched, from 0 to 1. Those of a time all have 0."""
    return min(overview.best.fit, 1) if overview.best else 0


def describe(overview: Overview) -> str:
    """Return a line that names a session."""
    session = overview.session
    return heading_of(
        f"{session.handle} {one_line(session.title, 80)}",
        one_line(session.project.name, 30),
        day(overview.active.last),
    )


def _ask_which(overviews: list[Overview]) -> Overview:
    """Return the session that the user picks. The list stays out of standard output."""
    numbered = {str(number): overview for number, overview in enumerate(overviews, 1)}
    lines = [f"{number}. {describe(overview)}" for number, overview in numbered.items()]
    lines.append(f"Which one? [1-{len(overviews)}, Enter for 1]")
    answer = Terminal().ask("\n".join(lines)) or "1"
    if answer not in numbered:
        raise UsageError(f"No session was chosen. Give a number from 1 to {len(overviews)}.")
    return numbered[answer]
