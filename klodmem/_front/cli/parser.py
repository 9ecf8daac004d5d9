"""From the words on the command line to the command that they name."""

import argparse
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from klodmem import __version__
from klodmem._front.cli.command import Command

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

_GO_INGESTS = {"ingest", "ingest.memory", "ingest.history", "ingest.prompts", "ingest.plans"}
_GO_FLAGS = {"stat", "version", *_GO_INGESTS, *(flag.replace("ingest", "reset") for flag in _GO_INGESTS)}
_FORMATTER = argparse.RawDescriptionHelpFormatter


def commands(name: str = "") -> Iterator[Command]:
    """Each module is imported only if those before it lack the named command, so that it starts sooner."""
    from klodmem._front.cli import serve

    yield from serve.COMMANDS
    if name in ("", "hook"):
        from klodmem._front.cli import hook

        yield from hook.COMMANDS
    from klodmem._front.cli import finding

    yield from finding.COMMANDS
    from klodmem._front.cli import control, demo, resume, scoring, status, upkeep

    for module in (resume, status, upkeep, control, scoring, demo):
        yield from module.COMMANDS


def run(arguments: list[str]) -> int:
    return max(map(_run_one, _from_go_flags(arguments)))


def _run_one(arguments: list[str]) -> int:
    name, *rest = arguments = (
        [*(word for word in arguments[1:2] if word != "help"), "--help"] if arguments[0] == "help" else arguments
    )
    command = next((command for command in commands(name) if command.name == name), None)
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
    listing.add_parser("help", help="show this, or the flags of one command")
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


def _from_go_flags(arguments: list[str]) -> list[list[str]]:
    """The commands that the Go klodmem's flags stand for. Each catches up first, so `-ingest -stat` is `status`."""
    names = {argument.lstrip("-").removesuffix("=true") for argument in arguments}
    if not (names <= _GO_FLAGS and all(argument.startswith("-") for argument in arguments)):
        return [arguments]
    if "version" in names:
        return [["--version"]]
    rebuild = [["index", "--rebuild"]] if any(name.startswith("reset") for name in names) else []
    return [*rebuild, ["status"]] if "stat" in names else rebuild or [["index"]]


def _with_long_flags(command: Command, arguments: list[str]) -> list[str]:
    """`-n 5` is a flag, but in `grep -n TODO` it is a word to search for."""
    short = {f"-{flag.short}": f"--{flag.name}" for flag in command.flags if flag.short}
    spelt: list[str] = []
    for at, (argument, following) in enumerate(pairwise([*arguments, ""])):
        if argument == "--":
            return spelt + arguments[at:]
        if argument[:2] in short and (argument[2:] or following).isdigit():
            spelt += filter(None, (short[argument[:2]], argument[2:]))
        else:
            spelt.append(argument)
    return spelt


def _untangled(command: Command, arguments: list[str]) -> list[str]:
    """Flags first, then operands, so that argparse does not take a slug like -home-ada-app for a flag."""
    with_value = {f"--{flag.name}" for flag in command.flags if flag.value}
    flags: list[str] = []
    operands: list[str] = []
    rest = iter(_with_long_flags(command, arguments))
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
