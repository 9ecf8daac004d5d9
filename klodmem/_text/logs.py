"""Pick the lines that name an error out of a log of any size, in bounded memory."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from klodmem._text import causes
from klodmem._text.failures import (
    LAST_LINES,
    may_show_failure,
    shows_failure,
    without_decoration,
)

BLOCK_SIZE = 8 * 1024  # characters that are judged together
_OVERLAP = 4  # lines that the next block sees again, since a message may take several
_MOST_KEPT = 100  # lines of each kind from the start of a log, and as many from its end
_MOST_WORDINGS = 9  # a query and its rewordings
_SHORT_QUERY_LINES = 2
_SHORT_QUERY_SIZE = 1000  # characters

# What a CI service or Docker Compose puts before each line of a program's output.
_LOG_PREFIX = r"""(?mx) ^
    (?: [\w.-]{1,60}[-_]\d+[ ]+\|[ ] )?                                   # web-1  |
    (?: (?:[^\t\n]{1,100}\t){0,2}                                         # a job and its step
        \[? \d{4}[-/]\d\d[-/]\d\d [T ] \d\d:\d\d:\d\d [\d.,:+Z-]* \]? [ ] # a time
    )?
    (?: \#\#\[error\] )?
"""
# A line with no other words than these only counts tests or errors.
_TALLY_WORDS = frozenset(
    """assertions completed deselected elapsed errors examples failing failures files filtered
    finished ignored issues measured out passed passing problems result run skipped suites test
    tests time total warning warnings xfailed""".split()
)
_FAILED_PACKAGE = r"FAIL\s+\S+(?:\s+(?:[\d.]+s|\[.*\]))?"  # as Go prints it
# The heading of a failed test, or a conflict. These say what failed, but not why.
_VERDICT = r"(?:--- )?FAIL|not ok \d|CONFLICT|.* FAILED\b"


def error_wordings(text: str) -> list[str]:
    """Return what to search for, given an error that was typed or a log that was pasted."""
    text = text.strip()
    if is_short(text):
        return [text]
    blocks = (text[start : start + BLOCK_SIZE] for start in range(0, len(text), BLOCK_SIZE))
    found = error_lines(blocks)
    if found:
        return found[:_MOST_WORDINGS]
    if len(text) <= BLOCK_SIZE:
        return [text]
    last_lines = text[-_SHORT_QUERY_SIZE:].splitlines()[-LAST_LINES:]
    return ["\n".join(last_lines)]


def is_short(text: str) -> bool:
    """Return whether a text is one error message, as against a log in which to look for one."""
    return len(text) <= _SHORT_QUERY_SIZE and text.count("\n") < _SHORT_QUERY_LINES


def error_lines(pieces: Iterable[str]) -> list[str]:
    """Return the lines of a log that name an error, the likeliest cause first.

    The log comes in pieces, which may end anywhere. Lines that differ only in their numbers and
    folders count as one. The names of failed tests and the like are returned only if no line
    names a cause.
    """
    positioned = _DistinctLines()
    thrown = _DistinctLines()
    complaints = _DistinctLines()
    unexplained = _DistinctLines()
    last_blocks: deque[str] = deque(maxlen=2)
    for block in _blocks(pieces):
        last_blocks.append(block)
        if not may_show_failure(block):
            continue
        lines = _message_lines(block)
        lines = [line for line in lines if not causes.is_passing_test(line)]
        thrown.add(filter(_names_a_cause, causes.troubles_of_tests(lines)))
        for line in filter(_names_an_error, lines):
            if causes.has_position(line):
                positioned.add([line])
            elif _names_a_cause(line):
                complaints.add([line])
            else:
                unexplained.add([line])
    found = _DistinctLines(most=6 * _MOST_KEPT)
    found.add(positioned.all())
    found.add(_final_causes(last_blocks))
    found.add(thrown.all())
    found.add(complaints.all())
    return found.all() or unexplained.all()


def _blocks(pieces: Iterable[str]) -> Iterator[str]:
    """Regroup a log into blocks of whole lines. Each repeats the end of the one before."""
    repeated = ""
    unfinished_line = ""
    for piece in pieces:
        # A progress bar ends its lines with \r. A NUL is no text, and UTF-16 is full of them.
        text = unfinished_line + piece.replace("\r", "\n").replace("\0", "")
        whole_lines, _, unfinished_line = text.rpartition("\n")
        unfinished_line = unfinished_line[: causes.LONGEST_LINE]
        if whole_lines:
            block = repeated + whole_lines
            yield block
            last_lines = block.rsplit("\n", _OVERLAP)[-_OVERLAP:]
            repeated = "\n".join(last_lines) + "\n"
    if unfinished_line:
        yield repeated + unfinished_line


def _message_lines(block: str) -> list[str]:
    """Return the lines of a block as the programs printed them."""
    text = re.sub(_LOG_PREFIX, "", without_decoration(block))
    return causes.message_lines(re.sub(r"\n{2,}", "\n", text))


def _final_causes(last_blocks: Iterable[str]) -> list[str]:
    """Return the causes at the end of a log, where a mild word such as "unknown" is enough."""
    ending = "\n".join(last_blocks)
    lines = causes.cause_lines(_message_lines(ending), is_test_run=causes.is_test_run(ending))
    return list(filter(_names_a_cause, lines))


def _names_an_error(line: str) -> bool:
    """Return whether a line, taken alone, tells of one particular failure."""
    if not may_show_failure(line) or not shows_failure(line):
        return False
    return not causes.is_wrapper(line) and not _is_summary(line)


def _is_summary(line: str) -> bool:
    """Return whether a line sums up a run, and so reads the same whatever failed."""
    if re.fullmatch(_FAILED_PACKAGE, line):
        return True
    return causes.specific_words(causes.signature(line)) <= _TALLY_WORDS


def _names_a_cause(line: str) -> bool:
    """Return whether a line that tells of trouble also says what the trouble is."""
    if causes.has_position(line):
        return True
    is_verdict = re.match(_VERDICT, line) or _is_summary(line)
    return not is_verdict and causes.is_specific(line)


class _DistinctLines:
    """Collects lines with different signatures. Of too many, it keeps the first and the last."""

    def __init__(self, most: int = _MOST_KEPT) -> None:
        self._most = most
        self._first: dict[str, str] = {}
        self._last: dict[str, str] = {}

    def add(self, lines: Iterable[str]) -> None:
        """Keep those of some lines that are new."""
        for line in lines:
            signature = causes.signature(line)
            if len(self._first) < self._most:
                self._first.setdefault(signature, line)
            elif signature not in self._first:
                self._last.setdefault(signature, line)
            if len(self._last) > self._most:
                del self._last[next(iter(self._last))]

    def all(self) -> list[str]:
        """Return the kept lines, in the order in which they came."""
        return [*self._first.values(), *self._last.values()]
