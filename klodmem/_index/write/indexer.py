"""The one way into the index: make it match the files.

The first build, the watcher, a command-line search and `forget` all come through `Indexer.sync`.
"""

import sqlite3
import sys
import time
from collections.abc import Callable, Collection
from contextlib import closing
from typing import NamedTuple

from klodmem._errors import BusyError, IndexLostError
from klodmem._index.database import Connection, Database
from klodmem._index.scan import Scan, summarise
from klodmem._index.state import State, change_state, read_state
from klodmem._index.write import purge, workers
from klodmem._index.write.archiving import Archiver
from klodmem._index.write.plan import Plan, job_for, plan_derived, plan_paths, plan_roots
from klodmem._index.write.writer import Writer
from klodmem._log import log
from klodmem._records import Found, Job
from klodmem._sources.listing import Listing
from klodmem._store.policy import Policy, PolicyFiles

LARGE = 8 * 1024 * 1024  # bytes to read from which workers pay, and a search should not wait
_COMMIT_BYTES = 6 * 1024 * 1024
_COMMIT_SECONDS = 1.0
_ATTEMPTS = 8
_MERGED = 2  # rows that FTS5 changes at least, in a merge that had work to do


class SyncOptions(NamedTuple):
    """How a caller wants a sync to go."""

    wait: float  # seconds to wait for another writer
    small_only: bool = False  # leave a large backlog to the indexing server
    gentle: bool = False  # run workers at low priority
    progress: Callable[[int, int], None] | None = None  # bytes read, and bytes to read
    news: Callable[[], bool] | None = None  # whether files changed since it was last asked


def is_building(state: State, policy: Policy) -> bool:
    """Whether a large backlog is being read under the present rules, which takes longer than a search waits."""
    return state.policy == policy.mark and state.backlog > 0


class _PolicyChangedError(Exception):
    pass


class Indexer:
    def __init__(self, database: Database, policies: PolicyFiles) -> None:
        self.database = database
        self.policies = policies
        self.scan = Scan()  # the last full one
        self.changes = 0  # how many files have been read or dropped
        self.archive_error = ""
        self.background_error = ""  # why the last sync in the background failed

    def sync(self, options: SyncOptions, paths: Collection[str] | None = None) -> bool:
        """Catch up with the given files, or all; says whether it was all. BusyError leaves it to another."""
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                with self.database.connect() as db:
                    return _Pass(self, db, options).run(paths)
            except IndexLostError:
                if attempt == _ATTEMPTS:
                    raise
            except _PolicyChangedError:
                time.sleep(0.1)  # let whoever changed it have the lock
            paths = None
        raise BusyError("The settings keep changing. Try again.")

    def survey(self) -> list[Plan]:
        """What a sync would find to do now."""
        with self.database.connect() as db:
            return [plan(db, self.policies.current()) for plan in (plan_roots, plan_derived)]

    def mend_archive(self, names: Collection[str], wait: float) -> None:
        """Copy these sessions again, as far as their transcripts live, even if the archive is off."""
        with self.database.lock("write").held(wait), self.database.connect() as db:
            archiver = Archiver(db, self.policies.current())
            for owner in archiver.named(names):
                archiver.export(owner, mend=True)


class _Pass:
    def __init__(self, indexer: Indexer, db: Connection, options: SyncOptions) -> None:
        self._indexer = indexer
        self._db = db
        self._options = options
        self._policy = indexer.policies.current()
        self._lock = indexer.database.lock("write")
        self._writer = Writer(db, self._policy.rules)
        self._archiver = Archiver(db, self._policy)
        self._roots = self._projects = Listing()
        self._is_whole = False
        self._started = self._committed = time.monotonic()

    def run(self, paths: Collection[str] | None) -> bool:
        db, policy = self._db, self._policy
        (version,) = db.execute("PRAGMA data_version").fetchone()
        settled = self._is_settled()
        plan = self._plan(paths if settled else None)
        if settled and not plan and not (self._is_whole and (self._plan_derived() or self._archiver.changed())):
            return self._finish()
        with self._lock.held(
            self._options.wait, lambda: self._options.small_only and is_building(read_state(db), policy)
        ):
            self._begin()
            rules_changed = purge.apply_rules(db, self._writer, policy)
            if rules_changed or db.execute("PRAGMA data_version").fetchone() != (version,):
                plan = self._plan(None if self._is_whole or rules_changed else paths)
            self._apply(plan)
            if self._is_whole or self._archiver.has_surplus:
                self._apply_derived()
            if self._is_whole:
                change_state(db, built=True, backlog=0)
            self._commit()
            purge.scrub(db, self._options.wait)
            self._note_archive_error()
        return self._finish()

    def _begin(self) -> None:
        """With the write lock in hand, only a suspended process can still be in a transaction."""
        if self._indexer.policies.current() is not self._policy:
            raise _PolicyChangedError
        try:
            self._writer.begin()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or sys.platform == "win32":
                raise
            self._indexer.database.escape(self._db)
            raise IndexLostError("A suspended process held the index. Try again.") from error

    def _finish(self) -> bool:
        if self._is_whole:
            self._indexer.scan = summarise(self._roots, self._projects, time.monotonic() - self._started)
        return self._is_whole

    def _is_settled(self) -> bool:
        state = read_state(self._db)
        return state.policy == self._policy.mark and state.built and not (state.backlog or state.scrub)

    def _plan(self, paths: Collection[str] | None) -> Plan:
        plan = None if paths is None else plan_paths(self._db, paths)
        self._is_whole = plan is None
        if plan is None:
            plan = plan_roots(self._db, self._policy)
            self._roots = plan.listing
        return plan

    def _plan_derived(self) -> Plan:
        plan = plan_derived(self._db, self._policy)
        self._projects = plan.listing
        return plan

    def _apply(self, plan: Plan) -> None:
        self._archive(self._archiver.changed())  # before a rewritten file takes the place of what was seen of it
        self._indexer.changes += len(plan.changed) + len(plan.gone)
        self._drop(plan)
        change_state(self._db, policy=self._policy.mark)
        self._commit()
        self._read(plan)
        self._archive(self._archiver.changed())

    def _apply_derived(self) -> None:
        plan = self._plan_derived()
        for _ in range(3):  # one copy of a session may add to the folder that another was compared with
            if not plan.to_archive or not self._archive(plan.to_archive):
                break
            plan = self._plan_derived()
        self._drop(plan)
        self._read(plan)

    def _archive(self, owners: list[int]) -> bool:
        """Says whether all went well."""
        done = []
        for owner in owners:
            self._commit()
            done.append(self._archiver.export(owner))
        return all(done)

    def _note_archive_error(self) -> None:
        if (error := self._archiver.error) and error != self._indexer.archive_error:
            log().warning("%s", error)
        self._indexer.archive_error = error

    def _drop(self, plan: Plan) -> None:
        for file in plan.gone:
            # The index may by now hold the only copy of a deleted transcript.
            if self._archive(self._archiver.leaving(file)):
                self._writer.drop(file)

    def _read(self, plan: Plan) -> None:
        jobs = [job_for(self._db, found) for found in plan.changed]
        self._write([job for job in jobs if job.found.source.corpus == "memory"], plan.derived)
        jobs = [job for job in jobs if job.found.source.corpus == "history"]
        backlog = sum(max(job.found.size - job.cursor.offset, 0) for job in jobs)
        if plan.changed:
            log().debug("reading %d files, %d bytes of history", len(plan.changed), backlog)
        if backlog < LARGE:
            self._write(jobs, plan.derived)
            return
        change_state(self._db, backlog=backlog, backlog_read=0)
        self._commit()
        if self._options.small_only:
            raise BusyError("The backlog is large.")
        unfinished = self._write_with_workers(jobs, plan.derived, backlog)
        self._write([job_for(self._db, found) for found in unfinished], plan.derived)
        change_state(self._db, backlog=0)
        if not read_state(self._db).built:
            self._merge_segments()
        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _merge_segments(self) -> None:
        """A build leaves each word's rows in a dozen places. With them in one, a search takes a tenth less."""
        for table in ("history", "tools"):
            before = self._db.total_changes - _MERGED
            while self._db.total_changes - before >= _MERGED:
                before = self._db.total_changes
                self._db.execute(f"INSERT INTO {table}_fts({table}_fts, rank) VALUES ('merge', -2000)")
                self._commit()
        # The old segments leave a fifth of the file empty.
        while self._db.execute("PRAGMA freelist_count").fetchone()[0]:
            self._db.executescript("PRAGMA incremental_vacuum(2000)")  # `execute` would free one page only

    def _write(self, jobs: list[Job], derived: bool) -> None:
        for found, batch in workers.in_process(jobs):
            self._writer.add_batch(found, batch, derived=derived)
            if self._is_commit_due():
                self._commit()
        self._commit()

    def _write_with_workers(self, jobs: list[Job], derived: bool, backlog: int) -> list[Found]:
        """Returns the files that a worker's death has left unfinished."""
        options = self._options
        unfinished = {job.found.path: job.found for job in jobs}
        offsets = {job.found.path: job.cursor.offset for job in jobs}
        done = 0
        with closing(workers.in_workers(jobs, gentle=options.gentle)) as results:
            for found, batch in results:
                self._writer.add_batch(found, batch, derived=derived)
                reached = found.size if batch.done else batch.cursor.offset
                done = min(done + max(reached - offsets[found.path], 0), backlog)
                offsets[found.path] = reached
                if batch.done or batch.problem:
                    del unfinished[found.path]
                if options.progress:
                    options.progress(done, backlog)
                if self._is_commit_due():
                    change_state(self._db, backlog_read=done)
                    self._commit()
                    if options.news and options.news():
                        self._read_news(unfinished)
        self._commit()
        return list(unfinished.values())

    def _read_news(self, unfinished: Collection[str]) -> None:
        """Keep live sessions fresh in the middle of a long build."""
        changed = plan_roots(self._db, self._policy).changed
        news = [found for found in changed if found.path not in unfinished and found.size < LARGE * 4]
        self._write([job_for(self._db, found) for found in news], derived=False)

    def _is_commit_due(self) -> bool:
        return (
            self._writer.history.pending_bytes > _COMMIT_BYTES or time.monotonic() - self._committed > _COMMIT_SECONDS
        )

    def _commit(self) -> None:
        if self._indexer.database.inode() != self._db.inode or not self._lock.is_held():
            raise IndexLostError("The index was deleted while it was being written. Try again.")
        self._writer.commit()
        self._committed = time.monotonic()
        if self._indexer.policies.current() is not self._policy:
            raise _PolicyChangedError
