"""The normal form of text, in which it is searched and compared."""

import re
import unicodedata

from klodmem._text.cut import passages

# The lengths are bounded, so that a sequence that never ends cannot swallow the text after it.
_TERMINAL_ESCAPE = r"""(?x) \x1b (?:
      \[ [0-?]{0,64} [ -/]{0,8} [@-~]                 # a colour or a cursor movement
    | \] [^\x07\x1b\n]{0,2000} (?: \x07 | \x1b\\ )    # a link or a window title
    | [()] [0-B]                                      # a choice of character set
)?"""
_HALF_WIDTH_KANA = "[\uff61-\uff9f]+"


def normalize(text: str) -> str:
    """Remove terminal escapes, NULs and lone surrogates, and compose accents."""
    text = without_escapes(text).replace("\0", " ")
    if text.isascii():
        return text
    try:
        encoded = text.encode()
    except UnicodeEncodeError:
        text = encodable(text)
        encoded = text.encode()
    # Half-width kana start with this byte, which is much faster to find than they are.
    if b"\xef" in encoded:
        text = re.sub(_HALF_WIDTH_KANA, _to_full_width, text)
    if unicodedata.is_normalized("NFC", text):
        return text
    # Ordering a run of combining marks takes quadratic time, so work piece by piece.
    pieces = [unicodedata.normalize("NFC", piece) for piece in passages(text)]
    return "".join(pieces)


def _to_full_width(kana: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", kana[0])


def without_escapes(text: str) -> str:
    """Remove colour codes and other terminal escape sequences."""
    if "\x1b" not in text:
        return text
    return re.sub(_TERMINAL_ESCAPE, "", text)


def encodable(text: str) -> str:
    """Replace lone surrogates and NULs, which JSON can hold and SQLite cannot."""
    text = text.replace("\0", " ")
    if text.isascii():
        return text
    try:
        text.encode("utf-16")  # of the encodings that refuse surrogates, this is the fastest
    except UnicodeEncodeError:
        return text.encode("utf-8", "replace").decode()
    return text
