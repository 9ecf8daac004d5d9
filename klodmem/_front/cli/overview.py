"""What `klodmem --help` and `klodmem --version` print. Neither loads more than the table."""

import os

from klodmem import __version__
from klodmem._front.cli.command import Command
from klodmem._front.cli.table import COMMANDS

HELP_WORDS = ("--help", "-h", "help")
VERSION_WORDS = ("--version", "-V", "-v", "version")

VERSION = f"klodmem {__version__}"

GETTING_STARTED = f"""\
{VERSION} searches your coding agents' memory and history.

  klodmem demo                                     try it on an invented history
  klodmem search "that flaky test"                 search your own
  klodmem browse                                   search as you type
  claude mcp add --scope user klodmem -- klodmem   let Claude use it
  klodmem doctor                                   check the set-up
  klodmem --help                                   list all commands"""

_HELP = """\
Search your coding agents' memory and history, across all projects.

usage: klodmem COMMAND [FLAGS]

everyday commands:
{everyday}

other commands:
{others}

examples:
  klodmem search "why did we drop redis"
  klodmem search --file src/auth.py
  klodmem sessions yesterday
  klodmem show 68029492:412

`klodmem help COMMAND` lists a command's flags, and --version prints the version.
Exit status: 0 done or found, 1 nothing found or a check failed, 2 an error."""

_STANDARD_OUTPUT = 1


def help_text() -> str:
    """Return the list of all commands, with the everyday ones set apart."""
    everyday = [command for command in COMMANDS if command.is_everyday]
    others = [command for command in COMMANDS if not command.is_everyday]
    return _HELP.format(everyday=_list(everyday), others=_list(others))


def _list(commands: list[Command]) -> str:
    """Return a line for each command."""
    return "\n".join(f"  {command.name:10}{command.summary}" for command in commands)


def overview_for(arguments: list[str]) -> str:
    """Return the help or the version if the arguments ask for just that, and else nothing."""
    if len(arguments) != 1:
        return ""
    if arguments[0] in HELP_WORDS:
        return help_text()
    if arguments[0] in VERSION_WORDS:
        return VERSION
    return ""


def print_overview(text: str) -> None:
    """Print ASCII text unbuffered, so that a closed pipe raises no second error at exit."""
    lines = (text + "\n").replace("\n", os.linesep)
    try:
        os.write(_STANDARD_OUTPUT, lines.encode())
    except OSError:
        return  # The reader has gone, as `head` does.
