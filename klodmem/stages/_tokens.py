"""Turns texts into model input, the same way with tokenizers 0.2x and 1.x."""

import json
from dataclasses import dataclass
from typing import Any

import tokenizers


@dataclass(frozen=True)
class Row:
    """One input: its token ids, and the segment that each belongs to."""

    ids: list[int]
    types: list[int]


class Tokenizer:
    """Truncation is done here and padding in the batch, because the library's API for both changed in 1.0."""

    def __init__(self, definition: dict[str, Any], max_tokens: int) -> None:
        # A tokenizer.json may carry its own settings; the default embedder's pads and cuts to 128.
        loaded: Any = tokenizers.Tokenizer.from_str(
            json.dumps(definition | {"padding": None, "truncation": None})
        )
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        self._max_tokens = max_tokens

    def singles(self, texts: list[str]) -> list[Row]:
        before, after = _split(self._tokenizer.encode("a").ids, self._ids("a"))
        room = self._max_tokens - len(before) - len(after)
        rows = [before + self._ids(text)[:room] + after for text in texts]
        return [Row(ids, [0] * len(ids)) for ids in rows]

    def pairs(self, query: str, texts: list[str]) -> list[Row]:
        # A sample pair shows where this model wants its special tokens.
        sample = self._tokenizer.encode_batch([("a", "b")])[0]
        before, rest = _split(sample.ids, self._ids("a"))
        between, after = _split(rest, self._ids("b"))
        room = self._max_tokens - len(before) - len(between) - len(after)
        # However long the query is, the passage keeps two thirds of the room.
        query_ids = self._ids(query)[: room // 3]
        first = before + query_ids + between
        rows = []
        for text in texts:
            second = self._ids(text)[: room - len(query_ids)] + after
            rows.append(
                Row(
                    first + second,
                    [sample.type_ids[0]] * len(first) + [sample.type_ids[-1]] * len(second),
                )
            )
        return rows

    def _ids(self, text: str) -> list[int]:
        # The library raises on a lone surrogate, which JSON transcripts can hold.
        return list(
            self._tokenizer.encode(
                text.encode(errors="replace").decode(), add_special_tokens=False
            ).ids
        )


def _split(ids: list[int], middle: list[int]) -> tuple[list[int], list[int]]:
    for start in range(len(ids)):
        if ids[start : start + len(middle)] == middle:
            return ids[:start], ids[start + len(middle) :]
    raise ValueError("this model's tokenizer.json is not supported; choose another model")
