"""Invented sessions of each agent, written with the same methods as `support.Session`."""

import json
import sqlite3
from contextlib import closing, contextmanager
from datetime import timedelta
from time import time_ns

from klodmem._agents.agent import hashed_name
from tests.support import START, Session, new_id, slug

OTHERS = ["codex", "copilot", "gemini", "opencode", "pi"]


def timed_id(moment):
    """Return a version 7 UUID. All that are made within a minute start alike."""
    digits = f"{int(moment.timestamp() * 1000):012x}"
    return f"{digits[:8]}-{digits[8:]}-7{new_id()[15:]}"


def text_blocks(text, kind="text"):
    return [{"type": kind, "text": text}]


class AgentSession(Session):
    """What the writers for all agents share."""

    def tick(self):
        """Advance the session's clock, and return the new time."""
        self.clock += timedelta(seconds=10)
        return self.clock.isoformat()

    def write(self, **fields):
        """Append a record with the time, and return its ref."""
        record = {"timestamp": self.tick(), **fields}
        return self.raw(json.dumps(record).encode() + b"\n")

    def delete(self):
        """Delete the session, as its agent would."""
        self.path.unlink()


class Claude(AgentSession):
    agent = "claude"
    say = Session.claude

    @classmethod
    def start(cls, root, cwd, clock):
        name = new_id()
        return cls(root / "projects" / slug(cwd) / f"{name}.jsonl", name, cwd, clock)

    def inject(self, text):
        self.user(text, isMeta=True)
        self.user(f"<system-reminder>{text}</system-reminder>")

    def interrupt(self):
        self.user("[Request interrupted by user]")

    def search(self, query):
        self.call("mcp__klodmem__search_history", query=query)


class OldCodex(AgentSession):
    """The legacy dialect, in which the model calls its tools itself."""

    agent = "codex"
    header = {}  # noqa: RUF012

    @classmethod
    def start(cls, root, cwd, clock, **header):
        name = timed_id(clock)
        path = (
            root
            / "sessions"
            / f"{clock:%Y/%m/%d}"
            / f"rollout-{clock:%Y-%m-%dT%H-%M-%S}-{name}.jsonl"
        )
        self = cls(path, name, cwd, clock)
        self.root, self.handle = root, hashed_name(name)[:8]
        header = {
            "id": name,
            "cwd": cwd,
            "git": {"branch": "main"},
            "source": "cli",
            **cls.header,
            **header,
        }
        self.write(type="session_meta", payload=header)
        return self

    def event(self, kind, **fields):
        return self.write(type="event_msg", payload={"type": kind, **fields})

    def response(self, kind, **fields):
        return self.write(type="response_item", payload={"type": kind, **fields})

    def begin(self, text):
        self.event("task_started", turn_id=timed_id(self.clock))
        self.response("message", role="user", content=text_blocks(text, "input_text"))

    def user(self, text):
        self.begin(text)
        return self.event("user_message", message=text, images=[])

    def say(self, text):
        self.response("message", role="assistant", content=text_blocks(text, "output_text"))
        return self.event("agent_message", message=text)

    def inject(self, text):
        self.response("message", role="developer", content=text_blocks(text, "input_text"))
        self.response(
            "message",
            role="user",
            content=text_blocks(f"# AGENTS.md instructions\n{text}", "input_text"),
        )

    def interrupt(self):
        self.event("turn_aborted", reason="interrupted")

    def call(self, tool, namespace=None, **arguments):
        self.last_call = f"call_{new_id()}"
        fields = {
            "name": tool,
            "namespace": namespace,
            "arguments": json.dumps(arguments),
            "call_id": self.last_call,
        }
        return self.response("function_call", **fields)

    def result(self, output):
        return self.response("function_call_output", call_id=self.last_call, output=output)

    def output(self, text, status):
        return self.result(
            f"Chunk ID: 1a2b3c\nWall time: 0.1 seconds\nProcess {status}\nOutput:\n{text}"
        )

    def run(self, command, output, *, error=False):
        self.call("exec_command", cmd=command)
        return self.output(output, f"exited with code {int(error)}")

    def edit(self, file, old, new):
        self.last_call = f"call_{new_id()}"
        patch = f"*** Begin Patch\n*** Update File: {file}\n@@\n-{old}\n+{new}\n*** End Patch\n"
        ref = self.response(
            "custom_tool_call", name="apply_patch", input=patch, call_id=self.last_call
        )
        self.event(
            "patch_apply_end",
            call_id=self.last_call,
            success=True,
            changes={file: {"unified_diff": patch}},
        )
        self.result(json.dumps({"output": "Success.", "metadata": {"exit_code": 0}}))
        return ref

    def search(self, query):
        self.call("search_history", "mcp__klodmem", query=query)

    def title(self, text):
        self.event("thread_name_updated", thread_name=text)

    def fork(self, **header):
        fork = self.start(
            self.root, self.cwd, self.clock + timedelta(days=1), forked_from_id=self.id, **header
        )
        for line in self.path.read_bytes().splitlines():
            fork.write(**json.loads(line) | {"timestamp": fork.clock.isoformat()})
        return fork


class Codex(OldCodex):
    """The paginated dialect, with tools called from JavaScript."""

    header = {"history_mode": "paginated"}  # noqa: RUF012

    def item(self, kind, **fields):
        return self.event("item_completed", item={"type": kind, "id": new_id(), **fields})

    def user(self, text):
        self.begin(text)
        return self.item("UserMessage", content=text_blocks(text))

    def say(self, text):
        self.response("message", role="assistant", content=text_blocks(text, "output_text"))
        return self.item("AgentMessage", content=text_blocks(text, "Text"))

    def script(self, source):
        self.last_call = f"call_{new_id()}"
        self.response("custom_tool_call", name="exec", input=source, call_id=self.last_call)

    def printed(self, text, status="completed"):
        head = text_blocks(f"Script {status}\nWall time 0.5 seconds\nOutput:\n", "input_text")
        return self.response(
            "custom_tool_call_output", call_id=self.last_call, output=head + text_blocks(text)
        )

    def ran(self, command, output, status, **fields):
        words = ["/bin/bash", "-lc", command]
        return self.item(
            "CommandExecution", command=words, aggregated_output=output, exit_code=status, **fields
        )

    def run(self, command, output, *, error=False):
        self.script(
            f"const r = await tools.exec_command({{cmd:{json.dumps(command)}}}); text(r.output);"
        )
        ref = self.ran(command, output, int(error))
        self.printed(output)
        return ref

    def edit(self, file, old, new):
        self.script(f"await tools.apply_patch({json.dumps(new)});")
        changes = {
            f"{self.cwd}/{file}": {"type": "update", "unified_diff": f"@@\n-{old}\n+{new}\n"}
        }
        ref = self.item("FileChange", changes=changes, status="completed", stdout="Success.")
        self.printed("{}")
        return ref

    def search(self, query):
        self.script(
            f"text(await tools.mcp__klodmem__search_history({{query:{json.dumps(query)}}}))"
        )

    def title(self, text):
        with open(self.root / "session_index.jsonl", "a") as file:
            file.write(json.dumps({"id": self.id, "thread_name": text}) + "\n")


class Copilot(AgentSession):
    agent = "copilot"

    @classmethod
    def start(cls, root, cwd, clock):
        name = new_id()
        self = cls(root / "session-state" / name / "events.jsonl", name, cwd, clock)
        self.handle = name[:8]
        self.event("session.start", sessionId=name, context={"cwd": cwd, "branch": "main"})
        return self

    def event(self, kind, agent=None, **data):
        return self.write(
            type=kind, data=data, id=new_id(), **({"agentId": agent} if agent else {})
        )

    def user(self, text, **data):
        return self.event(
            "user.message",
            content=text,
            transformedContent=f"<reminder>hidden</reminder>{text}",
            **data,
        )

    def say(self, text):
        return self.event("assistant.message", content=text, toolRequests=[])

    def inject(self, text):
        self.event("system.message", content=text)
        self.user(text, isAutopilotContinuation=True)
        self.user(text, source="skill-pdf")
        self.user(text, agent="call_1")

    def interrupt(self):
        self.event("abort", reason="user initiated")

    def call(self, tool, **arguments):
        self.last_call = f"call_{new_id()}"
        return self.event(
            "tool.execution_start", toolCallId=self.last_call, toolName=tool, arguments=arguments
        )

    def result(self, text):
        return self.event(
            "tool.execution_complete",
            toolCallId=self.last_call,
            success=True,
            result={"content": text},
        )

    def run(self, command, output, *, error=False):
        self.call("bash", command=command)
        return self.result(f"{output}\n<shellId: 0 completed with exit code {int(error)}>")

    def edit(self, file, old, new):
        ref = self.call("edit", path=f"{self.cwd}/{file}", old_str=old, new_str=new)
        self.result("File updated.")
        return ref

    def search(self, query):
        self.call("klodmem-search_history", query=query)

    def title(self, text):
        self.path.with_name("workspace.yaml").write_text(f"id: {self.id}\nname: {text}\n")


class Pi(AgentSession):
    agent = "pi"

    @classmethod
    def start(cls, root, cwd, clock):
        name = timed_id(clock)
        path = (
            root / "sessions" / f"-{slug(cwd)}--" / f"{clock:%Y-%m-%dT%H-%M-%S}-000Z_{name}.jsonl"
        )
        self = cls(path, name, cwd, clock)
        self.root, self.handle, self.leaf = root, hashed_name(name)[:8], "root"
        self.write(type="session", version=3, id=name, cwd=cwd)
        return self

    def entry(self, kind, **fields):
        parent, self.leaf = self.leaf, new_id()[:8]
        return self.write(type=kind, id=self.leaf, parentId=parent, **fields)

    def message(self, role, content, **fields):
        return self.entry("message", message={"role": role, "content": content, **fields})

    def user(self, text):
        return self.message("user", text_blocks(text))

    def say(self, text):
        return self.message("assistant", text_blocks(text))

    def inject(self, text):
        self.entry("custom_message", content=text)

    def interrupt(self):
        self.message("assistant", [], stopReason="aborted")

    def call(self, tool, **arguments):
        self.last_call = f"call_{new_id()}"
        block = {"type": "toolCall", "id": self.last_call, "name": tool, "arguments": arguments}
        return self.message("assistant", [block])

    def result(self, text, *, error=False):
        return self.message(
            "toolResult", text_blocks(text), toolCallId=self.last_call, isError=error
        )

    def run(self, command, output, *, error=False):
        self.call("bash", command=command)
        return self.result(output, error=error)

    def edit(self, file, old, new):
        ref = self.call("edit", path=file, edits=[{"oldText": old, "newText": new}])
        self.result("Replaced.")
        return ref

    def search(self, query):
        self.call("bash", command=f"klodmem search {query}")

    def title(self, text):
        self.entry("session_info", name=text)

    def fork(self):
        fork = self.start(self.root, self.cwd, self.clock + timedelta(days=1))
        fork.raw(self.path.read_bytes().partition(b"\n")[2])
        fork.leaf = self.leaf
        return fork


class Gemini(AgentSession):
    agent = "gemini"

    @classmethod
    def start(cls, root, cwd, clock):
        name = new_id()
        project = root / "tmp" / slug(cwd).strip("-")
        path = project / "chats" / f"session-{clock:%Y-%m-%dT%H-%M}-{name[:8]}.jsonl"
        self = cls(path, name, cwd, clock)
        self.handle = hashed_name(path.stem)[:8]
        (project / ".project_root").write_text(cwd)
        self.line({"sessionId": name, "projectHash": "0" * 64, "kind": "main"})
        return self

    def line(self, record):
        return self.raw(json.dumps(record).encode() + b"\n")

    def message(self, kind, content, **fields):
        self.last = {"id": new_id(), "timestamp": self.tick(), "type": kind, "content": content}
        return self.rewrite(**fields)

    def rewrite(self, **fields):
        """Write the last message again, with some fields changed."""
        self.last |= fields
        return self.line(self.last)

    def user(self, text, **fields):
        return self.message("user", [{"text": text}], **fields)

    def say(self, text):
        return self.message("gemini", text, thoughts=[])

    def inject(self, text):
        self.user(f"<session_context>\n{text}\n</session_context>")
        self.user(f"<hook_context>{text}</hook_context>")
        self.message("info", text)

    def interrupt(self):
        self.message("info", "Request cancelled.")

    def call(self, tool, **arguments):
        self.message("gemini", "")
        call = {"id": new_id(), "name": tool, "args": arguments, "status": "scheduled"}
        return self.rewrite(toolCalls=[call])

    def result(self, output, status="success"):
        (call,) = self.last["toolCalls"]
        parts = [{"functionResponse": {"id": call["id"], "response": {"output": output}}}]
        ref = self.rewrite(toolCalls=[call | {"status": status, "result": parts}])
        self.message("user", parts)
        return ref

    def run(self, command, output, *, error=False):
        self.call("run_shell_command", command=command)
        status = "Exit Code: 1\n" if error else ""
        text = f"Output: {output}\n{status}Process Group PGID: 7"
        return self.result(f"<untrusted_context>\n{text}\n</untrusted_context>")

    def edit(self, file, old, new):
        ref = self.call("replace", file_path=file, old_string=old, new_string=new)
        self.result("Successfully modified file.")
        return ref

    def search(self, query):
        self.call("mcp_klodmem_search_history", query=query)

    def title(self, text):
        self.line({"$set": {"summary": text}})


OPENCODE_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS session (
        id TEXT PRIMARY KEY, parent_id TEXT, directory TEXT, title TEXT, revert TEXT,
        time_created INTEGER, time_updated INTEGER);
    CREATE TABLE IF NOT EXISTS message (
        id TEXT PRIMARY KEY, session_id TEXT,
        time_created INTEGER, time_updated INTEGER, data TEXT);
    CREATE TABLE IF NOT EXISTS part (
        id TEXT PRIMARY KEY, message_id TEXT, session_id TEXT,
        time_created INTEGER, time_updated INTEGER, data TEXT);
    CREATE INDEX IF NOT EXISTS message_session ON message (session_id);
    CREATE INDEX IF NOT EXISTS part_session ON part (session_id);
    CREATE TABLE IF NOT EXISTS event_sequence (aggregate_id TEXT PRIMARY KEY, seq INTEGER);
    CREATE TABLE IF NOT EXISTS credential (value TEXT);
"""


class OpenCode:
    """A session in OpenCode's database. Each method commits, and closes the database again."""

    agent = "opencode"

    def __init__(self, root, cwd, clock, parent=None):
        self.root, self.cwd, self.clock = root, cwd, clock
        self.path = root / "opencode.db"
        self.id = "ses_" + new_id().replace("-", "")[:20] + "MixedC"
        self.handle = hashed_name(self.id)[:8]
        self.created = self.now()
        self.updated = 0
        root.mkdir(parents=True, exist_ok=True)
        with self.database() as db:
            db.executescript(OPENCODE_SCHEMA)
        title = f"New session - {clock.isoformat()}"
        self.insert("session", self.id, parent, cwd, title, None, self.created, self.created)

    @classmethod
    def start(cls, root, cwd, clock, parent=None):
        return cls(root, cwd, clock, parent)

    @contextmanager
    def database(self):
        with closing(sqlite3.connect(self.path)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            yield db

    def execute(self, sql, *values):
        with self.database() as db:
            return db.execute(sql, values).fetchall()

    def insert(self, table, *values):
        marks = ", ".join("?" for _ in values)
        self.execute(f"INSERT INTO {table} VALUES ({marks})", *values)

    def now(self):
        """Advance the session's clock, and return the new time in milliseconds."""
        self.clock += timedelta(seconds=1)
        return int(self.clock.timestamp() * 1000)

    def wall_time(self):
        """Return the real time, as a file would have it, but never the same twice."""
        self.updated = max(time_ns() // 10**6, self.updated + 1)
        return self.updated

    def ref_at(self, time, *, is_result=False):
        return f"{self.handle}:{2 * (time - self.created) + 2 + is_result}"

    def message(self, role, **data):
        self.last_message = f"msg_{new_id()}"
        time = self.now()
        data = json.dumps({"role": role, **data})
        self.insert("message", self.last_message, self.id, time, time, data)

    def part(self, **data):
        self.last_part = f"prt_{new_id()}"
        self.last_data = data
        time = self.now()
        ids = self.last_part, self.last_message, self.id
        self.insert("part", *ids, time, self.wall_time(), json.dumps(data))
        return self.ref_at(time)

    def update(self, **changes):
        """Change the last part in place."""
        self.last_data |= changes
        sql = "UPDATE part SET data = ?, time_updated = ? WHERE id = ?"
        self.execute(sql, json.dumps(self.last_data), self.wall_time(), self.last_part)

    def user(self, text):
        self.message("user", summary={"diffs": []})
        return self.part(type="text", text=text)

    def say(self, text):
        self.message("assistant")
        self.part(type="step-start")
        return self.part(type="text", text=text)

    def inject(self, text):
        self.message("user")
        self.part(type="text", text=text, synthetic=True)

    def interrupt(self):
        self.message("assistant", error={"name": "MessageAbortedError"})

    def call(self, tool, **arguments):
        self.message("assistant")
        state = {"status": "running", "input": arguments}
        return self.part(type="tool", tool=tool, callID=f"call_{new_id()}", state=state)

    def result(self, output, **state):
        ended = self.now()
        finished = {"status": "completed", "output": output, "time": {"end": ended}, **state}
        self.update(state=self.last_data["state"] | finished)
        return self.ref_at(ended, is_result=True)

    def run(self, command, output, *, error=False):
        self.call("bash", command=command)
        return self.result(output, metadata={"exit": int(error)})

    def edit(self, file, old, new):
        ref = self.call("edit", filePath=f"{self.cwd}/{file}", oldString=old, newString=new)
        self.result("Edit applied successfully.")
        return ref

    def search(self, query):
        self.call("klodmem_search_history", query=query)

    def title(self, text):
        self.execute("UPDATE session SET title = ? WHERE id = ?", text, self.id)

    def delete_message(self, message):
        self.execute("DELETE FROM part WHERE message_id = ?", message)
        self.execute("DELETE FROM message WHERE id = ?", message)

    def delete(self):
        self.execute("DELETE FROM part WHERE session_id = ?", self.id)
        self.execute("DELETE FROM message WHERE session_id = ?", self.id)
        self.execute("DELETE FROM session WHERE id = ?", self.id)

    def fork(self):
        """Copy all rows under new ids. Messages keep their times, and parts get new ones."""
        fork = OpenCode(self.root, self.cwd, self.clock + timedelta(days=1))
        messages = "SELECT id, time_created, data FROM message WHERE session_id = ? ORDER BY 2"
        for message, created, data in self.execute(messages, self.id):
            fork.last_message = f"msg_{new_id()}"
            fork.insert("message", fork.last_message, fork.id, created, fork.now(), data)
            parts = "SELECT data FROM part WHERE message_id = ? ORDER BY time_created"
            for (part,) in self.execute(parts, message):
                fork.part(**json.loads(part))
        return fork


FOLDERS = {
    "claude": ".claude",
    "codex": ".codex",
    "copilot": ".copilot",
    "gemini": ".gemini",
    "opencode": ".local/share/opencode",
    "pi": ".pi/agent",
}
FILE_DIALECTS = [Claude, OldCodex, Codex, Copilot, Gemini, Pi]
DIALECTS = [*FILE_DIALECTS, OpenCode]
OTHER_DIALECTS = [Codex, Copilot, Gemini, OpenCode, Pi]


def start(home, dialect, cwd="/code/app", *, root=None, **header):
    """Begin a session in an agent's own folder, and turn all agents on."""
    if not (home.data / "config.toml").exists():
        home.configure(agents=OTHERS)
    return dialect.start(root or home.path / FOLDERS[dialect.agent], str(cwd), START, **header)


def converse(s):
    """Write one of each thing that every agent can."""
    s.user("a quokka")
    s.inject("walrus")
    s.run("make", "no wombat", error=True)
    s.edit("a.py", "a", "b")
    s.search("quokka")
    s.interrupt()
    s.say("Done.")
    s.title("A title")


def described(home, word, **filters):
    """Return the role, kind and text of each hit."""
    hits = home.hits(word, **filters)
    return [(hit["role"], hit["kind"], " ".join(hit["snippet"].split())) for hit in hits]


def rewound(home, word):
    """Return for the ref of each hit whether its turn was undone."""
    return {hit["ref"]: hit["rewound"] for hit in home.hits(word, limit=50)}


def skipped(home):
    """Return the reasons for which records were skipped."""
    problems, _ = home.engine().index.read(lambda snapshot: snapshot.problems())
    return {reason for problem in problems for reason in problem.skipped}


def called(home, word):
    """Return the text of the call whose result has this word."""

    def read(snapshot):
        rows = (
            row
            for transcript in snapshot.transcripts.all()
            for row in snapshot.rows_from(transcript)
        )
        return snapshot.partner(
            next(row for row in rows if row.form.role == "tool" and word in row.text)
        ).text

    return home.engine().index.read(read)[0]
