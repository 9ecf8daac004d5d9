"""What both embedders share: task prefixes, a similarity floor and the form of a fingerprint."""

import hashlib
import json

from klodmem.stages._options import Options


def prefixes(options: Options, model: str) -> dict[str, str]:
    """Return the text to put before each kind of input."""
    # nomic-embed-text ranks worse without these, and nothing would tell the user so.
    nomic = "nomic-embed-text" in model.lower()
    return {
        "query": options.text("query_prefix", "search_query: " if nomic else ""),
        "document": options.text("document_prefix", "search_document: " if nomic else ""),
    }


def similarity_floor(model: str) -> float | None:
    """Return the cosine below which texts are unrelated. Each model has its own scale; one was measured."""
    return 0.2 if "all-minilm-l6-v2" in model.lower() else None


def fingerprint(stage: str, *facts: object) -> str:
    """Condense everything that the vectors depend on."""
    return f"{stage}:{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]}"
