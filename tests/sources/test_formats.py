"""What is particular to the records of Codex, Copilot CLI and pi."""

import json

import pytest

from tests.sources.agents import Codex, Copilot, OldCodex, Pi, called, start, timed_id

# Codex


def test_a_codex_command_that_runs_on_fails_once(home):
    old, new = start(home, OldCodex), start(home, Codex)
    old.call("exec_command", cmd="make zoo")
    old.output("", "running with session ID 7")
    old.call("write_stdin", session_id=7, chars="")
    polled = old.output("no quokka", "exited with code 2")
    new.script('text(await tools.exec_command({cmd:"make park", yield_time_ms: 10}))')
    new.printed(json.dumps({"session_id": 8, "output": ""}))
    told = new.ran("make park", "no wombat", 2, process_id="8")
    assert (
        home.refs("quokka", kind="error") == [polled]
        and called(home, "quokka") == "exec_command make zoo"
    )
    assert home.refs("wombat", kind="error") == [told]
    assert [hit["count"] for hit in home.hits("park", kind="call")] == [1]


@pytest.mark.parametrize(
    "output",
    [
        "Command: /bin/zsh -lc 'a\nb'\nChunk ID: 1\nWall time: 1 seconds\nProcess exited with code 2\nOutput:\nquokka",
        "Exit code: 2\nWall time: 1 seconds\nOutput:\nquokka",
        json.dumps({"output": "quokka", "metadata": {"exit_code": 2}}),
    ],
)
def test_every_form_of_a_codex_failure_is_an_error(home, output):
    s = start(home, OldCodex)
    s.call("shell", command=["bash", "-lc", "make"])
    s.result(output)
    assert [hit["snippet"].split() for hit in home.hits(kind="error")] == [
        ["Exit", "code", "2", "quokka"]
    ]


def test_a_codex_status_counts_without_the_usual_head(home):
    s = start(home, OldCodex)
    s.call("exec_command", cmd="make")
    failed = s.result("Process exited with code 2\nno quokka")
    s.run("cat log", "Process exited with code 2")
    assert home.refs(kind="error") == [failed]


@pytest.mark.parametrize("depth", range(4))
def test_a_codex_subagent_names_its_parent_at_any_depth(home, depth):
    parent = start(home, Codex)
    header = {"parent_thread_id": parent.id}
    for name in reversed(("source", "subagent", "thread_spawn")[:depth]):
        header = {name: header}
    subagent = start(home, Codex, **header)
    subagent.user("count the quokkas")
    subagent.say("one quokka")
    assert [(hit["role"], hit["session"]) for hit in home.hits("quokka")] == [
        ("assistant", parent.id)
    ]


PATCH = "*** Begin Patch\n*** Add File: zoo.py\n+quokka\n*** End Patch"


@pytest.mark.parametrize(
    "command", [["apply_patch", PATCH], ["bash", "-lc", f"apply_patch <<'EOF'\n{PATCH}\nEOF"]]
)
def test_a_patch_through_codexs_shell_is_an_edit(home, command):
    start(home, OldCodex).call("shell", command=command)
    assert [hit["snippet"].split() for hit in home.hits(file="zoo.py")] == [
        ["apply_patch", "zoo.py", "+quokka"]
    ]


def test_a_servers_answer_to_codex_is_no_error_for_its_words(home):
    s = start(home, OldCodex)
    s.call("report", "mcp__ci")
    s.result("0 quokkas failed")
    assert [hit["kind"] for hit in home.hits("quokkas")] == ["output"]


def test_a_codex_script_that_leaves_no_item_is_shown_itself(home):
    s = start(home, Codex)
    s.script('await tools.exec_command({cmd:"rm -r quokka"})')
    refused = s.printed("Script error:\nthe wombat forbids it", "failed")
    assert home.refs("wombat", kind="error") == home.refs("quokka", kind="call") == [refused]


def test_a_codex_subagents_own_prompt_is_not_the_users(home):
    parent = start(home, OldCodex)
    typed = parent.user("count the quokkas")
    child = parent.fork(source={"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}})
    child.user("count the quokkas in the north")
    reply = child.say("three wombats")
    assert [(hit["ref"], hit["count"]) for hit in home.hits("quokkas")] == [(typed, 1)]
    assert home.refs("wombats", session=parent.handle) == [reply]
    assert len(home.ask()["sessions"]) == 1


def test_a_new_codex_subagents_inherited_context_is_passed_over(home):
    child = start(
        home,
        Codex,
        source={"subagent": "review"},
        session_id="top",
        subagent_history_start_ordinal=5,
    )
    child.write(ordinal=1, type="session_meta", payload={"id": "top"})
    for ordinal, word in ((4, "quokka"), (5, "wombat")):
        child.write(
            ordinal=ordinal,
            type="response_item",
            payload={"type": "reasoning", "summary": [{"text": word}]},
        )
    assert home.refs("quokka") == [] and [hit["session"] for hit in home.hits("wombat")] == ["top"]


def test_a_converted_codex_subagent_is_read_though_all_of_it_is_marked_inherited(home):
    ref = start(home, Codex, source={"subagent": "review"}, subagent_history_start_ordinal=99).say(
        "a wombat"
    )
    assert home.refs("wombat") == [ref]


def test_what_codex_puts_before_a_request_is_left_out(home):
    start(home, Codex).user(
        "\n# Files mentioned by the user:\n\n## walrus.py\n\n## My request for Codex:\na quokka"
    )
    assert [hit["snippet"] for hit in home.hits(role="user")] == ["a quokka"]


def test_a_codex_turn_that_was_rolled_back_is_marked(home):
    s = start(home, OldCodex)
    stood, undone = s.user("quokka by ferry"), s.user("quokka by plane")
    s.event("thread_rolled_back", num_turns=1)
    assert {hit["ref"]: hit["rewound"] for hit in home.hits("quokka")} == {
        stood: False,
        undone: True,
    }


def test_what_was_forgotten_stays_out_when_codex_converts_its_file(home):
    s = start(home, OldCodex)
    ref = s.user("a quokka")
    s.say("a wombat")
    home.run("forget", ref, "--yes")
    old = json.dumps({"type": "user_message", "message": "a quokka", "images": []})
    item = {"type": "UserMessage", "id": "1", "content": [{"type": "text", "text": "a quokka"}]}
    s.path.write_text(
        s.path.read_text().replace(old, json.dumps({"type": "item_completed", "item": item}))
    )
    assert "UserMessage" in s.path.read_text() and home.refs("quokka") == [] and home.refs("wombat")


def test_a_reverted_codex_threads_id_leads_to_its_latest_file(home):
    s = start(home, Codex)
    ref = s.user("a quokka")
    header = s.path.read_bytes().splitlines(keepends=True)[0]
    s.path = home.write(s.path.with_stem(f"{s.path.stem}_{timed_id(s.clock)}"), header)
    s.user("a wombat")
    assert "wombat" in home.reply(ref=s.id) and home.refs("quokka") == [ref]


def test_codex_may_archive_or_compress_a_file(home):
    s = start(home, Codex)
    ref = s.user("a quokka")
    home.ask()
    moved = home.write(f".codex/archived_sessions/{s.path.name}", s.path.read_bytes())
    s.path.unlink()
    packed = home.write(f"{moved}.zst", b"\x28\xb5\x2f\xfd")
    assert [(hit["ref"], hit["count"]) for hit in home.hits("quokka")] == [(ref, 1)]
    moved.unlink()
    assert packed.name in home.run("status")
    assert "could not be read" in home.reply("wombat")
    assert home.refs("quokka") == [ref]  # from the archive


# Copilot CLI and pi


def test_copilot_tells_the_user_from_the_system(home):
    s = start(home, Copilot)
    s.user("a walrus is done", source="system")
    typed = [s.user("a quokka too", delivery="steering")]
    s.call("ask_user", question="Which?")
    typed.append(s.result("User responded: the wombat"))
    typed.append(s.event("tool.user_requested", toolCallId="1", arguments={"command": "ls numbat"}))
    assert home.refs(role="user", order="oldest") == typed
    assert [hit["role"] for hit in home.hits("walrus")] == ["tool"]


def test_a_copilot_subagent_may_be_named_among_the_data(home):
    start(home, Copilot).user("count the quokkas", agentId="call_1")
    assert home.refs("quokkas") == []


def test_only_a_shells_last_line_gives_copilots_status(home):
    s = start(home, Copilot)
    s.call("bash", command="make")
    failed = s.result("no quokka\nexit code 2")
    s.run("cat log", "exit code 2")
    s.call("view", path="/code/app/log")
    s.result("<exited with exit code 2>")
    assert home.refs(kind="error") == [failed]


def test_a_new_copilot_event_of_a_known_family_is_counted(home):
    s = start(home, Copilot)
    s.event("session.model_change")
    s.event("session.hologram")
    status = home.run("status")
    assert "session.hologram" in status and "model_change" not in status


def test_a_pi_session_is_known_by_its_header_whatever_its_file_is_called(home):
    sessions = [start(home, Pi, f"/code/{name}") for name in ("zoo", "park")]
    written = [s.user(f"the quokka of {s.cwd}") for s in sessions]
    for s in sessions:
        s.path.rename(s.path.with_name("work.jsonl"))
    assert sorted(home.refs("quokka")) == sorted(written)


def test_a_copilot_title_goes_with_the_prompt_that_it_repeats(home):
    s = start(home, Copilot)
    ref = s.user("Feed the quokka")
    s.title("Feed the quokka")
    s.say("Done.")
    home.run("forget", ref, "--yes")
    for _ in home.rebuilt_too():
        assert home.refs("quokka") == [] and "quokka" not in home.reply()


def test_a_copilot_command_that_runs_on_gets_its_later_output(home):
    s = start(home, Copilot)
    s.call("bash", command="make zoo")
    s.result("<command with shellId: 4 is still running after 30 seconds.>")
    s.call("read_bash", shellId="4")
    ref = s.result("no quokka\n<shellId: 4 completed with exit code 2>")
    assert home.refs("quokka", kind="error") == [ref] and called(home, "quokka") == "bash make zoo"


def test_pi_leaves_out_skills_and_what_the_user_kept_from_the_model(home):
    s = start(home, Pi)
    s.user('<skill name="zoo" location="/s/SKILL.md">\nwalrus\n</skill>\n\na quokka')
    s.user('<file name="/code/app/a.txt">\nwalrus\n</file>\na wombat')
    s.message(
        "bashExecution",
        None,
        command="echo walrus",
        output="walrus",
        exitCode=0,
        excludeFromContext=True,
    )
    assert [hit["snippet"] for hit in home.hits(role="user", order="oldest")] == [
        "/skill:zoo a quokka",
        "a wombat",
    ]
    assert home.refs("walrus") == []


def test_pi_may_keep_its_sessions_elsewhere(home):
    ref = start(home, Pi, root=home.path / "elsewhere").user("a quokka")
    home.write(".pi/agent/settings.json", json.dumps({"sessionDir": "~/elsewhere/sessions"}))
    assert home.refs("quokka") == [ref]
