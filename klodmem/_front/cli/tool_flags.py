"""The arguments of the MCP tools as flags, and such flags as a request."""

from klodmem._front.cli.command import TIME, Flag, Options
from klodmem._search.request import ARGUMENTS, BOTH, Argument, Request, parse_request

# The query is an operand, and `check` is the command `memory check`.
_NO_FLAG = ("query", "check")
_NOT_OF_SESSIONS = ("type", "role", "kind", "session", "group", "ref")

# The tools' descriptions are kept short for the model. A person gets these instead.
_HELP = {
    "also": "another wording of the question; up to 8 times",
    "without": "leave out hits that have any of these words",
    "project": "only this project, by its folder's name or path; . is the current one",
    "file": "only calls that read or changed this file; the end of its path is enough",
    "since": "from this time on: 2026-03-01, 7d, tuesday, last week",
    "until": "up to and including this time",
    "changed": "with --file, only the changes to it",
    "group": "message folds alike hits, none shows each, session lists sessions",
    "limit": "at most this many, up to 100; also -n N",
    "offset": "go on from where an earlier list stopped",
    "ref": "the same as `klodmem show REF`",
}


def search_flags() -> list[Flag]:
    """Return a flag for each argument of either tool."""
    return [_as_flag(argument) for argument in ARGUMENTS if argument.name not in _NO_FLAG]


def session_flags() -> list[Flag]:
    """Return the flags of `search` that make sense for a whole session."""
    return [flag for flag in search_flags() if flag.name not in _NOT_OF_SESSIONS]


def _as_flag(argument: Argument) -> Flag:
    """Return the flag that stands for a tool's argument."""
    meaning = _HELP.get(argument.name) or argument.help or ", ".join(argument.schema["enum"])
    return Flag(
        argument.name,
        help=meaning[0].lower() + meaning[1:],
        value=_value_name(argument),
        repeats=argument.schema["type"] == "array",
    )


def _value_name(argument: Argument) -> str:
    """Return what the help calls an argument's value. A switch has none."""
    if argument.name in ("since", "until"):
        return TIME
    if argument.name in ("also", "without"):
        return "TEXT"
    by_type = {"integer": "N", "boolean": ""}
    return by_type.get(argument.schema["type"], argument.name.upper())


def request_from(options: Options, **fixed: object) -> Request:
    """Return the request that a command's flags make, together with the fixed arguments."""
    given = {flag.name: getattr(options, flag.name, None) for flag in search_flags()}
    return parse_request({**given, **fixed}, *BOTH)
