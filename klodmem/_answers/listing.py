"""Listing sessions, notes and projects, with no query."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from klodmem._answers.describe import listed_note, project_of
from klodmem._answers.outcomes import distinct
from klodmem._answers.results import Overview, ProjectOverview, Results
from klodmem._answers.sessions import overview_of
from klodmem._answers.view import View
from klodmem._model import ALWAYS, Note, Transcript
from klodmem._search.matches import note_precedence, note_record
from klodmem._search.projects import Project
from klodmem._search.request import Request
from klodmem._search.scope import HistoryScope, NoteScope

_SESSIONS_OF_A_PERIOD = 60  # unless a limit is given; a week's stand-up should take one call


def list_sessions(view: View, request: Request) -> Results:
    """All sessions of a period are counted. Without one, only as many are looked at as the page needs."""
    is_bounded = request.period != ALWAYS
    end = request.offset + (request.limit or (_SESSIONS_OF_A_PERIOD if is_bounded else 10))
    found = list(islice(listed_sessions(view, request), None if is_bounded else end + 1))
    return Results(
        sessions=_each_commit_once(
            [overview_of(view, main, request.period) for main in found[request.offset : end]]
        ),
        projects=_named_projects(view, request),
        more=len(found) > end,
        total=len(found) if is_bounded else 0,
    )


def listed_sessions(view: View, request: Request) -> Iterator[Transcript]:
    snapshot, scope = (
        view.snapshot,
        HistoryScope(view.snapshot, view.projects, request, view.asking),
    )
    seen = set() if request.session else set(snapshot.transcripts.successors)
    for transcript in snapshot.transcripts.by_time(
        request.period, oldest=request.order == "oldest"
    ):
        if transcript.family in seen or (
            scope.owners is not None and transcript.id not in scope.owners
        ):
            continue
        if not _has_past_in(view, transcript, request):
            continue
        seen.add(transcript.family)
        main = snapshot.transcripts.family_of(transcript)[0]
        # An old client's warm-up leaves subagents with no session. They are nobody's work.
        if not main.parent or main.rows > 3 or request.session:
            yield main


def _has_past_in(view: View, transcript: Transcript, request: Request) -> bool:
    """A session that has only just asked "where did I leave off?" is no answer to that."""
    snapshot, period = view.snapshot, request.period
    if transcript.id in view.asking.starts and not next(
        snapshot.before(view.asking.end_of(transcript.id)), None
    ):
        return False
    if period.first <= transcript.first and transcript.last <= period.last:
        return True
    return bool(snapshot.filters.written_in(snapshot.ids(transcript.id), period, request.branch))


def _each_commit_once(overviews: list[Overview]) -> tuple[Overview, ...]:
    """One that forks share goes to the session that ended first. One that was amended goes to the last to do so."""
    by_end = sorted(overviews, key=lambda overview: overview.session.transcript.last)
    kept = set(distinct(made.outcome for overview in by_end for made in overview.commits))
    return tuple(
        overview._replace(commits=tuple(made for made in overview.commits if made.outcome in kept))
        for overview in overviews
    )


def distinct_notes(notes: list[Note]) -> list[Note]:
    return list(
        {
            note_record(note): note for note in sorted(notes, key=note_precedence, reverse=True)
        }.values()
    )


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
        project = view.projects.of(activity.workspace)
        names[project] |= activity.sessions
        rows[project] += activity.rows
        last[project] = max(last[project], activity.last)
    for note in distinct_notes(view.snapshot.notes.all()):
        if owner := project_of(view, note):
            note_counts[owner] += 1
            last[owner] = max(last[owner], note.time)
    ordered = sorted(last, key=lambda project: (-last[project], project.slug, project.path))
    return [ProjectOverview(p, len(names[p]), rows[p], note_counts[p], last[p]) for p in ordered]
