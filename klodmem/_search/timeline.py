"""The messages that pass the filters, by time, for a search with no words."""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import islice

from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._search.matches import Match, match_of
from klodmem._search.request import Request
from klodmem._search.scope import HistoryScope

_BLOCK = 40


def timeline(snapshot: Snapshot, scope: HistoryScope, request: Request) -> Iterator[list[Match]]:
    shown: set[int] = (
        set()
    )  # where sessions are asked for, one message of each transcript is enough
    ids = (id for id in _ids_by_time(snapshot, scope, request) if rowids.owner_of(id) not in shown)
    while some := list(islice(ids, _BLOCK)):
        rows = [
            row
            for row in snapshot.rows(some)
            if (request.file or not row.part) and scope.confirms(row)
        ]
        if request.group == "session":
            shown.update(row.owner for row in rows)
        yield [match_of(row, snapshot.transcripts[row.owner], request) for row in rows]


def _ids_by_time(snapshot: Snapshot, scope: HistoryScope, request: Request) -> Iterator[int]:
    oldest = request.order == "oldest"
    sign = 1 if oldest else -1
    in_hand: list[tuple[int, object, int]] = []
    for transcript in snapshot.transcripts.by_time(request.period, oldest=oldest):
        if scope.owners is not None and transcript.id not in scope.owners:
            continue
        # A transcript is opened only once nothing already in hand must come before it.
        while in_hand and in_hand[0][0] < (transcript.first if oldest else -transcript.last):
            yield sign * heappop(in_hand)[-1]
        admitted = scope.admit(snapshot.ids(transcript.id, request.period, scope.forms))
        for id, time in snapshot.filters.times(admitted).items():
            heappush(in_hand, (sign * time, transcript.precedence, sign * id))
    while in_hand:
        yield sign * heappop(in_hand)[-1]
