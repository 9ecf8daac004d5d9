"""Summing up a transcript without reading its text."""

from collections import Counter

from klodmem._index import rowids
from klodmem._index.reader import IN_PERIOD, OF_FORMS, Reader
from klodmem._model import FAILURES, Form, Period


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

    def changed_files(self, owner: int, period: Period) -> list[str]:
        """The file of each edit that did not fail."""
        span = rowids.body_range(owner)
        return self._column(
            f"SELECT file FROM history WHERE {IN_PERIOD} AND {OF_FORMS} AND file != '' AND part = 0 AND link NOT IN"
            f" (SELECT link FROM history WHERE id BETWEEN ? AND ? AND {OF_FORMS})",
            *(*span, *period, rowids.form_mask([Form.EDIT]), *span, rowids.form_mask(FAILURES)),
        )
