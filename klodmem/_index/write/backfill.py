"""Embedding what has no vector yet, a small batch at a time, and never while holding the write lock."""

import time
from collections.abc import Callable

from klodmem._errors import BusyError
from klodmem._index import rowids, vectors
from klodmem._index.database import Connection, Database
from klodmem._index.state import read_state
from klodmem.stages._runner import Stage, result

_ROUND_SECONDS = 3  # then look again for newer text, which goes first
_BATCH_SECONDS = 0.4  # a query waits for at most one batch
_PATIENCE = 120


class Backfill:
    def __init__(self, database: Database, progress: Callable[[int], None] | None = None) -> None:
        self._database = database
        self._progress = progress
        self._batch = 8

    def round(self, stage: Stage) -> bool:
        """Work for a few seconds with a stage that is loaded. False if there was nothing to do."""
        model = vectors.model_of(stage.fingerprint)
        deadline = time.monotonic() + _ROUND_SECONDS
        worked = False
        with self._database.lock("embed").held(wait=_PATIENCE), self._database.connect() as db:
            for stretch in vectors.stretches(db, model):
                worked = True
                while stretch.start < stretch.end:
                    if time.monotonic() > deadline:
                        return True
                    stretch = self._step(db, stage, model, stretch)
        return worked

    def _step(self, db: Connection, stage: Stage, model: int, stretch: vectors.Stretch) -> vectors.Stretch:
        passages = vectors.passages(db, stretch, self._batch)
        full = len(passages) == self._batch
        end = rowids.position_of(passages[-1].row) + 1 if full else stretch.end
        new = {p.text for p in passages if vectors.find(db, model, stretch.corpus, p.digest) is None}
        made = {}
        if texts := sorted(new):
            started = time.monotonic()
            made = dict(zip(texts, result(stage.embed(texts, "document"), started + _PATIENCE), strict=True))
            if time.monotonic() - started > _BATCH_SECONDS:
                self._batch = max(self._batch // 2, 1)
            elif full and time.monotonic() - started < _BATCH_SECONDS / 3:
                self._batch = min(self._batch * 2, 256)
        self._write(
            db,
            lambda: vectors.store(db, model, stretch._replace(end=end), [(p, made.get(p.text)) for p in passages]),
        )
        if self._progress:
            self._progress(len(passages))
        return stretch._replace(start=end)

    def _write(self, db: Connection, change: Callable[[], None]) -> None:
        with self._database.lock("write").held(wait=_PATIENCE):
            if self._database.inode() != db.inode:
                raise BusyError("The index was replaced while vectors were being added. Try again.")
            db.execute("BEGIN IMMEDIATE")
            change()
            db.commit()

    def tidy(self, stages: list[Stage]) -> None:
        """Delete the vectors of deleted text, and of embedders that the settings no longer name."""
        with self._database.connect() as db:
            if read_state(db).sweep:
                self._write(db, lambda: vectors.sweep(db))
            if all(stage.fingerprint for stage in stages):
                unused = vectors.unused_models(db, (vectors.model_of(stage.fingerprint) for stage in stages))
                if unused:
                    self._write(db, lambda: vectors.drop_models(db, unused))
