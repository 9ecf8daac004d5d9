"""Replay a history's failed commands in order of time, each against only what came before it.

    python -m tests.benchmarks.recall CLAUDE_FOLDER

Prints each recall under its failure, to be read and judged, and then how often the hook spoke.
"""

import sys
import tempfile
from pathlib import Path

from klodmem._agents.calls import SHELLS
from klodmem._answers.fixes import command_of
from klodmem._answers.recall import recall
from klodmem._front.render.recall import tell
from klodmem._index import rowids
from klodmem._model import Form
from klodmem._search.request import Caller
from tests.benchmarks.quality import open_engine


def replay(view):
    snapshot, told, spoken = view.snapshot, set(), 0
    rows = (row for t in snapshot.transcripts.all() for row in snapshot.after(rowids.first_id(t.id), [Form.ERROR]))
    failures = {row.entry.key: row for row in rows if row.entry.tool in SHELLS}  # a fork repeats its original's
    for failure in sorted(failures.values(), key=lambda row: row.entry.time):
        session = snapshot.transcripts[failure.owner].session
        news = []
        for found in recall(snapshot, failure.entry.text, session, until=failure.entry.time):
            things = {(session, found.cause), (session, found.cure.failure.id if found.cure else found.note.id)}
            news += [found] if told.isdisjoint(things) else []
            told |= things
        if news:
            spoken += 1
            call = snapshot.partner_row(failure)
            print(f"{view.ref(failure.id, failure.entry.line)} $ {command_of(call)[:100] if call else ''!r}")
            print(f"  cause: {news[0].cause}\n  {tell(view, news[0]).to_model}\n")
    print(f"The hook spoke on {spoken} of {len(failures)} failed commands.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        open_engine(Path(sys.argv[1]).resolve(), Path(scratch), None).view(replay, Caller())
