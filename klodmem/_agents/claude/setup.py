"""Checks of Claude Code's set-up, for `klodmem doctor`."""

import glob
import os
import shutil
from collections.abc import Iterator
from typing import Any, Literal

from klodmem._agents import CLAUDE
from klodmem._agents.claude.settings import ClaudeSettings
from klodmem._agents.fields import table
from klodmem._agents.registration import klodmem_entries, registration_command
from klodmem._config import Places, Settings, load_settings
from klodmem._disk.files import read_json
from klodmem._errors import SettingsError
from klodmem._model import Finding

_PLUGIN = "klodmem@klodmem"
# Where applications keep their data below the home folder, on macOS, Windows and Linux.
_APPLICATION_FOLDERS = (("Library", "Application Support"), ("AppData", "Roaming"), (".config",))
# Each task of Claude Desktop has a Claude Code folder of its own.
_DESKTOP_TASK = ("Claude", "local-agent-mode-sessions", "*", "*", "*", ".claude")


def check_setup(places: Places, folder: str) -> Iterator[Finding]:
    """Check that Claude Code has the server, and that Claude Desktop's tasks are read."""
    try:
        settings = load_settings(places.settings)
    except SettingsError:
        settings = Settings()  # `doctor` reports this in a finding of its own.
    uses_only_other_agents = settings.agents and not CLAUDE.has_history(places.claude)
    if not uses_only_other_agents:
        yield _check_registration(places, folder)
    yield from _check_desktop_tasks(places, settings)


def _finding(level: Literal["ok", "warn", "fail"], text: str, fix: str = "") -> Finding:
    """Return a finding about the registration."""
    return Finding("registration", level, text, fix)


def _servers_in(config: object) -> list[dict[str, Any]]:
    """Return the entries for klodmem in a configuration file, or in a project's part of one."""
    return klodmem_entries(table(config).get("mcpServers"))


def _check_registration(places: Places, folder: str) -> Finding:
    """Check that a session in any folder gets the server, and gets it once."""
    (config_file,) = CLAUDE.server_configs(places)
    config = read_json(config_file)
    projects = table(config.get("projects"))
    for_all_projects = _servers_in(config)
    for_this_project = _servers_in(projects.get(folder))
    for_this_project += _servers_in(read_json(os.path.join(folder, ".mcp.json")))

    plugin_switch = ClaudeSettings(places.claude, folder).get("enabledPlugins", _PLUGIN).value
    if plugin_switch:
        return _check_plugin(for_all_projects + for_this_project)
    if plugin_switch is False or _is_plugin_installed(places):
        fix = f"claude plugin enable {_PLUGIN}"
        if for_all_projects:
            return _finding("warn", "the server is registered, but the plugin is disabled", fix)
        return _finding("fail", "the plugin is installed, but disabled", fix)

    if for_all_projects:
        return _finding("ok", "Claude Code has klodmem for all projects")
    fix = registration_command(CLAUDE, places)
    if for_this_project or any(map(_servers_in, projects.values())):
        return _finding("warn", "Claude Code has klodmem for some projects only", fix)
    return _finding("fail", "klodmem is not registered with Claude Code", fix)


def _is_plugin_installed(places: Places) -> bool:
    """Return whether the plugin is installed, be it enabled or not."""
    installed = read_json(os.path.join(places.claude, "plugins", "installed_plugins.json"))
    return _PLUGIN in table(installed.get("plugins"))


def _check_plugin(other_servers: list[dict[str, Any]]) -> Finding:
    """Check an enabled plugin, beside the servers that `claude mcp add` has registered."""
    if not shutil.which("klodmem"):
        text = "the plugin is enabled, but `klodmem` is not on the PATH"
        return _finding("warn", text, "Run `pipx ensurepath`, and restart Claude Code.")
    if not other_servers:
        return _finding("ok", "Claude Code has klodmem as a plugin")
    # The client drops the plugin's server only if another has the very same command.
    for server in other_servers:
        if server.get("command") != "klodmem" or server.get("args"):
            text = "klodmem is registered twice, as a plugin and by `claude mcp add`"
            return _finding("warn", f"{text}, so two servers run", "claude mcp remove klodmem")
    return _finding("ok", "both the plugin and `claude mcp add` name klodmem; one server runs")


def _check_desktop_tasks(places: Places, settings: Settings) -> Iterator[Finding]:
    """Warn of the tasks of Claude Desktop that have sessions, and are in no extra root."""
    extra_roots = set(settings.extra_roots)
    for pattern in settings.extra_roots:
        extra_roots.update(glob.glob(pattern, recursive=True, include_hidden=True))
    for application_folder in _APPLICATION_FOLDERS:
        pattern = os.path.join("~", *application_folder, *_DESKTOP_TASK)
        tasks = set(glob.glob(os.path.expanduser(pattern))) - extra_roots
        unread = [task for task in tasks if glob.glob("projects/*/*", root_dir=task)]
        if unread:
            text = f"{len(unread):,} of Claude Desktop's tasks are not indexed"
            fix = f"Add '{pattern}' to `extra_roots` in {places.settings}"
            yield Finding("roots", "warn", text, fix)
