"""The commands and their flags."""

import argparse
from typing import Any

from klodmem import __version__

GETTING_STARTED = f"""\
klodmem {__version__} searches Claude Code's memory and history, across all your projects.

  klodmem demo                                     try it on an invented history
  claude mcp add --scope user klodmem -- klodmem   let Claude use it
  klodmem search "that flaky test"                 search yours
  klodmem doctor                                   check the set-up
  klodmem --help                                   list all commands"""

_EXAMPLES = """\
examples:
  klodmem search "why did we drop redis"
  klodmem search --kind error "connection refused"
  klodmem search --file src/auth.py
  klodmem sessions --since tuesday --until tuesday
  klodmem show 68029492:412

Exit status: 0 done or found, 1 nothing found or a check failed, 2 an error."""

_FLAGS = {
    "project": ("NAME", "a folder name, path or slug; . is the current project"),
    "type": ("TYPE", "of a note: user, feedback, project, reference, note, plan"),
    "role": ("ROLE", "user, assistant or tool"),
    "kind": ("KIND", "message, call, output, error, thinking or summary"),
    "file": ("PATH", "calls that read or changed this file, and messages that name it"),
    "session": ("ID", "a session's id or handle"),
    "since": ("WHEN", "2026-03-01, an ISO time, 7d, 2w, today, yesterday or a weekday"),
    "until": ("WHEN", "the same forms; inclusive"),
    "order": ("ORDER", "relevance, newest or oldest"),
    "group": ("BY", "message or session"),
    "limit": ("N", "at most this many, up to 100 (default 10)"),
    "offset": ("N", "go on from where an earlier reply stopped"),
    "ref": ("REF", "read instead of searching, as `show` does"),
    "matching": ("TEXT", "all that contains this exact text"),
}
_JSON = {"json": "print JSON"}
_RULES = {
    "yes": "do not ask",
    "list": "list the rules",
    "undo": "remove a rule; without a name, the latest",
    **_JSON,
}
_GO_FLAGS = {"ingest": "index", "ingest.memory": "index", "ingest.history": "index", "stat": "status"}


def build(only: str = "") -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser and its commands. Building `only` the one that is asked for starts it sooner."""
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="klodmem",
        description="Search Claude Code's memory and history, across all projects.",
        epilog=_EXAMPLES,
        formatter_class=formatter,
    )
    parser.add_argument("--version", action="version", version=f"klodmem {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(
        name: str,
        handler: str,
        summary: str,
        example: str,
        operand: str = "",
        flags: str = "",
        **switches: str,
    ) -> None:
        if only not in ("", name):
            return
        command = commands.add_parser(
            name,
            help=summary,
            description=summary[0].upper() + summary[1:] + ".",
            epilog=f"example:\n  klodmem {name} {example}".rstrip(),
            formatter_class=formatter,
            allow_abbrev=False,
        )
        command.set_defaults(handler=handler)
        if word := operand.rstrip("*?"):
            how_many: Any = operand[len(word) :] or None
            command.add_argument(word.lower(), metavar=word, nargs=how_many)
        for flag in flags.split():
            command.add_argument(f"--{flag}", metavar=_FLAGS[flag][0], help=_FLAGS[flag][1])
        for switch, meaning in switches.items():
            command.add_argument("--" + switch.replace("_", "-"), action="store_true", help=meaning)

    add(
        "search",
        "finding:search",
        "search memory and history; - reads the query from standard input",
        '"flaky login test" --project . --since 2w',
        "QUERY*",
        "project type role kind file session since until order group limit offset ref",
        memory="only memory",
        history="only history",
        keyword_only="skip the optional stages",
        **_JSON,
    )
    add(
        "show",
        "finding:show",
        "read a hit, a range or a session's outline",
        "68029492:400-440",
        "REF",
        "offset",
        **_JSON,
    )
    add(
        "resume",
        "finding:resume",
        "reopen a session in its folder",
        "68029492",
        "REF",
        print="only print the command",
    )
    add(
        "sessions",
        "finding:sessions",
        "list sessions, or find those that did a task",
        '"add a database migration"',
        "QUERY*",
        "project file since until order limit offset",
        **_JSON,
    )
    add("projects", "finding:projects", "list projects", "", **_JSON)
    add(
        "index",
        "upkeep:index",
        "catch up with all files, and exit",
        "--rebuild",
        rebuild="start afresh",
        **_JSON,
    )
    add("status", "upkeep:status", "show what is indexed", "--json", **_JSON)
    add("doctor", "upkeep:doctor", "check the set-up, and give the fix for each finding", "", **_JSON)
    add(
        "config",
        "upkeep:config",
        "show the settings in force",
        "--init",
        init="write a commented file",
        **_JSON,
    )
    add(
        "forget",
        "control:forget",
        "remove a message, range, session or note for good",
        '--matching "Project Osprey"',
        "REF?",
        "matching",
        **_RULES,
    )
    add(
        "ignore",
        "control:ignore",
        "purge a project and keep it out",
        "~/code/client-work",
        "PROJECT?",
        keep="spare its archive",
        **_RULES,
    )
    add(
        "save",
        "control:save",
        "save a note; - reads it from standard input",
        '"Staging needs the VPN"',
        "TEXT*",
        **_JSON,
    )
    add(
        "guard",
        "control:guard",
        "fail if the staged git change holds an index or a private note's lines",
        "",
        **_JSON,
    )
    add(
        "eval",
        "scoring:evaluate",
        "score search on questions with known answers",
        "questions.jsonl --misses",
        "QUESTIONS",
        misses="list the questions with no answer in the first five",
        keyword_only="skip the optional stages",
        **_JSON,
    )
    add("demo", "demo:demo", "search a small invented history", '"conection refused"', "QUERY*", **_JSON)
    add("serve", "serve:serve", "serve MCP on standard input and output (the default)", "")
    return parser, commands.choices


def parse(arguments: list[str]) -> argparse.Namespace:
    arguments = _from_go_flags(arguments)
    command = build(only=arguments[0])[1].get(arguments[0])
    if command is None:
        return build()[0].parse_args(arguments)
    options, unknown = command.parse_known_args(_untangled(arguments[1:]))
    if unknown := [argument for argument in unknown if argument != "--"]:
        command.error(f"unknown argument {unknown[0]}. Put -- before text that starts with two dashes.")
    return options


def _from_go_flags(arguments: list[str]) -> list[str]:
    """The Go klodmem's flags. Here every command catches up first, so `-ingest -stat` is `status`."""
    names = [a.lstrip("-").removesuffix("=true") for a in arguments if a.startswith("-")]
    if len(names) == len(arguments) and set(names) <= {*_GO_FLAGS, "version"}:
        return ["--version"] if "version" in names else [max(_GO_FLAGS[name] for name in names)]
    return arguments


def _untangled(arguments: list[str]) -> list[str]:
    """Flags first, then operands, so that argparse does not take a slug like -home-ada-app for a flag."""
    flags: list[str] = []
    operands: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        if argument == "--":
            operands += rest
        elif argument.removeprefix("--") in _FLAGS and argument.startswith("--"):
            value = next(rest, None)
            flags.append(argument if value is None else f"{argument}={value}")
        elif argument == "-h" or (argument.startswith("--") and not any(map(str.isspace, argument.partition("=")[0]))):
            flags.append(argument)
        else:
            operands.append(argument)
    return [*flags, "--", *operands] if operands else flags
