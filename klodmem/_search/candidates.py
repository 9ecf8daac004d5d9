"""The third step of a search: the passages worth scoring, and which terms they hold.

The cost must not grow with the history, so there are two ways to nominate. A rare term nominates every passage that
holds it. Common terms nominate the latest passages that hold several of them, and one does so alone only if there are
too few candidates without it.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from klodmem._index import rowids
from klodmem._index.schema import Table
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, forms_by_table
from klodmem._model import COMMANDS, HISTORY_FORMS, NOTE_FORMS, Corpus, Form, Note, Passage, Period
from klodmem._search.matches import Match, match_of, note_precedence, note_record
from klodmem._search.projects import Projects
from klodmem._search.request import Request
from klodmem._search.scope import AskingTurn, HistoryScope, NoteScope
from klodmem._search.terms import Mask, Terms, mask_of
from klodmem._search.vocabulary import Vocabulary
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


# In passages
_BUDGET = 12_000  # for all the rare terms
_RARE = 4_500
_TOOL_COST = 5  # a passage of tool traffic is so much less likely to be the answer
_DEMANDED = 20_000  # for a quoted phrase
_TOGETHER = 150
_ENOUGH = 150
_ALONE = 2_500  # and so how far the hits of a common term can be paged
_COMMANDS = 1_500
_SCANNED = 60_000  # that may be looked through around the candidates


class _Posting(NamedTuple):
    """One term's list of passages in one table."""

    number: int
    table: Table
    size: int


class Candidates:
    def __init__(
        self, snapshot: Snapshot, corpus: History | Notes, terms: Terms, *, oldest: bool
    ) -> None:
        self._words, self._corpus, self._terms, self._oldest = snapshot.words, corpus, terms, oldest
        self.held: dict[int, Mask] = {}  # by id, as far as is known
        self.is_pruned = False  # whether passages with only common terms were left out
        self._wanted = forms_by_table(frozenset(corpus.lookup.forms))
        self._main = next(iter(self._wanted))
        self._effort = min(
            1 + (len(terms.shares) - 1) / 2, 2.5
        )  # the budgets grow by half for each further wording
        self._is_narrow = (
            corpus.share < 0.3
        )  # only then does it pay to filter a whole list inside the index
        self._common: list[_Posting] = []  # the most telling first
        self._nominate_rare()
        self._nominate_together()
        self.ids = self._admitted()
        self._nominate_alone()
        self.common = mask_of(posting.number for posting in self._common)

    def _postings(self) -> list[_Posting]:
        """The cheapest for its weight first."""
        terms = self._terms
        postings = [
            _Posting(n, *rows) for n, known in enumerate(terms.known) for rows in known.rows.items()
        ]
        used = [posting for posting in postings if posting.size and terms.weight[posting.number]]
        return sorted(used, key=lambda posting: self._cost(posting) / terms.weight[posting.number])

    def _cost(self, posting: _Posting) -> float:
        size = posting.size * self._corpus.share if self._is_narrow else posting.size
        return size if posting.table == self._main else size * _TOOL_COST

    def _nominate_rare(self) -> None:
        room = _BUDGET * self._effort
        lookup = (
            self._corpus.lookup if self._is_narrow else self._corpus.lookup._replace(owners=None)
        )
        for posting in self._postings():
            if self._terms.known[posting.number].term.required:
                self.is_pruned |= self._nominate([posting], _DEMANDED) == _DEMANDED
            elif self._cost(posting) <= min(room, _RARE * self._effort):
                room -= self._cost(posting)
                # Whatever their form, since one that is filtered out still lends its words to its neighbours.
                self._mark([posting], lookup._replace(forms=forms_by_table()[posting.table]))
            else:
                self._common.append(posting)

    def _nominate_together(self) -> None:
        for table in self._wanted:
            for shares in self._terms.shares if table == self._main else self._terms.shares[:1]:
                common = [
                    each
                    for each in self._common
                    if each.table == table and each.number in shares.words
                ][:4]
                while len(common) > 1 and self._nominate(common, _TOGETHER) < _TOGETHER:
                    common.pop()

    def _nominate_alone(self) -> None:
        if all(shares.required for shares in self._terms.shares):
            return
        lookup = self._corpus.lookup
        for posting in self._nominating():
            if len(self.ids) >= _ENOUGH:
                self.is_pruned = True
            else:
                self.is_pruned |= self._nominate([posting], _ALONE) == _ALONE
                self.ids = self._admitted()
        if self._terms.query.wants_command and (commands := COMMANDS.intersection(lookup.forms)):
            self.nominate_in(lookup._replace(forms=commands), _COMMANDS)

    def nominate_in(self, lookup: Lookup, most: int | None = None) -> None:
        """Each common term nominates alone in some small part of the corpus."""
        for posting in self._nominating():
            self._mark(
                [posting],
                lookup._replace(forms=self._wanted[posting.table].intersection(lookup.forms)),
                most,
            )
        self.ids = self._admitted()

    def _nominating(self) -> Iterator[_Posting]:
        wanted = (posting for posting in self._common if posting.table in self._wanted)
        return (posting for posting in wanted if mask_of([posting.number]) & self._terms.nominating)

    def _nominate(self, postings: list[_Posting], most: int) -> int:
        return self._mark(
            postings,
            self._corpus.lookup._replace(forms=self._wanted.get(postings[0].table, ())),
            most,
        )

    def _mark(self, postings: list[_Posting], lookup: Lookup, most: int | None = None) -> int:
        """Notes which passages hold all these terms, and says how many do."""
        groups = [self._terms.known[posting.number].term.phrases for posting in postings]
        ids = self._words.find(lookup._replace(groups=groups), most, oldest=self._oldest)
        held, known, mask = (
            self.held,
            self.held.get,
            mask_of(posting.number for posting in postings),
        )
        for id in self._corpus.asking.cut_from(ids):
            held[id] = known(id, 0) | mask
        return len(ids)

    def _admitted(self) -> list[int]:
        terms = self._terms
        usable = {mask for mask in set(self.held.values()) if mask & terms.nominating}
        if terms.query.has_demands:
            usable = set(filter(terms.meets_demands, usable))
        return self._corpus.admit([id for id, mask in self.held.items() if mask in usable])

    def look_around(self, ids: list[int]) -> None:
        """Look the common terms up in and around these passages. That nominates nothing."""
        room = _SCANNED * self._effort
        for posting in self._common:
            if posting.table in (self._main, "history") and (room := room - posting.size) >= 0:
                self._mark([posting], Lookup([], forms_by_table()[posting.table], around=ids))
