"""Making the index, the archive and saved notes obey the rules, down to the last byte."""

import os
import sqlite3
import time
from collections import defaultdict

from klodmem._errors import BusyError
from klodmem._index import rowids, vectors
from klodmem._index.read.snapshot import ROWS, Snapshot, to_row
from klodmem._index.sources import SOURCES
from klodmem._index.state import change_state, read_state
from klodmem._index.write.writer import Writer
from klodmem._records import PROMPTS, Found
from klodmem._store import archive
from klodmem._store.notes import purge_saved_notes
from klodmem._store.policy import Policy
from klodmem._store.rules import Rules, stored_files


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
            purge_saved_notes(policy.places, rules)
            archive.purge(policy.places.archive, rules)
        _purge_history(db, writer, rules)
        _purge_notes(db, writer, policy)
        vectors.sweep(db)
        change_state(db, scrub="due")
    change_state(db, rules=" ".join(rules.marks))
    writer.commit()
    return True


def _purge_history(db: sqlite3.Connection, writer: Writer, rules: Rules) -> None:
    forgotten = _forgotten_rows(db, rules)
    sql = "SELECT id, file, lost_a_prompt FROM transcripts"
    snapshot = Snapshot(db)
    for owner, file, lost_a_prompt in db.execute(sql).fetchall():
        header, ids = snapshot.transcripts[owner].header, forgotten.get(owner, [])
        if rules.hides_transcript(header):
            writer.history.hide(owner)
            writer.mark_withheld(file)
            continue
        writer.history.remove(owner, ids)
        lost_a_prompt = lost_a_prompt or bool(rowids.with_form(ids, PROMPTS))
        if writer.history.label(owner, header, header.title, lost_a_prompt) or ids:
            writer.mark_withheld(file)
    for name, owner, file in db.execute(
        "SELECT b.name, owner, file FROM branches b JOIN transcripts ON id = owner"
    ).fetchall():
        if not rules.shown(name):
            db.execute(
                "UPDATE history SET branch = '' WHERE id BETWEEN ? AND ? AND branch = ?",
                (*rowids.id_range(owner), name),
            )
            db.execute("DELETE FROM branches WHERE name = ? AND owner = ?", (name, owner))
            writer.mark_withheld(file)


def _forgotten_rows(db: sqlite3.Connection, rules: Rules) -> dict[int, list[int]]:
    """By transcript."""
    forgotten = defaultdict(list)
    if rules.keys:
        queued = [to_row(values).entry for values in db.execute(f"{ROWS} key = link")]
        keys = rules.keys | rules.forgotten_among(queued)
        for id, key in db.execute("SELECT id, key FROM history WHERE line"):
            if key in keys:
                forgotten[rowids.owner_of(id)].append(id)
    return forgotten


def _purge_notes(db: sqlite3.Connection, writer: Writer, policy: Policy) -> None:
    sql = "SELECT f.id, path, source, origin, f.slug, f.folder, key FROM files f LEFT JOIN notes ON file = f.id"
    for file, path, source, origin, slug, folder, key in db.execute(sql).fetchall():
        found = Found(os.fsdecode(path), SOURCES[source], origin, slug, folder)
        if policy.rules.hides_note(found, policy.places.claude):
            writer.drop(file)
        elif key in policy.rules.keys:
            writer.clear(file)
            writer.mark_withheld(file)


def scrub(db: sqlite3.Connection, wait: float) -> None:
    """Deleted words linger in FTS5 segments, in free pages and in the WAL until each is rewritten."""
    state = read_state(db).scrub
    if not state:
        return
    if state == "due":
        for table in ("history", "tools", "memory"):
            db.execute(f"INSERT INTO {table}_fts({table}_fts) VALUES ('optimize')")
        db.execute("VACUUM")
        change_state(db, scrub="checkpoint")
    deadline = time.monotonic() + wait
    db.execute("PRAGMA busy_timeout = 200")
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise BusyError("Another process is still reading the old copy of the index.")
    change_state(db, scrub="")
