"""history.jsonl: every prompt typed, in all sessions, long after their transcripts are gone."""

import re
from collections.abc import Iterator
from typing import Any

from klodmem._files import printable
from klodmem._records import Batch, Chunk, Corpus, Entry, Form, Found, Header, Job, Source
from klodmem._sources import content
from klodmem._sources.batches import read_lines
from klodmem._sources.lines import parse
from klodmem._sources.projects import slug_of
from klodmem._sources.transcript import DAMAGED
from klodmem._text import cut
from klodmem._text.clean import clean, one_line
from klodmem._text.keys import key, prompt_key, to_hex

PLACEHOLDER = re.compile(r"\[(?:Pasted text|Image) #(\d{1,4})[^\]]{0,30}\]")
_BARE_COMMAND = re.compile(r"/[\w:-]+")


class PromptLog(Source):
    name = "prompts"
    corpus: Corpus = "history"
    precedence = 2
    remark = "prompts only"
    is_fallback = True

    def read(self, job: Job) -> Iterator[Batch[Entry]]:
        return read_lines(job, PromptsParser)


PROMPT_LOG = PromptLog()


class PromptsParser:
    """Yields one chunk for each prompt, numbered 1: the index adds the prompts its session already has."""

    def __init__(self, found: Found, _state: str, skipped: dict[str, int]) -> None:
        self._found = found
        self._chunks: list[Chunk[Entry]] = []
        self.skipped = skipped

    def state(self) -> str:
        return ""

    def take(self) -> list[Chunk[Entry]]:
        chunks, self._chunks = self._chunks, []
        return chunks

    def skip(self, reason: str) -> None:
        self.skipped[reason] = self.skipped.get(reason, 0) + 1

    def feed(self, offset: int, line: bytes) -> None:
        record = parse(line)
        if record is None or not isinstance(record.get("display"), str):
            if line.strip():
                self.skip(DAMAGED)
            return
        folder = printable(content.text_of(record.get("project"))[:1000])
        # Old clients logged no session, so their prompts are gathered by project.
        session = one_line(content.text_of(record.get("sessionId")), 100) or to_hex(key("project", folder))
        text = _with_pastes(record).strip()
        entries = []
        own = text.startswith("!") and content.is_own_command(text[1:])
        if text and not own and not _BARE_COMMAND.fullmatch(text):
            time, identity = content.milliseconds(record.get("timestamp")), prompt_key(session, text)
            for part, piece in enumerate(filter(str.strip, cut.passages(cut.ends(clean(text))))):
                entries.append(Entry(1, part, Form.LOGGED, time, identity, identity, -1, "", "", piece))
        self._chunks.append(Chunk(Header(session, session, slug_of(folder), self._found.origin, folder), entries))


def _with_pastes(record: dict[str, Any]) -> str:
    pastes = record.get("pastedContents")
    unused = dict(pastes) if isinstance(pastes, dict) else {}

    def expand(match: re.Match[str]) -> str:
        paste = unused.pop(match[1], None)
        return (isinstance(paste, dict) and content.text_of(paste.get("content"))) or match[0]

    return PLACEHOLDER.sub(expand, record["display"])
