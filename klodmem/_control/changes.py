"""Adding and undoing rules, and seeing each change through before returning."""

from collections.abc import Collection, Iterable

from klodmem._answers.engine import Engine
from klodmem._answers.view import View
from klodmem._control.archive import hides_doubtful_value
from klodmem._errors import NotFoundError, StorageError, UsageError
from klodmem._index.database import delete_index, other_indexes
from klodmem._index.snapshot import Snapshot
from klodmem._intake.transcripts import read_whole
from klodmem._keep.policy import Policy
from klodmem._keep.rule_files import add_rules, load_rules, new_serial, rule_files
from klodmem._keep.rules import Forget, Ignore, RuleSet, path_keys
from klodmem._model import Caller, Source, SourceFile
from klodmem._search.refs import HistoryRef, NoteRef, parse_ref
from klodmem._search.request import BOTH
from klodmem._text.clean import normalize
from klodmem._text.keys import secret_key, to_hex

_PURGE_WAIT_SECONDS = 15


def add_rule(engine: Engine, rule: Forget | Ignore) -> None:
    """Store a rule in place of any with the same name, and purge what it covers."""
    rules = engine.policy.rules
    if isinstance(rule, Forget):
        replaced = [old.digest for old in rules.forget if old.id == rule.id]
        added = RuleSet(forget=frozenset([rule._replace(serial=new_serial())]))
    else:
        replaced = [old.digest for old in rules.ignore if old.project == rule.project]
        added = RuleSet(ignore=frozenset([rule._replace(serial=new_serial())]))
    _store(engine, added._replace(undone=frozenset(replaced)))

    for path in other_indexes(engine.places):  # Each is built anew when it is next used.
        try:
            delete_index(path)
        except OSError as error:
            problem = f"the text is still in {path} ({error.strerror})"
            raise StorageError(f"The rule is saved, but {problem}.") from error


def undo_rules(engine: Engine, rules: Collection[Forget | Ignore]) -> None:
    """Take rules back, on every machine."""
    local = load_rules(rule_files(engine.places.data))
    if not all(rule in local.forget or rule in local.ignore for rule in rules):
        problem = "That comes from klodmem/rules.json in a folder of `extra_roots`."
        raise UsageError(f"{problem} Undo it where it was made.")
    _store(engine, RuleSet(undone=frozenset(rule.digest for rule in rules)))


def allow_secret(engine: Engine, value: str) -> None:
    """Record that a value is no secret, and bring back the copies of it that are left.

    A value that was never removed is refused, since it is most likely mistyped.
    """
    value = normalize(value).strip()
    if not value:
        raise UsageError("Give the value that is no secret, or - to read it from standard input.")
    digest = secret_key(value)

    def was_removed(view: View) -> bool:
        is_listed = any(view.snapshot.redactions.of_values(corpus, [digest]) for corpus in BOTH)
        return is_listed or hides_doubtful_value(view.snapshot, engine.policy, value)

    is_removed, _ = engine.view(was_removed, Caller())
    policy = engine.policy
    is_known = digest in policy.known_secrets().by_digest
    if not (is_removed or is_known or policy.rules.allows(value)):
        raise NotFoundError("klodmem has not removed that value anywhere. Check its spelling.")
    _store(engine, RuleSet(allowed=frozenset([to_hex(digest)])))


def restore(engine: Engine, marks: Iterable[str]) -> None:
    """Show what the archive has hidden under these marks, on every machine."""
    _store(engine, RuleSet(restored=frozenset(marks)))


def _store(engine: Engine, added: RuleSet) -> None:
    """Store rules, and then apply them. If that fails, the next klodmem to run finishes it."""
    add_rules(engine.places, added)
    try:
        engine.index.indexer.sync(engine.index.options._replace(wait=_PURGE_WAIT_SECONDS))
    except StorageError as error:
        raise StorageError(
            f"The rule is saved and searches obey it, but the purge is not finished. {error} "
            "Then run `klodmem index` to finish it."
        ) from error


def forget_rules_named(policy: Policy, snapshot: Snapshot, name: str) -> list[Forget]:
    """Return the rules with an id, those about a ref, or with no name the latest."""
    rules = policy.rules.forget
    if not name:
        named = rules[-1:]
    else:
        named = [rule for rule in rules if rule.id == name] or _rules_about(policy, snapshot, name)
    if not named:
        advice = "`klodmem forget --list` shows each one with its id."
        raise NotFoundError(f"There is no such rule. {advice}")
    ids = {rule.id for rule in named}
    return [rule for rule in rules if rule.id in ids]


def _rules_about(policy: Policy, snapshot: Snapshot, text: str) -> list[Forget]:
    """Return the rules that forget what a ref names."""
    rules = policy.rules.forget
    ref = parse_ref(text)
    if isinstance(ref, NoteRef):
        keys = set(path_keys(ref.path, policy.rules.root))
    elif ref.first:
        keys = _keys_on_lines(policy, snapshot, ref)
    else:
        return [rule for rule in rules if any(s.startswith(ref.handle) for s in rule.sessions)]
    hashes = set(map(to_hex, keys))
    return [rule for rule in rules if not hashes.isdisjoint(rule.keys)]


def _keys_on_lines(policy: Policy, snapshot: Snapshot, ref: HistoryRef) -> set[int]:
    """Return the hashed ids of a ref's records. The index has lost them, so the file is read."""
    without_rules = policy.with_rules(RuleSet())
    keys = set()
    for copy in snapshot.transcripts.named(ref.handle, include_hidden=True):
        file = SourceFile(copy.path, copy.source, copy.agent, copy.origin, copy.slug)
        whole = read_whole(file, without_rules) if copy.source is Source.TRANSCRIPT else None
        for entry in whole.contents.entries if whole else ():
            if ref.first <= entry.message.line <= (ref.last or ref.first):
                keys.add(entry.message.key)
    return keys
