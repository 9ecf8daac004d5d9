"""Checks of Claude Code's set-up, for `klodmem doctor`."""

import glob
import os
import shutil
import sys
from collections.abc import Collection, Iterator
from typing import Any

from klodmem._agents.claude.folders import DESKTOP_TASKS
from klodmem._agents.claude.settings import ClaudeSettings
from klodmem._disk.files import read_json
from klodmem._model import Finding

_PLUGIN = "klodmem@klodmem"
_APPLICATION_FOLDERS = (("Library", "Application Support"), ("AppData", "Roaming"), (".config",))


def _servers(table: Any) -> list[dict[str, Any]]:
    servers = table.get("mcpServers") if isinstance(table, dict) else None
    entries = (
        [entry for entry in servers.values() if isinstance(entry, dict)]
        if isinstance(servers, dict)
        else []
    )
    return [
        entry for entry in entries if "klodmem" in f"{entry.get('command')} {entry.get('args')}"
    ]


def _register() -> str:
    own = os.path.abspath(sys.argv[0])
    command = (
        "klodmem"
        if shutil.which("klodmem") or own.endswith(".py")
        else f'"{own}"'
        if " " in own
        else own
    )
    return f"claude mcp add --scope user klodmem -- {command}"


def check_registration(claude: str, folder: str) -> Finding:
    beside = claude if os.environ.get("CLAUDE_CONFIG_DIR") else os.path.expanduser("~")
    config = read_json(os.path.join(beside, ".claude.json"))
    projects = config["projects"] if isinstance(config.get("projects"), dict) else {}
    here = _servers(projects.get(folder)) + _servers(read_json(os.path.join(folder, ".mcp.json")))
    is_enabled = ClaudeSettings(claude, folder).get("enabledPlugins", _PLUGIN).value
    installed = read_json(os.path.join(claude, "plugins", "installed_plugins.json")).get("plugins")
    if is_enabled:
        return _with_plugin(_servers(config) + here)
    if is_enabled is False or (isinstance(installed, dict) and _PLUGIN in installed):
        enable = f"claude plugin enable {_PLUGIN}"
        if _servers(config):
            return Finding(
                "registration",
                "warn",
                "the server is registered, but the plugin is disabled",
                enable,
            )
        return Finding("registration", "fail", "the plugin is installed, but disabled", enable)
    if _servers(config):
        return Finding("registration", "ok", "Claude Code has klodmem for all projects")
    if here or any(map(_servers, projects.values())):
        return Finding(
            "registration", "warn", "Claude Code has klodmem for some projects only", _register()
        )
    return Finding(
        "registration", "fail", "klodmem is not registered with Claude Code", _register()
    )


def _with_plugin(servers: list[dict[str, Any]]) -> Finding:
    """The client drops the plugin's server if another has the very same command."""
    if not shutil.which("klodmem"):
        fix = "Run `pipx ensurepath`, and restart Claude Code."
        return Finding(
            "registration", "warn", "the plugin is enabled, but `klodmem` is not on the PATH", fix
        )
    if any(server.get("command") != "klodmem" or server.get("args") for server in servers):
        text = (
            "klodmem is registered twice, as a plugin and by `claude mcp add`, so two servers run"
        )
        return Finding("registration", "warn", text, "claude mcp remove klodmem")
    if servers:
        return Finding(
            "registration",
            "ok",
            "both the plugin and `claude mcp add` name klodmem; one server runs",
        )
    return Finding("registration", "ok", "Claude Code has klodmem as a plugin")


def check_desktop_tasks(read: Collection[str], settings_file: str) -> Iterator[Finding]:
    """`read` are the extra roots that are indexed."""
    for application in _APPLICATION_FOLDERS:
        pattern = os.path.join("~", *application, "Claude", DESKTOP_TASKS, "*", "*", "*", ".claude")
        roots = [root for root in glob.glob(os.path.expanduser(pattern)) if root not in read]
        if unread := [root for root in roots if glob.glob("projects/*/*", root_dir=root)]:
            fix = f"Add '{pattern}' to `extra_roots` in {settings_file}"
            yield Finding(
                "roots", "warn", f"{len(unread):,} of Claude Desktop's tasks are not indexed", fix
            )
