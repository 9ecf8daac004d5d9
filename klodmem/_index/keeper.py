"""Keeping the index fresh from within a server.

Every server runs this, and the one that holds the leader's lock does the work. While it is watching and
up to date it touches that lock file twice a second. A search that finds no recent touch, because the
leader is starting, suspended, dead or blind, catches up by itself.
"""

import os
import threading
import time
from collections import deque
from contextlib import suppress

from klodmem._disk.files import Stamp, stamp
from klodmem._errors import BusyError, KlodmemError, log
from klodmem._index.watcher import Watcher
from klodmem._index.write.backfill import Backfill
from klodmem._index.write.indexer import Indexer, SyncOptions
from klodmem._index.write.plan import Scan
from klodmem.stages._runner import StageError, Stages

_TICK = 0.5
_RESCAN = 60.0  # at least; more where a scan takes long
_BLIND_RESCAN = 2.0
_WATCH_RETRY = 60.0
_POLLED = 50  # paths at each tick


class Keeper:
    def __init__(self, indexer: Indexer, stages: Stages) -> None:
        self._indexer = indexer
        self._stages = stages
        self._leader = indexer.database.lock("leader")
        self._wake = threading.Event()
        self._indexed = threading.Event()
        self._watcher: Watcher | None = None
        self._watching: object = None
        self._watch_retry = 0.0
        self._seen: object = None
        self._next_scan = 0.0
        self._is_needed = False
        self._polled_scan = Scan()
        self._polled: deque[tuple[str, Stamp | None]] = deque()

    def start(self) -> None:
        threading.Thread(target=self._run, name="indexer", daemon=True).start()
        threading.Thread(target=self._embed, name="backfill", daemon=True).start()

    def _run(self) -> None:
        while True:
            try:
                if self._leader.is_held():
                    self._step()
                else:
                    self._resign()
                    if self._leader.acquire():
                        log().info("this server is now the indexer")
                        self._beat(alive=False)
                        continue
                    self._stand_in()
            except BusyError:
                self._next_scan = 0
                self._beat(alive=False)
            except Exception as error:
                # Another server may do better: a newer klodmem, say.
                self._complain(error)
                self._beat(alive=False)
                self._resign()
                time.sleep(3 * _TICK)
            self._wake.wait(_TICK)
            self._wake.clear()

    def _complain(self, error: Exception) -> None:
        if str(error) != self._indexer.background_error:
            log().error("%s", error, exc_info=not isinstance(error, KlodmemError))
        self._indexer.background_error = str(error)

    def _resign(self) -> None:
        self._leader.release()
        if self._watcher:
            self._watcher.stop()
        self._watcher, self._watching, self._next_scan = None, None, 0

    def _beat(self, *, alive: bool) -> None:
        if self._leader.is_held():
            with suppress(OSError):
                os.utime(self._leader.path, None if alive else (0, 0))

    def _stand_in(self) -> None:
        """A search leaves a large backlog to the leader, which may be suspended."""
        if self._is_needed and not self.is_watching():
            self._indexer.sync(SyncOptions(wait=0, gentle=True))
        self._is_needed = False

    def is_watching(self) -> bool:
        return self._leader.untouched_for() < 2 * _TICK

    def ask_for_help(self) -> None:
        self._is_needed = True

    def _step(self) -> None:
        index = stamp(self._indexer.database.path)
        seen = self._indexer.policies.current(), index and (index.inode, not index.size)
        paths = (self._watcher.take() if self._watcher else set()) | self._poll()
        if seen != self._seen or self._is_needed or time.monotonic() >= self._next_scan:
            self._is_needed = False
            self._scan()
            self._seen = seen
        elif paths:
            if self._indexer.sync(self._sync_options(), paths):
                # Files that appear in a brand-new folder can slip past the watcher.
                self._next_scan = min(self._next_scan, time.monotonic() + _TICK / 2)
            self._indexed.set()
        if self._keep_watching():
            self._next_scan = 0  # for what was written while nothing watched
            self._wake.set()
        elif self._watcher:
            self._beat(alive=not self._watcher.error)

    def _poll(self) -> set[str]:
        """What has changed among the next few paths that no watch covers."""
        if self._polled_scan is not self._indexer.scan:
            self._polled_scan = self._indexer.scan
            self._polled = deque(self._polled_scan.polled)
        changed = set()
        for _ in range(min(len(self._polled), _POLLED)):
            path, before = self._polled.popleft()
            self._polled.append((path, now := stamp(path)))
            if now != before:
                changed.add(path)
        return changed

    def _sync_options(self) -> SyncOptions:
        return SyncOptions(wait=2, gentle=True, news=self._news)

    def _news(self) -> bool:
        self._next_scan = 0
        return not self._watcher or bool(self._watcher.error or self._watcher.take())

    def _scan(self) -> None:
        self._next_scan = float("inf")
        self._indexer.sync(self._sync_options())
        self._indexer.background_error = ""
        self._indexed.set()
        blind = bool(self._watcher and self._watcher.error)
        pause = max(
            _BLIND_RESCAN if blind else _RESCAN, self._indexer.scan.files / (500 if blind else 25)
        )
        self._next_scan = min(self._next_scan, time.monotonic() + pause)

    def _keep_watching(self) -> bool:
        """Start the watcher anew if its folders changed, were re-created, or it failed a while ago."""
        watcher = self._watcher
        folders = list(self._indexer.scan.watched)
        # A re-created folder may get its old inode back, so a change of its entries counts too.
        watching = folders, [stamp(folder) for folder in folders[:50]]
        if watcher and watcher.error and not self._watch_retry:
            log().warning("the file watcher failed (%s); rescanning instead", watcher.error)
            self._watch_retry = time.monotonic() + _WATCH_RETRY
            self._next_scan = 0
        if self._watch_retry > time.monotonic() or (
            watching == self._watching and not self._watch_retry
        ):
            return False
        self._watcher, self._watching, self._watch_retry = Watcher(folders, self._wake), watching, 0
        if watcher:
            self._beat(alive=False)
            watcher.stop()
        self._watcher.ready.wait(5)
        return True

    def _embed(self) -> None:
        backfill = Backfill(self._indexer.database)
        resting: dict[str, float] = {}  # label -> when to try a failed stage again
        while True:
            self._indexed.wait(5 if resting else None)
            self._indexed.clear()
            try:
                embedders, _ = self._stages.select(self._indexer.policies.current().settings)
                resting = {
                    label: until for label, until in resting.items() if until > time.monotonic()
                }
                for stage in embedders if self._leader.is_held() else ():
                    try:
                        if stage.label not in resting:
                            stage.await_loaded(time.monotonic() + 2)
                            if backfill.round(stage):
                                self._indexed.set()
                    except StageError as error:
                        log().info("embedder %s: %s", stage.label, error)
                        resting[stage.label] = time.monotonic() + 4
                if embedders and not self._indexed.is_set() and self._leader.is_held():
                    backfill.tidy(embedders)
            except Exception as error:
                log().info("backfill: %s", error, exc_info=not isinstance(error, KlodmemError))
                resting[""] = time.monotonic() + 4
