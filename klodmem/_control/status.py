"""The state of the index, the archive and the stages."""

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
from klodmem._control.archive import MachineStatus, archive_of, machine_statuses
from klodmem._disk.files import is_within, printable
from klodmem._index import vectors
from klodmem._index.snapshot import Snapshot
from klodmem._keep.policy import Policy
from klodmem._model import Source, Transcript
from klodmem.stages._runner import Stage, StageError, result

_WEEKS = 12


@dataclass(frozen=True)
class StageStatus:
    """Whether an optional stage works."""

    label: str
    kind: str  # "embedder" or "reranker"
    ready: bool
    state: str
    backlog: int | None  # passages still to embed; None for a reranker
    skipped: int  # passages that the embedder fails on


@dataclass(frozen=True)
class Skipped:
    """How often one kind of thing was skipped in one file."""

    path: str
    reason: str
    count: int
    lines: Sequence[int]  # the first few


@dataclass(frozen=True)
class ArchiveStatus:
    """What the archive does, and what it holds."""

    on: bool
    why: str  # which case of the setting applies
    exceptions: dict[str, int]  # for an agent's settings file, the sessions that it keeps out
    folder: str
    away: bool  # whether that folder is not mounted
    transcripts: int
    size: int
    damaged: int
    hidden: int  # sessions that vanished early, wholly or in part
    deleted_notes: int  # whose copies are hidden
    machines: list[MachineStatus]


@dataclass(frozen=True)
class Status:
    """All that `klodmem status` shows. The fields are the keys of its JSON."""

    index: str
    size: int
    sessions: int
    agents: dict[str, int]  # the sessions of each agent that is read
    subagents: int
    archived: int
    passages: int
    notes: int
    backlog: int  # files that have changed and are not read yet
    projects: list[ProjectOverview]
    weeks: list[tuple[date, int]]  # each week's Monday, and the sessions last active in it
    skipped: dict[str, int]  # how often something was skipped, by reason
    skipped_at: list[Skipped]
    problems: dict[str, str]  # for a path, why it or a part of it is not indexed
    away: dict[str, str]
    chosen: dict[str, str]  # for a folder, the agent's settings file that names it
    archive: ArchiveStatus
    stages: list[StageStatus]


def gather(engine: Engine, view: View) -> Status:
    """Look at the index and at all files."""
    snapshot = view.snapshot
    scanner, plans = engine.index.indexer.survey()
    listings = [scanner.roots, scanner.projects, scanner.archived]
    transcripts = snapshot.transcripts.all()
    sessions = _one_copy_of_each_session(snapshot, transcripts)

    files = snapshot.problems()
    unread = {file.path: file.problem for file in files if file.problem}
    problems = _merged([*(each.refused for each in listings), unread])
    changed = {printable(file.path) for plan in plans for file in plan.changed}
    skipped_at = [
        Skipped(printable(file.path), reason, skip.times, skip.lines)
        for file in files
        for reason, skip in file.skipped.items()
    ]
    skipped: Counter[str] = Counter()
    for place in skipped_at:
        skipped[place.reason] += place.count

    by_agent = Counter(session.agent for session in sessions)
    return Status(
        index=engine.places.database,
        size=engine.index.database.size(),
        sessions=len(sessions),
        agents={agent.name: by_agent[agent.name] for agent in engine.policy.agents},
        subagents=len({each.name for each in transcripts if each.subagent}),
        archived=sum(session.source is Source.ARCHIVE for session in sessions),
        passages=sum(each.rows for each in transcripts),
        notes=snapshot.words.note_count(),
        backlog=len(changed - problems.keys()),
        projects=listing.projects(view),
        weeks=_weeks([session.last for session in sessions if session.last]),
        skipped=dict(skipped),
        skipped_at=skipped_at,
        problems=problems,
        away=_merged(each.away for each in listings),
        chosen=_merged(each.chosen for each in listings),
        archive=_archive_status(snapshot, engine.policy, sessions, problems),
        stages=_stage_statuses(engine, snapshot),
    )


def _one_copy_of_each_session(
    snapshot: Snapshot, transcripts: list[Transcript]
) -> list[Transcript]:
    """Leave out subagents, sessions that went on in another, and all copies but the best."""
    best: dict[str, Transcript] = {}
    for transcript in sorted(transcripts, key=lambda each: each.precedence):
        if not transcript.subagent and transcript.name not in snapshot.transcripts.successors:
            best.setdefault(transcript.name, transcript)
    return list(best.values())


def _merged(tables: Iterable[dict[str, str]]) -> dict[str, str]:
    return {printable(path): printable(text) for table in tables for path, text in table.items()}


def _weeks(times: list[int]) -> list[tuple[date, int]]:
    """Count times by week, for the last twelve weeks in which there was any."""
    days = [date.fromtimestamp(moment / 1000) for moment in times]
    by_monday = Counter(day - timedelta(days=day.weekday()) for day in days)
    if not by_monday:
        return []
    mondays = [max(by_monday) - timedelta(weeks=back) for back in reversed(range(_WEEKS))]
    return [(monday, by_monday[monday]) for monday in mondays if monday >= min(by_monday)]


def _archive_status(
    snapshot: Snapshot, policy: Policy, sessions: list[Transcript], problems: dict[str, str]
) -> ArchiveStatus:
    """Sum up the archive."""
    archive = archive_of(policy)
    machines = machine_statuses(policy)
    return ArchiveStatus(
        on=policy.archives(CLAUDE.name),
        why=what_the_archive_does(policy),
        exceptions=_sessions_kept_out(policy, sessions),
        folder=printable(archive.folder),
        away=archive.is_away,
        transcripts=sum(machine.transcripts for machine in machines),
        size=sum(machine.size for machine in machines),
        damaged=sum(is_within(path, printable(archive.folder)) for path in problems),
        hidden=snapshot.transcripts.hidden_count(),
        deleted_notes=snapshot.notes.hidden_count(),
        machines=machines,
    )


def _sessions_kept_out(policy: Policy, sessions: list[Transcript]) -> dict[str, int]:
    """Count the sessions that a project's or an extra root's settings keep from being copied."""
    if policy.settings.archive is not None:
        return {}
    live = [session for session in sessions if session.source is Source.TRANSCRIPT]
    places = Counter((session.agent, session.origin, session.cwd) for session in live)
    users_own = policy.retention(CLAUDE.name).chosen_by
    kept_out: Counter[str] = Counter()
    for place, count in places.items():
        file = policy.retention(*place).chosen_by
        if file and file != users_own:
            kept_out[file] += count
    return dict(kept_out)


def what_the_archive_does(policy: Policy) -> str:
    """Say which case of the setting `archive` applies, and why."""
    settings_file = policy.places.settings
    if policy.settings.archive is True:
        does = "it keeps every session searchable, even one that you delete"
        return f"{does}, because {settings_file} says `archive = true`"
    if policy.settings.archive is False:
        return f"it copies nothing, because {settings_file} says `archive = false`"
    days, chosen_by = policy.retention(CLAUDE.name)
    if chosen_by:
        reason = f"{chosen_by} has sessions deleted after {days:g} days"
        return f"it copies nothing of {CLAUDE.title}'s, because {reason}"
    return "by default, it keeps every session, and hides one that vanishes before its clean-up"


def _stage_statuses(engine: Engine, snapshot: Snapshot) -> list[StageStatus]:
    """Try out each stage, and count what the embedders have left to do."""
    embedders, reranker = engine.stages.select(engine.policy.settings)
    stages = [(stage, "embedder") for stage in embedders]
    if reranker:
        stages.append((reranker, "reranker"))
    for stage, _ in stages:
        stage.load()  # They load side by side.

    statuses = []
    for stage, kind in stages:
        state = _try_out(engine, stage, kind)
        backlog, skipped = None, 0
        if kind == "embedder":
            model = vectors.model_of(stage.fingerprint)
            backlog = sum(snapshot.vectors.backlog(model))
            skipped = snapshot.vectors.refused(model)
        statuses.append(StageStatus(stage.label, kind, state == "ready", state, backlog, skipped))
    return statuses


def _try_out(engine: Engine, stage: Stage, kind: str) -> str:
    """Give a stage something to do, since loading proves little of one that talks to a server."""
    try:
        stage.await_loaded(time.monotonic() + engine.stage_waits.loading)
        deadline = time.monotonic() + engine.stage_waits.answering
        if kind == "embedder":
            result(stage.embed(["klodmem"], "query"), deadline)
        else:
            result(stage.score("klodmem", ["klodmem"]), deadline)
    except StageError as error:
        return f"failed: {error}"
    return "ready"
