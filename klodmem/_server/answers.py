"""A tool call into its reply."""

import os
from collections.abc import Mapping

from klodmem._config import Places
from klodmem._index.indexer import Pace
from klodmem._index.live import Keeper, is_watched
from klodmem._index.snapshot import Corpus
from klodmem._render.lists import render_results
from klodmem._render.pages import render_page
from klodmem._render.style import Style
from klodmem._search.asker import session_of_client
from klodmem._search.engine import Engine, Manner
from klodmem._search.request import ARGUMENTS, Caller, parse_request

_REPLY_LIMIT = 20_000


class Answers:
    """Creating one starts the background indexing."""

    def __init__(self) -> None:
        manner = Manner(Pace(wait=1.5, small_only=True), stage_loading=1.7, stage_total=1.7, is_watched=is_watched)
        self._engine = Engine(Places.from_environment(), manner)
        self._folder = os.path.abspath(os.environ.get("CLAUDE_PROJECT_DIR") or ".")
        Keeper(self._engine.indexer, self._engine.stages).start()

    def reply(self, tool: str, arguments: Mapping[str, object], call_id: str) -> str:
        corpus: Corpus = "memory" if tool == "search_memory" else "history"
        request = parse_request(arguments, ARGUMENTS[corpus])
        if request.ref:
            text = render_page(self._engine.read(request, Caller(self._folder)), Style())
        else:
            asker = Caller(self._folder, session_of_client(self._engine.places), call_id)
            caller = asker if corpus == "history" else Caller(self._folder)
            text = render_results(self._engine.search([corpus], request, caller), Style())
        return text if len(text) <= _REPLY_LIMIT else text[: _REPLY_LIMIT - 30] + "\nNote: cut at the size limit."
