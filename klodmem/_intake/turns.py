"""Following a conversation: pairing calls with results, judging runs, and knowing how the turn stands."""

import re
from typing import NamedTuple

from klodmem._agents.base import TYPED_COMMAND, Event, Reader
from klodmem._agents.calls import SEARCH_TOOLS
from klodmem._keep.rules import Rules
from klodmem._model import CALLS, COMMANDS, TURN_OPENERS, Form, Passage, Turn
from klodmem._text import shell
from klodmem._text.clean import label
from klodmem._text.failures import quotes_failure, shows_failure
from klodmem._text.keys import key
from klodmem._text.redact import context_of_call

_BULK_SIZE = 30_000
_OUTPUT_OF: dict[int, Form] = {
    **dict.fromkeys((Form.READ, Form.EDIT, Form.TO_DO), Form.DUMP),
    Form.DELEGATE: Form.REPORT,
}
_OWN_REPLY = re.compile(
    r"[\d,]+ (?:of [\d,]+ )?(?:hit|session|note)s?(?: for: |\. )|Nothing found(?: for: |\n)"
    r"|# (?:.*\n){1,200}?(?:Session|File): "
)


class Call(NamedTuple):
    """What a call's result needs to know of it. This is saved with the reader's state."""

    tool: str = ""
    link: int = 0
    line: int = 0
    form: int = Form.CALL
    is_judged: bool = False  # whether an error in its output is its own, and no quotation
    context: int = 0  # for redaction
    is_own: bool = False  # klodmem's own searches would find themselves in every later one
    is_forgotten: bool = False


_NO_CALL = Call()


class Turns:
    def __init__(self, reader: Reader, rules: Rules) -> None:
        self._reader, self._rules = reader, rules

    def follow(self, event: Event, record_id: str) -> tuple[Event, Call]:
        """The event in its true form, and the call that it is or answers."""
        reader, call = self._reader, _NO_CALL
        if event.form in CALLS or event.command:
            event, call = self._open(event, record_id)
        elif event.call:
            event, call = self._close(event)
        if event.form in TURN_OPENERS:
            event = event._replace(form=self._prompt_form(event))
            reader.turn = Turn.OPEN
        elif (
            event.form is Form.REPLY and event.text.strip() and reader.turn is not Turn.INTERRUPTED
        ):
            reader.turn = Turn.OPEN if event.is_interim else Turn.ANSWERED
        return event, call

    def _open(self, event: Event, record_id: str) -> tuple[Event, Call]:
        reader, command = self._reader, event.command
        is_search = event.tool.endswith(SEARCH_TOOLS)
        is_own = (
            shell.only_runs_klodmem(command) if command else is_search and "klodmem" in event.tool
        )
        form = Form.SHIP if command and shell.ships(command) else event.form
        link = 0
        if event.form in CALLS:
            link = key(record_id, event.call) >> 32 or 1
            reader.turn = Turn.ASKING if is_own or is_search else Turn.OPEN
        if (
            is_search
        ):  # until its reply shows whose it is, it waits like a queued prompt, and can be withdrawn
            link = key(record_id, event.call)
            event = event._replace(key=link)
        elif event.form is Form.RUN and form is Form.SHIP:
            event = event._replace(form=form)
        is_judged = bool(command) and not shell.only_looks(command)
        context = context_of_call(event.tool, command, event.file, event.text)
        call = Call(
            label(event.tool),
            link,
            reader.line,
            form,
            is_judged,
            context,
            is_own,
            self._is_forgotten(event),
        )
        if event.call:
            # Ids may be used again, so a result belongs to the latest call with its id.
            polled = event.process and reader.recall("processes", event.process)
            reader.remember("calls", event.call[:200], polled or call)
        return event, call

    def _is_forgotten(self, event: Event) -> bool:
        if not self._rules.keys:
            return False
        passage = Passage(0, event.form, event.text, file=event.file)
        return self._rules.carries_note(passage, self._reader.transcript.cwd)

    def _close(self, result: Event) -> tuple[Event, Call]:
        reader = self._reader
        call = Call._make(reader.take("calls", result.call[:200]) or _NO_CALL)
        if result.process:
            reader.remember("processes", result.process, call)
            reader.remember("calls", result.call[:200], call)
        if call.tool.endswith(SEARCH_TOOLS) and not call.is_own and _OWN_REPLY.match(result.text):
            call = call._replace(is_own=True)  # under another name for its server
            reader.note(withdrawn=(*reader.transcript.withdrawn, call.line))
        if result.form is Form.REFUSAL or (call.is_own and reader.turn is Turn.ASKING):
            reader.turn = Turn.OPEN
        return (_judged(result, call) if result.form is Form.OUTPUT else result), call

    def _prompt_form(self, prompt: Event) -> Form:
        if prompt.form is not Form.PROMPT:
            return prompt.form
        if len(prompt.text) > _BULK_SIZE:
            return Form.BULK
        if self._reader.turn is Turn.INTERRUPTED:
            return Form.CORRECTION
        return Form.PASTED if quotes_failure(prompt.text) else Form.PROMPT


def _judged(output: Event, call: Call) -> Event:
    """A pipe into `tail` hides an exit status, so a run is judged by its output too."""
    if call.is_judged and shows_failure(output.text):
        return output._replace(form=Form.ERROR)
    if output.call == TYPED_COMMAND:
        return output._replace(form=Form.SHIPPED) if call.form == Form.SHIP else output
    if output.process:  # it has no outcome yet
        return output._replace(form=Form.DUMP)
    if call.form in COMMANDS and not output.text.strip():
        return output._replace(text="[no output]")
    return output._replace(form=_OUTPUT_OF[call.form]) if call.form in _OUTPUT_OF else output
