"""history.jsonl, the log of every typed prompt. It outlives the transcripts."""

import os
import re

from klodmem._agents.claude.speakers import is_client_command
from klodmem._agents.fields import Record, required_string, string, table, text_of
from klodmem._agents.reader import LINE_LIMIT, Event, Reader
from klodmem._disk.files import printable, read_text
from klodmem._disk.projects import slug_of
from klodmem._model import Form, Transcript
from klodmem._text.clean import one_line
from klodmem._text.keys import key, prompt_key, to_hex

# What the log shows in place of a paste, such as "[Pasted text #1 +40 lines]".
_PLACEHOLDER = re.compile(r"\[(?:Pasted text|Image) #(\d{1,4})[^\]]{0,30}\]")
_LONGEST_PATH = 1000
_LONGEST_SESSION_ID = 100


class PromptLogReader(Reader):
    """Reads the log of prompts. Each record may belong to another session."""

    def start(self) -> Transcript:
        return Transcript("", "")

    def read(self, record: Record) -> list[Event]:
        text = self._with_pastes(record, use_cache=True).strip()
        folder = printable(string(record.get("project"))[:_LONGEST_PATH])
        session = one_line(string(record.get("sessionId")), _LONGEST_SESSION_ID)
        # Old clients logged no session, so their prompts are gathered by project.
        session = session or to_hex(key("project", folder))
        self.transcript = Transcript(session, session, slug=slug_of(folder), cwd=folder)
        if is_client_command(text) and " " not in text:
            return []
        # Rules know the prompt by this key, so it must not depend on what the cache still has.
        identity = prompt_key(session, self._with_pastes(record, use_cache=False))
        command = text[1:] if text.startswith("!") else ""
        return [Event(Form.LOGGED, text, command=command, key=identity)]

    def _with_pastes(self, record: Record, *, use_cache: bool) -> str:
        """Return a prompt with each paste in place of its first placeholder."""
        unused_pastes = dict(table(record.get("pastedContents")))

        def expand(placeholder: re.Match[str]) -> str:
            """Return the pasted text for a placeholder, or the placeholder if that text is lost."""
            paste = table(unused_pastes.pop(placeholder[1], None))
            text = text_of(paste.get("content"))
            if not text and use_cache:
                text = self._cached_paste(string(paste.get("contentHash")))
            return text or placeholder[0]

        return _PLACEHOLDER.sub(expand, required_string(record, "display"))

    def _cached_paste(self, content_hash: str) -> str:
        """Return a long paste, which the client keeps in a file of its own, or ""."""
        if not content_hash.isalnum():
            return ""  # It could name a file in another folder.
        cache = os.path.join(os.path.dirname(self.found.path), "paste-cache")
        return read_text(os.path.join(cache, f"{content_hash}.txt"), LINE_LIMIT)
