"""Sum up a transcript without reading its text.

What each command did is worked out once, as it is indexed (`write/effects.py`), and stored as
rows of the table `effects`. This module defines those, and reads them.
"""

from collections import Counter
from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

from klodmem._index import rowids
from klodmem._index.reader import IN_PERIOD, LISTED, OF_FORMS, Reader, listed
from klodmem._model import FAILURES, Form, Period


class Kind(IntEnum):
    """What an effect is. The index stores these numbers."""

    # What a command sets out to do
    RUNS = 0  # it does more than look
    CHANGES_FILE = 1  # `name` is the path, as the command gives it
    COMMITS = 2  # `subject` is that of its message, if the command has one
    REWORDS_COMMIT = 3  # it amends the last commit, with a new message
    REDOES_COMMIT = 4  # it amends or cherry-picks a commit, and keeps its message
    UNDOES_COMMITS = 5  # `name` is where it resets to: "~2", a hash, or `BRANCH_POINT`
    CLEANS_WORK_TREE = 6  # no change is left uncommitted, as after `git rebase --continue`
    OPENS_PULL = 7  # `subject` is the title
    CLOSES_PULL = 8  # it merges or closes one; `name` is its number or URL, if the command says

    # What an output reports
    NEW_COMMIT = 10  # as `git commit` prints it; `name` is the hash
    LISTED_COMMIT = 11  # as `git log --oneline` prints it
    NOTHING_COMMITTED = 12
    PUSH_FAILED = 13  # so a commit before it on the same line was made
    NEW_PULL = 14  # `name` is the URL
    LINKED_PULL = 15  # one that existed already


BRANCH_POINT = "base"  # where the current branch left the main one
COMMITTING = frozenset({Kind.COMMITS, Kind.REWORDS_COMMIT, Kind.REDOES_COMMIT})
_KINDS = {kind.value: kind for kind in Kind}


class Effect(NamedTuple):
    """One thing that a command does, or that its output reports."""

    kind: Kind
    name: str = ""
    subject: str = ""
    # Whether it is void if the command fails. A longer line may fail after doing a part.
    needs_success: bool = False


class MessageEffects(NamedTuple):
    """The effects of one call or result, in the order in which they happen."""

    id: int
    link: int
    effects: list[Effect]


class Header(NamedTuple):
    """A message without its text."""

    id: int
    link: int
    line: int
    time: int
    branch: str
    file: str

    @property
    def form(self) -> Form:
        """Return the message's form."""
        return rowids.form_of(self.id)


class SummaryReader(Reader):
    """Reads counts, headers and effects."""

    def tally(self, owner: int, period: Period) -> Counter[Form]:
        """Return how many messages of each form a transcript has in a period."""
        sql = (
            f"SELECT group_concat({rowids.FORM_IN_SQL}) FROM history WHERE {IN_PERIOD} AND NOT part"
        )
        numbers = Counter(self._numbers(sql, *rowids.body_range(owner), *period))
        return Counter({Form(number): count for number, count in numbers.items()})

    def active(self, owner: int, period: Period) -> Period:
        """Return the first and last time within a period at which a transcript has a message."""
        sql = f"SELECT min(time), max(time) FROM history WHERE {IN_PERIOD} AND time"
        first, last = self._db.execute(sql, (*rowids.body_range(owner), *period)).fetchone()
        return Period(first or 0, last or 0)

    def headers(self, owner: int, links: Collection[int], *, with_edits: bool) -> list[Header]:
        """Return the headers of the calls and results with these links, in order.

        Those of `SHIPPED` messages, which need no call, come too. `with_edits` adds the edits,
        and all failures so that it can be told which edits failed.
        """
        forms = {Form.SHIPPED}
        if with_edits:
            forms |= {Form.EDIT, *FAILURES}
        sql = (
            "SELECT id, link, line, time, branch, file FROM history WHERE id BETWEEN ? AND ?"
            f" AND NOT part AND ({OF_FORMS} OR link {LISTED}) ORDER BY id"
        )
        parameters = (*rowids.body_range(owner), rowids.form_mask(forms), listed(links))
        return list(map(Header._make, self._db.execute(sql, parameters)))

    def effects(self, owner: int) -> list[MessageEffects]:
        """Return the effects of a transcript's messages in order, but for the mere `RUNS`."""
        sql = (
            "SELECT row, link, kind, name, subject, needs_success FROM effects"
            " WHERE row BETWEEN ? AND ? AND kind != ? ORDER BY row, number"
        )
        rows = self._db.execute(sql, (*rowids.body_range(owner), Kind.RUNS))
        found: list[MessageEffects] = []
        for id, link, kind, name, subject, needs_success in rows:
            if not found or found[-1].id != id:
                found.append(MessageEffects(id, link, []))
            found[-1].effects.append(Effect(_KINDS[kind], name, subject, bool(needs_success)))
        return found

    def last_run(self, owner: int, first: int, last: int) -> int | None:
        """Return the id of the last command between two ids that did more than look."""
        sql = "SELECT max(row) FROM effects WHERE row BETWEEN ? AND ? AND kind = ?"
        id: int | None = self._value(sql, max(first, rowids.first_id(owner)), last, Kind.RUNS)
        return id

    def subjects(self, owner: int, end: int) -> list[str]:
        """Return the titles of pull requests, then the subjects of commits, before an id."""
        titles = []
        subjects: dict[int, list[str]] = {}  # by the link of the command
        for message in self.effects(owner):
            if message.id >= end:
                break
            for effect in message.effects:
                if effect.kind is Kind.OPENS_PULL:
                    titles.append(effect.subject)
                elif effect.kind in COMMITTING:
                    subjects.setdefault(message.link, []).append(effect.subject)
                elif effect.kind is Kind.NEW_COMMIT and message.link in subjects:
                    # What git printed is surer than what was read from the command.
                    subjects[message.link].insert(0, effect.subject)
        return titles + [subject for of_session in subjects.values() for subject in of_session]

    def changed_paths(self, id: int) -> list[str]:
        """Return the paths that a command changes, as it gives them."""
        sql = "SELECT name FROM effects WHERE row = ? AND kind = ? ORDER BY number"
        return self._column(sql, id, Kind.CHANGES_FILE)
