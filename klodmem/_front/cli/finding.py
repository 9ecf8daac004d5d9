"""The commands that search, list and read."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from klodmem._answers import listing
from klodmem._answers.engine import KEYWORD_ONLY, Engine
from klodmem._answers.results import ProjectOverview, Results
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import (
    caller,
    named_period,
    open_engine,
    open_terminal,
    operand_text,
)
from klodmem._front.cli.terminal import Terminal, warn
from klodmem._front.cli.tool_flags import request_from
from klodmem._front.render import data
from klodmem._front.render.lists import render_results
from klodmem._front.render.pages import render_page
from klodmem._front.render.style import day, short_path
from klodmem._model import ALWAYS, Caller, Corpus, Notice, Topic, texts
from klodmem._search import dates
from klodmem._search.request import ARGUMENTS, BOTH, Request, parse_request

T = TypeVar("T")

_ALL_SESSIONS = 10_000


def _request(options: Options, **fixed: str) -> Request:
    return request_from(options, query=operand_text(getattr(options, "query", [])), **fixed)


def _corpora(options: Options, request: Request) -> Sequence[Corpus]:
    """A flag that only one corpus has, chooses it."""
    chosen = {
        a.corpora[0]: a.name
        for a in ARGUMENTS
        if len(a.corpora) == 1 and getattr(options, a.name, None)
    }
    if options.memory != options.history:
        corpus: Corpus = "memory" if options.memory else "history"
        chosen.setdefault(corpus, corpus)
    if len(chosen) > 1:
        raise UsageError(
            f"--{chosen['memory']} is about memory and --{chosen['history']} about history. Use one of them."
        )
    return list(chosen) or (BOTH if request.query else ["history"])


def _print_results(terminal: Terminal, results: Results, *, as_json: bool) -> int:
    if as_json:
        terminal.json(data.results_data(results))
    else:
        if terminal.width:
            results = results._replace(projects=())  # a person has `klodmem projects`
        summary, _, rest = render_results(results, terminal).partition("\n")
        terminal.say(summary.rstrip())
        if rest:
            terminal.print(rest)
        if results.size and terminal.width:
            first = (
                terminal.note_ref(results.hits[0].ref)
                if results.hits
                else results.sessions[0].session.handle
            )
            terminal.print("\n" + terminal.paint(f"Read the first: {terminal.read(first)}", "dim"))
    return 0 if results.size else 1


def search(options: Options) -> int:
    if options.ref:
        return show(options)
    request, engine = _request(options), open_engine()
    terminal, choice = open_terminal(engine), KEYWORD_ONLY if options.keyword_only else None
    results = engine.search(_corpora(options, request), request, caller(), choice)
    return _print_results(terminal, results, as_json=options.json)


def sessions(options: Options) -> int:
    request, notices = _request(options, group="session"), []
    if request.period == ALWAYS and not request.exact and (period := named_period(request.query)):
        notices.append(
            Notice(
                Topic.QUERY, f"`{request.query}` was read as a time. Add --exact to search for it."
            )
        )
        request = request._replace(query="", since=period.first, until=period.last)
    if options.markdown:
        return _stand_up(options, request)
    engine = open_engine()
    terminal = open_terminal(engine)
    results = engine.search(["history"], request, caller())
    return _print_results(
        terminal, results._replace(notices=(*notices, *results.notices)), as_json=options.json
    )


def _stand_up(options: Options, request: Request) -> int:
    from klodmem._front.render.standup import render_markdown

    if options.json:
        raise UsageError("Use --markdown or --json, not both.")
    if is_this_week := request.period == ALWAYS:
        request = request._replace(since=dates.since("7d"))
    if request.lists_sessions and not request.limit:
        request = request._replace(limit=_ALL_SESSIONS)
    results = open_engine().search(["history"], request, caller(), KEYWORD_ONLY)
    for notice in texts([notice for notice in results.notices if notice.topic is not Topic.EMPTY]):
        warn(notice)
    if not results.sessions:
        when = "the last 7 days" if is_this_week else "that time"
        raise NotFoundError(f"No such session is from {when}. Name another time with --since.")
    Terminal().print(render_markdown(results))
    return 0


def _at_ref(ref: str, work: Callable[[Engine, str], T]) -> T:
    """Do something with a ref of the user's own, or else with one that `demo` printed."""
    try:
        return work(open_engine(), ref)
    except NotFoundError:
        from klodmem._front.cli.demo import demo_engine, demo_ref

        if not demo_ref(ref):
            raise
    warn("This is from the invented history of `klodmem demo`.")
    with demo_engine() as engine:
        return work(engine, demo_ref(ref))


def show(options: Options) -> int:
    request, terminal = _request(options), Terminal()
    page = _at_ref(
        request.ref, lambda engine, ref: engine.read(request._replace(ref=ref), caller())
    )
    if options.json:
        terminal.json(data.page_data(page))
    else:
        terminal.print(render_page(page, terminal))
    return 0


def export_session(options: Options) -> int:
    from klodmem._front.render.export import export

    def read(engine: Engine, ref: str) -> str:
        document, notices = engine.view(lambda view: export(view, ref, full=options.full), Caller())
        for notice in texts(notices):
            warn(notice)
        return document

    Terminal().print(_at_ref(options.ref, read))
    return 0


def print_projects(terminal: Terminal, listed: list[ProjectOverview]) -> None:
    rows = [
        (p.project.name, short_path(p.project.path), p.sessions, p.notes, day(p.last))
        for p in listed
    ]
    terminal.table([("Project", "Folder", "Sessions", "Notes", "Last active"), *rows], left=2)


def projects(options: Options) -> int:
    listed, notices = open_engine().view(listing.projects, caller())
    terminal = Terminal()
    if options.json:
        terminal.json(
            {
                "projects": [data.project_data(overview) for overview in listed],
                "notices": texts(notices),
            }
        )
        return 0 if listed else 1
    for notice in texts(notices):
        terminal.print(terminal.notice(notice))
    if listed:
        print_projects(terminal, listed)
    else:
        terminal.say("No project is indexed. `klodmem doctor` shows where klodmem looks.")
    return 0 if listed else 1


def demo(options: Options) -> int:
    from klodmem._front.cli.demo import QUERY, demo_engine

    query, terminal = " ".join(options.query), Terminal()
    with demo_engine() as engine:
        results = engine.search(
            BOTH, parse_request({"query": query or QUERY, "limit": 4}, *BOTH), Caller()
        )
    status = _print_results(terminal, results._replace(more=False), as_json=options.json)
    if not options.json:
        terminal.print()
        terminal.say(
            'That history is invented. Search your own with: klodmem search "your question"'
        )
    return status
