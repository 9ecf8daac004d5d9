"""Codex's prompts and replies, without what its apps put around them."""

import os
import re

from klodmem._agents.reader import LINE_LIMIT, Event
from klodmem._disk.files import read_text
from klodmem._model import Form

# The apps put a list of files before a prompt, and end it with this heading.
_REQUEST_HEADING = re.compile(r"(?m)^## My request(?: for Codex)?:\s*")
# In that list, a long paste: its folder below `attachments`, and its file.
_PASTE = re.compile(r"(?m)[/\\]attachments[/\\]([\w-]+)[/\\](pasted-text[\w-]*\.txt)\r?$")
# A line that tells the app to show something, such as ::git-push{branch="main"}.
_DIRECTIVE = re.compile(r"\s*::[a-z][\w-]*\{.*\}\s*")
_OPENED_PULL_REQUEST = re.compile(r'::git-create-pr\{[^{}]*?\burl="([^"\s]+)"')
_CITATION_START = "<oai-mem-citation>"
_CITATION_END = "</oai-mem-citation>"


def read_prompt(text: str, codex_folder: str) -> Event:
    """Return a message with the user's role as what it really is."""
    if text.startswith(("<heartbeat>", "<codex_delegation>", "<realtime_delegation>")):
        return Event(Form.SCRIPTED, text)
    if text.startswith("PLEASE IMPLEMENT THIS PLAN:"):
        return Event(Form.PLAN, text)
    heading = _REQUEST_HEADING.search(text)
    if not heading or not text.lstrip().startswith(("#", "<")):
        return Event(Form.PROMPT, text)
    parts = [text[heading.end() :]]
    for folder, name in dict.fromkeys(_PASTE.findall(text, 0, heading.start())):
        # The path is rebuilt below Codex's own folder, so that it cannot lead anywhere else.
        paste = os.path.join(codex_folder, "attachments", folder, name)
        parts.append(read_text(paste, LINE_LIMIT))
    return Event(Form.PROMPT, "\n".join(filter(None, parts)) or "[document]")


def read_reply(text: str, *, is_interim: bool) -> list[Event]:
    """Return a reply as the app shows it, and the pull requests that it announces."""
    text, directives = _split_directives(_without_citation(text))
    events = [Event(Form.REPLY, text, is_interim=is_interim)]
    for url in _OPENED_PULL_REQUEST.findall(directives):
        events.append(Event(Form.SHIPPED, f"Opened pull request\n{url}"))
    return events


def _without_citation(text: str) -> str:
    """Return a reply without the block in which it cites Codex's memory."""
    before, start, rest = text.rpartition(_CITATION_START)
    _, end, after = rest.partition(_CITATION_END)
    # A block inside a line or a code block is one that the reply talks about.
    is_quoted = before[-1:] not in ("", "\n") or before.count("```") % 2 == 1
    if not (start and end) or (is_quoted and after.strip()):
        return text
    return (before.rstrip() + after).rstrip()


def _split_directives(text: str) -> tuple[str, str]:
    """Return a reply without its directives to the app, and then those directives."""
    if "::" not in text:
        return text, ""
    kept = []
    directives = []
    is_in_code = False
    for line in text.split("\n"):
        if line.lstrip().startswith("```"):
            is_in_code = not is_in_code
        # A directive with a body, such as a review's comment, is text that the app does show.
        if not is_in_code and _DIRECTIVE.fullmatch(line) and " body=" not in line:
            directives.append(line)
        else:
            kept.append(line)
    if not directives:
        return text, ""
    return "\n".join(kept).rstrip(), "\n".join(directives)
