"""Keeping the index fresh from within a server.

Every server runs this, and the one that holds the leader's lock does the work. While it is watching
and up to date it touches that lock's file twice a second, as a heartbeat. A search that finds no
recent touch, because the leader is starting, suspended, dead or blind, catches up by itself.
"""

import os
import threading
import time
from collections import deque
from contextlib import suppress

from klodmem._disk.files import Stamp, stamp
from klodmem._errors import BusyError, KlodmemError, log
from klodmem._index.backfill import Backfill
from klodmem._index.indexer import Indexer, SyncOptions
from klodmem._index.scan import WatchList
from klodmem._index.watcher import Watcher
from klodmem.stages._runner import Stage, StageError, Stages

_TICK_SECONDS = 0.5
_POLLED_EACH_TICK = 50  # paths
# The least time between two looks at all files, and how many files a second may be looked at on
# average. The second pair is for when the watcher has failed.
_RESCAN_SECONDS, _FILES_A_SECOND = 60.0, 25
_BLIND_RESCAN_SECONDS, _BLIND_FILES_A_SECOND = 2.0, 500
_WATCH_RETRY_SECONDS = 60.0
_STAGE_RETRY_SECONDS = 4


class Keeper:
    """Runs the threads that index and embed in the background."""

    def __init__(self, indexer: Indexer, stages: Stages) -> None:
        self._indexer = indexer
        self._stages = stages
        self._leader = indexer.database.lock("leader")
        self._wake = threading.Event()  # something has changed on disk
        self._indexed = threading.Event()  # there may be new text to embed

        self._watcher: Watcher | None = None
        self._watched: object = None  # the folders that the watcher was started on, and stamps
        self._watch_retry_at = 0.0
        self._scanned_under: object = None  # the policy and index of the last look at all files
        self._next_scan_at = 0.0
        self._is_asked_for_help = False
        self._polled_list = WatchList()
        self._polled: deque[tuple[str, Stamp | None]] = deque()
        self._polled_often: dict[str, Stamp | None] = {}

    def start(self) -> None:
        """Start the threads. They end with the process."""
        threading.Thread(target=self._index_for_ever, name="indexer", daemon=True).start()
        threading.Thread(target=self._embed_for_ever, name="backfill", daemon=True).start()

    def is_watching(self) -> bool:
        """Tell whether some server is keeping the index up to date."""
        return self._leader.untouched_for() < 2 * _TICK_SECONDS

    def ask_for_help(self) -> None:
        """See to it that a large backlog is read."""
        self._is_asked_for_help = True

    # Who leads

    def _index_for_ever(self) -> None:
        """Take a turn whenever a file changes, and at least twice a second."""
        while True:
            try:
                self._tick()
            except BusyError:
                self._next_scan_at = 0
                self._heartbeat(alive=False)
            except Exception as error:
                # Another server may do better, such as a newer klodmem.
                self._report(error)
                self._heartbeat(alive=False)
                self._resign()
                time.sleep(3 * _TICK_SECONDS)
            self._wake.wait(_TICK_SECONDS)
            self._wake.clear()

    def _tick(self) -> None:
        """Do the leader's work, or try to become the leader."""
        if not self._leader.is_held():
            self._resign()
            if not self._leader.acquire():
                self._stand_in()
                return
            log().info("this server is now the indexer")
            self._heartbeat(alive=False)
        self._lead()

    def _report(self, error: Exception) -> None:
        """Log an error once, and keep it for the replies."""
        if str(error) != self._indexer.background_error:
            log().error("%s", error, exc_info=not isinstance(error, KlodmemError))
        self._indexer.background_error = str(error)

    def _resign(self) -> None:
        """Give up leading and watching."""
        self._leader.release()
        if self._watcher:
            self._watcher.stop()
        self._watcher = None
        self._watched = None
        self._next_scan_at = 0

    def _heartbeat(self, *, alive: bool) -> None:
        """Tell the other servers whether they can rely on this one."""
        if self._leader.is_held():
            with suppress(OSError):
                os.utime(self._leader.path, None if alive else (0, 0))

    def _stand_in(self) -> None:
        """Read a backlog that a search has left to the leader, if that is suspended."""
        if self._is_asked_for_help and not self.is_watching():
            self._indexer.sync(SyncOptions(wait=0, gentle=True))
        self._is_asked_for_help = False

    # The leader's work

    def _lead(self) -> None:
        """Index what has changed since the last tick."""
        index = stamp(self._indexer.database.path)
        which_index = index and (index.inode, index.size == 0)
        circumstances = self._indexer.policies.current(), which_index
        paths = self._poll()
        if self._watcher:
            paths |= self._watcher.take()

        is_due = self._is_asked_for_help or time.monotonic() >= self._next_scan_at
        if is_due or circumstances != self._scanned_under:
            self._is_asked_for_help = False
            self._scan_all()
            self._scanned_under = circumstances
        elif paths:
            self._index_paths(paths)

        if self._restart_watcher_if_needed():
            self._next_scan_at = 0  # for what was written while nothing watched
            self._wake.set()
        elif self._watcher:
            self._heartbeat(alive=not self._watcher.error)

    def _poll(self) -> set[str]:
        """Return what has changed among the next few paths that no watch covers."""
        if self._polled_list is not self._indexer.watch_list:
            self._polled_list = self._indexer.watch_list
            self._polled = deque(self._polled_list.polled)
            self._polled_often = dict(self._polled_list.polled_often)
        changed = set()
        for path, before in self._polled_often.items():
            self._polled_often[path] = stamp(path)
            if self._polled_often[path] != before:
                changed.add(path)
        for _ in range(min(len(self._polled), _POLLED_EACH_TICK)):
            path, before = self._polled.popleft()
            now = stamp(path)
            self._polled.append((path, now))
            if now != before:
                changed.add(path)
        return changed

    def _sync_options(self) -> SyncOptions:
        return SyncOptions(wait=2, gentle=True, has_news=self._has_news)

    def _has_news(self) -> bool:
        """Tell a long build whether files may have changed. A look at all follows that build."""
        self._next_scan_at = 0
        if self._watcher is None or self._watcher.error:
            return True
        return bool(self._watcher.take())

    def _index_paths(self, paths: set[str]) -> None:
        """Index the files that have changed."""
        took_a_look_at_all = self._indexer.sync(self._sync_options(), paths)
        if took_a_look_at_all:
            # Files that appear in a brand-new folder can slip past the watcher.
            self._next_scan_at = min(self._next_scan_at, time.monotonic() + _TICK_SECONDS / 2)
        self._indexed.set()

    def _scan_all(self) -> None:
        """Look at all files, and plan the next such look, the later the more files there are."""
        self._next_scan_at = float("inf")
        self._indexer.sync(self._sync_options())
        self._indexer.background_error = ""
        self._indexed.set()

        files = self._indexer.watch_list.files
        pause = max(_RESCAN_SECONDS, files / _FILES_A_SECOND)
        if self._watcher and self._watcher.error:
            pause = max(_BLIND_RESCAN_SECONDS, files / _BLIND_FILES_A_SECOND)
        self._next_scan_at = min(self._next_scan_at, time.monotonic() + pause)

    def _restart_watcher_if_needed(self) -> bool:
        """Watch anew if the folders changed or were made again, or a while after a failure."""
        old = self._watcher
        if old and old.error and not self._watch_retry_at:
            log().warning("the file watcher failed (%s); rescanning instead", old.error)
            self._watch_retry_at = time.monotonic() + _WATCH_RETRY_SECONDS
            self._next_scan_at = 0
        folders = list(self._indexer.watch_list.watched)
        # A folder that is made again may get its old inode back, so its time counts too.
        watched = folders, [stamp(folder) for folder in folders[:_POLLED_EACH_TICK]]
        if self._watch_retry_at:
            if time.monotonic() < self._watch_retry_at:
                return False
        elif watched == self._watched:
            return False

        self._watcher = Watcher(folders, self._wake)
        self._watched = watched
        self._watch_retry_at = 0
        if old:
            self._heartbeat(alive=False)
            old.stop()
        self._watcher.ready.wait(5)
        return True

    # The optional embedders

    def _embed_for_ever(self) -> None:
        """Embed whenever new text is indexed, and try a failed stage again after a while."""
        backfill = Backfill(self._indexer.database)
        retry_at: dict[str, float] = {}  # for each stage that has failed, by its label
        while True:
            self._indexed.wait(_STAGE_RETRY_SECONDS + 1 if retry_at else None)
            self._indexed.clear()
            retry_at = {label: at for label, at in retry_at.items() if at > time.monotonic()}
            try:
                self._embed_some(backfill, retry_at)
            except Exception as error:
                log().info("backfill: %s", error, exc_info=not isinstance(error, KlodmemError))
                retry_at[""] = time.monotonic() + _STAGE_RETRY_SECONDS

    def _embed_some(self, backfill: Backfill, retry_at: dict[str, float]) -> None:
        """Give each embedder a few seconds of work, and tidy up once none has any."""
        embedders, _ = self._stages.select(self._indexer.policies.current().settings)
        if not embedders or not self._leader.is_held():
            return
        for stage in embedders:
            if stage.label not in retry_at and not self._try_round(backfill, stage):
                retry_at[stage.label] = time.monotonic() + _STAGE_RETRY_SECONDS
        if not self._indexed.is_set():
            backfill.tidy(embedders)

    def _try_round(self, backfill: Backfill, stage: Stage) -> bool:
        """Embed for a few seconds. Tell whether the stage works."""
        try:
            stage.await_loaded(time.monotonic() + 2)
            if backfill.round(stage):
                self._indexed.set()  # There may be more.
        except StageError as error:
            log().info("embedder %s: %s", stage.label, error)
            return False
        return True
