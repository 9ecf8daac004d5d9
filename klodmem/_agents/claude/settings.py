"""Claude Code's own settings, with their scopes and precedence."""

import os
import sys
from typing import Any, NamedTuple

from klodmem._disk.files import read_json
from klodmem._disk.projects import repository_of

_SYSTEM_FOLDERS = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": r"C:\Program Files\ClaudeCode",
}


class Setting(NamedTuple):
    """The value of one setting, and where it comes from."""

    value: Any = None
    file: str = ""
    is_managed: bool = False  # An administrator set it.
    is_from_project: bool = False


class ClaudeSettings:
    """The settings of a session that starts in `project`, or outside any project."""

    def __init__(self, claude_folder: str, project: str = "") -> None:
        self._managed_files = _managed_files(claude_folder)
        self._project_files = _project_files(project)
        user_file = os.path.join(claude_folder, "settings.json")
        # An earlier file overrides a later one.
        self.files = [*self._managed_files, *self._project_files, user_file]
        self._tables = {path: read_json(path) for path in self.files if os.path.isfile(path)}

    def get(self, name: str, key: str = "") -> Setting:
        """Return a setting, or with `key` one entry of it, such as a plugin in `enabledPlugins`."""
        for path, table in self._tables.items():
            value = table.get(name)
            if key:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                return Setting(
                    value,
                    file=path,
                    is_managed=path in self._managed_files,
                    is_from_project=path in self._project_files,
                )
        return Setting()


def _managed_files(claude_folder: str) -> list[str]:
    """Return the files that an administrator writes, the strongest first."""
    system = _SYSTEM_FOLDERS.get(sys.platform, "/etc/claude-code")
    drop_in_folder = os.path.join(system, "managed-settings.d")
    try:
        names = sorted(os.listdir(drop_in_folder), reverse=True)
    except OSError:
        names = []
    files = [os.path.join(claude_folder, "remote-settings.json")]
    for name in names:
        if name.endswith(".json") and not name.startswith("."):
            files.append(os.path.join(drop_in_folder, name))
    files.append(os.path.join(system, "managed-settings.json"))
    return files


def _project_files(project: str) -> list[str]:
    """Return a project's settings files, the strongest first."""
    if not project or project == os.path.expanduser("~"):
        return []  # The home folder's .claude is a profile, and perhaps not the one in use.
    # The local file also counts at the repository's root. The shared one does not.
    folders = dict.fromkeys((repository_of(project), project))
    files = [os.path.join(folder, ".claude", "settings.local.json") for folder in folders]
    files.append(os.path.join(project, ".claude", "settings.json"))
    return files
