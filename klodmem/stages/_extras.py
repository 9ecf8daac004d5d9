"""Imports the packages of an optional extra, or says how to get them."""

import importlib
import os
from importlib.util import find_spec
from types import ModuleType

_RUNTIME = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub")
_PACKAGES = {"onnx": _RUNTIME, "rerank": (*_RUNTIME, "onnx", "safetensors")}

# By default these libraries report usage to their makers and keep files under the home folder.
# They read the variables once, on import.
_QUIET = {
    "onnxruntime": ("ORT_DISABLE_TELEMETRY",),
    "huggingface_hub": ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_XET"),
}


def require(extra: str) -> None:
    """Fail unless the extra is installed. Imports nothing, so that a factory stays cheap."""
    if missing := [name for name in _PACKAGES[extra] if find_spec(name) is None]:
        raise ImportError(
            f"this stage needs the [{extra}] extra: run `pipx inject klodmem {' '.join(missing)}`, "
            f'or `pipx install --force ".[{extra}]"` in a clone'
        )


def import_quietly(name: str) -> ModuleType:
    for variable in _QUIET[name]:
        os.environ.setdefault(variable, "1")
    return importlib.import_module(name)
