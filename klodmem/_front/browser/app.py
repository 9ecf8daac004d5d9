"""The browser's screen and keys. Whatever reads the index runs in a thread, so that typing never waits."""

import asyncio
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from rich.text import Text
from textual import on, work
from textual.app import App, ComposeResult
from textual.containers import Container, Horizontal, Vertical
from textual.geometry import Size
from textual.widgets import Footer, Input, OptionList, Static

from klodmem._answers.results import HistoryHit, MemoryHit, Overview, Results, Resume
from klodmem._errors import BusyError, IndexLostError, KlodmemError
from klodmem._front.browser import looks
from klodmem._front.browser.finder import PAGE, Finder, Item, Wish, ref_of
from klodmem._front.browser.widgets import Query, Reader, Rows
from klodmem._model import Notice, Topic
from klodmem._text.clean import one_line, visible

T = TypeVar("T")

_WIDE = 120  # columns from which the preview stands beside the list
_NEAR, _FAR = 15, 300  # messages on either side of a hit: in the preview, and when reading
_PREVIEW_DELAY = 0.04  # seconds, in which the list is drawn and another key may come
_RETRY = 1.0


class Browser(App[Resume]):
    """Ends with the session to resume, if one was chosen."""

    TITLE = "klodmem"
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (_WIDE, "wide")]  # noqa: RUF012

    def __init__(self, finder: Finder, query: str = "") -> None:
        # Under NO_COLOR, Textual would else paint in greys rather than leave the terminal's own colours.
        super().__init__(ansi_color="NO_COLOR" in os.environ or None)
        self.wish = Wish(query, is_everywhere=bool(query))
        self.shown: Wish | None = None  # the one that the list answers
        self.items: list[Item] = []
        self._finder, self._results = finder, Results()
        self._may_widen = True  # until a key is pressed, an empty project gives way to all
        # One thread for each job, so that a job that was overtaken while it waited is never run.
        self._searching, self._reading = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._query = Query(placeholder="Type to search", compact=True, select_on_focus=False)
        self._rows, self._reader = Rows(compact=True), Reader()

    def compose(self) -> ComposeResult:
        with Horizontal(id="query"):
            yield Static("›", id="prompt")
            yield self._query
        with Horizontal(id="bar"):
            yield Static(id="switches")
            yield Static(id="count")
        yield Static(id="notices")
        with Container(id="panes"):
            yield self._rows
            with Vertical(id="preview"):
                yield Static(id="source")
                yield self._reader
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._query.insert_text_at_cursor(self.wish.query)
        self._want(self.wish)

    @property
    def selected(self) -> Item | None:
        return None if self._rows.highlighted is None else self.items[self._rows.highlighted]

    @property
    def _is_reading(self) -> bool:
        return self.screen.has_class("reading")

    def _say(self, place: str, text: Text) -> None:
        self.query_one(f"#{place}", Static).update(text, layout=False)

    # The list

    @on(Input.Changed)
    def _typed(self) -> None:
        if self._query.value != self.wish.query:
            self._ask(self.wish._replace(query=self._query.value))

    def action_corpus(self) -> None:
        self._ask(self.wish._replace(corpus="memory" if self.wish.corpus == "history" else "history"))
        self.refresh_bindings()

    def action_scope(self) -> None:
        self._ask(self.wish._replace(is_everywhere=not self.wish.is_everywhere))

    def _ask(self, wish: Wish) -> None:
        self._may_widen = False
        self.screen.remove_class("reading")
        self._want(wish._replace(limit=PAGE))

    def _want(self, wish: Wish) -> None:
        self.wish = wish
        self.workers.cancel_group(self, "preview")
        self._search(wish)
        self._say("switches", looks.switches(wish))

    @work(exclusive=True, group="search")
    async def _search(self, wish: Wish) -> None:
        """While the index is being built, the search is made again and again."""
        while True:
            results = await asyncio.wrap_future(self._searching.submit(self._find, wish))
            is_behind = any(notice.topic is Topic.BEHIND for notice in results.notices)
            if self._may_widen and not (results.size or is_behind or wish.is_everywhere):
                return self._want(wish._replace(is_everywhere=True))
            self._show(wish, results)
            if not is_behind:
                return None
            await asyncio.sleep(_RETRY)

    def _find(self, wish: Wish) -> Results:
        try:
            return self._finder.find(wish)
        except (BusyError, IndexLostError) as error:
            return Results(notices=(Notice(Topic.BEHIND, str(error)),))
        except (KlodmemError, OSError) as error:
            return Results(notices=(Notice(Topic.UNWRITABLE, str(error)),))

    def _show(self, wish: Wish, results: Results) -> None:
        items: list[Item] = [*results.hits, *results.sessions]
        is_same_search = self.shown is not None and self.shown._replace(limit=wish.limit) == wish
        kept = ref_of(self.selected) if is_same_search and self.selected else ""
        self.shown, self._results = wish, results
        self._say("count", looks.count(wish, results))
        notices = self.query_one("#notices", Static)
        text = looks.notices(wish, results)
        if text != notices.content:
            notices.update(text)
            notices.display = bool(text)
        if items != self.items or not is_same_search:
            self.items = items
            self._fill(next((at for at, item in enumerate(items) if ref_of(item) == kept), 0))

    def _fill(self, selected: int) -> None:
        width = self._rows.scrollable_content_region.width or self.size.width
        height = 2 if self.size.width >= _WIDE else 1
        rows = [looks.row(item, width - 2, height) for item in self.items]
        self._rows.set_options([line for row in rows for line in (row, None)])  # None draws a line between
        self._rows.highlighted = selected if rows else None
        if not rows:
            self._preview()

    def on_resize(self) -> None:
        self.call_after_refresh(lambda: self._fill(self._rows.highlighted or 0))

    def action_move(self, step: int) -> None:
        if self._is_reading:
            self._reader.scroll_relative(y=step, animate=False)
        elif self._rows.highlighted is not None:
            self._rows.highlighted += step

    @on(OptionList.OptionHighlighted)
    def _moved(self, event: OptionList.OptionHighlighted) -> None:
        is_near_the_end = event.option_index >= len(self.items) - 3
        if is_near_the_end and self._results.more and self.shown == self.wish:
            self._want(self.wish._replace(limit=self.wish.limit + PAGE))
        self._preview()

    # The preview

    @work(exclusive=True, group="preview")
    async def _preview(self) -> None:
        await asyncio.sleep(_PREVIEW_DELAY)
        item, preview = self.selected, looks.Preview([], 0)
        if item:
            reach = _FAR if self._is_reading else _NEAR
            size, matches = self._reader.scrollable_content_region.size, looks.matches_in(self.items)
            preview = await self._fetch(partial(self._lay_out, item, reach, matches, size)) or preview
        self._say("source", looks.source(item, is_tall=self.size.width >= _WIDE) if item else Text())
        self._reader.show(preview)

    def _lay_out(self, item: Item, reach: int, matches: re.Pattern[str], size: Size) -> looks.Preview:
        if isinstance(item, MemoryHit):
            return looks.note_preview(self._finder.note(item), item, matches, size.width)
        return looks.conversation_preview(self._finder.conversation(item, reach), item, matches, *size)

    async def _fetch(self, job: Callable[[], T]) -> T | None:
        """None if it fails, which is then said."""
        try:
            return await asyncio.wrap_future(self._reading.submit(job))
        except (KlodmemError, OSError) as error:
            self.notify(one_line(str(error), 500), severity="warning", markup=False)
            return None

    def action_page(self, step: int) -> None:
        self._reader.scroll_relative(y=step * max(self._reader.size.height - 2, 1), animate=False)

    def action_read(self) -> None:
        self.screen.toggle_class("reading")
        self.call_after_refresh(self._preview)

    def action_close(self) -> None:
        if self._is_reading:
            self.action_read()
        else:
            self.exit()

    # What can be done with the selected row

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.wish.corpus == "history" or action not in ("resume", "copy_command", "export")

    async def _settled(self) -> Item | None:
        """The selected row, once the list answers all that was typed."""
        while self.shown != self.wish or self.wish.query != self._query.value:
            await asyncio.sleep(0.01)
        return self.selected

    async def _with_session(self, job: Callable[[HistoryHit | Overview], T]) -> T | None:
        item = await self._settled()
        if isinstance(item, HistoryHit | Overview):
            return await self._fetch(partial(job, item))
        return None

    @work
    async def action_resume(self) -> None:
        if target := await self._with_session(self._finder.resume):
            self.exit(target)

    @work
    async def action_copy_ref(self) -> None:
        if item := await self._settled():
            self._copy(ref_of(item))

    @work
    async def action_copy_command(self) -> None:
        if command := await self._with_session(self._finder.command):
            self._copy(command)

    def _copy(self, text: str) -> None:
        self.copy_to_clipboard(visible(text))
        self.notify(one_line(text, 300), title="Copied", markup=False)

    @work
    async def action_export(self) -> None:
        if name := await self._with_session(self._finder.export):
            self.notify(f"{name}, in the current folder", title="Saved", markup=False)
