"""Running commands in the test's own process, which is many times quicker than `Home.run`."""

import io
import json
import os
import sys
from typing import NamedTuple

import pytest

from klodmem._front.cli.program import exit_status_of


class Printed(NamedTuple):
    """What a command printed, and how it ended."""

    out: str
    err: str
    status: int

    @property
    def lines(self):
        return self.out.splitlines()


class Stream(io.StringIO):
    """A standard stream that may pass for a terminal."""

    encoding = "utf-8"
    is_terminal = False

    def isatty(self):
        return self.is_terminal

    def fileno(self):
        return -1


class Commands:
    """The `klodmem` command. Calling it returns what it printed, with any error's message."""

    def __call__(self, *arguments, status=0, stdin=""):
        printed = self.run(*arguments, status=status, stdin=stdin)
        return printed.out + printed.err if printed.status else printed.out

    def run(self, *arguments, status=0, stdin="", size=None):
        """Run a command into a pipe, or on a terminal without colour if a size is given."""
        words = [str(argument) for argument in arguments]
        out, err = Stream(), Stream()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["klodmem", *words])
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()), "utf-8"))
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            patch.setenv("NO_COLOR", "1")
            patch.delenv("PAGER", raising=False)
            if size:
                out.is_terminal = True
                patch.setattr(os, "get_terminal_size", lambda _: os.terminal_size(size))
            actual = exit_status_of(words)
        expected = status if isinstance(status, tuple) else (status,)
        assert actual in expected, out.getvalue() + err.getvalue()
        return Printed(out.getvalue(), err.getvalue(), actual)

    def screen(self, *arguments, status=0, size=(80, 24)):
        """Return the lines that a command puts on a terminal."""
        return self.run(*arguments, status=status, size=size).lines

    def error(self, *arguments, status=2):
        """Return the one line with which a command fails."""
        (line,) = self.run(*arguments, status=status).err.splitlines()
        return line

    def json(self, command, *arguments):
        """Return what a command prints with `--json`."""
        return json.loads(self.run(command, "--json", *arguments, status=(0, 1)).out)

    def found(self, *words):
        """Return the refs of all messages and notes that have these very words."""
        refs = set()
        for flags in (["--group", "none"], ["--memory"]):
            answer = self.json("search", "--exact", *flags, *words)
            refs.update(hit["ref"] for hit in answer["hits"])
        return sorted(refs)
