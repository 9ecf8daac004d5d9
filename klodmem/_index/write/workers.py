"""Reading files step by step, in this process or on all cores."""

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from klodmem._index.schema import pack
from klodmem._intake.files import read_step
from klodmem._intake.sessions import STEP_SIZE
from klodmem._intake.steps import Job, Screen, Step
from klodmem._keep.fingerprints import known_secrets
from klodmem._keep.ledger import Ledger
from klodmem._keep.rules import Rules

_MOST_WORKERS = 8  # one writer cannot keep up with more
_AHEAD = (
    6 * STEP_SIZE
)  # bytes given out and not yet written: enough to keep the workers busy during a commit


class StepReader(NamedTuple):
    """It looks at the ledger before each step, since the writer learns new secrets meanwhile."""

    rules: Rules
    secrets: Ledger

    def read(self, job: Job) -> Step:
        prints = self.secrets.facts()
        step = read_step(job, Screen(self.rules, known_secrets(prints)))
        chunks = [chunk._replace(passages=list(map(pack, chunk.passages))) for chunk in step.chunks]
        return step._replace(chunks=chunks, secrets_known=len(prints))


_reader: StepReader  # in a worker


def in_process(jobs: list[Job], reader: StepReader) -> Generator[Step, None, None]:
    for job in jobs:
        yield (step := reader.read(job))
        while step.has_more:
            yield (step := reader.read(step.job))


def in_workers(jobs: list[Job], reader: StepReader, *, gentle: bool) -> Generator[Step, None, None]:
    """Like `in_process`, but files interleave. It ends early if workers cannot be started, or if one dies."""
    from concurrent.futures import (
        FIRST_COMPLETED,
        BrokenExecutor,
        Future,
        ProcessPoolExecutor,
        wait,
    )
    from multiprocessing import get_context

    count = min(os.cpu_count() or 1, _MOST_WORKERS, len(jobs))
    waiting = deque(jobs)
    running: dict[Future[Step], int] = {}  # each with the bytes that it reads

    def submit(job: Job) -> None:
        with _interrupt_held_back(), _safe_import_path():  # this may start a worker
            running[pool.submit(_work, job)] = _next_size(job)

    try:
        with _safe_import_path():  # this starts multiprocessing's resource tracker
            pool = ProcessPoolExecutor(count, get_context("spawn"), _start_worker, (reader, gentle))
    except (OSError, NotImplementedError, ImportError):  # such as a Python with no semaphores
        return
    with suppress(BrokenExecutor, OSError), pool:
        while waiting or running:
            while waiting and (len(running) < 2 * count or sum(running.values()) < _AHEAD):
                submit(waiting.popleft())
            finished = wait(running, return_when=FIRST_COMPLETED).done
            oldest = next(future for future in running if future in finished)
            del running[oldest]
            if (step := oldest.result()).has_more:
                submit(step.job)
            yield step


@contextmanager
def _safe_import_path() -> Iterator[None]:
    """Keep the current folder off the import path of a Python that is started meanwhile.

    That folder is a project, and may be a stranger's. A worker is sent this process's path anyway.
    """
    before = {name: os.environ.pop(name, None) for name in ("PYTHONSAFEPATH", "PYTHONPATH")}
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        del os.environ["PYTHONSAFEPATH"]
        os.environ.update({name: value for name, value in before.items() if value is not None})


@contextmanager
def _interrupt_held_back() -> Iterator[None]:
    """A new process inherits this, and so prints no traceback if Ctrl-C comes before it can ignore it."""
    if sys.platform == "win32":
        yield
    else:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _next_size(job: Job) -> int:
    """A small file counts for more than its size, so that few steps are under way, and an interruption is quick."""
    return min(max(job.found.size - job.cursor.offset, _AHEAD // 100), STEP_SIZE)


def _start_worker(reader: StepReader, gentle: bool) -> None:
    global _reader
    _reader = reader
    gc.disable()  # parsed JSON has no cycles, and looking for them is costly
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if gentle and sys.platform != "win32":
        os.nice(10)


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
    os._exit(0)


def _work(job: Job) -> Step:
    return _reader.read(job)
