"""The filters of a search.

A scope *admits* passages before anything is ranked, without reading their text. Some filters need
the text, and the scope *confirms* those once a passage has been read.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from klodmem._disk.projects import (
    base_name,
    ignores_case,
    is_on_windows,
    path_in_main_checkout,
    spelling,
)
from klodmem._errors import NotFoundError, UsageError
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, Phrase
from klodmem._model import (
    ALWAYS,
    HISTORY_FORMS,
    NOTE_FORMS,
    Form,
    Note,
    Passage,
    Source,
    Transcript,
)
from klodmem._search.changes import changed_by
from klodmem._search.matcher import Matcher
from klodmem._search.projects import Projects
from klodmem._search.query import parse_word_list
from klodmem._search.refs import copies_of
from klodmem._search.request import Request
from klodmem._text import tokens
from klodmem._text.cut import PASSAGE
from klodmem._text.failures import quotes_failure

# Calls that speak of files at length, and touch none.
_TOUCHING_NO_FILE = (Form.DELEGATE, Form.TO_DO)
# Prompts that may hold a pasted error, though their form does not say so.
_MAY_QUOTE_ERROR = frozenset({Form.CORRECTION, Form.ASIDE, Form.BULK})
_LONGEST_PATH = 300  # characters


class AskingTurn(NamedTuple):
    """The turn that is asking. It is never a hit, since it would be its own best one."""

    session: str
    starts: dict[int, int]  # for each transcript of that session, the id at which the turn starts

    def end_of(self, owner: int) -> int:
        """Return the id before which a transcript's passages are of the past."""
        return self.starts.get(owner, rowids.last_id(owner))

    def remove_from(self, ids: list[int]) -> list[int]:
        """Return some ids without those of this turn, in any order."""
        if not self.starts:
            return ids
        kept = sorted(ids)
        for owner, start in self.starts.items():
            first = bisect_left(kept, start)
            end = bisect_right(kept, rowids.last_id(owner))
            del kept[first:end]
        return kept


class NoteScope:
    """The filters, applied to notes."""

    def __init__(self, snapshot: Snapshot, projects: Projects, request: Request) -> None:
        self._snapshot = snapshot
        self._request = request
        self._workspaces = projects.named(request.project) if request.project else None
        self._excluded: set[int] = set()
        phrases = [phrase for term in parse_word_list(request.without) for phrase in term.phrases]
        if phrases:
            ids = snapshot.words.find(Lookup([phrases], NOTE_FORMS))
            self._excluded = rowids.owners_of(ids)

    def admits(self, note: Note) -> bool:
        """Tell whether a note passes every filter."""
        request = self._request
        return (
            self._is_in_project(note)
            and request.type.lower() in ("", note.type)
            and request.agent in ("", note.agent)
            and request.since <= note.time <= request.until
            and note.id not in self._excluded
        )

    def _is_in_project(self, note: Note) -> bool:
        """Apply `project`. What is kept for no project, as the user's CLAUDE.md is, is in all."""
        if self._workspaces is None or note.workspace in self._workspaces:
            return True
        return not note.slug and note.source in (Source.MEMORY, Source.INSTRUCTIONS)


class HistoryScope:
    """The filters, applied to messages.

    `owners` holds the transcripts that may have a hit, or is None if all may. `forms` holds the
    forms that a hit may have.
    """

    def __init__(
        self, snapshot: Snapshot, projects: Projects, request: Request, asking: AskingTurn
    ) -> None:
        self._snapshot = snapshot
        self._request = request
        self.asking = asking
        self.forms = _forms_for(request)
        self.excluded = parse_word_list(request.without)
        self._file = _FileFilter(request.file) if request.file else None
        self._parts: dict[int, list[Passage]] = {}  # of a message, by the id of each
        self._is_excluded: dict[int, bool] = {}  # by the id of a message
        self.owners = self._passing_transcripts(projects)

    def _passing_transcripts(self, projects: Projects) -> set[int] | None:
        """Apply the filters that rule out whole transcripts. Return None if none is given."""
        request = self._request
        filters = self._snapshot.filters
        passing = []
        if request.project:
            passing.append(filters.in_workspaces(projects.named(request.project)))
        if request.agent:
            passing.append(filters.of_agent(request.agent))
        if request.session:
            passing.append(_transcripts_of_session(self._snapshot, request.session))
        if request.branch:
            passing.append(filters.on_branch(request.branch))
        if request.period != ALWAYS:
            passing.append(filters.active_in(request.period))
        if request.file:
            passing.append(rowids.owners_of(self._naming_the_file))
        return set.intersection(*passing) if passing else None

    @cached_property
    def _naming_the_file(self) -> set[int]:
        """Return the passages that hold the words of the file's name."""
        name = Phrase.of(base_name(self._request.file))
        return set(self._snapshot.words.find(Lookup([[name]], self.forms)))

    @cached_property
    def _passing_in_part(self) -> set[int]:
        """Return the transcripts of which only some messages may be of the period or branch."""
        if self._request.branch:
            return self.owners or set()
        if self._request.period == ALWAYS:
            return set()
        return self._snapshot.filters.straddling(self._request.period)

    def admit(self, ids: Iterable[int]) -> list[int]:
        """Return the passages that pass, as far as can be told without their text."""
        kept = list(ids)
        if self._file:
            kept = list(self._naming_the_file.intersection(kept))
        if self.owners is not None:
            kept = rowids.with_owner(kept, self.owners)
        if self.forms != HISTORY_FORMS:
            kept = rowids.with_form(kept, self.forms)
        if self._passing_in_part:
            kept = self._of_period_and_branch(kept)
        kept = self._without_shadowed_logs(kept)
        return self.asking.remove_from(kept)

    def _of_period_and_branch(self, ids: list[int]) -> list[int]:
        """Remove the passages whose own time or branch does not pass."""
        request = self._request
        unsure = rowids.with_owner(ids, self._passing_in_part)
        passing = self._snapshot.filters.written_in(unsure, request.period, request.branch)
        failing = set(unsure).difference(passing)
        return [id for id in ids if id not in failing]

    def _without_shadowed_logs(self, ids: list[int]) -> list[int]:
        """Remove the logged prompts of sessions that have a fuller copy."""
        logs = rowids.owners_of(rowids.with_form(ids, {Form.LOGGED}))
        if not logs:
            return ids
        shown = rowids.owners_of(ids) - self._snapshot.filters.shadowed(logs)
        return rowids.with_owner(ids, shown)

    def confirms(self, passage: Passage) -> bool:
        """Tell whether a passage that was admitted passes by its text too."""
        if self._is_logged_copy(passage):
            return False
        must_quote_error = self._request.kind == "error" and passage.form in _MAY_QUOTE_ERROR
        if must_quote_error and not quotes_failure(passage.text):
            return False
        if self._file and not self._is_about_file(self._file, passage):
            return False
        return not self._holds_excluded_word(passage)

    def _is_logged_copy(self, passage: Passage) -> bool:
        """Tell whether a passage is a logged prompt that a transcript has too."""
        if passage.form is not Form.LOGGED:
            return False
        session = self._snapshot.transcripts[passage.owner].session
        return self._snapshot.filters.has_original(session, passage)

    def _is_about_file(self, file: "_FileFilter", passage: Passage) -> bool:
        """Apply `file` and `changed`."""
        transcript = self._snapshot.transcripts[passage.owner]
        if self._request.changed:
            paths = changed_by(self._snapshot, passage)
            return any(file.is_at(path, transcript) for path in paths)
        if passage.file:
            return file.is_at(passage.file, transcript)
        if passage.form in _TOUCHING_NO_FILE:
            return False
        return file.is_named_in(passage.text, transcript)

    def _holds_excluded_word(self, passage: Passage) -> bool:
        """Apply `without` to the whole message of a passage."""
        if not self.excluded:
            return False
        parts = self.parts(passage)
        message_id = parts[0].id
        if message_id not in self._is_excluded:
            text = "".join(part.text for part in parts)
            self._is_excluded[message_id] = bool(Matcher(self.excluded).find(text))
        return self._is_excluded[message_id]

    def parts(self, passage: Passage) -> list[Passage]:
        """Return all passages of a passage's message. A long one is read only once."""
        if is_whole_message(passage):
            return [passage]
        if passage.id not in self._parts:
            parts = self._snapshot.whole(passage)
            self._parts.update((part.id, parts) for part in parts)
        return self._parts[passage.id]


def is_whole_message(passage: Passage) -> bool:
    """Tell whether a passage is surely all of its message: no text is cut into shorter parts."""
    return not passage.part and len(passage.text) < PASSAGE // 4


def _forms_for(request: Request) -> frozenset[Form]:
    """Return the forms that a message must have to pass a request's filters."""
    forms = request.forms & HISTORY_FORMS
    if request.kind == "error" and Form.PASTED in forms:
        forms |= _MAY_QUOTE_ERROR
    return forms


def _transcripts_of_session(snapshot: Snapshot, session: str) -> set[int]:
    """Return the copies and the subagents of the session that an id or a ref names."""
    handle = session.partition(":")[0].removeprefix("agent-")
    try:
        copies = copies_of(snapshot, handle, "session")
    except NotFoundError as error:
        copies = snapshot.transcripts.in_session(handle)  # only its subagents may be left
        if not copies:
            raise UsageError(f"{error} Give a session id, or the handle from a hit.") from None
    members = snapshot.transcripts.in_session(copies[0].session)
    family = [member for member in members if member.family == copies[0].name]
    return {transcript.id for transcript in copies + family}


class _FileFilter:
    """Tells whether a path means the file that was asked for, by its full path or its ending."""

    def __init__(self, given: str) -> None:
        path = given.replace("\\", "/")
        self._path = path.removeprefix("./").removeprefix("~/").rstrip("/")
        self._identity = path_in_main_checkout(given) if _is_absolute(self._path) else ""
        name = base_name(self._path)
        if not tokens.words(name):
            raise UsageError("`file` must be a path or its ending, such as src/app.py.")
        # The file's name, unless it is only the start of a longer one, as in auth.pyc.
        self._name = re.compile(re.escape(name) + r"(?![\w-]|\.\w)", re.IGNORECASE)
        # The characters of a path, at the end of a text.
        self._folders = re.compile(r"[\w./\\:@+~-]*\Z")

    def is_at(self, path: str, transcript: Transcript) -> bool:
        """Tell whether a path that a transcript gives is that of the file."""
        if not self._identity:
            return _ends_with(path, self._path, transcript)
        if not _is_absolute(path):
            return False
        if transcript.machine:
            # Another machine's path says nothing of this disk, so only its spelling is compared.
            return spelling(path.replace("\\", "/")) == spelling(self._path)
        return path_in_main_checkout(path) == self._identity

    def is_named_in(self, text: str, transcript: Transcript) -> bool:
        """Tell whether a text names the file, by its whole path or any ending of it."""
        for name in self._name.finditer(text):
            before = text[max(name.start() - _LONGEST_PATH, 0) : name.start()]
            folders = self._folders.findall(before)[0]
            written = (folders + name[0]).lstrip("@").removeprefix("./")
            if self.is_at(written, transcript):
                return True
            if not _is_absolute(written) and _ends_with(self._path, written, transcript):
                return True
        return False


def _is_absolute(path: str) -> bool:
    """Tell whether a path is absolute on any system."""
    return path.startswith(("/", "\\")) or is_on_windows(path)


def _ends_with(path: str, ending: str, transcript: Transcript) -> bool:
    """Tell whether a path ends in some whole names. Case matters if it does on that disk."""
    path = spelling(path.replace("\\", "/"))
    ending = spelling(ending.replace("\\", "/"))
    is_local = not transcript.machine
    if is_on_windows(path) or (is_local and ignores_case(transcript.cwd)):
        path = path.casefold()
        ending = ending.casefold()
    return f"/{path}".endswith(f"/{ending}")
