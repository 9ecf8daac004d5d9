"""Secrets that something announces: a name such as `DB_PASSWORD`, or a place such as `mysql -p`.

Either is followed by a value, which is read in the same way: find where it ends, and then whether
it is a secret or only code, prose or a placeholder.
"""

import re
from enum import StrEnum
from functools import lru_cache

from klodmem._text.fences import MARGIN
from klodmem._text.secrets.looks import is_distinctive, is_placeholder, is_random, is_words
from klodmem._text.secrets.scan import (
    LETTERS_AND_DIGITS,
    REACH,
    REDACTED,
    Found,
    any_of,
    line_before,
    run_start,
    scan,
    verbose_pattern,
)


class Expect(StrEnum):
    """Which values count as a secret after a name."""

    NOTHING = "nothing"
    NON_WORDS = "non-words"  # `token: a8f3k2`, but not `token: export`
    ANYTHING = "anything"  # even `password: swordfish`


def labelled_secrets(text: str, folded: bytes) -> list[Found]:
    """Find the values that a secret's name or a usual place announces."""
    named = scan(text, folded, _NAME_TRIGGERS, _after_name)
    return named + scan(text, folded, _PLACE_TRIGGERS, _in_place)


# Names

# Most mentions of a word like "token" are prose or code. These two spare them the full patterns.
_CODE_FOLLOWS = r"[ ]*+ :?=? [ ]*+ [a-z_.]{1,80}+ (?: [,)]\s | \([a-z_.]*+[,)]\s | [ ]\{ )"
_LINK_MAY_FOLLOW = any_of(
    r"""["'`*>\[<?|\r\n\\:=]""",
    r"""\(["']""",
    r",\w",  # the next heading of a CSV file
    r"[ \t]++ (?: is | for | by | string ) \b",
    r"[ \t]++ (?! [a-z]{1,9}+ [ ,:] )",  # anything but the next word of a sentence
)
_MAY_TAKE_VALUE = rf"(?= [\w-]{{0,40}}+ (?!{_CODE_FOLLOWS}) {_LINK_MAY_FOLLOW} )"
_NAME_TRIGGERS = (
    # "key", "psk" and "token", but not "tokens" or "tokenizer"
    rf"k (?: ey | (?<=psk) | (?<=tok)en(?!s|i) ) {_MAY_TAKE_VALUE}",
    # "pw", "pwd", "phrase" and "pass", but not "passed" or a test's "--- PASS"
    rf"p (?: wd?(?![a-z]) | hrase | ass(?!ed|es|ing)(?<!--[ ]pass) ) {_MAY_TAKE_VALUE}",
    # "secret", from its rarer letter c on
    rf"cret {_MAY_TAKE_VALUE}",
)
_NAME_CHARACTERS = LETTERS_AND_DIGITS + "_.-"
_FIRST_OF_TWO_WORDS = r"(?i) \b (?: api | access | secret | license | seed | recovery ) [ ] \Z"

# The next patterns are matched against a name in snake case.
_SURE_NAME = any_of(
    r"passw (?: or[dt] | d ) | secret | psk",
    r"(?: pass | seed | recovery ) _? phrase",
    r"(?: api | secret | access | private | signing | encryption | auth ) _? key",
    r"(?: licen[cs]e | account | master | client | app | subscription ) _? key",
    r"(?: api | auth | access | refresh | bearer | bot | private | secret ) _? token",
    r"(?: db | sql | pg | redis | smtp | mail | ftp | ssh | wifi | proxy ) _? (?: pass | pwd? )",
    r"(?: admin | root | user | become | store | key | require ) _? (?: pass | pwd? )",
)
_AMBIGUOUS_NAME = r"(?: token | (?<![a-z]) (?: pass | pwd? ) )"
# A name may end by saying which of several secrets it is.
_NAME_END = r"""(?: _? (?: base | value | prod | production | staging | dev | test | live
    | old | new | primary | secondary | \d\d? ) )*+ \Z"""
_OTHER_KEY = r"(?: public | cache | primary | foreign | sort | partition | storage | routing ) _key"
# The last word of a name that is about a secret, as in DB_PASSWORD_FILE.
_ABOUT_A_SECRET = r"""_ (?: id | name | file | path | dir | url | uri | endpoint | type | ref | arn
    | count | limit | length | size | ttl | at | time | env | var | header | prefix | pattern
    | regex | format | method | mode | algorithm | version | field | label | error | policy
    | provider | host ) s? \Z"""


def _after_name(text: str, trigger_start: int, trigger_end: int) -> list[Found]:
    """Find the secrets given to the name of which a trigger matched a part, such as "pass"."""
    start, end = _whole_name(text, trigger_start, trigger_end)
    name = text[start:end]
    if expected_after(name) is Expect.NOTHING:
        return []
    before = line_before(text, start)
    cells = _column_cells(text, start, before)
    if cells:
        return [Found(first, last, _kind(name)) for first, last in cells]
    link = verbose_pattern(_LINK).match(text, end, start + REACH)
    if not link:
        return []
    return value_at(text, link.end(), _kind(name), _expected_after_link(link, name, before))


@lru_cache(maxsize=1024)
def _kind(name: str) -> str:
    """Return a name as it may be shown. One that is not words may be part of a secret itself."""
    return name.strip("-.") if is_words(name) else "secret"


def _whole_name(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a part of a name to all of it, as from "key" to `app.api_key_2` or `API key`."""
    start = run_start(text, start, _NAME_CHARACTERS, reach=60)
    if text[start - 1 : start] == " ":
        first_word = verbose_pattern(_FIRST_OF_TWO_WORDS).search(text, max(start - 10, 0), start)
        if first_word:
            start = first_word.start()
    rest = verbose_pattern(r"[\w-]{1,40}").match(text, end)
    return start, rest.end() if rest else end


@lru_cache(maxsize=4096)
def expected_after(name: str) -> Expect:
    """Judge a name by itself."""
    snake_case = verbose_pattern(r"[ .-] | (?<=[a-z\d])(?=[A-Z])").sub("_", name).lower()
    if verbose_pattern(_SURE_NAME + _NAME_END).search(snake_case):
        return Expect.ANYTHING
    is_variable = name.isupper() and "_" in name
    if verbose_pattern(_AMBIGUOUS_NAME + _NAME_END).search(snake_case):
        return Expect.ANYTHING if is_variable else Expect.NON_WORDS
    if not is_variable or verbose_pattern(f"{_ABOUT_A_SECRET} | {_OTHER_KEY}").search(snake_case):
        return Expect.NOTHING
    # STRIPE_KEY, or a secret's word in the middle, as in GITHUB_TOKEN_CI.
    if verbose_pattern(f"_key {_NAME_END} | {_SURE_NAME}_ | {_AMBIGUOUS_NAME}_").search(snake_case):
        return Expect.NON_WORDS
    return Expect.NOTHING


# Links: what stands between a name and its value

_MAYBE_NEXT_LINE = rf"[ \t]* (?: (?:\r?\n|\\n) {MARGIN} )?"
_VALUE_LABEL = any_of(
    r"""(?:\\?["'])? (?: (?:Parameter)?[Vv]alue | default ) \\?["']? [ ]* [:=] [ ]*""",
    r"-- (?: value | body ) [ =]",
)
# name: DB_PASSWORD, followed by value: …
_PAIR = rf"""\\?["']? (?: , | [ ]\{{ )? {_MAYBE_NEXT_LINE} {_VALUE_LABEL}"""
_END_OF_TAG = any_of(
    r""" "? (?: [ ][\w:]+="[^"]*" )* > """,  # <password type="text">…
    rf"</\w+> {_MAYBE_NEXT_LINE} <(?:string|value)>",  # <key>password</key><string>…
)
_ELEMENT = rf"{_END_OF_TAG} \s*+ (?= <!\[CDATA | [^<\n]++ \s* </ )"
_SETTER = r"""\( (?=["'])"""  # setPassword("…")
_NEXT_ARGUMENT = r"""["'] , [ ]? (?=["'])"""  # getenv("PASSWORD", "…")
_FALLBACK = r"""(?:["'][)\]])? [ ] (?: \|\| | \?\? | or ) [ ] (?=["'])"""  # env.PASSWORD || "…"
# getByLabel("Password").fill("…")
_FORM_FIELD = r"""["'] (?:[ ]\})? \) \. (?: fill | type | send_?[Kk]eys ) \( (?=["'])"""
_AFTER_ASSIGNED_NAME = any_of(
    r"""\\? ["'`] \]?""",  # config["password"] = …
    r"\*\*",  # **Password**: …
    r"[ ] (?i:for) [ ] \S+? (?= :[ ] | [ ]= )",  # Password for ada: …
)
_STRING_TYPE = r"[ :]+ &? [Ss]tr (?:ing)?"
_ASSIGNMENT_SIGN = r"(?: := | => | \?= | =(?!=) | :- | :(?!:)(?:\*\*)? | ： )"
_VALUE_ON_NEXT_LINE = any_of(
    rf"[|>][-+]? \r?\n {MARGIN}",  # a block of YAML
    rf"""(?<==) \r?\n {MARGIN} (?=["'])""",
)
_ASSIGNMENT = rf"""{_AFTER_ASSIGNED_NAME}? (?:{_STRING_TYPE})?
    [ \t]*+ {_ASSIGNMENT_SIGN} [ \t]*+ {_VALUE_ON_NEXT_LINE}?"""
_SENTENCE = any_of(
    r"[ ] (?: for[ ]\S+[ ] )? is :? [ ]",  # the password is …
    r"(?:\*\*)? [ ]+ \| [ ]+",  # | Password | … |
    r""" "[ ] (?=") """,  # set "Smtp:Password" "…"
)
_SPACE = r"[ \t]++ (?! [A-Z_]{4,40}=\w | [a-z_]{4,40}=\w )"  # but not before the next setting
_LINK = any_of(
    _PAIR,
    _ELEMENT,
    _FALLBACK,
    _FORM_FIELD,
    f"(?P<setter> {_SETTER} )",
    f"(?P<argument> {_NEXT_ARGUMENT} )",
    f"(?P<assignment> {_ASSIGNMENT} )",
    f"(?P<sentence> {_SENTENCE} )",
    f"(?P<space> {_SPACE} )",
)

_OPENING_QUOTE = r"""[bN\\]? ["'`]"""
# A keyword after which a name and its value need only a space between them.
_DECLARATION = any_of(
    r"\b (?i: encrypted | login(?:[ ]\S+)? | define | set | set[ ]-\w+ | env ) [ ]+ \Z",
    r"/: \Z",  # npm's //registry/:_authToken
)
# An unquoted word is a literal if it ends its setting and is not spelt like a variable or a type.
_UNQUOTED_LITERAL = any_of(
    r"""(?<=\w=) (?! [a-z]+[A-Z_] ) [^\s,;)]{6,}? (?: \Z | [\s"'`] | ;\w | \\n )""",
    r"""(?! [A-Z]?[a-z]+[A-Z_] | \S* (?: (?i:pass|secret|token|apikey) | Key | _key ) )
        [^\s,;)]{6,}+ (?: \Z | [\r\n] | [ ]+\# )""",
)
# These are nobody's key or token, though they could be a password.
_TYPE_OR_CHOICE = any_of(
    r"(?<=:[ ]) [A-Z][a-z]{2} \w{0,20} (?![\w.-])",  # secret: Buffer
    r"(?<=TOKEN=) [a-z]{3,7} (?![\w.-])",  # FORCE_TOKEN=github
)


def _expected_after_link(link: re.Match[str], name: str, before: str) -> Expect:
    """Judge a name together with its link. `before` is the line up to the name."""
    expected = expected_after(name)
    if link["assignment"]:
        return _expected_after_assignment(link, name, before)
    if link["space"]:
        return _expected_after_space(link, name, before)
    if link["argument"]:
        return _expected_in_next_argument(name, before)
    if link["setter"]:
        is_setter = verbose_pattern(r"(?: [Ss]et | [Ww]ith ) [^.]* \Z | \.password \Z").search(name)
        return expected if is_setter else Expect.NOTHING
    if link["sentence"]:
        return Expect.NON_WORDS if expected is Expect.ANYTHING else Expect.NOTHING
    return expected


def _expected_after_assignment(link: re.Match[str], name: str, before: str) -> Expect:
    """Judge `name = …` or `name: …`, where plain words may be a literal or a piece of code."""
    text, position, sign = link.string, link.end(), link[0].strip()
    if link[0] == ":" and before.endswith(":"):
        return Expect.NOTHING  # inside an address, as in arn:aws:…:secret:shop
    if name == "PASS" and sign == ":":
        return Expect.NOTHING  # a test's verdict
    is_password = "pass" in name.lower() or "pw" in name.lower()
    is_beside_user = name.lower() in ("pass", "pw", "pwd") and "user" in before.lower()
    if expected_after(name) is Expect.NON_WORDS and not is_beside_user:
        return Expect.NON_WORDS
    if not is_password and verbose_pattern(_TYPE_OR_CHOICE).match(text, position):
        return Expect.NON_WORDS
    is_variable = name.isupper() and link[0].rstrip() in ("=", ":")
    if is_variable or verbose_pattern(_OPENING_QUOTE).match(text, position):
        return Expect.ANYTHING
    if name.startswith(("self.", "this.")):
        return Expect.NON_WORDS
    if verbose_pattern(_UNQUOTED_LITERAL).match(text, position, position + 80):
        return Expect.ANYTHING
    return Expect.NON_WORDS


def _expected_after_space(link: re.Match[str], name: str, before: str) -> Expect:
    """Judge a name that only a space follows, which is usually a word of a sentence."""
    expected = expected_after(name)
    is_quoted = bool(verbose_pattern(_OPENING_QUOTE).match(link.string, link.end()))
    if verbose_pattern(_DECLARATION).search(before):
        return expected
    if is_quoted and before.lower().endswith("with "):
        return expected  # CREATE ROLE … WITH PASSWORD '…'
    is_option = name.startswith("-")
    opens_line = expected is Expect.ANYTHING and verbose_pattern(MARGIN).fullmatch(before)
    if not is_option and not opens_line:
        return Expect.NOTHING
    # In `secret "db-creds" not found`, the quotes hold a name.
    if is_quoted and name != "secret":
        return expected
    return Expect.NON_WORDS


def _expected_in_next_argument(name: str, before: str) -> Expect:
    """Judge `"name", "…"`, which may be a call that sets a value, or just a list of names."""
    is_first_argument = verbose_pattern(r"""\( [ ]? ["'] \#? \Z""").search(before)
    if not is_first_argument and not name.startswith("--"):
        return Expect.NOTHING
    return expected_after(name) if name.isupper() else Expect.NON_WORDS


# Tables

_HEADING = r"""["*\w-]++ (?: [ ] ["*\w-]++ )?"""  # one or two words
_AFTER_HEADING = r"(?: [ ]*+ [|│,\t] [ ]*+ | [ ]{2,}+ | [ ]? (?=\r?\n) )"
_HEADER_ROW = rf"[|│\ \t]*+ (?: {_HEADING} {_AFTER_HEADING} ){{2,}}+ \r?\n"
_ROW = r"(?: [-+|:=─┼├┤ ]++ \r?\n )? (?P<cells>.+) \n?"  # perhaps after a rule
_CELL = r"[^|│,\t\ \r\n]++ (?: [ ] [^|│,\t\ \r\n]++ )*+"


def _column_cells(text: str, name_start: int, before: str) -> list[tuple[int, int]]:
    """If a name heads a table's column, return the spans of the distinctive values below it."""
    line_start = name_start - len(before)
    header = verbose_pattern(_HEADER_ROW).match(text, line_start, line_start + REACH)
    if not header:
        return []
    headings = list(verbose_pattern(_CELL).finditer(text, *header.span()))
    column = sum(heading.end() <= name_start for heading in headings)
    # Give up on a column that starts with no secrets, or each row could be read as a header again.
    give_up_at = header.end() + 4 * len(header[0])
    spans: list[tuple[int, int]] = []
    row = verbose_pattern(_ROW).match(text, header.end())
    while row and (spans or row.start() <= give_up_at):
        cells = list(verbose_pattern(_CELL).finditer(text, *row.span("cells")))
        if len(cells) != len(headings) or column >= len(cells):
            break
        value = cells[column][0].strip("`\"'")
        if is_distinctive(value):
            start = text.index(value, cells[column].start())
            spans.append((start, start + len(value)))
        row = verbose_pattern(_ROW).match(text, row.end())
    return spans


# Places

_PLACE_TRIGGERS = (
    "-"
    + any_of(
        r"(?<=[ ]-) (?: [pu] | [aw][ ] | -user | -password-stdin )",
        r"(?<=htpasswd[ ]-)",
        r"----begin",
        r"securestring",
    ),
    ":"
    + any_of(
        r"// (?= [^\s/:]*+ : )",  # an address with a user or a port
        r"0000: (?=[a-z*])",  # the port in a line of .pgpass
        r"(?<=authoriqation:) | (?<=authoriqation.:)",  # z is folded to q
    ),
    r"""y (?<=[ ]by) [ ] ["']""",
    # The first test only saves time: it checks the last letter of all these words at once.
    r"""\( (?<=[hlnitop=].) (?: (?<=auth.) | (?<=auth=.) | (?<=credential.) | (?<=login.)
        | (?<=connect.) | (?<=connection.) | (?<=mysqli.) | (?<=pdo.) | (?<=@tcp.) )""",
)

_KEY_TITLE = r"[ ] [A-Z0-9 ]{0,30} PRIVATE[ ]KEY (?:[ ]BLOCK)? -----"
_UP_TO_NEXT_KEY = r"(?: (?!-----BEGIN) . )"
_BASE64_LINE = r"[A-Za-z0-9+/=]{20,}+ (?: \s{1,4} [A-Za-z0-9+/]{1,19} ={1,2} )?"
_PRIVATE_KEY = f"(?s) -----BEGIN {_KEY_TITLE}" + any_of(
    f"{_UP_TO_NEXT_KEY}{{0,20000}}? -----END {_KEY_TITLE}",
    # Output that was cut short has no END line. Take the key's lines, and leave what follows.
    f"(?: {_UP_TO_NEXT_KEY}{{0,120}}? {_BASE64_LINE} )++",
)

# A password as typed may hold an @. It ends at the @ before a sure host, or else at the last one.
_HOST = any_of(
    r"[\w.-]+ \.[a-z]{2,} [:/]",
    r"""[\w\[$\{] (?: (?!",") [^\s@] )*+ (?!@)""",
)
_PASSWORD_IN_URL = r"""(?: (?! :// | "," ) \S ){1,200}?"""  # but not on into the next URL or string
_PORT = r"""(?: \d{2,5} | port ) [/?\#"'`,)\\] | \$?\{\w+\} [/@]"""
# In each of these patterns, the one group that matches is the password.
_PASSWORD_AHEAD = any_of(
    rf""":// [^\s/:"'\[]{{0,100}}+ : (?!{_PORT}) ({_PASSWORD_IN_URL}) @ (?={_HOST})""",
    r":5432: [\w*-]+ : [\w*-]+ : (\S+)",  # a line of .pgpass
)
_PASSWORD_BEHIND = any_of(
    r"""(?<![^\s"'`=]) \w+ : (?!//) (\S{1,80}) @tcp\( \Z""",  # user:…@tcp(host)
    r"""echo[ ] (?: "(\S+)" | '(\S+)' | (\S+) ) [ ]? \| [^|]+ --password-stdin \Z""",
)
# An option that takes a password, and the programs for which it does.
_PASSWORD_OPTIONS = (
    (r"-p (?! \s | \d+:\d )", r"mysql | mariadb"),
    (r"-p [ ]?", r"sshpass (?!.*[ ]ssh[ ]) | mongo | (?:docker|podman|az|oc|cf|registry)[ ]login"),
    (r"-P [ ]?", r"sqlcmd | zip | unzip"),
    (r"-a [ ]", r"redis-cli"),
    (r"-w [ ]", r"ldap"),
    (r"-\w*b\w* [ ] \S+ [ ] \S+ [ ]", r"htpasswd"),
    (r"""(?i) -securestring [ ] (?:-string[ ])? (?=["'])""", r"(?i:convertto)"),
    (r"(?i) y [ ]", r"(?i: (?:user|grant) \b .* identified ) | IDENTIFIED"),  # the end of "BY"
)
_USER_OPTION = r"-u [ ]? | --user [ =]"
# What leads from a trigger to a value that is a secret unless it is words.
_LEADS = any_of(
    r""": [ ]? \\?["']? (?i: bearer | basic | token | bot ) [ ] (?=\S{8})""",  # a header
    r""": [ ]? (?= ["'] \S+ ["'] )""",  # the same with no scheme
    # The argument after a user's name: login("ada", "…"), connect(host, 22, "ada", "…")
    r"""\( (?: [^(),\n]++ , [ ]? ){0,2}? ["'] [A-Za-z] [\w.@-]*+ (?<!localhost) ["'] , [ ]?
        (?=["'])""",
)


def _in_place(text: str, start: int, end: int) -> list[Found]:
    """Find the secret at a trigger: a private key, or a password in an address or a command."""
    if text.startswith("-----", start):
        key = verbose_pattern(_PRIVATE_KEY).match(text, start)
        return [Found(key.start(), key.end(), "private key")] if key else []
    password = verbose_pattern(_PASSWORD_AHEAD).match(text, start, start + REACH)
    if text.endswith(("@tcp(", "-stdin"), 0, end):
        line_start = start - len(line_before(text, start))
        password = verbose_pattern(_PASSWORD_BEHIND).search(text, line_start, end)
    if password:
        return _password_in(password)
    lead = verbose_pattern(_LEADS).match(text, start, start + REACH)
    if lead:
        return value_at(text, lead.end(), "password", Expect.NON_WORDS)
    if text[start] in ":(":
        return []
    return _after_option(text, start)


def _password_in(match: re.Match[str]) -> list[Found]:
    """Return the group that matched as a password, unless it is a placeholder."""
    group = match.lastindex or 0
    if is_placeholder(match[group]):
        return []
    start, end = match.span(group)
    return [Found(start, end, "password", is_distinctive(match[group]))]


def _after_option(text: str, start: int) -> list[Found]:
    """Find the password after the option that starts here, if its program takes one there."""
    lines = text[max(start - REACH, 0) : start].replace("\\\n", " ")
    command = verbose_pattern(r"\n | [ ][|&] | ;[ ]").split(lines.rpartition("\n")[2])[-1]
    for option_pattern, programs in _PASSWORD_OPTIONS:
        option = verbose_pattern(option_pattern).match(text, start, start + REACH)
        if option and verbose_pattern(rf"\b (?:{programs})").search(command):
            return value_at(text, option.end(), "password", Expect.ANYTHING)
    option = verbose_pattern(_USER_OPTION).match(text, start)
    if not option or "curl" not in command:
        return []
    for login in value_at(text, option.end(), "password", Expect.ANYTHING):
        user, _, password = text[login.start : login.end].partition(":")
        if not password and is_random(user):
            return [Found(login.start, login.start + len(user), "key", spreads=True)]
        if password and not is_placeholder(password):
            password_start = login.end - len(password)
            return [Found(password_start, login.end, "password", is_distinctive(password))]
    return []


# Values

# In each of these, the one group that matches is what the quotes hold.
_QUOTED = r"""(?: (?: r?[bf] | [Nr@] ) (?=["']) )?""" + any_of(
    r"""\\" ( (?: \\\\\\?. | \\[^"] | [^\\"\n] )*+ ) \\" """,  # JSON inside JSON
    r"""(?<=:[ ]) " (\S+) " (?= \r?\n | \Z )""",  # a tool's argument, where nothing is escaped
    r""" " ( (?: \\. | [^\\"\n] )*+ ) " """,
    r"' ( (?: \\. | '' | [^\\'\n] )*+ ) '",
    r"` ( [^`\n]*+ ) `",
    r"""(?<=[\w"]>) ( [^<\n]++ ) (?=</)""",  # the text of an XML element
)
# What ends an unquoted value. Most punctuation does not, since passwords hold it.
_UNQUOTED_END = any_of(
    r"\s | \Z",
    r"[\u3000-\u9fff\uff00-\uffef]",  # Chinese and Japanese text has no spaces
    r"[;&,] [A-Za-z_]{3} [\w.]{0,30}+ (?:[ ][A-Z]\w+)? =",  # the next setting: ;User Id=
)
# A line break that is written as \n, if what follows looks like the start of a line.
_ESCAPED_NEWLINE = r"""(?<!\\) (?:\\r)? \\n (?= [\w-]{2,40}+[=:] | [\s"\#] | [+-]?\\[nt] )"""
# What follows a quote that really closes its string.
_AFTER_STRING = r"""(?= [,;.:)\]}>"'\\]{0,8}+ (?:\s|\Z) | [,\]}]+["'] | > )"""
# Closing punctuation belongs to the sentence or the code, unless the value has such marks inside.
_BEFORE_PUNCTUATION = r"""(?: \[REDACTED\] | [\w+/=.!@\#$%*~-]++ ) (?= [,;)\]}"'`\\]+ \Z )"""

_EXAMPLE = any_of(
    r"(?i: \A your | [_-] here \Z | token \Z )",
    r"(?i: (?:\A|[_-]) (?: your | example | placeholder | dummy | fake | test | mock ) [_-] )",
    r"_ (?: PASSWORD | SECRET | KEY ) \Z",  # the name of a variable
)
_MESSAGE = r"(?i: password | passphrase | token | \bkey ) | \A [A-Z].* (?i:secret) | \A \W* [ ]"
_SECRET_WORD = r"(?i: pass | pwd | secret | token | (?<![a-z])key | apikey ) | Key"
_IDENTIFIER = r"[A-Za-z_]\w*+"
_CODE = rf"""[&*!@$(\[{{]{{0,3}}
    (?P<path> {_IDENTIFIER} (?: (?: [?!]?\. | :: | -> ) {_IDENTIFIER} )*+ )
    (?: (?P<call> [(\[{{<].* | \)\.[a-z_]+\(.* ) | [?!.:,;)\]}}>"'`]* )"""
_ENDS_LIKE_CODE = r"[])}>(\[{,] [;.?!`]? \Z | [])] \.[a-z_]{2}"

# Values that may name something else, so that their copies must stay.
_LIKE_A_TERM = r"[A-Za-z_-]+ \d{1,3} [a-z_-]*"  # word2vec
_LIKE_CODE = any_of(
    r"[A-Za-z_]+ \d (?![a-z]) [A-Za-z_]*",  # adminUser2
    r"\W* \w* [_.] [A-Za-z]{3} .*",  # rust.Handle25519
)
# Passwords that are too short or too wordy to be distinctive, and yet are not everyday words.
_MEMORABLE = any_of(
    r"(?i: (?! test | [\da-f]+\Z ) (?=.*\d) (?=(?:.*[a-z]){4}) \w{7} )",  # hunter2
    r"(?=.*[a-z]) [A-Za-z] [A-Za-z_ -]{15,}",  # correct-horse-battery
)


def value_at(text: str, position: int, kind: str, expected: Expect) -> list[Found]:
    """Return the value that starts here, if it is a secret."""
    if expected is Expect.NOTHING:
        return []
    before = line_before(text, position)
    open_quote = _open_quote(before)
    if open_quote and _closes_string(text, position, open_quote):
        return []
    quoted = verbose_pattern(_QUOTED).match(text, position, position + 10 * REACH)
    if quoted:
        found = _quoted_value(quoted, kind, expected)
    else:
        found = _unquoted_value(text, position, kind, expected)
    if not found:
        return []
    if expected is Expect.ANYTHING and _sets_variable(before):
        value = text[found.start : found.end]
        if verbose_pattern(_MEMORABLE).fullmatch(value) and not verbose_pattern(
            _SECRET_WORD
        ).search(value):
            return [found._replace(spreads=True)]
    return [found]


def _open_quote(before: str) -> str:
    """Return the innermost quote that is still open at the end of this line, if any."""
    # An apostrophe inside a word is no quote.
    quotes: list[str] = verbose_pattern(r"""["`'] (?<! [A-Za-z]' (?=[A-Za-z]) )""").findall(before)
    for quote in reversed(quotes):
        if quotes.count(quote) % 2:
            return quote
    return ""


def _closes_string(text: str, position: int, quote: str) -> bool:
    """Tell whether the open string ends here, as in `input("Password: ")`."""
    closing = verbose_pattern(rf"\\? {quote} (?: [,;.)\]}}]* (?:\s|\Z) | \+[a-z]{{3}} )")
    return bool(closing.match(text, position, position + REACH))


def _sets_variable(before: str) -> bool:
    """Tell whether a line ends like `NAME=`, after which comes a literal and never code."""
    return before.endswith("=") and before[-2:].isupper()


def _quoted_value(quoted: re.Match[str], kind: str, expected: Expect) -> Found | None:
    """Return what the quotes hold, if it is a secret."""
    group = quoted.lastindex or 0
    value = quoted[group]
    is_f_string = quoted[0].startswith(("f", "rf")) and "{" in value
    if is_f_string or not _is_secret(value, expected):
        return None
    may_be_term = expected is Expect.NON_WORDS and verbose_pattern(_LIKE_A_TERM).fullmatch(value)
    start, end = quoted.span(group)
    return Found(start, end, kind, spreads=is_distinctive(value) and not may_be_term)


def _unquoted_value(text: str, start: int, kind: str, expected: Expect) -> Found | None:
    """Return the unquoted value that starts here, if it is a secret."""
    before = line_before(text, start)
    ending = verbose_pattern(_unquoted_ending(before))
    run = ending.split(text[start : start + REACH], 1)[0]
    stripped = verbose_pattern(_BEFORE_PUNCTUATION).match(run)
    value = stripped[0] if stripped else run
    if not _is_secret(value, expected) or _is_code(run, before):
        return None
    end = start + len(value)
    if len(run) == REACH:
        end = next(ending.finditer(text, start)).start()
    may_be_code = not _sets_variable(before) and verbose_pattern(_LIKE_CODE).fullmatch(value)
    return Found(start, end, kind, spreads=is_distinctive(value) and not may_be_code)


def _unquoted_ending(before: str) -> str:
    """Return a pattern for what ends an unquoted value that follows this part of a line."""
    endings = [_UNQUOTED_END]
    quote = _open_quote(before)
    if quote:
        endings.append(rf"(?<!\\) \\? {quote} {_AFTER_STRING}")
    if quote == '"' or "\\n" in before:
        endings.append(_ESCAPED_NEWLINE)
    if verbose_pattern(r"[?&] [\w.-]+ = \Z").search(before):  # a parameter of a URL
        endings.append('[&"]')
    return "|".join(endings)


def _is_secret(value: str, expected: Expect) -> bool:
    """Tell whether a value is a secret, and no placeholder, example or message."""
    if expected is Expect.NON_WORDS:
        if len(value) < 6 or " " in value:
            return False
        return not is_words(value) and not is_placeholder(value)
    if len(value) < 4 or is_placeholder(value):
        return False
    if " " in value:
        return not verbose_pattern(_MESSAGE).search(value)
    return not (is_words(value) and verbose_pattern(_EXAMPLE).search(value))


def _is_code(value: str, before: str) -> bool:
    """Tell whether an unquoted value is an expression, such as `form.password` or `get(key)`.

    `Summer2024.Rocks` and `Tr0ub4dor(3xyz` are not.
    """
    code = verbose_pattern(_CODE).fullmatch(value)
    if not code or value.startswith(REDACTED):
        return False
    path = code["path"]
    if code["call"]:
        letters = verbose_pattern(r"\d").sub("", path)
        ends_like_code = bool(verbose_pattern(_ENDS_LIKE_CODE).search(code["call"]))
        return is_words(value) or (ends_like_code and is_words(letters))
    if not is_words(path):
        return False
    if value.startswith(("$", "&", "*")):
        return True
    if path.isidentifier():
        return False
    # `Summer.Rocks` is a password, and so is `summer.rocks` in an env file.
    if path.istitle() or _sets_variable(before):
        return bool(verbose_pattern(f"{_SECRET_WORD} | (?i:env)").search(path))
    return True
