"""Files and listings that hold little but secrets, such as `.env`. Only the names in them are kept."""

from collections.abc import Iterator

from klodmem._text.values import MARGIN, Span, compiled

_FILE = r"""(?i) (?:\A|[/\\]) (?: [\w-]*\.env (?:\.(?!example|sample|template|dist)[\w*-]+)*\*? | \.envrc | credentials
    | \.netrc | \.pgpass | \.npmrc | \.pypirc | [\w-]+\.key | secrets\.(?:ya?ml|json|toml) ) \Z"""
_PRINTS = r"(?i) (?:sudo[ ])? (?:cat|head|tail|less|more|bat|grep|rg|type|get-content|tee)[ ]"
_PAIR = rf"""(?m) ^(?:[\w./-]+:(?:\d+:)?(?=\w+=))? {MARGIN} (?:export[ ])? "?[\w.-]+"? [ ]*=[ ]* (\S.*)"""


def is_secret_file(path: str) -> bool:
    return compiled(_FILE).search(path) is not None


def shows_secrets(command: str) -> bool:
    """Whether a shell command prints or writes a file or a listing of secrets."""
    for step in map(str.strip, compiled(r"[;&|\n]").split(command)):
        if step in ("env", "printenv") or (compiled(_PRINTS).match(step) and any(map(is_secret_file, step.split()))):
            return True
    return False


def listed_values(text: str) -> Iterator[Span]:
    return (pair.span(1) for pair in compiled(_PAIR).finditer(text))
