"""Values given to a secret's name, in the syntax of any file or command."""

import re
from functools import lru_cache
from string import ascii_letters, digits

from klodmem._text.fences import MARGIN
from klodmem._text.looks import compiled, is_distinctive, is_words
from klodmem._text.values import REACH, Found, line_before, run_start, secret_at

# A quick look at what follows a word such as "token", which spares most sentences and code the full pattern.
_MAY_TAKE_VALUE = r"""(?= [\w-]{0,40}+
    (?! [ ]*+:?=?[ ]*+ [a-z_.]{1,80}+ (?:[,)]\s | \([a-z_.]*+[,)]\s | [ ]\{) )
    (?: ["'`*>\[<?|\r\n\\:=] | \(["'] | ,\w | [ \t]++ (?: (?:is|for|by|string)\b | (?![a-z]{1,9}+[ ,:]) ) ) )"""
TRIGGERS = (
    rf"k (?:ey | (?<=psk) | (?<=tok)en(?!s|i|.?usage)) {_MAY_TAKE_VALUE}",
    rf"p (?:ass(?!ed|es)(?<!--[ ]pass) | w | hrase) {_MAY_TAKE_VALUE}",
    rf"cret {_MAY_TAKE_VALUE}",
)
_NAME_CHARACTERS = ascii_letters + digits + "_.-"
_FIRST_WORD = (
    r"(?i) \b (?:api|access|secret|license|seed|recovery) [ ]\Z"  # of names such as `API key`
)

# These are matched against a name in snake case. A sure name makes even plain words a secret.
_SURE_NAME = r"""(?: passw(?:or[dt]|d) | (?:pass|seed|recovery)_?phrase | secret | psk
    | (?:api|secret|access|private|signing|encryption|auth|licen[cs]e|account|master|client|app|subscription)_?key
    | (?:api|auth|access|refresh|bearer|bot|private|secret)_?token
    | (?:db|sql|pg|redis|smtp|mail|ftp|ssh|admin|root|user|become|store|key|require|wifi|proxy)_?(?:pass|pwd?) )"""
_FAIR_NAME = r"(?: token | (?<![a-z])(?:pass|pwd?) )"
_ENVIRONMENT_KEY = r"(?<!public)(?<!cache)(?<!primary)(?<!foreign)(?<!sort)(?<!partition)(?<!storage)(?<!routing)_key"
# What may follow in the name: a word that says which secret it is, or one that makes it something else.
_WHICH = r"(?:_?(?:base|value|prod|production|dev|staging|test|live|old|new|primary|secondary|\d{1,2}))*+ \Z"
_SOMETHING_ELSE = r"""_(?:id|name|file|path|dir|url|uri|endpoint|type|ref|arn|count|limit|length|size|ttl|at|time|env
    |var|header|prefix|pattern|regex|format|method|mode|algorithm|version|field|label|error|policy|provider|host)s?\Z"""

_NEXT_LINE = rf"[ \t]* (?:(?:\r?\n|\\n) {MARGIN})?"
# What may stand between a name and its value.
_LINK = rf"""(?P<pair>  # name: DB_PASSWORD, and on the next line, value: …
        \\?["']? (?:,|[ ]\{{)? {_NEXT_LINE} (?:(?:type|description|sensitive)[ ]+=.*\n{MARGIN}){{0,3}}
        (?: (?:\\?["'])? (?:(?:Parameter)?[Vv]alue|default) \\?["']?[ ]*[:=][ ]* | --(?:value|body)[ =] ) )
    | (?P<element>  # <password>…</password>
        (?:</\w+> {_NEXT_LINE} <(?:string|value)> | "?(?:[ ][\w:]+="[^"]*")*>) \s*+ (?=<!\[CDATA | [^<\n]++\s*</) )
    | (?P<argument>  # setPassword("…"), getenv("PASSWORD", "…") and env.PASSWORD || "…"
        (?:["'],[ ]? | \( | (?:["'][)\]])?[ ](?:\|\||\?\?|\?:|or)[ ]) (?=["']) )
    | (?P<assignment>  # password = …, perhaps with a type before the sign or the value on the next line
        (?:\\?["'`]\]? | \*\* | \[\d*\] | [ ](?i:for)[ ]\S+?(?=:[ ]|[ ]=))? (?:[ :]+&?(?:'static[ ])?[Ss]tr(?:ing)?)?
        [ \t]*+ (?::=|=>|\?=|=(?!=)|:-|:(?!:)(?:\*\*)?|：) [ \t]*+
        (?:[|>][-+]?\r?\n{MARGIN} | (?<==)\r?\n{MARGIN}(?=["']))? )
    | (?P<sentence> [ ](?:for[ ]\S+[ ])?is:?[ ] | (?:\*\*)?[ ]+\|[ ]+ | "[ ](?=") )  # the password is …
    | (?P<space> [ \t]++ (?![A-Z_]{{4,40}}=\w | [a-z_]{{4,40}}=\w) )  # --password …"""
_DECLARES = (
    r"(?:\b(?i:with|encrypted|login(?:[ ]\S+)?|define|set|setx|setenv|set[ ]-\w+|env) [ ]+ | /:) \Z"
)
# An unquoted word is surely a value only if it ends the setting and is not spelt as variables and types are.
_WORD_VALUE = r"""(?<=\w=) (?![a-z]+[A-Z_]) [^\s,;)]{6,}? (?:\Z | [\s"'`] | ;\w | \\n)
    | (?![A-Z]?[a-z]+[A-Z_] | \S*(?:(?i:pass|secret|token|apikey)|Key|_key)) [^\s,;)]{6,}+ (?:\Z | [\r\n] | [ ]+\#)"""
# Words that are nobody's key or token: `secret: Buffer` gives a type, and `FORCE_TOKEN=github` a choice.
_TYPE_OR_CHOICE = r"(?: (?<=:[ ])[A-Z][a-z]{2}\w{0,20} | (?<=TOKEN=)[a-z]{3,7} ) (?![\w.-])"
_HEADER = r"""[|│\ \t]*+ (?: ["*\w-]++ (?:[ ]["*\w-]++)? (?:[ ]*+[|│,\t][ ]*+ | [ ]{2,}+ | [ ]?(?=\r?\n)) ){2,}+ \r?\n"""


def named_secrets(text: str, part_start: int, part_end: int) -> list[Found]:
    """What is given to the name of which a part, such as "pass", was found here."""
    start = run_start(text, part_start, _NAME_CHARACTERS, 60)
    if first_word := compiled(_FIRST_WORD).search(text[max(start - 10, 0) : start]):
        start -= len(first_word[0])
    name = text[start:part_end] + compiled(r"[^\w-]").split(text[part_end : part_end + 40], 1)[0]
    if (is_sure := _is_sure_name(name)) is None:
        return []
    before = line_before(text, start)
    kind = name.strip("-.") if is_words(name) else "secret"
    if column := _column(text, start - len(before), before, kind):
        return column
    link = compiled(_LINK).match(text, start + len(name), start + REACH)
    if not link or (words_too := _takes_words(link, before, name, is_sure)) is None:
        return []
    return secret_at(text, link.end(), kind, words_too)


@lru_cache(maxsize=4096)
def _is_sure_name(name: str) -> bool | None:
    """None if it is not a secret's name at all."""
    snake = compiled(r"[ .-] | (?<=[a-z\d])(?=[A-Z])").sub("_", name).lower()
    if compiled(_SURE_NAME + _WHICH).search(snake):
        return True
    if compiled(_FAIR_NAME + _WHICH).search(snake):
        return name.isupper() and "_" in name
    is_variable = name.isupper() and not compiled(_SOMETHING_ELSE).search(snake)
    if is_variable and compiled(
        rf"{_ENVIRONMENT_KEY}{_WHICH} | (?:{_SURE_NAME}|{_FAIR_NAME})_"
    ).search(snake):
        return False
    return None


def _takes_words(link: re.Match[str], before: str, name: str, is_sure: bool) -> bool | None:
    """Whether even plain words are a secret after this link. None if no value follows."""
    text, at = link.string, link.end()
    is_quoted = compiled(r"""[bN\\]?["'`]""").match(text, at) is not None
    if link["assignment"]:
        if (link[0] == ":" and before.endswith(":")) or (name == "PASS" and ":" in link[0]):
            return None  # part of an address such as an ARN, or a test's verdict
        is_sure |= (
            name.lower() in ("pass", "pw", "pwd")
            and compiled("(?i)user|uid").search(before) is not None
        )
        is_variable = name.isupper() and link[0].rstrip() in ("=", ":")  # of the environment
        is_setting = compiled(_WORD_VALUE).match(text, at, at + 80) and not name.startswith(
            ("self.", "this.")
        )
        is_harmless = compiled(_TYPE_OR_CHOICE).match(text, at) and not compiled(
            "(?i)pass|pw"
        ).search(name)
        return is_sure and bool(is_quoted or is_variable or is_setting) and not is_harmless
    if link[0] == "(":
        return (
            is_sure if compiled(r"(?:[Ss]et|[Ww]ith)[^.]*\Z | \.password\Z").search(name) else None
        )
    if link["argument"] and "," in link[0]:
        is_first = compiled(r"""\([ ]?["']\#?\Z""").search(before)  # and not just an item of a list
        return is_sure and name.isupper() if is_first or name.startswith("--") else None
    if link["space"]:
        if compiled(_DECLARES).search(before) and (
            is_quoted or not before.lower().endswith("with ")
        ):
            return is_sure
        opens_setting = name.startswith("-") or (is_sure and compiled(MARGIN).fullmatch(before))
        return (
            is_sure and is_quoted and name != "secret" if opens_setting else None
        )  # secret "db-creds" not found
    if link["sentence"]:
        return False if is_sure else None
    return is_sure


def _column(text: str, line_start: int, before: str, kind: str) -> list[Found]:
    """If this line heads a table, the cells below the name."""
    if not (header := compiled(_HEADER).match(text, line_start, line_start + REACH)):
        return []
    cell = compiled(r"[^|│,\t\ \r\n]++ (?:[ ][^|│,\t\ \r\n]++)*+")
    count, place = len(cell.findall(header[0])), len(cell.findall(before + "x")) - 1
    found: list[Found] = []
    at = header.end()
    while row := compiled(r"(?:[-+|:=─┼├┤ ]++\r?\n)? (.+) \n?").match(text, at):
        cells = list(cell.finditer(text, *row.span(1)))
        if len(cells) != count or (not found and at > header.end() + 4 * len(header[0])):
            break
        if is_distinctive(value := cells[place][0].strip("`\"'")):
            start = text.index(value, cells[place].start())
            found.append(Found(start, start + len(value), kind, may_spread=False))
        at = row.end()
    return found
