"""After each fault, search equals that of a clean build, and what the user stored is whole."""

import ctypes
import os
import random
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest

from klodmem._errors import StorageError
from klodmem._index import schema
from klodmem._search import language
from tests.client import KLODMEM
from tests.support import eventually, mostly_slow, refs

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and /proc")
posix = pytest.mark.skipif(
    sys.platform == "win32", reason="Windows has no such signal, and cannot delete open files"
)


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


INDEXING_STEPS = [
    ("after", "_index.write.writer:Writer.add_step", 1),
    ("before", "_keep.archive.session_folder:remove", 1),  # Two segments hold the same messages.
    ("before", "_index.write.writer:Writer.commit", 3),
    ("after", "_index.write.writer:Writer.commit", 3),
    ("before", "_disk.files:_retry_while_in_use", 1),  # A segment is written, and not yet renamed.
    ("after", "_keep.archive.session_folder:append", 1),  # The archive is ahead of the index.
    ("before", "_keep.archive.session_folder:write_whole", 2),
    ("after", "_index.write.writer:Writer.drop", 1),
]
FORGETTING_STEPS = [
    ("before", "_keep.rule_files:write_whole", 1),
    ("after", "_keep.rule_files:write_whole", 1),
    ("before", "_keep.archive.session_folder:rewrite", 1),
    ("before", "_keep.archive.session_folder:remove", 1),
    ("after", "_keep.archive.session_folder:rewrite", 1),
    ("after", "_index.write.purge:_drop_what_is_affected", 1),
    ("after", "_index.write.purge:apply_policy", 1),
    ("before", "_index.write.purge:_empty_wal", 1),  # The old pages are still in the WAL.
]


@pytest.mark.parametrize("step", mostly_slow(INDEXING_STEPS, 2), ids=str)
def test_a_kill_while_indexing_and_archiving(home, kept, step):
    s, deleted = home.session(), home.session()
    written = [s.user("the first wombat"), deleted.user("a deleted wombat")]
    home.ask("wombat")
    deleted.path.unlink()
    written.append(s.user("the second wombat"))
    assert home.kill(*step, "index")
    assert sorted(home.refs("wombat")) == sorted(written)
    s.path.unlink()
    home.delete_index()
    assert sorted(home.refs("wombat")) == sorted(written)
    assert home.json("archive", "check")["ok"]


@pytest.mark.parametrize("step", mostly_slow(FORGETTING_STEPS, 2), ids=str)
def test_a_kill_while_forgetting(home, kept, step):
    s = home.session()
    s.user("the xqsecretword")
    spared = s.user("a wombat")
    home.ask("wombat")
    assert home.kill(*step, "forget", "--matching", "xqsecretword", "--yes")
    assert home.refs("wombat") == [spared]
    is_forgotten = step != FORGETTING_STEPS[0]
    assert is_forgotten != bool(home.holds("xqsecretword"))


@linux
@pytest.mark.slow
def test_workers_end_with_a_killed_build(home):
    for _ in range(3):
        home.session().fill(4)
    assert home.kill("after", "_index.write.writer:Writer.add_step", 1, "index")
    eventually(lambda: not processes_of(home))
    assert home.json("status")["passages"] == 6000


@pytest.mark.slow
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
@pytest.mark.slow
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
            reply = eventually(
                lambda server=server, word=word: refs(text := server.history(word)) and text
            )
            assert refs(reply) == [ref] and "alike" not in reply
        servers.pop(0).close()


@posix
@pytest.mark.slow
@pytest.mark.parametrize("megabytes", [0, 9])
def test_a_suspended_indexer_does_not_stop_the_others(home, kept, serve, megabytes):
    s = home.session()
    for _ in range(320):  # so many files that a search relies on the indexer
        home.session().user("hello")
    leader = serve()
    eventually(lambda: refs(leader.history("hello")) and home.is_watched())
    follower = serve()
    follower.history("hello")
    leader.process.send_signal(signal.SIGSTOP)
    s.fill(megabytes)
    s.user("a wombat")
    (ref,) = eventually(lambda: refs(follower.history("wombat")))
    assert home.found("wombat") == [ref]
    leader.process.send_signal(signal.SIGCONT)
    assert refs(leader.history("wombat")) == [ref]
    leader.close()
    follower.close()


def test_a_programming_error_is_not_taken_for_damage(home, monkeypatch):
    home.session().user("the quokka lives on an island")
    home.run("index")
    before = home.index.stat().st_ino
    for error in (
        UnicodeDecodeError("ascii", b"", 0, 1, "a bad byte"),
        KeyError("slip"),
        sqlite3.ProgrammingError(),
    ):
        monkeypatch.setattr(language, "synonyms", Mock(side_effect=error))
        with pytest.raises((type(error), StorageError)):
            home.ask("where does the quokka live on land")
    assert home.index.stat().st_ino == before


@pytest.mark.slow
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


@pytest.mark.slow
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
@pytest.mark.slow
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
        assert "left untouched" in home.run(
            *command, status=2, env={**os.environ, "KLODMEM_DB_PATH": str(path)}
        )
    assert path.read_bytes() == before
    home.write(home.index, before)
    assert home.found("quokka") == [ref]


@posix
def test_all_that_is_written_is_private(home, kept):
    written = [home.data, *home.data.rglob("*"), home.archive, *home.archive.rglob("*")]
    modes = {oct(path.stat().st_mode & 0o777) for path in written if path.name != "config.toml"}
    assert modes == {"0o600", "0o700"}
