"""Cutting Markdown into sections, with a lenient reader for frontmatter that is often not YAML."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from klodmem._disk.files import printable
from klodmem._model import Form, Note, Passage, Source, SourceFile
from klodmem._text import cut
from klodmem._text.clean import one_line
from klodmem._text.fences import fenced_lines

_LONGEST_DESCRIPTION = 2000
# A line of frontmatter: its indent, its name, and its value.
_FIELD = re.compile(r"(\s*)[\"']?([\w-]{1,60})[\"']?\s{0,4}:(.*)")
# The type in `metadata: {type: feedback}`.
_INLINE_TYPE = re.compile(r"[{,]\s{0,4}type\s{0,4}:\s{0,4}[\"']?([\w-]+)")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t\xa0]+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})\s*")
# A line that starts with a link to another note, such as `- [Deploying](deploy.md)`.
_POINTER = re.compile(
    r"\s{0,8}(?:[-*+]|\d{1,4}\.)?\s{0,4}[*_]{0,2}"
    r"\[.{0,300}?\]\((?!\w+://)([^()]{1,300}\.md)(?:#[^()]*)?\)"
)
_CARD_FIELDS = ("name", "description")
_BOOKKEEPING_FIELDS = frozenset({"type", "metadata", "node_type", "originsessionid", "modified"})


class _Frontmatter(NamedTuple):
    fields: dict[str, str]
    rest: list[Passage]  # the fields that are searched as text
    body_start: int  # the index of the first line after it


class _Heading(NamedTuple):
    at: int  # the index of its line
    level: int
    title: str


def parse_note(file: SourceFile, text: str) -> tuple[Note, list[Passage]]:
    """Return a note and its passages. The first passage is its card: its name and description."""
    lines = text.split("\n")
    is_memory = file.source is Source.MEMORY
    stem = os.path.splitext(os.path.basename(printable(file.path)))[0]
    frontmatter = _read_frontmatter(lines)
    fields = frontmatter.fields
    body = _sections(lines, frontmatter.body_start, is_index=is_memory and stem == "MEMORY")
    sections = [*frontmatter.rest, *body]

    name = fields.get("name") or fields.get("title")
    if not name and not is_memory:
        headings = (section.heading for section in sections if section.heading)
        name = next(headings, "").split(" > ")[0]
    name = one_line(name or stem, 200)
    description = one_line(fields.get("description", ""), _LONGEST_DESCRIPTION)
    card = Passage(1, Form.CARD, description, heading=name if stem == name else f"{name} {stem}")

    note_type = file.source.value
    if is_memory:
        note_type = one_line(fields.get("type", ""), 60).lower()
    note = Note(
        path=file.path,
        source=file.source,
        agent=file.agent,
        origin=file.origin,
        slug=file.slug,
        folder=printable(file.folder),
        name=name,
        description=description,
        type=note_type,
        time=file.mtime // 10**6,
        size=len(description) + sum(len(section.text) for section in sections),
    )
    return note, [card, *sections]


# Frontmatter


def _read_frontmatter(lines: list[str]) -> _Frontmatter:
    """Read the block between two `---` lines at the top of a note, if it has one."""
    none = _Frontmatter({}, [], 0)
    opening = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if lines[opening].strip() != "---":
        return none
    start = opening + 1
    closings = (at for at in range(start, len(lines)) if lines[at].strip() in ("---", "..."))
    closing = next(closings, start)
    block = lines[start:closing]
    content = [line for line in block if line.strip() and not line.startswith("#")]
    if not content or not _FIELD.match(content[0]):
        return none  # The dashes are a rule at the top of the page.

    values, rest = _split_fields(block)
    fields = {name: _scalar(parts) for name, parts in values.items()}
    fields["type"] = fields.get("type", "").partition(" #")[0].strip(" \"'")
    if len(fields.get("description", "")) > _LONGEST_DESCRIPTION:
        rest.append(fields["description"])  # The card will have only its start.
    return _Frontmatter(fields, list(_passages(rest, start, "")), closing + 1)


def _split_fields(lines: list[str]) -> tuple[dict[str, list[str]], list[str]]:
    """Return each field's lines, and all lines with those of the card and of bookkeeping blank."""
    values: dict[str, list[str]] = {}
    rest = []
    current = ""
    indent = 0
    for line in lines:
        field = _FIELD.match(line)
        is_deeper = len(line) - len(line.lstrip()) > indent
        if field and not (current in _CARD_FIELDS and is_deeper):
            current = field[2].lower()
            indent = len(field[1])
            if current in values and indent:
                current = ""  # It is nested, and the field of that name has been read.
            else:
                values[current] = [field[3]]
            inline_type = current == "metadata" and _INLINE_TYPE.search(line)
            if inline_type:
                values["type"] = [inline_type[1]]
        elif current in _CARD_FIELDS:
            values[current].append(line)

        is_left_out = current in _CARD_FIELDS or (field and current in _BOOKKEEPING_FIELDS)
        rest.append("" if is_left_out else line)
    return values, rest


def _scalar(lines: list[str]) -> str:
    """Return a field's value as one line, without YAML's quotes and block signs."""
    if lines[0].strip() in ("|", ">", "|-", ">-", "|+", ">+"):
        lines = lines[1:]
    value = " ".join(" ".join(lines).split())
    quotes = value[:1] + value[1:][-1:]
    if quotes == '""':
        return value[1:-1].replace('\\"', '"')
    if quotes in ("''", "“”", "‘’"):
        return value[1:-1].replace("''", "'")
    return value


# The body


def _sections(lines: list[str], start: int, *, is_index: bool) -> Iterator[Passage]:
    """Cut the lines from `start` on at their headings. Joined, the passages are that text."""
    above: list[_Heading] = []  # the headings that the present section is under
    end_of_text = _Heading(len(lines), 0, "")
    for heading in [*_headings(lines, start), end_of_text]:
        section = lines[start : heading.at]
        path = " > ".join(each.title for each in above)
        if is_index:
            yield from _index_sections(section, start, path)
        else:
            # A heading with only deeper ones under it is searched as a part of their paths.
            has_deeper = bool(above) and heading.level > above[-1].level
            is_bare = has_deeper and not "".join(section[1:]).strip()
            yield from _passages(section, start, path, Form.HEADING if is_bare else Form.SECTION)
        above = [each for each in above if each.level < heading.level] + [heading]
        start = heading.at


def _index_sections(lines: list[str], start: int, heading: str) -> Iterator[Passage]:
    """Cut one section of MEMORY.md. Each line that points to another note is a passage."""
    first = 0
    target = ""  # the note that the lines from `first` on point to, if they do
    for index, line in enumerate([*lines, ""]):
        pointer = _POINTER.match(line)
        ends_pointer = target and line.strip()
        if not (pointer or ends_pointer or index == len(lines)):
            continue
        piece = lines[first:index]
        if target:
            for passage in _passages(piece, start + first, "", Form.POINTER):
                yield passage._replace(file=target)
        else:
            yield from _passages(piece, start + first, heading)
        first = index
        target = pointer[1] if pointer else ""


def _headings(lines: list[str], start: int) -> Iterator[_Heading]:
    """Yield the headings outside fenced code, whether they start with # or are underlined."""
    code = fenced_lines("\n".join(lines[start:]))
    for index in range(start, len(lines)):
        if index - start in code:
            continue
        hashed = _HEADING.match(lines[index])
        if hashed:
            title = hashed[2].rstrip()
            if " #" in title[-7:]:  # It may close with # signs too.
                title = title.rstrip("#")
            yield _Heading(index, len(hashed[1]), one_line(title, 120))
        elif index > start and _is_underlined_heading(lines, index - 1, start):
            level = 1 if "=" in lines[index] else 2
            yield _Heading(index - 1, level, one_line(lines[index - 1], 120))


def _is_underlined_heading(lines: list[str], index: int, start: int) -> bool:
    """Tell a heading with a line under it from text before a rule, and from a table."""
    line = lines[index]
    follows_gap = index == start or not lines[index - 1].strip()
    is_title = line[:1].isalnum() and len(line) < 80
    return follows_gap and is_title and _UNDERLINE.fullmatch(lines[index + 1]) is not None


def _passages(
    lines: list[str], start: int, heading: str, form: Form = Form.SECTION
) -> Iterator[Passage]:
    """Cut some lines to size. A passage's line is its first that is not blank."""
    text = "\n".join(lines) + "\n"
    if not text.strip():
        return
    number = start + 1
    for part, piece in enumerate(cut.passages(text)):
        blank_lines = piece.count("\n", 0, len(piece) - len(piece.lstrip()))
        yield Passage(number + blank_lines, form, piece, part, heading=heading)
        number += piece.count("\n")
