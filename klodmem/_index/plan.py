"""Comparing the files on disk with what the index has read. Needs no lock."""

import json
import os
import sqlite3
import sys
from collections.abc import Collection
from dataclasses import dataclass, field

from klodmem._index.sources import SOURCES
from klodmem._records import Cursor, Found, Job
from klodmem._sources.discover import Listing, discover
from klodmem._store import archive_files as archived
from klodmem._store.policy import Policy


@dataclass(slots=True)
class Plan:
    listing: Listing
    derived: bool = False
    changed: list[Found] = field(default_factory=list)
    gone: list[int] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.changed or self.gone)


def plan_roots(db: sqlite3.Connection, policy: Policy) -> Plan:
    return _compare(db, policy, Plan(discover(policy.places, policy.settings)))


def plan_derived(db: sqlite3.Connection, policy: Policy) -> Plan:
    """The sources that depend on the indexed transcripts: their projects' moved memory, and the archive."""
    listing = Listing()
    folders = db.execute("SELECT DISTINCT cwd FROM transcripts WHERE origin = '' AND cwd != ''")
    listing.add_project_memory(folder for (folder,) in folders if os.path.isabs(folder))
    if roots := [root for root in listing.entries(policy.places.archive) if root.is_dir()]:
        names = db.execute("SELECT origin, name FROM transcripts WHERE source = 'transcript' AND rows").fetchall()
        folder_of = {origin: archived.root_folder(origin) for origin in {origin for origin, _ in names}}
        live = {(folder_of[origin], name) for origin, name in names}
        for root in roots:
            for entry in listing.entries(root.path):
                if (root.name, entry.name) not in live:
                    listing.add(os.path.join(entry.path, archived.MANIFEST), archived.ARCHIVE)
    for path in list(listing.files):
        if db.execute("SELECT 1 FROM files WHERE path = ? AND NOT derived", (os.fsencode(path),)).fetchone():
            del listing.files[path]
    return _compare(db, policy, Plan(listing, derived=True))


def plan_paths(db: sqlite3.Connection, paths: Collection[str]) -> Plan | None:
    """The plan for some files that the index knows; None if only a full scan can tell."""
    plan = Plan(Listing())
    for path in paths:
        known = db.execute(
            "SELECT source, origin, slug, signature, complete FROM files WHERE path = ? AND NOT derived",
            (os.fsencode(path),),
        ).fetchone()
        if known is None or os.path.islink(path):
            return None
        source, origin, slug, signature, complete = known
        plan.listing.add(path, SOURCES[source], origin, slug)
        if (found := plan.listing.files.get(path)) is None:
            return None
        if not complete or found.signature != signature:
            plan.changed.append(found)
    return plan


def _compare(db: sqlite3.Connection, policy: Policy, plan: Plan) -> Plan:
    rules, listing = policy.rules, plan.listing
    encoding = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
    files = dict(listing.files)
    if rules.marks:
        files = {path: found for path, found in files.items() if not rules.hides_file(found)}
    for id, stored, source, origin, slug, device, signature, complete in db.execute(
        "SELECT id, path, source, origin, slug, device, signature, complete FROM files WHERE derived = ?",
        (plan.derived,),
    ):
        path = stored.decode(*encoding)  # as os.fsdecode does, in half the time
        found = files.get(path)
        if found is None:
            if not listing.is_away(path, int(device)):
                plan.gone.append(id)
        elif (found.source.name, found.origin, found.slug) != (source, origin, slug):
            plan.gone.append(id)
        elif complete and found.signature == signature:
            del files[path]
    # Memory first, then the newest conversations: what a search during the first build most likely wants.
    plan.changed = sorted(files.values(), key=lambda found: (found.source.corpus != "memory", -found.mtime))
    return plan


def job_for(db: sqlite3.Connection, found: Found) -> Job:
    known = db.execute(
        "SELECT signature, skipped, offset, head, tail, state FROM files WHERE path = ?",
        (os.fsencode(found.path),),
    ).fetchone()
    if known and known[0]:
        inode, size, mtime = map(int, known[0].split())
        # A file that changed without changing its size was edited in place, where no checksum may see it.
        if inode == found.inode and (size != found.size or mtime == found.mtime):
            return Job(found, Cursor(*known[2:]), json.loads(known[1]))
    return Job(found, Cursor(), {})
