"""How the time of `klodmem memory check` grows with the number of notes.

python -m tests.benchmarks.memory

The notes are generated, with words as unevenly common as real ones. A tenth are unlisted, and some
repeat another, link to nothing or name a file that is gone. The index is built beforehand.
"""

import os
import random
import tempfile
import time
from collections import Counter
from itertools import accumulate
from pathlib import Path

from klodmem._answers.memory_check import check_memory
from klodmem._model import Caller
from tests.support import Home, slug

SIZES = (500, 5000)
NOTES_PER_PROJECT = (50, max(SIZES))
VOCABULARY = 20_000
WORDS_PER_NOTE = 200
RUNS = 3


def write_notes(home, count, per_project):
    """Write so many notes, with an index and a checkout for each project."""
    chance = random.Random(1)
    words = ["".join(chance.choices("bcdfgklmnprstaeiou", k=7)) for _ in range(VOCABULARY)]
    zipf = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    for first in range(0, count, per_project):
        project = home.write(f"code/p{first}/src/main.py", "").parents[1]
        folder = home.projects / slug(project) / "memory"
        index = []
        body = ""
        for number in range(first, min(first + per_project, count)):
            if number % 50 != 49:  # That one repeats the note before it.
                body = " ".join(chance.choices(words, cum_weights=zipf, k=WORDS_PER_NOTE))
            if number % 20 == 0:
                body += f"\nSee [[other-{number}]] and `src/part{number}.py`."
            home.write(folder / f"note-{number}.md", f"---\ntype: feedback\n---\n{body}\n")
            if number % 10:
                index.append(f"- [Note](note-{number}.md) — {body[:60]}\n")
        home.write(folder / "MEMORY.md", "".join(index))


def measure(count, per_project):
    """Return the least processor time of a check, and the number of findings of each kind."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HOME"] = os.environ["USERPROFILE"] = scratch
        home = Home(Path(scratch))
        write_notes(home, count, per_project)
        engine = home.engine()
        engine.index.sync()
        times = []
        for _ in range(RUNS):
            started = time.process_time()
            findings, _ = engine.view(check_memory, Caller())
            times.append(time.process_time() - started)
    return min(times), Counter(finding.kind.value for finding in findings)


def main():
    print(f"| Notes in a project | {SIZES[0]:,} notes | {SIZES[1]:,} notes | Ratio | Findings |")
    print("|---|---|---|---|---|")
    for per_project in NOTES_PER_PROJECT:
        few, _ = measure(SIZES[0], per_project)
        many, kinds = measure(SIZES[1], per_project)
        found = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        print(
            f"| up to {per_project:,} | {few:.2f} s | {many:.2f} s | {many / few:.1f}× | {found} |"
        )


if __name__ == "__main__":
    main()
