"""One archive folder that several machines share."""

import gzip
import json
import os
import random
import shutil
import sys
import tomllib
import zlib

import pytest

from tests.archive.machines import Machine
from tests.support import eventually, mostly_slow, refs

REMOTE = '[remote "origin"]\n\turl = {}\n'


@pytest.fixture
def shared(tmp_path):
    return tmp_path / "shared"


@pytest.fixture
def laptop(home, shared):
    """The test's own home, so that its processes and servers run there."""
    machine = Machine(home.path, shared)
    machine.join()
    return machine


@pytest.fixture
def desktop(tmp_path, shared):
    machine = Machine(tmp_path / "desktop", shared)
    machine.join()
    return machine


def own_files(machine):
    return {path: data for path, data in machine.files().items() if path.parts[0] == machine.name}


def test_one_command_moves_the_archive_and_says_what_that_shares(tmp_path):
    machine = Machine(tmp_path / "desktop")
    s = machine.session()
    ref = s.user("an old quokka")
    s.age(40)
    machine.ask()
    s.path.unlink()
    said = " ".join(machine.join().split())
    assert "not encrypted" in said and "redaction misses some secrets" in said
    assert not list(machine.local_archive.rglob("*.gz")) and own_files(machine)
    assert not list(machine.archive.rglob("*.db*"))
    settings = tomllib.loads((machine.data / "config.toml").read_text())
    assert settings["archive_folder"] == os.path.join("~", "Sync", "klodmem")
    machine.delete_index()
    assert machine.refs("quokka") == [ref]


@pytest.mark.parametrize("folder", ["~/.claude", "~", "~/.klodmem/archive/inside", "~/file"])
def test_a_folder_that_cannot_serve_is_refused(home, cli, folder):
    home.session().user("a quokka")
    home.write("file", "")
    cli("index")
    cli("archive", "folder", folder, status=2)
    assert cli("archive", "folder").strip() == str(home.archive) and cli.found("quokka")


def test_a_hit_names_its_machine(desktop, laptop):
    ref = desktop.session().user("the quokka")
    desktop.memory("n", "the wombat")
    desktop.cli("save", "the numbat")
    assert [hit["machine"] for hit in desktop.hits("quokka")] == [None]
    for _ in laptop.rebuilt_too():
        assert [(hit["ref"], hit["machine"]) for hit in laptop.hits("quokka")] == [
            (ref, desktop.name)
        ]
        assert desktop.name in laptop.reply("quokka") and desktop.name in laptop.reply(ref=ref)
        for word in ("wombat", "numbat"):
            (note,) = laptop.hits(word, corpus="memory")
            assert note["machine"] == desktop.name
            assert desktop.name in laptop.reply(word, corpus="memory")
            assert f"the {word}" in laptop.reply(ref=note["ref"], corpus="memory")


def test_only_the_latest_text_of_a_note_is_shared(desktop, laptop):
    desktop.memory("n", "the quokka")
    desktop.ask()
    assert laptop.notes("quokka") == ["n"]
    path = desktop.memory("n", "the wombat")
    desktop.ask()
    assert laptop.notes("wombat") == ["n"] and laptop.notes("quokka") == []
    path.unlink()
    desktop.ask()
    assert laptop.notes("wombat") == []


def test_one_repository_is_one_project_wherever_it_is_checked_out(desktop, laptop):
    desktop.write("src/shop/.git/config", REMOTE.format("git@example.com:team/shop.git"))
    laptop.write("work/store/.git/config", REMOTE.format("https://me:pw@example.com/team/shop"))
    laptop.write("other/shop/.git/config", REMOTE.format("https://example.com/else/shop"))
    together = [
        desktop.session(desktop.path / "src/shop").user("a quokka there"),
        laptop.session(laptop.path / "work/store").user("a quokka here"),
    ]
    laptop.session(laptop.path / "other/shop").user("a quokka apart")
    desktop.ask()
    here = str(laptop.path / "work/store")
    assert sorted(laptop.refs("quokka", project=here)) == sorted(together)
    assert len(json.loads(laptop.cli("projects", "--json"))["projects"]) == 2
    assert not laptop.holds("me:pw")


def test_a_session_that_arrives_twice_is_one_hit(desktop, laptop):
    ref = desktop.session().user("the quokka")
    desktop.memory("n", "the quokka")
    desktop.ask()
    laptop.configure(archive_folder=laptop.archive, extra_roots=[desktop.claude])
    for machine in (laptop, desktop, laptop):
        assert machine.refs("quokka", group="none") == [ref] and machine.notes("quokka") == ["n"]
        assert len(machine.ask()["sessions"]) == 1


def test_another_machines_session_can_be_continued(desktop, laptop):
    ref = desktop.session().user("the quokka")
    desktop.ask()
    command = laptop.cli("resume", ref, "--print")
    assert "--resume" not in command and ref.partition(":")[0] in command


@pytest.mark.parametrize("target", ["message", "session", "phrase", "project"])
def test_forgetting_holds_on_a_machine_that_has_the_transcript(desktop, laptop, shared, target):
    s = desktop.session("nda")
    ref = s.user("the quokka")
    kept = desktop.session().user("the wombat")
    desktop.ask()
    backup = shutil.copytree(shared, laptop.path / "backup")
    commands = {
        "message": ["forget", ref],
        "session": ["forget", s.handle],
        "phrase": ["forget", "--matching", "quokka"],
        "project": ["ignore", "/code/nda"],
    }
    laptop.cli(*commands[target], "--yes")
    assert laptop.holds("quokka") == []
    shutil.copytree(backup, shared, dirs_exist_ok=True)  # as a sync tool may
    for machine in (desktop, laptop):
        assert machine.refs("quokka") == [] and machine.refs("wombat") == [kept]
        assert machine.holds("quokka") == []
    laptop.cli(commands[target][0], "--undo")
    assert desktop.refs("quokka") == [ref] and laptop.refs("quokka") == [ref]


def test_forgetting_names_the_machine_that_may_still_have_the_file(desktop, laptop):
    ref = desktop.session().user("the quokka")
    desktop.ask()
    preview, report = laptop.cli("forget", ref, "--yes").split("Forgot")
    assert desktop.name in preview and desktop.name in report


def test_forgetting_another_machines_note_holds_there(desktop, laptop):
    desktop.memory("n", "the quokka")
    desktop.ask()
    (note,) = laptop.hits("quokka", corpus="memory")
    laptop.cli("forget", note["ref"], "--yes")
    desktop.memory("n", "the quokka, edited")
    for machine in (desktop, laptop):
        assert machine.notes("quokka") == [] and machine.holds("quokka") == []


def test_a_secret_that_one_machine_knows_is_kept_out_on_all(desktop, laptop):
    value = "hT7qLm2Zx9Rv4Kp"
    ref = laptop.session().user(f"try {value} for the quokka")
    laptop.ask()
    before = own_files(laptop)
    desktop.session().user(f"DB_PASSWORD={value}")
    assert value not in desktop.reply(ref=ref) and own_files(laptop) == before
    assert value not in laptop.reply(ref=ref)
    assert desktop.ask() and laptop.holds(value) == desktop.holds(value) == []


@pytest.mark.parametrize("leaves_an_empty_folder", [False, True])
def test_while_the_folder_is_away_search_goes_on_and_new_text_waits(
    desktop, laptop, shared, leaves_an_empty_folder
):
    theirs = desktop.session().user("their quokka")
    desktop.ask()
    s = laptop.session()
    ours = [s.user("our quokka")]
    laptop.ask()
    away = shared.rename(laptop.path / "away")
    if leaves_an_empty_folder:
        shared.mkdir()
    ours.append(s.user("a later quokka"))
    s.age(40)
    assert set(laptop.refs("quokka", group="none")) == {theirs, *ours}
    s.path.unlink()
    assert set(laptop.refs("quokka", group="none")) == {theirs, *ours}
    assert "not mounted" in laptop.reply("wombat") and not list(shared.glob("*"))

    if leaves_an_empty_folder:
        shared.rmdir()
    away.rename(shared)
    for machine in (laptop, desktop):
        assert set(machine.refs("quokka", group="none")) == {theirs, *ours}
    assert not list(laptop.local_archive.rglob("*.gz"))


@pytest.mark.parametrize("arrived", ["half", "placeholder", "empty", "second only"])
def test_a_file_that_has_not_arrived_is_waited_for_and_not_mended(desktop, laptop, shared, arrived):
    s = desktop.session()
    written = [s.user("the first quokka")]
    s.fill(0.1)
    desktop.ask()
    written.append(s.user("the second quokka"))
    desktop.ask()
    first, _ = sorted(shared.rglob("*.gz"))
    data = first.read_bytes()
    first.unlink()
    if arrived == "placeholder":
        first.with_name(f".{first.name}.icloud").write_bytes(b"bplist00")
    elif arrived != "second only":
        first.write_bytes(data[: len(data) // 2 if arrived == "half" else 0])
    before = own_files(desktop)
    assert written[1] in laptop.refs("quokka")
    laptop.cli("archive", "check", status=(0, 1))
    assert own_files(desktop) == before
    first.write_bytes(data)
    assert sorted(laptop.refs("quokka")) == sorted(written)


def test_a_machine_with_a_newer_format_is_left_alone_and_named(desktop, laptop, shared):
    desktop.session().user("the quokka")
    desktop.ask()
    (shared / desktop.name / "machine.json").write_text('{"format": 99}')
    before = own_files(desktop)
    assert f"{desktop.name} runs a newer klodmem" in laptop.reply("quokka")
    assert desktop.name in laptop.cli("forget", "--matching", "quokka", "--yes", status=2)
    for said in (laptop.cli("status"), laptop.cli("doctor", status=(0, 1))):
        assert "newer klodmem" in " ".join(said.split())
    assert own_files(desktop) == before


def test_status_and_doctor_list_the_machines(desktop, laptop, shared):
    desktop.session().user("the quokka")
    desktop.ask()
    for path in shared.rglob("*.gz"):
        os.utime(path, (1772539200, 1772539200))
    for said in (laptop.cli("status"), laptop.cli("doctor", status=(0, 1))):
        assert laptop.name in said and desktop.name in said and "2026-03-03" in said


def rewrite_segment(path, change):
    """Change each line of a segment, and give the file the name that fits its new content."""
    tables = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    data = b"".join(gzip.compress(json.dumps(change(table)).encode() + b"\n") for table in tables)
    path.unlink()
    stem = path.name.rpartition("-")[0]
    path.with_name(f"{stem}-{zlib.crc32(data):08x}.jsonl.gz").write_bytes(data)


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_nothing_in_the_folder_leads_outside_it(desktop, laptop, shared, tmp_path):
    outside = Machine(tmp_path / "outside")
    outside.session().user("a private wombat")
    outside.memory("n", "a private wombat")
    outside.write("project/CLAUDE.md", "a private wombat")
    outside.join()
    theirs = outside.archive / outside.name
    before = outside.files()

    desktop.session().user("the quokka")
    desktop.ask()
    place = str(outside.path / "project")
    named = {"cwd": place, "origin": str(outside.claude), "name": "../../x", "slug": "../.."}
    (segment,) = shared.rglob("*.gz")
    rewrite_segment(segment, lambda table: table | named if "format" in table else table)
    (shared / "linked-0000").symlink_to(theirs)
    (shared / "half-0000").mkdir()
    (shared / "half-0000/sessions").symlink_to(theirs / "sessions")
    for kind in ("sessions", "notes"):
        (folder,) = (theirs / kind).iterdir()
        (shared / desktop.name / kind / folder.name).symlink_to(folder)
        (shared / desktop.name / kind / "real").mkdir()
        for file in folder.iterdir():
            (shared / desktop.name / kind / "real" / file.name).symlink_to(file)

    assert laptop.refs("quokka") and laptop.refs("wombat") == laptop.notes("wombat") == []
    laptop.cli("forget", "--matching", "wombat", "--yes", status=(0, 2))
    assert outside.files() == before


@pytest.mark.parametrize("seed", mostly_slow(range(10), 1))
def test_wrong_values_in_a_segment_cost_only_their_own_lines(desktop, laptop, shared, seed):
    rng = random.Random(seed)
    values = [None, -1, 2**70, 1.5, True, "", "\ud800", "\x1b[2J", "x" * 5000, [], [[1, -9]], {}]
    for _ in range(12):
        s = desktop.session()
        s.user("a wombat with DB_PASSWORD=hunter2024x")
        s.run("make hunter2024x", "failed", error=True)
    desktop.ask()

    def spoil(table):
        if rng.random() < 0.5:
            return table
        return table | {rng.choice(list(table)): rng.choice(values)}

    for segment in sorted(shared.rglob("*.gz")):
        rewrite_segment(segment, spoil)
    ref = laptop.session().user("the quokka")
    assert laptop.refs("quokka") == [ref]
    for command in (["search", "wombat"], ["sessions"], ["projects"], ["status"], ["secrets"]):
        assert "\x1b" not in laptop.cli(*command, status=(0, 1))


@pytest.mark.slow
def test_a_running_server_finds_what_arrives(desktop, laptop, serve):
    for _ in range(210):  # With so many files, a search relies on the watcher.
        laptop.session().user("hello")
    server = serve()
    eventually(lambda: refs(server.history("hello")) and laptop.is_watched())
    s = desktop.session()
    for number in range(2):
        ref = s.user(f"hello quokka{number}")
        desktop.ask()
        eventually(lambda ref=ref: ref in refs(server.history("hello", order="newest")))
