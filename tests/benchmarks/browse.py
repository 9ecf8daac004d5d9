"""How soon `klodmem browse` is on the screen, and how soon its list follows a key.

python -m tests.benchmarks.browse --folder CLAUDE_FOLDER --questions FILE [--count 10]

The real command runs in a POSIX pseudo-terminal of 160×50, on an index that is already built.
The start of each question is typed at a steady pace, whether or not the list keeps up. A key's
time ends when a list that answers it has been drawn. The baseline is a Textual program that has
only an input line, and echoes it.
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import klodmem

PACE = 0.15  # seconds between keys: 80 words a minute
LENGTH = 40  # characters of a question
STARTS = 5
CTRL_U = b"\x15"

# Each program writes a line, with the time and the query, whenever it has drawn an answer.
REPORTING = """
import json, os, sys, time
def drawn(query):
    os.write(int(os.environ["REPORTS"]), json.dumps([time.monotonic(), query]).encode() + b"\\n")
"""
OURS = """
from klodmem._front.browser.app import Browser
from klodmem._front.cli import main
show = Browser._show
def show_and_report(self, request, found):
    show(self, request, found)
    self.call_after_refresh(drawn, request.query)
Browser._show = show_and_report
sys.argv[1:] = ["browse"]
main()
"""
BASELINE = """
from textual.app import App
from textual.widgets import Input
class Echo(App):
    def compose(self):
        yield Input()
    def on_mount(self):
        self.call_after_refresh(drawn, "")
    def on_input_changed(self, event):
        self.call_after_refresh(drawn, event.value)
Echo().run()
"""


def drain(terminal):
    """Read and drop what a program draws, so that it never waits for the screen."""
    with suppress(OSError):
        while os.read(terminal, 65536):
            pass


@contextmanager
def running(program, environment, folder):
    """Run a program, and yield its keyboard and its reports as they come."""
    import pty
    import termios

    keyboard, screen = pty.openpty()
    termios.tcsetwinsize(screen, (50, 160))
    reading, writing = os.pipe()
    process = subprocess.Popen(
        [sys.executable, "-c", REPORTING + program],
        stdin=screen,
        stdout=screen,
        stderr=screen,
        cwd=folder,
        env={**environment, "REPORTS": str(writing), "COLUMNS": "160", "LINES": "50"},
        pass_fds=[writing],
    )
    os.close(writing)
    os.close(screen)
    draining = threading.Thread(target=drain, args=(keyboard,))
    draining.start()
    try:
        with open(reading) as reports:
            yield keyboard, map(json.loads, reports)
    finally:
        process.kill()
        process.wait()
        draining.join()
        os.close(keyboard)


def time_to_first_screen(program, environment, folder):
    """Return the seconds from the start of a program to its first report."""
    started = time.monotonic()
    with running(program, environment, folder) as (_, reports):
        drawn_at, _query = next(reports)
        return drawn_at - started


def time_query(query, keyboard, reports):
    """Type a query and clear it again. Return the seconds until each key was answered."""
    pressed_at = []
    for character in query:
        pressed_at.append(time.monotonic())
        os.write(keyboard, character.encode())
        time.sleep(PACE)

    times = []
    while len(times) < len(query):
        drawn_at, shown = next(reports)
        # A list answers all keys up to its own, also those whose search was overtaken.
        times += [drawn_at - moment for moment in pressed_at[len(times) : len(shown)]]

    os.write(keyboard, CTRL_U)
    for _drawn_at, shown in reports:
        if not shown:
            break
    return times


def measure(program, environment, folder, queries):
    """Return a program's time to its first screen, and the p50 and p95 of its keys."""
    starts = [time_to_first_screen(program, environment, folder) for _ in range(STARTS)]
    keys = []
    with running(program, environment, folder) as (keyboard, reports):
        next(reports)
        for query in queries:
            time.sleep(1)
            keys += time_query(query, keyboard, reports)
    p95 = sorted(keys)[int(0.95 * len(keys))]
    return statistics.median(starts), statistics.median(keys), p95


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--folder", required=True, type=os.path.abspath)
    parser.add_argument("--questions", required=True, type=Path)
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument("--data", type=os.path.abspath, help="a data folder to use again")
    return parser.parse_args()


def main():
    options = parse_options()
    lines = options.questions.read_text(encoding="utf-8").splitlines()[: options.count]
    queries = [" ".join(json.loads(line)["query"].split())[:LENGTH] for line in lines]
    package = Path(klodmem.__file__).parent
    compileall.compile_dir(package, quiet=1)

    with tempfile.TemporaryDirectory() as scratch:
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(package.parent),
            "TERM": "xterm-256color",
            "HOME": scratch,
            "CLAUDE_CONFIG_DIR": options.folder,
            "KLODMEM_HOME": options.data or os.path.join(scratch, "data"),
        }
        subprocess.run([sys.executable, "-m", "klodmem", "index"], env=environment, check=True)
        ours = measure(OURS, environment, scratch, queries)
        baseline = measure(BASELINE, environment, scratch, queries)

    print(f"\n| {sum(map(len, queries))} keys | browse | An input line alone | Ratio |")
    print("|---|---|---|---|")
    names = ("First screen, with its list", "Key to list, p50", "Key to list, p95")
    for name, own, base in zip(names, ours, baseline, strict=True):
        print(f"| {name} | {1000 * own:,.0f} ms | {1000 * base:,.0f} ms | {own / base:.1f}× |")


if __name__ == "__main__":
    main()
