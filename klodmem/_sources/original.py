"""Going back to a transcript for what the index does not hold."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress

from klodmem._files import decode
from klodmem._records import Cursor, Entry, Found, Job
from klodmem._sources.lines import LINE_LIMIT, parse
from klodmem._sources.transcript import TRANSCRIPT, TranscriptParser
from klodmem._text.clean import clean

_SAVED_OUTPUT = re.compile(r"Full output saved to: [^\n]{0,1000}?tool-results[/\\]([\w-]+\.\w+)")
_TAIL = 512 * 1024


def whole_text(path: str, entry: Entry) -> str | None:
    """The redacted text of which an entry is an excerpt; None if the file no longer has it."""
    parser = TranscriptParser(Found(path, TRANSCRIPT), "", {}, whole=True)
    with suppress(OSError), open(path, "rb") as file:
        file.seek(entry.offset)
        parser.feed(entry.offset, file.readline(LINE_LIMIT))
    for again in parser.take()[0].entries:
        if again.key == entry.key and again.text.startswith(entry.text[:100]):
            return again.text
    return None


def keys_at(path: str, first: int, last: int) -> set[int]:
    """The keys of the records on some lines, whether or not the index has them."""
    job = Job(Found(path, TRANSCRIPT), Cursor(), {})
    entries = (entry for batch in TRANSCRIPT.read(job) for chunk in batch.chunks for entry in chunk.entries)
    return {entry.key for entry in entries if first <= entry.line <= last}


def saved_output(path: str, session: str, preview: str) -> str | None:
    """A big output that the client stored beside the transcript, redacted."""
    named = _SAVED_OUTPUT.search(preview, 0, 1500)
    if not named:
        return None
    # Only the file's name is taken from the text, so no transcript can point us outside its own folder.
    head, subagents, _ = path.rpartition(os.sep + "subagents" + os.sep)
    folder = head if subagents else os.path.join(os.path.dirname(path), os.path.basename(session))
    saved = os.path.join(folder, "tool-results", named[1])
    if os.path.isfile(saved) and not os.path.islink(saved):
        with suppress(OSError), open(saved, "rb") as file:
            return clean(decode(file.read(LINE_LIMIT)), by_person=False)
    return None


def _tail(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, 0))
        return file.read(_TAIL)
    return b""


def find_call(paths: Iterable[str], call_id: str) -> str | None:
    """The first of these transcripts that has just recorded a tool call."""
    needle = json.dumps(call_id).encode()
    return next((path for path in paths if needle in _tail(path)), None)


def is_in_mid_turn(path: str) -> bool:
    """Whether a transcript ends before Claude has given its answer."""
    for line in reversed(_tail(path).split(b"\n")):
        kind = (parse(line) or {}).get("type")
        if kind in ("user", "call-started"):
            return True
        if kind == "assistant":
            return b'"tool_use"' in line
    return False
