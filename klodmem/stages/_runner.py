"""Running someone else's code so that it cannot break, delay or hold up klodmem.

Each stage lives on a daemon thread of its own. Callers wait for it with a time limit, and whatever it
returns is checked before it is used.
"""

import itertools
import math
import queue
import threading
import time
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Literal, TypeVar

from klodmem._config import Settings, StageSettings
from klodmem._text.clean import clean, one_line

T = TypeVar("T")
_RETRY_SECONDS = 20
_DEFAULT_FLOOR = 0.25


class StageError(Exception):
    """Why a stage gave no answer."""


class RateLimitError(StageError):
    """Its server wants no request for some seconds."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class LateError(StageError):
    """It is still at work."""


class Stage:
    def __init__(self, settings: StageSettings, group: str, cache_dir: str) -> None:
        self.settings = settings
        self.label = settings.label
        self.fingerprint = ""
        self.floor = _DEFAULT_FLOOR
        self._group = group
        self._cache_dir = cache_dir
        self._plugin: Any = None
        self._width = 0
        self._calls: queue.PriorityQueue[tuple[int, int, Callable[[], Any], Future[Any] | None]] = (
            queue.PriorityQueue()
        )
        self._order = itertools.count()
        self._guard = threading.Lock()
        self._loading: Future[None] | None = None
        self._load_started = 0.0
        threading.Thread(target=self._serve, name=f"stage {self.label}", daemon=True).start()

    def _serve(self) -> None:
        while True:
            _, _, call, future = self._calls.get()
            if future is None:
                return
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except StageError as error:
                    future.set_exception(error)
                except BaseException as error:  # even sys.exit() in a plug-in ends only this call
                    future.set_exception(
                        StageError(one_line(clean(f"{type(error).__name__}: {error}"), 300))
                    )

    def _submit(self, call: Callable[[], T], *, urgent: bool = True) -> Future[T]:
        future: Future[T] = Future()
        self._calls.put((not urgent, next(self._order), call, future))
        return future

    def close(self) -> None:
        self._calls.put((2, next(self._order), list, None))

    def load(self, *, prepare: bool = False) -> Future[None]:
        """Start loading, unless that is done or under way. A failure is tried again after a while."""
        with self._guard:
            loading = self._loading
            stale = time.monotonic() - self._load_started > _RETRY_SECONDS
            if loading is None or prepare or (loading.done() and loading.exception() and stale):
                self._load_started = time.monotonic()
                loading = self._loading = self._submit(lambda: self._load(prepare))
            return loading

    def _load(self, prepare: bool) -> None:
        from importlib.metadata import entry_points  # slow to import

        installed = entry_points(group=self._group)
        if self.settings.name not in installed.names:
            raise StageError(
                f"it is not installed; {self._group} has {', '.join(sorted(installed.names)) or 'none'}"
            )
        plugin = installed[self.settings.name].load()(
            {"cache_dir": self._cache_dir, **self.settings.options}
        )
        if prepare and hasattr(plugin, "prepare"):
            plugin.prepare()
        if self._group == "klodmem.embedders":
            if not isinstance(fingerprint := plugin.fingerprint, str) or not fingerprint:
                raise StageError("its fingerprint is not a string")
            floor = self.settings.min_similarity
            self.floor = float(
                getattr(plugin, "min_similarity", _DEFAULT_FLOOR) if floor is None else floor
            )
            self.fingerprint = fingerprint
        self._plugin = plugin

    def await_loaded(self, deadline: float | None, *, prepare: bool = False) -> None:
        try:
            self.load(prepare=prepare).result(_left(deadline))
        except TimeoutError:
            raise StageError("it is still loading") from None

    def embed(
        self, texts: Sequence[str], kind: Literal["query", "document"]
    ) -> Future[list[bytes]]:
        """Unit vectors as packed 32-bit floats. A query goes ahead of any documents that are waiting."""
        return self._submit(lambda: self._embed(texts, kind), urgent=kind == "query")

    def _embed(self, texts: Sequence[str], kind: str) -> list[bytes]:
        self.await_loaded(0)
        vectors = [
            [float(x) for x in vector] for vector in self._plugin.embed(list(texts), kind=kind)
        ]
        widths = {len(vector) for vector in vectors} | ({self._width} - {0})
        if len(vectors) != len(texts) or len(widths) != 1 or 0 in widths:
            raise StageError(
                f"it returned {len(vectors)} vectors of lengths {sorted(widths)} for {len(texts)} texts"
            )
        norms = [math.hypot(*vector) or 1.0 for vector in vectors]
        if not all(map(math.isfinite, norms)):
            raise StageError("it returned numbers that are not finite")
        self._width = len(vectors[0])
        return [
            array("f", [x / n for x in vector]).tobytes()
            for vector, n in zip(vectors, norms, strict=True)
        ]

    def score(self, query: str, texts: Sequence[str]) -> Future[list[float]]:
        return self._submit(lambda: self._score(query, texts))

    def _score(self, query: str, texts: Sequence[str]) -> list[float]:
        self.await_loaded(0)
        scores = [float(score) for score in self._plugin.score(query, list(texts))]
        if len(scores) != len(texts) or not all(map(math.isfinite, scores)):
            raise StageError(f"it did not return {len(texts)} finite scores")
        return scores


def _left(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 0)


def result(future: Future[T], deadline: float | None) -> T:
    try:
        return future.result(_left(deadline))
    except TimeoutError:
        future.cancel()
        raise LateError("it did not answer in time") from None


class Stages:
    """The stages that the settings name. One whose settings stay the same stays loaded."""

    def __init__(self, cache_dir: str) -> None:
        self._cache_dir = cache_dir
        self._guard = threading.Lock()
        self._running: dict[tuple[str, str], Stage] = {}

    def select(self, settings: Settings) -> tuple[list[Stage], Stage | None]:
        """The embedders and the reranker."""
        wanted = [("klodmem.embedders", stage) for stage in settings.embedders]
        wanted += [("klodmem.rerankers", settings.reranker)] if settings.reranker else []
        with self._guard:
            before, self._running = self._running, {}
            for group, stage in wanted:
                name = group, repr(stage)
                self._running[name] = (
                    before.pop(name) if name in before else Stage(stage, group, self._cache_dir)
                )
            for unused in before.values():
                unused.close()
            running = list(self._running.values())
        return running[: len(settings.embedders)], running[-1] if settings.reranker else None
