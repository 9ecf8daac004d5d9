"""Where things are (the environment) and what the user asked for (config.toml)."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from klodmem._errors import SettingsError
from klodmem._files import decode, write_whole

KEYS = ("notes", "extra_roots", "archive", "recall", "embedders", "reranker")

TEMPLATE = """\
# klodmem's settings. Every key is optional, and running servers pick up changes.

# Markdown folders to index besides Claude Code's own files.
# notes = ["~/notes"]

# Other Claude Code folders: a second profile, or a copy of another machine's. Patterns with * work too.
# extra_roots = ["~/sync/desktop-claude"]

# Keep a redacted copy of conversations after Claude Code deletes them.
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


class Places(NamedTuple):
    claude: str
    projects: str
    data: str
    database: str
    plans: str
    prompt_log: str

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> "Places":
        claude = _absolute(environ.get("CLAUDE_CONFIG_DIR") or os.path.join("~", ".claude"))
        data = _absolute(environ.get("KLODMEM_HOME") or os.path.join(claude, "klodmem"))
        return cls(
            claude=claude,
            projects=_absolute(environ.get("KLODMEM_MEMORY_ROOT") or os.path.join(claude, "projects")),
            data=data,
            database=_absolute(environ.get("KLODMEM_DB_PATH") or os.path.join(data, "index.db")),
            plans=_absolute(environ.get("KLODMEM_PLANS_ROOT") or os.path.join(claude, "plans")),
            prompt_log=_absolute(environ.get("KLODMEM_HISTORY_PATH") or os.path.join(claude, "history.jsonl")),
        )

    @property
    def index_is_default(self) -> bool:
        return self.database == os.path.join(self.data, "index.db")

    @property
    def settings(self) -> str:
        return os.path.join(self.data, "config.toml")

    @property
    def rules(self) -> str:
        return os.path.join(self.data, "rules.json")

    @property
    def saved(self) -> str:
        return os.path.join(self.data, "notes")

    @property
    def archive(self) -> str:
        return os.path.join(self.data, "archive")

    @property
    def other_indexes(self) -> str:
        """Lists the indexes that this data folder has had elsewhere, so that `forget` can reach them."""
        return os.path.join(self.data, "indexes.txt")

    @property
    def recalled(self) -> str:
        return os.path.join(self.data, "recalled")

    @property
    def models(self) -> str:
        return os.path.join(self.data, "models")


class StageSettings(NamedTuple):
    name: str
    label: str
    min_similarity: float | None
    options: dict[str, Any]


class Settings(NamedTuple):
    notes: tuple[str, ...] = ()
    extra_roots: tuple[str, ...] = ()
    archive: bool = False
    recall: bool = True
    embedders: tuple[StageSettings, ...] = ()
    reranker: StageSettings | None = None
    given: frozenset[str] = frozenset()  # the keys that the file sets


def read_optional(path: str) -> str | None:
    """The text of a settings or rules file; None only if there is no such file."""
    try:
        with open(path, "rb") as file:
            return decode(file.read())
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not os.path.islink(path):
            return None
        raise SettingsError(f"{path} cannot be read ({error.strerror}). Mend or remove it.") from error


def load_settings(path: str) -> Settings:
    text = read_optional(path)
    if text is None:
        return Settings()
    import tomllib  # slow to import, and most users have no settings file

    try:
        return _settings(tomllib.loads(text), os.path.dirname(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = " Put Windows paths in 'single quotes'." if "\\" in text else ""
        raise SettingsError(f"{path} is not valid TOML: {error}.{hint}") from error
    except ValueError as error:
        raise SettingsError(f"{path}: {error}.") from error


def _settings(table: dict[str, Any], base: str) -> Settings:
    for key in table:
        if key not in KEYS:
            raise ValueError(f"unknown key `{key}`; the keys are {', '.join(KEYS)}")
    for switch in ("archive", "recall"):
        if not isinstance(table.get(switch, False), bool):
            raise ValueError(f"`{switch}` must be true or false, without quotes")
    if not isinstance(listed := table.get("embedders", []), list):
        raise ValueError("`embedders` must be written as [[embedders]] tables")
    embedders: list[StageSettings] = []
    for item in listed:
        embedders.append(_stage("embedders", item, {stage.label for stage in embedders}))
    taken = {stage.label for stage in embedders}
    return Settings(
        notes=_folders("notes", table, base),
        extra_roots=_folders("extra_roots", table, base),
        archive=table.get("archive", False),
        recall=table.get("recall", True),
        embedders=tuple(embedders),
        reranker=_stage("reranker", table["reranker"], taken) if "reranker" in table else None,
        given=frozenset(table),
    )


def _folders(key: str, table: dict[str, Any], base: str) -> tuple[str, ...]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, str) and item.strip() for item in value):
        raise ValueError(f'`{key}` must be a list of folders, such as {key} = ["~/folder"]')
    if any(character < " " for item in value for character in item):
        raise ValueError(f"`{key}` holds a control character; put Windows paths in 'single quotes'")
    return tuple(dict.fromkeys(_absolute(item, base) for item in value))


def _stage(key: str, table: object, taken: set[str]) -> StageSettings:
    if not isinstance(table, dict) or not isinstance(table.get("name"), str) or not table["name"]:
        raise ValueError(f'`{key}` needs a table with a `name`, such as name = "http"')
    options = dict(table)
    for misplaced in ("notes", "extra_roots", "archive", "recall"):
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


def set_switch(path: str, name: str, value: bool) -> None:
    """Change one setting, and leave the rest of the file as it is, down to its line ends."""
    load_settings(path)  # refuses a file that is not valid
    data = b""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        data = file.read()
    newline, word = "\r\n" if b"\r" in data else "\n", str(value).lower()
    old = decode(data)
    top, *tables = re.split(r"(?m)^(?=[ \t]*\[)", old, maxsplit=1)
    top, changes = re.subn(rf"""(?m)^([ \t]*["']?{name}["']?[ \t]*=[ \t]*)(?:true|false)""", rf"\g<1>{word}", top)
    new = top + "".join(tables) if changes else f"{name} = {word}\n{old}"
    if new != old:
        write_whole(os.path.realpath(path), new.replace("\n", newline).encode())
