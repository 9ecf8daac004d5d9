"""A pull request or a commit that a query names leads first to where it was made."""

import re

from klodmem._answers.outcomes import outcomes_told_by
from klodmem._answers.session_types import Outcome
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, Phrase
from klodmem._model import PROMPTS, Form, Passage
from klodmem._search.matches import Match, match_of
from klodmem._search.query import PULL_REQUEST
from klodmem._search.request import Request
from klodmem._search.scope import HistoryScope
from klodmem._search.topics import topic_words

_HASH = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{7,40}\b")
_LONGEST = 16  # words; a longer query only mentions it
_MOST_READ = 400


def find_origins(snapshot: Snapshot, scope: HistoryScope, request: Request) -> list[Match]:
    if len(request.query.split()) > _LONGEST or request.order != "relevance":
        return []
    if pull := PULL_REQUEST.search(request.query):
        found = _pulls(snapshot, scope, pull[1] or pull[2], pull[0] if pull[2] else "")
        found = _by_subject(snapshot, found, PULL_REQUEST.sub(" ", request.query))
    elif commit := _HASH.search(request.query.lower()):
        short = commit[0][:7]
        told = _told(snapshot, scope, [Phrase.of(short, is_prefix=True), Phrase.of(short)])
        found = [
            (row, made)
            for row, made in told
            if made.id.startswith(commit[0]) or commit[0].startswith(made.id or "-")
        ]
    else:
        return []
    matches = []
    for row, outcome in found:
        matches.append(match := match_of(row, snapshot.transcripts[row.owner], request))
        match.made, match.likeness = outcome.deed, None
    return matches


def _pulls(
    snapshot: Snapshot, scope: HistoryScope, number: str, url: str
) -> list[tuple[Passage, Outcome]]:
    """Each repository may have one of that number. A link to it counts only if its opening is not known."""
    told = _told(
        snapshot, scope, [Phrase.of(f"pull {number}"), Phrase.of(f"merge_requests {number}")]
    )
    found = [
        (row, made)
        for row, made in told
        if made.url and made.id == number and url.startswith(made.url if url else "")
    ]
    opened = {made.url for _, made in found if not made.is_only_linked}
    return [(row, made) for row, made in found if not (made.is_only_linked and made.url in opened)]


def _by_subject(
    snapshot: Snapshot, found: list[tuple[Passage, Outcome]], words: str
) -> list[tuple[Passage, Outcome]]:
    """Of several with one number, the first is that whose session speaks most of the query's other words."""
    phrases = [Phrase.of(word) for word in topic_words(words)]

    def words_spoken(row: Passage) -> int:
        lookups = (Lookup([[phrase]], {*PROMPTS, Form.REPLY}, [row.owner]) for phrase in phrases)
        return sum(bool(snapshot.words.find(lookup, 1)) for lookup in lookups)

    return sorted(found, key=lambda pair: -words_spoken(pair[0]))


def _told(
    snapshot: Snapshot, scope: HistoryScope, phrases: list[Phrase]
) -> list[tuple[Passage, Outcome]]:
    lookup = Lookup([phrases], (Form.OUTPUT, Form.ERROR, Form.SHIPPED), scope.owners)
    ids = scope.admit(snapshot.words.find(lookup, _MOST_READ, oldest=True))
    rows = sorted(filter(scope.confirms, snapshot.rows(ids)), key=lambda row: row.time)
    return [(row, outcome) for row in rows for outcome in outcomes_told_by(snapshot, row)]
