"""Claude Code's transcripts: roles and kinds, injected text, forks and damage."""

import json

import pytest


def described(home, word):
    return [(hit["ref"], hit["role"], hit["kind"]) for hit in home.hits(word)]


def test_everything_has_its_true_role_and_kind(home):
    s = home.session()
    expected = {
        "aardvark": (s.user("aardvark"), "user", "message"),
        "badger": (s.claude("badger"), "assistant", "message"),
        "caribou": (s.blocks({"type": "thinking", "thinking": "caribou"}), "assistant", "thinking"),
        "dingo": (s.call("Bash", command="feed dingo"), "assistant", "call"),
        "echidna": (s.result([{"type": "text", "text": "echidna"}]), "tool", "output"),
        "ferret": (s.run("make", "ferret", error=True), "tool", "error"),
        "gazelle": (s.user("gazelle", isCompactSummary=True), "assistant", "summary"),
        "heron": (
            s.user("<command-name>/go</command-name><command-args>heron</command-args>"),
            "user",
            "message",
        ),
        "impala": (s.user("<bash-input>ls impala</bash-input>"), "user", "message"),
        "jackal": (
            s.user("<bash-stdout>jackal</bash-stdout><bash-stderr></bash-stderr>"),
            "tool",
            "output",
        ),
        "koala": (s.user('see <pasted_content id="1">koala</pasted_content>'), "user", "message"),
        "lemur": (
            s.user("<task-notification><result>lemur</result></task-notification>"),
            "tool",
            "output",
        ),
    }
    s.call("AskUserQuestion")
    answer = s.result('User has answered your questions: "Which?"="marmot". You can now continue.')
    refusal = (
        "The user doesn't want to proceed. To tell you how to proceed, the user said:\nnarwhal"
    )
    expected |= {
        "marmot": (answer, "user", "message"),
        "narwhal": (s.run("rm x", refusal, error=True), "user", "message"),
    }
    assert {word: described(home, word) for word in expected} == {
        word: [hit] for word, hit in expected.items()
    }


def test_what_the_client_injects_is_left_out(home):
    s = home.session()
    s.user("walrus", isMeta=True)
    for tag in (
        "local-command-caveat",
        "local-command-stdout",
        "ide_opened_file",
        "ide_selection",
        "system-reminder",
    ):
        s.user(f"<{tag}>walrus</{tag}>")
    s.user("[Request interrupted by walrus]")
    s.record(type="api-request-blob", message={"role": "user", "content": "walrus"})
    s.record(type="last-prompt", lastPrompt="walrus")
    s.record(attachment={"type": "skill_listing", "content": "walrus"}, type="attachment")
    s.subagent().user("walrus", isSidechain=True)
    s.call("Read", file_path="/a")
    kept = [s.result("otter<system-reminder>walrus</system-reminder>")]
    kept += [
        s.user([{"type": "text", "text": "<system-reminder>walrus</system-reminder> an otter"}])
    ]
    s.user([{"type": "tool_result", "tool_use_id": "x", "content": "fine"}], toolUseResult="walrus")
    assert home.refs("walrus") == []
    assert sorted(home.refs("otter")) == sorted(kept)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("mcp__klodmem__search_history", {"query": "walrus"}),
        ("Bash", {"command": "klodmem search walrus"}),
        ("Bash", {"command": "cd /x && NO_COLOR=1 ~/.local/bin/klodmem search walrus | head"}),
        ("Bash", {"command": "python3 -m klodmem search walrus"}),
    ],
)
def test_own_calls_and_replies_are_never_hits(home, tool, arguments):
    s = home.session()
    s.call(tool, **arguments)
    assert home.refs("walrus") == []  # the reply then arrives in a later pass
    s.result("1 hit for: walrus")
    assert home.refs("walrus") == []


def test_a_command_that_only_mentions_klodmem_is_a_hit(home):
    ref = home.session().call("Bash", command="cd klodmem && grep walrus klodmem/a.py")
    assert home.refs("walrus") == [ref]


@pytest.mark.parametrize("recorded_again", [True, False])
def test_a_prompt_typed_while_busy_is_found_once(home, recorded_again):
    s = home.session()
    s.user("start")
    ref = s.record(type="queue-operation", operation="enqueue", content="use the egret")
    assert home.refs("egret") == [ref]
    s.record(type="queue-operation", operation="remove", content="use the egret")
    if recorded_again:
        attachment = {"type": "queued_command", "prompt": "use the egret", "commandMode": "prompt"}
        ref = s.record(attachment=attachment, type="attachment")
    for _ in home.rebuilt_too():
        assert [(hit["ref"], hit["role"], hit["count"]) for hit in home.hits("egret")] == [
            (ref, "user", 1)
        ]


def test_a_queued_prompt_may_start_with_a_path_and_a_client_command_is_no_prompt(home):
    s = home.session()
    s.user("start")
    ref = s.record(type="queue-operation", operation="enqueue", content="/src/egret.py is slow")
    s.record(type="queue-operation", operation="enqueue", content="/rename egret")
    assert home.refs("egret", role="user") == [ref]


@pytest.mark.parametrize("folder", ["subagents", "subagents/workflows/run-1", ".."])
def test_a_subagent_is_tied_to_its_parent(home, folder):
    parent = home.session()
    parent.user("look around")
    ref = parent.subagent(folder).claude("a pelican")
    (hit,) = home.hits("pelican", session=parent.handle)
    assert (hit["ref"], hit["session"], hit["title"]) == (ref, parent.id, "look around")


@pytest.mark.parametrize("deleted", [0, 1])
def test_a_forked_record_is_one_hit_that_survives_either_file(home, deleted):
    original = home.session()
    ref = original.user("the quokka plan")
    fork = original.fork()
    fork.user("only in the fork")
    assert [(hit["ref"], hit["count"]) for hit in home.hits("quokka")] == [(ref, 1)]
    both = [original, fork]
    both.pop(deleted).path.unlink()
    assert home.refs("quokka") == [f"{both[0].handle}:1"]


def test_a_repeated_uuid_does_not_hide_other_text(home):
    s = home.session()
    same = {"uuid": "same", "timestamp": "2026-03-03T12:00:00Z"}
    assert {s.user("first quokka", **same), s.user("second quokka", **same)} == set(
        home.refs("quokka")
    )


def test_damage_costs_only_its_own_line(home, cli, caplog):
    s = home.session()
    s.raw(b"\xef\xbb\xbf" + s.encode(type="user", message={"content": "quokka one"}))
    s.raw(b'{"type":"telepathy","x":1}\n' * 10_000)
    s.raw(b'{"type":"user","message":{"content":"broken\n[1]\n\n{"type":"user","message":7}\n')
    odd_text = b"quokka two \\ud83d \\u0000 \xff\xfe \xe2\x80\xa8"
    s.raw(b'{"type":"user","message":{"content":"%s"}}\r\n' % odd_text)
    last = s.user("quokka three")
    assert sorted(home.refs("quokka")) == [f"{s.handle}:1", f"{s.handle}:10006", last]
    assert cli.json("status")["skipped"] == {"unknown type telepathy": 10_000, "damaged lines": 3}
    assert not caplog.records


def test_half_a_line_is_found_once_when_completed(home, cli):
    s = home.session()
    line = s.encode(type="user", message={"content": "the quokka"})
    s.raw(line[:50])
    assert home.refs("quokka") == []
    s.raw(line[50:-1])
    assert home.refs("quokka") == [f"{s.handle}:1"]
    s.raw(b"\n")
    assert home.refs("wombat") == []
    s.user("a wombat")
    assert [(hit["line"], hit["count"]) for hit in home.hits("quokka wombat", order="oldest")] == [
        (1, 1),
        (2, 1),
    ]
    assert cli.json("status")["skipped"] == {}


def test_a_huge_prompt_is_found_whole_and_ranks_below_real_turns(home):
    s = home.session()
    real = s.user("Why does the quokka cache go stale?")
    huge = home.session().user(
        "firstword " + " ".join(f"quokka cache row{n}" for n in range(5000)) + " lastword"
    )
    assert home.refs("quokka cache") == [real, huge]
    assert home.refs("firstword") == home.refs("lastword") == [huge]


def test_titles_by_rank_and_redacted(home):
    s = home.session()
    s.user("first words")
    titles = [home.hits("words")[0]["title"]]
    for kind, key, text in [
        ("summary", "summary", "Old"),
        ("custom-title", "customTitle", "Mine <private>x</private>"),
        ("ai-title", "aiTitle", "Made up"),
    ]:
        s.raw(json.dumps({"type": kind, key: text}).encode() + b"\n")
        titles.append(home.hits("words")[0]["title"])
    assert titles == ["first words", "Old", "Mine [REDACTED]", "Mine [REDACTED]"]


def test_secrets_are_neither_stored_nor_read_back(home, cli):
    s = home.session()
    secret = "ghp_" + "Zq7Kd2Lm9Xw4Tb6Rn8Vc3Hs5Jf1Gp0Ya2Ue4"
    s.user(f"my key is {secret}")
    s.call("mcp__db__connect", password="swordfish")
    ref = s.result("a line\n" * 1000 + f"middle {secret}\n" + "a line\n" * 1000)
    home.memory("keys", f"It is {secret}. <private>swordfish", description=f"About {secret}")
    assert "middle [REDACTED]" in cli("show", ref)
    assert not home.holds(secret[4:]) and not home.holds("swordfish")


@pytest.mark.parametrize(
    ("encoding", "newline", "named"), [("utf-16", "\n", "UTF-16"), ("utf-8", "\r", "carriage")]
)
def test_a_transcript_saved_in_another_form_is_named_not_misread(
    home, cli, encoding, newline, named
):
    s = home.session()
    lines = 2 * s.encode(type="user", message={"content": "hello"}).decode()
    s.raw(lines.replace("\n", newline).encode(encoding))
    assert "could not be read" in home.ask("hello")["notices"][-1]
    assert named in cli.json("status")["problems"][str(s.path)]
