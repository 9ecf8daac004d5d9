"""The filters. Most decide from a row's id, before anything is ranked; the rest once its text is read."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from klodmem._disk.projects import base_name, file_identity, ignores_case, is_on_windows, spelling
from klodmem._errors import NotFoundError, UsageError
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, Phrase
from klodmem._model import ALWAYS, HISTORY_FORMS, NOTE_FORMS, Form, Note, Passage, Source
from klodmem._search.changes import changed_by
from klodmem._search.matcher import Matcher
from klodmem._search.projects import Projects
from klodmem._search.query import parse_excluded
from klodmem._search.refs import copies_of
from klodmem._search.request import Request
from klodmem._text import tokens
from klodmem._text.cut import PASSAGE
from klodmem._text.failures import quotes_failure

_NAMING = frozenset(form for form in HISTORY_FORMS if form.role != "tool")
# Their calls speak of files at length, and touch none.
_TALKING = (Form.DELEGATE, Form.TO_DO)
_MAY_QUOTE = frozenset(
    {Form.CORRECTION, Form.ASIDE, Form.BULK}
)  # prompts whose form hides a pasted error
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
        self._snapshot, self._request = snapshot, request
        self._workspaces = projects.named(request.project) if request.project else None
        excluded = [phrase for term in parse_excluded(request.without) for phrase in term.phrases]
        self._excluded = rowids.owners_of(
            snapshot.words.find(Lookup([excluded], NOTE_FORMS)) if excluded else ()
        )

    def admits(self, note: Note) -> bool:
        request = self._request
        # What is kept for no project in particular, such as the user's CLAUDE.md, is every project's.
        is_everywhere = not note.slug and note.source in (Source.MEMORY, Source.INSTRUCTIONS)
        return (
            (self._workspaces is None or note.workspace in self._workspaces or is_everywhere)
            and request.type.lower() in ("", note.type)
            and request.agent in ("", note.agent)
            and request.since <= note.time <= request.until
            and note.id not in self._excluded
        )


class HistoryScope:
    def __init__(
        self, snapshot: Snapshot, projects: Projects, request: Request, asking: AskingTurn
    ) -> None:
        self._snapshot, self._request, self.asking = snapshot, request, asking
        self.forms = request.forms & (_NAMING if request.file else HISTORY_FORMS)
        if request.kind == "error" and Form.PASTED in self.forms:
            self.forms |= _MAY_QUOTE
        self.excluded = parse_excluded(request.without)
        self._file = _File(request.file) if request.file else None
        self._messages: dict[int, list[Passage]] = {}
        self._is_excluded = cache(self._holds_excluded)
        sets = list(self._passing_transcripts(projects))
        self.owners = (
            set.intersection(*sets) if sets else None
        )  # the transcripts that may hold a hit

    def _passing_transcripts(self, projects: Projects) -> Iterator[set[int]]:
        request, filters = self._request, self._snapshot.filters
        if request.project:
            yield filters.in_workspaces(projects.named(request.project))
        if request.agent:
            yield filters.of_agent(request.agent)
        if request.session:
            yield _session_owners(self._snapshot, request.session)
        if request.branch:
            yield filters.on_branch(request.branch)
        if request.period != ALWAYS:
            yield filters.active_in(request.period)
        if request.file:
            yield rowids.owners_of(self._naming)

    @cached_property
    def _naming(self) -> set[int]:
        """The passages that hold the file's name."""
        return set(
            self._snapshot.words.find(
                Lookup([[Phrase.of(base_name(self._request.file))]], self.forms)
            )
        )

    @cached_property
    def _unsure(self) -> set[int]:
        """The transcripts of which only some messages may be of the period or the branch."""
        if self._request.branch:
            return self.owners or set()
        period = self._request.period
        return set() if period == ALWAYS else self._snapshot.filters.straddling(period)

    def admit(self, ids: Iterable[int]) -> list[int]:
        """Those that pass, as far as can be told without their text."""
        filters = self._snapshot.filters
        kept = list(self._naming.intersection(ids) if self._file else ids)
        if self.owners is not None:
            kept = rowids.with_owner(kept, self.owners)
        if self.forms != HISTORY_FORMS:
            kept = rowids.with_form(kept, self.forms)
        if self._unsure and (unsure := rowids.with_owner(kept, self._unsure)):
            passing = filters.written_in(unsure, self._request.period, self._request.branch)
            kept = list(set(kept).difference(unsure).union(passing))
        if logs := rowids.owners_of(rowids.with_form(kept, {Form.LOGGED})):
            kept = rowids.with_owner(kept, rowids.owners_of(kept) - filters.shadowed(logs))
        return self.asking.cut_from(kept)

    def confirms(self, passage: Passage) -> bool:
        """Whether one that was admitted passes by its text too."""
        snapshot, transcript = self._snapshot, self._snapshot.transcripts[passage.owner]
        if passage.form is Form.LOGGED and snapshot.filters.has_original(
            transcript.session, passage
        ):
            return False
        if (
            self._request.kind == "error"
            and passage.form in _MAY_QUOTE
            and not quotes_failure(passage.text)
        ):
            return False
        if self._file and self._request.changed:
            if not any(
                self._file.is_at(path, transcript.cwd) for path in changed_by(snapshot, passage)
            ):
                return False
        elif self._file and not self._file.is_named_by(passage, transcript.cwd):
            return False
        return not (self.excluded and self._is_excluded(self.parts(passage)[0]))

    def _holds_excluded(self, first: Passage) -> bool:
        return bool(Matcher(self.excluded).find("".join(part.text for part in self.parts(first))))

    def parts(self, passage: Passage) -> list[Passage]:
        """All of its message."""
        if is_whole(passage):
            return [passage]
        if passage.id not in self._messages:
            parts = self._snapshot.whole(passage)
            self._messages.update((part.id, parts) for part in parts)
        return self._messages[passage.id]


def is_whole(passage: Passage) -> bool:
    """Whether it is too short to be only the first part of a message."""
    return not passage.part and len(passage.text) < PASSAGE // 4


class _File:
    def __init__(self, given: str) -> None:
        self._path = given.replace("\\", "/").removeprefix("./").removeprefix("~/").rstrip("/")
        self._identity = file_identity(given) if _is_absolute(self._path) else ""
        if not tokens.words(name := base_name(self._path)):
            raise UsageError("`file` must be a path or its ending, such as src/app.py.")
        self._mention = re.compile(re.escape(name) + r"(?![\w-]|\.\w)", re.IGNORECASE)

    def is_named_by(self, passage: Passage, cwd: str) -> bool:
        """A call is about its own file. Other text may name a file by any ending of its path."""
        if passage.file:
            return self.is_at(passage.file, cwd)
        if passage.form in _TALKING:
            return False
        text = passage.text
        for match in self._mention.finditer(text):
            before = _PATH_BEFORE.search(text[max(match.start() - 300, 0) : match.start()])
            written = ((before[0] if before else "") + match[0]).lstrip("@").removeprefix("./")
            if self.is_at(written, cwd) or (
                not _is_absolute(written) and _ends_with(self._path, written, cwd)
            ):
                return True
        return False

    def is_at(self, path: str, cwd: str) -> bool:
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
    members = snapshot.transcripts.in_session(copies[0].session)
    return {each.id for each in copies} | {
        each.id for each in members if each.family == copies[0].name
    }
