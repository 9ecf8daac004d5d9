"""Running someone else's code so that it cannot break or delay klodmem.

Each stage lives on a daemon thread of its own. Callers wait for it with a time limit, and whatever
it returns is checked before it is used.
"""

import itertools
import math
import queue
import threading
import time
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Literal, NamedTuple, TypeVar

from klodmem._config import Settings, StageSettings
from klodmem._text.clean import clean, one_line

T = TypeVar("T")

_EMBEDDERS = "klodmem.embedders"  # groups of entry points
_RERANKERS = "klodmem.rerankers"
_RETRY_SECONDS = 20  # before a stage that failed to load is tried again
_DEFAULT_FLOOR = 0.25  # the cosine below which a text is unrelated, if nothing says otherwise

# The priorities of the jobs in a stage's queue. The lowest goes first.
_URGENT = 0
_BACKGROUND = 1
_SHUTDOWN = 2


class StageError(Exception):
    """A stage gave no answer. The message says why."""


class RateLimitError(StageError):
    """A stage's server wants no request for some seconds."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class LateError(StageError):
    """A stage is still at work when its time is up."""


class _QueuedCall(NamedTuple):
    """A call that waits for a stage's thread. The first two fields give the order."""

    priority: int
    number: int
    function: Callable[[], Any]
    future: Future[Any]


class Stage:
    """One embedder or reranker, and the thread that runs it."""

    def __init__(self, settings: StageSettings, group: str, cache_dir: str) -> None:
        self.settings = settings
        self.label = settings.label
        self.fingerprint = ""  # of an embedder, once it has loaded
        self.floor = _DEFAULT_FLOOR
        self._group = group
        self._cache_dir = cache_dir
        self._plugin: Any = None
        self._dimensions = 0  # of the vectors so far
        self._calls: queue.PriorityQueue[_QueuedCall] = queue.PriorityQueue()
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._loading: Future[None] | None = None
        self._load_started = 0.0
        thread = threading.Thread(target=self._serve, name=f"stage {self.label}", daemon=True)
        thread.start()

    def load(self, *, prepare: bool = False) -> Future[None]:
        """Start loading, unless that is done or under way. A failure is retried after a while.

        With `prepare`, load again in any case, and let the plug-in download what it needs.
        """
        with self._lock:
            if self._loading is None or prepare or self._is_due_for_retry(self._loading):
                self._load_started = time.monotonic()
                self._loading = self._submit(lambda: self._load(prepare), _URGENT)
            return self._loading

    def await_loaded(self, deadline: float | None, *, prepare: bool = False) -> None:
        """Wait until the stage has loaded. Raise StageError if it fails or the deadline passes."""
        loading = self.load(prepare=prepare)
        try:
            loading.result(_seconds_until(deadline))
        except TimeoutError:
            raise StageError("it is still loading") from None

    def embed(
        self, texts: Sequence[str], kind: Literal["query", "document"]
    ) -> Future[list[bytes]]:
        """Ask for unit vectors, as packed 32-bit floats. A query goes ahead of documents."""
        priority = _URGENT if kind == "query" else _BACKGROUND
        return self._submit(lambda: self._embed(texts, kind), priority)

    def score(self, query: str, texts: Sequence[str]) -> Future[list[float]]:
        """Ask for one score for each text."""
        return self._submit(lambda: self._score(query, texts), _URGENT)

    def close(self) -> None:
        """End the thread once it has made the calls that are waiting."""
        self._submit(lambda: None, _SHUTDOWN)

    def _is_due_for_retry(self, loading: Future[None]) -> bool:
        """Tell whether loading has failed, and long enough ago to try again."""
        has_failed = loading.done() and loading.exception() is not None
        return has_failed and time.monotonic() - self._load_started > _RETRY_SECONDS

    def _submit(self, function: Callable[[], T], priority: int) -> Future[T]:
        """Queue a call for the stage's thread."""
        future: Future[T] = Future()
        self._calls.put(_QueuedCall(priority, next(self._numbers), function, future))
        return future

    # The methods below run on the stage's thread.

    def _serve(self) -> None:
        """Make the queued calls one by one, until the stage is closed."""
        while True:
            call = self._calls.get()
            if call.priority == _SHUTDOWN:
                return
            is_wanted = call.future.set_running_or_notify_cancel()
            if not is_wanted:
                continue
            try:
                call.future.set_result(call.function())
            except StageError as error:
                call.future.set_exception(error)
            except BaseException as error:  # even sys.exit() in a plug-in ends only this call
                reason = clean(f"{type(error).__name__}: {error}")
                call.future.set_exception(StageError(one_line(reason, 300)))

    def _load(self, prepare: bool) -> None:
        """Find the plug-in by its entry point, and make an instance of it."""
        from importlib.metadata import entry_points  # slow to import

        installed = entry_points(group=self._group)
        if self.settings.name not in installed.names:
            names = ", ".join(sorted(installed.names)) or "none"
            raise StageError(f"it is not installed; {self._group} has {names}")
        factory = installed[self.settings.name].load()
        plugin = factory({"cache_dir": self._cache_dir, **self.settings.options})
        if prepare and hasattr(plugin, "prepare"):
            plugin.prepare()
        if self._group == _EMBEDDERS:
            self._read_embedder(plugin)
        self._plugin = plugin

    def _read_embedder(self, plugin: Any) -> None:
        """Take an embedder's fingerprint, and its similarity floor unless the user set one."""
        fingerprint = plugin.fingerprint
        if not isinstance(fingerprint, str) or not fingerprint:
            raise StageError("its fingerprint is not a string")
        floor = self.settings.min_similarity
        if floor is None:
            floor = getattr(plugin, "min_similarity", _DEFAULT_FLOOR)
        self.floor = float(floor)
        self.fingerprint = fingerprint

    def _embed(self, texts: Sequence[str], kind: str) -> list[bytes]:
        """Call the embedder, check its vectors and pack them."""
        self.await_loaded(deadline=0)
        returned = self._plugin.embed(list(texts), kind=kind)
        vectors = [list(map(float, vector)) for vector in returned]
        lengths = set(map(len, vectors))
        if self._dimensions:
            lengths.add(self._dimensions)
        if len(vectors) != len(texts) or len(lengths) != 1 or 0 in lengths:
            raise StageError(
                f"it returned {len(vectors)} vectors of lengths {sorted(lengths)} "
                f"for {len(texts)} texts"
            )
        packed = [_packed_unit_vector(vector) for vector in vectors]
        self._dimensions = lengths.pop()
        return packed

    def _score(self, query: str, texts: Sequence[str]) -> list[float]:
        """Call the reranker, and check its scores."""
        self.await_loaded(deadline=0)
        scores = list(map(float, self._plugin.score(query, list(texts))))
        if len(scores) != len(texts) or not all(map(math.isfinite, scores)):
            raise StageError(f"it did not return {len(texts)} finite scores")
        return scores


def _packed_unit_vector(vector: list[float]) -> bytes:
    """Scale a vector to length 1, unless it is all zeros, and pack it as 32-bit floats."""
    norm = math.hypot(*vector) or 1.0
    if not math.isfinite(norm):
        raise StageError("it returned numbers that are not finite")
    return array("f", [component / norm for component in vector]).tobytes()


def _seconds_until(deadline: float | None) -> float | None:
    """Return the time left until a deadline on the monotonic clock. None means no limit."""
    if deadline is None:
        return None
    return max(deadline - time.monotonic(), 0)


def result(future: Future[T], deadline: float | None) -> T:
    """Wait for a stage's answer. At the deadline, cancel the call and raise LateError."""
    try:
        return future.result(_seconds_until(deadline))
    except TimeoutError:
        future.cancel()
        raise LateError("it did not answer in time") from None


class Stages:
    """The stages that the settings name. One whose settings stay the same stays loaded."""

    def __init__(self, cache_dir: str) -> None:
        self._cache_dir = cache_dir
        self._lock = threading.Lock()
        self._running: dict[tuple[str, str], Stage] = {}

    def select(self, settings: Settings) -> tuple[list[Stage], Stage | None]:
        """Return the embedders and the reranker, and close the stages that are no longer named."""
        with self._lock:
            embedders = [self._stage(_EMBEDDERS, each) for each in settings.embedders]
            reranker = None
            if settings.reranker:
                reranker = self._stage(_RERANKERS, settings.reranker)
            for key, stage in list(self._running.items()):
                if stage not in embedders and stage is not reranker:
                    stage.close()
                    del self._running[key]
        return embedders, reranker

    def _stage(self, group: str, settings: StageSettings) -> Stage:
        """Return the running stage that has these settings, or start one."""
        key = (group, repr(settings))  # the options in the settings cannot be hashed
        if key not in self._running:
            self._running[key] = Stage(settings, group, self._cache_dir)
        return self._running[key]
