"""What a person gets on a terminal, as against what a pipe gets."""

import os
import random
import re
import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from klodmem._answers.results import Session
from klodmem._front.cli.wrapping import Span, cells, wrap
from klodmem._front.render.data import note_data, session_data
from klodmem._front.render.style import age, note_provenance, provenance
from klodmem._model import Note, Source, Transcript
from klodmem._search.projects import Project
from tests.client import KLODMEM
from tests.support import refs

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")


def noon(days_ago):
    """Return midday of an earlier day, in the local zone."""
    return datetime.now().replace(hour=12).astimezone() - timedelta(days=days_ago)


def long_history(home):
    """Write eight sessions that each say a lot about a quokka."""
    chance = random.Random(1)
    for number in range(8):
        session = home.session(days=number)
        session.user("Tell me about it")
        session.title(f"Task {number}")
        words = ["".join(chance.choices("bdglmnaeiou", k=6)) for _ in range(120)]
        words.insert(60, "The quokka sleeps.")
        session.claude(" ".join(words))


@pytest.mark.parametrize("size", [(80, 24), (60, 20), (160, 50)])
def test_a_search_fits_the_screen_and_keeps_its_best_hit(home, cli, size):
    long_history(home)
    width, height = size
    lines = cli.screen("search", "quokka", size=size)
    assert len(lines) <= height - 2
    assert all(cells(line) <= width or "klodmem " in line for line in lines)  # Commands stay whole.
    shown = refs("\n".join(lines))
    assert shown[0] == refs(cli.run("search", "quokka").out)[0]
    assert len(shown) > 1
    assert " ".join(lines).count(" quokka") >= len(shown)


def test_what_does_not_fit_is_on_the_next_page(home, cli):
    long_history(home)
    first = "\n".join(cli.screen("search", "quokka"))
    offset = re.search(r"--offset (\d+)", first)[1]
    second = "\n".join(cli.screen("search", "quokka", "--offset", offset))
    assert int(offset) == len(refs(first))
    assert refs(second) and not set(refs(first)) & set(refs(second))
    assert len(refs("\n".join(cli.screen("search", "quokka", "-n", "8")))) == 8


def test_a_note_goes_by_the_shortest_name_that_reads_it(home, cli):
    home.memory("diet", "A quokka eats leaves.")
    home.memory_file("MEMORY.md", "The quokka is fed at noon.")
    home.memory_file("MEMORY.md", "Nothing.", project="site")
    shown = refs("\n".join(cli.screen("search", "quokka")))
    names = sorted(ref.partition(":")[0] for ref in shown)
    assert names == ["-code-app/memory/MEMORY.md", "diet.md"]
    assert all("quokka" in cli.json("show", ref)["text"] for ref in shown)
    assert all(os.path.isabs(hit["ref"]) for hit in cli.json("search", "quokka")["hits"])


def test_a_heredoc_is_cut_on_a_screen_and_whole_in_a_pipe(home, cli):
    body = "\n".join(f"row {number}" for number in range(20))
    home.session().call("Bash", command=f"cat > quokka.txt <<'EOF'\n{body}\nEOF")
    lines = cli.screen("search", "quokka", size=(80, 100))
    assert any(line.endswith("cat > quokka.txt <<'EOF'") for line in lines)
    assert "… and 16 more lines" in lines
    assert "row 19" in cli.run("search", "quokka").out


def test_a_command_that_must_be_shortened_keeps_its_lines(home, cli):
    steps = [f"make step-{number}" for number in range(30)]
    steps[10] = "make quokka"
    home.session().call("Bash", command="\n".join(steps))
    lines = cli.screen("search", "quokka")
    start = lines.index("make quokka")
    assert lines[start + 1] == "make step-11"
    assert len(lines) <= 22 and any(line.endswith(" …") for line in lines[start:])


def test_a_recent_time_reads_as_an_age():
    def age_of(moment):
        return age(int(moment.timestamp() * 1000))

    assert age_of(datetime.now() - timedelta(minutes=5, seconds=1)) == "5 min ago"
    assert age_of(noon(1)) == "yesterday"
    assert age_of(noon(3)) == "3 days ago"
    for days_ago in (40, -2):
        assert age_of(noon(days_ago)) == f"{noon(days_ago):%Y-%m-%d}"
    assert age(0) == "undated"


def test_only_a_screen_gets_ages(home, cli):
    session = home.session()
    session.clock = noon(3)
    session.user("Feed the quokka")
    for command in (["search", "quokka"], ["sessions"], ["projects"]):
        assert "3 days ago" in "\n".join(cli.screen(*command)), command
        assert f"{noon(3):%Y-%m-%d}" in cli.run(*command).out


def test_projects_shows_what_the_latest_session_left_open(home, cli):
    home.session().user("An older request")
    latest = home.session(days=1)
    latest.user("Open the pull request")
    latest.run("gh pr create --title Fence", "https://github.com/zoo/app/pull/37")
    latest.claude("It is open.")
    latest.user("Now paint the gate", gitBranch="gate")
    done = home.session("site")
    done.user("Fix the footer")
    done.claude("The footer is fixed, and the page is live.")

    heading, app, site = (re.split(r" {2,}", line) for line in cli.screen("projects"))
    assert heading == ["Project", "Active", "Branch", "PR", "Open request"]
    assert [app[0], *app[2:]] == ["app", "gate", "#37", "Now paint the gate"]
    assert [site[0], *site[2:]] == ["site", "main"]
    assert cli.run("projects").lines[0].split()[:4] == ["Project", "Folder", "Sessions", "Notes"]
    assert cli.json("projects")["projects"][0]["open_request"] == "Now paint the gate"


def test_many_projects_fit_the_screen_unless_all_are_asked_for(home, cli):
    for number in range(12):
        home.session(f"project{number}", days=number).user("hello")
    lines = cli.screen("projects", size=(80, 10))
    assert len(lines) == 8 and lines[1].startswith("project11")
    assert lines[-1] == "and 6 older ones: klodmem projects --all"
    assert len(cli.screen("projects", "--all", size=(80, 10))) == 13


def test_a_persons_list_of_sessions_fits_and_leaves_out_programs(home, cli):
    long_history(home)
    scripted = home.session(days=20)
    scripted.user("Grade this answer", entrypoint="sdk-cli")
    lines = cli.screen("sessions")
    screen = "\n".join(lines)
    assert len(lines) <= 22
    assert all(f"Task {number}" in screen for number in range(8))
    assert scripted.handle not in screen and "--all" in screen and "Projects:" not in screen
    assert scripted.handle in "\n".join(cli.screen("sessions", "--all"))
    assert scripted.handle in cli.run("sessions").out


def test_what_is_from_another_machine_names_it():
    transcript = Transcript("a", "a", "claude", Source.ARCHIVE, machine="desk")
    session = Session("a", transcript, Project("", "", frozenset()), "Title")
    note = Note("n.md", Source.MEMORY, "claude", "", "", "", machine="desk")
    assert provenance(session) == note_provenance(note) == ["on desk"]
    assert session_data(session)["machine"] == note_data(note, None)["machine"] == "desk"
    assert note_data(note._replace(machine=""), None)["machine"] is None


def test_wrapping_keeps_every_word_and_its_colour():
    chance = random.Random(1)
    pieces = ["a", "word", "longerword", " ", " ", "  ", "\n", "语言", "e\u0301"]

    def coloured_letters(spans):
        return [(char, colour) for text, colour in spans for char in text if not char.isspace()]

    for _ in range(300):
        spans = [Span(chance.choice(pieces), chance.choice(["", "red"])) for _ in range(30)]
        lines = wrap(spans, 20, 4)
        assert coloured_letters(span for line in lines for span in line) == coloured_letters(spans)
        for number, line in enumerate(lines):
            text = "".join(span.text for span in line)
            assert cells(text) <= (16 if number else 20) or len(text.split()) == 1


def on_terminal(*arguments, **variables):
    """Return what the real command writes to a pseudo-terminal of 50 by 24."""
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 50))
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", "PAGER": "", **variables}
    command = [*KLODMEM, *arguments]
    subprocess.run(command, stdin=theirs, stdout=theirs, env=environment, timeout=60)
    output = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    return output


@posix
def test_a_terminal_gets_colour_wrapping_and_no_foreign_escapes(home):
    home.session().user("the quokka \x07\x1b]0;title\x07\x9b2J " + "and many more words " * 20)
    coloured = on_terminal("search", "quokka")
    assert "\x1b[1;33mquokka" in coloured
    bare = re.sub(r"\x1b\[[\d;]+m", "", coloured)
    assert "klodmem show" in bare
    assert all(len(line) <= 50 and line.isprintable() for line in bare.splitlines())
    assert "\x1b" not in on_terminal("search", "quokka", NO_COLOR="1")
    assert "claude mcp add" in on_terminal()


@posix
def test_a_long_reply_goes_through_the_pager_if_that_runs(home):
    home.session().user("the quokka\n" + "and one more line\n" * 25)
    assert "paged 1 hit" in on_terminal("search", "quokka", PAGER="sed 's/^/paged /'")
    assert "1 hit" in on_terminal("search", "quokka", PAGER="no-such-pager")
