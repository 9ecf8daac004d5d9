"""Which of the titles in a transcript is the session's own."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from klodmem._sources.lines import parse
from klodmem._sources.speech import text_of

# A title gives way only to one of the same rank or a higher one.
TITLE_TYPES = {"summary": (1, "summary"), "ai-title": (2, "aiTitle"), "custom-title": (3, "customTitle")}
_PIECE = 1024 * 1024
_MOST_AWAITED = 50


@dataclass
class Titles:
    """Old clients wrote the summaries of other sessions into a new one. Each names its last record, its leaf."""

    rank: int = 0
    awaited: dict[str, int] = field(default_factory=dict)  # leaf -> the offset of its summary

    def offer(self, record: dict[str, Any], session: str, path: str, offset: int) -> str:
        """The title, if this record changes it."""
        if record.get("sessionId", session) != session:
            return ""
        leaf = record.get("leafUuid")
        if isinstance(leaf, str) and self.rank <= 1 and not _holds_record(path, leaf, offset):
            self.awaited = dict([*self.awaited.items(), (leaf[:100], offset)][-_MOST_AWAITED:])
            return ""
        return self._accept(record)

    def notice_leaf(self, line: bytes, path: str) -> str:
        """The title, if this line is the leaf of an earlier summary."""
        at = line.rfind(b'"uuid":')
        leaf = line[at + 7 : at + 110].lstrip(b' "').partition(b'"')[0].decode("utf-8", "replace")
        if at >= 0 and leaf in self.awaited:
            with suppress(OSError), open(path, "rb") as file:
                file.seek(self.awaited.pop(leaf))
                if (summary := parse(file.readline(_PIECE))) and summary.get("type") == "summary":
                    return self._accept(summary)
        return ""

    def _accept(self, record: dict[str, Any]) -> str:
        rank, name = TITLE_TYPES[record["type"]]
        if rank < self.rank or not (title := text_of(record.get(name))):
            return ""
        self.rank = rank
        return title


def _holds_record(path: str, uuid: str, end: int) -> bool:
    """Looks backwards from `end`, since a session's own summary comes soon after its leaf."""
    needles = [f'"uuid":{gap}"{uuid}"'.encode("utf-8", "replace") for gap in ("", " ")]
    with suppress(OSError), open(path, "rb") as file:
        for stop in range(end, 0, -_PIECE):
            start = file.seek(max(stop - _PIECE - len(needles[1]), 0))
            piece = file.read(stop - start)
            if any(needle in piece for needle in needles):
                return True
    return False
