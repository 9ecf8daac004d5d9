"""What a ref leads to, as text."""

from collections.abc import Iterable

from klodmem._answers.results import NotePage, Page, ReadOn, Results, ShownMessage
from klodmem._front.render.hits import note_heading
from klodmem._front.render.lists import render_results
from klodmem._front.render.resume import resume_command
from klodmem._front.render.sessions import overview_lines
from klodmem._front.render.style import Style, day, heading_of, label, minute, provenance
from klodmem._model import Form, texts
from klodmem._search.snippets import Snippet
from klodmem._text.clean import one_line

_LONGEST_COMMAND = 1500  # characters; a cut one would be wrong, so a longer one is left out


def render_page(page: Page | NotePage | Results, style: Style) -> str:
    """Return a page: its heading, its notices, its text, and the refs at which to read on."""
    if isinstance(page, Results):
        return render_results(page, style)
    if isinstance(page, NotePage):
        heading = note_heading(page.note, page.project, style)
        body = _note_lines(page, style)
    else:
        heading = _session_heading(page, style)
        body = _session_lines(page, style) + _all_message_lines(page, style)

    lines = [style.heading(heading)]
    lines += [style.notice(text) for text in texts(page.notices)]
    lines += body
    steps = _steps(page)
    if steps:
        lines += style.gap()
    lines += [f"{name}: {style.read(step.ref, step.offset)}" for name, step in steps.items()]
    return "\n".join(lines)


def _steps(page: Page | NotePage) -> dict[str, ReadOn]:
    """Return the places at which to read on, by their labels."""
    steps = {"Before": page.before, "After": page.after}
    if isinstance(page, Page):
        steps = {
            "Outline": None if page.overview else ReadOn(page.session.handle),
            "Rest of this text": page.rest,
            **steps,
            "Continued in": page.continued,
        }
    return {name: step for name, step in steps.items() if step}


def _note_lines(page: NotePage, style: Style) -> list[str]:
    """Return a note's file, source, description and text."""
    note = page.note
    lines = [f"File: {one_line(note.path, 1000)}, from line {page.line}"]
    if note.is_archived:
        lines.append("This is the archive's copy, and that path is only its ref.")
    if page.written_at:
        when = style.day(page.written_at.time)
        where = style.read(page.written_at.ref)
        lines.append(style.line(f"Last written by an agent ({when}): {where}"))
    if note.description:
        lines.append(style.line(f"Description: {note.description}"))
    if page.text:
        lines += style.gap()
        lines.append(style.body(page.text, Form.SECTION))
    return lines


def _session_heading(page: Page, style: Style) -> str:
    """Return a session's project, time and title, and the branch of what was asked for."""
    session = page.session
    transcript = session.transcript
    asked_for = [message for message in page.messages if page.focus in ("", message.ref)]
    branch = transcript.branch
    if asked_for and asked_for[0].branch:
        branch = asked_for[0].branch
    return heading_of(
        style.project(session.project),
        style.period(transcript.first, transcript.last),
        style.cut(session.title, 200),
        f"branch {style.cut(branch, 200)}" if branch else "",
        *provenance(session),
    )


def _session_lines(page: Page, style: Style) -> list[str]:
    """Return the overview of an outline, then the session's id, its file and how to resume it."""
    transcript = page.session.transcript
    lines: list[str] = []
    if page.overview:
        lines += overview_lines(page.overview, page.subagents, style)
    lines.append(f"Session: {one_line(transcript.session, 100)}")
    lines.append(f"File: {one_line(transcript.path, 600)}")
    if page.resume:
        command = resume_command(page.resume)
        if len(command) < _LONGEST_COMMAND:
            lines.append(f"Resume: {command}")
    return lines


def _all_message_lines(page: Page, style: Style) -> list[str]:
    """Return a page's messages in their order, or else from the one that was asked for on."""
    refs = [message.ref for message in page.messages]
    start = refs.index(page.focus) if page.focus_first else 0
    lines = _message_lines(page.messages[start:], page, style)
    if start:
        lines.append(style.line(f"What came before {page.focus}:"))
        lines += _message_lines(page.messages[:start], page, style)
    return lines


def _message_lines(messages: Iterable[ShownMessage], page: Page, style: Style) -> list[str]:
    """Return some messages. A time has its day only where the day has changed."""
    lines = []
    last_day = day(page.session.transcript.first)
    follows_text = True
    for message in messages:
        if follows_text or not message.folded:
            lines += style.gap()
        follows_text = not message.folded

        name = label(message.form)
        if page.overview or not message.folded:
            name += " " + minute(message.time).removeprefix(last_day + " ")
            last_day = day(message.time)
        remarks = _remarks(message, page.focus)
        lines.append(style.hit(message.ref, name, Snippet(message.folded), remarks))
        if message.folded:
            continue
        lines.append(style.body(message.text, message.form))
        if message.rest:
            rest = style.read(message.rest.ref, message.rest.offset)
            lines.append(style.detail(f"The rest: {rest}"))
    return lines


def _remarks(message: ShownMessage, focus: str) -> str:
    """Return what stands after a message's label."""
    remarks = []
    if message.is_rewound:
        remarks.append("[rewound]")
    if message.is_excerpt:
        remarks.append("[only an excerpt is left]")
    if message.ref == focus:
        remarks.append("← this one")
    return " ".join(remarks)
