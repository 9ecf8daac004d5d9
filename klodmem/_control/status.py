"""The state of the index and of the stages."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from klodmem._agents import CLAUDE
from klodmem._answers import listing
from klodmem._answers.engine import Engine
from klodmem._answers.results import ProjectOverview
from klodmem._answers.view import View
from klodmem._disk.files import is_within, printable
from klodmem._disk.listing import Listing
from klodmem._index import vectors
from klodmem._index.snapshot import FileProblem, Snapshot
from klodmem._keep.archive_files import list_folders, look_at
from klodmem._keep.policy import Policy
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
    skipped: int  # passages that the embedder fails on


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str
    count: int
    lines: Sequence[int]  # the first few


@dataclass(frozen=True, slots=True)
class ArchiveStatus:
    on: bool
    why: str  # which case of the setting applies
    exceptions: dict[
        str, int
    ]  # an agent's settings file -> how many sessions its choice keeps out of the archive
    transcripts: int
    size: int
    damaged: int


@dataclass(frozen=True, slots=True)
class Status:
    index: str
    size: int
    sessions: int
    agents: dict[str, int]  # each one that is read -> its sessions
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
    chosen: dict[str, str]  # folder -> the agent's settings file that names it
    archive: ArchiveStatus
    stages: list[StageStatus]


def gather(engine: Engine, view: View) -> Status:
    snapshot, plans = view.snapshot, engine.index.indexer.survey()
    transcripts = snapshot.transcripts.all()
    continued = snapshot.transcripts.successors
    mains = _one_copy_each(
        [t for t in transcripts if not t.subagent and t.session not in continued]
    )
    files = snapshot.problems()
    skipped_at, skipped = _skips(files)
    problems = _problems(files, [plan.listing.refused for plan in plans])
    return Status(
        index=engine.places.database,
        size=engine.index.database.size(),
        sessions=len(mains),
        agents={
            agent.name: sum(t.agent == agent.name for t in mains) for agent in engine.policy.agents
        },
        subagents=len({t.name for t in transcripts if t.subagent}),
        archived=sum(t.source is Source.ARCHIVE for t in mains),
        passages=sum(t.rows for t in transcripts),
        notes=snapshot.words.note_count(),
        backlog=len(
            {printable(found.path) for plan in plans for found in plan.changed} - problems.keys()
        ),
        projects=listing.projects(view),
        weeks=_weeks([t.last for t in mains if t.last]),
        skipped=skipped,
        skipped_at=skipped_at,
        problems=problems,
        away=_merged(plan.listing.away for plan in plans),
        chosen=_merged(plan.listing.chosen for plan in plans),
        archive=_archive(engine.policy, mains, problems),
        stages=_stages(engine, snapshot),
    )


def _one_copy_each(transcripts: list[Transcript]) -> list[Transcript]:
    return list(
        {t.name: t for t in sorted(transcripts, key=lambda t: t.precedence, reverse=True)}.values()
    )


def _skips(files: list[FileProblem]) -> tuple[list[Skipped], dict[str, int]]:
    """Each place, and the totals by reason."""
    places = [
        Skipped(printable(file.path), why, *skip)
        for file in files
        for why, skip in file.skipped.items()
    ]
    totals: Counter[str] = Counter()
    for place in places:
        totals[place.reason] += place.count
    return places, dict(totals)


def _problems(files: list[FileProblem], refused: list[dict[str, str]]) -> dict[str, str]:
    return _merged([*refused, {file.path: file.problem for file in files if file.problem}])


def _merged(tables: Iterable[dict[str, str]]) -> dict[str, str]:
    return {printable(path): printable(text) for table in tables for path, text in table.items()}


def _archive(policy: Policy, sessions: list[Transcript], problems: dict[str, str]) -> ArchiveStatus:
    root = policy.places.archive
    sizes = [size for folder in list_folders(root, Listing()) if (size := look_at(folder).size)]
    damaged = sum(is_within(path, printable(root)) for path in problems)
    exceptions: Counter[str] = Counter()
    if policy.settings.archive is None:
        places = Counter(
            (t.agent, t.origin, t.cwd) for t in sessions if t.source is Source.TRANSCRIPT
        )
        for place, count in places.items():
            exceptions[policy.retention(*place).chosen_by] += count
        del exceptions[""], exceptions[policy.retention(CLAUDE.name).chosen_by]
    is_on = policy.archives(CLAUDE.name)
    return ArchiveStatus(
        is_on, archive_case(policy), dict(exceptions), len(sizes), sum(sizes), damaged
    )


def archive_case(policy: Policy) -> str:
    """What the archive does, and why."""
    if policy.settings.archive is not None:
        does = (
            "keeps every session, even one that you delete"
            if policy.settings.archive
            else "copies nothing"
        )
        return f"it {does}, because {policy.places.settings} says `archive = {str(policy.settings.archive).lower()}`"
    days, chosen_by = policy.retention(CLAUDE.name)
    if chosen_by:
        return f"it copies nothing of {CLAUDE.title}'s, because {chosen_by} has sessions deleted after {days:g} days"
    return "by default, it keeps what the agent's clean-up removes, and drops a session that you delete before then"


def _stages(engine: Engine, snapshot: Snapshot) -> list[StageStatus]:
    embedders, reranker = engine.stages.select(engine.policy.settings)
    stages = [(stage, "embedder") for stage in embedders] + (
        [(reranker, "reranker")] if reranker else []
    )
    for stage, _ in stages:
        stage.load()
    return [_probe(engine, snapshot, stage, kind) for stage, kind in stages]


def _weeks(times: list[int]) -> list[tuple[date, int]]:
    days = [date.fromtimestamp(moment / 1000) for moment in times]
    mondays = Counter(day - timedelta(days=day.weekday()) for day in days)
    shown = (
        [max(mondays) - timedelta(weeks=back) for back in reversed(range(_WEEKS))]
        if mondays
        else []
    )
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
    if kind != "embedder":
        return StageStatus(stage.label, kind, state == "ready", state, None, 0)
    model = vectors.model_of(stage.fingerprint)
    backlog, skipped = sum(snapshot.vectors.backlog(model)), snapshot.vectors.refused(model)
    return StageStatus(stage.label, kind, state == "ready", state, backlog, skipped)
