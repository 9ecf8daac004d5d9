"""What happens to a session's folder over time: merging, hiding, purging and redacting anew.

These functions only work out the new contents. Nothing here deletes a message but `purged`, and
that only as the user's rules say.
"""

import os
import time
from collections.abc import Callable, Collection, Iterable, Sequence

from klodmem._keep.archive.segments import KEPT, Entry, Head
from klodmem._keep.archive.session_folder import Contents, in_order
from klodmem._keep.known_secrets import KnownSecrets
from klodmem._keep.phrases import Fingerprint
from klodmem._keep.policy import Policy
from klodmem._model import DAY_MS, PROMPTS, TALK, Form, Message, Redaction, Transcript
from klodmem._text import cut, redact
from klodmem._text.keys import key, secret_key, to_hex

# A clean-up of 30 days may come a little early by our clock.
_CLEAN_UP_AGE_MS = 29 * DAY_MS
# What the agent read. Only this is cut; what it wrote, and what was said, is kept whole.
_READ = frozenset(form for form in Form if form.role == "tool") - TALK


def to_entry(message: Message) -> Entry:
    """Return a message as the archive keeps it."""
    if message.form in _READ and len(message.text) > cut.TOOL_PASSAGE:
        message = message._replace(text=cut.excerpt(message.text), is_excerpt=True)
    return Entry(message)


def rules_hash(policy: Policy) -> str:
    """Return a hash of the rules that take something out of the archive."""
    return to_hex(key("rules", *sorted(policy.rules.digests)))


def fingerprints_in(entries: Iterable[Entry], secrets: KnownSecrets) -> tuple[Fingerprint, ...]:
    """Return the fingerprints of the random secrets that were removed from these messages."""
    found = set()
    for entry in entries:
        for redaction in entry.message.redactions:
            if not redaction.is_guessable and redaction.digest in secrets.by_digest:
                found.add(secrets.by_digest[redaction.digest])
    return tuple(sorted(found))


# Hiding


def new_hiding_mark() -> str:
    """Return a mark that nothing else is hidden under. Restoring names it."""
    return os.urandom(8).hex()


def mark_for_vanished(head: Head, policy: Policy) -> str:
    """Decide what becomes of messages that their transcript no longer has."""
    transcript = head.transcript
    if head.keeps_all or policy.settings.archive:
        return KEPT
    has_clean_up = policy.retention(transcript.agent, transcript.origin).days is not None
    age = time.time() * 1000 - transcript.modified
    if has_clean_up and age >= _CLEAN_UP_AGE_MS:
        return KEPT
    return new_hiding_mark()


# Merging


def merged(
    held: Contents, live: Contents, records: Collection[tuple[int, int]], policy: Policy
) -> Contents:
    """Return a transcript's present messages, with those of the folder that it has lost.

    `records` has the identity of every record in the transcript. One that is still there has not
    vanished, even if its text has changed or is no longer indexed.
    """
    lost = [entry for entry in held.entries if entry.message.identity not in records]
    mark = held.head.gone
    if not mark and any(not entry.gone for entry in lost):
        mark = mark_for_vanished(held.head, policy)
    lost = [entry._replace(gone=entry.gone or mark) for entry in lost]

    # If the transcript is only shorter than it was, the lost messages can keep their refs.
    displaced = [entry for entry in lost if entry.is_displaced]
    tail = [entry for entry in lost if not entry.is_displaced]
    if tail and live.entries and tail[0].message.line <= live.entries[-1].message.line:
        displaced = _displaced(displaced, tail)
        tail = []

    transcript = live.head.transcript
    if not live.entries:
        transcript = held.head.transcript._replace(modified=transcript.modified, withdrawn=())
    elif tail:
        transcript = transcript._replace(title=transcript.title or held.head.transcript.title)
    head = live.head._replace(
        transcript=transcript,
        keeps_all=live.head.keeps_all or held.head.keeps_all,
        has_displaced=bool(displaced),
        has_tail=bool(tail),
        secrets=tuple(sorted(held.secrets | live.secrets)),
    )
    entries = live.entries + tail + displaced
    return held._replace(head=head, entries=entries, doubtful=held.doubtful | live.doubtful)


def _displaced(displaced: list[Entry], added: list[Entry]) -> list[Entry]:
    """Put more entries after those that are displaced. Each keeps its line if that is free."""
    entries = list(displaced)
    new_lines: dict[int, int] = {}
    for entry in added:
        line = entry.message.line
        if line not in new_lines:
            first_free = entries[-1].message.line + 1 if entries else 0
            new_lines[line] = max(line, first_free)
        message = entry.message._replace(line=new_lines[line])
        entries.append(entry._replace(message=message, is_displaced=True))
    return entries


def joined(newer: Contents, older: Contents) -> Contents:
    """Return two copies of one folder as one. Where they differ, the newer is right."""
    known = {entry.message.identity for entry in newer.entries}
    missing = [entry for entry in older.entries if entry.message.identity not in known]
    keeps_all = newer.head.keeps_all or older.head.keeps_all
    if not missing:
        return newer._replace(head=newer.head._replace(keeps_all=keeps_all))
    missing = [entry._replace(gone=entry.gone or older.head.gone) for entry in missing]
    # Without a position, the folder is compared with its transcript again.
    head = newer.head._replace(
        position=newer.head.position._replace(reader_version=""),
        keeps_all=keeps_all,
        redaction=min(newer.head.redaction, older.head.redaction),
        rules="",
        secrets=tuple(sorted(newer.secrets | older.secrets)),
    )
    entries = in_order(newer.entries + missing)
    return newer._replace(head=head, entries=entries, doubtful=newer.doubtful | older.doubtful)


def holds_all_of(contents: Contents, other: Contents) -> bool:
    """Tell whether a folder's transcript has every message of another folder, word for word."""
    if other.head.keeps_all and not contents.head.keeps_all:
        return False
    texts = {
        (entry.message.identity, entry.message.text) for entry in contents.entries if not entry.gone
    }
    return all((entry.message.identity, entry.message.text) in texts for entry in other.entries)


# Purging


def is_deleted_by_rules(transcript: Transcript, policy: Policy) -> bool:
    """Tell whether the user has had the whole session destroyed."""
    if policy.rules.forgets_session(transcript):
        return True
    return policy.rules.deletes_archived(archived_name(transcript.name), transcript.workspace)


def archived_name(name: str) -> str:
    """Return a transcript's name as an `ignore` rule stores it."""
    is_file_name = name.isprintable() and not any(sign in name for sign in '/\\:*?"<>|')
    if is_file_name and len(name) <= 120 and not name.startswith("."):
        return name
    return to_hex(key("name", name))


def purged(contents: Contents, policy: Policy, secrets: KnownSecrets) -> Contents | None:
    """Return a folder's contents less what must not be in it; None if no file has any such thing.

    That is what the user has forgotten, and the copies of those of `secrets` that are random.
    """
    head, entries = _filtered(contents.head, contents.entries, policy, secrets)
    has_changed = (head, entries) != (contents.head, contents.entries)
    if not has_changed and not _has_outdated_text_to_purge(contents, policy, secrets):
        return None
    # Every machine must write the same bytes, so the head does not say which rules this one has.
    head = head._replace(rules="", secrets=tuple(sorted(contents.secrets)))
    return contents._replace(head=head, entries=entries)


def _has_outdated_text_to_purge(contents: Contents, policy: Policy, secrets: KnownSecrets) -> bool:
    """Tell whether something must go from text that is no longer current, but still in a file.

    That is an earlier title, or a message that a later segment has replaced.
    """
    current = set(contents.entries)
    for segment in contents.sound:
        assert segment.head
        # Whether a title is forgotten depends on whether a prompt was, which only the newest knows.
        lost_a_prompt = contents.head.transcript.lost_a_prompt
        transcript = segment.head.transcript._replace(lost_a_prompt=lost_a_prompt)
        # An earlier head may say that the transcript had vanished, though it has since come back.
        head = segment.head._replace(transcript=transcript, gone="")
        outdated = [entry for entry in segment.entries if entry not in current]
        if _filtered(head, outdated, policy, secrets) != (head, outdated):
            return True
    return False


def _filtered(
    head: Head, entries: Sequence[Entry], policy: Policy, secrets: KnownSecrets
) -> tuple[Head, list[Entry]]:
    """Apply the rules and the random secrets to a head and some entries."""
    vanished = policy.rules.vanished
    entries = [entry for entry in entries if (entry.gone or head.gone) not in vanished]
    filtered = policy.filter(head.transcript, [entry.message for entry in entries], secrets)
    kept = [entries[item.position]._replace(message=item.archived) for item in filtered.kept]
    return head._replace(transcript=filtered.archived), kept


# Redacting anew


def redacted_anew(contents: Contents, policy: Policy) -> tuple[Contents, set[str]]:
    """Apply the present redaction to what an earlier one let through.

    Also return the secrets that this has found, of which other copies must go too.
    """
    contexts = {0: 0}  # of each call, by its link
    entries = []
    found: set[str] = set()
    for entry in contents.entries:
        message = entry.message
        if message.form.kind == "call" and message.link:
            call = message.tool, message.command, message.file, message.text
            contexts[message.link] = redact.context_of_call(*call)
        context = 0 if message.form in PROMPTS else contexts.get(message.link, 0)
        context |= entry.redaction_context or 0
        redacted, secrets = _without_clear_secrets(entry, context, policy)
        entries.append(redacted)
        found.update(secret.value for secret in secrets if secret.spreads)

    title, _ = redact.redact(contents.head.transcript.title, is_allowed=policy.rules.allows)
    transcript = contents.head.transcript._replace(title=title)
    head = contents.head._replace(transcript=transcript, redaction=redact.VERSION)
    return contents._replace(head=head, entries=entries), found


def _without_clear_secrets(
    entry: Entry, context: int, policy: Policy
) -> tuple[Entry, list[redact.Secret]]:
    """Remove the values that are clearly secrets, and mark the entry if doubtful ones are left.

    This may be the only copy, so a value such as a port or a host in `.env` is only hidden.
    """
    shown, secrets = _redacted(entry.message, context, policy.rules.allows)
    if shown == entry.message:
        return entry, []
    clear = [secret.value for secret in secrets if secret.spreads or secret.is_random]

    def may_stay(value: str) -> bool:
        return policy.rules.allows(value) or not any(secret in value for secret in clear)

    kept, _ = _redacted(entry.message, context, may_stay)
    if kept.text == shown.text:
        return entry._replace(message=shown), secrets
    return entry._replace(message=kept, redaction_context=context), secrets


def shown_message(entry: Entry, policy: Policy) -> Message:
    """Return an entry's message without the doubtful values that redacting anew has left in it."""
    if entry.redaction_context is None:
        return entry.message
    message, _ = _redacted(entry.message, entry.redaction_context, policy.rules.allows)
    return message


def _redacted(
    message: Message, context: int, is_allowed: Callable[[str], bool]
) -> tuple[Message, list[redact.Secret]]:
    """Redact an archived message. Also return the secrets that were removed."""
    text, secrets = redact.redact(
        message.text, by_person=False, context=context, is_allowed=is_allowed
    )
    if text == message.text:
        return message, []
    file, _ = redact.redact(message.file, by_person=False)
    redactions = message.redactions + redactions_for(secrets, message.line)
    return message._replace(text=text, file=file, redactions=redactions), secrets


def redactions_for(secrets: Iterable[redact.Secret], line: int) -> tuple[Redaction, ...]:
    """Return the records that these secrets were removed from a line."""
    return tuple(
        Redaction(secret_key(secret.value), secret.kind, line, is_guessable=not secret.is_random)
        for secret in secrets
    )
