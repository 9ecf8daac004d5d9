"""Output for a person: colour and wrapping on a terminal, plain lines in a pipe."""

import json
import os
import re
import sys
import time
import unicodedata
from collections.abc import Sequence
from typing import TextIO

from klodmem._errors import UsageError
from klodmem._render.style import Style, quote
from klodmem._search.read.snippets import Snippet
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
    stream.write(text)
    stream.flush()


def _width(stream: TextIO) -> int:
    try:
        return max(os.get_terminal_size(stream.fileno()).columns or 80, 30)
    except (OSError, ValueError):
        return 80


class Terminal(Style):
    budget = 10**9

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

    def confirm(self, question: str) -> bool:
        _write(sys.stderr, f"{question} [y/N] ")
        answer = sys.stdin.readline() if sys.stdin else ""
        if not answer:
            _write(sys.stderr, "\n")
            raise UsageError("Nothing was changed, since nobody answered. Pass --yes to go ahead without being asked.")
        return answer.strip().lower() in ("y", "yes")

    def paint(self, text: str, colour: str) -> str:
        return f"\x1b[{_CODES[colour]}m{text}\x1b[0m" if self._colour and colour and text else text

    def _flow(self, pieces: Sequence[tuple[str, str]], indent: str) -> str:
        """Coloured pieces as one paragraph."""
        if not self.width:
            return "".join(text for text, _ in pieces)
        out, column = [], 0
        for text, colour in pieces:
            for word in re.findall(r"\s+|[^\s\u2e80-\ud7af]+|.", text):
                size = _cells(word)
                if column + size > self.width and column > len(indent):
                    out.append("\n" + indent)
                    column = len(indent)
                    if word.isspace():
                        continue
                out.append(self.paint(word, colour))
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
            [*pieces, (snippet.text[done:], ""), (" " * bool(remark and snippet.text) + remark, "dim")], "    "
        )

    def paragraph(self, text: str) -> str:
        return "\n" * bool(self.width) + self._flow([(text, "")], "  ")

    def detail(self, text: str) -> str:
        return self._flow([("    " + text, "dim")], "      ") if self.width else super().detail(text)

    def body(self, text: str) -> str:
        if not self.width:
            return super().body(text)
        return "\n".join(self._flow([("  │ ", "dim"), (line, "")], "  │ ") for line in text.expandtabs(4).split("\n"))

    def notice(self, text: str) -> str:
        return self._flow([(super().notice(text), "yellow")], "  ")

    def read(self, ref: str) -> str:
        ref, _, offset = ref.partition(" offset=")
        return f"klodmem show {quote(ref)}" + f" --offset {offset}" * bool(offset)

    def offset(self, offset: int) -> str:
        return f"add --offset {offset}"

    def invitation(self, ref: str) -> str:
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
