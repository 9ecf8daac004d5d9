"""Which transcripts and rows pass a search's filters, as sets of ids."""

from collections.abc import Collection, Iterable

from klodmem._index.reader import LISTED, Reader, all_of, listed
from klodmem._index.rowids import OWNER_SHIFT
from klodmem._index.transcripts import SHADOWED
from klodmem._model import Passage, Period, Workspace

_IDS = "SELECT group_concat(id) FROM transcripts t WHERE "
_ITS_ROWS = f"h.id >= t.id << {OWNER_SHIFT} AND h.id < (t.id + 1) << {OWNER_SHIFT}"


class FilterReader(Reader):
    def transcript_count(self) -> int:
        return int(self._column("SELECT count(*) FROM transcripts")[0])

    def shadowed(self, ids: Iterable[int]) -> set[int]:
        return set(self._numbers(f"{_IDS} id {LISTED} AND {SHADOWED}", listed(ids)))

    def in_workspaces(self, workspaces: Iterable[Workspace]) -> set[int]:
        sql = f"{_IDS} slug = ? AND cwd = ? AND repository = ?"
        return set().union(*(self._numbers(sql, *workspace) for workspace in workspaces))

    def of_agent(self, agent: str) -> set[int]:
        return set(self._numbers(f"{_IDS} agent = ?", agent))

    def active_in(self, period: Period) -> set[int]:
        return set(self._numbers(f"{_IDS} last >= ? AND first <= ?", *period))

    def straddling(self, period: Period) -> set[int]:
        """Those that have messages both inside and outside a period."""
        return set(
            self._numbers(
                f"{_IDS} last >= ?1 AND first <= ?2 AND (first < ?1 OR last > ?2)", *period
            )
        )

    def on_branch(self, branch: str) -> set[int]:
        return set(self._numbers("SELECT group_concat(owner) FROM branches WHERE name = ?", branch))

    def branches(self) -> list[str]:
        return self._column("SELECT name FROM branches GROUP BY name ORDER BY max(owner) DESC")

    def in_order(self, ids: Iterable[int]) -> list[int]:
        """Transcripts from the oldest on, in an order that no rebuild changes."""
        sql = f"SELECT id FROM transcripts WHERE id {LISTED} ORDER BY last, name, origin DESC, slug, source"
        return self._column(sql, listed(ids))

    def has_excerpts(self, owners: Collection[int] | None) -> bool:
        """Whether any of these transcripts, or of all, has a text of which the archive kept only part."""
        sql = f"SELECT 1 FROM transcripts t CROSS JOIN history h WHERE source = 'archive' AND {_ITS_ROWS} AND is_excerpt"
        if owners is None:
            return bool(self._column(f"{sql} LIMIT 1"))
        return bool(self._column(f"{sql} AND t.id {LISTED} LIMIT 1", listed(owners)))

    def has_original(self, session: str, logged: Passage) -> bool:
        """Whether a prompt from the log is also in a fuller copy of its session."""
        copies = "session = ? AND source != 'prompt_log'"
        sql = f"SELECT 1 FROM transcripts t CROSS JOIN history h WHERE {copies} AND {_ITS_ROWS} AND link = ? LIMIT 1"
        return bool(self._column(sql, session, logged.link))

    def times(self, rows: Collection[int]) -> dict[int, int]:
        return all_of(
            rows,
            dict(
                self._db.execute(f"SELECT id, time FROM history WHERE id {LISTED}", (listed(rows),))
            ),
        )

    def written_in(self, rows: Collection[int], period: Period, branch: str) -> list[int]:
        """The rows of this period, and of this branch unless it is empty."""
        sql = f"SELECT id FROM history WHERE id {LISTED} AND time BETWEEN ? AND ? AND ? IN ('', branch)"
        return self._column(sql, listed(rows), *period, branch)
