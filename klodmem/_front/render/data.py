"""Results as JSON. Scripts rely on these keys: add to them, and never rename or remove one."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from klodmem._answers.results import (
    HistoryHit,
    Hit,
    Made,
    NotePage,
    Overview,
    Page,
    ProjectOverview,
    ReadOn,
    Results,
    Session,
    ShownMessage,
)
from klodmem._answers.session_types import OpenWork
from klodmem._disk.files import printable
from klodmem._front.render.resume import resume_command
from klodmem._model import Note, Source, texts
from klodmem._search.projects import Project

if TYPE_CHECKING:
    from klodmem._answers.memory_check import NoteFinding

Json = dict[str, Any]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def timestamp(milliseconds: int) -> str | None:
    """Return a time as `2026-03-01T14:30:00.000Z`, or None if it is not known."""
    if not milliseconds:
        return None
    moment = _EPOCH + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def session_data(session: Session) -> Json:
    """Return the keys that a hit, a page and an overview have of their session."""
    transcript = session.transcript
    return {
        "path": printable(transcript.path),
        "project": session.project.name,
        "project_slug": transcript.slug,
        "session": transcript.session,
        "title": session.title,
        "branch": transcript.branch or None,
        "subagent": transcript.subagent or None,
        "agent": transcript.agent,
        "archived": transcript.source is Source.ARCHIVE,
        "origin": transcript.origin or None,
        "machine": transcript.machine or None,
        "scripted": bool(transcript.is_scripted),
    }


def note_data(note: Note, project: Project | None) -> Json:
    """Return the keys that a hit, a page and a list have of a note."""
    return {
        "path": printable(note.path),
        "project": project.name if project else "",
        "project_slug": note.slug,
        "timestamp": timestamp(note.time),
        "name": note.name,
        "type": note.type,
        "description": note.description,
        "origin": note.origin or None,
        "machine": note.machine or None,
        "agent": note.agent or None,
    }


def _read_on(step: ReadOn | None) -> str | None:
    """Return where to read on: a ref, with its offset if it has one."""
    if step is None:
        return None
    return f"{step.ref} offset={step.offset}" if step.offset else step.ref


def message_data(message: ShownMessage) -> Json:
    """Return a message of a page, or one that is shown with a hit."""
    return {
        "ref": message.ref,
        "role": message.form.role,
        "kind": message.form.kind,
        "timestamp": timestamp(message.time),
        "text": message.text + "…" if message.rest else message.text,
        "rest": _read_on(message.rest),
        "excerpt_only": message.is_excerpt,
        "relation": message.relation or None,
        "rewound": message.is_rewound,
    }


def hit_data(hit: Hit) -> Json:
    """Return a hit in either corpus."""
    if isinstance(hit, HistoryHit):
        by_source = _history_hit_data(hit)
    else:
        by_source = {"source": "memory", **note_data(hit.note, hit.project), "heading": hit.heading}
    snippet = hit.snippet
    return {
        "ref": hit.ref,
        **by_source,
        "line": hit.line,
        "snippet": snippet.text,
        "marks": snippet.marks,
        "count": len(hit.alike) + 1,
        "alike": hit.alike,
        "by_meaning": hit.by_meaning,
    }


def _history_hit_data(hit: HistoryHit) -> Json:
    """Return the keys that only a hit in history has. Its branch is that of its own message."""
    return {
        "source": "history",
        **session_data(hit.session),
        "timestamp": timestamp(hit.time),
        "role": hit.form.role,
        "kind": hit.kind,
        "related": [message_data(message) for message in hit.related],
        "branch": hit.passage.branch or None,
        "tool": hit.passage.tool or None,
        "made": hit.made or None,
        "rewound": hit.is_rewound,
        "failed": hit.has_failed,
        "fixed": hit.was_fixed,
        "remark": hit.remark or None,
        "excerpt_only": bool(hit.passage.is_excerpt),
    }


def _commit_data(made: Made) -> Json:
    """Return a commit that a session made."""
    return {
        "ref": made.ref,
        "subject": made.outcome.subject,
        "timestamp": timestamp(made.outcome.time),
        "hash": made.outcome.id or None,
    }


def _pull_request_data(made: Made) -> Json:
    """Return a pull request that a session opened or linked."""
    return {
        "ref": made.ref,
        "subject": made.outcome.subject,
        "timestamp": timestamp(made.outcome.time),
        "number": int(made.outcome.id),
        "url": made.outcome.url,
        "opened": not made.outcome.is_only_linked,
    }


def _overview_data(overview: Overview) -> Json:
    """Return a session at a glance."""
    return {
        "ref": overview.session.handle,
        **session_data(overview.session),
        "first": timestamp(overview.active.first),
        "last": timestamp(overview.active.last),
        "prompts": overview.prompts,
        "messages": overview.messages,
        "errors": overview.errors,
        "changed": overview.changed,
        "ending": overview.ending and message_data(overview.ending),
        "commits": [_commit_data(made) for made in overview.commits],
        "pull_requests": [_pull_request_data(made) for made in overview.pulls],
        "standing": overview.standing and overview.standing._asdict(),
        "match": overview.best and hit_data(overview.best),
    }


def project_data(overview: ProjectOverview) -> Json:
    """Return a project with its counts."""
    project = overview.project
    return {
        "project": project.name,
        "slug": project.slug,
        "path": project.path or None,
        "sessions": overview.sessions,
        "passages": overview.rows,
        "notes": overview.notes,
        "last": timestamp(overview.last),
    }


def open_work_data(work: OpenWork) -> Json:
    """Return what a project's latest session left open."""
    return {
        "branch": work.branch or None,
        "open_request": work.request or None,
        "open_request_ref": work.request_ref or None,
        "open_pull_requests": [pull.url for pull in work.pull_requests],
    }


def finding_data(finding: "NoteFinding") -> Json:
    """Return a finding of `memory check`."""
    return {
        "kind": finding.kind,
        "path": printable(finding.path),
        "line": finding.line,
        "other": printable(finding.other) or None,
        "fix": finding.fix,
    }


def results_data(results: Results) -> Json:
    """Return a list of hits or of sessions."""
    return {
        "hits": [hit_data(hit) for hit in results.hits],
        "sessions": [_overview_data(overview) for overview in results.sessions],
        "match": results.strength or None,
        "next_offset": results.offset + results.size if results.more else None,
        "notices": texts(results.notices),
    }


def page_data(page: Page | NotePage | Results) -> Json:
    """Return what a ref leads to: part of a session or a note, or several notes of one name."""
    if isinstance(page, Results):
        return results_data(page)
    common = {
        "before": _read_on(page.before),
        "after": _read_on(page.after),
        "notices": texts(page.notices),
    }
    if isinstance(page, NotePage):
        return {
            "source": "memory",
            **note_data(page.note, page.project),
            "line": page.line,
            "text": page.text,
            "written_at": page.written_at and message_data(page.written_at),
            **common,
        }
    return {
        "source": "history",
        **session_data(page.session),
        "resume": page.resume and resume_command(page.resume),
        "overview": page.overview and _overview_data(page.overview),
        "messages": [message_data(message) for message in page.messages],
        "rest": _read_on(page.rest),
        "continued": _read_on(page.continued),
        **common,
    }
