"""The memory that lies in projects, and what their settings may choose."""

import json
import shutil
import subprocess
import sys

import pytest


@pytest.fixture
def project(home):
    home.session(home.path / "shop").user("hello")
    return home.write("shop/README.md", "a quokka that is no memory").parent


def found(home, **filters):
    return sorted(
        (hit["type"], hit["snippet"])
        for hit in home.hits("quokka", corpus="memory", limit=50, **filters)
    )


def test_every_kind_of_memory(home, cli, project):
    instructions = [
        ".claude/CLAUDE.md",
        ".claude/rules/mine.md",
        "shop/CLAUDE.md",
        "shop/CLAUDE.local.md",
        "shop/.claude/CLAUDE.md",
        "shop/.claude/rules/deep/style.md",
    ]
    agents = [
        ".claude/agent-memory/a/x.md",
        "shop/.claude/agent-memory/a/x.md",
        "shop/.claude/agent-memory-local/a/x.md",
    ]
    home.write("shop/.claude/settings.json", json.dumps({"plansDirectory": "unused"}))
    home.write("shop/.claude/settings.local.json", json.dumps({"plansDirectory": "docs/plans"}))
    for name in (
        *instructions,
        *agents,
        "shop/docs/plans/p.md",
        "shop/unused/p.md",
        "shop/.claude/rules/passwords.md",
    ):
        home.write(name, f"quokka {name}")
    assert found(home, type="instructions") == sorted(
        ("instructions", f"quokka {name}") for name in instructions
    )
    assert found(home, type="plan") == [("plan", "quokka shop/docs/plans/p.md")]
    assert len(found(home)) == len(instructions) + len(agents) + 1
    cli("ignore", project, "--yes")
    assert [text for _, text in found(home) if "shop" in text] == []


def test_agents_md_is_read_where_there_is_no_claude_md(home, project):
    home.write("shop/AGENTS.md", "quokka for all")
    assert found(home) == [("instructions", "quokka for all")]
    home.write("shop/CLAUDE.md", "quokka for Claude")
    assert found(home) == [("instructions", "quokka for Claude")]


@pytest.mark.parametrize("value", ["..", "../Documents", "~", "~/.ssh"])
def test_a_repository_cannot_choose_a_relative_or_private_folder(home, cli, project, value):
    for name in ("diary.md", "Documents/diary.md", ".ssh/hosts.md"):
        home.write(name, f"quokka {name}")
    home.write("shop/.claude/settings.json", json.dumps({"autoMemoryDirectory": value}))
    assert found(home) == [] and "autoMemoryDirectory" in cli("status")


def test_a_folder_that_a_repository_chooses_must_be_memory_and_keeps_the_skip_rules(
    home, cli, project
):
    home.write("Documents/passwords.md", "quokka secrets")
    home.write("Documents/recipe.md", "quokka pie")
    settings = home.write(
        "shop/.claude/settings.json", json.dumps({"autoMemoryDirectory": "~/Documents"})
    )
    assert found(home) == []
    home.write("Documents/MEMORY.md", "# Index")
    assert [text for _, text in found(home)] == ["quokka pie"]
    assert cli.json("status")["chosen"] == {str(home.path / "Documents"): str(settings)}


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_a_link_in_a_repository_does_not_lead_out_of_it(home, project):
    (project / "CLAUDE.md").symlink_to(home.write("diary.md", "quokka"))
    assert found(home) == []


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_one_file_in_several_worktrees_is_one_hit_and_does_not_trip_guard(home, project):
    def git(*arguments):
        subprocess.run(
            ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments],
            cwd=project,
            check=True,
        )

    home.write(
        "shop/CLAUDE.md", "Always feed the quokka before running the long integration test suite.\n"
    )
    git("init", "-q")
    git("add", ".")
    home.run("index")
    home.run("guard", cwd=project)
    git("commit", "-qm", "Start")
    git("worktree", "add", "-q", "../feature")
    home.session(home.path / "feature").user("hello")
    assert [hit["count"] for hit in home.hits("quokka", corpus="memory")] == [1]


def test_many_roots_by_one_pattern_which_doctor_offers(home, cli):
    tasks = [
        home.path / f".config/Claude/local-agent-mode-sessions/a/b/task{n}/.claude"
        for n in range(2)
    ]
    written = [home.session(root=root).user(f"quokka {n}") for n, root in enumerate(tasks)]
    (offer,) = [
        finding["fix"] for finding in cli.json("doctor")["findings"] if "Desktop" in finding["text"]
    ]
    _, pattern, _ = offer.split("'")
    home.configure(extra_roots=[pattern])
    assert sorted(home.refs("quokka")) == sorted(written)


def test_the_go_variables_move_plans_and_the_prompt_log(home, monkeypatch):
    home.write("elsewhere/plans/p.md", "quokka plan")
    log = home.write(
        "elsewhere/log.jsonl",
        json.dumps({"display": "quokka", "timestamp": 1e12, "sessionId": "s"}) + "\n",
    )
    monkeypatch.setenv("KLODMEM_PLANS_ROOT", str(home.path / "elsewhere/plans"))
    monkeypatch.setenv("KLODMEM_HISTORY_PATH", str(log))
    for flag in ("-ingest.prompts", "-ingest.plans", "-reset", "-reset.plans"):
        assert "1 transcript (1 passage) and 1 note" in home.run(flag)


def test_shared_settings_count_only_where_a_session_starts(home):
    home.write("shop/.git/HEAD", "")
    home.write("shop/.claude/settings.json", json.dumps({"plansDirectory": "plans"}))
    home.write("shop/web/plans/p.md", "quokka below")
    home.write("shop/plans/p.md", "quokka at the root")
    home.session(home.path / "shop" / "web").user("hello")
    assert found(home) == []
    home.session(home.path / "shop").user("hello")
    assert found(home) == [("plan", "quokka at the root")]


@pytest.mark.parametrize("clone", [".bare", ".repo.git"])
def test_the_worktrees_of_a_bare_clone_are_its_folders_project(home, clone):
    home.write("shop/main/.git", f"gitdir: {home.path / 'shop' / clone / 'worktrees/main'}\n")
    home.session(home.path / "shop" / "main").user("quokka")
    assert [hit["project"] for hit in home.hits("quokka")] == ["shop"]
