"""The browser's screen and keys. The index is read in threads, so that typing never waits."""

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from rich.text import Text
from textual import on, work
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.containers import Container, Horizontal, Vertical
from textual.geometry import Size
from textual.widgets import Input, Static

from klodmem._answers.results import Resume
from klodmem._errors import BusyError, IndexLostError, KlodmemError
from klodmem._front.browser import painting
from klodmem._front.browser.finder import ROWS_PER_PAGE, Finder, ListRequest, Row, RowList, Summary
from klodmem._front.browser.painting import Preview, PreviewPainter
from klodmem._front.browser.widgets import ListPane, PreviewPane, QueryInput
from klodmem._front.cli.foreground import editor_command, run_in_foreground, run_klodmem
from klodmem._model import Notice, Topic
from klodmem._search.request import QUERY_LIMIT
from klodmem._text.clean import one_line, visible

T = TypeVar("T")

_WIDE = 120  # columns from which the preview stands beside the list

# How many messages are shown on either side of a hit.
_PREVIEW_REACH = 15
_READING_REACH = 300

_TYPING_PAUSE = 0.15  # seconds after which a new list gets its preview, unless a key comes first
_RETRY_PAUSE = 1.0  # seconds between searches while the index is being built
_ROWS_AHEAD = 3  # The list grows when the selection comes this near to its end.


class Browser(App[Resume]):
    """The session picker. It ends with the session to resume, if one was chosen."""

    TITLE = "klodmem"
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (_WIDE, "wide")]  # noqa: RUF012

    def __init__(self, finder: Finder, query: str = "", *, is_demo: bool = False) -> None:
        # Under NO_COLOR, Textual would paint in greys rather than leave the terminal's colours.
        super().__init__(ansi_color="NO_COLOR" in os.environ or None)
        self._finder = finder
        self._is_demo = is_demo
        self.wanted = ListRequest(one_line(query, QUERY_LIMIT), is_everywhere=bool(query))
        self.shown: ListRequest | None = None  # the request that the list answers
        self._has_more = False

        # The last search, with its half-typed word completed, and what it found.
        self._searched: ListRequest | None = None
        self._found = RowList()
        # The row that the preview shows, and the size of the screen for which it was laid out.
        self._previewed: tuple[Row | None, Size, bool] | None = None
        # Until a key is pressed, a folder with no session gets those of all projects.
        self._may_widen = not query

        # With one thread for each job, a job that was overtaken while it waited is never run.
        self._search_thread = ThreadPoolExecutor(1)
        self._read_thread = ThreadPoolExecutor(1)

        self._input = QueryInput(placeholder="Type to search", compact=True, select_on_focus=False)
        self.list_pane = ListPane()
        self.preview_pane = PreviewPane()

    def compose(self) -> ComposeResult:
        """Yield the parts of the screen, from the top."""
        with Horizontal(id="query"):
            yield Static("›", id="prompt")
            yield self._input
        with Horizontal(id="bar"):
            yield Static(painting.switches(self.wanted), id="switches")
            yield Static(id="count")
        yield Static(id="notices")
        with Container(id="panes"):
            yield self.list_pane
            with Vertical(id="preview"):
                yield Static(id="heading")
                yield Static(id="summary")
                yield self.preview_pane
        yield Static(painting.help_page(), id="help")
        yield Static(painting.key_bar(self.wanted), id="keys")

    def on_mount(self) -> None:
        """Start the first search."""
        self._input.insert_text_at_cursor(self.wanted.query)
        self._request(self.wanted)

    @property
    def _is_reading(self) -> bool:
        """Whether the preview has the whole screen."""
        return self.screen.has_class("reading")

    def _set_text(self, widget_id: str, text: Text) -> None:
        """Change the text of a part whose size is fixed, without laying the screen out again."""
        self.query_one(f"#{widget_id}", Static).update(text, layout=False)

    def _set_optional_text(self, widget_id: str, text: Text) -> None:
        """Change the text of a part that takes no room while it is empty."""
        widget = self.query_one(f"#{widget_id}", Static)
        if text != widget.content:
            widget.update(text)
            widget.display = bool(text)

    def _warn(self, text: str) -> None:
        """Show a short message in a corner."""
        self.notify(one_line(text, 500), severity="warning", markup=False)

    # The list

    @on(Input.Changed)
    def _on_typing(self) -> None:
        """Search for what has been typed."""
        if self._input.value != self.wanted.query:
            self._start_over(self.wanted._replace(query=self._input.value))

    def action_corpus(self) -> None:
        """Switch between history and memory."""
        is_history = self.wanted.corpus == "history"
        self._start_over(self.wanted._replace(corpus="memory" if is_history else "history"))

    def action_scope(self) -> None:
        """Switch between this project and all."""
        self._start_over(self.wanted._replace(is_everywhere=not self.wanted.is_everywhere))

    def _start_over(self, request: ListRequest) -> None:
        """Go back to the list, and ask for the first page of another."""
        self._may_widen = False
        self.screen.remove_class("reading", "helping")
        self._request(request._replace(limit=ROWS_PER_PAGE))

    def _request(self, request: ListRequest) -> None:
        """Ask for a list, and drop the work on the old one."""
        self._set_wanted(request)
        self.workers.cancel_group(self, "preview")
        self._update_list()

    def _set_wanted(self, request: ListRequest) -> None:
        """Take note of what is wanted, and show it in the bars."""
        before = self.wanted
        self.wanted = request
        if (request.corpus, request.is_everywhere) != (before.corpus, before.is_everywhere):
            self._set_text("switches", painting.switches(request))
            self._set_text("keys", painting.key_bar(request))

    @work(exclusive=True, group="search")
    async def _update_list(self) -> None:
        """Search and show the rows, again and again for as long as the index is being built."""
        first_choice = self.wanted
        while True:
            request = first_choice
            found = await self._search(request)
            if self._may_widen and not found.rows:
                request = request._replace(is_everywhere=True)
                found = await self._search(request)
            self._set_wanted(request)
            self._show(request, found)
            if not found.is_behind:
                return
            await asyncio.sleep(_RETRY_PAUSE)
            if not self._may_widen:  # The user has begun to move in the list that is shown.
                first_choice = request

    async def _search(self, request: ListRequest) -> RowList:
        """Run `_find` in its thread."""
        return await asyncio.wrap_future(self._search_thread.submit(self._find, request))

    def _find(self, request: ListRequest) -> RowList:
        """Return the rows for a request. Many a key, such as a space, needs no new search."""
        try:
            completed = self._finder.completed(request)
            if completed != self._searched or self._found.is_behind:
                self._found = self._finder.find(completed)
                self._searched = completed
        except (BusyError, IndexLostError) as error:
            return RowList(notices=(Notice(Topic.BEHIND, str(error)),))
        except (KlodmemError, OSError) as error:
            return RowList(notices=(Notice(Topic.UNWRITABLE, str(error)),))
        return self._found

    def _show(self, request: ListRequest, found: RowList) -> None:
        """Show a list. If it is only more of the same, the selection stays."""
        position = 0
        selected = self.list_pane.selected
        refs = [row.ref for row in found.rows]
        is_same_search = self.shown and self.shown._replace(limit=request.limit) == request
        if is_same_search and selected and selected.ref in refs:
            position = refs.index(selected.ref)

        self.shown = request
        self._has_more = found.more
        if found.rows != self.list_pane.rows:
            self.list_pane.show(found.rows, position)
        self._set_text("count", painting.count(request, found))
        self._set_optional_text("notices", painting.notices(request, found))
        self._update_preview(_TYPING_PAUSE)

    def action_move(self, step: int) -> None:
        """Select the next or the previous row, or scroll by a line while reading."""
        if self._is_reading:
            self.preview_pane.scroll_relative(y=step, animate=False)
        else:
            self.list_pane.select(self.list_pane.position + step)

    @on(ListPane.Moved)
    def _on_move(self) -> None:
        """Preview the selected row, and fetch more rows if it is near the end."""
        self._may_widen = False
        if self.list_pane.position >= len(self.list_pane.rows) - _ROWS_AHEAD:
            self._fetch_more()
        self._update_preview()

    def _fetch_more(self) -> None:
        """Ask for more of the list, if it has more and no other list is on its way."""
        if self._has_more and self.shown == self.wanted:
            self._request(self.wanted._replace(limit=self.wanted.limit + 2 * ROWS_PER_PAGE))

    def on_resize(self) -> None:
        """Lay the preview out again."""
        self._update_preview(_TYPING_PAUSE)

    # The preview

    @work(exclusive=True, group="preview")
    async def _update_preview(self, delay: float = 0) -> None:
        """Do what can wait for a pause in typing: the preview, the marks, and filling the list."""
        await asyncio.sleep(delay)
        row = self.list_pane.selected
        state = (row, self.size, self._is_reading)
        if state != self._previewed:  # Otherwise it stays as it was scrolled.
            await self._show_preview(row)
            self._previewed = state
        await asyncio.sleep(delay)
        refs = await self._fetch(partial(self._finder.with_open_work, self.list_pane.rows))
        self.list_pane.mark_open(refs or set())
        if self.list_pane.has_room:
            self._fetch_more()

    async def _show_preview(self, row: Row | None) -> None:
        """Fill the preview for a row, or empty it."""
        heading = Text()
        summary, preview = Summary(), Preview([])
        if row:
            heading = painting.preview_heading(row, is_tall=self.screen.has_class("wide"))
            size = self.preview_pane.scrollable_content_region.size
            reach = _READING_REACH if self._is_reading else _PREVIEW_REACH
            laid_out = await self._fetch(partial(self._lay_out, row, size, reach))
            if laid_out:
                summary, preview = laid_out
        self._set_text("heading", heading)
        self._set_optional_text("summary", painting.summary_lines(summary))
        self.preview_pane.show(preview)

    def _lay_out(self, row: Row, size: Size, reach: int) -> tuple[Summary, Preview]:
        """Read and lay out the preview of a row. This runs in a thread."""
        matches = painting.match_pattern(self.list_pane.rows)
        painter = PreviewPainter(row, matches, size.width, size.height)
        if row.note:
            summary, text = self._finder.note(row)
            return summary, painter.note(text)
        query = self._searched.query if self._searched else ""
        messages = self._finder.conversation(row, reach)
        return self._finder.summary(row, query), painter.conversation(messages)

    async def _fetch(self, job: Callable[[], T]) -> T | None:
        """Run a job in the reading thread. If it fails, say why and return None."""
        try:
            return await asyncio.wrap_future(self._read_thread.submit(job))
        except (KlodmemError, OSError) as error:
            self._warn(str(error))
            return None

    def action_page(self, step: int) -> None:
        """Scroll the preview by a page, less two lines that stay in sight."""
        lines = max(self.preview_pane.size.height - 2, 1)
        self.preview_pane.scroll_relative(y=step * lines, animate=False)

    def action_read(self) -> None:
        """Give the preview the whole screen, or give it back."""
        self.screen.toggle_class("reading")
        self.call_after_refresh(self._update_preview)

    def action_help(self) -> None:
        """Show or hide the help."""
        self.screen.toggle_class("helping")
        self.call_after_refresh(self._update_preview)

    def action_close(self) -> None:
        """Leave the help or the reading, or else the browser."""
        if self.screen.has_class("helping"):
            self.action_help()
        elif self._is_reading:
            self.action_read()
        else:
            self.exit()

    # What can be done with the selected row

    async def _chosen_row(self) -> Row | None:
        """Return the selected row once the list answers all that was typed, if it is in sight."""
        if self.screen.has_class("helping"):
            self.action_help()
            return None
        while self.shown != self.wanted or self.wanted.query != self._input.value:
            await asyncio.sleep(0.01)
        return self.list_pane.selected

    async def _with_session(self, job: Callable[[Row], T]) -> T | None:
        """Run a job on the chosen row, if that is a session."""
        row = await self._chosen_row()
        if row is None or row.session is None:
            return None
        return await self._fetch(partial(job, row))

    def _refuses_in_demo(self) -> bool:
        """Tell whether this is the demo, and if so, say that a key does nothing here."""
        if self._is_demo:
            self._warn("This history is invented. That key works in your own.")
        return self._is_demo

    @work
    async def action_enter(self) -> None:
        """Read a note, or end the browser with the session to resume."""
        if self.wanted.corpus == "memory":
            self.action_read()
        elif not self._refuses_in_demo():
            target = await self._with_session(self._finder.resume)
            if target:
                self.exit(target)

    @work
    async def action_copy_ref(self) -> None:
        """Copy the ref of the chosen row."""
        row = await self._chosen_row()
        if row:
            self._copy(row.ref)

    @work
    async def action_copy_command(self) -> None:
        """Copy the command that the chosen hit is, or the one that resumes its session."""
        command = await self._with_session(self._finder.command)
        if command:
            self._copy(command)

    def _copy(self, text: str) -> None:
        """Put text on the clipboard, through the terminal."""
        self.copy_to_clipboard(visible(text))
        self.notify(one_line(text, 300), title="Copied", markup=False)

    @work
    async def action_export(self) -> None:
        """Write the chosen session to a file."""
        name = await self._with_session(self._finder.export)
        if name:
            self.notify(f"{name}, in the current folder", title="Saved", markup=False)

    @work
    async def action_edit(self) -> None:
        """Open the chosen note in the user's editor."""
        row = await self._chosen_row()
        if row is None or self._refuses_in_demo():
            return
        if row.note is None:
            self._warn("Only a note can be edited. Tab shows the notes.")
        elif row.note.machine:
            self._warn(f"That note is on {row.note.machine}. Edit it there.")
        elif row.note.is_archived:
            self._warn("Only the archive has that note.")
        else:
            try:
                command = [*editor_command(), row.note.path]
            except KlodmemError as error:
                self._warn(str(error))
            else:
                self._step_aside(partial(run_in_foreground, command))

    @work
    async def action_forget(self) -> None:
        """Run `klodmem forget` on the chosen session or note, with its preview and its question."""
        row = await self._chosen_row()
        if row and not self._refuses_in_demo():
            self._step_aside(partial(_forget, row.whole_ref))

    def _step_aside(self, job: Callable[[], None]) -> None:
        """Give the terminal to a job, and then read the list again, which it may have changed."""
        try:
            with self.suspend():
                job()
        except SuspendNotSupported:
            self._warn("This terminal cannot be handed to another program.")
            return
        self._searched = None
        self._previewed = None
        self._request(self.wanted)


def _forget(ref: str) -> None:
    """Run `klodmem forget`, and leave what it printed on the screen until it has been read."""
    run_klodmem("forget", "--", ref)
    os.write(1, b"\nPress Enter to go back to the list. ")
    sys.stdin.readline()
