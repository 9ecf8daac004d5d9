"""Reading the whole archive, and mending what can be."""

import os
from typing import NamedTuple

from klodmem._answers.engine import Engine
from klodmem._disk.files import printable
from klodmem._keep import archive
from klodmem._keep.archive_files import MANIFEST, folders, read_folder, rewrite
from klodmem._keep.rule_files import stored_files
from klodmem._keep.segments import NewerError

_WAIT = 60


class Check(NamedTuple):
    transcripts: int
    mended: list[str]
    damage: dict[str, str]  # folder -> what is wrong with it


def find_damage(root: str) -> dict[str, str]:
    damage = {}
    for folder in folders(root):
        try:
            contents = read_folder(folder)
            has_lost_manifest = contents.sound and not contents.has_manifest
            problem = contents.problem or (f"{MANIFEST} is missing or empty" if has_lost_manifest else "")
        except NewerError as error:
            problem = str(error)
        except OSError as error:
            problem = error.strerror or "unreadable"
        if problem:
            damage[folder] = problem
    return damage


def check_archive(engine: Engine) -> Check:
    root, before = engine.places.archive, find_damage(engine.places.archive)
    engine.index.sync()
    if before:
        engine.index.indexer.mend_archive({os.path.basename(folder) for folder in before}, _WAIT)
        with stored_files(engine.places):
            for folder, contents in archive.survey(root):
                if isinstance(contents, str):
                    continue
                if contents.sound and not contents.has_manifest and MANIFEST not in contents.damaged:
                    rewrite(folder, contents, contents.manifest.transcript, contents.passages)
    after = find_damage(root) if before else {}
    mended = [printable(folder) for folder in before if folder not in after]
    return Check(len(folders(root)), mended, {printable(folder): why for folder, why in after.items()})
