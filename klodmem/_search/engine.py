"""The one API under the server and the command line: catch up, then answer from a snapshot."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from klodmem._config import Places
from klodmem._errors import BusyError, IndexLostError, NotFoundError, StorageError, UsageError
from klodmem._index.database import Database
from klodmem._index.indexer import Indexer, Pace, is_building
from klodmem._index.policy import PolicyFiles
from klodmem._index.snapshot import Corpus, Snapshot, open_snapshot
from klodmem._search import asker
from klodmem._search.describe import Describer
from klodmem._search.projects import Projects
from klodmem._search.reading import SessionReader, read_note
from klodmem._search.refs import NoteRef, parse_ref
from klodmem._search.request import Caller, Request
from klodmem._search.results import Hit, MemoryHit, NotePage, Page, Results
from klodmem._search.scope import Asking
from klodmem._search.searcher import Searcher
from klodmem._search.weights import Weights

if TYPE_CHECKING:
    from klodmem._search.fusion import Fusion
    from klodmem._search.nearest import VectorTable
    from klodmem.stages._runner import Stages

T = TypeVar("T")
_FEW_FILES = 300  # so few that looking at them all costs a search next to nothing
_DAMAGE_NEWS = 300  # seconds
_ATTEMPTS = 6


class Choice(NamedTuple):
    """Which rankings take part. Only evaluation leaves out the keywords."""

    keyword: bool = True
    vectors: bool = True
    rerank: bool = True


KEYWORD_ONLY = Choice(vectors=False, rerank=False)


class Manner(NamedTuple):
    """How long a caller can wait: a server hardly at all, a person at a terminal rather more."""

    pace: Pace
    stage_loading: float
    stage_total: float
    is_watched: Callable[[Database], bool] | None = None  # lets a search trust that the index is fresh


class Engine:
    def __init__(self, places: Places, manner: Manner) -> None:
        self.places = places
        self.manner = manner
        self.weights = Weights()
        self.database = Database(places)
        self.policies = PolicyFiles(places)
        self.indexer = Indexer(self.database, self.policies)
        self._tables: dict[tuple[int, str], VectorTable] = {}
        self._scanned = False

    @cached_property
    def stages(self) -> "Stages":
        from klodmem.stages._runner import Stages  # a plain search should not pay for the import

        return Stages(self.places.models)

    def _catch_up(self, paths: list[str] | None = None) -> str:
        """Returns what to tell the user if that failed."""
        manner = self.manner
        if paths is None and manner.is_watched:
            with open_snapshot(self.database) as snapshot:
                meta, many = snapshot.meta, snapshot.has_files(_FEW_FILES)
            policy = self.policies.current()
            if is_building(meta, policy):
                return ""  # the reply will say how far it is
            built = meta.get("policy") == policy.mark and meta.get("progress")
            if built and self._scanned and many and manner.is_watched(self.database):
                return ""
        try:
            self.indexer.sync(manner.pace, paths)
        except BusyError:
            return "Another klodmem process is writing to the index, so the newest text may be missing."
        except IndexLostError:
            raise
        except StorageError as error:
            return f"The index could not be brought up to date. {error}"
        self._scanned = True
        return ""

    def view(self, work: Callable[[Snapshot, Describer], T], caller: Caller) -> tuple[T, tuple[str, ...]]:
        """Run something on a fresh snapshot. Also returns what limits the truth of its result."""

        def describe(snapshot: Snapshot, _: Asking) -> T:
            return work(snapshot, Describer(snapshot, Projects(snapshot, caller.folder), Asking()))

        return self._answer(describe, Caller(caller.folder))

    def _answer(self, work: Callable[[Snapshot, Asking], T], caller: Caller) -> tuple[T, tuple[str, ...]]:
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._attempt(work, caller)
            except IndexLostError:
                continue
        return self._attempt(work, caller)

    def _attempt(self, work: Callable[[Snapshot, Asking], T], caller: Caller) -> tuple[T, tuple[str, ...]]:
        policy = self.policies.current()
        trouble = self._catch_up()
        trail = asker.Trail()
        if caller.call_id or caller.session:
            with open_snapshot(self.database) as snapshot:
                trail = asker.find_trail(self.places, snapshot, caller)
                building = snapshot.meta.get("progress") != "done"
            if trail.path and not (trouble or building):
                trouble = self._catch_up([trail.path])
        with open_snapshot(self.database) as snapshot:
            obeyed = snapshot.meta.get("policy")
            if obeyed not in (policy.mark, self.policies.current().mark) and (obeyed or snapshot.size("history")[0]):
                raise BusyError(f"The index does not follow the changed settings or rules yet. Try again. {trouble}")
            if not obeyed and not trouble:
                raise IndexLostError("The index was deleted, and is being rebuilt. Try again.")
            notices = self._notices(snapshot, trouble)
            try:
                return work(snapshot, asker.asking_turn(snapshot, trail)), notices
            except (UsageError, NotFoundError) as error:
                raise type(error)(" ".join((str(error), *notices))) from None

    def _notices(self, snapshot: Snapshot, trouble: str) -> tuple[str, ...]:
        notices = [self.indexer.archive_error and f"The archive is behind. {self.indexer.archive_error}"]
        if time.time() - float(snapshot.meta.get("damaged", 0)) < _DAMAGE_NEWS:
            notices.append("The index was found damaged, and was rebuilt from the files.")
        done, _, total = snapshot.meta.get("progress", "done").partition(" ")
        if total:
            share = 100 * int(done) // int(total)
            notices.append(
                f"Still indexing: {share}% of {int(total) / 1e6:.0f} MB read, newest first. Results are partial."
            )
            notices.append(self.indexer.background_error)
        if not total or trouble.startswith("The index could"):
            notices.append(trouble)
        return tuple(filter(None, notices))

    def search(
        self, corpora: Sequence[Corpus], request: Request, caller: Caller, choice: Choice | None = None
    ) -> Results:
        def work(snapshot: Snapshot, asking: Asking) -> Results:
            fusion = self._fusion(request, choice or Choice())
            searcher = Searcher(snapshot, caller.folder, asking, self.weights, fusion.apply if fusion else None)
            if len(corpora) == 1:
                results = searcher.run(corpora[0], request)
            else:
                wide = request._replace(offset=0, limit=request.offset + request.limit)
                results = _merge([searcher.run(corpus, wide) for corpus in corpora], request)
            return replace(results, notices=(*results.notices, *(fusion.notices if fusion else ())))

        results, notices = self._answer(work, caller)
        return replace(results, notices=tuple(dict.fromkeys((*notices, *results.notices))))

    def _fusion(self, request: Request, choice: Choice) -> "Fusion | None":
        settings = self.policies.current().settings
        wanted = (choice.vectors and settings.embedders) or (choice.rerank and settings.reranker)
        if not (wanted and request.query and request.order == "relevance"):
            return None
        from klodmem._search.fusion import Fusion

        embedders, reranker = self.stages.select(settings)
        stages = embedders if choice.vectors else [], reranker if choice.rerank else None
        patience = self.manner.stage_loading, self.manner.stage_total
        return Fusion(stages, self._tables, request.query, patience, self.weights, keyword=choice.keyword)

    def read(self, request: Request, caller: Caller) -> Page | NotePage:
        ref = parse_ref(request.ref)

        def work(_: Snapshot, describer: Describer) -> Page | NotePage:
            if isinstance(ref, NoteRef):
                return read_note(describer, ref, request.offset)
            return SessionReader(describer, ref).read(request.offset)

        page, notices = self.view(work, caller)
        unused = [*["query"] * bool(request.query), *request.filters]
        ignored = (f"With `ref`, these are not used: {', '.join(unused)}.",) if unused else ()
        return page._replace(notices=(*notices, *ignored, *page.notices))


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
    others = [n for results in both if results.count for n in results.notices if not n.startswith("Not in any")]
    leading = next((results for results in both if hits[:1] == list(results.hits[:1])), both[0])
    return replace(
        leading,
        hits=tuple(hits[request.offset : end]),
        notices=(*leading.notices, *others) if hits else tuple(n for results in both for n in results.notices),
        offset=request.offset,
        more=len(hits) > end or any(results.more for results in both),
    )
