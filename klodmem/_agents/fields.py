"""Reading the fields of a JSON record whose shape nobody has promised.

Any field may hold any JSON value. Readers look at fields only through these functions, which
return an empty value for the wrong type, or raise `BadRecordError` for a field that is required.
So a `TypeError` or a `KeyError` in a reader is always a bug.
"""

import json
from typing import Any

from klodmem._errors import BadRecordError

Record = dict[str, Any]


def string(value: object) -> str:
    """Return a string, or "" for anything else."""
    return value if isinstance(value, str) else ""


def integer(value: object) -> int:
    """Return a whole number, or 0 for anything else."""
    return value if isinstance(value, int) else 0


def table(value: object) -> Record:
    """Return a JSON object, or an empty one for anything else."""
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Record]:
    """Return the JSON objects in a list, or none for anything else."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def parse_record(text: str | bytes) -> Record:
    """Return the JSON object that a text holds, or an empty one if it holds anything else."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "replace")
    try:
        return table(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return {}


def required_string(record: Record, name: str) -> str:
    """Return a field without which the record makes no sense."""
    value = record.get(name)
    if not isinstance(value, str):
        raise BadRecordError(f"`{name}` is not a string")
    return value


def required_table(record: Record, name: str) -> Record:
    """Return a nested object without which the record makes no sense."""
    value = record.get(name)
    if not isinstance(value, dict):
        raise BadRecordError(f"`{name}` is not an object")
    return value


def identifier(value: object) -> str:
    """Return an id, which may be a number, as a string. All missing ids are equal."""
    if isinstance(value, dict | list):
        raise BadRecordError("an id is an object or a list")
    return str(value)


def text_of(content: object) -> str:
    """Return the text of a string or of a list of blocks. Images and the like have none."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        return ""
    texts = []
    for block in content:
        text = block.get("text") if isinstance(block, dict) else block
        if isinstance(text, str):
            texts.append(text)
    return "\n".join(texts)


def typed_text(content: object) -> str:
    """Return a prompt's text, or a placeholder if it is only a picture or a document."""
    text = text_of(content)
    if isinstance(content, list) and not text.strip():
        return placeholders(tables(content))
    return text


def placeholders(blocks: list[Record]) -> str:
    """Return "[image]" or "[document]" for each block that is one."""
    found = []
    for block in blocks:
        kind = string(block.get("type")).lower()
        for name in ("image", "document"):
            if name in kind:
                found.append(f"[{name}]")
    return " ".join(found)
