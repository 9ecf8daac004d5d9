"""Reading a session's folder of formats 1 to 3: a manifest, and segments of message parts."""

import os
from contextlib import suppress
from typing import NamedTuple

from klodmem._agents import CLAUDE
from klodmem._disk.files import printable
from klodmem._errors import BadRecordError
from klodmem._keep.archive import segments
from klodmem._keep.archive.segments import KEPT, Entry, Head
from klodmem._keep.archive.session_folder import Contents
from klodmem._keep.fields import Table, parse_table
from klodmem._keep.known_secrets import KnownSecrets
from klodmem._model import COMMANDS, DESCRIBED, Form, Message, Redaction, Transcript
from klodmem._text import shell
from klodmem._text.failures import shows_failure
from klodmem._text.keys import from_hex

MANIFEST = "manifest.json"

_LAST_OLD_FORMAT = 3
_UNGUESSABLE_LENGTH = 24  # The old formats did not record whether a secret looked random.
# Formats 1 and 2 held only Claude Code's sessions, and did not tell its calls apart.
_FORMS_OF_TOOLS = {
    **dict.fromkeys(("Bash", "PowerShell"), Form.RUN),
    **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), Form.EDIT),
    **dict.fromkeys(("Read", "NotebookRead", "ToolSearch", "Skill"), Form.READ),
    **dict.fromkeys(("Agent", "Task", "SendMessage"), Form.DELEGATE),
    **dict.fromkeys(("TodoWrite", "TaskCreate", "TaskUpdate"), Form.TO_DO),
    "ExitPlanMode": Form.PROPOSAL,
}


class OldFolder(NamedTuple):
    """A folder of an old format, in today's terms."""

    contents: Contents
    path: str  # of the transcript that it followed; empty if that is not known
    sound: list[str]  # the names of the files that were read whole, the manifest last
    damaged: list[str]


class _Segment(NamedTuple):
    name: str
    head: Table
    parts: list[tuple[int, Message]]  # each with its number within its message
    is_sound: bool


def read_old_folder(folder: str, secrets: KnownSecrets) -> OldFolder:
    """Read all that can be. Raise NewerFormatError if the folder is not of these formats."""
    manifest, is_manifest_sound = _read_manifest(folder)
    listed: tuple[str, ...] = ()
    with suppress(BadRecordError):
        listed = manifest.texts("segments")
    found = [_read_segment(folder, name, secrets) for name in _segment_names(folder)]
    # A segment that the manifest does not list may hold an earlier text of a message.
    found.sort(key=lambda segment: (segment.name not in listed, not segment.is_sound))

    messages = _join_parts(found)
    formats = {segment.head.number("format") for segment in found if segment.parts}
    if formats != {_LAST_OLD_FORMAT}:
        messages = _with_present_forms(messages)

    facts = manifest
    if "format" not in facts:
        facts = next((segment.head for segment in found if "format" in segment.head), facts)
    head = _head(facts, printable(os.path.basename(folder)), has_manifest=facts is manifest)
    # The release that wrote these showed them all, so they stay shown whatever the transcript has.
    entries = [Entry(message, KEPT) for message in messages]

    sound = [segment.name for segment in found if segment.is_sound]
    damaged = [segment.name for segment in found if not segment.is_sound]
    if is_manifest_sound:
        sound.append(MANIFEST)
    else:
        damaged.append(MANIFEST)
    return OldFolder(Contents(head, entries, [], []), manifest.text("path"), sound, damaged)


def _read_manifest(folder: str) -> tuple[Table, bool]:
    """Return the manifest, empty if there is none, and whether nothing of it is lost."""
    try:
        with open(os.path.join(folder, MANIFEST), "rb") as file:
            data = file.read()
    except FileNotFoundError:
        return Table({}), True
    try:
        manifest = parse_table(data)
        manifest.check_format(_LAST_OLD_FORMAT)
        segments.decode_transcript(manifest)
        manifest.text("path")
    except BadRecordError:
        return Table({}), not data
    return manifest, True


def _segment_names(folder: str) -> list[str]:
    """List the segments, the newest first."""
    with os.scandir(folder) as entries:
        files = [entry for entry in entries if entry.is_file(follow_symlinks=False)]
    files = [file for file in files if file.name.endswith(".gz") and file.name[0].isdigit()]
    files.sort(key=lambda file: (-file.stat().st_mtime_ns, file.name))
    return [file.name for file in files]


def _read_segment(folder: str, name: str, secrets: KnownSecrets) -> _Segment:
    """Read as much of an old segment as can be."""
    with open(os.path.join(folder, name), "rb") as file:
        lines, is_sound = segments.readable_lines(file.read())
    head = Table({})  # Format 1 had none.
    parts = []
    for line in lines:
        try:
            table = parse_table(line)
            if "format" in table:
                table.check_format(_LAST_OLD_FORMAT)
                segments.decode_transcript(table)
                head = table
            else:
                parts.append((table.number("part"), _decode_part(table, secrets)))
        except BadRecordError:
            is_sound = False
    return _Segment(name, head, parts, is_sound)


def _decode_part(table: Table, secrets: KnownSecrets) -> Message:
    """Read one part of a message, and judge which of its secrets could be guessed."""
    message = segments.decode_message(table)
    kinds = table.table("secrets")
    redactions = []
    for name in kinds.hashed_names():
        digest = from_hex(name)
        kind = kinds.text(name)
        known = secrets.by_digest.get(digest)
        is_long = known is not None and known.length >= _UNGUESSABLE_LENGTH
        is_random = is_long or kind == "looks generated"
        redactions.append(Redaction(digest, kind, message.line, is_guessable=not is_random))
    return message._replace(redactions=tuple(redactions))


def _join_parts(found: list[_Segment]) -> list[Message]:
    """Return whole messages by line. Of several segments with one record, the first counts."""
    taken: set[tuple[int, int]] = set()
    parts = []
    for segment in found:
        parts += [(n, part) for n, part in segment.parts if (part.line, part.key) not in taken]
        taken.update((part.line, part.key) for _, part in segment.parts)
    parts.sort(key=lambda numbered: numbered[1].line)

    groups: list[list[Message]] = []
    for number, part in parts:
        if number == 0 or not groups or groups[-1][0].line != part.line:
            groups.append([])
        groups[-1].append(part)
    return [_join(group) for group in groups]


def _join(parts: list[Message]) -> Message:
    text = "".join(part.text for part in parts)
    return parts[0]._replace(
        text=text,
        redactions=tuple(redaction for part in parts for redaction in part.redactions),
        has_description=parts[0].form.kind == "call" and DESCRIBED in text,
    )


def _with_present_forms(messages: list[Message]) -> list[Message]:
    """Tell the calls of formats 1 and 2 apart, and find the runs that failed by their output."""
    working_calls = set()
    upgraded = []
    for message in messages:
        if message.form is Form.CALL:
            message = message._replace(form=_FORMS_OF_TOOLS.get(message.tool, Form.CALL))
        if message.form is Form.RUN and shell.ships(message.command):
            message = message._replace(form=Form.SHIP)
        if message.form in COMMANDS and not shell.only_looks(message.command):
            working_calls.add(message.link)
        is_judged = message.form is Form.OUTPUT and message.link in working_calls
        if is_judged and shows_failure(message.text):
            message = message._replace(form=Form.ERROR)
        upgraded.append(message)
    return upgraded


def _head(facts: Table, folder_name: str, *, has_manifest: bool) -> Head:
    """Turn a manifest, or else a segment's first line, into a head."""
    transcript = segments.decode_transcript(facts)
    name = transcript.name or folder_name
    transcript = transcript._replace(name=name, session=transcript.session or name)
    if facts.number("format") == _LAST_OLD_FORMAT:
        return Head(transcript, keeps_all=facts.switch("is_kept") or not has_manifest)

    # Formats 1 and 2 were written only on request, and named a subagent by its own id alone.
    is_subagent = transcript.name != transcript.session
    if "is_subagent" in facts:
        is_subagent = facts.switch("is_subagent")
    if is_subagent:
        transcript = _as_subagent(transcript)
    return Head(transcript._replace(agent=CLAUDE.name), keeps_all=True)


def _as_subagent(transcript: Transcript) -> Transcript:
    """Rename a subagent's transcript as it is named today: its own id, then its session's."""
    subagent_id = transcript.name
    session = transcript.session
    return transcript._replace(
        name=f"{subagent_id}-{session}", subagent=subagent_id, parent=session
    )
