"""The command that resumes a session, written for this system's shell so that it can be pasted."""

import shlex
import sys

from klodmem._answers.results import Resume
from klodmem._text.quoting import quote, quote_for_powershell


def resume_command(resume: Resume) -> str:
    """Return the command line that goes to a session's folder and reopens it."""
    words = list(map(quote, resume.command))
    if resume.has_hand_over:
        words[-1] = _quote_lines(resume.command[-1])
    commands = [" ".join(words)]
    if resume.preparation:
        commands.insert(0, " ".join(map(quote, resume.preparation)))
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


def _for_powershell(resume: Resume, commands: list[str]) -> str:
    """Put the variables and the change of folder before commands. PowerShell 5.1 has no `&&`."""
    command = "; ".join(commands)
    for name, value in resume.environment.items():
        command = f"$env:{name} = {quote_for_powershell(value)}; {command}"
    if not resume.folder:
        return command
    folder = quote_for_powershell(resume.folder)
    return f"Set-Location -LiteralPath {folder}; if ($?) {{ {command} }}"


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
