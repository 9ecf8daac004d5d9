"""What is particular to Gemini CLI's records."""

import json
from hashlib import sha256

import pytest

from klodmem._agents import AGENTS
from tests.sources.agents import Gemini, described, rewound, skipped, start
from tests.support import new_id

SNAPSHOT = "<state_snapshot>Feed the wombat</state_snapshot>"


@pytest.fixture
def s(home):
    return start(home, Gemini)


def test_a_message_that_grows_is_one_hit_with_its_last_text_and_its_first_ref(home, s):
    ref = s.say("The quokka is in the walrus")
    assert home.refs("quokka") == [ref]
    s.rewrite(content="The quokka is in the garden.")
    later = s.user("and the wombat?")
    for _ in home.rebuilt_too():
        assert [(hit["ref"], hit["count"]) for hit in home.hits("quokka")] == [(ref, 1)]
        assert home.refs("garden") == [ref] and home.refs("walrus") == []
        assert home.refs("wombat") == [later]


def test_only_the_typed_part_of_a_prompt_is_the_users(home, s):
    attached = [{"text": "\n--- Content from referenced files ---"}, {"text": "walrus"}]
    s.message("user", [{"text": "a quokka in @a.txt"}, *attached])
    s.message("user", [{"text": "walrus"}], displayContent=[{"text": "/review quokka"}])
    s.user("Please continue.")
    s.user("System: Please continue.")
    s.user("I ran the following shell command:\n```sh\nls\n```")
    typed = [hit["snippet"] for hit in home.hits(role="user", order="oldest")]
    assert typed == ["a quokka in @a.txt", "/review quokka"]
    assert home.refs("walrus") == []


@pytest.mark.parametrize("is_whole_history", [True, False])
def test_a_compaction_gives_its_summary_and_repeats_no_prompt(home, s, is_whole_history):
    ref = s.user("a quokka")
    history = [
        {"id": new_id(), "type": kind, "content": [{"text": text}], "timestamp": s.tick()}
        for kind, text in (("user", SNAPSHOT), ("gemini", "Got it."), ("user", "a quokka"))
    ]
    if is_whole_history:
        s.line({"$set": {"messages": history}})
        s.line({"$set": {"messages": history}})
    else:
        for message in history:
            s.line(message)
        s.line({"$patch": {"removeIds": []}})
    after = s.user("a numbat")
    assert home.refs(role="user", order="oldest") == [ref, after]
    assert described(home, "wombat") == [("assistant", "summary", "Feed the wombat")]
    assert skipped(home) == set()


def test_a_rewound_turn_is_marked(home, s):
    stood = s.user("quokka by ferry")
    undone = s.user("quokka by plane")
    s.line({"$rewindTo": s.last["id"]})
    assert rewound(home, "quokka") == {stood: False, undone: True}


def test_the_old_form_of_a_commands_result_gives_its_status(home, s):
    for status in (0, 2):
        s.call("run_shell_command", command="make")
        head = f"Command: make\nDirectory: (root)\nOutput: quokka {status}\nError: (none)\n"
        s.result(f"{head}Exit Code: {status}\nSignal: 0\nProcess Group PGID: 7")
    assert sorted(described(home, "quokka")) == [
        ("tool", "error", "Exit code 2 quokka 2"),
        ("tool", "output", "quokka 0"),
    ]


def test_a_refused_call_is_no_error_and_an_answer_is_the_users(home, s):
    s.call("ask_user")
    answer = s.result(json.dumps({"answers": {"0": "the quokka"}}))
    s.call("run_shell_command", command="rm -r zoo")
    s.result("User denied execution.", status="cancelled")
    assert home.refs(kind="error") == []
    assert home.refs(role="user") == [answer]


def test_a_subagent_belongs_to_its_parent(home, s):
    s.user("look around")
    subagent = Gemini(s.path.parent / s.id / "a1.jsonl", "a1", s.cwd, s.clock)
    subagent.line({"sessionId": "a1", "kind": "subagent"})
    subagent.user("count the quokkas")
    subagent.say("three quokkas")
    hits = home.hits("quokkas", session=s.handle)
    assert [(hit["role"], hit["project"]) for hit in hits] == [("assistant", "app")]
    assert len(home.ask()["sessions"]) == 1


def as_old_format(s, **header):
    """Replace the log by one JSON object, and return the log's content."""
    log = s.path.read_text()
    first, *messages = map(json.loads, log.splitlines())
    whole = first | header | {"messages": messages}
    s.path.with_suffix(".json").write_text(json.dumps(whole, indent=2))
    s.delete()
    return log


def test_an_old_session_keeps_its_refs_when_it_is_resumed(home, s):
    ref = s.user("a quokka")
    log = as_old_format(s)
    assert home.refs("quokka") == [ref]
    s.path.write_text(log)
    later = s.user("another quokka")
    assert {hit["ref"]: hit["count"] for hit in home.hits("quokka")} == {ref: 1, later: 1}


def test_an_old_sessions_project_is_found_by_the_hash_of_its_path(home, s):
    s.user("a quokka in /code/app/src/zoo.py")
    (s.path.parents[1] / ".project_root").unlink()
    as_old_format(s, projectHash=sha256(b"/code/app").hexdigest())
    assert [hit["project"] for hit in home.hits("quokka")] == ["app"]


def test_a_half_written_old_session_is_named(home, cli, s):
    path = home.write(s.path.with_name("session-old.json"), '{"messages": [')
    assert "JSON" in cli.json("status")["problems"][str(path)]


def test_a_projects_memory_belongs_to_it(home, s):
    s.user("hello")
    home.write(s.path.parents[1] / "memory/MEMORY.md", "a quokka")
    home.write(".gemini/GEMINI.md", "another quokka")
    assert sorted(hit["project"] for hit in home.hits("quokka", corpus="memory")) == ["", "app"]


def test_a_session_outlives_the_clean_up(home, s):
    ref = s.user("a quokka")
    s.age(31)
    home.ask()
    s.delete()
    assert home.refs("quokka") == [ref]


@pytest.mark.parametrize(
    ("setting", "days"), [({"maxAge": "2w"}, 14), ({"enabled": False}, None), ("nonsense", 30)]
)
def test_the_clean_up_follows_the_settings(home, setting, days):
    home.write(".gemini/settings.json", json.dumps({"general": {"sessionRetention": setting}}))
    assert AGENTS["gemini"].retention(str(home.path / ".gemini")).days == days
