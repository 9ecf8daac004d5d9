"""Changing the rules, and seeing the change through before returning."""

from collections.abc import Callable

from klodmem._answers.engine import Engine
from klodmem._disk.files import printable
from klodmem._errors import NotFoundError, StorageError
from klodmem._index.database import delete_index, other_indexes
from klodmem._index.snapshot import Snapshot
from klodmem._keep import rule_files
from klodmem._keep.rules import Forget, Ignore, Rules, path_keys
from klodmem._search.refs import NoteRef, parse_ref
from klodmem._text.keys import to_hex

_PURGE_WAIT = 15


def change_rules(engine: Engine, change: Callable[[Rules], Rules]) -> None:
    """The rule is stored first. Whatever then goes wrong, the next klodmem to run finishes the purge."""
    before = engine.policy.rules
    rule_files.change_rules(engine.places, change)
    try:
        engine.index.indexer.sync(engine.index.options._replace(wait=_PURGE_WAIT))
    except StorageError as error:
        raise StorageError(
            f"The rule is saved and searches obey it, but the purge is not finished. {error} "
            "Then run `klodmem index` to finish it."
        ) from error
    if engine.policy.rules.marks - before.marks:
        _delete_other_indexes(engine)


def _delete_other_indexes(engine: Engine) -> None:
    """Each is only a cache, and is built anew under the rules when it is next used."""
    for path in other_indexes(engine.places):
        try:
            delete_index(path)
        except OSError as error:
            raise StorageError(f"The rule is saved, but the text is still in {path} ({error.strerror}).") from error


def refuse_leftovers(done: str, unreadable: list[str], paths: list[str]) -> None:
    """A purge that may have left something is no success."""
    left = []
    if unreadable:
        left.append(f"These files of the archive cannot be read, and may hold the text: {_listed(unreadable)}.")
        left.append("Delete them to be sure.")
    if paths:
        left.append(f"The text is also part of these paths, which klodmem keeps: {_listed(paths)}.")
    if left:
        raise StorageError(" ".join([done, *left]))


def _listed(paths: list[str]) -> str:
    return ", ".join(map(printable, paths[:5])) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")


def paths_holding(snapshot: Snapshot, text: str) -> list[str]:
    folders = (transcript.cwd for transcript in snapshot.transcripts.all(hidden_too=True))
    return sorted({path for path in (*folders, *snapshot.paths()) if text in path}, key=len)


def add_forget(rules: Rules, rule: Forget) -> Rules:
    return Rules(rules.root, (*(old for old in rules.forget if old.id != rule.id), rule), rules.ignore)


def add_ignore(rules: Rules, rule: Ignore) -> Rules:
    return Rules(rules.root, rules.forget, (*(old for old in rules.ignore if old.project != rule.project), rule))


def without(rules: Rules, gone: list[Forget] | list[Ignore]) -> Rules:
    names = {rule.id if isinstance(rule, Forget) else rule.project for rule in gone}
    return Rules(
        rules.root,
        tuple(rule for rule in rules.forget if rule.id not in names),
        tuple(rule for rule in rules.ignore if rule.project not in names),
    )


def forget_rules_for(engine: Engine, snapshot: Snapshot, name: str) -> list[Forget]:
    """The rules meant by an id, by the ref that was forgotten, or, with no name, the latest."""
    rules = engine.policy.rules.forget
    found = [rule for rule in rules if rule.id == name] if name else list(rules[-1:])
    if name and not found:
        keys, handle = _named_by(snapshot, name, engine.places.claude)
        found = [rule for rule in rules if not keys.isdisjoint(rule.keys)]
        found += [rule for rule in rules if handle and any(session.startswith(handle) for session in rule.sessions)]
    if not found:
        raise NotFoundError("There is no such rule. `klodmem forget --list` shows each one with its id.")
    return found


def _named_by(snapshot: Snapshot, name: str, claude: str) -> tuple[set[str], str]:
    """The keys that a ref stands for, or its handle if it names a whole session."""
    ref = parse_ref(name)
    if isinstance(ref, NoteRef):
        return set(map(to_hex, path_keys(ref.path, claude))), ""
    if not ref.first:
        return set(), ref.handle
    return set(), ""
