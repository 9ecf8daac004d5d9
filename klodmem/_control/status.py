"""The state of the index and of the stages."""

import time
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta

from klodmem._files import printable
from klodmem._index import vectors
from klodmem._index.snapshot import Snapshot
from klodmem._search.engine import Engine
from klodmem._search.read import browse
from klodmem._search.read.describe import Describer
from klodmem._search.results import ProjectOverview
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
    skipped: dict[str, int]  # reason -> lines
    problems: dict[str, str]  # path -> why it, or part of it, is not indexed
    away: dict[str, str]
    stages: list[StageStatus]


def gather(engine: Engine, describer: Describer) -> Status:
    snapshot = describer.snapshot
    policy = engine.policy
    plan = engine.index.indexer.survey()
    transcripts = snapshot.transcripts()
    mains = {t.session: t for t in sorted(transcripts, key=lambda t: t.precedence, reverse=True) if not t.is_subagent}
    skipped: Counter[str] = Counter()
    problems = dict.fromkeys(map(printable, plan.listing.secret), "its name suggests secrets")
    for source in snapshot.problems():
        skipped.update(source.skipped)
        if source.problem:
            problems[printable(source.path)] = source.problem
    embedders, reranker = engine.stages.select(policy.settings)
    stages = [(stage, "embedder") for stage in embedders] + ([(reranker, "reranker")] if reranker else [])
    for stage, _ in stages:
        stage.load()
    return Status(
        index=engine.places.index,
        size=engine.index.database.size(),
        sessions=len(mains),
        subagents=len({t.name for t in transcripts if t.is_subagent}),
        archived=sum(t.source.is_archive for t in mains.values()),
        passages=sum(t.rows for t in transcripts),
        notes=snapshot.words.size("memory")[1],
        backlog=sum(printable(found.path) not in problems for found in plan.changed),
        projects=browse.projects(describer),
        weeks=_weeks([t.last for t in mains.values() if t.last]),
        skipped=dict(skipped),
        problems=problems,
        away={printable(path): reason for path, reason in plan.listing.away.items()},
        stages=[_probe(engine, snapshot, stage, kind) for stage, kind in stages],
    )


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
