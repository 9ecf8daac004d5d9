"""Replay a history's failed commands in order of time, each against only what came before it.

    python -m tests.benchmarks.recall CLAUDE_FOLDER

Prints each recall under its failure, to be read and judged, and then how often the hook spoke.
Last, it times the hook on a command that went well, as a ratio to the start of a bare Python.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from klodmem._answers.engine import Engine
from klodmem._answers.recall import recall
from klodmem._answers.view import View
from klodmem._config import Places
from klodmem._front.render.recall import tell
from klodmem._index.write.indexer import SyncOptions
from klodmem._model import COMMANDS, Form
from klodmem._search.changes import whole_text
from klodmem._search.scope import AskingTurn
from klodmem._text.shell import command_of


def failed_commands(snapshot):
    rows = (
        row
        for t in snapshot.transcripts.all()
        for row in snapshot.rows_from(t, 0, [Form.ERROR])
        if not row.part
    )
    distinct = {row.key: row for row in rows}  # a fork repeats its original's
    pairs = (
        (row, snapshot.partner(row)) for row in sorted(distinct.values(), key=lambda row: row.time)
    )
    return [(row, call) for row, call in pairs if call and call.form in COMMANDS]


def replay(snapshot):
    failures, told, spoken = failed_commands(snapshot), set(), 0
    for failure, call in failures:
        session = snapshot.transcripts[failure.owner].session
        view, news = View(snapshot, "", AskingTurn(session, {})), []
        for found in recall(view, whole_text(snapshot, failure), until=failure.time):
            things = {
                (session, found.cause),
                (session, found.cure.failure.id if found.cure else found.note.id),
            }
            news += [found] if told.isdisjoint(things) else []
            told |= things
        if news:
            spoken += 1
            print(f"{view.ref(failure.id, failure.line)} $ {command_of(call)[:100]!r}")
            print(f"  cause: {news[0].cause}\n  {tell(view, news[0]).to_model}\n")
    print(f"The hook spoke on {spoken} of {len(failures)} failed commands.")


def time_a_success(environ):
    """The hook starts as the installed `klodmem` script does."""
    response = {"stdout": "ok  \texample.com/shop/cart\t0.01s\n" * 60, "stderr": ""}
    event = {"hook_event_name": "PostToolUse", "session_id": "s", "tool_response": response}
    given = json.dumps(event | {"tool_input": {"command": "go test ./..."}}).encode()

    def seconds(*arguments):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", *arguments], input=given, env=environ, check=True)
        return time.perf_counter() - start

    hook = "from klodmem._front.cli import main; main()"
    ratio = median(seconds(hook, "hook") / seconds("pass") for _ in range(100))
    print(f"After a command that went well, it takes {ratio:.1f} times the start of a bare Python.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        own = {
            "CLAUDE_CONFIG_DIR": str(Path(sys.argv[1]).resolve()),
            "KLODMEM_HOME": scratch,
            "HOME": scratch,
        }
        Engine(Places(own), SyncOptions(wait=10)).index.read(replay)
        time_a_success({**os.environ, **own, "PYTHONDONTWRITEBYTECODE": ""})
