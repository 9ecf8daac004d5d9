"""The filters. Most decide from a row's id, before anything is ranked; the rest once its text is read."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from klodmem._disk.projects import base_name, file_identity, ignores_case, is_on_windows, spelling
from klodmem._errors import NotFoundError, UsageError
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Within
from klodmem._model import ALWAYS, Form, Note, Passage, Source
from klodmem._search.projects import Projects
from klodmem._search.query.matcher import Matcher
from klodmem._search.query.parse import parse_excluded
from klodmem._search.refs import copies_of
from klodmem._search.request import Request
from klodmem._text import tokens

_NAMING = frozenset(form for form in Form if form.role != "tool")
# Their calls speak of files at length, and touch none.
_TALKING = (Form.DELEGATE, Form.TO_DO)
_PATH_BEFORE = re.compile(r"[\w./\\:@+~-]*\Z")


class AskingTurn(NamedTuple):
    """The session that is asking, and the id at which its current turn starts in each of its transcripts."""

    session: str
    starts: dict[int, int]

    def end_of(self, owner: int) -> int:
        """The id before which a transcript is the past."""
        return self.starts.get(owner, rowids.last_id(owner))

    def cut_from(self, ids: list[int]) -> list[int]:
        if self.starts:
            ids.sort()
            for owner, start in self.starts.items():
                del ids[bisect_left(ids, start) : bisect_left(ids, rowids.last_id(owner))]
        return ids


class NoteScope:
    def __init__(self, snapshot: Snapshot, projects: Projects, request: Request) -> None:
        self._request = request
        self._launches = projects.named(request.project) if request.project else None
        self._excluded: set[int] = set()
        for term in parse_excluded(request.without):
            self._excluded |= rowids.owners_of(snapshot.words.postings("memory", term.expression))

    def admits(self, note: Note) -> bool:
        request = self._request
        # What is kept for no project in particular, such as the user's CLAUDE.md, is every project's.
        is_everywhere = not note.slug and (note.source is Source.MEMORY or note.type == "instructions")
        return (
            (self._launches is None or note.launch in self._launches or is_everywhere)
            and request.type.lower() in ("", note.type)
            and request.since <= note.time <= request.until
            and note.id not in self._excluded
        )


class HistoryScope:
    def __init__(self, snapshot: Snapshot, projects: Projects, request: Request, asking: AskingTurn) -> None:
        self._snapshot, self._request = snapshot, request
        self.asking = asking
        self.forms = request.forms & _NAMING if request.file else request.forms
        self.excluded = parse_excluded(request.without)
        self._excluded_matcher = Matcher(self.excluded)
        self._file = _File(request.file) if request.file else None
        transcripts = snapshot.filters
        sets = []
        if request.project:
            sets.append(transcripts.launched_in(projects.named(request.project)))
        if request.session:
            sets.append(_session_owners(snapshot, request.session))
        if request.branch:
            sets.append(transcripts.on_branch(request.branch))
        if request.period != ALWAYS:
            sets.append(transcripts.active_in(request.period))
        if self._file:
            sets.append(rowids.owners_of(self._naming))
        self.owners = set.intersection(*sets) if sets else None  # the transcripts that may hold a hit

    @cached_property
    def _naming(self) -> set[int]:
        """The rows that hold the file's name."""
        phrase = '"' + " ".join(tokens.words(base_name(self._request.file))) + '"'
        within = Within(forms=self.forms)
        return {
            *self._snapshot.words.postings("history", phrase, within),
            *self._snapshot.words.postings("tools", phrase, within),
        }

    @cached_property
    def _unsure(self) -> set[int]:
        """The transcripts of which only some messages may be of the period or the branch."""
        if self._request.branch:
            return self.owners or set()
        period = self._request.period
        return set() if period == ALWAYS else self._snapshot.filters.straddling(period)

    def visible(self, ids: list[int]) -> list[int]:
        """Without the asking turn, and without logged prompts that a transcript holds too."""
        ids = self.asking.cut_from(ids)
        if logs := rowids.owners_of(rowids.with_form(ids, {Form.LOGGED})):
            shadowed = self._snapshot.filters.shadowed(logs)
            return rowids.with_owner(ids, rowids.owners_of(ids) - shadowed)
        return ids

    def admit(self, ids: Iterable[int]) -> list[int]:
        """Those that pass, as far as can be told without their text."""
        kept = list(self._naming.intersection(ids) if self._file else ids)
        if self.owners is not None:
            kept = rowids.with_owner(kept, self.owners)
        if len(self.forms) < len(Form):
            kept = rowids.with_form(kept, self.forms)
        if self._unsure and (unsure := rowids.with_owner(kept, self._unsure)):
            passing = self._snapshot.filters.written_in(unsure, self._request.period, self._request.branch)
            kept = list(set(kept).difference(unsure).union(passing))
        return self.visible(kept)

    def confirms(self, row: Passage) -> bool:
        if self._file and not self._file.is_named_by(row, self._snapshot.transcripts[row.owner].cwd):
            return False
        return not self.excluded or not self._excluded_matcher.find(self._whole_text(row))

    def _whole_text(self, row: Passage) -> str:
        """A long message is several rows."""
        if not row.part and len(row.text) < 500:
            return row.text
        rows = self._snapshot.rows_from(self._snapshot.transcripts[row.owner], row.line)
        return "".join(other.text for other in takewhile(lambda other: other.line == row.line, rows))


class _File:
    def __init__(self, given: str) -> None:
        self._path = given.replace("\\", "/").removeprefix("./").removeprefix("~/").rstrip("/")
        self._identity = file_identity(given) if _is_absolute(self._path) else ""
        if not tokens.words(name := base_name(self._path)):
            raise UsageError("`file` must be a path or its ending, such as src/app.py.")
        self._mention = re.compile(re.escape(name) + r"(?![\w-]|\.\w)", re.IGNORECASE)

    def is_named_by(self, row: Passage, cwd: str) -> bool:
        """A call is about its own file. Other text may name a file by any ending of its path."""
        if row.file:
            return self._is(row.file, cwd)
        if row.form in _TALKING:
            return False
        text = row.text
        for match in self._mention.finditer(text):
            before = _PATH_BEFORE.search(text[max(match.start() - 300, 0) : match.start()])
            written = ((before[0] if before else "") + match[0]).lstrip("@").removeprefix("./")
            if self._is(written, cwd) or (not _is_absolute(written) and _ends_with(self._path, written, cwd)):
                return True
        return False

    def _is(self, path: str, cwd: str) -> bool:
        if self._identity:
            return _is_absolute(path) and file_identity(path) == self._identity
        return _ends_with(path, self._path, cwd)


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", "\\")) or is_on_windows(path)


def _ends_with(path: str, ending: str, cwd: str) -> bool:
    path, ending = ("/" + spelling(name.replace("\\", "/")) for name in (path, ending))
    if is_on_windows(path[1:]) or ignores_case(cwd):
        return path.casefold().endswith(ending.casefold())
    return path.endswith(ending)


def _session_owners(snapshot: Snapshot, session: str) -> set[int]:
    handle = session.partition(":")[0].removeprefix("agent-")
    try:
        copies = copies_of(snapshot, handle, "session")
    except NotFoundError as error:
        if not (copies := snapshot.transcripts.in_session(handle)):  # only its subagents are left
            raise UsageError(f"{error} Give a session id, or the handle from a hit.") from None
    return {transcript.id for transcript in copies + snapshot.transcripts.in_session(copies[0].name)}
