"""Where klodmem's files are (from the environment), and the user's settings (config.toml)."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from zlib import crc32

from klodmem._disk.files import below_home, decode, make_folder, open_private, remove, write_whole
from klodmem._errors import SettingsError

_TOP_LEVEL_KEYS = ("notes", "extra_roots", "agents", "archive", "archive_folder", "recall")
KEYS = (*_TOP_LEVEL_KEYS, "embedders", "reranker")

TEMPLATE = """\
# klodmem's settings. Every key is optional, and running servers pick up changes.

# Markdown folders to index besides the agents' own files.
# notes = ["~/notes"]

# More folders of an agent, such as a second profile. Patterns with * work too.
# extra_roots = ["~/.claude-work"]

# Other agents to read. What is found in their history goes to whichever model asks.
# agents = ["codex", "copilot", "gemini", "opencode", "pi"]

# Without this key, klodmem copies every session, and hides one that vanishes before its time.
# true goes on showing those too, and false copies nothing.
# archive = true

# A folder that your machines share. `klodmem archive folder DIR` sets this.
# archive_folder = "~/Sync/klodmem"

# Stop the plugin from recalling an earlier fix when a command fails.
# recall = false

# Optional stages. After changing them, run `klodmem index` to fetch the models.
# [[embedders]]
# name = "onnx"
# [reranker]
# name = "cross-encoder"
"""

# The value of a setting as `change_setting` may find it: a switch, a text or a list.
_VALUE = r"""(?:true|false|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\[(?:[^]#]|#.*)*+\])"""


def absolute_path(path: str, base: str = "") -> str:
    """Expand `~` in a path, and take a relative one to start at `base`."""
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))


class Places:
    """The paths of klodmem's own files."""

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
        self.other_indexes = os.path.join(self.data, "indexes.txt")
        self.recalled = os.path.join(self.data, "recalled")
        self.models = os.path.join(self.data, "models")

        lasting = self._lasting_folder()
        self.machine = os.path.join(lasting, "machine.json")
        self.archive_off = os.path.join(lasting, "archive-off")
        self.local_archive = os.path.join(lasting, "archive")
        self.old_archive = os.path.join(self.data, "archive")  # of formats 1 to 3

    def named(self, variable: str, *default: str) -> str:
        """Return the path in an environment variable, or else the default."""
        return absolute_path(self.environ.get(variable) or os.path.join(*default))

    def _lasting_folder(self) -> str:
        """Return the folder for what must outlast a reset of Claude Code's folder."""
        if self.environ.get("KLODMEM_HOME"):
            return self.data
        folder = absolute_path("~/.klodmem")
        if not self.environ.get("CLAUDE_CONFIG_DIR"):
            return folder
        if os.path.realpath(self.claude) == os.path.realpath(absolute_path("~/.claude")):
            return folder
        # The name stays the same if the home folder moves.
        checksum = crc32(os.fsencode(below_home(self.claude)))
        name = os.path.basename(self.claude).lstrip(".")
        return os.path.join(folder, f"profile-{name}-{checksum:08x}")


class StageSettings(NamedTuple):
    """One `[[embedders]]` or `[reranker]` table."""

    name: str
    label: str
    min_similarity: float | None
    options: dict[str, Any]


class Settings(NamedTuple):
    """What config.toml says, with the defaults for what it leaves out."""

    notes: tuple[str, ...] = ()
    extra_roots: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    archive: bool | None = None  # None if it is not set
    archive_folder: str = ""
    recall: bool = True
    embedders: tuple[StageSettings, ...] = ()
    reranker: StageSettings | None = None
    given: frozenset[str] = frozenset()  # the keys that the file sets


def read_optional(path: str) -> bytes | None:
    """Return the content of a settings or rules file; None only if there is no such file."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
        if is_missing and not os.path.islink(path):
            return None
        message = f"{path} cannot be read ({error.strerror}). Mend or remove it."
        raise SettingsError(message) from error


def load_settings(path: str) -> Settings:
    """Read and check a settings file."""
    data = read_optional(path)
    if data is None:
        return Settings()

    import tomllib  # It is slow to import, and most users have no settings file.

    try:
        table = tomllib.loads(_settings_text(data))
        return _parse_settings(table, base=os.path.dirname(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        message = f"{path} is not valid TOML: {error}."
        if b"\\" in data:
            message += " Put Windows paths in 'single quotes'."
        raise SettingsError(message) from error
    except ValueError as error:
        raise SettingsError(f"{path}: {error}.") from error


def _settings_text(data: bytes) -> str:
    """Decode a settings file. Its released format allows Windows-1252 beside Unicode."""
    text = decode(data)
    has_bad_bytes = "\ufffd" in text
    if has_bad_bytes and data.decode(errors="ignore").isascii():
        return decode(data.decode("cp1252", "replace").encode())
    return text


def _parse_settings(table: dict[str, Any], base: str) -> Settings:
    """Turn a parsed file into settings. Raise ValueError for a wrong key or value."""
    for key in table:
        if key not in KEYS:
            raise ValueError(f"unknown key `{key}`; the keys are {', '.join(KEYS)}")
    for switch in ("archive", "recall"):
        if not isinstance(table.get(switch, False), bool):
            raise ValueError(f"`{switch}` must be true or false, without quotes")
    agents = table.get("agents", [])
    if not isinstance(agents, list) or not all(isinstance(name, str) for name in agents):
        raise ValueError('`agents` must be a list of names, such as agents = ["codex"]')

    embedders, reranker = _parse_stages(table)
    return Settings(
        notes=_parse_folders("notes", table, base),
        extra_roots=_parse_folders("extra_roots", table, base),
        agents=tuple(agents),
        archive=table.get("archive"),
        archive_folder=_parse_archive_folder(table, base),
        recall=table.get("recall", True),
        embedders=embedders,
        reranker=reranker,
        given=frozenset(table),
    )


def _parse_folders(key: str, table: dict[str, Any], base: str) -> tuple[str, ...]:
    """Return the folders in a list, absolute and each once."""
    listed = table.get(key, [])
    if not isinstance(listed, list) or not all(map(_is_text, listed)):
        raise ValueError(f'`{key}` must be a list of folders, such as {key} = ["~/folder"]')
    folders = [_parse_folder(key, item, base) for item in listed]
    return tuple(dict.fromkeys(folders))


def _parse_archive_folder(table: dict[str, Any], base: str) -> str:
    """Return the setting `archive_folder`; empty if it is not set."""
    if "archive_folder" not in table:
        return ""
    if not _is_text(table["archive_folder"]):
        raise ValueError('`archive_folder` must be one folder, such as "~/Sync/klodmem"')
    return _parse_folder("archive_folder", table["archive_folder"], base)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _parse_folder(key: str, folder: str, base: str) -> str:
    """Return a folder's absolute path."""
    # In double quotes, the backslash of a Windows path such as C:\notes starts an escape.
    if any(character < " " for character in folder):
        raise ValueError(f"`{key}` holds a control character; put Windows paths in 'single quotes'")
    return absolute_path(folder, base)


def _parse_stages(table: dict[str, Any]) -> tuple[tuple[StageSettings, ...], StageSettings | None]:
    """Return the embedders and the reranker, each with a label of its own."""
    listed = table.get("embedders", [])
    if not isinstance(listed, list):
        raise ValueError("`embedders` must be written as [[embedders]] tables")
    embedders = []
    labels: set[str] = set()
    for item in listed:
        embedder = _parse_stage("embedders", item, labels)
        embedders.append(embedder)
        labels.add(embedder.label)
    if "reranker" not in table:
        return tuple(embedders), None
    return tuple(embedders), _parse_stage("reranker", table["reranker"], labels)


def _parse_stage(key: str, table: object, labels_taken: set[str]) -> StageSettings:
    """Turn one stage's table into its settings."""
    if not isinstance(table, dict) or not _is_text(table.get("name")):
        raise ValueError(f'`{key}` needs a table with a `name`, such as name = "http"')
    options = dict(table)
    # In TOML, a key that is added at the end of the file lands inside the last table.
    for misplaced in _TOP_LEVEL_KEYS:
        if misplaced in options:
            raise ValueError(f"`{misplaced}` stands inside `{key}`; move it above the first table")

    name = options.pop("name")
    default_label = name
    if name in labels_taken:
        default_label = f"{name}-{len(labels_taken) + 1}"
    label = options.pop("label", default_label)
    if not isinstance(label, str) or label in labels_taken:
        raise ValueError(f"`{key}.label` must be text that no other stage uses")

    floor = options.pop("min_similarity", None)
    if floor is not None and (type(floor) not in (int, float) or not -1 <= floor <= 1):
        raise ValueError(f"`{key}.min_similarity` must be a number from -1 to 1")
    return StageSettings(name, label, floor, options)


def current_settings(places: Places) -> Settings:
    """Read the settings. `archive = false` outlasts their file, as when ~/.claude is reset.

    Losing any other setting only makes klodmem read less, but losing that one would start copying.
    """
    was_off = os.path.exists(places.archive_off)
    if was_off and not os.path.lexists(places.settings):
        with suppress(OSError):
            make_folder(places.data)
            # An editor may be saving the file at this very moment, so it is never replaced.
            with os.fdopen(open_private(places.settings, os.O_EXCL), "wb") as file:
                file.write(b"archive = false\n")
        return Settings(archive=False)

    settings = load_settings(places.settings)
    with suppress(OSError):
        if settings.archive is False and not was_off:
            write_whole(places.archive_off, b"")
        elif settings.archive is not False and was_off:
            remove(places.archive_off)
    return settings


def change_setting(places: Places, name: str, value: bool | str | list[str] | None) -> None:
    """Set one setting, or with None remove it. The rest of the file stays as it is."""
    current_settings(places)  # This refuses a file that is not valid.
    path = places.settings
    data = read_optional(path) or b""
    old = _settings_text(data)
    new = _with_setting(old, name, value)
    if new == old:
        return
    if b"\r" in data:
        new = new.replace("\n", "\r\n")
    write_whole(os.path.realpath(path), new.encode())
    current_settings(places)  # This notes whether the archive is off now.


def _with_setting(text: str, name: str, value: bool | str | list[str] | None) -> str:
    """Return the text of a settings file with one top-level key set or removed."""
    first_table = re.search(r"(?m)^[ \t]*\[|\Z", text)
    assert first_table  # It matches the end of the text.
    top = text[: first_table.start()]
    tables = text[first_table.start() :]

    setting = rf"""(?m)^([ \t]*["']?{name}["']?[ \t]*=[ \t]*){_VALUE}"""
    if value is None:
        return re.sub(rf"{setting}.*\n?", "", top) + tables
    written = json.dumps(value, ensure_ascii=False)
    found = re.search(setting, top)
    if found is None:
        return f"{name} = {written}\n{text}"
    return top[: found.end(1)] + written + top[found.end() :] + tables
