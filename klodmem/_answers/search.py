"""One search over one snapshot: parse, expand, find candidates, score, fold, describe.

Each corpus gives a stream of matches, best first, which is scored only as far as it is read.
"""

from collections.abc import Callable, Iterator, Sequence
from heapq import merge
from itertools import chain, islice

from klodmem._answers import absence, listing, unsearched
from klodmem._answers.describe import describe
from klodmem._answers.origins import find_origins
from klodmem._answers.results import HistoryHit, Hit, Results
from klodmem._answers.sessions import overview_of
from klodmem._answers.view import View
from klodmem._disk.projects import base_name
from klodmem._index.snapshot import Snapshot
from klodmem._keep.policy import Policy
from klodmem._model import ALWAYS, Corpus, Notice, Topic, Transcript
from klodmem._search import verdict
from klodmem._search.candidates import History, Notes
from klodmem._search.corrections import MOST_COMPARED, fold_corrections
from klodmem._search.dates import named_period
from klodmem._search.matcher import Matcher
from klodmem._search.matches import Match, Repeats
from klodmem._search.query import Query, is_only_filler, parse_excluded, parse_query
from klodmem._search.ranking import Ranking
from klodmem._search.redacted import RedactedValues
from klodmem._search.request import Request
from klodmem._search.snippets import Marker
from klodmem._search.timeline import timeline
from klodmem._search.weights import Weights
from klodmem._text.clean import clean, one_line

Refine = Callable[[Snapshot, Ranking, Repeats], Iterator[Match]]  # the optional stages
_Stream = tuple[Ranking, Iterator[Match]]
_GROUPED = 80  # matches that decide the order of sessions
_JUDGED = 3  # hits that the header speaks of
_LOOSENED = Notice(
    Topic.QUERY, "Nothing has that exact phrase or prefix, so its words were searched one by one."
)


class Search:
    def __init__(
        self,
        view: View,
        request: Request,
        weights: Weights,
        refine: Refine | None = None,
        *,
        policy: Policy,
    ) -> None:
        self._view, self._snapshot, self._policy = view, view.snapshot, policy
        self._request, self._weights, self._refine = request, weights, refine

    def run(self, corpora: Sequence[Corpus]) -> Results:
        request = self._request
        named = (
            named_period(request.query)
            if "history" in corpora and request.period == ALWAYS
            else None
        )
        if (
            named
            and request._replace(query="").lists_sessions
            and _asks_only_when(request, named.words)
        ):
            listed = request._replace(query="", since=named.period.first, until=named.period.last)
            results = Search(self._view, listed, self._weights, policy=self._policy).run(
                ["history"]
            )
            notice = Notice(
                Topic.QUERY,
                f'The question names only a time, so `since` and `until` are "{named.words}".',
            )
            return results._replace(notices=(notice, *results.notices))
        results = self._search(corpora) if request.query else self._browse(corpora[0])
        notices = [*results.notices, *self._limits(corpora, results)]
        if named and not request.exact:
            notices.append(
                Notice(
                    Topic.ADVICE,
                    f'To keep to that time, set `since` and `until` to "{named.words}".',
                )
            )
        return results._replace(notices=tuple(notices), offset=request.offset)

    def _limits(self, corpora: Sequence[Corpus], results: Results) -> list[Notice]:
        """A reply may deny something only if it has looked everywhere."""
        request, is_poor = self._request, results.is_weak or not results.size
        notices = (
            []
            if results.size
            else absence.why_empty(self._snapshot, self._policy, corpora, request)
        )
        denies = is_poor or any(
            n.topic is Topic.ABSENT_WORDS or n is _LOOSENED for n in results.notices
        )
        if "history" in corpora and request.query and denies:
            notices += absence.unread_excerpts(self._view, request)
        if "history" in corpora and is_poor:
            notices += unsearched.hidden_notices(self._snapshot)
        if is_poor:
            notices += unsearched.unread_archive_notices(self._policy)
        if "history" in corpora and (is_poor or request.lists_sessions):
            notices += absence.deleted_sessions(self._snapshot, self._policy)
        return notices

    def _browse(self, corpus: Corpus) -> Results:
        view, request = self._view, self._request
        if corpus == "memory":
            return listing.list_notes(view, request)
        if request.lists_sessions:
            unused = (
                (Notice(Topic.QUERY, "`without` is not used in a list of sessions."),)
                if request.without
                else ()
            )
            listed = listing.list_sessions(view, request)
            return listed._replace(notices=(*listed.notices, *unused))
        scope = History(self._snapshot, view.projects, request, view.asking)
        named = [] if request.changed else parse_excluded(base_name(request.file))
        marker = Marker(Matcher(named), [1.0] * len(named))
        page, more = self._page(Repeats().distinct(timeline(self._snapshot, scope, request)))
        return self._results([describe(view, match, marker, request, 1.0) for match in page], more)

    def _search(self, corpora: Sequence[Corpus]) -> Results:
        request = self._request
        secrets = RedactedValues(self._snapshot, self._policy.known_secrets(), request)
        wordings = [secrets.replaced(text, " ") for text in (request.query, *request.also)]
        query = parse_query(wordings, exact=request.exact)
        notices = secrets.notices() + verdict.syntax_notices(query)
        streams = [self._stream(corpus, query, secrets) for corpus in corpora]
        matches = self._merged(streams)
        first = list(islice(matches, 1))
        if query.has_demands and not query.is_exact and not first:
            streams = [
                self._stream(corpus, parse_query(wordings, strict=False), secrets)
                for corpus in corpora
            ]
            matches = self._merged(streams)
            notices.append(_LOOSENED)
        page, more = self._page(chain(first, matches))
        terms = {ranking.corpus.name: ranking.terms for ranking, _ in streams}
        paired = [(terms[match.corpus], match) for match in page]
        judged = verdict.judge(paired[:_JUDGED], self._weights)
        notices += _stream_notices(streams, page, more)
        if judged.is_weak:
            notices.append(absence.advice(request))
        hits = [
            describe(self._view, m, Marker.of(own), request, verdict.fit_of(own, m))
            for own, m in paired
        ]
        return self._results(hits, more)._replace(
            query=one_line(clean(secrets.replaced(request.query)), 100),
            strength=judged.text,
            notices=tuple(notices),
            is_weak=judged.is_weak,
            is_brief=not request.limit and (judged.is_weak or any(match.made for match in page)),
        )

    def _stream(self, name: Corpus, query: Query, secrets: RedactedValues) -> _Stream:
        """What the query names outright comes before what its words find."""
        view, snapshot, request = self._view, self._snapshot, self._request
        corpus: History | Notes
        if name == "memory":
            corpus, named = Notes(snapshot, view.projects, request), []
        else:
            corpus = History(snapshot, view.projects, request, view.asking)
            named = find_origins(snapshot, corpus, request)
        for passage in corpus.read(corpus.admit(secrets.places(name))) if secrets.values else ():
            named.append(match := corpus.match(passage))
            match.is_redacted = True
        ranking, repeats = Ranking(snapshot, corpus, query, request, self._weights), Repeats()
        first = list(repeats.distinct([named]))
        ranked = (
            self._refine(snapshot, ranking, repeats)
            if self._refine
            else repeats.distinct(ranking.blocks())
        )
        return ranking, chain(first, ranked)

    def _merged(self, streams: list[_Stream]) -> Iterator[Match]:
        """Scores do not compare between the corpora, so the hit that holds more of the query goes first."""
        terms = {ranking.corpus.name: ranking.terms for ranking, _ in streams}

        def promise(match: Match) -> float:
            if self._request.order != "relevance":
                return match.time if self._request.order == "newest" else -match.time
            return verdict.fit_of(terms[match.corpus], match) * (
                1 if match.row else self._weights.note_first
            )

        return merge(*(matches for _, matches in streams), key=promise, reverse=True)

    def _page(self, matches: Iterator[Match]) -> tuple[list[Match], bool]:
        """Also says whether there are more."""
        request = self._request
        if request.group == "session":
            matches = self._best_of_each_session(matches)
        elif request.group == "message" and request.kind == "correction":
            matches = self._without_near_repeats(matches)
        found = list(islice(matches, request.end + 1))
        return found[request.offset : request.end], len(found) > request.end

    def _without_near_repeats(self, matches: Iterator[Match]) -> Iterator[Match]:
        """With no query, what was said most often comes first, and a mere "continue" last."""
        by_count = not self._request.query and self._request.order == "relevance"
        compared = list(islice(matches, MOST_COMPARED))
        return chain(fold_corrections(self._snapshot, compared, by_count=by_count), matches)

    def _best_of_each_session(self, matches: Iterator[Match]) -> Iterator[Match]:
        """A session that did the task matches in many places, and one that only mentions it in few."""
        best: dict[str, Match] = {}
        scores: dict[str, list[float]] = {}
        is_ranked = self._request.query and self._request.order == "relevance"
        for rank, match in enumerate(islice(matches, _GROUPED if is_ranked else 0)):
            best.setdefault(session := self._session_of(match), match)
            scores.setdefault(session, []).append(100 if match.made else 1 / (2 + rank))
        yield from (
            best[session] for session in sorted(best, key=lambda session: -sum(scores[session][:4]))
        )
        for match in matches:
            if best.setdefault(self._session_of(match), match) is match:
                yield match

    def _session_of(self, match: Match) -> str:
        return (
            self._listed_as(self._snapshot.transcripts[match.row.owner]).family if match.row else ""
        )

    def _listed_as(self, transcript: Transcript) -> Transcript:
        """A session that went on in another is listed as that one."""
        transcripts, seen = self._snapshot.transcripts, set()
        while (
            successor := transcripts.successors.get(transcript.session)
        ) and successor not in seen:
            seen.add(successor)
            transcript = next(iter(transcripts.in_session(successor)), transcript)
        return transcript

    def _results(self, hits: list[Hit], more: bool) -> Results:
        if self._request.group != "session" or self._request.skips_overviews:
            return Results(hits=tuple(hits), more=more)
        transcripts, period = self._snapshot.transcripts, self._request.period
        sessions = [
            overview_of(
                self._view,
                transcripts.family_of(self._listed_as(hit.session.transcript))[0],
                period,
                hit,
            )
            for hit in hits
            if isinstance(hit, HistoryHit)
        ]
        return Results(sessions=tuple(sessions), more=more)


def _asks_only_when(request: Request, time: str) -> bool:
    """As "what did I do last week" does. The time alone may well be a word to look for."""
    rest = request.query.lower().replace(time, "").strip()
    return bool(rest) and is_only_filler(rest) and not request.exact and '"' not in rest


def _stream_notices(streams: list[_Stream], page: list[Match], more: bool) -> list[Notice]:
    """Words that are absent from one corpus matter only if that is where the best hit is from."""
    shown = [match.corpus for match in page]
    notices = []
    for ranking, _ in streams:
        if (corpus := ranking.corpus.name) in shown or not page:
            own = verdict.term_notices(corpus, ranking.terms) + ranking.left_out(not more)
            notices += [
                notice
                for notice in own
                if notice.topic is not Topic.ABSENT_WORDS or shown[:1] == [corpus]
            ]
    return notices
