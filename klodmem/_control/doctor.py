"""Checks of the set-up, each with its fix. The agents' files are only read."""

import os
import sqlite3
import stat
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import cache

from klodmem._agents import AGENTS, CLAUDE
from klodmem._agents.base import DAMAGED, UNKNOWN
from klodmem._answers.engine import Engine
from klodmem._answers.view import View
from klodmem._control.archive_check import find_damage
from klodmem._control.status import Status, archive_case, gather
from klodmem._disk.listing import Listing
from klodmem._errors import KlodmemError
from klodmem._index.watcher import Watcher
from klodmem._intake.discover import list_roots
from klodmem._keep.archive_files import MANIFEST
from klodmem._keep.policy import Policy
from klodmem._model import Caller, Finding, Notice, Source, Topic, Transcript

_SOON = 7  # days
_DAY = 86_400_000
_LISTED = 10


def examine(engine: Engine, folder: str) -> Iterator[Finding]:
    yield _sqlite()
    for agent in AGENTS.values():
        yield from agent.check_setup(engine.places, folder)
    try:
        policy = engine.policy
    except KlodmemError as error:
        yield Finding(
            "settings",
            "fail",
            str(error),
            "Mend that file. Until then nothing is indexed or searched.",
        )
        return
    uses_only_others = len(policy.agents) > 1 and not CLAUDE.has_history(policy.places.claude)
    yield Finding("settings", "ok", "settings and rules are readable")
    listing = list_roots(policy)
    yield from _roots(policy, listing, is_claude_missed=not uses_only_others)
    yield from _agents(policy, listing)

    def inspect(view: View) -> tuple[Status, list[Transcript]]:
        view.snapshot.check()
        return gather(engine, view), view.snapshot.transcripts.all()

    notices: tuple[Notice, ...] = ()
    try:
        (status, transcripts), notices = engine.view(inspect, Caller(folder))
    except KlodmemError as error:
        yield Finding("index", "fail", str(error), "Follow that advice, then run `klodmem index`.")
    else:
        yield from _index(status, notices)
        yield from _input(status)
        yield from _clean_up(policy, transcripts)
    yield _permissions(policy)
    yield _watcher(listing)
    yield from _archive(policy)


def _sqlite() -> Finding:
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE t USING fts5(a, tokenize='porter ascii')")
            db.execute("SELECT value FROM json_each('[]')")
    except sqlite3.Error as error:
        fix = "Reinstall with a Python whose SQLite has FTS5 and JSON: pipx reinstall --python PYTHON klodmem"
        return Finding("sqlite", "fail", f"SQLite {sqlite3.sqlite_version}: {error}", fix)
    return Finding("sqlite", "ok", f"SQLite {sqlite3.sqlite_version} with FTS5")


def _roots(policy: Policy, listing: Listing, *, is_claude_missed: bool) -> Iterator[Finding]:
    places = policy.places
    own = [path for path, _ in CLAUDE.locations(places).values()]
    unused = [path for path in own if listing.away.get(path) == "missing"]
    if not unused or not is_claude_missed:
        yield Finding(
            "roots",
            "ok",
            f"{len(listing.files):,} files to index, in the agents' and the settings' folders",
        )
    else:
        fix = f"Use {CLAUDE.title} once, or set {CLAUDE.variable} to its folder."
        yield Finding("roots", "warn", f"{unused[-1]} does not exist yet", fix)
    for path, reason in listing.away.items():
        if path not in unused and os.path.dirname(path) not in listing.away:
            fix = f"Mount it, make it readable, or correct {places.settings}. What is indexed of it is kept."
            yield Finding("roots", "fail", f"{path}: {reason}", fix)


def _agents(policy: Policy, listing: Listing) -> Iterator[Finding]:
    for agent in policy.agents[1:]:
        if agent.has_history(folder := agent.folder(policy.places)):
            yield Finding("agents", "ok", f"{agent.title} is read, from {folder}")
        elif any(found.agent == agent.name and found.origin for found in listing.files.values()):
            yield Finding("agents", "ok", f"{agent.title} is read, from `extra_roots`")
        else:
            fix = f"Use it once, set {agent.variable} to its folder, or run `klodmem agents off {agent.name}`."
            yield Finding(
                "agents", "warn", f"{agent.title} is on, but has no history in {folder}", fix
            )
    if unread := policy.unread_agents():
        titles = " and ".join(agent.title for agent in unread)
        yield Finding(
            "agents",
            "ok",
            f"the history of {titles} is here, and is not read; `klodmem agents on` reads it",
        )


def _index(status: Status, notices: tuple[Notice, ...]) -> Iterator[Finding]:
    yield Finding(
        "index",
        "ok",
        f"{status.index} is sound: {status.sessions:,} sessions, {status.notes:,} notes",
    )
    for notice in notices:
        is_stuck = notice.topic is Topic.UNWRITABLE
        yield Finding(
            "index", "fail" if is_stuck else "warn", notice.text, "Then run `klodmem index`."
        )
    for stage in status.stages:
        text = f"{stage.kind} {stage.label}: {stage.state}"
        fix = "Install it with `pipx inject klodmem PACKAGE`, check its settings, and run `klodmem index`."
        yield Finding("stages", "ok", text) if stage.ready else Finding("stages", "fail", text, fix)


def _input(status: Status) -> Iterator[Finding]:
    problems = [
        f"{path}: {problem}"
        for path, problem in status.problems.items()
        if not path.endswith(MANIFEST)
    ]
    for problem in problems[:_LISTED]:
        yield Finding(
            "input", "warn", problem, "Mend, split or rename it if it should be searched."
        )
    if more := len(problems[_LISTED:]):
        yield Finding(
            "input",
            "warn",
            f"and {more:,} more such files",
            "`klodmem status --json` lists them all.",
        )
    if damaged := status.skipped.get(DAMAGED):
        fix = "The rest of their files is read. `klodmem status` says where they are."
        yield Finding("input", "warn", f"{DAMAGED} in the agents' files: {damaged:,}", fix)
    unknown = {
        reason.removeprefix(UNKNOWN): n
        for reason, n in status.skipped.items()
        if reason.startswith(UNKNOWN)
    }
    if unknown:
        listed = ", ".join(f"{name} ({count:,})" for name, count in sorted(unknown.items()))
        fix = "They are skipped. If they hold conversation, upgrade klodmem."
        yield Finding("records", "warn", f"records that klodmem does not know: {listed}", fix)
    else:
        yield Finding("records", "ok", "every record type is known")


def _permissions(policy: Policy) -> Finding:
    places = policy.places
    if os.path.isdir(places.data) and not os.access(places.data, os.W_OK):
        return Finding(
            "permissions", "fail", f"{places.data} is read-only", f'chmod u+w "{places.data}"'
        )
    for path in (
        (places.data, places.database, places.rules, places.archive)
        if sys.platform != "win32"
        else ()
    ):
        if os.path.exists(path) and stat.S_IMODE(os.stat(path).st_mode) & 0o077:
            return Finding(
                "permissions", "warn", f"other users may read {path}", f'chmod go-rwx "{path}"'
            )
    return Finding("permissions", "ok", "the data folder is writable, and yours alone")


def _watcher(listing: Listing) -> Finding:
    watcher = Watcher(listing.watched, threading.Event())
    watcher.ready.wait(10)
    watcher.stop()
    if not watcher.error:
        return Finding("watcher", "ok", "changes can be watched")
    fix = "Searches rescan instead. On Linux, raise fs.inotify.max_user_watches and max_user_instances with sysctl."
    return Finding("watcher", "warn", f"the file watcher fails: {watcher.error}", fix)


def _archive(policy: Policy) -> Iterator[Finding]:
    try:
        damage = find_damage(policy.places.archive)
    except KlodmemError as error:
        damage = {policy.places.archive: str(error)}
    for folder, problem in list(damage.items())[:_LISTED]:
        fix = "Restore it from a backup, or run `klodmem archive check`."
        yield Finding("archive", "fail", f"{folder}: {problem}", fix)
    state = "on" if policy.archives(CLAUDE.name) else "off"
    yield Finding("archive", "ok", f"the archive is {state}: {archive_case(policy)}")


def _clean_up(policy: Policy, transcripts: list[Transcript]) -> Iterator[Finding]:
    """Names the sessions that their agent is about to delete, and that the archive will not keep."""
    archives, retention = cache(policy.archives), cache(policy.retention)
    soon = time.time() * 1000 + _SOON * _DAY
    doomed: Counter[tuple[str, float, str]] = Counter()
    for session in transcripts:
        place = session.agent, session.origin, session.cwd
        if session.source is not Source.TRANSCRIPT or session.subagent or archives(*place):
            continue
        days, chosen_by = retention(*place)
        if (
            days is not None
            and session.modified + days * _DAY < soon
            and not AGENTS[session.agent].spares(session)
        ):
            doomed[AGENTS[session.agent].title, days, chosen_by] += 1
    for (title, days, chosen_by), count in doomed.items():
        text = f"{count:,} session{'' if count == 1 else 's'} will be deleted within {_SOON} days"
        text += f" by {title}'s {days:g}-day clean-up" + (
            f", as {chosen_by} says" if chosen_by else ""
        )
        fix = "To keep them searchable, run `klodmem archive on`, which sets `archive = true`."
        yield Finding("clean-up", "warn", text, fix)
    if not doomed:
        yield Finding(
            "clean-up", "ok", f"no session will be lost to a clean-up within {_SOON} days"
        )
