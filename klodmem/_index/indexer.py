"""The one way into the index: `Indexer.sync` makes it match the files.

The first build, the watcher, a search on the command line and `forget` all come through it.
"""

import os
from collections.abc import Callable, Collection
from typing import NamedTuple

from klodmem._errors import BusyError, IndexLostError
from klodmem._index.database import Connection, Database
from klodmem._index.scan import Plan, Scanner, WatchList
from klodmem._index.schema import State, read_state
from klodmem._keep.archive.layout import old_format_folders
from klodmem._keep.policy import Policy, PolicyLoader

_ATTEMPTS = 8


class SyncOptions(NamedTuple):
    """How a caller wants a sync to go."""

    wait: float  # seconds to wait for another writer
    small_only: bool = False  # leave a large backlog to the server that indexes
    gentle: bool = False  # run workers at low priority
    thorough: bool = True  # look at every file of the archive, and not only at its folders
    progress: Callable[[int, int], None] | None = None  # takes the bytes read, and those to read
    has_news: Callable[[], bool] | None = None  # whether files changed since it was last asked


class PolicyChangedError(Exception):
    """The settings or rules changed during a pass, which must start again under the new ones."""


def is_building(state: State, policy: Policy) -> bool:
    """Tell whether a backlog is being read that takes longer than a search should wait."""
    return state.policy == policy.digest and state.backlog > 0


class Indexer:
    """Finds out whether the index is behind, and only then loads the code that writes."""

    def __init__(self, database: Database, policies: PolicyLoader) -> None:
        self.database = database
        self.policies = policies
        self.watch_list = WatchList()  # from the last look at all files
        self.archive_error = ""
        self.background_error = ""  # why the last sync in the background failed

    def sync(self, options: SyncOptions, paths: Collection[str] | None = None) -> bool:
        """Catch up with the given files, or with all. Tell whether it looked at all.

        BusyError means that another process is doing the work.
        """
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                with self.database.connect() as db:
                    return self._sync_once(db, options, paths)
            except IndexLostError:
                if attempt == _ATTEMPTS:
                    raise
            except PolicyChangedError:
                pass
            paths = None
        raise BusyError("The settings keep changing. Try again.")

    def _sync_once(
        self, db: Connection, options: SyncOptions, paths: Collection[str] | None
    ) -> bool:
        """Find what there is to do without a lock, and only then lock and do it."""
        policy = self.policies.current()
        scanner = Scanner(db, policy, thorough=options.thorough)
        version = data_version(db)
        state = read_state(db)
        is_settled = _is_settled(state, policy)

        # This is None if all files must be looked at, and an empty plan if nothing has changed.
        few = scanner.plan_paths(paths) if is_settled and paths is not None else None
        if few is not None and not few:
            return False
        roots = None
        if few is None:
            roots = scanner.plan_roots()
            if is_settled and not roots and not _has_other_work(scanner, state, policy):
                self.watch_list = scanner.watch_list()
                self.archive_error = ""
                return True

        from klodmem._index.write.update import Update  # Most searches find nothing to do.

        update = Update(self, db, scanner, policy, options)
        with update.write_lock():
            if data_version(db) != version:  # Another process has written while we waited.
                few = few and scanner.plan_paths(paths or ())
                roots = None
            is_whole = update.run(few, roots)
        if is_whole:
            self.watch_list = scanner.watch_list()
        return is_whole

    def look_again_at(self, folders: Collection[str], options: SyncOptions) -> None:
        """Catch up, and read these folders of the archive even if they seem unchanged."""
        with self.database.lock("write").held(options.wait), self.database.connect() as db:
            paths = [(os.fsencode(folder),) for folder in folders]
            db.executemany("UPDATE files SET complete = 0 WHERE path = ?", paths)
        self.sync(options)

    def survey(self) -> tuple[Scanner, list[Plan]]:
        """Look at all files, and return what a sync would find to do now."""
        with self.database.connect() as db:
            scanner = Scanner(db, self.policies.current(), thorough=True)
            return scanner, [scanner.plan_roots(), scanner.plan_projects(), scanner.plan_archive()]


def data_version(db: Connection) -> int:
    """Return a number that changes whenever another connection commits."""
    return int(db.execute("PRAGMA data_version").fetchone()[0])


def _is_settled(state: State, policy: Policy) -> bool:
    """Tell whether the last pass was finished, under the present settings and rules."""
    return state.policy == policy.digest and state.built and not (state.backlog or state.scrub)


def _has_other_work(scanner: Scanner, state: State, policy: Policy) -> bool:
    """Tell whether anything but the agents' own folders calls for a pass."""
    return bool(
        state.shared_rules != scanner.shared_rules_digest()
        or state.secrets != len(policy.secrets.facts())
        or scanner.needs_set_up()
        or old_format_folders(policy.places)
        or scanner.plan_projects()
        or scanner.plan_archive()
    )
