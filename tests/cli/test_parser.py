"""How the words of a command line are read, and what each command has to load."""

import re
import shlex
import subprocess
import sys

import pytest

from klodmem import __version__
from klodmem._front.cli.parser import load, parse
from klodmem._front.cli.table import COMMANDS
from klodmem._text.quoting import quote

BY_NAME = {command.name: command for command in COMMANDS}


def options_of(line):
    name, *words = shlex.split(line)
    return parse(BY_NAME[name], words)


def test_every_command_has_a_handler_help_and_an_example_that_parses(cli):
    for command in COMMANDS:
        assert callable(load(command.handler))
        assert cli.run("help", command.name).out.startswith(f"usage: {command.usage}")
        example = command.example.partition(" > ")[0]
        options_of(f"{command.name} {example}")


def test_help_sets_the_everyday_commands_apart(home):
    everyday, others = home.run("--help").split("other commands:")
    listed = [re.findall(r"(?m)^  ([a-z]+)  ", part) for part in (everyday, others)]
    assert listed[0][:3] == ["search", "browse", "sessions"]
    assert "doctor" in listed[1]
    assert sorted(listed[0] + listed[1]) == sorted(BY_NAME)


@pytest.mark.parametrize(
    ("words", "since", "query"),
    [
        ("--since June 15 2026", "June 15 2026", []),
        ("--since 15th of June 2026 quokka", "15th of June 2026", ["quokka"]),
        ("--since 2 days ago", "2 days ago", []),
        ("--since last week quokka", "last week", ["quokka"]),
        ("--since 2026-03-01 14:30", "2026-03-01 14:30", []),
        ("--since 2026-03-01 2048", "2026-03-01", ["2048"]),
        ("--since june 404", "june", ["404"]),
        ("--since=2d ago", "2d", ["ago"]),
    ],
)
def test_a_time_needs_no_quotes(words, since, query):
    options = options_of(f"search {words}")
    assert (options.since, options.query) == (since, query)


def test_dashes_in_words_and_values():
    options = options_of(
        "search rm -rf -n 3 grep -n x --project -home-a --also a --also=b -- --json"
    )
    assert options.query == ["rm", "-rf", "grep", "-n", "x", "--json"]
    assert (options.limit, options.project, options.also) == ("3", "-home-a", ["a", "b"])
    assert not options.json


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("redis cache", f"klodmem search {quote('redis')} "),
        ("serach redis", "`klodmem search`"),
        ("--json search", "command comes first"),
        ("resume --model opus", "Put -- before"),
        ("search x --projcet app", "Did you mean --project?"),
        ("search x --limit", "needs a value"),
        ("search x --exact=no", "takes no value"),
        ("config set archive", "takes no words"),
        ("show", "needs WORDS"),
        ("eval a b", "no place for 'b'"),
    ],
)
def test_a_mistake_gets_one_line_of_advice(cli, line, advice):
    assert advice in cli.error(*line.split())


def test_a_question_needs_no_command(home, cli):
    ref = home.session().user("We dropped redis")
    assert ref in cli.run("why did we drop redis", "-n", "1").out


def test_the_go_flags(home, cli):
    home.session().user("hello")
    for flag in ("-ingest", "-ingest.memory", "-ingest.history"):
        assert "1 transcript" in cli.run(flag).out
    assert cli.run("-stat") == cli.run("-ingest", "-stat") == cli.run("status")
    assert cli.run("-version").out == f"klodmem {__version__}\n"


def modules_loaded_by(*arguments):
    """Return the modules that a command imports, beyond those of a bare Python."""
    program = (
        "import sys; print('START', file=sys.stderr); from klodmem._front.cli import main; main()"
    )
    command = [sys.executable, "-X", "importtime", "-c", program, *arguments]
    log = subprocess.run(command, capture_output=True, text=True).stderr.partition("START")[2]
    return set(re.findall(r"(?m)\| +([\w.]+)$", log))


def test_the_help_loads_only_the_table():
    cli = "klodmem._front.cli"
    expected = {
        "klodmem",
        "klodmem._front",
        cli,
        f"{cli}.command",
        f"{cli}.table",
        f"{cli}.overview",
    }
    assert modules_loaded_by("--help") == expected


def test_a_search_loads_no_other_command(home):
    home.session().user("a quokka")
    loaded = modules_loaded_by("search", "quokka")
    assert "klodmem._front.render.hits" in loaded
    front = {name.removeprefix("klodmem._front.") for name in loaded}
    others = {"cli.reading", "cli.usage", "cli.foreground", "render.pages", "render.export"}
    assert not front & {*others, "argparse", "klodmem._answers.memory_check"}
