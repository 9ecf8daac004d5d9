"""`klodmem memory check`: what is wrong with the notes that Claude Code keeps.

A false finding costs more than a missed one, so each check stays silent when it is in doubt.

What a finding quotes comes from the index, where secrets and forgotten text are left out. Whether
a file exists, or an index names a note, is asked of the disk: a note that the user had klodmem
forget is still there for the agent.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from klodmem._agents import CLAUDE
from klodmem._answers.note_pages import distinct_notes
from klodmem._answers.project_files import ProjectFiles
from klodmem._answers.similar_notes import Wording, similar_groups, wording_of
from klodmem._answers.view import View
from klodmem._disk.files import decode
from klodmem._model import Note, Source
from klodmem._search.projects import Project
from klodmem._text.clean import one_line
from klodmem._text.fences import fenced_lines

INDEX_NAME = "MEMORY.md"
# How much of it the client loads, as Claude Code 2.1.358 was seen to.
LOADED_LINES = 200
LOADED_CHARACTERS = 25_000

_PREFERENCE_TYPES = ("user", "feedback")
_INDEX_BYTES_READ = 8 << 20
_FRONTMATTER_BYTES_READ = 4096
_LONGEST_NAME = 12  # words; an index is not searched for a longer one

# What the client drops before it measures an index: frontmatter, and comments that start a line.
_NOT_LOADED = re.compile(
    r"\A---\r?\n.*?\n---[ \t\r]*(?:\n|\Z)|^<!--.{0,4000}?-->[ \t\r]*\n?",
    re.DOTALL | re.MULTILINE,
)
_CODE_SPAN = re.compile(r"`[^`\n]*`")
# `[title](note.md)`, perhaps with angle brackets, an anchor or a title. A colon makes it a URL.
_FILE_LINK = re.compile(r"""\]\(<?([^()<>:#*\[\]\n]{1,300}\.md)(?:#[^()\s]*)?>?(?: +".*?")?\)""")
# `[[note]]` or `[[note|title]]`, but not the shell's `[[ -f x ]]`, a matrix or `list[[1]]`.
_WIKI_LINK = re.compile(r"(?<![\w\]])\[\[(\w[\w ./-]{1,200})(?:[|#][^\]\n]{0,200})?\]\](?![(\]])")
# A name with its hyphens and its ending, such as `deploy-notes.md`. Underscores are replaced first.
_NAME_WORD = re.compile(r"\w+(?:-\w+)*(?:\.md\b)?")
# The fixed start of a pattern such as `release-*.md`, or a sub-folder such as `releases/`.
_PREFIX = re.compile(r"(?<![\w-])([\w-]{3,}+)(?:\*(?!\*)|(?=/(?![\w-]))/)")
_NAME_FIELD = re.compile(r"^name:(.*)", re.MULTILINE)


class Problem(StrEnum):
    """The kinds of finding, in the order in which they are listed."""

    TOO_LONG = auto()
    UNLISTED = auto()
    DEAD_LINK = auto()
    DUPLICATE = auto()
    SHARED = auto()
    MISSING_FILE = auto()


class NoteFinding(NamedTuple):
    """One thing that is wrong with a note."""

    kind: Problem
    path: str
    line: int
    other: str  # the path of the other file that it concerns, if there is one
    fix: str  # one sentence


def check_memory(view: View, project: str = "") -> list[NoteFinding]:
    """Return what is wrong with this machine's notes, or with those of one project."""
    notes = [_MemoryNote(view, note) for note in _claude_notes(view)]
    chosen = notes
    if project:
        workspaces = view.projects.named(project)
        chosen = [each for each in notes if each.note.workspace in workspaces]

    findings: list[NoteFinding] = []
    known_names = {name for each in notes for name in each.names}
    for folder in _folders(chosen):
        findings += folder.check(known_names)
    findings += _shared_preferences(notes, {each.path for each in chosen})

    order = list(Problem)
    return sorted(findings, key=lambda finding: (order.index(finding.kind), finding))


def _claude_notes(view: View) -> list[Note]:
    """Return the memory files that Claude Code can mend on this machine, the oldest first."""
    notes = []
    for note in view.snapshot.notes.all():
        is_here = not (note.machine or note.is_archived)
        if is_here and note.source is Source.MEMORY and note.agent == CLAUDE.name:
            notes.append(note)
    return sorted(distinct_notes(notes), key=lambda note: (note.time, note.path))


def _name_key(name: str) -> str:
    """Return the form in which names are compared: `Build_Notes.md` is `build-notes`."""
    bare = name.casefold().removesuffix(".md")
    return re.sub(r"[\W_]+", "-", bare).strip("-")


def _read_start(path: str, size: int) -> bytes:
    """Return the start of a file, or nothing if it cannot be read."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(size)
    return b""


class _MemoryNote:
    """A note with the text that the index has of it, which is read when it is first needed."""

    def __init__(self, view: View, note: Note) -> None:
        self._view = view
        self.note = note
        self.path = note.path
        self.is_index = note.file_name == INDEX_NAME
        self.names = {_name_key(note.file_name), _name_key(note.name)} - {""}

    @cached_property
    def project(self) -> Project | None:
        """The project that it belongs to. The memory of a subagent may belong to none."""
        return self._view.projects.of(self.note.workspace) if self.note.slug else None

    @cached_property
    def lines(self) -> dict[int, str]:
        """Its lines below the name and the description, by their number in the file."""
        lines: dict[int, str] = defaultdict(str)
        _card, *sections = self._view.snapshot.notes.passages(self.note.id)
        for section in sections:
            # A section goes by its first line that is not blank, and may end within a long line.
            for number, line in enumerate(section.text.lstrip().split("\n"), section.line):
                lines[number] += line
        return dict(sorted(lines.items()))

    @cached_property
    def prose(self) -> dict[int, str]:
        """Its lines outside fenced code, where a link or a path is only an example."""
        code = fenced_lines("\n".join(self.lines.values()))
        numbered = enumerate(self.lines.items())
        return {number: line for position, (number, line) in numbered if position not in code}

    @cached_property
    def wording(self) -> Wording:
        """What is compared with other notes. A note with no body is compared by its description."""
        text = "\n".join(self.lines.values()) or self.note.description
        return wording_of(" ".join(self.names), text)


def _folders(notes: list[_MemoryNote]) -> list["_MemoryFolder"]:
    """Group notes by the index above them. A folder with no index above it stands alone."""
    with_index = {os.path.dirname(each.path) for each in notes if each.is_index}
    members = defaultdict(list)
    for each in notes:
        parent = os.path.dirname(each.path)
        top = next((folder for folder in _ancestors(parent) if folder in with_index), parent)
        members[top].append(each)
    return [_MemoryFolder(folder, inside) for folder, inside in members.items()]


def _ancestors(folder: str) -> Iterator[str]:
    """Yield a folder and all those above it."""
    while folder != os.path.dirname(folder):
        yield folder
        folder = os.path.dirname(folder)


class _MemoryFolder:
    """One folder of notes, with its `MEMORY.md`."""

    def __init__(self, path: str, notes: list[_MemoryNote]) -> None:
        self._path = path
        self._notes = notes
        self._topics = [each for each in notes if not each.is_index]
        self._index_path = os.path.join(path, INDEX_NAME)
        self._project_files = ProjectFiles(notes[0].project)

    def check(self, known_names: set[str]) -> Iterator[NoteFinding]:
        """Yield its findings. A `[[link]]` may name any of the known notes."""
        if os.path.isfile(self._index_path):
            index = _read_start(self._index_path, _INDEX_BYTES_READ)
            yield from self._too_long(index)
            yield from self._unlisted(decode(index))
        yield from self._duplicates()
        for each in self._notes:
            yield from self._dead_links(each, known_names)
            yield from self._missing_files(each)

    def _too_long(self, index: bytes) -> Iterator[NoteFinding]:
        """Yield a finding if the client loads only part of the index."""
        is_forgotten = not any(each.is_index for each in self._notes)
        line = first_lost_line(index.decode("utf-8-sig", "replace"))
        if line and not is_forgotten:
            fix = (
                f"Shorten it to {LOADED_LINES} lines and {LOADED_CHARACTERS:,} characters by "
                f"moving detail into notes, since Claude loads nothing from line {line} on."
            )
            yield NoteFinding(Problem.TOO_LONG, self._index_path, line, "", fix)

    def _unlisted(self, index: str) -> Iterator[NoteFinding]:
        """Yield a finding for each note that the index does not name."""
        names = _NamesInIndex(index)
        for each in self._topics:
            relative = os.path.relpath(each.path, self._path).replace(os.sep, "/")
            if not names.include(relative, each.names):
                fix = f"Add a line for it to {INDEX_NAME}, or delete it if it is out of date."
                yield NoteFinding(Problem.UNLISTED, each.path, 1, self._index_path, fix)

    def _duplicates(self) -> Iterator[NoteFinding]:
        """Yield a finding for each note that repeats an older one."""
        for group in similar_groups([each.wording for each in self._topics]):
            original, *repeats = (self._topics[position] for position in group)
            name = one_line(original.note.file_name, 100)
            fix = f"Merge it into {name}, which says nearly the same, and delete it."
            for repeat in repeats:
                yield NoteFinding(Problem.DUPLICATE, repeat.path, 1, original.path, fix)

    def _dead_links(self, source: _MemoryNote, known_names: set[str]) -> Iterator[NoteFinding]:
        """Yield a finding for each note that this one links to, and that does not exist."""
        folder = os.path.dirname(source.path)
        first_lines: dict[str, int] = {}
        for number, line in source.prose.items():
            line = _CODE_SPAN.sub("", line)
            for target in _FILE_LINK.findall(line):
                if self._is_missing_note(source, unquote(target)):
                    first_lines.setdefault(unquote(target), number)
            for name in _wiki_links(line):
                key = _name_key(os.path.basename(name))
                if key not in known_names and key not in self._unindexed_names:
                    first_lines.setdefault(name.removesuffix(".md") + ".md", number)
        for target, number in first_lines.items():
            path = os.path.normpath(os.path.join(folder, target))
            fix = f"Remove or correct the link to {one_line(target, 100)}, which does not exist."
            yield NoteFinding(Problem.DEAD_LINK, source.path, number, path, fix)

    def _is_missing_note(self, source: _MemoryNote, target: str) -> bool:
        """Tell whether a link is meant for a note, and leads nowhere."""
        if target.startswith(("/", "~", "..")) and not self._holds(source, target):
            return False
        path = os.path.join(os.path.dirname(source.path), target)
        if os.path.lexists(path) or self._project_files.has(target):
            return False
        # `docs/setup.md` or `README.md` may be a file of a project that is not on this machine.
        is_in_memory = os.path.isdir(os.path.dirname(path))
        return is_in_memory and not os.path.basename(target).removesuffix(".md").isupper()

    def _holds(self, source: _MemoryNote, target: str) -> bool:
        """Tell whether a link from a note stays inside this folder."""
        path = os.path.join(os.path.dirname(source.path), os.path.expanduser(target))
        return self._path in _ancestors(os.path.normpath(path))

    @cached_property
    def _unindexed_names(self) -> set[str]:
        """The names of the notes here that klodmem does not show, such as forgotten ones."""
        indexed = {each.path for each in self._notes}
        names: set[str] = set()
        for folder, _, files in os.walk(self._path):
            for file in files:
                path = os.path.join(folder, file)
                if file.endswith(".md") and path not in indexed:
                    start = decode(_read_start(path, _FRONTMATTER_BYTES_READ))
                    names.update(map(_name_key, [file, *_NAME_FIELD.findall(start)]))
        return names

    def _missing_files(self, source: _MemoryNote) -> Iterator[NoteFinding]:
        """Yield a finding for each file of the project that a note names, and that is gone."""
        for gone in self._project_files.gone_in(source.prose):
            name = one_line(gone.as_written, 200)
            fix = f"Update or remove what it says about {name}, which is not in the project."
            yield NoteFinding(Problem.MISSING_FILE, source.path, gone.line, gone.path, fix)


def _wiki_links(line: str) -> list[str]:
    """Return the names that a line links to as `[[name]]`."""
    names: list[str] = _WIKI_LINK.findall(line)
    # Alone on its line, and with no hyphen or underscore, it is more likely a table of TOML.
    if re.fullmatch(r"\s*\[\[[a-z.]+\]\]\s*", line):
        return []
    return [name for name in names if name == name.strip() and not name.isdigit()]


def first_lost_line(index: str) -> int:
    """Return the number of the first line of an index that the client does not load, or 0."""
    # What is dropped leaves a mark on each of its lines, so that the others keep their numbers.
    marked = _NOT_LOADED.sub(lambda dropped: "\0\n" * dropped[0].count("\n"), index)
    lines = 0
    characters = 0
    for number, line in enumerate(marked.rstrip("\0 \t\r\n").split("\n"), 1):
        if line == "\0" or not (lines or line.strip()):
            continue
        lines += 1
        characters += len(line)
        if lines > LOADED_LINES or characters > LOADED_CHARACTERS:
            return number
        characters += len("\n")
    return 0


class _NamesInIndex:
    """The forms in which the text of a `MEMORY.md` names notes."""

    def __init__(self, index: str) -> None:
        text = unquote(index).casefold().replace("_", "-")
        self._prefixes = {prefix.strip("-") for prefix in _PREFIX.findall(text)}
        self._names: set[str] = set()
        for line in text.split("\n"):
            self._add_line(line)

    def _add_line(self, line: str) -> None:
        """Note every run of words on a line that could be a note's name."""
        self._names.update(map(_name_key, _WIKI_LINK.findall(line)))
        words = _NAME_WORD.findall(line)
        has_link = ".md" in line or "[[" in line
        for start, word in enumerate(words):
            # A plain word beside a link describes that note. It does not name another.
            if not (has_link and word.isalnum()):
                self._names.add(word.removesuffix(".md"))
            run = word
            for following in words[start + 1 : start + _LONGEST_NAME]:
                run = f"{run}-{following}"
                self._names.add(run.removesuffix(".md"))

    def include(self, relative_path: str, names: set[str]) -> bool:
        """Tell whether the index names a note, or a pattern or sub-folder that covers it."""
        if names & self._names:
            return True
        key = _name_key(relative_path)
        return any(key[:length] in self._prefixes for length in range(len(key) + 1))


def _shared_preferences(notes: list[_MemoryNote], chosen: set[str]) -> Iterator[NoteFinding]:
    """Yield one finding for each preference that several projects hold, on a chosen note."""
    preferences = [each for each in notes if each.note.type in _PREFERENCE_TYPES and each.note.slug]
    for group in similar_groups([each.wording for each in preferences]):
        alike = [preferences[position] for position in group]
        projects = {each.project for each in alike}
        first = next((each for each in alike if each.path in chosen), None)
        if first is None or len(projects) < 2:
            continue
        other = next(each for each in alike if each.project != first.project)
        fix = (
            f"Move this preference, which {len(projects)} projects repeat, "
            "into the user's own CLAUDE.md, and delete the copies."
        )
        yield NoteFinding(Problem.SHARED, first.path, 1, other.path, fix)
