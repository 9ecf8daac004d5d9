"""klodmem's speed, each figure beside its baseline from the same run. Linux only: it reads /proc.

python -m tests.benchmarks.speed --megabytes 50 500     made-up histories of these sizes
python -m tests.benchmarks.speed --folder CLAUDE_FOLDER  a real one, which is only read
python -m tests.benchmarks.speed --fixed                 the figures that need no particular size
"""

import argparse
import compileall
import json
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

import klodmem
from klodmem._config import Places
from klodmem._index import schema
from klodmem._index.database import Database
from klodmem._index.read.snapshot import Snapshot
from klodmem._index.write.indexer import Indexer, SyncOptions
from klodmem._search.rank.nearest import VectorTable
from klodmem._store.policy import PolicyFiles
from tests.benchmarks.baselines import PlainIndex
from tests.benchmarks.generate import generate, queries
from tests.client import KLODMEM, Client

BASELINES = [sys.executable, str(Path(__file__).with_name("baselines.py"))]


def report(figure, ours, baseline=None, unit="s"):
    beside = (
        f"{baseline:,.3g} {unit} | {ours / baseline:.2f}×"
        if baseline and baseline < 1000
        else (f"{baseline:,.0f} {unit} | {ours / baseline:.2f}×" if baseline else " | ")
    )
    print(f"| {figure} | {ours:,.{0 if ours >= 100 else 2}f} {unit} | {beside} |", flush=True)


def p95(values):
    return sorted(values)[int(0.95 * len(values))]


def timed(action, *arguments, **options):
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def run(command, env=None):
    return timed(subprocess.run, command, env=env, check=True, stdout=subprocess.DEVNULL)


def environment(claude, data):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("CLAUDE", "KLODMEM_"))}
    return clean | {"HOME": str(data.parent), "CLAUDE_CONFIG_DIR": str(claude), "KLODMEM_HOME": str(data)}


def memory(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(field))


def cpu_seconds(pid):
    return sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{pid}/task").iterdir()) / 1e9


def build(env):
    """Wall time, and the peak memory of the largest process, workers included."""
    wrapper = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=2);"
    wrapper += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    shutil.rmtree(env["KLODMEM_HOME"], ignore_errors=True)
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", wrapper, *KLODMEM, "index"], env=env, capture_output=True, check=True)
    return time.perf_counter() - started, int(done.stdout) / 1024


def line(text):
    message = {"role": "user", "content": text}
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return json.dumps({"type": "user", "uuid": str(uuid.uuid4()), "timestamp": stamp, "message": message}) + "\n"


def append(path, text):
    with open(path, "a") as file:
        file.write(line(text))


def measure_history(claude, scratch, count, *, writable):
    data = scratch / "data"
    env = environment(claude, data)
    size = sum(path.stat().st_size for path in (claude / "projects").rglob("*.jsonl"))
    print(f"\n| {size / 1e6:,.0f} MB | klodmem | baseline | ratio |\n|---|---|---|---|")
    rounds = [(run([*BASELINES, "parse", claude / "projects"]), *build(env)) for _ in range(3 if size < 1e9 else 1)]
    parse, seconds, _ = map(statistics.median, zip(*rounds, strict=True))
    report("Full build; json.loads on each line", seconds, parse)
    report("Peak memory of any process", max(peak for *_, peak in rounds), unit="MB")
    report("Data folder; transcripts", sum(p.stat().st_size for p in data.rglob("*")) / 1e6, size / 1e6, "MB")

    with closing(sqlite3.connect(data / "index.db")) as db:
        plain = PlainIndex(
            scratch / "plain.db", (schema.from_body(b) for (b,) in db.execute("SELECT body FROM history"))
        )
    asked = [query for _, query in queries(claude, count)]
    with Client(env=env) as leader, Client(env=env) as window:
        leader.history("warm")
        time.sleep(2)
        window.history("warm")
        pairs = [(timed(window.history, query), timed(plain.search, query)) for query in asked]
        ours, theirs = zip(*pairs, strict=True)
        report("Search p50; plain FTS5", 1000 * statistics.median(ours), 1000 * statistics.median(theirs), "ms")
        report("Search p95; plain FTS5", 1000 * p95(ours), 1000 * p95(theirs), "ms")
        if writable:
            report("Write to found in another window, p95", 1000 * freshness(claude, window), unit="ms")
    (scratch / "plain.db").unlink()
    shutil.rmtree(data)
    with Client(env=env) as first:
        waits = []
        while len(waits) < len(asked):
            started = time.perf_counter()
            if "Still indexing" not in first.history(asked[len(waits)]):
                break
            waits.append(time.perf_counter() - started)
        if len(waits) > 1:
            report("Search p95 during the first build", 1000 * p95(waits), unit="ms")
        if size < 1e9:
            idle(first, env)


def freshness(claude, window):
    path = next((claude / "projects").iterdir()) / f"{uuid.uuid4()}.jsonl"
    delays = []
    try:
        for _ in range(40):
            time.sleep(random.uniform(0.05, 0.2))
            word = f"fresh{random.randrange(10**9)}"
            started = time.perf_counter()
            append(path, word)
            while window.history(word).startswith("Nothing"):
                time.sleep(0.005)
            delays.append(time.perf_counter() - started)
    finally:
        path.unlink()
    return p95(delays)


def idle(server, env):
    """The server that has just built the index and answered searches, and so is the largest."""
    while "Still indexing" in server.history("ready"):
        time.sleep(0.5)
    time.sleep(8)
    with Client([*BASELINES, "serve"], env=env) as empty:
        before = cpu_seconds(server.process.pid)
        time.sleep(60)
        report("Idle server, share of a core", (cpu_seconds(server.process.pid) - before) / 0.6, unit="%")
        report("Idle server's memory; empty server", *(memory(c.process.pid, "VmRSS") for c in (server, empty)), "MB")


def measure_fixed(scratch):
    print("\n| Any size | klodmem | baseline | ratio |\n|---|---|---|---|")
    generate(scratch / "many", 50, files=5000)
    env = environment(scratch / "many", scratch / "data")
    build(env)

    def handshake(command):
        started = time.perf_counter()
        with Client(command, env=env):
            return time.perf_counter() - started

    pairs = [(handshake(KLODMEM), handshake([*BASELINES, "serve"])) for _ in range(11)]
    report("Start to handshake; empty server", *map(statistics.median, zip(*pairs, strict=True)))
    asked = [query for _, query in queries(scratch / "many", 15)]
    pairs = [
        (run([*KLODMEM, "search", "--", query], env), run([sys.executable, "-c", "import mcp"])) for query in asked
    ]
    report("`klodmem search`, 5,000 files; importing mcp", *map(statistics.median, zip(*pairs, strict=True)))
    report("Append to a 1 GB transcript; to one of 1 MB", *(append_cost(scratch, size) for size in (1000, 1)), "ms")
    report("Scan of 200,000 vectors; bare matrix product", *vector_scan(scratch), "ms")


def append_cost(scratch, megabytes):
    claude = scratch / f"one-{megabytes}"
    generate(claude, megabytes, files=1)
    places = Places.from_environment(environment(claude, scratch / f"data-{megabytes}"))
    indexer = Indexer(Database(places), PolicyFiles(places))
    indexer.sync(SyncOptions(wait=1))
    (path,) = claude.rglob("*.jsonl")
    costs = []
    for number in range(50):
        append(path, f"one more line, number {number}")
        costs.append(timed(indexer.sync, SyncOptions(wait=1), [str(path)]))
    shutil.rmtree(claude)
    return 1000 * statistics.median(costs)


def vector_scan(scratch):
    import numpy

    matrix = numpy.random.default_rng(0).standard_normal((200_000, 384), dtype="f")
    places = Places.from_environment(environment(scratch, scratch / "vectors"))
    with Database(places).connect() as db:
        db.execute("BEGIN")
        db.executemany("INSERT INTO vectors VALUES (NULL, 1, 'history', ?, ?)", enumerate(map(bytes, matrix)))
        db.commit()
        table, snapshot, query = VectorTable(1, "history"), Snapshot(db), matrix[7]
        scan = lambda: next(table.nearest(snapshot, query.tobytes(), 0))  # noqa: E731
        scan()
        pairs = [(timed(scan), timed(matrix.__matmul__, query)) for _ in range(21)]
    return [1000 * statistics.median(values) for values in zip(*pairs, strict=True)]


def main():
    compileall.compile_dir(Path(klodmem.__file__).parent, quiet=1)  # as an install does, and `mcp` has had done
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=float, nargs="*", default=[])
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--queries", type=int, default=120)
    args = parser.parse_args()
    if not (args.megabytes or args.folder or args.fixed):
        parser.error("give --megabytes, --folder or --fixed")
    for megabytes in args.megabytes:
        with tempfile.TemporaryDirectory() as scratch:
            generate(Path(scratch, "claude"), megabytes)
            measure_history(Path(scratch, "claude"), Path(scratch), args.queries, writable=True)
    with tempfile.TemporaryDirectory() as scratch:
        if args.folder:
            measure_history(args.folder.resolve(), Path(scratch), args.queries, writable=False)
        if args.fixed:
            measure_fixed(Path(scratch))


if __name__ == "__main__":
    main()
