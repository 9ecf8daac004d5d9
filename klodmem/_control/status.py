"""The state of the index and of the stages."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from klodmem._answers import listing
from klodmem._answers.engine import Engine
from klodmem._answers.results import ProjectOverview
from klodmem._answers.sessions import View
from klodmem._disk.files import is_within, printable
from klodmem._disk.listing import Listing
from klodmem._index import vectors
from klodmem._index.snapshot import FileProblem, Snapshot
from klodmem._keep.archive_files import look_at
from klodmem._model import Source, Transcript
from klodmem.stages._runner import Stage, StageError, result

_WEEKS = 12


@dataclass(frozen=True, slots=True)
class StageStatus:
    label: str
    kind: str
    ready: bool
    state: str
    backlog: int | None  # passages still to embed, where that can be told


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str
    count: int
    lines: Sequence[int]  # the first few


@dataclass(frozen=True, slots=True)
class ArchiveStatus:
    on: bool
    transcripts: int
    size: int
    damaged: int


@dataclass(frozen=True, slots=True)
class Status:
    index: str
    size: int
    sessions: int
    subagents: int
    archived: int
    passages: int
    notes: int
    backlog: int  # files changed and not yet read
    projects: list[ProjectOverview]
    weeks: list[tuple[date, int]]  # each week's Monday, and the sessions last active in it
    skipped: dict[str, int]  # reason -> how often
    skipped_at: list[Skipped]
    problems: dict[str, str]  # path -> why it, or part of it, is not indexed
    away: dict[str, str]
    chosen: dict[str, str]  # folder -> the file of Claude Code's settings that names it
    archive: ArchiveStatus
    stages: list[StageStatus]


def gather(engine: Engine, view: View) -> Status:
    snapshot, plans = view.snapshot, engine.index.indexer.survey()
    transcripts = snapshot.transcripts.all()
    mains = _one_copy_each([t for t in transcripts if not t.subagent])
    files = snapshot.problems()
    skipped_at, skipped = _skips(files)
    problems = _problems(files, [plan.listing.refused for plan in plans])
    return Status(
        index=engine.places.database,
        size=engine.index.database.size(),
        sessions=len(mains),
        subagents=len({t.name for t in transcripts if t.subagent}),
        archived=sum(t.source is Source.ARCHIVE for t in mains),
        passages=sum(t.rows for t in transcripts),
        notes=snapshot.words.note_count(),
        backlog=len({printable(found.path) for plan in plans for found in plan.changed} - problems.keys()),
        projects=listing.projects(view),
        weeks=_weeks([t.last for t in mains if t.last]),
        skipped=skipped,
        skipped_at=skipped_at,
        problems=problems,
        away=_merged(plan.listing.away for plan in plans),
        chosen=_merged(plan.listing.chosen for plan in plans),
        archive=_archive(engine, problems),
        stages=_stages(engine, snapshot),
    )


def _one_copy_each(transcripts: list[Transcript]) -> list[Transcript]:
    return list({t.name: t for t in sorted(transcripts, key=lambda t: t.precedence, reverse=True)}.values())


def _skips(files: list[FileProblem]) -> tuple[list[Skipped], dict[str, int]]:
    """Each place, and the totals by reason."""
    places = [Skipped(printable(file.path), why, *skip) for file in files for why, skip in file.skipped.items()]
    totals: Counter[str] = Counter()
    for place in places:
        totals[place.reason] += place.count
    return places, dict(totals)


def _problems(files: list[FileProblem], refused: list[dict[str, str]]) -> dict[str, str]:
    return _merged([*refused, {file.path: file.problem for file in files if file.problem}])


def _merged(tables: Iterable[dict[str, str]]) -> dict[str, str]:
    return {printable(path): printable(text) for table in tables for path, text in table.items()}


def _archive(engine: Engine, problems: dict[str, str]) -> ArchiveStatus:
    root = engine.places.archive
    folders = [
        found
        for entry in Listing().entries(root)
        for own in Listing().entries(entry.path)
        if (found := look_at(own.path))
    ]
    damaged = sum(is_within(path, printable(root)) for path in problems)
    return ArchiveStatus(
        engine.policy.settings.archive is not False, len(folders), sum(found.size for found in folders), damaged
    )


def _stages(engine: Engine, snapshot: Snapshot) -> list[StageStatus]:
    embedders, reranker = engine.stages.select(engine.policy.settings)
    stages = [(stage, "embedder") for stage in embedders] + ([(reranker, "reranker")] if reranker else [])
    for stage, _ in stages:
        stage.load()
    return [_probe(engine, snapshot, stage, kind) for stage, kind in stages]


def _weeks(times: list[int]) -> list[tuple[date, int]]:
    days = [date.fromtimestamp(moment / 1000) for moment in times]
    mondays = Counter(day - timedelta(days=day.weekday()) for day in days)
    shown = [max(mondays) - timedelta(weeks=back) for back in reversed(range(_WEEKS))] if mondays else []
    return [(monday, mondays[monday]) for monday in shown if monday >= min(mondays)]


def _probe(engine: Engine, snapshot: Snapshot, stage: Stage, kind: str) -> StageStatus:
    """Loading proves little of a stage that talks to a server, so it is given something to do."""
    state = "ready"
    try:
        stage.await_loaded(time.monotonic() + engine.stage_waits.loading)
        deadline = time.monotonic() + engine.stage_waits.answering
        if kind == "embedder":
            result(stage.embed(["klodmem"], "query"), deadline)
        else:
            result(stage.score("klodmem", ["klodmem"]), deadline)
    except StageError as error:
        state = f"failed: {error}"
    backlog = sum(snapshot.vectors.backlog(vectors.model_of(stage.fingerprint))) if kind == "embedder" else None
    return StageStatus(stage.label, kind, state == "ready", state, backlog)
