"""Claude Code's text stays as it was written, and its ids are not trusted."""

import json

import pytest

from tests.sources.agents import called, skipped
from tests.support import Session, new_id

NEWER_BOOKKEEPING = """memory-mode ended-by-model session-owner isolation-latch data-flow-records
    data-flow-incomplete frame-link""".split()


def shown(home, word):
    return [(hit["role"], hit["snippet"]) for hit in home.hits(word)]


@pytest.mark.parametrize(
    "text",
    [
        "<command-line>: fatal error: quokka.h",
        "<system-reminder> is what, quokka?",
        "why is <system-reminder>quokka</system-reminder> shown?",
        "<channel><title>quokka</title></channel>",
        "<command-name> is a tag, quokka",
        "<command-name>quokka</command-name> shows in my log",
        "<bash-stdout> is empty, quokka",
        "<task-notification> is what, quokka?",
        "<scheduled-task-runner> fails, quokka",
        "parse a <pasted_content> tag, quokka",
        "Git hook error: no quokka",
    ],
)
def test_only_the_clients_own_tags_are_the_clients(home, text):
    home.session().user(text)
    assert shown(home, "quokka") == [("user", text)]


def test_an_output_is_shown_as_written(home):
    output = '{"a": "b\\nc"}\nwrote C:\\temp\\report.txt'
    assert output in home.reply(ref=home.session().run("make", output)).replace("\n| ", "\n")


def test_a_long_block_in_a_note_is_shown_as_written(home):
    block = "".join(f"    step{number}:\n      run: make\n" for number in range(200))
    path = home.memory_file("ci.md", f"```yaml\njobs:\n{block}```\n")
    assert block in home.reply(ref=str(path), corpus="memory").replace("\n| ", "\n")


def test_a_result_that_comes_in_a_later_pass_has_its_branch(home):
    s = home.session()
    s.call("Bash", command="make")
    home.ask()
    ref = s.result("quokka")
    assert home.refs("quokka", branch="main") == [ref]


def test_only_klodmems_own_searches_are_left_out(home):
    s = home.session()
    kept = [
        s.call("mcp__browser__search_history", query="quokka"),
        s.result("a page on the quokka"),
    ]
    kept += [s.call("Bash", command="klodmem search quokka; make"), s.result("built the quokka")]
    s.call("mcp__recall__search_history", query="quokka")
    for query in ("quokka", "quokka zebra", None):
        reply = home.reply(query)
        s.result(reply)
        s.call("mcp__recall__search_history", query="quokka")
    s.result(home.reply(ref=kept[0]))
    for _ in home.rebuilt_too():
        assert sorted(home.refs("quokka", order="oldest")) == sorted(kept)


def test_an_answer_is_the_users_and_the_clients_reason_is_not(home):
    s = home.session()
    s.call("AskUserQuestion")
    s.result('The user answered: "Which?"="the quokka". Read the answers carefully.')
    s.call("AskUserQuestion")
    reason = "the user said:\nThe user wants to clarify these questions. Ask about the wombat."
    s.result(f"The user doesn't want to proceed. To tell you how to proceed, {reason}", error=True)
    assert [hit["snippet"] for hit in home.hits(role="user")] == ['"Which?"="the quokka"']


@pytest.mark.parametrize(
    "after", ["", ".", '. Read the answers: they may say "no".', "\n\nGo on with that."]
)
def test_an_answer_ends_where_the_clients_words_start(home, after):
    s = home.session()
    s.call("Bash", command="cat log")
    s.result('The user answered: "Which?"="a quokka in a log"')
    s.result(
        f'The user answered: "Which?"="Yes. The quokka"{after}',
        call_id="of a call that is not in the file",
    )
    assert [hit["snippet"] for hit in home.hits(role="user")] == ['"Which?"="Yes. The quokka"']


def test_a_timers_prompt_was_not_typed(home):
    s = home.session()
    s.record(type="queue-operation", operation="enqueue", content="check the quokka")
    home.ask()
    s.record(type="queue-operation", operation="dequeue")
    s.user("check the quokka", isMeta=True, promptSource="system")
    assert shown(home, "quokka") == [("tool", "check the quokka")]


@pytest.mark.parametrize("kind", ["image", "document"])
@pytest.mark.parametrize(
    "injected", ["", "<ide_opened_file>a.py</ide_opened_file>", "[Image: source: /a.png]"]
)
def test_a_prompt_without_text_leaves_a_trace(home, kind, injected):
    home.session().user(
        [{"type": "text", "text": injected}, {"type": kind, "source": {"data": "AAAA"}}]
    )
    assert [hit["snippet"] for hit in home.hits(role="user")] == [f"[{kind}]"]


def test_newer_records_are_read_or_known(home):
    s = home.session()
    s.record(type="system", subtype="voice_call_talk", content="quokka")
    s.blocks({"type": "compaction", "content": "wombat"})
    s.user([{"type": "compaction", "content": "numbat"}])
    assert shown(home, "numbat") == [("assistant", "numbat")]
    s.blocks({"type": "fallback"})
    for kind in NEWER_BOOKKEEPING:
        s.record(type=kind)
    assert shown(home, "quokka") + shown(home, "wombat") == [
        ("user", "quokka"),
        ("assistant", "wombat"),
    ]
    assert skipped(home) == set()


def test_a_saved_output_is_read_whole_and_only_from_its_own_folder(home):
    s = home.session()
    saved = home.write(
        s.path.with_suffix("") / "tool-results/b1.txt", "a line\n" * 9000 + "the last quokka"
    )
    elsewhere = home.write("tool-results/b2.txt", "a wombat")
    notice = "Output too large (60KB). Full output saved to: {}\n\nPreview"
    preview = f"<persisted-output>\n{notice}\n</persisted-output>"
    ref = s.run("make", preview.format(saved))
    s.run("make", preview.format(elsewhere))
    assert home.refs("quokka") == [ref] and home.refs("wombat") == []


def test_a_command_in_the_background_gets_its_later_output(home):
    s = home.session()
    s.run("make zoo", "Command running in background with ID: b7")
    s.call("BashOutput", bash_id="b7")
    ref = s.result("FAILED tests/test_zoo.py::test_quokka - AssertionError")
    assert home.refs("test_quokka", kind="error") == [ref]


@pytest.mark.parametrize(
    ("tool", "argument", "start"), [("Read", "file_path", ""), ("Bash", "command", "tail -9 ")]
)
def test_a_background_commands_file_is_its_output(home, tool, argument, start):
    s = home.session()
    s.run("make zoo", "Command running in background with ID: b3. See /tmp/tasks/b3.output")
    s.call(tool, **{argument: f"{start}/tmp/tasks/b3.output"})
    ref = s.result("quokka\nmake: *** [zoo] Error 2")
    assert home.refs("quokka", kind="error") == [ref] and called(home, "quokka") == "Bash make zoo"


def test_records_that_are_written_again_count_once(home):
    s = home.session()
    s.user("the first quokka")
    s.claude("An old reply.")
    early = s.path.read_bytes()
    s.user("the second")
    s.claude("The true ending.")
    home.ask()
    s.raw(early)
    for _ in home.rebuilt_too():
        assert home.reply(ref=f"{s.handle}:1-9").count("An old reply.") == 1
        assert "An old reply." not in home.reply()


@pytest.mark.parametrize("replayed", [1, 2, 3, 4])
def test_records_that_are_written_again_reopen_no_turn(home, replayed):
    s = home.session()
    s.user("Mend the build")
    s.run("make", "built")
    s.user("[Request interrupted by user]")
    early = s.path.read_bytes().splitlines(keepends=True)
    s.user("Feed the quokka")
    s.claude("It is fed.")
    for line in early[:replayed]:
        s.raw(line)
        home.ask()
    for _ in home.rebuilt_too():
        assert [each["standing"]["state"] for each in home.ask()["sessions"]] == ["answered"]
    s.call("Bash", command="make")
    s.user("[Request interrupted by user]")
    assert [each["standing"]["state"] for each in home.ask()["sessions"]] == ["interrupted"]


def test_a_continued_session_is_one_and_resumes_where_it_went_on(home, cli):
    old = home.session()
    old.user("the quokka plan")
    new = old.fork()
    old.raw(json.dumps({"type": "continued-in", "continuedInSessionId": new.id}).encode() + b"\n")
    new.user("go on")
    assert len(home.ask()["sessions"]) == 1
    assert new.id in cli("resume", old.handle, "--print")


def test_subagents_with_one_id_have_two_refs(home):
    for project in ("app", "site"):
        parent = home.session(project)
        parent.user("look around")
        path = parent.path.with_suffix("") / "subagents/agent-a1b2c3d.jsonl"
        Session(path, parent.id, parent.cwd, parent.clock).claude(f"quokka of the {project}")
    hits = home.hits("quokka")
    assert len({hit["ref"] for hit in hits}) == 2
    assert all(hit["snippet"] in home.reply(ref=hit["ref"]) for hit in hits)


def test_a_result_belongs_to_the_latest_call_with_its_id(home):
    s = home.session()
    for command, output in (("feed quokka", "first"), ("feed wombat", "second")):
        s.call("Bash", "Bash:0", command=command)
        s.result(f"{output} portion")
    assert (called(home, "first"), called(home, "second")) == (
        "Bash feed quokka",
        "Bash feed wombat",
    )


def test_a_repeated_uuid_hides_no_text_that_only_ends_differently(home):
    s, same = home.session(), new_id()
    written = [s.user("pad " * 200 + word, uuid=same) for word in ("quokka", "wombat")]
    assert home.refs("quokka") + home.refs("wombat") == written


def test_a_secret_changes_nothing_around_it_unless_a_colour_code_hides_it(home):
    s, secret = home.session(), "ghp_" + "Zq7Kd2Lm9Xw4Tb6Rn8Vc3Hs5Jf1Gp0Ya2Ue4"
    ref = s.user(f"ｶﾅ e\u0301 {secret}")
    s.run("make", f"\x1b[31m{secret[:9]}\x1b[0m{secret[9:20]}a{secret[21:]}")
    assert "ｶﾅ e\u0301 [REDACTED]" in home.reply(ref=ref) and not home.holds(secret[21:])
