"""A synthetic Claude Code folder of any size, and queries to run against any such folder.

    python -m tests.benchmarks.generate FOLDER MEGABYTES

The shares and lengths here are aggregates of 47 MB of public transcripts. No text comes from them.
"""

import argparse
import base64
import json
import math
import multiprocessing
import random
import re
import string
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import accumulate, cycle, islice
from pathlib import Path

from tests.benchmarks.vocabulary import FUNCTION_WORDS, Writer

# Lengths in characters, and file sizes in bytes, at these quantiles.
_QUANTILES = (0, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999, 1)
_LENGTHS = {
    "session": (500, 900, 3000, 124_000, 743_000, 1_470_000, 4_200_000, 5_000_000, 8_000_000),
    "subagent": (900, 1000, 1300, 1800, 12_000, 151_000, 210_000, 400_000, 800_000),
    "memory": (400, 1350, 1700, 2700, 4100, 6200, 22_000, 50_000, 66_000),
    "prompt": (15, 22, 40, 96, 260, 1060, 5800, 30_000, 37_000),
    "injected": (15, 29, 57, 134, 245, 2700, 6400, 20_000, 24_000),
    "reply": (25, 42, 66, 111, 255, 1040, 3300, 8000, 13_500),
    "thinking": (40, 65, 86, 158, 340, 940, 2070, 2600, 2700),
    "signature": (250, 372, 504, 1024, 2560, 5800, 17_000, 35_000, 46_000),
    "command": (15, 25, 42, 80, 155, 360, 1800, 3000, 3900),
    "output": (10, 31, 101, 331, 990, 2000, 11_000, 28_000, 30_000),
    "error": (30, 60, 96, 225, 650, 2960, 10_000, 10_040, 10_040),
    "edit": (70, 175, 325, 660, 1380, 2660, 8500, 18_000, 22_600),
    "original": (100, 150, 400, 2400, 6000, 11_500, 42_000, 80_000, 100_000),
    "read": (80, 430, 840, 1630, 3400, 5600, 24_000, 45_000, 52_000),
    "write": (100, 200, 430, 1270, 3460, 5750, 9000, 9800, 9900),
    "brief": (400, 650, 960, 1560, 2470, 3500, 4600, 4700, 4700),
    "report": (500, 800, 900, 2300, 4600, 7200, 13_000, 13_500, 13_500),
}
_TOOLS = {"Bash": 42, "Edit": 21, "Read": 20, "TaskUpdate": 4.5, "TodoWrite": 2.7, "Grep": 3.1}
_TOOLS |= {"Write": 1.6, "Agent": 1.5, "WebFetch": 1.6}
_ERROR_RATES = {"Bash": 0.055, "Edit": 0.055, "Read": 0.015, "WebFetch": 0.05}
# A large transcript is made in pieces, to keep memory flat and every core busy.
_PIECE = 4_000_000
_EPOCH = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def _length(rng, kind):
    chance, lengths = rng.random(), _LENGTHS[kind]
    upper = next(index for index, quantile in enumerate(_QUANTILES) if quantile > chance)
    part = (chance - _QUANTILES[upper - 1]) / (_QUANTILES[upper] - _QUANTILES[upper - 1])
    # Most of a long tail lies near its short end.
    part **= 1.4 if chance > 0.9 else 1
    return int(lengths[upper - 1] * (lengths[upper] / lengths[upper - 1]) ** part)


def _uuid(rng):
    h = rng.randbytes(15).hex()
    return f"{h[:8]}-{h[8:12]}-4{h[12:15]}-a{h[15:18]}-{h[18:]}"


class _Transcript:
    """One stretch of a conversation, as JSON lines."""

    def __init__(self, seed, project, session, agent, clock):
        self.rng = random.Random(seed)
        self.writer = Writer(self.rng, project)
        self.session, self.agent, self.clock = session, agent, clock
        self.parent = self.prompt_id = None
        self.lines = []
        self.title = self.writer.text("prose", 35)
        self.last_prompt = self.source = ""
        self.envelope = {"userType": "external", "entrypoint": "cli", "cwd": self.writer.root}
        self.envelope |= {"sessionId": session, "version": "2.1.200", "gitBranch": "main"}

    def fill(self, size):
        self.prompt()
        left = size - sum(map(len, self.lines))
        misses = 0
        while left > 0 and misses < 8:
            mark, parent = len(self.lines), self.parent
            self.step()
            added = sum(map(len, self.lines[mark:]))
            if added > left + 700:
                del self.lines[mark:]
                self.parent, misses = parent, misses + 1
            else:
                left -= added
        return b"".join(self.lines)

    def text(self, style, kind):
        return self.writer.text(style, _length(self.rng, kind))

    def noise(self, length):
        return base64.b64encode(self.rng.randbytes(length * 3 // 4)).decode()

    def identifier(self, prefix):
        return f"{prefix}_01{self.rng.randbytes(11).hex()}"

    def timestamp(self):
        self.clock += self.rng.expovariate(1 / 6)
        return datetime.fromtimestamp(self.clock, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"

    def write(self, record):
        self.lines.append(f"{_encode(record)}\n".encode())

    def chain(self, fields, **extra):
        """Write a record that is a link in the conversation."""
        head = {"parentUuid": self.parent, "isSidechain": bool(self.agent)}
        if self.agent:
            head["agentId"] = self.agent
        self.parent = _uuid(self.rng)
        stamp = {"uuid": self.parent, "timestamp": self.timestamp()}
        self.write({**head, **fields, **stamp, **extra, **self.envelope})

    def user(self, content, **extra):
        message = {"role": "user", "content": content}
        self.chain({"promptId": self.prompt_id, "type": "user", "message": message}, **extra)

    def assistant(self, blocks):
        bits = self.rng.getrandbits
        tokens = {"input_tokens": bits(3), "cache_creation_input_tokens": bits(12)}
        tokens |= {"cache_read_input_tokens": bits(17), "output_tokens": bits(10)}
        cache = {
            "cache_creation": {
                "ephemeral_1h_input_tokens": bits(12),
                "ephemeral_5m_input_tokens": 0,
            }
        }
        usage = {**tokens, "service_tier": "standard", **cache}
        # Newer clients say more.
        if self.rng.random() < 0.58:
            usage = {
                **tokens,
                "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
            } | usage
            usage |= {"inference_geo": "", "iterations": [{**tokens, **cache, "type": "message"}]}
            usage["speed"] = "standard"
        stop = "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"
        head = {"model": "claude-opus-4-6", "id": self.identifier("msg"), "type": "message"}
        tail = {"stop_reason": stop, "stop_sequence": None, "stop_details": None, "usage": usage}
        request = self.identifier("req")
        for block in blocks:
            message = {**head, "role": "assistant", "content": [block], **tail}
            self.chain({"message": message, "requestId": request, "type": "assistant"})

    def attach(self, kind, **fields):
        self.chain({"attachment": {"type": kind, **fields}, "type": "attachment"})

    def prompt(self):
        self.prompt_id = _uuid(self.rng)
        length = _length(self.rng, "prompt")
        # A long prompt is mostly something pasted.
        text = self.writer.text("prose", min(length, 900))
        if length > 1000:
            text += "\n\n" + self.writer.text(
                self.rng.choice(["output", "code", "prose"]), length - 900
            )
        self.last_prompt = text[:200]
        self.user(text, permissionMode="default")

    def step(self):
        draw = self.rng.random
        blocks = []
        if draw() < 0.29:
            thought = self.text("prose", "thinking") if draw() < 0.2 else ""
            signature = self.noise(_length(self.rng, "signature"))
            blocks.append({"type": "thinking", "thinking": thought, "signature": signature})
        ends_turn = draw() < 0.06
        if ends_turn or draw() < 0.365:
            blocks.append({"type": "text", "text": self.text("prose", "reply")})
        if ends_turn:
            self.assistant(blocks)
            if not self.agent:
                self.prompt()
        else:
            self.use_tool(blocks)
        if not self.agent:
            self.bookkeeping()

    def use_tool(self, blocks):
        (name,) = self.rng.choices(list(_TOOLS), _TOOLS.values())
        arguments, output, copy = self.tool(name)
        call = self.identifier("toolu")
        use = {
            "type": "tool_use",
            "id": call,
            "name": name,
            "input": arguments,
            "caller": {"type": "direct"},
        }
        self.assistant([*blocks, use])
        result = {"tool_use_id": call, "type": "tool_result", "content": output}
        if self.rng.random() < _ERROR_RATES.get(name, 0):
            error = self.text("error", "error")
            error = (
                f"Exit code 1\n{error}"
                if name == "Bash"
                else f"<tool_use_error>{error}</tool_use_error>"
            )
            result |= {"content": error, "is_error": True}
            copy = f"Error: {error}"
        self.user([result], toolUseResult=copy, sourceToolAssistantUUID=self.parent)

    def tool(self, name):
        """A call's input, its output, and the client's own copy of the output."""
        rng, writer = self.rng, self.writer
        if name == "Bash":
            arguments = {"command": self.text("command", "command"), "description": writer.phrase()}
            style = rng.choice(["output", "output", "output", "code"])
            output = writer.text(style, _length(rng, "output"), related=True)
            flags = {"interrupted": False, "isImage": False, "noOutputExpected": False}
            return arguments, output, {"stdout": output, "stderr": "", **flags}
        if name == "Edit":
            return self.edit(writer.name("p"))
        if name == "Read":
            path, start = writer.name("p"), int(2000 ** rng.random())
            content = self.text("prose" if rng.random() < 0.12 else "code", "read")
            self.source = (self.source + content)[-100_000:]
            lines = content.split("\n")
            layout = "{}\t{}" if rng.random() < 0.7 else "{:6}→{}"
            output = "\n".join(
                [layout.format(number, line) for number, line in enumerate(lines, start)]
            )
            file = {
                "filePath": path,
                "content": content,
                "numLines": len(lines),
                "startLine": start,
            }
            copy = {"type": "text", "file": {**file, "totalLines": start + len(lines)}}
            limit = len(lines) + rng.randrange(200)
            return {"file_path": path, "offset": start, "limit": limit}, output, copy
        if name == "Write":
            path, content = writer.name("p"), self.text("code", "write")
            copy = {"type": "create", "filePath": path, "content": content, "structuredPatch": []}
            return (
                {"file_path": path, "content": content},
                f"File created successfully at: {path}",
                copy,
            )
        if name == "Grep":
            arguments = {
                "pattern": f"{writer.name('c')}|{writer.name('s')}",
                "path": writer.name("p"),
            }
            output = self.text("output", "output")
            copy = {"mode": "content", "numFiles": 0, "filenames": [], "content": output}
            return arguments, output, {**copy, "numLines": output.count("\n") + 1}
        if name == "TaskUpdate":
            task = str(rng.randrange(1, 40))
            copy = {"success": True, "taskId": task, "updatedFields": ["status"]}
            return (
                {"taskId": task, "subject": writer.text("prose", 60)},
                f"Updated task #{task}",
                copy,
            )
        if name == "TodoWrite":
            todos = [
                {
                    "content": writer.text("prose", 50),
                    "status": "pending",
                    "activeForm": writer.phrase(),
                }
                for _ in range(rng.randint(2, 9))
            ]
            return (
                {"todos": todos},
                "The todo list was updated.",
                {"oldTodos": todos[1:], "newTodos": todos},
            )
        report = self.text("prose", "report")
        if name == "WebFetch":
            url = f"https://{writer.word()}.example/{writer.word()}/{writer.word()}"
            return (
                {"url": url, "prompt": writer.text("prose", 100)},
                report,
                {"code": 200, "result": report},
            )
        brief, content = self.text("prose", "brief"), [{"type": "text", "text": report}]
        copy = {
            "status": "completed",
            "prompt": brief,
            "agentId": rng.randbytes(8).hex(),
            "content": content,
        }
        return {"description": writer.phrase(), "prompt": brief}, content, copy

    def edit(self, path):
        rng, length = self.rng, _length(self.rng, "edit")
        old = self.writer.text("code", length // 3)
        kept = old[: len(old) * 2 // 3]
        new = kept + "\n" + self.writer.text("code", length * 4 // 9, related=True)
        lines = [f"-{line}" for line in old.split("\n")] + [f"+{line}" for line in new.split("\n")]
        start = rng.randrange(1, 600)
        patch = {"oldStart": start, "oldLines": old.count("\n") + 1, "newStart": start}
        patch |= {"newLines": new.count("\n") + 1, "lines": lines}
        # As in real transcripts, the copy of the whole file repeats what was read earlier.
        source, length = self.source or old, _length(rng, "original")
        original = (source * (length // len(source) + 1))[-length:]
        copy = {"filePath": path, "oldString": old, "newString": new, "originalFile": original}
        copy |= {"structuredPatch": [patch], "userModified": False, "replaceAll": False}
        output = (
            f"The file {path} has been updated successfully. There is no need to read it again."
        )
        if rng.random() < 0.12:
            output += "\n" + self.text("code", "write")
        return (
            {"replace_all": False, "file_path": path, "old_string": old, "new_string": new},
            output,
            copy,
        )

    def bookkeeping(self):
        """Write what the client records between messages, each at its rate per step."""
        rng, draw, writer, session = (
            self.rng,
            self.rng.random,
            self.writer,
            {"sessionId": self.session},
        )
        if draw() < 0.11:
            now = self.timestamp()
            backups = {
                path: {
                    "backupFileName": f"{rng.randbytes(8).hex()}@v2",
                    "version": 2,
                    "backupTime": now,
                }
                for path in writer.names["p"][-rng.randint(1, 14) :]
            }
            message = {"messageId": self.parent}
            snapshot = {"snapshot": {**message, "trackedFileBackups": backups, "timestamp": now}}
            self.write(
                {"type": "file-history-snapshot", **message, **snapshot, "isSnapshotUpdate": False}
            )
        if draw() < 0.13:
            last = {"lastPrompt": self.last_prompt, "leafUuid": self.parent}
            self.write({"type": "last-prompt", **last, **session})
            self.write({"type": "ai-title", "aiTitle": self.title, **session})
            self.write({"type": "permission-mode", "permissionMode": "default", **session})
        if draw() < 0.07:
            operation = {"operation": "dequeue", "timestamp": self.timestamp()}
            self.write({"type": "queue-operation", **operation, **session})
        if draw() < 0.13:
            self.chain(
                {"type": "system", "subtype": "turn_duration", "durationMs": rng.getrandbits(17)}
            )
        if draw() < 0.03:
            data = {
                "type": "hook_progress",
                "hookEvent": "PostToolUse",
                "command": writer.name("p"),
            }
            self.chain({"type": "progress", "data": data, "toolUseID": self.identifier("toolu")})
        self.injections()

    def injections(self):
        """Write what the client adds for the model to read."""
        rng, draw, writer = self.rng, self.rng.random, self.writer
        if draw() < 0.05:
            text = self.text("prose", "injected")
            if draw() < 0.3:
                self.user(text, isMeta=True)
            else:
                self.user(f"<local-command-stdout>{text}</local-command-stdout>")
        if draw() < 0.1:
            tasks = [
                {"id": str(number), "subject": writer.phrase(), "description": self.last_prompt}
                for number in range(rng.randrange(14))
            ]
            self.attach("task_reminder", content=tasks, itemCount=len(tasks))
        if draw() < 0.03:
            self.attach("edited_text_file", filename=writer.name("p"), snippet=self.source[-7500:])
        if draw() < 0.002:
            self.attach("queued_command", prompt=self.text("prose", "prompt"), commandMode="prompt")
        if draw() < 0.0018:
            image = {
                "type": "base64",
                "media_type": "image/png",
                "data": self.noise(rng.getrandbits(20)),
            }
            self.user([{"type": "image", "source": image}])


def _piece(job):
    path, size, *arguments = job
    return path, _Transcript(*arguments).fill(size)


def _sizes(rng, total, files):
    """Yield (is a subagent's, bytes) for each transcript."""
    if files is not None:
        weights = [rng.lognormvariate(0, 0.6) for _ in range(files)]
        scale = total / sum(weights)
        for number, weight in enumerate(weights):
            yield number > 0 and rng.random() < 0.1, int(weight * scale)
        return
    left = total
    while left > 0:
        subagent = left < total and rng.random() < 0.42
        size = min(left, _length(rng, "subagent" if subagent else "session"))
        left -= size
        yield subagent, size


def _jobs(rng, projects, total, files):
    # A few projects hold most of the sessions.
    weights = [1 / (rank + 1) for rank in range(len(projects))]
    for subagent, size in _sizes(rng, total, files):
        if not subagent:
            ((project, home),) = rng.choices(projects, weights)
            session, clock = _uuid(rng), _EPOCH + rng.uniform(0, 180 * 86_400)
        agent = rng.randbytes(8).hex() if subagent else None
        path = home / (f"{session}/subagents/agent-{agent}.jsonl" if agent else f"{session}.jsonl")
        pieces = max(1, math.ceil(size / _PIECE))
        for piece in range(pieces):
            yield (
                path,
                size // pieces,
                rng.getrandbits(64),
                project,
                session,
                agent,
                clock + piece * 12_000,
            )


def _write_project(rng, folder):
    """Make a project's folder and memory files; return its seed and its folder."""
    project = rng.getrandbits(64)
    writer = Writer(rng, project)
    home = folder / "projects" / re.sub("[^A-Za-z0-9]", "-", writer.root)
    (home / "memory").mkdir(parents=True, exist_ok=True)
    notes = {"MEMORY.md": "# Memory\n\n"}
    for number in range(rng.randint(2, 8)):
        kind = rng.choice(["project", "feedback", "reference", "user"])
        name, description = (
            f"{kind}_{writer.word()}_{number}",
            writer.phrase() + " " + writer.phrase(),
        )
        field = f"metadata:\n  type: {kind}" if rng.random() < 0.74 else f"type: {kind}"
        body = writer.text("prose", _length(rng, "memory"))
        notes[f"{name}.md"] = (
            f"---\nname: {name}\ndescription: {description}\n{field}\n---\n\n{body}\n"
        )
        notes["MEMORY.md"] += f"- [{name}]({name}.md) — {description}\n"
    for name, text in notes.items():
        (home / "memory" / name).write_bytes(text.encode())
    return project, home


def generate(folder: Path, megabytes: float, seed=0, files: int | None = None) -> None:
    """Write about so many megabytes of transcripts, and some memory files, in folder/projects.

    `files` is the number of transcripts, with those of subagents. Without it, their sizes are
    spread as real ones are. Each holds a prompt, so files under about 2 KB overshoot the total.
    The same arguments give the same bytes, on any number of cores.
    """
    if megabytes <= 0 or (files is not None and files < 1):
        raise ValueError("megabytes and files must be positive")
    rng = random.Random(seed)
    count = min(math.ceil(2 * math.sqrt(megabytes)), files or math.inf)
    projects = [_write_project(rng, folder) for _ in range(count)]
    jobs = _jobs(rng, projects, int(megabytes * 1e6), files)
    with ExitStack() as stack:
        # Starting processes is not worth it for a small folder.
        run = stack.enter_context(multiprocessing.Pool()).imap if megabytes > 20 else map
        previous = None
        for path, data in run(_piece, jobs):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab" if path == previous else "wb") as file:
                file.write(data)
            previous = path


_OPENINGS = (
    *("how did we", "why does the", "what was the", "where is the", "when did I", "did we ever"),
    *("what did we decide about", "what happened with the", "which", "is there a"),
)
_FILLERS = ("the", "in the", "for", "with", "and", "to", "of the", "when", "after")
_WINDOW = 64_000


def _sample(rng, path, size):
    """Yield (is a failure, text) for the messages and failures in a random part of a file."""
    with path.open("rb") as file:
        start = rng.randrange(1 - _WINDOW, size)
        file.seek(max(start, 0))
        if start > 0:
            file.readline()
        lines = file.readlines(_WINDOW + min(start, 0))
    for line in lines:
        try:
            record = json.loads(line)
            if record["type"] not in ("user", "assistant") or record.get("isMeta"):
                continue
            content = record["message"]["content"]
            for block in (
                [{"type": "text", "text": content}] if isinstance(content, str) else content
            ):
                if block["type"] == "text" and not block["text"].startswith(("<", "[")):
                    yield False, block["text"]
                elif block.get("is_error"):
                    output = block["content"]
                    yield True, output if isinstance(output, str) else output[0]["text"]
        except (ValueError, LookupError, TypeError, AttributeError):
            continue  # Real transcripts hold broken lines and records of other shapes.


def _content_words(rng, text, count):
    """Return up to `count` different content words that stand near each other, in order."""
    words = dict.fromkeys(re.findall(r"\b[^\W\d_]{3,24}\b(?!')", text))
    words = [word for word in words if word.lower() not in FUNCTION_WORDS]
    start = rng.randint(0, max(0, len(words) - 2 * count))
    near = words[start : start + 2 * count]
    return [near[index] for index in sorted(rng.sample(range(len(near)), min(count, len(near))))]


def _question(rng, text):
    words = rng.choice(_OPENINGS).split()
    for index, word in enumerate(content := _content_words(rng, text, rng.randint(3, 6))):
        if index and rng.random() < 0.5:
            words += rng.choice(_FILLERS).split()
        words.append(word)
    return " ".join(words) if len(content) >= 3 and 6 <= len(words) <= 14 else None


def _error(rng, text):
    text = re.sub(r"</?tool_use_error>|\x1b\[[0-9;]*m|^Exit code \d+", "", text[:4000])
    lines = [
        line.strip()[:200]
        for line in text.split("\n")
        if len(re.findall(r"[^\W\d]{2,}", line)) >= 3
    ]
    if not lines:
        return None
    start = rng.randrange(len(lines))
    quoted = "\n".join(lines[start : start + rng.randint(1, 3)])
    return re.sub(r"\b\d+\b", lambda number: str(int(number[0]) + rng.randint(1, 40)), quoted)


def _typo(rng, text):
    words = _content_words(rng, text, rng.randint(2, 4))
    long = [index for index, word in enumerate(words) if len(word) >= 5]
    if len(words) < 2 or not long:
        return None
    word = words[index := rng.choice(long)]
    at, letter = rng.randrange(1, len(word) - 1), rng.choice(string.ascii_lowercase)
    first, second = word[at : at + 2]
    edit = rng.choice([second, second + first, letter + second, letter + first + second])
    words[index] = word[:at] + edit + word[at + 2 :]
    return " ".join(words) if words[index].lower() != word.lower() else None


def queries(folder: Path, count: int, seed=0) -> list[tuple[str, str]]:
    """Draw (kind, query) pairs from a Claude Code folder: "question", "error" and "typo" in turn.

    It reads short stretches of the transcripts at random, so a large folder costs little.
    """
    rng = random.Random(seed)
    paths = sorted((folder / "projects").rglob("*.jsonl"))
    files = [(path, size) for path in paths if (size := path.stat().st_size)]
    if not files:
        raise ValueError(f"no transcripts in {folder / 'projects'}")
    # Every line is then equally likely to fall in a stretch, whatever the size of its file.
    weights = list(accumulate(size + _WINDOW for _, size in files))
    kinds = (("question", _question), ("error", _error), ("typo", _typo))
    found = []
    for kind, make in islice(cycle(kinds), count):
        for _ in range(2000):
            (file,) = rng.choices(files, cum_weights=weights)
            texts = [text for failed, text in _sample(rng, *file) if failed == (kind == "error")]
            if texts and (query := make(rng, rng.choice(texts))):
                found.append((kind, query))
                break
        else:
            raise ValueError(f"found no text for {kind} queries in {folder}; use a larger folder")
    return found


def main():
    parser = argparse.ArgumentParser(description="Write a synthetic Claude Code folder.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("megabytes", type=float)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--files", type=int, help="the number of transcripts to spread the size over"
    )
    generate(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
