"""tests/stored has a data folder for each format, as users have it. Add one for a new format; never edit these."""

import gzip
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "stored"


def test_what_version_1_stored_still_opens(home):
    shutil.copytree(STORED / "1", home.data)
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


def test_what_version_2_stored_still_opens(home):
    shutil.copytree(STORED / "2", home.data)
    s = home.session()
    s.user("the forgotten bilby", uuid="bilby-record")
    kept = s.user("the remembered bilby")
    home.session("ignored/web").user("a bilby in a sub-folder of an ignored project")
    assert home.found("bilby") == [kept] and home.found("dunnart")
    (session,) = home.ask(branch="fix/numbat")["sessions"]
    assert (session["title"], session["archived"], session["commits"][0]["hash"]) == ("Numbat hunt", True, "9fceb02")


def test_version_1_is_redacted_anew_and_keeps_its_messages_when_the_session_resumes(home):
    shutil.copytree(STORED / "1", home.data)
    (segment,) = home.data.rglob("*.gz")
    text = gzip.decompress(segment.read_bytes()).replace(b'"text":"', b'"text":"mysql -pXk9mQ2vL7w app; ', 1)
    segment.write_bytes(gzip.compress(text))
    assert "Xk9mQ2vL7w" not in home.run("show", "11111111:1")
    home.session(name=segment.parent.name).user("the numbat again", uuid="resumed")
    home.run("index")
    assert not home.holds("Xk9mQ2vL7w")
    shutil.rmtree(home.projects)
    home.delete_index()
    assert len(home.refs("numbat")) == 3


@pytest.mark.parametrize("version", ["1", "2"])
def test_what_was_archived_on_request_outlives_a_deletion_under_the_default(home, version):
    shutil.copytree(STORED / version, home.data)
    home.configure()
    s = home.session(name="11111111-0000-4000-8000-000000000000")
    s.user("the numbat again", uuid="resumed")
    before = len(home.refs("numbat", group="none"))
    s.path.unlink()
    for _ in home.rebuilt_too():
        assert len(home.refs("numbat", group="none")) == before > 1
