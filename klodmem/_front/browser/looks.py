"""Rows and previews as styled text. Indexed text goes only into `Text`, which reads no markup."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from klodmem._answers.results import HistoryHit, MemoryHit, Message, Overview, Results, Session
from klodmem._front.browser.finder import Item, Wish
from klodmem._front.cli.terminal import DIFF_COLOURS
from klodmem._front.render.style import counted, day, label, minute, provenance, short_path
from klodmem._model import TOOL_TRAFFIC, Form, Topic, texts
from klodmem._search.snippets import Snippet
from klodmem._text.clean import one_line, visible

CONSOLE = Console(color_system=None)  # for wrapping; it prints nothing

_MATCH = "bold underline not dim yellow"  # the line is for a screen without colour
_SPEAKERS = {"user": "green", "assistant": "blue", "error": "red", "call": "magenta"}
_SAID = (Topic.BEHIND, Topic.UNWRITABLE, Topic.ABSENT_WORDS, Topic.PARTIAL)
_HIT_SIZE, _PROSE_SIZE = 8000, 3000  # characters of a message that a preview shows
_SIZES = dict.fromkeys(TOOL_TRAFFIC, 200) | {Form.EDIT: 1200}
_NOTHING = re.compile("(?!)")


class Preview(NamedTuple):
    lines: list[Text]
    top: int  # the line to scroll to


def matches_in(items: Iterable[Item]) -> re.Pattern[str]:
    """The words that the engine marked in any hit, with the endings and spellings that it found."""
    words: set[str] = set()
    for item in items:
        if not isinstance(item, Overview):
            text, marks = item.snippet.text, item.snippet.marks
            words.update(word for start, end in marks for word in text[start:end].lower().split())
    # A short word would light up inside many others.
    patterns = [rf"\b{re.escape(w)}\b" if w.isascii() and len(w) < 4 else re.escape(w) for w in words]
    return re.compile("|".join(sorted(patterns, key=len, reverse=True)), re.IGNORECASE) if words else _NOTHING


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


def count(wish: Wish, results: Results) -> Text:
    noun = "hit" if wish.query.strip() else "note" if wish.corpus == "memory" else "session"
    amount = f"{results.size}+ {noun}s" if results.more else counted(results.size, noun)
    return Text.assemble(("weak match · " if results.is_weak and results.size else "", "yellow"), (amount, "dim"))


def notices(wish: Wish, results: Results) -> Text:
    """What limits the list. Advice about a tool's arguments is of no use here."""
    said = texts([notice for notice in results.notices if notice.topic in _SAID])
    if not (results.size or said):
        said = ["Nothing was found." if wish.is_everywhere else "Nothing in this project. Ctrl+T shows all projects."]
    return Text(one_line(" ".join(said), 1000))


def source(item: Item, *, is_tall: bool) -> Text:
    """Where the preview is from."""
    if isinstance(item, MemoryHit):
        facts = [item.note.description, short_path(item.note.path)]
    else:
        facts = [item.session.project.name, item.session.transcript.branch, *provenance(item.session)]
    known = one_line(" · ".join(filter(None, facts)), 1000)
    return Text.assemble(_title(item), "\n" if is_tall else "  ", (known, "dim"))


def _title(item: Item) -> Text:
    name = item.note.name if isinstance(item, MemoryHit) else item.session.title
    return Text(one_line(name, 300), "bold")


def row(item: Item, width: int, height: int) -> Text:
    """A line that names it, and up to `height` lines of its text."""
    project = item.project if isinstance(item, MemoryHit) else item.session.project
    when = day(item.active.last if isinstance(item, Overview) else item.time)
    place = Text(f"  {one_line(project.name, 20)} · {when}" if project else f"  {when}", "dim")
    name = _title(item)
    name.truncate(max(width - place.cell_len, 1), overflow="ellipsis", pad=True)
    if isinstance(item, Overview):
        gist = Text.assemble((counted(item.prompts, "prompt") + " ", "cyan"), _ending(item))
    else:
        kind = item.note.type or "note" if isinstance(item, MemoryHit) else label(item.form)
        gist = Text.assemble(
            (one_line(kind, 20) + " ", _SPEAKERS.get(kind, "cyan")), _lit(item.snippet, width * height)
        )
    lines = list(gist.wrap(CONSOLE, width)) if height > 1 else [gist]
    last = Text(" ").join(_stripped(line) for line in lines[height - 1 :])
    last.truncate(width, overflow="ellipsis")
    return Text("\n").join([Text.assemble(name, place), *lines[: height - 1], *([last] if last else [])])


def _stripped(line: Text) -> Text:
    line.rstrip()
    return line


def _ending(overview: Overview) -> str:
    return one_line(overview.ending.text, 400) if overview.ending else ""


def _lit(snippet: Snippet, room: int) -> Text:
    """It starts later if its first match would else be out of sight."""
    text = Text(snippet.text)
    for start, end in snippet.marks:
        text.stylize(_MATCH, start, end)
    first = snippet.marks[0][0] if snippet.marks else 0
    earliest = min(first - room // 4, len(text) - room * 2 // 3)
    if first < room // 2 or earliest <= 0:
        return text
    start = snippet.text.find(" ", earliest, first) + 1 or earliest
    return Text.assemble("…", text[start:])


def note_preview(text: str, hit: MemoryHit, matches: re.Pattern[str], width: int) -> Preview:
    lines = []
    for line in text.split("\n"):
        lines += _wrapped(Text(line, "bold" if line.startswith("#") else ""), matches, width)
    return Preview(lines, max(_best_line(lines, hit.snippet) - 3, 0))


def conversation_preview(
    messages: list[Message], item: HistoryHit | Overview, matches: re.Pattern[str], width: int, height: int
) -> Preview:
    """It opens at the hit, with what led up to it if there is room, or else at the last thing that was said."""
    lines: list[Text] = []
    top = 0
    for message in messages:
        is_hit = isinstance(item, HistoryHit) and message.ref == item.ref
        if not is_hit and message.form in (Form.THINKING, Form.DUMP):
            continue
        block = list(_message(message, item.session, matches, width - 2, is_hit=is_hit))
        if isinstance(item, Overview):
            if message.form.kind == "message":
                top = len(lines)
        elif is_hit:
            match = len(lines) + _best_line(block, item.snippet)
            top = len(lines) - height // 5
            if match > top + height - 3:
                top = match - height // 3
        margin = Text("▌ ", "yellow") if is_hit else Text("  ")
        lines += [Text.assemble(margin, line) for line in block] + [Text()]
    return Preview(lines[:-1], max(top, 0))


def _message(
    message: Message, session: Session, matches: re.Pattern[str], width: int, *, is_hit: bool
) -> Iterator[Text]:
    speaker = label(message.form)
    remarks = f"  {minute(message.time)}  {message.ref}" + ("  rewound" if message.is_rewound else "")
    yield Text.assemble((speaker, f"bold {_SPEAKERS.get(speaker, 'cyan')}"), (visible(remarks), "dim"))
    text = visible(message.text)
    if message.form is Form.EDIT and session.transcript.cwd:
        text = re.sub(re.escape(session.transcript.cwd) + r"[/\\]", "", text, count=1)
    start, end = _shown_part(text, message.form, matches, is_hit=is_hit)
    rest = Text(f"… the rest: klodmem show {visible(message.ref)}", "dim italic")
    if start:
        yield rest
    for line in text[start:end].strip("\n").split("\n"):
        yield from _wrapped(Text(line, _line_style(line, message.form, is_hit=is_hit)), matches, width)
    if end < len(text):
        yield rest


def _shown_part(text: str, form: Form, matches: re.Pattern[str], *, is_hit: bool) -> tuple[int, int]:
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


def _best_line(lines: list[Text], snippet: Snippet) -> int:
    """The first of the lines with a match that share the most words with the snippet."""
    words = set(snippet.text.split())
    lit = [at for at, line in enumerate(lines) if any(span.style == _MATCH for span in line.spans)]
    return max(lit, key=lambda at: len(words.intersection(lines[at].plain.split())), default=0)
