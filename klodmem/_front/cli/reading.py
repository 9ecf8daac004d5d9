"""`klodmem show` and `klodmem export`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from klodmem._answers.engine import Engine
from klodmem._answers.results import Overview, Results
from klodmem._answers.view import View
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.cli.choosing import choose_session, describe, find_sessions
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine
from klodmem._front.cli.demo_history import demo_ref
from klodmem._front.cli.finding import with_short_note_refs
from klodmem._front.cli.terminal import Terminal, warn
from klodmem._front.cli.tool_flags import request_from
from klodmem._front.render.data import page_data
from klodmem._front.render.export import Detail, export, raw_text
from klodmem._front.render.pages import render_page
from klodmem._model import Caller, texts
from klodmem._search.refs import HistoryRef, notes_at, resolve, sessions_at
from klodmem._search.request import Request

# What can only be meant as a ref, and so is never searched for as words.
_PLAINLY_A_REF = r"""(?xi)
    \S+ :-?\d[\d–-]*                        # a line or a range, as in 7c1e42b9:4-40
    | .* \.(?:md|markdown|jsonl) (?::.*)?   # a file
    | \[\[ .* \]\]                          # a link to a note
    | (?:agent-)? (?=.*\d) [\da-f-]{6,}     # a session's id, or its start
"""


def show(options: Options) -> int:
    """Run `klodmem show`."""
    if options.raw and (options.json or options.offset):
        raise UsageError("--raw prints the whole text and nothing else. Leave the other flags out.")
    words = " ".join(options.words)
    with _engine_for(words) as (engine, ref):
        if not _is_ref(engine, ref, notes_count=True):
            session = _session_with(engine, words)
            ref = session.session.handle
            if options.raw and session.best:
                ref = session.best.ref
        if options.raw:
            return _print_raw(engine, ref)
        return _print_page(engine, request_from(options, ref=ref), as_json=options.json)


def print_page(request: Request, *, as_json: bool) -> int:
    """Run `klodmem search --ref`, which may also have a query."""
    with _engine_for(request.ref) as (engine, ref):
        return _print_page(engine, request._replace(ref=ref), as_json=as_json)


def _print_page(engine: Engine, request: Request, *, as_json: bool) -> int:
    """Print what a request's ref leads to."""
    page = engine.read(request, caller())
    terminal = Terminal()
    if as_json:
        terminal.json(page_data(page))
        return 0
    if isinstance(page, Results) and terminal.for_person:
        page = with_short_note_refs(engine, page)
    terminal.page(render_page(page, terminal))
    return 0


def _print_raw(engine: Engine, ref: str) -> int:
    """Print nothing but the text at a ref."""
    raw, notices = engine.view(lambda view: raw_text(view, engine.policy, ref), Caller())
    for notice in texts(notices):
        warn(notice)
    if raw.is_excerpt:
        warn("Only an excerpt is left: the archive does not keep all of a long output.")
    Terminal().print(raw.text.removesuffix("\n"))
    return 0


def export_session(options: Options) -> int:
    """Run `klodmem export`."""
    if options.full and options.brief:
        raise UsageError("Use --full or --brief, not both.")
    detail = Detail.TALK
    if options.full:
        detail = Detail.FULL
    if options.brief:
        detail = Detail.BRIEF

    words = " ".join(options.words)
    with _engine_for(words) as (engine, ref):
        if not _is_ref(engine, ref, notes_count=False):
            ref = _session_with(engine, words).session.handle
        document, notices = engine.view(lambda view: export(view, ref, detail), Caller())
    for notice in texts(notices):
        warn(notice)
    Terminal().print(document)
    return 0


@contextmanager
def _engine_for(ref: str) -> Iterator[tuple[Engine, str]]:
    """Yield the user's engine with the ref, or the demo's if only that has the ref."""
    engine = open_engine()
    in_demo = demo_ref(ref)
    if not in_demo or _exists(engine, ref, notes_count=True):
        yield engine, ref
        return
    from klodmem._front.cli.demo import demo_engine

    warn("This is from the invented history of `klodmem demo`.")
    with demo_engine() as engine:
        yield engine, in_demo


def _is_ref(engine: Engine, words: str, *, notes_count: bool) -> bool:
    """Tell whether words are a ref, rather than something to search for."""
    if not words.strip() or re.fullmatch(_PLAINLY_A_REF, words.strip("`'\" ")):
        return True
    return _exists(engine, words, notes_count=notes_count)


def _exists(engine: Engine, ref: str, *, notes_count: bool) -> bool:
    """Tell whether a ref names a session, or perhaps a note."""

    def look_up(view: View) -> bool:
        """Tell whether the ref leads anywhere in this snapshot."""
        try:
            place = resolve(view.snapshot, ref)
            if isinstance(place, HistoryRef):
                return bool(sessions_at(view.snapshot, place.handle))
            return notes_count and bool(notes_at(view.snapshot, place))
        except (UsageError, NotFoundError):
            return False

    exists, _ = engine.view(look_up, Caller())
    return exists


def _session_with(engine: Engine, words: str) -> Overview:
    """Return the session that some words or a time mean, and name it on standard error."""
    results = find_sessions(engine, words)
    session = choose_session(results.sessions, is_weak=results.is_weak, may_ask=True)
    if not results.is_weak:
        warn(f"taking {describe(session)}")
    return session
