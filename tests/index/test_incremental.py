"""An index built step by step equals one built afresh."""

import os
import random
from unittest.mock import Mock

import pytest

from klodmem._index import freshness
from klodmem._model import Caller
from klodmem._search.request import parse_request
from tests.support import Session, mostly_slow

WORDS = "quokka wombat numbat getUserById cache deploy 用户 failed C++ stale".split()
QUERIES = (
    "quokka",
    "wombat cache",
    "why did the deploy fail",
    "user",
    "用户",
    "numbta stale",
    "C++",
)


def phrase(rng):
    return " ".join(rng.choices(WORDS, k=rng.randrange(1, 6)))


def append(rng, home, s):
    text = phrase(rng)
    rng.choice(
        [
            lambda: (s.user(text), home.log_prompt(s, text)),
            lambda: s.claude(text * rng.choice([1, 200])),
            lambda: s.call("Bash", command=text),
            lambda: s.result(
                text, error=rng.random() < 0.5, call_id=getattr(s, "last_call", "none")
            ),
            lambda: s.record(
                type="queue-operation", operation="enqueue", content=rng.choice(WORDS)
            ),
            lambda: s.user(rng.choice(WORDS)),
            lambda: s.title(text),
        ]
    )()


def partial_line(rng, home, s):
    line = s.encode(type="user", message={"content": phrase(rng)})
    cut = rng.choice([rng.randrange(len(line)), len(line) - 1])
    s.raw(line[:cut])
    home.refs("quokka")
    s.raw(line[cut:] if rng.random() < 0.7 else b"")


def rewrite(rng, home, s):
    lines = s.path.read_bytes().splitlines(keepends=True)
    s.path.write_bytes(b"".join(line for line in lines if rng.random() < 0.6))
    for _ in range(rng.randrange(4)):
        s.claude(phrase(rng) * 20)


def edit_in_place(rng, home, s):
    """Only the two ends are verified, so this edit shows in that the file did not grow."""
    home.refs("quokka")
    before = s.path.stat()
    s.path.write_bytes(s.path.read_bytes().replace(b"quokka", b"wombat", 1))
    os.utime(s.path, ns=(before.st_atime_ns, before.st_mtime_ns + 1000))
    home.refs("quokka")


def truncate(rng, home, s):
    os.truncate(s.path, rng.randrange(s.path.stat().st_size + 1))


def move(rng, home, s):
    target = home.projects / f"-code-{rng.choice('abc')}" / s.path.name
    target.parent.mkdir(exist_ok=True)
    s.path = s.path.replace(target)


def note(rng, home, s):
    path = home.memory(f"note{rng.randrange(3)}", f"# {phrase(rng)}\n{phrase(rng)}")
    if rng.random() < 0.3:
        path.unlink()


@pytest.mark.parametrize("seed", mostly_slow(range(16), 4))
def test_any_sequence_of_changes(home, seed):
    home.configure(archive=False)
    rng = random.Random(seed)
    home.session().user("a quokka to start with")
    sessions: list[Session] = []
    steps = [append] * 10 + [
        partial_line,
        partial_line,
        rewrite,
        edit_in_place,
        truncate,
        move,
        note,
        note,
    ]
    for _ in range(70):
        if len(sessions) < 3:
            sessions.append(
                rng.choice(sessions).fork() if sessions and rng.random() < 0.5 else home.session()
            )
        elif rng.random() < 0.04:
            sessions.pop(rng.randrange(3)).path.unlink()
        else:
            rng.choice(steps)(rng, home, rng.choice(sessions))
        if rng.random() < 0.6:
            home.refs("quokka")
    home.assert_like_fresh(*QUERIES)


def test_lost_middle_lines_are_noticed_though_the_file_has_grown(home):
    home.configure(archive=False)
    s = home.session()
    for text in ("start " * 400, "the quokka", "end"):
        s.user(text)
    assert home.refs("quokka")
    first, _, last = s.path.read_bytes().splitlines(keepends=True)
    s.path.write_bytes(first + last)
    ref = s.user("a wombat " * 100)
    assert (home.refs("quokka"), home.refs("wombat")) == ([], [ref])


def test_a_moved_transcript_is_found_once_at_its_new_place(home):
    s = home.session()
    s.user("quokka")
    home.refs("quokka")
    move(random.Random(0), home, s)
    assert [(hit["path"], hit["count"]) for hit in home.hits("quokka")] == [(str(s.path), 1)]


def test_an_append_is_read_from_the_saved_offset(home):
    s = home.session()
    for text in ("start " * 400, "the quokka", "end " * 400):
        s.user(text)
    assert home.refs("quokka") == [f"{s.handle}:2"]
    with open(
        s.path, "r+b"
    ) as file:  # where no checksum looks, so only reading it again would tell
        file.seek(s.path.read_bytes().index(b"quokka"))
        file.write(b"numbat")
    ref = s.user("a wombat")
    assert (home.refs("wombat"), home.refs("numbat")) == ([ref], [])


@pytest.mark.slow
def test_workers_build_what_one_process_builds(home):
    sessions = [home.session() for _ in range(3)]
    for s in sessions:
        s.fill(3.2)
        home.refs("filler")
    home.assert_like_fresh("n7 filler", "w17 w18")


@pytest.mark.slow
def test_a_secret_learnt_during_a_build_leaves_the_steps_before_beside_and_after_it(home):
    value, sessions = "Zq7vLp2x9Km4", [home.session() for _ in range(3)]
    for step in range(3):
        for s in sessions:
            s.claude(f"the quokka ran mysql%20{value}, and {value} in step {step}")
            s.fill(3.2)
        if step == 0:
            sessions[1].user(f"DB_PASSWORD={value}")
    home.run("index")
    assert home.refs("quokka") and not home.holds(value)


def test_a_changed_end_is_noticed_though_the_start_and_the_line_ends_are_the_same(home):
    s = home.session()
    s.user("start " * 400)
    s.user("the quokka")
    assert home.refs("quokka")
    with open(s.path, "r+b") as file:
        file.seek(s.path.read_bytes().index(b"quokka"))
        file.write(b"numbat")
    s.user("more")
    assert (home.refs("quokka"), home.refs("numbat")) == ([], [f"{s.handle}:2"])


def test_a_search_that_could_not_look_at_all_files_does_not_deny_flatly(home, monkeypatch):
    monkeypatch.setattr(freshness, "_FEW_FILES", 0)
    monkeypatch.setattr(freshness, "_QUICK_LOOK_SECONDS", -60)  # Every look counts as slow.
    home.session().user("hello")
    engine = home.engine()
    engine.index.sync()
    engine.index.serve_with(Mock(is_watching=lambda: True))  # a watcher that misses everything

    def search(word):
        return engine.search(["history"], parse_request({"query": word}, "history"), Caller())

    home.session().user("a quokka")
    assert search("quokka").hits
    home.session().user("a wombat")
    missed = search("wombat")
    assert not missed.hits and "newest text may be missing" in str(missed.notices)
