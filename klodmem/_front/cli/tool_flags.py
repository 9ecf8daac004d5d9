"""The arguments of the MCP tools as flags, and such flags as a request."""

from klodmem._front.cli.command import TIME, Flag, Options
from klodmem._search.request import ARGUMENTS, BOTH, Argument, Request, parse_request

# The query is an operand, and `check` is the command `memory check`.
_NO_FLAG = ("query", "check")


def search_flags() -> list[Flag]:
    """Return a flag for each argument of either tool."""
    return [_as_flag(argument) for argument in ARGUMENTS if argument.name not in _NO_FLAG]


def session_flags() -> list[Flag]:
    """Return the flags of `search` that make sense for a whole session."""
    return [_as_flag(argument) for argument in ARGUMENTS if argument.is_for_sessions]


def meaning_of(argument: Argument) -> str:
    """Return what an argument does, and the values that its schema allows."""
    meaning = argument.meaning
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
