"""`klodmem status`."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from math import ceil

from klodmem._answers.unsearched import hidden_sessions_text
from klodmem._control.doctor import describe_machine
from klodmem._control.status import ArchiveStatus, Skipped, StageStatus, Status, gather
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine, open_terminal
from klodmem._front.cli.projects import print_projects
from klodmem._front.cli.terminal import Terminal
from klodmem._front.render.data import project_data, timestamp
from klodmem._front.render.style import counted, short_path
from klodmem._model import texts

_LISTED = 15  # projects or files
_LISTED_FOR_A_REASON = 5
_LONGEST_BAR = 40

_Row = tuple[str, str]  # a label, which is empty on a further line, and a text


def status(options: Options) -> int:
    """Show what is indexed and archived, and what was left out."""
    engine = open_engine()
    terminal = open_terminal(engine)
    state, notices = engine.view(lambda view: gather(engine, view), caller())
    if options.json:
        terminal.json(_status_data(state) | {"notices": texts(notices)})
        return 0
    for notice in texts(notices):
        terminal.print(terminal.notice(notice))
    for label, text in (*_totals(state), *_left_out(state)):
        terminal.say(f"{label:9} {text}")
    _print_activity(terminal, state)
    return 0


def _status_data(state: Status) -> dict[str, object]:
    """Return the status as JSON data."""
    data = asdict(replace(state, projects=[]))
    data["projects"] = [project_data(overview) for overview in state.projects]
    data["weeks"] = [{"monday": monday, "sessions": count} for monday, count in state.weeks]
    data["archive"]["machines"] = [
        machine._asdict() | {"last_write": timestamp(machine.last_write)}
        for machine in state.archive.machines
    ]
    if state.archive.hidden:
        data["archive"]["restore"] = "klodmem archive restore"
    return data


def _totals(state: Status) -> Iterator[_Row]:
    """Yield the rows that say how much is indexed."""
    yield "Index", f"{short_path(state.index)}, {state.size / 1e6:.1f} MB"
    sessions = counted(state.sessions, "session")
    if state.archived:
        sessions += f" ({state.archived:,} from the archive)"
    amounts = [sessions, counted(state.subagents, "subagent"), counted(state.passages, "passage")]
    yield "History", ", ".join(amounts)
    if len(state.agents) > 1:
        agents = [f"{name} ({counted(count, 'session')})" for name, count in state.agents.items()]
        yield "Agents", ", ".join(agents)
    yield "Memory", counted(state.notes, "note")
    yield from _archive_rows(state.archive)
    yield "Backlog", counted(state.backlog, "file") if state.backlog else "none"
    for folder, file in state.chosen.items():
        yield "Also read", f"{short_path(folder)}, chosen by {short_path(file)}"
    for stage in state.stages:
        yield stage.kind.title(), _describe_stage(stage)


def _archive_rows(archive: ArchiveStatus) -> Iterator[_Row]:
    """Yield the rows on the archive: its size, its setting, what is hidden, and the machines."""
    text = "on" if archive.on else "off"
    if archive.transcripts:
        text += f", {counted(archive.transcripts, 'transcript')}, {archive.size / 1e6:.1f} MB"
        text += f" in {short_path(archive.folder)}"
    if archive.damaged:
        text += f"; {archive.damaged:,} damaged, see `klodmem archive check`"
    yield "Archive", text
    yield "", archive.why[0].upper() + archive.why[1:] + "."
    for file, count in archive.exceptions.items():
        reason = f"{short_path(file)} has sessions deleted"
        yield "", f"Not archived: {counted(count, 'session')}, because {reason}."
    if archive.hidden:
        yield "Hidden", f"{hidden_sessions_text(archive.hidden)}."
        yield "", "`klodmem archive restore` shows them again."
    if archive.deleted_notes:
        notes = counted(archive.deleted_notes, "note")
        yield "Deleted", f"{notes}; `klodmem archive restore --notes` shows the archive's copies."
    for number, machine in enumerate(archive.machines):
        yield "" if number else "Machines", describe_machine(machine)


def _describe_stage(stage: StageStatus) -> str:
    """Say whether a stage works, and how far behind it is."""
    text = f"{stage.label}: {stage.state}"
    if stage.backlog is not None:
        text += f"; backlog {counted(stage.backlog, 'passage')}"
    if stage.skipped:
        text += f"; skipped {counted(stage.skipped, 'passage')} that it fails on"
    return text


def _left_out(state: Status) -> Iterator[_Row]:
    """Yield the rows on what was skipped or is out of reach."""
    for reason, count in sorted(state.skipped.items()):
        yield "Skipped", f"{reason}: {count:,}"
        places = [("", _lines_of(each)) for each in state.skipped_at if each.reason == reason]
        yield from _at_most(places, _LISTED_FOR_A_REASON)
    files = [("Skipped", f"{short_path(path)}: {why}") for path, why in state.problems.items()]
    yield from _at_most(files, _LISTED)
    for path, why in state.away.items():
        yield "Away", f"{short_path(path)}: {why}"


def _lines_of(skipped: Skipped) -> str:
    """Return a file's path with the first lines that were skipped in it."""
    lines = [str(line) for line in skipped.lines]
    if skipped.count > len(lines):
        lines.append("…")
    return f"{short_path(skipped.path, 1000)}:{', '.join(lines)}"


def _at_most(rows: list[_Row], most: int) -> list[_Row]:
    """Cut a list of rows short, and count the rest in a last one."""
    if len(rows) <= most:
        return rows
    return [*rows[:most], ("", f"and {len(rows) - most} more; --json lists all")]


def _print_activity(terminal: Terminal, state: Status) -> None:
    """Print the latest projects, and a bar for the sessions of each week."""
    if state.projects:
        terminal.print()
        print_projects(terminal, state.projects[:_LISTED])
        if len(state.projects) > _LISTED:
            terminal.say(f"and {len(state.projects) - _LISTED} more: klodmem projects")
    if state.weeks:
        terminal.print("\n" + terminal.paint("Sessions by week", "bold"))
        most = max(count for _, count in state.weeks)
        longest = min(max(terminal.width - 20, 10), _LONGEST_BAR)
        for monday, count in state.weeks:
            bar = terminal.paint("█" * ceil(longest * count / most), "cyan")
            terminal.print(f"{monday} {count:4} {bar}".rstrip())
