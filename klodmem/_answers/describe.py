"""The last step of a search: matches into hits, each with what it takes to be an answer."""

import re
from itertools import islice, takewhile

from klodmem._answers.fixes import changes_in, find_fix, remarks_between
from klodmem._answers.results import HistoryHit, Hit, MemoryHit, Message
from klodmem._answers.sessions import View, gist_of, is_substantial
from klodmem._disk.files import printable
from klodmem._index import rowids
from klodmem._index.snapshot import FAILURES, Row
from klodmem._model import CALLS, PROMPTS, TURN_OPENERS, Form, Note, is_card
from klodmem._search.projects import Project
from klodmem._search.rank.matches import Match
from klodmem._search.request import Request
from klodmem._search.snippets import Marker, Snippet, snippet
from klodmem._text.clean import one_line

# With its ref and its session's heading, a history hit must average under 350 characters; a note under 500.
_WIDTH = 190
_BRIEF_WIDTH = 110  # beside related messages
_RELATED_WIDTH = 160
_QUESTION = 140  # characters; a longer prompt says something by itself
_REPEATS = 4  # of one failure, among which a fix is looked for
_TURN = 60  # replies
_ASSENT = re.compile(r"(?is).{1,3}|(?:yes|yeah|yep|ok|okay|sure|go|continue|proceed|do it|sounds good|lgtm)\b.{0,14}")


def describe(view: View, match: Match, marker: Marker, request: Request, fit: float) -> Hit:
    if match.row is None:
        return _memory_hit(view, match, marker, fit)
    row, snapshot = match.row, view.snapshot
    entry, transcript = row.entry, snapshot.transcripts[row.owner]
    related = _related(view, row, match, request)
    text = entry.text if request.query and not request.changed else gist_of(row, transcript)
    width = _BRIEF_WIDTH if related and not request.changed else _WIDTH
    result = snapshot.partner(row) if entry.form is Form.EDIT else None
    return HistoryHit(
        ref=view.ref(row.id, entry.line),
        session=view.session(transcript),
        line=entry.line,
        form=entry.form,
        time=entry.time,
        snippet=snippet(
            text,
            marker,
            width,
            match.spans if text is entry.text else None,
            lead=entry.tool if entry.form in CALLS else "",
        ),
        fit=fit,
        tool=entry.tool,
        branch=entry.branch,
        alike=tuple(view.ref(other.id, other.row.entry.line) for other in match.alike.values() if other.row),
        by_meaning=match.by_meaning,
        related=tuple(related),
        is_rewound=transcript.was_rewound(entry.line),
        has_failed=result is not None and rowids.form_of(result) in FAILURES,
        was_fixed=any(m.relation == "worked" for m in related) if request.kind == "error" else None,
        made=match.made,
    )


def _related(view: View, row: Row, match: Match, request: Request) -> list[Message]:
    entry = row.entry
    if request.kind == "error":
        repeats = [other.row for other in islice(match.alike.values(), _REPEATS) if other.row]
        pairs = _what_worked(view, [row, *repeats]) or _what_followed(view, row)
    elif match.made or (request.file and entry.form in CALLS):
        pairs = [("asked at", _request_behind(view, row))]
    elif request.query and entry.form in PROMPTS and len(entry.text) <= _QUESTION:
        pairs = [("reply", _reply_to(view, row))]
    else:
        pairs = []
    return [view.message(other, _RELATED_WIDTH, relation) for relation, other in pairs if other]


def _next(view: View, row: Row, forms: frozenset[Form]) -> Row | None:
    end = view.asking.end_of(row.owner)
    later = takewhile(lambda other: other.id < end, view.snapshot.after(row.id + 1, forms))
    return next((other for other in later if not other.entry.part), None)


def _what_worked(view: View, failures: list[Row]) -> list[tuple[str, Row | None]]:
    fixes = (find_fix(view.snapshot, failure, view.asking.end_of(failure.owner)) for failure in failures)
    if (fix := next(filter(None, fixes), None)) is None:
        return []
    changes = next(filter(None, (changes_in(view.snapshot, attempt) for attempt in reversed(fix.attempts))), [])
    remarks = remarks_between(view.snapshot, fix.failure.id, fix.worked.id)
    # The last word before a run is mostly "now let me try again".
    reason = next(filter(is_substantial, reversed(remarks[-4:])), remarks[-1] if remarks else None)
    return [("said", reason), *(("changed", change) for change in changes[-2:]), ("worked", fix.worked)]


def _what_followed(view: View, failure: Row) -> list[tuple[str, Row | None]]:
    said, done = _next(view, failure, PROMPTS | {Form.REPLY}), _next(view, failure, CALLS)
    # Words that come only after the next call are about that call, unless they come soon.
    if said and done and said.id - done.id >= 4 * rowids.STEP:
        said = None
    return [("then", row) for row in sorted(filter(None, (said, done)))]


def _request_behind(view: View, call: Row) -> Row | None:
    """A mere "yes" tells nothing, and a subagent has its orders from its parent."""
    snapshot, forms = view.snapshot, TURN_OPENERS | {Form.ASIDE}
    transcript = snapshot.transcripts[call.owner]
    earlier = snapshot.before(call.id, forms)
    if transcript.is_subagent:
        parent = snapshot.transcripts.family_of(transcript)[0]
        earlier = (
            row for row in snapshot.before(rowids.last_id(parent.id), forms) if row.entry.time <= call.entry.time
        )
    prompts = list(islice((row for row in earlier if not row.entry.part), 3))
    return next((row for row in prompts if not _ASSENT.fullmatch(row.entry.text)), prompts[0] if prompts else None)


def _reply_to(view: View, question: Row) -> Row | None:
    """The last of its turn, which is the conclusion."""
    end = view.asking.end_of(question.owner)
    later = islice(view.snapshot.after(question.id + 1, TURN_OPENERS | {Form.REPLY}), _TURN)
    turn = takewhile(lambda row: row.id < end and row.entry.form is Form.REPLY, later)
    return max((row for row in turn if not row.entry.part), default=None)


def project_of(view: View, note: Note) -> Project | None:
    return view.projects.of(note.launch) if note.slug else None


def _memory_hit(view: View, match: Match, marker: Marker, fit: float) -> MemoryHit:
    notes = view.snapshot.notes
    (note,) = notes.with_ids([rowids.owner_of(match.id)])
    section = notes.sections([match.id])[match.id]
    shown = snippet(section.text, marker, _WIDTH, match.spans)
    if not shown.marks and not match.by_meaning:  # it matched by its name or by a heading above it
        shown = snippet(f"{section.heading}: {section.text}".rstrip(": "), marker, _WIDTH)
    others = notes.with_ids({rowids.owner_of(other.id) for other in match.alike.values()}) if match.alike else []
    return MemoryHit(
        ref=f"{printable(note.path)}:{section.line}",
        note=note,
        project=project_of(view, note),
        line=section.line,
        heading="" if is_card(match.id) else section.heading,
        snippet=shown,
        fit=fit,
        alike=tuple(sorted(f"{printable(other.path)}:{section.line}" for other in others)),
        by_meaning=match.by_meaning,
    )


def listed_note(view: View, note: Note) -> MemoryHit:
    sections = list(view.snapshot.notes.sections_of(note.id, 2).values())
    start = Snippet(one_line(sections[-1].text, _WIDTH))
    return MemoryHit(f"{printable(note.path)}:1", note, project_of(view, note), 1, "", start, 1.0)
