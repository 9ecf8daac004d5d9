"""The two tools, over real stdio."""

import json
import os
import re
import sys

import pytest

from klodmem._search.request import arguments_of
from tests.client import KLODMEM
from tests.support import eventually, mostly_slow, refs


def test_two_read_only_tools_within_the_budget(serve):
    server = serve()
    tools = server.request("tools/list")["tools"]
    assert {t["name"]: set(t["inputSchema"]["properties"]) for t in tools} == {
        f"search_{corpus}": set(arguments_of(corpus)) for corpus in ("memory", "history")
    }
    assert all(tool["annotations"]["readOnlyHint"] and "outputSchema" not in tool for tool in tools)
    sizes = [len(server.info["instructions"]), *(len(json.dumps(tool)) for tool in tools)]
    assert max(sizes) < 2000 and sum(sizes) <= 4400
    assert all(
        tool["_meta"]["anthropic/alwaysLoad"] is True and "`also`" in tool["description"]
        for tool in tools
    )
    assert (
        server.exchange("tools/call", name="search_everything", arguments={})["error"]["code"]
        == -32602
    )
    assert "structuredContent" not in server.call("search_history", {"query": "x"})


def test_any_text_is_a_query(home, serve):
    home.session().user("DEC-0054 a.b() a::b C++ why? it's NOT \ud83d here")
    home.memory("n", "DEC-0054")
    server = serve()
    queries = [
        "DEC-0054",
        "a.b()",
        "a::b",
        "C++",
        "why?",
        '"',
        "NOT",
        "*",
        "a AND",
        "NEAR(",
        "x:y",
        "^",
        "\0",
        "'",
        '""*',
    ]
    for query in [*queries, "😀", "-", "\\", "a" * 5000, " ".join(f"w{n}" for n in range(4000))]:
        assert re.match(r"\d+ (hit|note|session)|Nothing found", server.history(query))
        assert re.match(r"\d+ (hit|note)|Nothing found", server.memory(query))
    assert all(
        refs(server.history(query)) for query in ("DEC-0054", "a.b()", "a::b", "C++", "why?", "NOT")
    )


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
    other, s = home.session(days=1), home.session()
    elsewhere = other.user("the quokka decision")
    other.claude("Noted.")
    earlier = s.user("our quokka decision")
    s.claude("Noted.")
    stale = s.id if told_by == "variable" else other.id
    server = serve(env={**os.environ, "CLAUDE_CODE_SESSION_ID": stale, "CLAUDE_PROJECT_DIR": s.cwd})
    server.history("warm")
    asking = s.user("remind me of the quokka decision")
    s.run("grep quokka", "no quokka")
    if told_by == "call-started":
        s.record(type="call-started", toolUseId="toolu_asking")
    elif told_by == "tool_use":
        s.call("mcp__klodmem__search_history", "toolu_asking", query="quokka")
    elif told_by == "sessions file":
        home.write(f".claude/sessions/{os.getpid()}.json", json.dumps({"sessionId": s.id}))
    assert refs(server.history("quokka decision", "toolu_asking")) == [earlier, elsewhere]
    assert asking in home.found("quokka decision")


def test_a_typo_is_corrected_though_the_asking_prompt_holds_it(home, serve):
    ref = home.session().claude("The kubernetes probe failed.")
    s = home.session()
    s.user("what about kubernetse?")
    s.record(type="call-started", toolUseId="toolu_asking")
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
    s = home.session()
    earlier = s.user("our quokka decision")
    s.claude("Noted.")
    s.user("remind me of the quokka decision")
    home.write(f".claude/sessions/{os.getpid()}.json", json.dumps({"sessionId": s.id}))
    server = serve(
        command=[sys.executable, "-c", f"import subprocess; subprocess.call({KLODMEM!r})"]
    )
    assert refs(server.history("quokka decision")) == [earlier]
    server.process.stdin.close()
    server.process.wait(timeout=30)
