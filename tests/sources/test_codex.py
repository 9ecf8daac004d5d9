"""What is particular to Codex's records."""

import json
import sqlite3
from contextlib import closing

import pytest

from klodmem._text.keys import key, to_hex
from tests.sources.agents import Codex, OldCodex, called, described, skipped, start, timed_id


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
        "Command: /bin/zsh -lc 'a\nb'\nChunk ID: 1\nWall time: 1 seconds\n"
        "Process exited with code 2\nOutput:\nquokka",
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


def test_what_was_forgotten_stays_out_when_codex_converts_its_file(home, cli):
    s = start(home, OldCodex)
    ref = s.user("a quokka")
    s.say("a wombat")
    cli("forget", ref, "--yes")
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


def test_codex_may_archive_or_compress_a_file(home, cli):
    s = start(home, Codex)
    ref = s.user("a quokka")
    home.ask()
    moved = home.write(f".codex/archived_sessions/{s.path.name}", s.path.read_bytes())
    s.path.unlink()
    packed = home.write(f"{moved}.zst", b"\x28\xb5\x2f\xfd")
    assert [(hit["ref"], hit["count"]) for hit in home.hits("quokka")] == [(ref, 1)]
    moved.unlink()
    assert packed.name in cli("status")
    assert "could not be read" in home.reply("wombat")
    assert home.refs("quokka") == [ref]  # from the archive


def printed_json(**result):
    return json.dumps({"chunk_id": "1a", **result})


def wait_for(s, cell, printed):
    s.call("wait", cell_id=cell)
    return s.printed(printed)


@pytest.fixture
def app(home):
    """A thread of the desktop app, in which no item tells what a script's commands did."""
    return start(home, Codex, history_mode="legacy")


@pytest.mark.parametrize(
    "printed",
    [
        printed_json(exit_code=2, output="no\nquokka"),
        json.dumps({"exit_code": 2, "output": "no\nquokka"}, indent=2),
        json.dumps([{"exit_code": 0, "output": "no"}, {"exit_code": 2, "output": "quokka"}]),
    ],
)
def test_a_failure_that_a_script_prints_is_an_error(home, app, printed):
    app.script("text(await tools.exec_command({workdir: '/code', cmd: 'make zoo'}))")
    app.printed(printed)
    assert described(home, "quokka") == [("tool", "error", "Exit code 2 no quokka")]
    assert called(home, "quokka") == "exec_command make zoo"


def test_an_exit_code_is_followed_through_polls_and_waits(home, app):
    app.script('text(await tools.exec_command({cmd: "make zoo"}))')
    app.printed("", "running with cell ID 3")
    wait_for(app, "3", printed_json(session_id=41, output="compiling"))
    home.ask()
    app.script('text(await tools.write_stdin({session_id: 41, chars: ""}))')
    app.printed("", "running with cell ID 4")
    ref = wait_for(app, "4", printed_json(exit_code=2, output="no quokka"))
    for _ in home.rebuilt_too():
        assert home.refs(kind="error") == [ref]
        assert called(home, "quokka") == "exec_command make zoo"


def test_an_exit_code_in_a_scripts_own_words_counts_only_if_it_asked_for_it(home, app):
    app.script('const r = await tools.exec_command({cmd: "make"}); text(`exit=${r.exit_code}`)')
    failed = app.printed("no quokka\nexit=2")
    app.script('text((await tools.exec_command({cmd: "cat log"})).output)')
    app.printed("no wombat\nexit=2")
    assert home.refs(kind="error") == [failed]


def test_a_failure_that_an_item_reports_is_one_error(home):
    s = start(home, Codex)
    s.script('text(await tools.exec_command({cmd: "make"}))')
    s.printed("", "running with cell ID 3")
    s.call("wait", cell_id="3")
    ref = s.ran("make", "no quokka", 2)
    s.printed(printed_json(exit_code=2, output="no quokka"))
    assert home.refs(kind="error") == [ref]


def test_klodmems_reply_is_left_out_when_it_comes_through_wait(home, app):
    app.search("quokka")
    app.printed("", "running with cell ID 3")
    wait_for(app, "3", "1 hit for: quokka")
    assert home.refs("quokka") == []


def test_a_commit_among_a_scripts_commands_is_listed(home, app):
    app.user("Commit it")
    calls = ['tools.exec_command({cmd: "git add ."})', "tools.exec_command({cmd: `git commit`})"]
    app.script("; ".join(calls))
    app.printed("[main 1a2b3c4] Feed the quokka")
    assert "1a2b3c4" in home.reply(session=app.handle)


def test_pull_requests_of_the_connector_and_of_a_directive_are_listed(home, app):
    app.user("Open two")
    made = {"url": "https://example.com/zoo/app/pull/71", "body": "See /pull/5"}
    app.event(
        "mcp_tool_call_end",
        call_id="exec-1",
        invocation={"server": "codex_apps", "tool": "github.create_pull_request", "arguments": {}},
        result={"Ok": {"content": [{"text": "Action completed."}], "structuredContent": made}},
    )
    app.say('Done.\n\n::git-create-pr{cwd="/a" url="https://example.com/zoo/app/pull/72"}')
    listed = home.reply(session=app.handle)
    assert "#71" in listed and "#72" in listed and "::git" not in listed


@pytest.mark.parametrize(
    "ending",
    [
        '::git-stage{cwd="/walrus"}\n::git-push{cwd="/walrus" branch="main"}',
        "<oai-mem-citation>\n<citation_entries>walrus</citation_entries>\n</oai-mem-citation>",
        '::git-push{cwd="/walrus"}\n\n<oai-mem-citation>walrus</oai-mem-citation>\n',
    ],
)
def test_what_the_app_hides_of_a_reply_is_left_out(home, app, ending):
    app.say(f"The quokka is fed.\n\n{ending}")
    assert described(home, "quokka walrus") == [("assistant", "message", "The quokka is fed.")]


@pytest.mark.parametrize(
    "reply",
    [
        'Write this:\n```\n::git-push{cwd="/quokka"}\n```',
        '::code-comment{title="Leak" body="The quokka is never freed."}',
        "The tag <oai-mem-citation>quokka</oai-mem-citation> cites memory.",
    ],
)
def test_a_quoted_directive_and_a_review_comment_stay(home, app, reply):
    assert [app.say(reply)] == home.refs("quokka")


def test_a_long_paste_is_part_of_its_prompt_and_only_from_codexs_folder(home, app):
    paste = home.write(".codex/attachments/a1/pasted-text.txt", "the quokka's stack trace")
    elsewhere = home.write("attachments/b2/pasted-text.txt", "a wombat")
    files = f"# Files mentioned by the user:\n\n## One: {paste}\n\n## Two: {elsewhere}\n"
    ref = app.user(f"\n{files}\n## My request for Codex:\nwhy?")
    assert home.refs("quokka", role="user") == [ref]
    assert home.refs("wombat") == []


def test_speech_is_found_and_bookkeeping_is_known(home, app):
    for role, text in (("user", "feed the quokka"), ("assistant", "the quokka is fed")):
        segment = {"type": "transcript_segment", "role": role, "text": text}
        app.write(type="realtime_item", payload=segment)
    app.write(type="realtime_item", payload={"type": "realtime_session_started"})
    app.write(type="retained_context", payload={})
    app.response("configuration_update")
    app.response("compaction_trigger")
    assert [hit["role"] for hit in home.hits("quokka", order="oldest")] == ["user", "assistant"]
    assert skipped(home) == set()


def test_a_title_that_only_the_database_has_is_found(home, app):
    app.user("hello")
    with closing(sqlite3.connect(app.root / "state_5.sqlite")) as db, db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("CREATE TABLE threads (id, title, name)")
        db.execute("INSERT INTO threads VALUES (?, 'hello', 'Quokka rounds')", (app.id,))
    assert [hit["title"] for hit in home.hits("quokka")] == ["Quokka rounds"]
    assert [path.name for path in app.root.glob("state*")] == ["state_5.sqlite"]


def repeat_header(s):
    s.raw(s.path.read_bytes().splitlines(keepends=True)[0])


def prompt_after_a_repeated_header(s, text):
    s.begin(text)
    repeat_header(s)
    return s.event("user_message", message=text)


def test_equal_prompts_stay_apart_when_the_header_is_written_again(home, cli):
    s = start(home, OldCodex)
    first, second = (prompt_after_a_repeated_header(s, "feed the quokka") for _ in range(2))
    assert [hit["count"] for hit in home.hits("quokka")] == [2]
    cli("forget", first, "--yes")
    for _ in home.rebuilt_too():
        assert home.refs("quokka") == [second]


def test_what_an_earlier_release_forgot_after_a_repeated_header_stays_forgotten(home):
    s = start(home, OldCodex)
    prompt_after_a_repeated_header(s, "feed the quokka")
    kept = s.say("the quokka is fed")
    released_key = to_hex(key(f"{s.id} 1 True feed the quokka"))
    rule = {
        "id": "a1",
        "made": "2026-03-04",
        "what": "1 message",
        "keys": [released_key],
        "sessions": [],
    }
    home.write(home.data / "rules.json", json.dumps({"format": 3, "forget": [rule], "ignore": []}))
    assert home.refs("quokka") == [kept]


def test_a_reverted_thread_is_one_session_with_all_of_its_commits(home):
    s = start(home, Codex)
    s.user("a quokka")
    s.run("git commit -am Feed", "[main 1a2b3c4] Feed")
    header = s.path.read_bytes().splitlines(keepends=True)[0]
    s.path = home.write(s.path.with_stem(f"{s.path.stem}_{timed_id(s.clock)}"), header)
    s.user("another quokka")
    assert len(home.ask()["sessions"]) == 1
    assert len(home.ask("quokka", group="session")["sessions"]) == 1
    listed = home.reply()
    assert "another quokka" in listed and "1a2b3c4" in listed


def import_session(home, original):
    s = start(home, OldCodex)
    s.event("task_started", turn_id="external-import-turn-1")
    ref = s.event("user_message", message="feed the quokka")
    s.say("<EXTERNAL SESSION IMPORTED>")
    record = {"source_path": str(original.path), "imported_thread_id": s.id}
    home.write(".codex/external_agent_session_imports.json", json.dumps({"records": [record]}))
    return s, ref


def test_an_imported_session_is_one_with_its_original_and_is_forgotten_with_it(home, cli):
    original = home.session()
    ref = original.user("feed the quokka")
    original.claude("Fed.")
    s, _ = import_session(home, original)
    assert home.refs("quokka") == [ref] and len(home.ask()["sessions"]) == 1
    cli("forget", ref, "--yes")
    original.path.unlink()
    own = s.user("and the wombat")
    for _ in home.rebuilt_too():
        assert home.refs("quokka wombat") == [own]


def test_an_import_is_read_if_it_is_the_only_copy(home):
    original = home.session()
    original.path.unlink()
    _, ref = import_session(home, original)
    assert home.refs("quokka imported") == [ref]


def test_a_compressed_thread_is_read_where_python_can(home):
    zstd = pytest.importorskip("compression.zstd", reason="needs Python 3.14")
    s = start(home, Codex, history_mode="legacy")
    s.script('tools.exec_command({cmd: "make"})')
    ref = s.printed("a quokka")
    home.write(f"{s.path}.zst", zstd.compress(s.path.read_bytes()))
    s.delete()
    assert home.refs("quokka") == [ref]
    assert called(home, "quokka") == "exec_command make"
