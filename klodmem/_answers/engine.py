"""The one API under the server and the command line: catch up with the files, then answer.

The engine decides what kind of answer a request needs. A command runs once and then exits, so the
code for pages, lists, fixes, commits and stages is imported here, where it is first needed.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from klodmem._answers import absence
from klodmem._answers.asker import asking_turn
from klodmem._answers.results import HistoryHit, NotePage, Page, Results
from klodmem._answers.search import Search, list_messages
from klodmem._answers.unsearched import naming_what_is_hidden
from klodmem._answers.view import View
from klodmem._config import Places, Settings
from klodmem._index.freshness import FreshIndex
from klodmem._index.indexer import SyncOptions
from klodmem._index.snapshot import Snapshot
from klodmem._keep.policy import Policy
from klodmem._model import ALWAYS, Caller, Corpus, Notice, Topic
from klodmem._search.dates import NamedPeriod, named_period
from klodmem._search.query import has_digit, is_only_filler
from klodmem._search.request import Request
from klodmem._search.weights import Weights

if TYPE_CHECKING:
    from klodmem._search.fusion import Fusion, VectorTable
    from klodmem.stages._runner import Stages

T = TypeVar("T")


class Choice(NamedTuple):
    """Which rankings take part in a search. Only evaluation leaves out the keywords."""

    keyword: bool = True
    vectors: bool = True
    rerank: bool = True


KEYWORD_ONLY = Choice(vectors=False, rerank=False)


class StageWaits(NamedTuple):
    """How many seconds a stage is given. The defaults suit a person; a server gives far less."""

    loading: float = 40
    answering: float = 20


class Engine:
    """Answers requests from an index that it keeps up to date."""

    def __init__(
        self, places: Places, options: SyncOptions, stage_waits: StageWaits | None = None
    ) -> None:
        self.places = places
        self.index = FreshIndex(places, options)
        self.stage_waits = stage_waits or StageWaits()
        self.weights = Weights()
        self._vector_tables: dict[tuple[int, str], VectorTable] = {}

    @property
    def policy(self) -> Policy:
        """Return the current settings and rules."""
        return self.index.policies.current()

    @cached_property
    def stages(self) -> "Stages":
        """Return the runner of the optional embedders and reranker."""
        from klodmem.stages._runner import Stages

        return Stages(self.places.models)

    def view(
        self,
        work: Callable[[View], T],
        caller: Caller,
        is_empty: Callable[[T], bool] = lambda _: False,
    ) -> tuple[T, tuple[Notice, ...]]:
        """Run some work on a fresh snapshot. Return its result, and notices about the index.

        If the result `is_empty`, the work may be run again after a look at all files.
        """

        def run(snapshot: Snapshot) -> T:
            with naming_what_is_hidden(snapshot):
                return work(View(snapshot, caller.folder, asking_turn(snapshot, caller)))

        return self.index.read(run, is_empty)

    def search(
        self,
        corpora: Sequence[Corpus],
        request: Request,
        caller: Caller,
        choice: Choice | None = None,
    ) -> Results:
        """Search for a request's query. Without one, list sessions, messages or notes."""
        time_notices = []
        named = _time_named_by(request) if "history" in corpora else None
        if named and _asks_only_when(request, named):
            request = request._replace(query="", since=named.period.first, until=named.period.last)
            corpora = ["history"]
            text = f'The question names only a time, so `since` and `until` are "{named.words}".'
            time_notices.append(Notice(Topic.QUERY, text))
        elif named:
            text = f'To keep to that time, set `since` and `until` to "{named.words}".'
            time_notices.append(Notice(Topic.ADVICE, text))

        def answer(view: View) -> Results:
            """Return the results, with notices of what they may lack."""
            policy = self.policy
            results = self._answer(view, policy, corpora, request, choice or Choice())
            limits = absence.limits(view, policy, corpora, request, results)
            return results._replace(notices=(*results.notices, *limits), offset=request.offset)

        if "history" not in corpora:
            caller = Caller(caller.folder)  # no note holds the question, so its turn is not needed
        results, index_notices = self.view(answer, caller, lambda results: not results.size)
        return results._replace(notices=(*index_notices, *time_notices, *results.notices))

    def _answer(
        self,
        view: View,
        policy: Policy,
        corpora: Sequence[Corpus],
        request: Request,
        choice: Choice,
    ) -> Results:
        """Return the hits or the list that a request asks for."""
        if request.query:
            results = self._search_words(view, policy, corpora, request, choice)
        elif corpora[0] == "history" and request.filters_messages:
            results = list_messages(view, request)
        else:
            return _list(view, corpora[0], request)

        if request.kind == "error":
            from klodmem._answers.error_hits import with_fixes, with_plain_mention

            results = with_fixes(view, request, results)
            results = with_plain_mention(view, request, results, self.weights, policy)
        if request.group == "session" and not request.skips_overviews:
            results = _as_sessions(view, request, results)
        return results

    def _search_words(
        self,
        view: View,
        policy: Policy,
        corpora: Sequence[Corpus],
        request: Request,
        choice: Choice,
    ) -> Results:
        """Run a search, with the stages if the settings have any."""
        find_named = None
        if has_digit(request.query):
            from klodmem._answers.origins import named_messages

            find_named = named_messages
        fusion = self._start_stages(policy.settings, request, choice)
        stages = fusion.apply if fusion else None
        search = Search(view, request, self.weights, policy.known_secrets(), stages, find_named)
        results = search.run(corpora)
        if fusion is None:
            return results
        return results._replace(notices=(*results.notices, *fusion.notices))

    def _start_stages(
        self, settings: Settings, request: Request, choice: Choice
    ) -> "Fusion | None":
        """Set the chosen stages to work on a query. Return None if none takes part."""
        wants_vectors = choice.vectors and settings.embedders
        wants_reranker = choice.rerank and settings.reranker
        if request.order != "relevance" or not (wants_vectors or wants_reranker):
            return None
        from klodmem._search.fusion import ChosenStages, Fusion

        embedders, reranker = self.stages.select(settings)
        chosen = ChosenStages(
            embedders=embedders if choice.vectors else [],
            reranker=reranker if choice.rerank else None,
            loading_seconds=self.stage_waits.loading,
            answering_seconds=self.stage_waits.answering,
            with_keywords=choice.keyword,
        )
        return Fusion(chosen, self._vector_tables, [request.query, *request.also], self.weights)

    def read(
        self,
        request: Request,
        caller: Caller,
        *,
        prefer_notes: bool = False,
        is_frugal: bool = False,
    ) -> Page | NotePage | Results:
        """Return what a request's ref leads to. Several notes of one name are listed.

        `is_frugal` is for a model, to which a long output is first shown as a short page.
        """
        from klodmem._answers.reading import read_ref

        def read(view: View) -> Page | NotePage | Results:
            return read_ref(view, request, prefer_notes=prefer_notes, is_frugal=is_frugal)

        page, index_notices = self.view(read, Caller(caller.folder))
        return page._replace(notices=(*index_notices, *page.notices))


def _time_named_by(request: Request) -> NamedPeriod | None:
    """Return the time that a query names, unless it is exact text or the filters give a time."""
    if request.exact or request.period != ALWAYS:
        return None
    return named_period(request.query)


def _asks_only_when(request: Request, named: NamedPeriod) -> bool:
    """Tell whether a question is like "what did I do last week". A lone "yesterday" is a word."""
    rest = request.query.lower().replace(named.words, "").strip()
    if request.filters_messages or not rest or '"' in rest:
        return False
    return is_only_filler(rest)


def _list(view: View, corpus: Corpus, request: Request) -> Results:
    """List notes or sessions."""
    from klodmem._answers.listing import list_notes, list_sessions

    if corpus == "memory":
        return list_notes(view, request)
    results = list_sessions(view, request)
    if not request.without:
        return results
    unused = Notice(Topic.QUERY, "`without` is not used in a list of sessions.")
    return results._replace(notices=(*results.notices, unused))


def _as_sessions(view: View, request: Request, results: Results) -> Results:
    """Replace each hit by an overview of its session, or of the one in which that went on."""
    from klodmem._answers.sessions import overview_of

    transcripts = view.snapshot.transcripts
    overviews = []
    for hit in results.hits:
        if isinstance(hit, HistoryHit):
            continuation = transcripts.continuation(hit.session.transcript)
            main = transcripts.family_of(continuation)[0]
            overviews.append(overview_of(view, main, request.period, hit))
    return results._replace(hits=(), sessions=tuple(overviews))
