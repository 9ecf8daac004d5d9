"""Seeded fuzzing of the readers, queries and refs. FUZZ_SECONDS=180 runs each for that long, on new seeds."""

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
from tests.sources.agents import FILE_DIALECTS, start

PIECES = [
    *"""quokka wombat getUserById a1b2c3d4 C++ ??= 用户 缓存 캐시를 แคช é İ ß ﬁ ㎒ ½ ⑴ ǅ ŉ 😀 <private>
    </private> token= :// @ <system-reminder> <command-args> </command-args> <command-name>
    <bash-input> <task-notification> NOT NEAR( " “ * ' \\ / --- ``` # ## name: type: metadata:
    description: > | - [a](b.md) === : . .md 0 1 12 99999999999 2026-02-30 may 31 ~ %""".split(),
    *(
        " ",
        " ",
        " ",
        "\n",
        "\n",
        "\r",
        "\t",
        "\0",
        "\x1b[",
        "\u0301",
        "\u00ad",
        "\u2028",
        "\ud83d",
        "\ufeff",
        "\ufdfa",
    ),
]
KEYS = """type message content text uuid timestamp cwd sessionId gitBranch isMeta id name input tool_use_id is_error
    attachment prompt operation aiTitle command file_path thinking display project pastedContents""".split()
TYPES = "user assistant attachment queue-operation ai-title relocated text tool_use tool_result enqueue".split()


@pytest.fixture
def rounds():
    def generate(count):
        if seconds := float(os.environ.get("FUZZ_SECONDS", 0)):
            deadline = time.monotonic() + seconds
            seeds = iter(
                lambda: random.getrandbits(32) if time.monotonic() < deadline else None, None
            )
        else:
            seeds = range(count)
        return map(random.Random, seeds)

    return generate


def text(rng, most=12):
    pieces = rng.choices(PIECES, k=rng.randrange(most))
    return "".join(chr(rng.randrange(0x3400)) if rng.random() < 0.1 else piece for piece in pieces)


def value(rng, depth=0):
    choice = rng.randrange(8 if depth < 3 else 5)
    if choice == 5:
        return [value(rng, depth + 1) for _ in range(rng.randrange(3))]
    if choice > 5:
        return {key: value(rng, depth + 1) for key in rng.sample(KEYS, 4)}
    return [
        text(rng),
        text(rng),
        rng.choice(TYPES),
        rng.choice([None, True, -1, 1e999, 10**30]),
        "9999-12-31",
    ][choice]


def record(rng):
    def damaged(table):
        return table | {key: value(rng) for key in rng.sample(KEYS, rng.randrange(4))}

    block = {
        "type": rng.choice(TYPES[6:9]),
        "text": text(rng),
        "content": text(rng),
        "input": value(rng),
        "id": "a",
    }
    message = damaged({"content": [damaged(block | {"name": "Bash", "tool_use_id": "a"})]})
    table = {
        "type": rng.choice([*TYPES[:6], "user", "assistant"]),
        "message": message,
        "display": text(rng),
    }
    line = bytearray(json.dumps(damaged(table), separators=(",", ":")).encode())
    if rng.random() < 0.1:
        line[rng.randrange(len(line))] = rng.choice(b'"\\{}\xff\0,')
    return bytes(line) + b"\n"


def read(path, source, agent="claude"):
    """All that is read of a file must be fit to store."""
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
    """With one value, at any depth, replaced or added."""
    if not (isinstance(item, dict | list) and item) or rng.random() < 0.1:
        return value(rng)
    if isinstance(item, dict) and rng.random() < 0.2:
        return {
            rng.choice(["item", "error", "result", "source", "ordinal", *KEYS]): value(rng),
            **item,
        }
    item, place = (
        item.copy(),
        rng.choice(list(item) if isinstance(item, dict) else range(len(item))),
    )
    item[place] = mutated(rng, item[place])
    return item


def test_made_up_records(rounds, tmp_path):
    count = 0
    for rng in rounds(100):
        (path := tmp_path / "s.jsonl").write_bytes(b"".join(record(rng) for _ in range(10)))
        count += len(read(path, Source.TRANSCRIPT) + read(path, Source.PROMPT_LOG))
    assert count > 250


@pytest.mark.parametrize("dialect", FILE_DIALECTS)
def test_each_agents_records_with_wrong_values(rounds, home, dialect):
    s = start(home, dialect)
    s.user("a quokka")
    s.run("make", "no wombat", error=True)
    s.edit("a.py", "a", "b")
    s.search("quokka")
    s.interrupt()
    s.say("Done.")
    records, count = [json.loads(line) for line in s.path.read_bytes().splitlines()], 0
    for rng in rounds(150):
        s.path.write_text(
            "".join(json.dumps(rng.choice([each, mutated(rng, each)])) + "\n" for each in records)
        )
        count += len(read(s.path, Source.TRANSCRIPT, s.agent))
    assert count > 300


def test_markdown(rounds, tmp_path):
    for rng in rounds(300):
        source = rng.choice(["", "---\nname: "]) + text(rng, 60)
        data = source.encode(rng.choice(["utf-8", "utf-8", "utf-16"]), "surrogatepass")
        (path := tmp_path / rng.choice(["a.md", "MEMORY.md"])).write_bytes(data)
        lines = [passage.line for passage in read(path, rng.choice([Source.MEMORY, Source.NOTE]))]
        assert lines == sorted(lines) and all(1 <= line <= len(data) for line in lines)


@pytest.fixture
def engine(home):
    rng = random.Random(0)
    s = home.session(name="12345678")
    s.user("a quokka")
    s.raw(b"".join(record(rng) for _ in range(400)))
    for number in range(20):
        home.memory_file(f"{number}.md", text(rng, 80).encode("utf-8", "surrogatepass"))
    return home.engine()


def test_queries(rounds, engine):
    found = 0
    for rng in rounds(60):
        corpus = rng.choice(["history", "memory"])
        extra = {
            rng.choice(["project", "since", "file" if corpus == "history" else "type"]): text(
                rng, 3
            )
        }
        with suppress(UsageError):
            request = parse_request(
                {"query": text(rng), **(extra if rng.random() < 0.2 else {})}, corpus
            )
            results = engine.search([corpus], request, Caller())
            found += results.size
            assert (
                json.dumps(results_data(results))
                and len(render_results(results, Style()).encode()) > 10
            )
            for hit in results.hits:
                assert all(
                    0 <= start < end <= len(hit.snippet.text) for start, end in hit.snippet.marks
                )
    assert found > 40


def test_refs(rounds, engine):
    read = 0
    for rng in rounds(80):
        note = os.path.join(
            engine.places.claude, "projects", "-code-app", "memory", f"{rng.randrange(20)}.md"
        )
        numbers = f"{rng.randrange(420)}-{rng.randrange(420)}"[: rng.randrange(8)]
        ref = rng.choice(["12345678", "1", note, text(rng, 4)]) + rng.choice(
            ["", ":" + numbers, text(rng, 3)]
        )
        with suppress(UsageError, NotFoundError):
            request = parse_request({"ref": ref, "offset": rng.choice([0, 0, 3, 10**6])}, "history")
            page = engine.read(request, Caller())
            read += 1
            assert (
                json.dumps(page_data(page))
                and 0 < len(render_page(page, Style()).encode()) <= 80_000
            )
    assert read > 10


@pytest.mark.parametrize("ref", ["\ud83d/a.md", "~\ud83d/a.md"])
def test_a_ref_that_can_name_no_file_is_refused(engine, ref):
    with pytest.raises((UsageError, NotFoundError), match="`ref`"):
        engine.read(parse_request({"ref": ref}, "memory"), Caller())
