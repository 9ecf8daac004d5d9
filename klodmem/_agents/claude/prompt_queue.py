"""Prompts typed while Claude was busy.

Some clients record such a prompt only in their queue, so it is indexed from there. Others write a
proper record when they send it, and then the queued copy is withdrawn.
"""

from typing import Any

from klodmem._agents.reader import REMEMBERED


class PromptQueue:
    """Follows the client's queue. It changes its part of the reader's state in place.

    An item is known by its line, and a prompt also by the key of its text.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        # The line and key of each prompt that no proper record has replaced.
        self._unreplaced: list[list[int]] = state.setdefault("unmatched", [])
        # The lines of the items in the queue, the next to be sent first.
        self._waiting: list[int] = state.setdefault("waiting", [])
        # The lines of the items that were sent since the last prompt or reply.
        self._sent: list[int] = state.setdefault("sent", [])

    def enqueue(self, line: int, prompt_key: int) -> None:
        """Add an item. One that is not indexed has the key 0, and still takes its turn."""
        self._waiting.append(line)
        del self._waiting[:-REMEMBERED]
        if prompt_key:
            self._unreplaced.append([line, prompt_key])
            del self._unreplaced[:-REMEMBERED]

    def leave(self, operation: str, prompt_key: int) -> None:
        """Take out the item with this key or else the next one, or for "popAll" every item."""
        if operation == "popAll" or not self._waiting:
            self._waiting.clear()
            return
        named = [line for line in self._lines_with(prompt_key) if line in self._waiting]
        line = named[0] if named else self._waiting[0]
        self._waiting.remove(line)
        if operation == "dequeue":
            self._sent.append(line)

    def close_turn(self) -> None:
        """Note that no later record can replace what has been sent so far."""
        self._sent.clear()

    def holds(self, prompt_key: int) -> bool:
        """Return whether a prompt with this key was queued, and has not been replaced."""
        return bool(self._lines_with(prompt_key))

    def replace(self, prompt_key: int) -> list[int]:
        """Take out the queued prompts that a proper record replaces, and return their lines."""
        replaced = self._lines_with(prompt_key)[-1:]
        if not replaced:
            # No prompt has the record's text, so the client reworded or joined those it sent.
            replaced = [line for line, _ in self._unreplaced if line in self._sent]
        self._unreplaced[:] = [item for item in self._unreplaced if item[0] not in replaced]
        self._waiting[:] = [line for line in self._waiting if line not in replaced]
        self.close_turn()
        return replaced

    def _lines_with(self, prompt_key: int) -> list[int]:
        """Return the lines of the unreplaced prompts that have this key."""
        return [line for line, key in self._unreplaced if key == prompt_key]
