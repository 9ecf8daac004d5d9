"""What a ref leads to, as text."""

from klodmem._answers.results import NotePage, Page, Results
from klodmem._front.render.lists import render_results
from klodmem._front.render.sessions import overview_lines
from klodmem._front.render.style import Style, day, label, minute, period, provenance, resume_command, short_path
from klodmem._model import TOOL_TRAFFIC, texts
from klodmem._search.snippets import Snippet
from klodmem._text.clean import one_line


def render_page(page: Page | NotePage | Results, style: Style) -> str:
    if isinstance(page, Results):
        return render_results(page, style)
    lines = _note(page, style) if isinstance(page, NotePage) else _session(page, style)
    steps = [("Before", page.before), ("After", page.after)]
    if isinstance(page, Page):
        steps[:0] = [("Outline", "" if page.overview else page.session.handle), ("Rest of this text", page.rest)]
    lines[1:1] = [style.notice(notice) for notice in texts(page.notices)]
    return "\n".join(lines + [f"{name}: {style.read(ref)}" for name, ref in steps if ref])


def _note(page: NotePage, style: Style) -> list[str]:
    note = page.note
    parts = [one_line(page.project.name, 80) if page.project else "", note.type, day(note.time), note.name]
    parts += [note.origin and f"from {short_path(note.origin)}"]
    lines = [
        style.heading(" · ".join(filter(None, parts))),
        f"File: {one_line(note.path, 1000)}, from line {page.line}",
    ]
    if note.description:
        lines.append(style.line(f"Description: {note.description}"))
    return [*lines, style.body(page.text, is_prose=True)] if page.text else lines


def _session(page: Page, style: Style) -> list[str]:
    session, transcript = page.session, page.session.transcript
    parts = [one_line(session.project.name, 80), period(transcript.first, transcript.last), session.title]
    parts += [transcript.branch and f"branch {transcript.branch}", *provenance(session)]
    lines = [
        style.heading(" · ".join(filter(None, parts))),
        f"Session: {one_line(transcript.session, 100)}",
        f"File: {one_line(transcript.path, 600)}",
    ]
    if page.resume and len(command := resume_command(page.resume)) < 1500:
        lines.append(f"Resume: {command}")
    if page.overview:
        lines += overview_lines(page.overview, page.subagents, style)
    shown_day = day(transcript.first)
    for message in page.messages:
        when = minute(message.time)
        when, shown_day = (when[11:] if when[:10] == shown_day else when), when[:10]
        name = f"{label(message.form)} {when}".strip()
        remark = "[rewound]" if message.is_rewound else ""
        if page.overview:
            lines.append(style.hit(message.ref, name, Snippet(message.text), remark))
        else:
            remark = f"{remark} ← this one".strip() if message.ref == page.focus else remark
            lines += [*style.gap(), style.hit(message.ref, name, Snippet(""), remark)]
            lines.append(style.body(message.text, is_prose=message.form not in TOOL_TRAFFIC))
    return lines
