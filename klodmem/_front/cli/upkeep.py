"""`klodmem index`, and running the optional stages for it."""

import time

from klodmem._answers.engine import Engine
from klodmem._errors import BusyError, StorageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import open_engine, open_terminal
from klodmem._front.cli.terminal import Progress
from klodmem._front.render.style import counted
from klodmem._index import vectors
from klodmem._index.backfill import Backfill
from klodmem._index.freshness import REBUILT
from klodmem._index.snapshot import Snapshot, open_snapshot
from klodmem.stages._runner import Stage, StageError

_STALLED_SECONDS = 15  # in which another indexer makes no progress


def index(options: Options) -> int:
    """Catch up with all files, or start from nothing."""
    started = time.time()
    engine = open_engine(wait=1)
    terminal = open_terminal(engine)
    if options.rebuild:
        engine.index.database.reset()
    _sync_patiently(engine)
    failures = run_stages(engine)
    if engine.index.indexer.archive_error:
        failures.append(engine.index.indexer.archive_error)

    with open_snapshot(engine.index.database) as snapshot:
        sizes = [each.rows for each in snapshot.transcripts.all(include_hidden=True) if each.rows]
        counts = {"transcripts": len(sizes), "passages": sum(sizes)}
        counts["notes"] = snapshot.words.note_count()
        notices = _notices(engine, snapshot, started)
    if options.json:
        terminal.json({**counts, "notices": notices + failures})
    else:
        history = f"{counted(len(sizes), 'transcript')} ({counted(sum(sizes), 'passage')})"
        notes = counted(counts["notes"], "note")
        terminal.say(f"Indexed {history} and {notes}; up to date in {time.time() - started:.1f} s.")
        for notice in notices:
            terminal.print(terminal.notice(notice))
    if failures:
        raise StorageError(" ".join(failures))
    return 0


def _notices(engine: Engine, snapshot: Snapshot, started: float) -> list[str]:
    """Say what a run that began at this time has rebuilt or left out."""
    notices = []
    if snapshot.state.damaged >= started:
        notices.append(REBUILT)
    skipped = len(snapshot.problems())
    if skipped:
        notices.append(
            f"Something in {counted(skipped, 'file')} was skipped; see `klodmem status`."
        )
    embedders, _ = engine.stages.select(engine.policy.settings)
    models = [vectors.model_of(stage.fingerprint) for stage in embedders]
    refused = sum(map(snapshot.vectors.refused, models))
    if refused:
        passages = counted(refused, "passage")
        notices.append(f"An embedder fails on {passages}, which only keywords will find.")
    return notices


def _sync_patiently(engine: Engine) -> None:
    """Wait for another indexer for as long as it gets anywhere, and show how far that is."""
    last_progress = 0, 0
    last_progress_at = time.monotonic()
    while True:
        try:
            engine.index.sync()
            return
        except BusyError:
            with open_snapshot(engine.index.database) as snapshot:
                progress = snapshot.state.backlog_read, snapshot.state.backlog
            if progress != last_progress:
                last_progress = progress
                last_progress_at = time.monotonic()
            elif time.monotonic() - last_progress_at > _STALLED_SECONDS:
                raise
            if all(progress) and engine.index.options.progress:
                engine.index.options.progress(*progress)


def run_stages(engine: Engine, *, prepare: bool = True) -> list[str]:
    """Load the stages, fetching their models if `prepare`, and embed all. Return what failed."""
    embedders, reranker = engine.stages.select(engine.policy.settings)
    failures = []
    for stage in filter(None, (*embedders, reranker)):
        try:
            stage.await_loaded(None, prepare=prepare)
            if stage is not reranker:
                _embed_all(engine, stage)
        except StageError as error:
            failures.append(f"The stage {stage.label} failed: {error}.")
    Backfill(engine.index.database).tidy(embedders)
    return failures


def _embed_all(engine: Engine, stage: Stage) -> None:
    """Embed all that has no vector yet, with a progress bar."""
    with open_snapshot(engine.index.database) as snapshot:
        total = sum(snapshot.vectors.backlog(vectors.model_of(stage.fingerprint)))
    bar = Progress(f"Embedding ({stage.label})")
    done = 0

    def advance(count: int) -> None:
        """Move the bar on by so many passages."""
        nonlocal done
        done += count
        bar(done, total)

    backfill = Backfill(engine.index.database, advance)
    has_work = True
    try:
        while has_work:
            has_work = backfill.round(stage)
    finally:
        bar.clear()
