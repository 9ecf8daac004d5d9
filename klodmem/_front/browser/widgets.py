"""The three parts of the browser's screen. The keyboard stays with the query, so all keys are bound there."""

from typing import ClassVar

from rich.segment import Segment
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.events import Key
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Input, OptionList

from klodmem._front.browser.looks import CONSOLE, Preview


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


class Rows(OptionList, can_focus=False):
    def render_line(self, y: int) -> Strip:
        """A bar marks the selected row, since a screen may have no colour."""
        strip = super().render_line(y)
        style = next((segment.style for segment in strip), None)
        if style and style.meta.get("option", -1) == self.highlighted and strip.text.startswith(" "):
            return Strip([Segment("▌", style), *strip.crop(1)])
        return strip


class Reader(ScrollView, can_focus=False):
    """Lines that are already wrapped. Only those in sight are drawn."""

    lines: tuple[Text, ...] = ()

    def show(self, preview: Preview) -> None:
        self.lines = tuple(preview.lines)
        self.virtual_size = Size(0, len(self.lines))
        self.scroll_to(y=preview.top, animate=False)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        line = Text.assemble(self.lines[y]) if y < len(self.lines) else Text()
        strip = Strip(line.render(CONSOLE)).apply_style(self.rich_style)
        return strip.adjust_cell_length(self.size.width, self.rich_style)
