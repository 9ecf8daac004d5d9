"""`klodmem archive`: its switch, its check, its folder, and restoring what is hidden."""

from klodmem._answers.engine import Engine
from klodmem._answers.view import View
from klodmem._config import change_setting
from klodmem._control import changes
from klodmem._control.archive import (
    HiddenSession,
    archive_of,
    check_archive,
    choose_folder,
    hidden_notes,
    hidden_sessions,
    machine_statuses,
    named_by,
)
from klodmem._control.doctor import describe_machine
from klodmem._control.status import what_the_archive_does
from klodmem._disk.files import printable
from klodmem._errors import StorageError, UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import open_engine
from klodmem._front.cli.report import report
from klodmem._front.render.data import timestamp
from klodmem._front.render.style import counted, day
from klodmem._keep.archive.note_folder import NoteCopy
from klodmem._model import Caller
from klodmem._text.clean import one_line

_SETTINGS = {"on": True, "off": False, "default": None}
_WHAT_IS_SHARED = (
    "It gets this machine's conversations from all projects, the latest text of its notes, and a "
    "copy of its forget and ignore rules.",
    "The copy is not encrypted, and redaction misses some secrets. Whoever can read the folder, "
    "or the service that syncs it, can read all of it.",
)


def archive(options: Options) -> int:
    """Run one of the command's actions."""
    action = options.action
    handlers = {"check": _check, "restore": _restore, "folder": _folder}
    if action not in (*_SETTINGS, *handlers):
        actions = "on, off, default, check, restore or folder"
        raise UsageError(f"`archive` takes {actions}; not {action[:40]!r}.")
    if action != "restore" and (options.list or options.notes):
        raise UsageError("--list and --notes go with `archive restore`.")
    if options.words and action not in ("restore", "folder"):
        raise UsageError(f"`archive {action}` takes no more words.")
    return handlers.get(action, _switch)(open_engine(wait=60), options)


def _switch(engine: Engine, options: Options) -> int:
    """Set or remove the setting `archive`."""
    setting = _SETTINGS[options.action]
    change_setting(engine.places, "archive", setting)
    folder = archive_of(engine.policy).folder
    if setting is False:
        line = f"The archive is off. What it holds stays searchable, until you delete {folder}"
        return report(options, {"archive": False}, line)

    engine.index.sync()
    if setting is None:
        line = f"The setting is removed: {what_the_archive_does(engine.policy)}."
        return report(options, {"archive": None}, line)
    if engine.index.indexer.archive_error:
        raise StorageError(f"The archive is on, but behind. {engine.index.indexer.archive_error}")
    count = sum(machine.transcripts for machine in machine_statuses(engine.policy))
    return report(
        options,
        {"archive": True, "transcripts": count},
        "The archive is on. It keeps every session searchable, even one that you delete yourself.",
        f"It holds {counted(count, 'transcript')}. Back it up: {folder}",
    )


def _check(engine: Engine, options: Options) -> int:
    """Read the whole archive. Exit 1 if damage remains."""
    check = check_archive(engine)
    lines = [f"Read {counted(check.transcripts, 'archived transcript')}."]
    lines += [f"Mended: {folder}" for folder in check.mended]
    lines += [f"Damaged: {folder}: {problem}" for folder, problem in check.damage.items()]
    if check.damage:
        lines.append("All that can be read stays searchable. Restore those files from a backup.")
        lines.append("To give one up, delete it. A missing segment is reported only this once.")
    error = engine.index.indexer.archive_error
    if error:
        lines.append(error)
    is_sound = not (check.damage or error)
    report(options, {"ok": is_sound, **check._asdict()}, *lines)
    return 0 if is_sound else 1


def _folder(engine: Engine, options: Options) -> int:
    """Print the archive's folder, or choose another."""
    before = archive_of(engine.policy)
    if len(options.words) > 1:
        raise UsageError("`archive folder` takes one folder. Put quotes around one with spaces.")
    if not options.words:
        folder = printable(before.folder)
        if not options.json:
            print(folder)  # Nothing wraps it, so that a script can use it.
            return 0
        return report(options, {"folder": folder, "machine": before.machine or None})

    choose_folder(engine, options.words[0])
    now = archive_of(engine.policy)
    machines = machine_statuses(engine.policy)
    lines = [f"The archive is in {printable(now.folder)}", *_WHAT_IS_SHARED]
    if engine.policy.settings.archive is False:
        lines.append("The archive is off here, so this machine adds nothing new.")
    if before.is_away and before.folder != now.folder:
        lines.append(f"{printable(before.folder)} is not mounted, so what it holds has not moved.")
    lines += [f"  {describe_machine(machine)}" for machine in machines]
    lines.append("Run the same command on your other machines.")
    return report(options, {"folder": printable(now.folder), "machine": now.machine}, *lines)


def _restore(engine: Engine, options: Options) -> int:
    """Name what is hidden, and unless only asked for the list, show it again."""
    engine.index.sync()

    def find(view: View) -> tuple[list[HiddenSession], list[NoteCopy], list[dict[str, object]]]:
        """Return the hidden sessions and notes that are asked for, and the sessions as data."""
        sessions = hidden_sessions(view.snapshot, engine.policy)
        notes = hidden_notes(engine.policy)
        if options.words:
            sessions, notes = named_by(options.words, sessions, notes)
        return sessions, notes, _session_data(view, sessions)

    (sessions, notes, listed), _ = engine.view(find, Caller())
    # Agents delete notes that are out of date, so those come back only when asked for.
    takes_notes = options.notes or options.words
    chosen_notes = notes if takes_notes else []
    lines = [_session_line(session) for session in listed]
    lines += [f"{note.path}  {day(note.modified)}" for note in chosen_notes]

    marks = {mark for hidden in sessions for mark in hidden.marks}
    marks.update(note.gone for note in chosen_notes)
    amounts = counted(len(listed), "session")
    if chosen_notes:
        amounts += f" and {counted(len(chosen_notes), 'note')}"
    if not marks:
        lines.append("No session is hidden.")
    elif options.list:
        lines.append(f"Hidden: {amounts}. `klodmem archive restore [REF…]` shows them again.")
    else:
        changes.restore(engine, marks)
        lines.append(f"Restored {amounts}.")
        if chosen_notes:
            advice = "To put one back, run: klodmem show --raw NAME > FILE"
            lines.append(f"The notes can be searched, but their files are not written. {advice}")
    if notes and not takes_notes:
        lines.append(f"The archive also has {counted(len(notes), 'deleted note')}. Add --notes.")
    data: dict[str, object] = {"sessions": listed, "notes": [note.path for note in chosen_notes]}
    return report(options, data, *lines)


def _session_data(view: View, sessions: list[HiddenSession]) -> list[dict[str, object]]:
    """Describe each hidden session once, together with its subagents."""
    families: dict[str, list[HiddenSession]] = {}
    for hidden in sessions:
        families.setdefault(hidden.transcript.family, []).append(hidden)
    listed: list[dict[str, object]] = []
    for family, members in families.items():
        main = min(members, key=lambda member: bool(member.transcript.parent)).transcript
        identities = {message.identity for member in members for message in member.messages}
        listed.append(
            {
                "ref": view.handle(family),
                "session": main.session,
                "agent": main.agent,
                "machine": main.machine or None,
                "project": view.projects.of(main.workspace).name,
                "title": one_line(main.title, 100),
                "last": timestamp(main.last),
                "messages": len(identities),
            }
        )
    return listed


def _session_line(session: dict[str, object]) -> str:
    """Describe a hidden session in one line."""
    facts = [session["project"], str(session["last"] or "")[:10], session["title"]]
    if session["machine"]:
        facts.append(f"on {session['machine']}")
    about = " · ".join(str(fact) for fact in facts if fact)
    count = session["messages"]
    return f"{session['ref']} {about}: {count} message{'' if count == 1 else 's'}"
