"""How long every command and every kind of tool call takes, on a history that is indexed."""

import json
import re
import statistics
import subprocess
import sys
import uuid

from klodmem._front.cli.table import COMMANDS
from tests.benchmarks.measuring import heading, report, run, timed
from tests.client import KLODMEM

ROUNDS = 7
BARE_PYTHON = [sys.executable, "-c", "pass"]
# Each of these waits for a person or a client, and is timed where that is played.
TIMED_ELSEWHERE = {"browse", "serve"}


class Samples:
    """Things that the history really has, to ask for."""

    def __init__(self, env, questions):
        self._env = env
        self.queries = [question.query for question in questions[:ROUNDS]]
        sessions = self._json("sessions", "-n", "100")["sessions"]
        self.sessions = [session["ref"] for session in sessions][:ROUNDS]
        self.projects = [session["project"] for session in sessions][:ROUNDS]
        hits = [self._json("search", "--history", "--", query)["hits"][0] for query in self.queries]
        self.refs = [hit["ref"] for hit in hits]
        errors = self._json("search", "--kind", "error", "-n", str(ROUNDS))["hits"]
        self.errors = [hit["snippet"] for hit in errors]

    def _json(self, command, *arguments):
        words = [*KLODMEM, command, "--json", *arguments]
        return json.loads(subprocess.run(words, env=self._env, capture_output=True).stdout)


def hook_event(error):
    event = {
        "hook_event_name": "PostToolUseFailure",
        "session_id": str(uuid.uuid4()),
        "tool_name": "Bash",
        "tool_input": {"command": "make"},
        "error": error,
    }
    return json.dumps(event).encode()


def command_lines(samples, questions_file):
    """Return each command, with its last operand in each round. Those that write go last."""
    same = [None] * ROUNDS
    return {
        "--version": same,
        "--help": same,
        "search --": samples.queries,
        "search --memory --": samples.queries,
        "search --order newest --": samples.queries,
        "fix --": samples.errors,
        "hook": samples.errors,
        "show": samples.refs,
        "show --raw": samples.refs,
        "export": samples.sessions,
        "resume --print": samples.sessions,
        "sessions": same,
        "sessions -n 100": same,
        "sessions --": samples.queries,
        "sessions --markdown --since 2000-01-01": same,
        "projects": same,
        "memory": same,
        "memory check": same,
        "secrets": same,
        "status": same,
        "doctor": same,
        "agents": same,
        "config": same,
        "guard": same,
        "demo": same,
        "index": same,
        "archive check": same[:3],
        "archive restore --list": same,
        "eval": [questions_file],
        "save": [f"note number {number}" for number in range(ROUNDS)],
        "forget --yes": samples.refs[:3],
        "forget --yes --matching": ["no such phrase"],
        "ignore --yes": samples.projects[:1],
    }


def time_commands(env, samples, scratch):
    """Time each command in turn with a Python that does nothing."""
    questions_file = scratch / "one-question.jsonl"
    questions_file.write_text(json.dumps({"query": samples.queries[0], "gold": []}))
    subprocess.run(["git", "init", "-q", scratch], check=True)  # for `guard`
    lines = command_lines(samples, str(questions_file))
    untimed = {command.name for command in COMMANDS} - {line.split()[0] for line in lines}
    assert untimed == TIMED_ELSEWHERE, untimed

    heading("Command; the start of a bare Python")
    for line, operands in lines.items():
        ours = []
        bare = []
        for operand in operands:
            words, stdin = [*KLODMEM, *line.split()], b""
            if line == "hook":
                stdin = hook_event(operand)
            elif operand:
                words.append(operand)
            ours.append(run(words, env, stdin, cwd=scratch))
            bare += [run(BARE_PYTHON, env) for _ in range(3)]
        if ours:
            medians = 1000 * statistics.median(ours), 1000 * statistics.median(bare)
            report(f"`{re.sub(' --$', ' TEXT', line)}`", *medians, "ms")


def tool_calls(samples):
    """Return each kind of call to time: its tool, and its arguments in each round."""

    def with_queries(**arguments):
        return [{"query": query, **arguments} for query in samples.queries]

    def only(**arguments):
        return [arguments] * ROUNDS

    in_projects = zip(samples.queries, samples.projects, strict=False)
    history = {
        "A query": with_queries(),
        "With `project`": [{"query": query, "project": name} for query, name in in_projects],
        "With `since`": with_queries(since="2026-02-01"),
        "With `role`": with_queries(role="user"),
        "With `order`": with_queries(order="newest"),
        "With `group=session`": with_queries(group="session"),
        "With `limit=50`": with_queries(limit=50),
        "With `exact`": [{"query": error[:40], "exact": True} for error in samples.errors],
        "With `kind=error`": [{"query": error, "kind": "error"} for error in samples.errors],
        "One that finds nothing": only(query="zqxjkvw"),
        "A file's changes": only(file="README.md"),
        "Corrections": only(kind="correction"),
        "The latest sessions": only(),
        "The sessions of a year": only(since="2026-01-01"),
        "A message by `ref`": [{"ref": ref} for ref in samples.refs],
        "A session's outline": [{"ref": session} for session in samples.sessions],
    }
    memory = {"A query of memory": with_queries(), "All notes": only(), "`check`": only(check=True)}
    calls = {name: ("search_history", rounds) for name, rounds in history.items()}
    return calls | {name: ("search_memory", rounds) for name, rounds in memory.items()}


def time_tool_calls(window, samples, plain_seconds):
    """Time each kind of call through MCP."""
    heading("Tool call; the median query of plain FTS5")
    for name, (tool, rounds) in tool_calls(samples).items():
        if rounds:
            assert not window.call(tool, rounds[0]).get("isError"), name
            seconds = statistics.median(timed(window.call, tool, each) for each in rounds)
            report(name, 1000 * seconds, 1000 * plain_seconds, "ms")
