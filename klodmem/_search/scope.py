"""Which history rows a search may see, decided from their ids before anything is ranked."""

import re
from dataclasses import dataclass, field

from klodmem._errors import NotFoundError, UsageError
from klodmem._index import rowids
from klodmem._index.snapshot import Row, Snapshot
from klodmem._records import Form
from klodmem._search.projects import Projects, folders_of
from klodmem._search.read.refs import copies_of
from klodmem._search.request import Request
from klodmem._text import tokens

_NAMING = frozenset(form for form in Form if form.role != "tool")
# Their calls speak of files at length, and touch none.
_TALKING_TOOLS = ("Agent", "Task", "SendMessage", "TodoWrite", "TaskCreate", "TaskUpdate")
_PATH_BEFORE = re.compile(r"[\w./\\:@+~-]*\Z")


@dataclass(frozen=True, slots=True)
class AskingTurn:
    """The session that is asking, and where its current turn starts in each of its transcripts."""

    session: str = ""
    turn: dict[int, int] = field(default_factory=dict)


class Scope:
    def __init__(self, snapshot: Snapshot, projects: Projects, request: Request, asking: AskingTurn) -> None:
        self._snapshot = snapshot
        self._request = request
        self.asking = asking
        self.forms = request.forms
        self.owners: set[int] | None = None
        self._straddling: set[int] = set()
        self._in_period: dict[int, set[int]] = {}
        if request.project:
            self._narrow(snapshot.launched_in(folders_of(projects.named(request.project))))
        if request.session:
            self._narrow(_session_owners(snapshot, request.session))
        if request.is_timed:
            since, until = request.since, request.until
            active = [period for period in snapshot.periods() if period[1] <= until and period[2] >= since]
            self._narrow({id for id, _, _ in active})
            self._straddling = {id for id, first, last in active if first < since or last > until}
        self.naming: set[int] | None = None
        if request.file:
            self.naming = set(self._rows_naming(request.file))

    def _narrow(self, owners: set[int]) -> None:
        self.owners = owners if self.owners is None else self.owners & owners

    def visible(self, ids: list[int]) -> list[int]:
        """Without the asking turn, and without logged prompts that a transcript holds too."""
        hidden = dict(self.asking.turn)
        if owners := rowids.owners_of(rowids.with_form(ids, {Form.LOGGED})):
            hidden.update(dict.fromkeys(self._snapshot.shadowed(owners), 0))
        return [id for id in ids if id < hidden.get(rowids.owner_of(id), id + 1)] if hidden else ids

    def wanted(self, ids: list[int]) -> list[int]:
        if self.naming is not None:
            ids = [id for id in ids if id in self.naming]
        if self.owners is not None:
            ids = rowids.with_owner(ids, self.owners)
        if len(self.forms) < len(Form):
            ids = rowids.with_form(ids, self.forms)
        if self._straddling:
            ids = [
                id
                for id in ids
                if rowids.owner_of(id) not in self._straddling or id in self.in_period(rowids.owner_of(id))
            ]
        return ids

    def in_period(self, owner: int) -> set[int]:
        if owner not in self._in_period:
            self._in_period[owner] = set(self._snapshot.ids(owner, self._request.since, self._request.until))
        return self._in_period[owner]

    def _rows_naming(self, file: str) -> list[int]:
        path = file.replace("\\", "/").removeprefix("./").removeprefix("~/").rstrip("/")
        name = path.rpartition("/")[2]
        if not (words := tokens.words(name)):
            raise UsageError("`file` must be a path or its ending, such as src/app.py.")
        ids = self._snapshot.words.postings("history", '"' + " ".join(words) + '"')
        ids = self.wanted(rowids.with_form(ids, _NAMING))
        mention = re.compile(re.escape(name) + r"(?![\w-]|\.\w)")
        return [
            row.id
            for start in range(0, len(ids), 500)
            for row in self._snapshot.rows(ids[start : start + 500])
            if _names(row, path, mention)
        ]


def _names(row: Row, path: str, mention: re.Pattern[str]) -> bool:
    """A call is about its own file. Other text may name a file by any ending of its path."""
    if row.entry.file:
        return _ends_with(row.entry.file, path)
    if row.entry.tool in _TALKING_TOOLS:
        return False
    text = row.entry.text
    for match in mention.finditer(text):
        before = _PATH_BEFORE.search(text[max(match.start() - 300, 0) : match.start()])
        written = ((before[0] if before else "") + match[0]).lstrip("@").removeprefix("./")
        if _ends_with(written, path) or _ends_with(path, written):
            return True
    return False


def _ends_with(path: str, ending: str) -> bool:
    path, ending = path.replace("\\", "/"), ending.replace("\\", "/")
    return path == ending or (not ending.startswith("/") and path.endswith("/" + ending))


def _session_owners(snapshot: Snapshot, session: str) -> set[int]:
    handle = session.partition(":")[0].removeprefix("agent-")
    try:
        copies = copies_of(snapshot, handle, "session")
    except NotFoundError as error:
        if not (copies := snapshot.in_session(handle)):  # only its subagents are left
            raise UsageError(f"{error} Give a session id, or the handle from a hit.") from None
    return {transcript.id for transcript in copies + snapshot.in_session(copies[0].name)}
