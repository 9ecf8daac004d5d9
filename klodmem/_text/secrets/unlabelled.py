"""Secrets that no name announces. They are found by their look, and judged by the words nearby.

Ids look just as random as keys do, and people need them later. So a value stays if a label, an
address or its sentence shows that it identifies something.
"""

from enum import StrEnum
from functools import lru_cache, partial
from typing import NamedTuple

from klodmem._text.fences import MARGIN
from klodmem._text.secrets.looks import Look, is_commit, is_random, look_of
from klodmem._text.secrets.scan import (
    LETTERS_AND_DIGITS,
    REDACTED,
    Found,
    any_of,
    run_start,
    scan,
    verbose_pattern,
)

GENERATED = "looks generated"  # the kind of a secret that nothing but its look gives away
JWT = "JSON web token"
# The kinds of token that their first characters give away, and those characters.
PREFIXES = {
    "Anthropic key": "sk-ant-",
    "API key": r"sk- (?: (?:proj|svcacct|admin|or)- | (?=[A-Za-z\d]{20}) )",
    "Atlassian token": "ATATT",
    "AWS access key": r"A[KS]IA (?=[A-Z\d]{16}\b)",
    "GitHub token": "gh[pousr]_ | github_pat_",
    "GitLab token": "glpat- | glrt-",
    "Google key": "AIza | GOCSPX-",
    "Hugging Face token": r"hf_ (?=[A-Za-z\d]{20})",
    "npm token": r"npm_ (?=[A-Za-z\d]{20})",
    "PyPI token": r"pypi- (?=[A-Za-z\d]{20})",
    "Slack token": "xox[a-z]- | xapp-",
    "Stripe key": "[sr]k_live_ | [sr]k_test_ | whsec_",
    "age secret key": "AGE-SECRET-KEY-",
}


class Expectation(StrEnum):
    """Where the context of a text leads one to expect a secret."""

    NOWHERE = "nowhere"
    AS_VALUES = "as values"  # alone on a line or after a name, in what a command fetched
    ANYWHERE = "anywhere"  # in the answer to a request for one


def unlabelled_secrets(text: str, folded: bytes, expectation: Expectation) -> list[Found]:
    """Find the secrets among the values that are not words."""
    return scan(text, folded, _TRIGGERS, partial(_secrets_in_run, expectation))


# Candidates

_RUN_CHARACTERS = LETTERS_AND_DIGITS + "_!@#$%&*^+/.~-"
_IN_RUN = r"[\w!@\#$%&*^+/.~-]"
_IN_WORD = r"[\w!@\#$%&*+-]"
# Abbreviated commit ids are by far the most common values, and are never taken for secrets.
_NO_SHORT_HASH = r"(?<![^\w-][0a-f]{8}) (?<![^\w-][0a-f]{12})"
# Each trigger goes on to the end of its run of characters.
_TRIGGERS = (
    # A digit after a letter or a sign, in a word of eight or more characters, but not in a date.
    rf"""0 (?<=[a-z!@\#$%&*]0) (?<!00-00t0) {_IN_WORD}*+ (?<={_IN_WORD}{{8}})
        {_NO_SHORT_HASH} {_IN_RUN}*+""",
    # A rare letter before a consonant, except in "json", among twelve or more letters.
    rf"q (?![aeiou]|son) [a-z]*+ (?<=[a-z]{{12}}) {_IN_RUN}*+",
)
_LONGEST_CACHED_RUN = 200
_SHORTEST_TOKEN = 20
_TOKEN = r"(?<![A-Za-z\d])" + any_of(
    any_of(*PREFIXES.values()) + r"[\w-]{12,}",
    r"(?<![_-]) eyJ [\w-]{8,}+ \. [\w-]{8,}+ \. [\w-]*",  # a JWT
)
# A part of a run, between the @ before a host and the & before a parameter.
_PART = r"""(?: -[pP] | [a-z]+%(?=[A-Za-z][a-z]{2}) )?  # an option or a user's name may be attached
    (?P<value> (?: [^@&] | @(?! / | [\w-]+[./] ) | &(?![a-z_]+\Z) )++ )"""
# Without one of these signs of a path, a slash may be a character of base64.
_PATH = r"\A// | \A~ | \.\w | (?:\A|/) [a-z_-]{3,} /"
_FILE_PATH = rf"(?! // | \d ) (?= .*? (?:{_PATH}) ) [^@&]*+"  # a URL goes on with // or its port
_WHOLE = r".{8,}"
_SEGMENT = r"[^/]{16,} | [^/]{8,} \Z"  # the last may be a password, as in user/…@host
_HOST_OR_FILE = r"\. [a-z]{2,5} \Z"
# A short tag and then hexadecimal, which is how many services write their keys.
_TAGGED_HEXADECIMAL = r"""(?! g\d | x )  # git describe, and the x of \x and 0x
    (?P<tag> [A-Za-z] [A-Za-z\d]{1,5} ) (?: _[a-z\d]{2,4} )? (?: [_-] | (?<=[g-zA-Z]) )
    (?: [\da-f]{8,}+ [_-] )? (?=\d*[a-f]) [\da-f]{32,}+ [\w-]*+"""


class Candidate(NamedTuple):
    """A value that may be a secret. Its span counts from the start of its run."""

    start: int
    end: int
    look: Look
    is_in_path: bool = False
    token_kind: str = ""  # set if its form alone shows that it is a secret


def _secrets_in_run(expectation: Expectation, text: str, inside: int, end: int) -> list[Found]:
    """Find the secrets in the run of characters that holds `inside` and stops at `end`."""
    start = run_start(text, inside, _RUN_CHARACTERS, reach=200)
    run = text[start:end]
    split = _cached_candidates if len(run) <= _LONGEST_CACHED_RUN else _candidates
    found = []
    for candidate in split(run):
        secret = _judge(text, start, candidate, expectation)
        if secret:
            found.append(secret)
    return found


def _candidates(run: str) -> list[Candidate]:
    """Split a run of characters into values, and return those that may be secrets."""
    if len(run) >= _SHORTEST_TOKEN:
        tokens = [
            Candidate(token.start(), token.end(), Look.GENERATED, token_kind=_token_kind(token[0]))
            for token in verbose_pattern(_TOKEN).finditer(run)
        ]
        if tokens:
            return tokens
    if "/" in run and verbose_pattern(_FILE_PATH).fullmatch(run):
        return []
    candidates = []
    for part in verbose_pattern(_PART).finditer(run.rstrip(".*")):
        is_path = "/" in part["value"] and bool(verbose_pattern(_PATH).search(part["value"]))
        segment = _SEGMENT if is_path else _WHOLE
        for value in verbose_pattern(segment).finditer(run, *part.span("value")):
            look = _look_in_run(value[0])
            if look:
                candidates.append(Candidate(value.start(), value.end(), look, is_path))
    return candidates


_cached_candidates = lru_cache(maxsize=16384)(_candidates)


def _token_kind(token: str) -> str:
    """Name the issuer of a token, unless the token is too regular to be a real one."""
    if not is_random(token):
        return "token"
    for kind, prefix in PREFIXES.items():
        if verbose_pattern(prefix).match(token):
            return kind
    return JWT


def _look_in_run(value: str) -> Look | None:
    """Classify a value that was found with no name."""
    if "." in value and verbose_pattern(_HOST_OR_FILE).search(value):
        return None
    tagged = len(value) > 32 and verbose_pattern(_TAGGED_HEXADECIMAL).fullmatch(value)
    if tagged and meaning_of(tagged["tag"]) is not Meaning.ID:
        return Look.GENERATED
    return look_of(value)


# Words


class Meaning(StrEnum):
    """What a word says about a value near it."""

    PASSWORD = "password"
    TOKEN = "token"
    KEY = "key"
    SECURITY = "secret"  # the word has to do with security, and is often just a topic
    ACCOUNT = "login"
    ID = "id"  # the value identifies something, or is a checksum
    FILLER = "filler"  # the word says nothing, like "the" or "here"
    OTHER = "other"


_WORDS = {
    Meaning.PASSWORD: """passe passcode passwords creds credentials kennwort wachtwoord senha
        contraseña contrasena clave parola hasło haslo""",
    Meaning.TOKEN: "apikey secret secrets bearer credential psk sig sessionid phpsessid",
    Meaning.KEY: "key",
    Meaning.SECURITY: """authorization hmac salt dsn signature cookie license licence encrypt
        webhook""",
    Meaning.ACCOUNT: "username login logon signin admin root sudo account wifi ssh unlock",
    Meaning.ID: """id ids uid uuid guid sid cid ref rev revision version commit commits sha md hash
        sum checksum digest integrity fingerprint etag public pub cache idempotency nonce cursor
        address branch build tag tmp git blob image container run job trace span request req msg
        event file folder document doc sheet spreadsheet page database table class project tenant
        transaction owner author parent customer order""",
    Meaning.FILLER: """a an the my our your its it s this that these one ones new old other is are
        was be as to for with and or but which i we you me us here there now again instead please
        ok okay yes sure done thanks go use using try take enter paste set put add value string
        has have had will would should can do does if when so below""",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
# These also count as the end of a longer word, as in "rootpw" and "masterauth".
_ENDINGS = {
    Meaning.PASSWORD: ("password", "passwort", "passwd", "passphrase", "pwd", "pw"),
    Meaning.TOKEN: ("token",),
    Meaning.SECURITY: ("auth", "pass"),
    Meaning.ACCOUNT: ("user",),
}
# These count anywhere in a word, since their languages inflect or have no spaces.
_STEMS = {
    Meaning.PASSWORD: ("парол", "密码", "密碼", "パスワード", "비밀번호"),
    Meaning.TOKEN: ("токен", "密钥", "令牌", "トークン"),
    Meaning.KEY: ("ключ",),
}
# After one of these a value says where or when, as in "the token was fixed in 9fceb02…".
_PREPOSITIONS = frozenset("in at on of for from since into by after before".split())
# A word, or a part of an identifier. A comma or a bracket ends a phrase, and counts as a filler.
_WORD = r"[A-Z]? [a-zà-ž]+ | [A-Z]+ (?![a-z]) | [^\x00-\x7f]+ | ,[ ] | [ ]\("


@lru_cache(maxsize=4096)
def meaning_of(word: str) -> Meaning:
    """Look up what a word says about a value."""
    word = word.lower()
    if word in _MEANINGS:
        return _MEANINGS[word]
    if word in _PREPOSITIONS or word in (", ", " ("):
        return Meaning.FILLER
    for meaning, endings in _ENDINGS.items():
        if word.endswith(endings):
            return meaning
    if not word.isascii():
        for meaning, stems in _STEMS.items():
            if any(stem in word for stem in stems):
                return meaning
    return Meaning.OTHER


# Judging

_WINDOW = 80  # characters on either side of a value that are read
# For each look: the meanings that give a value away, and how many words may stand between.
_TELLING = {
    Look.GENERATED: {Meaning.PASSWORD: 9, Meaning.TOKEN: 9, Meaning.KEY: 9, Meaning.SECURITY: 2},
    Look.HASH: {Meaning.PASSWORD: 9, Meaning.TOKEN: 8, Meaning.KEY: 6, Meaning.SECURITY: 2},
    Look.CHOSEN: {Meaning.PASSWORD: 9, Meaning.TOKEN: 9, Meaning.KEY: 4, Meaning.SECURITY: 2},
    Look.NUMBERED: {Meaning.PASSWORD: 5, Meaning.TOKEN: 0, Meaning.SECURITY: 0},
    Look.MIXED: {Meaning.PASSWORD: 2, Meaning.TOKEN: 0},
}
_BASE64_PADDING = r"""==? (?! [\w$] | ["']\w )"""
_PIPE = r"""["']? [ ]? \| [ ]? [a-z]"""  # echo … | sudo -S
_GOES_ON = any_of(_PIPE, r"""["'`]? [ ] (?: as | is | for ) [ ]""")  # … is the key
_PUBLIC = any_of(r"ssh-\w+ [ ] \Z", r"\b h1: \Z")  # an SSH public key, a checksum in go.sum
_ADDRESS = r"""://[^\s"'<>?\#]* \Z"""  # a URL up to a place in its path
# Signs that knowing an address is enough to use it.
_SECRET_ADDRESS = r"(?i) hook | /bot\d | reset | invit | verif | confirm | token | secret"
_SECRET_SEGMENT = r"(?i) (?: hooks? | /v\d ) / \Z"  # an API puts a collection's name before an id
_AFTER_USER = any_of(
    r"""@[\w.-]+ [`"']? [ ] (?: / | with | and ) [ ] [`"']? \Z""",  # ada@example.org / …
    r"""\b (?: admin | root ) [`"']? (?: [ ]?/[ ]? | : ) [`"']? \Z""",  # admin / …
    r"@[\w.-]+ : \Z",  # ada@example.org:…
    r"""[ ] -[uU] [ ] ["']? \w+ [:%,] \Z""",  # -u ada,…
)
_AFTER_OPTION_OR_NAME = any_of(
    r"""(?<!mkdir) [ ] -[pPwk] [ ]? ["']? \Z""",
    r"""[a-z] [`"']? [ ]/[ ] [`"']? \Z""",  # ada / …
)
# Words at the start of a value that say what sort it is: `cus_`, `sk_live_`, `ShopStack-`.
_TAGS = r"(?: [a-z]{2,12}[_-] | [A-Z]{1,5}_ | (?:[A-Z][a-z]{2,}){2,} [_-]? )+"
_SECRET_TAGS = frozenset("sk rk pat api key secret tok token live test".split())
_SHORTEST_KEY = 30  # ids seldom have this many random characters, and keys seldom have fewer
# A short tag and a long random part in both cases. No label makes that an id.
_KEY_FORMAT = r"[A-Za-z]{2,6} (?:_v\d)? [_.-] (?=.*[A-Z]) [A-Za-z\d]{32,}"
_ID_FORMAT = any_of(
    r"0 [0-9A-HJKMNP-TV-Z]{25}",  # a ULID
    r"c [a-z\d]{24}",  # a CUID
    r"Qm [A-Za-z\d]{44} | baf [a-z\d]{50,}",  # a content id
)
_URL_PARAMETER = r"[?&] (?P<name>[\w-]+) = \Z"
# Parameters that grant access, beyond those with a telling word for a name.
_SECRET_PARAMETER = (
    r"(?i) code | session | access | ticket | jwt | \A (?: [kt] | appid | appkey ) \Z"
)
_AFTER_NOUN = r"""(?<![\w-]) (?P<noun>[A-Za-z]+) [ ] (?:is[ ])? [`"']? \Z"""


class Mention(NamedTuple):
    """A value with the text around it."""

    value: str
    start: int
    end: int
    look: Look
    before: str  # its sentence up to the value, or the line above if the value stands alone
    after: str  # the rest of its line
    is_alone: bool  # whether it has its line to itself


def _judge(text: str, offset: int, candidate: Candidate, expectation: Expectation) -> Found | None:
    """Return a candidate's span if it is a secret. `offset` is where its run starts."""
    start, end = offset + candidate.start, offset + candidate.end
    if candidate.token_kind:
        return Found(start, end, candidate.token_kind, spreads=True)
    if text.startswith("=", end):
        padding = verbose_pattern(_BASE64_PADDING).match(text, end)
        end = padding.end() if padding else end
    mention = _mention_at(text, start, end, candidate.look)
    if _is_url_password(mention):
        spreads = mention.look is not Look.HASH or mention.before.endswith("//")
        return Found(start, end, "URL password", spreads)
    if candidate.is_in_path:
        return Found(start, end, "secret URL") if _is_secret_address(mention) else None
    if _is_code_or_checksum(mention):
        return None
    return _judge_by_words(mention, expectation)


def _judge_by_words(mention: Mention, expectation: Expectation) -> Found | None:
    """Return the span of a value if its sentence, its context or its look makes it a secret."""
    start, end = mention.start, mention.end
    meaning, distance = _telling_word(mention)
    if meaning is Meaning.ID:
        return None
    if _is_expected(mention, expectation):
        return Found(start, end, "secret", spreads=not is_commit(mention.value))
    if meaning is not Meaning.OTHER:
        spreads = distance == 0 and _is_assigned_secret(mention, meaning)
        return Found(start, end, str(meaning), spreads)
    if _is_login_password(mention):
        return Found(start, end, "password")
    return Found(start, end, GENERATED) if _looks_like_key(mention) else None


def _mention_at(text: str, start: int, end: int, look: Look) -> Mention:
    """Cut out the text around a value that may speak of it."""
    before = text[max(start - _WINDOW, 0) : start]
    after = text[end : end + _WINDOW].partition("\n")[0]
    is_alone = not after.strip() and bool(
        verbose_pattern(MARGIN).fullmatch(before.rpartition("\n")[2])
    )
    if is_alone:
        before = before.rpartition("\n")[0].rstrip(" \t\r\n`") + "\t"
    # A word before an earlier secret spoke of that one. Output may hold JSON's escaped newlines.
    for boundary in ("\n", "\\n", ". ", REDACTED):
        before = before.rpartition(boundary)[2]
    after = after.partition(REDACTED)[0]
    return Mention(text[start:end], start, end, look, before, after, is_alone)


def _is_url_password(mention: Mention) -> bool:
    """Tell whether a value stands before the @ of an address, as in `ada:…@host`."""
    if mention.look is Look.MIXED or not mention.after.startswith("@"):
        return False
    return mention.before.endswith((":", "/"))


def _is_secret_address(mention: Mention) -> bool:
    """Tell whether a part of a path is a secret, as in a webhook's URL. Most parts are ids."""
    if mention.look not in (Look.GENERATED, Look.HASH) or not mention.before.endswith("/"):
        return False
    address = verbose_pattern(_ADDRESS).search(mention.before)
    if not address:
        return False
    if verbose_pattern(_SECRET_SEGMENT).search(address[0]):
        return True
    return mention.look is Look.GENERATED and bool(
        verbose_pattern(_SECRET_ADDRESS).search(address[0])
    )


def _is_code_or_checksum(mention: Mention) -> bool:
    """Tell whether the characters next to a value show that it is harmless."""
    if mention.look is Look.GENERATED:
        is_checksum = mention.value.startswith(("sha1-", "sha256-", "sha384-", "sha512-"))
        return is_checksum or bool(verbose_pattern(_PUBLIC).search(mention.before))
    if mention.before.endswith(("@", "\\")):
        return True  # a version as in actions/checkout@…, a host, or a folder on Windows
    return mention.after.startswith(("(", "=", "["))


def _telling_word(mention: Mention) -> tuple[Meaning, int]:
    """Return the meaning of the nearest word that tells what a value is, and its distance.

    The meaning is OTHER if no word does.
    """
    words = verbose_pattern(_WORD).findall(mention.before)
    is_object = words and words[-1] in _PREPOSITIONS and mention.before[-1] in " `"
    if not is_object or _looks_like_key(mention):
        meanings = list(map(meaning_of, reversed(words)))
        telling = _TELLING[mention.look]
        for distance, meaning in enumerate(meanings):
            if meaning in telling and _tells(mention, meanings, distance):
                return meaning, distance
            if meaning is Meaning.ID and _is_called_id(mention, meanings[:distance]):
                return meaning, distance
    if verbose_pattern(_GOES_ON).match(mention.after):
        return _telling_word_after(mention)
    return Meaning.OTHER, 0


def _telling_word_after(mention: Mention) -> tuple[Meaning, int]:
    """Do the same for the words after a value, as in "use … as the password"."""
    meanings = list(map(meaning_of, verbose_pattern(_WORD).findall(mention.after)))
    for index, meaning in enumerate(meanings):
        if meaning is Meaning.ID and mention.look is not Look.GENERATED:
            break
        distance = index + 1
        if meaning is Meaning.SECURITY or distance > _TELLING[mention.look].get(meaning, 0):
            continue
        qualifies_noun = meanings[index + 1 : index + 2] == [Meaning.OTHER]  # … is the token fix
        if not (qualifies_noun and is_commit(mention.value)):
            return meaning, distance
    return Meaning.OTHER, 0


def _is_called_id(mention: Mention, between: list[Meaning]) -> bool:
    """Tell whether a word like "id" is about this value, given the words between the two."""
    if mention.look is Look.HASH:
        return True
    if verbose_pattern(_KEY_FORMAT).fullmatch(mention.value):
        return False
    return between in ([], [Meaning.FILLER])


def _tells(mention: Mention, meanings: list[Meaning], distance: int) -> bool:
    """Tell whether one word before a value gives it away. `meanings` has the nearest first."""
    meaning = meanings[distance]
    if distance > _TELLING[mention.look][meaning]:
        return False
    if meaning is Meaning.KEY and meanings[distance + 1 : distance + 2] == [Meaning.ID]:
        return False  # a public key, or a cache key
    if meaning is Meaning.SECURITY and mention.look is Look.HASH:
        is_given = mention.before.endswith(("=", ":", ": ", '"', "'"))
        return is_given and not is_commit(mention.value)
    if is_commit(mention.value) and not mention.before.endswith(("=", ": ", "> ")):
        # People mention commits near any word, so the word must lead straight to the value.
        only_fillers = all(word is Meaning.FILLER for word in meanings[:distance])
        return only_fillers and not mention.before.endswith("(")
    # In "the token contract is …" the word only qualifies the noun after it.
    qualifies_noun = distance > 0 and meanings[distance - 1] is Meaning.OTHER
    if qualifies_noun and meaning is not Meaning.PASSWORD:
        return _looks_like_key(mention)
    return True


def _is_assigned_secret(mention: Mention, meaning: Meaning) -> bool:
    """Tell whether a value is given to the word before it so plainly that its copies may go."""
    if mention.look is Look.MIXED or meaning not in (Meaning.PASSWORD, Meaning.TOKEN):
        return False
    return mention.before.endswith(("=", ": ", '"', "'", "earer "))


def _is_expected(mention: Mention, expectation: Expectation) -> bool:
    """Tell whether a value stands where the context of its text expects a secret."""
    if expectation is Expectation.NOWHERE or mention.look is Look.MIXED:
        return False
    if expectation is Expectation.ANYWHERE:
        return True
    if mention.is_alone:
        return not is_commit(mention.value)  # another command on the same line may have printed it
    return mention.before.rstrip(" \"'").endswith((":", "="))


def _is_login_password(mention: Mention) -> bool:
    """Tell whether a value stands where a password does: after a user's name, or an option."""
    if mention.look is Look.MIXED:
        return False
    if verbose_pattern(_AFTER_USER).search(mention.before):
        return True
    if verbose_pattern(_PIPE).match(mention.after) and "sudo -S" in mention.after:
        return True
    if mention.look is not Look.CHOSEN:
        return False
    if verbose_pattern(_AFTER_OPTION_OR_NAME).search(mention.before):
        return True
    words = verbose_pattern(_WORD).findall(mention.before)
    if not words or words[-1] in _PREPOSITIONS or words[-1].lower() == "user":
        return False
    words += verbose_pattern(_WORD).findall(mention.after)
    return Meaning.ACCOUNT in map(meaning_of, words)


def _looks_like_key(mention: Mention) -> bool:
    """Tell whether a value is generated, and more likely a key than an id."""
    if mention.look is not Look.GENERATED or verbose_pattern(_ID_FORMAT).fullmatch(mention.value):
        return False
    tags = verbose_pattern(_TAGS).match(mention.value)
    prefix = tags[0] if tags else ""
    if _SECRET_TAGS.intersection(verbose_pattern(_WORD).findall(prefix)):
        return True
    parameter = verbose_pattern(_URL_PARAMETER).search(mention.before)
    if parameter:
        return bool(verbose_pattern(_SECRET_PARAMETER).search(parameter["name"]))
    if len(mention.value) - len(prefix) >= _SHORTEST_KEY:
        return True
    if prefix:
        return False
    # People say what an id is of, as in "order … is stuck". A key is just handed over.
    phrase = verbose_pattern(_AFTER_NOUN).search(mention.before)
    return not phrase or meaning_of(phrase["noun"]) is not Meaning.OTHER
