"""Row ids, which tell so much of a row that ranking can go a long way without reading it.

From the top, an id holds the row's owner (a transcript or note), its position there, its `Form`, and its
length in half-octaves. A bare list of FTS5 matches therefore tells which rows are neighbours, which share a
session, and how to weigh them; and all rows of an owner are one range of ids. Position 0 is a transcript's
title or a note's card. Transcripts are numbered by the day on which they began, so a higher id is a later one.
"""

from bisect import bisect_left
from collections.abc import Container, Iterable
from math import log2

from klodmem._model import Form

OWNER_SHIFT = 32
_PLACE_SHIFT = 9
STEP = (
    1 << _PLACE_SHIFT
)  # from one position to the next; `id % STEP` is a row's form and length, its traits
MAX_POSITION = (1 << OWNER_SHIFT) // STEP - 1
STRETCH_SHIFT = _PLACE_SHIFT + 4
OWNERS_A_DAY = 1024
FORM_IN_SQL = "(id >> 4 & 31)"
_FORMS = {form.value: form for form in Form}


def first_id(owner: int, position: int = 0) -> int:
    return (owner << OWNER_SHIFT) + position * STEP


def day_of(time: int) -> int:
    """Counted from 2020, to keep ids short."""
    return max(time // 86_400_000 - 18_262, 1)


def id_range(owner: int) -> tuple[int, int]:
    return first_id(owner), last_id(owner)


def body_range(owner: int) -> tuple[int, int]:
    """A transcript's ids, without its title's."""
    return first_id(owner, 1), last_id(owner)


def traits(form: int, length: int) -> int:
    return form << 4 | (min(int(2 * log2(length / 24)), 15) if length > 24 else 0)


def owner_of(id: int) -> int:
    return id >> OWNER_SHIFT


def position_of(id: int) -> int:
    return id // STEP & MAX_POSITION


def form_of(id: int) -> Form:
    return _FORMS[id >> 4 & 31]


def length_of(id: int) -> float:
    """In characters, to within a fifth."""
    return float(24 * 2 ** ((id & 15) / 2 + 0.25))


def form_mask(forms: Iterable[Form]) -> int:
    """For SQL: `mask >> form & 1` tells whether a form is one of these."""
    return sum(1 << form for form in set(forms))


def last_id(owner: int) -> int:
    return first_id(owner + 1) - 1


def all_traits() -> range:
    """`form_of` and `length_of` read these as they read ids."""
    return range(STEP)


# Whole lists at a time, since a call for each id would take three times as long.


def traits_of(ids: Iterable[int]) -> list[int]:
    return [id % STEP for id in ids]


def owners_of(ids: Iterable[int]) -> set[int]:
    return {id >> OWNER_SHIFT for id in ids}


def with_owner(ids: Iterable[int], owners: Container[int]) -> list[int]:
    return [id for id in ids if id >> OWNER_SHIFT in owners]


def with_form(ids: Iterable[int], forms: Container[int]) -> list[int]:
    return [id for id in ids if id >> 4 & 31 in forms]


def stretches_around(ids: Iterable[int]) -> set[int]:
    """The stretches of 16 positions that cover their `Surroundings`."""
    return {(id >> STRETCH_SHIFT) + step for id in ids for step in (-2, -1, 0, 1)}


class Surroundings:
    """Tells which of some passages lie around another of the same owner."""

    def __init__(self, ids: Iterable[int]) -> None:
        self._ids = sorted(ids)

    def within(self, id: int, before: int, after: int) -> list[int]:
        """At most 32 positions before it, and 16 after. It is itself among them."""
        start = id - id % STEP
        first = bisect_left(self._ids, start - before * STEP)
        return self._ids[first : bisect_left(self._ids, start + (after + 1) * STEP, first)]
