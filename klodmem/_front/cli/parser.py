"""From the words on the command line to the command that they name."""

import argparse
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any, NoReturn

from klodmem import __version__
from klodmem._errors import UsageError
from klodmem._front.cli.command import Command

GETTING_STARTED = f"""\
klodmem {__version__} searches your coding agents' memory and history.

  klodmem demo                                     try it on an invented history
  klodmem search "that flaky test"                 search your own
  klodmem browse                                   search as you type
  claude mcp add --scope user klodmem -- klodmem   let Claude use it
  klodmem doctor                                   check the set-up
  klodmem --help                                   list all commands"""

_EXAMPLES = """\
examples:
  klodmem search "why did we drop redis"
  klodmem search --kind error "connection refused"
  klodmem search --file src/auth.py
  klodmem sessions yesterday
  klodmem show 68029492:412

Exit status: 0 done or found, 1 nothing found or a check failed, 2 an error."""

_EVERYDAY = (
    "search",
    "browse",
    "sessions",
    "show",
    "resume",
    "export",
    "projects",
    "demo",
    "status",
    "doctor",
)
_MODULES = "finding resume forget secrets control status upkeep scoring browse serve hook".split()

_GO_INGESTS = {"ingest", "ingest.memory", "ingest.history", "ingest.prompts", "ingest.plans"}
_GO_FLAGS = {
    "stat",
    "version",
    *_GO_INGESTS,
    *(flag.replace("ingest", "reset") for flag in _GO_INGESTS),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **details: Any) -> None:
        super().__init__(
            formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **details
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See: {self.prog} --help")


def commands(first: str = "") -> Iterator[Command]:
    """A module is imported only once it is reached, so that a command starts without those after it."""
    for module in sorted(_MODULES, key=lambda module: module != first):
        yield from import_module(f"klodmem._front.cli.{module}").COMMANDS


def run(arguments: list[str]) -> int:
    return max(map(_run_one, _from_go_flags(arguments)))


def _run_one(arguments: list[str]) -> int:
    name, *rest = arguments
    if name == "help":
        return _run_one([*(word for word in rest[:1] if word != "help"), "--help"])
    if name in ("version", "-v", "-V"):
        name = "--version"
    if name in ("-h", "--help", "--version"):
        listed = {command.name: command for command in commands()}
        everyday = [listed.pop(name) for name in _EVERYDAY]
        _parser([*everyday, *listed.values()]).parse_args([name])  # prints, and exits
    if len(name.split()) > 1:  # no command has a space, so this is a question
        return _run_one(["search", *arguments])
    command = next((command for command in commands(name) if command.name == name), None)
    if command is None:
        raise _not_a_command(arguments)
    passed_on: list[str] = []
    if command.passes_on and "--" in rest:
        rest, passed_on = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    options = _parser([command]).parse_args([name, *_untangled(command, rest)])
    options.passed_on = passed_on
    return command.run(options)


def _not_a_command(arguments: list[str]) -> UsageError:
    from difflib import get_close_matches

    from klodmem._front.render.style import quote

    names = [command.name for command in commands()]
    if arguments[0].startswith("-"):
        return UsageError("The command comes first, and then its flags. See: klodmem --help")
    if near := get_close_matches(arguments[0].lower(), names, n=1, cutoff=0.75):
        return UsageError(f"`{arguments[0]}` is not a command. Did you mean `klodmem {near[0]}`?")
    search = " ".join(map(quote, arguments))
    return UsageError(
        f"`{arguments[0]}` is not one of the commands in --help. To search, run: klodmem search {search}"
    )


def _parser(listed: list[Command]) -> _Parser:
    description = "Search your coding agents' memory and history, across all projects."
    parser = _Parser(prog="klodmem", description=description, epilog=_EXAMPLES)
    parser.add_argument("--version", action="version", version=f"klodmem {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in listed:
        description = command.summary[0].upper() + command.summary[1:] + "."
        example = f"example:\n  klodmem {command.name} {command.example}".rstrip()
        _declare(
            command,
            subparsers.add_parser(
                command.name, help=command.summary, description=description, epilog=example
            ),
        )
    subparsers.add_parser("help", help="show this, or the flags of one command")
    return parser


def _declare(command: Command, parser: _Parser) -> None:
    for operand in command.operand.split():
        word = operand.rstrip("*?")
        how_many: Any = operand.removeprefix(word) or None
        parser.add_argument(word.lower(), metavar=word, nargs=how_many)
    for flag in command.flags:
        if flag.value:
            action = "append" if flag.repeats else "store"
            parser.add_argument(f"--{flag.name}", action=action, metavar=flag.value, help=flag.help)
        else:
            parser.add_argument(f"--{flag.name}", action="store_true", help=flag.help)


def _untangled(command: Command, arguments: list[str]) -> list[str]:
    """Flags first, then operands. argparse would take `rm -rf`, or a slug like -home-ada-app, for a flag."""
    known = {f"--{flag.name}": bool(flag.value) for flag in command.flags} | {
        "-h": False,
        "--help": False,
    }
    flags: list[str] = []
    operands: list[str] = []
    rest = list(arguments)
    while rest and (argument := rest.pop(0)) != "--":
        name = argument.partition("=")[0]
        if (
            argument == "-n" and "--limit" in known and rest and rest[0].isdigit()
        ):  # but `grep -n TODO` is text
            flags.append(f"--limit={rest.pop(0)}")
        elif "--limit" in known and re.fullmatch(r"-n\d+", argument):
            flags.append(f"--limit={argument[2:]}")
        elif argument in ("--since", "--until") and argument in known and rest:
            flags.append(f"{argument}={_take_time(rest)}")
        elif known.get(argument) and rest:
            flags.append(f"{argument}={rest.pop(0)}")
        elif name in known:
            flags.append(argument)
        elif re.fullmatch(r"--\S*", name):
            raise _not_a_flag(command, name, list(known))
        else:
            operands.append(argument)
    if (operands or rest) and not command.operand:
        raise UsageError(
            f"`klodmem {command.name}` takes no words, only flags. See: klodmem {command.name} --help"
        )
    return [*flags, "--", *operands, *rest] if operands or rest else flags


def _take_time(words: list[str]) -> str:
    """People leave out the quotes around `last week`. One word is enough if it makes a time."""
    from klodmem._front.cli.context import named_period

    count = next((count for count in (1, 3, 2) if named_period(" ".join(words[:count]))), 1)
    taken, words[:] = words[:count], words[count:]
    return " ".join(taken)


def _not_a_flag(command: Command, name: str, known: list[str]) -> UsageError:
    from difflib import get_close_matches

    advice = ""
    if near := get_close_matches(name, known, n=1, cutoff=0.8):
        advice = f" Did you mean {near[0]}?"
    elif command.passes_on:
        advice = " Put -- before the agent's own flags."
    elif command.operand.endswith("*"):
        advice = " Put -- before text that starts with two dashes."
    return UsageError(f"{name} is not in `klodmem {command.name} --help`.{advice}")


def _from_go_flags(arguments: list[str]) -> list[list[str]]:
    """The commands that the Go klodmem's flags stand for. Each catches up first, so `-ingest -stat` is `status`."""
    names = {argument.lstrip("-").removesuffix("=true") for argument in arguments}
    if not (names <= _GO_FLAGS and all(argument.startswith("-") for argument in arguments)):
        return [arguments]
    if "version" in names:
        return [["--version"]]
    rebuild = [["index", "--rebuild"]] if any(name.startswith("reset") for name in names) else []
    return [*rebuild, ["status"]] if "stat" in names else rebuild or [["index"]]
