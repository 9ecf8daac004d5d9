"""A small invented history, in a temporary folder, on which klodmem can be tried."""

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
from klodmem._disk.projects import base_name, slug_of
from klodmem._front.cli.context import open_engine

QUERY = "why were uplaods timing out"

# Each paragraph is a session: its id, project, day and title, and then a step on each line.
_HISTORY = """\
7c1e42b9-0d5a-4f6e-9b3c-2a8d41f07e55 photo-api 2026-03-03 Fix large file uploads
user Big photo uploads are timing out in production, but never locally.
run curl -F photo=@big.tiff https://photos.example/v1/photos
error 504 Gateway Time-out: upstream timed out (110) while reading response header
claude Uploads time out because nginx buffers the whole body first. I set proxy_request_buffering off.
edit deploy/nginx.conf | proxy_request_buffering on; | proxy_request_buffering off;
claude A 400 MB file now goes through in 21 seconds.

3fa85c17-92be-4d10-a6f4-5c0e7b19d832 photo-api 2026-03-19 Drop Redis from the thumbnail queue
user Do we still need Redis? It only holds the thumbnail jobs for new uploads.
claude No. Postgres can be the queue with SKIP LOCKED, and then a restart loses no jobs.
edit worker/queue.py | job = redis.blpop("thumbnails") | job = db.claim_next("thumbnails")
claude Redis is gone. Each of 500 test uploads got its thumbnail.

d40b96aa-61c7-4c0b-8e2f-93b7c5e1a204 billing 2026-04-14 Flaky invoice tests in CI
user test_invoice_totals fails about one run in five on CI.
run pytest tests/test_invoices.py -x
error psycopg.OperationalError: connection refused, port 5432
claude The tests start before Postgres is ready. I added a pg_isready health check to the service.
edit compose.yaml | condition: service_started | condition: service_healthy
user Good. And why is getInvoiceById so slow?
claude It loads each line item with its own query. One join makes it 40 times faster."""
_NOTE_NAME = "nginx-buffering.md"
_NOTE = """\
---
name: nginx-buffering
description: Keep request buffering off in nginx
metadata:
  type: project
---

With buffering on, uploads over 100 MB time out after 60 seconds.
"""
_FOLDER_PREFIX = "klodmem-demo-"


@contextmanager
def demo_engine() -> Iterator[Engine]:
    with tempfile.TemporaryDirectory(prefix=_FOLDER_PREFIX, ignore_cleanup_errors=True) as folder:
        projects = os.path.join(folder, "projects")
        for session in _HISTORY.split("\n\n"):
            _write_session(projects, *session.split("\n"))
        note = os.path.join(projects, slug_of("/demo/photo-api"), "memory", _NOTE_NAME)
        write_whole(note, _NOTE.encode())
        os.utime(note, (datetime(2026, 3, 3, 12, tzinfo=UTC).timestamp(),) * 2)
        yield open_engine(Places({"CLAUDE_CONFIG_DIR": folder}))


def demo_ref(ref: str) -> str:
    """A ref that an earlier demo printed, as the next one knows it. Empty for any other."""
    if _FOLDER_PREFIX in ref or ref.startswith(_NOTE_NAME):
        return base_name(ref)
    return ref if any(session[:8] == ref[:8] for session in _HISTORY.split("\n\n")) else ""


def _write_session(projects: str, heading: str, *steps: str) -> None:
    session, project, date, title = heading.split(" ", 3)
    folder, start = f"/demo/{project}", datetime.fromisoformat(date).replace(hour=12, tzinfo=UTC)
    records = []
    for number, step in enumerate(steps):
        kind, content = _content(step, number, folder)
        when = (start + timedelta(minutes=number)).isoformat()
        envelope = {
            "uuid": f"{session}-{number}",
            "timestamp": when,
            "cwd": folder,
            "gitBranch": "main",
        }
        records.append({"type": kind, "message": {"content": content}, **envelope})
    records.append({"type": "ai-title", "aiTitle": title})
    lines = "".join(json.dumps(record) + "\n" for record in records)
    write_whole(os.path.join(projects, slug_of(folder), f"{session}.jsonl"), lines.encode())


def _content(step: str, number: int, folder: str) -> tuple[str, Any]:
    action, text = step.split(" ", 1)
    call = {"type": "tool_use", "id": f"call-{number}"}
    if action == "run":
        return "assistant", [{**call, "name": "Bash", "input": {"command": text}}]
    if action == "edit":
        file, old, new = text.split(" | ")
        change = {"file_path": f"{folder}/{file}", "old_string": old, "new_string": new}
        return "assistant", [{**call, "name": "Edit", "input": change}]
    if action == "error":
        return "user", [
            {
                "type": "tool_result",
                "tool_use_id": f"call-{number - 1}",
                "content": text,
                "is_error": True,
            }
        ]
    return "user" if action == "user" else "assistant", text
