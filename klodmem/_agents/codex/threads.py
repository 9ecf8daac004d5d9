"""What Codex keeps about its threads outside their rollout files."""

import os
import re

from klodmem._agents.agent import file_stem
from klodmem._agents.database import read_only
from klodmem._agents.fields import parse_record, string, tables
from klodmem._disk.files import read_json, read_text
from klodmem._disk.listing import Listing
from klodmem._model import SourceFile

# A rollout's name is this prefix, with the local time, and then its id.
_FILE_PREFIX = re.compile(r"\Arollout-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-")
_INDEX_LIMIT = 32 * 1024 * 1024


def rollout_id(path: str) -> str:
    """Return the id in a rollout's name: the thread's, or after a revert `<thread>_<other id>`."""
    return _FILE_PREFIX.sub("", file_stem(path))


def thread_id(path: str) -> str:
    """Return the id of the thread to which a rollout belongs."""
    return rollout_id(path).partition("_")[0]


def codex_folder_of(path: str) -> str:
    """Return the Codex folder that holds a rollout."""
    folder = os.path.dirname(path)
    if os.path.basename(folder) == "archived_sessions":
        return os.path.dirname(folder)
    return path.rpartition(os.sep + "sessions" + os.sep)[0]


def _imports(root: str) -> dict[str, str]:
    """Return for each thread that was imported from Claude Code the path of its original."""
    ledger = read_json(os.path.join(root, "external_agent_session_imports.json"))
    return {
        string(entry.get("imported_thread_id")): string(entry.get("source_path"))
        for entry in tables(ledger.get("records"))
    }


def imported_from(path: str) -> str:
    """Return the path of the transcript from which a rollout was imported, or ""."""
    return _imports(codex_folder_of(path)).get(thread_id(path), "")


def add_titles(listing: Listing, root: str, rollouts: list[SourceFile]) -> None:
    """Give the listed rollouts the titles of their threads."""
    titles = _titles_in_database(listing, root) | _titles_in_index(listing, root)
    for thread in _imports(root):
        titles.pop(thread, None)  # It is the original's title, which may have been forgotten.
    for found in rollouts:
        title = titles.get(thread_id(found.path))
        if title:
            listing.files[found.path] = found._replace(title=title)


def _titles_in_index(listing: Listing, root: str) -> dict[str, str]:
    """Return each thread's latest title in session_index.jsonl."""
    index = os.path.join(root, "session_index.jsonl")
    listing.poll(index)
    titles = {}
    for line in read_text(index, _INDEX_LIMIT).split("\n"):
        entry = parse_record(line)
        titles[string(entry.get("id"))] = string(entry.get("thread_name"))
    return titles


def _titles_in_database(listing: Listing, root: str) -> dict[str, str]:
    """Return the titles in Codex's database, state_N.sqlite, or none if that cannot be read."""
    versions = {}
    for entry in listing.entries(root):
        number = entry.name.removeprefix("state_").removesuffix(".sqlite")
        if number.isdecimal() and entry.name.endswith(".sqlite"):
            versions[int(number)] = entry.path
    if not versions:
        return {}
    # The column `title` only repeats the first prompt. A title that someone chose is in `name`.
    sql = "SELECT id, name FROM threads WHERE name != ''"
    try:
        with read_only(versions[max(versions)], ["threads"]) as db:
            return {string(thread): string(name) for thread, name in db.execute(sql)}
    except OSError:
        return {}
