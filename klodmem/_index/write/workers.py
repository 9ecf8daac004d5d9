"""Reading files step by step, in this process or on all cores."""

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator
from contextlib import suppress

from klodmem._index.schema import pack
from klodmem._intake.files import read_step
from klodmem._intake.steps import Job, Screen, Step

_MOST_WORKERS = 8  # one writer cannot keep up with more
_screen: Screen  # in a worker


def _packed_step(job: Job, screen: Screen) -> Step:
    step = read_step(job, screen)
    return step._replace(chunks=[chunk._replace(passages=list(map(pack, chunk.passages))) for chunk in step.chunks])


def in_process(jobs: list[Job], screen: Screen) -> Generator[Step, None, None]:
    for job in jobs:
        yield (step := _packed_step(job, screen))
        while step.has_more:
            yield (step := _packed_step(step.job, screen))


def in_workers(jobs: list[Job], screen: Screen, *, gentle: bool) -> Generator[Step, None, None]:
    """Like `in_process`, but files interleave. It ends early if workers cannot be started, or if one dies."""
    from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
    from multiprocessing import get_context

    count = min(os.cpu_count() or 1, _MOST_WORKERS, len(jobs))
    waiting = deque(jobs)
    running: set[Future[Step]] = set()
    with (
        suppress(BrokenExecutor, OSError),
        ProcessPoolExecutor(count, get_context("spawn"), _start_worker, (screen, gentle)) as pool,
    ):
        while waiting or running:
            while waiting and len(running) < 3 * count:
                running.add(pool.submit(_work, waiting.popleft()))
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            steps = [future.result() for future in finished]
            running.update(pool.submit(_work, step.job) for step in steps if step.has_more)
            yield from steps


def _start_worker(screen: Screen, gentle: bool) -> None:
    global _screen
    _screen = screen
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
    return _packed_step(job, _screen)
