"""Making text safe to store and to show."""

import re
import unicodedata

from klodmem._text.cut import passages
from klodmem._text.redact import MARK, has_unclosed_private, redact

UNCLOSED_PRIVATE = "text after a <private> that is never closed"

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,8}[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][0-B])?")
_HALF_WIDTH_KANA = re.compile("[\uff61-\uff9f]+")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def normalize(text: str) -> str:
    """Drop terminal escapes and lone surrogates, and compose accents."""
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if "\0" in text:
        text = text.replace("\0", " ")
    if text.isascii():
        return text
    try:
        may_hold_kana = b"\xef" in text.encode()
    except UnicodeEncodeError:
        text, may_hold_kana = text.encode("utf-8", "replace").decode(), True
    if may_hold_kana:
        text = _HALF_WIDTH_KANA.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    if unicodedata.is_normalized("NFC", text):
        return text
    # In pieces, since ordering a run of combining marks takes quadratic time.
    return "".join(unicodedata.normalize("NFC", piece) for piece in passages(text))


def clean(text: str, *, by_person: bool = True) -> str:
    """The one gate between a source file and anything that is stored or shown."""
    return redact(normalize(text), by_person=by_person)


def hides_the_rest(text: str, cleaned: str) -> bool:
    """Whether a person's text lost its end to a <private> with no closing tag."""
    return cleaned.rstrip().endswith(MARK) and has_unclosed_private(normalize(text))


def visible(text: str) -> str:
    """Text with no control characters but tabs and newlines."""
    return _CONTROL.sub(" ", text.replace("\r\n", "\n")).encode("utf-8", "replace").decode()


def one_line(text: str, width: int) -> str:
    line = " ".join(visible(text[: width * 20]).split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"
