"""The commands that resume and that look after the set-up, and the process itself."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.client import KLODMEM
from tests.support import eventually

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell or terminal")


@posix
@pytest.mark.parametrize("name", ['it\'s $(touch hacked) `x` "q"; & ü', "new\nline \x1b %s\n"])
def test_resume_reaches_any_folder_safely(home, name):
    folder = home.path / name
    folder.mkdir()
    session = home.session(folder)
    session.user("hello")
    ref = session.subagent().claude("hi")
    home.write("bin/claude", '#!/bin/sh\necho "$@" > here\n').chmod(0o755)
    env = {**os.environ, "PATH": f"{home.path / 'bin'}:{os.environ['PATH']}"}
    command = home.run("resume", ref, "--print")
    assert command.strip().isprintable()
    proof = folder / "here"

    subprocess.run(["sh", "-c", command], env=env)
    assert proof.read_text() == f"--resume {session.id}\n"
    proof.unlink()
    home.run("resume", ref, env=env)
    assert proof.read_text() == f"--resume {session.id}\n"
    assert not list(home.path.rglob("hacked"))


def test_resume_takes_the_last_written_and_passes_flags_on(home):
    future, latest = home.session(home.path, days=27_000), home.session(home.path)
    future.user("from a wrong clock")
    latest.user("hello")
    home.session("elsewhere").user("hello")
    os.utime(future.path, (time.time() - 3600,) * 2)
    command = home.run("resume", "--print", "--", "--model", "opus", "--print")
    assert f"{latest.id} --model opus --print" in command.replace("'", "")


def test_resume_follows_a_session_that_went_on(home):
    session = home.session()
    ref = session.user("hello")
    later = session.fork()
    later.user("and on")
    session.record(type="continued-in", continuedInSessionId=later.id)
    assert later.id in home.run("resume", ref, "--print")


@pytest.mark.parametrize(
    ("place", "is_seen_first"), [("shop-fix", True), ("shop/.claude/worktrees/fix", False)]
)
def test_resume_of_a_removed_worktree_is_in_the_repository(home, place, is_seen_first):
    repository = home.write("shop/.git/worktrees/fix/commondir", "../..\n").parents[3]
    worktree = home.write(f"{place}/.git", f"gitdir: {repository / '.git/worktrees/fix'}\n").parent
    ref = home.session(worktree).user("hello")
    if is_seen_first:
        home.run("index")
    shutil.rmtree(worktree)
    command = home.run("resume", ref, "--print")
    assert str(repository) in command and str(worktree) not in command


@posix
def test_resume_runs_another_agent_in_its_own_folder(home):
    session = "019b6a00-1111-7222-8333-444455556666"
    records = [
        {"type": "session_meta", "payload": {"id": session, "cwd": str(home.path)}},
        {"type": "event_msg", "payload": {"type": "user_message", "message": "Feed the quokka"}},
    ]
    lines = "".join(
        json.dumps({"timestamp": "2026-03-03T12:00:00Z", **record}) + "\n" for record in records
    )
    home.write(f"other/sessions/2026/03/03/rollout-2026-03-03T12-00-00-{session}.jsonl", lines)
    home.configure(agents=["codex"], extra_roots=["~/other"])
    home.write("bin/codex", '#!/bin/sh\necho "$CODEX_HOME $@"\n').chmod(0o755)
    env = {**os.environ, "PATH": f"{home.path / 'bin'}:{os.environ['PATH']}"}
    printed = home.run("resume", "quokka", "--", "-m", "x", env=env)
    assert printed == f"{home.path / 'other'} resume {session} -m x\n"
    assert home.refs("quokka", agent="codex")
    assert not home.refs("quokka", agent="claude")


def test_config_shows_sources_and_writes_a_template_once(home):
    home.run("config", "--init")
    assert "exists already" in home.run("config", "--init", status=2)
    template = (home.data / "config.toml").read_text()
    assert home.json("config")["archive"]["source"] == "default"
    home.configure(re.sub(r"(?m)^# (?=\w+ =|\[)", "", template))
    shown = home.json("config", env={**os.environ, "KLODMEM_DB_PATH": "x.db"})
    assert shown["archive"] == {"value": True, "source": "config.toml"}
    assert shown["index"] == {"value": str(home.path / "x.db"), "source": "KLODMEM_DB_PATH"}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('archive = "yes"', "`archive`"),
        ('notes = "~/n"', "`notes`"),
        ("archiv = true", "`archiv`"),
        ("[[embedders]]\nmodel = 'x'", "`name`"),
        ("[reranker]\nname = 'x'\narchive = true", "`archive`"),
        ("notes = [", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_named(home, cli, text, named):
    home.configure(text)
    said = cli.error("search", "x")
    assert "config.toml" in said and named in said


def test_doctor_finds_and_gives_fixes(home):
    session = home.session()
    session.user("hello")
    session.record(type="telepathy")
    os.utime(session.path, (time.time() - 27 * 86400,) * 2)
    home.configure(archive=False)
    said = home.run("doctor", status=1)
    for expected in (
        "claude mcp add --scope user klodmem -- ",
        "telepathy",
        "1 session will be deleted",
        "archive = true",
    ):
        assert expected in said
    home.write(".claude.json", json.dumps({"mcpServers": {"klodmem": {"command": "klodmem"}}}))
    assert home.json("doctor")["ok"]
    home.configure('[[embedders]]\nname = "absent"', notes=["~/missing"])
    failed = {
        finding["check"]
        for finding in home.json("doctor")["findings"]
        if finding["level"] == "fail"
    }
    assert failed == {"roots", "stages"}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_guard_stops_an_index_and_lines_of_notes(home):
    line = "The staging database password rotates on Mondays."
    note = home.memory("n", f"- {line}")
    home.run("index")
    repository = home.write("repo/ok.md", "An ordinary line that is in no note at all.\n").parent

    def stage_and_guard(status):
        subprocess.run(["git", "init", "-q"], cwd=repository, check=True)
        subprocess.run(["git", "add", "."], cwd=repository, check=True)
        return home.run("guard", status=status, cwd=repository)

    assert stage_and_guard(0) == ""
    home.write("repo/a b.py", f"x = 1\n# {line}\n")
    home.write("repo/cache.bin", home.index.read_bytes())
    said = stage_and_guard(1)
    assert f"a b.py:2 is a line of {note}" in said
    assert "cache.bin is a klodmem index" in said
    assert line not in said


def test_eval_scores_through_the_search_path(home):
    session = home.session()
    session.user("a quokka")
    session.user("a wombat and a quokka")
    home.memory("n", "a numbat")
    place = f"-code-app/{session.path.name}"
    questions = [
        {"query": "wombat", "kind": "a", "gold": [f"{place}:2"]},
        {"query": "wombat quokka", "kind": "a", "gold": [f"{place}:1"]},
        {"query": "numbat", "kind": "b", "gold": ["-code-app/memory/n.md"]},
        {"query": "zebra", "kind": "b", "gold": [f"{place}:1"]},
    ]
    path = home.write("q.jsonl", "\n".join(map(json.dumps, questions)))
    report = home.json("eval", path, "--misses")
    scores = report["scores"]["keyword"]["all"]
    assert [scores[name]["value"] for name in ("hit@1", "hit@5", "mrr")] == [0.5, 0.75, 0.625]
    assert scores["hit@1"]["low"] == pytest.approx(0.15, abs=0.001)
    assert scores["hit@1"]["high"] == pytest.approx(0.85, abs=0.001)
    assert [miss["query"] for miss in report["misses"]] == ["zebra"]
    assert "0.75 (0.30–0.95)" in home.run("eval", path)


def test_a_console_that_is_not_utf8(home):
    home.session().user("用户 café quokka")
    assert "quokka" in home.run("search", "quokka", env={**os.environ, "PYTHONIOENCODING": "ascii"})


@pytest.fixture
def with_ctrl_c():
    """Let child processes receive Ctrl-C. Those of a shell's background job would ignore it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@posix
def test_a_closed_pipe_and_ctrl_c_are_quiet(home, with_ctrl_c):
    home.session().user("quokka")
    with subprocess.Popen(
        [*KLODMEM, "search", "quokka"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    home.session().fill(20)
    with subprocess.Popen(
        [*KLODMEM, "index"], stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        eventually(lambda: home.index.with_name("index.db-wal").exists())
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"klodmem: interrupted\n", 130)
