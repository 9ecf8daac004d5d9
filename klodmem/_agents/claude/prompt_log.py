"""history.jsonl: every prompt typed, in all sessions, long after their transcripts are gone."""

import os
import re

from klodmem._agents.base import LINE_LIMIT, Event, Reader, Record, text_of
from klodmem._agents.claude.speech import is_client_command
from klodmem._disk.files import printable, read_text
from klodmem._disk.projects import slug_of
from klodmem._model import Form, Transcript
from klodmem._text.clean import one_line
from klodmem._text.keys import key, prompt_key, to_hex

PLACEHOLDER = re.compile(r"\[(?:Pasted text|Image) #(\d{1,4})[^\]]{0,30}\]")


class PromptLogReader(Reader):
    """Each record is of another transcript."""

    def start(self) -> Transcript:
        return Transcript("", "")

    def read(self, record: Record) -> list[Event]:
        text = self._with_pastes(record, from_cache=True).strip()
        folder = printable(text_of(record.get("project"))[:1000])
        # Old clients logged no session, so their prompts are gathered by project.
        session = one_line(text_of(record.get("sessionId")), 100) or to_hex(key("project", folder))
        self.transcript = Transcript(session, session, slug=slug_of(folder), cwd=folder)
        if is_client_command(text) and " " not in text:
            return []
        # Rules know the prompt by this key, so it must not depend on what the cache still has.
        identity = prompt_key(session, self._with_pastes(record, from_cache=False))
        return [
            Event(Form.LOGGED, text, command=text[1:] if text.startswith("!") else "", key=identity)
        ]

    def _with_pastes(self, record: Record, *, from_cache: bool) -> str:
        pastes = record.get("pastedContents")
        unused = dict(pastes) if isinstance(pastes, dict) else {}

        def expand(match: re.Match[str]) -> str:
            if not isinstance(paste := unused.pop(match[1], None), dict):
                return match[0]
            return (
                text_of(paste.get("content"))
                or (from_cache and self._cached(paste.get("contentHash")))
                or match[0]
            )

        return PLACEHOLDER.sub(expand, record["display"])

    def _cached(self, name: object) -> str:
        if not (isinstance(name, str) and name.isalnum()):
            return ""
        return read_text(
            os.path.join(os.path.dirname(self.found.path), "paste-cache", f"{name}.txt"), LINE_LIMIT
        )
