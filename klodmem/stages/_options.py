"""The options of the shipped stages: checking them, and what the embedders derive from them."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence


class Options:
    """Typed access to one stage's options. Every error names the key and what it accepts."""

    def __init__(self, values: Mapping[str, object], keys: Sequence[str]) -> None:
        self._values = values
        for key in values:
            # klodmem adds cache_dir itself, so it is not offered to the user.
            if key not in keys and key != "cache_dir":
                raise ValueError(f"unknown key {key!r}; this stage accepts {', '.join(keys)}")

    def text(self, key: str, default: str = "") -> str:
        """Return an option that must be a string."""
        value = self._values.get(key, default)
        if not isinstance(value, str):
            raise self.error(key, "a string")
        return value

    def choice(self, key: str, choices: Sequence[str]) -> str | None:
        """Return an option that must be one of the choices, or None if it is not set."""
        value = self._values.get(key)
        if value is None:
            return None
        if not isinstance(value, str) or value not in choices:
            raise self.error(key, " or ".join(map(repr, choices)))
        return value

    def integer(self, key: str, default: int, *, minimum: int) -> int:
        """Return an option that must be a whole number."""
        value = self._values.get(key, default)
        if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
            raise self.error(key, f"a whole number of at least {minimum}")
        return value

    def seconds(self, key: str, default: float) -> float:
        """Return an option that must be a positive, finite number."""
        value = self._values.get(key, default)
        is_boolean = isinstance(value, bool)
        if is_boolean or not isinstance(value, int | float) or not 0 < value < math.inf:
            raise self.error(key, "a number of seconds above 0")
        return value

    def error(self, key: str, accepted: str) -> ValueError:
        """Return the error for an option whose value is not what is accepted."""
        return ValueError(f"{key} must be {accepted}, not {self._values.get(key)!r}")


def prefixes(options: Options, model: str) -> dict[str, str]:
    """Return the text that an embedder puts before a query, and before a document."""
    query = document = ""
    if "nomic-embed-text" in model.lower():
        # This model ranks worse without these, and nothing would tell the user so.
        query, document = "search_query: ", "search_document: "
    return {
        "query": options.text("query_prefix", query),
        "document": options.text("document_prefix", document),
    }


def similarity_floor(model: str) -> float | None:
    """Return the cosine below which texts are unrelated, if it was measured for this model."""
    if "all-minilm-l6-v2" in model.lower():
        return 0.2
    return None


def fingerprint(stage: str, *facts: object) -> str:
    """Condense everything that an embedder's vectors depend on into a short string."""
    digest = hashlib.sha256(json.dumps(facts).encode()).hexdigest()
    return f"{stage}:{digest[:16]}"
