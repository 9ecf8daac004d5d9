"""What is particular to Copilot CLI's records."""

import json

from tests.sources.agents import Copilot, called, skipped, start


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


def test_a_new_copilot_event_of_a_known_family_is_counted(home, cli):
    s = start(home, Copilot)
    s.event("session.model_change")
    s.event("session.hologram")
    status = cli("status")
    assert "session.hologram" in status and "model_change" not in status


def test_a_copilot_title_goes_with_the_prompt_that_it_repeats(home, cli):
    s = start(home, Copilot)
    ref = s.user("Feed the quokka")
    s.title("Feed the quokka")
    s.say("Done.")
    cli("forget", ref, "--yes")
    for _ in home.rebuilt_too():
        assert home.refs("quokka") == [] and "quokka" not in home.reply()


def test_a_copilot_command_that_runs_on_gets_its_later_output(home):
    s = start(home, Copilot)
    s.call("bash", command="make zoo")
    s.result("<command with shellId: 4 is still running after 30 seconds.>")
    s.call("read_bash", shellId="4")
    ref = s.result("no quokka\n<shellId: 4 completed with exit code 2>")
    assert home.refs("quokka", kind="error") == [ref] and called(home, "quokka") == "bash make zoo"


def test_autopilots_answer_is_not_the_users(home):
    s = start(home, Copilot)
    s.call("ask_user", question="Which?")
    s.result("User responded: The user is not available to respond. Mind the quokka.")
    assert [hit["role"] for hit in home.hits("quokka")] == ["tool"]


def rotate(s):
    """Rename the log, and begin a new one with copies of its records."""
    copies = [json.loads(line) | {"checkpoint": True} for line in s.path.read_text().splitlines()]
    s.path.rename(s.path.with_name("events.1.jsonl"))
    s.event("session.journal_link", previousFile="events.1.jsonl")
    for record in copies:
        s.write(**record)


def test_a_rotated_log_keeps_its_refs_and_is_one_session(home):
    s = start(home, Copilot)
    ref = s.user("a quokka")
    s.event("instruction.update")
    home.ask()
    rotate(s)
    s.user("a wombat")
    for _ in home.rebuilt_too():
        assert [(hit["ref"], hit["count"]) for hit in home.hits("quokka")] == [(ref, 1)]
        (later,) = home.hits("wombat", project="app")
        assert later["session"] == s.id and "a wombat" in home.reply(ref=later["ref"])
        assert len(home.ask()["sessions"]) == 1
    assert skipped(home) == set()


def test_forget_names_copilots_other_files_that_hold_the_text(home, cli):
    s = start(home, Copilot)
    s.user("Project Osprey")
    s.title("Project Osprey")
    home.write(".copilot/session-store.db", b"\0Project Osprey\0")
    said = cli("forget", "--matching", "Project Osprey", "--yes")
    assert "workspace.yaml" in said and "session-store.db" in said
