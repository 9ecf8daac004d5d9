"""Following a conversation: pairing calls with results, judging runs, and tracking the turn."""

import re
from typing import NamedTuple

from klodmem._agents.calls import SEARCH_TOOLS
from klodmem._agents.reader import TYPED_COMMAND, Event, Reader
from klodmem._keep.rules import Rules
from klodmem._model import CALLS, COMMANDS, PROMPTS, TURN_OPENERS, Form, Message, Turn
from klodmem._text import shell
from klodmem._text.clean import label
from klodmem._text.failures import quotes_failure, shows_failure
from klodmem._text.keys import key
from klodmem._text.redact import context_of_call, context_of_question

_BULK_SIZE = 30_000  # characters; nobody types a longer prompt
_LONGEST_ID = 200
# What the output of each kind of call is, where it is not plain output.
_OUTPUT_FORMS: dict[int, Form] = {
    Form.READ: Form.DUMP,
    Form.EDIT: Form.DUMP,
    Form.TO_DO: Form.DUMP,
    Form.DELEGATE: Form.REPORT,
}
# How a reply of klodmem's starts: with a count of hits, with none, or with a page's heading.
_REPLY_OF_KLODMEM = (
    r"[\d,]+ (?:of [\d,]+ )?(?:hit|session|note)s?(?: for: |\. )|Nothing found(?: for: |\n)"
    r"|# (?:.*\n){1,200}?(?:Session|File): "
)


class Call(NamedTuple):
    """What a call's result needs to know of it. This is saved with the reader's state."""

    tool: str = ""
    link: int = 0
    line: int = 0
    form: int = Form.CALL
    does_work: bool = False  # an error in its output is then its own, and no quotation
    context: int = 0  # for redaction
    is_klodmem: bool = False  # one of klodmem's searches, which would be found by every later one
    is_forgotten: bool = False


_NO_CALL = Call()


class Conversation:
    """Refines a reader's events by what came before them. It keeps its memory in the reader."""

    def __init__(self, reader: Reader, rules: Rules) -> None:
        self._reader = reader
        self._rules = rules

    def follow(self, event: Event, record_id: str) -> tuple[Event, Call]:
        """Return the event in its true form, and the call that it is or answers."""
        reader = self._reader
        call = _NO_CALL
        if event.form in CALLS or event.command:
            event, call = self._open_call(event, record_id)
        elif event.call_id:
            event, call = self._close_call(event)

        if event.form in TURN_OPENERS:
            event = event._replace(form=self._form_of_prompt(event))
            reader.turn = Turn.OPEN
        elif event.form is Form.REPLY and event.text.strip():
            reader.state["question"] = context_of_question(event.text)
            if reader.turn is not Turn.INTERRUPTED:
                reader.turn = Turn.OPEN if event.is_interim else Turn.ANSWERED
        return event, call

    def context_for(self, event: Event, call: Call) -> int:
        """Return what redaction should know of the call or the question before an event."""
        if event.form not in PROMPTS:
            return call.context
        # The same answer may stand in a queue first, so only a proper record uses the question up.
        question: int = self._reader.state.get("question", 0)
        if not event.key:
            self._reader.state["question"] = 0
        return call.context | question

    def _open_call(self, event: Event, record_id: str) -> tuple[Event, Call]:
        """Remember a call, or a command that the user typed, until its result comes."""
        reader = self._reader
        command = event.command
        is_search = event.tool.endswith(SEARCH_TOOLS)
        is_klodmem = is_search and "klodmem" in event.tool
        form = event.form
        if command:
            is_klodmem = shell.only_runs_klodmem(command)
            if shell.ships(command):
                form = Form.SHIP

        link = 0
        if event.form in CALLS:
            link = key(record_id, event.call_id) >> 32 or 1  # A short number takes less room.
            reader.turn = Turn.AWAITING_KLODMEM if is_klodmem or is_search else Turn.OPEN
        if is_search:
            # Only its reply will show whether it is klodmem's. Until then it is provisional.
            link = key(record_id, event.call_id)
            event = event._replace(key=link)
        elif event.form is Form.RUN and form is Form.SHIP:
            event = event._replace(form=form)

        call = Call(
            tool=label(event.tool),
            link=link,
            line=reader.line,
            form=form,
            does_work=bool(command) and not shell.only_looks(command),
            context=context_of_call(event.tool, command, event.file, event.text),
            is_klodmem=is_klodmem,
            is_forgotten=self._touches_forgotten_note(event),
        )
        if event.call_id:
            self._await_result(event, call)
        return event, call

    def _await_result(self, event: Event, call: Call) -> None:
        """File a call under its id. Ids may be used again, so the latest call wins."""
        # A call that only asks for a running command's output leads to a result of that command.
        running = event.process and self._reader.recall("processes", event.process)
        self._reader.remember("calls", event.call_id[:_LONGEST_ID], running or call)

    def _touches_forgotten_note(self, event: Event) -> bool:
        """Tell whether a call reads or writes a note that the user has forgotten."""
        if not self._rules.keys:
            return False
        message = Message(0, event.form, event.text, file=event.file)
        return self._rules.touches_forgotten_note(message, self._reader.transcript.cwd)

    def _close_call(self, result: Event) -> tuple[Event, Call]:
        """Return a result in its true form, with the call that it answers, and update the turn.

        If the result shows that the call was a search by klodmem, the call's line is withdrawn.
        """
        reader = self._reader
        call_id = result.call_id[:_LONGEST_ID]
        call = Call._make(reader.take("calls", call_id) or _NO_CALL)
        if result.process:  # The command is still running, so more results will come.
            reader.remember("processes", result.process, call)
            reader.remember("calls", call_id, call)

        may_be_klodmem = call.tool.endswith(SEARCH_TOOLS) and not call.is_klodmem
        if may_be_klodmem and re.match(_REPLY_OF_KLODMEM, result.text):
            # The user has registered klodmem under another name.
            call = call._replace(is_klodmem=True)
            reader.note(withdrawn=(*reader.transcript.withdrawn, call.line))
        ends_the_wait = call.is_klodmem and reader.turn is Turn.AWAITING_KLODMEM
        if result.form is Form.REFUSAL or ends_the_wait:
            reader.turn = Turn.OPEN
        if result.form is Form.OUTPUT:
            result = _refine_output(result, call)
        return result, call

    def _form_of_prompt(self, prompt: Event) -> Form:
        """Tell a plain prompt from a bulk one, a correction and a pasted error."""
        if prompt.form is not Form.PROMPT:
            return prompt.form
        if len(prompt.text) > _BULK_SIZE:
            return Form.BULK
        if self._reader.turn is Turn.INTERRUPTED:
            return Form.CORRECTION
        if quotes_failure(prompt.text):
            return Form.PASTED
        return Form.PROMPT


def _refine_output(output: Event, call: Call) -> Event:
    """Return a call's output in its true form."""
    # A pipe into `tail` hides an exit status, so a run is judged by its output too.
    if call.does_work and shows_failure(output.text):
        return output._replace(form=Form.ERROR)
    if output.call_id == TYPED_COMMAND:
        if call.form == Form.SHIP:
            return output._replace(form=Form.SHIPPED)
        return output
    if output.process:  # It has no outcome yet.
        return output._replace(form=Form.DUMP)
    if call.form in COMMANDS and not output.text.strip():
        return output._replace(text="[no output]")
    if call.form in _OUTPUT_FORMS:
        return output._replace(form=_OUTPUT_FORMS[call.form])
    return output
