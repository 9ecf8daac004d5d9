"""Where an announced value ends, and whether it is a secret or only code, words or a placeholder."""

from typing import NamedTuple

from klodmem._text.looks import compiled, is_placeholder, is_words

MARK = "[REDACTED]"
Span = tuple[int, int]
REACH = (
    400  # how far a pattern may look from one place, which keeps the time linear on hostile input
)
SECRET_WORD = r"(?i) pass | pwd | secret | token | (?<![a-z])key | apikey | (?-i:Key)"

_QUOTED = r"""(?:(?:r?[bf]|[Nr@])(?=["']))? (?:
      \\" ((?:\\\\\\?. | \\[^"] | [^\\"\n])*+) \\"      # JSON inside JSON
    | (?<=:[ ]) " ([^\s]+) " (?=\r?\n|\Z)               # a tool's argument, in which nothing is escaped
    | \"{3} (.+?) \"{3} | " ((?:\\. | [^\\"\n])*+) "
    | ' ((?:\\. | '' | [^\\'\n])*+) ' | ' ([^'\n]*+) '  # a shell has no escapes here
    | ` ([^`\n]*+) ` | <!\[CDATA\[ (.+?) \]\]> | (?<=[\w"]>) ([^<\n]++) (?=</) )"""
_BARE_END = r"""[\s\u3000-\u9fff\uff00-\uffef] | \Z | &&\s | </\w+> | <br
    | [;&,] (?:amp;)? [A-Za-z_]{3}[\w.]{0,30}+ (?:[ ][A-Z]\w+)? = | ,\\?"\w+\\?": """  # the next setting
_ESCAPED_NEWLINE = r"""| (?<!\\)(?:\\r)?\\n (?=[\w-]{2,40}+[=:] | [\s"\#] | [+-]?\\[nt])"""
_CLOSED_BY_PUNCTUATION = r"""\A (\[REDACTED\] | [\w+/=.!@\#$%*~-]++) [,;)\]}"'`\\]+ \Z"""
_STAND_IN = r"""(?i) \A your | (?:\A|[_-]) (?:your|example|placeholder|dummy|fake|test|mock)[_-] | [_-]here\Z
    | token\Z | (?-i:_(?:PASSWORD|SECRET|KEY)\Z)"""
_MESSAGE = r"(?i:password|passphrase|token|\bkey) | \A[A-Z].*(?i:secret) | \A\W*[ ]"
_LIKE_A_NAME = r"[A-Za-z_]+ \d (?![a-z]) [A-Za-z_]* | \w+(?:Key|Token) | \W* \w* (?:[_.][A-Za-z]{3} | [a-z]\([A-Za-z]{3}) .*"
_CHOSEN = r"""(?i) (?!test|[\da-f]+\Z) (?=.*\d) (?=(?:.*[a-z]){4}) \w{7}  # short, with a digit
    | (?=(?-i:.*[a-z])) [a-z][a-z_ -]{15,}  # several words"""
_TERM = r"[A-Za-z_-]+ \d{1,3} [a-z_-]*"  # such as word2vec, which may be any sort of token
_CODE = r"""[&*!@$(\[{]{0,3} (?P<path>[A-Za-z_]\w*+ (?:(?:[?!]?\.|::|->)[A-Za-z_]\w*+)*+)
    (?P<rest> [(\[{<].* | \)\.[a-z_]+\(.* | [?!.:,;)\]}>"'`]* )"""


class Found(NamedTuple):
    start: int
    end: int
    kind: str = ""  # empty for what is hidden and is no secret
    may_spread: bool = True
    must_spread: bool = False  # even though it is short, or made of words


def line_before(text: str, at: int) -> str:
    return text[max(at - REACH // 2, 0) : at].rpartition("\n")[2]


def run_start(text: str, at: int, characters: str, reach: int) -> int:
    """Where the run of these characters that goes on to here begins."""
    first = max(at - reach, 0)
    start = first + len(text[first:at].rstrip(characters))
    return start + text.startswith(
        ("\\n", "\\t"), max(start - 1, 0)
    )  # that letter belongs to an escape


def secret_at(text: str, at: int, kind: str, words_too: bool) -> list[Found]:
    """The value that starts here, if it is a secret. Plain words are one only with `words_too`."""
    before = line_before(text, at)
    quotes = compiled(r"""["`'] (?<![A-Za-z]'(?=[A-Za-z]))""").findall(before)
    enclosing = next((quote for quote in reversed(quotes) if quotes.count(quote) % 2), "")
    if enclosing and compiled(rf"\\? {enclosing} (?:[,;.)\]}}]*(?:\s|\Z) | \+[a-z]{{3}})").match(
        text, at, at + REACH
    ):
        return []  # the end of a string, as in input("Password: ")
    if quoted := compiled(_QUOTED).match(text, at, at + 10 * REACH):
        start, end = quoted.span(quoted.lastindex or 0)
        is_template = quoted[0].startswith(("f", "rf")) and "{" in quoted[0]
        if is_template or not _is_secret(text[start:end], words_too):
            return []
        may_spread = words_too or not compiled(_TERM).fullmatch(text, start, end)
        return [
            Found(start, end, kind, may_spread, words_too and _is_chosen(text[start:end], before))
        ]
    ending = compiled(_bare_ending(before, enclosing))
    run = ending.split(text[at : at + REACH], 1)[0]
    # Closing punctuation belongs to the sentence or the code, unless the value has such marks inside as well.
    closed = compiled(_CLOSED_BY_PUNCTUATION).match(run)
    value = closed[1] if closed else run
    if not _is_secret(value, words_too) or _is_code(run, before):
        return []
    end = next(ending.finditer(text, at)).start() if len(run) == REACH else at + len(value)
    is_literal = compiled(r"[A-Z]=\Z").search(before[-2:]) or not compiled(_LIKE_A_NAME).fullmatch(
        value
    )
    return [Found(at, end, kind, bool(is_literal), words_too and _is_chosen(value, before))]


def _is_chosen(password: str, before: str) -> bool:
    """Whether a variable is set to one such as `hunter2` or `correct-horse-battery`, which nothing else is called."""
    if not compiled(r"[A-Z]=\Z").search(before[-2:]) or compiled(SECRET_WORD).search(password):
        return False
    return compiled(_CHOSEN).fullmatch(password) is not None


def _bare_ending(before: str, enclosing: str) -> str:
    """A pattern for what ends an unquoted value. Most punctuation does not, since passwords hold it."""
    ending = _BARE_END
    if enclosing:
        ending += (
            rf"""| (?<!\\)\\?{enclosing} (?=[,;.:)\]}}>"'\\]{{0,8}}+(?:\s|\Z) | [,\]}}]+["'] | >)"""
        )
    if enclosing == '"' or "\\n" in before:
        ending += _ESCAPED_NEWLINE
    if compiled(r"[?&][\w.-]+=\Z").search(before):
        ending += r"""| [&"]"""
    return ending


def _is_secret(value: str, words_too: bool) -> bool:
    if value.startswith(MARK):
        return any(map(str.isalnum, value[len(MARK) :]))  # a tail that an earlier release left
    if len(value) < (4 if words_too else 6) or is_placeholder(value):
        return False
    if " " in value:  # a passphrase, unless it is a message about one
        return words_too and not compiled(_MESSAGE).search(value)
    return not is_words(value) or (words_too and not compiled(_STAND_IN).search(value))


def _is_code(value: str, before: str) -> bool:
    """True of `form.password` and `get_token(request)`; false of `Summer2024.Rocks` and `Tr0ub4dor(3xyz`."""
    code = compiled(_CODE).fullmatch(value)
    if not code or value.startswith(MARK):
        return False
    path, rest = code["path"], code["rest"]
    if rest.startswith(("(", "[", "{", "<", ").")):
        is_closed = compiled(r"[])}>(\[{,][;.?!`]?\Z | [])]\.[a-z_]{2}").search(rest)
        return is_words(value) or bool(is_closed and is_words(compiled(r"\d").sub("", path)))
    is_member = compiled(r"\. | :: | ->").search(path)
    # `Summer.Rocks` is no member, nor is `summer.rocks` in an env file, but `settings.SECRET_KEY` is.
    if is_member and (path.istitle() or compiled(r"[A-Z]=\Z").search(before[-2:])):
        is_member = compiled(SECRET_WORD + "| env").search(path)
    return path.startswith(("self.", "this.")) or (
        bool(is_member or value[0] in "$&*") and is_words(path)
    )
