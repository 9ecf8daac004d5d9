"""What the browser asks of the engine. Each call may take a while, so the screen makes it from a thread."""

import os
import re
from itertools import count
from typing import NamedTuple

from klodmem._answers.engine import KEYWORD_ONLY, Engine
from klodmem._answers.pages import whole_messages
from klodmem._answers.results import HistoryHit, MemoryHit, Message, NotePage, Overview, Results, Resume
from klodmem._answers.sessions import View
from klodmem._disk.files import write_whole
from klodmem._front.cli.resume import target_of
from klodmem._front.render.export import export
from klodmem._front.render.style import resume_command
from klodmem._index.words import Lookup, Phrase
from klodmem._model import COMMANDS, DESCRIBED, HISTORY_FORMS, NOTE_FORMS, Caller, Corpus
from klodmem._search.refs import HistoryRef, resolve
from klodmem._search.request import Request, parse_request

Item = HistoryHit | MemoryHit | Overview  # a row of the list

PAGE = 20  # rows
_LAST_WORD = re.compile(r"(?<![^\W_])[^\W_]{2,40}\Z")  # that no space follows yet
_COMMON = 100  # passages


class Wish(NamedTuple):
    """What the list is to show."""

    query: str = ""
    corpus: Corpus = "history"
    is_everywhere: bool = False
    limit: int = PAGE


def ref_of(item: Item) -> str:
    return item.session.handle if isinstance(item, Overview) else item.ref


class Finder:
    def __init__(self, engine: Engine, folder: str) -> None:
        self._engine, self._caller = engine, Caller(folder)

    def find(self, wish: Wish) -> Results:
        given = {"query": wish.query, "project": "" if wish.is_everywhere else "."}
        request = parse_request(given, wish.corpus)._replace(limit=wish.limit)
        last_word = _LAST_WORD.search(wish.query)
        if last_word and self._is_half_typed(last_word[0], wish.corpus):
            request = request._replace(query=request.query + "*")
        return self._engine.search([wish.corpus], request, self._caller, KEYWORD_ONLY)

    def _is_half_typed(self, word: str, corpus: Corpus) -> bool:
        """Whether it is rare as a word, and far more common as the start of other words."""
        forms = HISTORY_FORMS if corpus == "history" else NOTE_FORMS

        def compare(view: View) -> bool:
            whole = view.snapshot.words.find(Lookup([[Phrase.of(word)]], forms), _COMMON)
            if len(whole) >= _COMMON:
                return False
            started = view.snapshot.words.find(Lookup([[Phrase.of(word, is_prefix=True)]], forms), 4 * _COMMON)
            return len(started) > 3 * len(whole)

        return self._engine.view(compare, self._caller)[0]

    def note(self, hit: MemoryHit) -> str:
        page = self._engine.read(Request(ref=hit.ref), self._caller, prefer_notes=True)
        return page.text if isinstance(page, NotePage) else ""

    def conversation(self, item: HistoryHit | Overview, reach: int) -> list[Message]:
        """About `reach` messages on either side of a hit, or at the end of a session."""
        handle = item.session.handle
        if isinstance(item, Overview):
            ref = f"{handle}:-{2 * reach}"
        else:
            ref = f"{handle}:{max(item.line - reach, 1)}-{item.line + reach}"

        def read(view: View) -> list[Message]:
            place = resolve(view.snapshot, ref)
            return list(whole_messages(view, place)[1]) if isinstance(place, HistoryRef) else []

        return self._engine.view(read, self._caller)[0]

    def resume(self, item: HistoryHit | Overview) -> Resume:
        return self._engine.view(lambda view: target_of(view, item.session.handle), self._caller)[0]

    def command(self, item: HistoryHit | Overview) -> str:
        """The shell command that a hit is, and for anything else the one that resumes its session."""
        if isinstance(item, HistoryHit):
            for message in self.conversation(item, 0):
                if message.form is item.form and message.form in COMMANDS:
                    _tool, _, described = message.text.partition(" ")
                    return described.rsplit(DESCRIBED, 1)[0]
        return resume_command(self.resume(item))

    def export(self, item: HistoryHit | Overview) -> str:
        """Writes the session into a new file in the current folder, and returns its name."""
        handle = item.session.handle
        document, _ = self._engine.view(lambda view: export(view, handle), self._caller)
        stem = "session-" + re.sub(r"[^\w-]", "_", handle)
        names = (f"{stem}.md" if number == 1 else f"{stem}-{number}.md" for number in count(1))
        name = next(name for name in names if not os.path.lexists(name))
        write_whole(os.path.abspath(name), f"{document}\n".encode())
        return name
