"""tests/stored has what each released format stored. Add to it, and never edit it."""

import gzip
import itertools
import json
import shutil
import tempfile
from pathlib import Path

import pytest

from klodmem._model import Source, SourceFile
from tests.support import ARCHIVE_STEPS, mostly_slow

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
    assert (session["title"], session["archived"], session["commits"][0]["hash"]) == (
        "Numbat hunt",
        True,
        "9fceb02",
    )


def test_version_1_is_redacted_anew_and_keeps_its_messages_when_the_session_resumes(home):
    shutil.copytree(STORED / "1", home.data)
    (segment,) = home.data.rglob("*.gz")
    text = gzip.decompress(segment.read_bytes()).replace(
        b'"text":"', b'"text":"mysql -pXk9mQ2vL7w app; ', 1
    )
    segment.write_bytes(gzip.compress(text))
    assert "Xk9mQ2vL7w" not in home.run("show", "11111111:1")
    home.session(name=segment.parent.name).user("the numbat again", uuid="resumed")
    home.run("index")
    assert not home.holds("Xk9mQ2vL7w")
    shutil.rmtree(home.projects)
    home.delete_index()
    assert len(home.refs("numbat")) == 3


@pytest.fixture
def old_session_that_printed_settings(home):
    """Store a version 1 session whose `.env` that release did not redact. Return its name."""
    shutil.copytree(STORED / "1", home.data)
    (segment,) = home.data.rglob("*.gz")
    prompt, call, output = map(json.loads, gzip.decompress(segment.read_bytes()).splitlines())
    call["text"] = "Bash cat .env"
    output["text"] = "NUMBAT_HOST=burrow.internal\nSIGNER=q7ZxK2mVw9RtY4bNc8LdF3hJ\n"
    lines = "".join(json.dumps(message) + "\n" for message in (prompt, call, output))
    segment.write_bytes(gzip.compress(lines.encode()))
    return segment.parent.name


@pytest.mark.parametrize("is_resumed", [False, True])
def test_an_upgrade_only_hides_a_doubtful_value(
    home, old_session_that_printed_settings, is_resumed
):
    home.run("index")
    if is_resumed:
        home.session(name=old_session_that_printed_settings).user("once more", uuid="resumed")
    for _ in home.rebuilt_too():
        (ref,) = home.refs("NUMBAT_HOST", exact=True)
        assert "NUMBAT_HOST=[REDACTED]" in home.run("show", ref)
    assert not home.holds("q7ZxK2mVw9RtY4bNc8LdF3hJ")

    home.run("secrets", "--allow", "borrow.internal", status=1)
    home.run("secrets", "--allow", "burrow.internal")
    assert "NUMBAT_HOST=burrow.internal" in home.run("show", ref)


@pytest.mark.parametrize("text", ["NUMBAT_HOST", "burrow.internal"])
def test_forget_destroys_a_value_that_an_upgrade_hid(home, old_session_that_printed_settings, text):
    home.run("index")
    assert home.holds("burrow.internal")
    preview = home.run("forget", "--matching", text, "--yes")
    assert "1 message" in preview and "burrow.internal" not in preview
    assert not home.holds("burrow.internal")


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


def test_what_version_3_stored_still_opens(home):
    shutil.copytree(STORED / "3", home.data)
    hits = home.hits("numbat", group="none")
    assert {(hit["ref"], hit["agent"], hit["kind"]) for hit in hits} == {
        ("11111111:1", "claude", "message"),
        ("11111111:3", "claude", "error"),
        ("a4444444:1", "claude", "message"),
        ("20da2a4b:4", "codex", "message"),
    }
    (session,) = home.ask(branch="fix/numbat")["sessions"]
    assert (session["title"], session["archived"]) == ("Numbat hunt", True)
    assert home.notes("dunnart")
    (secret,) = home.json("secrets")["secrets"]
    assert (secret["kind"], [place["ref"] for place in secret["places"]]) == (
        "DB_PASSWORD",
        ["11111111:1"],
    )
    assert not list(home.data.rglob("*.gz"))


def test_version_3s_rules_secrets_and_ties_still_hold(home):
    shutil.copytree(STORED / "3", home.data)
    s = home.session()
    s.user("the forgotten bilby", uuid="bilby-record")
    s.claude("a bilby in PROJECT  OSPREY")
    s.call("Read", file_path=str(home.memory("forgotten", "a bilby, written later")))
    s.result("a bilby, read later")
    kept = s.user("the remembered bilby has plum7Harbor")
    home.session("ignored/web").user("a bilby in a sub-folder of an ignored project")
    home.memory("n", "a bilby under a name that the ignored project had", project="renamed")
    assert home.refs("bilby", group="none") == [kept] and home.notes("bilby") == []
    assert "plum7Harbor" not in home.reply(ref=kept)
    (workspace,) = home.engine().policy.ties.writers_of(
        SourceFile("n.md", Source.MEMORY, slug="-code-renamed")
    )
    assert workspace.folder == "/code/ignored"


def test_what_version_4_stored_still_opens(home, cli):
    shutil.copytree(STORED / "4" / "data", home.data)
    shutil.copytree(STORED / "4" / "archive", home.archive)
    shutil.copy(STORED / "4" / "machine.json", home.archive.parent)
    hits = home.hits("numbat", group="none")
    assert {(hit["ref"], hit["kind"], hit["machine"], hit["title"]) for hit in hits} == {
        ("11111111:1", "message", None, "Numbat hunt"),
        ("11111111:4", "error", None, "Numbat hunt"),
        ("22222222:1", "message", None, "a restored numbat"),
        ("44444444:1", "message", "laptop-0002", "a numbat on the laptop"),
    }
    page = home.reply(ref="11111111:1-9")
    assert "hunter2024x" not in page and "inventory_service" in page
    assert {note["machine"] for note in home.hits("dunnart", corpus="memory")} == {
        None,
        "laptop-0002",
    }
    assert [hidden["ref"] for hidden in cli.json("archive", "restore")["sessions"]] == ["33333333"]
    assert home.refs("wombat") == ["33333333:1"] and cli.json("archive", "check")["ok"]


@pytest.mark.parametrize("part", ["data", "archive"])
def test_version_4s_rules_hold_from_either_of_their_copies(home, part):
    shutil.copytree(STORED / "4" / part, getattr(home, part))
    s = home.session()
    s.user("the forgotten bilby", uuid="bilby-record")
    s.claude("a bilby in PROJECT  OSPREY")
    kept = s.user("the remembered bilby has hT7qLm2Zx9Rv4Kp")
    home.session("ignored/web").user("a bilby in an ignored project")
    assert home.refs("bilby", group="none") == [kept] and not home.holds("hT7qLm2Zx9Rv4Kp")


# Moving an archive


def numbats(home):
    return sorted((hit["ref"], hit["snippet"]) for hit in home.hits("numbat", group="none"))


def start_from(home, version):
    for folder in (home.data, home.archive.parent):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(STORED / version, home.data)


def moments_to_kill():
    """Yield the moment before each write or removal. The caller stops when one is never reached."""
    for count in itertools.count(1):
        yield "before", ARCHIVE_STEPS[0], count


@pytest.mark.parametrize("version", mostly_slow("123", 0))
def test_an_upgrade_that_is_killed_at_any_step_loses_nothing(home, cli, version):
    start_from(home, version)
    whole = numbats(home)
    for step in moments_to_kill():
        start_from(home, version)
        if not home.kill(*step, "index"):
            break
        assert numbats(home) == whole and cli.json("archive", "check")["ok"], step
        assert not list(home.data.rglob("*.gz")) and len(list(home.archive.iterdir())) == 1
    assert whole and step[-1] > 4


@pytest.mark.slow
def test_a_move_to_another_folder_that_is_killed_at_any_step_loses_nothing(home, cli):
    # Where there is one, this is on another disk than the home folder.
    other_disk = "/dev/shm" if Path("/dev/shm").is_dir() else None
    for step in moments_to_kill():
        start_from(home, "3")
        whole = numbats(home)
        with tempfile.TemporaryDirectory(dir=other_disk) as folder:
            was_killed = home.kill(*step, "archive", "folder", folder)
            home.delete_index()
            assert numbats(home) == whole, step
            cli("archive", "folder", folder)
            home.delete_index()
            assert numbats(home) == whole and not list(home.archive.rglob("*.gz")), step
        if not was_killed:
            break
    assert step[-1] > 4
