"""Starting, watching, handing over and ending."""

import os
import shutil
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from klodmem._index.watcher import Watcher
from tests.support import eventually, refs

posix = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals, links and deletion")
linux = pytest.mark.skipif(
    sys.platform != "linux", reason="uses /proc, or a name that only Linux allows"
)


def indexed(home, word, corpus="history"):
    """Count a word's rows in the file itself. A search would catch up and hide a dead watcher."""
    try:
        with closing(sqlite3.connect(f"{home.index.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute(
                f"SELECT count(*) FROM {corpus}_fts WHERE {corpus}_fts MATCH ?", (word,)
            ).fetchone()[0]
    except sqlite3.Error:
        return None


def soon(home, word, corpus="history", count=1):
    """Wait for a word to be indexed, well before the rescan that comes after a minute."""
    eventually(lambda: indexed(home, word, corpus) == count, seconds=15)


def test_two_servers_see_a_note_written_edited_and_deleted(home, serve):
    home.session().user("hello")
    servers = serve(), serve()
    soon(home, "hello")
    eventually(home.is_watched)
    for word, gone in (("quokka", "wombat"), ("wombat", "quokka")):
        path = home.memory("sub/folder/n", f"a {word}", project="brand-new")
        soon(home, word, "memory")
        for server in servers:
            assert len(refs(server.memory(word))) == 1
            assert refs(server.memory(gone)) == []
    path.unlink()
    soon(home, "wombat", "memory", 0)
    assert [refs(server.memory("wombat")) for server in servers] == [[], []]


def test_every_source_is_watched(home, serve):
    home.configure(notes=["~/notes"], extra_roots=["~/other"])
    session = home.session()
    session.user("hello")
    serve()
    soon(home, "hello")
    for word in ("first", "second"):  # the first time, the folders are new too
        for folder in ("notes", ".claude/plans", ".claude/klodmem/notes"):
            home.write(f"{folder}/{word}.md", f"{word}note {folder}")
        home.session(root=home.path / "other").user(f"{word}line")
        home.log_prompt(session, f"{word}line")
        session.subagent().claude(f"{word}line")
        soon(home, f"{word}note", "memory", 3)
        soon(home, f"{word}line", count=3)
        eventually(home.is_watched)


@pytest.mark.slow
def test_eight_servers_start_at_once(home, serve):
    written = [home.session().user(f"quokka {number}") for number in range(30)]
    servers = [serve(handshake=False) for _ in range(8)]
    for server in servers:
        server.handshake()

    def finds_all(server):
        return sorted(refs(server.history("quokka", limit=100))) == sorted(written)

    eventually(lambda: all(map(finds_all, servers)))
    assert indexed(home, "quokka") == 30


def test_another_server_takes_over(home, serve):
    session = home.session()
    session.user("hello")
    first = serve()
    soon(home, "hello")
    serve()
    first.close()
    session.user("quokka")
    soon(home, "quokka")
    assert indexed(home, "hello") == 1


@posix
@pytest.mark.parametrize("whole_folder", [False, True])
@pytest.mark.slow
def test_the_index_is_rebuilt_when_deleted_under_servers(home, serve, whole_folder):
    ref = home.session().user("quokka")
    servers = serve(), serve()
    soon(home, "quokka")
    eventually(home.is_watched)
    if whole_folder:
        shutil.rmtree(home.data, ignore_errors=True)
    else:
        home.delete_index()
    soon(home, "quokka")
    assert [refs(server.history("quokka")) for server in servers] == [[ref], [ref]]


@pytest.mark.slow
def test_a_first_build_answers_meanwhile_with_memory_and_recent_sessions_first(home, serve):
    old = home.session()
    old.fill(100)
    old.user("the oldest wombat")
    os.utime(old.path, (1, 1))
    recent = home.session()
    ref = recent.user("a recent quokka")
    home.memory("n", "a quokka")
    server = serve()

    def reply_with_hits():
        reply = server.history("quokka")
        return reply if refs(reply) else None

    reply = eventually(reply_with_hits)
    assert refs(reply) == [ref] and "Still indexing" in reply
    assert refs(server.memory("quokka"))
    recent.user("a live numbat")
    soon(home, "numbat")
    assert not indexed(home, "wombat")
    eventually(lambda: "Still indexing" not in server.history("wombat"), seconds=120)
    assert indexed(home, "wombat") == 1


@posix
@pytest.mark.parametrize("how", ["close stdin", signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_it_ends_when_told_even_in_mid_scan(home, serve, how):
    home.session().fill(60)
    server = serve()
    eventually(lambda: indexed(home, "filler"))
    if how == "close stdin":
        server.process.stdin.close()
        assert server.process.wait(timeout=5) == 0
    else:
        server.process.send_signal(how)
        assert server.process.wait(timeout=5) == -how
    assert indexed(home, "filler") < 30_000


@posix
@pytest.mark.slow
def test_a_root_that_comes_late_or_is_made_again(home, serve):
    server = serve()
    assert "No history" in server.history("quokka")
    for word in ("quokka", "wombat"):
        shutil.rmtree(home.projects, ignore_errors=True)
        session = home.session()
        session.user(word)
        soon(home, word)
        eventually(home.is_watched)
        session.user(f"later{word}")
        soon(home, f"later{word}")
    assert indexed(home, "quokka") == 0


@linux
@pytest.mark.slow
def test_new_text_is_found_after_the_watcher_fails(home, serve, tmp_path):
    session = home.session()
    session.user("hello")
    with open(tmp_path / "log", "wb") as log:
        server = serve(stderr=log)
    soon(home, "hello")
    eventually(home.is_watched)
    (session.path.parent / os.fsdecode(b"\xff")).touch()  # watchfiles cannot report this name
    eventually(lambda: "watcher failed" in (tmp_path / "log").read_text())
    ref = session.user("quokka")
    soon(home, "quokka")
    assert refs(server.history("quokka")) == [ref]


@linux
@pytest.mark.slow
def test_an_idle_server_leaves_the_index_alone(home, serve):
    home.session().user("hello")
    server = serve()
    soon(home, "hello")
    eventually(home.is_watched)

    def reads():
        return Path(f"/proc/{server.process.pid}/io").read_text().splitlines()[:2]

    def reads_nothing_for_a_while():
        before = reads()
        time.sleep(1.5)  # three of the indexer's ticks
        return reads() == before

    eventually(reads_nothing_for_a_while, seconds=10)


@posix
def test_a_linked_claude_folder_is_watched_under_its_real_path(home, serve):
    (home.path / "dotfiles").mkdir()
    home.claude.symlink_to(home.path / "dotfiles")
    session = home.session()
    session.user("hello")
    watcher = Watcher([str(home.projects)], threading.Event())
    assert watcher.ready.wait(30)
    session.user("again")
    assert eventually(watcher.take) == {str(session.path)}
    watcher.stop()
    serve()
    eventually(home.is_watched)
    home.session().user("quokka")
    soon(home, "quokka")
