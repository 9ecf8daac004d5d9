"""What is particular to pi's records."""

import json

import pytest

from tests.sources.agents import Pi, called, described, rewound, start, text_blocks


def test_a_pi_session_is_known_by_its_header_whatever_its_file_is_called(home):
    sessions = [start(home, Pi, f"/code/{name}") for name in ("zoo", "park")]
    written = [s.user(f"the quokka of {s.cwd}") for s in sessions]
    for s in sessions:
        s.path.rename(s.path.with_name("work.jsonl"))
    assert sorted(home.refs("quokka")) == sorted(written)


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


def test_sessions_from_before_a_move_of_their_folder_stay(home):
    old = start(home, Pi).user("a quokka")
    new = start(home, Pi, root=home.path / "elsewhere").user("another quokka")
    home.write(".pi/agent/settings.json", json.dumps({"sessionDir": "~/elsewhere/sessions"}))
    assert sorted(home.refs("quokka")) == sorted([old, new])


@pytest.mark.parametrize("settings", [".pi/agent/settings.json", "shop/.pi/settings.json"])
def test_a_relative_folder_for_sessions_lies_in_each_known_project(home, settings):
    shop = home.path / "shop"
    ref = start(home, Pi, shop, root=shop / "logs").user("a quokka")
    home.write(settings, json.dumps({"sessionDir": "logs/sessions"}))
    home.session(shop).user("hello")
    assert home.refs("quokka") == [ref]


def test_a_project_cannot_name_a_folder_for_sessions_outside_itself(home):
    start(home, Pi, root=home.path / "elsewhere").user("a quokka")
    home.write("shop/.pi/settings.json", json.dumps({"sessionDir": "../elsewhere/sessions"}))
    home.session(home.path / "shop").user("hello")
    assert home.refs("quokka") == []


def script(s, source, nested_calls, *printed):
    s.call("codemode", code=source)
    content = text_blocks("Script completed\nWall time 0.1 seconds\nOutput:\n")
    content += text_blocks("\n".join(printed))
    nested = {"calls": nested_calls}
    return s.message("toolResult", content, toolCallId=s.last_call, nestedCalls=nested)


def test_the_calls_of_a_script_are_as_any_others(home):
    s = start(home, Pi)
    s.user("Mend it")
    edit = {"path": "zoo.py", "edits": [{"oldText": "a", "newText": "b"}]}
    nested_calls = [
        {"name": "edit", "status": "ok", "arguments": edit},
        {"name": "bash", "status": "ok", "arguments": {"command": "git commit -am Feed"}},
        {"name": "bash", "status": "error", "arguments": {"command": "make"}, "error": "no quokka"},
    ]
    commit = json.dumps({"output": "[main 1a2b3c4] Feed", "exit_code": 0})
    failure = json.dumps({"output": "no quokka", "exit_code": 2})
    ref = script(s, "…", nested_calls, "==> text 1/2 <==", commit, "==> text 2/2 <==", failure)
    assert described(home, "quokka") == [("tool", "error", "no quokka")]
    assert called(home, "quokka") == "bash make"
    assert home.refs(file="zoo.py") == [ref]
    assert "1a2b3c4" in home.reply(session=s.handle)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("mcp__klodmem__search_history", {"query": "quokka"}),
        ("bash", {"command": "klodmem search quokka"}),
    ],
)
def test_a_script_that_asks_klodmem_is_no_hit(home, tool, arguments):
    nested_calls = [{"name": tool, "status": "ok", "arguments": arguments}]
    source = f"text(await tools.{tool}({json.dumps(arguments)}))"
    script(start(home, Pi), source, nested_calls, "1 hit for: quokka")
    assert home.refs("quokka") == []


def test_powershell_is_a_shell(home):
    s = start(home, Pi)
    s.call("powershell", command="git commit -am Feed")
    s.result("[main 1a2b3c4] Feed")
    assert "1a2b3c4" in home.reply(session=s.handle)


def test_a_subagents_run_belongs_to_its_parent_and_its_prompt_is_not_the_users(home):
    parent = start(home, Pi)
    parent.user("look around")
    run = start(home, Pi)
    run.user("count the quokkas")
    ref = run.say("three wombats")
    home.write(parent.path.with_suffix("") / "a1/run-0/session.jsonl", run.path.read_bytes())
    run.delete()
    assert home.refs("quokkas", role="user") == []
    assert home.refs("wombats", session=parent.handle) == [ref]
    assert len(home.ask()["sessions"]) == 1


def test_a_branch_that_was_left_is_marked_until_the_user_goes_back_to_it(home):
    s = start(home, Pi)
    first = s.user("quokka by land")
    fork_point = s.leaf
    by_plane = s.user("quokka by plane")
    plane_leaf = s.leaf
    home.ask()
    s.leaf = fork_point
    s.entry("branch_summary", summary="Tried flying.")
    by_ferry = s.user("quokka by ferry")
    assert rewound(home, "quokka") == {first: False, by_plane: True, by_ferry: False}
    s.leaf = plane_leaf
    s.user("go on")
    for _ in home.rebuilt_too():
        assert rewound(home, "quokka") == {first: False, by_plane: False, by_ferry: True}
