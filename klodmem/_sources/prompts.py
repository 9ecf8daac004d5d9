"""history.jsonl: every prompt typed, in all sessions, long after their transcripts are gone."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from klodmem._files import decode, printable
from klodmem._records import Batch, Chunk, Corpus, Entry, Form, Found, Header, Job, Skips, Source, count_skip
from klodmem._sources.batches import read_lines
from klodmem._sources.calls import is_own_command
from klodmem._sources.lines import DAMAGED, LINE_LIMIT, parse, salvage
from klodmem._sources.projects import slug_of
from klodmem._sources.speech import is_client_command, milliseconds, text_of
from klodmem._text import cut
from klodmem._text.clean import clean, one_line
from klodmem._text.keys import key, prompt_key, to_hex

PLACEHOLDER = re.compile(r"\[(?:Pasted text|Image) #(\d{1,4})[^\]]{0,30}\]")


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
    """Yields one chunk for each prompt, on line 1: the index adds the prompts that its session already has.

    A prompt saved from a damaged line is on line 0, and so shares the number before it. Later refs then stay as
    they were while that line was skipped.
    """

    def __init__(self, found: Found, state: str, skipped: Skips) -> None:
        self._found, self._skipped = found, skipped
        self._line = int(state or 0)
        self._chunks: list[Chunk[Entry]] = []

    def state(self) -> str:
        return str(self._line)

    def take(self) -> list[Chunk[Entry]]:
        chunks, self._chunks = self._chunks, []
        return chunks

    def skip(self, reason: str) -> None:
        self._line += 1
        count_skip(self._skipped, reason, self._line)

    def feed(self, offset: int, line: bytes) -> None:
        self._line += 1
        records, has_damage = ([whole], False) if (whole := parse(line)) else salvage(line)
        prompts = [record for record in records if isinstance(record.get("display"), str)]
        if has_damage or len(prompts) < len(records):
            count_skip(self._skipped, DAMAGED, self._line)
        for record in prompts:
            self._read(record, is_numbered=bool(whole))

    def _read(self, record: dict[str, Any], *, is_numbered: bool) -> None:
        folder = printable(text_of(record.get("project"))[:1000])
        # Old clients logged no session, so their prompts are gathered by project.
        session = one_line(text_of(record.get("sessionId")), 100) or to_hex(key("project", folder))
        text = self._with_pastes(record, from_cache=True).strip()
        entries = []
        is_own = text.startswith("!") and is_own_command(text[1:])
        if text and not is_own and not (is_client_command(text) and " " not in text):
            # Rules know the prompt by this key, so it must not depend on what the cache still has.
            identity = prompt_key(session, self._with_pastes(record, from_cache=False))
            time, link = milliseconds(record.get("timestamp")), prompt_key(session, text)
            for part, piece in enumerate(filter(str.strip, cut.passages(cut.ends(clean(text))))):
                entries.append(Entry(int(is_numbered), part, Form.LOGGED, time, identity, link, -1, "", "", piece))
        self._chunks.append(Chunk(Header(session, session, slug_of(folder), self._found.origin, folder), entries))

    def _with_pastes(self, record: dict[str, Any], *, from_cache: bool) -> str:
        pastes = record.get("pastedContents")
        unused = dict(pastes) if isinstance(pastes, dict) else {}

        def expand(match: re.Match[str]) -> str:
            if not isinstance(paste := unused.pop(match[1], None), dict):
                return match[0]
            return text_of(paste.get("content")) or (from_cache and self._cached(paste.get("contentHash"))) or match[0]

        return PLACEHOLDER.sub(expand, record["display"])

    def _cached(self, name: object) -> str:
        if isinstance(name, str) and name.isalnum():
            path = os.path.join(os.path.dirname(self._found.path), "paste-cache", f"{name}.txt")
            with suppress(OSError), open(path, "rb") as file:
                return decode(file.read(LINE_LIMIT))
        return ""
