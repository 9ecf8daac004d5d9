"""The commands that search, browse and read."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence

from klodmem._answers import listing
from klodmem._answers.engine import KEYWORD_ONLY
from klodmem._answers.pages import whole_messages
from klodmem._answers.results import ProjectOverview, Results
from klodmem._answers.sessions import View
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.cli.command import JSON, Command, Flag
from klodmem._front.cli.context import caller, open_engine, open_terminal, operand_text
from klodmem._front.cli.terminal import Terminal
from klodmem._front.render import data
from klodmem._front.render.lists import render_results
from klodmem._front.render.pages import render_page
from klodmem._front.render.style import day, short_path
from klodmem._model import Caller, Corpus, texts
from klodmem._search.refs import HistoryRef, resolve
from klodmem._search.request import ARGUMENTS, BOTH, Request, arguments_of, parse_request

KEYWORD_ONLY_FLAG = Flag("keyword-only", "skip the optional stages")
_NUMBERS = {"limit": "at most this many, up to 100", "offset": "go on from where an earlier reply stopped"}


def _flags(*, but: tuple[str, ...] = ()) -> Iterator[Flag]:
    """The tools' arguments as flags."""
    for argument in ARGUMENTS:
        if argument.name not in ("query", *but):
            schema = argument.schema
            value = {"integer": "N", "boolean": ""}.get(schema["type"], argument.name.upper())
            meaning = argument.help or ", ".join(schema.get("enum", ())) or _NUMBERS[argument.name]
            yield Flag(
                argument.name, meaning, value, schema["type"] == "array", "n" if argument.name == "limit" else ""
            )


def _request(options: Namespace, **fixed: str) -> Request:
    given = {name: getattr(options, name, None) for name in arguments_of(*BOTH)}
    return parse_request({**given, "query": operand_text(given["query"] or []), **fixed}, *BOTH)


def _corpora(options: Namespace, request: Request) -> Sequence[Corpus]:
    """A flag that only one corpus has, chooses it."""
    chosen = {a.corpora[0]: a.name for a in ARGUMENTS if len(a.corpora) == 1 and getattr(options, a.name)}
    if options.memory != options.history:
        corpus: Corpus = "memory" if options.memory else "history"
        chosen.setdefault(corpus, corpus)
    if len(chosen) > 1:
        raise UsageError(
            f"--{chosen['memory']} is about memory and --{chosen['history']} about history. Use one of them."
        )
    return list(chosen) or (BOTH if request.query else ["history"])


def print_results(terminal: Terminal, results: Results, *, as_json: bool, hint: bool = True) -> int:
    if as_json:
        terminal.json(data.results_data(results))
    else:
        summary, _, rest = render_results(results, terminal).partition("\n")
        terminal.say(summary.rstrip())
        if rest:
            terminal.print(rest)
        if hint and results.size and terminal.width:
            first = results.hits[0].ref if results.hits else results.sessions[0].session.handle
            terminal.print(terminal.paint(f"\nRead on: {terminal.read(first)}", "dim"))
    return 0 if results.size else 1


def search(options: Namespace) -> int:
    if options.ref:
        return show(options)
    request, engine = _request(options), open_engine()
    terminal = open_terminal(engine)
    results = engine.search(
        _corpora(options, request), request, caller(), KEYWORD_ONLY if options.keyword_only else None
    )
    return print_results(terminal, results, as_json=options.json)


def sessions(options: Namespace) -> int:
    request, engine = _request(options, group="session"), open_engine()
    terminal = open_terminal(engine)
    return print_results(terminal, engine.search(["history"], request, caller()), as_json=options.json)


def show(options: Namespace) -> int:
    page, terminal = open_engine().read(_request(options), caller()), Terminal()
    if options.json:
        terminal.json(data.page_data(page))
    else:
        terminal.print(render_page(page, terminal).lstrip("\n"))
    return 0


def print_projects(terminal: Terminal, listed: list[ProjectOverview]) -> None:
    rows = [(p.project.name, short_path(p.project.path), p.sessions, p.notes, day(p.last)) for p in listed]
    terminal.table([("Project", "Folder", "Sessions", "Notes", "Last active"), *rows], left=2)


def projects(options: Namespace) -> int:
    listed, notices = open_engine().view(listing.projects, caller())
    terminal = Terminal()
    if options.json:
        terminal.json({"projects": [data.project_data(overview) for overview in listed], "notices": texts(notices)})
        return 0 if listed else 1
    for notice in texts(notices):
        terminal.print(terminal.notice(notice))
    if listed:
        print_projects(terminal, listed)
    else:
        terminal.say("No project is indexed. `klodmem doctor` shows where klodmem looks.")
    return 0 if listed else 1


def export_session(options: Namespace) -> int:
    from klodmem._front.render.export import export

    def work(view: View) -> list[str]:
        if not isinstance(ref := resolve(view.snapshot, options.ref), HistoryRef):
            raise UsageError("That is a note, and Markdown already. `export` takes a session or a range of one.")
        session, messages = whole_messages(view, ref)
        if len(pieces := list(export(session, messages, full=options.full))) == 1:
            raise NotFoundError(f"{options.ref} has no prompt or reply. --full adds calls and output.")
        return pieces

    pieces, notices = open_engine().view(work, Caller())
    for notice in texts(notices):
        print(f"klodmem: {notice}", file=sys.stderr)
    Terminal().print("\n".join(pieces))
    return 0


COMMANDS = (
    Command(
        "search",
        search,
        "search memory and history; - reads the query from standard input",
        '"flaky login test" --project . --since 2w',
        "QUERY*",
        (*_flags(), Flag("memory", "only memory"), Flag("history", "only history"), KEYWORD_ONLY_FLAG, JSON),
    ),
    Command(
        "show",
        show,
        "read a hit, a range or a session's outline",
        "68029492:400-440",
        "REF",
        (Flag("offset", "go on where a page ended", "N"), JSON),
    ),
    Command(
        "export",
        export_session,
        "print a session or a range as Markdown",
        "68029492 > session.md",
        "REF",
        (Flag("full", "add calls and their output"),),
    ),
    Command(
        "sessions",
        sessions,
        "list sessions, or find those that did a task",
        '"add a database migration"',
        "QUERY*",
        (*_flags(but=("type", "role", "kind", "session", "group", "ref")), JSON),
    ),
    Command("projects", projects, "list projects"),
)
