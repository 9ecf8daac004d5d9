"""Replay a history's failed commands in order of time, each against only what came before it.

    python -m tests.benchmarks.recall CLAUDE_FOLDER

Prints each recall under its failure, to be read and judged, and then how often the hook spoke.
Next it looks each failure up as `klodmem fix` would, in the whole history.
Last, it times the hook on a command that went well, as a ratio to the start of a bare Python.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from klodmem._answers.engine import Engine
from klodmem._answers.recall import look_up, recall
from klodmem._answers.view import View
from klodmem._config import Places
from klodmem._front.render.recall import recall_reply
from klodmem._index.indexer import SyncOptions
from klodmem._model import COMMANDS, Form
from klodmem._search.scope import AskingTurn
from klodmem._text.logs import read_log

TIMED_RUNS = 100
PASSING_TESTS = "ok  \texample.com/shop/cart\t0.01s\n" * 30
AS_INSTALLED = "from klodmem._front.cli import main; main()"  # what the `klodmem` script runs


def failed_commands(snapshot):
    """Return each failed command's output with its call, in order of time."""
    by_key = {}  # a fork repeats the records of its original
    for transcript in snapshot.transcripts.all():
        for failure in snapshot.messages(transcript, forms=[Form.ERROR]):
            by_key[failure.key] = failure
    pairs = []
    for failure in sorted(by_key.values(), key=lambda failure: failure.time):
        call = snapshot.partner(failure)
        if call and call.form in COMMANDS:
            pairs.append((failure, call))
    return pairs


def new_recalls(view, failure, already_told):
    """Return the recalls that the failure's session has not heard, and note them as told."""
    session = view.asking.session
    new = []
    for found in recall(view, failure.text, until=failure.time):
        marks = {(session, found.cause), (session, found.answer_key)}
        if already_told.isdisjoint(marks):
            new.append(found)
        already_told.update(marks)
    return new


def replay(snapshot):
    """Print what the hook would have said on each failed command."""
    failures = failed_commands(snapshot)
    already_told = set()
    spoken = 0
    for failure, call in failures:
        session = snapshot.transcripts[failure.owner].session
        view = View(snapshot, "", AskingTurn(session, {}))
        recalls = new_recalls(view, failure, already_told)
        if recalls:
            spoken += 1
            print(f"{view.ref(failure.id, failure.line)} {call.text[:100]!r}")
            print(f"  cause: {recalls[0].cause}")
            print(f"  {recall_reply(view, recalls[0]).to_model}\n")
    print(f"The hook spoke on {spoken} of {len(failures)} failed commands.")


def look_up_in_logs(snapshot):
    """Put each failed output among passing tests, and count what `klodmem fix` makes of it."""
    view = View(snapshot, "", AskingTurn("", {}))
    counts = Counter()
    for failure, _ in failed_commands(snapshot):
        log = read_log([PASSING_TESTS, failure.text + "\n", PASSING_TESTS])
        known = look_up(view, log.errors, log.others)
        if not known:
            counts["not recognised"] += 1
        elif known[0].has_answer:
            counts["with a fix"] += 1
        else:
            counts["recognised, with no fix on record"] += 1
    print(f"Among 60 passing tests: {dict(counts)}")


def time_a_success(environment):
    """Print the hook's time after a command that went well, against that of a bare Python."""
    event = {
        "hook_event_name": "PostToolUse",
        "session_id": "s",
        "tool_input": {"command": "go test ./..."},
        "tool_response": {"stdout": "ok  \texample.com/shop/cart\t0.01s\n" * 60, "stderr": ""},
    }

    def seconds(*arguments):
        command = [sys.executable, "-c", *arguments]
        start = time.perf_counter()
        subprocess.run(command, input=json.dumps(event).encode(), env=environment, check=True)
        return time.perf_counter() - start

    ratio = median(seconds(AS_INSTALLED, "hook") / seconds("pass") for _ in range(TIMED_RUNS))
    print(f"After a command that went well, it takes {ratio:.1f} times the start of a bare Python.")


def main(claude_folder):
    """Index a folder in a scratch home, and run the measurements."""
    with tempfile.TemporaryDirectory() as scratch:
        variables = {
            "CLAUDE_CONFIG_DIR": str(Path(claude_folder).resolve()),
            "KLODMEM_HOME": scratch,
            "HOME": scratch,
        }
        index = Engine(Places(variables), SyncOptions(wait=10)).index
        index.sync()
        index.read(replay)
        index.read(look_up_in_logs)
        time_a_success({**os.environ, **variables, "PYTHONDONTWRITEBYTECODE": ""})


if __name__ == "__main__":
    main(sys.argv[1])
