"""The `klodmem` command."""

import sys


def main() -> None:
    """The hook runs after every shell command, so it sees whether there is work before anything else is loaded."""
    if sys.argv[1:] == ["hook"]:
        from klodmem._front.cli.events import read_event

        if event := read_event():
            from klodmem._front.cli.hook import answer

            answer(event)
    else:
        from klodmem._front.cli.program import run_program

        run_program()
