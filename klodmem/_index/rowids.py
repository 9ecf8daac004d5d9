"""Row ids, which tell so much of a row that ranking can go a long way without reading it.

From the top, an id holds the row's owner (a transcript or note), its position there, its `Form`, and its
length in half-octaves. A bare list of FTS5 matches therefore tells which rows are neighbours, which share a
session, and how to weigh them; and all rows of an owner are one range of ids.
"""

from collections.abc import Container, Iterable
from math import log2

from klodmem._records import Form

OWNER_SHIFT = 32
STEP = 1 << 9  # from one position to the next; `id % STEP` is a row's form and length, its traits
MAX_POSITION = (1 << OWNER_SHIFT) // STEP - 1
FORM_IN_SQL = "(id >> 4 & 31)"
_FORMS = {form.value: form for form in Form}


def first_id(owner: int, position: int = 0) -> int:
    return (owner << OWNER_SHIFT) + position * STEP


def id_range(owner: int) -> tuple[int, int]:
    return first_id(owner), first_id(owner + 1) - 1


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


def all_traits() -> list[int]:
    """Every value of `id % STEP`. `form_of` and `length_of` read these as they read ids."""
    return [form << 4 | size for form in Form for size in range(16)]


# Whole lists at a time, since a call for each id would take three times as long.


def owners_of(ids: Iterable[int]) -> set[int]:
    return {id >> OWNER_SHIFT for id in ids}


def with_owner(ids: Iterable[int], owners: Container[int]) -> list[int]:
    return [id for id in ids if id >> OWNER_SHIFT in owners]


def with_form(ids: Iterable[int], forms: Container[int]) -> list[int]:
    return [id for id in ids if id >> 4 & 31 in forms]
