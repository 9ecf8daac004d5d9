"""Finding the indexed transcripts that some rules take something from."""

from collections.abc import Iterator

from klodmem._index.snapshot import Snapshot
from klodmem._keep.rules import REQUESTS, Rules
from klodmem._model import Form, Transcript


def affected_by(snapshot: Snapshot, rules: Rules) -> Iterator[Transcript]:
    """Yield each transcript that would lose a message, its title, a branch's name, or all."""
    if not rules.keep_something_out:
        return
    with_keys = snapshot.owners_of(rules.keys) if rules.keys else set()
    for transcript in snapshot.transcripts.all(include_hidden=True):
        is_named = transcript.id in with_keys or rules.excludes(transcript)
        if is_named or _loses_something(snapshot, rules, transcript):
            yield transcript


def _loses_something(snapshot: Snapshot, rules: Rules, transcript: Transcript) -> bool:
    """Read as much of a transcript as it takes to tell, where none of its records is named."""
    if not (rules.keys or rules.phrases):
        return False
    if rules.forgets_title(transcript) or rules.forgets_label(transcript.branch):
        return True
    # Without phrases or notes, only a prompt can be forgotten under another key than its own.
    needs_all_text = rules.phrases or any(rule.notes for rule in rules.forget)
    messages = list(snapshot.messages(transcript, forms=Form if needs_all_text else REQUESTS))
    if any(map(rules.forgets_label, {message.branch for message in messages})):
        return True
    return bool(rules.forgotten_among(messages, transcript.cwd))
