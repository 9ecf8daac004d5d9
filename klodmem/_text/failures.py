"""Tell from a program's output whether it failed.

The hook loads this module after every shell command, and a build runs it on every output. So it
imports only `re`, and a pattern is compiled and run only if a plain substring test suggests it.
"""

import re

# A line with one of these may tell what went wrong.
TROUBLE_WORDS = [
    "error",
    "fail",
    "fatal",
    "panic",
    "exception",
    "traceback",
    "denied",
    "refused",
    "not found",
    "cannot",
    "could not",
    "unable",
]

# The patterns below are written so that they also work in verbose mode, where `[ ]` is a space.

# What a runner of several tasks puts before each line: "[lint] " or "web:build: ". It is optional.
TASK_PREFIX = r"(?:\[[\w:./-]{1,30}\][ ]|[\w@/-]{1,30}:[\w-]{1,20}:[ ])?"

# The place at which a compiler or linter reports an error. Its one group is the file.
POSITION = (
    r"(?!w:)(?:\w+:[ ])?"  # a tool's name may come first; "w:" is Kotlin's warning
    r"(\S{1,300}\.[A-Za-z]+)"
    r"(?::\d+:\d+|:?[(\[]\d+,\d+[)\]]|:\d+(?=:[ ]error)):?[ ]"  # :4:9 or (4,9) or :4: error
    r"(?![- ]*(?:\w*[Ww]arning|note|info)|.*━)"  # neither a warning nor a heading
)

# What the operating system or a module loader answers, to a program in any language.
SYSTEM_ERROR = (
    r"(?i:connection[ ]re(?:fused|set)|permission[ ]denied|command[ ]not[ ]found|no[ ]such[ ]"
    r"|no[ ]space[ ]left|address[ ]already[ ]in[ ]use|too[ ]many[ ]open"
    r"|cannot[ ]find[ ]module|no[ ]module[ ]named)"
    r"|E(?:CONN[A-Z]+|ACCES|ADDRINUSE|NOSPC|NOTFOUND|TIMEDOUT)"
)

# The lines by which a test runner, compiler or linter rejects the code. Each pattern starts at a
# line break, and needs one of the strings before it to be in the text, in lower case.
_REJECTIONS = (
    (
        ("fail",),
        rf"""(?x) \n {TASK_PREFIX} (?:
          # "--- FAIL: TestCart", "FAILURES!" or "Failed!", unless it counts none
            [ \[]* (?:---[ ]|test[ ]result:[ ])? (?:FAIL(?:ED|URES?)?\b|Failed!) (?!:?[ ]+0)
          # A test or a hook with its verdict: "test_tax FAILED" or "ruff....Failed"
          | \w.{{0,200}} (?:[ ]FAILED|\.\.Failed) (?=[ \r]*[\n\[])
          | (?:\*\*[ ])? (?:BUILD|Build)[ ]FAIL
        )""",
    ),
    (
        ("fail", "error", "issue", "offense", "problem", "would be"),
        rf"""(?x) \n {TASK_PREFIX} (?:
          # A count before its noun, maybe after other counts: "Tests: 3 passed, 1 failed"
            [^\w\n]{{0,80}} (?:(?:Found|Tests?|Files|Suites)\W{{1,20}}){{0,2}}
            (?:\d[\w% ]{{1,20}},[ ]){{0,4}} [1-9]\d*[ ]
            (?: (?:tests?[ ])? fail(?:ed|ing)?\b
              | problems?[ ]\([1-9] | Error\(s | files?[ ]would[ ]be
              | (?:failure|error|issue|offense)s?
                (?=[,.:\r\n]|[ ](?:in|generated|detected|occurred)\b)
            )
          # A count after its noun: "Tests run: 4, Failures: 1"
          | [ #ℹ]* (?:[\w ]{{1,20}}:[ ]+\d+,[ ]){{0,4}}
            (?:Failed:|Failures:|Errors:|fail)[ ]+[1-9]\d*[,\r\n]
        )""",
    ),
    (
        ("not ok", "error", "panic:", "conflict", "npm err", "***", "code style"),
        rf"""(?x) \n {TASK_PREFIX} (?:
          # The fixed words of TAP, rustc, Go, git, npm, make and prettier
            not[ ]ok[ ]\d | error\[\w+\]: | panic:[ ] | CONFLICT[ ]\( | npm[ ](?:ERR!|error)
          | g?make\S{{1,9}}[ ]\*\*\* | Code[ ]style[ ]issues
        )""",
    ),
)
_ERROR_AT_POSITION = rf"\n{TASK_PREFIX}{POSITION}"
# The numbers of a position, which are far quicker to look for than the whole of it.
_LINE_AND_COLUMN = r"[:,]\d+(?::\d|[)\]]|: error)"

# What any program may say as it gives up.
_COMPLAINT = rf"""(?x) \n {TASK_PREFIX} (?:
  # "error: …" or "FATAL …", maybe after the program's name, unless it counts none
    (?:[\w./│-]+:?[ ]|PHP[ ])?
    (?: (?:parse[ ]|[Ff]atal[ ])? (?:[Ee]rror|[Ff]atal):[ ] | (?:ERROR|FATAL)[: ] ) (?![ ]*0\b)
  # An exception, as various languages print it
  | (?:Unhandled[ ]exception\.[ ])? [\w.]*(?:Error|Exception)(?:[ ]\[\w+\])?:\s (?![ ]*0\b)
  | Traceback[ ]\( | Exception[ ]in[ ]thread | thread[ ].{{1,200}}panicked
  | .{{1,300}}\(\w+Error\)\s
  # A sentence that starts with the bad news
  | (?:[Ff]ailed|Unable)[ ]to[ ] | Cannot[ ] | Could[ ]not[ ] | error[ ]\w | Error[ ]response
  | CMake[ ]Error | E:[ ]
  # A system error after a colon
  | (?:[\w./()@-]+: .{{0,200}} | .{{0,200}}:[ ]) (?:{SYSTEM_ERROR}) | sh:.{{1,200}}not[ ]found
  # A wrapper, which tells of a program that it ran
  | .{{0,60}} \b(?:[Cc]ommand|[Bb]uild|[Tt]ests?|script|subcommand)[ ]failed
    (?=[.(]|[ ](?:with|in|\())
  | exit[ ]status[ ][1-9] | Segmentation[ ]fault | curl:[ ]\(\d | [ ]?ERR_
)"""
# A complaint holds one of these, in lower case.
_COMPLAINT_WORDS = (
    *TROUBLE_WORDS,
    *("e: ", "err_", "exit status", "segmentation", "curl:", "connection re", "no such"),
    *("no space", "in use", "too many", "no module"),
    *("econn", "eacces", "eaddr", "enospc", "enotfound", "etimedout"),
)

# How a test runner or a build sums up when all went well.
_APPROVAL = r"""(?mx) ^ (?: PASS\b | OK\b | ok[ ]+\t
  | .{0,40} (?: \b[1-9]\d*[ ]pass(?:ed|ing) | [ ]0[ ]failures | BUILD[ ]SUCCESS | Build[ ]succeeded)
)"""

# An error anywhere in a prompt.
_QUOTED_ERROR = rf"""(?x)
  # A label and a message. A message that starts with % or a brace is source code that prints one.
    (?: [Ee]rror(?:\[\w+\]|[ ][A-Z]+\d+)? | Exception | fatal | undefined
      | failed(?:[ ]to[ ][^:\n]{{1,80}})?
    ) :\s+[^%{{\s]
  | ERROR[]: ] | Traceback[ ]\(
  # A frame of a Java or JavaScript stack trace
  | \n[ \t]+at[ ].{{1,200}}:\d+\)
  | {SYSTEM_ERROR}"""
# What may stand before a pasted line: an indent, a quotation mark, or words and a colon.
_PASTE_FRAME = r"(?m)^[ \t>`]+|(?<=[a-z]): +|`"

_LINE_NUMBER = r"(?m)^ *\d+[→\t]"  # as an agent's tool for reading files prints it
_COLOUR = r"\x1b\[[\d;]*[A-Za-z]"
_END_SIZE = 10_000  # characters that are read from each end of an output
LAST_LINES = 12  # a program that complains before these has lived through it


def both_ends(output: str) -> str:
    """Return the start and end of an output, without colours and line numbers."""
    if len(output) > 2 * _END_SIZE:
        _, _, whole_lines = output[-_END_SIZE:].partition("\n")
        output = output[:_END_SIZE] + "\n" + whole_lines
    return without_decoration(output)


def without_decoration(output: str) -> str:
    """Remove colours, and the line numbers of a tool that read the output from a file."""
    if re.match(_LINE_NUMBER, output):
        output = re.sub(_LINE_NUMBER, "", output)
    if "\x1b" in output:
        output = re.sub(_COLOUR, "", output)
    return output


def shows_failure(output: str) -> bool:
    """Return whether an output is that of a failed run.

    The exit status alone does not tell, since a pipe into `tail` hides it.
    """
    text = both_ends(output).strip()
    return _rejects_code(text) or _ends_with_complaint(text)


def quotes_failure(prompt: str) -> bool:
    """Return whether a person has pasted an error into a prompt."""
    text = both_ends(prompt)
    if re.search(_QUOTED_ERROR, text):
        return True
    unframed = re.sub(_PASTE_FRAME, "\n", text)
    return _rejects_code(unframed) or shows_failure(text)


def may_show_failure(text: str) -> bool:
    """Return false if no line of a text can tell of a failure. This is a quick test."""
    lower = text.lower()
    hints = [_COMPLAINT_WORDS, *(words for words, _ in _REJECTIONS)]
    if any(_holds_any(lower, words) for words in hints):
        return True
    return re.search(_LINE_AND_COLUMN, text) is not None


def _rejects_code(text: str) -> bool:
    """Return whether any line is a test runner's, compiler's or linter's bad verdict."""
    lines = f"\n{text}\n"
    lower = lines.lower()
    for hints, pattern in _REJECTIONS:
        if _holds_any(lower, hints) and re.search(pattern, lines):
            return True
    return bool(re.search(_LINE_AND_COLUMN, lines) and re.search(_ERROR_AT_POSITION, lines))


def _ends_with_complaint(text: str) -> bool:
    """Return whether one of the last lines is a complaint that no approval follows."""
    last_lines = text.rsplit("\n", LAST_LINES)[-LAST_LINES:]
    ending = "\n".join(last_lines)
    if not _holds_any(ending.lower(), _COMPLAINT_WORDS):
        return False
    after_last_approval = re.split(_APPROVAL, ending)[-1]
    return re.search(_COMPLAINT, f"\n{after_last_approval}\n") is not None


def _holds_any(text: str, strings: tuple[str, ...]) -> bool:
    """Return whether a text has any of some strings."""
    return any(map(text.__contains__, strings))
