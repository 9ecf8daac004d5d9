"""Writing transcripts and their rows, as far as the rules allow."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from klodmem._index import rowids, schema, vectors
from klodmem._index.read.snapshot import ROWS, to_row
from klodmem._index.schema import Packed, Table
from klodmem._index.state import change_state
from klodmem._records import PROMPTS, Chunk, Entry, Form, Found, Header
from klodmem._store.rules import Rules, label_key
from klodmem._text.tokens import searchable

Rows = dict[int, Packed]  # by id


class _Known(NamedTuple):
    """The columns of `transcripts` on which the next chunk builds."""

    id: int
    cwd: str
    branch: str
    title: str
    withdrawn: str
    lost_a_prompt: bool
    first: int
    last: int
    lines: int
    positions: int


def update(db: sqlite3.Connection, table: str, id: int, **columns: object) -> None:
    changes = ", ".join(f"{name} = ?" for name in columns)
    db.execute(f"UPDATE {table} SET {changes} WHERE id = ?", (*columns.values(), id))


class HistoryWriter:
    def __init__(self, db: sqlite3.Connection, rules: Rules) -> None:
        self._db, self._rules = db, rules
        self._pending: Rows = {}
        self.pending_bytes = 0

    def flush(self) -> None:
        # FTS5 starts a new segment whenever a row id is lower than the one before.
        rows, self._pending, self.pending_bytes = sorted(self._pending.items()), {}, 0
        self._db.executemany(
            "INSERT INTO history VALUES (?,?,?,?,?,?,?,?,?,?,?)", [(id, *row[:-2]) for id, row in rows]
        )
        self._index(((id, row.words) for id, row in rows), adding=True)

    def _index(self, rows: Iterable[tuple[int, bytes]], *, adding: bool) -> None:
        """A contentless FTS5 table gives up a row when it is handed the same words again."""
        by_table: dict[Table, list[tuple[int, bytes]]] = defaultdict(list)
        for id, words in rows:
            by_table[schema.table_of(rowids.form_of(id))].append((id, words))
        for table, own in by_table.items():
            columns = "(rowid, words) VALUES (" if adding else f"({table}_fts, rowid, words) VALUES ('delete', "
            self._db.executemany(f"INSERT INTO {table}_fts{columns}?, ?)", own)
            change = len(own) if adding else -len(own)
            self._db.execute("UPDATE sizes SET rows = rows + ? WHERE words = ?", (change, table))

    def add(self, file: int, found: Found, chunk: Chunk[Packed]) -> bool:
        """Says whether a rule kept anything out."""
        known = self._transcript(file, found, chunk)
        header = _merged(known, chunk.header, found)
        # Positions and times are counted before any row is left out, so that taking a row out of
        # the index later gives the same as never having put it in.
        rows, lines = _placed(known, chunk.entries, found)
        times = [time for time in (known.first, known.last, *(row.time for row in rows.values())) if time]
        update(
            self._db,
            "transcripts",
            known.id,
            session=header.session,
            cwd=header.cwd,
            is_subagent=header.is_subagent,
            is_scripted=header.is_scripted,
            rewound=json.dumps(header.rewound) if header.rewound else "",
            withdrawn=json.dumps(header.withdrawn) if header.withdrawn else "",
            first=min(times, default=0),
            last=max(times, default=0),
            lines=lines,
            positions=known.positions + len(rows),
        )
        self._db.execute("INSERT OR IGNORE INTO launches VALUES (?,?,?)", (header.slug, header.cwd, header.origin))
        if found.source.is_transcript:
            self._mark_unarchived(known.id, known.lines + 1)
        rows = self._withdraw(known, header, rows)
        if self._rules.hides_transcript(header):
            self.hide(known.id)
            return True
        kept = self._without_forgotten(rows)
        self._keep(known.id, kept)
        lost_a_prompt = known.lost_a_prompt or bool(rowids.with_form(rows.keys() - kept.keys(), PROMPTS))
        return self.label(known.id, header, known.title, lost_a_prompt) or kept != rows

    def _transcript(self, file: int, found: Found, chunk: Chunk[Packed]) -> _Known:
        header, source = chunk.header, found.source
        select = f"SELECT {', '.join(_Known._fields)} FROM transcripts INDEXED BY transcripts_by_name"
        select += " WHERE name = ? AND file = ?"
        if (known := self._db.execute(select, (header.name, file)).fetchone()) is None:
            began = next((row.time for row in chunk.entries if row.time), found.mtime // 10**6)
            self._db.execute(
                "INSERT INTO transcripts(id, file, source, fallback, name, slug, origin) VALUES (?,?,?,?,?,?,?)",
                (
                    self._new_owner(began),
                    file,
                    source.name,
                    source.is_fallback,
                    header.name,
                    header.slug,
                    header.origin,
                ),
            )
            known = self._db.execute(select, (header.name, file)).fetchone()
        return _Known(*known)

    def _new_owner(self, time: int) -> int:
        """No id is given twice. A day that has none left borrows from the next."""
        day = rowids.day_of(time)
        while True:
            (taken,) = self._db.execute("SELECT owners FROM days WHERE day = ?", (day,)).fetchone() or (0,)
            if taken < rowids.OWNERS_A_DAY:
                self._db.execute("INSERT OR REPLACE INTO days VALUES (?, ?)", (day, taken + 1))
                return int(day * rowids.OWNERS_A_DAY + taken)
            day += 1

    def _mark_unarchived(self, owner: int, line: int) -> None:
        self._db.execute(
            "UPDATE transcripts SET unarchived = min(coalesce(unarchived, :line), :line) WHERE id = :id",
            {"line": line, "id": owner},
        )

    def _withdraw(self, known: _Known, header: Header, rows: Rows) -> Rows:
        lines = set(header.withdrawn) - set(json.loads(known.withdrawn or "[]"))
        if earlier := [line for line in lines if line <= known.lines]:
            self.flush()
            ids = []
            newest_first = "SELECT id, line, key = link FROM history WHERE id BETWEEN ? AND ? ORDER BY id DESC"
            for id, line, is_queued in self._db.execute(newest_first, rowids.id_range(known.id)):
                if line < min(earlier):
                    break
                ids += [id] if line in lines and is_queued else []
            self.remove(known.id, sorted(ids))
            self._mark_unarchived(known.id, min(earlier))
        if not lines:
            return rows
        return {id: row for id, row in rows.items() if row.line not in lines or row.key != row.link}

    def _without_forgotten(self, rows: Rows) -> Rows:
        rules = self._rules
        if not rules.keys:
            return rows
        gone = rules.forgotten_among([schema.unpack(id, row[:-2]) for id, row in rows.items() if row.key == row.link])
        hidden = {branch for branch in {row.branch for row in rows.values()} if branch != rules.shown(branch)}
        kept = {id: row for id, row in rows.items() if row.key not in rules.keys and row.key not in gone}
        return {id: row._replace(branch="") if row.branch in hidden else row for id, row in kept.items()}

    def _keep(self, owner: int, rows: Rows) -> None:
        self._pending.update(rows)
        self.pending_bytes += sum(len(row.words) + 200 for row in rows.values())
        self._db.execute("UPDATE transcripts SET rows = rows + ? WHERE id = ?", (len(rows), owner))
        branches = {row.branch for row in rows.values()} - {""}
        self._db.executemany("INSERT OR IGNORE INTO branches VALUES (?, ?)", [(owner, name) for name in branches])

    def label(self, owner: int, header: Header, old_title: str, lost_a_prompt: bool) -> bool:
        """Store the branch and the title, which is also a row to be searched. Says whether a rule hid either."""
        branch, title = self._rules.shown(header.branch), self._rules.shown(header.title, lost_a_prompt)
        update(self._db, "transcripts", owner, branch=branch, title=title, lost_a_prompt=lost_a_prompt)
        if title != old_title:
            if old_title:
                self._remove_span(owner, (rowids.first_id(owner), rowids.first_id(owner, 1) - 1))
            if title:
                row = schema.pack(Entry(0, 0, Form.TITLE, 0, label_key(title), 0, -1, "", "", title))
                self._pending[rowids.first_id(owner) + row.traits] = row
            else:
                change_state(self._db, scrub="due")
        return (branch, title) != (header.branch, header.title)

    def hide(self, owner: int) -> None:
        if self._db.execute("SELECT rows OR title != '' FROM transcripts WHERE id = ?", (owner,)).fetchone()[0]:
            change_state(self._db, scrub="due")
        self.remove(owner)
        update(self._db, "transcripts", owner, branch="", title="")

    def remove(self, owner: int, ids: Iterable[int] | None = None) -> None:
        """Take some rows of a transcript out, or all of them."""
        if ids is None:
            self._remove_span(owner, rowids.id_range(owner))
            update(self._db, "transcripts", owner, rows=0)
            self._db.execute("DELETE FROM branches WHERE owner = ?", (owner,))
            return
        gone = sum(self._remove_span(owner, (id, id)) for id in ids)
        self._db.execute("UPDATE transcripts SET rows = rows - ? WHERE id = ?", (gone, owner))

    def _remove_span(self, owner: int, span: tuple[int, int]) -> int:
        if owner in rowids.owners_of(self._pending):
            self.flush()
        stored = self._db.execute(f"{ROWS} id BETWEEN ? AND ?", span)
        while some := stored.fetchmany(1000):
            self._index([(id, searchable(entry.text)) for id, entry in map(to_row, some)], adding=False)
        vectors.remove(self._db, "history", span)
        return self._db.execute("DELETE FROM history WHERE id BETWEEN ? AND ?", span).rowcount


def _merged(known: _Known, header: Header, found: Found) -> Header:
    """A log of prompts names a folder on every line, and the first is where the session began."""
    cwd = (known.cwd or header.cwd) if found.source.is_fallback else (header.cwd or known.cwd)
    return header._replace(cwd=cwd, branch=header.branch or known.branch, title=header.title or known.title)


def _placed(known: _Known, entries: list[Packed], found: Found) -> tuple[Rows, int]:
    """The rows by id, and the transcript's last line."""
    entries = entries[: rowids.MAX_POSITION - known.positions]
    if found.source.is_fallback:
        lines = max(known.lines + (entries[0].line if entries else 1), 1)
        entries = [row._replace(line=lines) for row in entries]
    else:
        lines = entries[-1].line if entries else known.lines
    first = rowids.first_id(known.id, known.positions)
    return {first + number * rowids.STEP + row.traits: row for number, row in enumerate(entries)}, lines
