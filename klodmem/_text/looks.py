"""What a value looks like by itself: words, a placeholder or the output of a generator."""

import re
from enum import Enum
from functools import cache

# Each letter, with the letters that often follow it in English and in source code.
_FOLLOWERS = """a:bcdgiklmnprstuvwxy b:aeijlorsuy c:acehiklorstu d:abdeilorstuy e:abcdefgilmnopqrstvwxy f:aefilorstuy
    g:aeghilnorsu h:aeiortu i:abcdefglmnoprstvxz j:aeosu k:aeis l:adefilopstuy m:abeilmopsuy n:acdefgiklnopstuvy
    o:abcdfgiklmnoprstuvwx p:adehiloprstuy q:lu r:acdefgiklmnoprstuvy s:acehiklopstuwy t:acdefhilmoprstuwy
    u:abcdefgilmnprst v:aeio w:aehinors x:ceipt y:enpst z:aei"""
_LOWER_PAIRS = [entry[0] + follower for entry in _FOLLOWERS.split() for follower in entry[2:]]
_COMMON_PAIRS = {case(pair) for pair in _LOWER_PAIRS for case in (str.lower, str.title, str.upper)}
# A number that is part of a technical name, as in Uint8Array, sha256 and oauth2Client.
_NUMBERED_NAME = r"""(?: (?i: int | float | base | utf | sha | aes | rsa | curve | chacha | poly | secp | argon | pbkdf
    | auth | http | ipv | token | (?<![a-z])(?:key|ec|ed|md|[ehr]s) ) | (?<=[a-z])Key
    | (?<![A-Za-z])[bikpsuvx] | (?<![A-Z])[SVX] )
    -? (?:\d|16|18|20|32|64|128|256(?:[kr]1)?|384|448|509|512|1305|2048|4096|25519) (?!\d)"""
_PLACEHOLDER = r"""(?: \$\{[\w{].* | \$\([a-z]{2}.* | \$(?:env:)?(?:[A-Z_]+\d? | [a-z_]+\d? | \d) | %\w+%  # a variable
    | [\#%]?\{\{.* | [\#%]?\{[\w.!\[\]'"()]*\} | (?:\w+=)?%(?:\(\w+\))?[a-z] | \\\(\w+\)  # a slot in a template
    | <[A-Za-z][\w .|/-]*(?:>|\Z) | \[[A-Za-z ]+\] | [\w-]{0,12}? (?:\*{3,}|[xX]{3,}|•+|\.{3}|…)  # left out
    | [~^v]?\d+(?:\.\d+){2,} | \#[0-9a-fA-F]{6} | 0x[0-9a-fA-F]{1,8}U?L*  # a version, a colour, a flag
    | https?://.* | arn:.* | [(\[{]+[a-z]{0,2}["']\w+["'].*  # an address, a structure
    | (?:~|\.{0,2})/(?:Users|[a-z_.-]+)(?:/[\w.@-]*)*  # a path
    | (?:\\K|\()* (?:\\+[Ssdw] | \. | \[(?:\^.{1,9}|.*(?:a-[fz]|A-Z|0-9).*)\]) (?:[*+]|\{\d).*  # a regular expression
    | (?i:str|string|int|bool|boolean|bytes|number|object|unknown|any|none|null|nil|undefined|true|false|required
         |optional|include|inherit|omit|write|read|await|new|redacted|disabled) ) (?:\\n|[.,;:)\]}"'`])*"""
_NAMES_A_THING = r"""[\w.@/:+-]+ (?: \.[a-z]{2,5}(?::\d+)? | :\d{2,5} )  # a host or a file
    | [\w.-]* (?:/[a-z][a-z\d_.-]+){2,}+ /? | [a-z_-]+[_-]v?\d  # a path, or a name with a version"""
_HASH = r"(?i) (?:0x)? [\da-f]{12,} | [\da-f]{8} (?:-[\da-f]{4}){3} - [\da-f]{12}"
_NO_PASSWORD = r"[-@\#$*] | \w+_[A-Za-z]{3} | .*\. | (?i:[^g-su-y]*)\Z"  # an option, a variable, a short hash, a time
_CHOSEN = r"(?!Test) (?:[A-Z][a-z]{2,}){1,4} [!@\#$%&*]? \d{2,4} [-_!@\#$%&*]* (?:[A-Z][a-z]+)? | (?=.*[!\#$]) [A-Z].*"


class Look(Enum):
    TOKEN = "token"  # starts as an issuer's tokens do
    GENERATED = "looks generated"
    HASH = "hash"  # hexadecimal, a UUID, or random and short
    CHOSEN = "chosen"  # Summer2024!
    MIXED = "mixed"  # any other mix of words and digits


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled at first use, since most commands need few patterns and must start fast."""
    return re.compile(pattern, re.VERBOSE | re.ASCII)


def is_placeholder(value: str) -> bool:
    return compiled(_PLACEHOLDER).fullmatch(value[:400]) is not None


def is_words(value: str) -> bool:
    """True of `same-origin`, `userPassword` and `Uint8Array`; false of `hunter2` and of random letters."""
    if not value.isalpha():
        value = compiled(_NUMBERED_NAME).sub("_", value).strip("!*&@$;:,.")
    if compiled(r"[\d!@\#$%^&*+~;=] | (?:[^\w\ ./:\x80-\U0010ffff-].{0,9}){3}").search(value):
        return False
    return not _has_odd_pairs(value, count=4, share=0.4)


def look_of(value: str) -> Look | None:
    if compiled(_HASH).fullmatch(value):
        return Look.HASH
    if len(value) >= 16 and _looks_generated(value):
        return Look.GENERATED
    if compiled(_NO_PASSWORD).match(value) or not is_distinctive(value):
        return None
    if len(value) > 8 and compiled(_CHOSEN).fullmatch(value):
        return Look.CHOSEN
    if _has_odd_pairs(value, count=6, share=0.5):
        return Look.HASH
    return Look.MIXED if len(value) <= 24 else None


def _looks_generated(value: str) -> bool:
    """Whether a run holds 16 or more random characters. Hexadecimal does not count, as most of it is hashes."""
    value = compiled(
        r"(?<![A-Za-z\d]) [\dA-Fa-f]{4,}+ (?![A-Za-z\d]) | [\da-f]{12,} | [xX]{8,}"
    ).sub("", value)
    stretches = compiled(r"[A-Za-z\d]{16,}").findall(value)
    if len(value) >= 16 and not value.islower() and not value.isupper():
        stretches.append(
            value
        )  # base64 has signs in it; so has the name of a pod, but that is in one case
    return any(
        _has_odd_pairs(stretch, count=8, share=0.42)
        for stretch in stretches
        if "bcdefg" not in stretch.lower()
    )


def is_distinctive(value: str) -> bool:
    """Whether the same characters, wherever else they stand, are surely the same secret."""
    if len(value) < 8 or len(set(value)) < 5 or " " in value or not any(map(str.isalpha, value)):
        return False
    return not (
        is_words(value) or is_placeholder(value) or compiled(_NAMES_A_THING).fullmatch(value)
    )


def _has_odd_pairs(value: str, count: int, share: float) -> bool:
    """Whether so many of its pairs of neighbouring letters and digits are rare in words. A word's start is no pair."""
    pairs = compiled(r"(?!\d\d | [a-z][A-Z][a-z][a-z]) (?=([A-Za-z\d]{2}))").findall(value)
    odd = len(pairs) - sum(map(_COMMON_PAIRS.__contains__, pairs))
    return odd >= max(count, share * len(pairs))
