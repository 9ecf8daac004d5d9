"""klodmem's speed, each figure beside its baseline from the same run. Linux only: it reads /proc.

python -m tests.benchmarks.speed --folder CLAUDE_FOLDER --questions FILE...   a real history, which is only read
python -m tests.benchmarks.speed --folder ... --questions ... --grow 500      the same, grown with altered copies
python -m tests.benchmarks.speed --megabytes 50 500                           made-up histories of these sizes
python -m tests.benchmarks.speed --growth                                     filters and orders, as files grow tenfold
python -m tests.benchmarks.speed --fixed                                      the figures that need no particular size
"""

import argparse
import compileall
import json
import os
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
from klodmem._index import rowids, schema
from klodmem._index.database import Database
from klodmem._index.indexer import Indexer, SyncOptions
from klodmem._index.snapshot import Snapshot
from klodmem._keep.policy import PolicyLoader
from klodmem._model import Form
from klodmem._search.fusion import VectorTable
from tests.benchmarks.baselines import PlainIndex
from tests.benchmarks.generate import generate, queries
from tests.benchmarks.grow import grow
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
    clean = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("CLAUDE", "KLODMEM_"))
    }
    return clean | {
        "HOME": str(data.parent),
        "CLAUDE_CONFIG_DIR": str(claude),
        "KLODMEM_HOME": str(data),
    }


def memory(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(field))


def cpu_seconds(pid):
    """Of all its threads, also those that have ended."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def build(env, *, archive=True):
    """Wall time, and the peak memory of the largest process, workers included."""
    wrapper = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=2);"
    )
    wrapper += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    shutil.rmtree(env["KLODMEM_HOME"], ignore_errors=True)
    if not archive:
        run([*KLODMEM, "archive", "off"], env)
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", wrapper, *KLODMEM, "index"], env=env, capture_output=True, check=True
    )
    return time.perf_counter() - started, int(done.stdout) / 1024


def line(text):
    message = {"role": "user", "content": text}
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return (
        json.dumps(
            {"type": "user", "uuid": str(uuid.uuid4()), "timestamp": stamp, "message": message}
        )
        + "\n"
    )


def append(path, text):
    with open(path, "a") as file:
        file.write(line(text))


def measure_history(claude, scratch, questions, *, writable):
    data = scratch / "data"
    env = environment(claude, data)
    size = sum(path.stat().st_size for path in (claude / "projects").rglob("*.jsonl"))
    print(f"\n| {size / 1e6:,.0f} MB | klodmem | baseline | ratio |\n|---|---|---|---|")
    measure_build(claude, env, rounds=3 if size < 1e9 else 1)
    report("Index; transcripts", (data / "index.db").stat().st_size / 1e6, size / 1e6, "MB")
    report(
        "Archive; transcripts",
        sum(p.stat().st_size for p in (data / "archive").rglob("*")) / 1e6,
        size / 1e6,
        "MB",
    )

    with closing(sqlite3.connect(data / "index.db")) as db:
        plain = PlainIndex(
            scratch / "plain.db",
            (schema.from_body(b) for (b,) in db.execute("SELECT body FROM history")),
        )
    asked = [question.query for question in questions]
    with two_windows(env) as window:
        compare(
            "Search",
            "plain FTS5",
            [(timed(window.history, q), timed(plain.search, q)) for q in asked],
        )
        reworded = [(q.query, list(q.also)) for q in questions if q.also]
        pairs = [
            (timed(window.history, query, also=also), timed(window.history, query))
            for query, also in reworded
        ]
        if pairs:
            compare("With rewordings", "the question alone", pairs)
        if writable:
            report(
                "Write to found in another window, p95", 1000 * freshness(claude, window), unit="ms"
            )
    if not writable:
        measure_hook(data, env)
    (scratch / "plain.db").unlink()
    shutil.rmtree(data)
    with Client(env=env) as first:
        waits = []
        while len(waits) < len(asked):
            started = time.perf_counter()
            if not re.search(
                "Still indexing|is writing to the index", first.history(asked[len(waits)])
            ):
                break
            waits.append(time.perf_counter() - started)
        if len(waits) > 1:
            report("Search p95 during the first build", 1000 * p95(waits), unit="ms")
        if size < 1e9:
            idle(first, env)


def measure_build(claude, env, rounds):
    """It leaves the index and the archive of a default build."""
    parses, plain, archiving = [], [], []
    for _ in range(rounds):
        parses.append(run([*BASELINES, "parse", claude / "projects"]))
        plain.append(build(env, archive=False))
        archiving.append(build(env))
    for figure, builds in (
        ("Full build, archive off", plain),
        ("Full build and archive", archiving),
    ):
        seconds = statistics.median(seconds for seconds, _ in builds)
        report(f"{figure}; json.loads on each line", seconds, statistics.median(parses))
    report("Peak memory of any process", max(peak for _, peak in plain + archiving), unit="MB")


def compare(figure, baseline, pairs):
    ours, theirs = zip(*pairs, strict=True)
    for name, percentile in (("p50", statistics.median), ("p95", p95)):
        report(
            f"{figure} {name}; {baseline}", 1000 * percentile(ours), 1000 * percentile(theirs), "ms"
        )


@contextmanager
def two_windows(env):
    """The second of two servers, once the first is watching."""
    with Client(env=env) as leader, Client(env=env) as window:
        leader.history("warm")
        time.sleep(3)
        window.history("warm")
        yield window


def measure_hook(data, env):
    """On the history's own failed commands, each in turn with a search for its last line."""
    with closing(sqlite3.connect(data / "index.db")) as db:
        rows = db.execute("SELECT id, body FROM history WHERE tool = 'Bash' AND part = 0")
        errors = [schema.from_body(body) for id, body in rows if rowids.form_of(id) is Form.ERROR]
    pairs = []
    for number, error in enumerate(errors[:: len(errors) // 80 + 1]):
        event = {
            "hook_event_name": "PostToolUseFailure",
            "session_id": str(number),
            "tool_name": "Bash",
        }
        event |= {"tool_input": {"command": "make"}}
        options = {"env": env, "stdout": subprocess.DEVNULL}
        hook = timed(
            subprocess.run,
            [*KLODMEM, "hook"],
            input=json.dumps(event | {"error": error}).encode(),
            **options,
        )
        pairs.append(
            (
                hook,
                timed(
                    subprocess.run,
                    [*KLODMEM, "search", "--", error.split("\n")[-1][:200]],
                    **options,
                ),
            )
        )
    if pairs:
        compare("`klodmem hook`", "`klodmem search`", pairs)


def measure_growth(scratch):
    """A common word, among 20,000 transcripts and among a tenth as many."""
    environments = []
    for files in (20_000, 2_000):
        generate(scratch / str(files), files / 25, files=files)
        environments.append(environment(scratch / str(files), scratch / f"data-{files}"))
        build(environments[-1])
    print("\n| A common word | 20,000 transcripts | 2,000 | growth |\n|---|---|---|---|")
    with two_windows(environments[0]) as large, two_windows(environments[1]) as small:
        project = re.search(r"Projects: ([^\s,]+)", small.history())[1]
        filters = [{"project": project}, {"role": "user"}, {"kind": "error"}, {"group": "session"}]
        filters += [
            {"since": "2026-04-01"},
            {"until": "2026-04-01"},
            {"since": "2027-01-01"},
        ]  # the last finds nothing
        for arguments in ({}, *filters, {"order": "newest"}, {"order": "oldest"}, {"offset": 500}):
            words = ["test", "file", "error", "config", "function"] * 3
            pairs = [
                [timed(server.history, word, **arguments) for server in (large, small)]
                for word in words
            ]
            medians = (1000 * statistics.median(seconds) for seconds in zip(*pairs, strict=True))
            report(json.dumps(arguments), *medians, "ms")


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
        report(
            "Idle server, share of a core",
            (cpu_seconds(server.process.pid) - before) / 0.6,
            unit="%",
        )
        report(
            "Idle server's memory; empty server",
            *(memory(c.process.pid, "VmRSS") for c in (server, empty)),
            "MB",
        )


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
        (run([*KLODMEM, "search", "--", query], env), run([sys.executable, "-c", "import mcp"]))
        for query in asked
    ]
    report(
        "`klodmem search`, 5,000 files; importing mcp",
        *map(statistics.median, zip(*pairs, strict=True)),
    )
    report(
        "Append to a 1 GB transcript; to one of 1 MB",
        *(append_cost(scratch, size) for size in (1000, 1)),
        "ms",
    )
    report("Scan of 200,000 vectors; bare matrix product", *vector_scan(scratch), "ms")


def append_cost(scratch, megabytes):
    claude = scratch / f"one-{megabytes}"
    generate(claude, megabytes, files=1)
    places = Places(environment(claude, scratch / f"data-{megabytes}"))
    indexer = Indexer(Database(places), PolicyLoader(places))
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
    places = Places(environment(scratch, scratch / "vectors"))
    with Database(places).connect() as db:
        db.execute("BEGIN")
        db.executemany(
            "INSERT INTO vectors VALUES (NULL, 1, 'history', ?, ?)", enumerate(map(bytes, matrix))
        )
        db.commit()
        table, snapshot, query = VectorTable(1, "history"), Snapshot(db), matrix[7]
        scan = lambda: next(table.nearest(snapshot, query.tobytes(), 0))  # noqa: E731
        scan()
        pairs = [(timed(scan), timed(matrix.__matmul__, query)) for _ in range(21)]
    return [1000 * statistics.median(values) for values in zip(*pairs, strict=True)]


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def made_up_questions(claude):
    return [Question(query, kind, (), (), "history") for kind, query in queries(claude, 120)]


def main():
    compileall.compile_dir(
        Path(klodmem.__file__).parent, quiet=1
    )  # as an install does, and `mcp` has had done
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--megabytes", type=float, nargs="*", default=[])
    parser.add_argument("--folder", type=Path)
    parser.add_argument(
        "--questions", nargs="+", default=[], help="as for `klodmem eval`; else they are made up"
    )
    parser.add_argument("--grow", type=float, metavar="MEGABYTES")
    parser.add_argument("--growth", action="store_true")
    parser.add_argument("--fixed", action="store_true")
    args = parser.parse_args()
    if not (args.megabytes or args.folder or args.growth or args.fixed):
        parser.error("give --folder, --megabytes, --growth or --fixed")
    if args.folder:
        with scratch_folder() as scratch:
            claude = args.folder.resolve()
            if args.grow:
                grow(claude, claude := scratch / "claude", args.grow)
            questions = [question for path in args.questions for question in load_questions(path)]
            measure_history(claude, scratch, questions or made_up_questions(claude), writable=False)
    for megabytes in args.megabytes:
        with scratch_folder() as scratch:
            generate(claude := scratch / "claude", megabytes)
            measure_history(claude, scratch, made_up_questions(claude), writable=True)
    for measure, is_wanted in ((measure_growth, args.growth), (measure_fixed, args.fixed)):
        if is_wanted:
            with scratch_folder() as scratch:
                measure(scratch)


if __name__ == "__main__":
    main()
