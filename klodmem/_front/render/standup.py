"""A period's work as Markdown, by day and project."""

import re
from collections import defaultdict
from typing import NamedTuple

from klodmem._answers.outcomes import distinct
from klodmem._answers.results import Overview, Results
from klodmem._answers.session_types import Outcome
from klodmem._front.render.sessions import (
    NO_SUBJECT,
    foreign_repositories,
    is_unfinished,
    pull_name,
)
from klodmem._front.render.style import day
from klodmem._text.clean import one_line

_BRIEF_FROM = 8000  # characters; a longer stand-up is written briefly
_MARKUP = r"""(?x)
    (?P<code> (?<!`) `[^`]+` (?!`) )  # a span of code, which may stay as it is
  | [\\`*\[<~] | &(?=\#?\w+;)         # what could open emphasis, a link, a tag or an entity
  | (?<![^\W_])_ | _(?![^\W_])        # an underscore, unless it is inside a word
  | \A[\#>+=-] | \A\d+[.)]            # at the start, what could open a heading or a list
"""


class _SessionDay(NamedTuple):
    """What one session did on one day."""

    overview: Overview
    day: str
    outcomes: list[Outcome]


def render_markdown(results: Results) -> str:
    """Return the stand-up for a list of sessions, the oldest day first.

    A long one does without hashes, and without the titles of sessions that made something.
    """
    overviews = sorted(results.sessions, key=lambda overview: overview.active)
    entries = _entries(overviews)
    foreign = foreign_repositories(overviews)
    text = _document(entries, foreign, is_brief=False)
    if len(text) >= _BRIEF_FROM:
        text = _document(entries, foreign, is_brief=True)
    if results.more:
        text += f"\n\nOnly {len(overviews)} of the sessions are shown."
    return text


def _entries(overviews: list[Overview]) -> list[_SessionDay]:
    """Give each session an entry for its last day, and for each on which it made something."""
    all_made = [made for overview in overviews for made in overview.pulls + overview.commits]
    to_show = set(distinct(made.outcome for made in all_made))
    entries = []
    for overview in overviews:
        by_day: dict[str, list[Outcome]] = {day(overview.active.last): []}
        for made in overview.pulls + overview.commits:
            if made.outcome in to_show:
                by_day.setdefault(day(made.outcome.time), []).append(made.outcome)
        entries += [_SessionDay(overview, date, outcomes) for date, outcomes in by_day.items()]
    return entries


def _document(entries: list[_SessionDay], foreign: set[str], *, is_brief: bool) -> str:
    """Write the entries under a heading for each day, and within it for each project."""
    days: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        project = entry.overview.session.project.name
        days[entry.day][project] += _entry_lines(entry, foreign, is_brief=is_brief)
    blocks = []
    for date, projects in sorted(days.items()):
        blocks.append(f"## {date}")
        for project, lines in projects.items():
            blocks.append(f"### {_escaped(project)}")
            blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _entry_lines(entry: _SessionDay, foreign: set[str], *, is_brief: bool) -> list[str]:
    """Return a session's title as a list item, with what it made as items below."""
    overview = entry.overview
    is_open = is_unfinished(overview) and entry.day == day(overview.active.last)
    items = [_item(outcome, foreign, is_brief=is_brief) for outcome in entry.outcomes]
    if is_brief and items and not is_open:
        return [f"- {item}" for item in items]
    title = _escaped(overview.session.title, 50 if is_brief else 200)
    if is_open:
        title += " (open)"
    return [f"- {title}", *(f"  - {item}" for item in items)]


def _item(outcome: Outcome, foreign: set[str], *, is_brief: bool) -> str:
    """Return a commit or a pull request as the text of a list item."""
    subject = _escaped(outcome.subject)
    if not outcome.url:
        hash = "" if is_brief else outcome.short_hash
        return f"{hash} {subject or NO_SUBJECT}".lstrip()
    name = pull_name(outcome, foreign)
    if is_brief and subject:
        return f"PR {name} {subject}"
    return f"PR [{name}]({outcome.url}) {subject}".rstrip()


def _escaped(text: str, width: int = 300) -> str:
    """Return indexed text on one line, so that Markdown shows it as it is."""
    return re.sub(_MARKUP, _with_backslash, one_line(text, width))


def _with_backslash(markup: re.Match[str]) -> str:
    """Put a backslash before the last character of a match of `_MARKUP`, unless it is code."""
    if markup["code"]:
        return markup["code"]
    return markup[0][:-1] + "\\" + markup[0][-1]
