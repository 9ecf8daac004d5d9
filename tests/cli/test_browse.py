import asyncio
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest
from textual.events import Paste

from klodmem._front.browser.app import Browser
from klodmem._front.browser.finder import Finder
from klodmem._front.browser.widgets import Reader
from klodmem._model import Notice, Topic
from tests.client import KLODMEM
from tests.support import eventually


class Visit:
    """A browser under Textual's pilot."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    @property
    def refs(self):
        return [row.ref for row in self.app.rows.rows]

    @property
    def preview(self):
        return "\n".join(line.plain for line in self.app.query_one(Reader).lines)

    def style_of(self, text):
        """Where it is last on the screen."""
        return [
            segment.style for strip in self.strips for segment in strip if text in segment.text
        ][-1]

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.01)

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.until(lambda: self.app.shown == self.app.wish)


def browse(home, steps, query="", size=(80, 24), finder=None):
    app = Browser(finder or Finder(home.engine(), "/code/app"), query)

    async def run():
        async with app.run_test(size=size, notifications=True) as pilot:
            visit = Visit(pilot)
            await visit.until(lambda: app.shown)
            await steps(visit)

    asyncio.run(run())
    return app.return_value


def test_it_opens_on_this_project_and_follows_the_keys(home):
    older, newer, other = home.session(), home.session(days=1), home.session("site", days=2)
    quokka, _, elsewhere = (
        older.user("Feed the quokka"),
        newer.user("Wash the wombat"),
        other.user("A second quokka"),
    )
    note = home.memory("diet", "A quokka eats leaves.")

    async def steps(visit):
        assert visit.refs == [newer.handle, older.handle]
        await visit.press(*"quo")
        assert visit.refs == [quokka]
        await visit.press("ctrl+t")
        assert sorted(visit.refs) == sorted([quokka, elsewhere])
        await visit.until(
            lambda: all(key in visit.screen for key in ("Resume", "Copy ref", "Export", "Back"))
        )
        await visit.press("tab")
        assert visit.refs[0].startswith(str(note))
        await visit.until(
            lambda: "A quokka eats leaves." in visit.preview and "Resume" not in visit.screen
        )
        await visit.pilot.click(Reader)
        await visit.press("enter")
        await visit.until(lambda: visit.screen.count("eats leaves") == 1)  # the list has made way

    assert browse(home, steps) is None


def test_the_preview_lights_matches_and_shows_edits_as_diffs(home):
    s = home.session()
    s.user("Why so slow?")
    s.claude("Filler.\n" * 2000 + "The quokka sleeps.")
    s.edit("zoo.py", "nap = 9", "nap = 1")

    async def steps(visit):
        await visit.until(
            lambda: "▌ The quokka sleeps." in visit.screen and "+ nap = 1" in visit.screen
        )
        assert visit.style_of("quokka").underline and not visit.style_of("sleeps").underline
        added, removed = (
            visit.style_of(line).color.get_truecolor() for line in ("+ nap = 1", "- nap = 9")
        )
        assert added.green > added.red and removed.red > removed.green
        assert "Why so slow?" in visit.preview and f"klodmem show {s.handle}:2" in visit.preview

    browse(home, steps, "quokka", size=(160, 50))


def test_indexed_text_is_never_markup_and_no_colour_is_needed(home, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    hostile = "[/x] [b]quokka[/b] [@click=app.quit]"
    s = home.session()
    s.user("hello")
    s.call("Bash", command=f"echo {hostile} \x1b[2J\x07")
    s.title("[red]Zoo[/nope]")

    async def steps(visit):
        await visit.until(lambda: visit.screen.count("[red]Zoo[/nope]") == 2)
        assert visit.style_of("quokka").underline and visit.style_of("quokka").color.is_default
        await visit.press("ctrl+r")
        await visit.until(lambda: "Copied" in visit.screen)
        assert visit.screen.count(hostile) == 3  # the list, the preview and the message
        assert visit.screen.replace("\n", "").isprintable()
        assert "\n▌[red]Zoo" in visit.screen  # the selected row

    browse(home, steps, "quokka", size=(160, 30))


def test_copy_export_and_resume(home):
    s = home.session()
    asked = s.user("Count the quokka")
    s.call("Bash", command="zoo count --wombat", description="Count them")
    exported = home.write(f"session-{s.handle}.md", "mine")

    async def steps(visit):
        await visit.press("ctrl+y")
        await visit.until(lambda: visit.app.clipboard == asked)
        await visit.press("ctrl+r")
        await visit.until(lambda: s.id in visit.app.clipboard)
        await visit.press("ctrl+u")
        visit.app.post_message(Paste("zoo\nwomb"))
        await visit.until(lambda: "› zoo womb" in visit.screen)
        await visit.press("ctrl+r")
        await visit.until(lambda: visit.app.clipboard == "zoo count --wombat")
        await visit.press("ctrl+s")
        await visit.until(exported.with_stem(f"session-{s.handle}-2").exists)
        await visit.press("enter")
        await visit.until(lambda: visit.app.return_value)

    assert browse(home, steps, "quokka").command == ("claude", "--resume", s.id)
    assert exported.read_text() == "mine"
    assert "Count the quokka" in exported.with_stem(f"session-{s.handle}-2").read_text(
        encoding="utf-8"
    )


def test_typing_goes_on_during_a_search_and_enter_waits_for_its_list(home):
    home.session(days=1).user("A quokka")
    wanted = home.session()
    wanted.user("A wombat")
    gate, asked = threading.Event(), []

    class Held(Finder):
        def find(self, wish):
            asked.append(wish.query)
            assert not wish.query or gate.wait(30)
            return super().find(wish)

    async def steps(visit):
        await visit.pilot.press(*"wombat", "enter")
        await visit.until(lambda: "› wombat" in visit.screen)
        gate.set()
        await visit.until(lambda: visit.app.return_value)

    assert browse(home, steps, finder=Held(home.engine(), "/code/app")).command[-1] == wanted.id
    assert asked[-1] == "wombat" and len(asked) <= 3  # those that were overtaken never ran


@pytest.mark.slow
def test_the_list_grows_at_its_end_and_reading_shows_more(home):
    sessions = [home.session("site", days=-day) for day in range(35)]
    for number, s in enumerate(sessions):
        s.user(f"Task {number}")
    for number in range(60):
        sessions[0].claude(f"Step {number}.")

    async def steps(visit):
        assert visit.app.wish.is_everywhere  # since this project has none
        await visit.until(lambda: "Step 59." in visit.screen)
        assert "Step 0." not in visit.preview
        await visit.press("ctrl+o")
        await visit.until(lambda: "Step 0." in visit.preview and "Task 1" not in visit.screen)
        await visit.press("escape", *["down"] * 22)
        assert (
            visit.refs == [s.handle for s in sessions[:30]]
            and visit.app.rows.selected.ref == sessions[22].handle
        )

    browse(home, steps)


@pytest.mark.slow
def test_during_a_build_other_projects_stand_in_until_this_one_is_read(home):
    other = home.session("site", days=1)
    other.user("Read first")

    class Building(Finder):
        def find(self, wish):
            return super().find(wish)._replace(notices=(Notice(Topic.BEHIND, "Still indexing."),))

    async def steps(visit):
        await visit.until(lambda: "Still indexing." in visit.screen)
        assert visit.refs == [other.handle]
        own = home.session()
        own.user("Read later")
        await visit.until(lambda: visit.refs == [own.handle])
        assert not visit.app.wish.is_everywhere

    browse(home, steps, finder=Building(home.engine(), "/code/app"))


def test_trouble_is_said_on_the_screen(home):
    home.configure("archiv = true")

    async def steps(visit):
        await visit.until(lambda: "archiv" in visit.screen)
        await visit.press("down", "enter", "ctrl+y", "ctrl+s", "ctrl+o")
        assert visit.app.is_running

    browse(home, steps)


def test_it_says_what_it_needs(home):
    assert "klodmem search" in home.run("browse", status=2)
    without = (
        "import sys; sys.modules['textual'] = None; from klodmem._front.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", without, "browse"], capture_output=True, text=True)
    assert done.returncode == 2 and "klodmem[browse]" in done.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")
def test_in_a_real_terminal_from_the_first_build_to_the_agent(home):
    import pty
    import termios

    for _ in range(3):
        home.session(days=-1).fill(4)  # enough for a build in the background, with workers
    s = home.session(home.path)
    s.user("Feed the quokka")
    s.title("Zoo duty")
    home.write("bin/claude", '#!/bin/sh\necho "agent: $@"\n').chmod(0o755)
    keyboard, screen = pty.openpty()
    termios.tcsetwinsize(screen, (24, 80))
    os.set_blocking(keyboard, False)
    env = {**os.environ, "TERM": "xterm", "PATH": f"{home.path / 'bin'}:{os.environ['PATH']}"}
    output = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            output.extend(os.read(keyboard, 65536))
        return text in re.sub(r"\x1b\[[\d;]*m", "", output.decode(errors="replace"))

    with subprocess.Popen(
        [*KLODMEM, "browse"], stdin=screen, stdout=screen, stderr=screen, env=env
    ) as process:
        try:
            eventually(lambda: shows("Zoo duty"), 90)
            os.write(
                keyboard, b"\x14n1999 "
            )  # Ctrl+T, and a word from the end of the large sessions
            eventually(lambda: shows("filler n1999 w"), 90)
            os.write(keyboard, b"\x15quok\r")  # Ctrl+U first
            eventually(lambda: shows(f"agent: --resume {s.id}"))
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert output.partition(b"Traceback")[2].decode() == ""
    assert termios.tcgetattr(screen)[3] & termios.ECHO
    os.close(keyboard)
    os.close(screen)
