"""Comparing the files on disk with what the index has read. This needs no lock.

There are three kinds of place, and each is looked at after the one before it has been read: the
agents' and the settings' folders, the projects in which sessions began, and the archive.
"""

import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from heapq import nlargest
from typing import NamedTuple

from klodmem._disk.files import Stamp, is_within, stamp
from klodmem._disk.listing import Listing
from klodmem._index import rowids, schema
from klodmem._index.snapshot import read_skips
from klodmem._index.transcripts import TranscriptReader
from klodmem._intake.discover import list_projects, list_roots
from klodmem._intake.jobs import ArchiveTarget, Cursor, FolderFacts, Job
from klodmem._keep.archive import layout
from klodmem._keep.archive.layout import NOTES, SESSIONS, FolderNames, Machine, look_at
from klodmem._keep.policy import Policy
from klodmem._model import SESSION_SOURCES, Source, SourceFile, Transcript
from klodmem._text.keys import key
from klodmem._text.redact import REDACTED

_LIKELY_TO_CHANGE = 20  # files that are polled, in case their volume raises no events
# A folder's own time may miss a second change that comes this soon after the first.
_SETTLING_NS = 2 * 10**9


class _Known(NamedTuple):
    """What the index has noted of a file."""

    id: int
    path: bytes
    source: str
    agent: str
    origin: str
    slug: str
    device: str
    signature: str
    context: int
    complete: bool
    offset: int
    problem: str
    state: str  # only of a folder of the archive


_KNOWN_COLUMNS = ", ".join(_Known._fields[:-1]) + ", CASE source WHEN 'archive' THEN state END"


class Plan:
    """What must be done so that the index matches some files."""

    def __init__(self, *, in_project: bool = False) -> None:
        self.in_project = in_project
        self.changed: list[SourceFile] = []
        self.gone: list[int] = []  # the ids of files
        self.drops_excluded_note = False  # whether a rule has come to hold for one of those

    def __bool__(self) -> bool:
        return bool(self.changed or self.gone)


class WatchList(NamedTuple):
    """What a look at all files leaves for the server that watches them."""

    files: int = 0
    watched: tuple[str, ...] = ()
    polled: tuple[tuple[str, Stamp | None], ...] = ()  # a few at a time
    polled_often: tuple[tuple[str, Stamp | None], ...] = ()


def context_of(file: SourceFile) -> int:
    """Return a hash of what other files say of this one; 0 if they say nothing."""
    if not (file.title or file.is_deleted):
        return 0
    return key("context", file.title, str(file.is_deleted))


class Scanner:
    """Makes the plans for one pass, and keeps the latest listings.

    Unless it is `thorough`, it trusts a folder of the archive whose own time has not changed.
    """

    def __init__(self, db: sqlite3.Connection, policy: Policy, *, thorough: bool) -> None:
        self._db = db
        self._policy = policy
        self._thorough = thorough
        self.roots = Listing()
        self.projects = Listing()
        self.archived = Listing()
        self._out_of_reach: list[SourceFile] = []  # indexed files that may still be there
        self._folder_facts: dict[str, FolderFacts] = {}
        self._folder_count = 0
        self.use_archive(layout.open_archive(policy.places, policy.settings))

    def use_archive(self, archive: layout.Archive) -> None:
        """Take note of the archive, as after it has been set up."""
        self.archive = archive
        self.folder_names = FolderNames(archive, self._policy.places)
        marker = os.path.join(archive.local_folder, layout.MARKER)
        is_there = bool(archive.machine) and os.path.exists(marker)
        self.can_write_archive = is_there and not layout.is_newer(archive.local_folder)

    def _known(self, condition: str, *parameters: object) -> dict[str, _Known]:
        rows = self._db.execute(f"SELECT {_KNOWN_COLUMNS} FROM files WHERE {condition}", parameters)
        return {os.fsdecode(row[1]): _Known._make(row) for row in rows}

    def _known_at(self, path: str) -> _Known | None:
        return self._known("path = ?", os.fsencode(path)).get(path)

    # The agents' files, and notes

    def plan_roots(self) -> Plan:
        """Look at the agents' folders, and at those that the settings name."""
        self.roots = list_roots(self._policy)
        self._out_of_reach = []
        return self._compare(self.roots, Plan())

    def plan_projects(self) -> Plan:
        """Look at the projects in which sessions began."""
        sql = (
            "SELECT DISTINCT cwd, source = 'archive' FROM transcripts"
            " WHERE origin = '' AND machine = '' AND rows"
        )
        folders = set()
        for folder, is_from_archive in self._db.execute(sql).fetchall():
            # The archive may be shared, so it does not get to name folders that we have not seen.
            if not is_from_archive or self._policy.ties.has_seen(folder):
                folders.add(folder)
        self.projects = Listing()
        list_projects(self.projects, self._policy, folders)
        for path in self.projects.files.keys() & self.roots.files.keys():
            del self.projects.files[path]
        return self._compare(self.projects, Plan(in_project=True))

    def is_excluded_note(self, file: SourceFile) -> bool:
        """Tell whether a file is a note that a rule keeps out."""
        is_note = file.source not in SESSION_SOURCES
        return (
            is_note and self._policy.rules.keep_something_out and self._policy.excludes_note(file)
        )

    def _compare(self, listing: Listing, plan: Plan) -> Plan:
        """Fill in a plan with the listed files that changed, and the indexed ones that are gone."""
        unread = dict(listing.files)
        if self._policy.rules.keep_something_out:
            unread = {path: f for path, f in unread.items() if not self.is_excluded_note(f)}

        known_files = self._known("in_project = ? AND source != 'archive'", plan.in_project)
        for path, known in known_files.items():
            file = unread.get(path)
            if file is None:
                self._note_missing(path, known, listing, plan)
            elif not _is_in_same_place(file, known):
                plan.gone.append(known.id)
            elif _is_unchanged(file, known):
                del unread[path]
        plan.changed = sorted(unread.values(), key=lambda file: -file.mtime)
        return plan

    def _note_missing(self, path: str, known: _Known, listing: Listing, plan: Plan) -> None:
        """Decide about an indexed file that is not among those to read."""
        if path in listing.files:
            plan.drops_excluded_note = True
        # An agent's own folder that is missing has been emptied. Any other may not be mounted.
        is_in_agents_folder = known.agent and not known.origin
        is_away = not is_in_agents_folder and listing.is_away(path, known.device)
        if path not in listing.files and (is_away or listing.is_unreadable(path)):
            source = schema.to_source(known.source)
            self._out_of_reach.append(SourceFile(path, source, known.agent, known.origin))
        else:
            plan.gone.append(known.id)

    def plan_paths(self, paths: Collection[str]) -> Plan | None:
        """Look at a few files that have changed. Return None if it takes a look at all."""
        plan = Plan()
        for path in {self._as_indexed(path) for path in paths}:
            known = self._known_at(path)
            file = known and self._look_again(path, known)
            if not (known and file):
                return None
            if not known.complete or file.signature != known.signature:
                plan.changed.append(file)
        return plan

    def _as_indexed(self, path: str) -> str:
        """Return the folder that a file of the archive is in, and any other path as it is."""
        if is_within(path, self.archive.folder):
            machine_kind_name = os.path.relpath(path, self.archive.folder).split(os.sep)[:3]
            return os.path.join(self.archive.folder, *machine_kind_name)
        return path

    def _look_again(self, path: str, known: _Known) -> SourceFile | None:
        """Describe a file that is expected to grow, as it is now; None for any other."""
        if known.source == Source.ARCHIVE:
            machine = os.path.basename(os.path.dirname(os.path.dirname(path)))
            if machine == self.archive.machine or os.path.islink(path) or not os.path.isdir(path):
                return None
            self._folder_facts[path] = FolderFacts(machine)
            return look_at(path)

        source = schema.to_source(known.source)
        if source not in SESSION_SOURCES or not known.offset or os.path.islink(path):
            return None
        listing = Listing()
        listing.add(path, SourceFile(path, source, known.agent, known.origin, known.slug))
        return listing.files.get(path)

    # The archive

    def shared_rules_digest(self) -> str:
        """Return a text that changes with our rules, and with any machine's copy of its own."""
        copies = []
        for machine in layout.machines(self.archive):
            copies += [(entry.path, stamp(entry.path)) for entry in layout.rule_copies(machine)]
        return str(key(self._policy.digest, repr(sorted(copies))))

    def needs_set_up(self) -> bool:
        """Tell whether our part of the archive must be made, or something must move to it."""
        archive = self.archive
        if archive.previous != archive.folder:
            return True
        if self.can_write_archive:
            return bool(layout.places_to_move_from(archive, self._policy.places))
        return self._has_something_to_archive() and not layout.is_newer(archive.local_folder)

    def _has_something_to_archive(self) -> bool:
        """Tell whether the archive is needed. If not, no folder is made for it."""
        policy = self._policy
        if policy.settings.archive_folder or layout.old_format_folders(policy.places):
            return True
        if any(policy.archives(agent.name) for agent in policy.agents):
            return True
        sql = "SELECT DISTINCT agent, origin, cwd FROM transcripts WHERE source = 'transcript'"
        return any(policy.archives(*place) for place in self._db.execute(sql).fetchall())

    def plan_archive(self) -> Plan:
        """Look at every machine's folders, and at those that ours should have."""
        self.archived = Listing()
        known_folders = self._known("source = 'archive'")
        originals = self._originals()
        plan = Plan()
        self._folder_count = 0
        for folder, facts, context in self._folders(originals, known_folders):
            self._folder_count += 1
            known = known_folders.pop(folder, None)
            file = self._changed_folder(folder, context, known)
            if file:
                plan.changed.append(file)
                self._folder_facts[folder] = facts

        archive = self.archive
        if archive.folder != self._policy.places.local_archive:
            self.archived.poll(archive.folder)
        if archive.is_away:
            self.archived.away[archive.folder] = "the archive's folder is missing or empty"
        for folder, known in known_folders.items():
            if not (archive.is_away and is_within(folder, archive.folder)):
                plan.gone.append(known.id)
        plan.changed.sort(key=lambda file: -file.mtime)
        return plan

    def _originals(self) -> dict[str, SourceFile | None]:
        """Return the file that each of our folders copies; None for one that is out of reach."""
        if not self.can_write_archive:
            return {}
        folder_of = self.folder_names.of
        originals: dict[str, SourceFile | None] = dict.fromkeys(map(folder_of, self._out_of_reach))
        for listing in (self.roots, self.projects):
            for file in listing.files.values():
                if file.source is not Source.PROMPT_LOG:
                    originals[folder_of(file)] = file
        return originals

    def _folders(
        self, originals: dict[str, SourceFile | None], known: dict[str, _Known]
    ) -> Iterator[tuple[str, FolderFacts, str]]:
        """Yield each folder with what is known of its original, and a text that sums that up."""
        for machine in layout.machines(self.archive):
            folders = self._list_machine(machine)
            if machine.path == self.archive.local_folder and self.can_write_archive:
                missing = originals.keys() - folders
                yield from _own_folders(
                    folders | self._to_be_made(missing, originals, known), originals
                )
            else:
                name = "" if machine.name == self.archive.machine else machine.name
                for folder in folders:
                    yield folder, FolderFacts(name), ""

    def _list_machine(self, machine: Machine) -> set[str]:
        """Return a machine's folders. Another machine's are also to be watched."""
        if machine.is_newer:
            self.archived.refused[machine.path] = "written by a newer klodmem"
        if machine.name != self.archive.machine:
            self.archived.watched.append(machine.path)
        kinds = (SESSIONS, NOTES)
        return {entry.path for kind in kinds for entry in layout.folders_of(machine, kind)}

    def _to_be_made(
        self, missing: set[str], originals: dict[str, SourceFile | None], known: dict[str, _Known]
    ) -> set[str]:
        """Return those of our missing folders whose originals have something to be copied."""
        if self.archive.write_to != self.archive.folder:
            # The folder that is away has the rest. Only what has changed since waits here.
            missing = missing & known.keys()
        if not missing or self._policy.settings.archive is False:
            return set()

        sql = (
            "SELECT path, cwd FROM transcripts t JOIN files f ON f.id = file"
            " WHERE t.source = 'transcript' AND rows"
            " UNION ALL SELECT path, '' FROM notes WHERE origin = ''"
        )
        project_of = {os.fsdecode(path): cwd for path, cwd in self._db.execute(sql)}
        archives = cache(self._policy.archives)
        wanted = set()
        for folder in missing:
            file = originals[folder]
            if file and (file.path in project_of or file.is_deleted):
                agent = file.agent or self._policy.agents[0].name
                if archives(agent, file.origin, project_of.get(file.path, "")):
                    wanted.add(folder)
        return wanted

    def _changed_folder(self, folder: str, context: str, known: _Known | None) -> SourceFile | None:
        """Describe a folder that must be looked into; None if the index has it as it is."""
        is_in_order = (
            known is not None
            and known.complete
            and known.context == context_of(SourceFile(folder, Source.ARCHIVE, title=context))
            and not self._can_decide_now(known)
        )
        if known and is_in_order and not self._thorough and _has_same_entries(folder, known):
            return None
        try:
            file = look_at(folder)._replace(title=context)
        except OSError as error:
            self.archived.away[folder] = error.strerror or "unreadable"
            return None
        if known and is_in_order and file.signature == known.signature:
            return None
        return file

    def _can_decide_now(self, known: _Known) -> bool:
        """Tell whether the root of a folder's transcript was out of view, and is back."""
        if not known.state:
            return False
        agent, origin, root_hash = schema.load_json(known.state)
        return self._policy.can_tell_if_gone(agent, origin, root_hash)

    # From plans to jobs

    def job_for(self, file: SourceFile) -> Job:
        """Return the job of reading a file on from where the index stopped."""
        sql = "SELECT signature, skipped FROM files WHERE path = ?"
        row = self._db.execute(sql, (os.fsencode(file.path),)).fetchone()
        signature, skipped = row or ("", "{}")
        if file.source is Source.ARCHIVE:
            facts = self._facts_of(file.path, is_new_to_index=row is None)
            return Job(file, self._cursor_of(file), folder_facts=facts)

        job = Job(file, target=self._target_of(file))
        if not signature or _was_replaced(file, signature):
            return job
        transcript = None
        if file.source is Source.TRANSCRIPT:
            transcript = next(iter(TranscriptReader(self._db).at_path(file.path)), None)
        cursor = self._cursor_of(file)
        return job._replace(cursor=cursor, skipped=read_skips(skipped), transcript=transcript)

    def _cursor_of(self, file: SourceFile) -> Cursor:
        """Return how far the index has read a file."""
        sql = f"SELECT {', '.join(Cursor._fields)} FROM files WHERE path = ?"
        row = self._db.execute(sql, (os.fsencode(file.path),)).fetchone()
        return Cursor(*row or ())

    def _facts_of(self, folder: str, *, is_new_to_index: bool) -> FolderFacts:
        """Return what is known of a folder, with what the index has just read of its original."""
        facts = self._folder_facts[folder]
        if facts.original is None:
            return facts
        transcripts = TranscriptReader(self._db).at_path(facts.original.path)
        # A folder that the index knows is looked at because it changed, or may hold a secret. One
        # that is new to it, as in a rebuild, can hold only the secrets that its original has.
        is_clean = is_new_to_index and not any(map(self._had_random_secret, transcripts))
        # Only the position is compared. The reader's memory would just be more to send to a worker.
        position = self._cursor_of(facts.original)._replace(state="")
        return facts._replace(
            original_cursor=position,
            may_hold_secret=not is_clean,
            is_excluded=any(map(self._policy.excludes, transcripts)),
        )

    def _had_random_secret(self, transcript: Transcript) -> bool:
        """Tell whether the index has removed a random secret from a transcript."""
        sql = (
            "SELECT 1 FROM redactions WHERE corpus = 'history' AND row BETWEEN ? AND ?"
            " AND NOT is_guessable"
            " UNION ALL SELECT 1 FROM branches WHERE owner = ? AND instr(name, ?)"
        )
        parameters = *rowids.id_range(transcript.id), transcript.id, REDACTED
        return self._db.execute(sql, parameters).fetchone() is not None

    def has_folder_for(self, file: SourceFile) -> bool:
        """Tell whether a file has a copy in the archive, or may get one."""
        return self._target_of(file) is not None

    def _target_of(self, file: SourceFile) -> ArchiveTarget | None:
        """Return the folder that holds a file's copy, or is to; None if there is no such folder."""
        if file.source is Source.PROMPT_LOG or not self.can_write_archive:
            return None
        folder = self.folder_names.of(file)
        known = self._known_at(folder)
        if known is None and self._policy.settings.archive is False:
            return None
        return ArchiveTarget(folder, known.signature if known else "")

    def watch_list(self) -> WatchList:
        """Return what to watch and to poll, after a look at all files."""
        files = [*self.roots.files.values(), *self.projects.files.values()]
        polled = self.roots.polled | self.projects.polled | self.archived.polled
        often = tuple((path, polled.pop(path)) for path in self.roots.polled_often)
        real_files = (file for file in files if not file.is_virtual)
        for file in nlargest(_LIKELY_TO_CHANGE, real_files, key=lambda file: file.mtime):
            folder = os.path.dirname(file.path)
            polled[file.path] = Stamp(file.inode, file.size, file.mtime)
            polled[folder] = stamp(folder)
        watched = {*self.roots.watched, *self.projects.watched, *self.archived.watched}
        count = len(files) + self._folder_count
        return WatchList(count, tuple(sorted(watched)), tuple(polled.items()), often)


def _is_in_same_place(file: SourceFile, known: _Known) -> bool:
    """Tell whether a file is still of the same kind, agent, root and project."""
    now = file.source, file.agent, file.origin, file.slug
    return now == (known.source, known.agent, known.origin, known.slug)


def _is_unchanged(file: SourceFile, known: _Known) -> bool:
    """Tell whether the index has read all of a file as it is now."""
    if not known.complete or file.signature != known.signature:
        return False
    context = context_of(file)
    # A title that its agent's other file has lost is still the best that there is.
    return context == known.context or (not context and known.offset > 0)


def _was_replaced(file: SourceFile, signature: str) -> bool:
    """Tell whether a file has changed in some other way than by growing."""
    inode, size, mtime = signature.split()
    # One that changed but kept its size was edited in place, where no quick check may see it.
    was_edited = size == str(file.size) and mtime != str(file.mtime)
    return inode != str(file.inode) or was_edited


def _has_same_entries(folder: str, known: _Known) -> bool:
    """Tell from a folder's own time that no file in it was added or removed."""
    now = stamp(folder)
    if now is None or known.problem or abs(time.time_ns() - now.mtime) < _SETTLING_NS:
        return False
    return known.signature.endswith(f" {now.mtime}")


def _own_folders(
    folders: set[str], originals: dict[str, SourceFile | None]
) -> Iterator[tuple[str, FolderFacts, str]]:
    """Yield each of our folders with what has become of its original, and a summary of that."""
    live_by_stem = defaultdict(list)
    if not folders <= originals.keys():
        for folder, file in sorted(originals.items()):
            if file and not file.is_deleted:
                live_by_stem[layout.stem_of_folder(folder)].append((folder, file))

    for folder in folders:
        if folder in originals:
            file = originals[folder]
            facts = FolderFacts(is_writable=True, original=file, is_out_of_reach=file is None)
            yield folder, facts, "deleted" if file and file.is_deleted else ""
        else:
            copies = tuple(live_by_stem.get(layout.stem_of_folder(folder), ()))
            names = " ".join(os.path.basename(copy) for copy, _ in copies)
            yield folder, FolderFacts(is_writable=True, live_copies=copies), f"gone {names}"
