"""Listing sessions, notes and projects, with no query."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from klodmem._answers.describe import listed_note, project_of
from klodmem._answers.note_pages import distinct_notes
from klodmem._answers.outcomes import distinct
from klodmem._answers.results import Overview, ProjectOverview, Results
from klodmem._answers.session_types import OpenWork
from klodmem._answers.sessions import open_work, overview_of
from klodmem._answers.view import View
from klodmem._model import ALWAYS, Note, Notice, Topic, Transcript
from klodmem._search.projects import Project
from klodmem._search.request import Request
from klodmem._search.scope import HistoryScope, NoteScope

SESSIONS_OF_A_PERIOD = 60  # unless a limit is given; a week's stand-up should take one call
_WARM_UP_PASSAGES = 3  # An old client's warm-up leaves a subagent this short, with no session.


class ProjectNotes(NamedTuple):
    """The notes of one project, or those of none."""

    project: Project | None
    notes: list[Note]


def list_sessions(view: View, request: Request) -> Results:
    """Return a page of sessions. Those of a period are all counted."""
    has_period = request.period != ALWAYS
    end = request.end
    if has_period and not request.limit:
        end = request.offset + SESSIONS_OF_A_PERIOD

    # One more than the page needs tells whether there are more.
    found, skipped = first_sessions(view, request, None if has_period else end + 1)
    notices = []
    if skipped:
        text = f"Sessions that a program ran are left out ({skipped:,} here). Add --all for those."
        notices.append(Notice(Topic.PARTIAL, text))
    page = found[request.offset : end]
    overviews = [overview_of(view, transcript, request.period) for transcript in page]
    return Results(
        sessions=_each_commit_once(overviews),
        projects=_projects_to_name(view, request),
        notices=tuple(notices),
        more=len(found) > end,
        total=len(found) if has_period else 0,
    )


def first_sessions(view: View, request: Request, count: int | None) -> tuple[list[Transcript], int]:
    """Return the first sessions of a list, and how many runs by programs were skipped among them.

    If there is nothing but such runs, they are not skipped.
    """
    found = []
    scripted = []
    for transcript in _sessions_in_order(view, request):
        if request.skips_scripted and transcript.is_scripted:
            scripted.append(transcript)
            continue
        found.append(transcript)
        if len(found) == count:
            break
    if not found:
        return scripted[:count], 0
    return found, len(scripted)


def _sessions_in_order(view: View, request: Request) -> Iterator[Transcript]:
    """Yield the fullest copy of each session that passes the filters, in the order of time."""
    transcripts = view.snapshot.transcripts
    owners = HistoryScope(view.snapshot, view.projects, request, view.asking).owners
    # A session that went on in another is listed as that one, unless it is asked for by its id.
    seen = set() if request.session else set(transcripts.successors)
    for transcript in transcripts.by_time(request.period, oldest=request.order == "oldest"):
        passes_filters = owners is None or transcript.id in owners
        if transcript.family in seen or not passes_filters:
            continue
        if _has_only_just_asked(view, transcript) or not _was_active(view, transcript, request):
            continue
        seen.add(transcript.family)
        main = transcripts.family_of(transcript)[0]
        is_warm_up = bool(main.parent) and main.rows <= _WARM_UP_PASSAGES
        if request.session or not is_warm_up:
            yield main


def _has_only_just_asked(view: View, transcript: Transcript) -> bool:
    """Tell whether a session holds nothing but the question, such as "where did I leave off?"."""
    if transcript.id not in view.asking.starts:
        return False
    earlier = view.snapshot.before(view.asking.end_of(transcript.id))
    return next(earlier, None) is None


def _was_active(view: View, transcript: Transcript, request: Request) -> bool:
    """Tell whether a session has a message in the period, and does not merely span it."""
    period = request.period
    if period.first <= transcript.first and transcript.last <= period.last:
        return True
    ids = view.snapshot.ids(transcript.id)
    return bool(view.snapshot.filters.written_in(ids, period, request.branch))


def _each_commit_once(overviews: list[Overview]) -> tuple[Overview, ...]:
    """Leave each commit with one session.

    One that forks share goes to the session that ended first. One that was amended goes to the
    last session that amended it.
    """
    by_end = sorted(overviews, key=lambda overview: overview.session.transcript.last)
    kept = set(distinct(made.outcome for overview in by_end for made in overview.commits))
    result = []
    for overview in overviews:
        commits = tuple(made for made in overview.commits if made.outcome in kept)
        result.append(overview._replace(commits=commits))
    return tuple(result)


def _notes_in_order(view: View, request: Request) -> list[Note]:
    """Return the notes that pass the filters, in the order of time."""
    scope = NoteScope(view.snapshot, view.projects, request)
    notes = distinct_notes([note for note in view.snapshot.notes.all() if scope.admits(note)])
    direction = 1 if request.order == "oldest" else -1
    return sorted(notes, key=lambda note: (direction * note.time, note.path))


def list_notes(view: View, request: Request) -> Results:
    """Return a page of notes."""
    notes = _notes_in_order(view, request)
    with_notes = [overview for overview in _projects_to_name(view, request) if overview.notes]
    return Results(
        hits=tuple(listed_note(view, note) for note in notes[request.offset : request.end]),
        projects=tuple(with_notes),
        more=len(notes) > request.end,
        total=len(notes),
    )


def notes_by_project(view: View, request: Request) -> list[ProjectNotes]:
    """Return all notes that pass the filters. The project with the newest note comes first."""
    groups = defaultdict(list)
    for note in _notes_in_order(view, request):
        groups[project_of(view, note)].append(note)
    return [ProjectNotes(project, notes) for project, notes in groups.items()]


def _projects_to_name(view: View, request: Request) -> tuple[ProjectOverview, ...]:
    """Return the projects that the first page of an unfiltered list names, to choose from."""
    if request.filters or request.offset:
        return ()
    return tuple(projects(view))


def projects(view: View) -> list[ProjectOverview]:
    """Return all projects, the most recently active first."""
    sessions: dict[Project, set[str]] = defaultdict(set)
    passages: Counter[Project] = Counter()
    notes: Counter[Project] = Counter()
    last: dict[Project, int] = defaultdict(int)
    for activity in view.snapshot.transcripts.activity():
        project = view.projects.of(activity.workspace)
        sessions[project] |= activity.sessions
        passages[project] += activity.rows
        last[project] = max(last[project], activity.last)
    for note in distinct_notes(view.snapshot.notes.all()):
        owner = project_of(view, note)
        if owner:
            notes[owner] += 1
            last[owner] = max(last[owner], note.time)

    overviews = [
        ProjectOverview(
            project=project,
            sessions=len(sessions[project]),
            rows=passages[project],
            notes=notes[project],
            last=last[project],
        )
        for project in last
    ]
    return sorted(overviews, key=lambda each: (-each.last, each.project.slug, each.project.path))


def latest_work(view: View) -> dict[Project, OpenWork]:
    """Return what each project's latest session left open. A run by a program is no one's work."""
    work = {}
    for transcript in _sessions_in_order(view, Request()):
        project = view.projects.of(transcript.workspace)
        if project not in work and not transcript.is_scripted:
            work[project] = open_work(view, transcript)
    return work
