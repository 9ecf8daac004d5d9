"""Where things are (the environment) and what the user asked for (config.toml)."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from klodmem._disk.files import decode, write_whole
from klodmem._errors import SettingsError

_PLAIN_KEYS = ("notes", "extra_roots", "agents", "archive", "recall")
KEYS = (*_PLAIN_KEYS, "embedders", "reranker")

TEMPLATE = """\
# klodmem's settings. Every key is optional, and running servers pick up changes.

# Markdown folders to index besides the agents' own files.
# notes = ["~/notes"]

# More folders of an agent: a second profile, or a copy of another machine's. Patterns with * work too.
# extra_roots = ["~/sync/desktop-claude"]

# Other agents to read. What is found in their history goes to whichever model asks.
# agents = ["codex", "copilot", "pi"]

# Without this key, klodmem keeps the conversations that the agent's clean-up removes.
# true also keeps those that you delete yourself, and false keeps none.
# archive = true

# Stop the plugin from recalling an earlier fix when a command fails.
# recall = false

# Optional stages. After changing them, run `klodmem index` to fetch the models.
# [[embedders]]
# name = "onnx"

# [reranker]
# name = "cross-encoder"
"""


def _absolute(path: str, base: str = "") -> str:
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))


class Places:
    """klodmem's own files, and the variables that move them and the agents' folders."""

    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        self.environ = dict(environ)
        self.claude = self.named("CLAUDE_CONFIG_DIR", "~", ".claude")
        self.data = self.named("KLODMEM_HOME", self.claude, "klodmem")
        self.database = self.named("KLODMEM_DB_PATH", self.data, "index.db")
        self.settings = os.path.join(self.data, "config.toml")
        self.rules = os.path.join(self.data, "rules.json")
        self.secrets = os.path.join(self.data, "secrets.jsonl")
        self.ties = os.path.join(self.data, "ties.jsonl")
        self.saved = os.path.join(self.data, "notes")
        self.archive = os.path.join(self.data, "archive")
        self.other_indexes = os.path.join(
            self.data, "indexes.txt"
        )  # so that `forget` can reach them
        self.recalled = os.path.join(self.data, "recalled")
        self.models = os.path.join(self.data, "models")

    def named(self, variable: str, *default: str) -> str:
        """The path in a variable, or else the default."""
        return _absolute(self.environ.get(variable) or os.path.join(*default))


class StageSettings(NamedTuple):
    name: str
    label: str
    min_similarity: float | None
    options: dict[str, Any]


class Settings(NamedTuple):
    notes: tuple[str, ...] = ()
    extra_roots: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    archive: bool | None = None
    recall: bool = True
    embedders: tuple[StageSettings, ...] = ()
    reranker: StageSettings | None = None
    given: frozenset[str] = frozenset()  # the keys that the file sets


def read_optional(path: str) -> bytes | None:
    """A settings or rules file; None only if there is no such file."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not os.path.islink(path):
            return None
        raise SettingsError(
            f"{path} cannot be read ({error.strerror}). Mend or remove it."
        ) from error


def load_settings(path: str) -> Settings:
    data = read_optional(path)
    if data is None:
        return Settings()
    import tomllib  # slow to import, and most users have no settings file

    try:
        return _settings(tomllib.loads(_settings_text(data)), os.path.dirname(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = " Put Windows paths in 'single quotes'." if b"\\" in data else ""
        raise SettingsError(f"{path} is not valid TOML: {error}.{hint}") from error
    except ValueError as error:
        raise SettingsError(f"{path}: {error}.") from error


def _settings_text(data: bytes) -> str:
    """The stored format allows Windows-1252 beside Unicode; see docs/formats.md."""
    text = decode(data)
    if "\ufffd" in text and data.decode(errors="ignore").isascii():
        return decode(data.decode("cp1252", "replace").encode())
    return text


def _settings(table: dict[str, Any], base: str) -> Settings:
    for key in table:
        if key not in KEYS:
            raise ValueError(f"unknown key `{key}`; the keys are {', '.join(KEYS)}")
    for switch in ("archive", "recall"):
        if not isinstance(table.get(switch, False), bool):
            raise ValueError(f"`{switch}` must be true or false, without quotes")
    agents = table.get("agents", [])
    if not isinstance(agents, list) or not all(isinstance(name, str) for name in agents):
        raise ValueError('`agents` must be a list of names, such as agents = ["codex"]')
    if not isinstance(listed := table.get("embedders", []), list):
        raise ValueError("`embedders` must be written as [[embedders]] tables")
    embedders: list[StageSettings] = []
    for item in listed:
        embedders.append(_stage("embedders", item, {stage.label for stage in embedders}))
    taken = {stage.label for stage in embedders}
    return Settings(
        notes=_folders("notes", table, base),
        extra_roots=_folders("extra_roots", table, base),
        archive=table.get("archive"),
        agents=tuple(agents),
        recall=table.get("recall", True),
        embedders=tuple(embedders),
        reranker=_stage("reranker", table["reranker"], taken) if "reranker" in table else None,
        given=frozenset(table),
    )


def _folders(key: str, table: dict[str, Any], base: str) -> tuple[str, ...]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(
        isinstance(item, str) and item.strip() for item in value
    ):
        raise ValueError(f'`{key}` must be a list of folders, such as {key} = ["~/folder"]')
    if any(character < " " for item in value for character in item):
        raise ValueError(f"`{key}` holds a control character; put Windows paths in 'single quotes'")
    return tuple(dict.fromkeys(_absolute(item, base) for item in value))


def _stage(key: str, table: object, taken: set[str]) -> StageSettings:
    if not isinstance(table, dict) or not isinstance(table.get("name"), str) or not table["name"]:
        raise ValueError(f'`{key}` needs a table with a `name`, such as name = "http"')
    options = dict(table)
    for misplaced in _PLAIN_KEYS:
        if misplaced in options:
            raise ValueError(f"`{misplaced}` stands inside `{key}`; move it above the first table")
    name = options.pop("name")
    label = options.pop("label", f"{name}-{len(taken) + 1}" if name in taken else name)
    if not isinstance(label, str) or label in taken:
        raise ValueError(f"`{key}.label` must be text that no other stage uses")
    floor = options.pop("min_similarity", None)
    if floor is not None and (type(floor) not in (int, float) or not -1 <= floor <= 1):
        raise ValueError(f"`{key}.min_similarity` must be a number from -1 to 1")
    return StageSettings(name, label, floor, options)


def change_setting(path: str, name: str, value: bool | list[str] | None) -> None:
    """Change one setting, or with None remove it, and leave the rest of the file as it is, down to its line ends."""
    load_settings(path)  # refuses a file that is not valid
    data = read_optional(path) or b""
    old, written = _settings_text(data), json.dumps(value)
    top, *tables = re.split(r"(?m)^(?=[ \t]*\[)", old, maxsplit=1)
    setting = rf"""(?m)^([ \t]*["']?{name}["']?[ \t]*=[ \t]*)(?:true|false|\[(?:[^]#]|#.*)*+\])"""
    if value is None:
        new = re.sub(rf"{setting}.*\n?", "", top) + "".join(tables)
    elif re.search(setting, top):
        new = re.sub(setting, rf"\g<1>{written}", top) + "".join(tables)
    else:
        new = f"{name} = {written}\n{old}"
    if new != old:
        newline = "\r\n" if b"\r" in data else "\n"
        write_whole(os.path.realpath(path), new.replace("\n", newline).encode())
