"""`klodmem resume`."""

import os
import shutil
import subprocess
import sys

from klodmem._answers.engine import KEYWORD_ONLY, Engine
from klodmem._answers.pages import choose_copy, resume_of
from klodmem._answers.results import Overview, Resume
from klodmem._answers.view import View
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, named_period, open_engine
from klodmem._front.cli.terminal import Terminal, warn
from klodmem._front.render.quoting import resume_command
from klodmem._front.render.style import day
from klodmem._model import Caller, Source
from klodmem._search.refs import HistoryRef, parse_ref, sessions_at
from klodmem._search.request import parse_request
from klodmem._text.clean import one_line

_CHOICES = 5
_CLOSE = 0.6  # of the best session's fit, from which another is offered too


def resume(options: Options) -> int:
    engine, words = open_engine(), " ".join(options.words)
    handle, _ = engine.view(
        lambda view: _named(view, words) if words else _last_written(view), caller()
    )
    if not handle:
        handle = _found(
            engine, words, may_ask=not options.print and bool(sys.stdin and sys.stdin.isatty())
        )
    target, _ = engine.view(lambda view: target_of(view, handle), Caller())
    target = target._replace(command=(*target.command, *options.passed_on))
    if options.print:
        Terminal().print(resume_command(target))
        return 0
    return run_agent(target)


def target_of(view: View, handle: str) -> Resume:
    target = resume_of(view, choose_copy(view.snapshot, HistoryRef(handle)))
    if target is None:
        raise UsageError(
            f"The agent no longer has this session. Read what is left: klodmem show {handle}"
        )
    return target


def _named(view: View, words: str) -> str:
    """The handle in a ref, or nothing if the words are no ref."""
    try:
        ref = parse_ref(words)
    except UsageError:
        return ""
    if isinstance(ref, HistoryRef):
        return ref.handle if ref.first or sessions_at(view.snapshot, ref.handle) else ""
    if os.path.isabs(ref.name):
        raise UsageError(
            "That is a note. `resume` takes words, or the ref of a session or of a message in it."
        )
    return ""


def _last_written(view: View) -> str:
    """By its file, since the times in it may come from a wrong clock."""
    sessions = [
        t
        for t in view.snapshot.transcripts.all()
        if t.workspace in view.projects.current and not t.parent
    ]
    if not sessions:
        raise NotFoundError("This project has no session yet.")
    latest = max(
        sessions,
        key=lambda t: (t.source is Source.TRANSCRIPT, not t.is_scripted, t.modified, t.last),
    )
    return view.handle(latest.name)


def _found(engine: Engine, words: str, *, may_ask: bool) -> str:
    request = parse_request({"query": words, "group": "session", "limit": 20}, "history")
    if period := named_period(words):
        request = request._replace(query="", since=period.first, until=period.last)
    results = engine.search(["history"], request, caller(), KEYWORD_ONLY)
    if not results.sessions:
        raise NotFoundError(
            "No session is from that time." if period else "No session has those words."
        )
    # Where the agent has none of them left, the best is named so that it can be read.
    live = [
        each for each in results.sessions if each.session.transcript.source is Source.TRANSCRIPT
    ]
    best, *others = live or results.sessions[:1]
    close = [each for each in others if _fit(each) >= _CLOSE * _fit(best)]
    if may_ask and (close or results.is_weak):
        best = _choose([best, *close][:_CHOICES])
    elif results.is_weak:
        warn(f"only a weak match: {_described(best)}")
    return best.session.handle


def _fit(overview: Overview) -> float:
    return min(overview.best.fit, 1) if overview.best else 0


def _described(overview: Overview) -> str:
    session = overview.session
    project, when = one_line(session.project.name, 30), day(overview.active.last)
    return f"{session.handle} {one_line(session.title, 80)} · {project} · {when}"


def _choose(overviews: list[Overview]) -> Overview:
    terminal = Terminal()
    numbered = {str(number): overview for number, overview in enumerate(overviews, 1)}
    for number, overview in numbered.items():
        terminal.say(f"{number}. {_described(overview)}")
    answer = terminal.ask(f"Resume which? [1-{len(overviews)}, Enter for 1]") or "1"
    if answer not in numbered:
        raise UsageError(f"Nothing was resumed. Give a number from 1 to {len(overviews)}.")
    return numbered[answer]


def run_agent(target: Resume) -> int:
    name, *arguments = target.command
    if not (program := shutil.which(name)):
        raise UsageError(f"`{name}` is not on the PATH. Where it is, run: {resume_command(target)}")
    if not os.path.isdir(target.folder):
        raise UsageError(
            f"The session's folder, {target.folder}, is gone. Create it again to resume there."
        )
    command = [os.path.abspath(program), *arguments]
    environment = {**os.environ, "PWD": target.folder, **target.environment}
    if sys.platform != "win32":
        os.chdir(target.folder)
        os.execve(command[0], command, environment)
    return subprocess.call(command, cwd=target.folder, env=environment)
