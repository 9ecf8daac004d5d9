"""Checks the keys that a shipped stage is given."""

import math
from collections.abc import Mapping, Sequence


class Options:
    """Typed access to one stage's options. Every refusal names the key and what it accepts."""

    def __init__(self, values: Mapping[str, object], *keys: str) -> None:
        self._values = values
        for key in values:
            # klodmem adds cache_dir itself, so it is not offered to the user.
            if key not in keys and key != "cache_dir":
                raise ValueError(f"unknown key {key!r}; this stage accepts {', '.join(keys)}")

    def text(self, key: str, default: str = "") -> str:
        value = self._values.get(key, default)
        if not isinstance(value, str):
            raise self.refusal(key, "a string")
        return value

    def choice(self, key: str, choices: Sequence[str]) -> str | None:
        value = self._values.get(key)
        if value is None or (isinstance(value, str) and value in choices):
            return value
        raise self.refusal(key, " or ".join(map(repr, choices)))

    def integer(self, key: str, default: int, *, minimum: int) -> int:
        value = self._values.get(key, default)
        if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
            raise self.refusal(key, f"a whole number of at least {minimum}")
        return value

    def seconds(self, key: str, default: float) -> float:
        value = self._values.get(key, default)
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not 0 < value < math.inf
        ):
            raise self.refusal(key, "a number of seconds above 0")
        return value

    def refusal(self, key: str, accepted: str) -> ValueError:
        return ValueError(f"{key} must be {accepted}, not {self._values.get(key)!r}")
