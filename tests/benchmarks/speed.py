"""klodmem's speed, each figure beside its baseline from the same run. Linux only.

python -m tests.benchmarks.speed --folder CLAUDE_FOLDER --questions FILE...
"""

import argparse
import compileall
import json
import random
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import klodmem
from klodmem._config import Places
from klodmem._control.evaluate import Question, load_questions
from klodmem._index import schema
from klodmem._index.database import Database
from klodmem._index.indexer import Indexer, SyncOptions
from klodmem._index.snapshot import Snapshot
from klodmem._keep.policy import PolicyLoader
from klodmem._search.fusion import VectorTable
from tests.benchmarks import waits
from tests.benchmarks.baselines import PlainIndex
from tests.benchmarks.generate import generate, queries
from tests.benchmarks.grow import grow
from tests.benchmarks.measuring import (
    append_prompt,
    compare,
    cpu_seconds,
    environment,
    heading,
    p95,
    report,
    resident_megabytes,
    run,
    timed,
    wait_until,
)
from tests.client import KLODMEM, Client

BASELINES = [sys.executable, str(Path(__file__).with_name("baselines.py"))]
PARTS = ("build", "search", "waits", "server")
# Runs a command, and prints the peak memory of its largest process in kilobytes.
WITH_PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=2)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def megabytes_of(paths):
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


def build(env):
    """Run `klodmem index`. Return its seconds, and the megabytes of its largest process."""
    command = [sys.executable, "-c", WITH_PEAK_MEMORY, *KLODMEM, "index"]
    started = time.perf_counter()
    done = subprocess.run(command, env=env, capture_output=True, check=True)
    return time.perf_counter() - started, int(done.stdout) / 1024


def measure_history(claude, scratch, questions, parts, *, is_writable):
    """Measure the chosen parts on one history."""
    home = scratch / "home"
    env = environment(home, claude)
    size = megabytes_of((claude / "projects").rglob("*.jsonl"))
    print(f"\n## {size:,.0f} MB")
    if "build" in parts:
        measure_builds(claude, scratch, size)
    if {"search", "waits"} & set(parts):
        build(env)
        with closing(sqlite3.connect(home / "data/index.db")) as db:
            texts = (schema.from_body(body) for (body,) in db.execute("SELECT body FROM history"))
            plain = PlainIndex(scratch / "plain.db", texts)
        with second_window(env) as window:
            plain_seconds = measure_search(window, plain, questions)
            if is_writable:
                measure_freshness(claude, window)
            if "waits" in parts:
                samples = waits.Samples(env, questions)
                waits.time_tool_calls(window, samples, plain_seconds)
        if "waits" in parts:
            waits.time_commands(env, samples, scratch)
        shutil.rmtree(home / "data")
    if "server" in parts:
        measure_first_server(env, questions)


def measure_builds(claude, scratch, size):
    """Time a default build, and rebuilds beside its archive. The agent's folder is in the home."""
    first_home, moved_home = scratch / "first", scratch / "moved"
    times = {"parse": [], "build": [], "rebuild": [], "moved": []}
    peaks = []

    def measure(name, home):
        (home / ".claude/klodmem/index.db").unlink(missing_ok=True)
        seconds, peak = build(environment(home))
        times[name].append(seconds)
        peaks.append(peak)

    for _ in range(3 if size < 1000 else 1):
        shutil.rmtree(moved_home, ignore_errors=True)
        (first_home / ".claude").mkdir(parents=True)
        (first_home / ".claude/projects").symlink_to(claude / "projects")
        times["parse"].append(run([*BASELINES, "parse", claude / "projects"]))
        measure("build", first_home)
        measure("rebuild", first_home)
        measure("moved", first_home.rename(moved_home))

    median = {name: statistics.median(seconds) for name, seconds in times.items()}
    heading("Building")
    report("The first build; `json.loads` on each line", median["build"], median["parse"])
    report("A rebuild; the first build", median["rebuild"], median["build"])
    report("A rebuild in a home that has moved; the first build", median["moved"], median["build"])
    report("Peak memory of any process", max(peaks), unit="MB")
    report("Index; transcripts", megabytes_of(moved_home.rglob("index.db")), size, "MB")
    report("Archive; transcripts", megabytes_of(moved_home.glob(".klodmem/**/*")), size, "MB")


@contextmanager
def second_window(env):
    """Yield the second of two servers, once the first is watching."""
    with Client(env=env) as leader, Client(env=env) as window:
        leader.history("warm")
        time.sleep(3)
        window.history("warm")
        yield window


def measure_search(window, plain, questions):
    """Ask each question through MCP and of plain FTS5 in turn. Return the latter's median."""
    heading("Searching")
    asked = [question.query for question in questions]
    pairs = [(timed(window.history, query), timed(plain.search, query)) for query in asked]
    compare("A question,", "plain FTS5", pairs)
    ours, theirs = zip(*pairs, strict=True)
    report("p95; p50", 1000 * p95(ours), 1000 * statistics.median(ours), "ms")

    reworded = [question for question in questions if question.also]
    pairs = [
        (timed(window.history, each.query, also=list(each.also)), timed(window.history, each.query))
        for each in reworded
    ]
    if pairs:
        compare("With rewordings,", "the question alone", pairs)
    return statistics.median(theirs)


def measure_freshness(claude, window):
    """Time how long a new prompt takes to be found by a server that is not the indexer."""
    path = next((claude / "projects").iterdir()) / f"{uuid.uuid4()}.jsonl"
    delays = []
    for _ in range(40):
        time.sleep(random.uniform(0.05, 0.2))
        word = f"fresh{random.randrange(10**9)}"
        append_prompt(path, word)
        delays.append(wait_until(lambda word=word: "Nothing" not in window.history(word)[:7]))
    path.unlink()
    report("From a write to found in another window, p95", 1000 * p95(delays), unit="ms")


def measure_first_server(env, questions):
    """Measure the server that builds the index: searches meanwhile, and its idling afterwards."""
    heading("The first server")
    with Client(env=env) as server:
        during_build = []
        for question in questions:
            started = time.perf_counter()
            if not re.search("Still indexing|is writing to the", server.history(question.query)):
                break
            during_build.append(time.perf_counter() - started)
        if len(during_build) > 1:
            report("Search p95 during the first build", 1000 * p95(during_build), unit="ms")

        wait_until(lambda: time.sleep(0.5) or "Still indexing" not in server.history("ready"))
        time.sleep(8)
        with Client([*BASELINES, "serve"], env=env) as empty:
            pids = server.process.pid, empty.process.pid
            before = cpu_seconds(pids[0])
            time.sleep(60)
            report("Idle, share of a core", 100 * (cpu_seconds(pids[0]) - before) / 60, unit="%")
            report("Idle, memory; an empty server", *map(resident_megabytes, pids), "MB")


def measure_growth(scratch):
    """Search for a common word among 20,000 transcripts, and among a tenth as many."""
    environments = []
    for files in (20_000, 2_000):
        generate(scratch / str(files), files / 25, files=files)
        environments.append(environment(scratch / f"home-{files}", scratch / str(files)))
        build(environments[-1])
    heading("A common word among 20,000 transcripts; among 2,000")
    with second_window(environments[0]) as large, second_window(environments[1]) as small:
        project = re.search(r"Projects: ([^\s,]+)", small.history())[1]
        variants = [
            {},
            {"project": project},
            {"role": "user"},
            {"kind": "error"},
            {"group": "session"},
            {"since": "2026-04-01"},
            {"until": "2026-04-01"},
            {"since": "2030-01-01"},  # This finds nothing.
            {"order": "newest"},
            {"order": "oldest"},
            {"offset": 500},
        ]
        for arguments in variants:
            medians = []
            for server in (large, small):
                words = ["test", "file", "error", "config", "function"] * 3
                seconds = [timed(server.history, word, **arguments) for word in words]
                medians.append(1000 * statistics.median(seconds))
            report(json.dumps(arguments), *medians, "ms")


def measure_fixed(scratch):
    """Measure what needs no particular size of history."""
    heading("Any size")
    generate(scratch / "many", 50, files=5000)
    env = environment(scratch / "home", scratch / "many")
    build(env)

    def handshake(command):
        started = time.perf_counter()
        with Client(command, env=env):
            return time.perf_counter() - started

    def medians(pairs):
        return [1000 * statistics.median(seconds) for seconds in zip(*pairs, strict=True)]

    pairs = [(handshake(KLODMEM), handshake([*BASELINES, "serve"])) for _ in range(11)]
    report("Start to handshake; an empty server", *medians(pairs), "ms")
    asked = [query for _, query in queries(scratch / "many", 15)]
    pairs = [(run([*KLODMEM, "search", "--", q], env), run(waits.BARE_PYTHON)) for q in asked]
    report("`klodmem search` among 5,000 files; a bare Python", *medians(pairs), "ms")
    pairs = zip(append_costs(scratch, 1000), append_costs(scratch, 1), strict=True)
    report("Append to a transcript of 1 GB; to one of 1 MB", *medians(pairs), "ms")
    report("Scan of 200,000 vectors; a bare matrix product", *medians(vector_scans(scratch)), "ms")


def append_costs(scratch, megabytes):
    """Return the seconds that indexing and archiving each of some new lines takes."""
    claude = scratch / f"one-{megabytes}"
    generate(claude, megabytes, files=1)
    places = Places(environment(scratch / f"home-{megabytes}", claude))
    indexer = Indexer(Database(places), PolicyLoader(places))
    indexer.sync(SyncOptions(wait=1))
    (path,) = claude.rglob("*.jsonl")
    costs = []
    for number in range(50):
        append_prompt(path, f"one more line, number {number}")
        costs.append(timed(indexer.sync, SyncOptions(wait=1), [str(path)]))
    shutil.rmtree(claude)
    return costs


def vector_scans(scratch):
    """Return pairs of seconds: for klodmem's scan of all vectors, and for numpy's alone."""
    import numpy

    matrix = numpy.random.default_rng(0).standard_normal((200_000, 384), dtype="f")
    query = matrix[7]
    with Database(Places(environment(scratch / "vectors", scratch))).connect() as db:
        db.execute("BEGIN")
        rows = enumerate(map(bytes, matrix))
        db.executemany("INSERT INTO vectors VALUES (NULL, 1, 'history', ?, ?)", rows)
        db.commit()
        table = VectorTable(1, "history")

        def scan():
            next(table.nearest(Snapshot(db), query.tobytes(), 0))

        scan()
        return [(timed(scan), timed(matrix.__matmul__, query)) for _ in range(21)]


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def made_up_questions(claude):
    return [Question(query, kind, ()) for kind, query in queries(claude, 120)]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="a real history, which is only read")
    parser.add_argument("--questions", nargs="+", default=[], help="as for `klodmem eval`")
    parser.add_argument("--grow", type=float, metavar="MEGABYTES", help="add altered copies")
    parser.add_argument("--megabytes", type=float, nargs="*", default=[], help="made-up histories")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--growth", action="store_true", help="filters, as files grow tenfold")
    parser.add_argument("--fixed", action="store_true", help="what needs no particular size")
    options = parser.parse_args()
    if not (options.megabytes or options.folder or options.growth or options.fixed):
        parser.error("give --folder, --megabytes, --growth or --fixed")
    return options


def main():
    options = parse_arguments()
    compileall.compile_dir(Path(klodmem.__file__).parent, quiet=1)  # as an install does
    if options.folder:
        with scratch_folder() as scratch:
            claude = options.folder.resolve()
            if options.grow:
                grow(claude, scratch / "claude", options.grow)
                claude = scratch / "claude"
            questions = [each for path in options.questions for each in load_questions(path)]
            questions = questions or made_up_questions(claude)
            measure_history(claude, scratch, questions, options.parts, is_writable=False)
    for megabytes in options.megabytes:
        with scratch_folder() as scratch:
            claude = scratch / "claude"
            generate(claude, megabytes)
            questions = made_up_questions(claude)
            measure_history(claude, scratch, questions, options.parts, is_writable=True)
    for measure, is_wanted in ((measure_growth, options.growth), (measure_fixed, options.fixed)):
        if is_wanted:
            with scratch_folder() as scratch:
                measure(scratch)


if __name__ == "__main__":
    main()
