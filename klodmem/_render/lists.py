"""Hits, sessions and projects as text."""

from collections.abc import Iterator

from klodmem._notices import texts
from klodmem._render.style import Style, counted, day, label, period, provenance, short_path
from klodmem._search.read.snippets import Snippet
from klodmem._search.results import HistoryHit, Hit, MemoryHit, Overview, ProjectOverview, Results
from klodmem._sources.projects import base_name
from klodmem._text.clean import one_line

_NOTE_BUDGET = 470
_MOST_PROJECTS = 40


def render_results(results: Results, style: Style) -> str:
    notices = [style.notice(notice) for notice in texts(results.notices)]
    footer = [style.paragraph(_projects_line(results.projects))] if results.projects else []
    room = style.budget - sum(map(len, notices + footer))
    blocks = []
    for block in (
        _hit_blocks(results.hits, style) if results.hits else (_session_block(o, style) for o in results.sessions)
    ):
        if (room := room - len(block) - 1) < 0:
            break
        blocks.append(block)
    if results.more or len(blocks) < results.count:
        footer.insert(0, f"More: {style.offset(results.offset + len(blocks))}")
    return "\n".join([_summary(results, len(blocks), style), *notices, *blocks, *footer])


def _summary(results: Results, shown: int, style: Style) -> str:
    topic = f" for: {results.query}" if results.query else ""
    if not shown:
        return f"Nothing found{topic}"
    noun = (
        "session" if results.sessions else "hit" if results.query or isinstance(results.hits[0], HistoryHit) else "note"
    )
    strength = f" ({results.strength})" if results.strength else ""
    first = results.sessions[0].session.handle if results.sessions else results.hits[0].ref
    return f"{counted(shown, noun)}{topic}{strength}. {style.invitation(first)}"


def _remark(hit: Hit, best: float) -> str:
    remarks = [f"×{hit.similar + 1} alike"] * bool(hit.similar) + ["by meaning"] * hit.by_meaning
    # The summary speaks of the best hit, and must not vouch for one that is far behind it.
    remarks += ["weak"] * (hit.fit < min(best, 1) * 0.4 and not hit.by_meaning)
    return f"[{', '.join(remarks)}]" if remarks else ""


def _hit_blocks(hits: tuple[Hit, ...], style: Style) -> Iterator[str]:
    """Rank order is kept, so a session's heading returns, briefly, whenever its hits do."""
    previous: object = None
    introduced = set()
    best = max(hit.fit for hit in hits)
    for hit in hits:
        if isinstance(hit, MemoryHit):
            previous = None
            yield _note_block(hit, style, best)
            continue
        session, lines = hit.session, []
        if previous != (previous := (session.transcript.id, day(hit.time))):
            parts = [one_line(session.project.name, 40), day(hit.time), one_line(session.title, 50)]
            if session.transcript.branch and session.transcript.id not in introduced:
                parts.append(f"branch {one_line(session.transcript.branch, 24)}")
            introduced.add(session.transcript.id)
            lines.append(style.heading(" · ".join(filter(None, parts + provenance(session)))))
        lines.append(style.hit(hit.ref, label(hit.form), hit.snippet, _remark(hit, best)))
        for other in hit.follow_up:
            word = "asked at" if other.form.role == "user" and hit.form.kind == "call" else "then"
            lines.append(style.detail(f"{word} {other.ref} {one_line(other.text, 150 // len(hit.follow_up))}"))
        yield "\n".join(lines)


def _note_block(hit: MemoryHit, style: Style, best: float) -> str:
    note = hit.note
    line = style.hit(hit.ref, "", hit.snippet, _remark(hit, best))
    parts = [
        one_line(hit.project.name, 40) if hit.project else "",
        note.type,
        day(note.time),
        one_line(note.name, 60),
    ]
    parts += [one_line(hit.heading, 120), note.origin and f"from {short_path(note.origin, 80)}"]
    heading = " · ".join(filter(None, parts))
    if note.description and hit.snippet.text.strip("…")[:60] not in note.description:
        heading += " · " + one_line(
            note.description, max(_NOTE_BUDGET - len(heading + hit.ref + hit.snippet.text) - 30, 70)
        )
    return f"{style.heading(heading)}\n{line}"


def size_of(overview: Overview) -> str:
    errors = f", {counted(overview.errors, 'error')}" if overview.errors else ""
    return f"{counted(overview.prompts, 'prompt')}, {counted(overview.messages, 'message')}{errors}"


def files_line(changed: tuple[str, ...], names: list[str]) -> str:
    more = f" and {len(changed) - len(names)} more" if len(changed) > len(names) else ""
    return ", ".join(one_line(name, 100) for name in names) + more


def _session_block(overview: Overview, style: Style) -> str:
    session, transcript = overview.session, overview.session.transcript
    parts = [
        one_line(session.title, 70),
        one_line(session.project.name, 40),
        period(transcript.first, transcript.last),
    ]
    parts += [
        transcript.branch and f"branch {one_line(transcript.branch, 30)}",
        size_of(overview),
        *provenance(session),
    ]
    lines = [style.hit(session.handle, "", Snippet(" · ".join(filter(None, parts))))]
    if best := overview.best:
        lines.append(style.detail(f"match {best.ref} {label(best.form)} {one_line(best.snippet.text, 160)}"))
    if overview.changed:
        names = [base_name(path) for path in overview.changed[: 6 if best else 3]]
        lines.append(style.detail(f"changed {files_line(overview.changed, names)}"))
    if overview.ending and best:
        lines.append(style.detail(f"ended {overview.ending.ref} {one_line(overview.ending.text, 200)}"))
    return "\n".join(lines)


def _projects_line(projects: tuple[ProjectOverview, ...]) -> str:
    """Folders that share a name are one entry, since the name selects them all."""
    totals: dict[str, tuple[int, int]] = {}
    for overview in projects:
        sessions, notes = totals.get(overview.project.name, (0, 0))
        totals[overview.project.name] = sessions + overview.sessions, notes + overview.notes
    entries = []
    for name, (sessions, notes) in list(totals.items())[:_MOST_PROJECTS]:
        amounts = [counted(number, noun) for number, noun in ((sessions, "session"), (notes, "note")) if number]
        entries.append(one_line(name, 80) + f" ({', '.join(amounts)})" * bool(amounts))
    more = f", and {len(totals) - len(entries)} older ones" if len(totals) > len(entries) else ""
    return f"Projects: {', '.join(entries)}{more}"
