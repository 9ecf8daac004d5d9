"""Why a search found little or nothing, and what it did not look at.

A reply may deny that something exists only if it has looked everywhere.
"""

import time
from collections.abc import Sequence

from klodmem._agents import CLAUDE
from klodmem._answers.results import Results
from klodmem._answers.unsearched import (
    deleted_notes_notices,
    hidden_notices,
    unread_archive_notices,
)
from klodmem._answers.view import View
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import forms_by_table
from klodmem._keep.policy import Policy
from klodmem._model import DAY_MS, HISTORY_FORMS, TOOL_TRAFFIC, Corpus, Notice, Topic
from klodmem._search.request import Request
from klodmem._search.scope import HistoryScope
from klodmem._text import tokens

_NEAR_CLEAN_UP = 5  # days; if the oldest transcript is this near the limit, the clean-up is at work
_MAX_TYPES = 30
_MAX_BRANCHES = 8


def limits(
    view: View, policy: Policy, corpora: Sequence[Corpus], request: Request, results: Results
) -> list[Notice]:
    """Return what a reply must add if it is empty or weak, or says that some word is absent."""
    notices = []
    if not results.size:
        notices += [Notice(Topic.EMPTY, _why_empty(view.snapshot, c, request)) for c in corpora]
        notices += _unread_sources(view.snapshot, policy, request)
    is_poor = results.is_weak or not results.size
    if is_poor:
        notices += unread_archive_notices(policy)
    if is_poor and "memory" in corpora:
        notices += deleted_notes_notices(view.snapshot)
    if "history" not in corpora:
        return notices

    names_absent_words = any(notice.topic is Topic.ABSENT_WORDS for notice in results.notices)
    if request.query and (is_poor or names_absent_words):
        notices += _unread_excerpts(view, request)
    if is_poor or request.lists_sessions:
        notices += _deleted_sessions(view.snapshot, policy)
    if is_poor:
        notices += hidden_notices(view.snapshot)
    return notices


def advice(request: Request) -> Notice:
    """Say what to try after a weak match."""
    step = "an error's text or a file's name" if request.also else "other wordings in `also`"
    if request.filters:
        step += ", or fewer filters"
    return Notice(Topic.ADVICE, f"This may never have come up. Try {step}.")


def _why_empty(snapshot: Snapshot, corpus: Corpus, request: Request) -> str:
    """Return the likeliest reason why a corpus gave no hit."""
    if not _has_anything(snapshot, corpus):
        return f"No {corpus} is indexed. `klodmem doctor` shows where klodmem looks."
    if request.offset:
        return f"There is no {corpus} hit at offset {request.offset}. Try a lower one."
    unknown = _unknown_type(snapshot, request) or _unknown_branch(snapshot, request)
    if unknown:
        return unknown
    if request.query and not tokens.words(request.query):
        operators = "only operators such as ??= are found, and only in short texts"
        return f"Without a word, {operators}. Add a word."
    if request.filters:
        problem = f"No {corpus} matches within the filters ({', '.join(request.filters)})."
        return " ".join([problem, *_times_as_read(request), "Try without them."])
    if request.exact:
        return f"No {corpus} has that text as it is typed. Try without `exact`."
    if request.query:
        return f"No {corpus} has any of these words."
    return f"No {corpus} to list."


def _has_anything(snapshot: Snapshot, corpus: Corpus) -> bool:
    """Tell whether a corpus has any text at all."""
    if corpus == "memory":
        return snapshot.words.note_count() > 0
    return any(snapshot.words.rows_in(table) for table in forms_by_table(HISTORY_FORMS))


def _unknown_type(snapshot: Snapshot, request: Request) -> str:
    """If no note has the type that was asked for, name those that there are."""
    if not request.type:
        return ""
    types = snapshot.notes.types()
    if request.type.lower() in types:
        return ""
    return f"No note has that `type`. The types are: {', '.join(types[:_MAX_TYPES])}."


def _unknown_branch(snapshot: Snapshot, request: Request) -> str:
    """If nothing was written on the branch that was asked for, name some similar ones."""
    if not request.branch:
        return ""
    branches = snapshot.filters.branches()
    if request.branch in branches:
        return ""
    similar = [name for name in branches if request.branch.lower() in name.lower()] or branches
    listed = ", ".join(similar[:_MAX_BRANCHES]) or "none"
    return f"Nothing was written on that `branch`. Among those known: {listed}."


def _times_as_read(request: Request) -> list[str]:
    """Spell out `since` and `until`, since 6m may have been meant as months."""
    sentences = []
    for name, milliseconds in (("since", request.since), ("until", request.until)):
        if name in request.filters:
            moment = time.strftime("%Y-%m-%d %H:%M", time.localtime(milliseconds / 1000))
            sentences.append(f"`{name}` is {moment}.")
    return sentences


def _unread_sources(snapshot: Snapshot, policy: Policy, request: Request) -> list[Notice]:
    """Name the files that could not be read, and the agents whose history is not read."""
    texts = []
    unreadable = [file for file in snapshot.problems() if file.problem]
    if unreadable:
        problem = f"{len(unreadable)} of the files could not be read"
        texts.append(f"{problem}; `klodmem status` names them.")
    agents = [agent for agent in policy.unread_agents() if request.agent in ("", agent.name)]
    if agents:
        titles = " and ".join(agent.title for agent in agents)
        problem = f"This machine has history of {titles}, which is not read"
        texts.append(f"{problem}. `klodmem agents on` adds it.")
    elif request.agent and not policy.reads_agent(request.agent):
        texts.append(f"That agent is not read. `klodmem agents on {request.agent}` adds it.")
    return [Notice(Topic.PARTIAL, text) for text in texts]


def _unread_excerpts(view: View, request: Request) -> list[Notice]:
    """Say so if the archive has cut some of the tool traffic that the search covered."""
    scope = HistoryScope(view.snapshot, view.projects, request, view.asking)
    if not (scope.forms & TOOL_TRAFFIC and view.snapshot.filters.has_excerpts(scope.owners)):
        return []
    text = (
        "Of long outputs in deleted sessions, the archive has only excerpts. "
        "The rest was not searched."
    )
    return [Notice(Topic.PARTIAL, text)]


def _deleted_sessions(snapshot: Snapshot, policy: Policy) -> list[Notice]:
    """Say so if the archive is off, and the agent's clean-up has taken sessions or is about to."""
    days = policy.retention(CLAUDE.name).days
    if days is None or policy.archives(CLAUDE.name):
        return []
    oldest = snapshot.transcripts.first_activity()
    age = (time.time() * 1000 - oldest) / DAY_MS if oldest else 0
    is_at_limit = abs(age - days) <= _NEAR_CLEAN_UP
    if not is_at_limit and not (age < days and snapshot.transcripts.has_only_prompts()):
        return []
    fact = f"{CLAUDE.title} deletes sessions after {days:g} days"
    return [Notice(Topic.PARTIAL, f"{fact}, and the archive is off (`klodmem archive on`).")]
