"""Tools for scanning text quickly.

Every byte of every transcript is scanned, so the work has two stages. A *trigger* is a cheap
pattern that runs over the whole text. It starts with a literal, which the regex engine finds about
ten times faster than a choice of words. The slower patterns run only where a trigger matched, and
look only a bounded distance, which keeps the time linear on hostile input.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

REDACTED = "[REDACTED]"
REACH = 400  # how many characters a pattern may look at from one place
LOWER_CASE = "abcdefghijklmnopqrstuvwxyz"
LETTERS_AND_DIGITS = LOWER_CASE + LOWER_CASE.upper() + "0123456789"

_FOLDING = bytes.maketrans(
    (LOWER_CASE.upper() + "123456789" + "JZjz").encode(),
    (LOWER_CASE + "000000000" + "qqqq").encode(),
)


class Found(NamedTuple):
    """A span of text to remove."""

    start: int
    end: int
    kind: str = ""  # empty for what is removed but not listed as a secret
    spreads: bool = False  # whether other copies of the value are to be hidden


# Takes a text and the start and end of a trigger in it, and returns the secrets there.
Finder = Callable[[str, int, int], list[Found]]


def any_of(*patterns: str) -> str:
    """Join patterns into one that matches any of them."""
    return "(?:" + "|".join(patterns) + ")"


@cache
def verbose_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a verbose pattern at its first use, since most commands need only a few."""
    return re.compile(pattern, re.VERBOSE | re.ASCII)


@cache
def _compiled_triggers(triggers: tuple[str, ...]) -> list[re.Pattern[bytes]]:
    return [re.compile(trigger.encode(), re.VERBOSE) for trigger in triggers]


def fold(text: str) -> bytes:
    """Return the text as triggers see it, with one byte for each character.

    Letters are in lower case, every digit is 0, and the rare letters j and z are q. So a single
    literal can stand for "any digit" or "any rare letter".
    """
    return text.encode("ascii", "replace").translate(_FOLDING)


def scan(text: str, folded: bytes, triggers: tuple[str, ...], finder: Finder) -> list[Found]:
    """Call `finder` wherever a trigger matches the folded text, and collect what it finds."""
    found: list[Found] = []
    for trigger in _compiled_triggers(triggers):
        match = trigger.search(folded)
        while match:
            start, end = match.span()
            here = finder(text, start, end)
            if here:
                found += here
                end = max(end, here[-1].end)
            match = trigger.search(folded, end)
    return found


def line_before(text: str, position: int) -> str:
    """Return what stands before a position on its line, up to 200 characters of it."""
    start = max(position - 200, 0)
    return text[start:position].rpartition("\n")[2]


def run_start(text: str, position: int, characters: str, reach: int) -> int:
    """Return where the run of `characters` that leads up to a position begins."""
    first = max(position - reach, 0)
    start = first + len(text[first:position].rstrip(characters))
    if start > 0 and text.startswith(("\\n", "\\t"), start - 1):
        return start + 1  # that letter belongs to the escape
    return start
