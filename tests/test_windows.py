"""Faults that Windows and WSL bring out. Those that can be simulated are run everywhere."""

import errno
import io
import os
import subprocess
import sys

import pytest

from klodmem._disk.projects import path_from
from klodmem._front.cli.terminal import Terminal
from tests.client import KLODMEM
from tests.support import Session, eventually, new_id, refs, slug

windows = pytest.mark.skipif(
    sys.platform != "win32", reason="only Windows refuses to replace an open file"
)


def test_a_drives_folder_is_one_project_in_any_case(home):
    written = []
    for folder in (r"C:\work\shop", r"c:\Work\Shop"):
        name = new_id()
        s = Session(
            home.projects / slug(folder) / f"{name}.jsonl", name, folder, home.session().clock
        )
        written.append(
            s.call("Edit", file_path=rf"{folder}\Cart.py", old_string=name, new_string="quokka")
        )
    assert sorted(home.refs("quokka", project=r"C:\WORK\shop", group="none")) == sorted(written)
    assert sorted(home.refs(file=r"c:\work\shop\cart.py", group="none")) == sorted(written)
    assert [project["sessions"] for project in home.json("projects")["projects"]] == [2]
    home.run("ignore", r"c:\work\SHOP", "--yes")
    assert home.refs("quokka") == []


@pytest.mark.parametrize(
    ("folder", "path", "meant"),
    [
        (r"C:\shop", "src/a.py", r"C:\shop\src\a.py"),
        (r"C:\shop\app", "../x", r"C:\shop\x"),
        (r"C:\shop", "D:/other/a.py", r"D:\other\a.py"),
        (r"\\server\share", "a.py", r"\\server\share\a.py"),
        (r"C:\shop", "/tmp/a.py", "/tmp/a.py"),
        ("/code/app", "./src/../a.py", "/code/app/a.py"),
        ("/", "a.py", "/a.py"),
        ("/code/app", "~/a.py", "~/a.py"),
    ],
)
def test_a_path_is_read_by_the_rules_of_its_sessions_system(folder, path, meant):
    assert path_from(folder, path) == meant


def test_piped_output_is_utf8(home):
    home.memory("使用Redis缓存", "使用Redis缓存")
    done = subprocess.run(
        [*KLODMEM, "search", "redis"],
        capture_output=True,
        env={**os.environ, "PYTHONIOENCODING": "cp1252"},
    )
    assert "使用Redis缓存.md" in done.stdout.decode()


@windows
@pytest.mark.slow
def test_an_index_that_another_program_has_open_is_named_as_such(home):
    ref = home.session().user("quokka")
    home.run("index")
    with open(home.index, "rb"):
        assert "has it open" in home.run("index", "--rebuild", status=2)
    assert home.found("quokka") == [ref]


def test_an_invalid_argument_on_writing_is_a_closed_pipe(monkeypatch):
    class Closed(io.StringIO):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    with monkeypatch.context() as patch, pytest.raises(BrokenPipeError):
        patch.setattr(sys, "stdout", Closed())
        Terminal().print("quokka")


def test_a_root_that_raises_no_events(home, serve):
    home.configure(archive=False)
    sessions = [home.session() for _ in range(320)]
    for s in sessions:
        s.user("hello")
    deaf = (
        "from klodmem._index import watcher; watcher._matters = lambda path: False;"
        "import klodmem.__main__"
    )
    server = serve(command=[sys.executable, "-c", deaf])
    eventually(lambda: "Still indexing" not in server.history("hello") and home.is_watched())
    ref = sessions[0].user("quokka")
    assert refs(server.history("quokka")) == [ref]
