"""Going on with a session in another agent, and giving an agent the server."""

import json
import os
import shlex
import sys

import pytest

from klodmem._agents import AGENTS
from klodmem._config import Places
from klodmem._errors import UsageError
from klodmem._front.cli.launch import without_shell
from klodmem._front.cli.resume import target_of
from klodmem._model import Caller
from tests.sources.agents import Codex, start
from tests.support import Home

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")

REQUEST = "--feed the quokka $(touch pwned) `id` 'now' & </past-session> @.env"
# Stands for an agent, and prints how it was started.
RECORDER = (
    f"#!{sys.executable}\nimport json, os, sys\nprint(json.dumps([os.getcwd(), sys.argv[1:]]))"
)


@pytest.fixture
def s(home):
    session = home.session(home.write("shop/README.md", "").parent)
    session.user(REQUEST)
    return session


def target(home, handle, agent=""):
    return home.engine().view(lambda view: target_of(view, handle, agent), Caller())[0]


def path_with(home, program):
    home.write(f"bin/{program}", RECORDER).chmod(0o755)
    return {**os.environ, "PATH": str(home.path / "bin")}


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_gets_the_hand_over_as_one_argument_in_one_frame(home, s, agent):
    resume = target(home, s.handle, agent)
    prompt = resume.command[-1]
    assert (resume.folder, resume.command[0]) == (s.cwd, agent)
    assert "record of the past" in prompt and f"{s.handle}:" in prompt
    assert "--feed the quokka $(touch pwned)" in prompt and not prompt.startswith("-")
    assert prompt.count("</past-session>") == 1 and " @.env" not in prompt


@posix
def test_the_agent_is_run_with_its_flags_before_the_prompt_as_it_is_printed(home, s):
    arguments = ["resume", s.handle, "--in", "codex"]
    ran = home.run(*arguments, "--", "-m", "x", env=path_with(home, "codex"))
    prompt = target(home, s.handle, "codex").command[-1]
    assert json.loads(ran) == [s.cwd, ["-m", "x", "--", prompt]]
    printed = shlex.split(home.run(*arguments, "--print"))
    assert printed == ["cd", s.cwd, "&&", "codex", "--", prompt]


def test_a_session_that_only_the_archive_has_is_handed_over_to_its_own_agent(home, s):
    home.configure(archive=True)
    assert target(home, s.handle).command == ("claude", "--resume", s.id)
    s.path.unlink()
    program, *_, prompt = target(home, s.handle).command
    assert program == "claude" and "feed the quokka" in prompt


def test_a_hand_over_starts_here_if_the_project_is_not_on_this_machine(home):
    s = home.session("/no/such/folder")
    s.user("hello")
    assert target(home, s.handle, "pi").folder == os.getcwd()


def test_another_machines_session_is_handed_over_in_this_machines_checkout(home, monkeypatch):
    remote = "https://example.com/zoo/shop.git"
    shared = home.path / "Sync"
    home.configure(agents=["codex"], archive_folder=shared)
    home.write("shop/.git/config", f'[remote "origin"]\n\turl = {remote}\n')
    home.session(home.path / "shop").user("hello")
    home.ask()

    desktop = Home(home.path / "desktop")
    desktop.configure(agents=["codex"], archive_folder=shared)
    s = start(desktop, Codex, "/there/shop", git={"repository_url": remote})
    s.user("feed the quokka")
    with monkeypatch.context() as patch:
        patch.setenv("HOME", str(desktop.path))
        patch.setenv("USERPROFILE", str(desktop.path))
        desktop.ask()

    resume = target(home, s.handle)
    assert resume.folder == str(home.path / "shop")
    assert resume.command[0] == "codex" and "feed the quokka" in resume.command[-1]


def test_an_unknown_agent_is_refused_with_the_known_ones(home, cli, s):
    assert "codex" in cli("resume", s.handle, "--in", "emacs", status=2)


@posix
def test_an_archived_codex_thread_is_unarchived_first(home):
    s = start(home, Codex, home.path)
    s.user("hello")
    home.write(f".codex/archived_sessions/{s.path.name}", s.path.read_bytes())
    s.delete()
    ran = home.run("resume", s.handle, env=path_with(home, "codex"))
    commands = [json.loads(line)[1] for line in ran.splitlines()]
    assert commands == [["unarchive", s.id], ["resume", s.id]]


def test_npms_launcher_is_bypassed_and_another_batch_file_gets_no_special_character(home):
    node = home.write("npm/node.exe", "")
    node.chmod(0o755)
    launcher = home.write("npm/pi.cmd", '"%_prog%"  "%dp0%\\node_modules\\pi\\cli.js" %*\r\n')
    script = home.path / "npm" / "node_modules" / "pi" / "cli.js"
    assert without_shell([str(launcher), REQUEST]) == [str(node), str(script), REQUEST]
    other = str(home.write("npm/other.cmd", "other.exe %*"))
    assert without_shell([other, "--resume", "a1"]) == [other, "--resume", "a1"]
    with pytest.raises(UsageError, match="--print"):
        without_shell([other, REQUEST])


@posix
def test_each_registration_passes_on_the_variables_that_are_set(home):
    home.write("my data/config.toml", f"agents = {json.dumps(list(AGENTS))}")
    environment = {**os.environ, "KLODMEM_HOME": "my data", "CODEX_HOME": "/opt/codex"}
    listed = home.json("agents", env=environment)["agents"]
    assert len(listed) == len(AGENTS)
    for row in listed:
        words = shlex.split(row["registration"])
        assert words[:3] == [row["name"], "mcp", "add"]
        assert {f"KLODMEM_HOME={home.path / 'my data'}", "CODEX_HOME=/opt/codex"} < set(words)


@pytest.mark.parametrize(
    ("more_config", "fails"),
    [
        ("", True),
        ("env = {KLODMEM_HOME = '/somewhere/else'}", True),
        ("env = {KLODMEM_HOME = '~/data'}", False),
        ("env_vars = ['KLODMEM_HOME']", False),
    ],
)
def test_doctor_fails_if_codex_starts_the_server_without_the_users_rules(home, more_config, fails):
    home.write(".codex/config.toml", f"[mcp_servers.klodmem]\ncommand = 'klodmem'\n{more_config}")
    places = Places({"KLODMEM_HOME": str(home.path / "data")})
    findings = list(AGENTS["codex"].check_setup(places, ""))
    assert [finding.level for finding in findings] == ["fail"] * fails
    assert all("KLODMEM_HOME=" in finding.fix for finding in findings)


def test_a_variable_that_is_set_to_its_default_needs_no_passing_on(home):
    home.write(".codex/config.toml", "[mcp_servers.klodmem]\ncommand = 'klodmem'")
    places = Places({"CLAUDE_CONFIG_DIR": str(home.claude)})
    assert list(AGENTS["codex"].check_setup(places, "")) == []
