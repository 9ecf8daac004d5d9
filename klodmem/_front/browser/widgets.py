"""The three parts of the browser's screen. The keyboard stays with the query, so all keys are bound there."""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.binding import BindingType
from textual.events import Click, Key, Paste
from textual.geometry import Region, Size
from textual.message import Message
from textual.reactive import Reactive
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Input

from klodmem._front.browser.finder import Row
from klodmem._front.browser.looks import CONSOLE, Preview, row_lines
from klodmem._text.clean import one_line


class Query(Input):
    virtual_size = Reactive(
        Size(0, 0)
    )  # Textual's own has the whole screen laid out and drawn again at each key

    BINDINGS: ClassVar[list[BindingType]] = [
        ("enter", "app.enter"),
        ("ctrl+o", "app.read"),
        ("ctrl+y", "app.copy_ref"),
        ("ctrl+r", "app.copy_command"),
        ("ctrl+s", "app.export"),
        ("escape", "app.close"),
        ("ctrl+c", "app.quit"),
        ("tab,shift+tab", "app.corpus"),
        ("ctrl+t", "app.scope"),
        ("up,ctrl+p", "app.move(-1)"),
        ("down,ctrl+n", "app.move(1)"),
        ("pageup", "app.page(-1)"),
        ("pagedown", "app.page(1)"),
    ]

    def on_paste(self, event: Paste) -> None:
        """Textual would keep only the first line of a pasted error."""
        event.text = one_line(event.text, len(event.text))

    async def on_key(self, event: Key) -> None:
        """Textual acts on letters at once and on bound keys later, which would shuffle keys that come in a burst."""
        if not event.is_printable and (bound := self.app.active_bindings.get(event.key)):
            event.stop()
            await self.app.run_action(bound.binding.action, bound.node)


class _Lines(ScrollView, can_focus=False):
    """Only the lines in sight are drawn."""

    def _strip(self, line: Text, style: Style) -> Strip:
        segments = Segment.apply_style(Text.assemble(line).render(CONSOLE), style)
        return Strip(segments).adjust_cell_length(self.size.width, style)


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
        self._go_to(at)

    def on_resize(self) -> None:
        self.show(self.rows, self.at)

    def select(self, at: int) -> None:
        self._go_to(at)
        self.post_message(self.Moved())

    def _go_to(self, at: int) -> None:
        self.at = max(min(at, len(self.rows) - 1), 0)
        self.scroll_to_region(
            Region(0, self.at * self._height, 1, self._height - 1), animate=False, immediate=True
        )
        self.refresh()

    def on_click(self, event: Click) -> None:
        self.select((event.y + self.scroll_offset.y) // self._height)

    def render_line(self, y: int) -> Strip:
        at, line = divmod(y + self.scroll_offset.y, self._height)
        width = self.scrollable_content_region.width
        if at >= len(self.rows):
            return self._strip(Text(), self.rich_style)
        if line == self._height - 1:
            return self._strip(Text("─" * width, "dim"), self.get_component_rich_style("rule"))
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
