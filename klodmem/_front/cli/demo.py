"""`klodmem demo`: a real search over a small invented history, in a temporary folder."""

import json
import os
import tempfile
from argparse import Namespace
from datetime import UTC, datetime, timedelta
from typing import Any

from klodmem._config import Places
from klodmem._disk.files import write_whole
from klodmem._disk.projects import slug_of
from klodmem._front.cli.command import Command
from klodmem._front.cli.context import open_engine
from klodmem._front.cli.finding import print_results
from klodmem._front.cli.terminal import Terminal
from klodmem._model import Caller
from klodmem._search.request import parse_request

_QUERY = "why were uplaods timing out"

# session id, project, day, title, and its steps
_SESSIONS = (
    (
        "7c1e42b9-0d5a-4f6e-9b3c-2a8d41f07e55",
        "photo-api",
        "2026-03-03",
        "Fix large file uploads",
        (
            ("user", "Big photo uploads are timing out in production, but never locally."),
            ("run", "curl -F photo=@big.tiff https://photos.example/v1/photos"),
            ("error", "504 Gateway Time-out: upstream timed out (110) while reading response header"),
            (
                "claude",
                "Uploads time out because nginx buffers the whole body first. I set proxy_request_buffering off.",
            ),
            ("edit", "deploy/nginx.conf"),
            ("claude", "A 400 MB file now goes through in 21 seconds."),
        ),
    ),
    (
        "d40b96aa-61c7-4c0b-8e2f-93b7c5e1a204",
        "billing",
        "2026-04-14",
        "Flaky invoice tests in CI",
        (
            ("user", "test_invoice_totals fails about one run in five on CI."),
            ("run", "pytest tests/test_invoices.py -x"),
            ("error", "psycopg.OperationalError: connection refused, port 5432"),
            (
                "claude",
                "The tests start before Postgres is ready. I added a pg_isready health check to the service.",
            ),
            ("edit", "compose.yaml"),
            ("user", "Good. And why is getInvoiceById so slow?"),
            ("claude", "It loads each line item with its own query. One join makes it 40 times faster."),
        ),
    ),
)
_NOTE = """\
---
name: nginx-buffering
description: Keep request buffering off in nginx
metadata:
  type: project
---

With buffering on, uploads over 100 MB time out after 60 seconds.
"""


def _record(step: str, text: str, call: str, folder: str) -> tuple[str, Any]:
    if step in ("user", "claude"):
        return "user" if step == "user" else "assistant", text
    if step == "error":
        return "user", [{"type": "tool_result", "tool_use_id": call, "content": text, "is_error": True}]
    tool, arguments = ("Bash", {"command": text}) if step == "run" else ("Edit", {"file_path": f"{folder}/{text}"})
    return "assistant", [{"type": "tool_use", "id": call, "name": tool, "input": arguments}]


def _write_history(projects: str) -> None:
    for session, project, date, title, steps in _SESSIONS:
        folder, start = f"/demo/{project}", datetime.fromisoformat(date).replace(hour=12, tzinfo=UTC)
        records = []
        for number, (step, text) in enumerate(steps):
            kind, content = _record(step, text, f"call-{number - (step == 'error')}", folder)
            when = (start + timedelta(minutes=number)).isoformat()
            envelope = {"uuid": f"{session}-{number}", "timestamp": when, "cwd": folder, "gitBranch": "main"}
            records.append({"type": kind, "message": {"content": content}, **envelope})
        records.append({"type": "ai-title", "aiTitle": title})
        lines = "".join(json.dumps(record) + "\n" for record in records)
        write_whole(os.path.join(projects, slug_of(folder), f"{session}.jsonl"), lines.encode())
    note = os.path.join(projects, slug_of("/demo/photo-api"), "memory", "nginx-buffering.md")
    write_whole(note, _NOTE.encode())
    os.utime(note, (datetime(2026, 3, 3, 12, tzinfo=UTC).timestamp(),) * 2)


def demo(options: Namespace) -> int:
    request = parse_request({"query": " ".join(options.query) or _QUERY, "limit": 4}, "memory")
    terminal = Terminal()
    with tempfile.TemporaryDirectory(prefix="klodmem-demo-") as folder:
        places = Places({"CLAUDE_CONFIG_DIR": folder})
        _write_history(os.path.join(folder, "projects"))
        results = open_engine(places).search(["memory", "history"], request, Caller())
    status = print_results(terminal, results._replace(more=False), as_json=options.json, hint=False)
    if not options.json:
        terminal.print()
        terminal.say('That history is invented. Search your own with: klodmem search "your question"')
    return status


COMMANDS = (Command("demo", demo, "search a small invented history", '"conection refused"', "QUERY*"),)
