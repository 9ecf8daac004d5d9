"""`klodmem sessions`."""

from collections.abc import Sequence

from klodmem._answers.engine import KEYWORD_ONLY, Engine
from klodmem._answers.results import Overview, Results
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.cli.choosing import time_in
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine, open_terminal, operand_text
from klodmem._front.cli.finding import print_results
from klodmem._front.cli.terminal import Terminal, warn
from klodmem._front.cli.tool_flags import request_from
from klodmem._front.cli.wrapping import Span
from klodmem._front.render.lists import render_results
from klodmem._front.render.sessions import session_blocks
from klodmem._front.render.standup import render_markdown
from klodmem._front.render.style import heading_of, provenance
from klodmem._model import ALWAYS, Notice, Topic, texts
from klodmem._search import dates
from klodmem._search.request import Request

_ALL_SESSIONS = 10_000


def sessions(options: Options) -> int:
    """Run `klodmem sessions`."""
    if options.markdown and options.json:
        raise UsageError("Use --markdown or --json, not both.")
    request = request_from(options, query=operand_text(options.query), group="session")
    engine = open_engine()
    request, notices = _with_query_as_time(engine, request)
    if options.markdown:
        return _print_stand_up(engine, request)

    terminal = open_terminal(engine)
    if terminal.for_person and not (options.all or options.json):
        request = request._replace(skips_scripted=True)
    results = engine.search(["history"], request, caller())
    results = results._replace(notices=(*notices, *results.notices))
    must_fit = terminal.for_person and not (options.json or request.limit or terminal.pager)
    if must_fit and request.lists_sessions and len(results.sessions) > 1:
        terminal.print(_list_to_fit(terminal, results._replace(projects=())))
        return 0
    return print_results(terminal, engine, results, as_json=options.json, may_cut=must_fit)


def _list_to_fit(terminal: Terminal, results: Results) -> str:
    """Return a list of sessions in full if that fits the screen, and else a line for each.

    The first keeps its details if there is room, since it tells where the work was left off.
    """
    in_full = render_results(results, terminal)
    if terminal.fits(in_full):
        return in_full

    terminal.lines_per_hit = 2
    notices = [terminal.notice(notice) for notice in texts(results.notices)]
    first = session_blocks(results.sessions[:1], terminal)[0].lstrip("\n")
    lines = _one_line_each(terminal, results.sessions)
    hints = [terminal.paint(f"Read one: {terminal.read('REF')}", "dim")]
    if results.more:
        hints.append(f"More: {terminal.argument('offset', results.offset + results.size)}")
    with_details = "\n".join([*notices, first, "", *lines[1:], *hints])
    if terminal.fits(with_details):
        return with_details
    return "\n".join([*notices, *lines, *hints])


def _one_line_each(terminal: Terminal, overviews: Sequence[Overview]) -> list[str]:
    """Return each session's ref, age, project and title, and a mark if its work is open."""
    rows = []
    for overview in overviews:
        session = overview.session
        is_open = overview.standing is not None and overview.standing.state.is_unfinished
        row = [
            Span(session.handle, "cyan"),
            Span(terminal.day(overview.active.last), "dim"),
            Span(terminal.project(session.project), "dim"),
            Span("open" if is_open else "", "yellow"),
            Span(heading_of(session.title, *provenance(session))),
        ]
        rows.append(row)
    return terminal.columns(
        rows, [terminal.width, terminal.width, terminal.width // 5, len("open")]
    )


def _with_query_as_time(engine: Engine, request: Request) -> tuple[Request, list[Notice]]:
    """If the query is nothing but a time, make it the period, and return a notice that says so."""
    if request.period != ALWAYS or request.exact:
        return request, []
    time = time_in(engine, request.query)
    if time is None:
        return request, []
    reading = "a time" if time.words == request.query else f"`{time.words}`"
    text = f"`{request.query}` was read as {reading}. Add --exact to search for it."
    request = request._replace(query="", since=time.period.first, until=time.period.last)
    return request, [Notice(Topic.QUERY, text)]


def _print_stand_up(engine: Engine, request: Request) -> int:
    """Print the work of a period as Markdown, by default that of the last 7 days."""
    when = "that period"
    if request.period == ALWAYS:
        when = "the last 7 days"
        request = request._replace(since=dates.since("7d"))
    if request.lists_sessions and not request.limit:
        request = request._replace(limit=_ALL_SESSIONS)

    results = engine.search(["history"], request, caller(), KEYWORD_ONLY)
    notices = [notice for notice in results.notices if notice.topic is not Topic.EMPTY]
    for notice in texts(notices):
        warn(notice)
    if not results.sessions:
        raise NotFoundError(f"No session was found in {when}. Name another time with --since.")
    Terminal().print(render_markdown(results))
    return 0
