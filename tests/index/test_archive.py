import gzip
import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def archiving(home):
    home.configure(archive=True)
    return home


def test_it_is_off_by_default(home):
    s = home.session()
    s.user("quokka")
    assert home.found("quokka")
    s.path.unlink()
    assert home.found("quokka") == [] and not (home.data / "archive").exists()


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
        assert [{**hit, "archived": False, "path": ""} for hit in hits] == [{**hit, "path": ""} for hit in live]
        page = home.run("show", ref)
        assert "quokka failed" in page and "archived" in page and "Only an excerpt" in page
        assert "no longer has" in home.run("resume", ref, "--print", status=2)
    assert not home.holds("abc123def456")


def test_an_append_rewrites_only_the_last_segment(archiving):
    home, s = archiving, archiving.session()
    s.fill(1)
    home.run("index")
    before = {path: path.stat().st_mtime_ns for path in sorted(home.data.rglob("*.gz"))}
    s.user("more")
    home.run("index", "--rebuild")
    s.user("and more")
    home.run("index")
    after = {path: path.stat().st_mtime_ns for path in sorted(home.data.rglob("*.gz"))}
    assert len(before) > 2 and list(after.items())[:-1] == list(before.items())[:-1]
    assert json.loads(gzip.decompress(list(after)[-1].read_bytes()).splitlines()[-1])["text"] == "and more"


def test_turning_it_on_takes_in_what_is_indexed_already(home):
    s = home.session()
    ref = s.user("quokka")
    home.run("index")
    home.configure(archive=True)
    s.path.unlink()
    for _ in home.rebuilt_too():
        assert home.found("quokka") == [ref]


@pytest.mark.parametrize("begun_again", [False, True])
def test_an_emptied_transcript_does_not_empty_the_archive(archiving, begun_again):
    home, s = archiving, archiving.session()
    s.user("the quokka")
    home.run("index")
    s.path.write_bytes(b"")
    if begun_again:
        s.user("a wombat")
    for _ in home.rebuilt_too():
        assert [(hit["session"], hit["archived"]) for hit in home.json("search", "quokka")["hits"]] == [(s.id, True)]


def test_while_it_cannot_be_written_nothing_is_lost(archiving):
    home, s = archiving, archiving.session()
    ref = s.user("quokka")
    obstacle = home.write(home.data / "archive", "a file where the folder should be")
    assert "archive is behind" in home.json("search", "quokka")["notices"][0]
    s.path.unlink()
    assert home.found("quokka") == [ref]
    obstacle.unlink()
    for _ in home.rebuilt_too():
        assert home.found("quokka") == [ref]


def test_a_damaged_segment_costs_only_itself(archiving):
    home, s = archiving, archiving.session()
    s.fill(0.5)
    ref = s.user("quokka")
    home.run("index")
    s.path.unlink()
    min(home.data.rglob("*.gz")).write_bytes(b"junk")
    home.delete_index()
    assert home.found("quokka") == [ref]
    assert "damaged" in str(home.json("status")["problems"])


def test_a_newer_archive_is_left_alone(archiving):
    home, s = archiving, archiving.session()
    s.user("quokka")
    manifest = home.write(home.data / "archive/local" / s.id / "manifest.json", '{"format": 99}')
    home.run("index")
    assert [path.read_text() for path in manifest.parent.iterdir()] == ['{"format": 99}']


def test_what_version_1_stored_still_opens(home):
    """tests/stored/1 is a data folder as users have it. Add a folder for a new format; never edit this one."""
    shutil.copytree(Path(__file__).parents[1] / "stored/1", home.data)
    s = home.session(name="22222222-0000-4000-8000-000000000000")
    s.user("the forgotten bilby", uuid="bilby-record")
    home.log_prompt(s, "the forgotten bilby")
    kept = s.user("the remembered bilby")
    home.session(name="33333333-0000-4000-8000-000000000000").user("a bilby in a forgotten session")
    home.session("ignored").user("a bilby in an ignored project")
    home.memory_file("copy.md", "a bilby in a forgotten note\n")
    assert home.found("bilby") == [kept]
    s.path.unlink()
    assert home.found("bilby") == [kept]
    hits = home.json("search", "numbat")["hits"]
    assert {(hit["ref"], hit["kind"], hit["title"]) for hit in hits} == {
        ("11111111:1", "message", "Numbat hunt"),
        ("11111111:3", "error", "Numbat hunt"),
    }
    assert [hit["type"] for hit in home.json("search", "dunnart")["hits"]] == ["note"]
