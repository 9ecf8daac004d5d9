"""Making the index, the archive and saved notes obey the rules, down to the last byte."""

import sqlite3
import time

from klodmem._errors import BusyError
from klodmem._index import rowids, schema, vectors
from klodmem._index.snapshot import Snapshot
from klodmem._index.state import change_state, read_state
from klodmem._index.write.writer import Writer
from klodmem._keep import archive
from klodmem._keep.notes import purge_saved_notes
from klodmem._keep.policy import Policy, copy_rules_of_roots
from klodmem._keep.rule_files import stored_files
from klodmem._keep.rules import Rules
from klodmem._model import Transcript

_READ_AGAIN = "UPDATE files SET signature = '', complete = 0 WHERE "


def apply_policy(db: sqlite3.Connection, writer: Writer, policy: Policy) -> bool:
    """Bring in the settings and rules, if they have changed. A kill at any point leaves this to be redone."""
    state, rules = read_state(db), policy.rules
    if state.policy == policy.mark:
        return False
    applied = frozenset(state.rules.split())
    has_new_rules = bool(rules.marks - applied)
    writer.begin()
    db.execute(
        _READ_AGAIN + "withheld AND (source = 'archive' OR ?)", (bool(applied - rules.marks),)
    )
    if (
        has_new_rules and rules.ignore
    ):  # each logged prompt has a folder of its own, which the index does not keep
        db.execute(_READ_AGAIN + "source = 'prompt_log'")
    touched = _purge_history(
        db, writer, rules, rows_too=has_new_rules and bool(rules.keys or rules.phrases)
    )
    with stored_files(policy.places):
        copy_rules_of_roots(policy)
        if has_new_rules:
            purge_saved_notes(policy)
        # A new index looks at every folder anyway, as it comes to it.
        if state.policy and (has_new_rules or policy.settings.archive):
            # Under `archive = true`, each folder must be marked as kept.
            indexed = (
                [] if policy.settings.archive else Snapshot(db).transcripts.all(include_hidden=True)
            )
            for folder in archive.folders_at_stake(policy.places.archive, indexed, touched):
                writer.learn(archive.obey(policy, folder))
    if has_new_rules and state.policy:
        for (file,) in db.execute("SELECT file FROM notes").fetchall():
            writer.drop(file)  # to be read again under the rules
        change_state(db, scrub="due")
    change_state(db, rules=" ".join(rules.marks), built=False)
    writer.commit()
    return True


def _purge_history(
    db: sqlite3.Connection, writer: Writer, rules: Rules, *, rows_too: bool
) -> set[str]:
    """Returns the sessions that lose something."""
    snapshot, touched = Snapshot(db), set()
    for owner, file in db.execute("SELECT id, file FROM transcripts").fetchall():
        transcript = snapshot.transcripts[owner]
        if writer.history.is_hidden(transcript):
            writer.history.hide(transcript)
        elif not (rows_too and _purge_rows(db, writer, rules, transcript)):
            continue
        writer.mark_withheld(file)
        touched.add(transcript.family)
    return touched


def _purge_rows(
    db: sqlite3.Connection, writer: Writer, rules: Rules, transcript: Transcript
) -> bool:
    """Says whether it took anything out."""
    stored = list(Snapshot(db).rows_from(transcript))
    allowed, kept = rules.apply(transcript, stored)
    if (allowed, kept) == (transcript, stored):
        return False
    owner = transcript.id
    writer.history.remove(
        owner, sorted({passage.id for passage in stored} - {passage.id for passage in kept})
    )
    writer.history.store(allowed, transcript.title)
    for name in {passage.branch for passage in stored} - {passage.branch for passage in kept}:
        sql = "UPDATE history SET branch = '' WHERE id BETWEEN ? AND ? AND branch = ?"
        db.execute(sql, (*rowids.id_range(owner), name))
        db.execute("DELETE FROM branches WHERE name = ? AND owner = ?", (name, owner))
    return True


def scrub(db: sqlite3.Connection, wait: float) -> None:
    """Deleted words linger in FTS5 segments, in free pages and in the WAL until each is rewritten."""
    step = read_state(db).scrub
    if not step:
        return
    if step == "due":
        vectors.sweep(db)
        for table in schema.WORD_TABLES:
            db.execute(f"INSERT INTO {table}_fts({table}_fts) VALUES ('optimize')")
        db.execute("VACUUM")
        change_state(db, scrub="checkpoint")
    deadline = time.monotonic() + wait
    db.execute("PRAGMA busy_timeout = 200")
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise BusyError("Another process is still reading the old copy of the index.")
    change_state(db, scrub="")
