"""Messages that a query names outright, and that therefore come before any ranked hit.

A pull request or a commit leads to where it was made, and a session's id to its first message.
"""

import re

from klodmem._answers.outcomes import outcomes_told_by
from klodmem._answers.session_types import Outcome
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, Phrase
from klodmem._model import PROMPTS, Form, Passage
from klodmem._search.candidates import History
from klodmem._search.matches import Match
from klodmem._search.query import pull_request_in
from klodmem._search.refs import sessions_at
from klodmem._search.request import Request
from klodmem._search.topics import topic_words

# A commit's hash, in full or shortened. It needs a digit, or "defaced" would be one.
_HASH = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{7,40}\b")
_SHORT_HASH = 7  # digits
_SHORTEST_SESSION_ID = 8  # characters, as in a ref
_MAX_WORDS = 16  # a longer query only mentions the thing
_MAX_READ = 400  # outputs

_PlaceAndOutcome = tuple[Passage, Outcome]  # an output, and the commit or pull request in it


def named_messages(snapshot: Snapshot, history: History, request: Request) -> list[Match]:
    """Return the messages that a query names, as far as they pass the filters."""
    if len(request.query.split()) > _MAX_WORDS:
        return []
    matches = _session_starts(snapshot, history, request.query)
    if request.order != "relevance":
        return matches
    for passage, outcome in _where_made(snapshot, history, request.query):
        match = history.match(passage)
        match.named_as = "where it was made"
        match.made = outcome.deed
        match.likeness = None
        matches.append(match)
    return matches


def _session_starts(snapshot: Snapshot, history: History, query: str) -> list[Match]:
    """Return the first message of each session whose id, or short id, is a word of the query."""
    matches = []
    for word in query.split():
        word = word.strip("\"'`,.?()").removesuffix(".jsonl")
        if len(word) < _SHORTEST_SESSION_ID or word.isalpha():
            continue
        for transcript in sessions_at(snapshot, word):
            ids = history.admit(snapshot.ids(transcript.id))
            for passage in history.read_confirmed(sorted(ids)[:1]):
                match = history.match(passage)
                match.named_as = "the session with that id"
                matches.append(match)
    return matches


def _where_made(snapshot: Snapshot, history: History, query: str) -> list[_PlaceAndOutcome]:
    """Return where the pull request, or else the commit, that a query names was made."""
    pull = pull_request_in(query)
    if pull:
        found = _pull_requests(snapshot, history, pull)
        return _by_subject(snapshot, found, query.replace(pull[0], " "))
    commit = _HASH.search(query.lower())
    if commit:
        return _commits(snapshot, history, commit[0])
    return []


def _commits(snapshot: Snapshot, history: History, wanted: str) -> list[_PlaceAndOutcome]:
    """Return where a commit was made. Its hash may be longer or shorter there."""
    short = wanted[:_SHORT_HASH]
    phrases = [Phrase.of(short, is_prefix=True), Phrase.of(short)]
    return [
        (passage, made)
        for passage, made in _outcomes_with(snapshot, history, phrases)
        if made.id and (made.id.startswith(wanted) or wanted.startswith(made.id))
    ]


def _pull_requests(
    snapshot: Snapshot, history: History, named: re.Match[str]
) -> list[_PlaceAndOutcome]:
    """Return where a pull request was opened, or else linked. A number may fit several."""
    number = named["number"] or named["number_in_url"]
    phrases = [Phrase.of(f"pull {number}"), Phrase.of(f"merge_requests {number}")]
    found = []
    for passage, made in _outcomes_with(snapshot, history, phrases):
        is_in_repository = not named["number_in_url"] or named[0].startswith(made.url)
        if made.url and made.id == number and is_in_repository:
            found.append((passage, made))
    opened = {made.url for _, made in found if not made.is_only_linked}
    return [
        (passage, made)
        for passage, made in found
        if not made.is_only_linked or made.url not in opened
    ]


def _by_subject(
    snapshot: Snapshot, found: list[_PlaceAndOutcome], words: str
) -> list[_PlaceAndOutcome]:
    """Sort pull requests by how many of some words were said in their sessions."""
    phrases = [Phrase.of(word) for word in topic_words(words)]
    talk = {*PROMPTS, Form.REPLY}

    def words_said(place: _PlaceAndOutcome) -> int:
        """Count the phrases that the talk of this passage's session holds."""
        passage, _ = place
        lookups = [Lookup([[phrase]], talk, [passage.owner]) for phrase in phrases]
        return sum(1 for lookup in lookups if snapshot.words.find(lookup, 1))

    return sorted(found, key=words_said, reverse=True)


def _outcomes_with(
    snapshot: Snapshot, history: History, phrases: list[Phrase]
) -> list[_PlaceAndOutcome]:
    """Return, oldest first, the commits and pull requests in outputs that hold any phrase."""
    lookup = Lookup([phrases], (Form.OUTPUT, Form.ERROR, Form.SHIPPED), history.owners)
    ids = history.admit(snapshot.words.find(lookup, _MAX_READ, oldest=True))
    found = []
    for passage in sorted(history.read_confirmed(ids), key=lambda each: each.time):
        found += [(passage, outcome) for outcome in outcomes_told_by(snapshot, passage)]
    return found
