"""Text to take away: a session as a Markdown document, and a message with nothing around it.

In the document, no message can change how the rest is shown, or pass for another.
"""

import os
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from klodmem._agents import AGENTS
from klodmem._answers.note_pages import distinct_notes
from klodmem._answers.pages import whole_messages
from klodmem._answers.results import Session, ShownMessage
from klodmem._answers.view import View
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.render.style import heading_of, label, minute, period, provenance
from klodmem._keep.archive.note_folder import latest_copy, read_note_folder
from klodmem._keep.policy import Policy
from klodmem._model import COMMANDS, DESCRIBED, TURN_OPENERS, Form
from klodmem._search.refs import HistoryRef, NoteRef, notes_at, resolve
from klodmem._text.clean import one_line, visible
from klodmem._text.fences import fenced_blocks

# The characters that mean something in a heading.
_MARKUP = r"[\\`*_<>\[\]!&#~]"
# A block that every parser ends at the same line, in a list or not: all its lines have the margin
# of its fences. The groups are that margin and the fence.
_PLAIN_BLOCK = r"( {0,3})(`{3,}+|~{3,}+).*\n(?:(?:\1.*)?\n)*+"
# A code span that starts a word, perhaps after brackets or emphasis, which are the group.
_CODE_SPAN = r"""(?<!\S)([(\[*_"']*+)`[^`|\n]++`(?!`)"""
_TOP_HEADING = r"(?m)^(?=#{1,2} )"
_SPEAKERS = ["User", "Call", "Output", "Error", "Summary", *(name.title() for name in AGENTS)]
# What has an effect beyond the message that holds it.
_REACHES_OUT = r"""(?mx)
    # HTML, or a picture that a viewer would fetch
    <[A-Za-z/!?] | !\[
    # a link to anything but a page or a file
    | \]\( (?! (?:https?://|[/.\#]) [^\s`()<>]*+\) | [\w./\#-]*+\) )
    # what a link in any other message points to
    | \]:
    # a fence outside a plain block
    | ```|~~~
    # a heading of the rank of the document's own
    | ^ [-+*>\d.)\ \t]*+ \#{1,2} (?:\s|$)
    # the same, made by underlining
    | \S [\ \t]*+ \n [>\ \t]*+ (?:=++|-++) [\ \t]*+ $
    # a forged speaker
    | \#[\ \t]\W{0,9} (?:SPEAKER) \W{0,9} ·
    """.replace("SPEAKER", "|".join(_SPEAKERS))


class Detail(Enum):
    """How much of a session a document holds."""

    BRIEF = auto()  # the prompts, and the last reply of each turn
    TALK = auto()  # the prompts and all replies
    FULL = auto()  # also the calls and their output


class RawText(NamedTuple):
    """The text at a ref."""

    text: str
    is_excerpt: bool = False  # whether the archive kept only part of it


def raw_text(view: View, policy: Policy, ref: str) -> RawText:
    """Return the whole text of a message, a range or a note, ready to be pasted."""
    place = resolve(view.snapshot, ref)
    if isinstance(place, NoteRef):
        return RawText(_note_text(view, policy, place))
    _, found = whole_messages(view, place)
    if not place.first:
        raise UsageError(
            f"--raw takes a message, a range or a note. For a session, run: klodmem export {ref}"
        )
    messages = list(found)
    if not messages:
        raise NotFoundError(f"{ref} has no message, or it was forgotten.")
    return RawText(
        text="\n\n".join(map(bare_text, messages)),
        is_excerpt=any(message.is_excerpt for message in messages),
    )


def _note_text(view: View, policy: Policy, ref: NoteRef) -> str:
    """Return a note less its frontmatter. The archive's copy is whole, so it can be put back."""
    note, *others = distinct_notes(notes_at(view.snapshot, ref))
    if others:
        raise UsageError(f"{len(others) + 1} notes have that name. Give the path of one.")
    copy = latest_copy(read_note_folder(os.path.dirname(note.path))) if note.is_archived else None
    if copy:
        return policy.known_secrets().remove_from(copy.text)
    _card, *sections = view.snapshot.notes.passages(note.id)
    return "".join(section.text for section in sections).strip("\n") or note.description


def bare_text(message: ShownMessage) -> str:
    """Return a message's text. Of a call, that is the command, or what was written to the file."""
    if message.form in COMMANDS:
        _tool, _, command = message.text.partition(" ")
        return command.rsplit(DESCRIBED, 1)[0]
    if message.form is Form.EDIT:
        _tool_and_file, _, written = message.text.partition("\n")
        return written
    return message.text


def export(view: View, ref: str, detail: Detail = Detail.TALK) -> str:
    """Return a session, or a range of one, as Markdown."""
    place = resolve(view.snapshot, ref)
    if not isinstance(place, HistoryRef):
        raise UsageError(
            "That is a note, and Markdown already. `export` takes a session or a range of one."
        )
    session, messages = whole_messages(view, place)
    wanted = _chosen(messages, detail)
    if not wanted:
        raise NotFoundError(f"{ref} has no prompt or reply. --full adds calls and output.")

    title = session.title
    if detail is Detail.BRIEF:
        homes = _home_pattern(session)
        # A title may be cut off in the middle of the home folder's path.
        title = re.sub(r"\S*[/\\]\S*…$", "…", homes.sub("~", title))
        wanted = [message._replace(text=homes.sub("~", message.text)) for message in wanted]
    sections = [f"## {_heading(session, message)}\n\n{contained(message)}" for message in wanted]
    return "\n\n".join([f"# {_escaped(title)}", _facts(session), *sections])


def _chosen(messages: Iterable[ShownMessage], detail: Detail) -> list[ShownMessage]:
    """Return the messages that a document of this detail holds."""
    if detail is Detail.FULL:
        return [message for message in messages if message.form is not Form.THINKING]
    talk = [message for message in messages if _is_talk(message)]
    if detail is Detail.TALK:
        return talk
    brief: list[ShownMessage] = []
    for message in talk:
        if message.is_rewound:
            continue
        # What is typed while the agent is busy does not end its turn.
        if message.form is Form.REPLY:
            _drop_reply_of_this_turn(brief)
        brief.append(message)
    return brief


def _drop_reply_of_this_turn(messages: list[ShownMessage]) -> None:
    """Remove the reply that the last turn of these messages has so far."""
    for position in reversed(range(len(messages))):
        if messages[position].form in TURN_OPENERS:
            return
        if messages[position].form is Form.REPLY:
            del messages[position]
            return


def _home_pattern(session: Session) -> re.Pattern[str]:
    """Return a pattern for the home folder, both here and where the session ran."""
    homes = {os.path.expanduser("~").rstrip("/\\")}
    # As in /home/ada, /Users/ada and C:\Users\ada.
    original = re.match(r"(?:[A-Za-z]:)?[/\\](?:home|Users)[/\\][^/\\]+", session.transcript.cwd)
    if original:
        homes.add(original[0])
    spellings = {form for home in homes if home for form in (home, home.replace("\\", "/"))}
    longest_first = sorted(spellings, key=len, reverse=True)
    any_home = "|".join(map(re.escape, longest_first)) or "(?!)"
    # Only a whole folder counts: not /home/adam, nor /backup/home/ada.
    return re.compile(rf"(?<![\w.-])(?:{any_home})(?![\w-]|\.\w)")


def _is_talk(message: ShownMessage) -> bool:
    """Tell whether a message is a prompt or a reply."""
    return message.form.kind == "message" or message.form is Form.SCRIPTED


def _facts(session: Session) -> str:
    """Return the line below the title."""
    transcript = session.transcript
    facts = heading_of(
        session.project.name,
        period(transcript.first, transcript.last),
        transcript.branch and f"branch {transcript.branch}",
        f"session {transcript.session}",
        *provenance(session),
    )
    return _escaped(facts)


def _heading(session: Session, message: ShownMessage) -> str:
    """Return who said a message, and when."""
    speaker = label(message.form)
    if speaker == "assistant":
        speaker = session.transcript.agent
    parts = [speaker.title(), minute(message.time), message.ref]
    if message.is_rewound:
        parts.append("rewound")
    return _escaped(heading_of(*parts))


def _escaped(text: str) -> str:
    """Return text as one line in which nothing is Markdown."""
    return re.sub(_MARKUP, r"\\\g<0>", one_line(text, 1000))


def contained(message: ShownMessage) -> str:
    """Return a message as the Markdown that it is if that is surely harmless, and else fenced."""
    text = visible(message.text)
    if not _is_talk(message):
        return _fenced(text)
    pieces = []
    for piece, is_code in _prose_and_code(text):
        if not is_code and message.form is Form.REPLY:
            # A reply's own headings must rank below the one that it stands under.
            piece = re.sub(_TOP_HEADING, "##", piece)
        is_harmless = _is_plain_block(piece) if is_code else _is_plain_prose(piece)
        if not is_harmless:
            return _fenced(text)
        pieces.append(piece)
    return "".join(pieces)


def _prose_and_code(text: str) -> Iterator[tuple[str, bool]]:
    """Yield prose and fenced code by turns, each with whether it is code."""
    done = 0
    for block in fenced_blocks(text):
        yield text[done : block.start], False
        yield text[block.start : block.end], True
        done = block.end
    yield text[done:], False


def _is_plain_block(block: str) -> bool:
    """Tell whether every Markdown parser ends a fenced block at its last line."""
    body = re.match(_PLAIN_BLOCK, block)
    if body is None:
        return False
    margin, fence = body.groups()
    return block[body.end() :].rstrip(" ") == margin + fence


def _is_plain_prose(prose: str) -> bool:
    """Tell whether prose has no effect beyond itself. Its code spans may hold anything."""
    outside_code = re.sub(_CODE_SPAN, r"\1code", prose)
    if "`" in outside_code:  # A stray backtick leaves it unclear where the spans are.
        outside_code = prose
    return not re.search(_REACHES_OUT, outside_code)


def _fenced(text: str) -> str:
    """Return text in a fence that nothing in it can close."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}text\n{text}\n{fence}"
