"""Which lines of a failure tell its cause, so that it can be known again."""

import re
from typing import NamedTuple

from klodmem._text.failures import POSITION, PREFIX, TROUBLE_WORDS, plain, shows_failure
from klodmem._text.tokens import words

_GENERIC = set("error fatal failed failure fail message status not found to the a and for with that this".split())
_PREFIX = re.compile(rf"\A(?:E {{2,}}|{PREFIX})")
_POSITION = re.compile(POSITION)
_VOLATILE = re.compile(
    r"(?<!\S)['\"(]?(?:[A-Za-z]:)?[\w.@~-]*[/\\]\S*[/\\]|\b(?=[a-f]*\d)[0-9a-f]{7,}\b"
    r"|(?<![A-Za-z\d])(?![45]\d\d\b)\d+(?:[.:]\d+)*[a-z]{0,2}\b"
)
_TROUBLE = re.compile("|".join([*TROUBLE_WORDS, "can't", "unknown", "invalid"]), re.IGNORECASE)
_PASSING = re.compile(r"=== |--- PASS|ok\s|PASS")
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
    | failed\ to\ push\ some
    # A conflict, each of which is settled in its own way
    | merge\ failed | could\ not\ apply
    # The frame around a cause
    | for\ more\ (?:information|details)
    | \A(?:traceback|at|file)\  | \A(?:hint|usage|warning|note):
    # Something is missing
    | no\ such\ file | enoent | does\ not\ exist\W*\Z | is\ a\ directory | cannot\ find\ (?:the\ )?(?:path|file)
    | \b404\b
    # The client ended it
    | timed\ out\ after | interrupted
    """
)


class Symptom(NamedTuple):
    """The line of a failure by which it is followed."""

    line: str
    context: str  # with the lines after it, which often quote the code
    is_test: bool  # whether it is from a test that ran, and failed

    @property
    def gist(self) -> str:
        return gist(self.line)

    @property
    def file(self) -> str:
        """The name of the file that a compiler's or linter's line is about; else empty."""
        position = _POSITION.match(self.line)
        return re.split(r"[/\\]", position[1])[-1] if position else ""


def gist(line: str) -> str:
    """Without the place, folders, numbers and hashes that differ from one time to the next."""
    return " ".join(_VOLATILE.sub(" ", _unplaced(line)).lower().split())


def _unplaced(line: str) -> str:
    position = _POSITION.match(line)
    return line[position.end() :] if position else line


def gists(text: str) -> set[str]:
    return set(map(gist, _lines(text)))


def telling_words(text: str) -> set[str]:
    return {word for word in words(text.lower()) if len(word) > 2} - _GENERIC


def _lines(text: str) -> list[str]:
    lines = (_PREFIX.sub("", line[:400].strip()).strip() for line in plain(text).split("\n"))
    return [line for line in lines if line and not line.startswith("Exit code")]


def _cause_lines(text: str) -> list[str]:
    lines = _lines(text)
    if positioned := list(filter(_POSITION.match, lines)):
        return positioned
    if _TEST_RUN.search(text):  # its log is full of errors that it provoked on purpose
        return list(filter(_EXCEPTION.match, lines))
    ending = lines if len(lines) <= 40 else lines[-12:]  # it lived through an error in the middle of a long log
    return list(filter(_TROUBLE.search, ending)) or (lines if len(lines) <= 2 else [])


def causes(text: str) -> list[str]:
    """The gists of the lines that say what went wrong. A wrapper, a failing test or a missing file has none."""
    found = (gist(line) for line in _cause_lines(text) if not _SAYS_NOTHING.search(_unplaced(line)))
    return [cause for cause in dict.fromkeys(found) if len(set(words(cause)) - _GENERIC) >= 2]


def symptom_of(text: str, query: str = "") -> Symptom:
    """The line that is most like the query. Of several, the first that names a cause or tells of a failure."""
    lines, wanted, named = _lines(text) or [""], telling_words(query), set(causes(text))

    def worth(at: int) -> tuple[int, bool, bool, bool]:
        line = lines[at]
        return len(wanted & telling_words(line)), gist(line) in named, shows_failure(line), at == len(lines) - 1

    at = max((at for at, line in enumerate(lines) if not _PASSING.match(line)), key=worth, default=0)
    is_test = not any(map(_POSITION.match, lines)) and _TEST_RUN.search(plain(text)) is not None
    return Symptom(lines[at], "\n".join(lines[at : at + 3]), is_test)
