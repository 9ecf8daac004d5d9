"""What a local stage needs on this machine: the packages of its extra, and its model's files."""

import hashlib
import importlib
import json
import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

from klodmem.stages._options import Options

ONNX_FILES = ("onnx/model.onnx", "model.onnx")
_SETTINGS = ("tokenizer.json", "config.json", "tokenizer_config.json", "1_Pooling/config.json")
_HUB_NAME = r"\w[\w.-]*(/\w[\w.-]*)?"  # a name, perhaps after its owner

_RUNTIME = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub")
_EXTRAS = {"onnx": _RUNTIME, "rerank": (*_RUNTIME, "onnx", "safetensors")}
# By default these libraries report usage to their makers and keep files under the home folder.
# They read the variables once, on import.
_OPT_OUTS = {
    "onnxruntime": ("ORT_DISABLE_TELEMETRY",),
    "huggingface_hub": ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_XET"),
}


def require_extra(extra: str) -> None:
    """Raise ImportError unless an extra is installed. This imports nothing, so it is cheap."""
    missing = [name for name in _EXTRAS[extra] if find_spec(name) is None]
    if missing:
        raise ImportError(
            f"this stage needs the [{extra}] extra: run `pipx inject klodmem {' '.join(missing)}`, "
            f'or `pipx install --force ".[{extra}]"` in a clone'
        )


def import_quietly(name: str) -> ModuleType:
    """Import a library with its usage reports turned off, unless the user has chosen otherwise."""
    for variable in _OPT_OUTS[name]:
        os.environ.setdefault(variable, "1")
    return importlib.import_module(name)


class ModelFiles:
    """The model that the options `model` and `file` name, in the user's folder or the cache.

    `candidates` are the weight files to look for, best first.
    """

    def __init__(self, options: Options, default: str, candidates: Sequence[str]) -> None:
        self.name = options.text("model", default)
        if not options.text("cache_dir"):
            raise options.error("cache_dir", "a folder")
        self.cache = Path(options.text("cache_dir"))

        # A relative folder is refused, since the server starts in each project's own folder.
        self.folder = Path(self.name).expanduser()
        self._is_on_hub = not self.folder.is_absolute()
        if self._is_on_hub:
            if not re.fullmatch(_HUB_NAME, self.name):
                accepted = f"a hub name such as {default}, or the full path of a folder"
                raise options.error("model", accepted)
            self.folder = self.cache / "models" / self.name.replace("/", "--")

        file = options.text("file")
        if file and not _is_inner_onnx_file(file):
            raise options.error("file", "an ONNX file within the model, such as onnx/model.onnx")
        self._candidates = [file] if file else candidates

    def download(self) -> None:
        """Fetch a model from the hub. One that is here is never updated, so vectors stay valid."""
        if not self._is_on_hub or self._find_weights():
            return
        hub = import_quietly("huggingface_hub")
        try:
            info = hub.model_info(self.name, timeout=30)
            offered = [sibling.rfilename for sibling in info.siblings]
            for name in self.files_to_fetch(offered):
                hub.hf_hub_download(
                    self.name, name, revision=info.sha, local_dir=self.folder, cache_dir=self.cache
                )
        except Exception as error:  # the client's error types change with its HTTP library
            reason = " ".join(str(error).split())
            message = f"cannot download {self.name}: {reason}; check model and the network"
            raise RuntimeError(message) from error

    def files_to_fetch(self, offered: Sequence[str]) -> list[str]:
        """Choose among the files that the hub offers, in the order in which to fetch them."""
        available = [name for name in self._candidates if name in offered]
        if not available or "tokenizer.json" not in offered:
            raise FileNotFoundError(self._what_is_needed())
        weights = available[0]
        others = [name for name in offered if name in _SETTINGS or _holds_tensors(name, weights)]
        # Each file appears atomically and the weights come last, so with them all is here.
        return [*others, weights]

    def weights(self) -> Path:
        """Return the path of the weights. Raise FileNotFoundError if they are not here."""
        path = self._find_weights()
        if path:
            return path
        if self._is_on_hub:
            message = f"the model {self.name} is not downloaded yet; run `klodmem index`"
            raise FileNotFoundError(message)
        raise FileNotFoundError(f"{self.folder} is not a model folder: {self._what_is_needed()}")

    def settings(self, name: str) -> dict[str, Any]:
        """Return one of the model's JSON files, or {} if it has no such file."""
        path = self.folder / name
        if not path.is_file():
            return {}
        return dict(json.loads(path.read_bytes()))

    def digest(self) -> str:
        """Hash the model's contents, since a name or a folder can come to hold another model."""
        weights = self.weights()
        neighbours = sorted(weights.parent.iterdir())
        tensors = [path for path in neighbours if _holds_tensors(path.name, weights.name)]
        settings = [self.folder / name for name in _SETTINGS]
        total = hashlib.sha256()
        for path in [weights, *tensors, *settings]:
            if path.is_file():
                with path.open("rb") as file:
                    total.update(hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()

    def _find_weights(self) -> Path | None:
        """Return the best weight file, or None if the folder holds no whole model."""
        if not (self.folder / "tokenizer.json").is_file():
            return None
        for name in self._candidates:
            if (self.folder / name).is_file():
                return self.folder / name
        return None

    def _what_is_needed(self) -> str:
        return f"it needs tokenizer.json and {' or '.join(self._candidates)}"


def _is_inner_onnx_file(file: str) -> bool:
    """Tell whether a path names an ONNX file and stays inside the model's folder."""
    path = PurePath(file)
    return file.endswith(".onnx") and not path.anchor and ".." not in path.parts


def _holds_tensors(name: str, weights: str) -> bool:
    """Tell whether a file is one in which a large ONNX model keeps tensors beside its graph."""
    return name.startswith((f"{weights}_data", f"{weights}.data"))
