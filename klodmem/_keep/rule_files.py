"""Reading and writing rules.json, and the copies of it that count too."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from klodmem._config import Places, read_optional
from klodmem._disk.files import decode, remove, unwritable, write_whole
from klodmem._disk.locks import Lock
from klodmem._disk.projects import slug_of
from klodmem._errors import BadRecordError, SettingsError
from klodmem._keep.fields import NewerFormatError, Table, parse_table
from klodmem._keep.phrases import Fingerprint
from klodmem._keep.rules import Forget, Ignore, RuleSet, merge_rules

FORMAT = 4
_LOCK_SECONDS = 20


def now() -> str:
    """Return the time as rules and saved notes write it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def new_serial() -> str:
    """Return a text that no other rule has, and that sorts after those of earlier rules."""
    return f"{time.time_ns():016x}{os.urandom(2).hex()}"


def rule_files(folder: str) -> list[str]:
    """List a data folder's rules.json and its copies, such as rules.sync-conflict-1.json."""
    names = {"rules.json"}
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.startswith("rules") and name.endswith(".json"):
                names.add(name)
    return [os.path.join(folder, name) for name in sorted(names)]


def load_rules(paths: Iterable[str]) -> RuleSet:
    """Read and merge these files. One that is missing holds no rules."""
    return merge_rules([_load(path) for path in paths])


def _load(path: str) -> RuleSet:
    """Read one file of rules. Damage stops klodmem, since going on could show forgotten text."""
    data = read_optional(path)
    if data is None:
        return RuleSet()
    try:
        return decode_rules(data)
    except NewerFormatError as error:
        raise SettingsError(f"{path} was written by a newer klodmem. Upgrade klodmem.") from error
    except BadRecordError as error:
        raise SettingsError(
            f"{path} is damaged ({error}). Restore it from a backup. If you delete it, "
            "only the archive's copy of the rules is left to keep out what you forgot or ignored."
        ) from error


def decode_rules(data: bytes) -> RuleSet:
    """Parse a rules file of any released format."""
    table = parse_table(decode(data))
    table.check_format(FORMAT)
    table.require("forget", "ignore")
    return RuleSet(
        forget=frozenset(map(_forget_rule, table.tables("forget"))),
        ignore=frozenset(map(_ignore_rule, table.tables("ignore"))),
        undone=frozenset(table.texts("undone")),
        allowed=frozenset(table.hashes("allowed")),
        restored=frozenset(table.texts("restored")),
    )


def _forget_rule(table: Table) -> Forget:
    """Read one rule of the list `forget`."""
    table.require("id", "keys", "sessions")
    phrases = tuple(Fingerprint(*values) for values in table.number_lists("phrases", length=4))
    if not all(0 <= phrase.clue < 1 << 16 for phrase in phrases):
        raise BadRecordError("not a phrase's fingerprint")
    return Forget(
        id=table.text("id"),
        made=table.text("made"),
        what=table.text("what"),
        keys=table.hashes("keys"),
        sessions=table.texts("sessions"),
        phrases=phrases,
        notes=table.hashes("notes"),
        vanished=table.texts("vanished"),
        serial=table.text("serial"),
    )


def _ignore_rule(table: Table) -> Ignore:
    """Read one rule of the list `ignore`, in any released format."""
    table.require("project", "slugs")
    rule = Ignore(
        project=table.text("project"),
        made=table.text("made"),
        slugs=table.texts("slugs"),
        keep=table.switch("keep"),
        serial=table.text("serial"),
    )
    if "folders" not in table:
        return _from_format_1(rule)
    folders = table.texts("folders")
    folder_ids = table.texts("folder_ids") + table.texts("birthmarks")  # the name in format 3
    return rule._replace(
        folders=folders,
        bare_slugs=table.texts("bare_slugs"),
        remotes=table.texts("remotes"),
        deep=table.switch("deep"),
        # Up to format 3, the name of the root stood before that of the session.
        archives=tuple(name.rpartition("/")[2] for name in table.texts("archives")),
        notes=table.hashes("notes"),
        folder_ids=folder_ids if folders else (),
    )


def _from_format_1(rule: Ignore) -> Ignore:
    """Complete a rule that knew only slugs. Where it names a slug's folder too, that decides."""
    names = rule.project.split(", ")
    folders = [name for name in names if slug_of(name) in rule.slugs and name not in rule.slugs]
    placed = set(map(slug_of, folders))
    bare_slugs = [slug for slug in rule.slugs if slug not in placed]
    return rule._replace(folders=tuple(folders), bare_slugs=tuple(bare_slugs), deep=False)


def encode_rules(rules: RuleSet) -> bytes:
    """Return the content of a rules file. Equal rules give equal bytes."""
    table: dict[str, Any] = {
        "format": FORMAT,
        "forget": [rule._asdict() for rule in sorted(rules.forget)],
        "ignore": [rule._asdict() for rule in sorted(rules.ignore)],
        "undone": sorted(rules.undone),
        "allowed": sorted(rules.allowed),
        "restored": sorted(rules.restored),
    }
    return json.dumps(table, indent=1).encode() + b"\n"


@contextmanager
def data_folder_lock(places: Places) -> Iterator[None]:
    """Hold this to change the rules or a saved note. Two indexes may share a data folder."""
    with Lock(os.path.join(places.data, "files-lock")).held(wait=_LOCK_SECONDS):
        try:
            yield
        except OSError as error:
            raise unwritable(error.filename or places.data, error) from error


def add_rules(places: Places, added: RuleSet) -> None:
    """Merge some rules into rules.json, along with the copies that lie beside it."""
    with data_folder_lock(places):
        paths = rule_files(places.data)
        merged = merge_rules([load_rules(paths), added])
        write_whole(places.rules, encode_rules(merged))
        for path in paths:
            if path != places.rules:
                remove(path)
