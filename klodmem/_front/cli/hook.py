"""`klodmem hook`: one Claude Code hook event in, and the hook's JSON or nothing out."""

import json
import os
import re
import sys
import time
from argparse import Namespace
from contextlib import suppress
from typing import Any

from klodmem._answers.recall import Recall, recall
from klodmem._answers.sessions import View
from klodmem._config import Places
from klodmem._disk.files import decode, make_folder, open_private
from klodmem._disk.projects import slug_of
from klodmem._errors import log
from klodmem._front.cli.command import Command
from klodmem._front.render.recall import Told, after_compaction, tell
from klodmem._index.snapshot import peek
from klodmem._keep.policy import Policy, PolicyFiles
from klodmem._model import Launch
from klodmem._search.refs import handle_of
from klodmem._search.scope import AskingTurn
from klodmem._text.causes import causes
from klodmem._text.keys import key, to_hex
from klodmem._text.shell import only_runs_klodmem

_ERROR_ENDS = 20_000  # characters
_MARK_DAYS = 30


def hook(_: Namespace) -> int:
    """Nothing that goes wrong here is worth disturbing a session for."""
    try:
        event = json.loads(decode(sys.stdin.buffer.read(32 << 20)))
        policy = PolicyFiles(Places(os.environ)).current()
        if policy.settings.recall and (told := _answer(event, policy)):
            context = {"hookEventName": event["hook_event_name"], "additionalContext": told.to_model}
            print(
                json.dumps({"hookSpecificOutput": context, **({"systemMessage": told.to_user} if told.to_user else {})})
            )
    except Exception as error:
        if os.environ.get("KLODMEM_LOG_LEVEL"):
            log().info("hook: %r", error)
    return 0


def _answer(event: dict[str, Any], policy: Policy) -> Told | None:
    name, session = event["hook_event_name"], event["session_id"]
    if name == "SessionStart" and event.get("source") == "compact" and re.fullmatch(r"[\w-]{1,100}", session):
        return _on_compaction(session, str(event.get("cwd", "")), policy)
    if name != "PostToolUseFailure" or event.get("is_interrupt"):
        return None
    error = event["error"]
    error = error if len(error) <= 2 * _ERROR_ENDS else f"{error[:_ERROR_ENDS]}\n{error[-_ERROR_ENDS:]}"
    if only_runs_klodmem(event["tool_input"]["command"]) or not causes(error):
        return None
    return _on_failure(session, error, policy)


def _on_compaction(session: str, folder: str, policy: Policy) -> Told | None:
    if policy.rules.ignores(Launch(slug_of(folder), folder)):
        return None
    with suppress(Exception), peek(policy) as snapshot:
        return Told(after_compaction(handle_of(snapshot, session)), "")
    return Told(after_compaction(session[:8]), "")


def _on_failure(session: str, error: str, policy: Policy) -> Told | None:
    with peek(policy) as snapshot:
        if not (answers := recall(snapshot, error, session)):
            return None
        _drop_old_marks(policy.places)
        # All are marked, so that the same failure gets no second answer through another of its causes.
        news = [found for found in answers if _mark(policy.places, session, found)]
        return tell(View(snapshot, "", AskingTurn(session, {})), news[0]) if news else None


def _drop_old_marks(places: Places) -> None:
    make_folder(places.recalled)
    for entry in os.scandir(places.recalled):
        with suppress(OSError):
            if time.time() - entry.stat().st_mtime > _MARK_DAYS * 86400:
                os.unlink(entry.path)


def _mark(places: Places, session: str, found: Recall) -> bool:
    """Says whether both the cause and its answer are new to the session."""
    answer = found.cure.failure.key if found.cure else found.note and found.note.key
    is_new_cause, is_new_answer = _is_new(places, session, found.cause), _is_new(places, session, str(answer))
    return is_new_cause and is_new_answer


def _is_new(places: Places, session: str, thing: str) -> bool:
    """Leaves an empty file, named by a hash, so that of two hooks that run at once only one speaks."""
    try:
        os.close(open_private(os.path.join(places.recalled, to_hex(key(session, thing))), os.O_EXCL))
    except FileExistsError:
        return False
    return True


COMMANDS = (Command("hook", hook, "answer one Claude Code hook event from standard input; for the plugin", flags=()),)
