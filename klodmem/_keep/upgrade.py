"""Bringing archived messages up to the present redaction, and to the present forms."""

from klodmem._agents.claude.transcript import TOOLS
from klodmem._model import COMMANDS, Form, Passage, Redaction
from klodmem._text import shell
from klodmem._text.clean import clean
from klodmem._text.failures import shows_failure
from klodmem._text.keys import secret_key
from klodmem._text.redact import context_of_call, redact


def with_present_forms(passages: list[Passage]) -> list[Passage]:
    """Formats 1 and 2 held only Claude Code's sessions. They did not tell calls apart, or see piped failures."""
    judged, upgraded = set(), []
    for passage in passages:
        form = passage.form
        if form is Form.CALL:
            form = TOOLS.get(passage.tool, form)
        if form is Form.RUN and shell.ships(shell.command_of(passage)):
            form = Form.SHIP
        if form in COMMANDS and not shell.only_looks(shell.command_of(passage)):
            judged.add(passage.link)
        if form is Form.OUTPUT and passage.link in judged and shows_failure(passage.text):
            form = Form.ERROR
        upgraded.append(passage._replace(form=form))
    return upgraded


def redacted_anew(passages: list[Passage]) -> tuple[list[Passage], set[str]]:
    """Also returns the values of which all other copies must go."""
    contexts: dict[int, int] = {}
    for p in passages:
        command = shell.command_of(p) if p.form in COMMANDS else ""
        if context := context_of_call(p.tool, command, p.file, p.text):
            contexts[p.link] = context
    upgraded, values = [], set()
    for passage in passages:
        text, secrets = redact(passage.text, by_person=False, context=contexts.get(passage.link, 0))
        values |= {secret.value for secret in secrets if secret.spreads}
        found = (
            Redaction(secret_key(secret.value), secret.kind, passage.line) for secret in secrets
        )
        file = clean(passage.file, by_person=False)
        upgraded.append(
            passage._replace(text=text, file=file, redactions=(*passage.redactions, *found))
        )
    return upgraded, values
