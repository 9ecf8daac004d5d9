"""The last step of a search: matches into hits, each with what it takes to be an answer."""

from itertools import islice, takewhile

from klodmem._answers.conversation import request_behind
from klodmem._answers.fixes import trace_fix
from klodmem._answers.results import HistoryHit, Hit, MemoryHit, ShownMessage
from klodmem._answers.view import View, gist_of
from klodmem._disk.files import printable
from klodmem._index import rowids
from klodmem._model import (
    CALLS,
    COMMANDS,
    FAILURES,
    PROMPTS,
    TOOL_TRAFFIC,
    TURN_OPENERS,
    Form,
    Note,
    Passage,
)
from klodmem._search.matcher import Span
from klodmem._search.matches import Match
from klodmem._search.projects import Project
from klodmem._search.request import Request
from klodmem._search.snippets import LINE, NO_MARKS, Marker, Quote
from klodmem._text.cut import PASSAGE

_QUESTION = 600  # characters; a longer prompt says enough by itself
_REPEATS = 4  # of one failure, among which a fix is looked for
_TURN = 60  # replies
_SHORTEST_PART = PASSAGE // 4
_PARTS_AROUND = 4


def describe(view: View, match: Match, marker: Marker, request: Request, fit: float) -> Hit:
    if match.row is None:
        return _memory_hit(view, match, marker, fit)
    passage, snapshot = match.row, view.snapshot
    transcript = snapshot.transcripts[passage.owner]
    if request.kind == "error":
        repeats = [other.row for other in islice(match.alike.values(), _REPEATS) if other.row]
        failure = snapshot.message(passage)
        wordings = "\n".join([request.query, *request.also])
        fix = trace_fix(view, failure, list(map(snapshot.message, repeats)), wordings)
        was_fixed, remark = fix.is_fixed, fix.remark
        related = [(name, snapshot.rows([other.id])[0]) for name, other in fix.related]
    else:
        related, was_fixed, remark = _companion(view, passage, match, request), None, ""
    quote = _quote(passage, marker, match.spans)
    if (request.changed or not request.query) and passage.form not in COMMANDS:
        quote = quote._replace(text=gist_of(passage, transcript), spans=None)
    result = snapshot.partner(passage) if passage.form is Form.EDIT or request.changed else None
    return HistoryHit(
        ref=view.ref(passage.id, passage.line),
        session=view.session(transcript),
        passage=passage,
        kind=request.kind if request.kind in passage.form.kinds else passage.form.kind,
        quote=quote,
        fit=fit,
        alike=tuple(
            view.ref(other.id, other.row.line) for other in match.alike.values() if other.row
        ),
        by_meaning=match.by_meaning,
        related=tuple(related_message(view, other, relation) for relation, other in related),
        is_rewound=transcript.was_rewound(passage.line),
        has_failed=result is not None and result.form in FAILURES,
        was_fixed=was_fixed,
        remark=remark,
        made=match.made,
    )


def _quote(passage: Passage, marker: Marker, spans: list[Span] | None = None) -> Quote:
    lead = passage.tool if passage.form in CALLS else ""
    is_code = passage.form in TOOL_TRAFFIC - {
        Form.REPORT,
        Form.SCRIPTED,
        Form.PROPOSAL,
        Form.DELEGATE,
    }
    return Quote(passage.text, marker, spans, lead, is_code, is_cut_before=passage.part > 0)


def widened(view: View, passage: Passage, quote: Quote) -> Quote:
    """A long message is indexed in parts. An excerpt may start in an earlier one, and run on into later ones."""
    if not passage.part and len(passage.text) <= _SHORTEST_PART:
        return quote
    reach = 1 if quote.is_code else _PARTS_AROUND
    before = islice(view.snapshot.before(passage.id), min(passage.part, reach))
    earlier = "".join(reversed([part.text for part in before]))
    later = list(
        takewhile(lambda part: part.part, islice(view.snapshot.after(passage.id + 1), reach + 1))
    )
    shift, spans = len(earlier), quote.spans or []
    if earlier and not spans:  # the match must be looked for in this part
        spans = quote.marker.matcher.find(quote.text)
    return quote._replace(
        text=earlier + quote.text + "".join(part.text for part in later[:reach]),
        spans=[Span(start + shift, end + shift, term) for start, end, term in spans],
        is_cut_before=reach < passage.part,
        is_cut_after=len(later) > reach,
    )


def related_message(
    view: View, passage: Passage, relation: str, marker: Marker = NO_MARKS
) -> ShownMessage:
    """A message to be shown with a hit. Of what was said, and of a command, more than a line may be given."""
    if passage.form is Form.EDIT:
        passage = passage._replace(text=_additions(passage.text))
    message = view.message(passage, LINE, relation)
    is_quoted = passage.form in COMMANDS or passage.form not in TOOL_TRAFFIC
    return (
        message._replace(quote=widened(view, passage, _quote(passage, marker)))
        if is_quoted
        else message
    )


def _additions(edit: str) -> str:
    """One line has no room for the code that an edit took out."""
    first, *lines = edit.split("\n")
    added = [line for line in lines if line.startswith("+")]
    is_diff = all(line[:1] in "+- @" for line in lines)
    return "\n".join([first, *added]) if added and is_diff else edit


def _companion(
    view: View, passage: Passage, match: Match, request: Request
) -> list[tuple[str, Passage]]:
    """The request behind a call, or the reply to a question."""
    relation, other = "", None
    if match.made or (request.file and passage.form in CALLS):
        behind = request_behind(view.snapshot, passage)
        relation, other = "asked at", view.snapshot.rows([behind.id])[0] if behind else None
    elif request.query and passage.form in PROMPTS and len(passage.text) <= _QUESTION:
        relation, other = "reply", closing_reply(view, passage)
    return [(relation, other)] if other else []


def closing_reply(view: View, question: Passage) -> Passage | None:
    """The last reply of the turn, which is the conclusion."""
    end = view.asking.end_of(question.owner)
    later = islice(view.snapshot.after(question.id + 1, TURN_OPENERS | {Form.REPLY}), _TURN)
    turn = takewhile(lambda row: row.id < end and row.form is Form.REPLY, later)
    return max((row for row in turn if not row.part), key=lambda row: row.id, default=None)


def project_of(view: View, note: Note) -> Project | None:
    return view.projects.of(note.workspace) if note.slug else None


def _memory_hit(view: View, match: Match, marker: Marker, fit: float) -> MemoryHit:
    notes = view.snapshot.notes
    (note,) = notes.with_ids([rowids.owner_of(match.id)])
    section = view.snapshot.rows([match.id])[0]
    quote = _quote(section, marker, match.spans)
    if not (match.by_meaning or match.spans or marker.matcher.find(section.text)):
        # It matched by its name or by a heading above it.
        quote = Quote(f"{section.heading}: {section.text}".rstrip(": "), marker)
    others = (
        notes.with_ids({rowids.owner_of(other.id) for other in match.alike.values()})
        if match.alike
        else []
    )
    return MemoryHit(
        ref=f"{printable(note.path)}:{section.line}",
        note=note,
        project=project_of(view, note),
        line=section.line,
        heading="" if section.form is Form.CARD else section.heading,
        quote=quote,
        fit=fit,
        alike=tuple(sorted(f"{printable(other.path)}:{section.line}" for other in others)),
        by_meaning=match.by_meaning,
    )


def listed_note(view: View, note: Note) -> MemoryHit:
    sections = view.snapshot.notes.passages(note.id, 2)
    start = Quote(sections[-1].text)
    return MemoryHit(f"{printable(note.path)}:1", note, project_of(view, note), 1, "", start, 1.0)
