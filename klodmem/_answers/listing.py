"""Listing sessions, notes and projects, with no query."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from klodmem._answers.describe import listed_note, project_of
from klodmem._answers.results import ProjectOverview, Results
from klodmem._answers.sessions import View
from klodmem._model import ALWAYS, Note, Transcript
from klodmem._search.projects import Project
from klodmem._search.request import Request
from klodmem._search.scope import HistoryScope, NoteScope

_SESSIONS_OF_A_PERIOD = 60  # unless a limit is given; a week's stand-up should take one call


def list_sessions(view: View, request: Request) -> Results:
    limit = request.limit or (10 if request.period == ALWAYS else _SESSIONS_OF_A_PERIOD)
    found = list(islice(_sessions(view, request), request.offset, request.offset + limit + 1))
    overviews = tuple(view.overview(transcript, request.period) for transcript in found[:limit])
    return Results(sessions=overviews, projects=_named_projects(view, request), more=len(found) > limit)


def _sessions(view: View, request: Request) -> Iterator[Transcript]:
    snapshot, scope = view.snapshot, HistoryScope(view.snapshot, view.projects, request, view.asking)
    seen = set()
    for transcript in snapshot.transcripts.by_time(request.period, oldest=request.order == "oldest"):
        if transcript.family in seen or (scope.owners is not None and transcript.id not in scope.owners):
            continue
        if request.period != ALWAYS and not snapshot.filters.written_in(
            snapshot.ids(transcript.id), request.period, request.branch
        ):
            continue
        seen.add(transcript.family)
        main = snapshot.transcripts.family_of(transcript)[0]
        # An old client's warm-up leaves subagents with no session. They are nobody's work.
        if not main.parent or main.rows > 3 or request.session:
            yield main


def distinct_notes(notes: list[Note]) -> list[Note]:
    """One of each set of copies: the user's own before an extra root's, and then the latest."""
    worst_first = sorted(notes, key=lambda note: (bool(note.origin), -note.time, note.path), reverse=True)
    return list({(note.key, note.slug, note.file_name): note for note in worst_first}.values())


def list_notes(view: View, request: Request) -> Results:
    scope = NoteScope(view.snapshot, view.projects, request)
    notes = distinct_notes([note for note in view.snapshot.notes.all() if scope.admits(note)])
    notes.sort(key=lambda note: (note.time if request.order == "oldest" else -note.time, note.path))
    return Results(
        hits=tuple(listed_note(view, note) for note in notes[request.offset : request.end]),
        projects=tuple(project for project in _named_projects(view, request) if project.notes),
        more=len(notes) > request.end,
    )


def _named_projects(view: View, request: Request) -> tuple[ProjectOverview, ...]:
    return () if request.filters or request.offset else tuple(projects(view))


def projects(view: View) -> list[ProjectOverview]:
    """The most recently active first."""
    names: dict[Project, set[str]] = defaultdict(set)
    rows: Counter[Project] = Counter()
    note_counts: Counter[Project] = Counter()
    last: dict[Project, int] = defaultdict(int)
    for activity in view.snapshot.transcripts.activity():
        project = view.projects.of(activity.launch)
        names[project] |= activity.sessions
        rows[project] += activity.rows
        last[project] = max(last[project], activity.last)
    for note in distinct_notes(view.snapshot.notes.all()):
        if owner := project_of(view, note):
            note_counts[owner] += 1
            last[owner] = max(last[owner], note.time)
    ordered = sorted(last, key=lambda project: (-last[project], project.slug, project.path))
    return [ProjectOverview(p, len(names[p]), rows[p], note_counts[p], last[p]) for p in ordered]
