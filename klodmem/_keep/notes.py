"""The notes that `klodmem save` writes."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import accumulate

from klodmem._disk.files import decode, remove, write_whole
from klodmem._disk.listing import Listing
from klodmem._disk.locks import unwritable
from klodmem._errors import UsageError
from klodmem._keep.archive_files import remove_unfinished
from klodmem._keep.fingerprints import folded, phrase_places
from klodmem._keep.policy import Policy
from klodmem._keep.rules import Rules
from klodmem._model import Source, SourceFile
from klodmem._text.clean import clean, one_line
from klodmem._text.keys import key

SIZE_LIMIT = 8 * 1024 * 1024  # of any note


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def content_key(text: str) -> int:
    return key("note", text)


def save_note(policy: Policy, text: str) -> str:
    """Returns the new file's path. Its name holds none of the text, so forgetting it leaves no trace."""
    body = policy.known_secrets().remove_from(clean(text)).strip()
    if not body:
        raise UsageError(
            "There is nothing to save. Give the note's text, or - to read it from standard input."
        )
    title = one_line(body.split("\n")[0].lstrip("# "), 80)
    head = f"---\nname: {title}\nmetadata:\n  type: note\n  modified: {now()}\n---\n\n"
    note = f"{body}\n" if body.startswith("---\n") else f"{head}{body}\n"
    if len(note.encode()) > SIZE_LIMIT:
        raise UsageError("A note may be at most 8 MB.")
    if content_key(note) in policy.rules.note_keys or policy.rules.forgets_text(note):
        raise UsageError(
            "That text was forgotten, so it is not saved. See `klodmem forget --list`, and undo that first."
        )
    path = os.path.join(
        policy.places.saved, f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.urandom(3).hex()}.md"
    )
    try:
        write_whole(path, note.encode())
    except OSError as error:
        raise unwritable(path, error) from error
    return path


def forgotten_lines(rules: Rules, text: str) -> set[int]:
    """The lines that hold a forgotten phrase or a part of one, counted from 0."""
    if not rules.phrases:
        return set()
    lines = [
        (number, data) for number, line in enumerate(text.split("\n")) if (data := folded(line))
    ]
    starts = [0, *accumulate(len(data) + 1 for _, data in lines)]
    places = phrase_places(b" ".join(data for _, data in lines), rules.phrases)
    spans = (
        lines[bisect_right(starts, start) - 1 : bisect_right(starts, end - 1)]
        for start, end in places
    )
    return {number for span in spans for number, _ in span}


def saved_notes(policy: Policy) -> Iterator[tuple[str, str, str]]:
    """Each one's path, its text, and what the rules leave of that."""
    listing = Listing()
    listing.add_tree(SourceFile(policy.places.saved, Source.NOTE))
    for found in listing.files.values():
        with open(found.path, "rb") as file:
            text = decode(file.read())
        lines, gone = text.split("\n"), forgotten_lines(policy.rules, text)
        is_named_so = any(lines[number].startswith(("name:", "description:")) for number in gone)
        if is_named_so or policy.hides_note(found) or content_key(text) in policy.rules.keys:
            yield found.path, text, ""
        else:
            yield (
                found.path,
                text,
                "\n".join(line for number, line in enumerate(lines) if number not in gone),
            )


def purge_saved_notes(policy: Policy) -> None:
    """These files are klodmem's own, so what is forgotten or known to be secret must leave them too."""
    remove_unfinished(policy.places.saved)
    for path, text, allowed in saved_notes(policy):
        left = policy.known_secrets().remove_from(allowed)
        if left and left != text:
            write_whole(path, left.encode())
        elif left != text:
            remove(path)
