"""How soon `klodmem browse` is on the screen, and how soon its list follows a key. Needs a POSIX terminal.

python -m tests.benchmarks.browse --folder CLAUDE_FOLDER --questions FILE [--count 10]

The real command runs in a pseudo-terminal of 160×50, on an index that is already built. The start of each question is
typed at a steady pace, whether or not the list keeps up. A key's time ends when a list that answers it has been drawn.
The baseline is a Textual program that has only an input line, and echoes it.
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
def show_and_report(self, wish, *answer):
    show(self, wish, *answer)
    self.call_after_refresh(drawn, wish.query)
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
    with suppress(OSError):
        while os.read(terminal, 65536):
            pass


@contextmanager
def running(program, environment, folder):
    """Gives the keyboard, and the reports as they come."""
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


def first_screen(program, environment, folder):
    started = time.monotonic()
    with running(program, environment, folder) as (_, reports):
        return next(reports)[0] - started


def key_times(program, environment, folder, queries):
    times = []
    with running(program, environment, folder) as (keyboard, reports):
        next(reports)
        for query in queries:
            time.sleep(1)
            pressed = []
            for character in query:
                pressed.append(time.monotonic())
                os.write(keyboard, character.encode())
                time.sleep(PACE)
            answered = 0
            while answered < len(query):
                moment, shown = next(reports)
                times += [moment - each for each in pressed[answered : len(shown)]]
                answered = max(answered, len(shown))
            os.write(keyboard, b"\x15")  # Ctrl+U
            while next(reports)[1]:
                pass
    return sorted(times)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--folder", required=True, type=os.path.abspath)
    parser.add_argument("--questions", required=True, type=Path)
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument(
        "--data", type=os.path.abspath, help="a data folder to use again; by default a new one"
    )
    options = parser.parse_args()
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
        figures = []
        for program in (OURS, BASELINE):
            start = statistics.median(
                first_screen(program, environment, scratch) for _ in range(STARTS)
            )
            keys = key_times(program, environment, scratch, queries)
            figures.append([start, statistics.median(keys), keys[int(0.95 * len(keys))]])

    print(f"\n| {len(keys)} keys | browse | An input line alone | Ratio |\n|---|---|---|---|")
    names = ("First screen, with its list", "Key to list, p50", "Key to list, p95")
    for name, ours, baseline in zip(names, *figures, strict=True):
        print(
            f"| {name} | {1000 * ours:,.0f} ms | {1000 * baseline:,.0f} ms | {ours / baseline:.1f}× |"
        )


if __name__ == "__main__":
    main()
