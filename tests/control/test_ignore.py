import json
import os
import shutil
import sys
import unicodedata
from pathlib import Path

import pytest

from klodmem._disk import projects
from klodmem._front.cli.terminal import Terminal
from tests.support import slug

WORD = "zyxomorph"
TRACE = WORD[2:]  # FTS5 stores a word without the start that it shares with the one before


def move(session, home, folder):
    """As the client does when a session enters another folder."""
    session.cwd = folder
    target = home.projects / slug(folder) / session.path.name
    target.parent.mkdir(exist_ok=True)
    session.path = session.path.rename(target)
    session.record(type="relocated", relocatedCwd=folder)


@pytest.mark.parametrize("keep", [False, True])
def test_a_project_goes_with_its_worktrees(home, cli, s, clean_up, keep):
    secret = home.session("secret")
    ref = secret.user(WORD)
    clean_up(secret)
    live = home.session("secret")
    live.user(f"live {WORD}")
    home.log_prompt(live, f"live {WORD}")
    note = home.memory("n", WORD, project="secret")
    neighbour = home.session("secret-sauce").user("a wombat")
    said = cli("ignore", "secret", "--yes", *["--keep"] * keep)
    assert (
        live.handle in said and secret.handle in said and str(note) in said and s.handle not in said
    )
    assert [line.split()[0] for line in said.splitlines() if "only copy" in line] == [
        secret.handle
    ] * (not keep)
    assert {Path(name).suffix for name in home.holds(TRACE)} == (
        {".gz", ".json"} if keep else set()
    )
    home.session("secret/.claude/worktrees/new").user(WORD)
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == [] and cli.found("wombat") == [neighbour]
    assert "/code/secret" in cli("ignore", "--list")
    cli("ignore", "--undo", "secret")
    assert (ref in cli.found(WORD)) == keep and cli.found(f"live {WORD}")


def test_what_was_kept_is_deleted_by_a_second_ignore_and_from_a_restored_backup(
    home, cli, s, clean_up
):
    secret = home.session("secret")
    secret.user(WORD)
    clean_up(secret)
    shutil.copytree(home.archive, home.path / "backup")
    cli("ignore", "secret", "--keep", "--yes")
    assert f"{secret.handle} secret" in cli("ignore", "secret", "--yes")
    cli("ignore", "secret", "--yes")
    assert home.holds(TRACE) == []
    shutil.copytree(home.path / "backup", home.archive, dirs_exist_ok=True)
    cli("index")
    assert home.holds(TRACE) == []


@pytest.mark.parametrize("begun", ["before", "after"])
def test_a_worktree_stays_out_once_it_is_removed(home, cli, monkeypatch, begun):
    # It is as if each command were a new process.
    monkeypatch.setattr(projects, "_CACHE_SECONDS", 1e-6)
    (home.path / "nda" / ".git" / "worktrees" / "hotfix").mkdir(parents=True)
    home.session(home.path / "nda").user("in the main checkout")
    if begun == "after":
        cli("ignore", "~/nda", "--yes")
    home.write(
        "nda-hotfix/.git", f"gitdir: {home.path / 'nda' / '.git' / 'worktrees' / 'hotfix'}\n"
    )
    home.session(home.path / "nda-hotfix").user(WORD)
    cli(*["index"] if begun == "after" else ["ignore", "~/nda", "--yes"])
    shutil.rmtree(home.path / "nda-hotfix")
    if begun == "after":
        home.write("nda-hotfix/.idea/left-behind.xml", "")
    home.delete_index()
    assert cli.found(WORD) == [] and home.holds(TRACE) == []


def test_its_plans_go_and_what_stays_is_named(home, cli, s):
    nda, parent, bystander = home.session("nda"), home.session("/code"), home.session("/code")
    own, shared = (
        home.write(".claude/plans/own.md", f"# A plan\n{WORD}"),
        home.write(".claude/plans/both.md", "wombat"),
    )
    for session, plan in ((nda, own), (nda, shared), (s, shared)):
        session.call("Write", file_path=str(plan), content="a plan")
    parent.edit("nda/main.py", "old", "new")
    (reader := home.session("/code")).run("cat nda/main.py", "new")
    bystander.edit("nda-two/main.py", "old", "new")
    bystander.run("ls calendar nda-two", "files")
    preview, closing = cli("ignore", "nda", "--yes").split("Ignoring")
    assert str(own) in preview and str(shared) not in preview
    assert parent.handle in closing and reader.handle in closing and str(shared) in closing
    assert bystander.handle not in closing
    later = home.write(".claude/plans/later.md", WORD)
    nda.call("Write", file_path=str(later), content=WORD)
    own.write_text(f"{WORD}, edited")
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == [] and home.holds(TRACE) == [] and cli.found("wombat")


@pytest.mark.parametrize("has_sessions", [True, False])
def test_its_memory_stays_out_when_its_folder_is_renamed(home, cli, s, has_sessions):
    nda = home.session("nda")
    nda.user(WORD)
    note = home.memory("n", WORD, project="nda")
    for project in ("nda", "app"):
        home.memory("style", "a wombat likes tabs", project=project)
    cli("ignore", "nda", "--yes")
    if has_sessions:
        note.write_text(f"{WORD}, edited")
    else:
        nda.path.unlink()
    nda.path.parent.rename(home.projects / "-code-renamed")
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == [] and home.holds(TRACE) == [] and cli.found("wombat")


def test_a_queued_first_prompt_waits_until_its_project_is_known(home, cli, s):
    cli("ignore", "/code/nda", "--yes")
    for project, word in (("nda/api", WORD), ("app", "wombat")):
        session = home.session(project)
        record = {
            "type": "queue-operation",
            "operation": "enqueue",
            "content": word,
            "sessionId": session.id,
        }
        session.raw(json.dumps(record | {"timestamp": session.clock.isoformat()}).encode() + b"\n")
        cli("index")
        assert home.holds(TRACE) == []
        session.claude("On it.")
    assert cli.found("wombat") and home.holds(TRACE) == []


def test_a_session_that_moved_out_keeps_its_archive(home, cli, clean_up):
    session = home.session("nda")
    ref = session.user("a wombat")
    cli("ignore", "nda", "--yes")
    move(session, home, "/code/app")
    clean_up(session)
    for _ in home.rebuilt_too():
        assert cli.found("wombat") == [ref]


def test_two_folders_with_one_slug_are_two_projects(home, cli, clean_up):
    spring, autumn = home.session(home.path / "春天"), home.session(home.path / "秋天")
    spring.user("quokka in spring")
    ref = autumn.user("quokka in autumn")
    clean_up(spring, autumn)
    assert "1 transcript" in cli("ignore", spring.cwd, "--yes")
    for _ in home.rebuilt_too():
        assert cli.found("quokka") == [ref] and not home.holds("in spring")


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_a_folder_is_ignored_however_it_is_spelt(home, cli):
    (real := home.path / "café").mkdir()
    (home.path / "link").symlink_to(real)
    for number, folder in enumerate(
        (real, unicodedata.normalize("NFD", str(real)), "/mnt/c/Work/S", "/mnt/c/work/s")
    ):
        home.session(folder).user(f"quokka {number}")
    cli("ignore", home.path / "link", "--yes")
    assert len(cli.found("quokka")) == 2
    cli("ignore", "/mnt/c/Work/S", "--yes")
    assert cli.found("quokka") == []


def test_sub_folders_go_and_the_preview_shows_them(home, cli):
    inner = home.session(home.path / "client" / "api")
    inner.user("quokka inside")
    beside = home.session(home.path / "client-two").user("quokka beside")
    assert f"{inner.cwd}: 1 session" in cli("ignore", "~/client", "--yes")
    assert cli.found("quokka") == [beside]
    assert "matches nothing" in cli("ignore", "~/nowhere", "--yes")


def test_a_session_that_moved_in_takes_its_logged_prompts_along(home, cli, s):
    session = home.session("app")
    session.user("an early prompt")
    home.log_prompt(session, "an early prompt")
    move(session, home, "/code/nda")
    session.user(WORD)
    home.log_prompt(session, WORD)
    cli("ignore", "nda", "--yes")
    assert cli.found(WORD) == [] and home.holds(TRACE) == []
    session.path.unlink()
    for _ in home.rebuilt_too():
        assert cli.found(WORD) == [] and home.holds(TRACE) == []


def test_what_was_archived_after_the_preview_is_named(home, cli, monkeypatch):
    home.session("nda").user("a wombat")
    late = home.session("nda")

    def confirm(*_):
        late.user(WORD)
        home.engine().index.sync()
        return True

    monkeypatch.setattr(Terminal, "confirm", confirm)
    said = cli("ignore", "nda", status=2)
    (folder,) = home.archived(late)
    assert str(folder) in said
    assert cli.found(WORD) == []


@pytest.mark.parametrize(
    "ignored, file", [("clients/nda", ".git/description"), ("clients", "LICENSE")]
)
def test_a_project_stays_out_when_it_moves(home, cli, s, ignored, file):
    old, new, other = home.path / "clients/nda", home.path / "renamed", home.path / "other"
    os.utime(home.write(old / file, "Unnamed"), (1, 1))
    home.write(old / "CLAUDE.md", "a wombat")
    home.session(old).user("hello")
    cli("ignore", home.path / ignored, "--yes")
    shutil.copytree(old, other, ignore=shutil.ignore_patterns("*.md"))
    old.rename(new)
    moved = home.session(new)
    moved.user("a wombat")
    home.log_prompt(moved, "a wombat")
    home.write(moved.path.parent / "memory/n.md", "a wombat")
    kept = home.session(other).user("a wombat")
    assert cli.found("wombat") == [kept]
    shutil.rmtree(new)
    home.delete_index()
    assert cli.found("wombat") == [kept]
    cli("ignore", "--undo")
    assert len(cli.found("wombat")) == 3


def test_an_extra_roots_ignore_deletes_what_its_preview_showed_here_too(home, cli, s, monkeypatch):
    root = home.path / "laptop"
    home.session("nda", root=root).user("a wombat")
    home.configure(extra_roots=[root])
    assert cli.found("wombat")
    with monkeypatch.context() as laptop:
        laptop.setenv("CLAUDE_CONFIG_DIR", str(root))
        cli("ignore", "nda", "--yes")
    assert cli.found("wombat") == [] and home.holds("wombat") == []


def test_an_extra_roots_rules_hold_while_it_is_away(home, cli, s, monkeypatch):
    def on_the_laptop(*arguments):
        with monkeypatch.context() as laptop:
            laptop.setenv("CLAUDE_CONFIG_DIR", str(root))
            cli(*arguments)
        cli("index")
        root.rename(home.path / "unmounted")
        home.delete_index()
        found = cli.found("wombat")
        (home.path / "unmounted").rename(root)
        return found

    root = home.path / "laptop"
    ref = home.session("nda", root=root).user("a wombat")
    home.configure(extra_roots=[root])
    cli("index")
    assert on_the_laptop("ignore", "nda", "--keep", "--yes") == []
    assert on_the_laptop("ignore", "--undo") == [ref]
