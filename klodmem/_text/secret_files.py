"""Files and listings that hold little but secrets, such as `.env`. Only the names in them are kept."""

from klodmem._text.fences import MARGIN
from klodmem._text.looks import Look, compiled, is_distinctive, is_placeholder, look_of
from klodmem._text.values import MARK, REACH, Found

_FILE = r"""(?: [\w.-]*\.env (?:[.-][\w*-]+)* \*? | \.envrc | \.dev\.vars | environ | [\w.-]+\.(?:key|tfvars)
    | [._](?:netrc|pgpass|npmrc|pypirc) | id_(?:rsa|dsa|ecdsa|ed25519) | \.(?:[\w-]+[_-])?(?:token|password)
    | \.?(?:[\w-]+[_-])?(?:credentials|secrets?) (?:\.(?:json|ya?ml|toml|ini|txt))? )"""
_NO_SECRETS = r"[._-](?:example|sample|template|dist|md|py|[cm]?[jt]sx?|go|rs|rb)\b | \A(?:process|import\.meta)\.env"
_HERE_DOCUMENT = r"""(?s) <<-?[ ]?["']? ([A-Za-z]\w*+) ([^\n]*+) (?: .*?\n\t*+\1\b | .* )"""
_QUOTED_PHRASE = r"""(?<![^\s=]) (?: "[^"\s]*+\s[^"]*+" | '[^'\s]*+\s[^']*+' )"""
_RUNNER = r"\s*+ (?:(?:sudo|then|do)[ ]+ | (?:docker|kubectl|podman|ssh)[ ].{0,200}?[ ])?"
_LISTS_VARIABLES = r"""(?: env | printenv (?:[ ]\w*(?:KEY|TOKEN|SECRET|PASS)\w*)? | export[ ]-p | declare[ ]-[px]+
    | (?i:get-childitem|gci|dir|ls)[ ](?i:env):\S* ) \s*+ (?:\Z | 2>)"""
_FETCHES_SECRET = r"""(?!(?:[ef]?grep|rg|git|echo|ls|cd|find|mkdir|rm|touch|man)[ ]) [a-z]+ (?:[ ][a-z-]+){0,2}?
    [ ](?:[a-z]+[:-]){0,2} (?:token | secrets?(?:-value)? | password | rand) (?:[ ]|\Z)"""  # gh auth token
_PRINTS = r"""(?i: cat | bat | head | tail | less | more | cut | sort | diff | tee | type | get-content | echo .*>
    | (?:[ef]?grep|rg|sed|awk|jq|yq) (?:[ ]+-\S+)*+ [ ]+\S+ ) [ ] (?P<files>.*)"""
_QUOTED_VALUE = r""" "(?:\\.|[^"\\]){0,8000}+" | '[^']{0,8000}+' """
_LINE = rf"""(?m) ^ (?:[\w./-]{{0,200}}?(?:[:-]\d+[:-]|:))?? {MARGIN} (?:\d++[ ]*[→\t])? (?:
      (?:\#[ ]*)? (?:export[ ] | declare[ ]-\w+[ ])? (?P<name>[A-Za-z_][\w.-]*+) = (?!=) ({_QUOTED_VALUE} | [^\r\n]++)
    | (?P<key>"[\w.:/@-]++" | [A-Za-z_][\w.-]*+) (?:[ ]+=[ ]+ | :[ ] | (?<="):)
      ({_QUOTED_VALUE} | [^\s(){{}}\[\]|>]++ (?=[ ]*+(?:[ ]\#|\r?$)))
    | (?P<alone>[^\s(){{}}\[\]=]++ =*+) \r?$ )"""


def is_secret_file(path: str) -> bool:
    name = path.replace("\\", "/").rpartition("/")[2].lower()
    return (
        len(name) < 100
        and bool(compiled(_FILE).fullmatch(name))
        and not compiled(_NO_SECRETS).search(name)
    )


def shows_secrets(command: str) -> bool:
    """Whether a shell command prints or writes a file or a listing of secrets."""
    if not compiled(
        r"(?i:env) | cred | secret | key | rc\b | pass | token | id_ | vars | rand | [ ]-[px]"
    ).search(command):
        return False
    without_prose = compiled(_QUOTED_PHRASE).sub(
        "phrase", compiled(_HERE_DOCUMENT).sub(r"\2", command)
    )
    for step in compiled(r"[;&|\n]").split(without_prose):
        if compiled(rf"{_RUNNER} (?:{_LISTS_VARIABLES} | {_FETCHES_SECRET})").match(step[:REACH]):
            return True
        prints = compiled(_RUNNER + _PRINTS).match(step[:REACH])
        if prints and any(is_secret_file(word.strip("\"'<>")) for word in prints["files"].split()):
            return True
    return False


def prompted_values(text: str) -> list[Found]:
    """The values that commands printed, in a pasted piece of a terminal."""
    steps = compiled(
        r"\$[ ] (?P<command>[a-z].*+) (?P<output>(?:\n(?!```|.{0,80}?\$[ ]).*+)*+)"
    ).finditer(text)
    listings = [step.span("output") for step in steps if shows_secrets(step["command"])]
    return [found for start, end in listings for found in listed_values(text, start, end)]


def listed_values(text: str, start: int, end: int) -> list[Found]:
    """Most of them are settings, whose copies must stay. One that has a line to itself is the file's secret."""
    found = []
    for line in compiled(_LINE).finditer(text, start, end):
        value = line[line.lastindex or 0].strip("\"'")
        at = text.index(value, line.start(line.lastindex or 0))
        if line["alone"] and is_distinctive(value):
            is_commit = compiled(r"[\da-f]{40} | .{,15}").fullmatch(value)
            found.append(Found(at, at + len(value), "secret file", may_spread=not is_commit))
        elif not line["alone"] and value not in ("", MARK) and not is_placeholder(value):
            kind = "secret file" if is_distinctive(value) else ""
            found.append(Found(at, at + len(value), kind, may_spread=_is_no_setting(value)))
    return found


def _is_no_setting(value: str) -> bool:
    """Whether it is one random word, or looks like a password. A path, a host, a commit or an id is a setting."""
    if compiled(
        r".*[\s/\\:.] | (?i: [\da-f]{40} | [\da-f]{,15} | [\da-f]{8}-[\da-f-]{27} ) \Z"
    ).match(value):
        return False
    return look_of(value) in (Look.GENERATED, Look.HASH, Look.CHOSEN)
