"""Running commands in the test's own process, which is many times quicker than `Home.run`."""

import io
import json
import sys
from contextlib import redirect_stdout
from unittest.mock import patch

from klodmem._errors import KlodmemError, NotFoundError
from klodmem._front.cli import parser


class Commands:
    """The `klodmem` command. Calling it returns what it printed, with any error's message."""

    def __call__(self, *arguments, status=0, stdin=""):
        output = io.StringIO()
        with redirect_stdout(output), patch.object(sys, "stdin", io.StringIO(stdin)):
            try:
                actual = parser.run([str(argument) for argument in arguments])
            except KlodmemError as error:
                actual = 1 if isinstance(error, NotFoundError) else 2
                output.write(str(error))
        expected = status if isinstance(status, tuple) else (status,)
        assert actual in expected, output.getvalue()
        return output.getvalue()

    def json(self, command, *arguments):
        """Return what a command prints with `--json`."""
        return json.loads(self(command, "--json", *arguments, status=(0, 1)))

    def found(self, *words):
        """Return the refs of all messages and notes that have these very words."""
        refs = set()
        for flags in (["--group", "none"], ["--memory"]):
            answer = self.json("search", "--exact", *flags, *words)
            refs.update(hit["ref"] for hit in answer["hits"])
        return sorted(refs)
