"""Embedding what has no vector yet, a small batch at a time, and never while holding the write lock."""

import time
from collections.abc import Callable

from klodmem._errors import BusyError
from klodmem._index import rowids, vectors
from klodmem._index.database import Connection, Database
from klodmem._index.state import read_state
from klodmem.stages._runner import LateError, RateLimitError, Stage, StageError, result

_ROUND_SECONDS = 3  # then look again for newer text, which goes first
_BATCH_SECONDS = 0.4  # a query waits for at most one batch
_PATIENCE = 120
_LONGEST_PAUSE = 900  # seconds
_MOST_PAUSES = 20  # in a row


class Backfill:
    def __init__(self, database: Database, progress: Callable[[int], None] | None = None) -> None:
        self._database = database
        self._progress = progress
        self._batch = 8
        self._pauses = 0

    def round(self, stage: Stage) -> bool:
        """Work for a few seconds with a stage that is loaded. False if there was nothing to do."""
        try:
            return self._round(stage)
        except RateLimitError as pause:
            self._pauses += 1
            if pause.seconds > _LONGEST_PAUSE or self._pauses > _MOST_PAUSES:
                self._pauses = 0
                raise
            time.sleep(pause.seconds)
            return True

    def _round(self, stage: Stage) -> bool:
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

    def _step(
        self, db: Connection, stage: Stage, model: int, stretch: vectors.Stretch
    ) -> vectors.Stretch:
        texts = vectors.texts(db, stretch, self._batch)
        full = len(texts) == self._batch
        end = rowids.position_of(texts[-1].row) + 1 if full else stretch.end
        new = sorted(
            {t.text for t in texts if vectors.find(db, model, stretch.corpus, t.digest) is None}
        )
        made = {}
        if new:
            started = time.monotonic()
            made = dict(zip(new, _embed(stage, new), strict=True))
            self._pauses = 0
            if time.monotonic() - started > _BATCH_SECONDS:
                self._batch = max(self._batch // 2, 1)
            elif full and time.monotonic() - started < _BATCH_SECONDS / 3:
                self._batch = min(self._batch * 2, 256)
        done = [(text, made.get(text.text)) for text in texts]
        self._write(db, lambda: vectors.store(db, model, stretch._replace(end=end), done))
        if self._progress:
            self._progress(len(texts))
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
                unused = vectors.unused_models(
                    db, (vectors.model_of(stage.fingerprint) for stage in stages)
                )
                if unused:
                    self._write(db, lambda: vectors.drop_models(db, unused))


def _embed(stage: Stage, texts: list[str]) -> list[bytes]:
    """A text that the stage refuses while it takes others gets no vector, so that it does not hold up the rest."""
    if made := _attempt(stage, texts):
        return made
    result(
        stage.embed(["Is anything wrong?"], "document"), time.monotonic() + _PATIENCE
    )  # raises if all fail
    if len(texts) == 1:
        return _attempt(stage, texts) or [vectors.REFUSED]
    return _embed(stage, texts[: len(texts) // 2]) + _embed(stage, texts[len(texts) // 2 :])


def _attempt(stage: Stage, texts: list[str]) -> list[bytes]:
    """Empty if the stage fails on them."""
    try:
        return result(stage.embed(texts, "document"), time.monotonic() + _PATIENCE)
    except (RateLimitError, LateError):
        raise
    except StageError:
        return []
