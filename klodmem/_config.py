"""Where things are (the environment) and what the user asked for (config.toml)."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from klodmem._errors import SettingsError
from klodmem._files import decode

KEYS = ("notes", "extra_roots", "archive", "embedders", "reranker")

TEMPLATE = """\
# klodmem's settings. Every key is optional, and running servers pick up changes.

# Markdown folders to index besides Claude Code's own files.
# notes = ["~/notes"]

# Other Claude Code folders: a second profile, or a copy of another machine's.
# extra_roots = ["~/sync/desktop-claude"]

# Keep a redacted copy of conversations after Claude Code deletes them.
# archive = true

# Optional stages. After changing them, run `klodmem index` to fetch the models.
# [[embedders]]
# name = "onnx"

# [reranker]
# name = "cross-encoder"
"""


def _absolute(path: str, base: str = "") -> str:
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))


@dataclass(frozen=True, slots=True)
class Places:
    claude: str
    projects: str
    data: str
    index: str

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> "Places":
        claude = _absolute(environ.get("CLAUDE_CONFIG_DIR") or os.path.join("~", ".claude"))
        data = _absolute(environ.get("KLODMEM_HOME") or os.path.join(claude, "klodmem"))
        return cls(
            claude=claude,
            projects=_absolute(environ.get("KLODMEM_MEMORY_ROOT") or os.path.join(claude, "projects")),
            data=data,
            index=_absolute(environ.get("KLODMEM_DB_PATH") or os.path.join(data, "index.db")),
        )

    @property
    def index_is_default(self) -> bool:
        return self.index == os.path.join(self.data, "index.db")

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
    def models(self) -> str:
        return os.path.join(self.data, "models")


@dataclass(frozen=True, slots=True)
class StageSettings:
    name: str
    label: str
    min_similarity: float | None = None
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Settings:
    notes: tuple[str, ...] = ()
    extra_roots: tuple[str, ...] = ()
    archive: bool = False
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
    if not isinstance(archive := table.get("archive", False), bool):
        raise ValueError("`archive` must be true or false, without quotes")
    if not isinstance(listed := table.get("embedders", []), list):
        raise ValueError("`embedders` must be written as [[embedders]] tables")
    embedders: list[StageSettings] = []
    for item in listed:
        embedders.append(_stage("embedders", item, {stage.label for stage in embedders}))
    taken = {stage.label for stage in embedders}
    return Settings(
        notes=_folders("notes", table, base),
        extra_roots=_folders("extra_roots", table, base),
        archive=archive,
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
    for misplaced in ("notes", "extra_roots", "archive"):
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
