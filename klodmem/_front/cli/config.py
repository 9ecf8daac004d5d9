"""`klodmem config`."""

import os
from typing import NamedTuple

from klodmem._agents import AGENTS
from klodmem._config import TEMPLATE, Places, StageSettings, load_settings
from klodmem._disk.files import write_whole
from klodmem._errors import UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.terminal import Terminal
from klodmem._keep.archive.layout import open_archive
from klodmem._text.clean import clean
from klodmem._text.redact import REDACTED


class _Setting(NamedTuple):
    value: object
    source: str  # where the value comes from


def config(options: Options) -> int:
    """Show the settings in force, or write a file with comments."""
    places = Places()
    terminal = Terminal()
    if options.init:
        if os.path.lexists(places.settings):
            raise UsageError(f"{places.settings} exists already, and was left as it is.")
        write_whole(places.settings, TEMPLATE.encode())
        if not options.json:
            terminal.say(f"Wrote {places.settings}")
            return 0

    settings = _from_environment(places) | _from_file(places)
    if options.json:
        terminal.json({name: setting._asdict() for name, setting in settings.items()})
        return 0
    for name, setting in settings.items():
        is_unset = name == "archive" and setting.value is None
        text = "not set" if is_unset else clean(_as_text(setting.value))
        terminal.say(f"{name:15} {text}  ({setting.source})")
    return 0


def _as_text(value: object) -> str:
    """Write a setting's value for a person."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    return str(value or "none")


def _from_environment(places: Places) -> dict[str, _Setting]:
    """Return the places that a variable can move, and the log's level."""
    movable = {}
    for agent in AGENTS.values():
        movable.update(agent.locations(places))
    movable["data_folder"] = places.data, "KLODMEM_HOME"
    movable["index"] = places.database, "KLODMEM_DB_PATH"
    movable["log_level"] = os.environ.get("KLODMEM_LOG_LEVEL") or "warn", "KLODMEM_LOG_LEVEL"
    return {
        name: _Setting(value, variable if os.environ.get(variable) else "default")
        for name, (value, variable) in movable.items()
    }


def _from_file(places: Places) -> dict[str, _Setting]:
    """Return what config.toml can set."""
    settings = load_settings(places.settings)
    archive_folder = open_archive(places, settings).folder
    values = {
        "notes": list(settings.notes),
        "extra_roots": list(settings.extra_roots),
        "agents": list(settings.agents),
        "archive": settings.archive,
        "archive_folder": archive_folder,
        "recall": settings.recall,
        "embedders": [_stage_data(stage) for stage in settings.embedders],
        "reranker": settings.reranker and _stage_data(settings.reranker),
    }
    is_there = os.path.exists(places.settings)
    shown = {"settings_file": _Setting(places.settings, "present" if is_there else "absent")}
    for name, value in values.items():
        shown[name] = _Setting(value, "config.toml" if name in settings.given else "default")
    if not settings.archive_folder and archive_folder != places.local_archive:
        shown["archive_folder"] = _Setting(archive_folder, "chosen earlier")
    return shown


def _stage_data(stage: StageSettings) -> dict[str, object]:
    """Describe a stage, without the value of any option that may be a secret."""
    data: dict[str, object] = {"name": stage.name, "label": stage.label}
    if stage.min_similarity is not None:
        data["min_similarity"] = stage.min_similarity
    for name, value in stage.options.items():
        data[name] = REDACTED if name.endswith(("key", "token", "secret", "password")) else value
    return data
