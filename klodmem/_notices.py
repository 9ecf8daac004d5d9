"""What a reply says about its own limits."""

from enum import Enum, auto
from typing import NamedTuple


class Topic(Enum):
    """What a notice is about. Code decides by this, never by the wording."""

    QUERY = auto()  # how the query was read
    ABSENT_WORDS = auto()
    EMPTY = auto()  # why nothing was found
    PARTIAL = auto()  # what was left out or cut
    BEHIND = auto()  # the index is catching up
    UNWRITABLE = auto()  # the index or the archive cannot catch up
    STAGE_SKIPPED = auto()
    ADVICE = auto()


class Notice(NamedTuple):
    topic: Topic
    text: str


def texts(notices: tuple[Notice, ...]) -> list[str]:
    return list(dict.fromkeys(notice.text for notice in notices))
