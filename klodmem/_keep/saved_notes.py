"""The notes that `klodmem save` writes. After that, only `forget` changes them."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from klodmem._disk.files import decode, remove, remove_unfinished, unwritable, write_whole
from klodmem._errors import UsageError
from klodmem._keep.phrases import lines_with_phrases
from klodmem._keep.policy import Policy
from klodmem._keep.rule_files import now
from klodmem._keep.rules import Rules, content_key
from klodmem._text.clean import one_line

SIZE_LIMIT = 8 * 1024 * 1024  # of any note

_HEADER = "---\nname: {name}\nmetadata:\n  type: note\n  modified: {time}\n---\n\n"
# The same header, as it is read. Its group is the name.
_HEADER_PATTERN = r"\A---\nname: (.*)\nmetadata:\n  type: note\n  modified: \S+\n---\n"


class SavedNote(NamedTuple):
    """A saved note, and what the rules leave of it."""

    path: str
    text: str
    left: str  # empty if it is forgotten whole


def save_note(policy: Policy, body: str) -> str:
    """Write a note that is redacted already, and return its path."""
    body = body.strip()
    if not body:
        advice = "Give the note's text, or - to read it from standard input."
        raise UsageError(f"There is nothing to save. {advice}")
    text = f"{body}\n"
    if not body.startswith("---\n"):
        name = one_line(body.split("\n")[0].lstrip("# "), 80)
        text = _HEADER.format(name=name, time=now()) + text
    if len(text.encode()) > SIZE_LIMIT:
        raise UsageError("A note may be at most 8 MB.")
    if content_key(text) in policy.rules.note_keys or policy.rules.forgets_text(body):
        advice = "See `klodmem forget --list`, and undo that first."
        raise UsageError(f"That text was forgotten, so it is not saved. {advice}")

    # The name holds none of the text, so that forgetting the note leaves no trace.
    name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.urandom(3).hex()}.md"
    path = os.path.join(policy.places.saved, name)
    try:
        write_whole(path, text.encode())
    except OSError as error:
        raise unwritable(path, error) from error
    return path


def forgotten_lines(rules: Rules, text: str) -> set[int]:
    """Return the lines of any note that hold a forgotten phrase, counted from 0."""
    if not rules.phrases:
        return set()
    # The words of klodmem's own header are not the user's, but the name in it is.
    text = re.sub(_HEADER_PATTERN, r"\n\1\n\n\n\n\n", text)
    return lines_with_phrases(text, rules.phrases)


def saved_notes(policy: Policy) -> Iterator[SavedNote]:
    """Yield the notes that `klodmem save` wrote."""
    names = []
    with suppress(FileNotFoundError, NotADirectoryError):
        names = sorted(os.listdir(policy.places.saved))
    for name in names:
        path = os.path.join(policy.places.saved, name)
        if policy.is_saved_note(path):
            with open(path, "rb") as file:
                text = decode(file.read())
            yield SavedNote(path, text, _left_by_rules(policy.rules, path, text))


def _left_by_rules(rules: Rules, path: str, text: str) -> str:
    """Return a note less its forgotten lines; empty if its name, or all of it, is forgotten."""
    if rules.forgets_path(path) or content_key(text) in rules.keys:
        return ""
    lines = text.split("\n")
    gone = forgotten_lines(rules, text)
    if any(lines[number].startswith(("name:", "description:")) for number in gone):
        return ""
    return "\n".join(line for number, line in enumerate(lines) if number not in gone)


def purge_saved_notes(policy: Policy) -> None:
    """Take what is forgotten out of the saved notes."""
    remove_unfinished(policy.places.saved)
    for note in saved_notes(policy):
        if note.left == note.text:
            continue
        if note.left:
            write_whole(note.path, note.left.encode())
        else:
            remove(note.path)
