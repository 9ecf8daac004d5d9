"""Which prompts stood: those that a later record replaced in the queue, and those that a rewind undid."""

from dataclasses import dataclass, field

_REMEMBERED = 200


@dataclass
class Queue:
    """Some clients record a prompt typed in mid-turn only in the queue. Others record it again, properly."""

    unmatched: list[tuple[int, int]] = field(default_factory=list)  # line and prompt key
    waiting: list[int] = field(default_factory=list)  # lines, the next to be sent first
    sent: list[int] = field(default_factory=list)  # lines dequeued since the last prompt or reply
    withdrawn: list[int] = field(default_factory=list)

    def enqueue(self, line: int, prompt: int) -> None:
        """`prompt` is 0 for an item that is not indexed, which still takes its turn."""
        self.waiting = [*self.waiting[-_REMEMBERED:], line]
        if prompt:
            self.unmatched = [*self.unmatched[-19:], (line, prompt)]

    def leave(self, operation: object, prompt: int) -> None:
        named = [line for line, key in self.unmatched if key == prompt and line in self.waiting]
        leaving = self.waiting if operation == "popAll" else (named or self.waiting)[:1]
        self.waiting = [line for line in self.waiting if line not in leaving]
        if operation == "dequeue":
            self.sent += leaving

    def match(self, prompt: int) -> None:
        """A prompt is recorded properly. If no queued one has its text, the client reworded or joined those sent."""
        same = [line for line, key in self.unmatched if key == prompt][-1:]
        replaced = same or [line for line, _ in self.unmatched if line in self.sent]
        self.unmatched = [item for item in self.unmatched if item[0] not in replaced]
        self.waiting = [line for line in self.waiting if line not in replaced]
        self.withdrawn += replaced
        self.sent = []


@dataclass
class Rewinds:
    """After a rewind, the next prompt has the same parent as the one that was undone."""

    prompts: dict[str, tuple[int, str]] = field(default_factory=dict)  # parent -> line and uuid
    spans: list[tuple[int, int]] = field(default_factory=list)

    def see_prompt(self, line: int, uuid: str, parent: str) -> None:
        earlier_line, earlier = self.prompts.pop(parent, (0, uuid))
        if earlier != uuid:
            self.spans.append((earlier_line, line - 1))
        self.prompts[parent] = line, uuid
        if len(self.prompts) > _REMEMBERED:
            del self.prompts[next(iter(self.prompts))]
