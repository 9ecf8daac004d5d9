"""Invented sessions of each agent, written with the same methods as `support.Session`."""

import json
from datetime import timedelta

from klodmem._agents.agent import spread_name
from tests.support import START, Session, new_id, slug

OTHERS = ["codex", "copilot", "pi"]


def timed_id(moment):
    """A version 7 UUID: all that are made within a minute start alike."""
    digits = f"{int(moment.timestamp() * 1000):012x}"
    return f"{digits[:8]}-{digits[8:]}-7{new_id()[15:]}"


def text_blocks(text, kind="text"):
    return [{"type": kind, "text": text}]


class Claude(Session):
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


class Other(Session):
    def tick(self):
        self.clock += timedelta(seconds=10)
        return self.clock.isoformat()

    def write(self, **fields):
        return self.raw(json.dumps({"timestamp": self.tick(), **fields}).encode() + b"\n")


class OldCodex(Other):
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
        self.root, self.handle = root, spread_name(name)[:8]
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


class Copilot(Other):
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


class Pi(Other):
    agent = "pi"

    @classmethod
    def start(cls, root, cwd, clock):
        name = timed_id(clock)
        path = (
            root / "sessions" / f"-{slug(cwd)}--" / f"{clock:%Y-%m-%dT%H-%M-%S}-000Z_{name}.jsonl"
        )
        self = cls(path, name, cwd, clock)
        self.root, self.handle, self.leaf = root, spread_name(name)[:8], "root"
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


FOLDERS = {"claude": ".claude", "codex": ".codex", "copilot": ".copilot", "pi": ".pi/agent"}
DIALECTS = [Claude, OldCodex, Codex, Copilot, Pi]


def start(home, dialect, cwd="/code/app", *, root=None, **header):
    if not (home.data / "config.toml").exists():
        home.configure(agents=OTHERS)
    return dialect.start(root or home.path / FOLDERS[dialect.agent], str(cwd), START, **header)


def called(home, word):
    """The text of the call whose result has this word."""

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
