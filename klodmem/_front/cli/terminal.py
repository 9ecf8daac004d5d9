"""Output for a person: colour and wrapping on a terminal, plain lines in a pipe."""

import errno
import json
import os
import re
import sys
import time
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import TextIO

from klodmem._disk.projects import base_name
from klodmem._errors import UsageError
from klodmem._front.render.quoting import quote
from klodmem._front.render.style import Style, short_path
from klodmem._model import COMMANDS, TOOL_TRAFFIC, Form
from klodmem._search.request import ARGUMENTS
from klodmem._search.snippets import Snippet
from klodmem._text.clean import one_line, visible
from klodmem._text.fences import fenced_lines

DIFF_COLOURS = {"+": "green", "-": "red"}  # by a line's first character

_CODES = {
    "bold": "1",
    "dim": "2",
    "red": "31",
    "green": "32",
    "yellow": "33",
    "cyan": "36",
    "mark": "1;33",
}
_OWN_ESCAPE = re.compile(rf"(\x1b\[(?:0|{'|'.join(_CODES.values())})m)")
_ASCII = str.maketrans(
    {"·": "|", "…": "...", "→": "->", "←": "<-", "×": "x", "█": "#", "░": ".", "│": "|", "–": "-"}
)
_WORD = re.compile(
    r"\n|[^\S\n]+|[^\s\u2e80-\ud7af]+|."
)  # Chinese, Japanese and Korean break anywhere
_LONGEST_NAME = 400
_ARGUMENT = re.compile(
    f"`({'|'.join(argument.name for argument in ARGUMENTS if argument.name != 'query')})`"
)


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    combining = sum(bool(unicodedata.combining(character)) for character in text)
    return len(text) + wide - combining


def _write(stream: TextIO, text: str) -> None:
    if "utf" not in (stream.encoding or "").lower():
        text = text.translate(_ASCII)
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        if error.errno == errno.EINVAL:  # how Windows tells of a closed pipe
            raise BrokenPipeError from error
        raise


def _width(stream: TextIO) -> int:
    try:
        return max(os.get_terminal_size(stream.fileno()).columns or 80, 30)
    except (OSError, ValueError):
        return 80


def warn(text: str) -> None:
    """For what must stay out of a document or command on standard output."""
    _write(sys.stderr, f"klodmem: {one_line(text, 1000)}\n")


class Terminal(Style):
    budget = listing_budget = 10**9

    def __init__(self) -> None:
        self._out: TextIO = sys.stdout
        self.width = _width(sys.stdout) if sys.stdout.isatty() else 0  # 0: do not wrap
        self.for_person = bool(self.width)
        self._colour = (
            bool(self.width) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        )
        if sys.platform == "win32" and not (
            os.environ.get("WT_SESSION") or os.environ.get("TERM_PROGRAM")
        ):
            self._colour = False  # the old console would print the escapes

    def keep_stdout_private(self) -> None:
        """Send whatever a stage prints, from Python or from C, to standard error."""
        self._out = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def print(self, text: str = "") -> None:
        """All output passes here, so no control character gets out but those of `paint`."""
        pieces = _OWN_ESCAPE.split(text) if self._colour else [text]
        pieces[::2] = map(visible, pieces[::2])
        _write(self._out, "".join(pieces) + "\n")

    def say(self, text: str, indent: int = 0) -> None:
        """Print text, fitted to the width."""
        self.print(self._flow([(" " * indent + text, "")], " " * (indent + 2)))

    def labelled(self, label: str, colour: str, text: str) -> None:
        self.print(self._flow([(f"{label:5}", colour), (text, "")], " " * 5))

    def json(self, data: object) -> None:
        self.print(json.dumps(data, indent=2, default=str))

    def table(self, rows: Sequence[Sequence[object]], *, left: int = 1) -> None:
        """The first row is the heading. The first `left` columns are text, and the others numbers."""
        texts = [
            [f"{cell:,}" if isinstance(cell, int) else one_line(str(cell), 2000) for cell in row]
            for row in rows
        ]
        widths = [max(map(_cells, column)) for column in zip(*texts, strict=True)]
        excess = sum(widths) + 2 * (len(widths) - 1) - self.width
        if self.width and excess > 0:
            widest = widths.index(max(widths))
            widths[widest] = size = max(widths[widest] - excess, 12)
            for row in texts:
                if len(row[widest]) > size:
                    row[widest] = "…" + row[widest][1 - size :]
        for number, row in enumerate(texts):
            cells = []
            for column, text in enumerate(row):
                padding = " " * (widths[column] - _cells(text))
                cells.append(text + padding if column < left else padding + text)
            self.print(self.paint("  ".join(cells).rstrip(), "" if number else "bold"))

    def ask(self, question: str) -> str:
        _write(sys.stderr, f"{visible(question)} ")
        answer = sys.stdin.readline() if sys.stdin else ""
        if not answer:
            _write(sys.stderr, "\n")
            raise UsageError(
                "Nothing was changed, since nobody answered. Pass --yes to go ahead without being asked."
            )
        return answer.strip().lower()

    def confirm(self, question: str) -> bool:
        return self.ask(f"{question} [y/N]") in ("y", "yes")

    def paint(self, text: str, colour: str) -> str:
        return f"\x1b[{_CODES[colour]}m{text}\x1b[0m" if self._colour and colour and text else text

    def _flow(self, pieces: Sequence[tuple[str, str]], indent: str) -> str:
        """Coloured pieces as one paragraph. A line breaks between words, however many colours a word has."""
        pieces = [(visible(piece), colour) for piece, colour in pieces]
        text = "".join(piece for piece, _ in pieces)
        if not self.width:
            return text
        colours = [colour for piece, colour in pieces for _ in piece]
        lines: list[list[int]] = [[]]  # the places in the text that each line shows
        column = 0
        for word in _WORD.finditer(text):
            size = _cells(word[0])
            if word[0] == "\n" or (column + size > self.width and column > len(indent)):
                lines.append([])
                column = len(indent)
                if word[0].isspace():
                    continue
            lines[-1] += range(*word.span())
            column += size

        def painted(line: list[int]) -> str:
            while line and text[line[-1]].isspace():
                line.pop()
            runs = groupby(line, key=colours.__getitem__)
            return "".join(
                self.paint("".join(text[at] for at in run), colour) for colour, run in runs
            )

        return f"\n{indent}".join(map(painted, lines))

    # How replies are dressed. A pipe gets the lines that a model would, with commands for hints.

    def heading(self, text: str) -> str:
        return self._flow([(text, "bold")], "  ") if self.width else super().heading(text)

    def hit(self, ref: str, label: str, snippet: Snippet, remark: str = "") -> str:
        if not self.width:
            return super().hit(ref, label, snippet, remark)
        is_path = len(ref) > self.width // 3  # which gets a line to itself
        lead = [(visible(ref).replace("\n", " ") + ("\n" if is_path else " "), "cyan")]
        if label:
            lead.append((f"{label} ", "red" if label.startswith("error") else "green"))
        if remark:
            lead.append((f"{remark} ", "dim"))
        return self._quoted(lead, snippet, "    ")

    def related(self, relation: str, ref: str, snippet: Snippet) -> str:
        if not self.width:
            return super().related(relation, ref, snippet)
        return self._quoted([(f"    {relation} ", "dim"), (f"{ref} ", "cyan")], snippet, "      ")

    def _quoted(self, lead: list[tuple[str, str]], snippet: Snippet, indent: str) -> str:
        """With its matches lit. Code stands on lines of its own, unwrapped, so that it can be copied."""
        pieces, done = [], 0
        for start, end in snippet.marks:
            pieces += [(snippet.text[done:start], ""), (snippet.text[start:end], "mark")]
            done = end
        pieces.append((snippet.text[done:], ""))
        if not (snippet.is_code or fenced_lines(snippet.text)):
            return self._flow(lead + pieces, indent)
        return (
            self._flow(lead, indent).rstrip()
            + "\n"
            + "".join(self.paint(visible(text), colour) for text, colour in pieces)
        )

    def cut(self, text: str, width: int) -> str:
        """At least a line of the screen, since what is longer is wrapped."""
        return one_line(text, max(width, self.width or _LONGEST_NAME))

    def paragraph(self, text: str) -> str:
        return "\n".join([*self.gap(), self.line(text)])

    def detail(self, text: str) -> str:
        return (
            self._flow([("    " + text, "dim")], "      ") if self.width else super().detail(text)
        )

    def line(self, text: str) -> str:
        return self._flow([(text, "")], "  ")

    def gap(self) -> list[str]:
        return [""] if self.width else []

    def note_ref(self, ref: str) -> str:
        """A path wider than the screen would be broken in the middle. A note is also known by its file's name."""
        if not self.width:
            return ref
        return short if _cells(short := short_path(ref, 2000)) <= self.width else base_name(ref)

    def body(self, text: str, form: Form) -> str:
        """Commands and code stand as they are, with no margin and no added breaks, so that they can be copied."""
        if not self.width:
            return super().body(text, form)
        text = visible(text)
        if form in COMMANDS:
            tool, _, command = text.partition(" ")
            return f"{self.paint(tool, 'dim')}\n{command}"
        lines = text.split("\n")
        if form is Form.EDIT:
            return "\n".join(self.paint(line, DIFF_COLOURS.get(line[:1], "")) for line in lines)
        if form in TOOL_TRAFFIC:
            return text
        code = fenced_lines(text)
        for number, line in enumerate(lines):
            if number not in code and not line.startswith(("    ", "\t", "!", "$ ")):
                lines[number] = self._flow([(line, "")], "")
        return "\n".join(lines)

    def notice(self, text: str) -> str:
        """What the tools call an argument is a flag here."""
        return self._flow([(super().notice(_ARGUMENT.sub(r"--\1", text)), "yellow")], "  ")

    def read(self, ref: str, offset: int = 0) -> str:
        return f"klodmem show {quote(ref)}" + (f" --offset {offset}" if offset else "")

    def argument(self, name: str, value: object) -> str:
        """The command that is being run, with this flag in place of any earlier one."""
        command, *arguments = sys.argv[1:]
        flag = f"--{name}"
        if flag in arguments:
            del arguments[arguments.index(flag) : arguments.index(flag) + 2]
        arguments = [argument for argument in arguments if not argument.startswith(f"{flag}=")]
        end = arguments.index("--") if "--" in arguments else len(arguments)
        arguments[end:end] = flag, str(value)
        return " ".join(["klodmem", *map(quote, [command, *arguments])])

    def invitation(self) -> str:
        return ""


class Progress:
    """A bar with the time left, on a terminal's standard error, once the work has lasted a moment."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._started = self._drawn = 0.0
        self._shown = False

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if not self._started:
            self._started = self._drawn = now
        if done >= total:
            self.clear()
        elif done and now - self._drawn > 0.2 and sys.stderr.isatty():
            self._drawn, self._shown = now, True
            minutes, seconds = divmod(round((now - self._started) * (total - done) / done), 60)
            size = max(min(_width(sys.stderr) - len(self._label) - 22, 40), 5)
            bar = ("█" * (size * done // total)).ljust(size, "░")
            _write(
                sys.stderr,
                f"\r{self._label} {bar} {100 * done // total:3}% {minutes}:{seconds:02} left ",
            )

    def clear(self) -> None:
        if self._shown:
            _write(sys.stderr, "\r" + " " * (_width(sys.stderr) - 1) + "\r")
        self._started, self._shown = 0.0, False
