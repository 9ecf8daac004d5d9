"""The three parts of the browser's screen. The keyboard stays with the query, so all keys are bound there."""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.events import Click, Key
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Input

from klodmem._front.browser.finder import Row
from klodmem._front.browser.looks import CONSOLE, Preview, row_lines


class Query(Input):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "app.resume", "Resume", key_display="enter"),
        Binding("enter", "app.read", show=False),  # for a note, which has no session
        Binding("ctrl+o", "app.read", "Read"),
        Binding("ctrl+y", "app.copy_ref", "Copy ref"),
        Binding("ctrl+r", "app.copy_command", "Copy command"),
        Binding("ctrl+s", "app.export", "Export"),
        Binding("escape", "app.close", "Close"),
        Binding("ctrl+c", "app.quit", show=False),
        Binding("tab,shift+tab", "app.corpus", show=False),
        Binding("ctrl+t", "app.scope", show=False),
        Binding("up,ctrl+p", "app.move(-1)", show=False),
        Binding("down,ctrl+n", "app.move(1)", show=False),
        Binding("pageup", "app.page(-1)", show=False),
        Binding("pagedown", "app.page(1)", show=False),
    ]

    async def on_key(self, event: Key) -> None:
        """Textual acts on letters at once and on bound keys later, which would shuffle keys that come in a burst."""
        if not event.is_printable and (bound := self.app.active_bindings.get(event.key)):
            event.stop()
            await self.app.run_action(bound.binding.action, bound.node)


class _Lines(ScrollView, can_focus=False):
    """Only the lines in sight are drawn."""

    def _strip(self, line: Text, style: Style) -> Strip:
        strip = Strip(Text.assemble(line).render(CONSOLE)).apply_style(style)
        return strip.adjust_cell_length(self.size.width, style)


class Rows(_Lines):
    """The list. A row is laid out only once it comes into sight, which keeps typing quick."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"selected", "rule"}

    class Moved(Message):
        pass

    rows: Sequence[Row] = ()
    at = 0  # the selected row

    @property
    def selected(self) -> Row | None:
        return self.rows[self.at] if self.rows else None

    @property
    def _height(self) -> int:
        """Of a row, with the rule below it."""
        return 4 if self.screen.has_class("wide") else 3

    def show(self, rows: Sequence[Row], at: int) -> None:
        self.rows, self._laid_out = rows, cache(lambda at, *size: row_lines(rows[at], *size))
        self.virtual_size = Size(0, len(rows) * self._height - 1)
        self.select(at)

    def on_resize(self) -> None:
        self.show(self.rows, self.at)

    def select(self, at: int) -> None:
        self.at = max(min(at, len(self.rows) - 1), 0)
        self.scroll_to_region(Region(0, self.at * self._height, 1, self._height - 1), animate=False, immediate=True)
        self.refresh()
        self.post_message(self.Moved())

    def on_click(self, event: Click) -> None:
        self.select((event.y + self.scroll_offset.y) // self._height)

    def render_line(self, y: int) -> Strip:
        at, line = divmod(y + self.scroll_offset.y, self._height)
        width = self.scrollable_content_region.width
        if at >= len(self.rows):
            return self._strip(Text(), self.rich_style)
        if line == self._height - 1:
            return self._strip(Text("─" * width), self.get_component_rich_style("rule"))
        text = self._laid_out(at, max(width - 2, 10), self._height - 1)[line]
        if at == self.at:  # the bar is for a screen without colour
            return self._strip(Text.assemble("▌", text), self.get_component_rich_style("selected"))
        return self._strip(Text.assemble(" ", text), self.rich_style)


class Reader(_Lines):
    lines: Sequence[Text] = ()

    def show(self, preview: Preview) -> None:
        self.lines = preview.lines
        self.virtual_size = Size(0, len(self.lines))
        self.scroll_to(y=preview.top, animate=False)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        return self._strip(self.lines[y] if y < len(self.lines) else Text(), self.rich_style)
