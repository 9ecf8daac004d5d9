import json

import pytest

from tests.support import new_id


def findings(cli, check):
    return [
        (each["level"], each["text"])
        for each in cli.json("doctor")["findings"]
        if each["check"] == check
    ]


@pytest.fixture
def codex(home):
    """A session of another agent."""
    session = new_id()
    payloads = {
        "session_meta": {"id": session, "cwd": "/code/app"},
        "event_msg": {"type": "user_message", "message": "a wombat for Codex"},
    }
    records = [
        {"timestamp": "2026-03-03T12:00:00Z", "type": kind, "payload": own}
        for kind, own in payloads.items()
    ]
    path = f".codex/sessions/2026/03/03/rollout-2026-03-03T12-00-00-{session}.jsonl"
    return home.write(path, "".join(json.dumps(record) + "\n" for record in records))


@pytest.mark.parametrize(
    "setting, days, is_on, why",
    [
        (None, None, True, "by default"),
        (None, 90, True, "by default"),
        (None, 7, False, "settings.json has sessions deleted after 7 days"),
        (True, 7, True, "`archive = true`"),
        (False, None, False, "`archive = false`"),
    ],
)
def test_status_and_doctor_say_which_case_of_the_archive_applies(
    home, cli, s, setting, days, is_on, why
):
    if setting is not None:
        cli("archive", "on" if setting else "off")
    home.write(".claude/settings.json", json.dumps({"cleanupPeriodDays": days}))
    s.age(28)
    archive = cli.json("status")["archive"]
    assert (archive["on"], archive["transcripts"]) == (is_on, is_on) and why in archive["why"]
    assert why in cli("status").lower() and why in findings(cli, "archive")[0][1]
    ((level, text),) = findings(cli, "clean-up")
    assert (level, text.startswith("1 session will be deleted")) == (
        ("ok", False) if is_on else ("warn", True)
    )


def test_a_project_that_chose_its_own_clean_up_is_named(home, cli, s):
    settings = home.write("brief/.claude/settings.json", '{"cleanupPeriodDays": 3}')
    home.session(home.path / "brief").user("a wombat")
    assert cli.json("status")["archive"]["exceptions"] == {str(settings): 1}
    assert (
        "Not archived: 1 session" in cli("status")
        and str(settings) in findings(cli, "clean-up")[0][1]
    )


def test_files_that_cannot_be_read_as_they_are_saved_are_named(home, cli, s, codex):
    note = home.memory_file("n.md", "# 部署\n缓存服务器的配置说明\n".encode("gb18030"))
    packed = codex.rename(codex.with_name(codex.name + ".zst"))
    cli("agents", "on", "codex")
    for said in (cli("status"), cli("doctor", status=(0, 1))):
        assert any(note.name in line and "UTF-8" in line for line in said.splitlines())
        assert any(packed.name in line and "compressed" in line for line in said.splitlines())


def test_another_agent_is_offered_once_and_read_only_while_it_is_on(home, cli, s, codex):
    home.write(home.data / "config.toml", "# mine\nrecall = false\n")
    assert cli("doctor", status=(0, 1)).count("Codex") == 1 and cli.found("wombat") == []
    listed = {agent["name"]: agent for agent in cli.json("agents")["agents"]}
    assert {name: agent["read"] for name, agent in listed.items()} == {
        "claude": True,
        "codex": False,
    }
    assert listed["codex"]["registration"] in cli("agents")
    cli("agents", "on")
    assert cli.found("wombat") and cli.json("status")["agents"] == {"claude": 1, "codex": 1}
    assert [text.partition(",")[0] for _, text in findings(cli, "agents")] == ["Codex is read"]
    cli("agents", "on", "pi")
    assert [level for level, _ in findings(cli, "agents")] == ["ok", "warn"]
    cli("agents", "off", "codex")
    assert cli.found("wombat") == [] and cli.json("config")["agents"]["value"] == ["pi"]
    cli("agents", "off")
    assert (home.data / "config.toml").read_text() == "agents = []\n# mine\nrecall = false\n"


def test_another_agents_session_can_be_forgotten(home, cli, s, codex):
    cli("agents", "on")
    (ref,) = cli.found("wombat")
    assert str(codex) in cli("forget", ref.partition(":")[0], "--yes")
    for _ in home.rebuilt_too():
        assert cli.found("wombat") == [] and not home.holds("ombat") and cli.found("quokka")


def test_doctor_passes_for_someone_who_uses_only_another_agent(cli, codex):
    cli("agents", "on")
    assert {finding["level"] for finding in cli.json("doctor")["findings"]} == {"ok"}


@pytest.mark.parametrize(
    "arguments, status", [(["on"], 1), (["on", "emacs"], 2), (["off", "claude"], 2), (["codex"], 2)]
)
def test_a_wrong_switch_changes_nothing(home, cli, arguments, status):
    cli("agents", *arguments, status=status)
    assert not (home.data / "config.toml").exists()


def test_a_missing_extra_root_fails_once(home, cli, s):
    root = home.path / "desktop"
    home.session(root=root).user("a wombat")
    home.configure(extra_roots=[root])
    assert [level for level, _ in findings(cli, "roots")] == ["ok"]
    root.rename(home.path / "elsewhere")
    assert [text for level, text in findings(cli, "roots") if level != "ok"] == [f"{root}: missing"]


def test_doctor_tells_of_damaged_lines(cli, s):
    s.raw(b'{"type": "user", "torn\n')
    assert findings(cli, "input") == [("warn", "damaged lines in the agents' files: 1")]


def test_an_agent_that_only_an_extra_root_has_is_no_warning(home, cli, s, codex):
    home.configure(
        agents=["codex"], extra_roots=[(home.path / ".codex").rename(home.path / "synced")]
    )
    assert [level for level, _ in findings(cli, "agents")] == ["ok"]


def test_status_counts_a_continued_session_once(cli, s):
    s.raw(
        json.dumps({"type": "continued-in", "continuedInSessionId": s.fork().id}).encode() + b"\n"
    )
    assert cli.json("status")["sessions"] == 1
