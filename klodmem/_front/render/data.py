"""Results as JSON. Scripts rely on these keys: add to them, never rename or remove one."""

from datetime import UTC, datetime, timedelta
from typing import Any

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
from klodmem._answers.session_types import Outcome
from klodmem._disk.files import printable
from klodmem._front.render.quoting import resume_command
from klodmem._model import Note, Source, texts
from klodmem._search.projects import Project

Json = dict[str, Any]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def timestamp(milliseconds: int) -> str | None:
    moment = _EPOCH + timedelta(milliseconds=milliseconds)
    return (
        moment.isoformat(timespec="milliseconds").replace("+00:00", "Z") if milliseconds else None
    )


def session_data(session: Session) -> Json:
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


def _note(note: Note, project: Project | None) -> Json:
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


def _step(step: ReadOn | None) -> str | None:
    if step is None:
        return None
    return f"{step.ref} offset={step.offset}" if step.offset else step.ref


def message_data(message: ShownMessage) -> Json:
    form = message.form
    return {
        "ref": message.ref,
        "role": form.role,
        "kind": form.kind,
        "timestamp": timestamp(message.time),
        "text": message.text + "…" if message.rest else message.text,
        "rest": _step(message.rest),
        "excerpt_only": message.is_excerpt,
        "relation": message.relation or None,
        "rewound": message.is_rewound,
    }


def hit_data(hit: Hit) -> Json:
    if isinstance(hit, HistoryHit):
        own = {"source": "history", **session_data(hit.session), "timestamp": timestamp(hit.time)}
        own |= {
            "role": hit.form.role,
            "kind": hit.kind,
            "related": [message_data(m) for m in hit.related],
        }
        own |= {
            "branch": hit.passage.branch or None,
            "tool": hit.passage.tool or None,
            "made": hit.made or None,
        }
        own |= {"rewound": hit.is_rewound, "failed": hit.has_failed, "fixed": hit.was_fixed}
        own |= {"remark": hit.remark or None, "excerpt_only": bool(hit.passage.is_excerpt)}
    else:
        own = {"source": "memory", **_note(hit.note, hit.project), "heading": hit.heading}
    snippet = hit.snippet
    return {
        "ref": hit.ref,
        **own,
        "line": hit.line,
        "snippet": snippet.text,
        "marks": snippet.marks,
        "count": len(hit.alike) + 1,
        "alike": hit.alike,
        "by_meaning": hit.by_meaning,
    }


def _made(made: Made) -> Json:
    return {
        "ref": made.ref,
        "subject": made.outcome.subject,
        "timestamp": timestamp(made.outcome.time),
    }


def _pull(outcome: Outcome) -> Json:
    return {"number": int(outcome.id), "url": outcome.url, "opened": not outcome.is_only_linked}


def _overview(overview: Overview) -> Json:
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
        "commits": [_made(made) | {"hash": made.outcome.id or None} for made in overview.commits],
        "pull_requests": [_made(made) | _pull(made.outcome) for made in overview.pulls],
        "standing": overview.standing and overview.standing._asdict(),
        "match": overview.best and hit_data(overview.best),
    }


def project_data(overview: ProjectOverview) -> Json:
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


def results_data(results: Results) -> Json:
    return {
        "hits": [hit_data(hit) for hit in results.hits],
        "sessions": [_overview(overview) for overview in results.sessions],
        "match": results.strength or None,
        "next_offset": results.offset + results.size if results.more else None,
        "notices": texts(results.notices),
    }


def page_data(page: Page | NotePage | Results) -> Json:
    if isinstance(page, Results):
        return results_data(page)
    steps = {
        "before": _step(page.before),
        "after": _step(page.after),
        "notices": texts(page.notices),
    }
    if isinstance(page, NotePage):
        return {
            "source": "memory",
            **_note(page.note, page.project),
            "line": page.line,
            "text": page.text,
            **steps,
        }
    return {
        "source": "history",
        **session_data(page.session),
        "resume": page.resume and resume_command(page.resume),
        "overview": page.overview and _overview(page.overview),
        "messages": [message_data(message) for message in page.messages],
        "rest": _step(page.rest),
        "continued": _step(page.continued),
        **steps,
    }
