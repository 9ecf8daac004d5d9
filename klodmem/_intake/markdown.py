"""Markdown files into sections, with a lenient reader for frontmatter that is often not valid YAML."""

import os
import re
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from klodmem._disk.files import decode, printable
from klodmem._intake.steps import (
    UNCLOSED_PRIVATE,
    Chunk,
    Cursor,
    Job,
    Screen,
    Step,
    count_skip,
    fresh,
)
from klodmem._keep.notes import SIZE_LIMIT, content_key, forgotten_lines
from klodmem._model import Form, Note, Passage, Redaction, Skips, Source, SourceFile
from klodmem._text import cut
from klodmem._text.clean import normalize, one_line
from klodmem._text.fences import fenced_lines
from klodmem._text.keys import secret_key
from klodmem._text.redact import Secret, has_unclosed_private, redact

_FIELD = re.compile(r"(\s*)[\"']?([\w-]{1,60})[\"']?\s{0,4}:(.*)")
_INLINE_TYPE = re.compile(r"[{,]\s{0,4}type\s{0,4}:\s{0,4}[\"']?([\w-]+)")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t\xa0]+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})\s*")
_POINTER = re.compile(
    r"\s{0,8}(?:[-*+]|\d{1,4}\.)?\s{0,4}[*_]{0,2}\[.{0,300}?\]\((?!\w+://)([^()]{1,300}\.md)(?:#[^()]*)?\)"
)
_ON_THE_CARD = ("name", "description")
_BOOKKEEPING = frozenset({"type", "metadata", "node_type", "originsessionid", "modified"})


def read_note(found: SourceFile, screen: Screen) -> Step:
    if found.size > SIZE_LIMIT:
        return Step(fresh(found), problem="larger than 8 MB")
    # A second write within the clock's tick would leave the same signature, so look again next time.
    is_settled = abs(time.time_ns() - found.mtime) > 20_000_000
    with open(found.path, "rb") as file:
        data = file.read(SIZE_LIMIT)
    original = decode(data)
    text, secrets = redact(original, keep_lines=True)
    note, passages = _parse(found, text)
    if (key := content_key(original)) in screen.rules.note_keys or screen.rules.forgets_text(
        f"{note.name}\n{note.description}"
    ):
        return Step(fresh(found), is_done=is_settled, is_withheld=True)
    if gone := forgotten_lines(screen.rules, text):
        kept = ("" if number in gone else line for number, line in enumerate(text.split("\n")))
        note, passages = _parse(found, "\n".join(kept))
    passages = [
        screen.secrets.without_copies(passage)
        for passage in _with_redactions(passages, original, secrets)
    ]
    note = note._replace(
        key=key, name=screen.secrets.remove_from(note.name), description=passages[0].text
    )
    skipped: Skips = {}
    if text is not original and has_unclosed_private(normalize(original)):
        count_skip(skipped, UNCLOSED_PRIVATE, text.rstrip().count("\n") + 1)
    is_garbled = original.count("\ufffd") > data.count("\ufffd".encode())
    return Step(
        Job(found, Cursor(), skipped),
        [Chunk(note, passages, [0] * len(passages))] if passages[1:] or note.description else [],
        is_done=is_settled,
        is_withheld=bool(gone),
        problem="only part of it is readable; save it as UTF-8" if is_garbled else "",
        secrets=frozenset(secret.value for secret in secrets if secret.spreads),
    )


def _parse(found: SourceFile, text: str) -> tuple[Note, list[Passage]]:
    """The first passage is the note's card. An agent's memory has the type that its frontmatter gives."""
    lines, is_memory = text.split("\n"), found.source is Source.MEMORY
    fields, extra, start = _frontmatter(lines)
    stem = os.path.splitext(os.path.basename(printable(found.path)))[0]
    sections = [*extra, *_sections(lines, start, is_index=is_memory and stem == "MEMORY")]
    name = fields.get("name") or fields.get("title")
    if not name and not is_memory:
        name = next(
            (section.heading.split(" > ")[0] for section in sections if section.heading), ""
        )
    name, description = one_line(name or stem, 200), one_line(fields.get("description", ""), 2000)
    card = Passage(1, Form.CARD, description, heading=name if stem == name else f"{name} {stem}")
    note = Note(
        *found[:5],
        folder=printable(found.folder),
        name=name,
        description=description,
        type=one_line(fields.get("type", ""), 60).lower() if is_memory else found.source.value,
        time=found.mtime // 10**6,
        size=sum(len(passage.text) for passage in (card, *sections)),
    )
    return note, [card, *sections]


def _with_redactions(
    passages: list[Passage], original: str, secrets: list[Secret]
) -> list[Passage]:
    """Also numbers them."""
    starts, by_place = [passage.line for passage in passages], defaultdict(list)
    for secret in secrets[:1000]:
        line = original.count("\n", 0, max(original.find(secret.value), 0)) + 1
        by_place[bisect_right(starts, line) - 1].append(
            Redaction(secret_key(secret.value), secret.kind, line)
        )
    return [
        passage._replace(id=at, redactions=tuple(by_place[at]))
        for at, passage in enumerate(passages)
    ]


def _frontmatter(lines: list[str]) -> tuple[dict[str, str], list[Passage], int]:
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
        continues = current in _ON_THE_CARD and len(line) - len(line.lstrip()) > indent
        if match and not continues:
            current, indent = match[2].lower(), len(match[1])
            if current in values and indent:
                current = ""  # a nested namesake of a field that is already read
            else:
                values[current] = [match[3]]
            if current == "metadata" and (inline := _INLINE_TYPE.search(line)):
                values["type"] = [inline[1]]
        elif current in _ON_THE_CARD:
            values[current].append(line)
        is_bookkeeping = current in _ON_THE_CARD or (match and current in _BOOKKEEPING)
        rest.append("" if is_bookkeeping else line)
    return values, rest


def _scalar(parts: list[str]) -> str:
    if parts[0].strip() in ("|", ">", "|-", ">-", "|+", ">+"):
        parts = parts[1:]
    value = " ".join(" ".join(parts).split())
    if len(value) > 1 and value[0] + value[-1] in ('""', "''", "“”", "‘’"):
        return (
            value[1:-1].replace('\\"', '"') if value[0] == '"' else value[1:-1].replace("''", "'")
        )
    return value


def _sections(lines: list[str], start: int, *, is_index: bool) -> Iterator[Passage]:
    """Joined, they are the text from line `start` on."""
    trail: list[tuple[int, str]] = []
    for end, level, title in [*_headings(lines, start), (len(lines), 0, "")]:
        own, heading = lines[start:end], " > ".join(name for _, name in trail)
        if is_index:
            yield from _index_lines(own, start, heading)
        else:
            # The words of a heading with nothing under it are searched in the trail of the deeper ones.
            is_bare = bool(trail) and level > trail[-1][0] and not "".join(own[1:]).strip()
            yield from _passages(own, start, heading, Form.HEADING if is_bare else Form.SECTION)
        trail = [*(step for step in trail if step[0] < level), (level, title)]
        start = end


def _index_lines(lines: list[str], start: int, heading: str) -> Iterator[Passage]:
    """Each line that points to another note is a passage of its own."""
    first, file = 0, ""
    for number, line in enumerate([*lines, ""]):
        pointer = _POINTER.match(line)
        if not (pointer or (file and line.strip()) or number == len(lines)):
            continue
        own = lines[first:number]
        if file:
            yield from (
                passage._replace(file=file)
                for passage in _passages(own, start + first, "", Form.POINTER)
            )
        else:
            is_bare = all(_HEADING.match(line) for line in own if line.strip())
            yield from _passages(
                own, start + first, heading, Form.HEADING if is_bare else Form.SECTION
            )
        first, file = number, pointer[1] if pointer else ""


def _headings(lines: list[str], start: int) -> Iterator[tuple[int, int, str]]:
    code = fenced_lines("\n".join(lines[start:]))
    for number, line in enumerate(lines[start:], start):
        if number - start in code:
            continue
        if heading := _HEADING.match(line):
            title = heading[2].rstrip()
            yield (
                number,
                len(heading[1]),
                one_line(title.rstrip("#") if " #" in title[-7:] else title, 120),
            )
        elif number > start and (rule := _UNDERLINE.fullmatch(line)):
            above = lines[number - 1]
            if _may_be_underlined(above, "" if number - 1 == start else lines[number - 2]):
                yield number - 1, 1 if rule[1][0] == "=" else 2, one_line(above, 120)


def _may_be_underlined(line: str, before: str) -> bool:
    """As a heading. Else the dashes below it are a rule, or part of a table."""
    return line[:1].isalnum() and len(line) < 80 and not before.strip()


def _passages(
    lines: list[str], start: int, heading: str, form: Form = Form.SECTION
) -> Iterator[Passage]:
    """A passage's line is its first that is not blank."""
    text, number = "\n".join(lines) + "\n", start + 1
    for part, piece in enumerate(cut.passages(text) if text.strip() else ()):
        blank = piece.count("\n", 0, len(piece) - len(piece.lstrip()))
        yield Passage(number + blank, form, piece, part, heading=heading)
        number += piece.count("\n")
