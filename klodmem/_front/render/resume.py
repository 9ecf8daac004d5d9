"""Commands written for this system's shell, so that they can be pasted."""

import os
import re
import shlex
import sys

from klodmem._answers.results import Resume

# A program's name or an option, which PowerShell would not take in quotes.
_PLAIN_WORD = r"-{0,2}[a-z]+"
# PowerShell ends a quoted string at any of these, unless it is doubled.
_SINGLE_QUOTES = "'‘’‚‛"


def quote(text: str) -> str:
    """Return text as one word. Control characters neither reach the terminal nor are lost."""
    if sys.platform == "win32":
        return _quote_for_powershell(text)
    return _quote_for_posix(text)


def _quote_for_powershell(text: str) -> str:
    """Return text as a PowerShell string, with any control character given by its number."""
    if text.isprintable():
        for mark in _SINGLE_QUOTES:
            text = text.replace(mark, mark * 2)
        return f"'{text}'"
    escaped = []
    for char in text:
        if char.isalnum():
            escaped.append(char)
        else:
            escaped.append(f"$([char]::ConvertFromUtf32({ord(char)}))")
    return '"' + "".join(escaped) + '"'


def _quote_for_posix(text: str) -> str:
    """Return text as a word of a POSIX shell, with any control character written by `printf`."""
    if text.isprintable():
        return shlex.quote(text)
    escaped = []
    for byte in os.fsencode(text):
        char = chr(byte)
        if char.isascii() and char.isalnum():
            escaped.append(char)
        else:
            escaped.append(f"\\{byte:03o}")
    octal = "".join(escaped)
    return f"\"$(printf '{octal}')\""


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
    unquoted = [_quote_for_powershell(line)[1:-1] for line in lines]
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
