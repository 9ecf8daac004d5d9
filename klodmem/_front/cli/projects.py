"""`klodmem projects`."""

from collections import Counter
from collections.abc import Sequence

from klodmem._answers import listing
from klodmem._answers.results import ProjectOverview
from klodmem._answers.session_types import OpenWork
from klodmem._answers.view import View
from klodmem._disk.projects import base_name
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine
from klodmem._front.cli.terminal import Terminal
from klodmem._front.cli.wrapping import Span
from klodmem._front.render.data import open_work_data, project_data
from klodmem._front.render.style import day, short_path
from klodmem._model import texts
from klodmem._search.projects import Project

_WIDE = 120  # columns from which there is room for the counts
_NO_WORK = OpenWork("", "", "", ())


def projects(options: Options) -> int:
    """Run `klodmem projects`. A pipe gets the counts, and a person what is open."""
    terminal = Terminal()

    def gather(view: View) -> tuple[list[ProjectOverview], dict[Project, OpenWork]]:
        shows_work = options.json or terminal.for_person
        return listing.projects(view), listing.latest_work(view) if shows_work else {}

    (overviews, work), notices = open_engine().view(gather, caller())
    if options.json:
        data = [
            project_data(overview) | open_work_data(work.get(overview.project, _NO_WORK))
            for overview in overviews
        ]
        terminal.json({"projects": data, "notices": texts(notices)})
        return 0 if overviews else 1

    for notice in texts(notices):
        terminal.print(terminal.notice(notice))
    if not overviews:
        terminal.say("No project is indexed. `klodmem doctor` shows where klodmem looks.")
        return 1
    if terminal.for_person:
        _print_morning_view(terminal, overviews, work, show_all=options.all)
    else:
        print_projects(terminal, overviews)
    return 0


def print_projects(terminal: Terminal, overviews: Sequence[ProjectOverview]) -> None:
    """Print a table of projects with their folders and counts."""
    rows: list[Sequence[object]] = [("Project", "Folder", "Sessions", "Notes", "Last active")]
    for overview in overviews:
        project = overview.project
        folder = short_path(project.path)
        rows.append((project.name, folder, overview.sessions, overview.notes, day(overview.last)))
    terminal.table(rows, left=2)


def _print_morning_view(
    terminal: Terminal,
    overviews: list[ProjectOverview],
    work: dict[Project, OpenWork],
    *,
    show_all: bool,
) -> None:
    """Print a line for each project, with where its latest session left off."""
    shown = overviews
    room = max(terminal.height - 4, 1)  # less the command, the heading, the footer and the prompt
    if len(overviews) > room + 1 and not (show_all or terminal.pager):
        shown = overviews[:room]

    names = Counter(overview.project.name for overview in overviews)
    headings = ["Project", "Active", "Sessions", "Notes", "Branch", "PR", "Open request"]
    rows = [[Span(heading, "bold") for heading in headings]]
    for overview in shown:
        name = terminal.project(overview.project)
        if names[overview.project.name] > 1:
            name = _with_parent_folder(overview.project)
        rows.append(_row(terminal, name, overview, work.get(overview.project, _NO_WORK)))

    share = terminal.width // 5
    limits = [share + 2, len("14 hours ago"), len("Sessions"), len("Notes"), share, 12]
    if terminal.width < _WIDE:
        counts = slice(headings.index("Sessions"), headings.index("Notes") + 1)
        del limits[counts]
        for row in rows:
            del row[counts]
    lines = terminal.columns(rows, limits)
    if len(shown) < len(overviews):
        footer = f"and {len(overviews) - len(shown)} older ones: klodmem projects --all"
        lines.append(terminal.paint(footer, "dim"))
    terminal.page("\n".join(lines))


def _with_parent_folder(project: Project) -> str:
    """Return a name that tells a project from others of the same name."""
    parent = project.path.rstrip("/\\").removesuffix(base_name(project.path))
    return f"{project.name} ({base_name(parent)})"


def _row(terminal: Terminal, name: str, overview: ProjectOverview, work: OpenWork) -> list[Span]:
    """Return the cells of a project's line."""
    pull_request = ""
    if work.pull_requests:
        *earlier, latest = work.pull_requests
        pull_request = f"#{latest.id} +{len(earlier)}" if earlier else f"#{latest.id}"
    return [
        Span(name, "cyan"),
        Span(terminal.day(overview.last), "dim"),
        Span(f"{overview.sessions:,}", "dim"),
        Span(f"{overview.notes:,}", "dim"),
        Span(work.branch),
        Span(pull_request, "green"),
        Span(work.request, "yellow"),
    ]
