"""The last step of a search: turning matches into hits, with the messages that complete them."""

import re
from itertools import islice, takewhile

from klodmem._answers.conversation import request_behind
from klodmem._answers.results import HistoryHit, Hit, MemoryHit, ShownMessage
from klodmem._answers.view import View, gist_of
from klodmem._disk.files import printable
from klodmem._index import rowids
from klodmem._index.snapshot import Snapshot
from klodmem._model import (
    CALLS,
    COMMANDS,
    FAILURES,
    PROMPTS,
    TOOL_TRAFFIC,
    TURN_OPENERS,
    Form,
    Message,
    Note,
    Passage,
)
from klodmem._search.matcher import Span
from klodmem._search.matches import Match
from klodmem._search.projects import Project
from klodmem._search.request import Request
from klodmem._search.scope import is_whole_message
from klodmem._search.snippets import LINE, NO_MARKS, Marker, Quote

# Tool traffic that is written for a reader, and so is cut between sentences and may be wrapped.
_PROSE = frozenset({Form.REPORT, Form.SCRIPTED, Form.PROPOSAL, Form.DELEGATE})
_LONGEST_QUESTION = 600  # characters; a longer prompt says enough without its reply
_MAX_REPLIES_IN_TURN = 60
_PARTS_AROUND = 4  # on each side of a passage of prose, that an excerpt may run into
_WIDENED_HITS = 3  # only the first few are ever shown at such length

# A thought is repeated by a reply that has this share of its words. The reply that comes next is
# shorter and puts things otherwise, so less is asked of it than of one further on.
_REPEATED_NEXT = 0.2
_REPEATED_LATER = 0.6
# Each pair of CJK characters, and each other word of four letters or more. It is slow to compile,
# so that waits for its first use.
_CONTENT_WORD = r"(?=([\u2e80-\ud7af]{2}))|([^\W\u2e80-\ud7af]{4,})"


def describe(view: View, match: Match, marker: Marker, request: Request, fit: float) -> Hit:
    """Return a match as a hit."""
    if match.corpus == "memory":
        return _memory_hit(view, match, marker, fit)
    return _history_hit(view, match, marker, request, fit)


def _history_hit(
    view: View, match: Match, marker: Marker, request: Request, fit: float
) -> HistoryHit:
    """Return a matching message as a hit."""
    passage = match.passage
    transcript = view.snapshot.transcripts[passage.owner]
    quote = _quote(passage, marker, match.spans)
    is_listed = request.changed or not request.query
    if is_listed and passage.form not in COMMANDS:
        quote = quote._replace(text=gist_of(passage, transcript), spans=None)

    has_failed = False
    if passage.form is Form.EDIT or request.changed:
        result = view.snapshot.partner(passage)
        has_failed = result is not None and result.form in FAILURES

    alike = tuple(other.passage for other in match.alike.values())
    return HistoryHit(
        ref=view.ref(passage.id, passage.line),
        session=view.session(transcript),
        passage=passage,
        kind=request.kind if request.kind in passage.form.kinds else passage.form.kind,
        quote=quote,
        fit=fit,
        alike=tuple(view.ref(other.id, other.line) for other in alike),
        alike_passages=alike,
        by_meaning=match.by_meaning,
        related=_companions(view, match, marker, request),
        is_rewound=transcript.was_rewound(passage.line),
        has_failed=has_failed,
        made=match.made,
    )


def _quote(passage: Passage | Message, marker: Marker, spans: list[Span] | None = None) -> Quote:
    """Return a passage or a whole message as a text to be excerpted."""
    return Quote(
        text=passage.text,
        marker=marker,
        spans=spans,
        lead=passage.tool if passage.form in CALLS else "",
        is_code=passage.form in TOOL_TRAFFIC and passage.form not in _PROSE,
        is_cut_before=isinstance(passage, Passage) and passage.part > 0,
    )


def _companions(
    view: View, match: Match, marker: Marker, request: Request
) -> tuple[ShownMessage, ...]:
    """Return the request behind a call, or the answer to a question or to a subagent's task."""
    passage = match.passage
    if request.kind == "error":
        return ()  # a failure gets its fix instead
    relation = "reply"
    other = None
    if match.made or (request.file and passage.form in CALLS):
        relation = "asked at"
        other = request_behind(view.snapshot, passage)
    elif request.query and passage.form is Form.DELEGATE:
        other = _report_on(view, passage)
    elif request.query and passage.form in PROMPTS and len(passage.text) <= _LONGEST_QUESTION:
        other = _closing_reply(view, passage)
    if other is None:
        return ()
    return (related_message(view, other, relation, marker),)


def _report_on(view: View, task: Passage) -> Message | None:
    """Return the answer of the subagent that was given a task, if it has answered."""
    result = view.snapshot.partner(task)
    if result is None or result.form is not Form.REPORT:
        return None
    return view.snapshot.message(result)


def _closing_reply(view: View, question: Passage) -> Message | None:
    """Return the last reply in a question's turn, which is its conclusion."""
    end = view.asking.end_of(question.owner)
    following = view.snapshot.after(question.id + 1, TURN_OPENERS | {Form.REPLY})
    last = None
    for passage in islice(following, _MAX_REPLIES_IN_TURN):
        if passage.id >= end or passage.form is not Form.REPLY:
            break
        if not passage.part:
            last = passage
    return view.snapshot.message(last) if last else None


def related_message(
    view: View, message: Message, relation: str, marker: Marker = NO_MARKS
) -> ShownMessage:
    """Return a message to be shown with a hit. Prose and commands may get more than a line."""
    if message.form is Form.EDIT:
        message = message._replace(text=_only_additions(message.text))
    shown = view.message(message, LINE, relation)
    quote = _quote(message, marker)
    if quote.is_code and message.form not in COMMANDS:
        return shown
    return shown._replace(quote=quote)


def _only_additions(edit: str) -> str:
    """Cut a diff down to its first line and what it adds, since one line has room for no more."""
    first, *lines = edit.split("\n")
    added = [line for line in lines if line.startswith("+")]
    is_diff = all(line[:1] in "+- @" for line in lines)
    if not (is_diff and added):
        return edit
    return "\n".join([first, *added])


def _widened(snapshot: Snapshot, passage: Passage, quote: Quote) -> Quote:
    """Add the neighbouring passages of a long message to a quote, so an excerpt can run on."""
    if is_whole_message(passage):
        return quote
    reach = 1 if quote.is_code else _PARTS_AROUND
    earlier = []
    if passage.part:
        earlier = list(islice(snapshot.before(passage.id), min(passage.part, reach)))
    # One more is read, to tell whether the message goes on.
    following = islice(snapshot.after(passage.id + 1), reach + 1)
    later = list(takewhile(lambda each: each.part, following))

    before = "".join(each.text for each in reversed(earlier))
    after = "".join(each.text for each in later[:reach])
    spans = quote.spans or []
    if before and not spans:
        # Left to itself, the excerpt could settle on a match in the earlier text.
        spans = quote.marker.matcher.find(quote.text)
    return quote._replace(
        text=before + quote.text + after,
        spans=[span.shifted(len(before)) for span in spans],
        is_cut_before=passage.part > reach,
        is_cut_after=len(later) > reach,
    )


def finish_hits(view: View, hits: list[Hit], wants_command: bool) -> list[Hit]:
    """Add what depends on the whole page.

    The first hits get the rest of their messages, the best command is marked if one is wanted, and
    a thought is linked to a reply that repeats it.
    """
    messages = [hit for hit in hits if isinstance(hit, HistoryHit)]
    commands = [hit for hit in messages if hit.form in COMMANDS]
    wanted = commands[0] if wants_command and commands else None
    finished: list[Hit] = []
    for rank, hit in enumerate(hits):
        if isinstance(hit, HistoryHit):
            is_wanted = hit is wanted
            if rank < _WIDENED_HITS or is_wanted:
                quote = _widened(view.snapshot, hit.passage, hit.quote)
                hit = hit._replace(quote=quote, is_wanted_command=is_wanted)
            if hit.form is Form.THINKING:
                hit = hit._replace(repeated_in=_reply_repeating(hit, messages))
        finished.append(hit)
    return finished


def _reply_repeating(thought: HistoryHit, hits: list[HistoryHit]) -> str:
    """Return the ref of the first hit that is a later reply with much the same words, if any is."""
    replies = [
        hit
        for hit in hits
        if hit.form is Form.REPLY
        and hit.passage.owner == thought.passage.owner
        and hit.passage.id > thought.passage.id
    ]
    if not replies:
        return ""
    # The query's words are in both anyway, so they do not count.
    quote = thought.quote
    asked = " ".join(quote.text[span.start : span.end] for span in quote.spans or ())
    words = _content_words(thought.passage.text) - _content_words(asked)
    for reply in replies:
        distance = rowids.position_of(reply.passage.id) - rowids.position_of(thought.passage.id)
        needed = _REPEATED_NEXT if distance <= 2 else _REPEATED_LATER
        if len(words & _content_words(reply.passage.text)) >= needed * len(words):
            return reply.ref
    return ""


def _content_words(text: str) -> set[str]:
    """Return the longer words of a text, in lower case."""
    return {pair or word for pair, word in re.findall(_CONTENT_WORD, text.lower())}


def project_of(view: View, note: Note) -> Project | None:
    """Return the project that a note belongs to, if it belongs to one."""
    return view.projects.of(note.workspace) if note.slug else None


def _memory_hit(view: View, match: Match, marker: Marker, fit: float) -> MemoryHit:
    """Return a matching section as a hit."""
    section = match.passage
    (note,) = view.snapshot.notes.with_ids([section.owner])
    quote = _quote(section, marker, match.spans)
    if not (match.by_meaning or match.spans or marker.matcher.find(section.text)):
        # It matched by its name or by a heading above it, so that is shown too.
        quote = Quote(f"{section.heading}: {section.text}".rstrip(": "), marker)

    copies = []
    if match.alike:
        owners = {other.passage.owner for other in match.alike.values()}
        copies = view.snapshot.notes.with_ids(owners)
    return MemoryHit(
        ref=_note_ref(note, section.line),
        note=note,
        project=project_of(view, note),
        line=section.line,
        heading="" if section.form is Form.CARD else section.heading,
        quote=quote,
        fit=fit,
        alike=tuple(sorted(_note_ref(copy, section.line) for copy in copies)),
        by_meaning=match.by_meaning,
    )


def listed_note(view: View, note: Note) -> MemoryHit:
    """Return a note as an entry of a list, shown by its first section, or else by its card."""
    card_and_section = view.snapshot.notes.passages(note.id, 2)
    return MemoryHit(
        ref=_note_ref(note, 1),
        note=note,
        project=project_of(view, note),
        line=1,
        heading="",
        quote=Quote(card_and_section[-1].text),
        fit=1.0,
    )


def _note_ref(note: Note, line: int) -> str:
    """Return the ref of a line of a note."""
    return f"{printable(note.path)}:{line}"
