"""Embedding what has no vector yet: a small batch at a time, and never under the write lock."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from klodmem._errors import BusyError
from klodmem._index import rowids, vectors
from klodmem._index.database import Connection, Database
from klodmem._index.schema import read_state
from klodmem._index.vectors import Pending
from klodmem.stages._runner import LateError, RateLimitError, Stage, StageError, result

_ROUND_SECONDS = 3  # After this, newer text is looked for, since that goes first.
_BATCH_SECONDS = 0.4  # A query waits for at most one batch.
_LARGEST_BATCH = 256
_PATIENCE_SECONDS = 120
# How long a server may ask us to pause, and how often in a row, before we give up.
_LONGEST_PAUSE_SECONDS = 900
_MOST_PAUSES = 20


class Backfill:
    """Feeds an embedder. `progress` is told how many passages each batch had."""

    def __init__(self, database: Database, progress: Callable[[int], None] | None = None) -> None:
        self._database = database
        self._progress = progress
        self._batch_size = 8
        self._pauses = 0

    def round(self, stage: Stage) -> bool:
        """Work for a few seconds with a stage that is loaded. Tell whether there was any work."""
        try:
            return self._embed_for_a_while(stage)
        except RateLimitError as pause:
            self._pauses += 1
            if pause.seconds > _LONGEST_PAUSE_SECONDS or self._pauses > _MOST_PAUSES:
                self._pauses = 0
                raise
            time.sleep(pause.seconds)
            return True

    def _embed_for_a_while(self, stage: Stage) -> bool:
        """Embed what has no vector, until the round's time is up. Tell whether there was any."""
        model = vectors.model_of(stage.fingerprint)
        deadline = time.monotonic() + _ROUND_SECONDS
        had_work = False
        lock = self._database.lock("embed")
        with lock.held(wait=_PATIENCE_SECONDS), self._database.connect() as db:
            for passages in vectors.pending(db, model):
                had_work = True
                while passages.start < passages.end:
                    if time.monotonic() > deadline:
                        return True
                    passages = self._embed_batch(db, stage, model, passages)
        return had_work

    def _embed_batch(self, db: Connection, stage: Stage, model: int, passages: Pending) -> Pending:
        """Embed and store the first of these passages, and return the rest."""
        texts = vectors.texts(db, passages, self._batch_size)
        is_full = len(texts) == self._batch_size
        end = rowids.position_of(texts[-1].row) + 1 if is_full else passages.end

        unknown = (t for t in texts if vectors.find(db, model, passages.corpus, t.digest) is None)
        new_texts = sorted({text.text for text in unknown})
        new_vectors = {}
        if new_texts:
            started = time.monotonic()
            new_vectors = dict(zip(new_texts, _embed(stage, new_texts), strict=True))
            self._pauses = 0
            self._adapt_batch_size(time.monotonic() - started, was_full=is_full)

        embedded = [(text, new_vectors.get(text.text)) for text in texts]
        with self._transaction(db):
            vectors.store(db, model, passages._replace(end=end), embedded)
        if self._progress:
            self._progress(len(texts))
        return passages._replace(start=end)

    def _adapt_batch_size(self, seconds: float, *, was_full: bool) -> None:
        """Halve the batches after a slow one, and double them after a quick and full one."""
        if seconds > _BATCH_SECONDS:
            self._batch_size = max(self._batch_size // 2, 1)
        elif was_full and seconds < _BATCH_SECONDS / 3:
            self._batch_size = min(self._batch_size * 2, _LARGEST_BATCH)

    @contextmanager
    def _transaction(self, db: Connection) -> Iterator[None]:
        """Write to the index under its lock, unless it has been replaced meanwhile."""
        with self._database.lock("write").held(wait=_PATIENCE_SECONDS):
            if self._database.inode() != db.inode:
                raise BusyError("The index was replaced while vectors were being added. Try again.")
            db.execute("BEGIN IMMEDIATE")
            yield
            db.commit()

    def tidy(self, stages: list[Stage]) -> None:
        """Delete the vectors of deleted text, and of embedders that the settings no longer name."""
        with self._database.connect() as db:
            if read_state(db).sweep:
                with self._transaction(db):
                    vectors.sweep(db)
            if not all(stage.fingerprint for stage in stages):
                return  # One has not loaded, so it cannot be told which vectors are its own.
            used = [vectors.model_of(stage.fingerprint) for stage in stages]
            unused = vectors.unused_models(db, used)
            if unused:
                with self._transaction(db):
                    vectors.drop_models(db, unused)


def _embed(stage: Stage, texts: list[str]) -> list[bytes]:
    """Return a vector for each text. One that the stage fails on is found by halving the batch."""
    made = _try_to_embed(stage, texts)
    if made:
        return made
    # This raises if the stage fails on any text at all, and so no text is to blame.
    result(stage.embed(["Is anything wrong?"], "document"), time.monotonic() + _PATIENCE_SECONDS)
    if len(texts) == 1:
        return _try_to_embed(stage, texts) or [vectors.REFUSED]
    middle = len(texts) // 2
    return _embed(stage, texts[:middle]) + _embed(stage, texts[middle:])


def _try_to_embed(stage: Stage, texts: list[str]) -> list[bytes]:
    """Return a vector for each text; empty if the stage fails on them."""
    try:
        return result(stage.embed(texts, "document"), time.monotonic() + _PATIENCE_SECONDS)
    except (RateLimitError, LateError):
        raise
    except StageError:
        return []
