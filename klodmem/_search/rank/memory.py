"""Ranking notes: BM25 over each whole note, with its name, description and headings weighing more."""

import os
from collections import defaultdict
from collections.abc import Iterator

from klodmem._index import rowids
from klodmem._index.notes import Note, is_card
from klodmem._index.snapshot import Snapshot
from klodmem._records import Section
from klodmem._search.query.expand import Lookup, members
from klodmem._search.rank.matches import Match
from klodmem._search.request import Request
from klodmem._search.weights import Weights

_BLOCK = 30
_SECTIONS = 8  # of one note, whose text is read
_USUAL_SIZE = 2500


def passes(note: Note, request: Request, slugs: set[str]) -> bool:
    # Memory that `autoMemoryDirectory` gathers in one folder is every project's.
    in_project = note.slug in slugs or (not note.slug and note.source.is_memory)
    return (
        (not request.project or in_project)
        and request.type.lower() in ("", note.type)
        and request.since <= note.time <= request.until
    )


class MemoryRanking:
    def __init__(
        self,
        snapshot: Snapshot,
        lookup: Lookup,
        request: Request,
        slugs: set[str],
        current: set[str],
        weights: Weights,
    ) -> None:
        self.lookup = lookup
        self.loosened = False
        self._snapshot, self._request, self._weights = snapshot, request, weights
        self._slugs, self._current = slugs, current
        self.notes: dict[int, Note] = {}
        lists, candidates, self._exact = lookup.postings(self.admit)
        lookup.reweigh([len({rowids.owner_of(id) for id in ids}) for ids in lists], lookup.owners)
        self._sections: dict[int, dict[int, int]] = {rowids.owner_of(id): defaultdict(int) for id in candidates}
        self._candidates = candidates
        for number, ids in enumerate(lists):
            for id in ids:
                if rowids.owner_of(id) in self._sections:
                    self._sections[rowids.owner_of(id)][id] |= 1 << number

    def admit(self, ids: list[int]) -> list[int]:
        if unknown := {rowids.owner_of(id) for id in ids} - self.notes.keys():
            self.notes.update((note.id, note) for note in self._snapshot.notes.with_ids(unknown))
        return [id for id in ids if passes(self.notes[rowids.owner_of(id)], self._request, self._slugs)]

    def _score(self, note: Note, card: dict[int, float], body: dict[int, float], best: float) -> float:
        lookup, w = self.lookup, self._weights
        norm = 1 - w.note_length + w.note_length * note.size / _USUAL_SIZE
        held, mask = {}, 0
        for number in sorted((card.keys() | body.keys()) - {len(lookup.terms)}):  # that one is the whole phrase
            frequency = w.card * card.get(number, 0) + body.get(number, 0) / max(norm, 0.7)
            held[number] = frequency * (w.note_saturation + 1) / (frequency + w.note_saturation)
            mask |= 1 << number
        score = best + lookup.score(held)
        return score * (1 + w.coverage * lookup.coverage(mask)) * (w.project if note.slug in self._current else 1)

    def _rough(self, owner: int) -> float:
        card: dict[int, float] = defaultdict(float)
        body: dict[int, float] = defaultdict(float)
        for id, mask in self._sections[owner].items():
            tally = card if is_card(id) else body
            for number in members(mask):
                tally[number] += 1
        exact = not self._exact.isdisjoint(self._sections[owner])
        return self._score(self.notes[owner], card, body, self._weights.phrase * self.lookup.total * exact)

    def blocks(self) -> Iterator[list[Match]]:
        notes, order = self.notes, self._request.order
        if order == "relevance":
            owners = sorted(self._sections, key=lambda o: (-self._rough(o), -notes[o].time, notes[o].path))
        else:
            worth = {owner: self.lookup.sum(self._mask(owner)) for owner in self._sections}
            floor = max(worth.values(), default=0) / 2
            owners = [owner for owner, value in worth.items() if value > floor]
            self.loosened = len(owners) < len(worth)
            owners.sort(key=lambda owner: (notes[owner].time, notes[owner].path), reverse=order == "newest")
        for start in range(0, len(owners), _BLOCK):
            block = [self._match(owner) for owner in owners[start : start + _BLOCK]]
            block = [match for match in block if self.lookup.has_prefixes(match.around)]
            yield sorted(block, key=lambda match: -match.score) if order == "relevance" else block

    def _mask(self, owner: int) -> int:
        whole = 0
        for mask in self._sections[owner].values():
            whole |= mask
        return whole

    def _match(self, owner: int) -> Match:
        lookup, w, masks = self.lookup, self._weights, self._sections[owner]
        ids = sorted(masks, key=lambda id: (not is_card(id), id not in self._exact, -lookup.sum(masks[id]), id))
        card: dict[int, float] = defaultdict(float)
        body: dict[int, float] = defaultdict(float)
        choices = []
        around = 0
        for id, section in self._snapshot.notes.sections(ids[:_SECTIONS]).items():
            reading = lookup.read(f"{section.heading}\n{section.text}")
            around |= reading.mask
            for start, _, number in reading.spans:
                if is_card(id):
                    card[number] = 1
                else:
                    body[number] += w.heading if start < len(section.heading) else 1
            worth = w.section * lookup.sum(masks[id]) + w.closeness * reading.closeness
            worth += w.phrase * lookup.total * reading.exact
            choices.append((worth, id, section, reading))
        for id in ids[_SECTIONS:]:
            for number in members(masks[id]):
                body[number] += 1
        score = self._score(self.notes[owner], card, body, max(choice[0] for choice in choices))
        # The description is shown with every hit, so a section that matches nearly as well tells more.
        _, id, section, reading = max(
            choices, key=lambda c: (c[1] in self._candidates, c[0] * (0.4 if is_card(c[1]) else 1), -c[1])
        )
        match = self._plain(id, section, reading.mask)
        match.score, match.around, match.exact = score, around, any(choice[3].exact for choice in choices)
        return match

    def _plain(self, id: int, section: Section, mask: int) -> Match:
        note = self.notes[rowids.owner_of(id)]
        precedence = bool(note.origin), note.slug not in self._current, note.path
        # The same note in another root is a copy. In another project, it is a repeat worth counting.
        record = note.key, os.path.basename(note.path), note.slug
        return Match(id, 0.0, section.text, note.time, mask, mask, False, record, record[:2], precedence)

    def weigh_similar(self, similarity: dict[int, float]) -> dict[int, float]:
        w = self._weights
        cards = {rowids.owner_of(id): value for id, value in similarity.items() if is_card(id)}
        return {
            id: w.vector_base + value + w.vector_card * cards.get(rowids.owner_of(id), 0)
            for id, value in similarity.items()
        }

    def load(self, ids: list[int]) -> list[Match]:
        sections = self._snapshot.notes.sections(ids)
        return [self._plain(id, sections[id], self.lookup.read(sections[id].text).mask) for id in ids]

    def passage(self, match: Match) -> str:
        note = self.notes[rowids.owner_of(match.id)]
        return f"{note.name}: {note.description}\n{'' if is_card(match.id) else match.text}"
