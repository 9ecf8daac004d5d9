"""The one way into the index: make it match the files.

The first build, the watcher, a command-line search and `forget` all come through `Indexer.sync`.
"""

import sqlite3
import sys
import time
from collections.abc import Callable, Collection
from contextlib import closing
from typing import NamedTuple

from klodmem._disk.listing import Listing
from klodmem._errors import BusyError, IndexLostError, log
from klodmem._index.database import Connection, Database
from klodmem._index.state import State, change_state, read_state
from klodmem._index.write import purge, workers
from klodmem._index.write.archiving import Archiver
from klodmem._index.write.plan import (
    Plan,
    Scan,
    is_hidden_note,
    job_for,
    plan_derived,
    plan_paths,
    plan_roots,
    summarise,
)
from klodmem._index.write.writer import Writer
from klodmem._intake.steps import Job
from klodmem._keep.policy import Policy, PolicyFiles
from klodmem._model import SESSION_SOURCES, SourceFile

LARGE = 8 * 1024 * 1024  # bytes to read from which workers pay, and a search should not wait
_COMMIT_BYTES = 6 * 1024 * 1024
_COMMIT_SECONDS = 1.0
_ATTEMPTS = 8
_MANY = 200  # transcripts to archive, for which a search should not wait
_ROUNDS = (
    6  # of comparing; one copy of a session may add to the folder that another was compared with
)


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
            policy = self.policies.current()
            return [plan_roots(db, policy), plan_derived(db, policy, Archiver(db, policy))]

    def learn_secrets(self, values: Collection[str], options: SyncOptions) -> None:
        """Remove every copy of values that no file gives away as secrets."""
        with self.database.lock("write").held(options.wait), self.database.connect() as db:
            writer = Writer(db, self.policies.current())
            writer.learn(values)
            writer.commit()
        self.sync(options)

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
        self._writer = Writer(db, self._policy)
        self._reader = workers.StepReader(self._policy.rules, self._policy.secrets)
        self._archiver = Archiver(db, self._policy)
        self._roots = self._projects = Listing()
        self._is_whole = False
        self._committed = self._looked = time.monotonic()

    def run(self, paths: Collection[str] | None) -> bool:
        db, policy = self._db, self._policy
        (version,) = db.execute("PRAGMA data_version").fetchone()
        settled = self._is_settled()
        plan = self._plan(paths if settled else None)
        if settled and not plan and not (self._is_whole and self._plan_derived()):
            return self._finish()
        with self._lock.held(
            self._options.wait,
            lambda: self._options.small_only and is_building(read_state(db), policy),
        ):
            self._begin()
            is_new_policy = purge.apply_policy(db, self._writer, policy)
            if is_new_policy or db.execute("PRAGMA data_version").fetchone() != (version,):
                plan = self._plan(None if self._is_whole or is_new_policy else paths)
            self._apply_roots(plan)
            if self._writer.has_learnt:  # which may call for reading the log of prompts again
                self._apply_roots(self._plan(None))
            if not self._is_whole:
                self._archive(self._archiver.changed())
            if self._is_whole or self._archiver.has_surplus or read_state(db).scrub:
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
            self._indexer.scan = summarise(self._roots, self._projects)
        return self._is_whole

    def _is_settled(self) -> bool:
        state = read_state(self._db)
        return (
            state.policy == self._policy.mark and state.built and not (state.backlog or state.scrub)
        )

    def _plan(self, paths: Collection[str] | None) -> Plan:
        plan = None if paths is None else plan_paths(self._db, paths)
        self._is_whole = plan is None
        if plan is None:
            plan = plan_roots(self._db, self._policy)
            self._roots = plan.listing
        return plan

    def _plan_derived(self) -> Plan:
        plan = plan_derived(self._db, self._policy, self._archiver)
        self._projects = plan.listing
        return plan

    def _apply_roots(self, plan: Plan) -> None:
        self._drop(plan)
        change_state(self._db, policy=self._policy.mark)
        self._commit()
        if plan.changed:
            self._archive(
                self._archiver.changed()
            )  # before a rewritten file takes the place of what was seen of it
            self._read(plan)

    def _apply_derived(self) -> None:
        """What only the archive has is read before anything is added to it."""
        for _ in range(_ROUNDS):
            plan = self._plan_derived()
            if not self._archiver.obey(plan.changed):
                self._drop(plan)
                self._read(plan)
                if not plan.to_archive and not self._archiver.secrets:
                    break
                self._archive(plan.to_archive)
            self._writer.learn(self._archiver.secrets)
            self._archiver.secrets = set()
            self._commit()
        self._writer.begin()
        self._writer.history.name_logged_prompts()

    def _archive(self, owners: list[int]) -> None:
        is_long = len(owners) >= _MANY
        if is_long:
            self._announce_backlog(1, read=1)
        for owner in owners:
            self._commit()
            self._archiver.export(owner)
            if is_long:
                self._read_news(())
        if is_long:
            change_state(self._db, backlog=0)

    def _note_archive_error(self) -> None:
        if (error := self._archiver.error) and error != self._indexer.archive_error:
            log().warning("%s", error)
        self._indexer.archive_error = error

    def _drop(self, plan: Plan) -> None:
        if plan.hides_a_note:
            change_state(self._db, scrub="due")
        deleted = self._archiver.follow_deletions(plan.gone, plan.listing)
        for file in plan.gone:
            if file in deleted or self._archiver.secure(file):
                self._writer.drop(file)

    def _read(self, plan: Plan) -> None:
        """Notes first, then the newest sessions: what a search during the first build most likely wants."""
        notes = [found for found in plan.changed if found.source not in SESSION_SOURCES]
        sessions = [found for found in plan.changed if found.source in SESSION_SOURCES]
        if (
            self._policy.rules.ignore
        ):  # only the sessions can tell which project some notes belong to
            self._read_sessions(sessions, plan.derived)
            self._write(
                [found for found in notes if not is_hidden_note(self._policy, found)], plan.derived
            )
        else:
            self._write(notes, plan.derived)
            self._read_sessions(sessions, plan.derived)

    def _read_sessions(self, files: list[SourceFile], derived: bool) -> None:
        jobs = [job_for(self._db, found) for found in files]
        backlog = sum(max(job.found.size - job.cursor.offset, 0) for job in jobs)
        if files:
            log().debug("reading %d files, %d bytes of history", len(files), backlog)
        if backlog < LARGE:
            self._write(files, derived)
            return
        self._announce_backlog(backlog, read=0)
        self._write(self._write_with_workers(jobs, derived, backlog), derived)
        change_state(self._db, backlog=0)
        if not read_state(self._db).built:
            # A build leaves each word's rows in a dozen places. With them in one, a search takes a tenth less.
            change_state(self._db, scrub="due")

    def _announce_backlog(self, size: int, read: int) -> None:
        """So that searches do not wait for it."""
        change_state(self._db, backlog=size, backlog_read=read)
        self._commit()
        if self._options.small_only:
            raise BusyError("The backlog is large.")

    def _write(self, files: list[SourceFile], derived: bool) -> None:
        if not files:
            return
        for step in workers.in_process([job_for(self._db, found) for found in files], self._reader):
            self._writer.add_step(step, derived=derived)
            if self._is_commit_due():
                self._commit()
        self._commit()

    def _write_with_workers(self, jobs: list[Job], derived: bool, backlog: int) -> list[SourceFile]:
        """Returns the files that a worker's death has left unfinished."""
        options = self._options
        unfinished = {job.found.path: job for job in jobs}
        done = 0
        with closing(workers.in_workers(jobs, self._reader, gentle=options.gentle)) as steps:
            for step in steps:
                self._writer.add_step(step, derived=derived)
                found = step.job.found
                reached = step.job.cursor.offset if step.has_more else found.size
                done = min(
                    done + max(reached - unfinished.pop(found.path).cursor.offset, 0), backlog
                )
                if step.has_more:
                    unfinished[found.path] = step.job
                if options.progress:
                    options.progress(done, backlog)
                if self._is_commit_due():
                    change_state(self._db, backlog_read=min(done, backlog - 1))
                    self._commit()
                    self._read_news(unfinished)
        self._commit()
        return [job.found for job in unfinished.values()]

    def _read_news(self, unfinished: Collection[str]) -> None:
        """Keep live sessions fresh in the middle of a long build."""
        if (
            time.monotonic() - self._looked > _COMMIT_SECONDS / 2
            and self._options.news
            and self._options.news()
        ):
            changed = plan_roots(self._db, self._policy).changed
            self._write(
                [
                    found
                    for found in changed
                    if found.path not in unfinished and found.size < LARGE * 4
                ],
                False,
            )
            self._looked = time.monotonic()

    def _is_commit_due(self) -> bool:
        return (
            self._writer.pending_bytes > _COMMIT_BYTES
            or time.monotonic() - self._committed > _COMMIT_SECONDS
        )

    def _commit(self) -> None:
        if self._indexer.database.inode() != self._db.inode or not self._lock.is_held():
            raise IndexLostError("The index was deleted while it was being written. Try again.")
        self._writer.commit()
        self._committed = time.monotonic()
        if self._indexer.policies.current() is not self._policy:
            raise _PolicyChangedError
