"""`klodmem browse`, under Textual's pilot and in a real terminal."""

import asyncio
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

import pytest

pytest.importorskip("textual")

from textual.events import Paste

from klodmem._front.browser.app import Browser
from klodmem._front.browser.finder import Finder, ListRequest
from klodmem._front.browser.markdown import markdown_lines
from klodmem._front.browser.widgets import PreviewPane
from klodmem._model import Notice, Topic
from tests.client import KLODMEM
from tests.support import eventually

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")


class Visit:
    """A browser under Textual's pilot."""

    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    @property
    def refs(self):
        return [row.ref for row in self.app.list_pane.rows]

    @property
    def preview(self):
        """All its lines, also those that are scrolled out of sight."""
        return "\n".join(line.plain for line in self.app.preview_pane.lines)

    def style_of(self, text):
        """Return the style of the last place on the screen that has a text."""
        segments = [segment for strip in self.strips for segment in strip]
        return [segment.style for segment in segments if text in segment.text][-1]

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.01)

    async def until_shown(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def press(self, *keys):
        """Press keys, and wait for the list that answers them."""
        await self.pilot.press(*keys)
        await self.until(lambda: self.app.shown == self.app.wanted)


def browse(home, steps, query="", size=(80, 24), finder=None, **options):
    """Run the steps in a browser, and return the session that it would resume."""
    app = Browser(finder or Finder(home.engine(), "/code/app"), query, **options)

    async def run():
        async with app.run_test(size=size, notifications=True) as pilot:
            visit = Visit(pilot)
            await visit.until(lambda: app.shown)
            await steps(visit)
            # A real run ends its workers before its widgets. The pilot does the reverse.
            app.workers.cancel_all()

    asyncio.run(run())
    return app.return_value


def test_it_opens_on_this_project_and_follows_the_keys(home):
    older, newer = home.session(), home.session(days=1)
    quokka = older.user("Feed the quokka")
    newer.user("Wash the wombat")
    elsewhere = home.session("site", days=2).user("A second quokka")
    note = home.memory("diet", "A quokka eats leaves.")

    async def steps(visit):
        assert visit.refs == [newer.handle, older.handle]
        await visit.press("question_mark")
        await visit.until_shown("Open the note in $EDITOR")
        await visit.press(*"quo")
        assert visit.refs == [quokka]
        await visit.press("ctrl+t")
        assert sorted(visit.refs) == sorted([quokka, elsewhere])
        await visit.until_shown("Resume", "Copy ref", "Export", "Forget", "Help", "Back")
        await visit.press("tab")
        assert visit.refs[0].startswith(str(note))
        await visit.until_shown("A quokka eats leaves.", "Edit")
        await visit.pilot.click(PreviewPane)
        await visit.press("enter")
        await visit.until(
            lambda: visit.screen.count("diet") <= 2 and "just now" not in visit.screen
        )

    assert browse(home, steps) is None


def test_a_row_is_a_session_with_a_mark_and_a_hand_over_for_open_work(home):
    for number in range(8):
        session = home.session(days=number)
        session.title(f"Task {number}")
        session.user(f"Count quokka herd {number}")
        if number != 7:
            session.claude(f"The quokka herd has {number} members, and all of them are well.")

    async def steps(visit):
        await visit.until_shown("● Task 7", "still open", *(f"Task {n}" for n in range(7)))
        assert visit.screen.count("●") == 1

    browse(home, steps)
    rows = Finder(home.engine(), "/code/app").find(ListRequest("quokka")).rows
    assert sorted(row.title for row in rows) == [f"Task {number}" for number in range(8)]


def test_an_error_is_previewed_with_its_fix(home):
    session = home.session()
    session.user("Run the tests")
    failure = "ModuleNotFoundError: No module named 'quokka'"
    session.run("pytest", failure, error=True)
    session.run("pip install zoo-animals", "Successfully installed zoo-animals")
    session.run("pytest", "3 passed")

    finder = Finder(home.engine(), "/code/app")
    (row,) = finder.find(ListRequest(failure)).rows
    summary = finder.summary(row, failure)
    assert summary.title == "The fix"
    assert "pip install zoo-animals" in "\n".join(summary.lines)


def test_a_time_at_either_end_narrows_the_list(home):
    for days_ago, prompt in ((1, "Feed the quokka"), (1, "Decode it"), (9, "Wash the quokka")):
        session = home.session()
        session.clock = datetime.now().replace(hour=12).astimezone() - timedelta(days=days_ago)
        session.user(prompt)
    finder = Finder(home.engine(), "/code/app")

    def titles(query):
        return {row.title for row in finder.find(finder.completed(ListRequest(query))).rows}

    assert titles("yesterday") == titles("3d") == {"Feed the quokka", "Decode it"}
    assert titles("yesterday quok") == titles("quokka since 3 days ago") == {"Feed the quokka"}
    assert titles("dec") == {"Decode it"}  # It is the start of a word, not December.


def test_markdown_is_styled_and_stays_text():
    source = (
        "# Plan\n- use **`ab`** in src/**/x/**\n[site](https://a.example) [b]x[/b]\n```\n# **c**"
    )
    lines = list(markdown_lines(source))
    assert [line.plain for line in lines] == [
        "Plan",
        "• use ab in src/**/x/**",
        "[site](https://a.example) [b]x[/b]",
        "```",
        "# **c**",
    ]
    assert "bold" in lines[0].style
    assert not lines[2].spans
    (line,) = markdown_lines("a **big** `cat`")
    assert line.plain == "a big cat"
    assert [line.plain[span.start : span.end] for span in line.spans] == ["big", "cat"]


def test_the_preview_lights_matches_and_shows_edits_as_diffs(home):
    session = home.session()
    session.user("Why so slow?")
    session.claude("Filler.\n" * 2000 + "The quokka sleeps.")
    session.edit("zoo.py", "nap = 9", "nap = 1")

    async def steps(visit):
        await visit.until_shown("▌ The quokka sleeps.", "+ nap = 1")
        assert visit.style_of("quokka").underline
        assert not visit.style_of("sleeps").underline
        added = visit.style_of("+ nap = 1").color.get_truecolor()
        removed = visit.style_of("- nap = 9").color.get_truecolor()
        assert added.green > added.red and removed.red > removed.green
        assert "Why so slow?" in visit.preview
        assert f"klodmem show {session.handle}:2" in visit.preview

    browse(home, steps, "quokka", size=(160, 50))


def test_indexed_text_is_never_markup_and_no_colour_is_needed(home, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    hostile = "[/x] [b]quokka[/b] [@click=app.quit]"
    session = home.session()
    session.user("hello")
    session.call("Bash", command=f"echo {hostile} \x1b[2J\x07")
    session.title("[red]Zoo[/nope]")

    async def steps(visit):
        await visit.until(lambda: visit.screen.count("[red]Zoo[/nope]") == 2)
        assert visit.style_of("quokka").underline
        assert visit.style_of("quokka").color.is_default
        await visit.press("ctrl+r")
        await visit.until_shown("Copied")
        assert visit.screen.count(hostile) == 3  # in the list, the preview and the message
        assert visit.screen.replace("\n", "").isprintable()
        assert re.search(r"\n▌. \[red\]Zoo", visit.screen)  # the selected row

    browse(home, steps, "quokka", size=(160, 30))


def test_copy_export_and_resume(home):
    session = home.session()
    asked = session.user("Count the quokka")
    session.call("Bash", command="zoo count --wombat", description="Count them")
    existing = home.write(f"session-{session.handle}.md", "mine")
    exported = existing.with_stem(f"session-{session.handle}-2")

    async def steps(visit):
        await visit.press("ctrl+y")
        await visit.until(lambda: visit.app.clipboard == asked)
        await visit.press("ctrl+r")
        await visit.until(lambda: session.id in visit.app.clipboard)
        await visit.press("ctrl+u")
        visit.app.post_message(Paste("zoo\nwomb"))
        await visit.until_shown("› zoo womb")
        await visit.press("ctrl+r")
        await visit.until(lambda: visit.app.clipboard == "zoo count --wombat")
        await visit.press("ctrl+s")
        await visit.until(exported.exists)
        await visit.press("enter")
        await visit.until(lambda: visit.app.return_value)

    assert browse(home, steps, "quokka").command == ("claude", "--resume", session.id)
    assert existing.read_text() == "mine"
    assert "Count the quokka" in exported.read_text(encoding="utf-8")


def test_typing_goes_on_during_a_search_and_enter_waits_for_its_list(home):
    home.session(days=1).user("A quokka")
    wanted = home.session()
    wanted.user("A wombat")
    may_answer = threading.Event()
    queries = []

    class SlowFinder(Finder):
        def find(self, request):
            queries.append(request.query)
            assert not request.query or may_answer.wait(30)
            return super().find(request)

    async def steps(visit):
        await visit.pilot.press(*"wombat", "enter")
        await visit.until_shown("› wombat")
        may_answer.set()
        await visit.until(lambda: visit.app.return_value)

    target = browse(home, steps, finder=SlowFinder(home.engine(), "/code/app"))
    assert target.command[-1] == wanted.id
    assert queries[-1] == "wombat"
    assert len(queries) <= 3  # Those that were overtaken never ran.


@pytest.mark.slow
def test_the_list_grows_at_its_end_and_reading_shows_more(home):
    sessions = [home.session("site", days=-day) for day in range(35)]
    for number, session in enumerate(sessions):
        session.title(f"Task {number}")
        session.user("Go on")
    for number in range(60):
        sessions[0].claude(f"Step {number}.")

    async def steps(visit):
        assert visit.app.wanted.is_everywhere  # This project has no session.
        await visit.until(lambda: "Step 59." in visit.preview)
        assert "Step 0." not in visit.preview
        await visit.press("ctrl+o")
        await visit.until(lambda: "Step 0." in visit.preview and "Task 1" not in visit.screen)
        await visit.press("escape", *["down"] * 22)
        assert visit.refs == [session.handle for session in sessions[:30]]
        assert visit.app.list_pane.selected.ref == sessions[22].handle

    browse(home, steps)


@pytest.mark.slow
def test_during_a_build_other_projects_stand_in_until_this_one_is_read(home):
    other = home.session("site", days=1)
    other.user("Read first")

    class BuildingFinder(Finder):
        def find(self, request):
            behind = Notice(Topic.BEHIND, "Still indexing.")
            return super().find(request)._replace(notices=(behind,))

    async def steps(visit):
        await visit.until_shown("Still indexing.")
        assert visit.refs == [other.handle]
        own = home.session()
        own.user("Read later")
        await visit.until(lambda: visit.refs == [own.handle])
        assert not visit.app.wanted.is_everywhere

    browse(home, steps, finder=BuildingFinder(home.engine(), "/code/app"))


def test_trouble_is_said_on_the_screen(home):
    home.configure("archiv = true")

    async def steps(visit):
        await visit.until_shown("archiv")
        await visit.press("down", "enter", "ctrl+y", "ctrl+s", "ctrl+g", "ctrl+x", "ctrl+o")
        assert visit.app.is_running

    browse(home, steps)


def test_the_demo_forgets_nothing(home):
    home.session().user("Feed the quokka")

    async def steps(visit):
        await visit.press("ctrl+x")
        await visit.until_shown("This history is invented.")

    browse(home, steps, is_demo=True)


def test_it_says_what_it_needs(cli, monkeypatch):
    assert "klodmem search" in cli.error("browse")
    monkeypatch.setitem(sys.modules, "textual", None)
    assert "klodmem[browse]" in cli.error("browse")


class RealTerminal:
    """The keyboard and the output of a pseudo-terminal."""

    def __init__(self, descriptor):
        self._descriptor = descriptor
        self.output = bytearray()
        self._seen = 0  # What came before the last keys is not waited for.

    def type(self, keys):
        self._seen = len(self.output)
        os.write(self._descriptor, keys)

    def wait_for(self, text, seconds=30):
        eventually(lambda: text in self._new_text(), seconds)

    def _new_text(self):
        with suppress(BlockingIOError):
            self.output.extend(os.read(self._descriptor, 65536))
        return re.sub(r"\x1b\[[\d;]*m", "", self.output[self._seen :].decode(errors="replace"))


@contextmanager
def real_browser(**variables):
    """Run the command in a pseudo-terminal, and check that it ends well and restores that."""
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    os.set_blocking(ours, False)
    terminal = RealTerminal(ours)
    environment = {**os.environ, "TERM": "xterm", **variables}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen([*KLODMEM, "browse"], env=environment, **streams) as process:
        try:
            yield terminal
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert b"Traceback" not in terminal.output
    local_modes = termios.tcgetattr(theirs)[3]
    assert local_modes & termios.ECHO
    os.close(ours)
    os.close(theirs)


CTRL_C, CTRL_G, CTRL_T, CTRL_U, CTRL_X = b"\x03", b"\x07", b"\x14", b"\x15", b"\x18"


@pytest.mark.slow
@posix
def test_in_a_real_terminal_from_the_first_build_to_the_agent(home):
    for _ in range(3):
        home.session(days=-1).fill(4)  # enough for a build in the background, with workers
    session = home.session(home.path)
    session.user("Feed the quokka")
    session.title("Zoo duty")
    home.write("bin/claude", '#!/bin/sh\necho "agent: $@"\n').chmod(0o755)

    with real_browser(PATH=f"{home.path / 'bin'}:{os.environ['PATH']}") as terminal:
        terminal.wait_for("Zoo duty", 90)
        terminal.type(CTRL_T + b"n1999 ")  # a word from the end of the large sessions
        terminal.wait_for("filler n1999 w", 90)
        terminal.type(CTRL_U + b"quok\r")
        terminal.wait_for(f"agent: --resume {session.id}")


@pytest.mark.slow
@posix
def test_in_a_real_terminal_it_forgets_after_asking_and_edits_a_note(home):
    home.session().user("Feed the quokka")
    note = home.memory("diet", "Leaves.")
    editor = home.write("bin/edit", '#!/bin/sh\necho "$1 and twigs." >> "$2"\n')
    editor.chmod(0o755)

    with real_browser(VISUAL="", EDITOR=f"{editor} Bark") as terminal:
        for answer, is_kept in ((b"n", True), (b"y", False)):
            terminal.wait_for("Feed the quokka")
            terminal.type(CTRL_X)
            terminal.wait_for("[y/N]")
            terminal.type(answer + b"\n")
            terminal.wait_for("Press Enter")
            assert bool(home.found("quokka")) == is_kept
            terminal.type(b"\n")
        terminal.wait_for("0 sessions")
        terminal.type(b"\t")
        terminal.wait_for("Leaves.")
        terminal.type(CTRL_G)
        terminal.wait_for("Bark and twigs.")
        terminal.type(CTRL_C)
    assert note.read_text().endswith("Leaves.\nBark and twigs.\n")
