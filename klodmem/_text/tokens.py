"""Turning text into the words that FTS5 is given.

FTS5 only splits at ASCII punctuation, and stems. Case, accents, scripts without spaces, the parts
of identifiers and names made of symbols are handled here, the same way for texts and for queries.
A row is removed from FTS5 by handing it the same words again, so any change to what `searchable`
returns needs a new schema version.

A build sends every message through `searchable`. That is why it works on bytes, with `translate`
and `find`, which are several times faster than patterns. The patterns that a query seldom needs are
left as text, so that a command does not have to compile them.
"""

import json
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from klodmem._text.clean import normalize

# Scripts in which spaces do not mark the words, so that each character is indexed as a word.
_UNSPACED = (
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x3007),  # signs that stand for Han characters
    (0x3040, 0x31FF),  # kana, bopomofo, jamo
    (0x3400, 0x9FFF),  # Han
    (0xAC00, 0xD7AF),  # Hangul: it has spaces, but particles are glued to its words
    (0xF900, 0xFAFF),  # more Han
    (0x20000, 0x323AF),  # rare Han
)
# Letters that Unicode does not take apart, and marks that only shape a word.
_PLAIN_LETTERS = {
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ı": "i",
    "æ": "ae",
    "œ": "oe",
    "\u00ad": "",  # soft hyphen
    "\u0640": "",  # Arabic tatweel
}
# Accents, and the vowel points of Hebrew and Arabic.
_OPTIONAL_MARKS = "[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]"

# A run of anything but ASCII punctuation, spaces and control characters, as FTS5 sees a word.
_WORD = re.compile(r"[^\x00-/:-@\[-`{-\x7f]+")
_IDENTIFIER_PART = re.compile(
    r"[A-Z]+(?![a-z]{2})(?:s(?![a-z]))?(?![a-z])"  # an acronym, or its plural: URLs
    r"|[A-Z]+(?=[A-Z][a-z])"  # an acronym before a word: the HTTP of HTTPHeader
    r"|[A-Z]?[a-z]+"
    r"|[0-9]+"
)
# In a shape (see `SHAPES`): from a capital that starts a new part, to the identifier's end.
_CAMEL_CASE = rb"A(?:(?<=[a0]A)|(?<=AA)aa)[aA0]*"
_LONGEST_IDENTIFIER = 80
# A word behind the JSON escape of a line break or a tab.
_ESCAPED_WORD = r"\\[nrt](\w+)"
# A word of which JSON has escaped some letters.
_ESCAPED_LETTERS = r"(?<!\w)\w*+(?:\\u[0-9a-fA-F]{4}\w*+)+"

_OPERATOR_SIGNS = "+-*/<>=!&|?:^%~@$#."
# Operators are indexed only in texts of so many characters. A file's content has all there are.
_OPERATORS_UP_TO = 2500
# Runs of those signs that are no operator.
_PUNCTUATION = (
    r"[-#*=~/]+"  # rules, headings and comment marks
    r"|[.:!?*]+(?<!\?\?)(?<!\?\.)(?<!::)(?<!\?:)(?<!!!)"  # a sentence's end, but not ?? ?. :: ?: !!
    r"|://|:///|\.{1,2}/|~/\.?"  # in a URL or a path
    r"|</|/>"  # in a tag
)
# A name such as C++, Notepad++ or F#.
_SYMBOL_NAME = re.compile(rb"(?<![A-Za-z0-9])([A-Za-z]{1,12}\+\+|[A-Za-z]#)(?![A-Za-z+#])")
_LONGEST_SYMBOL_NAME = 12  # letters

LETTERS = "abcdefghijklmnopqrstuvwxyz"
_ASCII = bytes(range(128))
# Bytes are searched several times faster for a number than for other bytes.
_SPACE, _PLUS, _HASH = b" +#"


def _translation(replacements: dict[str, str]) -> bytes:
    """Return a table for `bytes.translate` that turns every character not given into a space."""
    table = bytearray(b" " * 256)
    for character, replacement in replacements.items():
        table[ord(character)] = ord(replacement)
    return bytes(table)


# Gives the shape of a text: `a` for a small letter, `A` for a capital and `0` for a digit.
SHAPES = _translation(
    dict.fromkeys(LETTERS, "a")
    | dict.fromkeys(LETTERS.upper(), "A")
    | dict.fromkeys("0123456789", "0")
)
_ONLY_OPERATORS = _translation({sign: sign for sign in _OPERATOR_SIGNS})
_ONLY_ASCII = _ASCII + b" " * 128


class CharacterMap(dict[int, str]):
    """A table for `str.translate` that fills itself by a rule, as characters are met."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        self[code] = self._rule(chr(code))
        return self[code]


def is_unspaced(character: str) -> bool:
    """Tell whether a character is of a script that puts no spaces between words."""
    code = ord(character)
    if code < _UNSPACED[0][0]:
        return False
    return any(low <= code <= high for low, high in _UNSPACED)


@lru_cache(maxsize=8192)
def fold(character: str) -> str:
    """Return a non-ASCII character without case or accent, or a space if it is not of a word."""
    if character.isascii():
        return character
    if character in _PLAIN_LETTERS:
        return _PLAIN_LETTERS[character]
    is_letter_digit_or_mark = unicodedata.category(character)[0] in "LNM"
    is_variation_selector = "\ufe00" <= character <= "\ufe0f"
    if is_variation_selector or not is_letter_digit_or_mark:
        return " "
    if is_unspaced(character):
        return character
    taken_apart = unicodedata.normalize("NFKD", character).casefold()
    bare = re.sub(_OPTIONAL_MARKS, "", taken_apart)
    return _PLAIN_LETTERS.get(bare, unicodedata.normalize("NFC", bare))


def _fold_and_space(character: str) -> str:
    """Fold a character, and set it apart as a word if its script has no spaces."""
    pieces = [f" {folded} " if is_unspaced(folded) else folded for folded in fold(character)]
    return "".join(pieces)


_FOLDED_AND_SPACED = CharacterMap(_fold_and_space)


def only_ascii_words(data: bytes) -> bool:
    """Tell whether all that is not ASCII in this UTF-8 is arrows, dashes, emoji and the like."""
    others = set(data.translate(None, _ASCII).decode())
    return all(fold(character) == " " for character in others)


def searchable(text: str) -> bytes:
    """Return what FTS5 indexes for a text: its words, its identifiers' parts and its symbols."""
    text = normalize(text)
    if "\\" in text:
        text = f"{text} {_words_behind_escapes(text)}"
    data = _folded_bytes(text)
    pieces = [data, b" "]
    pieces += map(_indexed_parts, _camel_case_words(data))
    if len(text) <= _OPERATORS_UP_TO:
        signs = set(data.translate(_ONLY_OPERATORS).split())
        pieces += map(symbol_word, sorted(signs))
    if _PLUS in data or _HASH in data:
        pieces += map(symbol_word, symbol_names(data))
    return b"".join(pieces)


def _folded_bytes(text: str) -> bytes:
    """Return a text as UTF-8 with every character folded. The two usual cases take a shortcut."""
    data = text.encode()
    if text.isascii():
        return data
    if only_ascii_words(data):
        return data.translate(_ONLY_ASCII)
    return text.translate(_FOLDED_AND_SPACED).encode()


def _camel_case_words(data: bytes) -> list[bytes]:
    """Return the distinct identifiers such as `parseHeader` in a text."""
    shape = data.translate(SHAPES)
    ends = map(re.Match.end, re.finditer(_CAMEL_CASE, shape))
    found = {data[shape.rfind(_SPACE, 0, end) + 1 : end] for end in ends}
    return sorted(found)


def _words_behind_escapes(text: str) -> str:
    """Return the words that JSON's escapes hide in a text.

    In JSON, `\\n` is glued to the next word and `\\u8ba2` is no word at all. In a Windows path the
    same characters are text, so these words are indexed beside the text, not in place of it.
    """
    found = re.findall(_ESCAPED_WORD, text)
    if "\\u" in text:
        for escaped in re.findall(_ESCAPED_LETTERS, text):
            found.append(normalize(json.loads(f'"{escaped}"')))
    return " ".join(dict.fromkeys(found))


def words(text: str) -> list[str]:
    """Return the words of a text as FTS5 will see them, before stemming and with ASCII case."""
    return _WORD.findall(text.translate(_FOLDED_AND_SPACED))


def shared_prefix(one: str, other: str) -> str:
    """Return the longest text that two words both start with."""
    for position, (mine, theirs) in enumerate(zip(one, other, strict=False)):
        if mine != theirs:
            return one[:position]
    return one[: len(other)]


def parts(identifier: str) -> list[str]:
    """Split an identifier: `parseHTTPHeader2` gives parse, HTTP, Header and 2."""
    if not identifier.isascii():
        return [identifier]
    return _IDENTIFIER_PART.findall(identifier)


@lru_cache(maxsize=30_000)
def _indexed_parts(identifier: bytes) -> bytes:
    """Return an identifier's parts, each followed by a space."""
    if len(identifier) > _LONGEST_IDENTIFIER:
        return b""
    pieces = parts(identifier.decode())
    # Many parts of one or two characters are base64 or a random id, not words.
    if len(pieces) > 3 and len(identifier) / len(pieces) < 2.5:
        return b""
    return "".join(f"{piece} " for piece in pieces).encode()


def symbol_names(data: bytes) -> list[bytes]:
    """Return the distinct names such as C++ and F# in a text, in lower case."""
    names = set()
    for sign in (b"++", b"#"):
        at = data.find(sign)
        while at >= 0:
            if data[at - 1 : at].isalpha():
                # The pattern looks at one character beyond the longest sign.
                name = _SYMBOL_NAME.search(data, max(at - _LONGEST_SYMBOL_NAME, 0), at + 3)
                if name:
                    names.add(name[1].lower())
            at = data.find(sign, at + 2)
    return sorted(names)


@lru_cache(maxsize=4096)
def symbol_word(symbols: bytes) -> bytes:
    """Return the made-up word under which `??=` or `c++` is indexed, and a space.

    Mere punctuation has no such word, and gives nothing.
    """
    is_name = symbols[:1].isalpha()
    is_operator = 2 <= len(symbols) <= 4 and not re.fullmatch(_PUNCTUATION, symbols.decode())
    if not (is_name or is_operator):
        return b""
    # No real word starts with 0z, and the final digit keeps the stemmer from cutting it.
    return b"0z" + symbols.lower().hex().encode() + b"0 "


def operators(text: str) -> list[bytes]:
    """Return the runs of signs in a text that may be operators."""
    return text.encode().translate(_ONLY_OPERATORS).split()
