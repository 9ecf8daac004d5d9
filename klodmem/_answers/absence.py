"""Why a search found little or nothing, and what it did not look at."""

import time
from collections.abc import Sequence

from klodmem._agents import CLAUDE
from klodmem._answers.view import View
from klodmem._index.snapshot import Snapshot
from klodmem._keep.policy import Policy
from klodmem._model import TOOL_TRAFFIC, Corpus, Notice, Topic
from klodmem._search.request import Request
from klodmem._search.scope import HistoryScope
from klodmem._text import tokens

_DAY = 86_400


def advice(request: Request) -> Notice:
    """For a weak reply."""
    step = "an error's text or a file's name" if request.also else "other wordings in `also`"
    fewer = ", or fewer filters" if request.filters else ""
    return Notice(Topic.ADVICE, f"This may never have come up. Try {step}{fewer}.")


def why_empty(
    snapshot: Snapshot, policy: Policy, corpora: Sequence[Corpus], request: Request
) -> list[Notice]:
    notices = [Notice(Topic.EMPTY, _reason(snapshot, corpus, request)) for corpus in corpora]
    if unread := [file for file in snapshot.problems() if file.problem]:
        text = f"{len(unread)} of the files could not be read; `klodmem status` names them."
        notices.append(Notice(Topic.PARTIAL, text))
    if agents := [
        agent.title for agent in policy.unread_agents() if request.agent in ("", agent.name)
    ]:
        text = f"This machine has history of {' and '.join(agents)}, which is not read. `klodmem agents on` adds it."
        notices.append(Notice(Topic.PARTIAL, text))
    return notices


def _reason(snapshot: Snapshot, corpus: Corpus, request: Request) -> str:
    words = snapshot.words
    if not (
        words.note_count()
        if corpus == "memory"
        else words.rows_in("history") + words.rows_in("tools")
    ):
        return f"No {corpus} is indexed. `klodmem doctor` shows where klodmem looks."
    if request.offset:
        return f"There is no {corpus} hit at offset {request.offset}. Try a lower one."
    if request.type and request.type.lower() not in (types := snapshot.notes.types()):
        return f"No note has that `type`. The types are: {', '.join(types[:30])}."
    if request.branch and request.branch not in (branches := snapshot.filters.branches()):
        similar = [name for name in branches if request.branch.lower() in name.lower()] or branches
        return f"Nothing was written on that `branch`. Among those known: {', '.join(similar[:8]) or 'none'}."
    if request.query and not tokens.words(request.query):
        return "Without a word, only operators such as ??= are found, and only in short texts. Add a word."
    if request.filters:
        return f"No {corpus} matches within the filters ({', '.join(request.filters)}).{_dates(request)} Try without them."
    if request.exact:
        return f"No {corpus} has that text as it is typed. Try without `exact`."
    return f"No {corpus} has any of these words." if request.query else f"No {corpus} to list."


def _dates(request: Request) -> str:
    """As they were understood, since 6m may have been meant as months."""
    given = {"since": request.since, "until": request.until}
    moments = {
        name: time.localtime(moment / 1000)
        for name, moment in given.items()
        if name in request.filters
    }
    return "".join(
        time.strftime(f" `{name}` is %Y-%m-%d %H:%M.", moment) for name, moment in moments.items()
    )


def unread_excerpts(view: View, request: Request) -> list[Notice]:
    """For a reply that denies that history holds something."""
    scope = HistoryScope(view.snapshot, view.projects, request, view.asking)
    if scope.forms & TOOL_TRAFFIC and view.snapshot.filters.has_excerpts(scope.owners):
        text = "Of long calls and outputs in deleted sessions, the archive has only excerpts. The rest was not searched."
        return [Notice(Topic.PARTIAL, text)]
    return []


def deleted_sessions(snapshot: Snapshot, policy: Policy) -> list[Notice]:
    """If the agent's clean-up has taken sessions that the archive does not hold, or is about to."""
    days, transcripts = policy.retention(CLAUDE.name).days, snapshot.transcripts
    if days is None or policy.archives(CLAUDE.name):
        return []
    oldest = transcripts.first_activity()
    age = (time.time() - oldest / 1000) / _DAY if oldest else 0
    if abs(age - days) <= 5 or (age < days and transcripts.has_only_prompts()):
        text = f"{CLAUDE.title} deletes sessions after {days:g} days, and the archive is off (`klodmem archive on`)."
        return [Notice(Topic.PARTIAL, text)]
    return []
