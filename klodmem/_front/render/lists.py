"""Hits, sessions and projects as text."""

from collections.abc import Iterator

from klodmem._answers.results import HistoryHit, Hit, MemoryHit, ProjectOverview, Results
from klodmem._front.render.sessions import session_blocks
from klodmem._front.render.style import Style, agent_mark, counted, day, heading_of, label, provenance, short_path
from klodmem._model import Note, texts
from klodmem._search.projects import Project
from klodmem._text.clean import one_line

_BRIEF_HITS = 5
_MOST_PROJECTS = 40


def render_results(results: Results, style: Style) -> str:
    notices = [style.notice(notice) for notice in texts(results.notices)]
    footer = [style.paragraph(_projects_line(results.projects))] if results.projects else []
    room = _budget(results, style) - sum(map(len, notices + footer))
    blocks: list[str] = []
    for block in _hit_blocks(results.hits, style) if results.hits else session_blocks(results.sessions, style):
        room -= len(block) + 1
        if (blocks and room < 0) or (results.is_brief and len(blocks) == _BRIEF_HITS):
            break
        blocks.append(block)
    if any(isinstance(hit, HistoryHit) and hit.alike for hit in results.hits[: len(blocks)]):
        footer.insert(0, f"Unfold alike hits: {style.argument('group', 'none')}")
    if results.more or len(blocks) < results.size:
        footer.insert(0, f"More: {style.argument('offset', results.offset + len(blocks))}")
    return "\n".join([_summary(results, len(blocks), style), *notices, *blocks, *footer])


def _budget(results: Results, style: Style) -> int:
    if results.is_brief:
        return style.brief_budget
    return style.medium_budget if results.is_medium else style.budget


def _summary(results: Results, shown: int, style: Style) -> str:
    topic = f" for: {results.query}" if results.query else ""
    if not shown:
        return f"Nothing found{topic}"
    noun = (
        "session" if results.sessions else "hit" if results.query or isinstance(results.hits[0], HistoryHit) else "note"
    )
    strength = f" ({results.strength})" if results.strength else ""
    return f"{counted(shown, noun)}{topic}{strength}. {style.invitation()}"


def _remark(hit: Hit, best: float) -> str:
    remarks = [f"×{len(hit.alike) + 1} alike"] if hit.alike else []
    if isinstance(hit, HistoryHit):
        states = {"rewound": hit.is_rewound, "failed": hit.has_failed, "no later run worked": hit.was_fixed is False}
        remarks += [name for name, holds in states.items() if holds]
        remarks += [one_line(hit.made, 100)] if hit.made else []
    if hit.by_meaning:
        remarks.append("by meaning")
    elif hit.fit < min(best, 1) * 0.4:  # the summary speaks of the best hit, and must not vouch for this one
        remarks.append("weak")
    return f"[{', '.join(remarks)}]" if remarks else ""


def _hit_blocks(hits: tuple[Hit, ...], style: Style) -> Iterator[str]:
    """Rank order is kept, so a session's heading returns, briefly, whenever its hits do."""
    previous: object = None
    introduced = set()
    best, shown = max(hit.fit for hit in hits), {hit.ref for hit in hits}
    for hit in hits:
        if isinstance(hit, MemoryHit):
            previous = None
            yield _note_block(hit, style, best)
            continue
        session, lines = hit.session, []
        if previous != (session.transcript.id, day(hit.time)):
            previous = session.transcript.id, day(hit.time)
            parts = [one_line(session.project.name, 40), day(hit.time), one_line(session.title, 50)]
            if hit.branch and (session.transcript.id, hit.branch) not in introduced:
                parts.append(f"branch {one_line(hit.branch, 24)}")
            introduced.add((session.transcript.id, hit.branch))
            lines.append(style.heading(" · ".join(filter(None, parts + provenance(session)))))
        lines.append(style.hit(hit.ref, label(hit.form), hit.snippet, _remark(hit, best)))
        yield "\n".join(lines + _related_lines(hit, style, shown))


def _related_lines(hit: HistoryHit, style: Style, shown: set[str]) -> list[str]:
    related = [other for other in hit.related if other.relation != "reply" or other.ref not in shown]
    width = 150 if len(related) == 1 else 100 if hit.was_fixed else 75
    return [style.detail(f"{other.relation} {other.ref} {one_line(other.text, width)}") for other in related]


def note_heading(note: Note, project: Project | None, style: Style) -> str:
    where = style.cut(project.name, 40) if project else ""
    origin = note.origin and f"from {short_path(note.origin, 80)}"
    return heading_of(style.cut(note.name, 60), where, note.type, day(note.time), agent_mark(note.agent), origin)


def _note_block(hit: MemoryHit, style: Style, best: float) -> str:
    note = hit.note
    is_repeated = hit.snippet.text.strip("… ")[:60] in note.description
    description = "" if is_repeated else style.cut(note.description, 100)
    heading = heading_of(note_heading(note, hit.project, style), style.cut(hit.heading, 80), description)
    return style.heading(heading) + "\n" + style.hit(style.note_ref(hit.ref), "", hit.snippet, _remark(hit, best))


def _projects_line(projects: tuple[ProjectOverview, ...]) -> str:
    """Folders that share a name are one entry, since the name selects them all."""
    totals: dict[str, tuple[int, int]] = {}
    for overview in projects:
        sessions, notes = totals.get(overview.project.name, (0, 0))
        totals[overview.project.name] = sessions + overview.sessions, notes + overview.notes
    entries = []
    for name, (sessions, notes) in list(totals.items())[:_MOST_PROJECTS]:
        amounts = [counted(number, noun) for number, noun in ((sessions, "session"), (notes, "note")) if number]
        entries.append(one_line(name, 80) + (f" ({', '.join(amounts)})" if amounts else ""))
    more = f", and {len(totals) - len(entries)} older ones" if len(totals) > len(entries) else ""
    return f"Projects: {', '.join(entries)}{more}"
