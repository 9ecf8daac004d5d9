"""Sessions as text: in a list, and at the head of an outline."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from klodmem._answers.results import Made, Overview
from klodmem._answers.session_types import HandOver, Outcome, State
from klodmem._disk.projects import base_name
from klodmem._front.render.style import Style, counted, day, heading_of, label, period, provenance
from klodmem._search.snippets import Snippet
from klodmem._text.clean import one_line

SHORT_HASH = 7
NO_SUBJECT = "(a commit with no subject shown)"
UNFINISHED = (State.OPEN, State.INTERRUPTED)
_DETAILED = 3  # sessions that match a query
_OUTLINED = 40  # commits, and as many pull requests
_STATES = {
    State.ANSWERED: "answered",
    State.WAITING: "answered with a question",
    State.OPEN: "still open",
    State.INTERRUPTED: "interrupted and still open",
    State.UNKNOWN: "its answer is not kept",
}


class _Layout(NamedTuple):
    is_tight: bool = (
        False  # only titles and what was made, under a heading for each day and project
    )
    has_hashes: bool = True
    subject: int = 200  # characters
    commits: int = 100  # of each session


# From the fullest to the barest. A commit loses its hash before its subject, and is counted rather than left nameless.
_LAYOUTS = (
    *(_Layout(commits=most) for most in (100, 20)),
    _Layout(is_tight=True),
    *(_Layout(is_tight=True, has_hashes=False, subject=width) for width in (200, 70, 60)),
    *(
        _Layout(is_tight=True, has_hashes=False, subject=50, commits=most)
        for most in (100, 12, 6, 3, 1, 0)
    ),
)
_BESIDE_A_MATCH = _Layout(subject=72, commits=4)


def session_blocks(overviews: Sequence[Overview], style: Style) -> list[str]:
    """With as much detail as lets them all fit."""
    foreign = foreign_repositories(overviews)
    if any(overview.best for overview in overviews):
        return [
            "\n".join(_matched(overview, rank, foreign, style))
            for rank, overview in enumerate(overviews)
        ]
    for layout in _LAYOUTS:
        blocks = []
        for before, overview in zip([None, *overviews], overviews, strict=False):
            made = list(_made_lines(overview, layout, foreign, style))
            lines = (
                _tight(overview, before, made, style)
                if layout.is_tight
                else _full(overview, before, made, style)
            )
            blocks.append("\n".join(lines))
        if sum(map(len, blocks)) <= style.listing_budget:
            break
    return blocks


def _full(overview: Overview, before: Overview | None, made: list[str], style: Style) -> list[str]:
    standing, files = overview.standing, _files_line(overview, 3)
    if before is None and standing:
        details = [
            *_hand_over(overview, standing),
            *made,
            *(files if overview.changed != standing.uncommitted else []),
        ]
    else:
        details = [*_end_line(overview, style), *made, *files]
    return _under_heading(overview, _size(overview), details, style)


def _matched(overview: Overview, rank: int, foreign: set[str], style: Style) -> list[str]:
    best = overview.best
    assert best
    details = [
        f"match {best.ref} {label(best.form)} {style.cut(best.made or best.quote.line(260).text, 260)}"
    ]
    if rank < _DETAILED:
        details += _made_lines(overview, _BESIDE_A_MATCH, foreign, style)
        details += _files_line(overview, 6) + _end_line(overview, style)
    else:
        details += _made_lines(overview._replace(commits=()), _BESIDE_A_MATCH, foreign, style)
    return _under_heading(overview, "", details, style)


def _under_heading(overview: Overview, size: str, details: list[str], style: Style) -> list[str]:
    session = overview.session
    branch = session.transcript.branch and f"branch {style.cut(session.transcript.branch, 30)}"
    names = style.cut(session.title, 70), style.cut(session.project.name, 40)
    heading = heading_of(*names, period(*overview.active), branch, size, *provenance(session))
    return [
        *style.gap(),
        style.hit(session.handle, "", Snippet(heading)),
        *map(style.detail, details),
    ]


def _files_line(overview: Overview, most: int) -> list[str]:
    return (
        [f"changed {_some(list(map(base_name, overview.changed)), most)}"]
        if overview.changed
        else []
    )


def _tight(overview: Overview, before: Overview | None, made: list[str], style: Style) -> list[str]:
    def group(of: Overview) -> str:
        return heading_of(day(of.active.last), style.cut(of.session.project.name, 40))

    session, state = overview.session, overview.standing and overview.standing.state
    title = heading_of(
        style.cut(session.title, 56), "open" if state in UNFINISHED else "", *provenance(session)
    )
    headings = (
        [] if before and group(before) == group(overview) else [style.heading(group(overview))]
    )
    return [*headings, style.hit(session.handle, "", Snippet(title)), *map(style.detail, made)]


def _end_line(overview: Overview, style: Style) -> list[str]:
    standing, ending = overview.standing, overview.ending
    if standing and standing.state in UNFINISHED:
        return [f"open {standing.request_ref} {style.cut(standing.request, 140)}".rstrip()]
    return [f"ended {ending.ref} {style.cut(ending.text, 140)}"] if ending else []


def _made_lines(
    overview: Overview, layout: _Layout, foreign: set[str], style: Style
) -> Iterator[str]:
    def named(name: str, outcome: Outcome) -> str:
        return f"{name} {style.cut(outcome.subject, layout.subject)}".strip() or NO_SUBJECT

    for verb, is_only_linked in (("opened", False), ("linked", True)):
        if pulls := [
            made.outcome for made in overview.pulls if made.outcome.is_only_linked == is_only_linked
        ]:
            yield from _listed(
                f"{verb} PR", [named(pull_name(pull, foreign), pull) for pull in pulls], style
            )
    commits = [made.outcome for made in overview.commits]
    left_out = max(len(commits) - layout.commits, 0)
    shown = [
        named(commit.id[:SHORT_HASH] if layout.has_hashes else "", commit)
        for commit in commits[left_out:]
    ]
    if shown:
        yield from _listed(
            "commits", [*shown, f"and {left_out} earlier"] if left_out else shown, style
        )
    elif commits:
        yield counted(len(commits), "commit")


def _listed(name: str, items: list[str], style: Style) -> list[str]:
    """A person, whose style has gaps, gets a line for each."""
    if style.gap() and len(items) > 1:
        return [f"{name}:", *(f"- {item}" for item in items)]
    return [f"{name} {'; '.join(items)}"]


def foreign_repositories(overviews: Sequence[Overview]) -> set[str]:
    """Where a project has pull requests in several repositories, those that do not bear its name."""
    by_project: dict[str, set[str]] = {}
    for overview in overviews:
        by_project.setdefault(overview.session.project.name, set()).update(
            m.outcome.repository for m in overview.pulls
        )
    return {
        each
        for name, all in by_project.items()
        if len(all) > 1
        for each in all
        if base_name(each) != name
    }


def pull_name(pull: Outcome, foreign: set[str]) -> str:
    return f"{pull.repository if pull.repository in foreign else ''}#{pull.id}"


def _size(overview: Overview) -> str:
    errors = f", {counted(overview.errors, 'error')}" if overview.errors else ""
    return f"{counted(overview.prompts, 'prompt')}, {counted(overview.messages, 'message')}{errors}"


def _some(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(one_line(name, 100) for name in names[:most]) + more


def _relative(paths: Sequence[str], overview: Overview) -> list[str]:
    folder = overview.session.transcript.cwd
    return [
        path.removeprefix(folder + "/").removeprefix(folder + "\\") if folder else path
        for path in paths
    ]


def _hand_over(overview: Overview, standing: HandOver) -> Iterator[str]:
    if standing.request:
        yield f"Last request, {_STATES[standing.state]}: {standing.request_ref} {standing.request}"
    elif standing.state in UNFINISHED:
        yield f"Its work is {_STATES[standing.state]}."
    if standing.follow_up:
        yield f"Followed at {standing.follow_up_ref} by: {standing.follow_up}"
    if ending := overview.ending:
        yield f"{'Last said' if standing.state in UNFINISHED else 'Ended'} at {ending.ref}: {ending.text}"
    if standing.last_call:
        yield f"Last call at {standing.last_call_ref}: {standing.last_call}"
    if standing.failed_run:
        yield f"Last run failed at {standing.failed_run_ref}: {standing.failed_run}"
    if names := _relative(standing.uncommitted, overview):
        files = _some(names, 5 if sum(map(len, names[:5])) < 220 else 2)
        yield (
            f"Changed since its last commit: {files}"
            if overview.commits
            else f"Changed, with no commit seen: {files}"
        )
    elif overview.commits:
        yield "No edits to the project seen since its last commit."
    if standing.branch:
        yield f"Branch: {one_line(standing.branch, 80)}"
    if standing.open_pull_requests:
        yield f"Pull request, not seen merged: {_some(standing.open_pull_requests[::-1], 2)}"


def hand_over_lines(overview: Overview) -> list[str]:
    """Return where a session stands, as plain lines that each hold one fact."""
    if overview.standing is None:
        return []
    return list(_hand_over(overview, overview.standing))


def hand_over_text(overview: Overview) -> str:
    """Return a session's hand-over as plain text, with the ref to read on at."""
    session = overview.session
    project = one_line(session.project.name, 80)
    title = one_line(session.title, 100)
    lines = [f"Session {session.handle} in {project}, {period(*overview.active)}: {title}"]
    lines += hand_over_lines(overview)
    lines.append(f"Read on at ref {session.handle}:-20 (its last 20 messages).")
    return "\n".join(lines)


def overview_lines(overview: Overview, subagents: Sequence[str], style: Style) -> list[str]:
    lines = list(_hand_over(overview, overview.standing)) if overview.standing else []
    lines.append(f"Size: {_size(overview)}, up to line {overview.session.transcript.lines}")
    if overview.changed:
        lines.append(f"Changed: {_some(_relative(overview.changed, overview), 12)}")
    if subagents:
        lines.append(f"Subagents: {_some(subagents, 20)}")
    lines = list(map(style.line, lines))
    foreign = foreign_repositories([overview])
    for title, made in (("Pull requests", overview.pulls), ("Commits", overview.commits)):
        if made:
            lines.append(
                f"{title}:"
                if len(made) <= _OUTLINED
                else f"{title}, the last {_OUTLINED} of {len(made)}:"
            )
            lines += [style.detail(_outlined(each, foreign)) for each in made[-_OUTLINED:]]
    return lines


def _outlined(made: Made, foreign: set[str]) -> str:
    outcome = made.outcome
    name = pull_name(outcome, foreign) if outcome.url else outcome.id or "(no hash)"
    subject = one_line(outcome.subject or outcome.url, 100)
    return f"{name} {subject} ({'linked ' if outcome.is_only_linked else ''}at {made.ref})"
