"""Claude Code's own settings, with their scopes and precedence."""

import json
import os
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from klodmem._files import decode
from klodmem._sources.projects import repository_of

_MANAGED = {"darwin": "/Library/Application Support/ClaudeCode", "win32": r"C:\Program Files\ClaudeCode"}


class Setting(NamedTuple):
    value: Any = None
    file: str = ""  # the one that decided it
    is_the_projects: bool = False  # rather than the user's or an administrator's


def read_json(path: str) -> dict[str, Any]:
    """One of Claude Code's JSON files; empty if it is missing or unreadable."""
    with suppress(OSError, ValueError, RecursionError), open(path, "rb") as file:
        if isinstance(table := json.loads(decode(file.read(8 << 20))), dict):
            return table
    return {}


class ClaudeSettings:
    """As they are for a session in `project`, or outside any project."""

    def __init__(self, claude: str, project: str = "") -> None:
        managed = os.path.join(_MANAGED.get(sys.platform, "/etc/claude-code"), "managed-settings.json")
        self._own = _project_files(project) if project else []
        # The strongest first.
        self.files = [os.path.join(claude, "remote-settings.json"), managed, *self._own]
        self.files.append(os.path.join(claude, "settings.json"))
        self._tables = {path: read_json(path) for path in self.files if os.path.isfile(path)}

    def get(self, name: str, key: str = "") -> Setting:
        """`key` names one entry of a table, such as a plugin in `enabledPlugins`."""
        for path, table in self._tables.items():
            value = table.get(name)
            if key:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                return Setting(value, path, path in self._own)
        return Setting()

    @property
    def clean_up_days(self) -> int:
        days = self.get("cleanupPeriodDays").value
        return days if isinstance(days, int) else 30


def _project_files(project: str) -> list[str]:
    if project == os.path.expanduser("~"):
        return []  # its .claude is a profile, perhaps not the one in use
    folders = dict.fromkeys((repository_of(project), project))
    local = [os.path.join(folder, ".claude", "settings.local.json") for folder in folders]
    return [*local, *(os.path.join(folder, ".claude", "settings.json") for folder in reversed(folders))]
