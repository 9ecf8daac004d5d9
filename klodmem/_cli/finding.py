"""The commands that search, browse and read."""

import os
import sys
from argparse import Namespace

from klodmem._cli.context import caller, open_engine, open_terminal, operand_text
from klodmem._cli.terminal import Terminal
from klodmem._errors import UsageError
from klodmem._index.snapshot import Corpus
from klodmem._render import data
from klodmem._render.lists import render_results
from klodmem._render.pages import render_page
from klodmem._render.style import day, resume_command, short_path
from klodmem._search import browse
from klodmem._search.engine import KEYWORD_ONLY
from klodmem._search.request import ARGUMENTS, Request, parse_request
from klodmem._search.results import Page, ProjectOverview, Results

_ALL_ARGUMENTS = tuple(dict.fromkeys(ARGUMENTS["history"] + ARGUMENTS["memory"]))


def _request(options: Namespace, **fixed: str) -> Request:
    given = {name: value for name, value in vars(options).items() if name in _ALL_ARGUMENTS}
    return parse_request({**given, "query": operand_text(given.get("query", [])), **fixed}, _ALL_ARGUMENTS)


def _corpora(options: Namespace, request: Request) -> list[Corpus]:
    """A filter that only one corpus has, chooses it."""
    of_history = [name for name in ("role", "kind", "file", "session", "group") if getattr(options, name)]
    if options.memory != options.history:
        of_history += ["history"] * options.history
    of_memory = ["type"] * bool(request.type) + ["memory"] * (options.memory and not options.history)
    if of_history and of_memory:
        raise UsageError(f"--{of_memory[0]} is about memory and --{of_history[0]} about history. Use one of them.")
    if of_memory:
        return ["memory"]
    return ["history"] if of_history or not request.query else ["memory", "history"]


def print_results(terminal: Terminal, results: Results, *, as_json: bool, hint: bool = True) -> int:
    if as_json:
        terminal.json(data.results_data(results))
    else:
        summary, _, rest = render_results(results, terminal).partition("\n")
        terminal.say(summary.rstrip())
        if rest:
            terminal.print(rest)
        if hint and results.count and terminal.width:
            first = results.hits[0].ref if results.hits else results.sessions[0].session.handle
            terminal.print(terminal.paint(f"\nRead on: {terminal.read(first)}", "dim"))
    return 0 if results.count else 1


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
    listed, notices = open_engine().view(lambda _, describer: browse.projects(describer), caller())
    terminal = Terminal()
    if options.json:
        terminal.json({"projects": [data.project_data(overview) for overview in listed], "notices": notices})
        return 0 if listed else 1
    for notice in notices:
        terminal.print(terminal.notice(notice))
    if listed:
        print_projects(terminal, listed)
    else:
        terminal.say("No project is indexed. `klodmem doctor` shows where klodmem looks.")
    return 0 if listed else 1


def resume(options: Namespace) -> int:
    handle = options.ref if options.ref.lower().rpartition(":")[0].endswith(".md") else options.ref.partition(":")[0]
    page = open_engine().read(Request(ref=handle), caller())
    if not isinstance(page, Page):
        raise UsageError("That is a note. `resume` takes the ref of a session or of a message in it.")
    if (target := page.resume) is None:
        raise UsageError(
            f"Claude Code no longer has this session. Read what is left: klodmem show {page.session.handle}"
        )
    if options.print:
        Terminal().print(resume_command(target))
        return 0
    import shutil
    import subprocess

    program = shutil.which("claude")
    program = program and os.path.abspath(program)
    if not program:
        raise UsageError(f"`claude` is not on the PATH. Where it is, run: {resume_command(target)}")
    if not os.path.isdir(target.folder):
        raise UsageError(f"The session's folder, {target.folder}, is gone. Create it again to resume there.")
    command = [
        program,
        *([f"--resume={target.session}"] if target.session.startswith("-") else ["--resume", target.session]),
    ]
    environment = {**os.environ, "PWD": target.folder} | (
        {"CLAUDE_CONFIG_DIR": target.profile} if target.profile else {}
    )
    if sys.platform != "win32":
        os.chdir(target.folder)
        os.execve(program, command, environment)
    return subprocess.call(command, cwd=target.folder, env=environment)
