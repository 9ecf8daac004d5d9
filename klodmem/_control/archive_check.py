"""Reading the whole archive, and mending what can be."""

import os
from typing import NamedTuple

from klodmem._answers.engine import Engine
from klodmem._disk.files import printable
from klodmem._keep.archive_files import MANIFEST, folders, read_folder, rewrite
from klodmem._keep.rule_files import stored_files
from klodmem._keep.segments import NewerError

_WAIT = 60
_NO_MANIFEST = f"{MANIFEST} is missing or empty"


class Check(NamedTuple):
    transcripts: int
    mended: list[str]
    damage: dict[str, str]  # folder -> what is wrong with it


def find_damage(root: str) -> dict[str, str]:
    """Folder -> what is wrong with it."""
    return {folder: problem for folder in folders(root) if (problem := _problem(folder))}


def _problem(folder: str) -> str:
    try:
        contents = read_folder(folder)
    except (NewerError, OSError) as error:
        return getattr(error, "strerror", None) or str(error)
    if contents.problem or contents.has_manifest or not contents.sound:
        return contents.problem
    return _NO_MANIFEST


def check_archive(engine: Engine) -> Check:
    root = engine.places.archive
    before = find_damage(root)
    engine.index.sync()
    if before:
        engine.index.indexer.mend_archive({os.path.basename(folder) for folder in before}, _WAIT)
        with stored_files(engine.places):
            for folder in before:
                if _problem(folder) == _NO_MANIFEST:
                    contents = read_folder(folder)
                    rewrite(folder, contents, contents.manifest.transcript, contents.passages)
    after = find_damage(root) if before else {}
    mended = [printable(folder) for folder in before if folder not in after]
    return Check(
        len(folders(root)), mended, {printable(folder): why for folder, why in after.items()}
    )
