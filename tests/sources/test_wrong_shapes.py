"""No JSON value in any field of any record makes a reader raise anything but `BadRecordError`.

The readers are called directly, so that nothing above them can swallow an exception.
"""

import copy
import json
from contextlib import suppress

import pytest

from klodmem._agents import AGENTS
from klodmem._agents.fields import parse_record
from klodmem._agents.opencode.log import write_log
from klodmem._agents.reader import UnreadableSourceError, milliseconds
from klodmem._errors import BadRecordError
from klodmem._model import Source, SourceFile
from tests.sources.agents import (
    Claude,
    Codex,
    Copilot,
    Gemini,
    OldCodex,
    OpenCode,
    Pi,
    converse,
    start,
    text_blocks,
)

TEXT_FIELDS = "name session cwd slug branch title remote parent subagent successor".split()
MISSING = object()
WRONG_VALUES = [MISSING, None, -1, 10**30, 1e999, "", "\0\ud83d/", [], [1, None], [{}], {"a": [1]}]


def claude_records(s):
    s.record(type="summary", summary="Old", leafUuid="leaf")
    s.user([{"type": "image"}], uuid="leaf", parentUuid="root", origin={"kind": "human"})
    s.record(type="queue-operation", operation="enqueue", content="more")
    s.record(type="queue-operation", operation="dequeue")
    s.record(type="attachment", attachment={"type": "queued_command", "prompt": "more"})
    s.record(type="system", subtype="away_summary", content="A recap")
    s.record(type="pr-link", prUrl="https://example.com/pull/1", prNumber=1)
    s.record(type="relocated", relocatedCwd="/code/zoo")
    s.record(type="continued-in", continuedInSessionId="next")
    s.record(type="call-started", name="Bash")
    s.blocks({"type": "advisor_tool_result", "content": {"text": "advice"}})
    s.call("BashOutput", bash_id="b1")
    s.result(text_blocks("<status>running</status>"))


def codex_records(s):
    subagent = {"subagent": {"thread_spawn": {"parent_thread_id": "top"}}}
    s.write(type="session_meta", payload={"id": "own", "source": subagent, "session_id": "top"})
    s.write(type="compacted", ordinal=7, payload={"message": "A summary"})
    s.write(
        type="realtime_item", payload={"type": "transcript_segment", "role": "user", "text": "a"}
    )
    s.response("reasoning", summary=[{"text": "Thinking"}])
    s.response("agent_message", content=text_blocks("A report"))
    s.response("local_shell_call", action={"command": ["ls", "-l"]})
    s.event("thread_rolled_back", num_turns=1)
    answer = {"Ok": {"content": text_blocks("Made"), "structuredContent": {"url": "u"}}}
    request = {"server": "apps", "tool": "make", "arguments": {"title": "A"}}
    s.event("mcp_tool_call_end", invocation=request, result=answer, error={"message": ""})
    s.call("request_user_input")
    s.result(json.dumps({"answers": {"q": {"answers": ["yes"]}}}))
    s.call("write_stdin", session_id=7)
    s.output("", "running with session ID 7")


def script_records(s):
    s.script('tools.exec_command({cmd: "make"})')
    s.printed(json.dumps({"output": "", "session_id": 7}), "running with cell ID 3")
    s.call("wait", cell_id="3")
    s.ran("make", "built", 0, process_id="7")
    s.printed(json.dumps({"output": "built", "exit_code": 0}))


def copilot_records(s):
    s.event("session.start", context={"repository": "zoo/app", "repositoryHost": "example.com"})
    s.event("session.journal_link", previousFile="events.1.jsonl")
    s.event("session.compaction_complete", summaryContent="A summary")
    s.event("tool.user_requested", arguments={"command": "ls"})
    s.call("apply_patch", input="*** Add File: a.py")
    s.event("tool.execution_complete", success=False, error={"code": "failure", "message": "No"})
    s.call("read_bash", shellId="4")
    s.event("tool.execution_complete", result={"content": "No"}, shellExecution={"exitCode": 1})


def gemini_records(s):
    s.message("gemini", [{"text": "A"}], thoughts=[{"subject": "A", "description": "B"}])
    s.user("sent", displayContent=[{"text": "typed"}])
    s.line({"$rewindTo": s.last["id"]})
    summary = {"id": "a", "type": "user", "content": "<state_snapshot>A</state_snapshot>"}
    s.line({"$set": {"messages": [summary]}})
    s.call("ask_user")
    s.result(json.dumps({"answers": {"0": "yes"}}))


def pi_records(s):
    s.message("bashExecution", None, command="ls", output="a", exitCode=1)
    nested = [{"name": "bash", "status": "error", "arguments": {"command": "ls"}, "error": "No"}]
    s.call("codemode", code="tools.bash()")
    s.message(
        "toolResult", json.dumps({"output": "", "exit_code": 1}), nestedCalls={"calls": nested}
    )
    fork_point = s.leaf
    s.say("A branch")
    s.leaf = fork_point
    s.entry("branch_summary", summary="A summary")


def variants(value):
    """Yield copies of a JSON value with one thing in it, at any depth, replaced or removed."""
    if isinstance(value, str) and value.startswith("{"):
        # Some fields hold JSON as text.
        yield from map(json.dumps, variants(parse_record(value)))
    if not isinstance(value, dict | list):
        return
    for place in list(value) if isinstance(value, dict) else range(len(value)):
        for replacement in [*WRONG_VALUES, *variants(value[place])]:
            changed = value.copy()
            if replacement is MISSING:
                del changed[place]
            else:
                changed[place] = replacement
            yield changed


def read_record(reader, record):
    """Read one record as `_intake` would, and check the types of what comes out."""
    reader.line += 1
    milliseconds(record.get("timestamp"))
    with suppress(BadRecordError):
        for event in reader.read(record):
            fields = event.text, event.call_id, event.tool, event.file, event.command, event.process
            assert all(isinstance(field, str) for field in fields)
            if event.tool:
                reader.remember("calls", event.call_id, [event.tool])
    with suppress(BadRecordError):
        assert isinstance(reader.identify(record), str)
    assert all(isinstance(getattr(reader.transcript, name), str) for name in TEXT_FIELDS)


def read_every_variant(agent, found, lines):
    """Read each variant of each record after the records before it, and before the next two."""
    records = [json.loads(line) for line in lines]
    reader = AGENTS[agent].reader(found, None, {})
    count = 0
    for number, record in enumerate(records):
        for variant in variants(record):
            trial = AGENTS[agent].reader(found, reader.transcript, copy.deepcopy(reader.state))
            trial.line, trial.offset = reader.line, reader.offset
            for each in (variant, *records[number + 1 : number + 3]):
                read_record(trial, each)
            count += 1
        read_record(reader, record)
        reader.offset += len(lines[number])
    return count


@pytest.mark.parametrize(
    ("dialect", "write_more"),
    [
        (Claude, claude_records),
        (OldCodex, codex_records),
        (Codex, script_records),
        (Copilot, copilot_records),
        (Gemini, gemini_records),
        (Pi, pi_records),
    ],
)
def test_records_in_files(home, dialect, write_more):
    s = start(home, dialect)
    converse(s)
    write_more(s)
    found = SourceFile(str(s.path), Source.TRANSCRIPT, s.agent)
    assert read_every_variant(s.agent, found, s.path.read_bytes().splitlines(True)) > 1000


def test_logged_prompts(home):
    s = home.session()
    pastes = {"1": {"content": "a"}, "2": {"contentHash": "b"}}
    home.log_prompt(s, "[Pasted text #1] [Pasted text #2]", pastedContents=pastes)
    log = home.claude / "history.jsonl"
    found = SourceFile(str(log), Source.PROMPT_LOG, "claude")
    assert read_every_variant("claude", found, [log.read_bytes()]) > 50


def read_source(agent, path, version):
    """Read a source that its reader first converts to lines."""
    found = SourceFile(str(path), Source.TRANSCRIPT, agent, size=version)
    reader = AGENTS[agent].reader(found, None, {})
    with suppress(UnreadableSourceError), reader.open(found) as file:
        for line in file:
            read_record(reader, json.loads(line))


def test_geminis_whole_files(home):
    s = start(home, Gemini)
    s.run("make", "built")
    header, *messages = map(json.loads, s.path.read_text().splitlines())
    for variant in variants(header | {"messages": messages[1:3]}):
        path = home.write(s.path.with_suffix(".json"), json.dumps(variant))
        read_source("gemini", path, 0)
    for variant in variants(messages[1]):
        home.write(s.path, f"{json.dumps(messages[0])}\n{json.dumps(variant)}\n")
        read_source("gemini", s.path, 0)


@pytest.mark.slow
def test_opencodes_rows(home):
    s = start(home, OpenCode)
    converse(s)
    s.execute("UPDATE session SET revert = ?", json.dumps({"messageID": s.last_message}))
    path = s.path / s.id
    version = 0
    for table in ("session", "message", "part"):
        columns = [row[1] for row in s.execute(f"PRAGMA table_info({table})")]
        for rowid, *values in s.execute(f"SELECT rowid, * FROM {table}"):
            for column, value in list(zip(columns, values, strict=True))[1:]:
                update = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
                for wrong in (None, -1, 1e999, "", b"\xff", *variants(value), value):
                    s.execute(update, wrong, rowid)
                    version += 1
                    read_source("opencode", path, version)
    assert version > 500 and b"a quokka" in write_log(str(path))


@pytest.mark.parametrize("depth", [400, 900, 960, 990])
def test_arguments_that_are_nested_deeply(home, depth):
    nested = parse_record('{"a": ' + "[" * depth + "]" * depth + "}")
    item = {"type": "web_search_call", "id": nested, "action": nested}
    block = {"type": "tool_use", "input": {"new_string": nested, "b": nested}}
    for agent, record in (
        ("codex", {"type": "response_item", "payload": item}),
        ("claude", {"type": "assistant", "message": {"content": [block]}}),
    ):
        read_record(
            AGENTS[agent].reader(SourceFile("a.jsonl", Source.TRANSCRIPT), None, {}), record
        )
