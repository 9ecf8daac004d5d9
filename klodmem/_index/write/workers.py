"""Running intake's jobs, in this process or on all cores, and packing what they give."""

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from klodmem._index.write.rows import PackedChunk, pack_chunk
from klodmem._intake.jobs import STEP_SIZE, Job, Step
from klodmem._intake.reading import read_step
from klodmem._keep.policy import Policy
from klodmem._model import Source

_MOST_WORKERS = 8  # One writer cannot keep up with more.
# Bytes that are given out and not yet written: enough to keep the workers busy during a commit.
_AHEAD = 6 * STEP_SIZE
_COMPRESSION = 5  # about how much text a byte of the archive holds


class PackedStep(NamedTuple):
    """A step with all the work done on it that needs no database."""

    step: Step  # without its chunks
    chunks: list[PackedChunk]
    secrets_known: int  # how many were known when it began; it may hold copies of later ones


def bytes_left(job: Job) -> int:
    """Estimate how many bytes of text a job has to index, which decides on workers and progress."""
    file = job.file
    if file.source is not Source.ARCHIVE:
        return max(file.size - job.cursor.offset, 0)
    original = job.folder_facts.original
    if original and not file.size:
        return original.size  # The archive's folder is yet to be made from the live file.
    if job.cursor.offset or original:
        # The index has most of its text already, so its size is not scaled up for compression.
        return file.size
    return file.size * _COMPRESSION


def _read_and_pack(job: Job, policy: Policy) -> PackedStep:
    """Read a job's next step, and turn its messages into rows."""
    secrets_known = len(policy.secrets.facts())
    step = read_step(job, policy)
    chunks = [pack_chunk(chunk) for chunk in step.chunks]
    return PackedStep(step._replace(chunks=()), chunks, secrets_known)


def read_here(job: Job, policy: Policy) -> Iterator[PackedStep]:
    """Yield the steps of one file."""
    while True:
        packed = _read_and_pack(job, policy)
        yield packed
        if not packed.step.has_more:
            return
        job = packed.step.job


def read_in_workers(
    jobs: list[Job], policy: Policy, *, gentle: bool
) -> Generator[PackedStep, None, None]:
    """Yield the steps of many files, interleaved. End early if a worker fails."""
    # These take long to import, and only a large backlog needs them.
    from concurrent.futures import (
        FIRST_COMPLETED,
        BrokenExecutor,
        Future,
        ProcessPoolExecutor,
        wait,
    )
    from multiprocessing import get_context

    count = min(os.cpu_count() or 1, _MOST_WORKERS, len(jobs))
    try:
        with _safe_import_path():  # This starts multiprocessing's resource tracker.
            pool = ProcessPoolExecutor(count, get_context("spawn"), _start_worker, (policy, gentle))
    except (OSError, NotImplementedError, ImportError):  # as in a Python with no semaphores
        return

    waiting = deque(jobs)
    running: dict[Future[PackedStep], int] = {}  # each with the bytes that it reads
    with suppress(BrokenExecutor, OSError), pool:
        while waiting or running:
            while waiting and (len(running) < 2 * count or sum(running.values()) < _AHEAD):
                job = waiting.popleft()
                with _interrupt_held_back(), _safe_import_path():  # This may start a worker.
                    running[pool.submit(_work, job)] = _next_size(job)
            finished = wait(running, return_when=FIRST_COMPLETED).done
            oldest = next(future for future in running if future in finished)
            del running[oldest]
            packed = oldest.result()
            if packed.step.has_more:
                waiting.appendleft(packed.step.job)
            yield packed


def _next_size(job: Job) -> int:
    """Return what a job's next step counts for. A small file counts for more than its size.

    That keeps few steps under way, and so an interruption quick.
    """
    return min(max(bytes_left(job), _AHEAD // 100), STEP_SIZE)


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
    """Put off Ctrl-C, so that a worker which starts meanwhile prints no traceback."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    # The worker inherits the mask. The handler is for a signal that reaches another of our threads.
    received: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if received:
        signal.raise_signal(signal.SIGINT)


# In a worker

_policy: Policy


def _start_worker(policy: Policy, gentle: bool) -> None:
    """Prepare a new worker process. A `gentle` one runs at low priority."""
    global _policy
    _policy = policy
    gc.disable()  # Parsed JSON has no cycles, and looking for them is costly.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if gentle and sys.platform != "win32":
        os.nice(10)


def _end_with_parent() -> None:
    """Wait for the process that started this worker to end, and then end too."""
    from multiprocessing import parent_process

    parent = parent_process()
    if parent:
        parent.join()
    os._exit(0)


def _work(job: Job) -> PackedStep:
    return _read_and_pack(job, _policy)
