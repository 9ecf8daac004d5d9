"""Checks of the set-up, each with its fix. Claude Code's files are only read."""

import os
import shutil
import sqlite3
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

from klodmem._control.status import Status, gather
from klodmem._errors import KlodmemError
from klodmem._index.watcher import Watcher
from klodmem._notices import Notice, Topic
from klodmem._search.engine import Engine
from klodmem._search.read.describe import Describer
from klodmem._search.request import Caller
from klodmem._sources.discover import Listing, claude_settings, discover
from klodmem._sources.transcript import UNKNOWN, name_of
from klodmem._store.policy import Policy

REGISTER = "claude mcp add --scope user klodmem -- "
_SOON = 7  # days


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    level: Literal["ok", "warn", "fail"]
    text: str
    fix: str = ""


def examine(engine: Engine, folder: str) -> Iterator[Finding]:
    yield _sqlite()
    yield _registration(engine.places.claude, folder)
    try:
        policy = engine.policy
    except KlodmemError as error:
        yield Finding("settings", "fail", str(error), "Mend that file. Until then nothing is indexed or searched.")
        return
    yield Finding("settings", "ok", "settings and rules are readable")
    listing = discover(policy.places, policy.settings)
    yield from _roots(policy, listing)

    def inspect(describer: Describer) -> Status:
        describer.snapshot.check()
        return gather(engine, describer)

    try:
        status, notices = engine.view(inspect, Caller(folder))
    except KlodmemError as error:
        yield Finding("index", "fail", str(error), "Follow that advice, then run `klodmem index`.")
    else:
        yield from _index(status, notices)
    yield _permissions(policy)
    yield _watcher(listing)
    yield _clean_up(policy, listing)


def _sqlite() -> Finding:
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE t USING fts5(a, tokenize='porter ascii')")
            db.execute("SELECT value FROM json_each('[]')")
    except sqlite3.Error as error:
        fix = "Reinstall with a Python whose SQLite has FTS5 and JSON: pipx reinstall --python PYTHON klodmem"
        return Finding("sqlite", "fail", f"SQLite {sqlite3.sqlite_version}: {error}", fix)
    return Finding("sqlite", "ok", f"SQLite {sqlite3.sqlite_version} with FTS5")


def _has_klodmem(table: Any) -> bool:
    servers = table.get("mcpServers") if isinstance(table, dict) else None
    entries = [entry for entry in servers.values() if isinstance(entry, dict)] if isinstance(servers, dict) else []
    return any("klodmem" in f"{entry.get('command')} {entry.get('args')}" for entry in entries)


def _registration(claude: str, folder: str) -> Finding:
    beside = claude if os.environ.get("CLAUDE_CONFIG_DIR") else os.path.expanduser("~")
    config = claude_settings(os.path.join(beside, ".claude.json"))
    own = os.path.abspath(sys.argv[0])
    command = "klodmem" if shutil.which("klodmem") or own.endswith(".py") else f'"{own}"' if " " in own else own
    if _has_klodmem(config):
        return Finding("registration", "ok", "Claude Code has klodmem for all projects")
    projects = config.get("projects")
    local = [
        *(projects.values() if isinstance(projects, dict) else ()),
        claude_settings(os.path.join(folder, ".mcp.json")),
    ]
    if any(map(_has_klodmem, local)):
        return Finding("registration", "warn", "Claude Code has klodmem for some projects only", REGISTER + command)
    return Finding("registration", "fail", "klodmem is not registered with Claude Code", REGISTER + command)


def _roots(policy: Policy, listing: Listing) -> Iterator[Finding]:
    places = policy.places
    if places.projects not in listing.away:
        yield Finding(
            "roots",
            "ok",
            f"{len(listing.files):,} files to index, under {places.claude} and the settings' folders",
        )
    for path, reason in listing.away.items():
        if path == places.projects and reason == "missing":
            fix = "Use Claude Code once, or set CLAUDE_CONFIG_DIR to its folder."
            yield Finding("roots", "warn", f"{path} does not exist yet", fix)
        elif path != places.claude and path not in policy.settings.extra_roots:
            fix = f"Mount it, make it readable, or correct {places.settings}. What is indexed of it is kept."
            yield Finding("roots", "fail", f"{path}: {reason}", fix)


def _index(status: Status, notices: tuple[Notice, ...]) -> Iterator[Finding]:
    yield Finding("index", "ok", f"{status.index} is sound: {status.sessions:,} sessions, {status.notes:,} notes")
    for notice in notices:
        yield Finding(
            "index", "fail" if notice.topic is Topic.UNWRITABLE else "warn", notice.text, "Then run `klodmem index`."
        )
    for path, problem in list(status.problems.items())[:10]:
        yield Finding("input", "warn", f"{path}: {problem}", "Mend, split or rename it if it should be searched.")
    unknown = {reason.removeprefix(UNKNOWN): n for reason, n in status.skipped.items() if reason.startswith(UNKNOWN)}
    if unknown:
        listed = ", ".join(f"{name} ({count:,})" for name, count in sorted(unknown.items()))
        fix = "They are skipped. If they hold conversation, upgrade klodmem."
        yield Finding("records", "warn", f"record types that klodmem does not know: {listed}", fix)
    else:
        yield Finding("records", "ok", "every record type is known")
    for stage in status.stages:
        fix = (
            ""
            if stage.ready
            else "Install it with `pipx inject klodmem PACKAGE`, check its settings, and run `klodmem index`."
        )
        yield Finding("stages", "ok" if stage.ready else "fail", f"{stage.kind} {stage.label}: {stage.state}", fix)


def _permissions(policy: Policy) -> Finding:
    places = policy.places
    if os.path.isdir(places.data) and not os.access(places.data, os.W_OK):
        return Finding("permissions", "fail", f"{places.data} is read-only", f'chmod u+w "{places.data}"')
    for path in (places.data, places.index, places.rules, places.archive) if sys.platform != "win32" else ():
        if os.path.exists(path) and stat.S_IMODE(os.stat(path).st_mode) & 0o077:
            return Finding("permissions", "warn", f"other users may read {path}", f'chmod go-rwx "{path}"')
    return Finding("permissions", "ok", "the data folder is writable, and yours alone")


def _watcher(listing: Listing) -> Finding:
    watcher = Watcher(listing.watched, threading.Event())
    watcher.ready.wait(10)
    watcher.stop()
    if not watcher.error:
        return Finding("watcher", "ok", "changes can be watched")
    fix = "Searches rescan instead. On Linux, raise fs.inotify.max_user_watches and max_user_instances with sysctl."
    return Finding("watcher", "warn", f"the file watcher fails: {watcher.error}", fix)


def _clean_up(policy: Policy, listing: Listing) -> Finding:
    if policy.settings.archive:
        return Finding("clean-up", "ok", "the archive keeps conversations that Claude Code deletes")
    days = claude_settings(os.path.join(policy.places.claude, "settings.json")).get("cleanupPeriodDays")
    days = days if isinstance(days, int) else 30
    limit = time.time_ns() - (days - _SOON) * 86400 * 10**9
    doomed = {
        name_of(found.path)
        for found in listing.files.values()
        if found.source.is_transcript and not found.origin and found.size and found.mtime < limit
        if not os.path.basename(found.path).startswith("agent-")
    }
    text = f"{len(doomed):,} session{'s' * (len(doomed) != 1)} will be deleted within {_SOON} days"
    text += f" by Claude Code's {days}-day clean-up"
    fix = f"To keep them searchable, put `archive = true` in {policy.places.settings}"
    return Finding("clean-up", "warn" if doomed else "ok", text, fix if doomed else "")
