"""Comparing the files on disk with what the index has read. Needs no lock."""

import os
import sqlite3
import sys
from collections.abc import Collection
from heapq import nlargest
from typing import NamedTuple

from klodmem._disk.files import Stamp, stamp
from klodmem._disk.listing import Listing
from klodmem._index.snapshot import read_skips
from klodmem._index.transcripts import TranscriptReader
from klodmem._index.write.archiving import Archiver, signature
from klodmem._intake.discover import list_projects, list_roots
from klodmem._intake.steps import Cursor, Job, fresh
from klodmem._keep.policy import Policy
from klodmem._model import SESSION_SOURCES, Source, SourceFile
from klodmem._text.keys import key

_LIKELY = 20  # files that are polled, with their folders, in case their volume raises no events


class Plan:
    def __init__(self, listing: Listing, *, derived: bool = False) -> None:
        self.listing = listing
        self.derived = (
            derived  # whether these are the files that only the indexed transcripts tell of
        )
        self.changed: list[SourceFile] = []
        self.gone: list[int] = []
        self.hides_a_note = (
            False  # whether one is among those gone because a rule has come to hold for it
        )
        self.to_archive: list[
            int
        ] = []  # transcripts that are to be compared with their folder in the archive

    def __bool__(self) -> bool:
        return bool(self.changed or self.gone or self.to_archive)


class Scan(NamedTuple):
    """What a look at all files leaves for the indexing server."""

    files: int = 0
    watched: tuple[str, ...] = ()
    polled: tuple[tuple[str, Stamp | None], ...] = ()


def summarise(roots: Listing, projects: Listing) -> Scan:
    files = [
        found
        for found in (roots.files | projects.files).values()
        if found.source is not Source.ARCHIVE
    ]
    polled = roots.polled | projects.polled
    for found in nlargest(_LIKELY, files, key=lambda found: found.mtime):
        folder = os.path.dirname(found.path)
        polled |= {found.path: Stamp(found.inode, found.size, found.mtime), folder: stamp(folder)}
    return Scan(
        len(files), tuple(sorted({*roots.watched, *projects.watched})), tuple(polled.items())
    )


def title_mark(found: SourceFile) -> int:
    return key("title", found.title) if found.title else 0


def plan_roots(db: sqlite3.Connection, policy: Policy) -> Plan:
    return _compare(db, policy, Plan(list_roots(policy)))


def plan_derived(db: sqlite3.Connection, policy: Policy, archiver: Archiver) -> Plan:
    """What the known projects hold, and what the archive has beyond the live transcripts."""
    plan = Plan(Listing(), derived=True)
    folders = db.execute("SELECT DISTINCT cwd FROM transcripts WHERE origin = '' AND rows")
    list_projects(plan.listing, policy, {folder for (folder,) in folders})
    for path in list(plan.listing.files):
        if db.execute(
            "SELECT 1 FROM files WHERE path = ? AND NOT derived", (os.fsencode(path),)
        ).fetchone():
            del plan.listing.files[path]
    plan.to_archive, awaited = archiver.survey(plan.listing)
    _compare(db, policy, plan)
    plan.changed = [found for found in plan.changed if found.path not in awaited]
    return plan


def plan_paths(db: sqlite3.Connection, paths: Collection[str]) -> Plan | None:
    """The plan for some files that the index knows; None if only a full scan can tell."""
    plan = Plan(Listing())
    for path in paths:
        known = db.execute(
            "SELECT signature, complete, source, agent, origin, slug FROM files WHERE path = ? AND NOT derived",
            (os.fsencode(path),),
        ).fetchone()
        if known is None or os.path.islink(path):
            return None
        read, complete, source, *place = known
        plan.listing.add(path, SourceFile(path, Source(source), *place))
        if (found := plan.listing.files.get(path)) is None:
            return None
        if not complete or signature(found) != read:
            plan.changed.append(found)
    return plan


def is_hidden_note(policy: Policy, found: SourceFile) -> bool:
    return (
        bool(policy.rules.marks)
        and found.source not in SESSION_SOURCES
        and policy.hides_note(found)
    )


def _compare(db: sqlite3.Connection, policy: Policy, plan: Plan) -> Plan:
    listing = plan.listing
    encoding = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
    files = {
        path: found for path, found in listing.files.items() if not is_hidden_note(policy, found)
    }
    for id, stored, device, read, title, complete, *place in db.execute(
        "SELECT id, path, device, signature, title, complete, source, agent, origin, slug FROM files WHERE derived = ?",
        (plan.derived,),
    ):
        path = stored.decode(*encoding)  # as os.fsdecode does, in half the time
        found = files.get(path)
        if found is None:
            plan.hides_a_note |= path in listing.files
            if not listing.is_away(path, int(device)):
                plan.gone.append(id)
        elif [found.source, found.agent, found.origin, found.slug] != place:
            plan.gone.append(id)
        elif (
            complete
            and signature(found) == read
            and (not found.title or title_mark(found) == title)
        ):
            del files[path]
    plan.changed = sorted(files.values(), key=lambda found: -found.mtime)
    return plan


def job_for(db: sqlite3.Connection, found: SourceFile) -> Job:
    sql = "SELECT signature, skipped, offset, head, tail, state FROM files WHERE path = ?"
    read, skipped, *cursor = db.execute(sql, (os.fsencode(found.path),)).fetchone() or ("", "")
    if not read:
        return fresh(found)
    inode, size, mtime = map(int, read.split())
    # A file that changed without changing its size was edited in place, where no checksum may see it.
    if inode != found.inode or (size == found.size and mtime != found.mtime):
        return fresh(found)
    known = TranscriptReader(db).at_path(found.path) if found.source is Source.TRANSCRIPT else []
    return Job(found, Cursor(*cursor), read_skips(skipped), *known)
