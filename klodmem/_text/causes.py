"""Which lines of a failure tell its cause, so that it can be known again."""

import re
from typing import NamedTuple

from klodmem._text.failures import (
    POSITION,
    PREFIX,
    SYSTEM_ERROR,
    TROUBLE_WORDS,
    plain,
    shows_failure,
)
from klodmem._text.tokens import words

_GENERIC = set(
    "error fatal failed failure fail message status not found to the a and for with that this".split()
)
_PREFIX = re.compile(rf"\A(?:E {{2,}}|{PREFIX})")
_POSITION = re.compile(POSITION)
_VOLATILE = re.compile(
    r"(?<!\S)['\"(]?(?:[A-Za-z]:)?[\w.@~-]*[/\\]\S*[/\\]|\b(?=[a-f]*\d)[0-9a-f]{7,}\b"
    r"|(?<![A-Za-z\d])(?![45]\d\d\b)\d+(?:[.:]\d+)*[a-z]{0,2}\b"
)
_PLACE = re.compile(rf"\A(?:{POSITION}|\S+\.\w+:\d+: )")
# How some tools spread a position and its message over several lines
_POSITION_BELOW = re.compile(r"(?m)^(.+)\n *--> (\S+)")  # cargo, ruff
_POSITION_ABOVE = re.compile(
    r'File "(.{1,300})", line (\d+)\n(?:.*\n){0,3}(?=Syntax|Indentation)'
)  # Python
_FILE_HEADING = re.compile(r"(?m)^(\S{1,300}\.\w+)\n((?: *\d+:\d+ .*\n)+)")  # eslint
_TEST_SUMMARY = re.compile(
    r"(?m)^((?:FAILED|ERROR) \S+) - "
)  # pytest puts a test's name and its error on one line

_MILDER_TROUBLE = (
    "n't ,(?:does|did|is) not,unknown,invalid,unsupported,missing,locked,mismatch,timeout,timed out"
)
_TROUBLE = re.compile("|".join(TROUBLE_WORDS + _MILDER_TROUBLE.split(",")), re.IGNORECASE)
_PASSING = re.compile(r"=== |--- PASS|ok\s|PASS|[✓✔√]")
_EXCEPTION_OR_SYSTEM_ERROR = re.compile(
    rf"\A[\w.:]+(?:Error|Exception)\b.{{0,20}}: |{SYSTEM_ERROR}"
)
_TEST_RUN = re.compile(
    r"(?m)--- FAIL|(?:^ ?|\] )(?:FAIL(?:ED)?\b|Failed!|PASS|=== RUN|ok +\t|Tests run: )"
    r"|\b\d+ (?:failed|failing|failures?)\b(?!:)|result: FAILED|AssertionError"
)
_TEST_REPORT = re.compile(r"\A(?:--- )?FAIL|\A\d+\) |\A●|\A\w+_test\.go:")
# A test's name, its verdict, and how its result differed from the one that it wanted
_OF_THE_TEST = re.compile(
    r"(?i)assert|expect|\b(?:want|got|should)\b|\A[●>]|panicked at|fail(?!ed to \w+ )|error (?:trace|message)"
)
_SAYS_NOTHING = re.compile(
    r"""(?ix)
    # A wrapper, which tells only that something inside it failed
      \b(?:task|command|build|job|script|step|process|hook|compilation)\b.{0,60}\b(?:failed|exited)\W*\Z
    | \bexit(?:ed)?(?:\ with)?\ (?:code|status) | make(?:\[\d+\])?:\ \*\*\*
    | \A(?:npm\ )?err(?:or|!)\W+(?:code|a\ complete\ log)
    | \A(?:found\ )?\d+\ (?:errors?|issues?|problems?) | too\ many\ errors
    | failed\ to\ push\ some | build\ failed\ (?:with|in)
    # A conflict, each of which is settled in its own way
    | merge\ failed | could\ not\ apply
    # The frame around a cause
    | for\ more\ (?:information|details)
    | \A(?:traceback|at|file)\  | \A-> | \A(?:hint|usage|warning|note):
    # A file is missing, and it is no library's header
    | (?<!\.h:\ )no\ such\ file | enoent | is\ a\ directory | cannot\ find\ (?:the\ )?(?:path|file)
    | (?:file|path|directory)\b.*does\ not\ exist | \b404\b
    # The client ended it
    | timed\ out\ after | interrupted
    """
)


class Symptom(NamedTuple):
    """The line of a failure by which it is followed."""

    line: str
    context: str  # with the lines around it, which often name the test or quote the code
    is_test: bool  # whether it is from a test that ran, and failed

    @property
    def signature(self) -> str:
        return signature(self.line)

    @property
    def file(self) -> str:
        """The name of the file that a compiler's or linter's line is about; else empty."""
        position = _POSITION.match(self.line)
        return re.split(r"[/\\]", position[1])[-1] if position else ""


def signature(line: str) -> str:
    """Without the place, folders, numbers and hashes that differ from one time to the next."""
    return " ".join(_VOLATILE.sub(" ", _PLACE.sub("", line)).lower().split())


def signatures(text: str) -> set[str]:
    return set(map(signature, _lines(text)))


def telling_words(text: str) -> set[str]:
    return {word for word in words(text.lower()) if len(word) > 2} - _GENERIC


def _lines(text: str) -> list[str]:
    """Each message on a line of its own, which starts with its position if it has one."""
    text = plain(text).replace("\r\n", "\n") + "\n"
    text = _POSITION_BELOW.sub(r"\2: \1", text)
    text = _POSITION_ABOVE.sub(r"\1:\2:1: ", text)
    text = _FILE_HEADING.sub(_with_file_on_each_line, text)
    text = _TEST_SUMMARY.sub(r"\1\n", text)
    lines = (_PREFIX.sub("", line[:400].strip()).strip() for line in text.split("\n"))
    return [line for line in lines if line and not line.startswith("Exit code")]


def _with_file_on_each_line(heading: re.Match[str]) -> str:
    return "".join(f"{heading[1]}:{line.strip()}\n" for line in heading[2].splitlines())


def _cause_lines(text: str) -> list[str]:
    lines = [line for line in _lines(text) if not _PASSING.match(line)]
    if positioned := list(filter(_POSITION.match, lines)):
        return positioned
    if _TEST_RUN.search(plain(text)):
        return _test_causes(lines)
    ending = (
        lines if len(lines) <= 40 else lines[-12:]
    )  # it lived through an error in the middle of a long log
    return list(filter(_TROUBLE.search, ending)) or (lines if len(lines) <= 2 else [])


def _test_causes(lines: list[str]) -> list[str]:
    """What kept a test from running properly. Away from a failure's report, the log has errors that tests provoke."""
    reports = [
        line
        for at, start in enumerate(lines)
        if _TEST_REPORT.search(start)
        for line in lines[at : at + 3]
    ]
    troubles = [line for line in reports if _TROUBLE.search(line) and not _OF_THE_TEST.search(line)]
    thrown = [
        line
        for line in lines
        if _EXCEPTION_OR_SYSTEM_ERROR.search(line) and "Assertion" not in line
    ]
    return thrown + troubles


def causes(text: str) -> list[str]:
    """The signatures of the lines that say what went wrong. A wrapper, an assertion or a missing file has none."""
    found = (
        signature(line)
        for line in _cause_lines(text)
        if not _SAYS_NOTHING.search(_PLACE.sub("", line))
    )
    return [cause for cause in dict.fromkeys(found) if len(set(words(cause)) - _GENERIC) >= 2]


def symptom_of(text: str, query: str = "") -> Symptom:
    """The line that is most like the query. Else the first that names a cause or what failed; else the last."""
    lines, wanted, named = _lines(text) or [""], telling_words(query), set(causes(text))

    def worth(at: int) -> tuple[int, bool, bool, bool]:
        line, own = lines[at], telling_words(lines[at])
        names_what_failed = bool(own) and shows_failure(line) and not _SAYS_NOTHING.search(line)
        return (
            len(wanted & own),
            signature(line) in named,
            names_what_failed,
            at == last and not names_what_failed,
        )

    last = max((at for at, line in enumerate(lines) if telling_words(line)), default=0)
    at = max(
        (at for at, line in enumerate(lines) if not _PASSING.match(line)), key=worth, default=0
    )
    is_test = not any(map(_POSITION.match, lines)) and _TEST_RUN.search(plain(text)) is not None
    return Symptom(lines[at], "\n".join(lines[max(at - 1, 0) : at + 3]), is_test)
