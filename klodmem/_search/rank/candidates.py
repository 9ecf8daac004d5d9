"""The third step of a search in history: the rows worth scoring, and which terms they and their neighbours hold.

The cost must not grow with the history. So only the rarest terms fetch all their rows, up to a budget. The commoner
ones nominate rows together, and are then looked up only around the candidates that have got far enough.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, combinations, islice, zip_longest
from typing import NamedTuple

from klodmem._index import rowids
from klodmem._index.schema import Table, table_of
from klodmem._index.snapshot import Snapshot
from klodmem._index.words import Within
from klodmem._model import COMMANDS, Form
from klodmem._search.query.expand import Frequency, Shares, Terms
from klodmem._search.query.spelling import Vocabulary
from klodmem._search.query.terms import Term, Use
from klodmem._search.scope import HistoryScope
from klodmem._text import tokens

BUDGET = 14_000  # rows of the terms that are fetched whole
_LONGEST = 5_000  # rows of one such term
WAVE = 300
TOOL_COST = 3  # a row of tool traffic is so much less likely to be the answer
_TOGETHER = 150  # rows that several common terms may nominate
_ENOUGH = 150  # candidates; with fewer, a common term nominates alone
_ALONE = 2_500  # rows, and so how far its hits can be paged
_DEMANDED = 20_000  # rows of a quoted phrase
_SCANNED = 60_000  # rows that may be looked through around the candidates
_PHRASE = 5  # words; few rows hold all of more
_CALLS = 1_500  # that a common term nominates, if a command is asked for
_FEW = 6  # rows


class HistoryStatistics:
    def __init__(self, snapshot: Snapshot, scope: HistoryScope) -> None:
        self._words, self._scope = snapshot.words, scope
        self.vocabulary = Vocabulary(snapshot.words, ("history", "tools"))
        self._sizes = {table: snapshot.words.rows_in(table) for table in self.vocabulary.tables}
        self.size = max(self._sizes["history"], self._sizes["tools"] // 10)

    def frequency(self, term: Term) -> Frequency:
        if term.use is Use.SYNONYM:
            return Frequency(self._count("history", term), self._count("tools", term) if self.size < 500 else 0)
        frequency = Frequency(self._count("history", term), self._count("tools", term))
        if 0 < frequency.total <= _FEW:  # a slip is often indexed already, in the very prompt that is asking
            lists = (self._words.postings(table, term.expression) for table in self._sizes)
            return Frequency(*(len(self._scope.visible(ids)) for ids in lists))
        return frequency

    def _count(self, table: Table, term: Term) -> int:
        """Counting takes time, so past a point a term is simply taken to be common."""
        most = max(self._sizes[table] // (16 if table == "history" else 40), 1000)
        count = self._words.count(table, term.expression, most)
        return count if count < most else min(2 * most, self._sizes[table])


class _List(NamedTuple):
    """The rows of one term in one table."""

    number: int
    table: Table
    size: int


class Surroundings(NamedTuple):
    """The terms around some candidates."""

    by_place: dict[int, int]  # a place is an id without its traits, so that neighbours are one apart
    once: dict[int, int]  # by stretch: the terms that any of its rows hold
    twice: dict[int, int]  # and those that several do


class Candidates:
    def __init__(self, snapshot: Snapshot, scope: HistoryScope, terms: Terms, *, oldest: bool) -> None:
        self._words, self._scope, self._terms, self._oldest = snapshot.words, scope, terms, oldest
        self.phrased: set[int] = set()  # rows with the query's words in their order
        self.is_pruned = False  # whether rows with only common terms were left out
        self.unknown: dict[Table, int] = {"history": 0, "tools": 0}  # terms that only a row's text can tell of
        self._masks: dict[Table, dict[int, int]] = {"history": {}, "tools": {}}
        self._found_nearby: dict[int, int] = {}  # what `complete` adds; it nominates nothing
        self._common: list[_List] = []
        self._effort = min(1 + (len(terms.shares) - 1) / 2, 2.5)  # the budgets grow by half for each further wording
        self._completed: set[int] = set()
        wanted = {table_of(form) for form in scope.forms}
        self._tables = [table for table in self._masks if table in wanted]
        self._share = 1.0 if scope.owners is None else len(scope.owners) / max(self._words.transcript_count(), 1)
        self._within = Within(scope.owners if self._share < 0.3 else None)
        self._not = "".join(f" NOT {term.expression}" for term in scope.excluded)
        self._fetch_rare()
        self._nominate_phrase()
        if not terms.query.is_exact:
            for shares in terms.shares:
                self._nominate_together(shares)
        self._nominate_alone()

    def mask_of(self, id: int) -> int:
        return self._masks["history"].get(id, 0) | self._masks["tools"].get(id, 0) | self._found_nearby.get(id, 0)

    def waves(self) -> Iterator[list[int]]:
        """The rows that pass the filters, some hundreds at a time; those whose terms are worth most first."""
        # Output and file dumps are long and hold many terms. Among them, a short command would never get its turn.
        tools = self._masks["tools"]
        commands = {id: tools[id] for id in rowids.with_form(tools, COMMANDS)}
        groups = self._masks["history"], commands, {id: mask for id, mask in tools.items() if id not in commands}
        waves = map(self._waves_in, groups, (WAVE, WAVE // 4, WAVE // 4))
        for parts in zip_longest(*waves, fillvalue=[]):
            yield self._scope.admit(chain.from_iterable(parts))

    def _waves_in(self, masks: dict[int, int], most: int) -> Iterator[list[int]]:
        terms = self._terms
        sizes = Counter(masks.values())
        usable = [mask for mask in sizes if mask & terms.nominating]
        if terms.query.has_demands:
            usable = list(filter(terms.meets_demands, usable))
        wave, size = set(), 0
        for mask in sorted(usable, key=terms.worth, reverse=True):
            wave.add(mask)
            if (size := size + sizes[mask]) >= most:
                yield [id for id, held in masks.items() if held in wave]
                wave, size = set(), 0
        yield [id for id, held in masks.items() if held in wave]

    def _lists(self) -> list[_List]:
        """The cheapest for its weight first."""
        lists = [
            _List(number, table, size)
            for number, known in enumerate(self._terms.known)
            for table, size in zip(self._masks, known.frequency, strict=True)
            if size and (self._terms.weight[number] or known.term.required)
        ]
        return sorted(lists, key=lambda each: self._cost(each) / (self._terms.weight[each.number] + 1e-6))

    def _cost(self, each: _List) -> float:
        size = each.size if self._within.owners is None else each.size * self._share
        return size if each.table == self._tables[0] else size * TOOL_COST

    def _fetch_rare(self) -> None:
        room = BUDGET * self._effort
        for each in self._lists():
            term = self._terms.known[each.number].term
            if term.required and each.size > BUDGET:
                self._nominate([each.number], each.table, _DEMANDED)
            elif term.required or self._cost(each) <= min(room, _LONGEST * self._effort):
                room -= self._cost(each)
                ids = self._words.postings(each.table, term.expression + self._not, self._within)
                self._mark(self._masks[each.table], 1 << each.number, ids)
            else:
                self._common.append(each)
                if self._terms.query.command_weight and each.table == "tools":
                    calls = self._words.some_postings(
                        "tools", term.expression + self._not, _CALLS, Within(self._within.owners, COMMANDS)
                    )
                    self._mark(self._masks["tools"], 1 << each.number, calls)

    def _mark(self, masks: dict[int, int], mask: int, ids: list[int]) -> None:
        held = masks.get
        for id in self._scope.asking.cut_from(ids):
            masks[id] = held(id, 0) | mask

    def _some(self, table: Table, expression: str, most: int) -> list[int]:
        forms = self._scope.forms if len(self._scope.forms) < len(Form) else None
        within = Within(self._scope.owners, forms)
        return self._words.some_postings(table, expression + self._not, most, within, oldest=self._oldest)

    def _nominate(self, numbers: list[int], table: Table, most: int) -> None:
        """The rows that hold all of these terms; the most recent, if there are many."""
        ids = self._some(table, " AND ".join(self._terms.known[n].term.expression for n in numbers), most)
        self.is_pruned |= len(numbers) == 1 and len(ids) == most
        self._mark(self._masks[table], sum(1 << number for number in numbers), ids)

    def _nominate_together(self, shares: Shares) -> None:
        for table in self._tables if shares is self._terms.shares[0] else self._tables[:1]:
            common = [each.number for each in self._common if each.table == table and each.number in shares.words]
            if len(common) > 1:
                self._nominate(common[:5], table, _TOGETHER)
            if len(common) > 2 and table == self._tables[0] and len(self._terms.shares) == 1:
                for pair in combinations(common[:3], 2):
                    self._nominate(list(pair), table, _TOGETHER)

    def _nominate_phrase(self) -> None:
        """Among many rows that hold every word, those with the phrase would else be found only by luck."""
        shares = self._terms.shares[0]
        words = tokens.words(shares.wording.phrase)
        if 0 < len(words) <= _PHRASE and not (self._terms.absent or self._terms.query.is_exact):
            for table in self._tables:
                self.phrased.update(ids := self._some(table, '"' + " ".join(words) + '"', _TOGETHER))
                self._mark(self._masks[table], sum(1 << number for number in shares.words), ids)

    def _nominating_lists(self) -> list[_List]:
        return [
            each for each in self._common if each.table in self._tables and self._terms.nominating >> each.number & 1
        ]

    def _nominate_alone(self) -> None:
        if all(shares.required for shares in self._terms.shares):
            return
        has_enough = False
        for each in self._nominating_lists():
            has_enough = has_enough or self._has_enough()
            if has_enough:
                self.is_pruned = True
            else:
                self._nominate([each.number], each.table, _ALONE)

    def _has_enough(self) -> bool:
        ids = (id for table in self._tables for id, mask in self._masks[table].items() if mask & self._terms.nominating)
        admitted = 0
        while admitted < _ENOUGH and (some := list(islice(ids, 2 * _ENOUGH))):
            admitted += len(self._scope.admit(some))
        return admitted >= _ENOUGH

    def nominate_in(self, owners: set[int]) -> None:
        """Add all that these transcripts hold of the common terms."""
        for number, table, _ in self._nominating_lists():
            ids = self._words.postings(table, self._terms.known[number].term.expression, Within(owners))
            self._mark(self._masks[table], 1 << number, ids)

    def complete(self, ids: list[int]) -> Surroundings:
        """Look the common terms up around these rows."""
        around = {*rowids.stretches_of(ids), *rowids.stretches_of(id + rowids.STEP for id in ids)}
        around |= {stretch - 1 for stretch in around}
        within, room = Within(stretches=around - self._completed), _SCANNED * self._effort
        self._completed |= around
        for each in self._common:
            if each.table in ("history", self._tables[0]) and (room := room - each.size) >= 0:
                nearby = self._words.postings(each.table, self._terms.known[each.number].term.expression, within)
                self._mark(self._found_nearby, 1 << each.number, nearby)
            else:
                self.unknown[each.table] |= 1 << each.number
        return self._surroundings(around)

    def _surroundings(self, stretches: set[int]) -> Surroundings:
        by_place: dict[int, int] = {}
        for masks in (*self._masks.values(), self._found_nearby):
            ids = rowids.in_stretches(masks, stretches)
            for id, place in zip(ids, rowids.places_of(ids), strict=True):
                by_place[place] = by_place.get(place, 0) | masks[id]
        once, twice = dict.fromkeys(stretches, 0), dict.fromkeys(stretches, 0)
        for place, mask in by_place.items():
            stretch = place // rowids.STRETCH
            twice[stretch] |= once[stretch] & mask
            once[stretch] |= mask
        return Surroundings(by_place, once, twice)
