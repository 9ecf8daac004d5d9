"""Seeded fuzzing of intake, queries and refs.

With FUZZ_SECONDS=180, each test runs for that long on new seeds. Intake catches only
`BadRecordError`, so any other exception in a reader fails a test here.
tests/sources/test_wrong_shapes.py tries wrong values in every field, one by one.
"""

import json
import os
import random
import time
from contextlib import suppress

import pytest

from klodmem._config import Places
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.render.data import page_data, results_data
from klodmem._front.render.lists import render_results
from klodmem._front.render.pages import render_page
from klodmem._front.render.style import Style
from klodmem._index.schema import from_body
from klodmem._index.write.rows import pack_chunk
from klodmem._intake.jobs import Job
from klodmem._intake.reading import read_step
from klodmem._keep.policy import PolicyLoader
from klodmem._model import Caller, Source, SourceFile
from klodmem._search.request import parse_request
from tests.sources.agents import FILE_DIALECTS, converse, start

PIECES = r"""quokka wombat getUserById a1b2c3d4 C++ ??= 用户 缓存 캐시를 แคช é İ ß ﬁ ㎒ ½ ⑴ ǅ ŉ 😀
    <private> </private> token= :// @ <system-reminder> <command-args> </command-args>
    <command-name> <bash-input> <task-notification> NOT NEAR( " “ * ' \ / --- ``` # ## name: type:
    metadata: description: > | - [a](b.md) === : . .md 0 1 12 99999999999 2026-02-30 may 31 ~
    %""".split()
PIECES += [*"   \n\n\r\t\0\u0301\u00ad\u2028\ud83d\ufeff\ufdfa", "\x1b["]
KEYS = """type message content text uuid timestamp cwd sessionId gitBranch isMeta id name input
    tool_use_id is_error attachment prompt operation aiTitle command file_path thinking display
    project pastedContents""".split()
RECORD_TYPES = "user user assistant assistant attachment queue-operation ai-title relocated".split()
BLOCK_TYPES = ["text", "tool_use", "tool_result"]
ODD_SCALARS = [None, True, -1, 1e999, 10**30]


def rounds(count):
    """Yield a random generator for each round."""
    seconds = float(os.environ.get("FUZZ_SECONDS", 0))
    if not seconds:
        yield from map(random.Random, range(count))
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield random.Random(random.getrandbits(32))


def text(rng, most=12):
    """Return a text of pieces that mean something to some parser, and of random characters."""
    pieces = rng.choices(PIECES, k=rng.randrange(most))
    for position in range(len(pieces)):
        if rng.random() < 0.1:
            pieces[position] = chr(rng.randrange(0x3400))
    return "".join(pieces)


def value(rng, depth=0):
    """Return any JSON value."""
    if depth < 3 and rng.random() < 0.12:
        return [value(rng, depth + 1) for _ in range(rng.randrange(3))]
    if depth < 3 and rng.random() < 0.25:
        return {key: value(rng, depth + 1) for key in rng.sample(KEYS, 4)}
    known_word = rng.choice([*RECORD_TYPES, *BLOCK_TYPES, "enqueue"])
    return rng.choice([text(rng), text(rng), known_word, rng.choice(ODD_SCALARS), "9999-12-31"])


def damaged(rng, table):
    """Return an object with up to three fields set to random values."""
    return table | {key: value(rng) for key in rng.sample(KEYS, rng.randrange(4))}


def record(rng):
    """Return a line that is something like a record of Claude Code's."""
    block = {
        "type": rng.choice(BLOCK_TYPES),
        "text": text(rng),
        "content": text(rng),
        "input": value(rng),
        "id": "a",
        "name": "Bash",
        "tool_use_id": "a",
    }
    message = damaged(rng, {"content": [damaged(rng, block)]})
    table = {"type": rng.choice(RECORD_TYPES), "message": message, "display": text(rng)}
    line = bytearray(json.dumps(damaged(rng, table), separators=(",", ":")).encode())
    if rng.random() < 0.1:
        line[rng.randrange(len(line))] = rng.choice(b'"\\{}\xff\0,')
    return bytes(line) + b"\n"


def read(path, source, agent="claude"):
    """Read a file, check that all of it is fit to store, and return its rows."""
    policy = PolicyLoader(Places(os.environ)).current()
    step = read_step(Job(SourceFile(str(path), source, agent)), policy)
    chunks = [pack_chunk(chunk) for chunk in step.chunks]
    rows = [row for chunk in chunks for row in chunk.rows]
    for fields in (*(row.columns for row in rows), *(chunk.owner for chunk in chunks)):
        text = "".join(field for field in fields if isinstance(field, str))
        assert text.encode("utf-8", "replace").decode() == text
    for row in rows:
        _, _, moment, *_, body = row.columns
        assert isinstance(from_body(body), str) and 0 <= moment < 2**63
    assert json.dumps(step.job.skipped, ensure_ascii=False).encode()
    return rows


def mutated(rng, item):
    """Return a copy of a JSON value in which one value, at any depth, is replaced or added."""
    is_container = isinstance(item, dict | list) and len(item) > 0
    if not is_container or rng.random() < 0.1:
        return value(rng)
    if isinstance(item, dict) and rng.random() < 0.2:
        added = rng.choice(["item", "error", "result", "source", "ordinal", *KEYS])
        return {added: value(rng), **item}
    places = list(item) if isinstance(item, dict) else range(len(item))
    place = rng.choice(places)
    changed = item.copy()
    changed[place] = mutated(rng, item[place])
    return changed


def test_made_up_records(tmp_path):
    path = tmp_path / "s.jsonl"
    count = 0
    for rng in rounds(100):
        path.write_bytes(b"".join(record(rng) for _ in range(10)))
        count += len(read(path, Source.TRANSCRIPT) + read(path, Source.PROMPT_LOG))
    assert count > 250


@pytest.mark.parametrize("dialect", FILE_DIALECTS)
def test_each_agents_records_with_wrong_values(home, dialect):
    s = start(home, dialect)
    converse(s)
    records = [json.loads(line) for line in s.path.read_bytes().splitlines()]
    count = 0
    for rng in rounds(80):
        variants = [rng.choice([each, mutated(rng, each)]) for each in records]
        s.path.write_text("".join(json.dumps(each) + "\n" for each in variants))
        count += len(read(s.path, Source.TRANSCRIPT, s.agent))
    assert count > 150


def test_markdown(tmp_path):
    for rng in rounds(300):
        source = rng.choice(["", "---\nname: "]) + text(rng, 60)
        data = source.encode(rng.choice(["utf-8", "utf-8", "utf-16"]), "surrogatepass")
        path = tmp_path / rng.choice(["a.md", "MEMORY.md"])
        path.write_bytes(data)
        lines = [row.line for row in read(path, rng.choice([Source.MEMORY, Source.NOTE]))]
        assert lines == sorted(lines)
        assert all(1 <= line <= len(data) for line in lines)


@pytest.fixture
def engine(home):
    """An index of random records and notes."""
    rng = random.Random(0)
    s = home.session(name="12345678")
    s.user("a quokka")
    s.raw(b"".join(record(rng) for _ in range(400)))
    for number in range(20):
        home.memory_file(f"{number}.md", text(rng, 80).encode("utf-8", "surrogatepass"))
    return home.engine()


def test_queries(engine):
    found = 0
    for rng in rounds(60):
        corpus = rng.choice(["history", "memory"])
        arguments = {"query": text(rng)}
        if rng.random() < 0.2:
            name = rng.choice(["project", "since", "file" if corpus == "history" else "type"])
            arguments[name] = text(rng, 3)
        with suppress(UsageError):
            results = engine.search([corpus], parse_request(arguments, corpus), Caller())
            found += results.size
            assert json.dumps(results_data(results))
            assert len(render_results(results, Style()).encode()) > 10
            for hit in results.hits:
                size = len(hit.snippet.text)
                assert all(0 <= start < end <= size for start, end in hit.snippet.marks)
    assert found > 40


def test_refs(home, engine):
    pages_read = 0
    for rng in rounds(80):
        note = home.projects / "-code-app" / "memory" / f"{rng.randrange(20)}.md"
        numbers = f"{rng.randrange(420)}-{rng.randrange(420)}"[: rng.randrange(8)]
        ref = rng.choice(["12345678", "1", str(note), text(rng, 4)])
        ref += rng.choice(["", ":" + numbers, text(rng, 3)])
        arguments = {"ref": ref, "offset": rng.choice([0, 0, 3, 10**6])}
        with suppress(UsageError, NotFoundError):
            page = engine.read(parse_request(arguments, "history"), Caller())
            pages_read += 1
            assert json.dumps(page_data(page))
            assert 0 < len(render_page(page, Style()).encode()) <= 80_000
    assert pages_read > 10


@pytest.mark.parametrize("ref", ["\ud83d/a.md", "~\ud83d/a.md"])
def test_a_ref_that_can_name_no_file_is_refused(engine, ref):
    with pytest.raises((UsageError, NotFoundError), match="`ref`"):
        engine.read(parse_request({"ref": ref}, "memory"), Caller())
