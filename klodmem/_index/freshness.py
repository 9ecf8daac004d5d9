"""Reading from an index that has caught up with the files, or saying why it has not."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from klodmem._config import Places
from klodmem._errors import BusyError, IndexLostError, NotFoundError, StorageError, UsageError
from klodmem._index.database import Database
from klodmem._index.indexer import Indexer, SyncOptions, is_building
from klodmem._index.snapshot import Snapshot, open_snapshot
from klodmem._notices import Notice, Topic, texts
from klodmem._store.policy import PolicyFiles

T = TypeVar("T")
_FEW_FILES = 300  # so few that looking at them all costs a search next to nothing
_DAMAGE_NEWS = 300  # seconds
_ATTEMPTS = 6


class FreshIndex:
    def __init__(self, places: Places, options: SyncOptions) -> None:
        self.options = options
        self.database = Database(places)
        self.policies = PolicyFiles(places)
        self.indexer = Indexer(self.database, self.policies)
        self.is_watched: Callable[[Database], bool] = lambda _: False  # a server knows better
        self._scanned = False

    def sync(self) -> None:
        self.indexer.sync(self.options)

    def read(
        self, work: Callable[[Snapshot], T], live_file: Callable[[Snapshot], str] | None = None
    ) -> tuple[T, tuple[Notice, ...]]:
        """The result of some work, and what limits its truth. `live_file` names one to be read up to its end."""
        for _ in range(_ATTEMPTS - 1):
            with suppress(IndexLostError):
                return self._attempt(work, live_file)
        return self._attempt(work, live_file)

    def _attempt(
        self, work: Callable[[Snapshot], T], live_file: Callable[[Snapshot], str] | None
    ) -> tuple[T, tuple[Notice, ...]]:
        policy = self.policies.current()
        trouble = None if self._can_skip_scan() else self._catch_up()
        if live_file:
            with open_snapshot(self.database) as snapshot:
                path, state = live_file(snapshot), snapshot.state
            if path and state.built and not (trouble or state.backlog):
                trouble = self._catch_up([path])
        with open_snapshot(self.database) as snapshot:
            obeyed = snapshot.state.policy
            if obeyed not in (policy.mark, self.policies.current().mark) and (obeyed or snapshot.has_files(0)):
                cause = trouble.text if trouble else ""
                raise BusyError(f"The index does not follow the changed settings or rules yet. Try again. {cause}")
            if not obeyed and not trouble:
                raise IndexLostError("The index was deleted, and is being rebuilt. Try again.")
            notices = self._notices(snapshot, trouble)
            try:
                return work(snapshot), notices
            except (UsageError, NotFoundError) as error:
                raise type(error)(" ".join((str(error), *texts(notices)))) from None

    def _can_skip_scan(self) -> bool:
        with open_snapshot(self.database) as snapshot:
            state, many = snapshot.state, snapshot.has_files(_FEW_FILES)
        policy = self.policies.current()
        if self.options.small_only and is_building(state, policy):
            return True  # the reply will say how far it is
        built = state.policy == policy.mark and state.built
        return built and self._scanned and many and self.is_watched(self.database)

    def _catch_up(self, paths: list[str] | None = None) -> Notice | None:
        try:
            self.indexer.sync(self.options, paths)
        except BusyError:
            text = "Another klodmem process is writing to the index, so the newest text may be missing."
            return Notice(Topic.BEHIND, text)
        except IndexLostError:
            raise
        except StorageError as error:
            return Notice(Topic.UNWRITABLE, f"The index could not be brought up to date. {error}")
        self._scanned = True
        return None

    def _notices(self, snapshot: Snapshot, trouble: Notice | None) -> tuple[Notice, ...]:
        state, indexer, notices = snapshot.state, self.indexer, []
        if indexer.archive_error:
            notices.append(Notice(Topic.UNWRITABLE, f"The archive is behind. {indexer.archive_error}"))
        if time.time() - state.damaged < _DAMAGE_NEWS:
            notices.append(Notice(Topic.BEHIND, "The index was found damaged, and was rebuilt from the files."))
        if state.backlog:
            read = f"{100 * state.backlog_read // state.backlog}% of {state.backlog / 1e6:.0f} MB read"
            notices.append(Notice(Topic.BEHIND, f"Still indexing: {read}, newest first. Results are partial."))
            if indexer.background_error:
                notices.append(Notice(Topic.UNWRITABLE, indexer.background_error))
        if trouble and (not state.backlog or trouble.topic is Topic.UNWRITABLE):
            notices.append(trouble)
        return tuple(notices)
