"""pi. A session is a header, then a tree of entries."""

import re

from klodmem._agents import calls
from klodmem._agents.base import (
    TYPED_COMMAND,
    Event,
    Reader,
    Record,
    file_stem,
    spread_name,
    text_of,
    typed_text,
)
from klodmem._model import Form, Transcript

_TOOLS = {"bash": Form.RUN, "edit": Form.EDIT, "write": Form.EDIT, "read": Form.READ}
_PASSED_OVER = (
    "model_change",
    "thinking_level_change",
    "custom",
    "custom_message",
    "label",
    "usage",
    "context_edit",
)
_SKILL = re.compile(r'(?s)<skill name="([^"]+)" location="[^"]+">\n.*?\n</skill>\s*')
_ATTACHED = re.compile(r'(?s)(?:<file name="[^"]+">.*?</file>\n)+')


class EntryReader(Reader):
    def start(self) -> Transcript:
        session = file_stem(self.found.path).rpartition("_")[2]  # until the header tells
        return Transcript(spread_name(session), session)

    def identify(self, record: Record) -> str:
        """An entry's id is too short to be unique by itself."""
        return f"{record['id']} {record.get('timestamp')}" if "id" in record else ""

    def read(self, record: Record) -> list[Event]:
        kind = record["type"]
        if kind == "message":
            return self._message(record, record["message"])
        if kind in ("compaction", "branch_summary"):
            return [Event(Form.SUMMARY, text_of(record.get("summary")))]
        if kind == "session":
            self.began_in(record.get("cwd"))
            if session := text_of(record.get("id")):
                self.note(name=spread_name(session), session=session)
        elif kind == "session_info":
            self.note(title=text_of(record.get("name")))
        elif kind not in _PASSED_OVER:
            self.unknown("type", kind)
        return []

    def _message(self, record: Record, message: Record) -> list[Event]:
        role, content = message["role"], message.get("content")
        if role == "user":
            if isinstance(parent := record.get("parentId"), str):
                self.see_prompt(str(record.get("id")), parent)
            return [Event(Form.PROMPT, _as_typed(typed_text(content)))]
        if role == "assistant":
            blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
            if message.get("stopReason") == "aborted":
                self.interrupt()
                blocks = [
                    block for block in blocks if block["type"] != "toolCall"
                ]  # these never ran
            return [event for block in blocks for event in self._block(block)]
        if role == "toolResult":
            form = Form.ERROR if message.get("isError") else Form.OUTPUT
            return [Event(form, text_of(content), str(message.get("toolCallId")))]
        if role in ("custom", "hookMessage", "system") or message.get("excludeFromContext"):
            return []  # `!!command` is one that the user has kept from the model
        if role == "bashExecution":
            output = calls.exited(
                TYPED_COMMAND, text_of(message.get("output")), message.get("exitCode")
            )
            return [calls.typed_run(text_of(message.get("command"))), output]
        return self.unknown("role", role)

    def _block(self, block: Record) -> list[Event]:
        kind = block["type"]
        if kind == "toolCall":
            tool = text_of(block.get("name"))
            return [
                calls.tool_call(
                    str(block.get("id")), tool, block.get("arguments"), _TOOLS.get(tool, Form.CALL)
                )
            ]
        if kind in ("text", "thinking"):
            return [
                Event(Form.REPLY if kind == "text" else Form.THINKING, text_of(block.get(kind)))
            ]
        return self.unknown("block", kind)


def _as_typed(prompt: str) -> str:
    """pi puts the body of `/skill:NAME`, and of each `@file` on its command line, before what was typed."""
    if skill := _SKILL.match(prompt):
        return f"/skill:{skill[1]} {prompt[skill.end() :]}".rstrip()
    if attached := _ATTACHED.match(prompt):
        return prompt[attached.end() :] or "[document]"
    return prompt
