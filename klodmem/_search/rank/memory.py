"""Finding and scoring notes. A note is scored whole, and shown by its best section."""

import os
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._model import Launch, Note, Notice, Passage, Topic
from klodmem._search.query.expand import Frequency, Terms, members
from klodmem._search.query.matcher import Span
from klodmem._search.query.spelling import Vocabulary
from klodmem._search.query.terms import Term, Use, squeeze
from klodmem._search.rank import signals
from klodmem._search.rank.matches import Match, note_precedence, note_record
from klodmem._search.request import Request
from klodmem._search.scope import NoteScope
from klodmem._search.weights import Weights

_BLOCK = 16  # notes whose text is read together
_SECTIONS = 4  # of one note; all that may meet a demand


def is_card(id: int) -> bool:
    return rowids.position_of(id) == 0


class NoteStatistics:
    """There are so few notes that every term can fetch all its rows."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.vocabulary = Vocabulary(snapshot.words, ("memory",))
        self.size = snapshot.words.note_count()
        self.postings: dict[Term, list[int]] = {}

    def frequency(self, term: Term) -> Frequency:
        self.postings[term] = self.vocabulary.words.postings("memory", term.expression)
        return Frequency(len(rowids.owners_of(self.postings[term])))


class _Reading(NamedTuple):
    """What one section holds of the query."""

    id: int
    section: Passage
    spans: list[Span]
    mask: int
    is_exact: bool


class MemoryRanking:
    def __init__(
        self,
        snapshot: Snapshot,
        scope: NoteScope,
        statistics: NoteStatistics,
        terms: Terms,
        request: Request,
        current: frozenset[Launch],
        w: Weights,
    ) -> None:
        self.terms = terms
        self._snapshot, self._scope, self._request, self._current, self._w = snapshot, scope, request, current, w
        self._notes: dict[int, Note] = {}
        self._has_dropped_weak = False
        self._words = ~terms.mask_of(Use.HELP)
        self._masks: dict[int, dict[int, int]] = defaultdict(dict)  # by note, and by section
        for number, known in enumerate(terms.known):
            for id in statistics.postings[known.term]:
                sections = self._masks[rowids.owner_of(id)]
                sections[id] = sections.get(id, 0) | 1 << number

    def _whole_mask(self, owner: int) -> int:
        whole = 0
        for mask in self._masks[owner].values():
            whole |= mask
        return whole

    def _card_mask(self, owner: int) -> int:
        return next((mask for id, mask in self._masks[owner].items() if is_card(id)), 0)

    def _admitted(self, owners: set[int]) -> list[Note]:
        self._notes.update((note.id, note) for note in self._snapshot.notes.with_ids(owners - self._notes.keys()))
        return [note for owner in owners if self._scope.admits(note := self._notes[owner])]

    def blocks(self) -> Iterator[list[Match]]:
        terms, order = self.terms, self._request.order
        masks = {owner: self._whole_mask(owner) for owner in self._masks}
        notes = self._admitted(
            {o for o, mask in masks.items() if mask & terms.nominating and terms.meets_demands(mask)}
        )
        if order == "relevance":
            notes.sort(key=lambda note: (-self._rough_score(note), -note.time, note.path))
        else:  # any one word makes a match, so by time alone the weakest would bury the best
            floor = max((terms.worth(masks[note.id]) for note in notes), default=0) / 2
            self._has_dropped_weak = any(terms.worth(masks[note.id]) <= floor for note in notes)
            notes = [note for note in notes if terms.worth(masks[note.id]) > floor]
            notes.sort(key=lambda note: (note.time, note.path), reverse=order == "newest")
        for start in range(0, len(notes), _BLOCK):
            block = [match for note in notes[start : start + _BLOCK] if (match := self._match(note))]
            yield sorted(block, key=lambda match: -match.score) if order == "relevance" else block

    def left_out(self, is_exhausted: bool) -> list[Notice]:
        text = "Hits with few of the words are left out of an order by time."
        return [Notice(Topic.PARTIAL, text)] if self._has_dropped_weak else []

    def _listed(self, owner: int, but: Container[int]) -> dict[int, float]:
        """In how many sections FTS5 has each term."""
        occurrences: dict[int, float] = defaultdict(float)
        sections = Counter(mask for id, mask in self._masks[owner].items() if id not in but and not is_card(id))
        for mask, count in sections.items():
            for number in members(mask):
                occurrences[number] += count
        return occurrences

    def _evidence(self, note: Note, occurrences: dict[int, float], best_section: float) -> float:
        terms, w, whole = self.terms, self._w, self._whole_mask(note.id)
        card = self._card_mask(note.id)
        held = {n: signals.note_repetition(note, bool(card >> n & 1), occurrences[n], w) for n in members(whole)}
        return (terms.score(held) + best_section) * signals.coverage(terms, whole, w)

    def _standing(self, note: Note) -> float:
        return signals.current_project(note.launch in self._current, self._w)

    def _rough_score(self, note: Note) -> float:
        return self._evidence(note, self._listed(note.id, ()), 0) * self._standing(note)

    def _read(self, id: int, section: Passage, listed: int | None) -> _Reading:
        terms, text = self.terms, f"{section.heading}\n{section.text}"
        spans = terms.matcher.find(text, None if listed is None else members(listed))
        mask = sum({1 << span.term for span in spans})
        may_be_exact = terms.fit(mask) > 0.999 or terms.query.has_demands
        is_exact = may_be_exact and any(wording.is_in(squeeze(text)) for wording in terms.query.wordings)
        return _Reading(id, section, spans, mask, is_exact)

    def _sections(self, ids: list[int]) -> dict[int, Passage]:
        return {passage.id: passage for passage in self._snapshot.rows(ids)}

    def _readings(self, note: Note) -> list[_Reading]:
        terms, masks = self.terms, self._masks[note.id]
        ids = sorted(masks, key=lambda id: (not is_card(id), -terms.worth(masks[id]), id))
        if terms.query.has_demands:
            ids = sorted(ids, key=lambda id: not terms.meets_demands(masks[id]))
        sections = self._sections(ids[: 50 if terms.query.has_demands else _SECTIONS])
        return [self._read(id, section, masks[id]) for id, section in sections.items()]

    def _section_worth(self, reading: _Reading) -> float:
        terms, w = self.terms, self._w
        closeness = signals.closeness(terms, [span for span in reading.spans if self._words >> span.term & 1], w)
        return signals.one_section(terms, reading.mask, w) + closeness + signals.phrase(reading.is_exact, w)

    def _match(self, note: Note) -> Match | None:
        readings = self._readings(note)
        occurrences, read = self._listed(note.id, {reading.id for reading in readings}), 0
        for reading in readings:
            read |= reading.mask
            for span in () if is_card(reading.id) else reading.spans:
                occurrences[span.term] += signals.in_heading(span, reading.section.heading, self._w)
        is_exact = any(reading.is_exact for reading in readings)
        if not self._meets_demands(read, is_exact):
            return None
        worth = {reading.id: self._section_worth(reading) for reading in readings}
        match = self._plain_match(max(readings, key=lambda reading: self._appeal(reading, worth[reading.id])))
        match.evidence, match.is_exact = self._evidence(note, occurrences, max(worth.values())), is_exact
        match.score = match.evidence * self._standing(note)
        match.around = self._whole_mask(note.id)
        match.mask |= self._card_mask(note.id)  # its name and description are shown with it
        return match

    def _meets_demands(self, mask: int, is_exact: bool) -> bool:
        return self.terms.meets_demands(mask) and (is_exact or not self.terms.query.is_exact)

    def _appeal(self, reading: _Reading, worth: float) -> tuple[bool, bool, float, int]:
        """The description is shown with every hit, so a section that matches nearly as well tells more."""
        holds_a_word = bool(reading.mask & self.terms.nominating)
        meets_demands = self._meets_demands(reading.mask, reading.is_exact)
        return meets_demands, holds_a_word, worth * (0.4 if is_card(reading.id) else 1), -reading.id

    def _plain_match(self, reading: _Reading) -> Match:
        note = self._notes[rowids.owner_of(reading.id)]
        match = Match(
            reading.id, reading.section.text, note.time, note_record(note), note_precedence(note, self._current)
        )
        # The same note in another project is a repeat worth counting.
        match.likeness = note.key, os.path.basename(note.path)
        match.mask = match.around = reading.mask
        start = len(reading.section.heading) + 1
        match.spans = [Span(first - start, end - start, term) for first, end, term in reading.spans if first >= start]
        return match

    # For the optional stages

    def admit(self, ids: list[int]) -> list[int]:
        return rowids.with_owner(ids, {note.id for note in self._admitted(rowids.owners_of(ids))})

    def load(self, ids: list[int]) -> list[Match]:
        sections = self._sections(ids)
        readings = [self._read(id, sections[id], None) for id in ids]
        return [self._plain_match(r) for r in readings if self._meets_demands(r.mask, r.is_exact)]

    def passage(self, match: Match) -> str:
        note = self._notes[rowids.owner_of(match.id)]
        return f"{note.name}: {note.description}\n{'' if is_card(match.id) else match.text}"

    def weigh_similar(self, similarity: dict[int, float]) -> dict[int, float]:
        w = self._w
        cards = {rowids.owner_of(id): value for id, value in similarity.items() if is_card(id)}
        return {
            id: w.vector_base + value + w.vector_card * cards.get(rowids.owner_of(id), 0)
            for id, value in similarity.items()
        }
