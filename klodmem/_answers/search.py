"""One search over one snapshot: parse, expand, find candidates, score, fold, describe.

Each corpus gives a stream of matches, best first, which is scored only as far as it is read.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from klodmem._answers import listing
from klodmem._answers.describe import describe
from klodmem._answers.origins import find_origins
from klodmem._answers.results import HistoryHit, Hit, Results
from klodmem._answers.sessions import View
from klodmem._disk.projects import base_name
from klodmem._index.snapshot import Snapshot
from klodmem._keep.policy import Policy
from klodmem._model import Corpus, Notice, Topic
from klodmem._search import verdict
from klodmem._search.query.expand import Terms, expand
from klodmem._search.query.matcher import Matcher
from klodmem._search.query.parse import parse_excluded, parse_query
from klodmem._search.query.terms import Query
from klodmem._search.rank.candidates import HistoryStatistics
from klodmem._search.rank.history import HistoryRanking
from klodmem._search.rank.matches import Match, Ranking, Repeats
from klodmem._search.rank.memory import MemoryRanking, NoteStatistics
from klodmem._search.rank.timeline import timeline
from klodmem._search.request import Request
from klodmem._search.scope import HistoryScope, NoteScope
from klodmem._search.snippets import Marker
from klodmem._search.weights import Weights
from klodmem._text.clean import clean, one_line

Refine = Callable[[Snapshot, Corpus, Ranking, Repeats], Iterator[Match]]  # the optional stages
_GROUPED = 80  # matches that decide the order of sessions
_JUDGED = 3  # hits that the header speaks of


class _Stream:
    def __init__(self, corpus: Corpus, ranking: Ranking, matches: Iterator[Match]) -> None:
        self.corpus, self.ranking, self.terms = corpus, ranking, ranking.terms
        self._matches = matches
        self.ahead = list(islice(matches, 2))

    def take(self) -> Match:
        self.ahead += islice(self._matches, 1)
        return self.ahead.pop(0)


class Search:
    def __init__(
        self, view: View, request: Request, weights: Weights, refine: Refine | None = None, policy: Policy | None = None
    ) -> None:
        self._view, self._snapshot = view, view.snapshot
        self._request, self._weights, self._refine = request, weights, refine

    def run(self, corpora: Sequence[Corpus]) -> Results:
        request = self._request
        results = self._search(corpora) if request.query else self._browse(corpora[0])
        if not results.size:
            reasons = [notice for corpus in corpora for notice in verdict.why_empty(self._view, corpus, request)]
            results = results._replace(notices=(*results.notices, *reasons))
        return results._replace(offset=request.offset)

    def _browse(self, corpus: Corpus) -> Results:
        view, request = self._view, self._request
        if corpus == "memory":
            return listing.list_notes(view, request)
        if request.lists_sessions:
            unused = (Notice(Topic.QUERY, "`without` is not used in a list of sessions."),) if request.without else ()
            return listing.list_sessions(view, request)._replace(notices=unused)
        scope = HistoryScope(self._snapshot, view.projects, request, view.asking)
        named = () if request.changed else parse_excluded(base_name(request.file))
        marker = Marker(Matcher(named), [1.0] * len(named))
        page, more = self._page(Repeats().distinct(timeline(self._snapshot, scope, request)))
        return self._results([describe(view, match, marker, request, 1.0) for match in page], more)

    def _search(self, corpora: Sequence[Corpus]) -> Results:
        request = self._request
        query = parse_query(request, self._weights)
        notices = verdict.syntax_notices(query)
        streams = [self._stream(corpus, query) for corpus in corpora]
        if query.has_demands and not query.is_exact and not any(stream.ahead for stream in streams):
            query = parse_query(request, self._weights, strict=False)
            streams = [self._stream(corpus, query) for corpus in corpora]
            loosened = "Nothing has that exact phrase or prefix, so its words were searched one by one."
            notices.append(Notice(Topic.QUERY, loosened))
        page, more = self._page(self._merge(streams))
        terms = {stream.corpus: stream.terms for stream in streams}
        paired = [(terms["history" if match.row else "memory"], match) for match in page]
        judged = verdict.judge(paired[:_JUDGED], self._weights)
        notices += self._stream_notices(streams, page, more) + self._pointers(paired, judged)
        return self._results([self._hit(*pair) for pair in paired], more)._replace(
            query=one_line(clean(request.query), 100),
            strength=judged.text,
            notices=tuple(notices),
            is_weak=judged.is_weak,
            is_brief=not request.limit and (judged.is_weak or any(match.made for match in page)),
            is_medium=not request.limit and request.kind == "error",
        )

    def _stream(self, corpus: Corpus, query: Query) -> _Stream:
        view, snapshot, request, weights = self._view, self._snapshot, self._request, self._weights
        ranking: Ranking
        repeats, origins = Repeats(), []
        if corpus == "memory":
            notes, statistics = NoteScope(snapshot, view.projects, request), NoteStatistics(snapshot)
            terms = expand(query, statistics, weights)
            ranking = MemoryRanking(snapshot, notes, statistics, terms, request, view.projects.current, weights)
        else:
            scope = HistoryScope(snapshot, view.projects, request, view.asking)
            terms = expand(query, HistoryStatistics(snapshot, scope), weights)
            current = snapshot.filters.launched_in(view.projects.current)
            ranking = HistoryRanking(snapshot, scope, terms, request, current, weights)
            origins = list(repeats.distinct([find_origins(snapshot, scope, request)]))
        ranked = (
            self._refine(snapshot, corpus, ranking, repeats) if self._refine else repeats.distinct(ranking.blocks())
        )
        return _Stream(corpus, ranking, chain(origins, ranked))

    def _merge(self, streams: list[_Stream]) -> Iterator[Match]:
        while waiting := [stream for stream in streams if stream.ahead]:
            yield max(waiting, key=self._promise).take()

    def _promise(self, stream: _Stream) -> float:
        if self._request.order != "relevance":
            return stream.ahead[0].time if self._request.order == "newest" else -stream.ahead[0].time
        fit = max(verdict.fit_of(stream.terms, match) for match in stream.ahead)
        return fit * (self._weights.note_first if stream.corpus == "memory" else 1)

    def _page(self, matches: Iterator[Match]) -> tuple[list[Match], bool]:
        """Also says whether there are more."""
        request = self._request
        if request.group == "session":
            matches = self._best_of_each_session(matches)
        found = list(islice(matches, request.end + 1))
        return found[request.offset : request.end], len(found) > request.end

    def _best_of_each_session(self, matches: Iterator[Match]) -> Iterator[Match]:
        """A session that did the task matches in many places, and one that only mentions it in few."""
        best: dict[str, Match] = {}
        scores: dict[str, list[float]] = {}
        is_ranked = self._request.query and self._request.order == "relevance"
        for rank, match in enumerate(islice(matches, _GROUPED if is_ranked else 0)):
            best.setdefault(session := self._session_of(match), match)
            scores.setdefault(session, []).append(100 if match.made else 1 / (self._weights.session_rank + rank))
        yield from (best[session] for session in sorted(best, key=lambda session: -sum(scores[session][:4])))
        for match in matches:
            if best.setdefault(self._session_of(match), match) is match:
                yield match

    def _session_of(self, match: Match) -> str:
        return self._snapshot.transcripts[match.row.owner].family if match.row else ""

    def _hit(self, terms: Terms, match: Match) -> Hit:
        return describe(self._view, match, Marker.of(terms), self._request, verdict.fit_of(terms, match))

    def _results(self, hits: list[Hit], more: bool) -> Results:
        if self._request.group != "session":
            return Results(hits=tuple(hits), more=more)
        transcripts, period = self._snapshot.transcripts, self._request.period
        sessions = [
            self._view.overview(transcripts.family_of(hit.session.transcript)[0], period, hit)
            for hit in hits
            if isinstance(hit, HistoryHit)
        ]
        return Results(sessions=tuple(sessions), more=more)

    def _stream_notices(self, streams: list[_Stream], page: list[Match], more: bool) -> list[Notice]:
        """Words that are absent from one corpus matter only if that is where the best hit is from."""
        shown = ["history" if match.row else "memory" for match in page]
        notices = []
        for stream in streams:
            if stream.corpus in shown or not page:
                own = verdict.term_notices(stream.corpus, stream.terms) + stream.ranking.left_out(not more)
                notices += [n for n in own if n.topic is not Topic.ABSENT_WORDS or shown[:1] == [stream.corpus]]
        return notices

    def _pointers(self, paired: list[tuple[Terms, Match]], judged: verdict.Verdict) -> list[Notice]:
        """What to try next."""
        request = self._request
        notices = [verdict.advice(request)] if judged.is_weak else []
        fit = max((verdict.fit_of(*pair) for pair in paired[:_JUDGED]), default=0)
        if request.kind == "error" and fit < 1.5 and not request.offset:
            # An error is often pasted into a prompt, or printed by a command that did not fail.
            anywhere = Search(self._view, request._replace(kind="", role="", group="message"), self._weights)
            stream = anywhere._stream("history", parse_query(request, self._weights))
            better = max(stream.ahead, key=lambda match: verdict.fit_of(stream.terms, match), default=None)
            if better and better.row and verdict.fit_of(stream.terms, better) > fit + 0.15:
                ref = self._view.ref(better.id, better.row.line)
                notices.append(Notice(Topic.ADVICE, f"A better match is at {ref}, which is not marked as an error."))
        return notices
