"""`klodmem fix`: what fixed an error before, given the error or a whole log."""

import io
import sys
from collections.abc import Iterator
from typing import NamedTuple

from klodmem._answers.recall import look_up
from klodmem._answers.view import View
from klodmem._errors import UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine
from klodmem._front.cli.terminal import Terminal, warn
from klodmem._front.render.data import Json
from klodmem._front.render.fixes import known_error_data, known_error_lines
from klodmem._model import texts
from klodmem._text import logs
from klodmem._text.clean import clean, normalize, one_line

_USAGE = 'Give the error, as in `klodmem fix "ERROR"`, or a log: `make test 2>&1 | klodmem fix`.'
_MOST_NAMED = 3  # errors of which nothing is known
_WIDTH = 200  # characters of each


class _Answer(NamedTuple):
    """What is known of a log's errors, ready to be printed either way."""

    blocks: list[list[str]]  # the lines for each known error
    data: list[Json]
    known_lines: list[str]
    has_fix: bool


def fix(options: Options) -> int:
    """Print what fixed an error before. Return 1 if neither a fix nor a note is known."""
    typed = normalize(" ".join(options.error)).strip()
    is_fragment = typed not in ("", "-") and logs.is_short(typed) and "\n" not in typed
    log = logs.LogLines([typed], []) if is_fragment else logs.read_log(_pieces_of_log(typed))
    lines = [clean(line, by_person=False) for line in log.errors]
    others = [clean(line, by_person=False) for line in log.others]
    terminal = Terminal()

    def answer_from(view: View) -> _Answer:
        """Look the lines up, and write the answer while the snapshot is open."""
        known = look_up(view, lines, others, is_fragment=is_fragment)
        return _Answer(
            blocks=[known_error_lines(view, error, terminal) for error in known],
            data=[known_error_data(view, error) for error in known],
            known_lines=[error.line for error in known],
            has_fix=any(error.has_answer for error in known),
        )

    answer, notices = open_engine().view(answer_from, caller(), lambda found: not found.has_fix)
    if options.json:
        terminal.json({"hits": answer.data, "errors": lines, "notices": texts(notices)})
    else:
        terminal.print(_as_text(answer, lines))
        for notice in texts(notices):
            warn(notice)
    return 0 if answer.has_fix else 1


def _pieces_of_log(typed: str) -> Iterator[str]:
    """Yield a log in pieces: the text that was typed, or else all of standard input."""
    log: io.TextIOBase
    if typed not in ("", "-"):
        log = io.StringIO(typed)
    elif sys.stdin is None or (sys.stdin.isatty() and not typed):
        raise UsageError(_USAGE)
    else:
        log = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="replace")
    piece = log.read(logs.BLOCK_SIZE)
    if not piece:
        raise UsageError(f"Standard input is empty. {_USAGE}")
    while piece:
        yield piece
        piece = log.read(logs.BLOCK_SIZE)


def _as_text(answer: _Answer, lines: list[str]) -> str:
    """Return the known errors, and name those of which nothing is known."""
    if not lines and not answer.blocks:
        return 'No line of the log names an error. To look one up, run: klodmem fix "ERROR"'
    if not answer.blocks:
        named = [f"  {one_line(line, _WIDTH)}" for line in lines[:_MOST_NAMED]]
        if len(lines) > _MOST_NAMED:
            named.append(f"  and {len(lines) - _MOST_NAMED} more")
        advice = 'For errors that are only like it, run: klodmem search --kind error "ERROR"'
        return "\n".join(["No earlier failure has this error:", *named, advice])
    blocks = ["\n".join(block) for block in answer.blocks]
    if lines and lines[0] not in answer.known_lines:
        blocks.append(f"No fix is known for the log's first error: {one_line(lines[0], _WIDTH)}")
    return "\n\n".join(blocks)
