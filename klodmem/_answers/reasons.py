"""Which request a piece of work serves."""

from klodmem._index.snapshot import Snapshot
from klodmem._model import PROMPTS, TURN_OPENERS, Passage


def request_behind(snapshot: Snapshot, call: Passage) -> Passage | None:
    prompts = (row for row in snapshot.before(call.id, PROMPTS | TURN_OPENERS) if not row.part)
    return next(prompts, None)
