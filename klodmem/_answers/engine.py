"""The one API under the server and the command line: catch up, then answer from a snapshot."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from klodmem._answers.asker import asking_turn
from klodmem._answers.describe import listed_note
from klodmem._answers.note_pages import distinct_notes, read_note
from klodmem._answers.pages import SessionReader
from klodmem._answers.results import NotePage, Page, Results
from klodmem._answers.search import Search
from klodmem._answers.sequels import with_sequels
from klodmem._answers.unsearched import naming_what_is_hidden
from klodmem._answers.view import View
from klodmem._config import Places
from klodmem._index.freshness import FreshIndex
from klodmem._index.indexer import SyncOptions
from klodmem._index.snapshot import Snapshot
from klodmem._keep.policy import Policy
from klodmem._model import Caller, Corpus, Notice, Topic
from klodmem._search.refs import HistoryRef, notes_at, resolve
from klodmem._search.request import Request
from klodmem._search.weights import Weights

if TYPE_CHECKING:
    from klodmem._search.fusion import Fusion, VectorTable
    from klodmem.stages._runner import Stages

T = TypeVar("T")


class Choice(NamedTuple):
    """Which rankings take part. Only evaluation leaves out the keywords."""

    keyword: bool = True
    vectors: bool = True
    rerank: bool = True


KEYWORD_ONLY = Choice(vectors=False, rerank=False)


class StageWaits(NamedTuple):
    """How many seconds a caller gives a stage: a server hardly any, a person at a terminal rather more."""

    loading: float = 40
    answering: float = 20


class Engine:
    def __init__(
        self, places: Places, options: SyncOptions, stage_waits: StageWaits | None = None
    ) -> None:
        self.places = places
        self.index = FreshIndex(places, options)
        self.stage_waits = stage_waits or StageWaits()
        self.weights = Weights()
        self._tables: dict[tuple[int, str], VectorTable] = {}

    @property
    def policy(self) -> Policy:
        return self.index.policies.current()

    @cached_property
    def stages(self) -> "Stages":
        from klodmem.stages._runner import Stages  # a plain search should not pay for the import

        return Stages(self.places.models)

    def view(
        self,
        work: Callable[[View], T],
        caller: Caller,
        is_empty: Callable[[T], bool] = lambda _: False,
    ) -> tuple[T, tuple[Notice, ...]]:
        """Run something on a fresh snapshot. Also returns what limits the truth of its result."""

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
        def work(view: View) -> Results:
            fusion = self._fusion(request, choice or Choice())
            refine = fusion.apply if fusion else None
            results = Search(view, request, self.weights, refine, policy=self.policy).run(corpora)
            if request.query and not request.skips_overviews:
                results = with_sequels(view, request, results)
                results = results._replace(
                    is_short=not request.limit, is_ranked=request.order == "relevance"
                )
            return results._replace(notices=(*results.notices, *(fusion.notices if fusion else ())))

        if "history" not in corpora:
            caller = Caller(
                caller.folder
            )  # no note holds the question, so the asking turn need not be found
        results, notices = self.view(work, caller, lambda results: not results.size)
        return results._replace(notices=(*notices, *results.notices))

    def _fusion(self, request: Request, choice: Choice) -> "Fusion | None":
        settings = self.policy.settings
        wanted = (choice.vectors and settings.embedders) or (choice.rerank and settings.reranker)
        if not (wanted and request.query and request.order == "relevance"):
            return None
        from klodmem._search.fusion import Fusion

        embedders, reranker = self.stages.select(settings)
        stages = embedders if choice.vectors else [], reranker if choice.rerank else None
        return Fusion(
            stages,
            self._tables,
            [request.query, *request.also],
            self.stage_waits,
            self.weights,
            keyword=choice.keyword,
        )

    def read(
        self,
        request: Request,
        caller: Caller,
        *,
        prefer_notes: bool = False,
        is_frugal: bool = False,
    ) -> Page | NotePage | Results:
        """Several notes of one name are listed. A frugal read, for a model, begins a long output with a short page."""

        def work(view: View) -> Page | NotePage | Results:
            ref = resolve(view.snapshot, request.ref, prefer_notes=prefer_notes)
            if isinstance(ref, HistoryRef):
                return SessionReader(view, ref).read(
                    request.offset, request.query, is_frugal=is_frugal
                )
            first, *others = notes = distinct_notes(notes_at(view.snapshot, ref))
            if not others:
                return read_note(view, first, ref.line, request.offset)
            several = Notice(
                Topic.QUERY, f"{len(notes)} notes have that name. Read one by its path."
            )
            return Results(
                hits=tuple(listed_note(view, note) for note in reversed(notes)), notices=(several,)
            )

        page, notices = self.view(work, Caller(caller.folder))
        is_unused = request.query and not (isinstance(page, Page) and page.is_at_match)
        if unused := ["query", *request.filters] if is_unused else request.filters:
            notices += (
                Notice(Topic.QUERY, f"With `ref`, these are not used: {', '.join(unused)}."),
            )
        return page._replace(notices=(*notices, *page.notices))
