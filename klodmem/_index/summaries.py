"""Summing up a transcript without reading its text."""

from collections import Counter

from klodmem._index import rowids
from klodmem._index.reader import IN_PERIOD, OF_FORMS, Reader
from klodmem._model import ALWAYS, COMMANDS, FAILURES, Form, Period

_LINKS = f"SELECT link FROM history WHERE {IN_PERIOD} AND {OF_FORMS} AND link"
_CALLS_BUT = f"{IN_PERIOD} AND {OF_FORMS} AND part = 0 AND link NOT IN ({_LINKS})"


class SummaryReader(Reader):
    def tally(self, owner: int, period: Period) -> Counter[Form]:
        """How many messages of each form a transcript has."""
        sql = f"SELECT {rowids.FORM_IN_SQL}, count(*) FROM history WHERE {IN_PERIOD} AND part = 0 GROUP BY 1"
        counts = self._db.execute(sql, (*rowids.body_range(owner), *period))
        return Counter({Form(form): count for form, count in counts})

    def active(self, owner: int, period: Period) -> Period:
        """The first and last time within a period at which a transcript has a message."""
        sql = f"SELECT coalesce(min(time), 0), coalesce(max(time), 0) FROM history WHERE {IN_PERIOD} AND time"
        return Period(*self._db.execute(sql, (*rowids.body_range(owner), *period)).fetchone())

    def shipping(self, owner: int, period: Period) -> list[int]:
        """The ids of all that tells of a commit or a pull request: the calls, and every result of theirs."""
        span = rowids.body_range(owner)
        return self._column(
            f"SELECT id FROM history WHERE {IN_PERIOD} AND ({OF_FORMS} OR link IN ({_LINKS})) ORDER BY id",
            *(
                *span,
                *period,
                rowids.form_mask([Form.SHIPPED]),
                *span,
                *ALWAYS,
                rowids.form_mask([Form.SHIP]),
            ),
        )

    def edited_files(self, owner: int, period: Period) -> list[tuple[str, int]]:
        """The file and the time of each edit that did not fail."""
        span = rowids.body_range(owner)
        return self._db.execute(
            f"SELECT file, time FROM history WHERE {_CALLS_BUT} AND file != ''",
            (
                *span,
                *period,
                rowids.form_mask([Form.EDIT]),
                *span,
                *ALWAYS,
                rowids.form_mask(FAILURES),
            ),
        ).fetchall()

    def commands_run(self, owner: int, period: Period) -> list[int]:
        """The ids of the shell calls that were not declined. One that failed may yet have done a part of its work."""
        span, declined = rowids.body_range(owner), FAILURES - {Form.ERROR}
        return self._column(
            f"SELECT id FROM history WHERE {_CALLS_BUT}",
            *(
                *span,
                *period,
                rowids.form_mask(COMMANDS),
                *span,
                *ALWAYS,
                rowids.form_mask(declined),
            ),
        )
