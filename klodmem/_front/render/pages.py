"""What a ref leads to, as text."""

from collections.abc import Iterator

from klodmem._answers.results import NotePage, Page, ReadOn, Results, ShownMessage
from klodmem._front.render.hits import note_heading
from klodmem._front.render.lists import render_results
from klodmem._front.render.quoting import resume_command
from klodmem._front.render.sessions import overview_lines
from klodmem._front.render.style import Style, day, heading_of, label, minute, period, provenance
from klodmem._model import Form, texts
from klodmem._search.snippets import Snippet
from klodmem._text.clean import one_line

_LONGEST_COMMAND = 1500
_WORDY = (Form.THINKING, Form.OUTPUT, Form.DUMP)
_GLIMPSE = 60  # characters of those, when they are folded


def render_page(page: Page | NotePage | Results, style: Style) -> str:
    if isinstance(page, Results):
        return render_results(page, style)
    steps = {"Before": page.before, "After": page.after}
    if isinstance(page, NotePage):
        heading, *lines = _note(page, style)
    else:
        heading, *lines = *_session(page, style), *_messages(page, style)
        outline = None if page.overview else ReadOn(page.session.handle)
        steps = {
            "Outline": outline,
            "Rest of this text": page.rest,
            **steps,
            "Continued in": page.continued,
        }
    notices = [style.notice(notice) for notice in texts(page.notices)]
    hints = [f"{name}: {style.read(*step)}" for name, step in steps.items() if step]
    return "\n".join([heading, *notices, *lines, *(style.gap() if hints else ()), *hints])


def _note(page: NotePage, style: Style) -> Iterator[str]:
    note = page.note
    yield style.heading(note_heading(note, page.project, style))
    yield f"File: {one_line(note.path, 1000)}, from line {page.line}"
    if page.written_at:
        when, read = style.day(page.written_at.time), style.read(page.written_at.ref)
        yield style.line(f"Last written by an agent ({when}): {read}")
    if note.description:
        yield style.line(f"Description: {note.description}")
    if page.text:
        yield from style.gap()
        yield style.body(page.text, Form.SECTION)


def _session(page: Page, style: Style) -> Iterator[str]:
    session, transcript = page.session, page.session.transcript
    project, title = style.cut(session.project.name, 80), style.cut(session.title, 200)
    asked_for = (message.branch for message in page.messages if page.focus in ("", message.ref))
    branch = next(asked_for, "") or transcript.branch
    branch = branch and f"branch {style.cut(branch, 200)}"
    when = period(transcript.first, transcript.last)
    yield style.heading(heading_of(project, when, title, branch, *provenance(session)))
    if page.overview:
        yield from overview_lines(page.overview, page.subagents, style)
    yield f"Session: {one_line(transcript.session, 100)}"
    yield f"File: {one_line(transcript.path, 600)}"
    if page.resume and len(command := resume_command(page.resume)) < _LONGEST_COMMAND:
        yield f"Resume: {command}"


def _messages(page: Page, style: Style) -> Iterator[str]:
    """A time has its day only when that has changed."""
    shown_day, follows_body = day(page.session.transcript.first), True
    for message in page.messages:
        if follows_body or not message.folded:
            yield from style.gap()
        follows_body = not message.folded
        name = label(message.form)
        if page.overview or not message.folded:
            name += " " + minute(message.time).removeprefix(shown_day + " ")
            shown_day = day(message.time)
        line = style.cut(message.folded, _GLIMPSE) if message.form in _WORDY else message.folded
        yield style.hit(message.ref, name, Snippet(line), _remark(message, page.focus))
        if not message.folded:
            yield style.body(message.text, message.form)
            if message.rest:
                yield style.detail(f"The rest: {style.read(*message.rest)}")


def _remark(message: ShownMessage, focus: str) -> str:
    remarks = {
        "[rewound]": message.is_rewound,
        "[only an excerpt is left]": message.is_excerpt,
        "← this one": message.ref == focus,
    }
    return " ".join(remark for remark, holds in remarks.items() if holds)
