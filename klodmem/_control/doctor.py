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
from klodmem._agents.reader import DAMAGED, UNKNOWN
from klodmem._answers.engine import Engine
from klodmem._answers.memory_check import check_memory
from klodmem._answers.unsearched import hidden_sessions_text
from klodmem._answers.view import View
from klodmem._control.archive import MachineStatus, archive_of, find_damage
from klodmem._control.status import ArchiveStatus, Status, gather, what_the_archive_does
from klodmem._disk.files import is_within
from klodmem._disk.listing import MISSING, Listing
from klodmem._errors import KlodmemError
from klodmem._index.watcher import Watcher
from klodmem._intake.discover import list_roots
from klodmem._keep.policy import Policy
from klodmem._model import DAY_MS, Caller, Finding, Notice, Source, Topic, Transcript

_SOON_DAYS = 7
_LISTED = 10  # findings of one kind


def examine(engine: Engine, folder: str) -> Iterator[Finding]:
    """Run every check. `folder` is where the user is."""
    yield _check_sqlite()
    for agent in AGENTS.values():
        yield from agent.check_setup(engine.places, folder)
    try:
        policy = engine.policy
    except KlodmemError as error:
        fix = "Mend that file. Until then nothing is indexed or searched."
        yield Finding("settings", "fail", str(error), fix)
        return
    yield Finding("settings", "ok", "settings and rules are readable")

    listing = list_roots(policy)
    yield from _check_roots(policy, listing)
    yield from _check_agents(policy, listing)
    yield from _check_index(engine, folder)
    yield _check_permissions(policy)
    yield _check_watcher(listing)
    yield from _check_archive(policy)


def _check_sqlite() -> Finding:
    """Check that SQLite has FTS5 and JSON."""
    version = f"SQLite {sqlite3.sqlite_version}"
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE t USING fts5(a, tokenize='porter ascii')")
            db.execute("SELECT value FROM json_each('[]')")
    except sqlite3.Error as error:
        fix = (
            "Reinstall with a Python whose SQLite has FTS5 and JSON: "
            "pipx reinstall --python PYTHON klodmem"
        )
        return Finding("sqlite", "fail", f"{version}: {error}", fix)
    return Finding("sqlite", "ok", f"{version} with FTS5")


def _check_roots(policy: Policy, listing: Listing) -> Iterator[Finding]:
    """Check that the folders to index are there."""
    places = policy.places
    claudes = [path for path, _ in CLAUDE.locations(places).values()]
    never_used = [path for path in claudes if listing.away.get(path) == MISSING]
    uses_only_others = len(policy.agents) > 1 and not CLAUDE.has_history(places.claude)
    if never_used and not uses_only_others:
        fix = f"Use {CLAUDE.title} once, or set {CLAUDE.variable} to its folder."
        yield Finding("roots", "warn", f"{never_used[-1]} does not exist yet", fix)
    else:
        text = f"{len(listing.files):,} files to index, in the agents' and the settings' folders"
        yield Finding("roots", "ok", text)

    fix = (
        f"Mount it, make it readable, or correct {places.settings}. What is indexed of it is kept."
    )
    for path, reason in listing.away.items():
        if path not in never_used and os.path.dirname(path) not in listing.away:
            yield Finding("roots", "fail", f"{path}: {reason}", fix)


def _check_agents(policy: Policy, listing: Listing) -> Iterator[Finding]:
    """Check that each other agent that is on has a history."""
    in_extra_roots = {file.agent for file in listing.files.values() if file.origin}
    for agent in policy.agents:
        if agent is CLAUDE:
            continue
        folder = agent.folder(policy.places)
        if agent.has_history(folder):
            yield Finding("agents", "ok", f"{agent.title} is read, from {folder}")
        elif agent.name in in_extra_roots:
            yield Finding("agents", "ok", f"{agent.title} is read, from `extra_roots`")
        else:
            turn_off = f"`klodmem agents off {agent.name}`"
            fix = f"Use it once, set {agent.variable} to its folder, or run {turn_off}."
            text = f"{agent.title} is on, but has no history in {folder}"
            yield Finding("agents", "warn", text, fix)

    unread = " and ".join(agent.title for agent in policy.unread_agents())
    if unread:
        text = f"the history of {unread} is here, and is not read; `klodmem agents on` reads it"
        yield Finding("agents", "ok", text)


def _check_index(engine: Engine, folder: str) -> list[Finding]:
    """Read the whole index, and run the checks that need it."""

    def inspect(view: View) -> list[Finding]:
        """Read every page of the index, and run the checks that need it."""
        view.snapshot.check()
        status = gather(engine, view)
        counts = f"{status.sessions:,} sessions, {status.notes:,} notes"
        return [
            Finding("index", "ok", f"{status.index} is sound: {counts}"),
            *_check_stages(status),
            *_check_input(status),
            *_check_clean_up(engine.policy, view.snapshot.transcripts.all()),
            *_check_sharing(status.archive),
            _check_notes(view),
        ]

    try:
        findings, notices = engine.view(inspect, Caller(folder))
    except KlodmemError as error:
        fix = "Follow that advice, then run `klodmem index`."
        return [Finding("index", "fail", str(error), fix)]
    return [*map(_finding_for, notices), *findings]


def _finding_for(notice: Notice) -> Finding:
    """Turn a notice that the index is behind into a finding."""
    fix = "Then run `klodmem index`."
    if notice.topic is Topic.UNWRITABLE:
        return Finding("index", "fail", notice.text, fix)
    return Finding("index", "warn", notice.text, fix)


def _check_stages(status: Status) -> Iterator[Finding]:
    """Check that each optional stage works."""
    fix = "Run `pipx inject klodmem PACKAGE`, check its settings, and run `klodmem index`."
    for stage in status.stages:
        text = f"{stage.kind} {stage.label}: {stage.state}"
        if stage.ready:
            yield Finding("stages", "ok", text)
        else:
            yield Finding("stages", "fail", text, fix)


def _check_input(status: Status) -> Iterator[Finding]:
    """Name the files, lines and records that were skipped. The archive has a check of its own."""
    problems = [
        f"{path}: {problem}"
        for path, problem in status.problems.items()
        if not is_within(path, status.archive.folder)
    ]
    for problem in problems[:_LISTED]:
        yield Finding(
            "input", "warn", problem, "Mend, split or rename it if it should be searched."
        )
    if len(problems) > _LISTED:
        text = f"and {len(problems) - _LISTED:,} more such files"
        yield Finding("input", "warn", text, "`klodmem status --json` lists them all.")
    if DAMAGED in status.skipped:
        text = f"{DAMAGED} in the agents' files: {status.skipped[DAMAGED]:,}"
        fix = "The rest of their files is read. `klodmem status` says where they are."
        yield Finding("input", "warn", text, fix)

    unknown = [
        f"{reason.removeprefix(UNKNOWN)} ({count:,})"
        for reason, count in sorted(status.skipped.items())
        if reason.startswith(UNKNOWN)
    ]
    if unknown:
        text = f"records that klodmem does not know: {', '.join(unknown)}"
        fix = "They are skipped. If they hold conversation, upgrade klodmem."
        yield Finding("records", "warn", text, fix)
    else:
        yield Finding("records", "ok", "every record type is known")


def _check_notes(view: View) -> Finding:
    """Count what `memory check` finds. That is no fault of the set-up, so it never fails."""
    count = len(check_memory(view))
    if not count:
        return Finding("memory", "ok", "nothing is wrong with the memory files")
    text = f"{count:,} finding{'' if count == 1 else 's'} in the memory files"
    return Finding("memory", "warn", text, "`klodmem memory check` says what to do about each.")


def _check_permissions(policy: Policy) -> Finding:
    """Check that the data folder is writable, and that no other user can read it."""
    places = policy.places
    if os.path.isdir(places.data) and not os.access(places.data, os.W_OK):
        fix = f'chmod u+w "{places.data}"'
        return Finding("permissions", "fail", f"{places.data} is read-only", fix)
    if sys.platform != "win32":
        for path in (places.data, places.database, places.rules, archive_of(policy).local_folder):
            if os.path.exists(path) and stat.S_IMODE(os.stat(path).st_mode) & 0o077:
                fix = f'chmod go-rwx "{path}"'
                return Finding("permissions", "warn", f"other users may read {path}", fix)
    return Finding("permissions", "ok", "the data folder is writable, and yours alone")


def _check_watcher(listing: Listing) -> Finding:
    """Start a watcher for a moment, to see whether the system allows it."""
    watcher = Watcher(listing.watched, threading.Event())
    watcher.ready.wait(10)
    watcher.stop()
    if not watcher.error:
        return Finding("watcher", "ok", "changes can be watched")
    fix = (
        "Searches rescan instead. On Linux, raise fs.inotify.max_user_watches and "
        "max_user_instances with sysctl."
    )
    return Finding("watcher", "warn", f"the file watcher fails: {watcher.error}", fix)


# The archive


def _check_archive(policy: Policy) -> Iterator[Finding]:
    """Name the archive's damaged folders, and say whether it is on."""
    for folder, problem in list(find_damage(policy).items())[:_LISTED]:
        text = f"{folder.path}: {problem}"
        if folder.machine:
            fix = f"Wait for it to be synced, or run `klodmem archive check` on {folder.machine}."
            yield Finding("archive", "warn", text, fix)
        else:
            fix = "Restore it from a backup, or run `klodmem archive check`."
            yield Finding("archive", "fail", text, fix)
    state = "on" if policy.archives(CLAUDE.name) else "off"
    yield Finding("archive", "ok", f"the archive is {state}: {what_the_archive_does(policy)}")


def _check_sharing(archive: ArchiveStatus) -> Iterator[Finding]:
    """Tell what is hidden, and which machines write to the archive."""
    if archive.hidden:
        fix = "Run `klodmem archive restore`, or destroy them with `klodmem forget --vanished`."
        yield Finding("hidden", "warn", hidden_sessions_text(archive.hidden), fix)
    if archive.away:
        text = f"{archive.folder} is missing or empty, so new text waits on this machine"
        fix = "Mount it. If it is gone for good, run `klodmem archive folder DIR`."
        yield Finding("archive", "warn", text, fix)
    for machine in archive.machines:
        if machine.is_newer:
            text = f"{machine.name} runs a newer klodmem, so its sessions and rules are not read"
            yield Finding("machines", "warn", text, "Upgrade klodmem here.")
        else:
            yield Finding("machines", "ok", describe_machine(machine))


def describe_machine(machine: MachineStatus) -> str:
    """Name a machine, and say when it last wrote to the archive."""
    name = f"{machine.name} (this one)" if machine.is_this_one else machine.name
    if not machine.last_write:
        return f"{name} has written nothing yet"
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(machine.last_write / 1000))
    return f"{name} last wrote on {when}"


def _check_clean_up(policy: Policy, transcripts: list[Transcript]) -> Iterator[Finding]:
    """Count the sessions that their agent is about to delete, and that are not archived."""
    archives = cache(policy.archives)
    retention = cache(policy.retention)
    soon = time.time() * 1000 + _SOON_DAYS * DAY_MS
    doomed: Counter[tuple[str, float, str]] = Counter()
    for session in transcripts:
        place = session.agent, session.origin, session.cwd
        if session.source is not Source.TRANSCRIPT or session.subagent or archives(*place):
            continue
        days, chosen_by = retention(*place)
        if days is not None and session.modified + days * DAY_MS < soon:
            doomed[AGENTS[session.agent].title, days, chosen_by] += 1

    for (agent, days, chosen_by), count in doomed.items():
        sessions = "1 session" if count == 1 else f"{count:,} sessions"
        clean_up = f"{agent}'s {days:g}-day clean-up"
        text = f"{sessions} will be deleted within {_SOON_DAYS} days by {clean_up}"
        if chosen_by:
            text += f", as {chosen_by} says"
        fix = "To keep them searchable, run `klodmem archive on`, which sets `archive = true`."
        yield Finding("clean-up", "warn", text, fix)
    if not doomed:
        text = f"no session will be lost to a clean-up within {_SOON_DAYS} days"
        yield Finding("clean-up", "ok", text)
