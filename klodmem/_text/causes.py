"""Find the lines of a failure that name its cause, so that it can be recognised again."""

import re
from functools import lru_cache
from typing import NamedTuple

from klodmem._text import tokens
from klodmem._text.failures import (
    LAST_LINES,
    POSITION,
    SYSTEM_ERROR,
    TASK_PREFIX,
    TROUBLE_WORDS,
    both_ends,
    shows_failure,
)

LONGEST_LINE = 400  # characters that are read of a line
_SHORT_OUTPUT = 40  # lines; of a longer output, only the last lines can name the cause
_REPORT_LINES = 3  # of a failed test's report, with its heading

# Words that any error may have, and that so tell no two errors apart.
_GENERIC_WORDS = frozenset(
    """error fatal failed failure fail message status not found to the a and for with that
    this""".split()
)
_POSITION = re.compile(POSITION)
# The task's name before a line, or pytest's "E   ".
_LINE_PREFIX = re.compile(rf"\A(?:E {{2,}}|{TASK_PREFIX})")
# A position, or a file and a line alone as a test gives them.
_LEADING_PLACE = re.compile(rf"\A(?:{POSITION}|\S+\.\w+:\d+: )")
# What differs between two occurrences of one error.
_VOLATILE = re.compile(
    r"""(?x)
      (?<!\S) ['"(]? (?:[A-Za-z]:)? [\w.@~-]* [/\\] \S* [/\\]  # the folders of a path
    | \b (?=[a-f]*\d) [0-9a-f]{7,} \b                          # a hash
    # A number, version or time with its unit, unless it could be an HTTP status
    | (?<![A-Za-z\d]) (?![45]\d\d\b) \d+ (?:[.:]\d+)* [a-z]{0,2} \b
    """
)

# Some tools spread a position and its message over several lines. Cargo and ruff put the position
# below, Python puts it above a syntax error, and eslint lists many under the name of their file.
_POSITION_BELOW = r"(?m)^(.+)\n *--> (\S+)"
_POSITION_ABOVE = r'File "(.{1,300})", line (\d+)\n(?:.*\n){0,3}(?=Syntax|Indentation)'
_POSITIONS_UNDER_FILE = r"(?m)^(\S{1,300}\.\w+)\n((?: *\d+:\d+ .*\n)+)"
# pytest's summary does the opposite: it puts a test's name and its error on one line.
_PYTEST_SUMMARY = r"(?m)^((?:FAILED|ERROR) \S+) - "

# These are too common in healthy output to be `TROUBLE_WORDS`, but name a cause in a failed run.
_MILD_TROUBLE = (
    "n't |(?:does|did|is) not|unknown|invalid|unsupported|missing|locked|mismatch|timeout|timed out"
)
_TROUBLE = re.compile("|".join([*TROUBLE_WORDS, _MILD_TROUBLE]), re.IGNORECASE)
_PASSING_TEST = re.compile(r"=== |--- PASS|ok\s|PASS|[✓✔√]")
_EXCEPTION_OR_SYSTEM_ERROR = rf"\A[\w.:]+(?:Error|Exception)\b.{{0,20}}: |{SYSTEM_ERROR}"
# Any sign that an output is that of a test runner.
_TEST_RUN = r"""(?mx)
    ---[ ]FAIL | result:[ ]FAILED | AssertionError
  | (?:^[ ]?|\][ ]) (?:FAIL(?:ED)?\b|Failed!|PASS|===[ ]RUN|ok[ ]+\t|Tests[ ]run:[ ])
  | \b\d+[ ](?:failed|failing|failures?)\b(?!:)
"""
# The first line of a failed test's report: "FAIL", "1) ", "●" or the test's file.
_TEST_REPORT = re.compile(r"(?:--- )?FAIL|\d+\) |●|\w+_test\.go:")
# A test's name, its verdict, or how its result differed from the one that it wanted.
_ABOUT_THE_TEST = r"""(?ix)
    assert | expect | \b(?:want|got|should)\b | \A[●>] | panicked[ ]at
  | fail(?!ed[ ]to[ ]\w+[ ]) | error[ ](?:trace|message)
"""
# Lines that stand around a cause, and are the same whatever it is.
_WRAPPER = r"""(?ix)
  # Something that was run has failed
    \b(?:task|command|build|job|script|step|process|hook|compilation)\b .{0,60}
    \b(?:failed|exited)\W*\Z
  | \bexit(?:ed)?(?:[ ]with)?[ ](?:code|status) | make(?:\[\d+\])?:[ ]\*\*\*
  | \A(?:npm[ ])?err(?:or|!)\W+(?:code|a[ ]complete[ ]log)
  | \A(?:found[ ])?\d+[ ](?:errors?|issues?|problems?) | too[ ]many[ ]errors
  | failed[ ]to[ ]push[ ]some | build[ ]failed[ ](?:with|in)
  | merge[ ]failed
  # A stack trace, or advice
  | for[ ]more[ ](?:information|details)
  | \A(?:traceback|at|file)[ ] | \A-> | \A(?:hint|usage|warning|note):
  # The client ended the command
  | timed[ ]out[ ]after | interrupted
"""
# Errors that read the same each time, but are settled each in its own way.
_ONE_OFF = r"""(?ix)
  # A conflict
    could[ ]not[ ]apply
  # A missing file, unless it is a library's header
  | (?<!\.h:[ ])no[ ]such[ ]file | enoent | is[ ]a[ ]directory
  | cannot[ ]find[ ](?:the[ ])?(?:path|file) | (?:file|path|directory)\b.*does[ ]not[ ]exist
  | \b404\b
"""
# Trouble that lies outside the project, and that often ends with nothing done about it.
_TRANSIENT = r"""(?ix)
  # Another process holds something
    \block(?:ed|s)?\b | \bE?busy\b | EAGAIN | another[ ](?:\S+[ ])?(?:process|instance)
  | already[ ]running
  # The network or a server is not answering
  | (?:connection|operation|request|read|handshake|i/o)[ ]time(?:d[ ])?out | ETIMEDOUT | EAI_AGAIN
  | connection[ ]reset | ECONNRESET | could[ ]not[ ]resolve[ ]host | network[ ]is[ ]unreachable
  | temporar(?:y|ily) | try[ ]again[ ]later | rate[ ]limit | too[ ]many[ ]requests
  | service[ ]unavailable | bad[ ]gateway | gateway[ ]time-?out
"""


class Symptom(NamedTuple):
    """The line of a failure that is followed through later runs."""

    line: str
    signature: str
    context: str  # with the lines around it, which often name the test or quote the code
    file: str  # the name of the file that a compiler's or linter's line is about; else empty
    is_test: bool  # whether it is from a test that ran and failed

    @property
    def is_in_code(self) -> bool:
        """Return whether a compiler, a linter or a test found it."""
        return bool(self.file) or self.is_test

    @property
    def is_transient(self) -> bool:
        """Return whether it may go by itself, as a lock, a time-out or a rate limit does."""
        return not self.is_in_code and re.search(_TRANSIENT, self.line) is not None


@lru_cache(maxsize=4096)  # a failure is printed again at each try
def signature(line: str) -> str:
    """Return a line in lower case, without its position, folders, numbers and hashes."""
    message = _LEADING_PLACE.sub("", line)
    return " ".join(_VOLATILE.sub(" ", message).lower().split())


def has_signature(output: str, wanted: str) -> bool:
    """Return whether any line of an output has this signature."""
    return any(signature(line) == wanted for line in message_lines(both_ends(output)))


def specific_words(text: str) -> set[str]:
    """Return a text's words in lower case, without very short ones and those of any error."""
    return {word for word in tokens.words(text.lower()) if len(word) > 2} - _GENERIC_WORDS


def causes(output: str) -> list[str]:
    """Return the signatures of the lines that say what went wrong.

    A wrapper, a failed assertion or a missing file gives none.
    """
    text = both_ends(output)
    lines = cause_lines(message_lines(text), is_test_run=is_test_run(text))
    return list(dict.fromkeys(map(signature, lines)))


def symptom_of(output: str, query: str = "") -> Symptom:
    """Choose the line of a failure to follow.

    That is the line most like the query. Among equals it is the first that names a cause, else
    the first that names what failed, else the last.
    """
    text = both_ends(output)
    lines = message_lines(text) or [""]
    from_tests = is_test_run(text)
    candidates = _most_like(query, lines)
    chosen = _best_line(candidates, set(cause_lines(lines, is_test_run=from_tests)))
    number = lines.index(chosen)
    context = lines[max(number - 1, 0) : number + 3]
    position = _POSITION.match(chosen)
    return Symptom(
        line=chosen,
        signature=signature(chosen),
        context="\n".join(context),
        file=re.split(r"[/\\]", position[1])[-1] if position else "",
        is_test=from_tests and not any(map(has_position, lines)),
    )


def _most_like(query: str, lines: list[str]) -> list[str]:
    """Return the lines that share the most words with a query, leaving out passing tests."""
    lines = [line for line in lines if not is_passing_test(line)] or lines[:1]
    wanted = specific_words(query)
    if not wanted:
        return lines
    shared = [_count_shared(wanted, line) for line in lines]
    most = max(shared)
    return [line for line, count in zip(lines, shared, strict=True) if count == most]


def _count_shared(words: set[str], line: str) -> int:
    """Return how many of some words a line has. Most lines have none, which is quick to see."""
    lower = line.lower()
    if not any(word in lower for word in words):
        return 0
    return len(words & specific_words(lower))


def _best_line(lines: list[str], named_causes: set[str]) -> str:
    """Return the line that says most about a failure."""
    naming_a_cause = [line for line in lines if line in named_causes]
    if naming_a_cause:
        return next(filter(shows_failure, naming_a_cause), naming_a_cause[0])
    worded = [line for line in lines if specific_words(line)]
    for line in worded:
        if shows_failure(line) and not is_wrapper(line):
            return line
    return worded[-1] if worded else lines[0]


def message_lines(text: str) -> list[str]:
    """Return an output's lines, each message on one, starting with its position if it has one."""
    text = text.replace("\r\n", "\n").replace("\r", "\n") + "\n"
    if "--> " in text:
        text = re.sub(_POSITION_BELOW, r"\2: \1", text)
    text = re.sub(_POSITION_ABOVE, r"\1:\2:1: ", text)
    text = re.sub(_POSITIONS_UNDER_FILE, _with_file_on_each_line, text)
    text = re.sub(_PYTEST_SUMMARY, r"\1\n", text)
    lines = []
    for raw_line in text.split("\n"):
        line = _LINE_PREFIX.sub("", raw_line[:LONGEST_LINE].strip()).strip()
        if line and not line.startswith("Exit code"):
            lines.append(line)
    return lines


def _with_file_on_each_line(listing: re.Match[str]) -> str:
    """Rewrite a match of `_POSITIONS_UNDER_FILE` as lines of the form `file:4:9 message`."""
    file, messages = listing.groups()
    return "".join(f"{file}:{message.strip()}\n" for message in messages.splitlines())


def cause_lines(lines: list[str], *, is_test_run: bool) -> list[str]:
    """Return those of an output's `message_lines` that name a cause."""
    lines = [line for line in lines if not is_passing_test(line)]
    suspects = list(filter(has_position, lines))
    if not suspects:
        suspects = troubles_of_tests(lines) if is_test_run else final_troubles(lines)
    return list(filter(is_specific, suspects))


def final_troubles(lines: list[str]) -> list[str]:
    """Return the last complaints of a program. It lived through those in mid-log."""
    ending = lines if len(lines) <= _SHORT_OUTPUT else lines[-LAST_LINES:]
    troubles = list(filter(tells_of_trouble, ending))
    if not troubles and len(lines) <= 2:
        return lines  # so short an output of a failed run is its error, whatever the words
    return troubles


def troubles_of_tests(lines: list[str]) -> list[str]:
    """Return what kept a test from running properly, as against a wrong result.

    Tests provoke errors on purpose, so a milder complaint counts only in a failed test's report.
    """
    found = [
        line
        for line in lines
        if re.search(_EXCEPTION_OR_SYSTEM_ERROR, line) and "Assertion" not in line
    ]
    for number, heading in enumerate(lines):
        if not _TEST_REPORT.match(heading):
            continue
        for line in lines[number : number + _REPORT_LINES]:
            if tells_of_trouble(line) and not re.search(_ABOUT_THE_TEST, line):
                found.append(line)
    return found


def is_test_run(text: str) -> bool:
    """Return whether an output is that of a test runner."""
    return re.search(_TEST_RUN, text) is not None


def tells_of_trouble(line: str) -> bool:
    """Return whether a line has a word such as "error", "cannot" or "unknown"."""
    return _TROUBLE.search(line) is not None


def has_position(line: str) -> bool:
    """Return whether a line starts with the place of an error, such as `cart.go:4:9:`."""
    return _POSITION.match(line) is not None


def is_passing_test(line: str) -> bool:
    """Return whether a line reports that a test has started or passed."""
    return _PASSING_TEST.match(line) is not None


def is_wrapper(line: str) -> bool:
    """Return whether a line only stands around a cause, as "task failed" does."""
    return re.search(_WRAPPER, _LEADING_PLACE.sub("", line)) is not None


def is_specific(line: str) -> bool:
    """Return whether a line tells one cause from others: it has two words of its own."""
    if is_wrapper(line) or re.search(_ONE_OFF, _LEADING_PLACE.sub("", line)):
        return False
    telling_words = set(tokens.words(signature(line))) - _GENERIC_WORDS
    return len(telling_words) >= 2
