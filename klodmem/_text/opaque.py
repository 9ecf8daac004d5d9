"""Values that are no words, found by their shape and judged by the words around them, whatever the syntax."""

from functools import lru_cache
from string import ascii_letters, digits

from klodmem._text.looks import Look, compiled, look_of
from klodmem._text.values import MARK, Found, run_start

_WORD = r"[\w!@\#$%&*+-]"
_RUN = r"[\w!@\#$%&*^+/.~-]"
TRIGGERS = (  # a digit after a letter, and a rare letter in a long word; each goes on to the end of its run
    rf"0 (?<=[a-z!@\#$%&*]0) {_WORD}*+ (?<={_WORD}{{8}}) {_RUN}*+",
    rf"q (?![aeiou]|son) [a-z]*+ (?<=[a-z]{{12}}) {_RUN}*+",
)
_RUN_CHARACTERS = ascii_letters + digits + "_!@#$%&*^+/.~-"

_TOKEN = r"""(?<![A-Za-z\d]) (?=[\w.-]{20}) (?:
      (?:[sr]k_(?:live|test) | gh[pousr] | github_pat | whsec | sk_car) _ [\w-]{12,}
    | (?:sk-(?:ant|proj|svcacct|admin|or) | gl(?:pat|rt) | xox[a-z] | xapp | GOCSPX | AGE-SECRET-KEY) - [\w-]{12,}
    | (?:sk- | npm_ | hf_ | pypi-) [A-Za-z\d]{20}[\w-]* | (?:AIza|ATATT) [\w-]{12,} | A[KS]IA [A-Z\d]{16}\b
    | (?<![_-]) eyJ [\w-]{8,}+ \. [\w-]{8,}+ \. [\w-]*  # a JWT
    | (?<![\w/.-]) (?!(?i:sha|md5|git|rev|id|run|job|tmp|dev|main|build|cache|trace|blob|req|msg|g\d|x))
      [A-Za-z][A-Za-z\d]{1,5} (?:_[a-z\d]{2,4})? (?:[_-]|(?<=[g-zA-Z]))  # any short tag, then hexadecimal
      (?:[\da-f]{8,}+[_-])? (?=\d*[a-f]) [\da-f]{32,}+ [\w-]*+ (?![./]\w) )"""
_BETWEEN_ADDRESS_SIGNS = (
    r"(?:-[pP] | // | [a-z]+%(?=[A-Z][a-z]))? ((?: [^@&] | @(?!/|[\w-]+[./]) | &(?![a-z_]+\Z) )++)"
)
_FILE_PATH = r"(?: ~ | \.\.? | /(?:Users|home|var|tmp|private|nix|opt|usr) ) / | (?!//) [^@]* \.[a-z]{2,5} \.? \Z"
_HAS_FOLDERS = (
    r"\.\w | \A/[a-z]+/ | (?:\A|/) [a-z_-]{5,} /"  # otherwise a slash may be a character of base64
)

# What the words near a value say about it.
_MEANINGS = r"""
      (?P<password> .*(?:passw(?:or[dt]|d)|passphrase)s? | pass(?:e|code) | \w*pwd? | creds | credentials | kennwort
        | wachtwoord | senha | contrase[nñ]a | clave | parola | has[lł]o | .*(?:парол|密码|密碼|パスワード|비밀번호).* )
    | (?P<token> (?:api|auth|access)?token | apikey | secrets? | \w*auth | authorization | bearer | credential | hmac
        | salt | dsn | sig | signature | cookie | sessionid | .*(?:токен|密钥|令牌|トークン).* )
    | (?P<key> key | licen[cs]e | encrypt | webhooks? | ключ.* )
    | (?P<account> \w*user | username | log[io]n | admin | root | sudo | account | wifi | ssh | unlock )
    | (?P<harmless> commits? | sha | hash | (?:check)?sum | digest | integrity | fingerprint | etag | (?:uu|gu)?id | rev
        | revision | ref | version | public | cache | idempotency | class | database | table | branch | file )"""
_HARMLESS_LABEL = r"(?i) (?:sha-?\d* | hash | sum | digest | integrity | fingerprint | etag | h1 | ssh-\w+) \W{1,6} \Z"
# Which meanings give away a value of each look, and across how many other words.
_TELLING = {
    Look.GENERATED: {"password": 9, "token": 9, "key": 9},
    Look.HASH: {"password": 9, "token": 6, "key": 4},
    Look.CHOSEN: {"password": 20, "token": 9, "key": 4, "account": 9},
    Look.MIXED: {"password": 2, "token": 0},
}
_WINDOW = 80


def opaque_secrets(text: str, inside: int, end: int) -> list[Found]:
    """The secrets in the run of characters that ends here."""
    start = run_start(text, inside, _RUN_CHARACTERS, 200)
    values_in = (
        _values_in if end - start < 200 else _values_in.__wrapped__
    )  # only short runs are worth remembering
    found = []
    for first, last, look in values_in(text[start:end]):
        if secret := _judge(text, start + first, start + last, look):
            found.append(secret)
    return found


@lru_cache(maxsize=16384)
def _values_in(run: str) -> list[tuple[int, int, Look]]:
    if len(run) >= 20 and (
        tokens := [(*token.span(), Look.TOKEN) for token in compiled(_TOKEN).finditer(run)]
    ):
        return tokens
    if compiled(_FILE_PATH).match(run):
        return []
    values = []
    for part in compiled(_BETWEEN_ADDRESS_SIGNS).finditer(run.rstrip(".*")):
        piece = r"[^/]{8,}" if "/" in run and compiled(_HAS_FOLDERS).search(part[1]) else r".{8,}"
        for value in compiled(piece).finditer(run, *part.span(1)):
            if look := look_of(value[0]):
                values.append((*value.span(), look))
    return values


def _judge(text: str, start: int, end: int, look: Look) -> Found | None:
    if look is Look.TOKEN:
        return Found(start, end, look.value)
    if padding := compiled(r"==?(?![\w$]|[\"']\w)").match(text, end):
        end = padding.end()
    before, after = text[max(start - _WINDOW, 0) : start], text[end : end + _WINDOW]
    if look is Look.GENERATED:
        if compiled(_HARMLESS_LABEL).search(before[-20:]) or compiled(r"sha\d+-").match(
            text, start
        ):
            return None
    elif after.startswith(("(", "=", "[")):
        return None  # a name in code
    if after.startswith("@") and look is not Look.MIXED and before.endswith((":", "/")):
        return Found(
            start, end, "URL password", may_spread=look is not Look.HASH or before.endswith("//")
        )
    if told := _told_by(_sentence(before, after, look), look):
        meaning, distance = told
        is_given = (
            look is not Look.MIXED
            and distance == 0
            and before.endswith(("=", ": ", '"', "'", "earer "))
        )
        return Found(
            start, end, meaning, may_spread=bool(is_given) and meaning in ("password", "token")
        )
    if look is Look.CHOSEN and compiled(
        r"""(?: (?<!mkdir)[ ]-[pPwk][ ]?["']? | [a-z]{3}[:%,] ) \Z"""
    ).search(before):
        return Found(
            start, end, "password", may_spread=False
        )  # after a short option or a user's name
    return Found(start, end, look.value, may_spread=False) if look is Look.GENERATED else None


def _sentence(before: str, after: str, look: Look) -> tuple[str, str]:
    """The text on either side that may speak of a value. One with a line to itself belongs to the line above."""
    before, after = before.rpartition(MARK)[2], after.partition(MARK)[0]
    if look is Look.CHOSEN:  # these are rare enough for any word nearby to count
        return before, after
    after = after.partition("\n")[0]
    line = (before if after.strip() else before.rstrip(" \t\n`")).rpartition("\n")[2]
    goes_on = compiled(r"""["'`]? [ ] (?:as|is|for|\|) [ ]""").match(after)
    return line.rpartition(". ")[2], after if goes_on else ""


def _told_by(sides: tuple[str, str], look: Look) -> tuple[str, int] | None:
    """The meaning of the nearest word that gives the value away, and the number of words between."""
    words = compiled(r"[A-Z]?[a-zà-ž]+ | [A-Z]+(?![a-z]) | [^\x00-\x7f]+").findall
    for side in (words(sides[0])[::-1], words(sides[1])):
        for distance, meaning in enumerate(map(_meaning, side)):
            if meaning == "harmless" and (distance == 0 or look is not Look.CHOSEN):
                return None
            if meaning and distance <= _TELLING[look].get(meaning, -1):
                is_qualified = (
                    _meaning("".join(side[distance + 1 : distance + 2])) == "harmless"
                )  # public key
                return None if is_qualified and meaning == "key" else (meaning, distance)
    return None


@lru_cache(maxsize=4096)
def _meaning(word: str) -> str:
    match = compiled(_MEANINGS).fullmatch(word.lower())
    return (match and match.lastgroup) or ""
