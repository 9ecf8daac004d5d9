"""`klodmem status`."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from klodmem._control.status import Skipped, Status, gather
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine, open_terminal
from klodmem._front.cli.projects import print_projects
from klodmem._front.cli.terminal import Terminal
from klodmem._front.render.data import project_data
from klodmem._front.render.style import counted, short_path
from klodmem._model import texts

_LISTED = 15


def status(options: Options) -> int:
    engine = open_engine()
    terminal = open_terminal(engine)
    state, notices = engine.view(lambda view: gather(engine, view), caller())
    notes = texts(notices)
    if options.json:
        projects = [project_data(overview) for overview in state.projects]
        weeks = [{"monday": monday, "sessions": count} for monday, count in state.weeks]
        terminal.json(
            asdict(replace(state, projects=[]))
            | {"projects": projects, "weeks": weeks, "notices": notes}
        )
        return 0
    for note in notes:
        terminal.print(terminal.notice(note))
    for name, text in (*_totals(state), *_left_out(state)):
        terminal.say(f"{name:9} {text}")
    _print_activity(terminal, state)
    return 0


def _totals(state: Status) -> Iterator[tuple[str, str]]:
    archived = f" ({state.archived:,} from the archive)" if state.archived else ""
    history = [counted(state.subagents, "subagent"), counted(state.passages, "passage")]
    yield "Index", f"{short_path(state.index)}, {state.size / 1e6:.1f} MB"
    yield "History", ", ".join([counted(state.sessions, "session") + archived, *history])
    if len(state.agents) > 1:
        yield (
            "Agents",
            ", ".join(
                f"{name} ({counted(count, 'session')})" for name, count in state.agents.items()
            ),
        )
    yield "Memory", counted(state.notes, "note")
    archive = state.archive
    held = (
        f", {counted(archive.transcripts, 'transcript')}, {archive.size / 1e6:.1f} MB"
        if archive.transcripts
        else ""
    )
    damaged = (
        f"; {archive.damaged:,} damaged, see `klodmem archive check`" if archive.damaged else ""
    )
    yield "Archive", f"{'on' if archive.on else 'off'}{held}{damaged}"
    yield "", archive.why[0].upper() + archive.why[1:] + "."
    for file, count in archive.exceptions.items():
        yield (
            "",
            f"Not archived: {counted(count, 'session')}, because {short_path(file)} has sessions deleted.",
        )
    yield "Backlog", counted(state.backlog, "file") if state.backlog else "none"
    for folder, file in state.chosen.items():
        yield "Also read", f"{short_path(folder)}, chosen by {short_path(file)}"
    for stage in state.stages:
        backlog = "" if stage.backlog is None else f"; backlog {counted(stage.backlog, 'passage')}"
        skipped = (
            f"; skipped {counted(stage.skipped, 'passage')} that it fails on"
            if stage.skipped
            else ""
        )
        yield stage.kind.title(), f"{stage.label}: {stage.state}{backlog}{skipped}"


def _left_out(state: Status) -> Iterator[tuple[str, str]]:
    for reason, count in sorted(state.skipped.items()):
        yield "Skipped", f"{reason}: {count:,}"
        places = [each for each in state.skipped_at if each.reason == reason]
        yield from _at_most([("", _place(each)) for each in places], 5)
    yield from _at_most(
        [("Skipped", f"{short_path(path)}: {why}") for path, why in state.problems.items()], _LISTED
    )
    yield from (("Away", f"{short_path(path)}: {why}") for path, why in state.away.items())


def _place(skipped: Skipped) -> str:
    more = ", …" if skipped.count > len(skipped.lines) else ""
    return f"{short_path(skipped.path, 1000)}:{', '.join(map(str, skipped.lines))}{more}"


def _at_most(lines: list[tuple[str, str]], most: int) -> list[tuple[str, str]]:
    return (
        lines
        if len(lines) <= most
        else [*lines[:most], ("", f"and {len(lines) - most} more; --json lists all")]
    )


def _print_activity(terminal: Terminal, state: Status) -> None:
    if state.projects:
        terminal.print()
        print_projects(terminal, state.projects[:_LISTED])
        if len(state.projects) > _LISTED:
            terminal.say(f"and {len(state.projects) - _LISTED} more: klodmem projects")
    if state.weeks:
        terminal.print("\n" + terminal.paint("Sessions by week", "bold"))
        most = max(count for _, count in state.weeks)
        for monday, count in state.weeks:
            bar = "█" * -(-count * min(max(terminal.width - 20, 10), 40) // most)
            terminal.print(f"{monday} {count:4} {terminal.paint(bar, 'cyan')}".rstrip())
