"""Rows and previews as styled text. Indexed text goes only into `Text`, which reads no markup."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from klodmem._answers.results import Session, ShownMessage
from klodmem._front.browser.finder import Found, Row, Wish
from klodmem._front.cli.terminal import DIFF_COLOURS
from klodmem._front.render.style import counted, day, label, minute
from klodmem._model import TOOL_TRAFFIC, Form, Topic, texts
from klodmem._text.clean import one_line, visible

CONSOLE = Console(color_system=None)  # for wrapping; it prints nothing

_MATCH = "bold underline not dim yellow"  # the line is for a screen without colour
_SPEAKERS = {"user": "green", "assistant": "blue", "error": "red", "call": "magenta"}
_SAID = (Topic.BEHIND, Topic.UNWRITABLE, Topic.ABSENT_WORDS, Topic.PARTIAL)
_HIT_SIZE, _PROSE_SIZE = 8000, 3000  # characters of a message that a preview shows
_SIZES = dict.fromkeys(TOOL_TRAFFIC, 200) | {Form.EDIT: 1200}


class Preview(NamedTuple):
    lines: list[Text]
    top: int  # the line to scroll to


def switches(wish: Wish) -> Text:
    """Each key that switches something, beside its two choices."""
    text = Text()
    for key, choices, chosen in (
        ("tab", ("History", "Memory"), wish.corpus == "memory"),
        ("^t", ("This project", "All"), wish.is_everywhere),
    ):
        text.append(f"{key} ", "bold yellow")
        for at, choice in enumerate(choices):
            text.append(f" {choice} ", "bold reverse" if at == chosen else "dim")
        text.append("   ")
    return text


def keys(wish: Wish) -> Text:
    if wish.corpus == "memory":
        offered = {"enter": "Read", "^y": "Copy ref"}
    else:
        offered = {
            "enter": "Resume",
            "^o": "Read",
            "^y": "Copy ref",
            "^r": "Copy command",
            "^s": "Export",
        }
    pairs = {**offered, "esc": "Back"}.items()
    return Text("  ").join(
        Text.assemble((key, "bold yellow"), f" {action}") for key, action in pairs
    )


def count(wish: Wish, found: Found) -> Text:
    listed = "note" if wish.corpus == "memory" else "session"
    noun = "hit" if wish.query else listed
    amount = f"{len(found.rows)}+ {noun}s" if found.more else counted(len(found.rows), noun)
    return Text.assemble(
        ("weak match · " if found.is_weak and found.rows else "", "yellow"), (amount, "dim")
    )


def notices(wish: Wish, found: Found) -> Text:
    """What limits the list. Advice about a tool's arguments is of no use here."""
    said = texts([notice for notice in found.notices if notice.topic in _SAID])
    if not (found.rows or wish.is_everywhere):
        said.append("Ctrl+T looks in all projects.")
    return Text(one_line(" ".join(said), 1000))


def source(row: Row, *, is_tall: bool) -> Text:
    """The heading of a preview."""
    facts = one_line(" · ".join(filter(None, row.facts)), 1000)
    return Text.assemble(
        (one_line(row.title, 300), "bold"), "\n" if is_tall else "  ", (facts, "dim")
    )


def row_lines(row: Row, width: int, height: int) -> list[Text]:
    """A line that names it, and then its text."""
    place = Text("  " + " · ".join(filter(None, (one_line(row.project, 20), day(row.time)))), "dim")
    title = Text(one_line(row.title, 300), "bold")
    title.truncate(max(width - place.cell_len, 1), overflow="ellipsis", pad=True)
    lines = [Text.assemble(title, place)]
    rest = Text.assemble(
        (one_line(row.kind, 20) + " ", _SPEAKERS.get(row.kind, "cyan")),
        _lit(row, width * (height - 1)),
    )
    while len(lines) < height - 1:
        lines.append(rest.wrap(CONSOLE, width)[0])
        rest = rest[len(rest) - len(rest.plain[len(lines[-1]) :].lstrip()) :]
    rest.truncate(width, overflow="ellipsis")
    return [*lines, rest]


def _lit(row: Row, room: int) -> Text:
    """Its text starts later if the first match would else be out of sight."""
    text = Text(row.text.replace("\n", " ").replace("\t", " "))
    for start, end in row.marks:
        text.stylize(_MATCH, start, end)
    first = row.marks[0][0] if row.marks else 0
    earliest = min(first - room // 4, len(text) - room * 4 // 5)
    if first < room // 2 or earliest <= 0:
        return text
    start = row.text.find(" ", earliest, first) + 1 or earliest
    return Text.assemble("…", text[start:])


def matches_in(rows: Iterable[Row]) -> re.Pattern[str]:
    """The words that the engine marked in any hit, and so with the endings and spellings that it found."""
    words = {
        word
        for row in rows
        for start, end in row.marks
        for word in row.text[start:end].lower().split()
    }
    patterns = []
    for word in sorted(words, key=len, reverse=True):
        is_short = word.isascii() and len(word) < 4  # it would light up inside many others
        patterns.append(rf"\b{re.escape(word)}\b" if is_short else re.escape(word))
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def note_preview(text: str, row: Row, matches: re.Pattern[str], width: int) -> Preview:
    lines = []
    for line in text.split("\n"):
        lines += _wrapped(Text(line, "bold" if line.startswith("#") else ""), matches, width - 2)
    return Preview(
        [Text.assemble("  ", line) for line in lines], max(_best_line(lines, row) - 3, 0)
    )


def conversation_preview(
    messages: list[ShownMessage],
    row: Row,
    session: Session,
    matches: re.Pattern[str],
    width: int,
    height: int,
) -> Preview:
    """It opens a little before the row's own message, unless that would leave its match out of sight."""
    lines: list[Text] = []
    top = 0
    for message in messages:
        is_hit = message.ref == f"{session.handle}:{row.line}"
        if not is_hit and message.form in (Form.THINKING, Form.DUMP):
            continue
        block = list(_message(message, session, matches, width - 2, is_hit=is_hit))
        if is_hit:
            match = len(lines) + _best_line(block, row)
            top = len(lines) - height // 5
            if match > top + height - 3:
                top = match - height // 3
        margin = Text("▌ ", "yellow") if is_hit else Text("  ")
        lines += [Text.assemble(margin, line) for line in block] + [Text()]
    return Preview(lines[:-1], max(top, 0))


def _message(
    message: ShownMessage, session: Session, matches: re.Pattern[str], width: int, *, is_hit: bool
) -> Iterator[Text]:
    speaker = label(message.form)
    remarks = f"  {minute(message.time)}  {message.ref}" + (
        "  rewound" if message.is_rewound else ""
    )
    yield Text.assemble(
        (speaker, f"bold {_SPEAKERS.get(speaker, 'cyan')}"), (visible(remarks), "dim")
    )
    text = visible(message.text)
    if message.form is Form.EDIT and session.transcript.cwd:
        text = re.sub(re.escape(session.transcript.cwd) + r"[/\\]", "", text, count=1)
    start, end = _shown_part(text, message.form, matches, is_hit=is_hit)
    rest = Text(f"… the rest: klodmem show {visible(message.ref)}", "dim italic")
    if start:
        yield rest
    for line in text[start:end].strip("\n").split("\n"):
        yield from _wrapped(
            Text(line, _line_style(line, message.form, is_hit=is_hit)), matches, width
        )
    if end < len(text):
        yield rest


def _shown_part(
    text: str, form: Form, matches: re.Pattern[str], *, is_hit: bool
) -> tuple[int, int]:
    """Of a long text, whole lines: around the best match of the hit, and from the start of any other."""
    size = _HIT_SIZE if is_hit else _SIZES.get(form, _PROSE_SIZE)
    start = 0
    if is_hit and len(text) > size:
        starts = range(0, len(text), size // 2)
        start = max(starts, key=lambda at: len(set(matches.findall(text[at : at + size].lower()))))
        start = text.rfind("\n", max(start - 200, 0), start) + 1 or start
    end = start + size
    return start, max(end, text.find("\n", end, end + 200))


def _line_style(line: str, form: Form, *, is_hit: bool) -> str:
    if form is Form.EDIT:
        return DIFF_COLOURS.get(line[:1], "dim" if line.startswith(" ") else "")
    return "dim" if form in TOOL_TRAFFIC and not is_hit else ""


def _wrapped(line: Text, matches: re.Pattern[str], width: int) -> list[Text]:
    line.highlight_regex(matches, _MATCH)
    if line.cell_len <= width and "\t" not in line.plain:
        return [line]
    return list(line.wrap(CONSOLE, max(width, 10), tab_size=4))


def _best_line(lines: list[Text], row: Row) -> int:
    """The first of the lines with a match that share the most words with the row's text."""
    words = set(row.text.split())
    lit = [at for at, line in enumerate(lines) if any(span.style == _MATCH for span in line.spans)]
    return max(lit, key=lambda at: len(words.intersection(lines[at].plain.split())), default=0)
