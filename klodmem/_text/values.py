"""Where a value ends, and whether it is a secret or only code, words or a placeholder."""

import re
from enum import IntEnum
from functools import cache

MARK = "[REDACTED]"
Span = tuple[int, int]
# What a file listing, a diff or a quotation puts before a line.
MARGIN = r"[ \t]*+ (?:\d++[→\t:])? [-+>*\ \t]*+"
# How far a pattern may look from one place. It keeps the time linear on hostile input.
REACH = 400
SECRET_WORD = r"(?i) pass | pwd | secret | token | (?<![a-z])key | apikey | (?-i:Key)"


class Hint(IntEnum):
    """How surely the text before a value announces a secret."""

    NONE = 0
    FAINT = 1  # only a value that looks generated is one: `stripeKey = …`
    FAIR = 2  # any value but plain words: `token: …`
    SURE = 3  # any value but code and placeholders: `DB_PASSWORD=…`


_QUOTED = r"""(?:[bNrf@](?=["']))? (?:
      \\" ((?:\\\\\\?. | \\[^"] | [^\\"\n])*+) \\"      # JSON inside JSON
    | (?<=:[ ]) " ([^\s]+) " (?=\r?\n|\Z)               # a tool's argument, in which nothing is escaped
    | \"{3} (.+?) \"{3} | " ((?:\\. | [^\\"\n])*+) "
    | ' ((?:\\. | '' | [^\\'\n])*+) ' | ' ([^'\n]*+) '  # a shell has no escapes here
    | ` ([^`\n]*+) ` )"""
_TEMPLATE = r"""(?:r?f|fr)["'][^\s"']*\{ """
_BARE_END = r"""[\s\u3000-\u9fff\uff00-\uffef] | \Z | &&\s | </\w+> | <br
    | [;&,] (?:amp;)? [A-Za-z_]{3}[\w.]{0,30}+ (?:[ ][A-Z]\w+)? = | ,\\?"\w+\\?":  # the next setting"""
_ESCAPED_NEWLINE = r"""| (?<!\\)(?:\\r)?\\n (?=[\w-]{2,40}+[=:] | [\s"\#] | [+-]?\\[nt])"""
_CLOSED_BY_PUNCTUATION = r"""(\[REDACTED\] | [\w+/=.!@\#$%*~-]++) [,;)\]}"'`\\]+"""
_PLACEHOLDER = r"""(?: \$\{[\w{].* | \$\([a-z]{2}.* | \$(?:env:)?(?:[A-Z_]+\d? | [a-z_]+\d? | \d) | [\#%]?\{\{.*
    | [\#%]?\{[\w.!\[\]'"()]*\} | <[A-Za-z][\w .|/-]*(?:>|\Z)
    | %\w+% | (?:\w+=)?%(?:\(\w+\))?[a-z] | \\\(\w+\) | \[[A-Za-z ]+\] | [~^]?\d+(?:\.\d+){2,} | \#[0-9a-fA-F]{6}
    | [\w-]{0,12}? (?:\*{3,}|[xX]{3,}|•+|\.{3}|…) | (?:~|\.{0,2})/(?:Users|[a-z_.-]+)(?:/[\w.@-]*)* | https?://.*
    | (?i:str|string|int|bool|boolean|bytes|any|none|null|nil|undefined|true|false|required|optional|secretstr
         |include|inherit|omit|write|read|await|new|redacted|disabled) ) (?:\\n|[.,;:)\]}"'`])*"""
_STAND_IN = r"""(?i) \A your | (?:\A|[_-]) (?:your|example|placeholder|dummy|fake|test)[_-] | [_-]here\Z | token\Z
    | (?-i:_(?:PASSWORD|SECRET|KEY)\Z)"""
_MESSAGE = r"(?i:password|passphrase|token|\bkey) | \A[A-Z].*(?i:secret) | \A\W*[ ]"
_GENERATED = r"(?![\d._-]+\Z) [\w+/=.~!@\#$%^&*-]+"
_CODE = r"""[&*!@$(\[{]{0,3} (?P<path>[A-Za-z_]\w*+ (?:(?:[?!]?\.|::|->)[A-Za-z_]\w*+)*+)
    (?P<rest> [(\[{<].* | [?!.:,;)\]}>"'`]* )"""
_WORD = r"[A-Z]?[a-z]{3,} | [A-Z][a-z]{2} | (?<![A-Za-z])(?:[A-Z]{2,}|[a-z]{2})(?![a-z]) | API|URL|ID|Id"
_NUMBERED_WORD = (
    r"(?i) (?:base|int|\bb)(?:32|64) | sha(?:1|256|512) | (?<![a-z])(?:o?auth|token|key|utf|v|s)\d(?-i:(?![a-z\d]))"
)


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled at first use, since most commands need few patterns and must start fast."""
    return re.compile(pattern, re.VERBOSE | re.ASCII)


def line_before(text: str, at: int) -> str:
    return text[max(at - REACH // 2, 0) : at].rpartition("\n")[2]


def secret_at(text: str, at: int, hint: Hint) -> Span | None:
    """The span of the value that starts here, if it is a secret."""
    before = line_before(text, at)
    enclosing = _open_quote(before)
    if enclosing and compiled(rf"\\? {enclosing} (?:[,;.)\]}}]*(?:\s|\Z) | \+[a-z]{{3}})").match(text, at, at + REACH):
        return None  # the end of a string, as in input("Password: ")
    if compiled(_TEMPLATE if hint is Hint.SURE else _TEMPLATE + """| r["']""").match(text, at, at + REACH):
        return None
    if quoted := compiled(_QUOTED).match(text, at, at + 10 * REACH):
        start, end = quoted.span(quoted.lastindex or 0)
        return (start, end) if is_secret(text[start:end], hint) else None
    ending = _bare_ending(before, enclosing)
    end = _find(ending, text, at, at + REACH)
    value = text[at:end]
    if _is_code(value, before) or not is_secret(_trimmed(value), hint):
        return None
    return (at, _find(ending, text, at, len(text))) if end == at + REACH else (at, at + len(_trimmed(value)))


def is_secret(value: str, hint: Hint) -> bool:
    if value.startswith(MARK):
        return any(map(str.isalnum, value[len(MARK) :]))  # a tail that an earlier release left
    if len(value) < {Hint.FAINT: 12, Hint.FAIR: 6, Hint.SURE: 4}[hint] or is_placeholder(value):
        return False
    if " " in value:  # a passphrase, unless it is a message about one
        return hint is Hint.SURE and not compiled(_MESSAGE).search(value)
    if is_words(value):
        return hint is Hint.SURE and not compiled(_STAND_IN).search(value)
    return hint is not Hint.FAINT or compiled(_GENERATED).fullmatch(value) is not None


def is_placeholder(value: str) -> bool:
    return compiled(_PLACEHOLDER).fullmatch(value) is not None


def is_words(value: str) -> bool:
    """True of `same-origin` and `userPassword`; false of `hunter2` and of random letters."""
    value = compiled(_NUMBERED_WORD).sub("name", value).strip("!*&@$;")
    if compiled(r"[\d!@\#$%^&*+~;=]").search(value):
        return False
    letters = "".join(filter(str.isalpha, value)).lower()
    if len(letters) < 8:
        return len(value) < len(letters) + 5
    if len(value) >= 12 and value in (letters, letters.upper()) and compiled("[^aeiouy]{4}").search(letters):
        return False  # one long run in one case, which cannot be pronounced
    in_words = sum(map(len, compiled(_WORD).findall(value)))
    vowels = sum(map(letters.count, "aeiouy"))
    rare = 0 if value.islower() and not value.isalpha() else sum(map(letters.count, "jqxz"))
    return in_words >= 0.7 * len(letters) and vowels >= 0.2 * len(letters) and rare <= 1 + len(letters) // 16


def _is_code(value: str, before: str) -> bool:
    """True of `form.password` and `get_token(request)`; false of `Summer2024.Rocks` and `Tr0ub4dor(3xyz`."""
    code = compiled(_CODE).fullmatch(value)
    if not code or value.startswith(MARK):
        return False
    path, rest = code["path"], code["rest"]
    if rest.startswith(("(", "[", "{", "<")):
        is_closed = compiled(r"[])}>(\[{,][;.?!`]?\Z | [])]\.[a-z_]{2}").search(rest)
        return is_words(value) or bool(is_closed and is_words(compiled(r"\d").sub("", path)))
    if path.startswith(("self.", "this.")):
        return True
    is_member = "." in path or "::" in path or "->" in path
    # `Summer.Rocks` is no member, nor is `summer.rocks` in an env file, but `settings.SECRET_KEY` is.
    if path.istitle() or compiled(r"[A-Z]=\Z").search(before[-2:]):
        is_member = is_member and compiled(SECRET_WORD + "| env").search(path) is not None
    return (is_member or value.startswith(("$", "&", "*"))) and is_words(path)


def _open_quote(before: str) -> str:
    """The quote of the innermost string that is still open at the end of this line."""
    quotes = compiled(r"""["`] | (?<![A-Za-z])' | '(?![A-Za-z])""").findall(before)
    return next((quote for quote in reversed(quotes) if quotes.count(quote) % 2), "")


def _bare_ending(before: str, enclosing: str) -> str:
    """A pattern for what ends an unquoted value. Most punctuation does not, since passwords hold it."""
    ending = _BARE_END + "\n"
    if enclosing:
        ending += rf"""| (?<!\\)\\?{enclosing} (?=[,;.:)\]}}>"'\\]{{0,8}}+(?:\s|\Z) | [,\]}}]+["'] | >)"""
    if enclosing == '"' or "\\n" in before:
        ending += _ESCAPED_NEWLINE
    if compiled(r"[?&][\w.-]+=\Z").search(before):
        ending += r"""| [&"]"""
    return ending


def _find(pattern: str, text: str, start: int, end: int) -> int:
    found = compiled(pattern).search(text, start, end)
    return found.start() if found else end


def _trimmed(value: str) -> str:
    """Closing punctuation belongs to the sentence or the code, unless the value has such marks inside as well."""
    closed = compiled(_CLOSED_BY_PUNCTUATION).fullmatch(value)
    return closed[1] if closed else value
