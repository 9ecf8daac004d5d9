"""Rows and previews as styled text. Indexed text goes only into `Text`, which reads no markup."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from klodmem._answers.results import ShownMessage
from klodmem._front.browser.finder import ListRequest, Row, RowList, Summary
from klodmem._front.browser.markdown import markdown_lines
from klodmem._front.cli.terminal import DIFF_COLOURS, project_name
from klodmem._front.render.style import (
    age,
    counted,
    heading_of,
    label,
    minute,
    note_provenance,
    provenance,
    short_path,
)
from klodmem._model import TOOL_TRAFFIC, Form, Topic, texts
from klodmem._text.clean import one_line, visible

CONSOLE = Console(color_system=None)  # It only wraps text, and prints nothing.

OPEN_MARK = "●"
KEYS = {
    "↑ ↓": "Select a row. A click does too.",
    "PgUp PgDn": "Scroll the preview.",
    "Tab": "Switch between history and memory.",
    "Ctrl+T": "Switch between this project and all.",
    "Enter": "Resume the session, or read the note.",
    "Ctrl+O": "Give the preview the whole screen.",
    "Ctrl+Y": "Copy the ref.",
    "Ctrl+R": "Copy the command: the hit itself, or the one that resumes.",
    "Ctrl+S": "Export the session to a file in the current folder.",
    "Ctrl+G": "Open the note in $EDITOR.",
    "Ctrl+X": "Forget the session or note, after a preview and a question.",
    "F1": "Show this help. So does ? before you have typed anything.",
    "Esc": "Go back, or close the browser.",
}

_MATCH = "bold underline not dim yellow"  # The line is for a screen without colour.
_KEY = "bold yellow"
_SPEAKER_COLOURS = {"user": "green", "assistant": "blue", "error": "red", "call": "magenta"}
# Advice about a tool's arguments is of no use here.
_SHOWN_NOTICES = (Topic.BEHIND, Topic.UNWRITABLE, Topic.ABSENT_WORDS, Topic.PARTIAL)

# How many characters of a message a preview shows.
_HIT_SIZE = 8000
_PROSE_SIZE = 3000
_SIZES = dict.fromkeys(TOOL_TRAFFIC, 200) | {Form.EDIT: 1200}
_LONGEST_LINE = 200  # A cut moves by up to so many characters to fall between lines.

_MARGIN = 2  # cells before each line of a preview
_MIN_WIDTH = 10


class Preview(NamedTuple):
    """The lines beside or below the list."""

    lines: list[Text]
    top: int = 0  # the line to scroll to


# The bars


def switches(request: ListRequest) -> Text:
    """Return each key that switches something, beside its two choices."""
    corpus = _switch("tab", "History", "Memory", is_second=request.corpus == "memory")
    scope = _switch("^t", "This project", "All", is_second=request.is_everywhere)
    return Text("   ").join([corpus, scope])


def _switch(key: str, first: str, second: str, *, is_second: bool) -> Text:
    """Return a key and its two choices, with the present one lit."""
    chosen = second if is_second else first
    text = Text.assemble((f"{key} ", _KEY))
    for choice in (first, second):
        text.append(f" {choice} ", "bold reverse" if choice == chosen else "dim")
    return text


def key_bar(request: ListRequest) -> Text:
    """Return the keys that are most often wanted."""
    if request.corpus == "memory":
        offered = {"enter": "Read", "^g": "Edit", "^y": "Copy ref"}
    else:
        offered = {"enter": "Resume", "^o": "Read", "^y": "Copy ref", "^s": "Export"}
    offered |= {"^x": "Forget", "f1": "Help", "esc": "Back"}
    entries = [Text.assemble((key, _KEY), f" {action}") for key, action in offered.items()]
    return Text("  ").join(entries)


def help_page() -> Text:
    """Return all keys, and how a query is read."""
    lines = [Text.assemble((f"{key:11}", _KEY), meaning) for key, meaning in KEYS.items()]
    lines += [
        Text(),
        Text.assemble((f"{OPEN_MARK:11}", "yellow"), "The session's last request is still open."),
        Text(),
        Text("Type to search. A time at the start or the end narrows the list:"),
        Text("yesterday, last week, since monday, 7d. To search for one, put it in quotes."),
    ]
    return Text("\n").join(lines)


def count(request: ListRequest, found: RowList) -> Text:
    """Return how many rows there are, and what narrows or weakens them."""
    noun = "note" if request.corpus == "memory" else "session"
    amount = f"{len(found.rows)}+ {noun}s" if found.more else counted(len(found.rows), noun)
    remarks = [one_line(found.time, 30), "weak" if found.is_weak and found.rows else ""]
    parts = [Text(remark, "yellow") for remark in remarks if remark]
    return Text(" · ").join([*parts, Text(amount, "dim")])


def notices(request: ListRequest, found: RowList) -> Text:
    """Return what limits the list."""
    sentences = texts([notice for notice in found.notices if notice.topic in _SHOWN_NOTICES])
    if not found.rows and not request.is_everywhere:
        sentences.append("Ctrl+T looks in all projects.")
    return Text(one_line(" ".join(sentences), 1000))


def preview_heading(row: Row, *, is_tall: bool) -> Text:
    """Return a row's title, and the facts about where it is from."""
    facts = []
    if row.session:
        facts = [row.handle, row.session.transcript.branch, *provenance(row.session)]
    if row.note:
        facts = [*note_provenance(row.note), row.note.description, short_path(row.note.path)]
    return Text.assemble(
        (one_line(row.title, 300), "bold"),
        "\n" if is_tall else "  ",
        (one_line(heading_of(*facts), 1000), "dim"),
    )


# The list


def row_lines(row: Row, width: int, *, is_open: bool) -> list[Text]:
    """Return a line that names a row, and one with its text."""
    project = one_line(project_name(row.project), 20) if row.project else ""
    machine = f"on {one_line(row.machine, 12)}" if row.machine else ""
    place = heading_of(project, machine, age(row.time))
    mark = Text(f"{OPEN_MARK} " if is_open else "  ", "yellow")
    right = Text(f"  {place}", "dim")
    title = Text(one_line(row.title, 300), "bold")
    title.truncate(max(width - mark.cell_len - right.cell_len, 1), overflow="ellipsis", pad=True)

    speaker = Text(f"  {one_line(row.kind, 20)} ", _SPEAKER_COLOURS.get(row.kind, "cyan"))
    text = Text.assemble(speaker, _lit_text(row, width - speaker.cell_len))
    text.truncate(width, overflow="ellipsis")
    return [Text.assemble(mark, title, right), text]


def _lit_text(row: Row, room: int) -> Text:
    """Return a row's text with its matches lit, starting later if the first would be cut off."""
    text = Text(row.text.replace("\n", " ").replace("\t", " "), "dim")
    for start, end in row.marks:
        text.stylize(_MATCH, start, end)
    first_match = row.marks[0][0] if row.marks else 0
    # A little of what comes before the match is shown, and more if the text ends soon after it.
    earliest = min(first_match - room // 4, len(text) - room * 4 // 5)
    if first_match < room // 2 or earliest <= 0:
        return text
    start = row.text.find(" ", earliest, first_match) + 1 or earliest
    return Text.assemble(("…", "dim"), text[start:])


# The preview


def match_pattern(rows: Iterable[Row]) -> re.Pattern[str]:
    """Return a pattern for the words that are lit in any row, in the forms that were found."""
    words = set()
    for row in rows:
        for start, end in row.marks:
            words.update(row.text[start:end].lower().split())
    patterns = []
    for word in sorted(words, key=len, reverse=True):
        is_short = word.isascii() and len(word) < 4  # It would light up inside many others.
        patterns.append(rf"\b{re.escape(word)}\b" if is_short else re.escape(word))
    matches_nothing = "(?!)"
    return re.compile("|".join(patterns) or matches_nothing, re.IGNORECASE)


def summary_lines(summary: Summary) -> Text:
    """Return a hand-over or a fix, with a line for each fact."""
    if not summary.lines:
        return Text()
    lines = [Text(summary.title, "bold green")]
    for line in summary.lines:
        lines += markdown_lines(one_line(line, 1000))
    return Text("\n").join(lines)


class PreviewPainter:
    """Lays out the preview of one row, for a pane of one size."""

    def __init__(self, row: Row, matches: re.Pattern[str], width: int, height: int) -> None:
        self._row = row
        self._matches = matches
        self._width = max(width - _MARGIN, _MIN_WIDTH)
        self._height = height

    def note(self, text: str) -> Preview:
        """Return a note, scrolled to a little above its best match."""
        lines = self._wrapped(markdown_lines(text))
        top = max(self._best_line(lines) - 3, 0)
        return Preview([Text.assemble(" " * _MARGIN, line) for line in lines], top)

    def conversation(self, messages: list[ShownMessage]) -> Preview:
        """Return messages, scrolled to the row's own, which has a bar in its margin."""
        lines: list[Text] = []
        top = 0
        for message in messages:
            is_hit = message.ref == f"{self._row.handle}:{self._row.line}"
            if not is_hit and message.form in (Form.THINKING, Form.DUMP):
                continue
            if lines:
                lines.append(Text())
            block = list(self._message(message, is_hit=is_hit))
            margin = Text(" " * _MARGIN)
            if is_hit:
                top = self._top_line(len(lines), len(lines) + self._best_line(block))
                margin = Text("▌ ", "yellow")
            lines += [Text.assemble(margin, line) for line in block]
        return Preview(lines, top)

    def _top_line(self, start: int, match: int) -> int:
        """Return the line to scroll to: a little above a message, unless that hides its match."""
        top = start - self._height // 5
        if match > top + self._height - 3:
            top = match - self._height // 3
        return max(top, 0)

    def _message(self, message: ShownMessage, *, is_hit: bool) -> Iterator[Text]:
        """Yield a message's heading and its lines."""
        speaker = label(message.form)
        remarks = [minute(message.time), message.ref, "rewound" if message.is_rewound else ""]
        yield Text.assemble(
            (speaker, f"bold {_SPEAKER_COLOURS.get(speaker, 'cyan')}"),
            ("  " + visible("  ".join(remarks)).rstrip(), "dim"),
        )

        text = visible(message.text)
        folder = self._row.session.transcript.cwd if self._row.session else ""
        if message.form is Form.EDIT and folder:
            text = re.sub(re.escape(folder) + r"[/\\]", "", text, count=1)
        start, end = self._shown_part(text, message.form, is_hit=is_hit)
        rest = Text(f"… the rest: klodmem show {visible(message.ref)}", "dim italic")
        if start:
            yield rest
        shown = text[start:end].strip("\n")
        yield from self._wrapped(_styled_lines(shown, message.form, is_hit=is_hit))
        if end < len(text):
            yield rest

    def _shown_part(self, text: str, form: Form, *, is_hit: bool) -> tuple[int, int]:
        """Return the part of a text to show: its start, or for a hit where it matches best."""
        size = _HIT_SIZE if is_hit else _SIZES.get(form, _PROSE_SIZE)

        def distinct_matches(start: int) -> int:
            return len(set(self._matches.findall(text[start : start + size].lower())))

        start = 0
        if is_hit and len(text) > size:
            start = max(range(0, len(text), size // 2), key=distinct_matches)
            start = text.rfind("\n", max(start - _LONGEST_LINE, 0), start) + 1 or start
        end = start + size
        return start, max(end, text.find("\n", end, end + _LONGEST_LINE))

    def _wrapped(self, lines: Iterable[Text]) -> list[Text]:
        """Return lines with their matches lit, wrapped to the pane."""
        wrapped = []
        for line in lines:
            line.highlight_regex(self._matches, _MATCH)
            if line.cell_len <= self._width and "\t" not in line.plain:  # Wrapping is slow.
                wrapped.append(line)
            else:
                wrapped += line.wrap(CONSOLE, self._width, tab_size=4)
        return wrapped

    def _best_line(self, lines: list[Text]) -> int:
        """Return the place of the line with a match that is most like the row's text."""
        words = set(self._row.text.split())
        shared = {}
        for position, line in enumerate(lines):
            if any(span.style == _MATCH for span in line.spans):
                shared[position] = len(words.intersection(line.plain.split()))
        return max(shared, key=lambda position: shared[position], default=0)


def _styled_lines(text: str, form: Form, *, is_hit: bool) -> Iterator[Text]:
    """Yield talk as Markdown, an edit as a diff, and other tool traffic just as it is."""
    if form not in TOOL_TRAFFIC or form is Form.REPORT:
        yield from markdown_lines(text)
        return
    for line in text.split("\n"):
        if form is Form.EDIT:
            colours = {**DIFF_COLOURS, " ": "dim"}
            yield Text(line, colours.get(line[:1], ""))
        else:
            yield Text(line, "" if is_hit else "dim")
