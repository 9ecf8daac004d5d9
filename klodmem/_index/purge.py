"""Making the index, the archive and saved notes obey the rules, down to the last byte."""

import os
import sqlite3
import time
from collections import defaultdict

from klodmem._errors import BusyError
from klodmem._files import remove
from klodmem._index import rowids, vectors
from klodmem._index.state import change_state, read_state
from klodmem._index.writer import Writer
from klodmem._records import Header
from klodmem._sources.discover import Listing
from klodmem._store import archive
from klodmem._store.policy import Policy
from klodmem._store.rules import path_key, stored_files


def apply_rules(db: sqlite3.Connection, writer: Writer, policy: Policy) -> bool:
    """Bring in the rules made or undone since the last call. A kill at any point leaves them to be redone."""
    rules = policy.rules
    applied = frozenset(read_state(db).rules.split())
    if applied == rules.marks:
        return False
    writer.begin()
    if applied - rules.marks:
        db.execute("UPDATE files SET signature = '', complete = 0 WHERE withheld")
    if rules.marks - applied:
        with stored_files(policy.places):
            _delete_saved_notes(policy)
            archive.purge(policy)
        _purge_history(db, writer, policy)
        _purge_files(db, writer, policy)
        vectors.sweep(db)
        change_state(db, scrub="due")
    change_state(db, rules=" ".join(rules.marks))
    writer.commit()
    return True


def _delete_saved_notes(policy: Policy) -> None:
    listing = Listing()
    listing.add_saved_notes(policy.places)
    for found in listing.files.values():
        if policy.rules.hides_file(found):
            remove(found.path)


def _purge_history(db: sqlite3.Connection, writer: Writer, policy: Policy) -> None:
    rules = policy.rules
    forgotten = defaultdict(list)
    if rules.keys:
        for id, key in db.execute("SELECT id, key FROM history"):
            if key in rules.keys:
                forgotten[rowids.owner_of(id)].append(id)
    for owner, source, *fields in db.execute(
        "SELECT id, file, name, session, slug, origin, cwd, branch, title FROM transcripts"
    ).fetchall():
        header = Header(*fields)
        hidden = rules.hides_transcript(header)
        labels = ("", "") if hidden else (rules.shown(header.branch), rules.shown(header.title))
        if hidden or owner in forgotten or labels != (header.branch, header.title):
            writer.remove_rows(owner, None if hidden else forgotten[owner])
            db.execute("UPDATE transcripts SET branch = ?, title = ? WHERE id = ?", (*labels, owner))
            writer.mark_withheld(source)


def _purge_files(db: sqlite3.Connection, writer: Writer, policy: Policy) -> None:
    rules = policy.rules
    for source, path, slug, key in db.execute(
        "SELECT s.id, path, s.slug, key FROM files s LEFT JOIN notes ON file = s.id"
    ).fetchall():
        if rules.ignores(slug) or path_key(os.fsdecode(path)) in rules.keys:
            writer.drop(source)
        elif key in rules.keys:
            writer.clear(source)
            writer.mark_withheld(source)


def scrub(db: sqlite3.Connection, wait: float) -> None:
    """Deleted words linger in FTS5 segments, in free pages and in the WAL until each is rewritten."""
    state = read_state(db).scrub
    if not state:
        return
    if state == "due":
        db.execute("INSERT INTO history_fts(history_fts) VALUES ('optimize')")
        db.execute("INSERT INTO memory_fts(memory_fts) VALUES ('optimize')")
        db.execute("VACUUM")
        change_state(db, scrub="checkpoint")
    deadline = time.monotonic() + wait
    db.execute("PRAGMA busy_timeout = 200")
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise BusyError("Another process is still reading the old copy of the index.")
    change_state(db, scrub="")
