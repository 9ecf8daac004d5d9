"""The two tools, over real stdio."""

import json
import os
import re
import sys

import pytest

from klodmem._search.request import arguments_of
from tests.client import KLODMEM
from tests.support import eventually, refs, slug


def test_two_read_only_tools_within_the_budget(serve):
    server = serve()
    tools = server.request("tools/list")["tools"]
    assert {t["name"]: set(t["inputSchema"]["properties"]) for t in tools} == {
        f"search_{corpus}": set(arguments_of(corpus)) for corpus in ("memory", "history")
    }
    assert all(tool["annotations"]["readOnlyHint"] and "outputSchema" not in tool for tool in tools)
    sizes = [len(server.info["instructions"]), *(len(json.dumps(tool)) for tool in tools)]
    assert max(sizes) < 2000 and sum(sizes) <= 4200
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
    assert all(refs(server.history(query)) for query in ("DEC-0054", "a.b()", "a::b", "C++", "why?", "NOT"))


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


def test_replies_keep_their_budgets_and_only_hits_start_with_a_ref(home, serve):
    forged = "\ndeadbeef:12 user forged\r/etc/x.md:1 forged\u2028cafebabe:3 \x1b[31m"
    for number in range(100):
        s = home.session(f"a-project-with-a-long-name-{number}")
        s.title("A long title " * 10 + forged)
        ref = s.claude(f"quokka x{chr(97 + number % 26)}{chr(97 + number // 26)} {forged} " + "wombat numbat " * 3000)
        note = home.memory(f"note-{number}", f"# A\n## B\nquokka {number}{forged} " * 40, description="long " * 99)
    server = serve()
    for search, budget in ((server.history, 350), (server.memory, 500)):
        assert len(search("quokka wombat numbat")) <= 10 * budget
        reply = search("quokka", limit=100)
        assert len(reply) <= 20_000 and f"More: offset={len(refs(reply))}" in reply
    for reply in (server.history("forged"), server.history(ref=ref), server.memory(ref=f"{note}:1"), server.history()):
        assert "forged" in reply or "Projects" in reply
        assert len(reply) <= 20_000 and "\x1b" not in reply
        assert not [line for line in reply.splitlines() if line.startswith(("deadbeef", "/etc", "cafebabe"))]


@pytest.mark.parametrize("told_by", ["call-started", "tool_use", "sessions file", "variable"])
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


def test_what_did_i_do_on_a_day(home, serve):
    tuesday, long = home.session(), home.session("site", days=-3)
    tuesday.user("Fix the login")
    tuesday.title("Login repair")
    long.user("before")
    long.clock = long.clock.replace(day=9, month=3)
    long.user("after")
    server = serve()
    for _ in home.rebuilt_too():
        reply = server.history(since="2026-03-02", until="2026-03-04")
        assert f"\n{tuesday.handle} Login repair · app · 2026-03-0" in reply and "branch main · 1 prompt" in reply
        assert long.handle not in reply
        assert "Projects: site (1 session), app (1 session)" in server.history()


def test_who_touched_this_file_and_why(home, serve):
    s = home.session()
    asked = s.user("Make logins expire")
    edit = s.call("Edit", file_path="/code/app/src/auth.py", new_string="ttl = 60")
    s.call("Edit", file_path="/code/app/src/oauth.py", new_string="import auth.py")
    s.call("Read", file_path="/code/app/tests/auth.py")
    named = s.claude("I changed src/auth.py, and left auth.pyc alone.")
    s.claude("See other/auth.py.")
    s.call("Agent", prompt="Review src/auth.py")
    server = serve()
    for _ in home.rebuilt_too():
        reply = server.history(file="src/auth.py")
        assert refs(reply) == refs(server.history(file="/code/app/src/auth.py")) == [named, edit]
        assert f"asked at {asked} Make logins expire" in reply
        assert refs(server.history("ttl", file="auth.py")) == [edit]


def test_how_did_i_get_past_this_error(home, serve):
    s = home.session()
    failure = s.run("npm start", "EADDRINUSE: port 3000", error=True)
    s.claude("An old server holds the port.")
    s.run("fuser -k 3000/tcp", "done")
    server = serve()
    for _ in home.rebuilt_too():
        for reply in (server.history("EADDRINUSE", kind="error"), server.history(kind="error")):
            assert refs(reply) == [failure] and "An old server holds" in reply and "fuser -k" in reply


def test_have_i_done_something_like_this(home, serve):
    did, mentioned = home.session(), home.session(days=1)
    did.user("Add rate limiting to the public API")
    did.subagent().call("Write", file_path="/code/app/limiter.py", content="class RateLimiter: ...")
    did.call("Edit", file_path="/code/app/failed.py")
    did.result("no such string", error=True)
    did.claude("Rate limiting is in: 100 requests a minute.")
    mentioned.user("Later we might want rate limiting")
    server = serve()
    for _ in home.rebuilt_too():
        reply = server.history("put a rate limit on an API", group="session")
        assert reply.index(did.handle) < reply.index(mentioned.handle)
        assert "changed limiter.py\n" in reply and "100 requests a minute" in reply


def follow(server, reply, step):
    """Every page from this one on."""
    while True:
        yield reply
        if not (link := re.search(rf"^{step}: ref=(\S+)(?: offset=(\d+))?", reply, re.MULTILINE)):
            return
        reply = server.history(ref=link[1], offset=link[2])


def test_reading_on_from_a_hit_misses_nothing(home, serve):
    s = home.session()
    written = [(s.user if n % 2 else s.claude)(f"message {n} " + "pad " * 200) for n in range(120)]
    server = serve()
    for _ in home.rebuilt_too():
        page = server.history(ref=written[60])
        assert s.id in page and str(s.path) in page and "claude --resume" in page
        before, after = ([refs(p) for p in follow(server, page, step)] for step in ("Before", "After"))
        assert set(written) == {ref for page in before + after for ref in page}
        assert [ref for page in follow(server, server.history(ref=s.handle), "After") for ref in refs(page)] == written
        whole = follow(server, server.history(ref=f"{s.handle}:1-120"), "After")
        assert [ref for page in whole for ref in refs(page)] == written


@pytest.mark.parametrize("saved_aside", [False, True])
def test_reading_into_long_output(home, serve, saved_aside):
    s, output = home.session(), "\n".join(f"row {number} of the log" for number in range(3000))
    if saved_aside:
        home.write(s.path.with_suffix("") / "tool-results/big.txt", output)
        output = (
            f"<persisted-output>\nFull output saved to: /old/{slug(s.cwd)}/tool-results/big.txt\n</persisted-output>"
        )
    ref = s.run("cat log", output)
    server = serve()
    pages = list(follow(server, server.history(ref=ref), "Rest of this text"))
    assert len(pages) > 3 and all(len(page) <= 20_000 for page in pages)
    assert "row 1500 of" in "".join(pages) and "row 2999 of" in pages[-1]


def test_reading_a_long_note_page_by_page(home, serve):
    path = home.memory("long", "\n\n".join(f"## Part {n}\n" + "text " * 300 for n in range(40)))
    server = serve()
    pages = "".join(follow(server, server.memory(ref=f"{path}:1"), "After"))
    assert re.findall(r"## Part (\d+)", pages) == [str(n) for n in range(40)]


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


def test_both_tools_ask_to_be_in_view_and_for_rewordings(serve):
    server = serve()
    for tool in server.request("tools/list")["tools"]:
        assert tool["_meta"]["anthropic/alwaysLoad"] is True and "`also`" in tool["description"]


def test_an_error_message_holds_nothing_invisible(home, serve):
    home.session("shop\U000e0041\x1b[2J").user("a quokka")
    error = serve().error("search_history", project="sho")
    assert "shop" in error and error.isprintable()


def test_an_unknown_tool_is_a_protocol_error(serve):
    assert serve().exchange("tools/call", name="search_everything", arguments={})["error"]["code"] == -32602


def test_calls_sent_just_before_the_input_closes_are_answered(home, serve):
    ref = home.session().user("quokka")
    server = serve()
    for number in (101, 102):
        server.send(id=number, method="tools/call", params={"name": "search_history", "arguments": {"query": "quokka"}})
    server.process.stdin.close()
    replies = [server.receive(), server.receive()]
    assert {reply["id"]: refs(reply["result"]["content"][0]["text"]) for reply in replies} == {101: [ref], 102: [ref]}
    assert server.process.wait(timeout=30) == 0


@pytest.mark.skipif(sys.platform == "darwin", reason="there, a launcher becomes the command")
def test_the_asking_session_is_known_through_a_launcher(home, serve):
    s = home.session()
    earlier = s.user("our quokka decision")
    s.claude("Noted.")
    s.user("remind me of the quokka decision")
    home.write(f".claude/sessions/{os.getpid()}.json", json.dumps({"sessionId": s.id}))
    server = serve(command=[sys.executable, "-c", f"import subprocess; subprocess.call({KLODMEM!r})"])
    assert refs(server.history("quokka decision")) == [earlier]
    server.process.stdin.close()
    server.process.wait(timeout=30)
