"""The one way into the index: make it match the files.

The first build, the watcher, a command-line search and `forget` all come through `Indexer.sync`.
"""

import time
from collections.abc import Callable, Collection, Generator, Mapping
from contextlib import closing
from typing import NamedTuple

from klodmem._errors import BusyError, IndexLostError, StorageError
from klodmem._index import archive, purge, workers
from klodmem._index.database import Connection, Database, get_meta, set_meta
from klodmem._index.plan import Plan, job_for, plan_derived, plan_paths, plan_roots
from klodmem._index.policy import Policy, PolicyFiles
from klodmem._index.writer import Writer
from klodmem._log import log
from klodmem._records import Found, Job
from klodmem._sources import markdown

LARGE = 8 * 1024 * 1024  # bytes to read from which workers pay, and a search should not wait
_COMMIT_BYTES = 6 * 1024 * 1024
_COMMIT_SECONDS = 1.0
_ATTEMPTS = 8


class Pace(NamedTuple):
    """How a caller wants a sync to go."""

    wait: float  # seconds to wait for another writer
    small_only: bool = False  # leave a large backlog to the indexing server
    gentle: bool = False  # run workers at low priority
    progress: Callable[[int, int], None] | None = None  # bytes read, and bytes to read
    news: Callable[[], bool] | None = None  # whether files changed since it was last asked


def is_building(meta: Mapping[str, str], policy: Policy) -> bool:
    """Whether a large backlog is being read under the present rules, which takes longer than a search waits."""
    return meta.get("policy") == policy.mark and meta.get("progress", "done") != "done"


class _PolicyChangedError(Exception):
    pass


class Indexer:
    def __init__(self, database: Database, policies: PolicyFiles) -> None:
        self.database = database
        self.policies = policies
        self.watched: list[str] = []  # the folders that the last full scan read
        self.file_count = 0
        self.archive_error = ""
        self.background_error = ""  # why the last sync in the background failed

    def sync(self, pace: Pace, paths: Collection[str] | None = None) -> bool:
        """Catch up with the given files, or all; says whether it was all. BusyError leaves it to another."""
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                with self.database.connect() as db:
                    return _Pass(self, db, pace).run(paths)
            except IndexLostError:
                if attempt == _ATTEMPTS:
                    raise
            except _PolicyChangedError:
                time.sleep(0.1)  # let whoever changed it have the lock
            paths = None
        raise BusyError("The settings keep changing. Try again.")


class _Pass:
    def __init__(self, indexer: Indexer, db: Connection, pace: Pace) -> None:
        self._indexer = indexer
        self._db = db
        self._pace = pace
        self._policy = indexer.policies.current()
        self._lock = indexer.database.lock("write")
        self._writer = Writer(db, self._policy.rules)
        self._roots: list[str] = []
        self._unfinished: dict[str, Found] = {}
        self._committed = time.monotonic()

    def run(self, paths: Collection[str] | None) -> bool:
        db, policy = self._db, self._policy
        (version,) = db.execute("PRAGMA data_version").fetchone()
        settled = self._is_settled()
        plan = plan_paths(db, paths) if paths is not None and settled else None
        whole = plan is None
        plan = self._plan_roots() if plan is None else plan
        if settled and not plan and not (whole and (self._plan_derived() or archive.is_due(db, policy))):
            return whole
        with self._lock.held(self._pace.wait, lambda: self._pace.small_only and is_building(get_meta(db), policy)):
            if self._indexer.policies.current() is not policy:
                raise _PolicyChangedError
            rules_changed = purge.apply_rules(db, self._writer, policy)
            if rules_changed or db.execute("PRAGMA data_version").fetchone() != (version,):
                plan = None if whole or rules_changed else plan_paths(db, paths or ())
                whole = plan is None
                plan = self._plan_roots() if plan is None else plan
            self._drop(plan)
            set_meta(db, "policy", policy.mark)
            self._commit()
            self._read(plan)
            self._archive()
            if whole:
                self._drop(plan := self._plan_derived())
                self._read(plan)
                set_meta(db, "progress", "done")
                self._commit()
            purge.scrub(db, self._pace.wait)
        return whole

    def _is_settled(self) -> bool:
        meta = get_meta(self._db)
        return (meta.get("policy"), meta.get("progress"), meta.get("scrub", "")) == (
            self._policy.mark,
            "done",
            "",
        )

    def _plan_roots(self) -> Plan:
        plan = plan_roots(self._db, self._policy)
        self._roots = plan.listing.watched
        self._indexer.file_count = len(plan.listing.files)
        return plan

    def _plan_derived(self) -> Plan:
        plan = plan_derived(self._db, self._policy)
        self._indexer.watched = self._roots + plan.listing.watched
        return plan

    def _archive(self) -> bool:
        """A failure here must not stop indexing, or be lost: it is tried again, and searches mention it."""
        self._commit()
        try:
            for owner in archive.update(self._db, self._policy):
                self._writer.mark_archived(owner)
                self._commit()
        except (IndexLostError, BusyError):
            raise
        except StorageError as error:
            if str(error) != self._indexer.archive_error:
                log().warning("%s", error)
            self._indexer.archive_error = str(error)
        else:
            self._indexer.archive_error = ""
        return not self._indexer.archive_error

    def _drop(self, plan: Plan) -> None:
        # The index may by now hold the only copy of a deleted transcript's last lines.
        safe = not plan.gone or self._archive()
        for source in plan.gone:
            if safe or not archive.is_due(self._db, self._policy, source):
                self._writer.drop(source)

    def _read(self, plan: Plan) -> None:
        jobs = []
        for found in plan.changed:
            if found.format.is_markdown:
                self._read_document(found, plan.derived)
                if time.monotonic() - self._committed > _COMMIT_SECONDS:
                    self._commit()
            else:
                jobs.append(job_for(self._db, found))
        total = sum(max(job.found.size - job.cursor.offset, 0) for job in jobs)
        if plan.changed:
            log().debug("reading %d files, %d bytes of history", len(plan.changed), total)
        if total >= LARGE:
            set_meta(self._db, "progress", f"0 {total}")
            self._commit()
            if self._pace.small_only:
                raise BusyError("The backlog is large.")
            self._unfinished = {job.found.path: job.found for job in jobs}
            self._write(workers.in_workers(jobs, gentle=self._pace.gentle), jobs, plan.derived, total)
            jobs = [job_for(self._db, found) for found in self._unfinished.values()]
        self._write(workers.in_process(jobs), jobs, plan.derived, 0)
        if total >= LARGE:
            set_meta(self._db, "progress", "done")
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _write(
        self, results: Generator[workers.Result, None, None], jobs: list[Job], derived: bool, total: int
    ) -> None:
        offsets = {job.found.path: job.cursor.offset for job in jobs}
        done = 0
        with closing(results):
            for found, batch in results:
                self._writer.add_batch(found, batch, derived=derived)
                reached = found.size if batch.done else batch.cursor.offset
                done += max(reached - offsets[found.path], 0)
                offsets[found.path] = reached
                if batch.done or batch.problem:
                    self._unfinished.pop(found.path, None)
                if total and self._pace.progress:
                    self._pace.progress(min(done, total), total)
                if self._writer.pending_bytes > _COMMIT_BYTES or time.monotonic() - self._committed > _COMMIT_SECONDS:
                    if total:
                        set_meta(self._db, "progress", f"{min(done, total)} {total}")
                    self._commit()
                    if total and self._pace.news and self._pace.news():
                        self._read_news()
        self._commit()

    def _read_news(self) -> None:
        """Keep live sessions fresh in the middle of a long build."""
        plan = plan_roots(self._db, self._policy)
        plan.changed = [f for f in plan.changed if f.path not in self._unfinished and f.size < LARGE * 4]
        for found in plan.changed:
            if found.format.is_markdown:
                self._read_document(found, False)
            else:
                for _, batch in workers.in_process([job_for(self._db, found)]):
                    self._writer.add_batch(found, batch, derived=False)
        self._commit()

    def _read_document(self, found: Found, derived: bool) -> None:
        if found.size > markdown.SIZE_LIMIT:
            self._writer.add_problem(found, "larger than 8 MB", derived=derived, lasting=True)
            return
        # A second write within the clock's tick would leave the same signature, so look again next time.
        settled = abs(time.time_ns() - found.mtime) > 20_000_000
        try:
            with open(found.path, "rb") as file:
                data = file.read(markdown.SIZE_LIMIT)
        except OSError as error:
            self._writer.add_problem(found, error.strerror or "unreadable", derived=derived, lasting=False)
        else:
            document = markdown.parse_document(data, found.path, found.format)
            self._writer.add_document(found, document, derived=derived, settled=settled)

    def _commit(self) -> None:
        if self._indexer.database.inode() != self._db.inode or not self._lock.is_held():
            raise IndexLostError("The index was deleted while it was being written. Try again.")
        self._writer.commit()
        self._committed = time.monotonic()
        if self._indexer.policies.current() is not self._policy:
            raise _PolicyChangedError
