"""The notes that `klodmem save` writes."""

import os
from datetime import UTC, datetime

from klodmem._config import Places
from klodmem._errors import UsageError
from klodmem._files import remove, write_whole
from klodmem._locks import unwritable
from klodmem._records import Found
from klodmem._sources import markdown
from klodmem._sources.listing import Listing
from klodmem._store.archive_files import remove_unfinished
from klodmem._store.rules import Rules
from klodmem._text.clean import clean, one_line


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def save_note(places: Places, text: str) -> str:
    """Returns the new file's path. Its name holds none of the text, so forgetting it leaves no trace."""
    body = clean(text).strip()
    if not body:
        raise UsageError("There is nothing to save. Give the note's text, or - to read it from standard input.")
    title = one_line(body.split("\n")[0].lstrip("# "), 80)
    head = (
        "" if body.startswith("---\n") else f"---\nname: {title}\nmetadata:\n  type: note\n  modified: {now()}\n---\n\n"
    )
    data = f"{head}{body}\n".encode()
    if len(data) > markdown.SIZE_LIMIT:
        raise UsageError("A note may be at most 8 MB.")
    path = os.path.join(places.saved, f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.urandom(3).hex()}.md")
    try:
        write_whole(path, data)
    except OSError as error:
        raise unwritable(path, error) from error
    return path


def purge_saved_notes(places: Places, rules: Rules) -> None:
    remove_unfinished(places.saved)
    listing = Listing()
    listing.add_tree(Found(places.saved, markdown.NOTE))
    for found in listing.files.values():
        if rules.hides_note(found, places.claude):
            remove(found.path)
