"""Output for a person: colour and wrapping on a terminal, and plain lines in a pipe."""

import errno
import json
import os
import re
import sys
import time
from collections.abc import Sequence
from typing import TextIO

from klodmem._disk.projects import slug_of
from klodmem._errors import UsageError
from klodmem._front.cli.wrapping import Span, cells, clip, padding, wrap
from klodmem._front.render.style import Style, age, day
from klodmem._model import COMMANDS, TOOL_TRAFFIC, Form
from klodmem._search.projects import Project
from klodmem._search.request import ARGUMENTS
from klodmem._search.snippets import Snippet
from klodmem._text.clean import one_line, visible
from klodmem._text.fences import fenced_lines
from klodmem._text.quoting import quote

DIFF_COLOURS = {"+": "green", "-": "red"}  # by a line's first character

_COLOUR_CODES = {
    "bold": "1",
    "dim": "2",
    "red": "31",
    "green": "32",
    "yellow": "33",
    "cyan": "36",
    "mark": "1;33",
}
# The escapes that `paint` writes. The group makes `re.split` keep them.
_OWN_ESCAPE = rf"(\x1b\[(?:0|{'|'.join(_COLOUR_CODES.values())})m)"
# For a terminal that has no Unicode.
_TO_ASCII = str.maketrans(
    {"·": "|", "…": "...", "→": "->", "←": "<-", "×": "x", "█": "#", "░": ".", "│": "|", "–": "-"}
)

_DEFAULT_SIZE = os.terminal_size((80, 24))
_MIN_WIDTH = 30
_MIN_COLUMN = 12  # cells, to which a table's widest column may be cut
_COLUMN_GAP = "  "
_LONGEST_NAME = 400  # characters, in a pipe
# A break in the middle of a sentence after a long line. Wrapping such text again leaves it ragged.
_HARD_WRAP = r"(?<=[^\n]{59}[^\n.:])\n *(?=[a-z`(])"
_HEREDOC_LINES = 5  # of a hit that holds a here-document
_HEREDOC = r"<<-?\s*['\"]?[A-Za-z_]\w*['\"]?.*\n"  # as in `cat <<'EOF' > file`


def _write(stream: TextIO, text: str) -> None:
    """Write text at once, in characters that the stream has."""
    if "utf" not in (stream.encoding or "").lower():
        text = text.translate(_TO_ASCII)
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        if error.errno == errno.EINVAL:  # This is how Windows tells of a closed pipe.
            raise BrokenPipeError from error
        raise


def _screen_size(stream: TextIO) -> os.terminal_size:
    """Return the size of a stream's terminal, or the usual one if that does not say."""
    try:
        size = os.get_terminal_size(stream.fileno())
    except (OSError, ValueError):
        return _DEFAULT_SIZE
    columns = max(size.columns or _DEFAULT_SIZE.columns, _MIN_WIDTH)
    return os.terminal_size((columns, size.lines or _DEFAULT_SIZE.lines))


def _takes_colour() -> bool:
    """Tell whether the terminal shows colour, and the user wants it."""
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    if sys.platform == "win32":  # The old console would print the escapes.
        return bool(os.environ.get("WT_SESSION") or os.environ.get("TERM_PROGRAM"))
    return True


def warn(text: str) -> None:
    """Print a remark on standard error, so that it stays out of a document or a command."""
    _write(sys.stderr, f"klodmem: {one_line(text, 1000)}\n")


class Terminal(Style):
    """Standard output. A pipe gets the lines that a model would, with commands for hints."""

    budget = listing_budget = 10**9

    def __init__(self) -> None:
        self._out: TextIO = sys.stdout
        self.for_person = sys.stdout.isatty()
        self.width = self.height = 0  # A pipe has no size, and nothing is wrapped.
        if self.for_person:
            self.width, self.height = _screen_size(sys.stdout)
        self._has_colour = self.for_person and _takes_colour()
        self.pager = os.environ.get("PAGER", "").strip() if self.for_person else ""
        # If this is set, a hit is squeezed into so many lines, and a heading or a detail into one.
        self.lines_per_hit = 0

    def keep_stdout_private(self) -> None:
        """Send whatever a stage prints, from Python or from C, to standard error."""
        self._out = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    # Printing

    def print(self, text: str = "") -> None:
        """Print text as it is, less any control characters but those of `paint`."""
        _write(self._out, self._harmless(text) + "\n")

    def _harmless(self, text: str) -> str:
        """Remove all control characters but the colours of `paint`. All output passes here."""
        if not self._has_colour:
            return visible(text)
        harmless = []
        for position, piece in enumerate(re.split(_OWN_ESCAPE, text)):
            is_own_escape = position % 2 == 1
            harmless.append(piece if is_own_escape else visible(piece))
        return "".join(harmless)

    def fits(self, text: str) -> bool:
        """Tell whether text fits on the screen, between the command and the next prompt."""
        return not self.for_person or self._rows(text) <= self.height - 2

    def _rows(self, text: str) -> int:
        """Count the rows of the screen that a text takes. The terminal breaks a long line."""
        lines = re.sub(_OWN_ESCAPE, "", text).expandtabs().split("\n")
        return sum(1 + max(cells(line) - 1, 0) // self.width for line in lines)

    def page(self, text: str) -> None:
        """Print text, through the user's `PAGER` if there is one and the text does not fit."""
        if self.pager and not self.fits(text):
            from klodmem._front.cli.foreground import run_pager

            if run_pager(self.pager, self._harmless(text) + "\n", self._out):
                return
        self.print(text)

    def say(self, text: str, indent: int = 0) -> None:
        """Print text, wrapped to the width."""
        self.print(self._flow([Span(" " * indent + text)], indent + 2))

    def labelled(self, label: str, colour: str, text: str) -> None:
        """Print text beside a coloured label of up to four letters."""
        self.print(self._flow([Span(f"{label:5}", colour), Span(text)], 5))

    def json(self, data: object) -> None:
        """Print data as JSON."""
        self.print(json.dumps(data, indent=2, default=str))

    def table(self, rows: Sequence[Sequence[object]], *, left: int = 1) -> None:
        """Print a heading and rows. The first `left` columns are text, and the others numbers."""
        texts = [[_cell_text(cell) for cell in row] for row in rows]
        widths = [max(map(cells, column)) for column in zip(*texts, strict=True)]
        excess = sum(widths) + len(_COLUMN_GAP) * (len(widths) - 1) - self.width
        if self.for_person and excess > 0:
            # The widest column is most often a path, whose end says the most.
            widest = widths.index(max(widths))
            widths[widest] = max(widths[widest] - excess, _MIN_COLUMN)
            for row in texts:
                if len(row[widest]) > widths[widest]:
                    row[widest] = "…" + row[widest][1 - widths[widest] :]

        for number, row in enumerate(texts):
            padded = []
            for column, text in enumerate(row):
                spaces = padding(text, widths[column])
                padded.append(text + spaces if column < left else spaces + text)
            line = _COLUMN_GAP.join(padded).rstrip()
            self.print(line if number else self.paint(line, "bold"))

    def columns(self, rows: Sequence[Sequence[Span]], limits: Sequence[int]) -> list[str]:
        """Return a line for each row, with the columns aligned.

        On a screen each column but the last is cut at its limit, and the last at the edge.
        """
        rows = [[Span(one_line(text, 2000), colour) for text, colour in row] for row in rows]
        widths = [max(cells(span.text) for span in column) for column in zip(*rows, strict=True)]
        if self.for_person:
            widths = list(map(min, widths, limits))
            used = sum(widths) + len(_COLUMN_GAP) * len(widths)
            widths.append(max(self.width - used, 1))

        lines = []
        for row in rows:
            padded = []
            for span, width in zip(row, widths, strict=True):
                text = clip(span.text, width)
                padded.append(self.paint(text, span.colour) + padding(text, width))
            lines.append(_COLUMN_GAP.join(padded).rstrip())
        return lines

    def paint(self, text: str, colour: str) -> str:
        """Return text in a colour, if the terminal takes it."""
        if not (self._has_colour and colour and text):
            return text
        return f"\x1b[{_COLOUR_CODES[colour]}m{text}\x1b[0m"

    def _flow(self, spans: Sequence[Span], indent: int, most_lines: int = 0) -> str:
        """Return spans as a paragraph whose later lines are indented, and perhaps cut off."""
        spans = [Span(visible(text), colour) for text, colour in spans]
        if not self.for_person:
            return "".join(span.text for span in spans)
        lines = wrap(spans, self.width, indent)
        if most_lines and len(lines) > most_lines:
            ellipsis = Span(" …", "dim")
            lines = wrap(spans, self.width - cells(ellipsis.text), indent)[:most_lines]
            lines[-1].append(ellipsis)
        return ("\n" + " " * indent).join(map(self._painted, lines))

    def _painted(self, spans: Sequence[Span]) -> str:
        """Return spans in their colours."""
        return "".join(self.paint(text, colour) for text, colour in spans)

    # Asking

    def ask(self, question: str) -> str:
        """Return the answer to a question, in lower case."""
        _write(sys.stderr, f"{visible(question)} ")
        answer = sys.stdin.readline() if sys.stdin else ""
        if not answer:
            _write(sys.stderr, "\n")
            raise UsageError(
                "Nothing was changed, since nobody answered. "
                "Pass --yes to go ahead without being asked."
            )
        return answer.strip().lower()

    def confirm(self, question: str) -> bool:
        """Ask a question whose answer is no unless the user says yes."""
        return self.ask(f"{question} [y/N]") in ("y", "yes")

    # The parts of a reply. `Style` says what each one is.

    def heading(self, text: str) -> str:
        """Return a heading, in bold for a person."""
        if not self.for_person:
            return super().heading(text)
        if self.lines_per_hit:
            text = _squeezed_heading(text, self.width)
        return self._flow([Span(text, "bold")], 2)

    def hit(self, ref: str, label: str, snippet: Snippet, remark: str = "") -> str:
        """Return a hit. For a person it is coloured, wrapped, and cut to the lines allowed."""
        if not self.for_person:
            return super().hit(ref, label, snippet, remark)
        needs_own_line = len(ref) > self.width // 2
        lead = [Span(visible(ref).replace("\n", " "), "cyan")]
        lead.append(Span("\n" if needs_own_line else " "))
        if label:
            lead.append(Span(f"{label} ", "red" if label.startswith("error") else "green"))
        if remark:
            lead.append(Span(f"{remark} ", "dim"))
        return self._excerpt(lead, snippet, 4, self.lines_per_hit)

    def related(self, relation: str, ref: str, snippet: Snippet) -> str:
        """Return a message that goes with a hit, indented under it."""
        if not self.for_person:
            return super().related(relation, ref, snippet)
        lead = [Span(f"    {relation} ", "dim"), Span(f"{ref} ", "cyan")]
        return self._excerpt(lead, snippet, 6, min(self.lines_per_hit, 2))

    def _excerpt(self, lead: list[Span], snippet: Snippet, indent: int, most_lines: int) -> str:
        """Return a snippet behind its ref, with its matches lit. If it is too tall, squeeze it."""
        in_full = self._full_excerpt(lead, snippet, indent)
        if not most_lines or self._rows(in_full) <= most_lines:
            return in_full
        if snippet.is_code:  # Joining its lines would make it another command.
            fewer_lines = _code_from_first_match(snippet, self.width, most_lines - 1)
            return self._full_excerpt(lead, fewer_lines, indent)
        room = (self.width - indent) * most_lines - sum(cells(span.text) for span in lead)
        return self._flow(lead + _lit(_from_first_match(snippet, room)), indent, most_lines)

    def _full_excerpt(self, lead: list[Span], snippet: Snippet, indent: int) -> str:
        """Return prose wrapped, and code unwrapped below its ref, so that it can be copied."""
        if not (snippet.is_code or fenced_lines(snippet.text)):
            prose = snippet._replace(text=re.sub(_HARD_WRAP, " ", snippet.text))
            return self._flow(lead + _lit(prose), indent)
        spans = _lit(_without_long_heredoc(snippet))
        code = [Span(visible(text), colour) for text, colour in spans]
        return f"{self._flow(lead, indent)}\n{self._painted(code)}"

    def cut(self, text: str, width: int) -> str:
        """Return at least a line of the screen, since what is longer is wrapped."""
        return one_line(text, max(width, self.width or _LONGEST_NAME))

    def paragraph(self, text: str) -> str:
        return "\n".join([*self.gap(), self.line(text)])

    def detail(self, text: str) -> str:
        """Return a remark that goes under a hit."""
        if not self.for_person:
            return super().detail(text)
        return self._flow([Span("    " + text, "dim")], 6, min(self.lines_per_hit, 1))

    def line(self, text: str) -> str:
        return self._flow([Span(text)], 2)

    def gap(self) -> list[str]:
        return [""] if self.for_person else []

    def body(self, text: str, form: Form) -> str:
        """Return prose wrapped. Code gets no margin and no breaks, so that it can be copied."""
        if not self.for_person:
            return super().body(text, form)
        text = visible(text)
        lines = text.split("\n")
        if form in COMMANDS:
            tool, _, command = text.partition(" ")
            return f"{self.paint(tool, 'dim')}\n{command}"
        if form is Form.EDIT:
            return "\n".join(self.paint(line, DIFF_COLOURS.get(line[:1], "")) for line in lines)
        if form in TOOL_TRAFFIC:
            return text
        fenced = fenced_lines(text)
        for number, line in enumerate(lines):
            is_code = number in fenced or line.startswith(("    ", "\t", "!", "$ "))
            if not is_code:
                lines[number] = self._flow([Span(line)], 0)
        return "\n".join(lines)

    def notice(self, text: str) -> str:
        """Return a notice in which the tools' arguments go by their flags."""
        for argument in ARGUMENTS:
            if argument.name != "query":
                text = text.replace(f"`{argument.name}`", f"--{argument.name}")
        return self._flow([Span(super().notice(text), "yellow")], 2)

    def day(self, milliseconds: int) -> str:
        return age(milliseconds) if self.for_person else super().day(milliseconds)

    def period(self, first: int, last: int) -> str:
        is_recent = age(last) != day(last)
        return age(last) if self.for_person and is_recent else super().period(first, last)

    def project(self, project: Project) -> str:
        return self.cut(project_name(project) if self.for_person else project.name, 40)

    def read(self, ref: str, offset: int = 0) -> str:
        command = f"klodmem show {quote(ref)}"
        return f"{command} --offset {offset}" if offset else command

    def argument(self, name: str, value: object) -> str:
        """Return the command that is being run, with this flag in place of any earlier one."""
        flag = f"--{name}"
        words = [word for word in sys.argv[1:] if not word.startswith(f"{flag}=")]
        if flag in words:
            position = words.index(flag)
            del words[position : position + 2]
        end = words.index("--") if "--" in words else len(words)
        words = [*words[:end], flag, str(value), *words[end:]]
        return " ".join(["klodmem", *map(quote, words)])

    def invitation(self) -> str:
        return ""


def project_name(project: Project) -> str:
    """Return a project's name for a person. If it has only a slug, that loses the home folder."""
    if project.path:
        return project.name
    home = slug_of(os.path.expanduser("~"))
    return project.name.removeprefix(home + "-").lstrip("-") or project.name


def _cell_text(cell: object) -> str:
    """Return a table's cell as one line."""
    return f"{cell:,}" if isinstance(cell, int) else one_line(str(cell), 2000)


def _squeezed_heading(heading: str, width: int) -> str:
    """Fit a heading on one line by cutting its longest parts, so that each is still there."""
    parts = heading.split(" · ")
    for limit in range(width, _MIN_COLUMN, -1):
        heading = " · ".join(clip(part, limit) for part in parts)
        if cells(heading) <= width:
            break
    return heading


def _lit(snippet: Snippet) -> list[Span]:
    """Return a snippet's text with its matches marked."""
    spans = []
    done = 0
    for start, end in snippet.marks:
        spans.append(Span(snippet.text[done:start]))
        spans.append(Span(snippet.text[start:end], "mark"))
        done = end
    spans.append(Span(snippet.text[done:]))
    return spans


def _without_long_heredoc(snippet: Snippet) -> Snippet:
    """Keep a command up to its here-document, and of that a few lines, the matching ones first."""
    opening = re.search(_HEREDOC, snippet.text)
    if opening is None:
        return snippet
    command = snippet.text[: opening.end()]
    lines = snippet.text[opening.end() :].split("\n")
    if len(lines) <= _HEREDOC_LINES + 1:
        return snippet
    matching = [line for line in lines if snippet._replace(text=line).marks]
    kept = (matching or lines)[:_HEREDOC_LINES]
    kept.append(f"… and {len(lines) - len(kept)} more lines")
    return snippet._replace(text=command + "\n".join(kept))


def _code_from_first_match(snippet: Snippet, width: int, rows: int) -> Snippet:
    """Return as much code as fits in so many rows, from the first line that has a match."""
    first_match = snippet.marks[0][0] if snippet.marks else 0
    start = snippet.text.rfind("\n", 0, first_match) + 1
    lines = snippet.text[start:].expandtabs().split("\n")
    kept: list[str] = []
    for line in lines:
        needed = 1 + cells(line) // width
        if needed >= rows:
            is_last = len(kept) + 1 == len(lines)
            kept.append(clip(line if is_last else f"{line} …", rows * width))
            break
        kept.append(line)
        rows -= needed
    return snippet._replace(text="\n".join(kept))


def _from_first_match(snippet: Snippet, room: int) -> Snippet:
    """Return a snippet as one line, starting later if its first match would else be cut off."""
    snippet = snippet._replace(text=" ".join(snippet.text.split()))
    marks = snippet.marks
    if not marks or marks[0][1] < room * 2 // 3:
        return snippet
    first_match = marks[0][0]
    earliest = max(first_match - room // 4, 0)
    start = snippet.text.find(" ", earliest, first_match) + 1 or earliest
    return snippet._replace(text="…" + snippet.text[start:])


class Progress:
    """A bar with the time left, on a terminal's standard error, once the work has taken a while."""

    _REDRAW_SECONDS = 0.2
    _FIGURES_WIDTH = 22  # cells for the share and the time beside the bar

    def __init__(self, label: str) -> None:
        self._label = label
        self._started = 0.0
        self._drawn = 0.0
        self._is_shown = False

    def __call__(self, done: int, total: int) -> None:
        """Take note of how far the work has come."""
        now = time.monotonic()
        if not self._started:
            self._started = self._drawn = now
        if done >= total:
            self.clear()
        elif done and now - self._drawn > self._REDRAW_SECONDS and sys.stderr.isatty():
            self._drawn = now
            self._draw(done / total, now - self._started)

    def _draw(self, share: float, elapsed: float) -> None:
        """Draw the bar over the last one."""
        minutes, seconds = divmod(round(elapsed / share - elapsed), 60)
        room = _screen_size(sys.stderr).columns - len(self._label) - self._FIGURES_WIDTH
        size = max(min(room, 40), 5)
        bar = ("█" * int(size * share)).ljust(size, "░")
        figures = f"{int(100 * share):3}% {minutes}:{seconds:02} left"
        _write(sys.stderr, f"\r{self._label} {bar} {figures} ")
        self._is_shown = True

    def clear(self) -> None:
        """Wipe the bar off the screen, and start the clock again for any further work."""
        if self._is_shown:
            blank = " " * (_screen_size(sys.stderr).columns - 1)
            _write(sys.stderr, f"\r{blank}\r")
        self._started = 0.0
        self._is_shown = False
