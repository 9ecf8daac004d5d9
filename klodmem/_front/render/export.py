"""A session as a Markdown document, in which no message can reach beyond its own place."""

import re
from collections.abc import Iterator

from klodmem._agents import AGENTS
from klodmem._answers.pages import whole_messages
from klodmem._answers.results import Session, ShownMessage
from klodmem._answers.view import View
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.render.style import label, minute, period, provenance
from klodmem._model import Form
from klodmem._search.refs import HistoryRef, resolve
from klodmem._text.clean import one_line, visible
from klodmem._text.fences import fenced_blocks

_MARKUP = re.compile(r"[\\`*_<>\[\]!&#~]")
# A block that every parser ends at the same line, in a list or not: all its lines have the margin of its fences.
_PLAIN_BLOCK = re.compile(r"( {0,3})(`{3,}+|~{3,}+).*\n(?:(?:\1.*)?\n)*+")
_CODE_SPAN = re.compile(r"""(?<!\S)([(\[*_"']*+)`[^`|\n]++`(?!`)""")
_TOP_HEADING = re.compile(r"(?m)^(?=#{1,2} )")
_REACHES_OUT = re.compile(
    r"""(?mx)
    <[A-Za-z/!?] | !\[                                       # HTML, or a picture that a viewer would fetch
    | \]\( (?! (?:https?://|[/.\#]) [^\s`()<>]*+\) | [\w./\#-]*+\) )  # a link to anything but a page or a file
    | \]:                                                    # what a link in any other message points to
    | ```|~~~                                                # a fence outside a plain block
    | ^ [-+*>\d.)\ \t]*+ \#{1,2} (?:\s|$)                    # a heading of the rank of the document's own
    | \S [\ \t]*+ \n [>\ \t]*+ (?:=++|-++) [\ \t]*+ $        # the same, made by underlining
    | \#[\ \t]\W{0,9} (?:User|Claude|Codex|Copilot|Pi|Call|Output|Error|Summary) \W{0,9} ·  # a forged speaker
    """
)


def export(view: View, ref: str, *, full: bool = False) -> str:
    place = resolve(view.snapshot, ref)
    if not isinstance(place, HistoryRef):
        raise UsageError(
            "That is a note, and Markdown already. `export` takes a session or a range of one."
        )
    session, messages = whole_messages(view, place)
    wanted = (
        message
        for message in messages
        if _is_talk(message) or (full and message.form is not Form.THINKING)
    )
    sections = [f"## {_heading(session, message)}\n\n{contained(message)}" for message in wanted]
    if not sections:
        raise NotFoundError(f"{ref} has no prompt or reply. --full adds calls and output.")
    return "\n\n".join([f"# {_plain(session.title)}", _facts(session), *sections])


def _is_talk(message: ShownMessage) -> bool:
    return message.form.kind == "message" or message.form is Form.SCRIPTED


def _facts(session: Session) -> str:
    transcript = session.transcript
    facts = [session.project.name, period(transcript.first, transcript.last)]
    facts += [transcript.branch and f"branch {transcript.branch}", f"session {transcript.session}"]
    return _plain(" · ".join(filter(None, facts + provenance(session))))


def _heading(session: Session, message: ShownMessage) -> str:
    speaker = label(message.form)
    if speaker == "assistant":
        speaker = AGENTS[session.transcript.agent].name
    parts = [speaker.title(), minute(message.time), message.ref]
    if message.is_rewound:
        parts.append("rewound")
    return _plain(" · ".join(parts))


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text, 1000))


def contained(message: ShownMessage) -> str:
    """As the Markdown that it is, if that is sure to be harmless, and else in a fence."""
    text = visible(message.text)
    pieces = []
    for piece, is_code in _pieces(text):
        if not is_code and message.form is Form.REPLY:
            piece = _TOP_HEADING.sub(
                "##", piece
            )  # a reply's own headings rank below the one that it stands under
        is_harmless = _is_plain_block(piece) if is_code else _is_plain_prose(piece)
        if not (is_harmless and _is_talk(message)):
            return _fenced(text)
        pieces.append(piece)
    return "".join(pieces)


def _pieces(text: str) -> Iterator[tuple[str, bool]]:
    """Prose and fenced code by turns, each with whether it is code."""
    done = 0
    for start, end, _ in fenced_blocks(text):
        yield text[done:start], False
        yield text[start:end], True
        done = end
    yield text[done:], False


def _is_plain_block(block: str) -> bool:
    body = _PLAIN_BLOCK.match(block)
    return body is not None and block[body.end() :].rstrip(" ") == body[1] + body[2]


def _is_plain_prose(prose: str) -> bool:
    """Code spans may hold anything, but a stray backtick leaves it unclear where they are."""
    outside_code = _CODE_SPAN.sub(r"\1code", prose)
    return not _REACHES_OUT.search(prose if "`" in outside_code else outside_code)


def _fenced(text: str) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}text\n{text}\n{fence}"
