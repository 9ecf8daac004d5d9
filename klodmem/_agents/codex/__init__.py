"""Codex: its command line, desktop app and editor extension."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from klodmem._agents.base import LINE_LIMIT, Agent, Reader, text_of
from klodmem._agents.codex.rollout import Rollout, id_of
from klodmem._config import Places
from klodmem._disk.files import read_text
from klodmem._disk.listing import Listing
from klodmem._model import Caller, Source, SourceFile, Transcript


class Codex(Agent):
    name = "codex"
    title = "Codex"
    variable = "CODEX_HOME"
    default_folder = ".codex"
    history_pattern = "*sessions/**/rollout-*"
    instruction_files = ("AGENTS.md", "AGENTS.override.md")
    side_files = (
        "history.jsonl",
        "session_index.jsonl",
        "thread_history_*.sqlite*",
        "state_*.sqlite*",
    )
    shell_variable = "CODEX_THREAD_ID"
    registration = "codex mcp add klodmem -- klodmem"

    def list_root(self, listing: Listing, places: Places, origin: str) -> None:
        root = origin or self.folder(places)
        index = os.path.join(root, "session_index.jsonl")
        titles = _titles(index) if listing.poll(index) else {}
        for folder in ("sessions", "archived_sessions"):
            for found in listing.add_sessions(
                SourceFile(os.path.join(root, folder), Source.TRANSCRIPT, self.name, origin)
            ):
                if title := titles.get(id_of(found.path).partition("_")[0]):
                    listing.files[found.path] = found._replace(title=title)
        for name in self.instruction_files:
            listing.add_optional(
                SourceFile(os.path.join(root, name), Source.INSTRUCTIONS, self.name, origin)
            )
        listing.add_optional_tree(
            SourceFile(os.path.join(root, "memories"), Source.MEMORY, self.name, origin)
        )

    def reader(
        self, found: SourceFile, transcript: Transcript | None, state: dict[str, Any]
    ) -> Reader:
        return Rollout(found, transcript, state)

    def resume(self, transcript: Transcript) -> list[str]:
        return [
            "codex",
            "resume",
            *(["--"] if transcript.session.startswith("-") else []),
            transcript.session,
        ]

    def caller(self, client: str, meta: Mapping[str, Any], places: Places) -> Caller | None:
        session = meta.get("threadId") if client else places.environ.get(self.shell_variable)
        return (
            Caller(session=str(session), agent=self.name)
            if session
            else super().caller(client, meta, places)
        )


def _titles(index: str) -> dict[str, str]:
    titles = {}
    for line in read_text(index, LINE_LIMIT).split("\n"):
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            entry = json.loads(line)
            titles[entry["id"]] = text_of(entry["thread_name"])
    return titles
