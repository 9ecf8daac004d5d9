"""What goes into the archive, and what comes out. It is the union of all that was ever seen of a session.

A session's folder follows one copy of its transcript, the leader, so that refs stay the same. A message that has no
place there, since the leader has lost it or another copy has gone its own way, is set aside in a second folder,
under a handle of its own. Call the functions that write while holding `stored_files`.
"""

import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from klodmem._keep import archive_files as files
from klodmem._keep import segments
from klodmem._keep.archive_files import (
    MANIFEST,
    Contents,
    folder_of,
    read_folder,
    read_manifest,
    rewrite,
)
from klodmem._keep.fingerprints import secret_print
from klodmem._keep.policy import Policy
from klodmem._keep.rules import messages, whole_text
from klodmem._keep.segments import NewerError
from klodmem._model import TOOL_TRAFFIC, Form, Passage, Transcript
from klodmem._text import cut
from klodmem._text.keys import key, to_hex

_EXCERPTED = TOOL_TRAFFIC - {Form.SCRIPTED, Form.PROPOSAL, Form.REPORT}
_SYNC_COPY = re.compile(r"[. ].*\.jsonl\Z")  # such as `ID.sync-conflict-1.jsonl` or `ID (1).jsonl`

Identity = tuple[int, int, int]  # a record's key and time, and how often those came before
Messages = dict[Identity, list[Passage]]


class Copy(NamedTuple):
    """One of the files that hold a session now."""

    transcript: Transcript
    passages_from: Callable[[int], Iterable[Passage]]  # takes a line's number

    def excerpts_from(self, line: int) -> Iterator[Passage]:
        """What was said is kept whole, and a long call or output as an excerpt."""
        for message in joined(self.passages_from(line), _EXCERPTED):
            kept = cut.excerpt(message.text) if message.form in _EXCERPTED else message.text
            yield message._replace(text=kept, is_excerpt=kept is not message.text, id=0, owner=0)


def joined(passages: Iterable[Passage], forms: Iterable[Form] = Form) -> Iterator[Passage]:
    """Messages of these forms, each as one passage. The others stay as they are."""
    wanted = frozenset(forms)
    parts: list[Passage] = []
    for passage in passages:
        if parts and not (passage.part and passage.form in wanted):
            yield _join(parts)
            parts = []
        parts.append(passage)
    if parts:
        yield _join(parts)


def _join(parts: list[Passage]) -> Passage:
    if len(parts) == 1:
        return parts[0]
    redactions = tuple(redaction for part in parts for redaction in part.redactions)
    return parts[0]._replace(text="".join(part.text for part in parts), redactions=redactions)


def _messages(passages: Iterable[Passage]) -> Messages:
    """A record that was written again counts once."""
    seen: Counter[tuple[int, int]] = Counter()
    texts, found = set(), {}
    for parts in messages(list(passages)):
        record = parts[0].key, parts[0].time
        if (text := (record, whole_text(parts))) not in texts:
            found[*record, seen[record]] = parts
            seen[record] += 1
            texts.add(text)
    return found


def _passages(held: Messages) -> list[Passage]:
    return sorted(chain.from_iterable(held.values()), key=lambda passage: passage.line)


def _lines(held: Messages) -> set[int]:
    return {parts[0].line for parts in held.values()}


def _own_folder(policy: Policy, transcript: Transcript) -> str:
    return folder_of(policy.places.archive, transcript.name, transcript.origin)


def _allowed(policy: Policy, old: Contents) -> tuple[Transcript, list[Passage]]:
    """What a folder holds, less the known secrets and what the rules forbid."""
    policy.secrets.add(map(secret_print, old.secrets))
    known, transcript = policy.known_secrets(), old.manifest.transcript
    is_kept = transcript.is_kept or policy.settings.archive is True
    transcript = transcript._replace(title=known.remove_from(transcript.title), is_kept=is_kept)
    return policy.rules.apply(
        transcript, [known.without_copies(passage) for passage in old.passages]
    )


def append(policy: Policy, copy: Copy, from_line: int) -> bool:
    """The quick way, for a folder that is empty or is known to equal this copy up to a line. False if it won't do."""
    folder = _own_folder(policy, copy.transcript)
    old = read_manifest(folder) if os.path.exists(folder) else files.Manifest(copy.transcript)
    if old is None or old.transcript.path != copy.transcript.path:
        return False
    # The last segment that starts before the change is written again, with all that follows it.
    earlier = [name for name in old.segments if segments.first_line(name) < from_line]
    start = segments.first_line(earlier[-1]) if len(earlier) > 1 else 0
    transcript = copy.transcript._replace(
        is_kept=old.transcript.is_kept or policy.settings.archive is True
    )
    manifest = files.Manifest(transcript, tuple(earlier[:-1]), old.lost)
    files.write(folder, manifest, copy.excerpts_from(start), old.segments, old.segments)
    return True


def holds_all(policy: Policy, copy: Copy) -> bool:
    """Whether the archive has nothing of the session that this copy lacks, readable or not."""
    contents = read_folder(_own_folder(policy, copy.transcript))
    surplus = _surplus(
        _messages(contents.passages), _messages(copy.passages_from(0)), copy.transcript
    )
    return not (contents.problem or surplus)


def _surplus(held: Messages, live: Messages, transcript: Transcript) -> Messages:
    return {
        identity: parts
        for identity, parts in held.items()
        if identity not in live
        and not (parts[0].is_queued and parts[0].line in transcript.withdrawn)
    }


def merge(policy: Policy, copy: Copy) -> bool:
    """Add what a copy has, whatever state the folder is in. Says whether the copy holds all that the folder does."""
    folder = _own_folder(policy, copy.transcript)
    old = read_folder(folder)
    leader, passages = _allowed(policy, old)
    held, live = _messages(passages), _messages(copy.excerpts_from(0))
    own = copy.transcript._replace(is_kept=leader.is_kept)
    surplus = _surplus(held, live, own)
    if MANIFEST in old.damaged and surplus:  # it may tell of more than this copy does
        files.keep_damaged_manifest(folder)
    if _leads(own, leader, surplus):
        is_only_shorter = min(_lines(surplus), default=0) > max(_lines(live))
        if not is_only_shorter:
            _set_aside(policy, leader, surplus)
            surplus = {}
        title = own.title or (leader.title if surplus else "")
        rewrite(folder, old, own._replace(title=title), _passages(live | surplus))
    else:
        news = {identity: parts for identity, parts in live.items() if identity not in held}
        if not _fits(own, news, leader, held):
            _set_aside(policy, own, news)
            news = {}
        rewrite(folder, old, leader, _passages(held | news))
    return not (surplus or (old.problem and read_folder(folder).problem))


def _leads(copy: Transcript, leader: Transcript, surplus: Messages) -> bool:
    """Only the leader may change a message's text, or a stale copy would undo an edit."""
    if leader.path in ("", copy.path):
        return True
    is_sync_copy = _SYNC_COPY.search(os.path.basename(copy.path))
    return (
        not (os.path.exists(leader.path) or is_sync_copy or surplus)
        and copy.modified >= leader.modified
    )


def _fits(copy: Transcript, news: Messages, leader: Transcript, held: Messages) -> bool:
    """Whether another copy's messages can keep their lines."""
    if (copy.session, copy.cwd) != (leader.session, leader.cwd):
        return False
    if os.path.exists(leader.path):
        return min(_lines(news), default=0) > max(_lines(held), default=0)
    return _lines(news).isdisjoint(_lines(held))


def aside_name(transcript: Transcript) -> str:
    return to_hex(key("aside", transcript.name, transcript.session, transcript.cwd))


def _set_aside(policy: Policy, source: Transcript, news: Messages) -> None:
    """They keep their lines as far as those are still free."""
    if not news:
        return
    transcript = source._replace(name=aside_name(source), rewound=(), successor="")
    folder = _own_folder(policy, transcript)
    old = read_folder(folder)
    passages = list(old.passages)
    present = {(passage.key, passage.time, passage.text) for passage in passages}
    for parts in news.values():
        if (parts[0].key, parts[0].time, parts[0].text) not in present:
            line = max(parts[0].line, passages[-1].line + 1 if passages else 0)
            passages += [part._replace(line=line) for part in parts]
    if len(passages) > len(old.passages):
        earlier = old.manifest.transcript if old.has_manifest else transcript
        rewrite(folder, old, earlier._replace(is_kept=earlier.is_kept or source.is_kept), passages)


def obey(policy: Policy, folder: str) -> set[str]:
    """Bring a folder up to the present rules, redaction and format. Returns the secrets that this has found."""
    try:
        old = read_folder(folder)
    except NewerError:
        return set()
    if policy.rules.deletes_archive(
        policy.ties.placed(old.manifest.transcript), files.place_of(policy.places.archive, folder)
    ):
        shutil.rmtree(folder)
        return set()
    files.remove_unfinished(folder)
    transcript, passages = _allowed(policy, old)
    # A segment that the manifest does not list may hold an earlier text of a message.
    has_unlisted = bool(old.passages) and set(old.sound) != set(old.manifest.segments) - {
        *old.missing,
        *old.damaged,
    }
    if (
        old.is_outdated
        or has_unlisted
        or (transcript, passages) != (old.manifest.transcript, old.passages)
    ):
        if passages or old.damaged or old.strays:
            rewrite(folder, old, transcript, passages)
        else:
            shutil.rmtree(folder)
    if passages and transcript.subagent == os.path.basename(folder) != transcript.name:
        _move(folder, os.path.join(os.path.dirname(folder), files.folder_name(transcript.name)))
    return old.secrets


def folders_at_stake(
    archive: str, indexed: list[Transcript], touched: Container[str]
) -> Iterator[str]:
    """The folders that a rule may change: all but those that merely repeat a transcript which it leaves alone.

    `touched` names the sessions that the rule takes something from.
    """
    repeated = {
        (each.name, each.path, each.modified)
        for each in indexed
        if each.rows and each.family not in touched
    }
    for folder in files.folders(archive):
        if _followed_by(folder) not in repeated:
            yield folder


def _followed_by(folder: str) -> tuple[str, str, int] | None:
    """The name, path and time of its transcript. None if it has other files than its manifest lists."""
    with suppress(NewerError, OSError):
        if (manifest := read_manifest(folder)) and set(os.listdir(folder)) == {
            MANIFEST,
            *manifest.segments,
        }:
            return manifest.transcript.name, manifest.transcript.path, manifest.transcript.modified
    return None


def _move(folder: str, target: str) -> None:
    """Older formats named a subagent's folder by its id alone. Since every segment is read, two can be joined."""
    if not os.path.exists(target):
        os.rename(folder, target)
        return
    for name in set(os.listdir(folder)) - {MANIFEST}:
        os.replace(os.path.join(folder, name), os.path.join(target, name))
    shutil.rmtree(folder)


def drop_deleted(policy: Policy, transcript: Transcript) -> None:
    """The user has deleted this session on purpose. What was archived under `archive = true` stays."""
    for name in (aside_name(transcript), transcript.name):
        folder = folder_of(policy.places.archive, name, transcript.origin)
        with suppress(NewerError):
            if (manifest := read_manifest(folder)) and not manifest.transcript.is_kept:
                shutil.rmtree(folder)
