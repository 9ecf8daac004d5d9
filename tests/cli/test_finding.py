"""`klodmem search`, `sessions`, `projects` and `demo`, as a pipe or a script gets them."""

import re
import shlex
import sys
from datetime import datetime, timedelta

import pytest

from tests.support import refs


def session_of(home, days_ago, prompt):
    """Return a session that was held at midday, some days ago."""
    session = home.session()
    session.clock = datetime.now().replace(hour=12).astimezone() - timedelta(days=days_ago)
    session.user(prompt)
    return session


def test_search_gives_both_corpora_with_the_promised_keys(home, cli):
    home.session().user("a quokka")
    home.memory("n", "a quokka")
    found = cli.json("search", "quokka", "--project", "-code-app")["hits"]
    hits = {hit["source"]: hit for hit in found}
    common = {"ref", "source", "path", "line", "project", "timestamp", "snippet", "machine"}
    assert common | {"session", "role", "kind"} <= hits["history"].keys()
    assert common | {"name", "type", "description", "heading"} <= hits["memory"].keys()
    for flag in ("--memory", "--history", "--limit=1"):
        assert len(cli.json("search", "quokka", flag)["hits"]) == 1
    assert "Use one of them" in cli.error("search", "quokka", "--memory", "--kind", "call")


def test_a_query_may_come_from_standard_input(home):
    ref = home.session().user("a quokka")
    assert home.found("-", stdin="Error:\n quokka") == [ref]


@pytest.mark.skipif(sys.platform == "win32", reason="the pipe may not have been filled yet")
def test_a_piped_log_is_not_passed_over_in_silence(home):
    home.session().run("make", "error: no quokka", error=True)
    said = home.run("search", "--kind", "error", stdin="error: no wombat\n", status=2)
    assert "not read" in said and "klodmem fix" in said
    assert "no quokka" in home.run("search", "--kind", "error")


def test_exit_statuses(home, cli):
    ref = home.session().user("a quokka")
    assert ref in cli.run("search", "quokka").out
    assert "Nothing found" in cli.run("search", "zebra", status=1).out
    assert "no session" in cli.error("show", "zzzzzzzz:1", status=1)
    for mistake in ("search x --since x", "search --nope", "nope", "show", "eval missing", "save"):
        assert cli.error(*mistake.split(), status=2)


def test_sessions_and_projects(home, cli):
    session = home.session()
    session.user("Add a quokka")
    home.memory("n", "x", project="site")
    for _ in home.rebuilt_too():
        (listed,) = cli.json("sessions")["sessions"]
        assert (listed["ref"], listed["title"]) == (session.handle, "Add a quokka")
        projects = cli.json("projects")["projects"]
        counts = {each["slug"]: (each["sessions"], each["notes"]) for each in projects}
        assert counts == {"-code-app": (1, 0), "-code-site": (0, 1)}
        assert session.handle in cli.run("sessions", "quokka").out
        assert "/code/app" in cli.run("projects").out


def test_a_time_alone_lists_the_sessions_of_that_time(home, cli):
    old = session_of(home, 20, "Not yesterday, and no match")
    recent = session_of(home, 3, "Feed it")
    last = session_of(home, 1, "Wash it")

    for words, expected in (
        ("yesterday", [last]),
        ("yesteday", [last]),
        ("3 days ago", [recent]),
        ("7d", [last, recent]),
        ("last 5 days", [last, recent]),
        ("--since 2 days ago", [last]),
        ("--since 2d wash", [last]),
        ("yesterday --exact", [old]),
        ("match", [old]),  # It is one letter from a month, but the sessions use it.
    ):
        listed = cli.json("sessions", *words.split())["sessions"]
        assert [each["ref"] for each in listed] == [each.handle for each in expected], words
    assert "was read as `yesterday`" in cli.run("sessions", "yesteday").out
    assert last.id in cli.run("resume", "yesterday", "--print").out


def test_a_stand_up_is_of_the_last_week(home, cli):
    session_of(home, 20, "Build the fence")
    session_of(home, 2, "Feed the quokka")
    stand_up = cli.run("sessions", "--markdown").out
    assert stand_up.startswith("#")
    assert "Feed the quokka" in stand_up and "fence" not in stand_up
    assert "Build the fence" in cli.run("sessions", "--markdown", "--since", "30d").out


def test_hints_are_commands_that_go_on(home, cli):
    session = home.session()
    first = session.user("A quokka eats")
    second = session.user("Where does the quokka sleep at night? " + "Far away. " * 3000 + "End.")

    def follow_hint(text, label):
        command = re.search(label + r".*?klodmem ([^]\n]*)", text)[1]
        return cli.run(*shlex.split(command)).out

    page = cli.run("search", "--offset", "0", "-n", "1", "--", "quokka").out
    assert sorted(refs(page) + refs(follow_hint(page, "More:"))) == [first, second]
    page = cli.run("show", first).out
    assert "ref=" not in page and "offset=" not in page
    assert follow_hint(page, "The rest:").count("Far away.") > page.count("Far away.")


def test_advice_names_flags_and_not_arguments(home, cli):
    home.session().user("the quokka")
    said = cli.run("search", "where does the quokka sleep in cold winter nights").out
    assert "--also" in said and "`also`" not in said


@pytest.mark.skipif(sys.platform == "win32", reason="no file's name can hold an escape")
@pytest.mark.parametrize("size", [None, (80, 24)])
def test_escapes_in_names_are_never_printed(home, cli, size):
    session = home.session("a\x1b[31mpp\x07")
    session.user("quokka", gitBranch="b\x1b]0;x\x07")
    session.edit("c\x1b[2J.py", "a", "b")
    note = home.memory_file("n\x1b[31m\x9b.md", "quokka [[gone-\x1b[2Jnote]]")
    home.memory_file("MEMORY.md", "- [a](b\x07.md)")
    commands = [["search", "quokka"], ["show", note], ["show", session.handle], ["sessions"]]
    commands += [["projects"], ["status"], ["memory"], ["memory", "check"]]
    for command in commands:
        printed = cli.run(*command, size=size, status=(0, 1)).out
        assert printed and printed.replace("\n", "").isprintable(), command


def test_demo_touches_nothing(home, cli):
    assert "nginx" in cli.run("demo").out
    assert list(home.path.iterdir()) == []


def test_the_refs_of_the_demo_can_be_read(cli):
    hits = {hit["source"]: hit for hit in cli.json("demo")["hits"]}
    for hit in hits["memory"], hits["history"]:
        assert hit["snippet"].strip("… ") in cli.run("show", hit["ref"]).out
    handle = hits["history"]["ref"].partition(":")[0]
    assert "## Claude" in cli.run("export", handle).out
