"""Telling which files that a note names are gone from its project."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from klodmem._disk.files import is_within
from klodmem._disk.projects import folder_with_slug
from klodmem._search.projects import Project

_MOST_FILES = 200_000  # In a larger project, no file is said to be gone.
# Folders that hold what a tool fetches or builds. Their files come and go.
_GENERATED = frozenset(
    {".git", ".venv", "venv", "node_modules", "__pycache__", "build", "dist", "target", "tmp"}
)

# A path with a folder and an ending, such as `src/app.py` or `C:\shop\app.py`. The marks around it
# rule out a part of a URL, of a pattern such as `src/*/app.py`, and of a template.
_PATH = re.compile(
    r"""(?<![^\s`'"(\[])
    (?: ~ | [A-Za-z]: )? [/\\]? (?: [\w.@-]++ [/\\] )++ [\w.@-]+ \. [A-Za-z]\w{0,9}
    (?= [.,;:!?]* (?: [\s`'")\]\#] | $ ) | :[\d:] )""",
    re.VERBOSE,
)
# Words with which a note says that a file is gone, is still to come, or is only an example.
_NOT_MEANT_TO_EXIST = re.compile(
    r"""\b(?: remov | delet | renam | replac | moved | dropped | gone | former | no[ ]longer
    | used[ ]to | was\b | were\b | old\b | not\b | never | creat | generat | will\b | planned | todo
    | ignored | gitignor | e\.g | example | such[ ]as | branch )""",
    re.VERBOSE | re.IGNORECASE,
)


class GoneFile(NamedTuple):
    """A file that a note names."""

    line: int
    as_written: str
    path: str


class ProjectFiles:
    """The files of a project. If it is not on this machine, none of them is known to be gone."""

    def __init__(self, project: Project | None) -> None:
        self._project = project

    @cached_property
    def _checkouts(self) -> list[str]:
        """The project's folders on this machine: its own first, and then its worktrees."""
        project = self._project
        if project is None:
            return []
        main = project.path or folder_with_slug(project.slug, os.path.abspath(os.sep))
        others = sorted(workspace.folder for workspace in project.workspaces)
        return [folder for folder in dict.fromkeys([main, *others]) if os.path.isdir(folder)]

    def has(self, relative: str) -> bool:
        """Tell whether any checkout of the project has a file or folder."""
        return any(os.path.lexists(os.path.join(top, relative)) for top in self._checkouts)

    def gone_in(self, lines: dict[int, str]) -> Iterator[GoneFile]:
        """Yield each file that these lines take to be in the project, and that is not."""
        if not self._checkouts:
            return
        seen = set()
        for number, line in lines.items():
            paths = [path for path in _PATH.findall(line) if path not in seen]
            seen.update(paths)
            if not paths or _NOT_MEANT_TO_EXIST.search(_PATH.sub("", line)):
                continue
            for written in paths:
                relative = self._relative(written)
                if relative and self._is_gone(relative):
                    yield GoneFile(number, written, os.path.join(self._checkouts[0], relative))

    def _relative(self, written: str) -> str:
        """Return a path from the project's top, or nothing if it may be about something else."""
        path = os.path.normpath(os.path.expanduser(written.replace("\\", "/")))
        top = self._checkouts[0]
        if os.path.isabs(path):
            return os.path.relpath(path, top) if is_within(path, top) else ""
        # Only a folder that the project has shows that a relative path starts from there.
        first_folder = path.split(os.sep)[0]
        return path if first_folder != ".." and self.has(first_folder) else ""

    def _is_gone(self, relative: str) -> bool:
        """Tell whether no file of the project has a path that ends so."""
        if self.has(relative) or _GENERATED.intersection(relative.split(os.sep)):
            return False
        if self._paths_by_name is None:
            return False
        # In a repository of several packages, a note may give a path from the top of one.
        namesakes = self._paths_by_name.get(os.path.basename(relative), [])
        return not any(path.endswith(os.sep + relative) for path in namesakes)

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]] | None:
        """The paths of all the project's files by their names, or None if there are too many."""
        paths = defaultdict(list)
        count = 0
        for folder, subfolders, files in os.walk(self._checkouts[0]):
            subfolders[:] = [name for name in subfolders if name not in _GENERATED]
            count += len(files) + 1
            if count > _MOST_FILES:
                return None
            for name in files:
                paths[name].append(os.path.join(folder, name))
        return paths
