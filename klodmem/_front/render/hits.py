"""Hits as text. This is the one place that decides what fits in a search's reply.

The room goes first to the best hits, which get excerpts, and to the later talk on their subject.
Further hits get a line each, for as long as there is room.
"""

from typing import NamedTuple

from klodmem._answers.results import LATER, HistoryHit, Hit, MemoryHit, Results, ShownMessage
from klodmem._front.render.style import (
    Style,
    day,
    heading_of,
    label,
    note_provenance,
    provenance,
)
from klodmem._model import COMMANDS, Form, Note
from klodmem._search.projects import Project
from klodmem._search.snippets import LINE, Quote, Snippet


class _Layout(NamedTuple):
    """How much a reply shows. Sizes are in characters."""

    widths: tuple[int, ...] = ()  # of the excerpts, by rank; the hits after those get a line
    whole: int = 0  # the best hit is not cut at all if it is no longer than this
    # These two apply only if no number of hits was asked for.
    room: int = 3_050
    most: int = 8


_BY_RELEVANCE = _Layout(widths=(700, 400, 300), whole=1_700)
_BY_TIME = _Layout(widths=(300,), most=10)
_WHERE_MADE = _Layout(widths=(500, 400, 300), room=1_800)
_WEAK = _Layout(room=1_100, most=3)
_LIST = _Layout()

_ASSURED_HITS = 3  # hits that take their room before the later talk does
_ASSURED_LATER = 3  # messages of the later talk that are shown however little room is left
_WANTED_LATER = 5  # those that take their room before any further hit
_LATER_LINE_EXTRA = 45  # characters of such a line beside its text
_STORY_HEADING = "Later on this subject, oldest first:"
_SEE_ABOVE = Snippet("(see above)")

_LONGEST_WANTED_COMMAND = 8_000
_COMMAND_WIDTHS = 5  # half a command is of no use, so one may be so many times its width
_WORDY_SHARE = 0.7  # of its width, for output or a thought
_ENDING = 300  # of a long answer, which is where its verdict tends to be
_WHOLE_LINE = 500  # a text that is no longer is not cut, since its second half often has the point
_FEW = 4  # hits that are shown even if they are weak
_WEAK_FIT = 0.4  # as a share of the best hit's fit
_PLAIN = Style()  # sizes are measured in this style, so that colours take no room

_Shown = tuple[ShownMessage, Snippet]  # a message, and what is shown of it


class _Entry(NamedTuple):
    """A hit, and what is shown of it and of its related messages."""

    hit: Hit
    text: Snippet
    related: list[_Shown]
    is_weak: bool
    ending: str = ""  # the last sentences of a long answer, if `text` stops before them

    @property
    def refs(self) -> set[str]:
        """Return the refs of all the messages that it shows."""
        return {self.hit.ref, *(message.ref for message, _ in self.related)}


def hit_blocks(results: Results, style: Style, room: int) -> tuple[list[str], int]:
    """Return a block of text for each hit that fits, and how many of the hits those cover."""
    layout = _layout_for(results)
    hits = list(results.hits)
    if results.may_trim:
        hits = _worth_showing(hits, results.is_ranked)[: layout.most]
        room = min(room, layout.room)
    reply = _Reply(results, layout, room)
    for hit in hits:
        if not reply.add(hit):
            break

    blocks = _blocks(reply.entries(), style)
    story = reply.story()
    if story:
        blocks[-1] = "\n".join([blocks[-1], *_story_lines(story, style)])
    return blocks, reply.hits_covered()


# Choosing what to show


def _layout_for(results: Results) -> _Layout:
    """Return the layout for a kind of reply."""
    if not results.query:
        return _LIST
    if results.may_trim and results.is_weak:
        return _WEAK
    was_made = any(isinstance(hit, HistoryHit) and hit.made for hit in results.hits)
    if results.may_trim and was_made:
        return _WHERE_MADE
    return _BY_RELEVANCE if results.is_ranked else _BY_TIME


def _worth_showing(hits: list[Hit], is_ranked: bool) -> list[Hit]:
    """Choose hits for a reply to which no number was set.

    A reply takes the place of a thought that it repeats, weak hits do not pad the list, and a
    command that was asked for comes right after the best hit.
    """
    least_fit = _least_fit(hits)
    replies = {
        hit.ref: hit for hit in hits if isinstance(hit, HistoryHit) and hit.form is Form.REPLY
    }
    kept: dict[int, Hit] = {}  # by their identity, since two hits may share a line
    for rank, hit in enumerate(hits):
        if is_ranked and rank >= _FEW and hit.fit < least_fit:
            break
        shown = replies.get(_repeated_in(hit), hit)
        kept.setdefault(id(shown), shown)
    best, *others = kept.values()
    if is_ranked:
        others.sort(key=_is_wanted_command, reverse=True)
    return [best, *others]


def _least_fit(hits: list[Hit]) -> float:
    """Return the fit below which a hit is weak beside the best of these."""
    best = max(hit.fit for hit in hits)
    return min(best, 1) * _WEAK_FIT


def _source(hit: Hit) -> int | str:
    """Return what identifies a hit's transcript or note."""
    return hit.session.transcript.id if isinstance(hit, HistoryHit) else hit.note.path


def _repeated_in(hit: Hit) -> str:
    """Return the ref of the reply that repeats a thought, if there is one."""
    return hit.repeated_in if isinstance(hit, HistoryHit) else ""


def _is_wanted_command(hit: Hit) -> bool:
    """Tell whether a hit is the command that the question asks for."""
    return isinstance(hit, HistoryHit) and hit.is_wanted_command


class _Reply:
    """A reply that is being filled with hits."""

    def __init__(self, results: Results, layout: _Layout, room: int) -> None:
        self._results = results
        self._layout = layout
        self._room = room  # that is left
        self._widths = list(layout.widths)  # that are left
        self._least_fit = _least_fit(list(results.hits))
        self._groups_by_source = results.may_trim and results.is_ranked
        self._entries: list[_Entry] = []
        self._refs: set[str] = set()  # of the messages that those show
        self._later = [(message, _later_line(message)) for message in results.later]

    def add(self, hit: Hit) -> bool:
        """Add a hit at the length that there is room for. Return False if there is none."""
        is_weak = hit.fit < self._least_fit
        width = self._widths[0] if self._widths and not is_weak else 0
        is_first = not self._entries
        whole = self._layout.whole if is_first and width else 0
        entry = _entry(hit, width, whole, is_weak)
        size = self._size(entry)

        is_assured = len(self._entries) < _ASSURED_HITS
        if not is_first:
            lines = _ASSURED_LATER if is_assured else _WANTED_LATER
            spare = self._room - self._room_for_later(lines, entry)
            if width and size > spare:
                entry = _entry(hit, 0, 0, is_weak)
                size = self._size(entry)
            must_show = self._results.may_trim and _is_wanted_command(hit)
            if size > (self._room if is_assured else spare) and not must_show:
                return False

        # A hit that needs little of its width leaves that width to the next.
        if width and len(entry.text.text) > width / 2:
            del self._widths[0]
        self._entries.append(entry)
        self._refs |= entry.refs
        self._room -= size
        return True

    def _size(self, entry: _Entry) -> int:
        """Return how many characters an entry would add."""
        earlier = self._entries
        if self._groups_by_source:
            earlier = [each for each in earlier if _source(each.hit) == _source(entry.hit)]
        return len(_block(entry, earlier, self._refs, _PLAIN)) + 1

    def _room_for_later(self, lines: int, entry: _Entry) -> int:
        """Return the room that so many lines of later talk need, once an entry is added."""
        shown = self._refs | entry.refs
        unshown = [text for message, text in self._later if message.ref not in shown]
        return sum(len(text.text) + _LATER_LINE_EXTRA for text in unshown[:lines])

    def entries(self) -> list[_Entry]:
        """Return the entries in the order in which to show them."""
        if not self._groups_by_source:
            return self._entries
        sources = [_source(entry.hit) for entry in self._entries]
        return sorted(self._entries, key=lambda entry: sources.index(_source(entry.hit)))

    def story(self) -> list[_Shown]:
        """Return the later talk that fits and that no hit shows, oldest first.

        Pointers to the hits keep the order true: one if the last word is among them, and one to
        the best hit if some of the story came before it.
        """
        room = self._room
        story: list[_Shown] = []
        above: list[_Shown] = []
        for message, text in self._later:
            if message.ref in self._refs:
                above.append((message, _SEE_ABOVE))
            elif room > LINE // 2 or len(story) < _ASSURED_LATER:
                story.append((message, text))
                room -= len(text.text) + _LATER_LINE_EXTRA
        if not story and len({_source(entry.hit) for entry in self._entries}) == 1:
            return []  # within one session, the lines of the refs give the order
        last_word = max(story + above, key=_time_of, default=None)
        if last_word and last_word in above:
            story.append(last_word)
        best = self._entries[0].hit
        if isinstance(best, HistoryHit) and any(_time_of(each) < best.time for each in story):
            story.append((ShownMessage(best.ref, best.form, best.time, ""), _SEE_ABOVE))
        return sorted(story, key=_time_of)

    def hits_covered(self) -> int:
        """Count the hits up to the first that is not shown. The next page starts there."""
        shown = {entry.hit.ref for entry in self._entries}
        covered = 0
        for hit in self._results.hits:
            is_repeated = self._results.may_trim and _repeated_in(hit) in shown
            if hit.ref not in shown and not is_repeated:
                break
            covered += 1
        return covered


def _time_of(shown: _Shown) -> int:
    """Return when a shown message was written."""
    message, _ = shown
    return message.time


def _later_line(message: ShownMessage) -> Snippet:
    """Return what is shown of a message of the later talk."""
    quote = message.quote or Quote(message.text)
    if len(message.text) < len(quote.text) <= _WHOLE_LINE:
        return quote.line(_WHOLE_LINE)
    return Snippet(message.text, quote.marker)


def _entry(hit: Hit, width: int, whole: int, is_weak: bool) -> _Entry:
    """Cut a hit to a width, or to a line if that is 0. A text of up to `whole` is not cut."""
    if isinstance(hit, MemoryHit):
        return _Entry(hit, _cut(hit.quote, Form.SECTION, width, whole), [], is_weak)

    quote = hit.quote
    if hit.is_wanted_command and len(quote.text) <= _LONGEST_WANTED_COMMAND:
        text = quote.whole()
    else:
        text = _cut(quote, hit.form, width, whole)
    ending = ""
    stops_early = text.text.endswith("…") and not quote.is_cut_after
    if whole and hit.form is Form.REPLY and stops_early:
        ending = quote.ending(_ENDING).text.removeprefix("…")
    return _Entry(hit, text, _related(hit, width, whole, len(text.text)), is_weak, ending)


def _related(hit: HistoryHit, width: int, whole: int, used: int) -> list[_Shown]:
    """Cut the messages that are shown under a hit. They share what it has left of its width."""
    messages = [message for message in hit.related if message.relation != LATER]
    if not messages:
        return []
    each_width = (width - used) // len(messages)
    if hit.kind == "error":  # the asker knows the error, and wants the fix
        each_width = max(each_width, width // 2)
    shown = []
    for message in messages:
        # If the best hit is a question, its answer is what was wanted, and may be nearly as long.
        uncut = whole * 2 // 3 - used if message.relation == "reply" else 0
        quote = message.quote or Quote(message.text)
        shown.append((message, _cut(quote, message.form, each_width, uncut)))
    return shown


def _cut(quote: Quote, form: Form, width: int, whole: int) -> Snippet:
    """Cut a text to about a width, and to no less than a line. Prose of up to `whole` is kept."""
    length = len(quote.text)
    # The command that makes a commit or a pull request is mostly its description.
    allowed = width * _COMMAND_WIDTHS if form is Form.RUN else width
    if form in COMMANDS and length <= max(allowed, 2 * LINE):
        return quote.whole()
    if quote.is_code or form is Form.THINKING:
        width = int(width * _WORDY_SHARE)
    elif length <= whole:
        width = whole
    if width > LINE:
        return quote.excerpt(width)
    return quote.line(_WHOLE_LINE if length <= _WHOLE_LINE else LINE)


# Writing it


def _blocks(entries: list[_Entry], style: Style) -> list[str]:
    """Return the text of each entry."""
    shown = {entry.hit.ref for entry in entries}
    return [_block(entry, entries[:at], shown, style) for at, entry in enumerate(entries)]


def _block(entry: _Entry, earlier: list[_Entry], shown: set[str], style: Style) -> str:
    """Return an entry's text, under a heading unless the entry before is from the same source."""
    hit = entry.hit
    source = _source(hit)
    # The hit that the source's full heading was written for.
    first = next((each.hit for each in earlier if _source(each.hit) == source), hit)
    lines = style.gap()
    if not earlier or _source(earlier[-1].hit) != source:
        lines.append(style.heading(_heading(hit, style, is_first=first is hit)))
    remarks = _remarks(entry, first, style)
    lines.append(style.hit(hit.ref, _label(hit, style), entry.text, remarks))
    if entry.ending:
        lines.append(style.detail(f"… {entry.ending}"))
    for message, text in entry.related:
        if message.relation != "reply" or message.ref not in shown:
            lines.append(style.related(message.relation, message.ref, text))
    return "\n".join(lines)


def _label(hit: Hit, style: Style) -> str:
    """Return who said a message, or the heading of a note's section."""
    if isinstance(hit, HistoryHit):
        return label(hit.form, hit.kind)
    return f"({style.cut(hit.heading, 80)})" if hit.heading else ""


def _story_lines(story: list[_Shown], style: Style) -> list[str]:
    """Return the lines of the later talk, each with its time."""
    lines = [style.paragraph(_STORY_HEADING)]
    for message, text in story:
        when = style.period(message.time, message.time)
        if message.form.role == "user":
            when += ", user"
        lines.append(style.related(LATER, message.ref, text._replace(text=f"[{when}] {text.text}")))
    return lines


def _heading(hit: Hit, style: Style, *, is_first: bool) -> str:
    """Return the heading of a hit's session or note. One that comes up again gets a short one."""
    if isinstance(hit, MemoryHit):
        note = hit.note
        if not is_first:
            return heading_of(style.cut(note.name, 60), "as above")
        is_shown_below = hit.quote.text == note.description
        description = "" if is_shown_below else style.cut(note.description, 160)
        return heading_of(note_heading(note, hit.project, style), description)

    session = hit.session
    project = style.project(session.project)
    if not is_first:
        return heading_of(project, "as above")
    title = style.cut(session.title, 50)
    branch = _branch(hit, style)
    return heading_of(project, style.day(hit.time), title, branch, *provenance(session))


def _branch(hit: HistoryHit, style: Style) -> str:
    """Return the words that name a hit's branch, if it has one."""
    name = hit.passage.branch
    return f"branch {style.cut(name, 24)}" if name else ""


def note_heading(note: Note, project: Project | None, style: Style) -> str:
    """Return a note's name, project, type, day and origin."""
    where = style.project(project) if project else ""
    name = style.cut(note.name, 60)
    return heading_of(name, where, note.type, style.day(note.time), *note_provenance(note))


def _remarks(entry: _Entry, first: Hit, style: Style) -> str:
    """Return what stands in brackets before a hit. `first` is the hit that its heading is for."""
    hit = entry.hit
    remarks = []
    if hit.alike:
        remarks.append(f"×{len(hit.alike) + 1} alike")
    if hit is not first and day(hit.time) != day(first.time):
        remarks.append(style.day(hit.time))
    if isinstance(hit, HistoryHit) and isinstance(first, HistoryHit):
        remarks += _message_remarks(hit, first, style)
    if hit.by_meaning:
        remarks.append("by meaning")
    elif entry.is_weak:  # the first line speaks of the best hit, and must not vouch for this one
        remarks.append("weak")
    return f"[{', '.join(remarks)}]" if remarks else ""


def _message_remarks(hit: HistoryHit, first: HistoryHit, style: Style) -> list[str]:
    """Return the remarks that only a message can have."""
    remarks = []
    if hit.passage.branch and hit.passage.branch != first.passage.branch:
        remarks.append(_branch(hit, style))
    if hit.is_rewound:
        remarks.append("rewound")
    if hit.has_failed:
        remarks.append("failed")
    if hit.passage.is_excerpt:
        remarks.append("only an excerpt is left")
    if hit.remark:
        remarks.append(hit.remark)
    if hit.made:
        remarks.append(style.cut(hit.made, 100))
    return remarks
