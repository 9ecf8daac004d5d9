"""Listing sessions, notes and projects, with no query."""

from collections import Counter, defaultdict

from klodmem._index.snapshot import Transcript
from klodmem._search.projects import Project
from klodmem._search.rank.memory import passes
from klodmem._search.read.describe import Describer
from klodmem._search.request import Request
from klodmem._search.results import MemoryHit, Overview, ProjectOverview
from klodmem._search.scope import Scope


def sessions(describer: Describer, scope: Scope, request: Request) -> list[Overview]:
    """One more than the limit, if there are more."""
    snapshot = describer.snapshot
    groups: dict[str, list[Transcript]] = defaultdict(list)
    for transcript in snapshot.transcripts():
        groups[transcript.session].append(transcript)
    listed = []
    for members in groups.values():
        if wanted := [t for t in members if scope.owners is None or t.id in scope.owners]:
            main = min(members, key=lambda t: (t.is_subagent, -t.lines, t.precedence))
            listed.append((main, wanted))
    # An old client's warm-up leaves subagents with no session. They are nobody's work.
    listed = [(main, wanted) for main, wanted in listed if not main.is_subagent or main.rows > 3 or request.session]
    oldest = request.order == "oldest"
    listed.sort(key=lambda pair: (pair[0].first if oldest else -max(t.last for t in pair[1]), pair[0].name))
    found = []
    for main, wanted in listed:
        if not request.is_timed or any(scope.in_period(transcript.id) for transcript in wanted):
            found.append(main)
            if len(found) > request.offset + request.limit:
                break
    return [describer.overview(transcript) for transcript in found[request.offset :]]


def notes(describer: Describer, request: Request, slugs: set[str]) -> list[MemoryHit]:
    """One more than the limit, if there are more."""
    wanted = [note for note in describer.snapshot.notes.all() if passes(note, request, slugs)]
    wanted.sort(key=lambda note: (bool(note.origin), note.path), reverse=True)
    distinct = {(note.key, note.name, note.slug): note for note in wanted}.values()
    ordered = sorted(distinct, key=lambda note: (note.time if request.order == "oldest" else -note.time, note.path))
    return [describer.listed_note(note) for note in ordered[request.offset : request.offset + request.limit + 1]]


def projects(describer: Describer) -> list[ProjectOverview]:
    """The most recently active first."""
    names: dict[Project, set[str]] = defaultdict(set)
    rows: Counter[Project] = Counter()
    note_counts: Counter[Project] = Counter()
    last: dict[Project, int] = defaultdict(int)
    for transcript in describer.snapshot.transcripts():
        project = describer.projects.of(transcript.slug, transcript.cwd)
        if not transcript.is_subagent:
            names[project].add(transcript.session)
        rows[project] += transcript.rows
        last[project] = max(last[project], transcript.last)
    for note in describer.snapshot.notes.all():
        if owner := describer.project_of(note):
            note_counts[owner] += 1
            last[owner] = max(last[owner], note.time)
    ordered = sorted(last, key=lambda project: (-last[project], project.slug))
    return [ProjectOverview(p, len(names[p]), rows[p], note_counts[p], last[p]) for p in ordered]
