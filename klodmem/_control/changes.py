"""Adding and removing rules, and seeing each change through before returning."""

from collections.abc import Callable, Collection, Iterator

from klodmem._answers.engine import Engine
from klodmem._errors import NotFoundError, StorageError, UsageError
from klodmem._index.database import delete_index, other_indexes
from klodmem._index.snapshot import Snapshot
from klodmem._intake.files import read_step
from klodmem._intake.steps import Screen, fresh
from klodmem._keep.fingerprints import KnownSecrets
from klodmem._keep.rule_files import change_rules, load_rules, rule_files
from klodmem._keep.rules import Forget, Ignore, Rules, path_keys
from klodmem._model import Passage, Source, SourceFile, Transcript
from klodmem._search.refs import NoteRef, parse_ref
from klodmem._text.keys import to_hex

_PURGE_WAIT = 15


def add_rule(engine: Engine, rule: Forget | Ignore) -> None:
    """It takes the place of any with the same name."""

    def change(rules: Rules) -> Rules:
        if isinstance(rule, Forget):
            return Rules(
                rules.root,
                [*(old for old in rules.forget if old.id != rule.id), rule],
                rules.ignore,
            )
        return Rules(
            rules.root,
            rules.forget,
            [*(old for old in rules.ignore if old.project != rule.project), rule],
        )

    _change(engine, change)
    for path in other_indexes(
        engine.places
    ):  # each is only a cache, and is built anew when it is next used
        try:
            delete_index(path)
        except OSError as error:
            raise StorageError(
                f"The rule is saved, but the text is still in {path} ({error.strerror})."
            ) from error


def remove_rules(engine: Engine, gone: Collection[Forget | Ignore]) -> None:
    own = load_rules(engine.places.claude, rule_files(engine.places.data))
    if any(rule not in (*own.forget, *own.ignore) for rule in gone):
        raise UsageError(
            "That comes from klodmem/rules.json in a folder of `extra_roots`. Undo it where it was made."
        )

    def change(rules: Rules) -> Rules:
        forget = [rule for rule in rules.forget if rule not in gone]
        return Rules(rules.root, forget, [rule for rule in rules.ignore if rule not in gone])

    _change(engine, change)


def _change(engine: Engine, change: Callable[[Rules], Rules]) -> None:
    """The rules are stored first. Whatever then goes wrong, the next klodmem to run finishes the purge."""
    change_rules(engine.places, change)
    try:
        engine.index.indexer.sync(engine.index.options._replace(wait=_PURGE_WAIT))
    except StorageError as error:
        raise StorageError(
            f"The rule is saved and searches obey it, but the purge is not finished. {error} "
            "Then run `klodmem index` to finish it."
        ) from error


def forget_rules_for(rules: Rules, snapshot: Snapshot, name: str) -> list[Forget]:
    """The rules meant by an id, by the ref that was forgotten, or, with no name, the latest."""
    ids = (
        {rule.id for rule in rules.forget[-1:]}
        if not name
        else {name} & {rule.id for rule in rules.forget}
    )
    if name and not ids:
        ids = {rule.id for rule in _about(rules, snapshot, name)}
    if not ids:
        raise NotFoundError(
            "There is no such rule. `klodmem forget --list` shows each one with its id."
        )
    return [rule for rule in rules.forget if rule.id in ids]


def _about(rules: Rules, snapshot: Snapshot, name: str) -> list[Forget]:
    ref = parse_ref(name)
    if isinstance(ref, NoteRef):
        keys = set(path_keys(ref.path, rules.root))
    elif ref.first:
        copies = snapshot.transcripts.named(ref.handle, include_hidden=True)
        passages = (
            passage
            for copy in copies
            if copy.source is Source.TRANSCRIPT
            for passage in _unfiltered(copy)
        )
        keys = {
            passage.key
            for passage in passages
            if ref.first <= passage.line <= (ref.last or ref.first)
        }
    else:
        return [
            rule
            for rule in rules.forget
            if any(session.startswith(ref.handle) for session in rule.sessions)
        ]
    hashes = set(map(to_hex, keys))
    return [rule for rule in rules.forget if not hashes.isdisjoint(rule.keys)]


def _unfiltered(transcript: Transcript) -> Iterator[Passage]:
    """The index no longer has what was forgotten, so the agent's file is read again."""
    job = fresh(
        SourceFile(
            transcript.path, transcript.source, transcript.agent, transcript.origin, transcript.slug
        )
    )
    while True:
        step = read_step(job, Screen(Rules(""), KnownSecrets(())))
        yield from (passage for chunk in step.chunks for passage in chunk.passages)
        if not step.has_more:
            return
        job = step.job
