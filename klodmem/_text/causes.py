"""Which lines of a failure tell its cause, so that it can be known again."""

import re

from klodmem._text.tokens import words

_MOST_LINES = 150  # from each end
_GENERIC = {"error", "fatal", "failed", "failure", "message", "status", "not", "found", "to", "the", "a"}
_TASK_PREFIX = re.compile(r"\[[\w:.-]{1,30}\] |E {2,}")
_POSITION = re.compile(r"\S{1,300}?(?::\d+:\d+|\(\d+,\d+\)):? ")  # as compilers and linters give it
_VOLATILE = re.compile(
    r"(?<!\S)['\"(]?(?:[A-Za-z]:)?[\w.@~-]*[/\\]\S*[/\\]|\b(?=[a-f]*\d)[0-9a-f]{7,}\b"
    r"|(?<![A-Za-z\d])(?![45]\d\d\b)\d+(?:[.:]\d+)*[a-z]{0,2}\b"
)
_TELLING = re.compile(
    r"(?i)error|fatal|panic|exception|fail|denied|refused|cannot|can't|could not|unable|not found|unknown|invalid"
)
_EXCEPTION = re.compile(r"[\w.]+(?<!Assertion)(?:Error|Exception)\b.{0,20}: ")
_TEST_RUN = re.compile(
    r"(?m)--- FAIL|(?:^|\] )(?:FAIL|FAILED|PASS|=== RUN|ok +\t)"
    r"|\b\d+ (?:failed|failing)\b|result: FAILED|AssertionError"
)
_SAYS_NOTHING = re.compile(
    r"""(?ix)
    # A wrapper, which tells only that something inside it failed
      \b(?:task|command|build|job|script|step|process|hook|compilation)\b.{0,60}\b(?:failed|exited)\W*\Z
    | \bexit(?:ed)?(?:\ with)?\ (?:code|status) | make(?:\[\d+\])?:\ \*\*\*
    | \A(?:npm\ )?err(?:or|!)\W+(?:code|a\ complete\ log)
    | \A(?:found\ )?\d+\ (?:errors?|issues?|problems?) | too\ many\ errors
    # The frame around a cause
    | \A(?:traceback|at|file)\  | \A(?:hint|usage|warning|note):
    # Something is missing
    | no\ such\ file | enoent | does\ not\ exist\W*\Z | is\ a\ directory | cannot\ find\ (?:the\ )?(?:path|file)
    | \b404\b
    # The client ended it
    | sibling\ tool\ call | timed\ out\ after | interrupted
    """
)


def gist(line: str) -> str:
    """Without the place, folders, numbers and hashes that differ from one time to the next."""
    line = _without_prefix(line[:400])
    if position := _POSITION.match(line):
        line = line[position.end() :]
    return " ".join(_VOLATILE.sub(" ", line).lower().split())


def _without_prefix(line: str) -> str:
    prefix = _TASK_PREFIX.match(line := line.strip())
    return line[prefix.end() :].strip() if prefix else line


def named_file(line: str) -> str:
    """The file that a compiler's or linter's line is about; else empty."""
    position = _POSITION.match(_without_prefix(line[:400]))
    return re.split(r":\d|\(\d", position[0])[0] if position else ""


def gists(text: str) -> set[str]:
    return set(map(gist, _lines(text)))


def _lines(text: str) -> list[str]:
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("Exit code")]
    return lines if len(lines) <= 2 * _MOST_LINES else lines[:_MOST_LINES] + lines[-_MOST_LINES:]


def _ends(lines: list[str]) -> list[str]:
    """A program stops at what ends it. An error in the middle of a long log is one that it lived through."""
    return lines if len(lines) <= 40 else lines[-12:]


def causes(text: str) -> list[str]:
    """The gists of the lines that say what went wrong. A wrapper, a failing test or a missing file has none."""
    lines = [_without_prefix(line[:400]) for line in _lines(text)]
    telling = list(filter(_POSITION.match, lines))
    if _TEST_RUN.search(text):  # its log is full of errors that it provoked on purpose
        telling = telling or list(filter(_EXCEPTION.match, lines))
    else:
        telling = telling or list(filter(_TELLING.search, _ends(lines))) or (lines if len(lines) <= 2 else [])
    found = (gist(line) for line in telling if not _SAYS_NOTHING.search(line))
    return [cause for cause in dict.fromkeys(found) if len(set(words(cause)) - _GENERIC) >= 2]
