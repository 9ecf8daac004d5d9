"""The small pieces that all replies share, and how a reply is dressed: plainly here, in colour by the CLI."""

import os
import re
import shlex
import sys
from collections.abc import Iterable
from datetime import datetime

from klodmem._agents import CLAUDE
from klodmem._answers.results import Resume, Session
from klodmem._model import Form, Source
from klodmem._search.refs import shown_ref
from klodmem._search.snippets import Snippet
from klodmem._text.clean import one_line

_PLAIN_WORD = re.compile(
    r"-{0,2}[a-z]+"
)  # a program or an option, which PowerShell would not take in quotes
_SOURCES = {Source.ARCHIVE: "archived", Source.PROMPT_LOG: "prompts only"}


class Style:
    """For a model. Only `hit` starts a line with a ref, and indexed text never starts one at all."""

    budget = 19_000
    listing_budget = 7_500  # for sessions, which get less detail the more there are

    def heading(self, text: str) -> str:
        return f"# {text}"

    def hit(self, ref: str, label: str, snippet: Snippet, remark: str = "") -> str:
        """The snippet may be an excerpt of several lines."""
        start = " ".join(filter(None, (shown_ref(ref), label, remark, snippet.text)))
        return start.replace("\n", "\n| ")

    def related(self, relation: str, ref: str, snippet: Snippet) -> str:
        """A message that belongs to the hit above it."""
        return self.detail(f"{relation} {ref} {snippet.text}".replace("\n", "\n  | "))

    def cut(self, text: str, width: int) -> str:
        """A name or title on one line. A front that has room for more may give more."""
        return one_line(text, width)

    def line(self, text: str) -> str:
        return text

    def paragraph(self, text: str) -> str:
        return text

    def detail(self, text: str) -> str:
        return f"  {text}"

    def gap(self) -> list[str]:
        return []

    def note_ref(self, ref: str) -> str:
        return ref

    def body(self, text: str, form: Form) -> str:
        return "\n".join(f"| {line}" for line in text.split("\n"))

    def notice(self, text: str) -> str:
        return f"Note: {one_line(text, 700)}"

    def read(self, ref: str, offset: int = 0) -> str:
        """How to ask for a ref."""
        return f"ref={shown_ref(ref)} offset={offset}" if offset else f"ref={shown_ref(ref)}"

    def argument(self, name: str, value: object) -> str:
        return f"{name}={value}"

    def invitation(self) -> str:
        return "Read one with ref=."


def fitting(blocks: Iterable[str], room: int) -> list[str]:
    """As many as fit, and at least one."""
    taken: list[str] = []
    for block in blocks:
        room -= len(block) + 1
        if taken and room < 0:
            break
        taken.append(block)
    return taken


def label(form: Form, kind: str = "") -> str:
    kind = kind or form.kind
    return form.role if kind == "message" else kind


def day(milliseconds: int) -> str:
    return minute(milliseconds)[:10]


def minute(milliseconds: int) -> str:
    try:
        return (
            f"{datetime.fromtimestamp(milliseconds / 1000):%Y-%m-%d %H:%M}"
            if milliseconds
            else "undated"
        )
    except (OSError, OverflowError, ValueError):
        return "undated"


def period(first: int, last: int) -> str:
    start, end = minute(first), minute(last)
    return start if start == end else f"{start} to {end[11:] if start[:10] == end[:10] else end}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short_path(path: str, width: int = 200) -> str:
    home = os.path.expanduser("~")
    path = one_line("~" + path[len(home) :] if path.startswith(home + os.sep) else path, 2000)
    return path if len(path) <= width else "…" + path[1 - width :]


def agent_mark(agent: str) -> str:
    return "" if agent == CLAUDE.name else agent


def heading_of(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def provenance(session: Session) -> list[str]:
    """What sets a session apart from an ordinary one of the user's."""
    transcript = session.transcript
    marks = [agent_mark(transcript.agent), session.parent and f"subagent of {session.parent}"]
    marks += [
        _SOURCES.get(transcript.source, ""),
        transcript.origin and f"from {short_path(transcript.origin, 80)}",
    ]
    marks += ["run by a program"] if transcript.is_scripted else []
    return list(filter(None, marks))


def quote(text: str) -> str:
    """For this system's shell. Control characters neither reach the terminal nor are lost."""
    return _quote_for_powershell(text) if sys.platform == "win32" else _quote_for_posix(text)


def _quote_for_powershell(text: str) -> str:
    if text.isprintable():
        return "'" + "".join(c * 2 if c in "'‘’‚‛" else c for c in text) + "'"
    return (
        '"'
        + "".join(c if c.isalnum() else f"$([char]::ConvertFromUtf32({ord(c)}))" for c in text)
        + '"'
    )


def _quote_for_posix(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    octal = "".join(
        chr(b) if chr(b).isalnum() and b < 128 else f"\\{b:03o}" for b in os.fsencode(text)
    )
    return f"\"$(printf '{octal}')\""


def resume_command(resume: Resume) -> str:
    command = " ".join(
        word if _PLAIN_WORD.fullmatch(word) else quote(word) for word in resume.command
    )
    return (
        _for_powershell(resume, command) if sys.platform == "win32" else _for_posix(resume, command)
    )


def _for_powershell(resume: Resume, command: str) -> str:
    """Windows PowerShell 5.1 has no `&&`."""
    for name, value in resume.environment.items():
        command = f"$env:{name} = {quote(value)}; {command}"
    return (
        f"Set-Location -LiteralPath {quote(resume.folder)}; if ($?) {{ {command} }}"
        if resume.folder
        else command
    )


def _for_posix(resume: Resume, command: str) -> str:
    folder = "./" + resume.folder if resume.folder.startswith("-") else resume.folder
    if folder.endswith("\n"):  # a shell drops a final newline from what a command prints
        folder += "/"
    for name, value in resume.environment.items():
        command = f"{name}={quote(value)} {command}"
    return f"cd {quote(folder)} && {command}" if folder else command
