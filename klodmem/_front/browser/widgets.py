"""The parts of the browser's screen. The keyboard stays with the query, which binds all keys."""

from collections.abc import Sequence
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
from klodmem._front.browser.painting import CONSOLE, Preview, row_lines
from klodmem._text.clean import one_line

_ROW_MARGINS = 2  # cells, for the bar of the selected row and for a gap before the scroll bar


class QueryInput(Input):
    """The line in which the query is typed."""

    # Textual's own would have the whole screen laid out and drawn again at each key.
    virtual_size = Reactive(Size(0, 0))

    BINDINGS: ClassVar[list[BindingType]] = [
        ("enter", "app.enter"),
        ("ctrl+o", "app.read"),
        ("ctrl+y", "app.copy_ref"),
        ("ctrl+r", "app.copy_command"),
        ("ctrl+s", "app.export"),
        ("ctrl+g", "app.edit"),
        ("ctrl+x", "app.forget"),
        ("f1", "app.help"),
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
        """Join the lines of a pasted error, of which Textual would keep only the first."""
        event.text = one_line(event.text, len(event.text))

    async def on_key(self, event: Key) -> None:
        """Act on a bound key at once. Textual would do so after the letters of the same burst."""
        if event.character == "?" and not self.value:
            event.prevent_default()
            event.stop()
            await self.app.run_action("help")
            return
        bound = self.app.active_bindings.get(event.key)
        if bound and not event.is_printable:
            event.stop()
            await self.app.run_action(bound.binding.action, bound.node)


class _LinePane(ScrollView, can_focus=False):
    """A pane that draws only the lines in sight."""

    def _strip(self, line: Text, style: Style) -> Strip:
        """Return a line as Textual draws it, filled up to the pane's width."""
        segments = Segment.apply_style(Text.assemble(line).render(CONSOLE), style)
        return Strip(segments).adjust_cell_length(self.size.width, style)


class ListPane(_LinePane):
    """The list. A row is laid out only once it comes into sight, which keeps typing quick."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"selected"}

    class Moved(Message):
        """The user has selected a row."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: Sequence[Row] = ()
        self.position = 0  # of the selected row
        self._open_refs: set[str] = set()
        self._laid_out: dict[tuple[int, int], list[Text]] = {}  # by position and width

    @property
    def selected(self) -> Row | None:
        """The selected row, unless the list is empty."""
        return self.rows[self.position] if self.rows else None

    @property
    def has_room(self) -> bool:
        """Whether the rows leave part of the pane empty."""
        return len(self.rows) * self._row_height < self.size.height

    @property
    def _row_height(self) -> int:
        """The lines of a row. Only beside the preview is there room for its text."""
        return 2 if self.screen.has_class("wide") else 1

    def show(self, rows: Sequence[Row], position: int) -> None:
        """Replace the rows, and select one."""
        self.rows = rows
        self._laid_out = {}
        self.virtual_size = Size(0, len(rows) * self._row_height)
        self._go_to(position)

    def mark_open(self, refs: set[str]) -> None:
        """Mark these sessions as having open work, and the others in the list as having none."""
        self._open_refs -= {row.whole_ref for row in self.rows}
        self._open_refs |= refs
        self._laid_out = {}
        self.refresh()

    def select(self, position: int) -> None:
        """Select a row at the user's wish."""
        self._go_to(position)
        self.post_message(self.Moved())

    def _go_to(self, position: int) -> None:
        """Select a row, or the nearest one that exists, and bring it into sight."""
        self.position = max(min(position, len(self.rows) - 1), 0)
        region = Region(0, self.position * self._row_height, 1, self._row_height)
        self.scroll_to_region(region, animate=False, immediate=True)
        self.refresh()

    def on_resize(self) -> None:
        """Lay the rows out again."""
        self.show(self.rows, self.position)

    def on_click(self, event: Click) -> None:
        """Select the row under the pointer."""
        self.select((event.y + self.scroll_offset.y) // self._row_height)

    def render_line(self, y: int) -> Strip:
        """Draw one line of the pane."""
        position, line = divmod(y + self.scroll_offset.y, self._row_height)
        if position >= len(self.rows):
            return self._strip(Text(), self.rich_style)
        text = self._lines_of(position)[line]
        if position != self.position:
            return self._strip(Text.assemble(" ", text), self.rich_style)
        # The bar is for a screen without colour.
        return self._strip(Text.assemble("▌", text), self.get_component_rich_style("selected"))

    def _lines_of(self, position: int) -> list[Text]:
        """Return the lines of a row."""
        width = max(self.scrollable_content_region.width - _ROW_MARGINS, 10)
        if (position, width) not in self._laid_out:
            row = self.rows[position]
            is_open = row.whole_ref in self._open_refs
            self._laid_out[position, width] = row_lines(row, width, is_open=is_open)
        return self._laid_out[position, width]


class PreviewPane(_LinePane):
    """The conversation around the selected row, or the selected note."""

    lines: Sequence[Text] = ()

    def show(self, preview: Preview) -> None:
        """Replace the lines, and scroll to where the preview opens."""
        self.lines = preview.lines
        self.virtual_size = Size(0, len(self.lines))
        self.scroll_to(y=preview.top, animate=False)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        """Draw one line of the pane."""
        position = y + self.scroll_offset.y
        line = self.lines[position] if position < len(self.lines) else Text()
        return self._strip(line, self.rich_style)
