"""How a command is declared. Each stands beside its handler."""

from argparse import Namespace
from collections.abc import Callable
from typing import NamedTuple


class Flag(NamedTuple):
    name: str
    help: str
    value: str = ""  # what --help calls its value; empty for a switch
    repeats: bool = False
    short: str = ""


JSON = Flag("json", "print JSON")


class Command(NamedTuple):
    name: str
    run: Callable[[Namespace], int]  # returns the exit status
    summary: str
    example: str = ""
    operand: str = ""  # NAME for one, NAME? for one or none, NAME* for any number
    flags: tuple[Flag, ...] = (JSON,)
