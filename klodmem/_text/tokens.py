"""Turning text into the words that FTS5 is given.

FTS5 only splits at ASCII punctuation and stems. Case, accents, scripts without spaces, the parts of
identifiers and names made of symbols are handled here, the same way for documents and for queries.
A row is removed from FTS5 by handing it the same words again, so any change to what this module
returns needs a new schema version.
"""

import json
import re
import string
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from klodmem._text.clean import normalize

_UNSPACED = (
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x3007),
    (0x3040, 0x31FF),  # kana, bopomofo, jamo
    (0x3400, 0x9FFF),  # Han
    (0xAC00, 0xD7AF),  # Hangul: it has spaces, but particles are glued to its words
    (0xF900, 0xFAFF),
    (0x20000, 0x323AF),
)
_PLAIN_LETTERS = {
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ı": "i",
    "æ": "ae",
    "œ": "oe",
    "\u00ad": "",
    "\u0640": "",
}
_OPTIONAL_MARKS = re.compile(
    "[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]"
)  # accents, and vowel points

_ASCII = bytes(range(128))
_SPACE, _PLUS, _HASH = b" +#"  # as numbers, for which bytes are searched several times faster
_OPERATORS = "+-*/<>=!&|?:^%~@$#."
_OPERATORS_UP_TO = (
    2500  # characters; only file dumps are longer, and each has every operator there is
)
_MARKUP = re.compile(
    r"[-#*=~/]+|[.:!?*]+(?<!\?\?)(?<!\?\.)(?<!::)(?<!\?:)(?<!!!)|://|:///|\.{1,2}/|</|/>|~/\.?"
)
_SYMBOL_NAME = re.compile(rb"(?<![A-Za-z0-9])([A-Za-z]{1,12}\+\+|[A-Za-z]#)(?![A-Za-z+#])")
_HUMP = re.compile(rb"A(?:(?<=[a0]A)|(?<=AA)aa)[aA0]*")
_PART = re.compile(
    r"[A-Z]+(?![a-z]{2})(?:s(?![a-z]))?(?![a-z])|[A-Z]+(?=[A-Z][a-z])|[A-Z]?[a-z]+|[0-9]+"
)
_ESCAPED_WORD = re.compile(r"\\[nrt](\w+)")
_ESCAPED_LETTERS = re.compile(r"(?<!\w)\w*+(?:\\u[0-9a-fA-F]{4}\w*+)+")
_WORD = re.compile(r"[^\x00-/:-@\[-`{-\x7f]+")


def _table(*classes: tuple[str, str]) -> bytes:
    table = bytearray(b" " * 256)
    for members, replacement in classes:
        for member in members:
            table[ord(member)] = ord(replacement or member)
    return bytes(table)


SHAPES = _table((string.ascii_lowercase, "a"), (string.ascii_uppercase, "A"), (string.digits, "0"))
_ONLY_OPERATORS = _table((_OPERATORS, ""))
_HIGH_TO_SPACE = _ASCII + b" " * 128


class CharacterMap(dict[int, str]):
    """A table for `str.translate` that fills itself as characters are met."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        self[code] = result = self._rule(chr(code))
        return result


def is_unspaced(character: str) -> bool:
    code = ord(character)
    return code >= 0x0E00 and any(low <= code <= high for low, high in _UNSPACED)


@lru_cache(maxsize=8192)
def fold(character: str) -> str:
    """A non-ASCII character without case or accent; a space if it is no part of a word."""
    if character.isascii():
        return character
    if character in _PLAIN_LETTERS:
        return _PLAIN_LETTERS[character]
    if unicodedata.category(character)[0] not in "LNM" or "\ufe00" <= character <= "\ufe0f":
        return " "
    if is_unspaced(character):
        return character
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", character).casefold())
    return _PLAIN_LETTERS.get(bare, unicodedata.normalize("NFC", bare))


_SPACED = CharacterMap(lambda c: "".join(f" {f} " if is_unspaced(f) else f for f in fold(c)))


def only_ascii_words(data: bytes) -> bool:
    """Whether all that is not ASCII in this UTF-8 is arrows, dashes, emoji and the like."""
    return all(fold(character) == " " for character in set(data.translate(None, _ASCII).decode()))


def searchable(text: str) -> bytes:
    """What FTS5 indexes for a text: its words, then the parts of its identifiers, then its symbols."""
    text = normalize(text)
    if "\\" in text:
        text = f"{text} {_behind_escapes(text)}"
    data = text.encode()
    if not text.isascii():
        data = (
            data.translate(_HIGH_TO_SPACE)
            if only_ascii_words(data)
            else text.translate(_SPACED).encode()
        )
    pieces = [data, b" ", *map(_parts_of, _humped(data))]
    if len(text) <= _OPERATORS_UP_TO:
        pieces += map(symbol_word, sorted(set(data.translate(_ONLY_OPERATORS).split())))
    if _PLUS in data or _HASH in data:
        pieces += map(_spelled, symbol_names(data))
    return b"".join(pieces)


def _humped(data: bytes) -> list[bytes]:
    """The identifiers such as `parseHeader`."""
    shape = data.translate(SHAPES)
    found = set()
    for hump in _HUMP.finditer(shape):
        end = hump.end()
        found.add(data[shape.rfind(_SPACE, 0, end) + 1 : end])
    return sorted(found)


def _behind_escapes(text: str) -> str:
    """In JSON, `\\n` is glued to the next word and `\\u8ba2` is no word at all. In a Windows path they are text."""
    words = _ESCAPED_WORD.findall(text)
    if "\\u" in text:
        words += (normalize(json.loads(f'"{run}"')) for run in _ESCAPED_LETTERS.findall(text))
    return " ".join(dict.fromkeys(words))


def words(text: str) -> list[str]:
    """The words of a query as FTS5 will see them, before stemming and with ASCII case kept."""
    return _WORD.findall(text.translate(_SPACED))


def parts(identifier: str) -> list[str]:
    """`parseHTTPHeader2` gives parse, HTTP, Header and 2."""
    return _PART.findall(identifier) if identifier.isascii() else [identifier]


@lru_cache(maxsize=30_000)
def _parts_of(identifier: bytes) -> bytes:
    pieces = parts(identifier.decode()) if len(identifier) <= 80 else []
    if len(pieces) > 3 and len(identifier) < 2.5 * len(pieces):
        return b""  # base64 or a random id, not words
    return " ".join([*pieces, ""]).encode()


def symbol_names(data: bytes) -> list[bytes]:
    """The names like C++ and F# in a text."""
    names = set()
    for sign in (b"++", b"#"):
        at = data.find(sign)
        while at >= 0:
            if data[at - 1 : at].isalpha() and (
                m := _SYMBOL_NAME.search(data, max(at - 12, 0), at + 3)
            ):
                names.add(m[1].lower())
            at = data.find(sign, at + 2)
    return sorted(names)


@lru_cache(maxsize=4096)
def symbol_word(symbols: bytes) -> bytes:
    """The made-up word, with a trailing space, that stands for `??=` or `c++`; empty for mere punctuation."""
    if symbols[:1].isalpha():
        return _spelled(symbols)
    return (
        _spelled(symbols)
        if 2 <= len(symbols) <= 4 and not _MARKUP.fullmatch(symbols.decode())
        else b""
    )


def _spelled(symbols: bytes) -> bytes:
    return b"0z" + symbols.lower().hex().encode() + b"0 "


def operators(text: str) -> list[bytes]:
    return text.encode().translate(_ONLY_OPERATORS).split()
