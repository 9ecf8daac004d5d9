"""Finds a model's files, in the user's folder or the cache, and downloads them when told to."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from klodmem.stages._extras import import_quietly
from klodmem.stages._options import Options

ONNX_FILES = ("onnx/model.onnx", "model.onnx")
_SETTINGS = ("tokenizer.json", "config.json", "tokenizer_config.json", "1_Pooling/config.json")


class ModelFiles:
    """The `model` and `file` keys. `candidates` are the weight files to look for, best first."""

    def __init__(self, options: Options, default: str, candidates: Sequence[str]) -> None:
        self.name = options.text("model", default)
        self.cache = Path(options.text("cache_dir"))
        if not options.text("cache_dir"):
            raise options.refusal("cache_dir", "a folder")

        # A relative folder is refused because the server starts in a different folder for each project.
        self.folder = Path(self.name).expanduser() if self.name.startswith("~") else Path(self.name)
        self._on_hub = not self.folder.is_absolute()
        if self._on_hub:
            if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", self.name):
                raise options.refusal(
                    "model", f"a hub name such as {default}, or the full path of a folder"
                )
            self.folder = self.cache / "models" / self.name.replace("/", "--")

        file = options.text("file")
        if file and (
            not file.endswith(".onnx") or PurePath(file).anchor or ".." in PurePath(file).parts
        ):
            raise options.refusal("file", "an ONNX file within the model, such as onnx/model.onnx")
        self._candidates = [file] if file else candidates

    def download(self) -> None:
        """Fetch a hub model. One that is already here is never updated, so its vectors stay valid."""
        if not self._on_hub or self._find():
            return
        hub = import_quietly("huggingface_hub")
        try:
            info = hub.model_info(self.name, timeout=30)
            for name in self._wanted([sibling.rfilename for sibling in info.siblings]):
                hub.hf_hub_download(
                    self.name, name, revision=info.sha, local_dir=self.folder, cache_dir=self.cache
                )
        except Exception as error:  # the client's error types change with its HTTP library
            reason = " ".join(str(error).split())
            raise RuntimeError(
                f"cannot download {self.name}: {reason}; check model and the network"
            ) from error

    def weights(self) -> Path:
        if path := self._find():
            return path
        if self._on_hub:
            raise FileNotFoundError(
                f"the model {self.name} is not downloaded yet; run `klodmem index`"
            )
        raise FileNotFoundError(f"{self.folder} is not a model folder: {self._needs()}")

    def settings(self, name: str) -> dict[str, Any]:
        """Return one of the model's JSON files, or nothing if it has no such file."""
        path = self.folder / name
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}

    def digest(self) -> str:
        """Hash the contents, since a name or a folder can come to hold another model."""
        weights = self.weights()
        parts = sorted(
            path for path in weights.parent.iterdir() if _is_part(path.name, weights.name)
        )
        total = hashlib.sha256()
        for path in (weights, *parts, *(self.folder / name for name in _SETTINGS)):
            if path.is_file():
                with path.open("rb") as file:
                    total.update(hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()

    def _find(self) -> Path | None:
        if not (self.folder / "tokenizer.json").is_file():
            return None
        return next(
            (path for name in self._candidates if (path := self.folder / name).is_file()), None
        )

    def _wanted(self, offered: Sequence[str]) -> list[str]:
        weights = next((name for name in self._candidates if name in offered), None)
        if weights is None or "tokenizer.json" not in offered:
            raise FileNotFoundError(self._needs())
        # Each file appears atomically and the weights come last, so finding them means that all is here.
        return [
            *(name for name in offered if name in _SETTINGS or _is_part(name, weights)),
            weights,
        ]

    def _needs(self) -> str:
        return f"it needs tokenizer.json and {' or '.join(self._candidates)}"


def _is_part(name: str, weights: str) -> bool:
    """A large ONNX model keeps its tensors in files beside the graph."""
    return name.startswith((f"{weights}_data", f"{weights}.data"))
