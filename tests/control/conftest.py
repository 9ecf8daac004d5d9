import io
import json
import sys

import pytest

from klodmem._errors import KlodmemError, NotFoundError
from klodmem._front.cli import parser


class Commands:
    """Runs commands in this process, which is many times quicker than `Home.run`."""

    def __init__(self, capsys, monkeypatch):
        self._capsys, self._monkeypatch = capsys, monkeypatch

    def __call__(self, *arguments, status=0, stdin=""):
        self._monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        self._capsys.readouterr()
        try:
            got, error = parser.run(list(map(str, arguments))), ""
        except KlodmemError as failure:
            got, error = 1 if isinstance(failure, NotFoundError) else 2, str(failure)
        said = self._capsys.readouterr().out + error
        assert got in (status if isinstance(status, tuple) else (status,)), said
        return said

    def json(self, command, *arguments):
        return json.loads(self(command, "--json", *arguments, status=(0, 1)))

    def found(self, *words):
        """The refs of all that has these very words."""
        searches = (
            self.json("search", "--exact", *flags, *words)
            for flags in (["--group", "none"], ["--memory"])
        )
        return sorted({hit["ref"] for answer in searches for hit in answer["hits"]})


@pytest.fixture
def cli(home, capsys, monkeypatch):
    return Commands(capsys, monkeypatch)


@pytest.fixture
def s(home):
    """A session that must come through unharmed."""
    s = home.session()
    s.user("the quokka stays")
    s.claude("It does.")
    return s


@pytest.fixture
def clean_up(cli):
    """Removes sessions as the agent's clean-up would, once klodmem has seen them."""

    def remove(*sessions):
        for session in sessions:
            session.age(40)
        cli("index")
        for session in sessions:
            session.path.unlink()
        cli("index")

    return remove
