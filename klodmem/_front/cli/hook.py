"""`klodmem hook`: one Claude Code hook event in, and the hook's JSON or nothing out."""

import json
import os
import re
import time
from contextlib import suppress

from klodmem._answers.recall import Recall, recall
from klodmem._answers.view import View
from klodmem._config import Places
from klodmem._disk.files import make_folder, open_private
from klodmem._disk.projects import slug_of
from klodmem._errors import KlodmemError, log
from klodmem._front.cli.command import Options
from klodmem._front.cli.events import HookEvent, read_event
from klodmem._front.render.recall import HookReply, compaction_reply, recall_reply
from klodmem._index.snapshot import peek
from klodmem._keep.policy import Policy, PolicyLoader
from klodmem._model import DAY_MS, Transcript, Workspace
from klodmem._search.refs import handle_of
from klodmem._search.scope import AskingTurn
from klodmem._text.keys import key, to_hex
from klodmem._text.shell import only_looks, only_runs_klodmem

_MARK_LIFETIME_MS = 30 * DAY_MS
_PLAIN_SESSION_ID = r"[\w-]{1,100}"  # anything else is not fit to be put before a model
_HANDLE_LENGTH = 8


def hook(_: Options) -> int:
    """Answer the event on standard input. The exit status is always 0."""
    event = read_event()
    if event:
        answer(event)
    return 0


def answer(event: HookEvent) -> None:
    """Print the reply to an event, if there is one."""
    try:
        reply = _reply_to(event)
        if reply:
            print(json.dumps(_hook_output(event, reply)), flush=True)
    except Exception as error:
        # Nothing that goes wrong here is worth disturbing a session for, so it is only logged.
        if os.environ.get("KLODMEM_LOG_LEVEL"):
            with suppress(KlodmemError):
                log().info("hook: %r", error)


def _reply_to(event: HookEvent) -> HookReply | None:
    """Return the reply to an event, unless the user has turned the hook off."""
    policy = PolicyLoader(Places(os.environ)).current()
    if not policy.settings.recall:
        return None
    if event.name == "SessionStart":
        return _reply_to_compaction(event, policy)
    return _reply_to_failure(event, policy)


def _hook_output(event: HookEvent, reply: HookReply) -> dict[str, object]:
    """Return a reply in the form that Claude Code reads."""
    context = {"hookEventName": event.name, "additionalContext": reply.to_model}
    output: dict[str, object] = {"hookSpecificOutput": context}
    if reply.to_user:
        output["systemMessage"] = reply.to_user
    return output


def _reply_to_compaction(event: HookEvent, policy: Policy) -> HookReply | None:
    """Give the session's handle, unless a rule keeps the session out of the index."""
    session = event.session
    if not re.fullmatch(_PLAIN_SESSION_ID, session):
        return None
    if policy.rules.ignores(Workspace(slug_of(event.folder), event.folder)):
        return None
    if policy.rules.forgets_session(Transcript(name=session, session=session)):
        return None
    # Without a readable index, the usual length of a handle is nearly always right.
    handle = session[:_HANDLE_LENGTH]
    with suppress(Exception), peek(policy) as snapshot:
        handle = handle_of(snapshot, session)
    return compaction_reply(handle)


def _reply_to_failure(event: HookEvent, policy: Policy) -> HookReply | None:
    """Tell of an earlier fix or a note, unless this session has heard of it already."""
    is_quotation = event.name == "PostToolUse" and only_looks(event.command)
    if is_quotation or only_runs_klodmem(event.command):
        return None
    with peek(policy) as snapshot:
        view = View(snapshot, "", AskingTurn(event.session, {}))
        answers = recall(view, event.output)
        if not answers:
            return None
        _drop_old_marks(policy.places)
        # All are marked, so that this failure gets no second answer through another of its causes.
        new_answers = []
        for found in answers:
            if _mark_as_told(policy.places, event.session, found):
                new_answers.append(found)
        return recall_reply(view, new_answers[0]) if new_answers else None


def _drop_old_marks(places: Places) -> None:
    """Remove the marks of sessions that are long over."""
    make_folder(places.recalled)
    for entry in os.scandir(places.recalled):
        with suppress(OSError):
            age_ms = (time.time() - entry.stat().st_mtime) * 1000
            if age_ms > _MARK_LIFETIME_MS:
                os.unlink(entry.path)


def _mark_as_told(places: Places, session: str, found: Recall) -> bool:
    """Mark a cause and its answer as told to a session. Return whether both were new to it."""
    is_new_cause = _create_mark(places, session, found.cause)
    is_new_answer = _create_mark(places, session, str(found.answer_key))
    return is_new_cause and is_new_answer


def _create_mark(places: Places, session: str, subject: str) -> bool:
    """Create an empty file that is named by a hash. Return false if it was there already.

    Creating a file is atomic, so of two hooks that run at once only one speaks.
    """
    path = os.path.join(places.recalled, to_hex(key(session, subject)))
    try:
        os.close(open_private(path, os.O_EXCL))
    except FileExistsError:
        return False
    return True
