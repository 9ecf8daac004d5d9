"""What the speed benchmarks share: scratch homes, timing, and tables. They need Linux."""

import json
import os
import statistics
import subprocess
import time
import uuid
from pathlib import Path

from tests.conftest import VARIABLES


def environment(home, claude=None):
    """Return an environment in which klodmem stores all that it writes below a scratch home."""
    home.mkdir(parents=True, exist_ok=True)
    env = {name: value for name, value in os.environ.items() if not name.startswith(VARIABLES)}
    env["HOME"] = str(home)
    if claude:
        env |= {"CLAUDE_CONFIG_DIR": str(claude), "KLODMEM_HOME": str(home / "data")}
    return env


def timed(action, *arguments, **options):
    """Return the seconds that a call takes."""
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def run(command, env=None, stdin=b"", cwd=None):
    """Return the seconds that a command takes. It may find nothing, but must not fail."""
    started = time.perf_counter()
    done = subprocess.run(command, env=env, input=stdin, cwd=cwd, capture_output=True)
    assert done.returncode in (0, 1), done.stderr
    return time.perf_counter() - started


def p95(values):
    return sorted(values)[int(0.95 * len(values))]


def heading(title):
    print(f"\n| {title} | klodmem | Baseline | Ratio |\n|---|---|---|---|")


def report(figure, ours, baseline=None, unit="s"):
    """Print a row of a table."""
    cells = [figure, _amount(ours, unit), "", ""]
    if baseline:
        cells[2:] = _amount(baseline, unit), f"{ours / baseline:.2f}"
    print(f"| {' | '.join(cells)} |", flush=True)


def _amount(value, unit):
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def compare(figure, baseline, pairs):
    """Print the median and the 95th percentile of some pairs of seconds."""
    ours, theirs = zip(*pairs, strict=True)
    for name, percentile in (("p50", statistics.median), ("p95", p95)):
        milliseconds = 1000 * percentile(ours), 1000 * percentile(theirs)
        report(f"{figure} {name}; {baseline}", *milliseconds, "ms")


def resident_megabytes(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith("VmRSS"))


def cpu_seconds(pid):
    """Return the processor time of all of a process's threads, also of those that have ended."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def append_prompt(path, text):
    """Add a prompt to a transcript."""
    record = {
        "type": "user",
        "uuid": str(uuid.uuid4()),
        "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "message": {"role": "user", "content": text},
    }
    with open(path, "a") as file:
        file.write(json.dumps(record) + "\n")


def wait_until(condition, seconds=600):
    """Return the seconds until a condition holds."""
    started = time.perf_counter()
    while not condition():
        assert time.perf_counter() - started < seconds, "it never happened"
        time.sleep(0.01)
    return time.perf_counter() - started
