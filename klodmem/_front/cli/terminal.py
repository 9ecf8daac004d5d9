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
from klodmem._front.render.style import Style, quote, short_path
from klodmem._search.snippets import Snippet
from klodmem._text.clean import visible

_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36", "mark": "1;33"}
_ASCII = str.maketrans({"·": "|", "…": "...", "→": "->", "←": "<-", "×": "x", "█": "#", "░": ".", "│": "|", "–": "-"})


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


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


class Terminal(Style):
    budget = listing_budget = medium_budget = 10**9
    brief_budget = 4_000  # colours count too

    def __init__(self) -> None:
        self._out: TextIO = sys.stdout
        self.width = _width(sys.stdout) if sys.stdout.isatty() else 0  # 0: do not wrap
        self._colour = bool(self.width) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        if sys.platform == "win32" and not (os.environ.get("WT_SESSION") or os.environ.get("TERM_PROGRAM")):
            self._colour = False  # the old console would print the escapes

    def keep_stdout_private(self) -> None:
        """Send whatever a stage prints, from Python or from C, to standard error."""
        self._out = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def print(self, text: str = "") -> None:
        _write(self._out, text + "\n")

    def say(self, text: str, indent: int = 0) -> None:
        """Print text that may come from a file, made harmless and fitted to the width."""
        self.print(self._flow([(" " * indent + visible(text), "")], " " * (indent + 2)))

    def labelled(self, label: str, colour: str, text: str) -> None:
        self.print(self._flow([(f"{label:5}", colour), (visible(text), "")], " " * 5))

    def json(self, data: object) -> None:
        self.print(json.dumps(data, indent=2, default=str))

    def table(self, rows: Sequence[Sequence[object]], *, left: int = 1) -> None:
        """The first row is the heading. The first `left` columns are text, and the others numbers."""
        texts = [[" ".join(visible(f"{c:,}" if isinstance(c, int) else str(c)).split()) for c in row] for row in rows]
        widths = [max(_cells(row[column]) for row in texts) for column in range(len(texts[0]))]
        if self.width and (excess := sum(widths) + 2 * (len(widths) - 1) - self.width) > 0:
            widest = widths.index(max(widths))
            widths[widest] = size = max(widths[widest] - excess, 12)
            for row in texts:
                row[widest] = row[widest] if len(row[widest]) <= size else "…" + row[widest][1 - size :]
        for number, row in enumerate(texts):
            pads = [" " * (width - _cells(text)) for text, width in zip(row, widths, strict=True)]
            line = "  ".join(t + pads[n] if n < left else pads[n] + t for n, t in enumerate(row)).rstrip()
            self.print(line if number else self.paint(line, "bold"))

    def ask(self, question: str) -> str:
        _write(sys.stderr, f"{question} ")
        answer = sys.stdin.readline() if sys.stdin else ""
        if not answer:
            _write(sys.stderr, "\n")
            raise UsageError("Nothing was changed, since nobody answered. Pass --yes to go ahead without being asked.")
        return answer.strip().lower()

    def confirm(self, question: str) -> bool:
        return self.ask(f"{question} [y/N]") in ("y", "yes")

    def paint(self, text: str, colour: str) -> str:
        return f"\x1b[{_CODES[colour]}m{text}\x1b[0m" if self._colour and colour and text else text

    def _flow(self, pieces: Sequence[tuple[str, str]], indent: str) -> str:
        """Coloured pieces as one paragraph. A line breaks between words, however many colours a word has."""
        text = "".join(piece for piece, _ in pieces)
        if not self.width:
            return text
        colours = [colour for piece, colour in pieces for _ in piece]
        out, column = [], 0
        for word in re.finditer(r"\s+|[^\s\u2e80-\ud7af]+|.", text):
            size = _cells(word[0])
            if column + size > self.width and column > len(indent):
                margin = indent if len(indent) + size <= self.width else ""
                out.append("\n" + margin)
                column = len(margin)
                if word[0].isspace():
                    continue
            for colour, places in groupby(range(*word.span()), key=colours.__getitem__):
                out.append(self.paint("".join(text[at] for at in places), colour))
            column += size
        return "".join(out)

    def heading(self, text: str) -> str:
        return "\n" + self._flow([(text, "bold")], "  ") if self.width else super().heading(text)

    def hit(self, ref: str, label: str, snippet: Snippet, remark: str = "") -> str:
        if not self.width:
            return super().hit(ref, label, snippet, remark)
        pieces = [
            (visible(ref), "cyan"),
            (f" {label} " if label else " ", "red" if label.startswith("error") else "green"),
        ]
        done = 0
        for start, end in snippet.marks:
            match = snippet.text[start:end]
            pieces += [(snippet.text[done:start], ""), (match if self._colour else f"**{match}**", "mark")]
            done = end
        return self._flow(
            [*pieces, (snippet.text[done:], ""), (f" {remark}" if remark and snippet.text else remark, "dim")], "    "
        )

    def paragraph(self, text: str) -> str:
        return "\n".join([*self.gap(), self.line(text)])

    def detail(self, text: str) -> str:
        return self._flow([("    " + text, "dim")], "      ") if self.width else super().detail(text)

    def line(self, text: str) -> str:
        return self._flow([(text, "")], "  ")

    def gap(self) -> list[str]:
        return [""] if self.width else []

    def note_ref(self, ref: str) -> str:
        """A path wider than the screen would be broken in the middle. A note is also known by its file's name."""
        if not self.width or _cells(ref) <= self.width:
            return ref
        return short if _cells(short := short_path(ref, 2000)) <= self.width else base_name(ref)

    def body(self, text: str, *, is_prose: bool) -> str:
        """Commands and code stand as they are, with no margin and no added breaks, so that they can be copied."""
        if not self.width:
            return super().body(text, is_prose=is_prose)
        if not is_prose:
            return text
        lines, is_fenced = [], False
        for line in text.split("\n"):
            is_fenced ^= line.lstrip().startswith(("```", "~~~"))
            is_code = is_fenced or line.startswith(("    ", "\t", "!", "$ "))
            lines.append(line if is_code else self._flow([(line, "")], ""))
        return "\n".join(lines)

    def notice(self, text: str) -> str:
        return self._flow([(super().notice(text), "yellow")], "  ")

    def read(self, ref: str) -> str:
        ref, _, offset = ref.partition(" offset=")
        return f"klodmem show {quote(ref)}" + (f" --offset {offset}" if offset else "")

    def argument(self, name: str, value: object) -> str:
        return f"add --{name} {value}"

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
            _write(sys.stderr, f"\r{self._label} {bar} {100 * done // total:3}% {minutes}:{seconds:02} left ")

    def clear(self) -> None:
        if self._shown:
            _write(sys.stderr, "\r" + " " * (_width(sys.stderr) - 1) + "\r")
        self._started, self._shown = 0.0, False
