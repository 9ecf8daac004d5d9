"""Claude Code's own settings, with their scopes and precedence."""

import glob
import os
import sys
from typing import Any, NamedTuple

from klodmem._disk.files import read_json
from klodmem._disk.projects import repository_of

_MANAGED = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": r"C:\Program Files\ClaudeCode",
}


class Setting(NamedTuple):
    value: Any = None
    file: str = ""  # the one that decided it
    is_managed: bool = False  # an administrator's
    is_the_projects: bool = False


class ClaudeSettings:
    """As they are for a session that starts in `project`, or outside any project."""

    def __init__(self, claude: str, project: str = "") -> None:
        system = _MANAGED.get(sys.platform, "/etc/claude-code")
        self._managed = [
            os.path.join(claude, "remote-settings.json"),
            *sorted(glob.glob(os.path.join(system, "managed-settings.d", "*.json")), reverse=True),
            os.path.join(system, "managed-settings.json"),
        ]
        self._own = _project_files(project)
        self.files = [
            *self._managed,
            *self._own,
            os.path.join(claude, "settings.json"),
        ]  # the strongest first
        self._tables = {path: read_json(path) for path in self.files if os.path.isfile(path)}

    def get(self, name: str, key: str = "") -> Setting:
        """`key` names one entry of a table, such as a plugin in `enabledPlugins`."""
        for path, table in self._tables.items():
            value = table.get(name)
            if key:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                return Setting(value, path, path in self._managed, path in self._own)
        return Setting()


def _project_files(project: str) -> list[str]:
    """The local file counts at the repository's root too. The shared one counts only where the session starts."""
    if not project or project == os.path.expanduser("~"):
        return []  # the home folder's .claude is a profile, perhaps not the one in use
    folders = dict.fromkeys((repository_of(project), project))
    local = [os.path.join(folder, ".claude", "settings.local.json") for folder in folders]
    return [*local, os.path.join(project, ".claude", "settings.json")]
