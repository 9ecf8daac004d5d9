"""Sessions as text: in a list, at the head of an outline, and as a hand-over."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

from klodmem._answers.results import Made, Overview
from klodmem._answers.session_types import HandOver, Outcome, RequestState
from klodmem._disk.projects import base_name
from klodmem._front.render.style import (
    Style,
    counted,
    fitting,
    heading_of,
    label,
    period,
    provenance,
)
from klodmem._search.snippets import Snippet
from klodmem._text.clean import one_line

NO_SUBJECT = "(a commit with no subject shown)"

_SUBJECT_WIDTH = 200  # characters; far more than git advises, so a real subject is never cut
_MATCH_WIDTH = 260
_ENDING_WIDTH = 140
_DETAILED_MATCHES = 3  # sessions that match a query, and show their commits and files too
_COMMITS_BESIDE_A_MATCH = 4
_MOST_FOR_A_PERSON = 3  # commits of a listed session, and as many pull requests
_MOST_IN_AN_OUTLINE = 40  # likewise
_ROOM_FOR_PATHS = 220  # characters; if five paths need more, only two are named
_STATE_WORDS = {
    RequestState.ANSWERED: "answered",
    RequestState.WAITING: "answered with a question",
    RequestState.OPEN: "still open",
    RequestState.INTERRUPTED: "interrupted and still open",
    RequestState.UNKNOWN: "its answer is not kept",
}


class _Detail(Enum):
    """How much a list shows of each session, from the most to the least."""

    FULL = auto()
    TITLES = auto()  # only titles and what was made, under a heading for each day and project
    NO_HASHES = auto()


# A list of sessions


def session_blocks(overviews: Sequence[Overview], style: Style) -> list[str]:
    """Return a block of text for each session, with as much detail as lets them all fit.

    No commit loses its subject. If even the least detail is too much, only the first sessions are
    returned, and the caller offers the rest as another page.
    """
    writer = _ListWriter(style, foreign_repositories(overviews))
    if any(overview.best for overview in overviews):
        return [writer.matched(overview, rank) for rank, overview in enumerate(overviews)]
    for detail in _Detail:
        blocks = writer.listed(overviews, detail)
        if sum(map(len, blocks)) <= style.listing_budget:
            return blocks
    return fitting(blocks, style.listing_budget)


class _ListWriter:
    """Writes the sessions of one list."""

    def __init__(self, style: Style, foreign: set[str]) -> None:
        self._style = style
        self._foreign = foreign

    def listed(self, overviews: Sequence[Overview], detail: _Detail) -> list[str]:
        """Return the blocks of a list by time."""
        if detail is _Detail.FULL:
            return [self._full(each, is_first=each is overviews[0]) for each in overviews]
        blocks = []
        last_heading = ""
        for overview in overviews:
            day = self._style.day(overview.active.last)
            heading = heading_of(day, self._style.project(overview.session.project))
            block = self._title_only(overview, with_hashes=detail is _Detail.TITLES)
            if heading != last_heading:
                block = f"{self._style.heading(heading)}\n{block}"
            last_heading = heading
            blocks.append(block)
        return blocks

    def matched(self, overview: Overview, rank: int) -> str:
        """Return the block of a session that a query led to."""
        best = overview.best
        assert best, "all sessions of such a list have a match"
        text = self._style.cut(best.made or best.quote.line(_MATCH_WIDTH).text, _MATCH_WIDTH)
        details = [f"match {best.ref} {label(best.form)} {text}", *self._pull_lines(overview)]
        if rank < _DETAILED_MATCHES:
            details += self._commit_lines(overview, most=_COMMITS_BESIDE_A_MATCH)
            details += _files_line("changed", overview.changed, most=6)
            details += self._ending_line(overview)
        return self._under_heading(overview, "", details)

    def _full(self, overview: Overview, *, is_first: bool) -> str:
        """Return a session with its size, its work and its ending. The first gets a hand-over."""
        made = self._pull_lines(overview) + self._commit_lines(overview)
        hand_over = overview.standing
        if not is_first or hand_over is None:
            files = _files_line("changed", overview.changed, most=3)
            details = [*self._ending_line(overview), *made, *files]
        elif self._style.for_person:
            # The heading names the branch, and the lines below mark the open pull requests.
            unsaid = hand_over._replace(open_pull_requests=())
            if hand_over.branch == overview.session.transcript.branch:
                unsaid = unsaid._replace(branch="")
            committed = [path for path in overview.changed if path not in hand_over.uncommitted]
            details = _hand_over_lines(overview, unsaid) + made
            details += _files_line("committed", committed, most=3)
        else:
            details = _hand_over_lines(overview, hand_over) + made
            if overview.changed != hand_over.uncommitted:
                details += _files_line("changed", overview.changed, most=3)
        return self._under_heading(overview, _size(overview), details)

    def _under_heading(self, overview: Overview, size: str, details: list[str]) -> str:
        """Return a session's heading, with some lines indented below it."""
        style = self._style
        session = overview.session
        branch = session.transcript.branch
        heading = heading_of(
            style.cut(session.title, 70),
            style.project(session.project),
            style.period(overview.active.first, overview.active.last),
            f"branch {style.cut(branch, 30)}" if branch else "",
            size,
            *provenance(session),
        )
        lines = [*style.gap(), style.hit(session.handle, "", Snippet(heading))]
        return "\n".join([*lines, *map(style.detail, details)])

    def _title_only(self, overview: Overview, *, with_hashes: bool) -> str:
        """Return a session's title, with its pull requests and commits."""
        style = self._style
        session = overview.session
        state = "open" if is_unfinished(overview) else ""
        title = heading_of(style.cut(session.title, 56), state, *provenance(session))
        made = self._pull_lines(overview) + self._commit_lines(overview, with_hashes=with_hashes)
        return "\n".join([style.hit(session.handle, "", Snippet(title)), *map(style.detail, made)])

    def _ending_line(self, overview: Overview) -> list[str]:
        """Return a session's open request or its last answer, if it has either."""
        hand_over = overview.standing
        if hand_over and hand_over.state.is_unfinished:
            request = self._style.cut(hand_over.request, _ENDING_WIDTH)
            return [f"open {hand_over.request_ref} {request}".rstrip()]
        if overview.ending:
            answer = self._style.cut(overview.ending.text, _ENDING_WIDTH)
            return [f"ended {overview.ending.ref} {answer}"]
        return []

    def _pull_lines(self, overview: Overview) -> list[str]:
        """Return the pull requests that a session opened, and then those that it linked."""
        unmerged = overview.standing.open_pull_requests if overview.standing else ()
        names: dict[str, list[str]] = {"opened PR": [], "linked PR": []}
        for made in overview.pulls:
            pull = made.outcome
            name = self._with_subject(pull_name(pull, self._foreign), pull)
            if self._style.for_person and pull.url in unmerged:
                name += " (not seen merged)"
            names["linked PR" if pull.is_only_linked else "opened PR"].append(name)
        lines = []
        for title, items in names.items():
            lines += self._latest_items(title, items, most=len(items))
        return lines

    def _commit_lines(
        self, overview: Overview, *, most: int = 0, with_hashes: bool = True
    ) -> list[str]:
        """Return a session's commits, or the latest `most` of them."""
        items = []
        for made in overview.commits:
            hash = made.outcome.short_hash if with_hashes else ""
            items.append(self._with_subject(hash, made.outcome))
        return self._latest_items("commits", items, most=most or len(items))

    def _with_subject(self, name: str, outcome: Outcome) -> str:
        """Return a hash or a pull request's number, followed by its subject."""
        subject = self._style.cut(outcome.subject, _SUBJECT_WIDTH)
        return f"{name} {subject}".strip() or NO_SUBJECT

    def _latest_items(self, title: str, items: list[str], most: int) -> list[str]:
        """Return the last of some items under a title, and count those that are left out."""
        if not items:
            return []
        if self._style.for_person:
            most = min(most, _MOST_FOR_A_PERSON)
        # A single session must not fill more than a page either.
        latest_first = fitting(reversed(items[-most:]), self._style.listing_budget)
        shown = latest_first[::-1]
        if len(shown) < len(items):
            shown.append(f"and {len(items) - len(shown)} earlier")
        if self._style.for_person and len(shown) > 1:
            return [f"{title}:", *(f"- {item}" for item in shown)]
        return [f"{title} {'; '.join(shown)}"]


def _files_line(verb: str, paths: Sequence[str], most: int) -> list[str]:
    """Return a line with the names of some files, or no line if there are none."""
    if not paths:
        return []
    return [f"{verb} {_some(list(map(base_name, paths)), most)}"]


# A hand-over


def hand_over_text(overview: Overview) -> str:
    """Return a session's hand-over as plain text, with the ref to read on at."""
    session = overview.session
    project = one_line(session.project.name, 80)
    when = period(overview.active.first, overview.active.last)
    lines = [f"Session {session.handle} in {project}, {when}: {one_line(session.title, 100)}"]
    lines += hand_over_lines(overview)
    lines.append(f"Read on at ref {session.handle}:-20 (its last 20 messages).")
    return "\n".join(lines)


def hand_over_lines(overview: Overview) -> list[str]:
    """Return where a session stands, as plain lines that each hold one fact."""
    if overview.standing is None:
        return []
    return _hand_over_lines(overview, overview.standing)


def _hand_over_lines(overview: Overview, hand_over: HandOver) -> list[str]:
    """Return the lines of a hand-over: the last turn, then the state of the repository."""
    return _last_turn_lines(overview, hand_over) + _repository_lines(overview, hand_over)


def _last_turn_lines(overview: Overview, hand_over: HandOver) -> list[str]:
    """Return the last request, and what was last said and done about it."""
    state = _STATE_WORDS[hand_over.state]
    lines = []
    if hand_over.request:
        lines.append(f"Last request, {state}: {hand_over.request_ref} {hand_over.request}")
    elif hand_over.state.is_unfinished:
        lines.append(f"Its work is {state}.")
    if hand_over.follow_up:
        lines.append(f"Followed at {hand_over.follow_up_ref} by: {hand_over.follow_up}")
    if overview.ending:
        verb = "Last said" if hand_over.state.is_unfinished else "Ended"
        lines.append(f"{verb} at {overview.ending.ref}: {overview.ending.text}")
    if hand_over.last_call:
        lines.append(f"Last call at {hand_over.last_call_ref}: {hand_over.last_call}")
    if hand_over.failed_run:
        lines.append(f"Last run failed at {hand_over.failed_run_ref}: {hand_over.failed_run}")
    return lines


def _repository_lines(overview: Overview, hand_over: HandOver) -> list[str]:
    """Return what is uncommitted, the branch, and the open pull requests."""
    lines = []
    paths = _relative(hand_over.uncommitted, overview)
    most = 5 if sum(map(len, paths[:5])) < _ROOM_FOR_PATHS else 2
    if paths and overview.commits:
        lines.append(f"Changed since its last commit: {_some(paths, most)}")
    elif paths:
        lines.append(f"Changed, with no commit seen: {_some(paths, most)}")
    elif overview.commits:
        lines.append("No edits to the project seen since its last commit.")
    if hand_over.branch:
        lines.append(f"Branch: {one_line(hand_over.branch, 80)}")
    if hand_over.open_pull_requests:
        latest_first = hand_over.open_pull_requests[::-1]
        lines.append(f"Pull request, not seen merged: {_some(latest_first, 2)}")
    return lines


# The head of an outline


def overview_lines(overview: Overview, subagents: Sequence[str], style: Style) -> list[str]:
    """Return a session's hand-over, size, files, subagents, pull requests and commits."""
    facts = hand_over_lines(overview)
    facts.append(f"Size: {_size(overview)}, up to line {overview.session.transcript.last_line}")
    if overview.changed:
        facts.append(f"Changed: {_some(_relative(overview.changed, overview), 12)}")
    if subagents:
        facts.append(f"Subagents: {_some(subagents, 20)}")
    lines = list(map(style.line, facts))
    foreign = foreign_repositories([overview])
    for title, made in (("Pull requests", overview.pulls), ("Commits", overview.commits)):
        if len(made) > _MOST_IN_AN_OUTLINE:
            lines.append(f"{title}, the last {_MOST_IN_AN_OUTLINE} of {len(made)}:")
        elif made:
            lines.append(f"{title}:")
        for each in made[-_MOST_IN_AN_OUTLINE:]:
            lines.append(style.detail(_outline_item(each, foreign)))
    return lines


def _outline_item(made: Made, foreign: set[str]) -> str:
    """Return a commit or pull request with the ref at which it was made."""
    outcome = made.outcome
    name = pull_name(outcome, foreign) if outcome.url else outcome.id
    subject = one_line(outcome.subject or outcome.url, _SUBJECT_WIDTH)
    where = "linked at" if outcome.is_only_linked else "at"
    return f"{name or '(no hash)'} {subject} ({where} {made.ref})"


# Shared pieces


def is_unfinished(overview: Overview) -> bool:
    """Return whether a session's last request is still open."""
    return overview.standing is not None and overview.standing.state.is_unfinished


def foreign_repositories(overviews: Sequence[Overview]) -> set[str]:
    """Return the repositories that must be named, since a bare "#37" would be ambiguous.

    Where a project has pull requests in several, these are the ones that do not bear its name.
    """
    by_project: dict[str, set[str]] = defaultdict(set)
    for overview in overviews:
        for made in overview.pulls:
            by_project[overview.session.project.name].add(made.outcome.repository)
    foreign: set[str] = set()
    for project, repositories in by_project.items():
        if len(repositories) > 1:
            foreign.update(each for each in repositories if base_name(each) != project)
    return foreign


def pull_name(pull: Outcome, foreign: set[str]) -> str:
    """Return "#37", or "owner/name#37" for a pull request in a foreign repository."""
    repository = pull.repository if pull.repository in foreign else ""
    return f"{repository}#{pull.id}"


def _size(overview: Overview) -> str:
    """Return a session's counts, such as "2 prompts, 40 messages, 1 error"."""
    counts = [counted(overview.prompts, "prompt"), counted(overview.messages, "message")]
    if overview.errors:
        counts.append(counted(overview.errors, "error"))
    return ", ".join(counts)


def _some(names: Sequence[str], most: int) -> str:
    """Return the first names of a list, and count the rest."""
    text = ", ".join(one_line(name, 100) for name in names[:most])
    if len(names) > most:
        text += f" and {len(names) - most} more"
    return text


def _relative(paths: Sequence[str], overview: Overview) -> list[str]:
    """Return paths without the session's own folder."""
    folder = overview.session.transcript.cwd
    if not folder:
        return list(paths)
    return [path.removeprefix(folder + "/").removeprefix(folder + "\\") for path in paths]
