"""A list of hits or sessions as text, with the lines above and below it."""

from collections import Counter
from collections.abc import Sequence

from klodmem._answers.results import HistoryHit, ProjectOverview, Results
from klodmem._front.render.hits import hit_blocks
from klodmem._front.render.style import Style, counted, fitting
from klodmem._model import texts
from klodmem._text.clean import one_line

_MOST_PROJECTS = 40
_FRAME = 400  # characters for the first line and the hints


def render_results(results: Results, style: Style) -> str:
    """Return as many of the results as fit the style's budget, and say how to get the rest."""
    notices = [style.notice(notice) for notice in texts(results.notices)]
    projects = []
    if results.projects:
        projects.append(style.paragraph(_projects_line(results.projects)))
    room = style.budget - _FRAME - sum(map(len, notices + projects))
    blocks, covered = _blocks(results, style, room)
    summary = style.line(_summary(results, len(blocks), style))
    return "\n".join([summary, *notices, *blocks, *_hints(results, covered, style), *projects])


def _blocks(results: Results, style: Style, room: int) -> tuple[list[str], int]:
    """Return the blocks of text that fit, and how far into the results they reach."""
    if results.hits:
        return hit_blocks(results, style, room)
    if not results.sessions:
        return [], 0
    from klodmem._front.render.sessions import session_blocks  # A plain search has no need of it.

    blocks = fitting(session_blocks(results.sessions, style), room)
    return blocks, len(blocks)


def _summary(results: Results, shown: int, style: Style) -> str:
    """Return the first line: how many results there are, and how well they match."""
    topic = f" for: {results.query}" if results.query else ""
    if not shown:
        return f"Nothing found{topic}"
    amount = counted(max(shown, results.total), _noun(results))
    if results.total > shown:
        amount = f"{shown} of {amount}"
    strength = f" ({results.strength})" if results.strength else ""
    return f"{amount}{topic}{strength}. {style.invitation()}".rstrip()


def _noun(results: Results) -> str:
    """Return what one of the results is called."""
    if results.sessions:
        return "session"
    if results.query or isinstance(results.hits[0], HistoryHit):
        return "hit"
    return "note"


def _hints(results: Results, covered: int, style: Style) -> list[str]:
    """Return the lines that say how to get what is not shown."""
    hints = []
    if results.more or covered < results.size:
        hints.append(f"More: {style.argument('offset', results.offset + covered)}")
    if any(isinstance(hit, HistoryHit) and hit.alike for hit in results.hits[:covered]):
        hints.append(f"Unfold alike hits: {style.argument('group', 'none')}")
    return [*style.gap(), *hints] if covered else hints


def _projects_line(projects: Sequence[ProjectOverview]) -> str:
    """Name the projects. Those that share a name are one entry, since the name selects them all."""
    sessions: Counter[str] = Counter()
    notes: Counter[str] = Counter()
    for overview in projects:
        sessions[overview.project.name] += overview.sessions
        notes[overview.project.name] += overview.notes

    names = list(sessions)
    entries = [_project_entry(name, sessions[name], notes[name]) for name in names[:_MOST_PROJECTS]]
    if len(names) > _MOST_PROJECTS:
        entries.append(f"and {len(names) - _MOST_PROJECTS} older ones")
    return f"Projects: {', '.join(entries)}"


def _project_entry(name: str, sessions: int, notes: int) -> str:
    """Return a project's name with its counts, such as `shop (3 sessions, 1 note)`."""
    amounts = []
    if sessions:
        amounts.append(counted(sessions, "session"))
    if notes:
        amounts.append(counted(notes, "note"))
    name = one_line(name, 80)
    return f"{name} ({', '.join(amounts)})" if amounts else name
