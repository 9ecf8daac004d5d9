"""`klodmem demo`: a search in an invented history, which is written to a temporary folder."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from klodmem._answers.engine import Engine
from klodmem._config import Places
from klodmem._disk.files import write_whole
from klodmem._disk.projects import slug_of
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import open_engine
from klodmem._front.cli.demo_history import FOLDER_PREFIX, NOTE, NOTE_NAME, QUERY, SESSIONS
from klodmem._front.cli.finding import print_results
from klodmem._front.cli.terminal import Terminal
from klodmem._model import Caller
from klodmem._search.request import BOTH, parse_request

_HITS = 4
_NOTE_WRITTEN = datetime(2026, 3, 3, 12, tzinfo=UTC)


def demo(options: Options) -> int:
    """Run `klodmem demo`."""
    query = " ".join(options.query) or QUERY
    request = parse_request({"query": query, "limit": _HITS}, *BOTH)
    terminal = Terminal()
    with demo_engine() as engine:
        results = engine.search(BOTH, request, Caller())._replace(more=False)
        status = print_results(terminal, engine, results, as_json=options.json, may_cut=False)
    if not options.json:
        terminal.print()
        terminal.say(
            'That history is invented. Search your own with: klodmem search "your question"'
        )
    return status


@contextmanager
def demo_engine() -> Iterator[Engine]:
    """Yield an engine on the invented history. It keeps all that it writes beside that."""
    with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX, ignore_cleanup_errors=True) as folder:
        projects = os.path.join(folder, "projects")
        for session in SESSIONS:
            _write_session(projects, session)
        note = os.path.join(projects, slug_of("/demo/photo-api"), "memory", NOTE_NAME)
        write_whole(note, NOTE.encode())
        os.utime(note, (_NOTE_WRITTEN.timestamp(), _NOTE_WRITTEN.timestamp()))
        variables = {"CLAUDE_CONFIG_DIR": folder, "KLODMEM_HOME": os.path.join(folder, "klodmem")}
        yield open_engine(Places(variables))


def _write_session(projects: str, script: str) -> None:
    """Write one paragraph of the history as a transcript of Claude Code."""
    heading, *steps = script.split("\n")
    session, project, date, title = heading.split(" ", 3)
    folder = f"/demo/{project}"
    start = datetime.fromisoformat(date).replace(hour=12, tzinfo=UTC)

    records = []
    for number, step in enumerate(steps):
        speaker, content = _message(step, number, folder)
        record = {
            "type": speaker,
            "message": {"content": content},
            "uuid": f"{session}-{number}",
            "timestamp": (start + timedelta(minutes=number)).isoformat(),
            "cwd": folder,
            "gitBranch": "main",
        }
        records.append(record)
    records.append({"type": "ai-title", "aiTitle": title})

    lines = "".join(json.dumps(record) + "\n" for record in records)
    write_whole(os.path.join(projects, slug_of(folder), f"{session}.jsonl"), lines.encode())


def _message(step: str, number: int, folder: str) -> tuple[str, Any]:
    """Return the type and the content of the record for one step of a session."""
    action, text = step.split(" ", 1)
    call = {"type": "tool_use", "id": f"call-{number}"}
    if action == "user":
        return "user", text
    if action == "run":
        return "assistant", [{**call, "name": "Bash", "input": {"command": text}}]
    if action == "edit":
        file, old, new = text.split(" | ")
        change = {"file_path": f"{folder}/{file}", "old_string": old, "new_string": new}
        return "assistant", [{**call, "name": "Edit", "input": change}]
    if action == "error":
        result = {
            "type": "tool_result",
            "tool_use_id": f"call-{number - 1}",
            "content": text,
            "is_error": True,
        }
        return "user", [result]
    return "assistant", text
