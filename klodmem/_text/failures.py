"""Whether output tells of a failure. The hook loads this after every command, so it imports nothing but `re`."""

import re

# A line with one of these may tell what went wrong.
TROUBLE_WORDS = "error,fail,fatal,panic,exception,traceback,denied,refused,not found,cannot,could not,unable".split(
    ","
)
PREFIX = r"(?:\[[\w:./-]{1,30}\][ ]|[\w@/-]{1,30}:[\w-]{1,20}:[ ])?"  # of each line, from a runner of several tasks
# Where a compiler or linter finds fault, unless it only warns. Its group is the file.
POSITION = (
    r"(?!w:)(?:\w+:[ ])?(\S{1,300}\.[A-Za-z]+)(?::\d+:\d+|:?[(\[]\d+,\d+[)\]]|:\d+(?=:[ ]error)):?[ ]"
    r"(?![- ]*(?:\w*[Ww]arning|note|info)|.*━)"
)
# What the system answers to a program in any language.
SYSTEM_ERROR = (
    r"(?i:connection[ ]re(?:fused|set)|permission[ ]denied|command[ ]not[ ]found|no[ ]such[ ]|no[ ]space[ ]left"
    r"|address[ ]already[ ]in[ ]use|too[ ]many[ ]open|cannot[ ]find[ ]module|no[ ]module[ ]named)"
    r"|E(?:CONN[A-Z]+|ACCES|ADDRINUSE|NOSPC|NOTFOUND|TIMEDOUT)"
)

_ENDS = 10_000  # characters that are read from each end
_LAST_LINES = 12
_LINE_NUMBER = r"(?m)^ *\d+[→\t]"
_COLOUR = r"\x1b\[[\d;]*[A-Za-z]"
# What a test runner, compiler or linter says when it rejects the code.
_VERDICT = rf"""(?x) \n {PREFIX} (?:
      [ \[]* (?:---[ ]|test[ ]result:[ ])? (?:FAIL(?:ED|URES?)?\b|Failed!) (?!:?[ ]+0) | not[ ]ok[ ]\d
    | \w.{{0,200}} (?:[ ]FAILED|\.\.Failed) (?=[ \r]*[\n\[])
    | (?:\*\*[ ])? (?:BUILD|Build)[ ]FAIL
    | {POSITION}
    # A count, as in "3 passed, 1 failed" or "Tests run: 4, Failures: 1"
    | [^\w\n]{{0,80}} (?:(?:Found|Tests?|Files|Suites)\W{{1,20}}){{0,2}} (?:\d[\w% ]{{1,20}},[ ]){{0,4}}
      [1-9]\d*[ ] (?: (?:tests?[ ])? fail(?:ed|ing)?\b | problems?[ ]\([1-9] | Error\(s | files?[ ]would[ ]be
                    | (?:failure|error|issue|offense)s? (?=[,.:\r\n]|[ ](?:in|generated|detected|occurred)\b) )
    | [ #ℹ]* (?:[\w ]{{1,20}}:[ ]+\d+,[ ]){{0,4}} (?:Failed:|Failures:|Errors:|fail)[ ]+[1-9]\d*[,\r\n]
    | error\[\w+\]: | panic:[ ] | CONFLICT[ ]\( | npm[ ](?:ERR!|error) | g?make\S{{1,9}}[ ]\*\*\*
    | Code[ ]style[ ]issues
)"""
# What any program may say as it gives up.
_COMPLAINT = rf"""(?x) \n {PREFIX} (?:
      (?:[\w./│-]+:?[ ]|PHP[ ])? (?: (?:parse[ ]|[Ff]atal[ ])? (?:[Ee]rror|[Ff]atal):[ ] | (?:ERROR|FATAL)[: ] )
      (?![ ]*0\b)
    | (?:Unhandled[ ]exception\.[ ])? [\w.]*(?:Error|Exception)(?:[ ]\[\w+\])?:\s (?![ ]*0\b)
    | Traceback[ ]\( | Exception[ ]in[ ]thread | thread[ ].{{1,200}}panicked | .{{1,300}}\(\w+Error\)\s
    | (?:[Ff]ailed|Unable)[ ]to[ ] | Cannot[ ] | Could[ ]not[ ] | error[ ]\w | Error[ ]response | CMake[ ]Error | E:[ ]
    | (?:[\w./()@-]+: .{{0,200}} | .{{0,200}}:[ ]) (?:{SYSTEM_ERROR}) | sh:.{{1,200}}not[ ]found
    | .{{0,60}} \b(?:[Cc]ommand|[Bb]uild|[Tt]ests?|script|subcommand)[ ]failed (?=[.(]|[ ](?:with|in|\())
    | exit[ ]status[ ][1-9] | Segmentation[ ]fault | curl:[ ]\(\d | [ ]?ERR_
)"""
# How a test runner or a build sums up when all went well.
_APPROVAL = r"(?m)^(?:PASS\b|OK\b|ok +\t|.{0,40}(?:\b[1-9]\d* pass(?:ed|ing)| 0 failures|BUILD SUCCESS|Build succeeded))"
# Anywhere in a prompt, but not in source code that would print it.
_QUOTED = rf"""(?x) (?:[Ee]rror(?:\[\w+\]|[ ][A-Z]+\d+)?|Exception|fatal|undefined|failed(?:[ ]to[ ][^:\n]{{1,80}})?)
    :\s+[^%{{\s] | ERROR[]: ] | Traceback[ ]\( | \n[ \t]+at[ ].{{1,200}}:\d+\) | {SYSTEM_ERROR}"""


def plain(output: str) -> str:
    """Both ends of it, without colours, and without the line numbers of a tool that read it from a file."""
    if len(output) > 2 * _ENDS:
        output = output[:_ENDS] + "\n" + output[-_ENDS:].partition("\n")[2]
    if re.match(_LINE_NUMBER, output):
        output = re.sub(_LINE_NUMBER, "", output)
    return re.sub(_COLOUR, "", output) if "\x1b" in output else output


def shows_failure(output: str) -> bool:
    """Whether a run failed, whatever its exit status. A pipe into `tail` hides that status.

    A program stops at what ends it. So it lived through a complaint in the middle of a long log, or before an approval.
    """
    text = plain(output).strip()
    ending = "\n".join(text.rsplit("\n", _LAST_LINES)[-_LAST_LINES:])
    unapproved = re.split(_APPROVAL, ending)[-1]
    return bool(re.search(_VERDICT, f"\n{text}\n") or re.search(_COMPLAINT, f"\n{unapproved}\n"))


def quotes_failure(prompt: str) -> bool:
    """Whether a person has pasted an error. It may be indented, or follow their own words and a colon."""
    text = plain(prompt)
    unframed = re.sub(r"(?m)^[ \t>`]+|(?<=[a-z]): +|`", "\n", text)
    return bool(
        re.search(_QUOTED, text) or re.search(_VERDICT, f"\n{unframed}\n")
    ) or shows_failure(text)
