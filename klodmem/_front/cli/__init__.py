"""The `klodmem` command."""

import os
import sys


def main() -> None:
    """Run the command line. This is the one place that chooses how much of klodmem to load."""
    _drop_relative_import_paths()
    arguments = sys.argv[1:]
    if arguments == ["hook"]:
        _answer_hook()
        return

    from klodmem._front.cli.overview import overview_for, print_overview

    overview = overview_for(arguments)
    if overview:
        print_overview(overview)
        return

    from klodmem._front.cli.program import run_program

    run_program(arguments)


def _answer_hook() -> None:
    """Answer a hook event. One follows every shell command, and most need no more code loaded."""
    from klodmem._front.cli.events import read_event

    event = read_event()
    if event:
        from klodmem._front.cli.hook import answer

        answer(event)


def _drop_relative_import_paths() -> None:
    """Import nothing from the current project, which `PYTHONPATH=$PYTHONPATH:/x` can name."""
    python_path = os.environ.get("PYTHONPATH")
    if not python_path:
        return
    entries = python_path.split(os.pathsep)
    relative = {os.path.abspath(path) for path in entries if not os.path.isabs(path)}
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) not in relative]
