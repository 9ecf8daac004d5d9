"""Ranking history: first from row ids alone, then the best few dozen again from their text."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import pairwise

from klodmem._index import rowids
from klodmem._index.snapshot import Row, Snapshot
from klodmem._records import TOOL_TRAFFIC, Entry, Form
from klodmem._search.query import dates
from klodmem._search.query.expand import Lookup, Reading, members
from klodmem._search.rank.matches import Match
from klodmem._search.request import Request
from klodmem._search.scope import Scope
from klodmem._search.weights import Weights

_POOL = 400  # rows whose neighbours are looked at together
_BLOCK = 40  # rows whose text is read together
_NEIGHBOURS = 5  # matching rows on each side
_REACH = 24  # rows
_VECTOR_REACH = 2
_USUAL_LENGTH = 300
_SHELLS = ("Bash", "PowerShell")
_VOLATILE = re.compile(r"[a-f]{0,8}\d[0-9a-f]*|/tmp/.*")


class HistoryRanking:
    def __init__(
        self,
        snapshot: Snapshot,
        lookup: Lookup,
        scope: Scope,
        request: Request,
        current: set[int],
        weights: Weights,
    ) -> None:
        self.lookup = lookup
        self.loosened = False  # whether an order by time left out weak matches
        self._snapshot, self._scope, self._request, self._weights = snapshot, scope, request, weights
        lists, self._candidates, self._exact = lookup.postings(scope.wanted)
        self._masks: dict[int, int] = {}
        get = self._masks.get
        for number, ids in enumerate(lists):
            bit = 1 << number
            self._masks.update({id: get(id, 0) | bit for id in ids})
        self._matching = sorted(self._masks)
        self._sessions, self._boosts = self._score_sessions(lists, current)
        self._titles: dict[str, float] = {}
        self._periods = dates.named_periods(request.query) if not lookup.query.pasted else []
        self._kinds = [self._kind_weight(low) for low in range(rowids.STEP)]
        self._once = [self._saturated(1, rowids.length_of(low)) for low in range(rowids.STEP)]
        if self._periods:
            self._boost_periods()

    def _kind_weight(self, low: int) -> float:
        w = self._weights
        by_form: dict[int, float] = {
            Form.REPLY: 1.0,
            Form.BULK: w.dump / 2,
            Form.THINKING: w.thinking,
            Form.SUMMARY: w.output,
            Form.CALL: w.call,
            Form.EDIT: w.edit,
            Form.OUTPUT: w.output,
            Form.DUMP: w.dump,
            Form.REPORT: w.thinking,
            Form.ERROR: w.error,
        }
        # "Yes, do that" may sit beside every word of a question and still answer nothing.
        fullness = (min(rowids.length_of(low), 2 * _USUAL_LENGTH) / _USUAL_LENGTH) ** w.fullness
        if self.lookup.query.wants_command and low >> 4 == Form.CALL:
            return w.intent
        return float(by_form.get(low >> 4, w.prompt) * fullness)

    def _saturated(self, occurrences: int, length: float) -> float:
        """BM25's term frequency, with the penalty for length growing slowly, as messages differ a hundredfold."""
        w = self._weights
        norm = (length / _USUAL_LENGTH) ** w.length if length > _USUAL_LENGTH else 1.0
        return float(occurrences * (w.saturation + 1) / (occurrences + w.saturation * norm))

    def _score_sessions(self, lists: list[list[int]], current: set[int]) -> tuple[dict[int, float], dict[int, float]]:
        """BM25 over whole transcripts, and each one's promotion."""
        lookup, w = self.lookup, self._weights
        tallies = [Counter([rowids.owner_of(id) for id in ids]) for ids in lists]
        lengths = self._snapshot.lengths({owner for tally in tallies for owner in tally})
        usual = lookup.rows / max(lookup.owners, 1)
        norms = {owner: 1.2 * (0.4 + 0.6 * rows / usual) for owner, rows in lengths.items()}
        strengths: dict[int, dict[int, float]] = {owner: {} for owner in lengths}
        for number, tally in enumerate(tallies):
            for owner, rows in tally.items():
                strengths[owner][number] = rows / (rows + norms[owner])
        scores = {owner: w.session * lookup.score(held) for owner, held in strengths.items()}
        # The last factor breaks ties for the newer session, and so keeps row ids out of the order.
        boosts = {o: (w.project if o in current else 1.0) * (1 + 1e-11 * n) for n, o in enumerate(lengths)}
        for transcript in self._snapshot.in_session(self._scope.asking.session):
            if transcript.id in boosts:
                boosts[transcript.id] *= w.current_session
        return scores, boosts

    def _boost_periods(self) -> None:
        for owner, first, last in self._snapshot.periods():
            if owner in self._boosts and any(first <= end and last >= start for start, end in self._periods):
                self._boosts[owner] *= self._weights.period

    def _context(self, id: int, partner: int | None = None) -> tuple[float, int]:
        """What the terms that a row lacks are worth where its neighbours hold them, and all terms so covered."""
        w, matching, masks = self._weights, self._matching, self._masks
        at, position = bisect_left(matching, id), id >> 9
        seen = masks[id]
        lenders = [(w.partner, masks.get(partner, 0))] if partner else []
        for other in matching[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1]:
            distance = (other >> 9) - position
            if -_REACH <= distance <= _REACH and masks[other] & ~seen:
                lenders.append(((w.after if distance > 0 else w.before) * w.decay ** (abs(distance) - 1), masks[other]))
        total = 0.0
        for discount, mask in sorted(lenders, reverse=True):
            total += discount * (self.lookup.sum(mask | seen) - self.lookup.sum(seen))
            seen |= mask if discount > 0.2 else 0
            if discount <= 0.2:
                break
        return total, seen

    def _score(self, id: int, words: float, mask: int, exact: bool) -> float:
        w, owner = self._weights, rowids.owner_of(id)
        words += self._sessions[owner] + (w.phrase * self.lookup.total if exact else 0)
        return (
            words * (1 + w.coverage * self.lookup.coverage(mask)) * self._kinds[id % rowids.STEP] * self._boosts[owner]
        )

    def blocks(self) -> Iterator[list[Match]]:
        if self._request.order != "relevance":
            yield from self._by_time()
            return
        total, masks, once, exact = self.lookup.sum, self._masks, self._once, self._exact
        sessions, kinds, boosts = self._sessions, self._kinds, self._boosts
        own = {mask: total(mask) for mask in set(masks.values())}
        rough = [
            (
                (own[masks[id]] * once[id % rowids.STEP] + sessions[rowids.owner_of(id)])
                * kinds[id % rowids.STEP]
                * boosts[rowids.owner_of(id)]
                * (1 + (id in exact)),
                id,
            )
            for id in self._candidates
        ]
        rough.sort(reverse=True)
        for start in range(0, len(rough), _POOL):
            pool = []
            for _, id in rough[start : start + _POOL]:
                lent, seen = self._context(id)
                pool.append((self._score(id, own[masks[id]] * once[id % rowids.STEP] + lent, seen, id in exact), id))
            pool.sort(reverse=True)
            for first in range(0, len(pool), _BLOCK):
                block = self.load([id for _, id in pool[first : first + _BLOCK]])
                block = [match for match in block if self.lookup.has_prefixes(match.mask)]
                yield sorted(block, key=lambda match: -match.score)

    def _by_time(self) -> Iterator[list[Match]]:
        """Any one word makes a match, so by time alone the weakest would bury the best."""
        worth = {id: self.lookup.sum(self._masks[id]) for id in self._candidates}
        floor = max(worth.values(), default=0) / 2
        ids = [id for id, value in worth.items() if value > floor]
        self.loosened = len(ids) < len(worth)
        times = self._snapshot.times(ids)
        ids.sort(
            key=lambda id: (times[id], self._boosts[rowids.owner_of(id)], id), reverse=self._request.order == "newest"
        )
        for start in range(0, len(ids), _BLOCK):
            yield [match for match in self.load(ids[start : start + _BLOCK]) if self.lookup.has_prefixes(match.mask)]

    def admit(self, ids: list[int]) -> list[int]:
        return self._scope.wanted(self._scope.visible(ids))

    def weigh_similar(self, similarity: dict[int, float]) -> dict[int, float]:
        """A short remark lies near many a question, and a reply often names its subject only in the request."""
        w, ids = self._weights, sorted(similarity)
        best = {rowids.owner_of(id): similarity[id] for id in sorted(ids, key=similarity.__getitem__)}
        scores = {}
        for previous, id in pairwise([0, *ids]):
            score = (w.vector_base + similarity[id]) * min(rowids.length_of(id) / _USUAL_LENGTH, 1) ** w.vector_fullness
            if rowids.form_of(id) is Form.CALL and not self.lookup.query.wants_command:
                score *= w.vector_call
            if (id >> 9) - (previous >> 9) <= _VECTOR_REACH:
                score += w.vector_before * similarity[previous]
            scores[id] = score + w.vector_session * best[rowids.owner_of(id)]
        return scores

    def load(self, ids: list[int]) -> list[Match]:
        self._snapshot.load_transcripts(rowids.owner_of(id) for id in ids)
        rows = {row.id: row for row in self._snapshot.rows(ids)}
        return [self._match(rows[id]) for id in ids]

    def _match(self, row: Row) -> Match:
        lookup, w = self.lookup, self._weights
        id, entry = row
        reading = lookup.read(entry.text)
        score, around = 0.0, reading.mask
        if id in self._masks:
            lent, around = self._context(id, self._snapshot.partner(row) if entry.form in TOOL_TRAFFIC else None)
            around |= reading.mask
            words = self._own_score(self._masks[id], reading, len(entry.text)) + lent + w.title * self._title_score(id)
            score = self._score(id, words, around, reading.exact)
            if lookup.query.wants_command and entry.form is Form.CALL and entry.tool not in _SHELLS:
                score *= w.call / w.intent
        match = match_of(self._snapshot, row, self._request, reading.mask)
        match.score, match.around, match.exact = score, around, reading.exact
        if self._snapshot.transcript(rowids.owner_of(id)).session == self._scope.asking.session:
            match.precedence = (False, match.precedence[1])
        return match

    def _own_score(self, mask: int, reading: Reading, length: int) -> float:
        lookup, w = self.lookup, self._weights
        held = {n: self._saturated(reading.counts.get(n, 1), length) for n in members(mask | reading.mask)}
        score = lookup.score(held) + w.closeness * reading.closeness
        if reading.opens:  # a text tends to open with its subject
            score += w.opening * lookup.total
        return score

    def _title_score(self, id: int) -> float:
        title = self._snapshot.transcript(rowids.owner_of(id)).title
        if title not in self._titles:
            self._titles[title] = self.lookup.sum(self.lookup.read(title).mask)
        return self._titles[title]

    def passage(self, match: Match) -> str:
        return match.text


def match_of(snapshot: Snapshot, row: Row, request: Request, mask: int = 0) -> Match:
    id, entry = row
    transcript = snapshot.transcript(rowids.owner_of(id))
    # A uuid may repeat on other text, so the text counts too, unless it is one of a message's passages.
    text = entry.text if len(entry.text) < _USUAL_LENGTH and not entry.part else ""
    # Where the question is which sessions did something, their repeats must not be folded together.
    session = transcript.session if request.file or request.group == "session" else ""
    return Match(
        id=id,
        score=0.0,
        text=entry.text,
        time=entry.time,
        mask=mask,
        around=mask,
        exact=False,
        record=(entry.key, entry.time, entry.form.kind, entry.link if entry.form in TOOL_TRAFFIC else text),
        likeness=(entry.form.role, entry.form.kind, mask, session, _gist(entry)),
        precedence=(True, transcript.precedence),
    )


def _gist(entry: Entry) -> tuple[object, ...]:
    """In a short remark a number is the point. In a failure or a log it is a line, a time or an id."""
    words = entry.text.lower().split()
    if entry.form not in TOOL_TRAFFIC and len(entry.text) <= 200:
        return tuple(words)
    ends = words if len(words) <= 90 else words[:60] + words[-30:]
    return len(words) // 20, *(word if word.isalpha() else _VOLATILE.sub("0", word) for word in ends)


def timeline(snapshot: Snapshot, scope: Scope, request: Request) -> Iterator[list[Match]]:
    """The rows that pass the filters, by time, for a search with no words."""
    sign = 1 if request.order == "oldest" else -1
    owners = scope.owners
    if scope.naming is not None:
        owners = {rowids.owner_of(id) for id in scope.naming}
    waiting = sorted(
        (
            (sign * (first if sign > 0 else last), id)
            for id, first, last in snapshot.periods()
            if owners is None or id in owners
        ),
        reverse=True,
    )
    heap: list[tuple[int, object, int, int]] = []
    while True:
        ids: list[int] = []
        while len(ids) < _BLOCK and (heap or waiting):
            # A transcript is opened only once nothing already in hand must come before it.
            if waiting and (not heap or waiting[-1][0] <= heap[0][0]):
                owner = waiting.pop()[1]
                found = scope.wanted(scope.visible(snapshot.ids(owner, request.since, request.until, scope.forms)))
                for id, time in snapshot.times(found).items():
                    heappush(heap, (sign * time, snapshot.transcript(owner).precedence, sign * id, id))
            else:
                ids.append(heappop(heap)[3])
        if not ids:
            return
        rows = {row.id: row for row in snapshot.rows(ids)}
        yield [
            match_of(snapshot, rows[id], request) for id in ids if scope.naming is not None or not rows[id].entry.part
        ]
