"""The fourth step of a search in history: scoring, in three rounds that each know more of fewer rows.

1. All candidates, by their ids and the terms that they hold.
2. A pool of the best, with what their neighbours hold.
3. A block of the best of those, from their text.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

from klodmem._index import rowids, schema
from klodmem._index.snapshot import Snapshot
from klodmem._model import COMMANDS, TOOL_TRAFFIC, Form, Notice, Passage, Topic
from klodmem._search.query.expand import Terms, members
from klodmem._search.query.terms import Use, squeeze
from klodmem._search.rank import signals
from klodmem._search.rank.candidates import Candidates, Surroundings
from klodmem._search.rank.matches import Match, match_of
from klodmem._search.request import Request
from klodmem._search.scope import HistoryScope
from klodmem._search.weights import Weights

POOL = 120
BLOCK = 36
_MANY_TERMS = 12  # of a wording. They sort rows well without their text, and cost more to find in it.
_PER_SESSION = 4  # matches that count, where sessions are what is asked for
_RECENT = 40  # transcripts
_VECTOR_REACH = 2  # rows


class _Context(NamedTuple):
    """What the second round has found out about a row."""

    worth: float  # of the terms that are around it
    around: int


class _Guesses(NamedTuple):
    """What a row's form and length make of it, by its traits."""

    once: list[float]  # the strength of a word that it holds once
    prior: list[float]


@lru_cache(maxsize=4)
def _guesses(w: Weights, command_weight: float) -> _Guesses:
    guesses = _Guesses([], [])
    for traits in rowids.all_traits():
        form, length = rowids.form_of(traits), rowids.length_of(traits)
        is_wanted = command_weight and form in COMMANDS
        guesses.once.append(signals.repetition(1, length, w) ** w.early_length)
        guesses.prior.append((command_weight if is_wanted else signals.kind(form, w)) * signals.fullness(length, w))
    return guesses


class HistoryRanking:
    def __init__(
        self, snapshot: Snapshot, scope: HistoryScope, terms: Terms, request: Request, current: set[int], w: Weights
    ) -> None:
        self.terms = terms
        self._snapshot, self._scope, self._request, self._current, self._w = snapshot, scope, request, current, w
        self._candidates = Candidates(snapshot, scope, terms, oldest=request.order == "oldest")
        self._guesses = _guesses(w, terms.query.command_weight)
        divisor = 2 if len(terms.query.wordings[0].terms) > _MANY_TERMS else 1
        self._pool, self._block = POOL // divisor, BLOCK // divisor
        self._taken: Counter[int] = Counter()  # matches by transcript
        self._has_dropped_weak = False
        self._helpers = terms.mask_of(Use.HELP)
        self._standings: dict[int, float] = {}
        self._prefixes = sum(1 << number for number, known in enumerate(terms.known) if known.term.prefix)

    def blocks(self) -> Iterator[list[Match]]:
        if self._request.order != "relevance":
            yield from self._in_blocks(self._by_time(), {})
            return
        waiting = self._first_round()
        while pool := list(islice(filter(self._is_wanted, waiting), self._pool)):
            contexts = self._second_round(pool)
            for block in self._in_blocks(list(contexts), contexts):
                yield sorted(block, key=lambda match: -match.score)

    def left_out(self, is_exhausted: bool) -> list[Notice]:
        texts = []
        if self._candidates.is_pruned and is_exhausted:
            texts.append("Some messages with only the query's commonest words are left out. Filters reach them.")
        if self._has_dropped_weak:
            texts.append("Hits with few of the words are left out of an order by time.")
        return [Notice(Topic.PARTIAL, text) for text in texts]

    def _is_wanted(self, id: int) -> bool:
        return self._request.group != "session" or self._taken[rowids.owner_of(id)] < _PER_SESSION

    def _first_round(self) -> Iterator[int]:
        terms, candidates, guesses = self.terms, self._candidates, self._guesses
        for ids in candidates.waves():
            scores = {}
            for id in ids:
                traits = id % rowids.STEP
                scores[id] = terms.worth(candidates.mask_of(id)) * guesses.once[traits] * guesses.prior[traits]
            for id in rowids.with_owner(ids, self._current):
                scores[id] *= signals.current_project(True, self._w)
            for id in candidates.phrased.intersection(ids):
                scores[id] *= 1 + signals.phrase(True, self._w)
            # Ties go to the newer transcript. Sorting is stable, so this holds for the later rounds too.
            age = self._snapshot.filters.in_order(rowids.owners_of(ids))
            yield from sorted(ids, key=lambda id: (scores[id], age.get(rowids.owner_of(id), 0), id), reverse=True)

    def _second_round(self, ids: list[int]) -> dict[int, _Context]:
        """The best first."""
        terms, candidates, w = self.terms, self._candidates, self._w
        surroundings = candidates.complete(ids)
        self._snapshot.transcripts.load(rowids.owners_of(ids))
        self._standings = {owner: self._standing(owner) for owner in rowids.owners_of(ids)}
        contexts, order = {}, {}
        for id in ids:
            context = contexts[id] = self._context(id, surroundings)
            own = terms.worth(candidates.mask_of(id)) * self._guesses.once[id % rowids.STEP]
            worth = own + context.worth + signals.phrase(id in candidates.phrased, w)
            order[id] = worth * self._guesses.prior[id % rowids.STEP] * self._standings[rowids.owner_of(id)]
        return {id: contexts[id] for id in sorted(ids, key=order.__getitem__, reverse=True)}

    def _standing(self, owner: int) -> float:
        """What a row gains from its transcript."""
        transcript, w = self._snapshot.transcripts[owner], self._w
        factor = signals.current_project(owner in self._current, w) * signals.scripted(transcript, w)
        factor *= signals.named_period(transcript, self.terms.query.period, w)
        return factor * signals.current_session(transcript, self._scope.asking.session, w)

    def _context(self, id: int, surroundings: Surroundings) -> _Context:
        terms, mask_at, place = self.terms, surroundings.by_place.get, id // rowids.STEP
        own, before, after = mask_at(place, 0), mask_at(place - 1, 0) | mask_at(place - 2, 0), mask_at(place + 1, 0)
        here = place // rowids.STRETCH
        now, earlier = surroundings.once[here], surroundings.once[here - 1]
        once, twice = now | earlier, now & earlier | surroundings.twice[here] | surroundings.twice[here - 1]
        lent = signals.neighbours(terms, own, before, after, self._w) if before | after else 0
        return _Context(lent + signals.stretch(terms, own, once, twice, self._w), own | before | after)

    def _by_time(self) -> list[int]:
        """Any one word makes a match, so by time alone the weakest would bury the best."""
        candidates, newest = self._candidates, self._request.order == "newest"
        if newest and candidates.is_pruned:  # a session that began long ago may have gone on today
            recent = (t.id for t in self._snapshot.transcripts.by_time(self._request.period, oldest=False))
            owners = self._scope.owners
            candidates.nominate_in(set(islice((id for id in recent if owners is None or id in owners), _RECENT)))
        found = [id for wave in candidates.waves() for id in wave]
        if len(self.terms.known) > 1:
            candidates.complete(found)
        worth = {id: self.terms.worth(candidates.mask_of(id)) for id in found}
        floor = max(worth.values(), default=0) / 2
        ids = rowids.with_form([id for id, value in worth.items() if value > floor], set(Form) - {Form.TITLE})
        self._has_dropped_weak = any(value <= floor for value in worth.values())
        times = self._snapshot.filters.times(ids)
        age = self._snapshot.filters.in_order(rowids.owners_of(ids))
        return sorted(ids, key=lambda id: (times[id], age[rowids.owner_of(id)], id), reverse=newest)

    def _in_blocks(self, ids: list[int], contexts: dict[int, _Context]) -> Iterator[list[Match]]:
        waiting = iter(ids)
        while some := list(islice(filter(self._is_wanted, waiting), self._block)):
            block = self._third_round(some, contexts)
            self._taken.update(rowids.owner_of(match.id) for match in block)
            yield block

    def _third_round(self, ids: list[int], contexts: dict[int, _Context]) -> list[Match]:
        self._snapshot.transcripts.load(rowids.owners_of(ids))
        rows = filter(self._scope.confirms, self._snapshot.rows(ids))
        return [match for row in rows if (match := self._match(row, contexts.get(row.id)))]

    def _match(self, row: Passage, context: _Context | None) -> Match | None:
        """None if its text falls short of what the query demands."""
        terms, text = self.terms, row.text
        listed = self._candidates.mask_of(row.id)
        unknown = self._candidates.unknown[schema.table_of(row.form)] if context else -1
        spans = terms.matcher.find(text, members(listed | unknown & terms.nominating))
        counts = Counter(span.term for span in spans)
        # FTS5 can only narrow a prefix down, and the text decides.
        mask = listed & ~self._prefixes | sum(1 << number for number in counts)
        is_exact = self._is_exact(text, mask)
        if not terms.meets_demands(mask) or (terms.query.is_exact and not is_exact):
            return None
        if match := self._plain_match(row, mask):
            match.is_exact, match.spans = is_exact, spans
        if match and context:
            length = len(text)
            worth = terms.score(
                {number: signals.repetition(counts[number] or 1, length, self._w) for number in members(mask)}
            )
            worth += signals.closeness(terms, [span for span in spans if not self._helpers >> span.term & 1], self._w)
            match.around = context.around | mask
            match.score = self._final_score(row, match, worth + context.worth + signals.phrase(is_exact, self._w))
        return match

    def _is_exact(self, text: str, mask: int) -> bool:
        terms = self.terms
        if terms.fit(mask) < 0.999 and not terms.query.has_demands:
            return False
        squeezed = squeeze(text)
        return any(wording.is_in(squeezed) for wording in terms.query.wordings)

    def _final_score(self, row: Passage, match: Match, worth: float) -> float:
        terms, w, entry = self.terms, self._w, row
        if entry.form in TOOL_TRAFFIC and (partner := self._snapshot.partner(row)):
            worth += signals.partner(terms, match.around, self._candidates.mask_of(partner.id), w)
            match.around |= self._candidates.mask_of(partner.id)
        match.evidence = worth * signals.coverage(terms, match.mask, w)
        score = match.evidence * signals.kind(entry.form, w) * signals.to_do_list(entry, w)
        score *= signals.fullness(len(entry.text), w) * self._standings[row.owner]
        score *= signals.asked_for_command(terms, entry, match.mask, w) * signals.described(
            terms, entry, match.spans, w
        )
        return score * signals.rewound(self._snapshot.transcripts[row.owner], entry.line, w)

    def _plain_match(self, row: Passage, mask: int) -> Match | None:
        transcript = self._snapshot.transcripts[row.owner]
        if row.form is not Form.TITLE:
            match = match_of(row, transcript, self._request, mask)
        elif first := next(self._snapshot.after(row.id), None):
            # A title leads to the session's first message, and is one hit with it.
            match = match_of(first, transcript, self._request, mask)
            titled = row._replace(line=first.line, time=first.time, branch=first.branch)
            match.row, match.text, match.likeness = titled, titled.text, None
        else:
            return None
        if transcript.session == self._scope.asking.session:
            match.precedence = (False, transcript.precedence)
        return match

    # For the optional stages

    def admit(self, ids: list[int]) -> list[int]:
        return self._scope.admit(ids)

    def load(self, ids: list[int]) -> list[Match]:
        return self._third_round(ids, {})

    def passage(self, match: Match) -> str:
        return match.text

    def weigh_similar(self, similarity: dict[int, float]) -> dict[int, float]:
        """A short remark lies near many a question, and a reply often names its subject only in the request."""
        w, ids = self._w, sorted(similarity)
        best = {rowids.owner_of(id): similarity[id] for id in sorted(ids, key=similarity.__getitem__)}
        scores = {}
        for previous, id in pairwise([0, *ids]):
            score = (w.vector_base + similarity[id]) * min(rowids.length_of(id) / 300, 1) ** w.vector_fullness
            if rowids.form_of(id).kind == "call" and not self.terms.query.command_weight:
                score *= w.vector_call
            if id // rowids.STEP - previous // rowids.STEP <= _VECTOR_REACH:
                score += w.vector_before * similarity[previous]
            scores[id] = score + w.vector_session * best[rowids.owner_of(id)]
        return scores
