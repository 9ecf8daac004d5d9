"""Making text safe to show."""

import re
from functools import lru_cache

from klodmem._text.normal import encodable, normalize, without_escapes
from klodmem._text.redact import redact

__all__ = ["clean", "encodable", "label", "normalize", "one_line", "squeeze", "visible"]

# Control characters other than tab and newline, line separators, and overrides of direction.
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"
# Tag characters, and runs of variation selectors or zero-width marks, can spell text that a model
# reads and a person cannot see. One or two marks in a row are a normal part of an emoji.
_INVISIBLE = "[\U000e0000-\U000e0fff]+|[\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff]{3,}"
_LABEL_WIDTH = 200


def clean(text: str, *, by_person: bool = True) -> str:
    """Normalize and redact a title, a query or other text that is not a message."""
    redacted, _ = redact(normalize(text), by_person=by_person)
    return redacted


def squeeze(text: str) -> str:
    """Fold case and white space, so that texts can be compared without them."""
    return " ".join(text.casefold().split())


def visible(text: str) -> str:
    """Remove terminal escapes, invisible text, and control characters but tab and newline."""
    text = without_escapes(text)
    if not text.isascii():
        text = encodable(re.sub(_INVISIBLE, "", text))
    text = text.replace("\r\n", "\n")
    # Most text has no control characters, and this test is faster than compiling the pattern.
    if text.replace("\n", "").replace("\t", "").isprintable():
        return text
    return re.sub(_CONTROL, " ", text)


def one_line(text: str, width: int) -> str:
    """Return the text as one line of at most `width` characters, ending in "…" if it was cut."""
    # Only the start of a long text is needed. The factor leaves room for spaces and escapes.
    start = text[: width * 20]
    line = " ".join(visible(start).split())
    if len(line) <= width:
        return line
    return line[: width - 1].rstrip() + "…"


@lru_cache(maxsize=256)
def label(text: str) -> str:
    """Return a title, a branch or a tool's name as one short, redacted line."""
    return one_line(clean(text), _LABEL_WIDTH)
