"""The answer of `klodmem fix`, as a few lines that start with the fix, and as JSON."""

from klodmem._answers.fixes import Fix
from klodmem._answers.recall import KnownError, NoteQuote
from klodmem._answers.view import View, gist_of
from klodmem._disk.files import printable
from klodmem._front.render.data import Json, message_data, session_data, timestamp
from klodmem._front.render.style import Style, heading_of
from klodmem._model import COMMANDS, PROMPTS, Form, Message
from klodmem._text.clean import one_line, visible

_WIDTH = 200  # characters of a line
_REPLY_WIDTH = 400  # of a reply that is itself the remedy
_MOST_LINES = 5  # of one command or edit
_JSON_WIDTH = 2000


def known_error_lines(view: View, error: KnownError, style: Style) -> list[str]:
    """Return what is known of one error: the fix or note first, then where it is from."""
    fix = error.fix
    lines = []
    if fix and fix.remedy:
        lines += _remedy_lines(view, fix)
    if error.quote:
        lines.append(_note_line(error.quote, style))
    if fix:
        lines += _evidence_lines(view, fix, style)
    elif error.mention:
        mention = view.message(error.mention, _WIDTH)
        lines.append(f"No failure on record has this error, but a message does: {mention.text}")
        lines.append(f"  Read on: {style.read(mention.ref)}")
    else:
        lines.append(f"  Error: {one_line(error.line, _WIDTH)}")
    return lines


def _remedy_lines(view: View, fix: Fix) -> list[str]:
    """Return the remedy, under a label that says how far the record bears it out."""
    if fix.is_fixed and not fix.remark:
        label = "Fix"
    elif fix.is_fixed:
        label = "Likely fix"
    else:
        label = "Possible fix"
    lines = []
    for message in fix.remedy:
        first_line, *more_lines = _text_lines(view, message)
        lines.append(f"{label}: {first_line}")
        lines += [f"    {line}" for line in more_lines]
        label = "  And"
    return lines


def _text_lines(view: View, message: Message) -> list[str]:
    """Return a message in a few lines: a command as it was typed, or the lines of an edit."""
    if message.form in PROMPTS:
        return [f"You said: {view.message(message, _REPLY_WIDTH).text}"]
    if message.form in COMMANDS:
        text = message.command
    elif message.form is Form.EDIT:
        text = gist_of(message, view.snapshot.transcripts[message.owner])
    else:
        return [view.message(message, _REPLY_WIDTH).text]
    lines = [line for line in visible(text).split("\n") if line.strip("+- \t")] or [""]
    if len(lines) > _MOST_LINES and message.form is Form.EDIT:
        lines = [line for line in lines if not line.startswith("-")] or lines
    shown = [_cut(line) for line in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        shown[-1] += " …"
    return shown


def _cut(line: str) -> str:
    """Cut a line of code, keeping its spaces."""
    return line if len(line) <= _REPLY_WIDTH else line[:_REPLY_WIDTH] + "…"


def _note_line(quote: NoteQuote, style: Style) -> str:
    """Return what a note is about, and how to read it."""
    note = quote.note
    about = one_line(note.description or note.name, _WIDTH)
    return f"Note: {about} ({style.read(_note_ref(quote))})"


def _note_ref(quote: NoteQuote) -> str:
    """Return the ref of the line at which a note quotes an error."""
    return f"{printable(quote.note.path)}:{quote.line}"


def _evidence_lines(view: View, fix: Fix, style: Style) -> list[str]:
    """Return why the remedy was chosen, what showed that it worked, and where to read on."""
    lines = []
    if not fix.remedy:
        lines.append(f"No fix is on record: {fix.remark}.")
    elif fix.remark:
        lines.append(f"  Doubt: {fix.remark}")
    labels = {"said": "Why", "worked": "Passed", "then": "Then"}
    for relation, message in fix.related:
        if relation in labels and message not in fix.remedy:
            text = one_line(" ".join(_text_lines(view, message)), _WIDTH)
            lines.append(f"  {labels[relation]}: {text}")
    failure = fix.failure
    session = view.session(view.snapshot.transcripts[failure.owner])
    read_on = style.read(view.ref(failure.id, failure.line))
    source = heading_of(style.project(session.project), style.day(failure.time), read_on)
    lines.append(f"  Error: {one_line(fix.error_line, _WIDTH)}")
    lines.append(f"  From: {source}")
    return lines


def known_error_data(view: View, error: KnownError) -> Json:
    """Return what is known of one error, with the keys of a search's hit where they apply."""

    def shown(message: Message, relation: str = "") -> Json:
        """Return a message as JSON."""
        return message_data(view.message(message, _JSON_WIDTH, relation))

    data: Json = {
        "error": error.line,
        "fix": [],
        "fixed": None,
        "remark": None,
        "related": [],
        "ref": None,
        "note": _note_ref(error.quote) if error.quote else None,
        "mention": shown(error.mention) if error.mention else None,
    }
    fix = error.fix
    if fix:
        failure = fix.failure
        data["fix"] = [shown(message) for message in fix.remedy]
        data["fixed"] = fix.is_fixed
        data["remark"] = fix.remark or None
        data["related"] = [shown(message, relation) for relation, message in fix.related]
        data["ref"] = view.ref(failure.id, failure.line)
        data["snippet"] = fix.error_line
        data["timestamp"] = timestamp(failure.time)
        data.update(session_data(view.session(view.snapshot.transcripts[failure.owner])))
    return data
