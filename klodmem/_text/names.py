"""Values given to a secret's name, in the syntax of any file or command."""

import re
from functools import lru_cache
from string import ascii_letters, ascii_lowercase, digits

from klodmem._text.values import MARGIN, REACH, SECRET_WORD, Hint, Span, compiled, is_secret, line_before, secret_at

# A quick look at what follows a word such as "token", which spares most sentences the full pattern.
MAY_TAKE_VALUE = r"(?=[\w-]{0,40}+ (?:[^\w \t.,;)/] | [ \t]++(?:(?:is|to|f?or|string)\b|(?![a-z]{1,9}+[ ,:]))))"
_NAME_CHARACTERS = ascii_letters + digits + "_.-"
_FIRST_WORDS = ("api ", "access ", "secret ", "license ")  # of names with a space, such as `API key`

# These three are matched against a name in snake case, up to the end of the word that holds the part.
_SURE_NAME = r"""(?: passw(?:or)?d | pass_?phrase | secret | psk
    | (?:api|secret|access|private|signing|encryption|auth|licen[cs]e|account|master|client|app|subscription)_?key
    | (?:api|auth|access|refresh|bearer|bot|private|secret)_?token
    | (?:db|sql|pg|redis|smtp|mail|ftp|ssh|admin|root|user|become|store|key|require|wifi|proxy)_?(?:pass|pwd?) )\Z"""
_FAIR_NAME = r"(?: token | (?:\A|_)(?:pass|pwd?|creds|credentials?|auth|authorization) )\Z"
_FAINT_NAME = r"""(?: (?<!public)(?<!cache)(?<!primary)(?<!foreign)(?<!sort)(?<!partition)(?<!idempotency)(?<!object)
    (?<!storage)(?<!routing) _key )\Z"""
# What may follow in the name: a word that says which secret it is, or one that makes it something else.
_WHICH = r"(?:_?(?:base|value|prod|production|dev|staging|test|live|old|new|primary|secondary|\d{1,2}))*"
_SOMETHING_ELSE = r"""_(?:id|name|file|path|dir|url|uri|endpoint|type|ref|arn|count|limit|length|size|ttl|at|time|env
    |var|header|prefix|pattern|regex|format|method|mode|algorithm|version|field|label|error|policy|provider|host)s?\Z"""

_NEXT_LINE = rf"[ \t]* (?:(?:\r?\n|\\n) {MARGIN})?"
# What may stand between a name and its value. One example of each kind:
#   pair        name: DB_PASSWORD, and on the next line, value: …
#   element     <password>…</password>
#   argument    setPassword("…")
#   assignment  password = …
#   space       --password …
_SIGN = rf"""(?P<rest>[\w-]{{0,40}}+) (?:
      (?P<pair> \\?["']? (?:,|[ ]\{{)? {_NEXT_LINE} (?:(?:type|description|sensitive)[ ]+=.*\n{MARGIN}){{0,3}}
          (?:\\?["']|--)? (?:(?:Parameter)?[Vv]alue|default|(?<=--)body)
          (?:\\?["']?[ ]*[:=][ ]* | (?<=--value)[ ] | (?<=--body)[ ]) )
    | (?P<element> (?:</\w+> {_NEXT_LINE} <(?:string|value)> | "?(?:[ ][\w:]+="[^"]*")*>)
          (?: <!\[CDATA\[(?P<raw>.+?)\]\]> | \s*+(?P<content>[^<\n]*[^<\s]) {_NEXT_LINE} </ ) )
    | (?P<argument> (?:["'],[ ]? | \( | (?:["'][)\]])?[ ](?:\|\||\?\?|\?:|or)[ ]) (?=["']) )
    | (?P<assignment> (?:\\?["'`]\]? | \*\* | \[\d*\])? (?:[ ]?:[ ]?(?:&(?:'static[ ])?)?[Ss]tr(?:ing)?(?=[ ]?=)
          | [ ]string(?=[ ]=) | [ ](?:for|FOR)[ ]\S+?(?=:[ ]|[ ]=))?
          [ \t]*+ (?::=|=>|\?=|=(?!=)|:-|:(?!:)(?:\*\*)?|：) [ \t]*+
          (?:[|>][-+]?\r?\n{MARGIN} | (?<==)\r?\n{MARGIN}(?=["']))? )
    | (?P<space> [ ](?:for[ ]\S+[ ])?(?:is|to):?[ ] | (?:\*\*)?[ ]+\|[ ]+ | "[ ](?=") | [ \t]++ ) )"""
_DECLARES = (
    r"(?i) (?:\b(?:with|encrypted|login(?:[ ]\S+)?|define|configure[ ]set|setx|setenv|set[ ]-\w+)|(?-i:\bENV))[ ]+\Z"
)


def named_secret(text: str, part: re.Match[str]) -> Span | None:
    """The secret given to the name of which a part, such as "pass", was found here."""
    at, part_end = part.span()
    sign = compiled(_SIGN).match(text, part_end, part_end + REACH)
    if not sign:
        return None
    start = _name_start(text, at)
    name = text[start : sign.end("rest")]
    if not (hint := _name_hint(name, part_end - start)):
        return None
    before = line_before(text, start)
    if sign["element"]:
        span = sign.span("raw" if sign["raw"] else "content")
        return span if "<" in before and is_secret(text[span[0] : span[1]], hint) else None
    if sign["assignment"] == ":" and before.endswith(":"):
        return None  # part of an address, such as an ARN
    if sign["assignment"]:
        hint = _assignment_hint(text, sign, name, hint)
    elif sign["argument"]:
        hint = _argument_hint(sign["argument"], before, name, hint)
    elif sign["space"]:
        hint = _space_hint(text, sign, before, name, hint)
    return secret_at(text, sign.end(), hint) if hint else None


def _name_start(text: str, at: int) -> int:
    before = text[max(at - 60, 0) : at].rstrip(_NAME_CHARACTERS)
    start = max(at - 60, 0) + len(before)
    if before.endswith("\\") and text[start] in "nt":
        return start + 1  # the letter belongs to an escape
    if before.lower().endswith(_FIRST_WORDS):
        return start - len(before) + len(before[:-1].rstrip(ascii_letters))
    return start


@lru_cache(maxsize=4096)
def _name_hint(name: str, part_end: int) -> Hint:
    snake = _snake_case(name)
    tail = snake[len(_snake_case(name[:part_end])) :].lstrip(ascii_lowercase)
    head = snake.removesuffix(tail)
    if compiled(_SURE_NAME).search(head):
        hint = Hint.SURE
    elif compiled(_FAIR_NAME).search(head):
        hint = Hint.SURE if name.isupper() and head.endswith(("token", "_pass", "_pw", "_pwd")) else Hint.FAIR
    else:
        return Hint.FAINT if compiled(_FAINT_NAME).search(head) and compiled(_WHICH).fullmatch(tail) else Hint.NONE
    if compiled(_WHICH).fullmatch(tail):
        return hint
    if compiled(_SOMETHING_ELSE).search(tail):
        return Hint.NONE
    return Hint.FAIR if name.isupper() and hint is Hint.SURE else Hint.FAINT


def _snake_case(name: str) -> str:
    return compiled(r"[ .-] | (?<=[a-z\d])(?=[A-Z])").sub("_", name).lower()


def _assignment_hint(text: str, sign: re.Match[str], name: str, hint: Hint) -> Hint:
    following = text[sign.end() : sign.end() + 80]
    is_tight = sign["assignment"] == "="
    if name.lower() in ("pass", "pw", "pwd") and compiled("(?i)user|uid").search(text, sign.start() - 60, sign.start()):
        hint = Hint.SURE
    if is_tight and name.isupper():  # an environment variable
        is_folder = name.endswith("PWD") and compiled(r"/\w+/").match(following)
        return Hint.NONE if is_folder else max(hint, Hint.FAIR)
    if compiled(r"""[bN\\]?["'`]""").match(following):
        return hint
    if name == "PASS":
        return Hint.NONE  # a test runner's verdict
    if name.isupper() and ":" in sign["assignment"]:
        return hint  # an environment variable in YAML
    return min(hint, Hint.FAIR) if _may_be_variable(name, following, is_tight) else hint


def _may_be_variable(name: str, following: str, is_tight: bool) -> bool:
    """An unquoted word is surely a value only if it ends the setting and is not named like a variable."""
    ending = r"""\s | ;\w | \\n | ["'`]""" if is_tight else r"[\r\n] | [ ]+\#"
    last = compiled(rf"([^\s,;)]+?) (?:\Z | {ending})").match(following)
    if not last or name.startswith(("self.", "this.")) or last[1] == name:
        return True
    is_one_word = is_tight and last[1].isalpha() and last[1].islower()  # password=topsecret
    return not is_one_word and compiled(SECRET_WORD).search(last[1]) is not None


def _argument_hint(sign: str, before: str, name: str, hint: Hint) -> Hint:
    if sign == "(":
        return hint if compiled(r"(?:set|with|Set|With)[^.]*\Z|\.password\Z").search(name) else Hint.NONE
    if "," not in sign:
        return hint  # a fallback: process.env.SECRET || "…"
    if not compiled(r"""\([ ]?["']\#?\Z""").search(before):
        return min(hint, Hint.FAIR) if name.startswith("--") else Hint.NONE  # the next item of a list
    return hint if name.isupper() else min(hint, Hint.FAIR)


def _space_hint(text: str, sign: re.Match[str], before: str, name: str, hint: Hint) -> Hint:
    """Most names with a space after them are words in a sentence."""
    is_quoted = text.startswith(('"', "'"), sign.end())
    if before.endswith("/") or compiled(r"[A-Z_]{4,40}=\w | [a-z_]{4,40}=\w").match(text, sign.end()):
        return Hint.NONE  # a path, or a name that the next setting follows
    is_prose = not sign["space"].isspace()
    if not is_prose and compiled(_DECLARES).search(before) and (is_quoted or not before.lower().endswith("with ")):
        return hint
    if name.startswith("-") or (hint is Hint.SURE and compiled(MARGIN).fullmatch(before)):
        return hint if is_quoted and name != "secret" else min(hint, Hint.FAIR)  # secret "db-creds" not found
    return _sentence_hint(sign["space"], hint)


def _sentence_hint(link: str, hint: Hint) -> Hint:
    if hint is Hint.SURE:
        return Hint.FAINT if link.isspace() else Hint.FAIR
    return Hint.FAINT if hint is Hint.FAIR and "is" in link else Hint.NONE
