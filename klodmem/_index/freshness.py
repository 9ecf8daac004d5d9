"""Reading from an index that has caught up with the files, or saying why it has not."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

from klodmem._config import Places
from klodmem._errors import BusyError, IndexLostError, NotFoundError, StorageError, UsageError
from klodmem._index.database import Database
from klodmem._index.snapshot import Snapshot, open_snapshot
from klodmem._index.write.indexer import Indexer, SyncOptions, is_building
from klodmem._keep.policy import Policy, PolicyFiles
from klodmem._model import Notice, Topic, texts

T = TypeVar("T")
_DAMAGE_NEWS = 300  # seconds
_ATTEMPTS = 6
_FEW_FILES = 200
_LATEST = 6
_QUICK_LOOK = 0.2  # seconds that a look at all files may take, and yet be repeated at once
_REST = 10  # after a slower one, the watcher is trusted for this many times the excess


class Background(Protocol):
    def is_watching(self) -> bool:
        """Whether some server is keeping the index up to date."""

    def ask_for_help(self) -> None:
        """See to it that a large backlog is read."""


class FreshIndex:
    def __init__(self, places: Places, options: SyncOptions) -> None:
        self.options = options
        self.database = Database(places)
        self.policies = PolicyFiles(places)
        self.indexer = Indexer(self.database, self.policies)
        self._keeper: Background | None = None
        self._next_look = 0.0

    def serve_with(self, keeper: Background) -> None:
        """For a process that lives long, and has the index watched."""
        self._keeper = keeper
        self.database.keeps_a_connection = sys.platform != "win32"

    def sync(self) -> None:
        self.indexer.sync(self.options)

    def read(
        self, work: Callable[[Snapshot], T], is_empty: Callable[[T], bool] = lambda _: False
    ) -> tuple[T, tuple[Notice, ...]]:
        """The result of some work, and what limits its truth. An empty one counts only after a look at all files."""
        for _ in range(_ATTEMPTS - 1):
            with suppress(IndexLostError):
                return self._attempt(work, is_empty)
        return self._attempt(work, is_empty)

    def _attempt(
        self, work: Callable[[Snapshot], T], is_empty: Callable[[T], bool]
    ) -> tuple[T, tuple[Notice, ...]]:
        policy = self.policies.current()
        with open_snapshot(self.database) as snapshot:
            if self._keeper and is_building(snapshot.state, policy):
                return self._run(work, snapshot, policy, None)  # the reply will say how far it is
            is_watched = self._is_watched(snapshot, policy)
            # The transcript that is asking may be a moment ahead of the watcher.
            unread = snapshot.unread_among_latest(_LATEST)
        if is_watched:
            result, notices = self._run_on_latest(work, policy, self._catch_up(unread))
            if not is_empty(result) or time.monotonic() < self._next_look:
                return result, notices
        started = time.monotonic()
        trouble = self._catch_up(None)
        if is_watched and not trouble:
            self._next_look = time.monotonic() + _REST * (time.monotonic() - started - _QUICK_LOOK)
        return self._run_on_latest(work, policy, trouble)

    def _run_on_latest(
        self, work: Callable[[Snapshot], T], policy: Policy, trouble: Notice | None
    ) -> tuple[T, tuple[Notice, ...]]:
        with open_snapshot(self.database) as snapshot:
            return self._run(work, snapshot, policy, trouble)

    def _run(
        self,
        work: Callable[[Snapshot], T],
        snapshot: Snapshot,
        policy: Policy,
        trouble: Notice | None,
    ) -> tuple[T, tuple[Notice, ...]]:
        obeyed = snapshot.state.policy
        if obeyed not in (policy.mark, self.policies.current().mark) and (
            obeyed or snapshot.has_files()
        ):
            cause = trouble.text if trouble else ""
            raise BusyError(
                f"The index does not follow the changed settings or rules yet. Try again. {cause}"
            )
        if not obeyed and not trouble:
            raise IndexLostError("The index was deleted, and is being rebuilt. Try again.")
        if snapshot.state.backlog and self._keeper:
            self._keeper.ask_for_help()
        notices = self._notices(snapshot, trouble)
        try:
            return work(snapshot), notices
        except (UsageError, NotFoundError) as error:
            raise type(error)(" ".join((str(error), *texts(notices)))) from None

    def _is_watched(self, snapshot: Snapshot, policy: Policy) -> bool:
        """Whether a server is keeping up with so many files that a search should not look at them all."""
        if not (self._keeper and self._keeper.is_watching()) or self.indexer.archive_error:
            return False
        state = snapshot.state
        return state.built and state.policy == policy.mark and snapshot.has_files(_FEW_FILES + 1)

    def _catch_up(self, paths: list[str] | None) -> Notice | None:
        """With these files, or with all if that is None. Returns what has stood in the way."""
        if paths == []:
            return None
        try:
            self.indexer.sync(self.options, paths)
        except BusyError:
            text = "Another klodmem process is writing to the index, so the newest text may be missing."
            return Notice(Topic.BEHIND, text)
        except IndexLostError:
            raise
        except StorageError as error:
            return Notice(Topic.UNWRITABLE, f"The index could not be brought up to date. {error}")
        return None

    def _notices(self, snapshot: Snapshot, trouble: Notice | None) -> tuple[Notice, ...]:
        state, indexer, notices = snapshot.state, self.indexer, []
        if indexer.archive_error:
            notices.append(
                Notice(Topic.UNWRITABLE, f"The archive is behind. {indexer.archive_error}")
            )
        if time.time() - state.damaged < _DAMAGE_NEWS:
            notices.append(
                Notice(Topic.BEHIND, "The index was found damaged, and was rebuilt from the files.")
            )
        if state.backlog_read < state.backlog:
            read = (
                f"{100 * state.backlog_read // state.backlog}% of {state.backlog / 1e6:.0f} MB read"
            )
            notices.append(
                Notice(Topic.BEHIND, f"Still indexing: {read}, newest first. Results are partial.")
            )
            if indexer.background_error:
                notices.append(Notice(Topic.UNWRITABLE, indexer.background_error))
        if trouble and (not state.backlog or trouble.topic is Topic.UNWRITABLE):
            notices.append(trouble)
        return tuple(notices)
