"""Markdown files into sections, with a lenient reader for frontmatter that is often not valid YAML."""

import os
import re
import time
from collections.abc import Iterator

from klodmem._files import decode, printable
from klodmem._records import Batch, Corpus, Cursor, Document, Entry, Job, Section, Skips, Source, count_skip, refusal
from klodmem._text.clean import UNCLOSED_PRIVATE, normalize, one_line
from klodmem._text.cut import passages
from klodmem._text.keys import key
from klodmem._text.redact import has_unclosed_private, redact

SIZE_LIMIT = 8 * 1024 * 1024

_FIELD = re.compile(r"(\s*)[\"']?([\w-]{1,60})[\"']?\s{0,4}:(.*)")
_INLINE_TYPE = re.compile(r"[{,]\s{0,4}type\s{0,4}:\s{0,4}[\"']?([\w-]+)")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t\xa0]+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})\s*")
_FENCE = re.compile(r"\s{0,12}(?:[-*] )?(`{3,}|~{3,})(.*)")
_POINTER = re.compile(
    r"\s{0,8}(?:[-*+]|\d{1,4}\.)?\s{0,4}[*_]{0,2}\[.{0,300}?\]\((?!\w+://)[^()]{1,300}\.md(?:#[^()]*)?\)"
)
_BOOKKEEPING = frozenset({"name", "description", "type", "metadata", "node_type", "originsessionid", "modified"})


class Markdown(Source):
    """Claude Code's memory has the type that its frontmatter gives. Any other note has its source's name."""

    corpus: Corpus = "memory"

    def __init__(self, name: str, *, is_memory: bool = False) -> None:
        self.name, self.is_memory = name, is_memory

    def read(self, job: Job) -> Iterator[Batch[Entry]]:
        found = job.found
        if found.size > SIZE_LIMIT:
            yield refusal("larger than 8 MB")
            return
        # A second write within the clock's tick would leave the same signature, so look again next time.
        settled = abs(time.time_ns() - found.mtime) > 20_000_000
        with open(found.path, "rb") as file:
            text = decode(file.read(SIZE_LIMIT))
        document = parse_document(text, found.path, self)
        skipped: Skips = {}
        if has_unclosed_private(text):
            count_skip(skipped, UNCLOSED_PRIVATE, redact(text, keep_lines=True).rstrip().count("\n") + 1)
        yield Batch([], Cursor(), skipped, restart=True, done=settled, document=document)


MEMORY = Markdown("memory", is_memory=True)
NOTE = Markdown("note")
PLAN = Markdown("plan")
INSTRUCTIONS = Markdown("instructions")


def parse_document(original: str, path: str, source: Source) -> Document:
    lines = redact(normalize(original), keep_lines=True).split("\n")
    fields, extra, start = _frontmatter(lines)
    stem = os.path.splitext(os.path.basename(printable(path)))[0]
    is_index = source.is_memory and stem == "MEMORY"
    if is_index:
        lines = ["" if _POINTER.match(line) else line for line in lines]
    sections = extra + list(_sections(lines, start, keep_bare_headings=not is_index))
    name = fields.get("name") or fields.get("title")
    if not name and not source.is_memory:
        name = next((section.heading.split(" > ")[0] for section in sections if section.heading), "")
    return Document(
        name=one_line(name or stem, 200),
        description=one_line(fields.get("description", ""), 2000),
        type=one_line(fields.get("type", ""), 60).lower() if source.is_memory else source.name,
        key=key("note", original),
        sections=sections,
    )


def _frontmatter(lines: list[str]) -> tuple[dict[str, str], list[Section], int]:
    """The fields, the rest of the frontmatter as a section, and the index of the body's first line."""
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    if lines[first].strip() != "---":
        return {}, [], 0
    last = next((n for n in range(first + 1, len(lines)) if lines[n].strip() in ("---", "...")), 0)
    block = [line for line in lines[first + 1 : last] if line.strip() and not line.startswith("#")]
    if not block or not _FIELD.match(block[0]):
        return {}, [], 0  # a rule at the top of the page
    values, rest = _split_fields(lines[first + 1 : last])
    fields = {name: _scalar(parts) for name, parts in values.items()}
    fields["type"] = fields.get("type", "").partition(" #")[0].strip(" \"'")
    if len(fields.get("description", "")) > 2000:
        rest.append(fields["description"])
    return fields, list(_passages(rest, first + 1, "")), last + 1


def _split_fields(lines: list[str]) -> tuple[dict[str, list[str]], list[str]]:
    """Each field's lines, and all the lines with those of mere bookkeeping left blank."""
    values: dict[str, list[str]] = {}
    rest = []
    current, indent = "", 0
    for line in lines:
        match = _FIELD.match(line)
        continues = current in ("name", "description") and len(line) - len(line.lstrip()) > indent
        if match and not continues:
            current, indent = match[2].lower(), len(match[1])
            if current in values and indent:
                current = ""  # a nested namesake of a field that is already read
            else:
                values[current] = [match[3]]
            if current == "metadata" and (inline := _INLINE_TYPE.search(line)):
                values["type"] = [inline[1]]
        elif current in ("name", "description"):
            values[current].append(line)
        rest.append("" if current in _BOOKKEEPING and (match or current in ("name", "description")) else line)
    return values, rest


def _scalar(parts: list[str]) -> str:
    if parts[0].strip() in ("|", ">", "|-", ">-", "|+", ">+"):
        parts = parts[1:]
    value = " ".join(" ".join(parts).split())
    if len(value) > 1 and value[0] + value[-1] in ('""', "''", "“”", "‘’"):
        return value[1:-1].replace('\\"', '"') if value[0] == '"' else value[1:-1].replace("''", "'")
    return value


def _sections(lines: list[str], start: int, *, keep_bare_headings: bool) -> Iterator[Section]:
    trail: list[tuple[int, str]] = []
    for end, level, title in [*_headings(lines, start), (len(lines), 0, "")]:
        own = lines[start:end]
        bare = bool(trail) and not any(line.strip() for line in own[1:])
        # A heading with nothing under it lives on in the trail of a deeper one.
        if not bare or (keep_bare_headings and level <= trail[-1][0]):
            yield from _passages(own, start, " > ".join(name for _, name in trail))
        trail = [*(step for step in trail if step[0] < level), (level, title)]
        start = end


def _headings(lines: list[str], start: int) -> Iterator[tuple[int, int, str]]:
    fence = ""
    for number in range(start, len(lines)):
        line = lines[number]
        marks = _FENCE.match(line)
        if fence:
            if marks and marks[1].startswith(fence) and not marks[2].strip():
                fence = ""
        elif marks and "`" not in marks[2]:
            fence = marks[1]
        elif heading := _HEADING.match(line):
            title = heading[2].rstrip()
            yield number, len(heading[1]), one_line(title.rstrip("#") if " #" in title[-7:] else title, 120)
        elif number > start and (rule := _UNDERLINE.fullmatch(line)):
            above = lines[number - 1]
            if _may_be_underlined(above, "" if number - 1 == start else lines[number - 2]):
                yield number - 1, 1 if rule[1][0] == "=" else 2, one_line(above, 120)


def _may_be_underlined(line: str, before: str) -> bool:
    """As a heading. Else the dashes below it are a rule, or part of a table."""
    return line[:1].isalnum() and len(line) < 80 and not before.strip()


def _passages(lines: list[str], start: int, heading: str) -> Iterator[Section]:
    number = start + 1
    for piece in passages("\n".join(lines)):
        if text := piece.strip():
            yield Section(number + piece.count("\n", 0, len(piece) - len(piece.lstrip())), heading, text)
        number += piece.count("\n")
