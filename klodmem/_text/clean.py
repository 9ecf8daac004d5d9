"""Making text safe to store and to show."""

import re
import unicodedata
from functools import lru_cache

from klodmem._text.cut import passages
from klodmem._text.redact import Secret, find_and_redact

_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,8}[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][0-B])?"
)
_HALF_WIDTH_KANA = re.compile("[\uff61-\uff9f]+")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# Tag characters and runs of selectors or zero-width marks can spell text that a model reads and a person cannot see.
_INVISIBLE = re.compile(
    "[\U000e0000-\U000e0fff]+|[\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff]{3,}"
)


def normalize(text: str) -> str:
    """Drop terminal escapes and lone surrogates, and compose accents."""
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if "\0" in text:
        text = text.replace("\0", " ")
    if text.isascii():
        return text
    try:
        may_hold_kana = b"\xef" in text.encode()
    except UnicodeEncodeError:
        text, may_hold_kana = text.encode("utf-8", "replace").decode(), True
    if may_hold_kana:
        text = _HALF_WIDTH_KANA.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    if unicodedata.is_normalized("NFC", text):
        return text
    # In pieces, since ordering a run of combining marks takes quadratic time.
    return "".join(unicodedata.normalize("NFC", piece) for piece in passages(text))


def without_secrets(
    text: str, *, by_person: bool = True, keep_lines: bool = False, names_only: bool = False
) -> tuple[str, list[Secret]]:
    """The text as it was written, less its secrets. It is tidied only if a colour code or the like hides one."""
    options = {"by_person": by_person, "keep_lines": keep_lines, "names_only": names_only}
    tidy = normalize(text)
    redacted, secrets = find_and_redact(tidy, **options)
    if tidy is text:
        return redacted, secrets
    as_written = encodable(text)
    if redacted is tidy:
        return as_written, secrets
    as_written, _ = find_and_redact(as_written, **options)
    is_as_safe = normalize(as_written) == redacted and not any(
        secret.value in as_written for secret in secrets
    )
    return (as_written if is_as_safe else redacted), secrets


def clean(text: str, *, by_person: bool = True) -> str:
    """Tidied and redacted: for titles, queries and other text that is no message."""
    return find_and_redact(normalize(text), by_person=by_person)[0]


def spreading_secrets(text: str) -> set[str]:
    """The values in it of which every other copy must go too."""
    return {secret.value for secret in find_and_redact(normalize(text))[1] if secret.spreads}


def encodable(text: str) -> str:
    """Without lone surrogates and NULs, which JSON can hold and SQLite cannot."""
    return text.encode("utf-8", "replace").decode().replace("\0", " ")


def squeeze(text: str) -> str:
    """For comparing texts whatever their case and spacing."""
    return " ".join(text.casefold().split())


def visible(text: str) -> str:
    """With no terminal escapes, nothing invisible, and no control characters but tabs and newlines."""
    if text.isprintable() and text.isascii():
        return text
    text = _INVISIBLE.sub("", _ESCAPE.sub("", text))
    return encodable(_CONTROL.sub(" ", text.replace("\r\n", "\n")))


def one_line(text: str, width: int) -> str:
    line = " ".join(visible(text[: width * 20]).split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


@lru_cache(maxsize=256)
def label(text: str) -> str:
    """A title, a branch or a tool's name."""
    return one_line(clean(text), 200)
