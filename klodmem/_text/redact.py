"""Replacing private text and secrets.

Every byte of every transcript passes through here, so each pattern that runs over a whole text starts with one
literal: the engine finds those many times faster than a choice of words. That is why some patterns start in the
middle of a word and look behind for the rest. Slower patterns are tried only at the places found, and look only
a bounded distance, which also keeps the time linear on hostile input.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache
from string import ascii_lowercase, ascii_uppercase, digits
from typing import NamedTuple

from klodmem._text import names, opaque, places
from klodmem._text.looks import Look, compiled, is_distinctive, look_of
from klodmem._text.normal import encodable, normalize
from klodmem._text.private import private_spans
from klodmem._text.secret_files import is_secret_file, listed_values, prompted_values, shows_secrets
from klodmem._text.values import MARK, Found, Span

__all__ = [
    "MARK",
    "Secret",
    "context_of_call",
    "context_of_question",
    "has_unclosed_private",
    "is_random",
    "redact",
]

VERSION = 3  # raise it whenever redaction improves, so that stored text is redacted again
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
_SHOWS_SECRETS = 1
_ASKS_FOR_SECRET = 2


class Secret(NamedTuple):
    """A value that was removed from a text."""

    value: str  # the exact text that was removed
    kind: str  # a label that is safe to show, such as `DB_PASSWORD` or `private key`
    spreads: bool  # other copies of the value, in any text, are to be hidden
    is_random: bool  # surely no word or name, and too long and random to guess from a hash


def is_random(value: str) -> bool:
    """Tell whether a value is surely no word or name, and cannot be guessed from its hash."""
    return len(value) >= 16 and look_of(value) in (Look.GENERATED, Look.HASH)


def _never(value: str) -> bool:
    return False


def redact(
    text: str,
    *,
    by_person: bool = True,
    keep_lines: bool = False,
    context: int = 0,
    is_allowed: Callable[[str], bool] = _never,
) -> tuple[str, list[Secret]]:
    """Return the text with private text and secrets replaced by MARK, and the secrets."""
    tidy = normalize(text)
    redacted, secrets = _redact(tidy, by_person, keep_lines, context, is_allowed)
    if tidy == text:
        return redacted, secrets
    as_written = encodable(text)
    if redacted == tidy:
        return as_written, secrets
    as_written, _ = _redact(as_written, by_person, keep_lines, context, is_allowed)
    is_as_safe = normalize(as_written) == redacted and not any(
        secret.value in as_written for secret in secrets
    )
    return (as_written if is_as_safe else redacted), secrets


def context_of_call(tool: str, command: str, file: str, text: str) -> int:
    """Return the context for a tool call's own text and for its result."""
    is_secret = shows_secrets(command) if command else is_secret_file(file)
    return _SHOWS_SECRETS if is_secret else 0


def context_of_question(text: str) -> int:
    """Return the context for the user's message that follows this text of the agent."""
    asks = compiled("(?i) key | token | password | secret").search(text[-300:])
    return _ASKS_FOR_SECRET if asks else 0


def _redact(
    text: str, by_person: bool, keep_lines: bool, context: int, is_allowed: Callable[[str], bool]
) -> tuple[str, list[Secret]]:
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
        found = _triggered(text)
        if context & _SHOWS_SECRETS:
            found += listed_values(text, 0, len(text))
        found = [place for place in found if not is_allowed(text[place.start : place.end])]
        if not found:
            break
        _note(secrets, text, found)
        text = _replace(text, [(place.start, place.end) for place in found], keep_lines)
    return text, list(secrets.values())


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
                secrets[value] = Secret(
                    value, "secret" if is_unsafe else kind, spreads, is_random(value)
                )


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
