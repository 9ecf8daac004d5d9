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
from klodmem._front.cli.events import read_event
from klodmem._front.render.recall import Told, after_compaction, tell
from klodmem._index.snapshot import peek
from klodmem._keep.policy import Policy, PolicyFiles
from klodmem._model import Transcript, Workspace
from klodmem._search.refs import handle_of
from klodmem._search.scope import AskingTurn
from klodmem._text.keys import key, to_hex
from klodmem._text.shell import only_looks, only_runs_klodmem

_MARK_DAYS = 30


def hook(_: Options) -> int:
    if event := read_event():
        answer(event)
    return 0


def answer(event: dict[str, str]) -> None:
    """Nothing that goes wrong here is worth disturbing a session for."""
    try:
        policy = PolicyFiles(Places(os.environ)).current()
        respond = _on_compaction if event["name"] == "SessionStart" else _on_failure
        if policy.settings.recall and (told := respond(event, policy)):
            context = {"hookEventName": event["name"], "additionalContext": told.to_model}
            message = {"systemMessage": told.to_user} if told.to_user else {}
            print(json.dumps({"hookSpecificOutput": context, **message}), flush=True)
    except Exception as error:
        if os.environ.get("KLODMEM_LOG_LEVEL"):
            with suppress(KlodmemError):
                log().info("hook: %r", error)


def _on_compaction(event: dict[str, str], policy: Policy) -> Told | None:
    session, folder, rules = event["session"], event["folder"], policy.rules
    is_hidden = rules.ignores(Workspace(slug_of(folder), folder)) or rules.forgets_session(
        Transcript(session, session)
    )
    if is_hidden or not re.fullmatch(r"[\w-]{1,100}", session):
        return None
    with suppress(Exception), peek(policy) as snapshot:
        return Told(after_compaction(handle_of(snapshot, session)), "")
    return Told(after_compaction(session[:8]), "")


def _on_failure(event: dict[str, str], policy: Policy) -> Told | None:
    session, command = event["session"], event["command"]
    is_quotation = event["name"] == "PostToolUse" and only_looks(command)
    if is_quotation or only_runs_klodmem(command):
        return None
    with peek(policy) as snapshot:
        view = View(snapshot, "", AskingTurn(session, {}))
        if not (answers := recall(view, event["output"])):
            return None
        _drop_old_marks(policy.places)
        # All are marked, so that the same failure gets no second answer through another of its causes.
        news = [found for found in answers if _mark(policy.places, session, found)]
        return tell(view, news[0]) if news else None


def _drop_old_marks(places: Places) -> None:
    make_folder(places.recalled)
    for entry in os.scandir(places.recalled):
        with suppress(OSError):
            if time.time() - entry.stat().st_mtime > _MARK_DAYS * 86400:
                os.unlink(entry.path)


def _mark(places: Places, session: str, found: Recall) -> bool:
    """Says whether both the cause and its answer are new to the session."""
    answer = found.cure.failure.key if found.cure else found.note and found.note.key
    is_new_cause, is_new_answer = (
        _is_new(places, session, found.cause),
        _is_new(places, session, str(answer)),
    )
    return is_new_cause and is_new_answer


def _is_new(places: Places, session: str, thing: str) -> bool:
    """Leaves an empty file, named by a hash, so that of two hooks that run at once only one speaks."""
    try:
        os.close(
            open_private(os.path.join(places.recalled, to_hex(key(session, thing))), os.O_EXCL)
        )
    except FileExistsError:
        return False
    return True
