"""Hits as text. The room goes to the best: they are excerpts, and the later ones taper to a line."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from klodmem._answers.results import HistoryHit, Hit, MemoryHit, Results, ShownMessage
from klodmem._front.render.style import (
    Style,
    agent_mark,
    day,
    fitting,
    heading_of,
    label,
    provenance,
    short_path,
)
from klodmem._model import COMMANDS, Form, Note
from klodmem._search.projects import Project
from klodmem._search.snippets import LINE, Quote, Snippet


class _Layout(NamedTuple):
    widths: tuple[int, ...]  # of the excerpts, by rank
    whole: int  # the best hit is not cut at all if it is no longer than this
    room: int  # characters for all hits, where no number of them was asked for


_USUAL = _Layout((900, 500, 400, 400, 300, 300), 1_700, 3_400)
_BRIEF = _Layout(
    (500, 400, 300), 0, 1_800
)  # a match that is judged weak is sometimes the answer all the same
_MOST = 8  # hits, where no number of them was asked for
_LONGEST_COMMAND = 8_000
_WHOLE_LINE = 240  # a text that nearly fits one line is not cut
_ENDING = 380  # of a long answer, which is where its verdict tends to be
_LATER = 260  # characters, at least
_HEADING = 100  # characters, about
_LAST_LINE = 300  # kept for a hit of one line
_FEW = 4
_USED = 0.5
_LEAST_FIT = 0.4  # of the best hit's fit; below it a hit is marked as weak


class _Entry(NamedTuple):
    """A hit, and what is shown of it and of its related messages."""

    hit: Hit
    text: Snippet
    related: list[tuple[ShownMessage, Snippet]]

    @property
    def size(self) -> int:
        """About what the plain style takes, without the heading."""
        own = _size(self.hit.ref, self.text)
        return own + sum(_size(message.ref, snippet) for message, snippet in self.related)


def _size(ref: str, snippet: Snippet) -> int:
    return len(ref) + len(snippet.text) + 2 * snippet.text.count("\n") + 12


def hit_blocks(results: Results, style: Style, room: int) -> tuple[list[str], int]:
    """Also returns how far into the list of hits they reach."""
    layout = _BRIEF if results.is_brief else _USUAL
    if not results.is_short:
        layout = layout._replace(widths=layout.widths if results.query else (), room=sys.maxsize)
    hits = _worth_showing(results.hits) if results.is_short else list(results.hits)
    if results.is_short and results.is_ranked:
        hits[1:] = sorted(hits[1:], key=lambda hit: not _is_sought(hit))
    entries = list(_tapered(hits[:_MOST] if results.is_short else hits, layout))
    if results.is_short and results.is_ranked:
        sources = [_source(entry.hit) for entry in entries]
        entries.sort(key=lambda entry: sources.index(_source(entry.hit)))
    blocks = fitting(_blocks(entries, style), room)
    shown = {entry.hit.ref for entry in entries[: len(blocks)]}
    if results.is_short:
        shown |= {hit.ref for hit in results.hits if _stand_in(hit) in shown}
    return blocks, len(list(takewhile(lambda hit: hit.ref in shown, results.hits)))


# Choosing what to show


def _source(hit: Hit) -> int | str:
    return hit.session.transcript.id if isinstance(hit, HistoryHit) else hit.note.path


def _stand_in(hit: Hit) -> str:
    return hit.repeated_in if isinstance(hit, HistoryHit) else ""


def _is_sought(hit: Hit) -> bool:
    return isinstance(hit, HistoryHit) and hit.is_sought


def _worth_showing(hits: Sequence[Hit]) -> list[Hit]:
    """A reply takes the place of the thought that it repeats, and weak hits do not pad the list."""
    hits = [*hits[:_FEW], *takewhile(lambda hit: not _is_weak(hit, hits), hits[_FEW:])]
    replies = {
        hit.ref: hit for hit in hits if isinstance(hit, HistoryHit) and hit.form is Form.REPLY
    }
    kept = (replies.get(_stand_in(hit), hit) for hit in hits)
    return list({id(hit): hit for hit in kept}.values())


def _tapered(hits: Sequence[Hit], layout: _Layout) -> Iterator[_Entry]:
    """A hit that needs little of its width leaves it to the next. Weak ones get a line, as do the last that fit."""
    widths, room = list(layout.widths), layout.room
    sources: set[int | str] = set()
    for hit in hits:
        width = widths[0] if widths and not _is_weak(hit, hits) else 0
        entry = _entry(
            hit, width, layout.whole if width and len(widths) == len(layout.widths) else 0
        )
        room -= 0 if _source(hit) in sources else _HEADING
        if sources and width and entry.size > room - _LAST_LINE:
            entry, widths = _entry(hit, min(width, (room - _LAST_LINE) * 2 // 3), 0), []
        if sources and entry.size > room and not _is_sought(hit):
            return
        if width and entry.size > width * _USED:
            del widths[:1]
        room -= entry.size
        sources.add(_source(hit))
        yield entry


def _is_weak(hit: Hit, hits: Iterable[Hit]) -> bool:
    return hit.fit < min(max(other.fit for other in hits), 1) * _LEAST_FIT


def _entry(hit: Hit, width: int, whole: int) -> _Entry:
    """What a short message leaves of its width goes to the reply to it, or to the later word."""
    if isinstance(hit, MemoryHit):
        return _Entry(hit, _text(hit.quote, Form.SECTION, width, whole), [])
    is_whole = hit.is_sought and len(hit.quote.text) <= _LONGEST_COMMAND
    text = hit.quote.whole() if is_whole else _text(hit.quote, hit.form, width, whole)
    left = (width - len(text.text)) // max(len(hit.related), 1)
    if hit.kind == "error":  # the asker knows the error, and wants the fix
        left = max(left, width // 2)
    related = []
    if whole and hit.form is Form.REPLY and text.text.endswith("…") and not hit.quote.is_cut_after:
        related.append(
            (ShownMessage(hit.ref, hit.form, hit.time, "", "ends"), hit.quote.ending(_ENDING))
        )
    for other in hit.related:
        own = max(left, _LATER) if other.relation == "later" else left
        spare = whole * 2 // 3 - len(text.text) if other.relation == "reply" else 0
        related.append((other, _text(other.quote or Quote(other.text), other.form, own, spare)))
    return _Entry(hit, text, related)


def _text(quote: Quote, form: Form, width: int, whole: int) -> Snippet:
    """Half a command is of no use, so one gets far more room. Output and thoughts are wordy, and get less."""
    if form in COMMANDS and len(quote.text) <= max(4 * width, 2 * LINE):
        return quote.whole()
    if quote.is_code or form is Form.THINKING:
        width = width * 7 // 10
    elif len(quote.text) <= whole:
        width = whole
    if width > LINE:
        return quote.excerpt(width)
    return quote.line(_WHOLE_LINE if len(quote.text) <= _WHOLE_LINE else LINE)


# Writing it


def _blocks(entries: list[_Entry], style: Style) -> Iterator[str]:
    hits = [entry.hit for entry in entries]
    shown = {hit.ref for hit in hits}
    introduced: dict[int | str, Hit] = {}
    previous = None
    for entry in entries:
        hit, source = entry.hit, _source(entry.hit)
        first = introduced.setdefault(source, hit)
        lines = style.gap()
        if source != previous:
            lines.append(style.heading(_heading(hit, style, is_first=first is hit)))
        previous = source
        remark = _remark(hit, first, style, is_weak=_is_weak(hit, hits))
        if isinstance(hit, MemoryHit):
            section = hit.heading and f"({style.cut(hit.heading, 80)})"
            lines.append(style.hit(style.note_ref(hit.ref), section, entry.text, remark))
        else:
            lines.append(style.hit(hit.ref, label(hit.form, hit.kind), entry.text, remark))
        for message, text in entry.related:
            if message.ref not in shown or message.relation not in ("reply", "later", "after that"):
                lines.append(style.related(message.relation, message.ref, text))
            elif message.relation != "reply":
                lines.append(
                    style.related(message.relation, message.ref, Snippet("(see that hit)"))
                )
        yield "\n".join(lines)


def _heading(hit: Hit, style: Style, *, is_first: bool) -> str:
    """Where the order brings a session or a note back, a word or two recall it."""
    if isinstance(hit, MemoryHit):
        note = hit.note
        if not is_first:
            return heading_of(style.cut(note.name, 60), "as above")
        description = "" if hit.quote.text == note.description else style.cut(note.description, 160)
        return heading_of(note_heading(note, hit.project, style), description)
    session, branch = hit.session, hit.passage.branch
    project = style.cut(session.project.name, 40)
    if not is_first:
        return heading_of(project, "as above")
    title = style.cut(session.title, 50)
    return heading_of(
        project,
        day(hit.time),
        title,
        branch and f"branch {style.cut(branch, 24)}",
        *provenance(session),
    )


def note_heading(note: Note, project: Project | None, style: Style) -> str:
    where = style.cut(project.name, 40) if project else ""
    origin = note.origin and f"from {short_path(note.origin, 80)}"
    return heading_of(
        style.cut(note.name, 60), where, note.type, day(note.time), agent_mark(note.agent), origin
    )


def _remark(hit: Hit, first: Hit, style: Style, *, is_weak: bool) -> str:
    """`first` is the hit that the heading was written for."""
    remarks = [f"×{len(hit.alike) + 1} alike"] if hit.alike else []
    if day(hit.time) != day(first.time):
        remarks.append(day(hit.time))
    if isinstance(hit, HistoryHit) and isinstance(first, HistoryHit):
        branch = hit.passage.branch
        states = {
            f"branch {style.cut(branch, 24)}": branch and branch != first.passage.branch,
            "rewound": hit.is_rewound,
            "failed": hit.has_failed,
            "only an excerpt is left": hit.passage.is_excerpt,
            hit.remark: hit.remark,
            style.cut(hit.made, 100): hit.made,
        }
        remarks += [name for name, holds in states.items() if holds]
    if hit.by_meaning:
        remarks.append("by meaning")
    elif is_weak:  # the first line speaks of the best hit, and must not vouch for this one
        remarks.append("weak")
    return f"[{', '.join(remarks)}]" if remarks else ""
