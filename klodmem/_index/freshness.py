"""Reading from an index that has caught up with the files, or saying why it has not."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

from klodmem._config import Places
from klodmem._errors import BusyError, IndexLostError, NotFoundError, StorageError, UsageError
from klodmem._index.database import Database
from klodmem._index.indexer import Indexer, SyncOptions, is_building
from klodmem._index.snapshot import Snapshot, open_snapshot
from klodmem._keep.policy import Policy, PolicyLoader
from klodmem._model import Notice, Topic, texts

T = TypeVar("T")

REBUILT = "The index was found damaged, and was rebuilt from the files."

_REBUILT_NOTICE_SECONDS = 300
_ATTEMPTS = 6
# With more files than this, a server's search trusts the watcher, and looks only at the latest.
_FEW_FILES = 200
_LATEST = 6
# A look at all files may take this long, and yet be repeated at once. After a slower one, the
# watcher is trusted for `_BACKOFF_FACTOR` times the excess.
_QUICK_LOOK_SECONDS = 0.2
_BACKOFF_FACTOR = 10
_NOT_ALL_LOOKED_AT = Notice(
    Topic.BEHIND, "Not every file was looked at just now, so the newest text may be missing."
)
_OTHER_IS_WRITING = Notice(
    Topic.BEHIND,
    "Another klodmem process is writing to the index, so the newest text may be missing.",
)


class Background(Protocol):
    """What keeps the index up to date between a server's searches."""

    def is_watching(self) -> bool:
        """Tell whether some server is keeping the index up to date."""

    def ask_for_help(self) -> None:
        """See to it that a large backlog is read."""


class FreshIndex:
    """Catches up before it reads."""

    def __init__(self, places: Places, options: SyncOptions) -> None:
        self.options = options
        self.database = Database(places)
        self.policies = PolicyLoader(places)
        self.indexer = Indexer(self.database, self.policies)
        self._background: Background | None = None
        self._next_full_look = 0.0

    def serve_with(self, background: Background) -> None:
        """Prepare for a process that lives long, and has the index watched."""
        self._background = background
        self.database.keeps_a_connection = sys.platform != "win32"

    def sync(self) -> None:
        """Catch up with all files, or raise."""
        self.indexer.sync(self.options)

    def read(
        self, work: Callable[[Snapshot], T], is_empty: Callable[[T], bool] = lambda _: False
    ) -> tuple[T, tuple[Notice, ...]]:
        """Return the result of some work on a fresh snapshot, and what limits its truth.

        A result that `is_empty` counts only after a look at all files, or says that it had none.
        """
        for _ in range(_ATTEMPTS - 1):
            with suppress(IndexLostError):
                return self._read_once(work, is_empty)
        return self._read_once(work, is_empty)

    def _read_once(
        self, work: Callable[[Snapshot], T], is_empty: Callable[[T], bool]
    ) -> tuple[T, tuple[Notice, ...]]:
        """Catch up and run the work. A server that has a watcher first tries the newest files."""
        policy = self.policies.current()
        if self._background is None:
            return self._run_on_latest(work, policy, self._catch_up(paths=None))

        with open_snapshot(self.database) as snapshot:
            if is_building(snapshot.state, policy):
                return self._run(work, snapshot, policy, None)  # The reply will say how far it is.
            is_watched = self._is_watched(snapshot, policy)
            # The transcript that is asking may be a moment ahead of the watcher.
            unread = snapshot.unread_among_latest(_LATEST)

        if is_watched:
            obstacle = self._catch_up(unread) if unread else None
            result, notices = self._run_on_latest(work, policy, obstacle)
            if not is_empty(result):
                return result, notices
            if time.monotonic() < self._next_full_look:
                return result, (*notices, _NOT_ALL_LOOKED_AT)

        started = time.monotonic()
        obstacle = self._catch_up(paths=None)
        if is_watched and not obstacle:
            excess = time.monotonic() - started - _QUICK_LOOK_SECONDS
            self._next_full_look = time.monotonic() + _BACKOFF_FACTOR * excess
        return self._run_on_latest(work, policy, obstacle)

    def _is_watched(self, snapshot: Snapshot, policy: Policy) -> bool:
        """Tell whether there are many files and a server keeps up with them."""
        if not (self._background and self._background.is_watching()) or self.indexer.archive_error:
            return False
        state = snapshot.state
        return state.built and state.policy == policy.digest and snapshot.has_files(_FEW_FILES + 1)

    def _catch_up(self, paths: list[str] | None) -> Notice | None:
        """Index these files, or all if that is None. Return what has stood in the way."""
        try:
            self.indexer.sync(self.options._replace(thorough=False), paths)
        except BusyError:
            return _OTHER_IS_WRITING
        except IndexLostError:
            raise
        except StorageError as error:
            return Notice(Topic.UNWRITABLE, f"The index could not be brought up to date. {error}")
        return None

    def _run_on_latest(
        self, work: Callable[[Snapshot], T], policy: Policy, obstacle: Notice | None
    ) -> tuple[T, tuple[Notice, ...]]:
        with open_snapshot(self.database) as snapshot:
            return self._run(work, snapshot, policy, obstacle)

    def _run(
        self,
        work: Callable[[Snapshot], T],
        snapshot: Snapshot,
        policy: Policy,
        obstacle: Notice | None,
    ) -> tuple[T, tuple[Notice, ...]]:
        """Run the work on a snapshot. `obstacle` is what kept the index from catching up."""
        self._refuse_if_outdated(snapshot, policy, obstacle)
        if snapshot.state.backlog and self._background:
            self._background.ask_for_help()
        notices = self._notices(snapshot, obstacle)
        try:
            return work(snapshot), notices
        except (UsageError, NotFoundError) as error:
            # What was not found may only not be indexed yet.
            raise type(error)(" ".join((str(error), *texts(notices)))) from None

    def _refuse_if_outdated(
        self, snapshot: Snapshot, policy: Policy, obstacle: Notice | None
    ) -> None:
        """Raise if the index may still hold what the settings or rules now keep out."""
        followed = snapshot.state.policy
        is_empty = not followed and not snapshot.has_files()
        if followed not in (policy.digest, self.policies.current().digest) and not is_empty:
            problem = "The index does not follow the changed settings or rules yet. Try again."
            raise BusyError(f"{problem} {obstacle.text if obstacle else ''}")
        if not followed and not obstacle:
            raise IndexLostError("The index was deleted, and is being rebuilt. Try again.")

    def _notices(self, snapshot: Snapshot, obstacle: Notice | None) -> tuple[Notice, ...]:
        """Return what a reply must say about the index being behind."""
        state = snapshot.state
        indexer = self.indexer
        notices = []
        if indexer.archive_error:
            text = f"The archive is behind. {indexer.archive_error}"
            notices.append(Notice(Topic.UNWRITABLE, text))
        if time.time() - state.damaged < _REBUILT_NOTICE_SECONDS:
            notices.append(Notice(Topic.BEHIND, REBUILT))
        if state.backlog:
            percent = 100 * state.backlog_read // state.backlog
            done = f"{percent}% of {state.backlog / 1e6:.0f} MB read"
            text = f"Still indexing: {done}, newest first. Results are partial."
            notices.append(Notice(Topic.BEHIND, text))
            if indexer.background_error:
                notices.append(Notice(Topic.UNWRITABLE, indexer.background_error))
        if obstacle and (not state.backlog or obstacle.topic is Topic.UNWRITABLE):
            notices.append(obstacle)
        return tuple(notices)
