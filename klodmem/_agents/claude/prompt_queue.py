"""Prompts typed while Claude was busy. Some clients record them only in the queue, and others again later."""

from typing import Any

from klodmem._agents.base import REMEMBERED


class PromptQueue:
    """Knows each queued prompt by its line and its key. It works in place on a part of the reader's state."""

    def __init__(self, state: dict[str, Any]) -> None:
        self._unmatched: list[list[int]] = state.setdefault("unmatched", [])  # line and key
        self._waiting: list[int] = state.setdefault(
            "waiting", []
        )  # lines, the next to be sent first
        self._sent: list[int] = state.setdefault(
            "sent", []
        )  # lines dequeued since the last prompt or reply

    def enqueue(self, line: int, prompt: int) -> None:
        """`prompt` is 0 for an item that is not indexed, which still takes its turn."""
        self._waiting[:] = [*self._waiting[-REMEMBERED:], line]
        if prompt:
            self._unmatched[:] = [*self._unmatched[-REMEMBERED:], [line, prompt]]

    def leave(self, operation: object, prompt: int) -> None:
        named = [line for line, key in self._unmatched if key == prompt and line in self._waiting]
        leaving = self._waiting[:] if operation == "popAll" else (named or self._waiting)[:1]
        self._waiting[:] = [line for line in self._waiting if line not in leaving]
        if operation == "dequeue":
            self._sent += leaving

    def close_turn(self) -> None:
        self._sent.clear()

    def holds(self, prompt: int) -> bool:
        return any(key == prompt for _, key in self._unmatched)

    def replace(self, prompt: int) -> list[int]:
        """The lines that a proper record replaces. If none has its text, the client reworded or joined those sent."""
        same = [line for line, key in self._unmatched if key == prompt][-1:]
        replaced = same or [line for line, _ in self._unmatched if line in self._sent]
        self._unmatched[:] = [item for item in self._unmatched if item[0] not in replaced]
        self._waiting[:] = [line for line in self._waiting if line not in replaced]
        self.close_turn()
        return replaced
