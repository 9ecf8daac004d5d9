"""Making the index follow changed settings and rules, and wiping what it has deleted.

No text is edited here. A file that a rule concerns is dropped, and read again under that rule.
"""

import os
import sqlite3
import time

from klodmem._errors import BusyError
from klodmem._index import rowids, schema, vectors
from klodmem._index.affected import affected_by
from klodmem._index.reader import LISTED, listed
from klodmem._index.schema import State, change_state, read_state
from klodmem._index.snapshot import Snapshot
from klodmem._index.write.writer import Writer
from klodmem._keep.archive.layout import is_note_folder
from klodmem._keep.policy import Policy, copy_rules_of_roots
from klodmem._keep.rule_files import data_folder_lock
from klodmem._keep.rules import Rules, RuleSet
from klodmem._keep.saved_notes import purge_saved_notes
from klodmem._model import Corpus, Source
from klodmem._text.redact import REDACTED

_OWNER_TABLES: dict[Corpus, str] = {"history": "transcripts", "memory": "notes"}
_READ_ANEW = "UPDATE files SET signature = '', complete = 0 WHERE source != 'archive' AND "
_LOOK_AGAIN = "UPDATE files SET complete = 0 WHERE source = 'archive' AND "


def apply_policy(db: sqlite3.Connection, writer: Writer, policy: Policy) -> bool:
    """Bring in the settings and rules, and tell whether they had changed.

    It is one transaction, so a kill leaves all of it to be done again.
    """
    state = read_state(db)
    if state.policy == policy.digest:
        return False
    writer.begin()
    applied = set(state.rules.split())
    new_rules = _rules_not_in(applied, policy.rules)
    with data_folder_lock(policy.places):
        copy_rules_of_roots(policy)
        if new_rules.keep_something_out:
            purge_saved_notes(policy)

    if state.policy:
        _drop_what_is_affected(db, writer, new_rules)
        _mark_what_may_come_back(
            db, state, policy, has_lost_rule=bool(applied - policy.rules.digests)
        )
    elif not Snapshot(db).has_files():
        change_state(db, secrets=len(policy.secrets.facts()))
    change_state(
        db,
        settings=policy.settings_digest,
        rules=" ".join(policy.rules.digests),
        relaxations=policy.relaxations,
        built=False,
    )
    writer.commit()
    return True


def _rules_not_in(applied: set[str], rules: Rules) -> Rules:
    """Return the rules whose digests are not among those that were applied."""
    forget = frozenset(rule for rule in rules.forget if rule.digest not in applied)
    ignore = frozenset(rule for rule in rules.ignore if rule.digest not in applied)
    return Rules(rules.root, RuleSet(forget, ignore))


def _drop_what_is_affected(db: sqlite3.Connection, writer: Writer, new_rules: Rules) -> None:
    """Drop the files that lose something, and have their folders in the archive purged."""
    snapshot = Snapshot(db)
    transcripts = snapshot.transcripts.all(include_hidden=True)
    excluded = [each for each in transcripts if each.rows and writer.sessions.is_excluded(each)]
    owners = {each.id for each in (*affected_by(snapshot, new_rules), *excluded)}
    for transcript in excluded:
        if transcript.source is Source.TRANSCRIPT:  # Reading it again would give nothing.
            writer.exclude(transcript)
            owners.remove(transcript.id)
    sql = f"SELECT DISTINCT file FROM transcripts WHERE id {LISTED}"
    files = {file for (file,) in db.execute(sql, (listed(owners),))}
    if new_rules.keep_something_out:
        files.update(file for (file,) in db.execute("SELECT file FROM notes"))
        change_state(db, scrub="due")
        _mark_folders_for_purging(db, new_rules)
    if new_rules.ignore:
        # Each logged prompt has a folder of its own, which the index does not keep.
        files.update(id for (id,) in db.execute("SELECT id FROM files WHERE source = 'prompt_log'"))

    for file in files:
        writer.mark_copy_stale(file)
        writer.drop(file)


def _mark_folders_for_purging(db: sqlite3.Connection, new_rules: Rules) -> None:
    """Mark the folders in which a new rule may find something that the index does not have."""
    # A phrase may stand in an earlier title, or inside a secret that the index has hidden.
    concerns_all = bool(new_rules.phrases or new_rules.ignore)
    sql = "SELECT id, path, withheld OR problem != '' FROM files WHERE source = 'archive'"
    for id, path, is_partly_unknown in db.execute(sql).fetchall():
        if concerns_all or is_partly_unknown or is_note_folder(os.fsdecode(path)):
            db.execute(_LOOK_AGAIN + "id = ?", (id,))


def _mark_what_may_come_back(
    db: sqlite3.Connection, state: State, policy: Policy, *, has_lost_rule: bool
) -> None:
    """Have the files read again from which something was kept out that may now be shown."""
    db.execute(_LOOK_AGAIN + "withheld")
    is_relaxed = has_lost_rule or state.relaxations != policy.relaxations
    if is_relaxed or state.settings != policy.settings_digest:
        db.execute(_LOOK_AGAIN + "1")
    if not is_relaxed:
        return
    db.execute(_READ_ANEW + "withheld")
    db.execute(
        _READ_ANEW + "id IN (SELECT file FROM transcripts WHERE instr(title, ?))", (REDACTED,)
    )
    for corpus, table in _OWNER_TABLES.items():
        rows = Snapshot(db).redactions.of_values(corpus, policy.rules.allowed)
        owners = listed(rowids.owners_of(rows))
        db.execute(_READ_ANEW + f"id IN (SELECT file FROM {table} WHERE id {LISTED})", (owners,))


def scrub(db: sqlite3.Connection, wait: float) -> None:
    """Wipe deleted words if that is due. They linger in FTS5, in free pages and in the WAL."""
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
    while not _empty_wal(db):
        if time.monotonic() > deadline:
            raise BusyError("Another process is still reading the old copy of the index.")
    change_state(db, scrub="")


def _empty_wal(db: sqlite3.Connection) -> bool:
    """Move the write-ahead log into the database and truncate it. Tell whether readers let us."""
    is_blocked, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_blocked
