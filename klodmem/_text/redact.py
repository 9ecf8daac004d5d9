"""Replacing private spans and recognisable credentials.

Every byte of every transcript passes through here, so no pattern runs over the whole text. Plain
substring searches find the few places worth a look, and bounded patterns are tried only there. That
also keeps the time linear on hostile input.
"""

import re
import string
from collections.abc import Iterator

MARK = "[REDACTED]"
_Span = tuple[int, int]

_TOKEN_CHARACTERS = (string.ascii_letters + string.digits + "_-.").encode()
_RUNS = bytes(ord("x") if byte in _TOKEN_CHARACTERS else ord(" ") for byte in range(256))
_LONG_RUN = b"x" * 20
_TOKEN = re.compile(
    rb"""(?<![A-Za-z0-9])(?:
        sk-(?:ant|proj|svcacct|admin|or)-[\w-]{12,}+
      | sk-[\w-]{0,12}[A-Za-z0-9]{20}[\w-]*+
      | (?:[sr]k_(?:live|test)|whsec|gh[pousr])_[A-Za-z0-9]{12,}+
      | (?:github_pat_|glpat-|glrt-|xox[a-z]-|xapp-\d|pypi-Ag|GOCSPX-|AIza|AGE-SECRET-KEY-|ATATT|sk_car_)[\w-]{12,}+
      | (?:npm|hf|gsk|r8|shpat|shpss|dop_v1|sbp|lin_api|ntn|secret)_[A-Za-z0-9]{30,}+
      | (?:xai|pplx|tskey-auth)-[A-Za-z0-9-]{0,20}[A-Za-z0-9]{28,}+
      | (?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])
      | dapi[a-f0-9]{32}
      | (?:ya29|hvs|SG)\.[\w-]{20,}+(?:\.[\w-]++)?
      | (?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+
    )""",
    re.VERBOSE,
)
_PRIVATE_TAG = re.compile(rb"<(/?)private(?:\s[^<>]{0,200})?>")
_KEY_START = re.compile(rb"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_END = re.compile(rb"-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_LINE = re.compile(rb".{0,120}?[A-Za-z0-9+/=]{20,}+(?:\s{1,4}[A-Za-z0-9+/]{1,19}={1,2})?", re.DOTALL)
_URL_SECRET = re.compile(
    rb"://(?:[^\s/:@]{0,100}:(?![${<])(?!\d{1,5}[/?#])([^\s/\"'`]{1,200})@"
    rb"|(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,200}))"
)
_HEADER_SECRET = re.compile(
    rb"(?:bearer|authorization\\?[\"']?\s{0,4}[:=]\s{0,4}\\?[\"']?(?:basic|token))\s{1,4}([\w.~+/=-]{12,}+)",
    re.I,
)
_USER_OPTION = re.compile(rb"curl\s[^\n]{0,300}?(?:-u|--user)\s{1,4}[\"']?[^\s:]{1,100}:(?![${<])([^\s\"']{3,200})")

_SECRET_WORDS = (b"key", b"token", b"secret", b"pass", b"pwd", b"credential")
_ASSIGNMENT = re.compile(
    rb"""(?P<rest>[\w-]{0,40}+) (?:\\?["'`]\]?|\*\*)?
    (?P<sign> [ ]{0,4}:[ ]?(?:str|string|String)[ ]{0,4}=[ ]{0,4}
        | [ \t]{0,24}(?::=|=>|=(?!=)|:(?!:)(?:\*\*)?)[ \t]{0,24}
        | [ ]is[ ] | [ ] )
    (?: b?\\?(?P<quote>["'`])(?P<quoted>(?:(?!\\?(?P=quote)).){1,400}+)\\?(?P=quote)
        | (?P<bare>[^\s"'`,;()\[\]{}<>\\]++) )""",
    re.VERBOSE,
)
_BARE_REST = re.compile(rb"\S+")
_SECRET_NAME = re.compile(
    rb"(?:(?P<password>passw(?:or)?d|passphrase|(?:\A|_)pass|pwd)|secret|token|credentials?"
    rb"|(?:api|secret|access|private|signing|encryption|auth|licen[cs]e|account|master|client|app)_?key)"
    rb"(?:_(?:base|value|prod|production|dev|staging|test|live|old|new)|_?\d{1,2})?\Z"
)
_NOT_A_VALUE = re.compile(
    rb"(?i)[$%<{*&#~]|\[REDACTED|\.{1,3}/|/[a-z_./-]+\Z|https?://|\d{1,3}\Z|(?:str|string|int|bool|boolean|bytes|any"
    rb"|none|null|nil|undefined|true|false|yes|no|required|optional|secretstr|include|omit|write|read|await|new)\Z"
)
_IDENTIFIER = re.compile(rb"[A-Za-z_]+[.:!?]?\Z|[A-Za-z_]\w*(?:(?:\??\.|::|->?)[A-Za-z_]+)+[.:!?]?\Z")


def redact(text: str, *, keep_lines: bool = False) -> str:
    """`keep_lines` leaves the newlines of what is removed, so that line numbers stay true."""
    raw = text.encode("ascii", "replace")  # one byte for each character, so positions carry over
    lower = raw.lower()
    spans = _token_spans(raw)
    for word in _SECRET_WORDS:
        if word in lower:
            spans.extend(_assignments(raw, lower, word))
    if b"private" in lower:
        spans.extend(_private_spans(lower))
        spans.extend(_key_spans(raw))
    for trigger, pattern in (
        (b"://", _URL_SECRET),
        (b"bearer", _HEADER_SECRET),
        (b"authorization", _HEADER_SECRET),
        (b"curl", _USER_OPTION),
    ):
        if trigger in lower:
            spans.extend(_group_spans(raw, lower, trigger, pattern))
    del raw, lower  # a text may be 32 MB
    return _replace(text, spans, keep_lines) if spans else text


def _replace(text: str, spans: list[_Span], keep_lines: bool) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += text[done:start], MARK
        if keep_lines:
            pieces.append("\n" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _token_spans(raw: bytes) -> list[_Span]:
    runs = raw.translate(_RUNS)
    spans = []
    start = runs.find(_LONG_RUN)
    while start >= 0:
        end = runs.find(b" ", start)
        end = len(raw) if end < 0 else end
        while match := _TOKEN.search(raw, start, end):
            spans.append(match.span())
            start = match.end()
        start = runs.find(_LONG_RUN, end)
    return spans


def _private_spans(lower: bytes) -> Iterator[_Span]:
    depth = start = 0
    for tag in _PRIVATE_TAG.finditer(lower):
        if not tag[1]:
            start = start if depth else tag.start()
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                yield start, tag.end()
    if depth:
        yield start, len(lower)


def _key_spans(raw: bytes) -> Iterator[_Span]:
    closing = _KEY_END.search(raw)
    end = 0
    while opening := _KEY_START.search(raw, end):
        end = opening.end()
        if closing and closing.start() < end:
            closing = _KEY_END.search(raw, end)
        if closing and closing.start() - end < 20_000:
            end = closing.end()
        else:  # output that was cut short: take the key's lines, and leave what follows them
            while line := _KEY_LINE.match(raw, end):
                end = line.end()
        yield opening.start(), end


def _group_spans(raw: bytes, lower: bytes, trigger: bytes, pattern: re.Pattern[bytes]) -> Iterator[_Span]:
    at = lower.find(trigger)
    while at >= 0:
        match = pattern.match(raw, at)
        if match and not (pattern is _HEADER_SECRET and match[1].islower() and _IDENTIFIER.match(match[1])):
            yield match.span(match.lastindex or 0)
        at = lower.find(trigger, match.end() if match else at + 1)


def _assignments(raw: bytes, lower: bytes, word: bytes) -> Iterator[_Span]:
    at = lower.find(word)
    while at >= 0:
        following = at + len(word)
        # The window bounds the work for each occurrence; a longer value is followed to its end below.
        if match := _ASSIGNMENT.match(raw, following, following + 600):
            if match["sign"] == b" " and raw.find(b"--", max(at - 24, 0), at) < 0:
                pass  # by far the commonest case: the word in a sentence
            elif _is_secret(raw, at, match):
                start, following = match.span("quoted" if match["quote"] else "bare")
                if following == match.endpos and (rest := _BARE_REST.match(raw, following)):
                    following = rest.end()
                yield start, following
        at = lower.find(word, following)


def _is_secret(raw: bytes, at: int, match: re.Match[bytes]) -> bool:
    """Tell `DB_PASSWORD=hunter2` from `password = form.password`, `max_tokens=500` and `token: str`."""
    before = raw[max(at - 24, 0) : at]
    name = raw[at - len(before) + len(before.rstrip(_TOKEN_CHARACTERS[:-1])) : match.end("rest")]
    known = _SECRET_NAME.search(name.lower().replace(b"-", b"_"))
    value = match["quoted"] or match["bare"]
    if not known:
        return name.endswith(b"_KEY") and len(value) >= 16 and _looks_random(value)
    if _NOT_A_VALUE.match(value) and not (value[:1] in b"$%*&#" and _looks_random(value[1:])):
        return False
    password = bool(known["password"])
    if name in (b"PWD", b"OLDPWD", b"PASS", b"pass", b"Pass") and not (match["quote"] or match["sign"] == b"="):
        return False  # a test runner's verdict
    if name.endswith(b"PWD") and value.startswith(b"/"):
        return False
    if len(value) < (4 if password else 6):
        return False
    sign = match["sign"]
    if sign in (b" ", b" is "):
        return (sign == b" is " or name.startswith(b"--")) and _looks_random(value)
    if match["quote"]:
        return password or b" " not in value
    after = raw[match.end() : match.end() + 1]
    if after in (b"(", b"[", b"{", b"<"):
        return False
    if not _IDENTIFIER.match(value):
        return True
    if b"." in value or (b" " in sign and any(word in value.lower() for word in _SECRET_WORDS)):
        return False
    if sign == b"=":
        return name.isupper() or (after not in (b",", b")") and value.lower() != name.lower())
    return (password or name.isupper()) and after in (b"", b"\n", b"\r")


def _looks_random(value: bytes) -> bool:
    """Letters and digits together, which words and references to variables seldom are."""
    digits = len(value) - len(value.translate(None, b"0123456789"))
    return 0 < digits < len(value) and b" " not in value and not value.startswith(b"{")
