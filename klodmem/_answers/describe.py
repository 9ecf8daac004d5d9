"""The last step of a search: matches into hits, each with what it takes to be an answer."""

import re
from itertools import islice, takewhile

from klodmem._answers.fixes import changes_in, find_fix, remarks_between
from klodmem._answers.results import HistoryHit, Hit, MemoryHit, Message
from klodmem._answers.sessions import View, gist_of, is_substantial
from klodmem._disk.files import printable
from klodmem._index import rowids
from klodmem._model import CALLS, FAILURES, PROMPTS, TURN_OPENERS, Form, Note, Passage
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
    transcript = snapshot.transcripts[row.owner]
    related = _related(view, row, match, request)
    text = row.text if request.query and not request.changed else gist_of(row, transcript)
    width = _BRIEF_WIDTH if related and not request.changed else _WIDTH
    result = snapshot.partner(row) if row.form is Form.EDIT else None
    return HistoryHit(
        ref=view.ref(row.id, row.line),
        session=view.session(transcript),
        line=row.line,
        form=row.form,
        time=row.time,
        snippet=snippet(
            text,
            marker,
            width,
            match.spans if text is row.text else None,
            lead=row.tool if row.form in CALLS else "",
        ),
        fit=fit,
        tool=row.tool,
        branch=row.branch,
        alike=tuple(view.ref(other.id, other.row.line) for other in match.alike.values() if other.row),
        by_meaning=match.by_meaning,
        related=tuple(related),
        is_rewound=transcript.was_rewound(row.line),
        has_failed=result is not None and result.form in FAILURES,
        was_fixed=any(m.relation == "worked" for m in related) if request.kind == "error" else None,
        made=match.made,
    )


def _related(view: View, row: Passage, match: Match, request: Request) -> list[Message]:
    if request.kind == "error":
        repeats = [other.row for other in islice(match.alike.values(), _REPEATS) if other.row]
        pairs = _what_worked(view, [row, *repeats]) or _what_followed(view, row)
    elif match.made or (request.file and row.form in CALLS):
        pairs = [("asked at", _request_behind(view, row))]
    elif request.query and row.form in PROMPTS and len(row.text) <= _QUESTION:
        pairs = [("reply", _reply_to(view, row))]
    else:
        pairs = []
    return [view.message(other, _RELATED_WIDTH, relation) for relation, other in pairs if other]


def _next(view: View, row: Passage, forms: frozenset[Form]) -> Passage | None:
    end = view.asking.end_of(row.owner)
    later = takewhile(lambda other: other.id < end, view.snapshot.after(row.id + 1, forms))
    return next((other for other in later if not other.part), None)


def _what_worked(view: View, failures: list[Passage]) -> list[tuple[str, Passage | None]]:
    fixes = (find_fix(view.snapshot, failure, view.asking.end_of(failure.owner)) for failure in failures)
    if (fix := next(filter(None, fixes), None)) is None:
        return []
    changes = next(filter(None, (changes_in(view.snapshot, attempt) for attempt in reversed(fix.attempts))), [])
    remarks = remarks_between(view.snapshot, fix.failure.id, fix.worked.id)
    # The last word before a run is mostly "now let me try again".
    reason = next(filter(is_substantial, reversed(remarks[-4:])), remarks[-1] if remarks else None)
    return [("said", reason), *(("changed", change) for change in changes[-2:]), ("worked", fix.worked)]


def _what_followed(view: View, failure: Passage) -> list[tuple[str, Passage | None]]:
    said, done = _next(view, failure, PROMPTS | {Form.REPLY}), _next(view, failure, CALLS)
    # Words that come only after the next call are about that call, unless they come soon.
    if said and done and said.id - done.id >= 4 * rowids.STEP:
        said = None
    return [("then", row) for row in sorted(filter(None, (said, done)), key=lambda row: row.id)]


def _request_behind(view: View, call: Passage) -> Passage | None:
    """A mere "yes" tells nothing, and a subagent has its orders from its parent."""
    snapshot, forms = view.snapshot, TURN_OPENERS | {Form.ASIDE}
    transcript = snapshot.transcripts[call.owner]
    earlier = snapshot.before(call.id, forms)
    if transcript.parent:
        parent = snapshot.transcripts.family_of(transcript)[0]
        earlier = (row for row in snapshot.before(rowids.last_id(parent.id), forms) if row.time <= call.time)
    prompts = list(islice((row for row in earlier if not row.part), 3))
    return next((row for row in prompts if not _ASSENT.fullmatch(row.text)), prompts[0] if prompts else None)


def _reply_to(view: View, question: Passage) -> Passage | None:
    """The last of its turn, which is the conclusion."""
    end = view.asking.end_of(question.owner)
    later = islice(view.snapshot.after(question.id + 1, TURN_OPENERS | {Form.REPLY}), _TURN)
    turn = takewhile(lambda row: row.id < end and row.form is Form.REPLY, later)
    return max((row for row in turn if not row.part), key=lambda row: row.id, default=None)


def project_of(view: View, note: Note) -> Project | None:
    return view.projects.of(note.launch) if note.slug else None


def _memory_hit(view: View, match: Match, marker: Marker, fit: float) -> MemoryHit:
    notes = view.snapshot.notes
    (note,) = notes.with_ids([rowids.owner_of(match.id)])
    section = view.snapshot.rows([match.id])[0]
    shown = snippet(section.text, marker, _WIDTH, match.spans)
    if not shown.marks and not match.by_meaning:  # it matched by its name or by a heading above it
        shown = snippet(f"{section.heading}: {section.text}".rstrip(": "), marker, _WIDTH)
    others = notes.with_ids({rowids.owner_of(other.id) for other in match.alike.values()}) if match.alike else []
    return MemoryHit(
        ref=f"{printable(note.path)}:{section.line}",
        note=note,
        project=project_of(view, note),
        line=section.line,
        heading="" if section.form is Form.CARD else section.heading,
        snippet=shown,
        fit=fit,
        alike=tuple(sorted(f"{printable(other.path)}:{section.line}" for other in others)),
        by_meaning=match.by_meaning,
    )


def listed_note(view: View, note: Note) -> MemoryHit:
    sections = view.snapshot.notes.passages(note.id, 2)
    start = Snippet(one_line(sections[-1].text, _WIDTH))
    return MemoryHit(f"{printable(note.path)}:1", note, project_of(view, note), 1, "", start, 1.0)
