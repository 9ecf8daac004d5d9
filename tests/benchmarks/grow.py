"""A larger history made from a real one, by adding altered copies of its transcripts.

In each copy the ids are new, the dates are a year earlier, and a fifth of the longer words are
other words. So common words stay common, and no message is a repeat of its original.
"""

import json
import re
import shutil
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import count

_ID = re.compile(r"[0-9a-f]{8}(?=-[0-9a-f]{4}-)|(?<=agent-a)[0-9a-f]{6}")
_WORD = re.compile(r"[a-z]{6,30}")
_YEAR = re.compile(r'(?<="timestamp":")\d{4}')
_TEXTS = {"content", "text", "thinking", "input", "command", "old_string", "new_string", "prompt"}


def _with_new_ids(text, copy):
    return _ID.sub(lambda old: f"{zlib.crc32(old[0].encode(), copy):08x}"[: len(old[0])], text)


@cache
def _other_word(word, copy):
    return word[::-1] if zlib.crc32(word.encode(), copy) % 5 == 0 else word


def _altered(value, copy):
    if isinstance(value, str):
        return _WORD.sub(lambda word: _other_word(word[0], copy), value)
    if isinstance(value, list):
        return [_altered(item, copy) for item in value]
    if isinstance(value, dict):
        return {key: _altered(item, copy) if key in _TEXTS else item for key, item in value.items()}
    return value


def _write_copy(source, target, copy):
    target.parent.mkdir(parents=True, exist_ok=True)
    with (
        open(source, encoding="utf-8", newline="\n") as lines,
        open(target, "w", encoding="utf-8") as file,
    ):
        for line in lines:
            with suppress(ValueError):
                record = json.loads(
                    _YEAR.sub(lambda year: str(int(year[0]) - copy), _with_new_ids(line, copy))
                )
                if "message" in record:
                    record["message"] = _altered(record["message"], copy)
                file.write(json.dumps(record, separators=(",", ":")) + "\n")


def grow(real, folder, megabytes):
    shutil.copytree(real / "projects", folder / "projects")
    paths = sorted((real / "projects").rglob("*.jsonl"))
    size, jobs = sum(path.stat().st_size for path in paths), []
    for copy, path in ((copy, path) for copy in count(1) for path in paths):
        if size >= megabytes * 1e6:
            break
        size += path.stat().st_size
        jobs.append((path, folder / _with_new_ids(str(path.relative_to(real)), copy), copy))
    with ProcessPoolExecutor() as pool:
        list(
            pool.map(_write_copy, *zip(*(job for job in jobs if not job[1].exists()), strict=True))
        )
