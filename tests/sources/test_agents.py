"""What holds for every agent."""

import json
import os
import shutil

import pytest

from klodmem._agents import find_caller
from klodmem._config import Places
from klodmem._model import Caller
from klodmem._search.request import parse_request
from tests.sources.agents import DIALECTS, FOLDERS, OTHERS, Claude, Codex, Copilot, OldCodex, Pi, called, start
from tests.support import eventually, refs

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
other_agents = pytest.mark.parametrize("dialect", [Codex, Copilot, Pi])


def described(home, word, **filters):
    return [(hit["ref"], hit["role"], hit["kind"], hit["count"]) for hit in home.hits(word, **filters)]


def found_by(home, caller, query):
    results = home.engine().search(["history"], parse_request({"query": query}, "history"), caller)
    return [hit.ref for hit in results.hits]


@every_dialect
def test_everything_is_found_once_with_its_true_speaker(home, dialect):
    s = start(home, dialect)
    s.inject("walrus")
    expected = {
        "aardvark": (s.user("aardvark"), "user", "message", 1),
        "badger": (s.say("badger"), "assistant", "message", 1),
        "echidna": (s.run("make", "echidna"), "tool", "output", 1),
        "ferret": (s.run("make", "ferret", error=True), "tool", "error", 1),
        "gazelle": (s.edit("src/zoo.py", "none", "gazelle"), "assistant", "call", 1),
    }
    s.interrupt()
    correction = s.user("no, the heron")
    assert {word: described(home, word) for word in expected} == {word: [hit] for word, hit in expected.items()}
    assert home.refs("walrus") == []
    assert home.refs(kind="correction") == [correction]
    assert home.refs(file="src/zoo.py") == [expected["gazelle"][0]]
    assert {(hit["agent"], hit["session"], hit["project"]) for hit in home.hits("badger")} == {(s.agent, s.id, "app")}


@every_dialect
def test_a_session_has_its_title_edits_commits_and_fixes(home, dialect):
    s = start(home, dialect)
    s.user("Mend the build")
    s.run("make", "error: quokka.h is missing", error=True)
    s.edit("Makefile", "zoo", "quokka")
    s.run("make", "built")
    s.run("git commit -am 'Find the header'", "[main 1a2b3c4] Find the header\n 1 file changed")
    s.say("Done.")
    home.ask()
    s.title("Header hunt")
    for _ in home.rebuilt_too():
        listed = home.reply(session=s.handle)
        assert "Header hunt" in listed and "1a2b3c4" in listed and "Makefile" in listed
        assert "Makefile" in home.reply("quokka.h is missing", kind="error")


@every_dialect
def test_a_search_finds_neither_its_own_turn_nor_an_earlier_search(home, dialect):
    s = start(home, dialect)
    earlier = s.user("our quokka decision")
    s.say("Noted.")
    asking = s.user("remind me of the quokka decision")
    for caller in (Caller(s.cwd, s.id, agent=s.agent), Caller(s.cwd, agent=s.agent)):
        assert found_by(home, caller, "quokka") == [earlier]
    s.search("quokka")
    assert found_by(home, Caller("/elsewhere", "a stale id", agent=s.agent), "quokka") == [earlier]
    assert sorted(home.refs("quokka")) == sorted([earlier, asking])


def test_another_sessions_open_turn_is_found(home):
    busy = start(home, Codex)
    ref = busy.user("feed the quokka")
    for caller in (Caller(busy.cwd, "new", agent="codex"), Caller(busy.cwd, agent="pi"), Caller("/b", agent="codex")):
        assert found_by(home, caller, "quokka") == [ref]


def test_each_agent_is_known_by_its_client_or_its_shell():
    def who(environ, client="", meta=None):
        caller = find_caller(Places({"CLAUDE_CODE_SESSION_ID": "outer", **environ}), client, meta)
        return caller.agent, caller.session

    assert who({}, "codex-mcp-client", {"threadId": "t"}) == who({"CODEX_THREAD_ID": "t"}) == ("codex", "t")
    assert who({}, "github-copilot-developer") == who({"COPILOT_CLI": "1"}) == ("copilot", "")
    assert who({"PI_CODING_AGENT": "true"}) == ("pi", "")
    assert who({"CODEX_THREAD_ID": "t"}, "claude-code") == ("claude", "outer")


@pytest.mark.parametrize("dialect", [Claude, OldCodex, Pi])
def test_a_forks_copied_history_counts_once_and_outlives_its_parent(home, dialect):
    parent = start(home, dialect)
    ref = parent.user("the quokka plan")
    parent.run("make", "no wombat", error=True)
    fork = parent.fork()
    own = fork.user("a numbat instead")
    assert [(hit["ref"], hit["count"]) for hit in home.hits("quokka")] == [(ref, 1)]
    assert [hit["count"] for hit in home.hits("wombat")] == [1]
    assert home.refs("numbat") == [own]
    home.configure(agents=OTHERS, archive=False)
    parent.path.unlink()
    assert [ref.partition(":")[0] for ref in home.refs("quokka")] == [fork.handle]


@pytest.mark.parametrize("dialect", [Codex, Pi])
def test_sessions_of_one_minute_keep_their_own_refs(home, dialect):
    first = start(home, dialect)
    ref = first.user("a quokka")
    assert home.refs("quokka") == [ref]
    second = start(home, dialect)
    second.user("a wombat")
    assert first.id[:8] == second.id[:8]
    assert home.refs("quokka") == [ref]
    assert "a quokka" in home.reply(ref=ref) and "a wombat" in home.reply(ref=second.id)


@other_agents
def test_an_agent_is_read_only_when_asked_for(home, dialect):
    home.configure()
    ref = start(home, dialect).user("a quokka")
    assert home.refs("quokka") == [] and "klodmem agents on" in home.reply("quokka")
    home.configure(agents=[dialect.agent])
    assert refs(home.reply("quokka")) == home.refs("quokka", agent=dialect.agent) == [ref]
    assert home.refs("quokka", agent="claude") == []
    home.configure()
    assert home.refs("quokka") == []


@other_agents
def test_an_unknown_record_is_counted_and_stops_nothing(home, dialect):
    s = start(home, dialect)
    s.write(type="hologram", payload={}, data={})
    s.raw(b"{broken\n")
    ref = s.user("a quokka")
    assert home.refs("quokka") == [ref]
    (problem,), _ = home.engine().index.read(lambda snapshot: snapshot.problems())
    assert set(problem.skipped) == {"unknown type hologram", "damaged lines"}


@other_agents
def test_secrets_are_redacted_and_the_archive_keeps_the_rest(home, dialect):
    home.configure(agents=OTHERS, archive=True)
    s, secret = start(home, dialect), "ghp_" + "Zq7Kd2Lm9Xw4Tb6Rn8Vc3Hs5Jf1Gp0Ya2Ue4"
    ref = s.user(f"the quokka's key is {secret}")
    s.run("cat .env", "MAIL=swordfish9")
    home.ask()
    s.path.unlink()
    for _ in home.rebuilt_too():
        assert [(hit["ref"], hit["agent"]) for hit in home.hits("quokka")] == [(ref, s.agent)]
    assert not home.holds(secret[4:]) and not home.holds("swordfish9")


@other_agents
def test_an_extra_root_may_be_any_agents(home, dialect):
    home.configure(agents=OTHERS, extra_roots=["~/desktop"])
    ref = start(home, dialect, root=home.path / "desktop").user("a quokka")
    assert [(hit["ref"], hit["origin"]) for hit in home.hits("quokka")] == [(ref, str(home.path / "desktop"))]


def test_a_folder_is_one_project_and_its_instruction_files_are_memory(home):
    shop = home.write("shop/AGENTS.md", "quokka in the project").parent
    home.write("shop/.github/copilot-instructions.md", "quokka for one agent")
    own = [".codex/AGENTS.md", ".codex/memories/MEMORY.md", ".copilot/copilot-instructions.md", ".pi/agent/AGENTS.md"]
    for name in own:
        home.write(name, f"quokka in {name}")
    written = [start(home, dialect, shop).user(f"wombat {number}") for number, dialect in enumerate(DIALECTS)]
    assert sorted(home.refs("wombat", project="shop")) == sorted(written)
    assert len(home.hits("quokka", corpus="memory")) == 2 + len(own)


@pytest.mark.slow
@other_agents
def test_the_commands_work_on_every_agent(home, dialect):
    shop = home.write("shop/README.md", "").parent
    s = start(home, dialect, shop)
    ref = s.user("a quokka")
    s.say("a wombat")
    command = {"codex": f"codex resume {s.id}", "copilot": f"copilot --resume {s.id}", "pi": "pi --session "}[s.agent]
    assert command in home.run("resume", s.handle, "--print")
    assert "a wombat" in home.run("export", s.handle)
    home.run("forget", ref, "--yes")
    for _ in home.rebuilt_too():
        assert home.refs("quokka") == [] and home.refs("wombat")
    home.run("ignore", shop, "--yes")
    assert home.refs("wombat") == []


@pytest.mark.slow
def test_a_running_server_notices_an_agents_first_session(home, serve):
    home.configure(agents=OTHERS)
    serve()
    eventually(home.is_watched)
    for dialect in (Codex, Copilot, Pi):
        start(home, dialect).user(f"quokka of {dialect.agent}")
    eventually(lambda: all("a row" in home.holds(f"quokka of {agent}") for agent in OTHERS))


@pytest.mark.parametrize(
    ("dialect", "variable"), [(Codex, "CODEX_HOME"), (Copilot, "COPILOT_HOME"), (Pi, "PI_CODING_AGENT_DIR")]
)
def test_a_variable_moves_an_agents_folder(home, dialect, variable):
    ref = start(home, dialect).user("a quokka")
    moved = shutil.move(home.path / FOLDERS[dialect.agent], home.path / "moved")
    assert home.found("quokka", env={**os.environ, variable: str(moved)}) == [ref]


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
    assert home.refs("quokka", kind="error") == [polled] and called(home, "quokka") == "exec_command make zoo"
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
    assert [hit["snippet"].split() for hit in home.hits(kind="error")] == [["Exit", "code", "2", "quokka"]]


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
    child = start(home, Codex, source={"subagent": "review"}, session_id="top", subagent_history_start_ordinal=5)
    child.write(ordinal=1, type="session_meta", payload={"id": "top"})
    for ordinal, word in ((4, "quokka"), (5, "wombat")):
        child.write(ordinal=ordinal, type="response_item", payload={"type": "reasoning", "summary": [{"text": word}]})
    assert home.refs("quokka") == [] and [hit["session"] for hit in home.hits("wombat")] == ["top"]


def test_a_converted_codex_subagent_is_read_though_all_of_it_is_marked_inherited(home):
    ref = start(home, Codex, source={"subagent": "review"}, subagent_history_start_ordinal=99).say("a wombat")
    assert home.refs("wombat") == [ref]


def test_what_codex_puts_before_a_request_is_left_out(home):
    start(home, Codex).user("\n# Files mentioned by the user:\n\n## walrus.py\n\n## My request for Codex:\na quokka")
    assert [hit["snippet"] for hit in home.hits(role="user")] == ["a quokka"]


def test_a_codex_turn_that_was_rolled_back_is_marked(home):
    s = start(home, OldCodex)
    stood, undone = s.user("quokka by ferry"), s.user("quokka by plane")
    s.event("thread_rolled_back", num_turns=1)
    assert {hit["ref"]: hit["rewound"] for hit in home.hits("quokka")} == {stood: False, undone: True}


def test_what_was_forgotten_stays_out_when_codex_converts_its_file(home):
    s = start(home, OldCodex)
    ref = s.user("a quokka")
    s.say("a wombat")
    home.run("forget", ref, "--yes")
    old = json.dumps({"type": "user_message", "message": "a quokka", "images": []})
    item = {"type": "UserMessage", "id": "1", "content": [{"type": "text", "text": "a quokka"}]}
    s.path.write_text(s.path.read_text().replace(old, json.dumps({"type": "item_completed", "item": item})))
    assert "UserMessage" in s.path.read_text() and home.refs("quokka") == [] and home.refs("wombat")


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
    s.message("bashExecution", None, command="echo walrus", output="walrus", exitCode=0, excludeFromContext=True)
    assert [hit["snippet"] for hit in home.hits(role="user", order="oldest")] == ["/skill:zoo a quokka", "a wombat"]
    assert home.refs("walrus") == []


def test_pi_may_keep_its_sessions_elsewhere(home):
    ref = start(home, Pi, root=home.path / "elsewhere").user("a quokka")
    home.write(".pi/agent/settings.json", json.dumps({"sessionDir": "~/elsewhere/sessions"}))
    assert home.refs("quokka") == [ref]
