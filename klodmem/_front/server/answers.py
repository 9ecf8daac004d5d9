"""A tool call into its reply."""

from collections.abc import Mapping

from klodmem._agents import find_caller
from klodmem._answers.engine import Engine, StageWaits
from klodmem._config import Places
from klodmem._front.render.lists import render_results
from klodmem._front.render.pages import render_page
from klodmem._front.render.style import Style
from klodmem._index.keeper import Keeper
from klodmem._index.write.indexer import SyncOptions
from klodmem._model import Corpus
from klodmem._search.request import parse_request

_REPLY_LIMIT = 20_000
_STAGE_WAITS = StageWaits(loading=1.7, answering=1.7)


class Answers:
    """Creating one starts the background indexing."""

    def __init__(self) -> None:
        self._engine = Engine(Places(), SyncOptions(wait=1.5, small_only=True), _STAGE_WAITS)
        keeper = Keeper(self._engine.index.indexer, self._engine.stages)
        self._engine.index.serve_with(keeper)
        keeper.start()

    def reply(
        self,
        corpus: Corpus,
        arguments: Mapping[str, object],
        client: str,
        meta: Mapping[str, object],
    ) -> str:
        request = parse_request(arguments, corpus)
        caller = find_caller(self._engine.places, client, meta)
        if request.ref:
            page = self._engine.read(
                request, caller, prefer_notes=corpus == "memory", is_frugal=True
            )
            text = render_page(page, Style())
        else:
            text = render_results(self._engine.search([corpus], request, caller), Style())
        return (
            text
            if len(text) <= _REPLY_LIMIT
            else text[: _REPLY_LIMIT - 30] + "\nNote: cut at the size limit."
        )
