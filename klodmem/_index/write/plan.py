"""Comparing the files on disk with what the index has read. Needs no lock."""

import os
import sqlite3
import sys
from collections.abc import Collection

from klodmem._index.read.snapshot import read_skips
from klodmem._index.sources import SOURCES
from klodmem._index.write.archiving import Archiver
from klodmem._records import Cursor, Found, Job
from klodmem._sources.discover import add_projects, discover
from klodmem._sources.listing import Listing
from klodmem._store.policy import Policy


class Plan:
    def __init__(self, listing: Listing, *, derived: bool = False) -> None:
        self.listing = listing
        self.derived = derived  # whether these are the files that only the indexed transcripts tell of
        self.changed: list[Found] = []
        self.gone: list[int] = []
        self.to_archive: list[int] = []  # transcripts whose folder in the archive has changed

    def __bool__(self) -> bool:
        return bool(self.changed or self.gone or self.to_archive)


def plan_roots(db: sqlite3.Connection, policy: Policy) -> Plan:
    return _compare(db, policy, Plan(discover(policy.places, policy.settings)))


def plan_derived(db: sqlite3.Connection, policy: Policy) -> Plan:
    """What the known projects hold, and what the archive has beyond the live transcripts."""
    listing = Listing()
    launches = db.execute(
        "SELECT cwd FROM launches l WHERE origin = '' AND EXISTS"
        " (SELECT 1 FROM transcripts t WHERE t.slug = l.slug AND t.cwd = l.cwd AND rows)"
    )
    add_projects(listing, policy.places, {folder for (folder,) in launches})
    for path in list(listing.files):
        if db.execute("SELECT 1 FROM files WHERE path = ? AND NOT derived", (os.fsencode(path),)).fetchone():
            del listing.files[path]
    plan = Plan(listing, derived=True)
    plan.to_archive = Archiver(db, policy).survey(listing)
    return _compare(db, policy, plan)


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
        plan.listing.add(path, Found(path, SOURCES[source], origin, slug))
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
        files = {path: found for path, found in files.items() if not rules.hides_note(found, policy.places.claude)}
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
    signature, skipped, *cursor = known or ("", "")
    if signature:
        inode, size, mtime = map(int, signature.split())
        # A file that changed without changing its size was edited in place, where no checksum may see it.
        if inode == found.inode and (size != found.size or mtime == found.mtime):
            return Job(found, Cursor(*cursor), read_skips(skipped))
    return Job(found, Cursor(), {})
