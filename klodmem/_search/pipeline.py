"""One search over one snapshot: from a request to hits, with all that must be said about them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._notices import Notice, Topic
from klodmem._records import Corpus
from klodmem._search.projects import folders_of
from klodmem._search.query.expand import Lookup
from klodmem._search.query.matcher import Matcher
from klodmem._search.query.parse import Query, parse_query
from klodmem._search.rank.history import HistoryRanking, timeline
from klodmem._search.rank.matches import Match, Ranking, Repeats
from klodmem._search.rank.memory import MemoryRanking
from klodmem._search.read import browse
from klodmem._search.read.describe import Describer
from klodmem._search.request import Request
from klodmem._search.results import HistoryHit, Hit, MemoryHit, Overview, Results
from klodmem._search.scope import Scope
from klodmem._search.weights import Weights
from klodmem._sources.transcript import DAMAGED
from klodmem._text.clean import clean, one_line

Refine = Callable[[Snapshot, Corpus, Ranking], Iterator[Match]]
_GROUPED = 120  # hits that are gathered into sessions
_WEAK = 0.5


class Searcher:
    def __init__(self, describer: Describer, weights: Weights, refine: Refine | None) -> None:
        self._snapshot, self._asking, self._projects = describer.snapshot, describer.asking, describer.projects
        self.describer, self._weights, self._refine = describer, weights, refine

    def search(self, corpora: Sequence[Corpus], request: Request) -> Results:
        if len(corpora) == 1:
            return self.run(corpora[0], request)
        wide = request._replace(offset=0, limit=request.offset + request.limit)
        return _merge([self.run(corpus, wide) for corpus in corpora], request)

    def run(self, corpus: Corpus, request: Request) -> Results:
        results = self._search(corpus, request) if request.query else self._browse(corpus, request)
        if not results.count:
            notices = [*results.notices, Notice(Topic.EMPTY, self._why_empty(corpus, request))]
            if any(source.problem or DAMAGED in source.skipped for source in self._snapshot.problems()):
                notices.append(
                    Notice(Topic.PARTIAL, "Some files or lines could not be read; `klodmem status` lists them.")
                )
            results = replace(results, notices=tuple(notices))
        return replace(results, offset=request.offset)

    def _slugs(self, request: Request) -> set[str]:
        return {slug for slug, _ in folders_of(self._projects.named(request.project))} if request.project else set()

    def _browse(self, corpus: Corpus, request: Request) -> Results:
        limit, describer = request.limit, self.describer
        projects = () if request.filters or request.offset else tuple(browse.projects(describer))
        if corpus == "memory":
            notes = browse.notes(describer, request, self._slugs(request))
            return Results(
                hits=tuple(notes[:limit]),
                projects=tuple(p for p in projects if p.notes),
                more=len(notes) > limit,
            )
        scope = Scope(self._snapshot, self._projects, request, self._asking)
        if request.role or request.kind or request.file:
            named = parse_query(request.file.replace("\\", "/").rpartition("/")[2], self._weights, strict=False)
            terms = [term for term in named.terms if not term.counts and len(term.forms[0]) > 1][-1:] or named.terms
            matches = Repeats().distinct(timeline(self._snapshot, scope, request))
            return self._page(corpus, request, matches, Matcher(terms), [1.0] * len(terms), lambda _: 1.0)
        sessions = browse.sessions(describer, scope, request)
        return Results(sessions=tuple(sessions[:limit]), projects=projects, more=len(sessions) > limit)

    def _search(self, corpus: Corpus, request: Request) -> Results:
        query = parse_query(request.query, self._weights)
        results = self._ranked(corpus, request, query)
        if (
            query.is_strict
            and not results.count
            and not (request.offset and self._ranked(corpus, request._replace(offset=0), query).count)
        ):
            results = self._ranked(corpus, request, parse_query(request.query, self._weights, strict=False))
            loosened = "Nothing has that exact phrase or prefix, so its words were searched one by one."
            results = replace(results, notices=(Notice(Topic.QUERY, loosened), *results.notices))
        return results

    def _ranked(self, corpus: Corpus, request: Request, query: Query) -> Results:
        snapshot, weights = self._snapshot, self._weights
        current = folders_of(self._projects.current())
        ranking: HistoryRanking | MemoryRanking
        if corpus == "memory":
            lookup = Lookup(snapshot, corpus, query, weights)
            ranking = MemoryRanking(snapshot, lookup, request, self._slugs(request), {s for s, _ in current}, weights)
        else:
            scope = Scope(snapshot, self._projects, request, self._asking)
            lookup = Lookup(snapshot, corpus, query, weights, scope.visible)
            ranking = HistoryRanking(snapshot, lookup, scope, request, snapshot.launched_in(current), weights)
        if self._refine and request.order == "relevance":
            matches = self._refine(snapshot, corpus, ranking)
        else:
            matches = Repeats().distinct(ranking.blocks())
        best: list[Match] = []

        def fit(match: Match) -> float:
            best.append(match)
            return (lookup.fit(match.mask) + lookup.fit(match.around)) / 2 + match.exact

        results = self._page(corpus, request, matches, lookup.matcher, lookup.emphasis, fit)
        notices = _query_notices(corpus, lookup, bool(results.count))
        if lookup.pruned and not results.more:
            notices.append(Notice(Topic.PARTIAL, "Messages with only the query's commonest words are left out."))
        if ranking.loosened:
            notices.append(Notice(Topic.PARTIAL, "Hits with few of the words are left out of an order by time."))
        strength = _strength(lookup, best[:3], corpus) if best else ""
        return replace(results, query=one_line(clean(request.query), 100), strength=strength, notices=tuple(notices))

    def _page(
        self,
        corpus: Corpus,
        request: Request,
        matches: Iterator[Match],
        matcher: Matcher,
        weights: list[float],
        fit: Callable[[Match], float],
    ) -> Results:
        describer, end = self.describer, request.offset + request.limit
        why = "error" if request.kind == "error" else "file" if request.file else ""
        if request.group == "session":
            matches = iter(self._best_of_each_session(matches, request))
        found = list(islice(matches, end + 1))
        hits: list[Hit] = [
            describer.memory_hit(match, matcher, weights, fit(match))
            if corpus == "memory"
            else describer.history_hit(match, matcher, weights, fit(match), why)
            for match in found[request.offset : end]
        ]
        if request.group == "session":
            return Results(
                sessions=tuple(self._overview(hit) for hit in hits if isinstance(hit, HistoryHit)),
                more=len(found) > end,
            )
        return Results(hits=tuple(hits), more=len(found) > end)

    def _best_of_each_session(self, matches: Iterator[Match], request: Request) -> list[Match]:
        """A session that did the task matches in many places, and one that only mentions it in few."""
        groups: dict[str, list[tuple[int, Match]]] = {}
        for rank, match in enumerate(matches):
            groups.setdefault(self._snapshot.transcript(rowids.owner_of(match.id)).session, []).append((rank, match))
            if rank >= _GROUPED and (len(groups) > request.offset + request.limit or rank >= 20 * _GROUPED):
                break
        ordered = list(groups.values())
        if request.query and request.order == "relevance":
            ordered.sort(key=lambda group: -sum(1 / (5 + rank) for rank, _ in group[:4] if rank < _GROUPED))
        return [group[0][1] for group in ordered]

    def _overview(self, hit: HistoryHit) -> Overview:
        members = self._snapshot.in_session(hit.session.transcript.session)
        return self.describer.overview(min(members, key=lambda t: (t.is_subagent, -t.lines, t.precedence)), hit)

    def _why_empty(self, corpus: Corpus, request: Request) -> str:
        if not self._snapshot.words.size(corpus)[0]:
            return f"No {corpus} is indexed. `klodmem doctor` shows where klodmem looks."
        if request.offset:
            return f"There is no {corpus} hit at offset {request.offset}. Try a lower one."
        if request.type and request.type.lower() not in (types := self._snapshot.notes.types()):
            return f"No note has that `type`. The types are: {', '.join(types[:30])}."
        if request.filters:
            return f"No {corpus} matches within the filters ({', '.join(request.filters)}). Try without them."
        return f"No {corpus} has any of these words." if request.query else f"No {corpus} to list."


def _query_notices(corpus: Corpus, lookup: Lookup, found: bool) -> list[Notice]:
    notices = []
    if corrections := [f"{word} → {' or '.join(others)}" for word, others in lookup.corrections.items() if others]:
        notices.append(Notice(Topic.PARTIAL, f"Also searched corrected spellings: {clean('; '.join(corrections))}."))
    # A secret pasted into a query is absent by design, and must not be echoed word by word.
    safe = clean(lookup.query.text).lower()
    if found and (absent := [word for word in lookup.absent if word.lower() in safe]):
        notices.append(
            Notice(
                Topic.ABSENT_WORDS,
                f"Not in any {corpus}: {one_line(', '.join(absent[:8]), 120)}{', …' * (len(absent) > 8)}.",
            )
        )
    if lookup.cut:
        notices.append(Notice(Topic.PARTIAL, "The query is long, so only its most telling words were used."))
    return notices


def _strength(lookup: Lookup, best: list[Match], corpus: Corpus) -> str:
    if any(match.exact for match in best):
        return "exact phrase"
    words = lookup.own.bit_count() + len(lookup.absent)
    masks = [match.mask if corpus == "history" else match.around for match in best]
    held = max((mask & lookup.own).bit_count() for mask in masks)
    if held and held == words:
        return "all words"
    if best[0].by_meaning:
        return "by meaning, not by words: check it"
    weak = max(lookup.fit(match.around) for match in best) < _WEAK
    return f"{'weak match: ' * weak}at best {held} of {words} words"


def _promise(queue: list[Hit]) -> float:
    """A note was written to be found again, so it goes ahead of a message that fits a little better."""
    return max(hit.fit for hit in queue[:2]) * (1.3 if isinstance(queue[0], MemoryHit) else 1)


def _merge(both: list[Results], request: Request) -> Results:
    """Scores of the two corpora do not compare, but how much of the query a hit holds does."""
    queues = [list(results.hits) for results in both]
    hits: list[Hit] = []
    while waiting := [queue for queue in queues if queue]:
        if request.order == "relevance" and request.query:
            hits.append(max(waiting, key=_promise).pop(0))
        else:
            sign = -1 if request.order == "oldest" else 1
            hits.append(max(waiting, key=lambda queue: sign * queue[0].time).pop(0))
    end = request.offset + request.limit
    others = [n for results in both if results.count for n in results.notices if n.topic is not Topic.ABSENT_WORDS]
    leading = next((results for results in both if hits[:1] == list(results.hits[:1])), both[0])
    return replace(
        leading,
        hits=tuple(hits[request.offset : end]),
        notices=(*leading.notices, *others) if hits else tuple(n for results in both for n in results.notices),
        offset=request.offset,
        more=len(hits) > end or any(results.more for results in both),
    )
