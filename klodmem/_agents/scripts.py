"""Scripts in JavaScript through which a model calls its tools, as in Codex and pi.

A script "completes" even if a command in it fails. What became of the command is known only from
what the script printed, which most often is the command's result as JSON.
"""

import json
import re
from typing import NamedTuple

from klodmem._agents.calls import SEARCH_TOOLS
from klodmem._agents.fields import integer, tables

# Printed JSON starts a line, or follows a short label such as "CHECKS: ".
_JSON_START = re.compile(r"(?m)^(?:[\w -]{1,30}[:=] ?)?(?=[\[{])")
# A failed attempt to parse costs time in proportion to the whole text.
_MOST_ATTEMPTS = 50
_DECODER = json.JSONDecoder(strict=False)


class CommandResult(NamedTuple):
    """What a script printed of one command."""

    output: str
    status: int  # 0 if it succeeded, or is still running.
    process: str  # The id under which it is still running, or "".


def searches_klodmem(source: str) -> bool:
    """Return whether a script calls one of klodmem's tools."""
    return "klodmem" in source and any(name in source for name in SEARCH_TOOLS)


def split_printed(text: str) -> list[str | CommandResult]:
    """Split what a script printed into the results of commands and the text around them."""
    if '"output"' not in text:
        return [text]
    pieces: list[str | CommandResult] = []
    done = 0
    search_from = 0
    for _ in range(_MOST_ATTEMPTS):
        found = _JSON_START.search(text, search_from)
        if not found:
            break
        start = found.end()
        results, search_from = _results_at(text, start)
        if results:
            pieces.append(text[done:start])
            pieces += results
            done = search_from
    pieces.append(text[done:])
    return [piece for piece in pieces if not isinstance(piece, str) or piece.strip()]


def _results_at(text: str, start: int) -> tuple[list[CommandResult], int]:
    """Return the results in the JSON value at `start`, if that is all it holds, and its end."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return [], start + 1
    items = value if isinstance(value, list) else [value]
    results = []
    for item in tables(items):
        output = item.get("output")
        if isinstance(output, str) and ("exit_code" in item or "session_id" in item):
            process = integer(item.get("session_id"))
            status = integer(item.get("exit_code"))
            results.append(CommandResult(output, status, str(process) if process else ""))
    if len(results) < len(items):
        return [], end
    return results, end


def join_printed(pieces: list[str | CommandResult]) -> CommandResult:
    """Return all that was printed as one result, with the first failure's status."""
    texts = []
    status = 0
    process = ""
    for piece in pieces:
        if isinstance(piece, str):
            texts.append(piece)
        else:
            texts.append(piece.output)
            status = status or piece.status
            process = piece.process or process
    return CommandResult("\n".join(texts), status, process)
