"""One pass that brings the index, and with it the archive, up to date."""

import sqlite3
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress

from klodmem._disk.files import unwritable
from klodmem._errors import BusyError, IndexLostError, log
from klodmem._index.database import Connection
from klodmem._index.indexer import Indexer, PolicyChangedError, SyncOptions, is_building
from klodmem._index.scan import Plan, Scanner
from klodmem._index.schema import change_state, read_state
from klodmem._index.write import purge, workers
from klodmem._index.write.workers import PackedStep
from klodmem._index.write.writer import Writer
from klodmem._intake.jobs import Job
from klodmem._keep.archive import layout, moving
from klodmem._keep.fields import NewerFormatError
from klodmem._keep.policy import Policy
from klodmem._keep.rule_files import add_rules, load_rules, rule_files
from klodmem._keep.rules import merge_rules
from klodmem._model import SESSION_SOURCES, Source, SourceFile

LARGE = 8 * 1024 * 1024  # bytes to read from which workers pay, and a search should not wait
_COMMIT_BYTES = 6 * 1024 * 1024
_COMMIT_SECONDS = 1.0
_NEWS_SECONDS = 0.5
_OLD_FOLDER_BYTES = 64 * 1024  # what moving a folder of an old format counts as


class Update:
    """Does the work that a `Scanner` finds, under the write lock."""

    def __init__(
        self,
        indexer: Indexer,
        db: Connection,
        scanner: Scanner,
        policy: Policy,
        options: SyncOptions,
    ) -> None:
        self._indexer = indexer
        self._db = db
        self._scanner = scanner
        self._policy = policy
        self._options = options
        self._lock = indexer.database.lock("write")
        self._writer = Writer(db, policy, scanner)
        self._archive_error = ""
        self._last_commit = self._last_news = time.monotonic()

    @contextmanager
    def write_lock(self) -> Iterator[None]:
        """Hold the lock under which one process at a time writes."""

        def is_long_wait() -> bool:
            return self._options.small_only and is_building(read_state(self._db), self._policy)

        with self._lock.held(self._options.wait, give_up=is_long_wait):
            yield

    def run(self, few: Plan | None, roots: Plan | None) -> bool:
        """Read the `few` files that changed, or else look at all. Tell whether it was all.

        `roots` is the plan for the agents' folders, if one that is still good has been made.
        """
        self._begin()
        is_whole = few is None
        if few is not None:
            self._apply(few)
        if is_whole or self._writer.calls_for_another_look:
            is_whole = True
            self._follow_policy(roots or self._scanner.plan_roots())
            # What was learnt meanwhile, such as a secret, may concern what was read before it.
            if self._writer.calls_for_another_look:
                self._read_all(self._scanner.plan_roots())
            self._writer.begin()
            change_state(self._db, built=True, backlog=0)
        self._commit()
        purge.scrub(self._db, self._options.wait)

        if self._archive_error and self._archive_error != self._indexer.archive_error:
            log().warning("%s", self._archive_error)
        self._indexer.archive_error = self._archive_error
        return is_whole

    def _follow_policy(self, roots: Plan) -> None:
        """Bring in the settings and every machine's rules, and then read all that has changed."""
        self._take_shared_rules()
        if purge.apply_policy(self._db, self._writer, self._policy):
            roots = self._scanner.plan_roots()
        self._drop(roots)
        change_state(self._db, policy=self._policy.digest)
        self._commit()
        self._read_all(roots)

    def _read_all(self, roots: Plan) -> None:
        """Read the three kinds of place in turn."""
        self._prepare_archive()
        self._apply(roots)
        self._apply(self._scanner.plan_projects())
        self._prepare_archive()  # The sessions may have shown that there is something to archive.
        self._upgrade_old_folders()

        self._writer.remove_unexplained_secrets()
        self._commit()
        self._writer.has_stale_folder = False
        self._apply(self._scanner.plan_archive())
        self._writer.remove_unexplained_secrets()
        self._writer.settle_sessions()
        self._commit()

    # Transactions

    def _begin(self) -> None:
        """Start writing. With the lock in hand, only a suspended process can be in the way."""
        if self._indexer.policies.current() is not self._policy:
            raise PolicyChangedError
        try:
            self._writer.begin()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or sys.platform == "win32":
                raise
            self._indexer.database.continue_in_copy(self._db)
            raise IndexLostError("A suspended process held the index. Try again.") from error

    def _commit(self) -> None:
        """Commit, unless the index was deleted. Then start over if the policy has changed."""
        if self._indexer.database.inode() != self._db.inode or not self._lock.is_held():
            raise IndexLostError("The index was deleted while it was being written. Try again.")
        self._writer.commit()
        self._last_commit = time.monotonic()
        if self._indexer.policies.current() is not self._policy:
            raise PolicyChangedError

    def _is_commit_due(self) -> bool:
        is_late = time.monotonic() - self._last_commit > _COMMIT_SECONDS
        return is_late or self._writer.pending_bytes > _COMMIT_BYTES

    def _announce_backlog(self, size: int) -> None:
        """Tell searches not to wait for what follows. A search leaves it to a server."""
        change_state(self._db, backlog=size, backlog_read=0)
        self._commit()
        if self._options.small_only:
            raise BusyError("The backlog is large.")

    # The archive

    @contextmanager
    def _writing_archive(self) -> Iterator[None]:
        """Note a failure to write, which must not stop the indexing."""
        try:
            yield
        except OSError as error:
            path = error.filename or self._scanner.archive.write_to
            self._archive_error = str(unwritable(path, error))

    def _take_shared_rules(self) -> None:
        """Add the rules of all machines to ours, before anything is read under too few."""
        if read_state(self._db).shared_rules == self._scanner.shared_rules_digest():
            return
        places = self._policy.places
        local = load_rules(rule_files(places.data))
        shared = moving.shared_rules(self._scanner.archive)
        if merge_rules([local, shared]) != local:
            add_rules(places, shared)
            raise PolicyChangedError

    def _prepare_archive(self) -> None:
        """Make our part of the archive, move to it what lies elsewhere, and share our rules."""
        scanner = self._scanner
        places = self._policy.places
        with self._writing_archive():
            if scanner.needs_set_up():
                scanner.use_archive(moving.set_up(scanner.archive, places))
                self._share_rules()
                moving.move_in(scanner.archive, places)
                scanner.use_archive(layout.open_archive(places, self._policy.settings))
            self._share_rules()

    def _share_rules(self) -> None:
        """Put our rules in the archive, take over those of others, and note both as done."""
        if read_state(self._db).shared_rules == self._scanner.shared_rules_digest():
            return
        if self._scanner.can_write_archive:
            local = load_rules(rule_files(self._policy.places.data))
            moving.share_rules(self._scanner.archive, local)
        # The digest is taken first, so that rules which arrive after this look are not missed.
        digest = self._scanner.shared_rules_digest()
        self._take_shared_rules()
        change_state(self._db, shared_rules=digest)

    def _upgrade_old_folders(self) -> None:
        """Move an archive of an earlier format into ours, a folder at a time."""
        folders = layout.old_format_folders(self._policy.places)
        if not folders or not self._scanner.can_write_archive:
            return
        size = len(folders) * _OLD_FOLDER_BYTES
        if size >= LARGE:
            self._announce_backlog(size)
        for done, folder in enumerate(folders):
            with self._writing_archive(), suppress(NewerFormatError):
                moving.upgrade_folder(folder, self._scanner.archive, self._policy)
            if size >= LARGE:
                self._report_progress(done * _OLD_FOLDER_BYTES, size, unfinished=())
        change_state(self._db, backlog=0)

    # Reading

    def _drop(self, plan: Plan) -> None:
        """Delete from the index the files that a plan has found to be gone."""
        self._writer.begin()
        if plan.drops_excluded_note:
            change_state(self._db, scrub="due")
        for file in plan.gone:
            self._writer.drop(file)
        plan.gone = []

    def _apply(self, plan: Plan) -> None:
        """Carry out a plan. Notes and the newest sessions, which searches want most, go first."""
        self._drop(plan)
        notes = [file for file in plan.changed if file.source not in SESSION_SOURCES]
        sessions = [file for file in plan.changed if file.source in SESSION_SOURCES]
        if self._policy.rules.ignore:
            # Only the sessions can tell which project some notes belong to.
            self._read_sessions(sessions, plan)
            notes = [file for file in notes if not self._scanner.is_excluded_note(file)]
            self._read_here(notes, plan)
        else:
            self._read_here(notes, plan)
            self._read_sessions(sessions, plan)

    def _read_sessions(self, files: list[SourceFile], plan: Plan) -> None:
        """Read transcripts or folders of the archive: on all cores, if there is much to read."""
        jobs = [self._scanner.job_for(file) for file in files]
        backlog = sum(map(workers.bytes_left, jobs))
        if files:
            log().debug("reading %d files, %d bytes of history", len(files), backlog)
        if backlog < LARGE:
            self._read_here(files, plan)
            return

        self._announce_backlog(backlog)
        unfinished = self._read_in_workers(jobs, plan, backlog)
        self._read_here(unfinished, plan)
        change_state(self._db, backlog=0)
        self._writer.merge_words_later()

    def _read_here(self, files: list[SourceFile], plan: Plan) -> None:
        """Read files in this process."""
        for file in files:
            if file.source is Source.ARCHIVE and self._must_spare_archive(file):
                continue
            for packed in workers.read_here(self._scanner.job_for(file), self._policy):
                self._add(packed, plan)
                if self._is_commit_due():
                    self._commit()
        self._commit()

    def _must_spare_archive(self, folder: SourceFile) -> bool:
        """Tell whether making a folder would only fail again, after its transcript was read."""
        return bool(self._archive_error) and not folder.size

    def _read_in_workers(self, jobs: list[Job], plan: Plan, backlog: int) -> list[SourceFile]:
        """Read files on all cores. Return those that are unfinished, as after a worker died."""
        unfinished = {job.file.path: job for job in jobs}
        done = 0
        steps = workers.read_in_workers(jobs, self._policy, gentle=self._options.gentle)
        with closing(steps):
            for packed in steps:
                self._add(packed, plan)
                step = packed.step
                done += workers.bytes_left(unfinished.pop(step.job.file.path))
                if step.has_more:
                    unfinished[step.job.file.path] = step.job
                    done -= workers.bytes_left(step.job)
                self._report_progress(min(done, backlog), backlog, unfinished)
        self._commit()
        return [job.file for job in unfinished.values()]

    def _add(self, packed: PackedStep, plan: Plan) -> None:
        self._writer.add_step(packed, in_project=plan.in_project)
        self._archive_error = packed.step.archive_error or self._archive_error

    def _report_progress(self, done: int, total: int, unfinished: Collection[str]) -> None:
        """Show how far a long build is, and now and then commit it and look for new text."""
        if self._options.progress:
            self._options.progress(done, total)
        if self._is_commit_due():
            self._writer.begin()
            change_state(self._db, backlog_read=min(done, total - 1))
            self._commit()
            self._read_news(unfinished)

    def _read_news(self, unfinished: Collection[str]) -> None:
        """Keep live sessions fresh in the middle of a long build."""
        has_news = self._options.has_news
        if time.monotonic() - self._last_news < _NEWS_SECONDS or not (has_news and has_news()):
            return
        plan = self._scanner.plan_roots()
        news = []
        for file in plan.changed:
            is_taken = file.path in unfinished or self._scanner.folder_names.of(file) in unfinished
            if not is_taken and file.size < 4 * LARGE:
                news.append(file)
        self._read_here(news, plan)
        self._last_news = time.monotonic()
