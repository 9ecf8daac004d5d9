"""Whether output tells of a failure. The hook loads this after every command, so it imports nothing but `re`."""

import re

# A line with one of these may tell what went wrong.
TROUBLE_WORDS = "error,fail,fatal,panic,exception,traceback,denied,refused,not found,cannot,could not,unable".split(",")
PREFIX = r"(?:\[[\w:./-]{1,30}\][ ]|[\w@/-]{1,30}:[\w-]{1,20}:[ ])?"  # of each line, from a runner of several tasks
# As compilers and linters give it. Its group is the file.
POSITION = r"(?:\w+:[ ])?(\S{1,300}\.[A-Za-z]+)(?::\d+:\d+|\(\d+,\d+\)|:\d+(?=:[ ]error)):?[ ]"

_ENDS = 10_000  # characters that are read from each end
_LAST_LINES = 12
_COLOUR = r"\x1b\[[\d;]*[A-Za-z]"
# What a test runner, compiler or linter says when it rejects the code.
_VERDICT = rf"""(?x) \n {PREFIX} (?:
      [ ]* (?:---[ ]|test[ ]result:[ ])? (?:FAIL(?:ED|URES?)?\b|Failed!) (?!:?[ ]0) | not[ ]ok[ ]\d
    | (?:\[INFO\][ ]|\*\*[ ])? (?:BUILD|Build)[ ]FAIL
    | {POSITION} (?![- ]*(?:warning|note|info)|.*━)
    # A count, as in "3 passed, 1 failed"
    | [^\w\n]{{0,80}} (?:(?:Found|Tests?|Files|Suites)\W{{1,20}}){{0,2}} (?:\d+[ ]\w+,[ ]){{0,4}}
      [1-9]\d*[ ] (?: failed | failing | problems?[ ]\([1-9]
                    | (?:failure|error|issue|offense)s? (?=[,.:\r\n]|[ ](?:in|generated|detected)\b) )
    | error\[\w+\]: | panic:[ ] | CONFLICT[ ]\( | npm[ ](?:ERR!|error) | g?make\S{{1,9}}[ ]\*\*\*
)"""
# What any program may say as it gives up.
_COMPLAINT = rf"""(?x) \n {PREFIX} (?:
      (?:[\w./│-]+:?[ ])? (?: (?:parse[ ]|[Ff]atal[ ])? (?:[Ee]rror|[Ff]atal):[ ] | (?:ERROR|FATAL)[: ] )
    | [\w.]*(?:Error|Exception)(?:[ ]\[\w+\])?:[ ] | Traceback[ ]\( | Exception[ ]in[ ]thread
    | [\w./()-]+: .{{0,200}} (?i:command[ ]not[ ]found|permission[ ]denied|no[ ]such[ ]file)
    | exit[ ]status[ ][1-9] | Segmentation[ ]fault | curl:[ ]\(\d
)"""
# Anywhere in a prompt, but not in source code that would print it.
_QUOTED = r"(?:[Ee]rror|Exception|fatal|failed(?: to [^:\n]{1,80})?):\s+[^%{\s]|ERROR[]: ]|Traceback \("


def plain(output: str) -> str:
    """Both ends of it, without colours."""
    if len(output) > 2 * _ENDS:
        output = output[:_ENDS] + "\n" + output[-_ENDS:].partition("\n")[2]
    return re.sub(_COLOUR, "", output) if "\x1b" in output else output


def shows_failure(output: str) -> bool:
    """Whether a run failed, whatever its exit status. A pipe into `tail` hides that status.

    A program stops at what ends it, so a complaint in the middle of a long log is one that it lived through.
    """
    text = plain(output).strip()
    ending = "\n".join(text.rsplit("\n", _LAST_LINES)[-_LAST_LINES:])
    return bool(re.search(_VERDICT, f"\n{text}\n") or re.search(_COMPLAINT, f"\n{ending}"))


def quotes_failure(prompt: str) -> bool:
    """Whether a person has pasted an error. It may be indented, or follow their own words and a colon."""
    text = plain(prompt)
    unframed = re.sub(r"(?m)^[ \t>`]+|(?<=[a-z]): +|`", "\n", text)
    return bool(re.search(_QUOTED, text) or re.search(_VERDICT, f"\n{unframed}\n")) or shows_failure(text)
