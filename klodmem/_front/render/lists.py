"""Hits, sessions and projects as text."""

from klodmem._answers.results import HistoryHit, ProjectOverview, Results
from klodmem._front.render.hits import hit_blocks
from klodmem._front.render.sessions import session_blocks
from klodmem._front.render.style import Style, counted, fitting
from klodmem._model import texts
from klodmem._text.clean import one_line

_MOST_PROJECTS = 40
_FRAME = 400  # characters for the first line and the hints


def render_results(results: Results, style: Style) -> str:
    notices = [style.notice(notice) for notice in texts(results.notices)]
    projects = [style.paragraph(_projects_line(results.projects))] if results.projects else []
    room = style.budget - _FRAME - sum(map(len, notices + projects))
    if results.hits:
        blocks, covered = hit_blocks(results, style, room)
    else:
        blocks = fitting(session_blocks(results.sessions, style), room)
        covered = len(blocks)
    hints = []
    if results.more or covered < results.size:
        hints.append(f"More: {style.argument('offset', results.offset + covered)}")
    if any(isinstance(hit, HistoryHit) and hit.alike for hit in results.hits[:covered]):
        hints.append(f"Unfold alike hits: {style.argument('group', 'none')}")
    gap = style.gap() if hints else []
    return "\n".join(
        [_summary(results, len(blocks), style), *notices, *blocks, *gap, *hints, *projects]
    )


def _summary(results: Results, shown: int, style: Style) -> str:
    topic = f" for: {results.query}" if results.query else ""
    if not shown:
        return f"Nothing found{topic}"
    if results.sessions:
        noun = "session"
    else:
        noun = "hit" if results.query or isinstance(results.hits[0], HistoryHit) else "note"
    amount = (
        f"{shown} of {counted(results.total, noun)}"
        if results.total > shown
        else counted(shown, noun)
    )
    strength = f" ({results.strength})" if results.strength else ""
    return f"{amount}{topic}{strength}. {style.invitation()}"


def _projects_line(projects: tuple[ProjectOverview, ...]) -> str:
    """Folders that share a name are one entry, since the name selects them all."""
    totals: dict[str, tuple[int, int]] = {}
    for overview in projects:
        sessions, notes = totals.get(overview.project.name, (0, 0))
        totals[overview.project.name] = sessions + overview.sessions, notes + overview.notes
    entries = []
    for name, (sessions, notes) in list(totals.items())[:_MOST_PROJECTS]:
        amounts = [
            counted(number, noun)
            for number, noun in ((sessions, "session"), (notes, "note"))
            if number
        ]
        entries.append(one_line(name, 80) + (f" ({', '.join(amounts)})" if amounts else ""))
    more = f", and {len(totals) - len(entries)} older ones" if len(totals) > len(entries) else ""
    return f"Projects: {', '.join(entries)}{more}"
