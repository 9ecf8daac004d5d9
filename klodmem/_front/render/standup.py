"""A period's work as Markdown, by day and project."""

import re
from collections import defaultdict
from collections.abc import Iterator

from klodmem._answers.outcomes import Outcome, distinct
from klodmem._answers.results import Overview, Results
from klodmem._front.render.sessions import NO_SUBJECT, SHORT_HASH, UNFINISHED, foreign_repositories, pull_name
from klodmem._front.render.style import counted, day
from klodmem._text.clean import one_line

# What could open a link, a tag, code or emphasis; and at the start, a list, a heading or a rule.
_MARKUP = re.compile(r"[\\`*\[<~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|\A[#>+=-]|(?<=\d)[.)](?= |\Z)|#\Z")


def render_markdown(results: Results) -> str:
    """The oldest day first. Commits and pull requests stand under the day on which they were made."""
    overviews = sorted(results.sessions, key=lambda overview: overview.active)
    foreign = foreign_repositories(overviews)
    once = set(distinct(made.outcome for overview in overviews for made in overview.pulls + overview.commits))
    days: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for overview in overviews:
        outcomes = [made.outcome for made in overview.pulls + overview.commits if made.outcome in once]
        for when, lines in _by_day(overview, outcomes, foreign):
            days[when][overview.session.project.name] += lines
    blocks = []
    for when, projects in sorted(days.items()):
        blocks.append(f"## {when}")
        for name, lines in projects.items():
            blocks += [f"### {_text(name)}", "\n".join(lines)]
    if results.more:
        blocks.append(f"Only {counted(len(overviews), 'session')} of {results.total or 'more'} shown.")
    return "\n\n".join(blocks)


def _by_day(overview: Overview, outcomes: list[Outcome], foreign: set[str]) -> Iterator[tuple[str, list[str]]]:
    last_day = day(overview.active.last)
    is_open = overview.standing and overview.standing.state in UNFINISHED
    for when in sorted({last_day, *(day(outcome.time) for outcome in outcomes)}):
        remark = " (open)" if is_open and when == last_day else ""
        made = [f"  - {_item(outcome, foreign)}" for outcome in outcomes if day(outcome.time) == when]
        yield when, [f"- {_text(overview.session.title)}{remark}", *made]


def _item(outcome: Outcome, foreign: set[str]) -> str:
    if outcome.url:
        return f"PR [{pull_name(outcome, foreign)}]({outcome.url}) {_text(outcome.subject)}".rstrip()
    return f"{outcome.id[:SHORT_HASH]} {_text(outcome.subject)}".lstrip() or NO_SUBJECT


def _text(indexed: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(indexed, 300))
