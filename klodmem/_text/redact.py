"""Replacing private text and secrets.

Every byte of every transcript passes through here, so each pattern that runs over a whole text starts with one
literal: the engine finds those many times faster than a choice of words. That is why some patterns start in the
middle of a word and look behind for the rest. Slower patterns are tried only at the places found, and look only
a bounded distance, which also keeps the time linear on hostile input.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from string import ascii_lowercase, ascii_uppercase, digits
from typing import NamedTuple

from klodmem._text import names, opaque, places
from klodmem._text.looks import Look, compiled, is_distinctive
from klodmem._text.private import private_spans
from klodmem._text.secret_files import is_secret_file, listed_values, prompted_values, shows_secrets
from klodmem._text.values import MARK, Found, Span

__all__ = [
    "MARK",
    "Secret",
    "find_and_redact",
    "has_unclosed_private",
    "is_secret_file",
    "redact",
    "shows_secrets",
]

VERSION = 2  # raise it whenever redaction improves, so that stored text is redacted again
GENERATED = Look.GENERATED.value  # the kind of a secret that nothing but its look gives away

# Triggers see the text in lower case, with 0 for any digit and q for any of the letters that words seldom have.
_FOLDED = bytes.maketrans(
    f"{ascii_uppercase}{digits}JZjz".encode(), f"{ascii_lowercase}0000000000qqqq".encode()
)
# Given a text and the start and end of a trigger in it, returns the secrets there.
_Finder = Callable[[str, int, int], list[Found]]
_TRIGGERS: dict[str, _Finder] = {
    **dict.fromkeys(names.TRIGGERS, names.named_secrets),
    **dict.fromkeys(places.TRIGGERS, places.placed_secrets),
    **dict.fromkeys(opaque.TRIGGERS, opaque.opaque_secrets),
}
_SHORTEST = 7  # characters of a value that spreads


class Secret(NamedTuple):
    value: str  # the exact text that was removed
    kind: str  # a label that is safe to show, such as `DB_PASSWORD` or `private key`
    spreads: bool  # every other copy of the value, in any text, should be removed too


def find_and_redact(
    text: str, *, by_person: bool = True, keep_lines: bool = False, names_only: bool = False
) -> tuple[str, list[Secret]]:
    """Replace private text and secrets with MARK, and list the secrets. Applying it again changes nothing.

    Pass `by_person=False` for what a tool or an agent wrote: there an unclosed <private> hides the rest only if it
    opens a line. `keep_lines` leaves the newlines of what is removed, so that line numbers stay true. `names_only`
    is for a text that shows a file of secrets: it removes every value, whatever its name.
    """
    secrets: dict[str, Secret] = {}
    # Removing a secret that holds a quote can change how the rest of its line reads, so look again.
    for _ in range(8):
        if (
            "<" in text
            and compiled("<(?i:private)").search(text)
            and (spans := _private(text, by_person))
        ):
            text = _replace(text, spans, keep_lines)
            continue
        found = _triggered(text) + (listed_values(text, 0, len(text)) if names_only else [])
        if not found:
            break
        _note(secrets, text, found)
        text = _replace(text, [(place.start, place.end) for place in found], keep_lines)
        text = _replace(
            text, _copies(text, {value for value in secrets if secrets[value].spreads}), keep_lines
        )
    return text, list(secrets.values())


def redact(text: str, *, by_person: bool = True, keep_lines: bool = False) -> str:
    return find_and_redact(text, by_person=by_person, keep_lines=keep_lines)[0]


def has_unclosed_private(text: str) -> bool:
    """Whether a <private> in a person's text is never closed, and so hides all that follows."""
    return private_spans(text, by_person=True)[1] is not None


def _private(text: str, by_person: bool) -> list[Span]:
    pairs, unclosed = private_spans(text, by_person)
    return pairs if unclosed is None else [*pairs, (unclosed, len(text))]


def _triggered(text: str) -> list[Found]:
    folded = text.encode("ascii", "replace").translate(
        _FOLDED
    )  # as long as the text, so positions carry over
    found = prompted_values(text) if "$" in text else []
    for pattern, finder in _triggers():
        trigger = pattern.search(folded)
        while trigger:
            start, end = trigger.span()
            if here := finder(text, start, end):
                found += here
                end = max(end, here[-1].end)
            trigger = pattern.search(folded, end)
    return found


@cache
def _triggers() -> list[tuple[re.Pattern[bytes], _Finder]]:
    return [
        (re.compile(pattern.encode(), re.VERBOSE), finder) for pattern, finder in _TRIGGERS.items()
    ]


def _note(secrets: dict[str, Secret], text: str, found: list[Found]) -> None:
    """List each value once, under the first kind that makes it spread."""
    covered = 0
    for start, end, kind, may_spread, must_spread in sorted(found, key=lambda place: place.start):
        value = text[start:end]
        is_unsafe = (
            value in kind or start < covered
        )  # inside another secret, the name may be a part of that
        covered = max(covered, end)
        if kind and MARK not in value and not (value in secrets and secrets[value].spreads):
            spreads = must_spread or (may_spread and is_distinctive(value))
            if spreads or value not in secrets:
                secrets[value] = Secret(value, "secret" if is_unsafe else kind, spreads)


def _copies(text: str, values: set[str]) -> Iterator[Span]:
    if len(values) < 100 and not any(value in text for value in values):
        return
    lengths: dict[
        str, set[int]
    ] = {}  # by the first characters, so that many values cost no more than one
    for value in values:
        lengths.setdefault(value[:_SHORTEST], set()).add(len(value))
    for at in range(len(text)):
        for length in lengths.get(text[at : at + _SHORTEST], ()):
            if text[at : at + length] in values:
                yield at, at + length


def _replace(text: str, spans: Iterable[Span], keep_lines: bool) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += text[done:start], MARK
        if keep_lines:
            pieces.append("\n" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join([*pieces, text[done:]])
