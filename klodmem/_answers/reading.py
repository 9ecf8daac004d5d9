"""Reading by ref: deciding whether it names a session or a note, and giving its page."""

from klodmem._answers.describe import listed_note
from klodmem._answers.note_pages import distinct_notes, read_note
from klodmem._answers.pages import SessionReader
from klodmem._answers.results import NotePage, Page, Results
from klodmem._answers.view import View
from klodmem._model import Notice, Topic
from klodmem._search.refs import HistoryRef, NoteRef, notes_at, resolve
from klodmem._search.request import Request


def read_ref(
    view: View, request: Request, *, prefer_notes: bool, is_frugal: bool
) -> Page | NotePage | Results:
    """Return the page that a request's ref leads to, and say which arguments had no effect."""
    ref = resolve(view.snapshot, request.ref, prefer_notes=prefer_notes)
    page: Page | NotePage | Results
    if isinstance(ref, HistoryRef):
        page = SessionReader(view, ref, is_frugal=is_frugal).read(request.offset, request.query)
    else:
        page = _read_notes(view, ref, request.offset)

    unused = request.filters
    has_used_query = isinstance(page, Page) and page.is_at_match
    if request.query and not has_used_query:
        unused = ["query", *unused]
    if not unused:
        return page
    notice = Notice(Topic.QUERY, f"With `ref`, these are not used: {', '.join(unused)}.")
    return page._replace(notices=(notice, *page.notices))


def _read_notes(view: View, ref: NoteRef, offset: int) -> NotePage | Results:
    """Return a note's page, or a list if several notes have that name."""
    notes = distinct_notes(notes_at(view.snapshot, ref))
    if len(notes) == 1:
        return read_note(view, notes[0], ref.line, offset)
    hits = tuple(listed_note(view, note) for note in notes)
    notice = Notice(Topic.QUERY, f"{len(notes)} notes have that name. Read one by its path.")
    return Results(hits=hits, notices=(notice,))
