"""Comparing the files on disk with what the index has read. Needs no lock."""

import json
import os
import sqlite3
import sys
from collections.abc import Collection
from dataclasses import dataclass, field

from klodmem._index.policy import Policy
from klodmem._records import Cursor, Format, Found, Job
from klodmem._sources import archived
from klodmem._sources.discover import Listing, discover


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
        names = db.execute("SELECT origin, name FROM transcripts WHERE format = 'transcript' AND rows").fetchall()
        folder_of = {origin: archived.root_folder(origin) for origin in {origin for origin, _ in names}}
        live = {(folder_of[origin], name) for origin, name in names}
        for root in roots:
            for entry in listing.entries(root.path):
                if (root.name, entry.name) not in live:
                    listing.add(os.path.join(entry.path, archived.MANIFEST), Format.ARCHIVE)
    for path in list(listing.files):
        if db.execute("SELECT 1 FROM sources WHERE path = ? AND NOT derived", (os.fsencode(path),)).fetchone():
            del listing.files[path]
    return _compare(db, policy, Plan(listing, derived=True))


def plan_paths(db: sqlite3.Connection, paths: Collection[str]) -> Plan | None:
    """The plan for some files that the index knows; None if only a full scan can tell."""
    plan = Plan(Listing())
    for path in paths:
        known = db.execute(
            "SELECT format, origin, slug, signature, complete FROM sources WHERE path = ? AND NOT derived",
            (os.fsencode(path),),
        ).fetchone()
        if known is None or os.path.islink(path):
            return None
        plan.listing.add(path, Format(known[0]), known[1], known[2])
        if (found := plan.listing.files.get(path)) is None:
            return None
        if not known[4] or found.signature != known[3]:
            plan.changed.append(found)
    return plan


def _compare(db: sqlite3.Connection, policy: Policy, plan: Plan) -> Plan:
    rules, listing = policy.rules, plan.listing
    encoding = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
    files = dict(listing.files)
    if rules.marks:
        files = {path: found for path, found in files.items() if not rules.hides_file(found)}
    for id, stored, format, origin, slug, device, signature, complete in db.execute(
        "SELECT id, path, format, origin, slug, device, signature, complete FROM sources WHERE derived = ?",
        (plan.derived,),
    ):
        path = stored.decode(*encoding)  # as os.fsdecode does, in half the time
        found = files.get(path)
        if found is None:
            if not listing.is_away(path, int(device)):
                plan.gone.append(id)
        elif (found.format, found.origin, found.slug) != (format, origin, slug):
            plan.gone.append(id)
        elif complete and found.signature == signature:
            del files[path]
    # Memory first, then the newest conversations: what a search during the first build most likely wants.
    plan.changed = sorted(files.values(), key=lambda found: (not found.format.is_markdown, -found.mtime))
    return plan


def job_for(db: sqlite3.Connection, found: Found) -> Job:
    known = db.execute(
        "SELECT signature, skipped, offset, head, tail, state FROM sources WHERE path = ?",
        (os.fsencode(found.path),),
    ).fetchone()
    if known and known[0]:
        inode, size, mtime = map(int, known[0].split())
        # A file that changed without changing its size was edited in place, where no checksum may see it.
        if inode == found.inode and (size != found.size or mtime == found.mtime):
            return Job(found, Cursor(*known[2:]), json.loads(known[1]))
    return Job(found, Cursor(), {})
