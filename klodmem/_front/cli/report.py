"""Printing the outcome of a command that changes something."""

from klodmem._front.cli.command import Options
from klodmem._front.cli.terminal import Terminal


def report(options: Options, data: dict[str, object], *lines: str) -> int:
    """Print some lines, or with `--json` the data with those lines as its notices. Return 0."""
    terminal = Terminal()
    if options.json:
        terminal.json({**data, "notices": lines})
    else:
        for line in lines:
            terminal.say(line)
    return 0
