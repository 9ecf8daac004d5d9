"""The command that resumes a session, written for this system's shell so that it can be pasted."""

import re
import shlex
import sys

from klodmem._answers.results import Resume
from klodmem._text.quoting import quote, quote_for_powershell

# A program's name or an option, which PowerShell would not take in quotes.
_PLAIN_WORD = r"-{0,2}[a-z]+"


def resume_command(resume: Resume) -> str:
    """Return the command line that goes to a session's folder and reopens it."""
    words = list(map(_quote_unless_plain, resume.command))
    if resume.has_hand_over:
        words[-1] = _quote_lines(resume.command[-1])
    commands = [" ".join(words)]
    if resume.preparation:
        commands.insert(0, " ".join(map(_quote_unless_plain, resume.preparation)))
    if sys.platform == "win32":
        return _for_powershell(resume, commands)
    return _for_posix(resume, commands)


def _quote_lines(text: str) -> str:
    """Return text as one word that keeps its line breaks, so that a person can read it."""
    lines = text.split("\n")
    if not all(line.isprintable() for line in lines):
        return quote(text)
    if sys.platform != "win32":
        return shlex.quote(text)
    unquoted = [quote_for_powershell(line)[1:-1] for line in lines]
    return "'" + "\n".join(unquoted) + "'"


def _quote_unless_plain(word: str) -> str:
    """Quote anything but a program's name or an option."""
    return word if re.fullmatch(_PLAIN_WORD, word) else quote(word)


def _for_powershell(resume: Resume, commands: list[str]) -> str:
    """Put the variables and the change of folder before commands. PowerShell 5.1 has no `&&`."""
    command = "; ".join(commands)
    for name, value in resume.environment.items():
        command = f"$env:{name} = {quote(value)}; {command}"
    if not resume.folder:
        return command
    return f"Set-Location -LiteralPath {quote(resume.folder)}; if ($?) {{ {command} }}"


def _for_posix(resume: Resume, commands: list[str]) -> str:
    """Put the variables and the change of folder before commands."""
    variables = "".join(f"{name}={quote(value)} " for name, value in resume.environment.items())
    command = " && ".join(variables + each for each in commands)
    folder = resume.folder
    if not folder:
        return command
    if folder.startswith("-"):  # `cd` would take it for an option.
        folder = "./" + folder
    if folder.endswith("\n"):  # A shell drops a final newline from what `printf` prints.
        folder += "/"
    return f"cd {quote(folder)} && {command}"
