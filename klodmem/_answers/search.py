"""One search in one snapshot, from the request to a page of hits.

The steps are in `_search/`: query.py parses the text, terms.py weighs its terms, candidates.py
chooses passages, ranking.py scores them and matches.py folds repeats. Then describe.py turns the
page's matches into hits, and story.py adds what was said later.

Each corpus gives a stream of matches, the best first, which is scored only as far as it is read.
"""

from collections.abc import Callable, Iterator, Sequence
from heapq import merge
from itertools import chain, islice
from typing import NamedTuple

from klodmem._answers import absence
from klodmem._answers.describe import describe, finish_hits
from klodmem._answers.results import Hit, Results, ShownMessage
from klodmem._answers.story import attach, later_talk
from klodmem._answers.view import View
from klodmem._disk.projects import base_name
from klodmem._index.snapshot import Snapshot
from klodmem._keep.known_secrets import KnownSecrets
from klodmem._model import Corpus, Notice, Topic
from klodmem._search import verdict
from klodmem._search.candidates import History, Notes
from klodmem._search.corrections import MOST_COMPARED, fold_corrections
from klodmem._search.matcher import Matcher
from klodmem._search.matches import Match, Repeats
from klodmem._search.query import Query, parse_query, parse_word_list
from klodmem._search.ranking import Ranking
from klodmem._search.redacted import SecretsInQuery
from klodmem._search.request import Request
from klodmem._search.snippets import Marker
from klodmem._search.weights import Weights
from klodmem._text.clean import clean, one_line

# The optional stages. They take a corpus's ranking, and give its matches in their own order.
Stages = Callable[[Snapshot, Ranking, Repeats], Iterator[Match]]
# Gives the messages that a query names outright, by a hash, an id or a number. See origins.py.
FindNamed = Callable[[Snapshot, History, Request], list[Match]]

_JUDGED = 3  # hits that the first line of a reply speaks of
_RANKING_SESSIONS = 80  # matches that decide the order of sessions
_COUNTED_PER_SESSION = 4
_LOOSENED = Notice(
    Topic.ABSENT_WORDS,
    "Nothing has that exact phrase or prefix, so its words were searched one by one.",
)


class _Page(NamedTuple):
    """The matches from `offset` to `limit`."""

    matches: list[Match]
    has_more: bool


class Search:
    """A search for some words."""

    def __init__(
        self,
        view: View,
        request: Request,
        weights: Weights,
        known_secrets: KnownSecrets,
        stages: Stages | None = None,
        find_named: FindNamed | None = None,
    ) -> None:
        self._view = view
        self._request = request
        self._weights = weights
        self._stages = stages
        self._find_named = find_named
        self._secrets = SecretsInQuery(view.snapshot, known_secrets, request)
        self._rankings: dict[Corpus, Ranking] = {}

    def run(self, corpora: Sequence[Corpus]) -> Results:
        """Return the page of hits that was asked for."""
        request = self._request
        wordings = [self._secrets.replaced(text, " ") for text in (request.query, *request.also)]
        query = parse_query(wordings, exact=request.exact)
        notices = self._secrets.notices() + verdict.syntax_notices(query)

        matches = self._matches(corpora, query)
        first = list(islice(matches, 1))
        if not first and query.has_required_terms and not query.is_exact:
            matches = self._matches(corpora, parse_query(wordings, strict=False))
            notices.append(_LOOSENED)
        page = _page_of(self._view, request, chain(first, matches))

        best = [(self._rankings[match.corpus].terms, match) for match in page.matches[:_JUDGED]]
        judged = verdict.judge(best, self._weights)
        notices += self._ranking_notices(page)
        hits = self._hits(page.matches, query)
        later: list[ShownMessage] = []
        if judged.is_weak:
            notices.append(absence.advice(request))
        elif self._tells_story():
            later = later_talk(self._view, self._rankings["history"], page.matches)
            hits = attach(later, hits)
        return Results(
            query=one_line(clean(self._secrets.replaced(request.query)), 100),
            strength=judged.text,
            hits=tuple(hits),
            later=tuple(later),
            notices=tuple(notices),
            more=page.has_more,
            is_weak=judged.is_weak,
            is_ranked=request.order == "relevance",
            may_trim=not request.limit,
        )

    def _matches(self, corpora: Sequence[Corpus], query: Query) -> Iterator[Match]:
        """Return the matches of all corpora as one stream."""
        streams = [self._matches_in(corpus, query) for corpus in corpora]
        if len(streams) == 1:
            return streams[0]
        return merge(*streams, key=self._merge_key, reverse=True)

    def _merge_key(self, match: Match) -> float:
        """Return what orders notes among messages, since their scores cannot be compared."""
        if self._request.order == "newest":
            return match.passage.time
        if self._request.order == "oldest":
            return -match.passage.time
        fit = verdict.fit_of(self._rankings[match.corpus].terms, match)
        if match.corpus == "memory":
            return fit * self._weights.note_first
        return fit

    def _matches_in(self, name: Corpus, query: Query) -> Iterator[Match]:
        """Return one corpus's matches: what the query names outright, then what its words find."""
        view = self._view
        request = self._request
        corpus: History | Notes
        named = []
        if name == "memory":
            corpus = Notes(view.snapshot, view.projects, request)
        else:
            corpus = History(view.snapshot, view.projects, request, view.asking)
            if self._find_named:
                named += self._find_named(view.snapshot, corpus, request)
        named += self._redacted_in(corpus)

        ranking = Ranking(view.snapshot, corpus, query, request, self._weights)
        self._rankings[name] = ranking
        repeats = Repeats()
        named = list(repeats.distinct([named]))
        if self._stages:
            return chain(named, self._stages(view.snapshot, ranking, repeats))
        return chain(named, repeats.distinct(ranking.batches()))

    def _redacted_in(self, corpus: History | Notes) -> list[Match]:
        """Return the passages from which a secret in the query was removed."""
        places = self._secrets.places(corpus.name)
        if not places:
            return []
        matches = [corpus.match(passage) for passage in corpus.read_confirmed(corpus.admit(places))]
        for match in matches:
            match.named_as = "where it was redacted"
        return matches

    def _hits(self, matches: list[Match], query: Query) -> list[Hit]:
        """Turn the page's matches into hits."""
        markers = {name: Marker.of(ranking.terms) for name, ranking in self._rankings.items()}
        hits = []
        for match in matches:
            fit = verdict.fit_of(self._rankings[match.corpus].terms, match)
            hits.append(describe(self._view, match, markers[match.corpus], self._request, fit))
        wants_command = query.wants_command or self._request.kind == "call"
        return finish_hits(self._view, hits, wants_command)

    def _tells_story(self) -> bool:
        """Tell whether to add the later talk: only to the first page of messages by relevance."""
        request = self._request
        is_first_page = request.order == "relevance" and not request.offset
        # A failure and a file's change have related messages of their own.
        is_about_talk = not request.file and request.kind != "error" and request.group != "session"
        return "history" in self._rankings and is_first_page and is_about_talk

    def _ranking_notices(self, page: _Page) -> list[Notice]:
        """Return the notices of the corpora that have a hit on the page, or of all if none has."""
        shown = [match.corpus for match in page.matches]
        notices = []
        for name, ranking in self._rankings.items():
            if shown and name not in shown:
                continue
            notices += verdict.term_notices(ranking.terms)
            # That a word is absent from notes does not matter if the best hit is a message.
            # Nor does it if the query is an id, which names that hit.
            if shown and shown[0] == name and not page.matches[0].named_as:
                notices += verdict.absent_notices(name, ranking.terms)
            notices += ranking.notices(is_exhausted=not page.has_more)
        return notices


def list_messages(view: View, request: Request) -> Results:
    """Return a page of the messages that pass the filters, by time, for a request with no query."""
    history = History(view.snapshot, view.projects, request, view.asking)
    page = _page_of(view, request, Repeats().distinct(history.by_time()))
    # With `file`, each excerpt is placed where the file is named. An edit shows its change instead.
    names = [] if request.changed else parse_word_list(base_name(request.file))
    marker = Marker(Matcher(names), [1.0] * len(names))
    hits = [describe(view, match, marker, request, fit=1.0) for match in page.matches]
    return Results(hits=tuple(hits), more=page.has_more)


def _page_of(view: View, request: Request, matches: Iterator[Match]) -> _Page:
    """Group a stream of matches as the request says, and take its page."""
    if request.group == "session":
        matches = _best_of_each_session(view.snapshot, request, matches)
    elif request.group == "message" and request.kind == "correction":
        by_count = not request.query and request.order == "relevance"
        compared = list(islice(matches, MOST_COMPARED))
        matches = chain(fold_corrections(view.snapshot, compared, by_count=by_count), matches)
    # One more than the page needs tells whether there are more.
    found = list(islice(matches, request.end + 1))
    return _Page(found[request.offset : request.end], has_more=len(found) > request.end)


def _best_of_each_session(
    snapshot: Snapshot, request: Request, matches: Iterator[Match]
) -> Iterator[Match]:
    """Yield one match for each session.

    A session that did a task matches in many places, and one that only mentions it in few. So by
    relevance, the first sessions are ranked by their best few matches together. The browser
    searches at every key, and has no time to read so many.
    """
    by_session: dict[str, list[tuple[int, Match]]] = {}
    if request.query and request.order == "relevance" and not request.skips_overviews:
        for rank, match in enumerate(islice(matches, _RANKING_SESSIONS)):
            by_session.setdefault(_session_of(snapshot, match), []).append((rank, match))
    for ranked in sorted(by_session.values(), key=_session_score, reverse=True):
        _, best = ranked[0]
        yield best

    seen = set(by_session)
    for match in matches:
        session = _session_of(snapshot, match)
        if session not in seen:
            seen.add(session)
            yield match


def _session_score(ranked: list[tuple[int, Match]]) -> tuple[bool, float]:
    """Score a session by its matches' reciprocal ranks. One that the query names comes first."""
    is_named = any(match.named_as for _, match in ranked)
    ranks = [rank for rank, _ in ranked[:_COUNTED_PER_SESSION]]
    return is_named, sum(1 / (2 + rank) for rank in ranks)


def _session_of(snapshot: Snapshot, match: Match) -> str:
    """Return the name under which a match's session is listed: that of its last continuation."""
    if match.corpus == "memory":
        return ""
    transcripts = snapshot.transcripts
    return transcripts.continuation(transcripts[match.passage.owner]).family
