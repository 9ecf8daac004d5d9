"""An invented Claude Code folder, and ways to ask klodmem about it."""

import gzip
import itertools
import json
import os
import re
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from klodmem._answers.engine import Engine
from klodmem._config import Places
from klodmem._front.render.data import results_data
from klodmem._front.render.lists import render_results
from klodmem._front.render.pages import render_page
from klodmem._front.render.style import Style
from klodmem._index.indexer import SyncOptions
from klodmem._index.schema import from_body
from klodmem._model import Caller
from klodmem._search.request import parse_request
from tests import kill
from tests.client import KLODMEM
from tests.commands import Commands

START = datetime(2026, 3, 3, 12, tzinfo=UTC)
# Places at which to kill klodmem while it writes to the archive.
ARCHIVE_STEPS = [
    "_disk.files:_retry_while_in_use",  # which renames a finished file, or removes one
    "_keep.archive.session_folder:write_whole",
    "_keep.archive.session_folder:remove",
]
_numbers = itertools.count(1)


def new_id():
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(next(_numbers))))


def slug(folder):
    return re.sub("[^A-Za-z0-9]", "-", str(folder))


def eventually(condition, seconds=30):
    """Waits far longer than needed: how fast things happen is the benchmarks' business."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value


def refs(reply):
    """The refs that start lines of a reply."""
    return re.findall(r"^([\w-]{7,}:\d+|\S+\.md:\d+) ", reply, re.MULTILINE)


def plain(reply):
    return reply.replace("**", "")


class Session:
    """Each method appends a record, and returns its ref."""

    def __init__(self, path, session, cwd, start):
        self.path, self.id, self.cwd, self.clock = path, session, cwd, start
        self.handle = path.stem.removeprefix("agent-")[:8]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def encode(self, **fields):
        self.clock += timedelta(seconds=10)
        own = {"uuid": new_id(), "timestamp": self.clock.isoformat()}
        if result := fields.pop("toolUseResult", None):  # as the client orders the keys
            own["toolUseResult"] = result
        envelope = {"cwd": self.cwd, "sessionId": self.id, "gitBranch": "main"}
        return (
            json.dumps({**fields, **own, **envelope, **fields}, separators=(",", ":")).encode()
            + b"\n"
        )

    def raw(self, data):
        with open(self.path, "ab") as file:
            file.write(data)
        lines = self.path.read_bytes().count(b"\n") if self.path.stat().st_size < 5e6 else 0
        return f"{self.handle}:{lines}"

    def record(self, **fields):
        return self.raw(self.encode(**fields))

    def user(self, content, **fields):
        return self.record(type="user", message={"role": "user", "content": content}, **fields)

    def blocks(self, *blocks):
        return self.record(type="assistant", message={"role": "assistant", "content": blocks})

    def claude(self, text):
        return self.blocks({"type": "text", "text": text})

    def call(self, tool, call_id=None, **arguments):
        self.last_call = call_id or f"toolu_{new_id()}"
        return self.blocks(
            {"type": "tool_use", "id": self.last_call, "name": tool, "input": arguments}
        )

    def result(self, content, *, error=False, call_id=None):
        block = {
            "type": "tool_result",
            "tool_use_id": call_id or self.last_call,
            "content": content,
        }
        return self.user(
            [{**block, "is_error": error}], toolUseResult={"stdout": content, "interrupted": False}
        )

    def run(self, command, output, *, error=False):
        self.call("Bash", command=command)
        return self.result(output, error=error)

    def edit(self, file, old, new, *, error=False):
        ref = self.call("Edit", file_path=f"{self.cwd}/{file}", old_string=old, new_string=new)
        self.result(
            "String to replace not found in file." if error else "The file has been updated.",
            error=error,
        )
        return ref

    def title(self, text):
        return self.raw(json.dumps({"type": "ai-title", "aiTitle": text}).encode() + b"\n")

    def subagent(self, folder="subagents"):
        path = self.path.with_suffix("") / folder / f"agent-a{new_id()[:8]}.jsonl"
        return Session(path, self.id, self.cwd, self.clock)

    def fork(self):
        name = new_id()
        fork = Session(self.path.with_stem(name), name, self.cwd, self.clock + timedelta(days=1))
        fork.raw(self.path.read_bytes().replace(self.id.encode(), name.encode()))
        return fork

    def age(self, days):
        os.utime(self.path, (time.time() - days * 86400,) * 2)

    def fill(self, megabytes, word="filler"):
        """Enough text for a build to need workers, and to take a while."""
        with open(self.path, "ab") as file:
            for number in range(int(megabytes * 500)):
                words = " ".join(f"w{(number * 31 + n * n) % 9973}" for n in range(300))
                file.write(
                    self.encode(type="assistant", message={"content": f"{word} n{number} {words}"})
                )


class Home:
    """A scratch home. Its commands run as processes if `spawns` is set, and else in this one."""

    def __init__(self, path, *, spawns=False):
        self.path = path
        self.spawns = spawns
        self.claude = path / ".claude"
        self.projects = self.claude / "projects"
        self.data = self.claude / "klodmem"
        self.archive = path / ".klodmem" / "archive"
        self.index = self.data / "index.db"

    def session(self, project="app", *, name=None, days=0, root=None):
        cwd = (
            str(project)
            if os.path.isabs(project) or str(project).startswith("/")
            else f"/code/{project}"
        )
        name = name or new_id()
        path = (root or self.claude) / "projects" / slug(cwd) / f"{name}.jsonl"
        return Session(path, name, cwd, START + timedelta(days=days))

    def write(self, path, content):
        path = self.path / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def memory(self, name, body, *, project="app", type="project", description="A note"):
        head = f"---\nname: {Path(name).name}\ndescription: {description}\n"
        head += f"metadata:\n  type: {type}\n---\n\n"
        return self.memory_file(f"{name}.md", head + body + "\n", project)

    def memory_file(self, name, content, project="app"):
        return self.write(self.projects / slug(f"/code/{project}") / "memory" / name, content)

    def log_prompt(self, session, text, **fields):
        moment = int(session.clock.timestamp() * 1000)
        entry = {
            "display": text,
            "timestamp": moment,
            "project": session.cwd,
            "sessionId": session.id,
            **fields,
        }
        with open(self.claude / "history.jsonl", "a") as file:
            file.write(json.dumps(entry) + "\n")

    def configure(self, text="", **settings):
        lines = [f"{key} = {json.dumps(value, default=str)}\n" for key, value in settings.items()]
        self.write(self.data / "config.toml", "".join(lines) + text)

    def archived(self, session=None):
        """The archive's folders for a session and its copies, or for all sessions."""
        return sorted(self.archive.glob(f"*/sessions/{session.path.stem if session else ''}*"))

    def delete_index(self):
        self.index.unlink()

    def is_watched(self):
        """Whether a server has caught up and has its watches in place."""
        return self.engine().index.database.lock("leader").untouched_for() < 1

    def rebuilt_too(self):
        """Runs a loop's body on the index as it stands, and again on one built afresh."""
        yield
        self.delete_index()
        yield

    def stored(self):
        """Each file that klodmem stores, with its text in lower case, also behind gzip or zlib."""
        for path in filter(Path.is_file, [*self.data.rglob("*"), *self.archive.rglob("*")]):
            data = path.read_bytes()
            if path.suffix == ".gz":
                data = gzip.decompress(data)
            yield path.name, data.decode(errors="replace").lower()
        with closing(sqlite3.connect(self.index)) as db:
            bodies = db.execute(
                "SELECT body FROM history UNION ALL SELECT body FROM memory"
            ).fetchall()
        yield "a row", "\n".join(from_body(body) for (body,) in bodies).lower()

    def holds(self, text):
        return [name for name, stored in self.stored() if text.lower() in stored]

    # Through the command

    def run(self, *arguments, status=0, stdin="", **options):
        """Run a command, and return what it printed. Any `options` are for `subprocess.run`."""
        if not (self.spawns or options):
            return Commands()(*arguments, status=status, stdin=stdin)
        options.setdefault("env", {**os.environ, "PYTHONIOENCODING": "utf-8"})
        command = [*KLODMEM, *map(str, arguments)]
        done = subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", timeout=180, **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode in (status if isinstance(status, tuple) else (status,)), (
            done.stdout + done.stderr
        )
        return done.stdout + (done.stderr if done.returncode else "")

    def kill(self, moment, step, count, *arguments):
        """Kill a command "before" or "after" a function's nth call. Tell whether it got there."""
        command = [sys.executable, kill.__file__, moment, step, str(count), *arguments]
        done = subprocess.run(command, capture_output=True, timeout=180)
        assert done.returncode in (0, kill.KILLED), done.stderr
        return done.returncode == kill.KILLED

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, "--json", *arguments, status=(0, 1), **options))

    def found(self, *arguments, **options):
        return [hit["ref"] for hit in self.json("search", *arguments, **options)["hits"]]

    # In this process, which is quicker

    def engine(self, data=None):
        environ = {"CLAUDE_CONFIG_DIR": str(self.claude), "KLODMEM_HOME": str(data or "")}
        return Engine(Places(environ), SyncOptions(wait=10))

    def ask(self, query=None, *, corpus="history", folder="", data=None, **arguments):
        request = parse_request({"query": query, **arguments}, corpus)
        return results_data(self.engine(data).search([corpus], request, Caller(folder)))

    def hits(self, query=None, **arguments):
        return self.ask(query, **arguments)["hits"]

    def reply(self, query=None, *, corpus="history", **arguments):
        """As the tools give it."""
        request, engine = parse_request({"query": query, **arguments}, corpus), self.engine()
        if request.ref:
            return render_page(
                engine.read(request, Caller(), prefer_notes=corpus == "memory"), Style()
            )
        return render_results(engine.search([corpus], request, Caller()), Style())

    def refs(self, query=None, **arguments):
        return [hit["ref"] for hit in self.hits(query, **arguments)]

    def notes(self, query=None, **arguments):
        return [hit["name"] for hit in self.hits(query, corpus="memory", **arguments)]

    def assert_like_fresh(self, *queries):
        """The index as it stands answers exactly as one built from nothing under the same rules."""

        def answers():
            listings = [
                self.ask(limit=100),
                self.ask(role="user", limit=100),
                self.ask(corpus="memory", limit=100),
            ]
            searches = [
                self.ask(q, corpus=corpus, limit=100)
                for q in queries
                for corpus in ("history", "memory")
            ]
            return [(answer["hits"], answer["sessions"]) for answer in listings + searches]

        before = answers()
        assert any(hits for hits, _ in before) or not any(self.projects.rglob("*.*"))
        self.delete_index()
        for (hits, sessions), (old_hits, old_sessions) in zip(answers(), before, strict=True):
            assert [(h["ref"], h.get("count")) for h in hits] == [
                (h["ref"], h.get("count")) for h in old_hits
            ]
            assert (hits, sessions) == (old_hits, old_sessions)


def mostly_slow(cases, quick):
    """Parameters of which the README's test command runs the first few, and `.ci/run` all."""
    return [
        pytest.param(case, marks=[pytest.mark.slow] if at >= quick else [])
        for at, case in enumerate(cases)
    ]
