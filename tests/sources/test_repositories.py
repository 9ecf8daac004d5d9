"""Which folders count as one project."""

import shutil

import pytest

from klodmem._disk import projects
from tests.sources.agents import Codex, Pi, start


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    """Make each command ask the disk anew, as a new process would."""
    monkeypatch.setattr(projects, "_CACHE_SECONDS", 1e-6)


def rows(cli):
    return {row["project"]: row["sessions"] for row in cli.json("projects")["projects"]}


def add_worktree(home, repository, folder):
    git_folder = home.path / repository / ".git" / "worktrees" / "tree"
    git_folder.mkdir(parents=True, exist_ok=True)
    return home.write(f"{folder}/.git", f"gitdir: {git_folder}\n").parent


@pytest.mark.parametrize("home_folder", ["/Users/ada", "/data/people/ada"])
def test_worktrees_that_were_never_seen_go_by_their_remote(home, cli, home_folder):
    remotes = ["git@example.com:team/shop.git", "https://example.com/team/shop"] * 2
    for number, remote in enumerate([*remotes, "https://example.com/team/blog.git"]):
        name = remote.rpartition("/")[2].removesuffix(".git")
        folder = f"{home_folder}/.codex/worktrees/a{number}/{name}"
        start(home, Codex, folder, git={"repository_url": remote}).user(f"quokka {number}")
    assert rows(cli) == {"shop": 4, "blog": 1}
    assert len(home.refs("quokka", project="shop")) == 4
    cli("ignore", "shop", "--yes")
    later = f"{home_folder}/.codex/worktrees/later/shop"
    start(home, Codex, later, git={"repository_url": remotes[0]}).user("a later quokka")
    for _ in home.rebuilt_too():
        assert [hit["snippet"] for hit in home.hits("quokka")] == ["quokka 4"]


def test_a_removed_worktree_joins_sessions_that_recorded_no_remote(home, cli):
    git = {"repository_url": "https://example.com/team/Shop"}
    start(home, Codex, "/code/shop/.claude/worktrees/442", git=git).user("a quokka")
    start(home, Pi, "/code/shop").user("a wombat")
    assert rows(cli) == {"shop": 2}


def test_a_worktree_that_was_seen_stays_in_its_project_when_it_is_removed(home, cli):
    worktree = add_worktree(home, "shop", "hotfix")
    home.session(home.path / "shop").user("a quokka")
    home.session(worktree).user("another quokka")
    assert rows(cli) == {"shop": 2}
    shutil.rmtree(worktree)
    for _ in home.rebuilt_too():
        assert rows(cli) == {"shop": 2} and len(home.refs("quokka", project="shop")) == 2


@pytest.mark.parametrize("folder", [".codex/worktrees/a1/shop", ".worktrees/fix"])
def test_a_live_worktree_in_any_home_belongs_to_its_repository(home, cli, folder):
    home.session(add_worktree(home, "src/shop", f"people/ada/{folder}")).user("a quokka")
    assert rows(cli) == {"shop": 1}


def test_a_plan_is_found_under_the_project_that_wrote_it(home):
    plan = home.write(".claude/plans/bold-otter.md", "# A plan\n\nthe quokka")
    home.session("app").call("Write", file_path=str(plan), content="a plan")
    home.session("other").user("hello")
    for _ in home.rebuilt_too():
        (hit,) = home.hits("quokka", corpus="memory", project="app")
        assert hit["path"] == str(plan)
        assert home.hits("quokka", corpus="memory", project="other") == []
