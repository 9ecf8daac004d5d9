"""Running commands in the test's own process, which is far quicker than starting one."""

import io
import json
import os
import sys
from typing import NamedTuple

import pytest

from klodmem._front.cli.program import exit_status_of


class Outcome(NamedTuple):
    """What a command printed."""

    out: str
    err: str

    @property
    def lines(self):
        return self.out.splitlines()


class Output(io.StringIO):
    """A standard stream that may pass for a terminal."""

    encoding = "utf-8"
    is_terminal = False

    def isatty(self):
        return self.is_terminal

    def fileno(self):
        return -1


class CommandLine:
    """The `klodmem` command."""

    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch

    def run(self, *arguments, status=0, size=None):
        """Run a command into a pipe, or on a terminal without colour if a size is given."""
        words = [str(argument) for argument in arguments]
        out, err = Output(), Output()
        with self._monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["klodmem", *words])
            patch.setattr(sys, "stdin", Output())
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            patch.setenv("NO_COLOR", "1")
            patch.delenv("PAGER", raising=False)
            if size:
                out.is_terminal = True
                patch.setattr(os, "get_terminal_size", lambda _: os.terminal_size(size))
            actual = exit_status_of(words)
        assert status is None or actual == status, out.getvalue() + err.getvalue()
        return Outcome(out.getvalue(), err.getvalue())

    def screen(self, *arguments, status=0, size=(80, 24)):
        """Return the lines that a command puts on a terminal."""
        return self.run(*arguments, status=status, size=size).lines

    def json(self, *arguments):
        """Return what a command prints with `--json`."""
        return json.loads(self.run(*arguments, "--json", status=None).out)

    def error(self, *arguments, status=2):
        """Return the one line with which a command fails."""
        (line,) = self.run(*arguments, status=status).err.splitlines()
        return line


@pytest.fixture
def cli(monkeypatch):
    return CommandLine(monkeypatch)
