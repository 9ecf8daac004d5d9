"""How a command is declared. Each stands beside its handler, in the `COMMANDS` of a module that parser.py lists."""

from argparse import Namespace
from collections.abc import Callable
from typing import NamedTuple


class Flag(NamedTuple):
    name: str
    help: str
    value: str = ""  # what --help calls its value; empty for a switch
    repeats: bool = False


JSON = Flag("json", "print JSON")


class Command(NamedTuple):
    name: str
    run: Callable[[Namespace], int]  # returns the exit status
    summary: str
    example: str = ""
    operand: str = (
        ""  # NAME for one, NAME? for one or none, NAME* for any number; spaces part several
    )
    flags: tuple[Flag, ...] = (JSON,)
    passes_on: bool = (
        False  # whether what follows -- is for another program, as `options.passed_on`
    )
