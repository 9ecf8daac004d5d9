"""Which folders are read, and what happens when one is away."""

import json
import os
import shutil
import sys

import pytest

from tests.support import slug

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")


@posix
def test_notes_folders_give_only_what_is_allowed(home, cli):
    home.configure(notes=["~/notes"])
    wanted = home.write("notes/work/plan.md", "# Plan\n\n## Animals\nquokka")
    for name in (
        ".env.md",
        ".git/a.md",
        "node_modules/a.md",
        "credentials.md",
        "aws-secrets.md",
        "id_rsa.md",
        "a.txt",
    ):
        home.write(f"notes/{name}", f"quokka {name}")
    outside = home.write("elsewhere/a.md", "quokka outside")
    (home.path / "notes/link.md").symlink_to(outside)
    (home.path / "notes/folder").symlink_to(outside.parent)
    for _ in home.rebuilt_too():
        (hit,) = cli.json("search", "quokka")["hits"]
        assert (hit["ref"], hit["type"], hit["heading"]) == (
            f"{wanted}:3",
            "note",
            "Plan > Animals",
        )
        assert "not an indexed note" in cli("show", f"{outside}:1", status=1)
    home.configure(notes=[])
    assert cli.found("quokka") == []


def test_plans_saved_notes_and_moved_memory(home, cli):
    project = home.path / "project"
    home.session(project).user("hello")
    home.write(".claude/plans/p.md", "# Plan\nquokka one")
    home.write(".claude/settings.json", json.dumps({"autoMemoryDirectory": "~/moved"}))
    home.write("moved/m.md", "---\ntype: user\n---\nquokka two")
    home.write("project/.claude/settings.local.json", json.dumps({"autoMemoryDirectory": "~/own"}))
    home.write("own/MEMORY.md", "# Index")
    home.write("own/o.md", "---\ntype: project\n---\nquokka three")
    cli("save", "quokka four, password=swordfish9")
    for _ in home.rebuilt_too():
        hits = cli.json("search", "quokka")["hits"]
        assert {(hit["type"], hit["project"]) for hit in hits} == {
            ("plan", ""),
            ("user", ""),
            ("project", "project"),
            ("note", ""),
        }
    assert not home.holds("swordfish9")


def test_logged_prompts_show_once_their_transcript_is_gone(home, cli):
    home.configure(archive=False)
    s = home.session()
    s.claude("hello")
    for text in ("first thing", "the quokka thing"):
        ref = s.user(text)
        home.log_prompt(s, text)
    assert cli.found("quokka") == [ref]
    s.path.unlink()
    home.log_prompt(s, "[Pasted text #1 +1 lines]", pastedContents={"1": {"content": "a wombat"}})
    for _ in home.rebuilt_too():
        assert cli.found("quokka") == [f"{s.handle}:2"]
        assert cli.found("wombat", "--project", "app") == [f"{s.handle}:3"]
        assert "prompts only" in cli("show", f"{s.handle}:2")


def test_an_extra_root_is_labelled_merged_and_may_be_away(home, cli):
    other = home.path / "desktop"
    home.configure(extra_roots=[other])
    shared = home.session()
    both = shared.user("quokka in both")
    home.memory("n", "a numbat")
    shutil.copytree(home.projects, other / "projects")
    there = home.session(name=shared.id, root=other).user("quokka only there")
    for _ in home.rebuilt_too():
        hits = cli.json("search", "quokka")["hits"]
        assert {(h["ref"], h["origin"], h["count"]) for h in hits} == {
            (both, None, 1),
            (there, str(other), 1),
        }
        assert "only there" in cli("show", there)
        assert len(cli.found("numbat")) == 1
    other.rename(home.path / "away")
    assert there in cli.found("quokka")
    assert str(other) in cli.json("status")["away"]
    home.configure(extra_roots=[])
    assert cli.found("quokka") == [both]


@posix
def test_a_folder_that_cannot_be_read_is_not_a_deletion(home, cli):
    s = home.session()
    ref = s.user("quokka")
    real = s.path.parent.rename(home.path / "volume")
    s.path.parent.symlink_to(real)
    assert cli.found("quokka") == [ref]
    real.rename(home.path / "unmounted")
    assert cli.found("quokka") == [ref]
    s.path.parent.unlink()
    assert cli.found("quokka") == []


def test_each_profile_sees_only_its_own(home):
    work = home.path / "work"
    mine, theirs = home.session().user("quokka"), home.session(root=work).user("quokka too")
    assert home.found("quokka") == [mine]
    assert home.found("quokka", env={**os.environ, "CLAUDE_CONFIG_DIR": str(work)}) == [theirs]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_files_do_no_harm(home):
    ref = home.session().user("quokka")
    folder = home.memory_file(os.fsdecode(b"caf\xe9.md"), "a wombat").parent
    os.mkfifo(folder / "pipe.md")
    (folder / "dangling.md").symlink_to("nowhere")
    (folder / "loop").symlink_to(folder)
    (home.projects / slug("/code/app") / "folder.jsonl").mkdir()
    assert home.found("quokka") == [ref]
    assert "wombat" in home.run("search", "wombat")
