"""Sessions as text: in a list, and at the head of an outline."""

from typing import NamedTuple

from klodmem._answers.results import Made, Overview
from klodmem._disk.projects import base_name
from klodmem._front.render.style import Style, counted, day, label, period, provenance
from klodmem._search.snippets import Snippet
from klodmem._text.clean import one_line

_SHORT_HASH = 7


class _Layout(NamedTuple):
    room: int  # characters for a session, beyond its heading
    is_tight: bool = False  # a short heading, and no ending beside commits and pull requests
    has_endings: bool = True


# From the fullest to the barest. What a session made is the last thing to go.
_LAYOUTS = [_Layout(room) for room in range(420, 200, -30)]
_LAYOUTS += [_Layout(room, True, has_endings) for room in range(600, -1, -100) for has_endings in (True, False)]


def session_blocks(overviews: tuple[Overview, ...], style: Style) -> list[str]:
    """With as much detail as lets them all fit."""
    for layout in _LAYOUTS:
        blocks = [_session_block(overview, style, layout) for overview in overviews]
        if sum(map(len, blocks)) <= style.listing_budget:
            break
    return blocks


def _session_block(overview: Overview, style: Style, layout: _Layout) -> str:
    session, transcript = overview.session, overview.session.transcript
    parts = [one_line(session.title, 50 if layout.is_tight else 70), one_line(session.project.name, 40)]
    if layout.is_tight:
        parts.append(day(overview.active.last))
    else:
        parts += [period(*overview.active), transcript.branch and f"branch {one_line(transcript.branch, 30)}"]
        parts.append(size_of(overview))
    heading = style.hit(session.handle, "", Snippet(" · ".join(filter(None, parts + provenance(session)))))
    return "\n".join([*style.gap(), heading, *map(style.detail, _details(overview, layout))])


def _details(overview: Overview, layout: _Layout) -> list[str]:
    """Pull requests and commits are always named. Subjects, the ending and files get what room is left."""
    best, made = overview.best, _made_lines(overview, layout.room)
    lines = list(made)
    if best:
        lines.insert(0, f"match {best.ref} {label(best.form)} {one_line(best.made or best.snippet.text, 160)}")
    left = 0 if layout.is_tight else layout.room - sum(map(len, made))
    if overview.changed and (best or left >= 300):
        names = [base_name(path) for path in overview.changed[: 6 if best else 3]]
        lines.append(f"changed {files_line(overview.changed, names)}")
    if overview.ending and layout.has_endings and not (layout.is_tight and made):
        lines.append(f"ended {overview.ending.ref} {one_line(overview.ending.text, min(max(left, 100), 160))}")
    return lines


def _made_lines(overview: Overview, room: int) -> list[str]:
    width = room * 2 // 3 // max(len(overview.pulls) + len(overview.commits), 1)
    lines = _pull_lines(overview.pulls, width)
    if overview.commits:
        commits = overview.commits[-max(room // 20, 4) :]
        named = (_named(each.outcome.id[:_SHORT_HASH], each, width if each.outcome.id else 40) for each in commits)
        earlier = f" and {len(overview.commits) - len(commits)} earlier" if commits != overview.commits else ""
        lines.append(f"commits {'; '.join(named)}{earlier}")
    return lines


def _pull_lines(pulls: tuple[Made, ...], width: int) -> list[str]:
    lines = []
    for verb, is_only_linked in (("opened", False), ("linked", True)):
        if some := [each for each in pulls if each.outcome.is_only_linked == is_only_linked]:
            lines.append(f"{verb} PR " + "; ".join(_named(f"#{each.outcome.id}", each, width) for each in some))
    return lines


def _named(name: str, made: Made, width: int) -> str:
    """With its subject, unless too little of that would be left."""
    return f"{name} {one_line(made.outcome.subject, min(width, 72))}".strip() if width >= 24 else name


def size_of(overview: Overview) -> str:
    errors = f", {counted(overview.errors, 'error')}" if overview.errors else ""
    return f"{counted(overview.prompts, 'prompt')}, {counted(overview.messages, 'message')}{errors}"


def files_line(changed: tuple[str, ...], names: list[str]) -> str:
    more = f" and {len(changed) - len(names)} more" if len(changed) > len(names) else ""
    return ", ".join(one_line(name, 100) for name in names) + more


def overview_lines(overview: Overview, subagents: tuple[str, ...], style: Style) -> list[str]:
    folder = overview.session.transcript.cwd
    lines = [f"Size: {size_of(overview)}, up to line {overview.session.transcript.lines}"]
    if overview.changed:
        names = [path.removeprefix(folder + "/").removeprefix(folder + "\\") for path in overview.changed[:12]]
        lines.append(f"Changed: {files_line(overview.changed, names if folder else list(overview.changed[:12]))}")
    if subagents:
        lines.append(f"Subagents: {files_line(subagents, list(subagents[:20]))}")
    lines = [style.line(line) for line in lines]
    for title, made in (("Pull requests", overview.pulls), ("Commits", overview.commits)):
        if made:
            lines.append(f"{title}:" if len(made) <= 40 else f"{title}, the last 40 of {len(made)}:")
            lines += [style.detail(_made_line(each)) for each in made[-40:]]
    if overview.ending:
        lines.append(style.line(f"Ended at {overview.ending.ref}: {overview.ending.text}"))
    return lines


def _made_line(made: Made) -> str:
    outcome = made.outcome
    name = f"#{outcome.id}" if outcome.url else outcome.id or "(no hash)"
    subject = one_line(outcome.subject or outcome.url, 80)
    return f"{name} {subject} ({'linked ' if outcome.is_only_linked else ''}at {made.ref})"
