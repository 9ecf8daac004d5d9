"""Replacing private text and secrets with a mark."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from klodmem._text.normal import encodable, normalize, without_escapes
from klodmem._text.private import has_unclosed_private, private_spans
from klodmem._text.secrets.context import (
    EXPECTED,
    MATCHES,
    context_of_call,
    context_of_question,
    pasted_outputs,
    secrets_in_context,
)
from klodmem._text.secrets.labelled import labelled_secrets
from klodmem._text.secrets.looks import is_random
from klodmem._text.secrets.scan import REDACTED, Found, fold
from klodmem._text.secrets.unlabelled import PREFIXES, Expectation, unlabelled_secrets

__all__ = [
    "REDACTED",
    "VERSION",
    "Secret",
    "context_of_call",
    "context_of_question",
    "has_unclosed_private",
    "is_random",
    "redact",
]

VERSION = 4  # raise it whenever redaction improves, so that stored text is redacted again

_MOST_PASSES = 8
# A longer answer to a request for a secret is about other things too, and may quote hashes.
_LONGEST_ANSWER = 400


class Secret(NamedTuple):
    """A value that was removed from a text."""

    value: str  # the text that was removed, normalized
    kind: str  # a label that is safe to show, such as `DB_PASSWORD` or `private key`
    spreads: bool  # other copies of the value, in any text, are to be hidden
    is_random: bool  # surely no word or name, and too long and random to guess from a hash


class _Options(NamedTuple):
    """The keyword arguments of `redact`."""

    by_person: bool
    keep_lines: bool
    context: int
    is_allowed: Callable[[str], bool]


def _allow_nothing(value: str) -> bool:
    return False


def redact(
    text: str,
    *,
    by_person: bool = True,
    keep_lines: bool = False,
    context: int = 0,
    is_allowed: Callable[[str], bool] = _allow_nothing,
) -> tuple[str, list[Secret]]:
    """Replace private text and secrets with REDACTED. Return the new text, and the secrets.

    All else stays as it was written, and redacting the result again changes nothing. A secret is
    removed only where it is recognised; its other copies are left to the caller.

    Pass `by_person=False` for what a tool or an agent wrote: there an unclosed <private> hides the
    rest only if it opens a line. `keep_lines` leaves the newlines of what is removed, so that line
    numbers stay true. `context` comes from `context_of_call` or `context_of_question`. A value for
    which `is_allowed` is true stays, and is not listed.
    """
    options = _Options(by_person, keep_lines, context, is_allowed)
    text = encodable(text)
    plain = without_escapes(text)
    redacted, secrets = _remove_all(plain, options)
    if plain == text:
        return redacted, secrets
    if redacted == plain:
        return text, secrets
    # Colour codes can split a secret, or hide its name. Keep them only if they change nothing.
    coloured, _ = _remove_all(text, options)
    hides_as_much = without_escapes(coloured) == redacted
    if hides_as_much and not any(secret.value in coloured for secret in secrets):
        return coloured, secrets
    return redacted, secrets


def _remove_all(text: str, options: _Options) -> tuple[str, list[Secret]]:
    """Remove private text and secrets until none are left."""
    secrets: dict[str, Secret] = {}
    # Removing a secret that holds a quote can change how the rest of its line reads.
    for _ in range(_MOST_PASSES):
        # Private text goes first, so that the secrets in it are not listed.
        found = private_spans(text, options.by_person) or _find_secrets(text, options)
        if not found:
            break
        _list_secrets(secrets, text, found)
        text = _replace(text, found, options.keep_lines)
    return text, list(secrets.values())


def _find_secrets(text: str, options: _Options) -> list[Found]:
    """Return the spans of all secrets in a text. They may overlap."""
    context = options.context
    if options.by_person:
        context |= MATCHES  # people paste the output of a search without its command
    folded = fold(text)
    found = labelled_secrets(text, folded)
    found += unlabelled_secrets(text, folded, _expectation(text, options.by_person, context))
    if context:
        found += secrets_in_context(text, context)
    if "$" in text:
        found += _secrets_in_pasted_terminal(text)
    return _without_allowed(text, found, options.is_allowed) if found else []


def _secrets_in_pasted_terminal(text: str) -> list[Found]:
    """Find the secrets in each output that follows a prompt and a command, as in `$ cat .env`."""
    found = []
    for start, end, context in pasted_outputs(text):
        output = text[start:end]
        expectation = _expectation(output, by_person=False, context=context)
        spans = secrets_in_context(output, context)
        spans += unlabelled_secrets(output, fold(output), expectation)
        for span in spans:
            found.append(span._replace(start=start + span.start, end=start + span.end))
    return found


def _expectation(text: str, by_person: bool, context: int) -> Expectation:
    """Work out where in a text its context expects a secret."""
    if not context & EXPECTED:
        return Expectation.NOWHERE
    if by_person and len(text) <= _LONGEST_ANSWER:
        return Expectation.ANYWHERE
    return Expectation.AS_VALUES


def _without_allowed(
    text: str, found: list[Found], is_allowed: Callable[[str], bool]
) -> list[Found]:
    """Leave out the values that the user has allowed, and whatever was found inside them."""
    kept = []
    allowed_until = 0
    for span in _in_order(found):
        if span.end <= allowed_until:
            continue
        if is_allowed(normalize(text[span.start : span.end])):
            allowed_until = span.end
        else:
            kept.append(span)
    return kept


def _in_order(found: Iterable[Found]) -> list[Found]:
    """Sort spans by their start, with the longest first."""
    return sorted(found, key=lambda span: (span.start, -span.end))


def _list_secrets(secrets: dict[str, Secret], text: str, found: list[Found]) -> None:
    """Add the values that were found to `secrets`, each once."""
    covered_until = 0
    for span in _in_order(found):
        value = normalize(text[span.start : span.end])
        kind = span.kind
        # Kinds are shown, and a name that lies inside another secret is a part of that secret.
        if value in kind or (span.start < covered_until and kind not in PREFIXES):
            kind = "secret"
        covered_until = max(covered_until, span.end)
        if not span.kind or REDACTED in value:
            continue
        earlier = secrets.get(value)
        if earlier and kind not in PREFIXES:
            kind = earlier.kind
        spreads = span.spreads or bool(earlier and earlier.spreads)
        secrets[value] = Secret(value, kind, spreads, is_random(value))


def _replace(text: str, found: list[Found], keep_lines: bool) -> str:
    """Replace each span with REDACTED. Spans that overlap get one mark."""
    pieces = []
    position = 0
    for span in _in_order(found):
        if span.start >= position:
            pieces.append(text[position : span.start])
            pieces.append(REDACTED)
        if keep_lines:
            newlines = text.count("\n", max(span.start, position), span.end)
            pieces.append("\n" * newlines)
        position = max(position, span.end)
    pieces.append(text[position:])
    return "".join(pieces)
