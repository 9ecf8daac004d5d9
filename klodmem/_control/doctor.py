"""Checks of the set-up, each with its fix. Claude Code's files are only read."""

import glob
import os
import sqlite3
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing

from klodmem._agents.base import UNKNOWN
from klodmem._agents.claude.folders import projects_folder
from klodmem._agents.claude.setup import check_registration
from klodmem._answers.engine import Engine
from klodmem._answers.sessions import View
from klodmem._control.archive_check import find_damage
from klodmem._control.status import Status, gather
from klodmem._disk.listing import Listing
from klodmem._errors import KlodmemError
from klodmem._index.watcher import Watcher
from klodmem._intake.discover import list_roots
from klodmem._keep.archive_files import MANIFEST
from klodmem._keep.policy import Policy
from klodmem._model import Caller, Finding, Notice, Source, Topic

_APPLICATION_FOLDERS = [
    os.path.join("~", *names) for names in (("Library", "Application Support"), ("AppData", "Roaming"), (".config",))
]
_SOON = 7  # days


def examine(engine: Engine, folder: str) -> Iterator[Finding]:
    yield _sqlite()
    yield check_registration(engine.places.claude, folder)
    try:
        policy = engine.policy
    except KlodmemError as error:
        yield Finding("settings", "fail", str(error), "Mend that file. Until then nothing is indexed or searched.")
        return
    yield Finding("settings", "ok", "settings and rules are readable")
    listing = list_roots(policy)
    yield from _roots(policy, listing)

    def inspect(view: View) -> Status:
        view.snapshot.check()
        return gather(engine, view)

    notices: tuple[Notice, ...] = ()
    try:
        status, notices = engine.view(inspect, Caller(folder))
    except KlodmemError as error:
        yield Finding("index", "fail", str(error), "Follow that advice, then run `klodmem index`.")
    else:
        yield from _index(status, notices)
    yield _permissions(policy)
    yield _watcher(listing)
    yield from _archive(policy, listing, notices)
    yield from _desktop_tasks(policy, listing)


def _sqlite() -> Finding:
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE t USING fts5(a, tokenize='porter ascii')")
            db.execute("SELECT value FROM json_each('[]')")
    except sqlite3.Error as error:
        fix = "Reinstall with a Python whose SQLite has FTS5 and JSON: pipx reinstall --python PYTHON klodmem"
        return Finding("sqlite", "fail", f"SQLite {sqlite3.sqlite_version}: {error}", fix)
    return Finding("sqlite", "ok", f"SQLite {sqlite3.sqlite_version} with FTS5")


def _roots(policy: Policy, listing: Listing) -> Iterator[Finding]:
    places = policy.places
    if projects_folder(places) not in listing.away:
        yield Finding(
            "roots",
            "ok",
            f"{len(listing.files):,} files to index, under {places.claude} and the settings' folders",
        )
    for path, reason in listing.away.items():
        if path == projects_folder(places) and reason == "missing":
            fix = "Use Claude Code once, or set CLAUDE_CONFIG_DIR to its folder."
            yield Finding("roots", "warn", f"{path} does not exist yet", fix)
        elif path != places.claude and os.path.join(path, "projects") not in listing.away:
            fix = f"Mount it, make it readable, or correct {places.settings}. What is indexed of it is kept."
            yield Finding("roots", "fail", f"{path}: {reason}", fix)


def _index(status: Status, notices: tuple[Notice, ...]) -> Iterator[Finding]:
    yield Finding("index", "ok", f"{status.index} is sound: {status.sessions:,} sessions, {status.notes:,} notes")
    for notice in notices:
        yield Finding(
            "index", "fail" if notice.topic is Topic.UNWRITABLE else "warn", notice.text, "Then run `klodmem index`."
        )
    problems = [(path, problem) for path, problem in status.problems.items() if not path.endswith(MANIFEST)]
    for path, problem in problems[:10]:
        yield Finding("input", "warn", f"{path}: {problem}", "Mend, split or rename it if it should be searched.")
    unknown = {reason.removeprefix(UNKNOWN): n for reason, n in status.skipped.items() if reason.startswith(UNKNOWN)}
    if unknown:
        listed = ", ".join(f"{name} ({count:,})" for name, count in sorted(unknown.items()))
        fix = "They are skipped. If they hold conversation, upgrade klodmem."
        yield Finding("records", "warn", f"records that klodmem does not know: {listed}", fix)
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
    for path in (places.data, places.database, places.rules, places.archive) if sys.platform != "win32" else ():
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


def _archive(policy: Policy, listing: Listing, notices: tuple[Notice, ...]) -> Iterator[Finding]:
    try:
        damage = find_damage(policy.places.archive)
    except KlodmemError as error:
        damage = {policy.places.archive: str(error)}
    for folder, problem in list(damage.items())[:10]:
        yield Finding(
            "archive", "fail", f"{folder}: {problem}", "Restore it from a backup, or run `klodmem archive check`."
        )
    if not policy.settings.archive:
        yield _clean_up(policy, listing)
    elif not (damage or any(notice.topic is Topic.UNWRITABLE for notice in notices)):
        yield Finding("clean-up", "ok", "the archive is whole, and keeps conversations that Claude Code deletes")


def _clean_up(policy: Policy, listing: Listing) -> Finding:
    days = policy.retention("claude").days or 30
    limit = time.time_ns() - (days - _SOON) * 86400 * 10**9
    own = [found for found in listing.files.values() if found.source is Source.TRANSCRIPT and not found.origin]
    old = [found.path for found in own if found.size and found.mtime < limit]
    doomed = len({path for path in old if not os.path.basename(path).startswith("agent-")})
    text = f"{doomed:,} session{'' if doomed == 1 else 's'} will be deleted within {_SOON} days"
    text += f" by Claude Code's {days}-day clean-up"
    fix = "To keep them searchable, run `klodmem archive on`, which sets `archive = true`."
    return Finding("clean-up", "warn", text, fix) if doomed else Finding("clean-up", "ok", text)


def _desktop_tasks(policy: Policy, listing: Listing) -> Iterator[Finding]:
    """Claude Desktop gives each of its tasks a Claude Code folder of its own."""
    read = {found.origin for found in listing.files.values()}
    for application in _APPLICATION_FOLDERS:
        pattern = os.path.join(application, "Claude", "local-agent-mode-sessions", "*", "*", "*", ".claude")
        roots = glob.glob(os.path.expanduser(pattern))
        if unread := [
            root
            for root in roots
            if root not in read and glob.glob(os.path.join(glob.escape(root), "projects", "*", "*"))
        ]:
            fix = f"Add '{pattern}' to `extra_roots` in {policy.places.settings}"
            yield Finding("roots", "warn", f"{len(unread):,} of Claude Desktop's tasks are not indexed", fix)
