"""Gemini CLI's session files: opening both formats as one, and finding the project of each."""

import io
import json
import os
import re
from hashlib import sha256
from typing import BinaryIO

from klodmem._agents.agent import file_stem
from klodmem._agents.fields import Record, parse_record, string, table, tables, text_of
from klodmem._agents.gemini import project_root
from klodmem._agents.reader import UnreadableSourceError
from klodmem._disk.files import decode, read_json, read_text

# An absolute path in JSON text, from a root or a drive up to a quote, a space or an escape.
_PATH_IN_JSON = re.compile(r"""(?:[A-Za-z]:\\\\|(?<![\w/:.])/)(?:[^\s"'`\\]|\\\\){1,500}""")
_SEARCHED_FOR_PATHS = 1024 * 1024  # Bytes at the start of a session's file.
_SHORT_ID = 8  # A file's name ends with this much of its session's id.


def open_chat(path: str) -> BinaryIO:
    """Open a session as JSON Lines, in which each message first appears with its final text."""
    with open(path, "rb") as file:
        data = file.read()
    if path.endswith(".json"):
        return io.BytesIO(_as_lines(data))
    return io.BytesIO(_with_final_texts(data))


def _as_lines(data: bytes) -> bytes:
    """Convert the old format, one JSON object, as Gemini CLI does when it resumes the session.

    So each message keeps its line, and its ref, when that happens.
    """
    session = parse_record(decode(data))
    if not session:
        raise UnreadableSourceError("it is not a whole JSON object")
    messages = tables(session.pop("messages", None))
    session.pop("lastUpdated", None)  # With it, the first line would differ after every change.
    return b"".join(_line(record) for record in (session, *messages))


def _line(record: Record) -> bytes:
    """Return a record as one line. One that is nested too deeply becomes a damaged line."""
    try:
        return json.dumps(record).encode() + b"\n"
    except RecursionError:
        return b"{\n"


def _with_final_texts(data: bytes) -> bytes:
    """Put the last text of each message on the line where the message first appears.

    A message is written again as it grows. Its ref is that first line, whatever comes later.
    """
    lines = io.BytesIO(data).readlines()
    first_seen: dict[str, tuple[int, str]] = {}  # For each id, that line's index and its text.
    for index, line in enumerate(lines):
        if line.startswith(b'{"$'):
            continue  # This only saves time: an update, which may be large, is no message.
        message = parse_record(line)
        message_id = string(message.get("id"))
        text = text_of(message.get("content"))
        first_index, first_text = first_seen.setdefault(message_id, (index, text))
        if message_id and text and text != first_text:
            first = parse_record(lines[first_index])
            first["content"] = message["content"]
            first["displayContent"] = message.get("displayContent")
            lines[first_index] = _line(first)
            first_seen[message_id] = first_index, text
    return b"".join(lines)


def parent_session(path: str) -> str:
    """Return PARENT for a subagent's file, `chats/PARENT/ID.jsonl`, and otherwise ""."""
    folder = os.path.basename(os.path.dirname(path))
    return "" if folder == "chats" else folder


def _chats_folder(path: str) -> str:
    """Return the `chats` folder that holds the file of a session or a subagent."""
    return path.rpartition(os.sep + "chats" + os.sep)[0] + os.sep + "chats"


def stem_of_session(path: str, session: str) -> str:
    """Return the stem of the first file of a session in the same project as `path`, or ""."""
    stems = map(file_stem, os.listdir(_chats_folder(path)))
    return min((stem for stem in stems if stem.endswith("-" + session[:_SHORT_ID])), default="")


def find_project(path: str, project_hash: str) -> str:
    """Return the folder in which a session ran, or "" if that cannot be told."""
    project_data = os.path.dirname(_chats_folder(path))
    stated = project_root(project_data)
    if stated:
        return stated
    # Old versions kept only the SHA-256 of the path, which can confirm a guess.
    gemini_folder = os.path.dirname(os.path.dirname(project_data))
    registry = read_json(os.path.join(gemini_folder, "projects.json"))
    for folder in (*table(registry.get("projects")), *_folders_mentioned(path)):
        if sha256(folder.encode("utf-8", "replace")).hexdigest() == project_hash:
            return folder
    return ""


def _folders_mentioned(path: str) -> set[str]:
    """Return the absolute paths at the start of a session's file, and all folders above them."""
    folders = set()
    for escaped in set(_PATH_IN_JSON.findall(read_text(path, _SEARCHED_FOR_PATHS))):
        mentioned = escaped.replace("\\\\", "\\")
        for end in re.finditer(r"[/\\]|\Z", mentioned):
            folders.add(mentioned[: end.start()])
    return folders
