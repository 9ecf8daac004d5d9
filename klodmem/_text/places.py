"""Secrets that are known by their place: in an address, after a command's option, or between a key's two lines."""

from klodmem._text.looks import compiled, is_placeholder
from klodmem._text.values import REACH, Found, line_before, secret_at

# Triggers, for `placed_secrets`.
TRIGGERS = (
    r"- (?: (?<=[ ]-) (?:[pu] | [aw][ ] | -user | -password-stdin | (?<=htpasswd[ ]-)) | ----begin | securestring )",
    r": (?: //(?=[^\s/:]*+:) | 0000:(?=[a-z*]) | (?<=authori.ation:) | (?<=authori.ation.:) )",
    r"""y (?<=[ ]by) [ ]["']""",
    r"""\( (?<=[hlnio=p].) (?: (?<=auth.) | (?<=auth=.) | (?<=credential.) | (?<=login.) | (?<=connection.)
        | (?<=mysqli.) | (?<=pdo.) | (?<=@tcp.) )""",
)
_KEY_FENCE = r"[ ][A-Z0-9 ]{0,30}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----"
# Output that was cut short has no END line. Then take the key's lines, and leave what follows them.
_PRIVATE_KEY = rf"""(?s) -----BEGIN{_KEY_FENCE} (?: (?:(?!-----BEGIN).){{0,20000}}? -----END{_KEY_FENCE}
    | (?: (?:(?!-----BEGIN).){{0,120}}? [A-Za-z0-9+/=]{{20,}}+ (?:\s{{1,4}}[A-Za-z0-9+/]{{1,19}}={{1,2}})? )++ )"""
# A password as typed may hold an @, so it ends at the @ before a sure host name, or else at the last one.
_IN_ADDRESS = r""":5432:[\w*-]+:[\w*-]+:(\S+)  # a line of .pgpass
    | :// [^\s/:"'\[]{0,100}+ : (?!(?:\d{2,5}|port)[/?\#"'`,)\\] | \$?\{\w+\}[/@]) ((?:(?!://|",")\S){1,200}?)
        @ (?= [\w.-]+\.[a-z]{2,}[:/] | [\w.-]{2,}:\d\d | [a-z][\w-]+/\w | [\w\[$\{](?:(?!",")[^\s@])*+(?!@) )"""
_GIVEN_AWAY_LATER = r"""(?<![^\s"'`=]) \w+: (?!//) (\S+) @tcp\(\Z
    | echo[ ](?:-n[ ])? (?:"(\S+)"|'(\S+)'|(\S+)) [ ]?\|[^|]+ --password-stdin\Z"""
# What leads up to a password, and what must stand earlier in the command.
_LEADS = (
    (r"-p(?!\s|\d+:\d)", r"mysql|mariadb"),
    (
        r"-p[ ]?",
        r"sshpass(?![^\n]*[ ]ssh[ ])|mongo|mosquitto_.ub|(?:docker|podman|az|oc|cf|registry)[ ]login",
    ),
    (r"-P[ ]?", r"sqlcmd|bcp|zip|unzip|mosquitto_.ub"),
    (r"-a[ ]", r"redis-cli"),
    (r"-w[ ]", r"ldap"),
    (r"-(?=\w*b) (?:\w*n\w* | \w+[ ]\S+) [ ]\S+[ ]", r"htpasswd"),
    (r"(?:-u[ ]?|--user[ =])", r"curl"),
    (r"(?i)-securestring[ ](?:-string[ ])?(?=[\"'])", r"(?i:convertto)"),
    (
        r"""(?i) :[ ]? (?: \\?["']? (?:bearer|basic|token|bot)[ ](?=\S{8}) | (?=["']\S+["']) )""",
        "",
    ),  # a header
    (r"(?i)y[ ]", r"(?i:(?:user|grant)\b.*identified) | IDENTIFIED"),
    (
        r"""\( (?:[^(),\n]++,[ ]?)?? (["'])[\w.@-]++(?<!localhost)\1 ,[ ]? (?=["'])""",
        "",
    ),  # login("ada", "…")
)


def placed_secrets(text: str, start: int, end: int) -> list[Found]:
    if key := compiled(_PRIVATE_KEY).match(text, start):
        return [Found(*key.span(), "private key")]
    address = compiled(_IN_ADDRESS).match(text, start, start + REACH)
    if match := address or compiled(_GIVEN_AWAY_LATER).search(
        text, start - len(line_before(text, start)), end
    ):
        group = match.lastindex or 0
        return [] if is_placeholder(match[group]) else [Found(*match.span(group), "password")]
    command = compiled(r"\n | [ ][|&] | ;[ ]").split(
        text[max(start - REACH, 0) : start].replace("\\\n", " ")
    )[-1]
    for lead, earlier in _LEADS:
        given = compiled(lead).match(text, start, start + REACH)
        if given and compiled(rf"\b(?:{earlier})").search(command):
            found = secret_at(text, given.end(), "password", words_too=bool(earlier))
            if found and earlier == "curl":  # the value is user:password
                user, _, password = text[found[0].start : found[0].end].partition(":")
                is_given = password and not is_placeholder(password)
                return [found[0]._replace(start=found[0].start + len(user) + 1)] if is_given else []
            return found
    return []
