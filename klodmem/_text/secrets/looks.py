"""What a value looks like by itself: a placeholder, words, a password or random characters."""

from enum import StrEnum
from functools import cache

from klodmem._text.secrets.scan import REACH, any_of, verbose_pattern


class Look(StrEnum):
    """The sorts of value that may be a secret."""

    GENERATED = "generated"  # 16 or more random characters
    HASH = "hash"  # hexadecimal, a UUID, or random but short
    CHOSEN = "chosen"  # words and a number, as people choose passwords: Summer2024!
    NUMBERED = "numbered"  # the same in lower case, as hosts and users are named too: summer2024
    MIXED = "mixed"  # any other mix of words and digits


_PLACEHOLDER = any_of(
    r"\$\{[\w{].*",  # ${NAME}
    r"\$\([a-z]{2}.*",  # $(command)
    r"\$ (?:env:)? (?: [A-Z_]+\d? | [a-z_]+\d? | \d )",  # $NAME
    r"%\w+%",  # %NAME%
    r"\{\{.*",  # {{ name }}
    r"""[\#%]? \{ [\w.!\[\]'"()]* (?::[\w\#?<>.]{0,6})? \}""",  # {name}, {name:#?}
    r"% (?:\(\w+\))? [a-z]",  # %s, %(name)s
    r"< [A-Za-z][\w .|/-]* (?:>|\Z)",  # <your key>
    r"< [/|｜] [^\s<>]+ >",  # a language model's special token: </s>, <|end|>
    r"\[ [A-Za-z ]+ \]",  # [hidden]
    r"[\w-]{0,12}? (?: \*{3,} | [xX]{3,} | •+ | \.{3} | … )",  # left out: sk-...
    r"0x [0-9a-fA-F]{1,8}",  # a numeric constant
    r"(?: https?:// | arn: ) .*",  # an address
    r"""[(\[{]+ ["'] \w+ ["'] .*""",  # a list or a mapping
    r"(?: ~ | \.{0,2} ) / (?: Users | [a-z_.-]+ ) (?:/[\w.@-]*)*",  # a path
    r"(?:\\K|\()* (?: \\+[Ssdw] | \. | \[ (?:\^.{1,9} | .*a-[fz].*) \] ) [*+{] .*",  # a regex
    r"(?i: str | string | int | bool | boolean | bytes | number | object | unknown | any )",
    r"(?i: none | null | nil | undefined | true | false | await | new )",
    r"(?i: required | optional | include | inherit | omit | read | write | redacted | disabled )",
)
_TRAILING_PUNCTUATION = r"""(?: \\n | [.,;:)\]}"'`] )*"""

# Each letter, and the letters that often follow it in English and in source code.
_FOLLOWERS = """
    a:bcdgiklmnprstuvwxy b:aeijlorsuy c:acehiklorstu d:abdeilorstuy e:abcdefgilmnopqrstvwxy
    f:aefilorstuy g:aeghilnorsu h:aeiortu i:abcdefglmnoprstvxz j:aeosu k:aeis l:adefilopstuy
    m:abeilmopsuy n:acdefgiklnopstuvy o:abcdfgiklmnoprstuvwx p:adehiloprstuy q:lu
    r:acdefgiklmnoprstuvy s:acehiklopstuwy t:acdefhilmoprstuwy u:abcdefgilmnprst v:aeio
    w:aehinors x:ceipt y:enpst z:aei
"""
# Two neighbouring letters or digits, unless both are digits or a camel-case word starts there.
_PAIR = r"(?! \d\d | [a-z][A-Z][a-z][a-z] ) (?= ([A-Za-z\d]{2}) )"

# A technical term with its number, as in Uint8Array, sha256 and oauth2Client.
_TERM = any_of(
    r"(?i: int | float | base | utf | sha | aes | rsa | auth | http | ipv | token )",
    r"(?<![A-Za-z]) [bikpsuvx]",  # u64, v2
)
_NUMBERED_TERM = rf"{_TERM} -? (?: \d | 16 | 32 | 64 | 128 | 256 | 384 | 509 | 512 | 25519 ) (?!\d)"
_NOT_IN_WORDS = any_of(
    r"[\d!@\#$%^&*+~;=]",
    r"(?: [^\w\ ./:\x80-\U0010ffff-] .{0,9} ){3}",  # three brackets or quotes close together
)

_HOST_OR_PATH = any_of(
    r"[\w.@/:+-]+ (?: \.[a-z]{2,5} (?::\d+)? | :\d{2,5} )",  # db1.example.org, db1:5432
    r"[\w.-]* (?: /[a-z][a-z\d_.-]+ ){2,}+ /?",  # srv/app1/data
    r"[a-z_-]+ [_-] v? \d",  # database-creds-2
)
_UUID = r"[\da-f]{8} (?:-[\da-f]{4}){3} - [\da-f]{12}"
_HASH = rf"(?i) (?:0x)? [\da-f]{{16,}} | {_UUID}"
# Hexadecimal is left out when a value is tested for randomness, since most of it is hashes.
_HEXADECIMAL_PART = r"(?<![A-Za-z\d]) [\dA-Fa-f]{4,}+ (?![A-Za-z\d]) | [\da-f]{12,}"
_NO_PASSWORD = any_of(
    r"\w+ _ [A-Za-z]{3}",  # an identifier
    r".* \.",  # a member or a file
    r"(?i: [^g-su-y]* ) \Z",  # a short hash, or a time with its T and Z
)
# Capitalised words, a number, and perhaps signs. A test is named like that too: TestRun200.
_CHOSEN = r"(?!Test) (?:[A-Z][a-z]{2,}){1,4} [!@\#$%&*]? \d{2,4} [-_!@\#$%&*]* (?:[A-Z][a-z]+)?"
_NUMBERED = r"[a-z]{6,24} \d{2,4} [!@\#$%&*]*"


def is_placeholder(value: str) -> bool:
    """Tell whether a value only stands for a secret, or is a keyword, a path or the like."""
    pattern = verbose_pattern(_PLACEHOLDER + _TRAILING_PUNCTUATION)
    return bool(pattern.fullmatch(value[:REACH]))


def is_words(value: str) -> bool:
    """Tell whether a value is made of words, as `same-origin` and `Uint8Array` are.

    `hunter2` and random letters are not.
    """
    if not value.isalpha():
        value = verbose_pattern(_NUMBERED_TERM).sub("_", value).strip("!*&@$;:,.")
        if verbose_pattern(_NOT_IN_WORDS).search(value):
            return False
    return not _has_rare_pairs(value, count=4, share=0.4)


def is_distinctive(value: str) -> bool:
    """Tell whether a value is so unusual that a copy of it is unlikely to mean anything else."""
    if len(value) < 8 or len(set(value)) < 5 or " " in value:
        return False
    if not any(map(str.isalpha, value)) or is_words(value) or is_placeholder(value):
        return False
    return not verbose_pattern(_HOST_OR_PATH).fullmatch(value[:REACH])


def is_random(value: str) -> bool:
    """Tell whether a value is surely no word or name, and cannot be guessed from its hash.

    That takes about 64 random bits: 16 hexadecimal digits, or 12 letters and digits.
    """
    if value.startswith("-----BEGIN"):
        return True
    value = value[:REACH]
    if len(value) < 12 or not is_distinctive(value):
        return False
    if verbose_pattern(_HASH).search(value):
        return True
    if verbose_pattern(r"[\da-fA-F]+").fullmatch(value):
        return False
    if value.isalpha() and value.islower() and len(value) < 24:
        return False  # words of another language have rare pairs too
    if _has_rare_pairs(value, count=8, share=0.5):
        return True
    return _has_rare_pairs(value, count=16, share=0.3)  # random after a prefix of words


def is_commit(value: str) -> bool:
    """Tell whether a value has the form of a full git commit id."""
    return bool(verbose_pattern(r"[\da-f]{40}").fullmatch(value))


def look_of(value: str) -> Look | None:
    """Classify a value. Return None if nothing about it suggests a secret."""
    if verbose_pattern(_HASH).fullmatch(value):
        return Look.HASH
    if len(value) >= 16 and _looks_generated(value):
        return Look.GENERATED
    if verbose_pattern(_NO_PASSWORD).match(value) or not is_distinctive(value):
        return None
    if len(value) > 8 and verbose_pattern(_CHOSEN).fullmatch(value[:REACH]):
        return Look.CHOSEN
    if verbose_pattern(_NUMBERED).fullmatch(value):
        return Look.NUMBERED
    if _has_rare_pairs(value, count=6, share=0.5):
        return Look.HASH
    if len(value) <= 24:
        return Look.MIXED
    return None


def _looks_generated(value: str) -> bool:
    """Tell whether a value holds 16 or more random characters that are not hexadecimal."""
    value = verbose_pattern(_HEXADECIMAL_PART).sub("", value)
    if "bcdefg" in value.lower():
        return False  # an alphabet
    stretches = verbose_pattern(r"[A-Za-z\d]{16,}").findall(value)
    # Base64 has signs between its stretches. So has the name of a pod, but that is in one case.
    if len(value) >= 16 and not value.islower() and not value.isupper():
        stretches.append(value)
    return any(_has_rare_pairs(stretch, count=8, share=0.42) for stretch in stretches)


def _has_rare_pairs(value: str, count: int, share: float) -> bool:
    """Tell whether at least `count` pairs of characters, and `share` of all, are rare in words.

    In random letters and digits about four pairs in five are rare, and in words one in twenty.
    """
    pairs = verbose_pattern(_PAIR).findall(value)
    common = _common_pairs()
    rare = [pair for pair in pairs if pair not in common]
    return len(rare) >= max(count, share * len(pairs))


@cache
def _common_pairs() -> set[str]:
    """Return the pairs of letters that are common in words, as "th", "Th" and "TH"."""
    pairs: set[str] = set()
    for entry in _FOLLOWERS.split():
        letter, _, followers = entry.partition(":")
        for follower in followers:
            pair = letter + follower
            pairs.update((pair, pair.title(), pair.upper()))
    return pairs
