"""What came of a session: the commits that it made, and the pull requests that it opened or linked."""

import re
from typing import NamedTuple

from klodmem._index.snapshot import Snapshot
from klodmem._model import Form, Passage, Period

_COMMITTED = re.compile(r"(?m)^\[[^\]\n]{1,200} ([0-9a-f]{7,40})\] (.+)")
_LOGGED = re.compile(r"(?m)^\W{0,4}([0-9a-f]{7,40}) (?:\([^)\n]{1,200}\) )?(.+)")
_MESSAGE = re.compile(
    r"""\bcommit\b[^\n|&;]{0,200}?(?:<<-?\s?['"]?\w+['"]?[^\n]*\n\s*(.+)|m[ =]?"(?!\$\()([^"\n]+)|m[ =]?'([^'\n]+))"""
)
_QUIET = re.compile(r"\bcommit\b[^\n|&;]{0,200}?(?: -a?q| --quiet)")
_PULL_URL = re.compile(r"https?://[\w./:-]{1,200}/(?:pull|merge_requests)/(\d+)")
_OPENING = re.compile(r"\b(?:pr|mr) create\b|\A\S*create_pull_request")
_TITLE = re.compile(r"""(?:--title|-t|title:)[ =](?:"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)')""")


class Outcome(NamedTuple):
    id: str  # a commit's hash, if git printed it, or a pull request's number
    subject: str
    row: int  # the id of the message that tells of it
    line: int
    time: int
    url: str = ""  # empty for a commit
    is_only_linked: bool = False

    @property
    def deed(self) -> str:
        verb = "linked PR #" if self.is_only_linked else "opened PR #" if self.url else "made commit "
        return f"{verb}{self.id} {self.subject}".strip()


def outcomes_in(snapshot: Snapshot, owner: int, period: Period) -> list[Outcome]:
    found: list[Outcome] = []
    for row in snapshot.rows(snapshot.ids(owner, period, (Form.SHIP, Form.SHIPPED))):
        if row.form is Form.SHIPPED:
            found += _outcomes("", row)
        elif result := snapshot.partner(row):
            found += _outcomes(row.text, result)
    return found


def outcomes_told_by(snapshot: Snapshot, result: Passage) -> list[Outcome]:
    if result.form is Form.SHIPPED:
        return _outcomes("", result)
    call = snapshot.partner(result)
    return _outcomes(call.text, result) if call and call.form is Form.SHIP else []


def distinct(outcomes: list[Outcome]) -> list[Outcome]:
    """In order of time. A pull request that was both opened and linked counts as opened."""
    by_name: dict[str, Outcome] = {}
    for outcome in sorted(outcomes, key=lambda outcome: (not outcome.is_only_linked, outcome.time)):
        by_name[outcome.url or outcome.id or outcome.subject] = outcome
    return sorted(by_name.values(), key=lambda outcome: outcome.time)


def _outcomes(command: str, result: Passage) -> list[Outcome]:
    place = result.id, result.line, result.time
    found = [Outcome(hash, subject.strip(), *place) for hash, subject in _commits(command, result)]
    if not command or _OPENING.search(command):
        titles = iter([quoted or single for quoted, single in _TITLE.findall(command)])
        is_only_linked = result.text.startswith("Linked") or "already exists" in result.text
        for url, number in {match[0]: match[1] for match in _PULL_URL.finditer(result.text)}.items():
            found.append(Outcome(number, next(titles, ""), *place, url, is_only_linked))
    return found


def _commits(command: str, result: Passage) -> list[tuple[str, str]]:
    """A quiet commit prints nothing, though a `git log` after it may."""
    output = result.text
    if (printed := _COMMITTED.findall(output)) or not _QUIET.search(command):
        return printed
    logged = {subject.strip(): hash for hash, subject in reversed(_LOGGED.findall(output))}
    subjects = ["".join(groups).strip() for groups in _MESSAGE.findall(command)]
    went_well = result.form is Form.OUTPUT and "nothing to commit" not in output
    return [(logged.get(subject, ""), subject) for subject in subjects if went_well or subject in logged]
