"""Turning the words on the command line into a command and its options, and running it.

argparse does not fit: it would take the query `rm -rf`, or a project such as `-home-ada-app`,
for a flag, and it is slow to import. `usage.py` is loaded only for help or after a mistake.
"""

import re
from collections import deque
from importlib import import_module
from typing import Any

from klodmem._errors import UsageError
from klodmem._front.cli.command import TIME, Command, Flag, Options
from klodmem._front.cli.overview import HELP_WORDS, VERSION, VERSION_WORDS, help_text
from klodmem._front.cli.table import COMMANDS
from klodmem._search import dates

_BY_NAME = {command.name: command for command in COMMANDS}

_LONGEST_TIME = 4  # words, as in `15th of June 2026`

# The flags of the earlier klodmem, which was written in Go.
_GO_INGESTS = {"ingest", "ingest.memory", "ingest.history", "ingest.prompts", "ingest.plans"}
_GO_RESETS = {flag.replace("ingest", "reset") for flag in _GO_INGESTS}
_GO_FLAGS = {"stat", "version", *_GO_INGESTS, *_GO_RESETS}


def run(arguments: list[str]) -> int:
    """Run what the arguments name, and return the exit status."""
    statuses = [_run_one(words) for words in _translate_go_flags(arguments)]
    return max(statuses)


def _run_one(arguments: list[str]) -> int:
    """Run one command, or print the help that is asked for."""
    name, *words = arguments
    if name in VERSION_WORDS:
        print(VERSION)
        return 0
    if name in HELP_WORDS:
        if words and words[0] not in HELP_WORDS:
            return _run_one([words[0], "--help"])
        print(help_text())
        return 0
    if len(name.split()) > 1:  # No command has a space, so this is a question.
        return _run_one(["search", *arguments])
    if name not in _BY_NAME:
        from klodmem._front.cli.usage import unknown_command

        raise unknown_command(arguments)

    command = _BY_NAME[name]
    options = parse(command, words)
    if options.help:
        from klodmem._front.cli.usage import command_help

        print(command_help(command, flags_of(command)))
        return 0
    status: int = load(command.handler)(options)
    return status


def load(name: str) -> Any:
    """Import and return the function that "module:function" names in this package."""
    module, _, function = name.partition(":")
    return getattr(import_module(f"{__package__}.{module}"), function)


def flags_of(command: Command) -> list[Flag]:
    """Return all flags of a command, with those that come from another table."""
    flags = list(command.flags)
    if command.more_flags:
        flags = load(command.more_flags)() + flags
    return flags


def parse(command: Command, words: list[str]) -> Options:
    """Return the options that the words after a command's name give."""
    flags = {f"--{flag.name}": flag for flag in flags_of(command)}
    flags["--help"] = flags["-h"] = Flag("help", "")
    values: dict[str, Any] = {}
    for flag in flags.values():
        values[flag.attribute] = None if flag.value else False

    operands = []
    remaining = deque(words)
    while remaining and remaining[0] != "--":
        word = remaining.popleft()
        if "--limit" in flags:
            word = _expand_short_limit(word, remaining)
        name = word.partition("=")[0]
        if name in flags:
            _read_flag(flags[name], word, remaining, values)
        elif re.fullmatch(r"--\S*", name):  # With a space in it, it is quoted text.
            from klodmem._front.cli.usage import unknown_flag

            raise unknown_flag(command, name, list(flags))
        else:
            operands.append(word)

    after_dashes = list(remaining)[1:]
    if command.passes_on:
        values["passed_on"] = after_dashes
    else:
        operands += after_dashes
    if not values["help"]:
        values |= _name_operands(command, operands)
    return Options(**values)


def _expand_short_limit(word: str, remaining: deque[str]) -> str:
    """Return `--limit=5` for `-n5` or `-n 5`. Any other `-n`, as in `grep -n TODO`, is text."""
    if word == "-n" and remaining and remaining[0].isdigit():
        return f"--limit={remaining.popleft()}"
    if word.startswith("-n") and word[2:].isdigit():
        return f"--limit={word[2:]}"
    return word


def _read_flag(flag: Flag, word: str, remaining: deque[str], values: dict[str, Any]) -> None:
    """Store a flag's value, which is in its own word or is taken from the remaining ones."""
    _, equals, value = word.partition("=")
    if not flag.value:
        if equals:
            raise UsageError(f"--{flag.name} takes no value.")
        values[flag.attribute] = True
        return

    if not equals:
        if not remaining:
            raise UsageError(f"--{flag.name} needs a value: {flag.usage}")
        count = _words_in_time(list(remaining)) if flag.value == TIME else 1
        value = " ".join(remaining.popleft() for _ in range(count))
    if flag.repeats:
        earlier = values[flag.attribute] or []
        values[flag.attribute] = [*earlier, value]
    else:
        values[flag.attribute] = value


def _words_in_time(words: list[str]) -> int:
    """Count the first words that make a time. People leave out the quotes in `June 15 2026`."""
    for count in range(min(len(words), _LONGEST_TIME), 1, -1):
        text = " ".join(words[:count])
        # ISO 8601 would read the number in `2026-03-01 2048` as a time of day.
        if re.fullmatch(r"[\d-]+ \d+", text):
            continue
        try:
            dates.since(text)
        except UsageError:
            continue
        return count
    return 1


def _name_operands(command: Command, words: list[str]) -> dict[str, object]:
    """Share the words out among the command's operands."""
    see_help = f"See: klodmem {command.name} --help"
    if words and not command.operands:
        raise UsageError(f"`klodmem {command.name}` takes no words, only flags. {see_help}")

    named: dict[str, object] = {}
    for operand in command.operands.split():
        name = operand.strip("[.]")
        if not words and not operand.startswith("["):
            raise UsageError(f"`klodmem {command.name}` needs {name}. {see_help}")
        if "..." in operand:
            named[name.lower()] = words
            words = []
        else:
            named[name.lower()] = words[0] if words else None
            words = words[1:]
    if words:
        raise UsageError(
            f"`{command.usage}` has no place for {words[0][:40]!r}. "
            f"Put quotes around words that belong together. {see_help}"
        )
    return named


def _translate_go_flags(arguments: list[str]) -> list[list[str]]:
    """Return the command lines that the Go program's flags stand for, or else the arguments."""
    names = {argument.lstrip("-").removesuffix("=true") for argument in arguments}
    are_all_flags = all(argument.startswith("-") for argument in arguments)
    if not (are_all_flags and names <= _GO_FLAGS):
        return [arguments]
    if "version" in names:
        return [["--version"]]

    commands = []
    if names & _GO_RESETS:
        commands.append(["index", "--rebuild"])
    if "stat" in names:
        commands.append(["status"])  # It catches up first, so `-ingest` adds nothing.
    return commands or [["index"]]
