"""The third step of a search: choosing the passages that are worth scoring.

`History` and `Notes` are the two corpora. They hold all that differs between searching messages
and searching notes, so that the other steps are the same for both.

`Candidates` asks the index which passages hold which terms. That must not take longer as the
history grows. So only a rare term nominates every passage that holds it. Common terms nominate the
latest passages that hold several of them, and one does so alone only if there are too few others.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from heapq import heappop, heappush
from itertools import islice
from typing import NamedTuple

from klodmem._index import rowids
from klodmem._index.schema import Table
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Lookup, forms_by_table
from klodmem._model import (
    COMMANDS,
    DAY_MS,
    HISTORY_FORMS,
    NOTE_FORMS,
    Corpus,
    Form,
    Note,
    Passage,
    Period,
)
from klodmem._search.matches import (
    Match,
    message_likeness,
    message_record,
    note_precedence,
    note_record,
)
from klodmem._search.projects import Projects
from klodmem._search.request import Request
from klodmem._search.scope import AskingTurn, HistoryScope, NoteScope
from klodmem._search.terms import Mask, Terms, mask_of
from klodmem._search.vocabulary import Vocabulary
from klodmem._search.weights import Weights

# Limits on the work of one search, in passages.
_BUDGET = 12_000  # for all rare terms together
_RARE = 4_500  # a term in more is common
_REQUIRED = 20_000  # for a quoted phrase or a prefix
_TOGETHER = 150  # for the common terms of one wording together
_ENOUGH = 150  # with fewer candidates, common terms nominate alone
_ALONE = 2_500  # for such a term; this is how far its hits can be paged
_COMMANDS = 1_500  # for each common term, among commands, if the question asks for one
_LOOKED_AROUND = 60_000  # for the common terms in and around the best candidates

_TOOL_COST = 5  # tool traffic is so much less likely to be the answer, and so costs more
_MAX_TOGETHER = 4  # terms
_NARROW_SHARE = 0.3  # of the transcripts; only for fewer does it pay to filter inside the index
_RECENT_TRANSCRIPTS = 40
_LISTED_AT_ONCE = 40  # messages


class Boost(NamedTuple):
    """A factor on the scores of all passages in some transcripts or notes."""

    owners: set[int]
    factor: float


class History(HistoryScope):
    """The messages that a search may find."""

    name: Corpus = "history"

    def __init__(
        self, snapshot: Snapshot, projects: Projects, request: Request, asking: AskingTurn
    ) -> None:
        super().__init__(snapshot, projects, request, asking)
        self._current_project = projects.current
        visible = asking.remove_from if asking.starts else None
        self.vocabulary = Vocabulary(snapshot, HISTORY_FORMS, visible)
        without = [phrase for term in self.excluded for phrase in term.phrases]
        self.lookup = Lookup([], self.forms, self.owners, without)  # the filters, for the index
        self.share_in_scope = 1.0  # of the transcripts, that pass the filters
        if self.owners is not None:
            self.share_in_scope = len(self.owners) / max(snapshot.filters.transcript_count(), 1)

    def boosts(self, period: Period | None, weights: Weights) -> list[Boost]:
        """Favour the current project and session, and the time that the question names."""
        filters = self._snapshot.filters
        boosts = [Boost(filters.in_workspaces(self._current_project), weights.project)]
        if self.asking.session:
            of_asker = self._snapshot.transcripts.in_session(self.asking.session)
            boosts.append(Boost({transcript.id for transcript in of_asker}, weights.session))
        if period:
            # People speak of a day for some days after it.
            around = Period(period.first - DAY_MS, period.last + 4 * DAY_MS)
            boosts.append(Boost(filters.active_in(around), weights.period))
        return boosts

    def penalty(self, passage: Passage, weights: Weights) -> float:
        """Return the factor for a passage of a rewound turn, or of a session that a program ran."""
        transcript = self._snapshot.transcripts[passage.owner]
        factor = 1.0
        if transcript.is_scripted:  # a program may quote one prompt in dozens of sessions
            factor *= weights.scripted
        if transcript.was_rewound(passage.line):
            factor *= weights.rewound
        return factor

    def oldest_first(self, owners: set[int]) -> list[int]:
        """Sort transcripts by their time."""
        return self._snapshot.filters.in_order(owners)

    def times(self, ids: list[int]) -> dict[int, int]:
        """Return the time of each passage. A title has that of its session's start."""
        times = self._snapshot.filters.times(ids)
        for title in rowids.with_form(ids, {Form.TITLE}):
            times[title] = self._snapshot.transcripts.holding(title).first
        return times

    def latest_owners(self) -> set[int]:
        """Return the transcripts that pass the filters and were last written to."""
        latest = set()
        for transcript in self._snapshot.transcripts.by_time(self._request.period, oldest=False):
            if self.owners is None or transcript.id in self.owners:
                latest.add(transcript.id)
            if len(latest) == _RECENT_TRANSCRIPTS:
                break
        return latest

    def read_confirmed(self, ids: list[int]) -> list[Passage]:
        """Return those of some admitted passages that pass the filters by their text too."""
        self._snapshot.transcripts.load(rowids.owners_of(ids))
        return [passage for passage in self._snapshot.rows(ids) if self.confirms(passage)]

    def match(self, passage: Passage) -> Match:
        """Return a passage as a match that has no score yet."""
        request = self._request
        transcript = self._snapshot.transcripts[passage.owner]
        is_elsewhere = transcript.session != self.asking.session
        match = Match(passage, message_record(passage), (is_elsewhere, transcript.precedence))
        if passage.form is Form.TITLE:
            self._lead_to_first_message(match)
        elif request.group != "none" and not request.changed:
            # If the question is which sessions did something, their repeats must stay apart.
            by_session = request.file or request.group == "session"
            session = transcript.session if by_session else ""
            match.likeness = (session, message_likeness(passage, transcript))
        return match

    def _lead_to_first_message(self, title: Match) -> None:
        """Give a title the place of its session's first message, and make the two one hit."""
        first = next(self._snapshot.after(title.passage.id), None)
        if first is None:
            return
        title.record = message_record(first)
        title.passage = title.passage._replace(
            line=first.line, time=first.time, branch=first.branch
        )

    def text_to_rerank(self, match: Match) -> tuple[str, str]:
        """Return what a reranker judges a match by: a header, and a text to take a part of."""
        return "", match.passage.text

    def by_time(self) -> Iterator[list[Match]]:
        """Yield batches of all messages that pass the filters, for a search with no words."""
        request = self._request
        # Where sessions are asked for, one message of each transcript is enough.
        done: set[int] = set()
        ids = (id for id in self._ids_by_time() if rowids.owner_of(id) not in done)
        while True:
            batch = list(islice(ids, _LISTED_AT_ONCE))
            if not batch:
                return
            passages = self.read_confirmed(batch)
            if not request.file:  # which a later part of a message may be the one to name
                passages = [passage for passage in passages if not passage.part]
            if request.group == "session":
                done.update(passage.owner for passage in passages)
            yield [self.match(passage) for passage in passages]

    def _ids_by_time(self) -> Iterator[int]:
        """Yield the admitted passages in the order of time, merging transcripts that overlap."""
        period = self._request.period
        oldest = self._request.order == "oldest"
        sign = 1 if oldest else -1  # the heap gives the lowest first
        heap: list[tuple[int, object, int]] = []
        for transcript in self._snapshot.transcripts.by_time(period, oldest=oldest):
            if self.owners is not None and transcript.id not in self.owners:
                continue
            # A transcript is opened only after all that comes before it, since the page may fill.
            start = transcript.first if oldest else -transcript.last
            while heap and heap[0][0] < start:
                _, _, signed_id = heappop(heap)
                yield abs(signed_id)
            admitted = self.admit(self._snapshot.ids(transcript.id, period, self.forms))
            for id, time in self.times(admitted).items():
                heappush(heap, (sign * time, transcript.precedence, sign * id))
        for _, _, signed_id in sorted(heap):
            yield abs(signed_id)


class Notes(NoteScope):
    """The notes that a search may find. Its methods do what those of `History` do."""

    name: Corpus = "memory"
    asking = AskingTurn("", {})
    share_in_scope = 1.0

    def __init__(self, snapshot: Snapshot, projects: Projects, request: Request) -> None:
        super().__init__(snapshot, projects, request)
        self._current_project = projects.current
        self._notes: dict[int, Note] = {}  # those that `admit` has seen, by id
        self._parts: dict[int, list[Passage]] = {}
        self.vocabulary = Vocabulary(snapshot, NOTE_FORMS)
        owners = None
        if request.filters:
            owners = {note.id for note in snapshot.notes.all() if self.admits(note)}
        self.lookup = Lookup([], NOTE_FORMS, owners)

    def admit(self, ids: Iterable[int]) -> list[int]:
        """Return the passages whose notes pass the filters."""
        ids = list(ids)
        owners = rowids.owners_of(ids)
        for note in self._snapshot.notes.with_ids(owners - self._notes.keys()):
            self._notes[note.id] = note
        passing = {owner for owner in owners if self.admits(self._notes[owner])}
        return rowids.with_owner(ids, passing)

    def boosts(self, _period: Period | None, weights: Weights) -> list[Boost]:
        """Favour the notes of the current project."""
        notes = self._notes.values()
        here = {note.id for note in notes if note.workspace in self._current_project}
        return [Boost(here, weights.project)]

    def penalty(self, _passage: Passage, _weights: Weights) -> float:
        """Return 1, since no note is marked down."""
        return 1

    def oldest_first(self, owners: set[int]) -> list[int]:
        """Sort notes by their time."""
        notes = [self._notes[owner] for owner in owners]
        notes.sort(key=lambda note: (note.time, note.path))
        return [note.id for note in notes]

    def times(self, ids: list[int]) -> dict[int, int]:
        """Return, for each passage, when its note was last changed."""
        return {id: self._notes[rowids.owner_of(id)].time for id in ids}

    def latest_owners(self) -> set[int]:
        """Return no notes: there are too few for the latest to need a look of their own."""
        return set()

    def read_confirmed(self, ids: list[int]) -> list[Passage]:
        """Return some admitted passages."""
        return self._snapshot.rows(ids)

    def parts(self, passage: Passage) -> list[Passage]:
        """Return all passages of a passage's note."""
        if passage.owner not in self._parts:
            self._parts[passage.owner] = self._snapshot.notes.passages(passage.owner)
        return self._parts[passage.owner]

    def match(self, passage: Passage) -> Match:
        """Return a passage as a match. A note is one hit, so all its passages are one record."""
        note = self._notes[passage.owner]
        precedence = note_precedence(note, self._current_project)
        match = Match(passage._replace(time=note.time), note_record(note), precedence)
        # The same note in another project is a repeat that is worth counting.
        match.likeness = (note.key, note.file_name)
        return match

    def text_to_rerank(self, match: Match) -> tuple[str, str]:
        """Return a note's name and description, and all its sections."""
        note = self._notes[match.passage.owner]
        _card, *sections = self.parts(match.passage)
        body = "".join(section.text for section in sections)
        return f"{note.name}: {note.description}\n", body


class _Postings(NamedTuple):
    """The list of the passages in one table that hold one term."""

    term: int
    table: Table
    size: int


class Candidates:
    """The passages that a search will rank.

    `ids` holds them. `masks` has the terms that each is known to hold, and also covers passages
    that were filtered out, since those still lend their words to their neighbours. `common` has
    the terms whose lists were not read whole, so that a passage may hold them unknown to its mask.
    """

    def __init__(
        self, snapshot: Snapshot, corpus: History | Notes, terms: Terms, *, oldest: bool
    ) -> None:
        self._words = snapshot.words
        self._corpus = corpus
        self._terms = terms
        self._oldest = oldest
        self._forms = forms_by_table(frozenset(corpus.lookup.forms))  # that pass the filters
        self._main_table = next(iter(self._forms))
        self._is_narrow = corpus.share_in_scope < _NARROW_SHARE
        # The limits grow by half for each further wording, up to the usual three.
        self._effort = 1 + min(len(terms.wordings) - 1, 3) / 2
        self._common: list[_Postings] = []  # the most useful first

        self.masks: dict[int, Mask] = {}
        self._surroundings: rowids.Surroundings | None = None
        self.is_pruned = False  # whether some passages with only common terms were left out
        self._nominate_rare()
        self._nominate_together()
        self.ids = self._admitted()
        self._nominate_alone()
        self._nominate_commands()
        self.common = mask_of(postings.term for postings in self._common)

    def _all_postings(self) -> list[_Postings]:
        """Return each term's list in each table, the cheapest for its weight first."""
        weights = self._terms.weights
        found = []
        for number, indexed in enumerate(self._terms.indexed):
            for table, size in indexed.counts.items():
                if size and weights[number]:
                    found.append(_Postings(number, table, size))
        return sorted(found, key=lambda postings: self._cost(postings) / weights[postings.term])

    def _cost(self, postings: _Postings) -> float:
        """Return how much of the budget it takes to read a list whole."""
        cost = float(postings.size)
        if self._is_narrow:
            cost *= self._corpus.share_in_scope
        if postings.table != self._main_table:
            cost *= _TOOL_COST
        return cost

    def _nominate_rare(self) -> None:
        """Read the lists of required and rare terms whole, and note the others as common."""
        budget = _BUDGET * self._effort
        lookup = self._corpus.lookup
        if not self._is_narrow:
            lookup = lookup._replace(owners=None)
        for postings in self._all_postings():
            cost = self._cost(postings)
            if self._terms.indexed[postings.term].term.is_required:
                self._nominate_up_to(postings, _REQUIRED)
            elif cost <= min(budget, _RARE * self._effort):
                budget -= cost
                any_form = forms_by_table()[postings.table]
                self._add_terms([postings], lookup._replace(forms=any_form))
            else:
                self._common.append(postings)

    def _nominate_together(self) -> None:
        """Nominate the latest passages that hold several common words of one wording."""
        for table in self._forms:
            wordings = self._terms.wordings
            if table != self._main_table:
                wordings = wordings[:1]
            in_table = [postings for postings in self._common if postings.table == table]
            for wording in wordings:
                group = [postings for postings in in_table if postings.term in wording.shares]
                self._nominate_group(group[:_MAX_TOGETHER])

    def _nominate_group(self, group: list[_Postings]) -> None:
        """Nominate passages with all these terms. While too few have them, drop the last term."""
        for size in range(len(group), 1, -1):
            found = self._add_terms(group[:size], self._filtered(group[0].table), _TOGETHER)
            if found == _TOGETHER:
                return

    def _nominate_alone(self) -> None:
        """Let single common terms nominate, for as long as there are too few candidates."""
        if all(wording.required for wording in self._terms.wordings):
            return  # every possible hit is in the list of a required term
        for postings in self._nominating():
            if len(self.ids) >= _ENOUGH:
                self.is_pruned = True
                return
            self._nominate_up_to(postings, _ALONE)
            self.ids = self._admitted()

    def _nominate_commands(self) -> None:
        """If the question asks for a command, let the common terms nominate among commands."""
        lookup = self._corpus.lookup
        commands = COMMANDS.intersection(lookup.forms)
        if self._terms.query.wants_command and commands:
            self._nominate_within(lookup._replace(forms=commands), _COMMANDS)

    def nominate_latest(self) -> None:
        """Let the common terms nominate in the transcripts that were last written to.

        Ids follow the start of a session, so these may have been passed over as old.
        """
        owners = self._corpus.latest_owners()
        self._nominate_within(self._corpus.lookup._replace(owners=owners))

    def _nominate_within(self, lookup: Lookup, most: int | None = None) -> None:
        """Let each common term nominate alone, in the small part of the corpus that is given."""
        for postings in self._nominating():
            forms = self._forms[postings.table].intersection(lookup.forms)
            self._add_terms([postings], lookup._replace(forms=forms), most)
        self.ids = self._admitted()

    def look_around(self, ids: list[int]) -> None:
        """Find out which common terms these passages and those near them hold."""
        budget = _LOOKED_AROUND * self._effort
        for postings in self._common:
            if postings.table not in (self._main_table, "history"):
                continue
            budget -= postings.size
            if budget < 0:
                return
            any_form = forms_by_table()[postings.table]
            self._add_terms([postings], Lookup([], any_form, around=ids))

    def surroundings(self) -> rowids.Surroundings:
        """Return all passages that have a mask, ordered so that neighbours can be found."""
        if self._surroundings is None:
            self._surroundings = rowids.Surroundings(self.masks)
        return self._surroundings

    def _nominating(self) -> list[_Postings]:
        """Return the common lists that can make a hit by themselves."""
        not_synonyms = self._terms.not_synonyms
        return [
            postings
            for postings in self._common
            if postings.table in self._forms and not_synonyms >> postings.term & 1
        ]

    def _filtered(self, table: Table) -> Lookup:
        """Return a lookup for the passages of one table that pass the filters."""
        return self._corpus.lookup._replace(forms=self._forms.get(table, ()))

    def _nominate_up_to(self, postings: _Postings, most: int) -> None:
        """Nominate the latest passages of one list, and note whether that left some out."""
        found = self._add_terms([postings], self._filtered(postings.table), most)
        if found == most:
            self.is_pruned = True

    def _add_terms(self, group: list[_Postings], lookup: Lookup, most: int | None = None) -> int:
        """Add some terms to the masks of the passages that hold them all. Return how many do."""
        phrases = [self._terms.indexed[postings.term].term.phrases for postings in group]
        ids = self._words.find(lookup._replace(groups=phrases), most, oldest=self._oldest)
        mask = mask_of(postings.term for postings in group)
        past = self._corpus.asking.remove_from(ids)
        # This handles thousands of ids, so a loop is spent only on those that were seen before.
        marks = dict.fromkeys(past, mask)
        for id in self.masks.keys() & marks.keys():
            marks[id] |= self.masks[id]
        self.masks.update(marks)
        self._surroundings = None
        return len(ids)

    def _admitted(self) -> list[int]:
        """Return the marked passages that could be hits, by their terms and by the filters."""
        terms = self._terms
        not_synonyms = terms.not_synonyms
        ids = [id for id, mask in self.masks.items() if mask & not_synonyms]
        if terms.query.has_required_terms:
            has_required = cache(terms.has_required)
            ids = [id for id in ids if has_required(self.masks[id])]
        return self._corpus.admit(ids)
