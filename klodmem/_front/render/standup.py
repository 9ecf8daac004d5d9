"""A period's work as Markdown, by day and project."""

import re
from collections import defaultdict
from collections.abc import Iterator

from klodmem._answers.outcomes import distinct
from klodmem._answers.results import Overview, Results
from klodmem._answers.session_types import Outcome
from klodmem._front.render.sessions import (
    NO_SUBJECT,
    SHORT_HASH,
    UNFINISHED,
    foreign_repositories,
    pull_name,
)
from klodmem._front.render.style import day
from klodmem._text.clean import one_line

_ROOM = 8000  # characters
# A span of code, which may stay; or what could open a link, a tag or emphasis, and at the start a list or a heading.
_MARKUP = re.compile(
    r"""(?x) (?P<code> (?<!`) `[^`]+` (?!`) )
    | [\\`*\[<~] | &(?=\#?\w+;) | (?<![^\W_])_ | _(?![^\W_]) | \A[\#>+=-] | \A\d+[.)]"""
)


def render_markdown(results: Results) -> str:
    """The oldest day first. A long one does without hashes, and without the titles of sessions that made something."""
    full = _markdown(results, is_brief=False)
    return full if len(full) < _ROOM else _markdown(results, is_brief=True)


def _markdown(results: Results, *, is_brief: bool) -> str:
    overviews = sorted(results.sessions, key=lambda overview: overview.active)
    foreign = foreign_repositories(overviews)
    days: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for overview, when, outcomes in _days_of(overviews):
        is_open = (
            overview.standing
            and overview.standing.state in UNFINISHED
            and when == day(overview.active.last)
        )
        title = f"- {_text(overview.session.title, 50 if is_brief else 200)}{' (open)' if is_open else ''}"
        items = [_item(outcome, foreign, is_brief=is_brief) for outcome in outcomes]
        lines = days[when][overview.session.project.name]
        if is_brief and items and not is_open:
            lines += [f"- {item}" for item in items]
        else:
            lines += [title, *(f"  - {item}" for item in items)]
    blocks = []
    for when, projects in sorted(days.items()):
        blocks.append(f"## {when}")
        for name, lines in projects.items():
            blocks += [f"### {_text(name)}", "\n".join(lines)]
    if results.more:
        blocks.append(f"Only {len(overviews)} of the sessions are shown.")
    return "\n\n".join(blocks)


def _days_of(overviews: list[Overview]) -> Iterator[tuple[Overview, str, list[Outcome]]]:
    """A session stands under its last day, and under each on which it made a commit or a pull request."""
    once = set(
        distinct(
            made.outcome for overview in overviews for made in overview.pulls + overview.commits
        )
    )
    for overview in overviews:
        outcomes = [
            made.outcome for made in overview.pulls + overview.commits if made.outcome in once
        ]
        for when in {day(overview.active.last), *(day(outcome.time) for outcome in outcomes)}:
            yield overview, when, [outcome for outcome in outcomes if day(outcome.time) == when]


def _item(outcome: Outcome, foreign: set[str], *, is_brief: bool) -> str:
    subject = _text(outcome.subject)
    if outcome.url:
        name = pull_name(outcome, foreign)
        return (
            f"PR {name} {subject}"
            if is_brief and subject
            else f"PR [{name}]({outcome.url}) {subject}".rstrip()
        )
    hash = "" if is_brief else outcome.id[:SHORT_HASH]
    return f"{hash} {subject or NO_SUBJECT}".lstrip()


def _text(indexed: str, width: int = 300) -> str:
    return _MARKUP.sub(
        lambda found: found["code"] or f"{found[0][:-1]}\\{found[0][-1]}", one_line(indexed, width)
    )
