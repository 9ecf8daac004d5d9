"""An agent's records into passages: pairing calls with results, judging runs, redacting, and cutting to size."""

import json
import os
import re
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from klodmem._agents import AGENTS
from klodmem._agents.base import DAMAGED, TYPED_COMMAND, Event, Record, milliseconds
from klodmem._disk.files import printable
from klodmem._intake.lines import LineReader, misfit, records_on
from klodmem._intake.steps import UNCLOSED_PRIVATE, Chunk, Job, Screen, Step, count_skip, fresh
from klodmem._model import (
    CALLS,
    PROMPTS,
    TOOL_TRAFFIC,
    TURN_OPENERS,
    Form,
    Passage,
    Redaction,
    Source,
    Transcript,
    Turn,
)
from klodmem._text import cut, shell
from klodmem._text.clean import clean, normalize, one_line, without_secrets
from klodmem._text.failures import quotes_failure, shows_failure
from klodmem._text.keys import key, prompt_key, secret_key
from klodmem._text.redact import MARK, has_unclosed_private, is_secret_file, shows_secrets

STEP_SIZE = 3 * 1024 * 1024  # bytes of the file

_BULK_SIZE = 30_000
_CUT_AS_TALK = frozenset(Form) - TOOL_TRAFFIC | {Form.SCRIPTED, Form.PROPOSAL, Form.REPORT}
_OUTPUT_OF = {Form.READ: Form.DUMP, Form.EDIT: Form.DUMP, Form.TO_DO: Form.DUMP, Form.DELEGATE: Form.REPORT}
_OWN_TOOL = re.compile(r"klodmem.*search_(?:memory|history)\Z")
_OWN_REPLY = re.compile(
    r"\d+ (?:of \d+ )?(?:hit|session|note)s?(?: for: |\. )|Nothing found(?: for: |\n)|# .*\n(?:Session|File): "
)
_SHAPE_FAULTS = (KeyError, TypeError, AttributeError, ValueError, RecursionError)


class _Call(NamedTuple):
    """What a call's result needs to know of it."""

    link: int = 0
    tool: str = ""
    form: int = Form.CALL
    is_judged: bool = False  # whether an error in its output is its own, and no quotation
    shows_secrets: bool = False
    is_own: bool = False  # klodmem's own searches would find themselves in every later one
    is_forgotten: bool = False


def read_sessions(job: Job, screen: Screen) -> Step:
    with open(job.found.path, "rb", buffering=256 * 1024) as file:
        if not job.cursor.offset and (problem := misfit(file)):
            return Step(fresh(job.found), problem=problem)
        lines = LineReader(file, job.cursor)
        intake = _Intake(job if lines.resumed else fresh(job.found), screen)
        pause = lines.offset + STEP_SIZE
        for offset, line in lines:
            intake.feed(offset, line)
            if lines.offset >= pause:
                break
    transcript, chunks = intake.finish()
    if screen.rules.ignore and not lines.resumed and lines.offset < pause and _is_unplaced(chunks):
        return Step(fresh(job.found), is_withheld=True)
    return Step(
        Job(job.found, lines.cursor(json.dumps(intake.reader.state)), intake.skipped, transcript),
        chunks,
        is_restart=not lines.resumed,
        is_done=lines.offset < pause,
        is_withheld=intake.is_withheld,
        secrets=frozenset(intake.secrets),
    )


def _is_unplaced(chunks: list[Chunk]) -> bool:
    """A session may begin with a queued prompt, which names no folder. It may yet turn out to be ignored."""
    owner = chunks[0].owner if chunks else None
    if not isinstance(owner, Transcript) or owner.cwd or owner.source is Source.PROMPT_LOG:
        return False
    return all(passage.is_queued for passage in chunks[0].passages)


class _Intake:
    """Feed it lines. The result does not depend on where one step ends and the next begins."""

    def __init__(self, job: Job, screen: Screen) -> None:
        self._found, self._screen = job.found, screen
        self.reader = AGENTS[job.found.agent].reader(job.found, job.transcript, json.loads(job.cursor.state or "{}"))
        self.reader.line = self.reader.state.get("line", 0)
        self.skipped = dict(job.skipped)
        self.secrets: set[str] = set()
        self.is_withheld = False
        self._time: int = self.reader.state.get("time", 0)
        self._chunks: list[Chunk] = []
        self._passages: list[Passage] = []
        self._digests: list[int] = []

    def feed(self, offset: int, line: bytes | None) -> None:
        reader = self.reader
        reader.line, reader.offset = reader.line + 1, offset
        if line is None:
            count_skip(self.skipped, "lines over 32 MB", reader.line)
            return
        records, is_whole, has_damage = records_on(line)
        if has_damage:
            reader.skipped.append(DAMAGED)
        for record in records:
            try:
                events = reader.read(record)
            except _SHAPE_FAULTS:
                reader.skipped.append(DAMAGED)
                continue
            if events:
                self._take(record, events)
            if self._found.source is Source.PROMPT_LOG:
                self._close_logged(is_whole)
        while reader.skipped:
            count_skip(self.skipped, one_line(clean(reader.skipped.pop()), 50), reader.line)

    def finish(self) -> tuple[Transcript | None, list[Chunk]]:
        self.reader.state |= {"line": self.reader.line, "time": self._time}
        if self._found.source is Source.PROMPT_LOG:
            return None, self._chunks
        return self._close_chunk(), self._chunks

    def _close_logged(self, is_whole: bool) -> None:
        """The index numbers a session's logged prompts. One saved from a damaged line shares the number before it."""
        self._passages = [passage._replace(line=int(is_whole)) for passage in self._passages]
        self.reader.note(lines=int(is_whole))
        self._close_chunk()

    def _close_chunk(self) -> Transcript:
        found, told, known = self._found, self.reader.transcript, self._screen.secrets
        times = [time for time in (told.first, told.last, *(passage.time for passage in self._passages)) if time]
        transcript = told._replace(
            agent=found.agent,
            source=found.source,
            origin=found.origin,
            cwd=printable(told.cwd[:1000]),
            branch=_label(told.branch),
            title=known.remove_from(_label(found.title or told.title)),
            turn=self.reader.turn,
            first=min(times, default=0),
            last=max(times, default=0),
            lines=self._passages[-1].line if self._passages else told.lines,
        )
        allowed, kept = self._screen.rules.apply(transcript, self._passages)
        self.is_withheld |= allowed != transcript or kept != self._passages
        written = {p.file for p in self._passages if p.form in (Form.EDIT, Form.PROPOSAL) and p.file.endswith(".md")}
        plans = [path for path in written if not path.startswith(transcript.cwd + os.sep)]
        self._chunks.append(Chunk(allowed, kept, self._digests, plans))
        self._passages, self._digests = [], []
        return allowed

    def _take(self, record: Record, events: list[Event]) -> None:
        self._time = milliseconds(record.get("timestamp")) or self._time
        record_id = self.reader.identify(record)
        for number, event in enumerate(events):
            identity = event.key or (key(record_id) if record_id else key(str(self._time), event.text))
            if event.form in CALLS or event.command:
                call = self._open_call(event, key(record_id or str(self._time), event.call) >> 32 or 1)
            elif event.call:
                call = self._close_call(event)
                event = _as_result(event, call)
            else:
                call = _Call()
            if event.form in TURN_OPENERS:
                event = event._replace(form=self._prompt_form(event))
            self._follow_turn(event, call)
            is_parents_call = event.form in TURN_OPENERS | {Form.ASIDE} and self.reader.transcript.subagent
            if not (call.is_own or is_parents_call) and event.text and not event.text.isspace():
                self._add(event, call, identity, number)

    def _open_call(self, event: Event, link: int) -> _Call:
        """Ids may be used again, so a result belongs to the latest call with its id."""
        command, form, rules = event.command, event.form, self._screen.rules
        call = _Call(
            link=link if form in CALLS else 0,
            tool=_label(event.tool),
            form=Form.SHIP if command and shell.ships(command) else form,
            is_judged=bool(command) and not shell.only_looks(command),
            shows_secrets=shows_secrets(command) if command else bool(event.file) and is_secret_file(event.file),
            is_own=shell.only_runs_klodmem(command) if command else _OWN_TOOL.search(event.tool) is not None,
            is_forgotten=bool(rules.keys)
            and rules.carries_note(Passage(0, form, event.text, file=event.file), self.reader.transcript.cwd),
        )
        if event.call:
            self.reader.remember("calls", event.call[:200], call)
        return call

    def _close_call(self, result: Event) -> _Call:
        call = _Call(*self.reader.take("calls", result.call[:200]) or ())
        if result.is_partial:
            self.reader.remember("calls", result.call[:200], call)
        # Under another name for its server, klodmem is known only by its reply.
        if call.tool.endswith(("search_memory", "search_history")) and _OWN_REPLY.match(result.text):
            return call._replace(is_own=True)
        return call

    def _prompt_form(self, prompt: Event) -> Form:
        if prompt.form is not Form.PROMPT:
            return prompt.form
        if len(prompt.text) > _BULK_SIZE:
            return Form.BULK
        if self.reader.turn is Turn.INTERRUPTED:
            return Form.CORRECTION
        return Form.PASTED if quotes_failure(prompt.text) else Form.PROMPT

    def _follow_turn(self, event: Event, call: _Call) -> None:
        reader, form = self.reader, event.form
        if form in CALLS:
            reader.turn = Turn.ASKING if call.is_own else Turn.OPEN
        elif form in TURN_OPENERS or form is Form.REFUSAL or (call.is_own and reader.turn is Turn.ASKING):
            reader.turn = Turn.OPEN
        elif form is Form.REPLY and event.text.strip() and reader.turn is not Turn.INTERRUPTED:
            reader.turn = Turn.ANSWERED

    def _add(self, event: Event, call: _Call, identity: int, number: int) -> None:
        reader, known = self.reader, self._screen.secrets
        form = Form(call.form) if event.form is Form.RUN else event.form
        text, redactions = self._redact(event, call)
        link = call.link
        if event.key or (form.role == "user" and not link) or form in TURN_OPENERS:
            is_from_queue = event.key and form is not Form.LOGGED
            link = event.key if is_from_queue else prompt_key(reader.transcript.session, event.text.strip())
        file, branch = self._file(event.file, text), _label(reader.transcript.branch)
        # A prompt with no id of its own may be typed again, word for word.
        digest = identity ^ crc32(f"{number} {len(event.text)} {event.key and self._time} {text[:300]}".encode()) << 20
        for part, piece in enumerate(cut.passages(text, cut.PASSAGE if form in _CUT_AS_TALK else cut.TOOL_PASSAGE)):
            own = redactions if redactions and (MARK in piece or MARK not in text) else ()
            place = len(self._digests)
            passage = Passage(
                reader.line,
                form,
                piece,
                part,
                self._time,
                identity,
                link,
                call.tool,
                file,
                branch,
                "",
                False,
                own,
                place,
            )
            if own:
                redactions = ()
            self._digests.append(digest ^ part)
            if call.is_forgotten:
                self.is_withheld = True
            else:
                self._passages.append(known.without_copies(passage))

    def _redact(self, event: Event, call: _Call) -> tuple[str, tuple[Redaction, ...]]:
        by_person, line = event.form in PROMPTS, self.reader.line
        text, secrets = without_secrets(event.text, by_person=by_person, names_only=call.shows_secrets)
        if by_person and text.rstrip().endswith(MARK) and has_unclosed_private(normalize(event.text)):
            count_skip(self.skipped, UNCLOSED_PRIVATE, line)
        if not secrets:
            return text, ()
        self.secrets.update(secret.value for secret in secrets if secret.spreads)
        return text, tuple(Redaction(secret_key(secret.value), secret.kind, line) for secret in secrets)

    def _file(self, path: str, text: str) -> str:
        if not path:
            return ""
        path = path if path in text[:1200] else clean(path)
        is_absolute = path.startswith(("/", "\\", "~")) or path[1:2] == ":"
        folder = printable(self.reader.transcript.cwd)
        return f"{folder}/{path.removeprefix('./')}" if folder and not is_absolute else path


def _as_result(result: Event, call: _Call) -> Event:
    """A pipe into `tail` hides an exit status, so a run is judged by its output too."""
    if result.form is not Form.OUTPUT:
        return result
    if call.is_judged and shows_failure(result.text):
        return result._replace(form=Form.ERROR)
    if result.call == TYPED_COMMAND:
        return result._replace(form=Form.SHIPPED) if call.form == Form.SHIP else result
    if call.form in (Form.RUN, Form.SHIP):
        is_silent = not (result.text.strip() or result.is_partial)
        return result._replace(text="[no output]") if is_silent else result
    return result._replace(form=_OUTPUT_OF.get(Form(call.form), Form.OUTPUT))


@lru_cache(maxsize=256)
def _label(text: str) -> str:
    """A title, a branch or a tool's name."""
    return one_line(clean(text), 200)
