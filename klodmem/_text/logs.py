"""Pick the lines that name an error out of a log of any size, in bounded memory."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from klodmem._text import causes
from klodmem._text.failures import (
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
_PASSED = " PASSED"  # pytest puts a verdict after the name


class LogLines(NamedTuple):
    """The lines of a log that are worth looking up. Lines that differ only in numbers are one."""

    errors: list[str]  # those that name an error, the likeliest cause first
    # Some others, the last first. A program may give up in any words, such as "updates to go.mod
    # needed", and only an earlier failure can show that one of these is an error.
    others: list[str]


def error_wordings(text: str) -> list[str]:
    """Return what to search for, given an error that was typed or a log that was pasted."""
    text = text.strip()
    if is_short(text):
        return [text]
    pieces = (text[start : start + BLOCK_SIZE] for start in range(0, len(text), BLOCK_SIZE))
    lines = read_log(pieces)
    if lines.errors:
        return lines.errors[:_MOST_WORDINGS]
    if len(text) <= _SHORT_QUERY_SIZE:
        return [text]
    return lines.others[:_MOST_WORDINGS] or [text[-_SHORT_QUERY_SIZE:]]


def is_short(text: str) -> bool:
    """Return whether a text is one error message, as against a log in which to look for one."""
    return len(text) <= _SHORT_QUERY_SIZE and text.count("\n") < _SHORT_QUERY_LINES


def read_log(pieces: Iterable[str]) -> LogLines:
    """Pick the lines to look up from a log, which comes in pieces that may end anywhere.

    The names of failed tests and the like count as errors only if no line names a cause.
    """
    positioned = _DistinctLines()
    thrown = _DistinctLines()
    complaints = _DistinctLines()
    unexplained = _DistinctLines()
    mild = _DistinctLines()
    last_blocks: deque[str] = deque(maxlen=2)
    for block in _blocks(pieces):
        last_blocks.append(block)
        if not may_show_failure(block):
            continue
        lines = _message_lines(block)
        thrown.add(filter(_names_a_cause, causes.troubles_of_tests(lines)))
        for line in filter(may_show_failure, lines):
            if not _names_an_error(line):
                mild.add([line])
            elif causes.has_position(line):
                positioned.add([line])
            elif _names_a_cause(line):
                complaints.add([line])
            else:
                unexplained.add([line])
    ending = "\n".join(last_blocks)
    found = [*positioned.all(), *_final_causes(ending), *thrown.all(), *complaints.all()]
    errors = _distinct(found) or unexplained.all()
    others = _distinct(reversed([*mild.all(), *_message_lines(ending)]))
    others = [line for line in others if line not in errors and _names_a_cause(line)]
    return LogLines(errors, others[:_MOST_KEPT])


def _distinct(lines: Iterable[str]) -> list[str]:
    """Return the first line with each signature."""
    by_signature: dict[str, str] = {}
    for line in lines:
        by_signature.setdefault(causes.signature(line), line)
    return list(by_signature.values())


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
    """Return the lines of a block as the programs printed them, without those of passing tests."""
    text = re.sub(_LOG_PREFIX, "", without_decoration(block))
    lines = causes.message_lines(re.sub(r"\n{2,}", "\n", text))
    return [line for line in lines if not (causes.is_passing_test(line) or _PASSED in line)]


def _final_causes(ending: str) -> list[str]:
    """Return the causes at the end of a log, where a mild word such as "unknown" is enough."""
    lines = causes.cause_lines(_message_lines(ending), is_test_run=causes.is_test_run(ending))
    if not is_short(ending):
        # A line is not the error just because all others are those of passing tests.
        lines = list(filter(causes.tells_of_trouble, lines))
    return list(filter(_names_a_cause, lines))


def _names_an_error(line: str) -> bool:
    """Return whether a line, taken alone, tells of one particular failure."""
    if not shows_failure(line):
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

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._last: dict[str, str] = {}

    def add(self, lines: Iterable[str]) -> None:
        """Keep those of some lines that are new."""
        for line in lines:
            signature = causes.signature(line)
            if len(self._first) < _MOST_KEPT:
                self._first.setdefault(signature, line)
            elif signature not in self._first:
                self._last.setdefault(signature, line)
            if len(self._last) > _MOST_KEPT:
                del self._last[next(iter(self._last))]

    def all(self) -> list[str]:
        """Return the kept lines, in the order in which they came."""
        return [*self._first.values(), *self._last.values()]
