"""The arguments of the MCP tools as flags, and such flags as a request."""

from klodmem._front.cli.command import TIME, Flag, Options
from klodmem._search.request import ARGUMENTS, BOTH, Argument, Request, parse_request

# The query is an operand, and `check` is the command `memory check`.
_NO_FLAG = ("query", "check")
_NOT_OF_SESSIONS = ("type", "role", "kind", "session", "group", "ref")

# The tools' descriptions are kept short for the model. A person gets these instead.
_HELP = {
    "query": 'a question, keywords or a pasted error; also "a phrase" and prefix*',
    "also": "another wording of the question; it may be given several times",
    "without": "leave out hits that have any of these words",
    "exact": "find the query only as it is typed",
    "project": "only this project, by its folder's name or path; . is the current one",
    "agent": "only this agent",
    "type": "only notes of this type: user, feedback, project, reference, note, plan, "
    "instructions, or any other that a note's frontmatter gives",
    "role": "only what this speaker said",
    "kind": "only messages of this kind",
    "file": "only calls that read or changed this file; the end of its path is enough",
    "changed": "with a file, only the changes to it",
    "session": "only this session, by its id or the start of that",
    "branch": "only what was written on this git branch",
    "since": "from this time on: 2026-03-01, 7d, tuesday, last week",
    "until": "up to and including this time",
    "order": "the order of the hits",
    "group": "fold hits that are alike, list sessions, or show each hit",
    "limit": "at most this many",
    "offset": "go on from where an earlier list stopped",
    "ref": "read this ref, as `klodmem show` does",
    "check": "give the findings of `klodmem memory check`, perhaps of one project",
}


def search_flags() -> list[Flag]:
    """Return a flag for each argument of either tool."""
    return [_as_flag(argument) for argument in ARGUMENTS if argument.name not in _NO_FLAG]


def session_flags() -> list[Flag]:
    """Return the flags of `search` that make sense for a whole session."""
    return [flag for flag in search_flags() if flag.name not in _NOT_OF_SESSIONS]


def meaning_of(argument: Argument) -> str:
    """Return what an argument does, and the values that its schema allows."""
    meaning = _HELP.get(argument.name, argument.help)
    schema = argument.schema
    if "enum" in schema:
        return f"{meaning}: {', '.join(schema['enum'])}"
    if "maximum" in schema:
        return f"{meaning}, up to {schema['maximum']}"
    return meaning


def _as_flag(argument: Argument) -> Flag:
    """Return the flag that stands for a tool's argument."""
    short_form = "; also -n N" if argument.name == "limit" else ""
    return Flag(
        argument.name,
        help=meaning_of(argument) + short_form,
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
