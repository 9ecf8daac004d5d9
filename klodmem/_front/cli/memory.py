"""`klodmem memory` and `klodmem memory check`."""

import os
from itertools import groupby

from klodmem._answers.listing import ProjectNotes, notes_by_project
from klodmem._answers.memory_check import NoteFinding, check_memory
from klodmem._answers.unsearched import deleted_notes_notices
from klodmem._answers.view import View
from klodmem._errors import UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine
from klodmem._front.cli.terminal import Terminal
from klodmem._front.cli.tool_flags import request_from
from klodmem._front.cli.wrapping import Span
from klodmem._front.render.data import finding_data, note_data
from klodmem._front.render.findings import summary_of
from klodmem._front.render.style import counted, heading_of, note_provenance, short_path
from klodmem._model import Notice, texts


def memory(options: Options) -> int:
    """Run `klodmem memory`."""
    if options.action is None:
        return _list_notes(options)
    if options.action != "check":
        raise UsageError(
            f"`memory` takes check or nothing; not {options.action[:40]!r}. "
            "To search the notes, run: klodmem search --memory WORDS"
        )
    if options.type:
        raise UsageError("`memory check` looks at notes of all types. Leave --type out.")
    return _check_notes(options)


def _list_notes(options: Options) -> int:
    """Print a line for each note, project by project."""
    request = request_from(options)

    def look_up(view: View) -> tuple[list[ProjectNotes], list[Notice]]:
        return notes_by_project(view, request), deleted_notes_notices(view.snapshot)

    (groups, hidden), notices = open_engine().view(look_up, caller())
    if not groups:
        notices += tuple(hidden)
    terminal = Terminal()
    if options.json:
        notes = [note_data(note, group.project) for group in groups for note in group.notes]
        terminal.json({"notes": notes, "notices": texts(notices)})
        return 0 if groups else 1

    blocks = [_project_block(terminal, group) for group in groups]
    if not groups:
        blocks = ["No such note is indexed." if request.filters else "No note is indexed."]
    elif terminal.for_person:
        hint = "Read one: klodmem show NAME    Find what is wrong: klodmem memory check"
        blocks.append(terminal.paint(hint, "dim"))
    _print(terminal, notices, "\n\n".join(blocks))
    return 0 if groups else 1


def _project_block(terminal: Terminal, group: ProjectNotes) -> str:
    """Return a project's heading and its notes."""
    rows = []
    for note in group.notes:
        description = heading_of(*note_provenance(note), note.description)
        row = [
            Span(note.name, "cyan"),
            Span(note.type, "green"),
            Span(terminal.day(note.time), "dim"),
            Span(description),
        ]
        rows.append(row)
    limits = [terminal.width // 3, len("instructions"), len("14 hours ago")]
    name = terminal.project(group.project) if group.project else "In no project"
    heading = terminal.heading(heading_of(name, counted(len(group.notes), "note")))
    return "\n".join([heading, *terminal.columns(rows, limits)])


def _check_notes(options: Options) -> int:
    """Print what is wrong with the notes, and return 1 if anything is."""
    project = request_from(options).project
    findings, notices = open_engine().view(lambda view: check_memory(view, project), caller())
    terminal = Terminal()
    if options.json:
        terminal.json({"findings": list(map(finding_data, findings)), "notices": texts(notices)})
    elif terminal.for_person:
        _print(terminal, notices, _findings_by_folder(terminal, findings))
    else:
        lines = [f"{each.path}:{each.line}: {each.kind}: {each.fix}" for each in findings]
        _print(terminal, notices, "\n".join([*lines, summary_of(findings)]))
    return 1 if findings else 0


def _findings_by_folder(terminal: Terminal, findings: list[NoteFinding]) -> str:
    """Return the findings under their folders, and then their counts."""

    def folder_of(finding: NoteFinding) -> str:
        return os.path.dirname(finding.path)

    lines = []
    for folder, in_folder in groupby(sorted(findings, key=folder_of), key=folder_of):
        lines.append(terminal.heading(short_path(folder)))
        for finding in in_folder:
            place = f"{os.path.basename(finding.path)}:{finding.line}"
            kind = finding.kind.replace("_", " ")
            lines.append(f"{terminal.paint(place, 'cyan')} {terminal.paint(kind, 'yellow')}")
            lines.append(terminal.detail(finding.fix))
        lines.append("")
    lines.append(terminal.line(summary_of(findings)))
    if findings:
        hint = "klodmem never edits a note. To have Claude mend them, ask it to check its memory."
        lines.append(terminal.line(hint))
    return "\n".join(lines)


def _print(terminal: Terminal, notices: tuple[Notice, ...], text: str) -> None:
    """Print the notices, and then a text that may be long."""
    terminal.page("\n".join([*map(terminal.notice, texts(notices)), text]))
