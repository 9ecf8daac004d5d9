"""The `klodmem` command."""

import os
import sys


def main() -> None:
    """The hook runs after every shell command, so it sees whether there is work before anything else is loaded."""
    _drop_relative_import_paths()
    if sys.argv[1:] == ["hook"]:
        from klodmem._front.cli.events import read_event

        if event := read_event():
            from klodmem._front.cli.hook import answer

            answer(event)
    else:
        from klodmem._front.cli.program import run_program

        run_program()


def _drop_relative_import_paths() -> None:
    """Import nothing from the current project. `PYTHONPATH=$PYTHONPATH:/x` often names it by accident."""
    listed = os.environ.get("PYTHONPATH")
    if listed:
        relative = {
            os.path.abspath(path) for path in listed.split(os.pathsep) if not os.path.isabs(path)
        }
        sys.path[:] = [path for path in sys.path if os.path.abspath(path) not in relative]
