"""`klodmem resume`."""

import os
import shutil
import subprocess
import sys
from argparse import Namespace

from klodmem._answers.engine import KEYWORD_ONLY, Engine
from klodmem._answers.pages import choose_copy, resume_of
from klodmem._answers.results import Overview, Resume
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.cli.command import Command, Flag
from klodmem._front.cli.context import caller, open_engine
from klodmem._front.cli.terminal import Terminal
from klodmem._front.render.style import day, resume_command
from klodmem._search.refs import HistoryRef, parse_ref
from klodmem._model import Caller, Source
from klodmem._search.request import parse_request
from klodmem._text.clean import one_line

_CHOICES = 5


def resume(options: Namespace) -> int:
    engine, words = open_engine(), " ".join(options.words)
    may_ask = not options.print and bool(sys.stdin and sys.stdin.isatty())
    handle = _handle_in(engine, words) or _find(engine, words, may_ask=may_ask)
    target, _ = engine.view(lambda view: resume_of(view, choose_copy(view.snapshot, HistoryRef(handle))), Caller())
    if target is None:
        raise UsageError(f"Claude Code no longer has this session. Read what is left: klodmem show {handle}")
    if options.print:
        Terminal().print(resume_command(target))
        return 0
    return _run_claude(target)


def _handle_in(engine: Engine, words: str) -> str:
    """Empty unless the words are a ref."""
    try:
        ref = parse_ref(words)
    except UsageError:
        return ""
    if not isinstance(ref, HistoryRef):
        if os.path.isabs(ref.name):
            raise UsageError("That is a note. `resume` takes words, or the ref of a session or of a message in it.")
        return ""
    names, _ = engine.view(lambda view: view.snapshot.transcripts.names(ref.handle), Caller())
    return ref.handle if names or ref.first else ""


def _find(engine: Engine, words: str, *, may_ask: bool) -> str:
    given = {"query": words, "group": "session"} if words else {"project": "."}
    results = engine.search(["history"], parse_request({**given, "limit": 20}, "history"), caller(), KEYWORD_ONLY)
    if not results.sessions:
        raise NotFoundError("No session has those words." if words else "This project has no session yet.")
    # Where Claude Code has none of them left, the best is named so that it can be read.
    live = [each for each in results.sessions if each.session.transcript.source is Source.TRANSCRIPT] or [
        results.sessions[0]
    ]
    if not words:
        return min(live, key=lambda each: each.session.transcript.is_scripted).session.handle
    fitting = [each for each in live if _fit(each) >= 0.6 * _fit(live[0])][:_CHOICES]
    if may_ask and (len(fitting) > 1 or results.is_weak):
        return _choose(fitting)
    if results.is_weak:
        print(f"klodmem: only a weak match: {_described(live[0])}", file=sys.stderr)
    return live[0].session.handle


def _fit(overview: Overview) -> float:
    return min(overview.best.fit, 1) if overview.best else 0


def _described(overview: Overview) -> str:
    session = overview.session
    project, when = one_line(session.project.name, 30), day(overview.active.last)
    return f"{session.handle} {one_line(session.title, 50)} · {project} · {when}"


def _choose(overviews: list[Overview]) -> str:
    terminal = Terminal()
    for number, overview in enumerate(overviews, 1):
        terminal.say(f"{number}. {_described(overview)}")
    answer = terminal.ask(f"Resume which? [1-{len(overviews)}, Enter for 1]") or "1"
    if answer not in map(str, range(1, len(overviews) + 1)):
        raise UsageError(f"Nothing was resumed. Give a number from 1 to {len(overviews)}.")
    return overviews[int(answer) - 1].session.handle


def _run_claude(target: Resume) -> int:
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


_FLAGS = (Flag("print", "only print the command"),)
_SUMMARY = "reopen a session in its folder: by its ref, by words, or this project's latest"
COMMANDS = (Command("resume", resume, _SUMMARY, "flaky login test", "WORDS*", _FLAGS),)
