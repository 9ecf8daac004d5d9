"""After each fault, search equals that of a clean build, and what the user stored is whole."""

import ctypes
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from klodmem._index import schema
from tests.client import KLODMEM
from tests.support import eventually, refs

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and /proc")
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal, and cannot delete open files")


def processes_of(home):
    """Every live process that was started with this test's HOME."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if f"HOME={home.path}\0".encode() in (folder / "environ").read_bytes():
                found.append(folder.name)
        except OSError:
            continue
    return found


def kill_after(seconds, *arguments):
    with subprocess.Popen([*KLODMEM, *arguments], stdout=subprocess.DEVNULL) as process:
        time.sleep(seconds)
        process.kill()


def stored_files(home):
    paths = [home.data / "config.toml", home.data / "rules.json", *home.data.glob("notes/*.md")]
    return {path: path.read_bytes() for path in paths}


@pytest.fixture
def kept(home):
    """A home with settings, a rule, a saved note, and a session that only the archive has."""
    home.configure(archive=True)
    old = home.session()
    ref = old.user("an archived numbat")
    home.run("forget", old.user("a forgotten bilby"), "--yes")
    home.run("save", "a saved dunnart")
    old.path.unlink()
    home.session().user("a live quokka")
    home.run("index")
    before = stored_files(home)
    yield ref
    assert home.found("numbat") == [ref] and home.found("dunnart") and not home.found("bilby")
    assert {
        path: data for path, data in stored_files(home).items() if path.name != "rules.json"
    }.items() <= before.items()
    home.assert_like_fresh("quokka numbat", "filler n7")


@linux
def test_kills_while_building_and_archiving(home, kept):
    rng = random.Random(3)
    sessions = [home.session() for _ in range(3)]
    for s in sessions:
        s.fill(5)
    for _ in range(8):
        kill_after(rng.uniform(0.15, 1.2), "index")
        eventually(lambda: not processes_of(home))
        rng.choice(sessions).user("more quokka")
    home.run("index")
    passages = home.json("status")["passages"]
    for s in sessions:
        s.path.unlink()
    assert home.json("status")["passages"] == passages


@linux
def test_kills_while_forgetting(home, kept):
    rng = random.Random(4)
    s = home.session()
    s.fill(1)
    for number in range(6):
        word = f"xq{number}secretword"
        s.user(f"the {word}")
        home.run("index")
        kill_after(rng.uniform(0.15, 0.7), "forget", "--matching", word, "--yes")
        home.run("index")
        is_forgotten = len(home.json("forget", "--list")["rules"]) == number + 2
        assert is_forgotten != bool(home.holds(word))
        home.run("forget", "--matching", word, "--yes", status=int(is_forgotten))
        assert not home.holds(word)


def test_a_killed_build_resumes(home):
    s = home.session()
    s.fill(30)

    def offset():
        try:
            with closing(sqlite3.connect(f"{home.index.as_uri()}?mode=ro", uri=True)) as db:
                return db.execute("SELECT total(offset) FROM files").fetchone()[0]
        except sqlite3.Error:
            return 0

    with subprocess.Popen([*KLODMEM, "index"]) as process:
        eventually(offset)
        process.kill()
    assert 0 < offset() < s.path.stat().st_size
    with open(s.path, "r+b") as file:  # behind the offset, where only starting over would see it
        modified = s.path.stat().st_mtime_ns
        file.seek(file.read(100_000).index(b"filler n9 "))
        file.write(b"wombat")
    os.utime(s.path, ns=(modified, modified))
    assert home.json("status")["passages"] == 15_000
    assert home.found("wombat") == []


@posix
def test_ten_servers_killed_in_turn_while_the_index_is_deleted(home, kept, serve):
    rng = random.Random(5)
    s = home.session()
    home.delete_index()
    servers = [serve(handshake=False) for _ in range(10)]
    for server in servers:
        server.handshake()
    while servers:
        word = f"word{len(servers)}x"
        ref = s.user(word)
        for server in servers:
            if rng.random() < 0.4:
                home.index.unlink(missing_ok=True)
            reply = eventually(lambda server=server, word=word: refs(text := server.history(word)) and text)
            assert refs(reply) == [ref] and "alike" not in reply
        servers.pop(0).close()


@posix
def test_a_suspended_indexer_does_not_stop_the_others(home, kept, serve):
    s = home.session()
    for _ in range(320):  # so many files that a search relies on the indexer
        home.session().user("hello")
    leader = serve()
    leader.history("hello")
    time.sleep(1.5)
    follower = serve()
    follower.history("hello")
    leader.process.send_signal(signal.SIGSTOP)
    ref = s.user("a wombat")
    eventually(lambda: refs(follower.history("wombat")) == [ref])
    assert home.found("wombat") == [ref]
    leader.process.send_signal(signal.SIGCONT)
    assert refs(leader.history("wombat")) == [ref]
    leader.close()
    follower.close()


def test_a_writer_that_never_lets_go_gets_a_notice(home):
    s = home.session()
    ref = s.user("quokka")
    home.run("index")
    s.user("another quokka")
    with home.engine().index.database.lock("write").held(1):
        reply = home.json("search", "quokka")
    assert [hit["ref"] for hit in reply["hits"]] == [ref]
    assert "newest text may be missing" in reply["notices"][0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data[:8192] + b"\xff" * (len(data) - 8192),
    ],
)
def test_a_damaged_index_is_rebuilt_with_a_notice(home, kept, damage):
    home.index.write_bytes(damage(home.index.read_bytes()))
    reply = home.json("search", "quokka")
    assert len(reply["hits"]) == 1 and "damaged" in reply["notices"][0]


def test_random_damage_never_gives_a_traceback(home):
    rng = random.Random(6)
    home.session().fill(0.3)
    for _ in range(8):
        home.run("index", "--rebuild")
        data = bytearray(home.index.read_bytes())
        for _ in range(6):
            at = rng.randrange(100, len(data) - 3000)
            data[at : at + 3000] = rng.randbytes(3000)
        home.index.write_bytes(data)
        home.run("search", "filler w17", "--limit", "100", status=(0, 1))


@linux
def test_a_full_disk_gives_a_clear_error_and_then_recovery(home, kept):
    import resource

    s = home.session()
    s.fill(2)
    limit = lambda size: lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))  # noqa: E731
    assert "disk is not full" in home.run("index", status=2, preexec_fn=limit(300_000))
    reply = home.json("search", "quokka", preexec_fn=limit(300_000))
    assert reply["hits"] and "disk is not full" in reply["notices"][0]
    assert "Cannot write" in home.run("save", "a note " * 100, status=2, preexec_fn=limit(10))
    assert home.found("n7")


@linux
def test_a_read_only_data_folder_gives_a_clear_error_and_then_recovery(home, kept):
    def obey_permissions():
        ctypes.CDLL(None).prctl(24, 1)  # even root then loses CAP_DAC_OVERRIDE

    paths = [home.data, *home.data.glob("index.db*")]
    for path in paths:
        path.chmod(0o500)
    assert "read-only" in home.run("search", "quokka", status=2, preexec_fn=obey_permissions)
    for path in paths:
        path.chmod(0o700)
    assert home.found("quokka")


def set_version(home, version):
    with closing(sqlite3.connect(home.index)) as db:
        db.execute(f"PRAGMA user_version = {version}")


def test_an_older_index_is_rebuilt_and_a_newer_one_left_alone(home, kept, serve):
    server = serve()
    assert refs(server.history("quokka"))
    set_version(home, schema.VERSION + 1)
    assert "newer klodmem" in server.error("search_history", query="quokka")
    server.close()
    assert "newer klodmem" in home.run("search", "quokka", status=2)
    before = home.index.read_bytes()
    assert "newer klodmem" in home.run("index", "--rebuild", status=2)
    assert home.index.read_bytes() == before
    set_version(home, schema.VERSION - 1)
    assert home.found("quokka")


@pytest.mark.parametrize("is_database", [True, False])
def test_someone_elses_file_is_left_untouched_unless_at_the_default_path(home, is_database):
    ref = home.session().user("quokka")
    path = home.write("theirs.db", b"" if is_database else b"precious")
    if is_database:
        with closing(sqlite3.connect(path)) as db:
            db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE memories(text)")
    before = path.read_bytes()
    for command in (["search", "quokka"], ["index", "--rebuild"]):
        assert "left untouched" in home.run(*command, status=2, env={**os.environ, "KLODMEM_DB_PATH": str(path)})
    assert path.read_bytes() == before
    home.write(home.index, before)
    assert home.found("quokka") == [ref]


@posix
def test_all_that_is_written_is_private(home, kept):
    written = [home.data, *home.data.rglob("*")]
    modes = {oct(path.stat().st_mode & 0o777) for path in written if path.name != "config.toml"}
    assert modes == {"0o600", "0o700"}
