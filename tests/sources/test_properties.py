"""Seeded properties of reading, for every agent."""

import random
import shutil

import pytest

from klodmem._model import CALLS, Form
from klodmem._text.redact import REDACTED
from tests.sources.agents import DIALECTS, FILE_DIALECTS, OTHERS, start
from tests.support import mostly_slow

PIECES = [
    *r"""quokka wombat café 订单 😀 C:\temp\report.txt \n \u00e9 {"a":"b\tc"} <command-line>: <div>
    </div> &amp; ``` --- # > - [a](b) <system-reminder> <channel>x</channel> é ｶﾅ ﬁ""".split(),
    *(" ", " ", "  ", "\n", "\n\n", "\n    ", "\t", "\r\n", "\x1b[31m", "\u2028", "\u00a0", "\x0c"),
]


def text(rng):
    return f"n{rng.randrange(10**6)} " + "".join(
        rng.choices(PIECES, k=rng.choice([0, 5, 40, 1500]))
    )


def converse(s, rng):
    """Write a session, and return the ref and text of each message."""
    written = []
    for _ in range(14):
        said = text(rng)
        match rng.randrange(8):
            case 0 | 1:
                written.append((s.user(said), said))
            case 2:
                written.append((s.say(said), said))
            case 3 | 4:
                command = rng.choice(["make", "cat a", "git commit -m a"])
                written.append((s.run(command, said, error=rng.random() < 0.3), said))
            case 5:
                s.edit("a.py", text(rng), said)
            case 6:
                s.inject(said)
                s.interrupt()
            case 7:
                s.search("quokka")
                s.title("A title")
    return written


def stored(home):
    """Return all that the index holds of each transcript, less the ids that it gave out."""

    def read(snapshot):
        return {
            t.name: (
                t._replace(id=0, modified=0),
                [message._replace(id=0, owner=0) for message in snapshot.messages(t)],
            )
            for t in snapshot.transcripts.all()
        }

    return home.engine().index.read(read)[0]


@pytest.mark.parametrize("seed", mostly_slow(range(12), 2))
def test_every_message_is_kept_as_written(home, seed):
    rng = random.Random(seed)
    written = [message for dialect in DIALECTS for message in converse(start(home, dialect), rng)]
    kept = {}
    for name, (_, passages) in stored(home).items():
        for passage in (passage for passage in passages if passage.form not in (*CALLS, Form.DUMP)):
            ref = f"{name[:8]}:{passage.line}"
            kept[ref] = kept.get(ref, "") + passage.text
    assert kept.keys() == dict(written).keys()
    whole = [
        (kept[ref].removeprefix("Exit code 1\n"), said)
        for ref, said in written
        if REDACTED not in kept[ref]
    ]
    assert len(whole) > 20 and all(shown == said for shown, said in whole)


@pytest.mark.parametrize("seed", mostly_slow(range(6), 1))
def test_reading_line_by_line_equals_one_pass(home, seed):
    home.configure(agents=OTHERS, archive=False)
    rng, files = random.Random(seed), {}
    for s in [start(home, dialect) for dialect in FILE_DIALECTS]:
        converse(s, rng)
        files[s.path] = s.path.read_bytes().splitlines(keepends=True)
    whole = stored(home)
    shutil.rmtree(home.data)
    home.configure(agents=OTHERS, archive=False)
    for path in files:
        path.write_bytes(b"")
    for number in range(max(map(len, files.values()))):
        for path, lines in files.items():
            with open(path, "ab") as file:
                file.writelines(lines[number : number + 1])
        home.engine().index.sync()
    assert len(whole) == len(FILE_DIALECTS) and stored(home) == whole
