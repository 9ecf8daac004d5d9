"""The ids of passages, which say enough about a passage to rank it roughly without reading it.

From the highest bits to the lowest, an id holds:

    owner     the id of the passage's transcript or note
    position  23 bits: its place in that owner; 0 is a transcript's title or a note's card
    form       5 bits: its `Form`
    length     4 bits: its length, on a logarithmic scale

A bare list of FTS5 matches therefore tells which passages are neighbours, which share a session,
and how to weigh them. All passages of an owner are one range of ids. Transcripts are numbered by
the day on which they began, so a higher id is in a later session.
"""

from bisect import bisect_left
from collections.abc import Container, Iterable
from math import log2

from klodmem._model import DAY_MS, Form

OWNER_SHIFT = 32
_POSITION_SHIFT = 9
_FORM_SHIFT = 4
_FORM_BITS = 0b11111
_LENGTH_BITS = 0b1111

STEP = 1 << _POSITION_SHIFT  # the distance from one position to the next
MAX_POSITION = (1 << OWNER_SHIFT) // STEP - 1
BLOCK_SHIFT = _POSITION_SHIFT + 4  # `id >> BLOCK_SHIFT` numbers the blocks of 16 positions
OWNERS_A_DAY = 1024
FORM_IN_SQL = f"(id >> {_FORM_SHIFT} & {_FORM_BITS})"

_SHORTEST = 24  # characters; the scale of lengths starts here, and doubles every two steps
_DAYS_BEFORE_2020 = 18_262
_FORMS = {form.value: form for form in Form}


def first_id(owner: int, position: int = 0) -> int:
    """Return the lowest id that a passage at this position of an owner can have."""
    return (owner << OWNER_SHIFT) + position * STEP


def last_id(owner: int) -> int:
    """Return the highest id that a passage of this owner can have."""
    return first_id(owner + 1) - 1


def id_range(owner: int) -> tuple[int, int]:
    """Return the lowest and the highest id of an owner."""
    return first_id(owner), last_id(owner)


def body_range(owner: int) -> tuple[int, int]:
    """Return the range of a transcript's ids without that of its title."""
    return first_id(owner, 1), last_id(owner)


def day_of(time: int) -> int:
    """Return the number of a time's day. Days are counted from 2020, to keep ids short."""
    return max(time // DAY_MS - _DAYS_BEFORE_2020, 1)


def traits(form: int, length: int) -> int:
    """Return the lowest bits of an id, its traits, which hold a passage's form and length."""
    steps = 0
    if length > _SHORTEST:
        steps = min(int(2 * log2(length / _SHORTEST)), _LENGTH_BITS)
    return form << _FORM_SHIFT | steps


def all_traits() -> range:
    """Return every value that traits can have. `form_of` and `length_of` read these too."""
    return range(STEP)


def owner_of(id: int) -> int:
    """Return the id of a passage's transcript or note."""
    return id >> OWNER_SHIFT


def position_of(id: int) -> int:
    """Return a passage's place in its transcript or note."""
    return id // STEP & MAX_POSITION


def form_of(id: int) -> Form:
    """Return a passage's form."""
    return _FORMS[id >> _FORM_SHIFT & _FORM_BITS]


def length_of(id: int) -> float:
    """Return a passage's length in characters, to within a fifth."""
    middle_of_step = (id & _LENGTH_BITS) + 0.5
    return float(_SHORTEST * 2 ** (middle_of_step / 2))


def form_mask(forms: Iterable[Form]) -> int:
    """Return a set of forms as a number, so that SQL can test `mask >> form & 1`."""
    return sum(1 << form for form in set(forms))


# The functions below take whole lists, since a call for each id would take three times as long.


def traits_of(ids: Iterable[int]) -> list[int]:
    """Return the traits of each passage."""
    return [id % STEP for id in ids]


def owners_of(ids: Iterable[int]) -> set[int]:
    """Return the owners of some passages."""
    return {id >> OWNER_SHIFT for id in ids}


def with_owner(ids: Iterable[int], owners: Container[int]) -> list[int]:
    """Return the passages that belong to one of these owners."""
    return [id for id in ids if id >> OWNER_SHIFT in owners]


def with_form(ids: Iterable[int], forms: Container[int]) -> list[int]:
    """Return the passages that have one of these forms."""
    return [id for id in ids if id >> _FORM_SHIFT & _FORM_BITS in forms]


def blocks_around(ids: Iterable[int]) -> set[int]:
    """Return the blocks that cover 32 positions before each passage, and 16 after it."""
    blocks = {id >> BLOCK_SHIFT for id in ids}
    return {block + step for block in blocks for step in (-2, -1, 0, 1)}


class Surroundings:
    """A set of passages, in which those near a given one can be found quickly."""

    def __init__(self, ids: Iterable[int]) -> None:
        self._ids = sorted(ids)

    def within(self, id: int, before: int, after: int) -> list[int]:
        """Return those from `before` positions before a passage to `after` positions after it."""
        position = id - id % STEP
        start = bisect_left(self._ids, position - before * STEP)
        end = bisect_left(self._ids, position + (after + 1) * STEP, start)
        return self._ids[start:end]
