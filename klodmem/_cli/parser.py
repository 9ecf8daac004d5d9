"""From the words on the command line to the command that they name."""

import argparse
from collections.abc import Iterator
from typing import Any

from klodmem import __version__
from klodmem._cli.command import Command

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

_GO_FLAGS = {"ingest": "index", "ingest.memory": "index", "ingest.history": "index", "stat": "status"}
_FORMATTER = argparse.RawDescriptionHelpFormatter


def commands() -> Iterator[Command]:
    """Each module is imported only if those before it lack the command, so that a server or a search starts sooner."""
    from klodmem._cli import serve

    yield from serve.COMMANDS
    from klodmem._cli import finding

    yield from finding.COMMANDS
    from klodmem._cli import control, demo, scoring, upkeep

    for module in (upkeep, control, scoring, demo):
        yield from module.COMMANDS


def run(arguments: list[str]) -> int:
    name, *rest = arguments = _from_go_flags(arguments)
    command = next((command for command in commands() if command.name == name), None)
    if command is None:
        _overview().parse_args(arguments)  # prints the help, the version or an error, and exits
        return 2
    parser = _parser_of(command)
    options, unknown = parser.parse_known_args(_untangled(command, rest))
    if unknown := [argument for argument in unknown if argument != "--"]:
        parser.error(f"unknown argument {unknown[0]}. Put -- before text that starts with two dashes.")
    return command.run(options)


def _overview() -> argparse.ArgumentParser:
    description = "Search Claude Code's memory and history, across all projects."
    parser = argparse.ArgumentParser("klodmem", description=description, epilog=_EXAMPLES, formatter_class=_FORMATTER)
    parser.add_argument("--version", action="version", version=f"klodmem {__version__}")
    listing = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in commands():
        listing.add_parser(command.name, help=command.summary)
    return parser


def _parser_of(command: Command) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"klodmem {command.name}",
        description=command.summary[0].upper() + command.summary[1:] + ".",
        epilog=f"example:\n  klodmem {command.name} {command.example}".rstrip(),
        formatter_class=_FORMATTER,
        allow_abbrev=False,
    )
    if word := command.operand.rstrip("*?"):
        how_many: Any = command.operand[len(word) :] or None
        parser.add_argument(word.lower(), metavar=word, nargs=how_many)
    for flag in command.flags:
        names = [f"-{flag.short}", f"--{flag.name}"] if flag.short else [f"--{flag.name}"]
        if flag.value:
            parser.add_argument(
                *names, action="append" if flag.repeats else "store", metavar=flag.value, help=flag.help
            )
        else:
            parser.add_argument(*names, action="store_true", help=flag.help)
    return parser


def _from_go_flags(arguments: list[str]) -> list[str]:
    """The Go klodmem's flags. Here every command catches up first, so `-ingest -stat` is `status`."""
    names = [a.lstrip("-").removesuffix("=true") for a in arguments if a.startswith("-")]
    if len(names) == len(arguments) and set(names) <= {*_GO_FLAGS, "version"}:
        return ["--version"] if "version" in names else [max(_GO_FLAGS[name] for name in names)]
    return arguments


def _untangled(command: Command, arguments: list[str]) -> list[str]:
    """Flags first, then operands, so that argparse does not take a slug like -home-ada-app for a flag."""
    with_value = {f"--{flag.name}" for flag in command.flags if flag.value}
    flags: list[str] = []
    operands: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        if argument == "--":
            operands += rest
        elif argument in with_value:
            value = next(rest, None)
            flags.append(argument if value is None else f"{argument}={value}")
        elif argument == "-h" or (argument.startswith("--") and not any(map(str.isspace, argument.partition("=")[0]))):
            flags.append(argument)
        else:
            operands.append(argument)
    return [*flags, "--", *operands] if operands else flags
