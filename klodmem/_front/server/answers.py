"""Turning a tool call into its reply."""

import gc
from collections.abc import Mapping

from klodmem._agents import find_caller
from klodmem._answers.engine import Engine, StageWaits
from klodmem._answers.memory_check import check_memory
from klodmem._config import Places
from klodmem._front.render.findings import render_findings
from klodmem._front.render.lists import render_results
from klodmem._front.render.pages import render_page
from klodmem._front.render.style import Style
from klodmem._index.indexer import SyncOptions
from klodmem._index.keeper import Keeper
from klodmem._model import Caller, Corpus, Notice, Topic
from klodmem._search.request import Request, parse_request

REPLY_LIMIT = 20_000  # characters
_CUT_NOTE = "\nNote: cut at the size limit."

# A model should not be kept waiting: it gets what is there, with a note on what is missing.
_INDEX_WAIT = 1.5  # seconds
_STAGE_WAITS = StageWaits(loading=1.7, answering=1.7)


class Answers:
    """Answers tool calls. Creating one starts the indexing in the background."""

    def __init__(self) -> None:
        options = SyncOptions(wait=_INDEX_WAIT, small_only=True)
        self._engine = Engine(Places(), options, _STAGE_WAITS)
        keeper = Keeper(self._engine.index.indexer, self._engine.stages)
        self._engine.index.serve_with(keeper)
        keeper.start()
        gc.freeze()  # The SDK's many objects live for ever, and would slow every full collection.

    def reply(
        self,
        corpus: Corpus,
        arguments: Mapping[str, object],
        client: str,
        meta: Mapping[str, object],
    ) -> str:
        """Return the reply to a call. The client's name and the call's `_meta` tell who asks."""
        request = parse_request(arguments, corpus)
        caller = find_caller(self._engine.places, client, meta)
        text = self._answer(corpus, request, caller)
        if len(text) > REPLY_LIMIT:
            return text[: REPLY_LIMIT - len(_CUT_NOTE)] + _CUT_NOTE
        return text

    def _answer(self, corpus: Corpus, request: Request, caller: Caller) -> str:
        """Check the notes, read a ref, or search."""
        if request.check:
            return self._check(request, caller)
        if request.ref:
            prefer_notes = corpus == "memory"
            page = self._engine.read(request, caller, prefer_notes=prefer_notes, is_frugal=True)
            return render_page(page, Style())
        return render_results(self._engine.search([corpus], request, caller), Style())

    def _check(self, request: Request, caller: Caller) -> str:
        """Return a page of the findings of `memory check`."""
        findings, notices = self._engine.view(
            lambda view: check_memory(view, request.project),
            Caller(caller.folder),
        )
        unused = [name for name in ("query", "ref") if getattr(request, name)]
        unused += [name for name in request.filters if name != "project"]
        if unused:
            text = f"With `check`, these are not used: {', '.join(unused)}."
            notices += (Notice(Topic.QUERY, text),)
        return render_findings(findings, notices, offset=request.offset, limit=request.limit)
