"""Replacing private spans and recognisable credentials.

Every byte of every transcript passes through here, so each pattern that runs over a whole text starts with one
literal: the engine finds those many times faster than a choice of words. That is why some patterns start in the
middle of a word and look behind for the rest. Slower patterns are tried only at the places found, and look only
a bounded distance, which also keeps the time linear on hostile input.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from klodmem._text.names import MAY_TAKE_VALUE, named_secret
from klodmem._text.private import private_spans
from klodmem._text.secret_files import is_secret_file, listed_values, shows_secrets
from klodmem._text.values import MARK, REACH, Hint, Span, compiled, is_placeholder, is_words, line_before, secret_at

__all__ = [
    "MARK",
    "VERSION",
    "Secret",
    "find_and_redact",
    "has_unclosed_private",
    "is_secret_file",
    "redact",
    "shows_secrets",
]

VERSION = 1  # raised whenever redaction improves, so that stored text is redacted again

# Given a text and the match of a trigger in it, returns the secret there, if any.
_Finder = Callable[[str, re.Match[str]], Span | None]

_SHORTEST_TOKEN = 20
# Tokens with a known prefix, as {anchor: {what may come before the anchor: what follows it}}.
_TOKENS = {
    "_": {
        "sk_live sk_test rk_live rk_test whsec gh[pousr]": r"[A-Za-z0-9]{12,}+",
        "github_pat sk_car": r"[\w-]{12,}+",
        "npm hf gsk r8 shpat shpss dop_v1 sbp lin_api ntn secret": r"[A-Za-z0-9]{30,}+",
    },
    "-": {
        "sk": r"(?:ant|proj|svcacct|admin|or)-[\w-]{12,}+ | [\w-]{0,12}[A-Za-z0-9]{20}[\w-]*+",
        "glpat glrt xox[a-z] xapp(?=-[0-9]) pypi(?=-Ag) GOCSPX AGE-SECRET-KEY": r"[\w-]{12,}+",
        "xai pplx tskey-auth": r"[A-Za-z0-9-]{0,20}[A-Za-z0-9]{28,}+",
    },
    r"\.(?<=[9sG].)": {"ya29 hvs SG": r"[\w-]{20,}+(?:\.[\w-]++)?"},
    "A": {"": r"(?:Iza|TATT)[\w-]{12,}+ | [KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])"},
    "J": {r"(?<![_-])ey": r"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"},
    "pi": {"da": r"[a-f0-9]{32}"},
}
_KEY_START = r"-----BEGIN[ ][A-Z0-9 ]{0,30}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----"
_KEY_END = _KEY_START.replace("BEGIN", "END")
_KEY_LINE = r"(?s) .{0,120}?[A-Za-z0-9+/=]{20,}+(?:\s{1,4}[A-Za-z0-9+/]{1,19}={1,2})?"

# A password as typed may hold an @, so it ends at the @ before a sure host name, or else at the last one.
_URL = r""":5432:[\w*-]+:[\w*-]+:(\S+)  # a line of .pgpass
    | :// (?: [^\s/:"'\[]{0,100}+ : (?!(?:\d{2,5}|port)[/?\#"'`,)\\] | \$?\{\w+\}[/@]) ((?:(?!://|",")\S){1,200}?)
        @ (?= [\w.-]+\.[a-z]{2,}[:/] | [\w.-]{2,}:\d\d | [a-z][\w-]+/\w | [\w\[$\{](?:(?!",")[^\s@])*+(?!@) )
    | (?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,200}) )"""
# These two give a secret away only after it.
_GO_DATA_SOURCE = r"""(?<![^\s"'`=]) \w+: (?!//) (\S+) @tcp \Z"""
_PIPED_PASSWORD = r"""echo[ ](?:-n[ ])? (?:"(\S+)"|'(\S+)'|(\S+)) [ ]?\|[^|]+\Z"""
# A short option, with the commands in which it gives a password.
_OPTIONS = (
    (r"-p(?!\s|\d+:\d)", r"mysql|mariadb"),
    (r"-p[ ]?", r"sshpass(?![^\n]*[ ]ssh[ ])|mongo|mosquitto_.ub|(?:docker|podman|az|oc|cf|registry)[ ]login"),
    (r"-P[ ]?", r"sqlcmd|bcp|zip|unzip|mosquitto_.ub"),
    (r"-a[ ]", r"redis-cli"),
    (r"-w[ ]", r"ldap"),
    (r"-(?=\w*b) (?:\w*n\w* | \w+[ ]\S+) [ ]\S+[ ]", r"htpasswd"),
    (r"(?:-u[ ]?|--user[ =])", r"curl"),
    (r"(?i)-securestring[ ](?:-string[ ])?(?=[\"'])", r"(?i:convertto)"),
)


class Secret(NamedTuple):
    value: str  # the exact text that was removed
    kind: str  # a label that is safe to show, such as `DB_PASSWORD` or `private key`
    spreads: bool  # every other copy of the value should be removed too


def find_and_redact(
    text: str, *, by_person: bool = True, keep_lines: bool = False, names_only: bool = False
) -> tuple[str, list[Secret]]:
    """Replace secrets and private text with MARK, and list the secrets. Applying it again changes nothing."""
    secrets: list[Secret] = []
    for _ in range(5):
        spans = _spans(text, by_person)
        for value in dict.fromkeys(text[start:end] for start, end in spans):
            if MARK not in value and "<private" not in value.lower():
                spreads = len(value) >= 8 and not is_words(value) and not value.isdigit()
                secrets.append(Secret(value, "token", spreads))
                if spreads:
                    spans += (copy.span() for copy in re.finditer(re.escape(value), text))
        if names_only:
            spans += listed_values(text)
        if not spans or (redacted := _replace(text, spans, keep_lines)) == text:
            break
        text = redacted
    return text, secrets


def redact(text: str, *, by_person: bool = True, keep_lines: bool = False) -> str:
    return find_and_redact(text, by_person=by_person, keep_lines=keep_lines)[0]


def has_unclosed_private(text: str) -> bool:
    """Whether a <private> in a person's text is never closed, and so hides all that follows."""
    return private_spans(text, by_person=True)[1] is not None


def _spans(text: str, by_person: bool) -> list[Span]:
    if len(text) < len("pw=abcdef"):
        return []
    spans = list(_token_spans(text)) if len(text) >= _SHORTEST_TOKEN else []
    lower = text.encode("ascii", "replace").lower().decode()  # as long as the text, so positions carry over
    for pattern, finder in _triggers():
        trigger = pattern.search(lower)
        while trigger:
            if span := finder(text, trigger):
                spans.append(span)
            trigger = pattern.search(lower, max(trigger.start() + 1, span[1] if span else 0))
    if "private" in lower:
        spans.extend(_key_spans(text))
        pairs, unclosed = private_spans(text, by_person)
        spans += pairs if unclosed is None else [*pairs, (unclosed, len(text))]
    return spans


@cache
def _triggers() -> list[tuple[re.Pattern[str], _Finder]]:
    """Patterns for text in lower case, each with what looks for a secret where it matches."""
    table: dict[str, _Finder] = {
        rf"k (?:ey | (?<=psk) | (?<=tok)en(?!s|usage)) {MAY_TAKE_VALUE}": named_secret,
        rf"p (?:ass(?!ed|es) | w) {MAY_TAKE_VALUE}": named_secret,
        rf"cre (?:d | (?<=secre)t) {MAY_TAKE_VALUE}": named_secret,
        rf"uth (?<=auth) (?!entic|or(?!iz)) {MAY_TAKE_VALUE}": _after_auth,
        r"= (?: (?<=[?&]sig=) | (?<=sessionid=) )": _after_parameter,
        r"b (?: earer[ \t]{1,4}(?=[\w.~+/=-]{8}) | y[ ](?=[\"']) )": _after_bearer_or_by,
        r"- (?:(?<=[ ]-)(?:[pu]|[aw][ ]|-user|-password-stdin|(?<=htpasswd[ ]-)) | securestring[ ])": _after_option,
        r"""\( (?<=[ph=lnio].) (?: (?<=@tcp.) | (?<=auth.) | (?<=auth=.) | (?<=credential.) | (?<=login.)
            | (?<=getconnection.) | (?<=mysqli.) | (?<=pdo.) )""": _in_call,
        ": (?://|5432:)": _in_url,
    }
    return [(compiled(pattern), finder) for pattern, finder in table.items()]


def _replace(text: str, spans: list[Span], keep_lines: bool) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += text[done:start], MARK
        if keep_lines:
            pieces.append("\n" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join([*pieces, text[done:]])


@cache
def _token_patterns() -> list[re.Pattern[str]]:
    patterns = []
    for anchor, kinds in _TOKENS.items():
        choices = [
            rf"(?<=(?<![A-Za-z0-9])({start}{anchor})) (?:{rest})"
            for starts, rest in kinds.items()
            for start in starts.split(" ")
        ]
        patterns.append(compiled(rf"{anchor} (?=[\w-]{{12}}) (?:{'|'.join(choices)})"))
    return patterns


def _token_spans(text: str) -> Iterator[Span]:
    for pattern in _token_patterns():
        token = pattern.search(text)
        while token:
            start = token.start(token.lastindex or 0)
            if token.end() - start >= _SHORTEST_TOKEN:
                yield start, token.end()
            token = pattern.search(text, token.end())


def _key_spans(text: str) -> Iterator[Span]:
    closing = compiled(_KEY_END).search(text)
    end = 0
    while opening := compiled(_KEY_START).search(text, end):
        end = opening.end()
        if closing and closing.start() < end:
            closing = compiled(_KEY_END).search(text, end)
        if closing and closing.start() - end < 20_000:
            end = closing.end()
        else:  # output that was cut short: take the key's lines, and leave what follows them
            while line := compiled(_KEY_LINE).match(text, end):
                end = line.end()
        yield opening.start(), end


def _in_url(text: str, trigger: re.Match[str]) -> Span | None:
    return _captured(compiled(_URL).match(text, trigger.start(), trigger.start() + REACH))


def _after_auth(text: str, trigger: re.Match[str]) -> Span | None:
    header = r"""(?i) orization\\?["']? [ ]?[:=,][ ]? \\?["']? (?:basic|token|bot|apikey) [ ](?=[\w.~+/=-]{8})"""
    scheme = compiled(header).match(text, trigger.end())
    return secret_at(text, scheme.end(), Hint.SURE) if scheme else named_secret(text, trigger)


def _after_parameter(text: str, trigger: re.Match[str]) -> Span | None:
    is_variable = text.endswith(("Id", "nID"), 0, trigger.start())  # a cookie's name is in one case
    return None if is_variable else secret_at(text, trigger.end(), Hint.FAIR)


def _after_bearer_or_by(text: str, trigger: re.Match[str]) -> Span | None:
    if trigger[0].startswith("bearer"):
        return secret_at(text, trigger.end(), Hint.FAIR)
    is_sql = compiled(r"(?i) \buser\b.*identified | \bgrant[ ].*identified | (?-i:IDENTIFIED)").search
    return secret_at(text, trigger.end(), Hint.SURE) if is_sql(line_before(text, trigger.start())) else None


def _in_call(text: str, trigger: re.Match[str]) -> Span | None:
    if text.endswith("@tcp", 0, trigger.start()):
        return _earlier_on_line(_GO_DATA_SOURCE, text, trigger.start())
    last_of_several = r"""(?:[^(),\n]+,[ ]?){1,2} (?=["'].*["']\))"""
    others = compiled(last_of_several).match(text, trigger.end(), trigger.end() + REACH)
    return secret_at(text, others.end(), Hint.FAIR) if others else None


def _after_option(text: str, trigger: re.Match[str]) -> Span | None:
    at = trigger.start()
    if trigger[0] == "--password-stdin":
        return _earlier_on_line(_PIPED_PASSWORD, text, at)
    command = text[max(at - REACH, 0) : at].replace("\\\n", " ")
    for separator in ("\n", " |", " &", "; "):
        command = command.rpartition(separator)[2]
    for option, programs in _OPTIONS:
        given = compiled(option).match(text, at)
        if given and compiled(rf"\b(?:{programs})").search(command):
            span = secret_at(text, given.end(), Hint.SURE)
            if span and programs == "curl":  # the value is user:password
                return _captured(compiled(r"[^:]*:(.+)").match(text, *span))
            return span
    return None


def _earlier_on_line(pattern: str, text: str, at: int) -> Span | None:
    return _captured(compiled(pattern).search(text, at - len(line_before(text, at)), at))


def _captured(match: re.Match[str] | None) -> Span | None:
    """The span of the one group that matched, unless that is a placeholder."""
    if not match or not match.lastindex or is_placeholder(match[match.lastindex]):
        return None
    return match.span(match.lastindex)
