"""A command's help, and advice on a mistyped command line. A correct one does not load this."""

import textwrap
from difflib import get_close_matches

from klodmem._errors import UsageError
from klodmem._front.cli.command import Command, Flag
from klodmem._front.cli.table import COMMANDS
from klodmem._text.quoting import quote

_HELP_WIDTH = 79


def command_help(command: Command, flags: list[Flag]) -> str:
    """Return what `klodmem COMMAND --help` prints."""
    summary = command.summary[0].upper() + command.summary[1:] + "."
    sections = [f"usage: {command.usage}" + (" [FLAGS]" if flags else ""), summary]
    if command.actions:
        sections.append("actions:\n" + _two_columns(command.actions))
    if flags:
        meanings = {flag.usage: flag.help for flag in flags}
        sections.append("flags:\n" + _two_columns(meanings))
    if command.example:
        sections.append(f"example:\n  klodmem {command.name} {command.example}")
    return "\n\n".join(sections)


def _two_columns(meanings: dict[str, str]) -> str:
    """Return each term with its meaning wrapped beside it."""
    width = max(map(len, meanings))
    entries = []
    for term, meaning in meanings.items():
        start = f"  {term:{width}}  "
        entry = textwrap.fill(
            meaning,
            _HELP_WIDTH,
            initial_indent=start,
            subsequent_indent=" " * len(start),
        )
        entries.append(entry)
    return "\n".join(entries)


def unknown_command(arguments: list[str]) -> UsageError:
    """Return the error for a first word that is no command, with the likeliest way out."""
    name = arguments[0]
    if name.startswith("-"):
        return UsageError("The command comes first, and then its flags. See: klodmem --help")
    names = [command.name for command in COMMANDS]
    similar = get_close_matches(name.lower(), names, n=1, cutoff=0.75)
    if similar:
        return UsageError(f"`{name}` is not a command. Did you mean `klodmem {similar[0]}`?")
    query = " ".join(map(quote, arguments))
    return UsageError(
        f"`{name}` is not one of the commands in --help. To search, run: klodmem search {query}"
    )


def unknown_flag(command: Command, name: str, known: list[str]) -> UsageError:
    """Return the error for a flag that the command lacks, with the likeliest way out."""
    similar = get_close_matches(name, known, n=1, cutoff=0.8)
    advice = ""
    if similar:
        advice = f" Did you mean {similar[0]}?"
    elif command.passes_on:
        advice = " Put -- before the agent's own flags."
    elif "..." in command.operands:
        advice = " Put -- before text that starts with two dashes."
    return UsageError(f"{name} is not in `klodmem {command.name} --help`.{advice}")
