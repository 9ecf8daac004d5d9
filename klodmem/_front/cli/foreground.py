"""Handing the terminal to another program for a while: a pager, an editor, or klodmem itself."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from klodmem._errors import UsageError

# The statuses with which a POSIX shell, and Windows' cmd, say that they could not run a command.
_NOT_RUN = (126, 127, 9009)


@contextmanager
def _ctrl_c_ignored() -> Iterator[None]:
    """Leave Ctrl-C to a running child. If we ended first, it would keep hold of the terminal."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def run_pager(command: str, text: str, screen: TextIO) -> bool:
    """Show text through a pager, and tell whether that could be started."""
    pager = subprocess.Popen(
        command,
        shell=True,  # `PAGER` may hold flags, as in `less -S`.
        stdin=subprocess.PIPE,
        stdout=screen,
        # As git does: `less` shows colour, and leaves the text on the screen when it ends.
        env={"LESS": "FRX", **os.environ},
        encoding=screen.encoding,
        errors="replace",
    )
    with _ctrl_c_ignored():
        pager.communicate(text)
    return pager.returncode not in _NOT_RUN


def editor_command() -> list[str]:
    """Return the user's editor, with its flags."""
    setting = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ""
    try:
        # On Windows a backslash is part of a path, and escapes nothing.
        words = shlex.split(setting.replace("\\", "/") if os.name == "nt" else setting)
    except ValueError as error:
        raise UsageError(f"The editor {setting!r} cannot be read: {error}.") from None
    if not words:
        raise UsageError("Set EDITOR to open notes, as in: export EDITOR=nano")
    program = shutil.which(words[0])
    if program is None:
        raise UsageError(f"The editor `{words[0]}` is not on the PATH.")
    return [program, *words[1:]]


def environment_for_klodmem() -> dict[str, str]:
    """Return the environment in which a child Python finds this very klodmem, and no project."""
    folders = [folder for folder in sys.path if os.path.isabs(folder)]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}


def run_in_foreground(command: list[str], environment: dict[str, str] | None = None) -> None:
    """Run a program on the terminal, and wait for it to end."""
    child = subprocess.Popen(command, env=environment)
    with _ctrl_c_ignored():
        child.wait()


def run_klodmem(*arguments: str) -> None:
    """Run one of klodmem's commands on the terminal, just as if the user had typed it."""
    run_in_foreground(
        [sys.executable, "-P", "-m", "klodmem", *arguments], environment_for_klodmem()
    )
