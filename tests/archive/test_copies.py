"""The archive as a copy of each transcript: what it holds, and how it bears damage and syncing."""

import gzip
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from klodmem._index.write import update
from klodmem._keep.archive.segments import readable_lines
from tests.commands import Commands
from tests.support import ARCHIVE_STEPS, Session, mostly_slow


@pytest.fixture
def archiving(home):
    home.configure(archive=True)
    return home


def test_the_same_refs_are_found_and_read_after_everything_else_is_deleted(archiving):
    home, s = archiving, archiving.session()
    s.user("the quokka bug, token=abc123def456")
    s.title("Quokka hunt")
    s.fill(0.5)
    s.subagent().claude("a quokka too")
    home.run("index")
    s.call("Edit", file_path="/code/app/quokka.py")
    ref = s.run("make", "quokka failed\n" + "noise\n" * 2000, error=True)
    live = home.json("search", "quokka")["hits"]
    shutil.rmtree(s.path.parent)
    for _ in home.rebuilt_too():
        hits = home.json("search", "quokka")["hits"]
        assert all(hit["archived"] for hit in hits) and len(hits) == 4
        differing = dict.fromkeys(("archived", "path", "excerpt_only"))
        assert [hit | differing for hit in hits] == [hit | differing for hit in live]
        page = home.run("show", ref)
        assert "quokka failed" in page and "archived" in page and "Only an excerpt" in page
        assert "record of the past" in home.run("resume", ref, "--print")
    assert not home.holds("abc123def456")


def segments_of(home):
    return sorted(home.archive.rglob("*.gz"))


def stamps(folder):
    """Return the size and time of everything in a folder."""
    statuses = {path: path.stat() for path in [folder, *folder.rglob("*")]}
    return {path: (status.st_size, status.st_mtime_ns) for path, status in statuses.items()}


def test_an_append_leaves_a_large_segment_as_it_is(archiving, cli):
    home, s = archiving, archiving.session()
    s.fill(1)
    cli("index")
    (large,) = segments_of(home)
    written = large.stat().st_mtime_ns
    s.user("more")
    cli("index", "--rebuild")
    s.user("and more")
    cli("index")
    first, last = segments_of(home)
    assert (first, first.stat().st_mtime_ns) == (large, written)
    _, *lines = gzip.decompress(last.read_bytes()).splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["more", "and more"]


def test_workers_read_and_tend_the_archive_as_one_process_does(home, cli, monkeypatch):
    monkeypatch.setattr(update, "LARGE", 1)
    old, deleted, live = home.session(), home.session(), home.session()
    shown = [old.user("an old quokka"), live.user("a live quokka")]
    deleted.user("a deleted quokka")
    old.age(40)
    home.ask()
    old.path.unlink()
    deleted.path.unlink()
    home.delete_index()
    home.ask()
    assert cli.found("quokka") == sorted(shown) and "1 session is hidden" in cli("status")


def test_with_nothing_new_nothing_in_it_changes(home, cli, clean_up):
    live, old, deleted = home.session(), home.session(), home.session()
    for session in (live, old, deleted):
        session.user("a quokka with DB_PASSWORD=hunter2024x")
        session.title("A title")
    home.memory("n", "a note")
    cli("forget", live.claude("a bilby"), "--yes")
    clean_up(old)
    deleted.path.unlink()
    cli("index")
    before = stamps(home.archive)
    for command in (["index", "--rebuild"], ["archive", "check"], ["search", "quokka"]):
        cli(*command)
    assert stamps(home.archive) == before


def test_what_the_agent_wrote_is_kept_whole_and_what_it_read_is_cut(home, cli, clean_up):
    text = "".join(f"step {number} of the long plan\n" for number in range(600))
    s = home.session()
    written = [
        s.call("Write", file_path="/code/app/plan.md", content=text),
        s.call("ExitPlanMode", plan=text),
        s.call("Edit", file_path="/code/app/a.py", old_string="old", new_string=text),
        s.call("Bash", command=f"cat > plan.md <<END\n{text}END"),
    ]
    read = s.result(text)
    clean_up(s)
    home.delete_index()
    for ref in written:
        assert cli("show", "--raw", ref).count("of the long plan") == 600
    assert "step 300 of" not in cli("show", read)


def test_it_lies_outside_the_agents_folder_and_each_profile_has_its_own(home, cli, monkeypatch):
    home.session().user("a quokka")
    cli("index")
    assert cli("archive", "folder").strip() == str(home.archive) and segments_of(home)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home.path / "work"))
    folder = Path(cli("archive", "folder").strip())
    assert folder != home.archive and folder.is_relative_to(home.path / ".klodmem")
    assert cli.found("quokka") == []
    monkeypatch.setenv("KLODMEM_HOME", str(home.path / "data"))
    assert cli("archive", "folder").strip() == str(home.path / "data" / "archive")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_leaves_out_the_index_but_not_the_settings(archiving, cli):
    home = archiving
    home.session().user("a quokka")
    cli("index")
    subprocess.run(["git", "init", "-q"], cwd=home.claude, check=True)
    command = ["git", "ls-files", "--others", "--exclude-standard", "klodmem"]
    listed = subprocess.run(command, cwd=home.claude, capture_output=True, text=True).stdout
    assert "config.toml" in listed and "index.db" not in listed


def test_turning_it_on_copies_the_transcripts_that_are_indexed_already(home):
    s = home.session()
    ref = s.user("quokka")
    home.configure(archive=False)
    assert home.refs("quokka") == [ref] and not home.archive.exists()
    home.configure(archive=True)
    home.ask()
    assert only_in_archive(home, "quokka") == [ref]


@pytest.mark.parametrize("begun_again", [False, True])
def test_an_emptied_transcript_does_not_empty_the_archive(archiving, begun_again):
    home, s = archiving, archiving.session()
    s.user("the quokka")
    home.run("index")
    s.path.write_bytes(b"")
    if begun_again:
        s.user("a wombat")
    for _ in home.rebuilt_too():
        assert [
            (hit["session"], hit["archived"]) for hit in home.json("search", "quokka")["hits"]
        ] == [(s.id, True)]


def test_while_it_cannot_be_written_search_goes_on_and_it_catches_up_later(archiving, cli):
    home, s = archiving, archiving.session()
    ref = s.user("quokka")
    obstacle = home.write(home.archive, "a file where the folder should be")
    answer = cli.json("search", "quokka")
    assert answer["hits"] and "archive is behind" in answer["notices"][0]
    obstacle.unlink()
    assert cli.json("search", "quokka")["notices"] == []
    assert only_in_archive(home, "quokka") == [ref]


def test_damage_costs_only_the_text_around_it(archiving, cli):
    home, s = archiving, archiving.session()
    first = s.user("a quokka")
    s.fill(0.5)
    last = s.user("another quokka")
    cli("index")
    (segment,) = segments_of(home)
    data = bytearray(segment.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 100] = bytes(100)
    segment.write_bytes(data)
    assert set(only_in_archive(home, "quokka")) == {first, last}
    assert "damaged" in str(cli.json("status")["problems"])


def test_a_folder_in_a_newer_format_is_left_alone(archiving, cli):
    home = archiving
    s, _ = archived(home, "quokka")
    (segment,) = segments_of(home)
    segment.write_bytes(gzip.compress(b'{"format": 99}\n'))
    before = stamps(segment.parent)
    s.user("more")
    assert "newer klodmem" in cli("archive", "check", status=1)
    assert stamps(segment.parent) == before and cli.found("more")


def archived(home, *texts):
    s = home.session()
    written = [s.user(text) for text in texts]
    home.ask()
    return s, written


def only_in_archive(home, query):
    shutil.rmtree(home.projects)
    home.delete_index()
    return sorted(home.refs(query))


@pytest.mark.parametrize(
    "place", ["{slug}/{id}.sync-conflict-20260301-120000-ABCDEFG.jsonl", "-elsewhere/{id}.jsonl"]
)
def test_a_shorter_copy_takes_nothing_away(archiving, place):
    home = archiving
    s, written = archived(home, "quokka one", "quokka two")
    first_line = s.path.read_bytes().splitlines(keepends=True)[0]
    home.write(home.projects / place.format(slug=s.path.parent.name, id=s.id), first_line)
    for _ in home.rebuilt_too():
        assert sorted(home.refs("quokka")) == written
    s.path.unlink()
    for _ in home.rebuilt_too():
        assert sorted(home.refs("quokka")) == written
    assert only_in_archive(home, "quokka") == written


@pytest.mark.parametrize("damage", [None, b"garbage", b""])
def test_a_copy_is_made_again_while_the_transcript_lives(archiving, damage):
    home = archiving
    _, written = archived(home, "quokka")
    if damage is None:
        shutil.rmtree(home.archive)
    else:
        segments_of(home)[0].write_bytes(damage)
    assert home.json("archive", "check")["ok"]
    assert only_in_archive(home, "quokka") == written


def test_what_cannot_be_mended_is_named_and_left_as_it_is(archiving):
    home = archiving
    s, _ = archived(home, "quokka")
    s.path.unlink()
    home.delete_index()
    segment = segments_of(home)[0]
    segment.write_bytes(b"garbage")
    assert segment.name in home.run("archive", "check", status=1)
    (finding,) = [
        f for f in home.json("doctor")["findings"] if "archive" in f["text"] and f["level"] != "ok"
    ]
    assert "archive check" in finding["fix"] and "1 damaged" in home.run("status")
    s.user("resumed")
    home.run("index")
    assert segment.read_bytes() == b"garbage"


def test_a_cut_segment_still_gives_what_is_before_the_cut(archiving):
    home, s = archiving, archiving.session()
    ref = s.user("quokka")
    s.fill(0.1)
    home.run("index")
    segment = segments_of(home)[0]
    segment.write_bytes(segment.read_bytes()[:-500])
    assert only_in_archive(home, "quokka") == [ref]


def test_a_message_edited_in_place_replaces_its_old_text(archiving):
    home = archiving
    s, written = archived(home, "the quokka", "and more")
    s.path.write_bytes(s.path.read_bytes().replace(b"quokka", b"numbat!"))
    home.run("index")
    assert only_in_archive(home, "numbat") == written[:1] and home.refs("quokka") == []


@pytest.mark.parametrize("is_leader_gone", [False, True])
def test_a_stale_copy_does_not_undo_an_edit(archiving, is_leader_gone):
    home = archiving
    s, written = archived(home, "the quokka")
    stale = s.path.read_bytes()
    s.path.write_bytes(stale.replace(b"quokka", b"numbat!"))
    home.ask()
    if is_leader_gone:
        s.path.unlink()
    home.write(s.path.with_suffix(".sync-conflict-1.jsonl"), stale)
    home.ask()
    assert only_in_archive(home, "numbat") == written


def test_a_session_id_cannot_lead_out_of_the_archive(archiving):
    home, s = archiving, archiving.session()
    subagent = Session(
        s.path.with_name("agent-a1b2c3d.jsonl"), "/../../../../outside", s.cwd, s.clock
    )
    subagent.claude("a quokka")
    home.ask()
    assert [path.parents[3] for path in home.path.rglob("*.gz")] == [home.archive]
    assert only_in_archive(home, "quokka")


def test_the_switch_keeps_the_rest_of_the_settings(home):
    before = "# mine\r\nnotes = []  # none yet\r\n"
    path = home.write(home.data / "config.toml", before)
    ref = home.session().user("quokka")
    assert "1 transcript" in home.run("archive", "on")
    home.run("archive", "off")
    assert path.read_bytes().decode().replace("archive = false\r\n", "") == before
    assert "by default" in home.run("archive", "default") and path.read_bytes().decode() == before
    assert only_in_archive(home, "quokka") == [ref]


class Turmoil:
    """What syncing, cleaning up and crashing do to one session. Each message has its own word."""

    def __init__(self, home, rng):
        self.home, self.rng, self.session = home, rng, home.session()
        self.backups, self.words = [b""], 0
        self.archived, self.forgotten = set(), set()

    def files(self):
        return sorted(self.home.projects.rglob("*.jsonl"))

    def words_in(self, texts):
        return {
            f"zq{n}x" for n in range(self.words) for text in texts if f"zq{n}x".encode() in text
        }

    def append(self):
        path = self.rng.choice([self.session.path, *self.files()])
        copy = Session(path, self.session.id, self.session.cwd, self.session.clock)
        for _ in range(self.rng.randint(1, 3)):
            copy.user(f"about zq{self.words}x")
            self.words += 1
        self.session.clock = copy.clock
        self.backups.append(path.read_bytes())

    def elsewhere(self):
        path, number = self.session.path, self.rng.randrange(2)
        conflict = path.with_name(f"{path.stem}.sync-conflict-{number}.jsonl")
        return self.rng.choice([conflict, self.home.projects / f"-moved-{number}" / path.name])

    def copy(self):
        self.home.write(self.elsewhere(), self.backups[-1])

    def stale_copy(self):
        self.home.write(self.elsewhere(), self.rng.choice(self.backups))

    def restore(self):
        self.home.write(self.session.path, self.rng.choice(self.backups))

    def some_file(self):
        return self.rng.sample(self.files(), min(len(self.files()), 1))

    def truncate(self):
        for path in self.some_file():
            lines = path.read_bytes().splitlines(keepends=True)
            path.write_bytes(b"".join(lines[: self.rng.randint(0, len(lines))]))

    def move(self):
        for path in self.some_file():
            (target := self.elsewhere()).parent.mkdir(exist_ok=True)
            os.replace(path, target)

    def delete(self):
        for path in self.some_file():
            path.unlink()

    def damage(self):
        files = segments_of(self.home)
        for path in self.rng.sample(files, min(len(files), 1)):
            data = path.read_bytes()
            self.archived -= self.words_in(readable_lines(data)[0])  # until a copy has them again
            damaged = self.rng.choice([None, b"", b"junk", data[: len(data) // 2]])
            if damaged is None:
                path.unlink()
            else:
                path.write_bytes(damaged)

    def delete_the_index(self):
        self.home.index.unlink(missing_ok=True)

    def kill(self):
        self.append()
        step = self.rng.choice(ARCHIVE_STEPS)
        self.home.kill(self.rng.choice(["before", "after"]), step, self.rng.randint(1, 3), "index")

    def forget(self):
        if self.archived:
            word = self.rng.choice(sorted(self.archived))
            # It exits with 2 if a file is unreadable.
            Commands()("forget", "--matching", word, "--yes", status=(0, 2))
            self.forgotten.add(word)
            self.archived.remove(word)

    def check(self):
        self.archived |= self.words_in(map(Path.read_bytes, self.files())) - self.forgotten
        hits = self.home.hits("zq*", limit=100, group="none")
        found = self.words_in([hit["snippet"].encode() for hit in hits])
        assert self.archived <= found and found.isdisjoint(self.forgotten)
        for hit in self.rng.sample(hits, min(len(hits), 3)):
            (word,) = self.words_in([hit["snippet"].encode()])
            assert word in self.home.reply(ref=hit["ref"])


@pytest.mark.parametrize("seed", mostly_slow(range(int(os.environ.get("ARCHIVE_SEEDS", 12))), 4))
def test_no_sequence_of_events_loses_a_message(archiving, seed):
    rng = random.Random(seed)
    t = Turmoil(archiving, rng)
    common = [
        t.append,
        t.copy,
        t.stale_copy,
        t.truncate,
        t.move,
        t.restore,
        t.delete,
        t.damage,
        t.delete_the_index,
    ]
    for _ in range(20):
        for event in rng.choices([t.append, *common * 3, t.kill, t.forget], k=rng.randint(1, 2)):
            event()
        t.check()
    shutil.rmtree(archiving.projects)
    archiving.delete_index()
    t.check()
