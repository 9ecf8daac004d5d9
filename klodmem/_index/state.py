"""What the index notes about itself."""

import json
import sqlite3
from typing import Literal, NamedTuple

Scrub = Literal["", "due", "checkpoint"]


class State(NamedTuple):
    identity: str = ""  # differs after every rebuild
    damaged: float = 0  # when its predecessor was found damaged
    policy: str = ""  # the mark of the settings and rules that it obeys
    rules: str = ""  # the marks of the rules that it has been purged by
    built: bool = False  # whether a pass over all files has been finished
    backlog: int = 0  # bytes, while a long build is under way
    backlog_read: int = 0
    scrub: Scrub = ""  # the next step in wiping deleted words
    sweep: bool = False  # whether some vectors may have lost their rows


def read_state(db: sqlite3.Connection) -> State:
    return State(
        **json.loads(
            db.execute("SELECT json_group_object(key, json(value)) FROM meta").fetchone()[0]
        )
    )


def change_state(db: sqlite3.Connection, **fields: object) -> None:
    changes = [(name, json.dumps(value)) for name, value in fields.items()]
    db.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", changes)
