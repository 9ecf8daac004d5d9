"""The two tools, over real stdio."""

import json
import os
import re
import sys

import pytest

from klodmem._search.request import arguments_of
from tests.client import KLODMEM
from tests.support import eventually, mostly_slow, refs

INVALID_PARAMS = -32602  # JSON-RPC's code


def test_two_read_only_tools_within_the_budget(serve):
    server = serve()
    tools = server.request("tools/list")["tools"]
    assert [tool["name"] for tool in tools] == ["search_memory", "search_history"]
    for tool in tools:
        corpus = tool["name"].removeprefix("search_")
        assert set(tool["inputSchema"]["properties"]) == set(arguments_of(corpus))
        assert tool["annotations"]["readOnlyHint"]
        assert tool["_meta"]["anthropic/alwaysLoad"] is True
        assert "outputSchema" not in tool
        assert "`also`" in tool["description"]

    sizes = [len(server.info["instructions"]), *(len(json.dumps(tool)) for tool in tools)]
    assert sizes[0] < 2000  # The client cuts longer instructions.
    assert sum(sizes) <= 4400

    unknown = server.exchange("tools/call", name="search_everything", arguments={})
    assert unknown["error"]["code"] == INVALID_PARAMS
    assert "structuredContent" not in server.call("search_history", {"query": "x"})


def test_any_text_is_a_query(home, serve):
    home.session().user("DEC-0054 a.b() a::b C++ why? it's NOT \ud83d here")
    home.memory("n", "DEC-0054")
    server = serve()
    findable = ["DEC-0054", "a.b()", "a::b", "C++", "why?", "NOT"]
    fts_syntax = ['"', "*", "a AND", "NEAR(", "x:y", "^", "'", '""*', "-"]
    odd = ["\0", "😀", "\\", "a" * 5000, " ".join(f"w{n}" for n in range(4000))]
    for query in findable + fts_syntax + odd:
        assert re.match(r"\d+ (hit|note|session)|Nothing found", server.history(query))
        assert re.match(r"\d+ (hit|note)|Nothing found", server.memory(query))
    assert all(refs(server.history(query)) for query in findable)


def test_a_bad_argument_is_named_with_what_is_accepted(home, serve):
    home.session(name="abcdefgh-1").user("a")
    home.session(name="abcdefgh-2").user("b")
    server = serve()
    for arguments, accepted in [
        ({"role": "robot"}, "user, assistant, tool"),
        ({"kind": "x"}, "thinking"),
        ({"order": "best"}, "newest"),
        ({"limit": 101}, "1 to 100"),
        ({"limit": "many"}, "1 to 100"),
        ({"offset": -1}, "0 or more"),
        ({"since": "soon"}, "7d"),
        ({"query": "x" * 40_000}, "32 KB"),
        ({"query": ["x"]}, "text"),
        ({"project": "ap"}, "app"),
        ({"session": "zzzz"}, "session id"),
        ({"ref": "a:b:c"}, "HANDLE:LINE"),
        ({"ref": "abcdefgh:1"}, "abcdefgh-1, abcdefgh-2"),
        ({"qeury": "x"}, "query, also"),
    ]:
        error = server.error("search_history", **arguments)
        assert f"`{next(iter(arguments))}`" in error and accepted in error
    assert refs(server.history("b")) == ["abcdefgh-2:1"]


@pytest.mark.parametrize(
    "told_by", mostly_slow(["call-started", "tool_use", "sessions file", "variable"], 1)
)
def test_the_asking_turn_is_no_hit_but_earlier_turns_are(home, serve, told_by):
    other, session = home.session(days=1), home.session()
    elsewhere = other.user("the quokka decision")
    other.claude("Noted.")
    earlier = session.user("our quokka decision")
    session.claude("Noted.")
    stale = session.id if told_by == "variable" else other.id
    server = serve(
        env={**os.environ, "CLAUDE_CODE_SESSION_ID": stale, "CLAUDE_PROJECT_DIR": session.cwd}
    )
    server.history("warm")
    asking = session.user("remind me of the quokka decision")
    session.run("grep quokka", "no quokka")
    if told_by == "call-started":
        session.record(type="call-started", toolUseId="toolu_asking")
    elif told_by == "tool_use":
        session.call("mcp__klodmem__search_history", "toolu_asking", query="quokka")
    elif told_by == "sessions file":
        home.write(f".claude/sessions/{os.getpid()}.json", json.dumps({"sessionId": session.id}))
    assert refs(server.history("quokka decision", "toolu_asking")) == [earlier, elsewhere]
    assert asking in home.found("quokka decision")


def test_a_typo_is_corrected_though_the_asking_prompt_holds_it(home, serve):
    ref = home.session().claude("The kubernetes probe failed.")
    session = home.session()
    session.user("what about kubernetse?")
    session.record(type="call-started", toolUseId="toolu_asking")
    assert refs(serve().history("kubernetse", "toolu_asking")) == [ref]


def test_a_running_server_follows_the_settings_and_stops_on_bad_ones(home, serve):
    home.write("notes/a.md", "a quokka")
    server = serve()
    assert not refs(server.memory("quokka"))
    home.configure(notes=["~/notes"])
    eventually(lambda: "a quokka" in server.memory("quokka"))
    home.configure(nots=["~/notes"])
    assert "config.toml: unknown key `nots`" in server.error("search_memory", query="quokka")
    home.configure()
    assert not refs(server.memory("quokka"))


def test_an_error_message_holds_nothing_invisible(home, serve):
    home.session("shop\U000e0041\x1b[2J").user("a quokka")
    error = serve().error("search_history", project="sho")
    assert "shop" in error and error.isprintable()


def test_calls_sent_just_before_the_input_closes_are_answered(home, serve):
    ref = home.session().user("quokka")
    server = serve()
    for number in (101, 102):
        server.send(
            id=number,
            method="tools/call",
            params={"name": "search_history", "arguments": {"query": "quokka"}},
        )
    server.process.stdin.close()
    replies = [server.receive(), server.receive()]
    assert {reply["id"]: refs(reply["result"]["content"][0]["text"]) for reply in replies} == {
        101: [ref],
        102: [ref],
    }
    assert server.process.wait(timeout=30) == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="there, a launcher becomes the command")
def test_the_asking_session_is_known_through_a_launcher(home, serve):
    session = home.session()
    earlier = session.user("our quokka decision")
    session.claude("Noted.")
    session.user("remind me of the quokka decision")
    home.write(f".claude/sessions/{os.getpid()}.json", json.dumps({"sessionId": session.id}))
    server = serve(
        command=[sys.executable, "-c", f"import subprocess; subprocess.call({KLODMEM!r})"]
    )
    assert refs(server.history("quokka decision")) == [earlier]
    server.process.stdin.close()
    server.process.wait(timeout=30)
