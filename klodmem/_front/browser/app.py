"""The browser's screen and keys. Whatever reads the index runs in a thread, so that typing never waits."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from rich.text import Text
from textual import on, work
from textual.app import App, ComposeResult
from textual.containers import Container, Horizontal, Vertical
from textual.geometry import Size
from textual.widgets import Input, Static

from klodmem._answers.results import Resume
from klodmem._errors import BusyError, IndexLostError, KlodmemError
from klodmem._front.browser import looks
from klodmem._front.browser.finder import PAGE, Finder, Found, Row, Wish
from klodmem._front.browser.widgets import Query, Reader, Rows
from klodmem._model import Notice, Topic
from klodmem._search.request import QUERY_LIMIT
from klodmem._text.clean import one_line, visible

T = TypeVar("T")

_WIDE = 120  # columns from which the preview stands beside the list
_NEAR, _FAR = (
    20,
    400,
)  # lines of a transcript on either side of a hit: in the preview, and when reading
_TYPING_PAUSE = (
    0.15  # seconds after which a new list gets its preview, unless another key comes first
)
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
        self.wish = Wish(one_line(query, QUERY_LIMIT), is_everywhere=bool(query))
        self.shown: Wish | None = None  # the one that the list answers
        self._finder, self._has_more = finder, False
        self._latest = Wish(limit=0), Found()  # the last search, as it was meant
        self._previewed: object = None
        # Until a key is pressed, the list shows the first of these that has anything.
        self._openings = [] if query else [self.wish, self.wish._replace(is_everywhere=True)]
        # One thread for each job, so that a job that was overtaken while it waited is never run.
        self._searching, self._reading = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._query = Query(placeholder="Type to search", compact=True, select_on_focus=False)
        self.rows, self._reader = Rows(), Reader()

    def compose(self) -> ComposeResult:
        with Horizontal(id="query"):
            yield Static("›", id="prompt")
            yield self._query
        with Horizontal(id="bar"):
            yield Static(looks.switches(self.wish), id="switches")
            yield Static(id="count")
        yield Static(id="notices")
        with Container(id="panes"):
            yield self.rows
            with Vertical(id="preview"):
                yield Static(id="source")
                yield self._reader
        yield Static(looks.keys(self.wish), id="keys")

    def on_mount(self) -> None:
        self._query.insert_text_at_cursor(self.wish.query)
        self._want(self.wish)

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
        self._ask(
            self.wish._replace(corpus="memory" if self.wish.corpus == "history" else "history")
        )

    def action_scope(self) -> None:
        self._ask(self.wish._replace(is_everywhere=not self.wish.is_everywhere))

    def _ask(self, wish: Wish) -> None:
        self._openings = []
        self.screen.remove_class("reading")
        self._want(wish._replace(limit=PAGE))

    def _want(self, wish: Wish) -> None:
        self._adopt(wish)
        self.workers.cancel_group(self, "preview")
        self._search()

    def _adopt(self, wish: Wish) -> None:
        if (wish.corpus, wish.is_everywhere) != (self.wish.corpus, self.wish.is_everywhere):
            self._say("switches", looks.switches(wish))
            self._say("keys", looks.keys(wish))
        self.wish = wish

    @work(exclusive=True, group="search")
    async def _search(self) -> None:
        """While the index is being built, the search is made again and again."""
        while True:
            for wish in self._openings or [self.wish]:
                meant, found = await asyncio.wrap_future(self._searching.submit(self._find, wish))
                if found.rows:
                    break
            self._adopt(wish)
            self._show(wish, meant, found)
            if not found.is_behind:
                return
            await asyncio.sleep(_RETRY)

    def _find(self, wish: Wish) -> tuple[Wish, Found]:
        """Many a key, such as a space, changes nothing of what is meant."""
        try:
            meant = self._finder.understood(wish)
            if meant != self._latest[0] or self._latest[1].is_behind:
                self._latest = meant, self._finder.find(meant)
            return self._latest
        except (KlodmemError, OSError) as error:
            topic = (
                Topic.BEHIND if isinstance(error, BusyError | IndexLostError) else Topic.UNWRITABLE
            )
            return wish, Found(notices=(Notice(topic, str(error)),))

    def _show(self, wish: Wish, meant: Wish, found: Found) -> None:
        is_same_search = self.shown is not None and self.shown._replace(limit=wish.limit) == wish
        selected = self.rows.selected if is_same_search else None
        refs = [row.ref for row in found.rows]
        self.shown, self._has_more = wish, found.more
        if found.rows != self.rows.rows:
            self.rows.show(
                found.rows, refs.index(selected.ref) if selected and selected.ref in refs else 0
            )
        self._say("count", looks.count(meant, found))
        notices, text = self.query_one("#notices", Static), looks.notices(meant, found)
        if text != notices.content:
            notices.update(text)
            notices.display = bool(text)
        self._preview(_TYPING_PAUSE)

    def action_move(self, step: int) -> None:
        if self._is_reading:
            self._reader.scroll_relative(y=step, animate=False)
        else:
            self.rows.select(self.rows.at + step)

    @on(Rows.Moved)
    def _moved(self) -> None:
        self._openings = []
        is_near_the_end = self.rows.at >= len(self.rows.rows) - 3
        if is_near_the_end and self._has_more and self.shown == self.wish:
            self._want(self.wish._replace(limit=self.wish.limit + PAGE))
        self._preview()

    def on_resize(self) -> None:
        self._preview(_TYPING_PAUSE)

    # The preview

    @work(exclusive=True, group="preview")
    async def _preview(self, delay: float = 0) -> None:
        await asyncio.sleep(delay)
        row, size = self.rows.selected, self._reader.scrollable_content_region.size
        if (row, size) == self._previewed:  # it stays as it was scrolled
            return
        reach = _FAR if self._is_reading else _NEAR
        preview = await self._fetch(partial(self._lay_out, row, size, reach)) if row else None
        self._previewed = row, size
        self._say(
            "source", looks.source(row, is_tall=self.screen.has_class("wide")) if row else Text()
        )
        self._reader.show(preview or looks.Preview([], 0))

    def _lay_out(self, row: Row, size: Size, reach: int) -> looks.Preview:
        matches = looks.matches_in(self.rows.rows)
        if row.session:
            return looks.conversation_preview(
                self._finder.conversation(row, reach), row, row.session, matches, *size
            )
        return looks.note_preview(self._finder.note(row), row, matches, size.width)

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

    async def _settled(self) -> Row | None:
        """The selected row, once the list answers all that was typed."""
        while self.shown != self.wish or self.wish.query != self._query.value:
            await asyncio.sleep(0.01)
        return self.rows.selected

    async def _with_session(self, job: Callable[[Row], T]) -> T | None:
        row = await self._settled()
        return await self._fetch(partial(job, row)) if row and row.session else None

    @work
    async def action_enter(self) -> None:
        if self.wish.corpus == "memory":
            self.action_read()
        elif target := await self._with_session(self._finder.resume):
            self.exit(target)

    @work
    async def action_copy_ref(self) -> None:
        if row := await self._settled():
            self._copy(row.ref)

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
