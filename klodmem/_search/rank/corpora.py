"""All that differs between ranking messages and ranking notes."""

from collections.abc import Iterable
from itertools import islice

from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup
from klodmem._model import HISTORY_FORMS, NOTE_FORMS, Corpus, Form, Note, Passage, Period
from klodmem._search.projects import Projects
from klodmem._search.query.vocabulary import Vocabulary
from klodmem._search.rank.matches import Match, match_of, note_precedence, note_record
from klodmem._search.request import Request
from klodmem._search.scope import AskingTurn, HistoryScope, NoteScope
from klodmem._search.weights import Weights

Favour = tuple[set[int], float]  # some owners, and the factor that their passages get
_DAY = 86_400_000
_RECENT = 40  # transcripts


class History(HistoryScope):
    name: Corpus = "history"

    def __init__(
        self, snapshot: Snapshot, projects: Projects, request: Request, asking: AskingTurn
    ) -> None:
        super().__init__(snapshot, projects, request, asking)
        self._current = projects.current
        self.vocabulary = Vocabulary(snapshot, HISTORY_FORMS)
        without = [phrase for term in self.excluded for phrase in term.phrases]
        self.lookup = Lookup([], self.forms, self.owners, without)
        # How much of the corpus passes the filters.
        self.share = (
            1.0
            if self.owners is None
            else len(self.owners) / max(snapshot.filters.transcript_count(), 1)
        )

    def favours(self, period: Period | None, w: Weights) -> list[Favour]:
        snapshot = self._snapshot
        favours = [(snapshot.filters.in_workspaces(self._current), w.project)]
        if self.asking.session:
            favours.append(
                (
                    {each.id for each in snapshot.transcripts.in_session(self.asking.session)},
                    w.session,
                )
            )
        if period:  # people talk of a day for some days after it
            favours.append(
                (
                    snapshot.filters.active_in(Period(period.first - _DAY, period.last + 4 * _DAY)),
                    w.period,
                )
            )
        return favours

    def discount(self, passage: Passage, w: Weights) -> float:
        """A program may quote one prompt in dozens of sessions, and a rewound turn was taken back."""
        transcript = self._snapshot.transcripts[passage.owner]
        scripted = w.scripted if transcript.is_scripted else 1
        return scripted * (w.rewound if transcript.was_rewound(passage.line) else 1)

    def in_order(self, owners: set[int]) -> list[int]:
        return self._snapshot.filters.in_order(owners)

    def times(self, ids: list[int]) -> dict[int, int]:
        return self._snapshot.filters.times(rowids.with_form(ids, HISTORY_FORMS - {Form.TITLE}))

    def latest_owners(self) -> set[int]:
        """A session that began long ago may have gone on today."""
        latest = (
            each.id
            for each in self._snapshot.transcripts.by_time(self._request.period, oldest=False)
        )
        return set(
            islice((id for id in latest if self.owners is None or id in self.owners), _RECENT)
        )

    def read(self, ids: list[int]) -> list[Passage]:
        self._snapshot.transcripts.load(rowids.owners_of(ids))
        return list(filter(self.confirms, self._snapshot.rows(ids)))

    def match(self, passage: Passage) -> Match:
        transcript = self._snapshot.transcripts[passage.owner]
        match = match_of(passage, transcript, self._request)
        if passage.form is Form.TITLE and (first := next(self._snapshot.after(passage.id), None)):
            # A title leads to the session's first message, and is one hit with it.
            match = match_of(first, transcript, self._request)
            match.row = passage._replace(line=first.line, time=first.time, branch=first.branch)
            match.text, match.likeness = passage.text, None
        if transcript.session == self.asking.session:
            match.precedence = (False, transcript.precedence)
        return match

    def reranked_text(self, match: Match) -> str:
        return match.text


class Notes(NoteScope):
    name: Corpus = "memory"
    asking = AskingTurn("", {})
    share = 1.0

    def __init__(self, snapshot: Snapshot, projects: Projects, request: Request) -> None:
        super().__init__(snapshot, projects, request)
        self._current = projects.current
        self._notes: dict[int, Note] = {}  # those that the filters have seen
        self._sections: dict[int, list[Passage]] = {}
        self.vocabulary = Vocabulary(snapshot, NOTE_FORMS)
        owners = (
            {note.id for note in snapshot.notes.all() if self.admits(note)}
            if request.filters
            else None
        )
        self.lookup = Lookup([], NOTE_FORMS, owners)

    def admit(self, ids: Iterable[int]) -> list[int]:
        owners = rowids.owners_of(ids := list(ids))
        self._notes.update(
            (note.id, note) for note in self._snapshot.notes.with_ids(owners - self._notes.keys())
        )
        return rowids.with_owner(
            ids, {owner for owner in owners if self.admits(self._notes[owner])}
        )

    def favours(self, _period: Period | None, w: Weights) -> list[Favour]:
        return [
            (
                {note.id for note in self._notes.values() if note.workspace in self._current},
                w.project,
            )
        ]

    def discount(self, _passage: Passage, _w: Weights) -> float:
        return 1

    def in_order(self, owners: set[int]) -> list[int]:
        return sorted(owners, key=lambda owner: (self._notes[owner].time, self._notes[owner].path))

    def times(self, ids: list[int]) -> dict[int, int]:
        return {id: self._notes[rowids.owner_of(id)].time for id in ids}

    def latest_owners(self) -> set[int]:
        return set()

    def read(self, ids: list[int]) -> list[Passage]:
        return self._snapshot.rows(ids)

    def parts(self, passage: Passage) -> list[Passage]:
        if passage.owner not in self._sections:
            self._sections[passage.owner] = self._snapshot.notes.passages(passage.owner)
        return self._sections[passage.owner]

    def match(self, passage: Passage) -> Match:
        """A note is one hit, so all its passages are one record."""
        note = self._notes[passage.owner]
        match = Match(
            passage.id,
            passage.text,
            note.time,
            note_record(note),
            note_precedence(note, self._current),
        )
        match.likeness = (
            note.key,
            note.file_name,
        )  # the same note in another project is a repeat worth counting
        return match

    def reranked_text(self, match: Match) -> str:
        note = self._notes[rowids.owner_of(match.id)]
        return f"{note.name}: {note.description}\n{'' if match.text == note.description else match.text}"
